package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// A TagObject is an annotated tag.
type TagObject struct {
	ID ID
	// Name is the name inside the object. The ref that points at it may have another.
	Name       string
	Target     ID
	TargetType string // "commit" for any usual tag
	Time       time.Time
	Payload    []byte // the bytes that Signature covers
	Signature  []byte // armored; empty if the tag is unsigned
}

var signatureStart = regexp.MustCompile(`(?m)^-----BEGIN (PGP SIGNATURE|PGP MESSAGE|SSH SIGNATURE|SIGNED MESSAGE)-----`)

// ParseTag reads the content of a tag object.
func ParseTag(raw []byte) (*TagObject, error) {
	// The payload is cut from the stored bytes, at the last marker as git does:
	// encoding the parsed fields again could give other bytes than were signed.
	end := len(raw)
	if starts := signatureStart.FindAllIndex(raw, -1); starts != nil {
		end = starts[len(starts)-1][0]
	}
	var tag object.Tag
	if err := tag.Decode(inMemory(plumbing.TagObject, raw[:end])); err != nil {
		return nil, fmt.Errorf("reading a tag object: %w", err)
	}
	return &TagObject{
		ID:         ID(plumbing.ComputeHash(plumbing.TagObject, raw).String()),
		Name:       tag.Name,
		Target:     ID(tag.Target.String()),
		TargetType: tag.TargetType.String(),
		Time:       tag.Tagger.When.UTC(),
		Payload:    bytes.Clone(raw[:end]),
		Signature:  bytes.Clone(raw[end:]),
	}, nil
}

// ReadTag returns a tag object that was fetched.
func (s *Scratch) ReadTag(ctx context.Context, id ID) (*TagObject, error) {
	raw, err := s.objects.read(ctx, id, plumbing.TagObject, MaxObjectSize)
	if err != nil {
		return nil, err
	}
	return ParseTag(raw)
}

// A Signer returns an armored, detached signature of a tag's payload.
type Signer interface {
	Sign(payload []byte, at time.Time) ([]byte, error)
}

// A NewTag describes an annotated tag that is to be made.
type NewTag struct {
	Name    string
	Commit  ID
	Message string // default: the name
	Tagger  string // "Name <address>"; default: [Author]
	Time    time.Time
}

func (t NewTag) message() string { return strings.TrimSpace(cmp.Or(t.Message, t.Name)) + "\n" }

// Encode returns the content of the tag object, signed unless signer is nil.
func (t NewTag) Encode(signer Signer) ([]byte, error) {
	if err := errors.Join(checkRef(TagPrefix+t.Name), checkIDs(t.Commit)); err != nil {
		return nil, err
	}
	if strings.Contains(t.Tagger, "\n") {
		return nil, fmt.Errorf("tagger %q is more than one line", t.Tagger)
	}
	payload := fmt.Appendf(nil, "object %s\ntype commit\ntag %s\ntagger %s\n\n%s", t.Commit, t.Name, stamp(cmp.Or(t.Tagger, Author), t.Time), t.message())
	if signer == nil {
		return payload, nil
	}
	signature, err := signer.Sign(payload, t.Time)
	if err != nil {
		return nil, fmt.Errorf("signing tag %s: %w", t.Name, err)
	}
	return fmt.Appendf(payload, "%s\n", bytes.TrimSpace(signature)), nil
}

// Author is the identity on the commits that Slipway makes.
const Author = "Slipway <slipway@slipway.invalid>"

// stamp returns who did something and when, as git's objects spell it.
func stamp(who string, when time.Time) string {
	return fmt.Sprintf("%s %d +0000", who, max(when.Unix(), 0))
}
