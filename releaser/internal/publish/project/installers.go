package project

import (
	"context"
	"errors"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/installscript"
	"github.com/slipway/slipway/releaser/internal/publish/record"
)

// installer needs no Sigstore, so that a withdrawal does not depend on one.
func (p *Project) installer(ctx context.Context) (installscript.Project, error) {
	keys, err := p.keys()
	root, settings := p.Sigstore.Root, p.Trusted.Sign
	if err == nil && root == nil && settings.TrustedRoot != "" && len(settings.Identities()) > 0 {
		root, err = p.committed(ctx, "sign.trustedRoot", settings.TrustedRoot)
	}
	return installscript.Project{
		Config: p.Trusted, SourceURL: p.SourceURL(), Keys: keys, TrustedRoot: string(root), Vars: p.VarsOf, IsSealed: p.IsSealed,
	}, err
}

// RecordWithDownloads returns a tag's verified record, or nil if it has none.
// For a record that does not list its downloads, they are read from its commit.
func (p *Project) RecordWithDownloads(ctx context.Context, tag string) (*record.Record, error) {
	seal, err := p.currentSeal(ctx, tag)
	if err != nil || seal == nil {
		return nil, err
	}
	if len(seal.Downloads) > 0 {
		return seal.Record, nil
	}
	commit := git.ID(seal.Commit)
	if err := p.Scratch.Fetch(ctx, p.Origin(), commit); err != nil {
		return nil, err
	}
	when, err := p.Scratch.CommitTime(ctx, commit)
	if err != nil {
		return nil, err
	}
	cfg, err := p.ConfigAt(ctx, commit, tag)
	if errors.Is(err, fault.ErrInvalid) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	seal.SetDownloads(build.ProgramDownloads(cfg, Vars(cfg, seal.ParsedTag(), seal.Commit, when)))
	return seal.Record, nil
}
