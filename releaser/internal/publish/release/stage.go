package release

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/version"
)

// A shipment is a run together with the record that it is carrying out.
type shipment struct {
	*run
	*record.Seal

	staging    bool // the seal is this run's own, and does not count yet
	justStaged bool // by this run, so nothing has had time to vanish
	shipped    bool // it was in the feed when this run began
	withdrawn  bool
	line       *line

	building sync.Mutex
	built    *artifacts // nil until something has to be built again
	buildErr error
}

func (r *run) newShipment(seal *record.Seal, built *artifacts) *shipment {
	return &shipment{run: r, Seal: seal, built: built, line: &line{run: r, channel: seal.Channel, version: seal.Version}}
}

// stage signs what passed the gate, and uploads it where no version name leads to it.
func (r *run) stage(ctx context.Context, t *flow.Task, rec record.Record, tested record.Gate, built *artifacts) (*shipment, error) {
	rec.Gate, rec.Time = tested, r.Now().UTC().Truncate(time.Second)
	for _, a := range r.audiences(rec.Channel, rec.Version) {
		rec.Announce = append(rec.Announce, a.Name)
	}
	seal, err := retry.Value(ctx, r.policy(t), func() (*record.Seal, error) { return r.signRecord(ctx, &rec) })
	if err != nil {
		return nil, err
	}
	s := r.newShipment(seal, built)
	s.staging = true
	if _, err := r.settle(ctx, t, append(s.stagedManifests(t), s.githubRelease(t, false))...); err != nil {
		return nil, err
	}
	t.Did("%s signed, %s in a draft", count(len(rec.Locations()), "manifest"), count(len(s.assets()), "file"))
	// A new package on GHCR is private, pullAs may be misspelt, and credentials may
	// be good for writing alone. Learn that before the seal.
	_, err = r.settle(ctx, t, append(s.pulls(record.Location.ByDigest), s.taggable()...)...)
	return s, err
}

// signRecord signs the checksums and the record, and leaves the signatures beside the other assets.
func (r *run) signRecord(ctx context.Context, rec *record.Record) (*record.Seal, error) {
	signer, err := r.signer(ctx)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(r.Dist, "assets")
	checksums, err := os.ReadFile(filepath.Join(dir, build.ChecksumsName))
	if err != nil {
		return nil, err
	}
	detached, err := signer.Blob(ctx, checksums)
	if err != nil {
		return nil, err
	}
	asset := &rec.Assets[slices.IndexFunc(rec.Assets, func(a record.Asset) bool { return a.Name == build.ChecksumsName })]
	asset.Signature, asset.Bundle = string(detached.Signature), string(detached.Bundle)
	seal, err := record.NewSeal(ctx, rec, signer)
	if err != nil {
		return nil, err
	}
	for name, data := range seal.Files() {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
	return seal, err
}

// seal creates the tag's seal, and returns the shipment of whichever run did.
func (s *shipment) seal(ctx context.Context, t *flow.Task) (*shipment, error) {
	winner := s
	_, err := s.settle(ctx, t, func(ctx context.Context) (flow.Plan, error) {
		ref := record.RefPrefix + s.Record.Tag
		refs, err := s.scratch.ListRefs(ctx, s.origin(), ref, git.TagPrefix+s.Record.Tag)
		if err != nil {
			return flow.Plan{}, err
		}
		there, err := s.seals().LoadIn(ctx, refs, s.Record.Tag)
		if there != nil && !bytes.Equal(there.Envelope, s.Envelope) {
			winner = s.newShipment(there, s.built)
		}
		return flow.Plan{
			Findings: []flow.Finding{winner.compareTag(refs), flow.Presence("record", ref, there != nil)},
			Write:    func(ctx context.Context) error { return s.seals().Create(ctx, s.Seal) },
		}, err
	})
	if err != nil {
		return nil, err
	}
	if winner == s {
		s.staging, s.justStaged = false, true
		t.Did("%s%s", record.RefPrefix, s.Record.Tag)
	} else {
		t.Did("another run was first; finishing its record")
	}
	// The list of drafts lags, so this run's own is named outright.
	_, err = s.settle(ctx, t, winner.spareDrafts(s.Draft))
	return winner, err
}

// compareTag finds a tag that was moved or deleted. Publishing would make GitHub create a missing one.
func (s *shipment) compareTag(refs git.Refs) flow.Finding {
	finding := flow.Compare("tag", s.Record.Tag, string(refs.Tag(s.Record.Tag).ID), s.TagObject, flow.Different)
	if finding.State == flow.Missing {
		finding.State, finding.Detail = flow.Different, "was deleted, and should be "+s.TagObject
	}
	return finding
}

// restore puts back whatever has vanished since the release was staged.
func (s *shipment) restore(ctx context.Context, t *flow.Task) ([]flow.Finding, error) {
	outcome, err := s.settle(ctx, t, append(s.stagedManifests(t), s.githubRelease(t, false))...)
	if n := outcome.Written(); n > 0 {
		t.Did("%s put back", count(n, "thing"))
	}
	for i, finding := range outcome {
		if finding.NeedsWrite() {
			outcome[i].State, outcome[i].Detail = flow.OK, "put back"
		}
	}
	return outcome, err
}

// artifacts returns the build, and makes it again from the recorded commit if this run has none.
func (s *shipment) artifacts(ctx context.Context, t *flow.Task) (*artifacts, error) {
	s.building.Lock()
	defer s.building.Unlock()
	if s.built != nil || s.buildErr != nil {
		return s.built, s.buildErr
	}
	t.Log("staged bytes have vanished; building them again")
	from, err := s.export(ctx, version.Tag{Name: s.Record.Tag, Channel: s.Channel, Version: s.Record.Version}, git.ID(s.Commit))
	if err != nil {
		return nil, err
	}
	s.built, s.buildErr = s.build(ctx, t, from)
	return s.built, s.buildErr
}

func (s *shipment) notReproduced(what string) error {
	return fault.Refused("%s has vanished, and building it again gives other bytes\n"+
		"Run again with what it was sealed with (Slipway %s, %s, the same base images), or release the next version.",
		what, s.Tools.Slipway, cmp.Or(s.Tools.Go, "no Go"))
}
