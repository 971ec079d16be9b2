package release

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/retry"
)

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
