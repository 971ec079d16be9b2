package prepare

import (
	"context"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/results"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/version"
)

// BuildSnapshot builds the images of a fetched commit as a release would, or takes them from the
// request's results. Cfg has no charts. If out is set, the build is left there for another job.
func (w *Workspace) BuildSnapshot(ctx context.Context, step *reconcile.Step, cfg *config.Config, vars config.Vars, out string) (*Built, error) {
	v, err := version.Parse(vars.Version)
	if err != nil {
		return nil, err
	}
	r := revision{
		Workspace: w, tag: version.Tag{Name: vars.Tag, Channel: vars.Channel, Version: v}, commit: git.ID(vars.Commit),
		cfg: cfg, repository: w.Project.Repository, chartVersion: vars.ChartVersion,
	}
	if err := w.outsideDist([]string{out}); err != nil {
		return nil, err
	}
	from, err := r.export(ctx, step)
	if err != nil {
		return nil, err
	}
	from.vars.Branch = vars.Branch
	if _, err := r.checkProject(ctx, step, from); err != nil {
		return nil, err
	}
	built, err := r.build(ctx, step, from, nil, noProvenance)
	if err != nil || out == "" {
		return built, err
	}
	part := results.Part{Name: results.BuildName, Origin: r.resultsOrigin(from), Build: new(built.Summary())}
	return built, results.Write(out, part, w.Request.Dist, shippedPaths(w.Request.Dist, built.Result)...)
}

// Manifest returns a built image by its digest.
func (b *Built) Manifest(digest string) (manifest target.Manifest, found bool) {
	manifest, found = b.manifests[digest]
	return manifest, found
}

// RecordImages returns the built images as a record lists them.
func (b *Built) RecordImages() ([]record.Image, error) {
	rec := &record.Record{}
	for _, image := range b.Images {
		rec.Images = append(rec.Images, record.Image{Name: image.Name, Digest: image.Digest, Tag: image.Tag, Repositories: image.Repositories, PullAs: image.PullAs})
	}
	return rec.Images, listManifests(rec, b)
}
