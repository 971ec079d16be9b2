package prepare

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/Masterminds/semver/v3"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/target"
)

// artifacts is the [target.Artifacts] of a record. If this run has no build, it makes one from the recorded commit.
type artifacts struct {
	workspace *Workspace
	rec       *record.Record

	mu       sync.Mutex
	built    *Built
	buildErr error
}

func (a *artifacts) BuiltAsset(name, digest string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.built == nil {
		return ""
	}
	for _, asset := range a.built.Assets {
		if asset.Name == name && "sha256:"+asset.SHA256 == digest {
			return asset.Path
		}
	}
	return ""
}

func (a *artifacts) Asset(ctx context.Context, step *reconcile.Step, name, digest string) (string, error) {
	if _, err := a.get(ctx, step); err != nil {
		return "", err
	}
	if file := a.BuiltAsset(name, digest); file != "" {
		return file, nil
	}
	return "", a.notReproduced("the asset " + name)
}

func (a *artifacts) Manifest(ctx context.Context, step *reconcile.Step, at record.Location) (target.Manifest, error) {
	built, err := a.get(ctx, step)
	if err != nil {
		return target.Manifest{}, err
	}
	manifest, found := built.manifests[at.Digest]
	if !found {
		return target.Manifest{}, a.notReproduced("part of " + at.ByDigest())
	}
	return manifest, nil
}

func (a *artifacts) notReproduced(what string) error {
	return fault.Refused("%s has vanished, and building it again gives other bytes\n"+
		"Run again with what it was sealed with (Slipway %s, %s, the same base images), or release the next version.",
		what, a.rec.Tools.Slipway, cmp.Or(a.rec.Tools.Go, "no Go"))
}

func (a *artifacts) get(ctx context.Context, step *reconcile.Step) (*Built, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.built != nil || a.buildErr != nil {
		return a.built, a.buildErr
	}
	step.Log("staged bytes have vanished; building them again")
	r, from, err := a.export(ctx, step)
	if err != nil {
		return nil, err
	}
	if len(r.Request.Results) > 0 {
		if a.built, err = r.build(ctx, step, from, nil, a.recordedProvenance); err != nil {
			a.buildErr = fmt.Errorf("%w\nA sealed tag is built only by `slipway build --rebuild`, or by a release without --results.", err)
		}
		return a.built, a.buildErr
	}
	sealed, err := a.survivingImages(ctx)
	if err != nil {
		return nil, err
	}
	a.built, a.buildErr = r.build(ctx, step, from, sealed, a.recordedProvenance)
	return a.built, a.buildErr
}

// export returns the recorded commit under the names that it was built with, which are in its bytes.
func (a *artifacts) export(ctx context.Context, step *reconcile.Step) (revision, source, error) {
	p, commit := a.workspace.Project, git.ID(a.rec.Commit)
	if err := p.Scratch.Fetch(ctx, p.Origin(), commit); err != nil {
		return revision{}, source{}, err
	}
	r, err := a.workspace.openRevision(ctx, a.rec.ParsedTag(), commit)
	if err != nil {
		return revision{}, source{}, err
	}
	r.nameAs(a.rec)
	from, err := r.export(ctx, step)
	from.vars.Project = a.rec.Project
	return r, from, err
}

func (r *revision) nameAs(rec *record.Record) {
	r.repository, r.chartVersion = rec.Repository, cmp.Or(rec.ChartVersion, defaultChartVersion(rec, r.cfg))
	r.noImageList = !slices.ContainsFunc(rec.Assets, func(a record.Asset) bool { return a.Kind == string(build.KindImageList) })
	r.resolveAs(rec)
}

// nameAsSealed is nameAs for a job, which has no key to verify the record with. So it takes only a
// repository that the configuration names and a version that parses. The release compares the bytes.
func (r *revision) nameAsSealed(ctx context.Context) error {
	p := r.Project
	rec, err := record.Store{Scratch: p.Scratch, Remote: p.Origin(), Repository: p.Repository, Formerly: p.Trusted.Formerly}.LoadUnverified(ctx, p.Refs, r.tag.Name)
	if err != nil {
		return err
	}
	r.nameAs(rec)
	if _, err := semver.NewVersion(r.chartVersion); r.chartVersion != "" && err != nil {
		return fault.Refused("the record at %s%s has %q as its chart version\nRun `slipway verify %[2]s`.", record.RefPrefix, r.tag.Name, r.chartVersion)
	}
	return nil
}

// defaultChartVersion returns the version of a recorded chart that sets none itself, or "".
func defaultChartVersion(rec *record.Record, cfg *config.Config) string {
	for _, c := range rec.Charts {
		if c.Umbrella || slices.ContainsFunc(cfg.Charts.Packages, func(pkg config.Package) bool { return pkg.Name == c.Package && pkg.Version == "" }) {
			return c.Version
		}
	}
	return ""
}

// survivingImages finds the images that a repository still has. One that Slipway did not
// assemble may come out differently, and with it every chart that names it.
func (a *artifacts) survivingImages(ctx context.Context) (map[string]build.Sealed, error) {
	client, sealed := a.workspace.Project.Registry, map[string]build.Sealed{}
	for _, image := range a.rec.Images {
		for _, at := range image.Locations() {
			complete, err := client.Complete(ctx, at.ByDigest())
			if err != nil {
				return nil, err
			}
			if complete {
				sealed[image.Name] = build.Sealed{Reference: at.ByDigest(), Base: image.Base, Fetch: client.Get}
				break
			}
		}
	}
	return sealed, nil
}
