package project

import (
	"context"
	"errors"
	"io/fs"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/record"
)

// recordedProvenance returns the .prov file that a tag's record holds for an archive, or nil.
// The record is not verified: the caller compares the file with its digest in the signed feed.
func (p *Project) recordedProvenance(ctx context.Context, tag, archive string) ([]byte, error) {
	refs, err := p.Scratch.ListRefs(ctx, p.Origin(), record.RefPrefix+tag)
	if err != nil || refs.ByName[record.RefPrefix+tag].ID == "" {
		return nil, err
	}
	store := record.Store{Scratch: p.Scratch, Remote: p.Origin(), Repository: p.Repository, Formerly: p.Trusted.Formerly}
	rec, err := store.LoadUnverified(ctx, refs, tag)
	if errors.Is(err, fault.ErrRefused) || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, c := range rec.Charts {
		if c.Asset == archive {
			return []byte(c.Provenance), nil
		}
	}
	return nil, nil
}
