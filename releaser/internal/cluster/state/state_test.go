package state

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Clusters hold states like the sample, so it must stay readable without loss.
func TestFormat1(t *testing.T) {
	for _, name := range []string{"state-1", "state-2"} {
		sample := must(os.ReadFile("../../../../testdata/formats/" + name + "/state.json"))
		var want bytes.Buffer
		if err := json.Compact(&want, sample); err != nil {
			t.Fatal(err)
		}
		if got := must(must(Decode(sample)).Encode()); string(got) != want.String() {
			t.Errorf("got  %s\nwant %s", got, &want)
		}
	}
}

func TestNumbersKeepTheirTypes(t *testing.T) {
	r := Release{Packages: map[string]Package{"core": {Overrides: map[string]any{"file": 3.0, "set": int64(3)}}}}
	s := must(Decode(must(State{Product: "tern", Current: r, Previous: &r, Operation: &Operation{Outcome: &Outcome{Current: r}}}.Encode())))
	for _, read := range []Release{s.Current, *s.Previous, s.Operation.Outcome.Current} {
		if got := read.Packages["core"].Overrides; got["file"] != 3.0 || got["set"] != int64(3) {
			t.Errorf("got %#v", got)
		}
	}
}

func TestStoredRollbackNeverRollsForward(t *testing.T) {
	op := must(Decode([]byte(`{"format": 1, "product": "tern", "journal": {"operation": "rollback", "undoing": true}}`))).Operation
	if !op.Backward || op.Undoing || op.Stage != StageHalted {
		t.Errorf("got %+v", op)
	}
}

func TestDecodeRefuses(t *testing.T) {
	for data, want := range map[string]string{
		`{"format": 2, "current": 7}`:  "Use a newer Slipway",
		`{"format": 1}`:                "lacks a format or a product",
		`{"format": 1, "product": 7}`:  "malformed",
		``:                             "malformed",
		strings.Repeat(" ", MaxSize+1): "larger than",
	} {
		if _, err := Decode([]byte(data)); !errors.Is(err, fault.ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", data, err, want)
		}
	}
}

func TestEncodeLimit(t *testing.T) {
	s := State{Current: Release{Packages: map[string]Package{"core": {Overrides: map[string]any{"big": strings.Repeat("x", MaxSize)}}}}}
	if _, err := s.Encode(); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestFail(t *testing.T) {
	var s State
	for i := range MaxFailures + 1 {
		s.RecordFailure(Failure{Tag: fmt.Sprint("v", i), Reason: "first"})
	}
	s.RecordFailure(Failure{Tag: "v1", Reason: strings.Repeat("x", 2*maxReason)})
	if last := s.Failed[len(s.Failed)-1]; len(s.Failed) != MaxFailures || s.Failed[0].Tag != "v2" || last.Tag != "v1" || len(last.Reason) != maxReason {
		t.Errorf("got %d failures, from %s to %s", len(s.Failed), s.Failed[0].Tag, last.Tag)
	}
}

func TestTrust(t *testing.T) {
	newKey := func() crypto.Signer { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }
	first, second, other := newKey(), newKey(), newKey()
	now := time.Now()
	var remembered Feed
	read := func(data []byte, given ...crypto.PublicKey) error {
		keys := must(remembered.Trusted(given))
		f, err := feed.Verify(data, feed.Trust{Keys: keys, Now: now})
		if err != nil {
			return err
		}
		return remembered.Remember("url", f, keys)
	}
	signedBy := func(key crypto.Signer) []byte {
		return must(feed.New("tern", "stable").Sign(now.Add(time.Minute), time.Hour, key))
	}
	f := feed.New("tern", "stable")
	before, rotated := must(f.Sign(now, time.Hour, first)), must(f.Sign(now, time.Hour, second, first))
	for _, c := range []struct {
		name      string
		got, want error
	}{
		{"first read", read(before, first.Public()), nil},
		{"rotation, from memory", read(rotated), nil},
		{"rotation, with the first key given", read(rotated, first.Public()), nil},
		{"the retired key", read(signedBy(first)), feed.ErrUntrusted},
		{"the retired key, given", read(signedBy(first), first.Public()), feed.ErrUntrusted},
		{"a stranger", read(signedBy(other)), feed.ErrUntrusted},
		{"a new key, given", read(signedBy(other), other.Public()), nil},
		{"the key that it replaced", read(signedBy(second)), feed.ErrUntrusted},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, c.got, c.want)
		}
	}
}
