package build

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/archive"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/image"
	"github.com/slipway/slipway/releaser/internal/publish/sbom"
)

// A run is the state of one call of [Run]. Each stage reads what earlier ones left.
type run struct {
	Request
	plan  *plan
	shard string // the only one to compile for; empty for all

	mu     sync.Mutex // within a stage: for the log, bases, asset names and assets
	bases  map[string]*image.Base
	result Result
}

func newRun(req Request) *run {
	return &run{Request: req, plan: newPlan(req.Config, req.Vars), bases: map[string]*image.Base{}, result: Result{Vars: req.Vars}}
}

// Run builds everything. After a failure Dist may hold part of the result.
func Run(ctx context.Context, req Request) (*Result, error) {
	r := newRun(req)
	r.plan.narrow(req.Only)
	if err := r.runStages(ctx, r.takeShards, r.runBeforeHooks, r.gather, r.readLicenses, r.runDockerfiles, r.assemble,
		r.keepUnchangedVersions, r.packageCharts, r.packageUmbrella, r.renderManifests, r.runAfterHooks, r.writeImageList); err != nil {
		return nil, err
	}
	if err := r.writeChecksums(); err != nil {
		return nil, err
	}
	r.result.GoVersion = r.plan.goVersion()
	return &r.result, nil
}

func (r *run) runStages(ctx context.Context, stages ...job) error {
	if err := r.plan.err(); err != nil {
		return err
	}
	if err := r.makeFolders(); err != nil {
		return err
	}
	defer os.RemoveAll(r.Temp)
	for _, stage := range stages {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	return nil
}

// makeFolders makes the request's paths absolute, for children that run elsewhere,
// and narrows Temp to a folder of this run's own.
func (r *run) makeFolders() (err error) {
	for _, dir := range []*string{&r.Source, &r.Dist, &r.Temp} {
		if *dir, err = filepath.Abs(*dir); err != nil {
			return err
		}
	}
	if err := errors.Join(os.MkdirAll(r.assetPath(""), 0o755), os.MkdirAll(r.Temp, 0o700)); err != nil {
		return err
	}
	r.Temp, err = os.MkdirTemp(r.Temp, "build-")
	return err
}

func (r *run) runBeforeHooks(ctx context.Context) error {
	return r.runHooks(ctx, "hooks.before", r.Config.Hooks.Before)
}

// gather links the binaries while the bases download.
func (r *run) gather(ctx context.Context) error {
	jobs, seen := []job{r.linkBinaries}, map[string]bool{}
	for i, img := range r.plan.images {
		if !img.foreign() && !seen[img.Base] {
			seen[img.Base] = true
			jobs = append(jobs, func(ctx context.Context) error { return r.loadBase(ctx, i) })
		}
	}
	return runJobs(ctx, len(jobs), jobs...)
}

// assemble writes the images and the downloads, with their SBOMs.
func (r *run) assemble(ctx context.Context) error {
	var jobs []job
	r.result.Images = make([]Image, len(r.plan.images))
	for i, img := range r.plan.images {
		jobs = append(jobs, func(ctx context.Context) (err error) {
			r.result.Images[i], err = r.buildImage(ctx, img)
			return err
		})
	}
	for _, d := range r.plan.downloads {
		for _, f := range d.files {
			jobs = append(jobs, func(ctx context.Context) error { return r.writeDownload(ctx, f) })
		}
	}
	if err := runJobs(ctx, cores(), jobs...); err != nil {
		return err
	}
	for _, d := range r.plan.downloads {
		if err := r.writeDownloadSBOM(d); err != nil {
			return err
		}
	}
	r.nameImages()
	return nil
}

// nameImages lets templates see the built images.
func (r *run) nameImages() {
	r.result.Vars.Images = map[string]config.ImageRef{}
	for _, img := range r.result.Images {
		r.result.Vars.Images[img.Name] = config.ImageRef{Repository: img.PullAs, Tag: img.Tag, Digest: img.Digest}
	}
}

func (r *run) packageCharts(ctx context.Context) error {
	var jobs []job
	r.result.Charts = make([]Chart, len(r.Config.Charts.Packages))
	for i := range r.result.Charts {
		jobs = append(jobs, func(ctx context.Context) (err error) {
			r.result.Charts[i], err = r.packageChart(ctx, i)
			return err
		})
	}
	return runJobs(ctx, cores(), jobs...)
}

func (r *run) selectFiles(selections []selection) ([]archive.Entry, error) {
	var all []archive.Entry
	for _, s := range selections {
		entries, err := archive.Select(r.Source, s.Selection)
		if err != nil {
			return nil, r.locate(s.at, err)
		}
		all = append(all, entries...)
	}
	return all, nil
}

func (r *run) release() sbom.Release {
	return sbom.Release{Tag: r.Vars.Tag, Time: r.Vars.Time, SourceURL: r.SourceURL, Licenses: r.plan.licenses()}
}

// locate says which part of the configuration err belongs to, and keeps its class.
func (r *run) locate(at string, err error) error {
	if errors.Is(err, fault.ErrInvalid) {
		return r.Config.Errorf(at, "%w", err)
	}
	return fmt.Errorf("%s: %w", at, err)
}

func (r *run) log(format string, args ...any) {
	if r.Log != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.Log(fmt.Sprintf(format, args...))
	}
}

type job func(context.Context) error

// runJobs runs up to limit jobs at once. The first failure stops the others.
func runJobs(ctx context.Context, limit int, jobs ...job) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, work := range jobs {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return work(ctx)
		})
	}
	return group.Wait()
}

func cores() int { return runtime.GOMAXPROCS(0) }
