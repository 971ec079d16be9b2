package prepare

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/dist"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/retry"
)

func (c *Candidate) input(seal *record.Seal, built *Built) target.Input {
	in := c.Input(seal)
	in.Artifacts, in.Uncompared = &artifacts{workspace: c.Workspace, rec: seal.Record, built: built}, built.uncompared
	return in
}

// Input returns a sealed release for the targets. Bytes that have vanished are built again.
func (w *Workspace) Input(seal *record.Seal) target.Input {
	return target.Input{Tag: seal.ParsedTag(), Seal: seal, Artifacts: &artifacts{workspace: w, rec: seal.Record}}
}

// Stage signs what passed the gate, and uploads it where no version name leads to it.
// Audiences names those that will be owed news of the release.
func (c *Candidate) Stage(ctx context.Context, step *reconcile.Step, targets target.List, built *Built, tested record.Gate, audiences []string) (*record.Seal, error) {
	rec := c.describe(built)
	rec.Gate, rec.Announce, rec.ChartVersion = tested, audiences, built.source.vars.ChartVersion
	if c.cfg.HasInstallers() {
		rec.SetDownloads(build.ProgramDownloads(c.cfg, built.source.vars))
	}
	rec.Time = c.Project.Now().UTC().Truncate(time.Second)
	if err := listManifests(rec, built); err != nil {
		return nil, err
	}
	var err error
	if rec.Notes, err = c.frameNotes(rec.Notes, built); err != nil {
		return nil, err
	}
	seal, err := retry.Value(ctx, step.Retry(), func() (*record.Seal, error) { return c.signRecord(ctx, rec) })
	if err != nil {
		return nil, err
	}
	in := c.input(seal, built)
	in.Staging = true
	if _, err := targets.Stage(ctx, step, in); err != nil {
		return nil, err
	}
	step.Did("%s signed, %s in a draft", reconcile.Count(len(rec.Locations()), "manifest"), reconcile.Count(len(rec.Assets)+len(seal.Files()), "file"))
	return seal, nil
}

// listManifests enters the manifests of each image's index in the record, so that they are signed too.
func listManifests(rec *record.Record, built *Built) error {
	for i, image := range built.Images {
		if image.Reused {
			continue
		}
		index, err := image.Index.IndexManifest()
		if err != nil {
			return err
		}
		var digests []string
		for _, manifest := range index.Manifests {
			digests = append(digests, manifest.Digest.String())
		}
		rec.Images[i].SignedManifests = slices.Compact(slices.Sorted(slices.Values(digests)))
	}
	return nil
}

// signRecord signs the record and its assets, and leaves the signatures beside the other assets.
func (c *Candidate) signRecord(ctx context.Context, rec *record.Record) (*record.Seal, error) {
	signer, err := c.Project.Signer(ctx)
	if err != nil {
		return nil, err
	}
	rec.Signatures.Bundles, rec.Signatures.Logged = !signer.NoBundles, signer.Logs()
	if err := c.signAssets(ctx, signer, rec); err != nil {
		return nil, err
	}
	if err := c.attest(ctx, rec); err != nil {
		return nil, err
	}
	seal, err := record.NewSeal(ctx, rec, signer)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for name, data := range seal.Files() {
		files[dist.Assets+"/"+name] = data
	}
	return seal, dist.Add(c.Request.Dist, files)
}

// Seal creates the tag's seal and claims its version names. It returns the release of whichever run did that first.
func (c *Candidate) Seal(ctx context.Context, step *reconcile.Step, targets target.List, built *Built, own *record.Seal) (target.Input, error) {
	winner := own
	_, err := step.Apply(ctx, func(ctx context.Context, _ *reconcile.Step) (plan reconcile.Plan, err error) {
		winner, plan, err = c.planSeal(ctx, own)
		return plan, err
	})
	if err != nil {
		return target.Input{}, err
	}
	in := c.input(winner, built)
	cleanup := in
	if winner == own {
		step.Did("%s%s", record.RefPrefix, own.Tag)
	} else {
		step.Did("another run was first; finishing its record")
		cleanup.Superseded = own
	}
	_, err = targets.Cleanup(ctx, step, cleanup)
	return in, err
}

func (c *Candidate) planSeal(ctx context.Context, own *record.Seal) (winner *record.Seal, plan reconcile.Plan, err error) {
	p, ref := c.Project, record.RefPrefix+own.Tag
	seals, err := p.Seals()
	if err != nil {
		return nil, plan, err
	}
	refs, err := p.Scratch.ListRefs(ctx, p.Origin(), ref, git.TagPrefix+own.Tag, record.ClaimsRef)
	if err != nil {
		return nil, plan, err
	}
	there, err := p.Seal(ctx, refs, own.Tag)
	if err != nil {
		return nil, plan, err
	}
	winner = own
	if there != nil && !bytes.Equal(there.Envelope, own.Envelope) {
		winner = there
	}
	plan.Findings = []reconcile.Finding{target.CompareTag(refs, winner.Record), reconcile.Presence("record", ref, there != nil)}
	if there != nil {
		return winner, plan, nil
	}
	claims, err := seals.ClaimsIn(ctx, refs)
	if err != nil {
		return nil, plan, err
	}
	plan.Blocker = claims.Check(own.Record)
	plan.Write = func(ctx context.Context) error { return seals.Create(ctx, own, claims) }
	return winner, plan, nil
}
