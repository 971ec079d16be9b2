package record_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
)

// The sample is a seal as a release stored it. It must keep opening whole.
func TestStoredSealOpensWhole(t *testing.T) {
	repo := gittest.New(t)
	if err := os.CopyFS(repo.Dir, os.DirFS("../../../../testdata/formats/seal-1")); err != nil {
		t.Fatal(err)
	}
	repo.Git("update-ref", record.RefPrefix+"v1.1.0", string(repo.Commit("Seal", nil)))
	keys, err := envelope.ParseKeys([]byte(repo.Git("show", "HEAD:cosign.pub")))
	if err != nil {
		t.Fatal(err)
	}
	seal, err := record.Store{Scratch: gittest.NewScratch(t, nil), Remote: repo.Remote(), Repository: "acme/gull", Trust: sign.Trust{Keys: keys}}.Load(t.Context(), "v1.1.0")
	if err != nil {
		t.Fatal(err)
	}
	stored, storedErr := envelope.Parse(record.PayloadType, seal.Envelope)
	read, readErr := json.Marshal(seal.Record)
	if err := errors.Join(storedErr, readErr); err != nil || !bytes.Equal(read, stored.Payload) || seal.Draft == 0 || len(seal.Files()) != 3 {
		t.Errorf("the seal of draft %d opens as %s, %v", seal.Draft, read, err)
	}
}
