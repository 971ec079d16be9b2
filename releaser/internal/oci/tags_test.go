package oci_test

import (
	"errors"
	"testing"

	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

func TestPreparedTagTakesOneRequest(t *testing.T) {
	r, ctx := start(t, sandbox.Settings{}), t.Context()
	if err := r.client.PrepareTag(ctx, repo, r.digest); !errors.Is(err, oci.ErrNotFound) {
		t.Errorf("a missing manifest: %v", err)
	}
	must(t, r.client.Push(ctx, repo, r.index))
	must(t, r.client.PrepareTag(ctx, repo, r.digest))
	for _, tag := range []string{"v1", "latest"} {
		r.ClearJournal()
		must(t, r.client.Tag(ctx, repo, r.digest, tag))
		if digest, _, err := r.client.Digest(ctx, repo+":"+tag); err != nil || digest != r.digest {
			t.Errorf("%s is %q, %v, want %s", tag, digest, err, r.digest)
		}
		// The look needs no token of its own either.
		if got := r.Journal(); len(got) != 2 {
			t.Errorf("want one write and one look, got %v", got)
		}
	}
	if err := r.client.Tag(ctx, repo+"-other", r.digest, "v1"); !errors.Is(err, oci.ErrNotFound) {
		t.Errorf("a manifest that only another repository has: %v", err)
	}
}
