package release

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// draftMark ends the body of Slipway's releases. Drafts without it are somebody else's, and are left alone.
const draftMark = "\n\n<!-- released with Slipway -->\n"

// uploadsAtOnce stays well inside GitHub's secondary rate limits.
const uploadsAtOnce = 4

// assets returns the digest of each of the release's files, by name.
func (s *shipment) assets() map[string]string {
	digests := map[string]string{}
	for _, asset := range s.Assets {
		digests[asset.Name] = asset.Digest
	}
	for name, data := range s.Files() {
		digests[name] = record.Digest(data)
	}
	return digests
}

// githubRelease looks at the tag's release, or else its draft, with every asset.
// With publish, being a draft is one more thing to mend, and the last.
func (s *shipment) githubRelease(t *flow.Task, publish bool) flow.Look {
	return func(ctx context.Context) (flow.Plan, error) {
		release, found, err := s.findRelease(ctx)
		if err != nil {
			return flow.Plan{}, err
		}
		finding := flow.Presence("release", s.Record.Tag, found && !(publish && release.Draft))
		if finding.Detail = release.URL; release.Draft {
			finding.Detail = "is a draft"
		}
		assets, err := s.planAssets(ctx, release)
		if errors.Is(err, github.ErrNotFound) {
			err = retry.Transient(err) // a draft that another run has just removed
		}
		return flow.Plan{Findings: append([]flow.Finding{finding}, assets.findings...), Write: func(ctx context.Context) error {
			if !found {
				if release, err = s.createDraft(ctx); err != nil {
					return err
				}
			}
			if err := s.upload(ctx, t, release, assets); err != nil || !publish || !release.Draft {
				return err
			}
			_, err := s.GitHub.API.Publish(ctx, s.Record.Repository, release.ID, s.Record.Tag)
			return err
		}}, err
	}
}

// findRelease returns the published release, or else the draft that the seal
// names. Until the seal, other runs' drafts are theirs. After it, any of
// Slipway's drafts can stand in for one that was deleted.
func (s *shipment) findRelease(ctx context.Context) (github.Release, bool, error) {
	api, repository := s.GitHub.API, s.Record.Repository
	if !s.staging {
		if release, found, err := api.ReleaseByTag(ctx, repository, s.Record.Tag); err != nil || found {
			return release, found, err
		}
	}
	if s.Draft != 0 {
		if release, found, err := api.Release(ctx, repository, s.Draft); err != nil || found && release.Tag == s.Record.Tag && ours(release) {
			return release, found, err
		}
	}
	if s.staging {
		return github.Release{}, false, s.checkUnsealed(ctx)
	}
	drafts, err := s.drafts(ctx)
	if err != nil || len(drafts) == 0 {
		return github.Release{}, false, err
	}
	s.Draft = drafts[0].ID
	return drafts[0], true, nil
}

// checkUnsealed keeps a run that has lost from filling draft after draft.
func (s *shipment) checkUnsealed(ctx context.Context) error {
	if s.Draft == 0 {
		return nil
	}
	there, err := s.seals().Load(ctx, s.Record.Tag)
	if there != nil && !bytes.Equal(there.Envelope, s.Envelope) {
		return errors.New("another run has sealed the tag and removed this run's draft")
	}
	return err
}

func ours(release github.Release) bool {
	return strings.Contains(release.Body, strings.TrimSpace(draftMark))
}

func (s *shipment) drafts(ctx context.Context) ([]github.Release, error) {
	var drafts []github.Release
	for release, err := range s.GitHub.API.Releases(ctx, s.Record.Repository) {
		if err != nil {
			return nil, err
		}
		if release.Draft && release.Tag == s.Record.Tag && ours(release) {
			drafts = append(drafts, release)
		}
	}
	return drafts, nil
}

// createDraft may leave a spare if its reply is lost; see [shipment.spareDrafts].
func (s *shipment) createDraft(ctx context.Context) (github.Release, error) {
	draft, err := s.GitHub.API.CreateDraft(ctx, s.Record.Repository, github.Draft{
		Tag: s.Record.Tag, Name: s.Record.Tag, Body: strings.TrimSpace(s.Notes) + draftMark, Prerelease: s.Record.Version.Prerelease() != "",
	})
	if errors.Is(err, github.ErrExists) { // Gitea allows one draft for a tag, so take over that of the run before
		if drafts, _ := s.drafts(ctx); len(drafts) > 0 {
			draft, err = drafts[0], retry.Transient(err)
		}
	}
	s.Draft = draft.ID
	return draft, err
}

// An assetPlan is what a release lacks.
type assetPlan struct {
	findings []flow.Finding
	send     []string
	inTheWay map[string]github.Asset
}

func (s *shipment) planAssets(ctx context.Context, release github.Release) (assetPlan, error) {
	plan := assetPlan{inTheWay: map[string]github.Asset{}}
	if release.ID != 0 {
		listed, err := s.GitHub.API.Assets(ctx, s.Record.Repository, release.ID)
		if err != nil {
			return plan, err
		}
		for _, asset := range listed {
			plan.inTheWay[asset.Name] = asset
		}
	}
	onMismatch := flow.Different
	if release.Draft {
		onMismatch = flow.Stale
	}
	want := s.assets()
	for _, name := range slices.Sorted(maps.Keys(want)) {
		have, err := s.assetDigest(ctx, plan.inTheWay[name])
		if err != nil {
			return plan, err
		}
		finding := flow.Compare("asset", name, have, want[name], onMismatch)
		if plan.findings = append(plan.findings, finding); finding.NeedsWrite() {
			plan.send = append(plan.send, name)
		}
	}
	return plan, nil
}

// assetDigest is empty for no asset, and for the remains of a broken upload.
func (r *run) assetDigest(ctx context.Context, asset github.Asset) (string, error) {
	if !asset.Uploaded {
		return "", nil
	}
	if known, ok := r.assetDigests.Load(asset.ID); ok {
		return known.(string), nil
	}
	digest, err := r.GitHub.API.AssetDigest(ctx, r.Repository, asset)
	if err == nil {
		r.assetDigests.Store(asset.ID, digest)
	}
	return digest, err
}

// upload lets the other uploads finish when one fails, so each try gets further.
func (s *shipment) upload(ctx context.Context, t *flow.Task, release github.Release, plan assetPlan) error {
	var uploads errgroup.Group
	uploads.SetLimit(uploadsAtOnce)
	var failed atomic.Bool
	for _, name := range plan.send {
		uploads.Go(func() error {
			if failed.Load() { // going on would run further into a rate limit
				return nil
			}
			err := s.uploadAsset(ctx, t, release, name, plan.inTheWay[name])
			failed.CompareAndSwap(false, err != nil)
			return err
		})
	}
	err := uploads.Wait()
	if errors.Is(err, github.ErrExists) || errors.Is(err, github.ErrNotFound) {
		return retry.Transient(err) // another run is at work on this release
	}
	return err
}

func (s *shipment) uploadAsset(ctx context.Context, t *flow.Task, release github.Release, name string, inTheWay github.Asset) error {
	path, err := s.assetFile(ctx, t, name)
	if err != nil {
		return err
	}
	if inTheWay.ID != 0 {
		if err := s.GitHub.API.DeleteAsset(ctx, s.Record.Repository, inTheWay); err != nil {
			return err
		}
	}
	t.Log("uploading " + name)
	_, err = s.GitHub.API.Upload(ctx, s.Record.Repository, release.ID, name, path)
	return err
}

// assetFile returns the path of a file that has the asset's recorded bytes.
func (s *shipment) assetFile(ctx context.Context, t *flow.Task, name string) (string, error) {
	if data, held := s.Files()[name]; held {
		path := filepath.Join(s.temp, name)
		return path, os.WriteFile(path, data, 0o600)
	}
	built, err := s.artifacts(ctx, t)
	if err != nil {
		return "", err
	}
	if path := built.find(name, s.assets()[name]); path != "" {
		return path, nil
	}
	return "", s.notReproduced("the asset " + name)
}

// find returns the path of the asset with this name and digest, or "".
func (a *artifacts) find(name, digest string) string {
	if a != nil {
		for _, asset := range a.Assets {
			if asset.Name == name && "sha256:"+asset.SHA256 == digest {
				return asset.Path
			}
		}
	}
	return ""
}

// publish looks at the tag and at every asset once more, since neither can be mended afterwards.
func (s *shipment) publish(ctx context.Context, t *flow.Task) error {
	if _, err := s.settle(ctx, t, s.gitTag); err != nil {
		return err
	}
	outcome, err := s.settle(ctx, t, s.githubRelease(t, true))
	if err != nil {
		return err
	}
	if outcome.Written() > 0 {
		t.Did("%s", s.releaseURL(s.Record.Tag))
	}
	s.Draft = 0 // with the release published, every draft is a spare
	outcome, err = s.settle(ctx, t, s.spareDrafts(0))
	if n := outcome.Written(); n > 0 {
		t.Did("%s removed", count(n, "spare draft"))
	}
	return err
}

func (s *shipment) gitTag(ctx context.Context) (flow.Plan, error) {
	refs, err := s.scratch.ListRefs(ctx, s.origin(), git.TagPrefix+s.Record.Tag)
	return flow.Planned(s.compareTag(refs), nil), err
}

// spareDrafts looks for the drafts of runs that died or lost. Also names one that the list may not show yet.
func (s *shipment) spareDrafts(also int64) flow.Look {
	return func(ctx context.Context) (flow.Plan, error) {
		drafts, err := s.drafts(ctx)
		spares := map[int64]bool{also: true}
		for _, draft := range drafts {
			spares[draft.ID] = true
		}
		delete(spares, 0)
		delete(spares, s.Draft)
		plan := flow.Plan{Write: func(ctx context.Context) error {
			for id := range spares {
				if err := s.GitHub.API.DeleteDraft(ctx, s.Record.Repository, id); err != nil {
					return err
				}
			}
			return nil
		}}
		for id := range spares {
			plan.Findings = append(plan.Findings, flow.Finding{Surface: "release", Subject: fmt.Sprint("draft ", id), State: flow.Stale, Detail: "is a spare"})
		}
		return plan, err
	}
}
