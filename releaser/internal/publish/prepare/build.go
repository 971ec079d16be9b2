package prepare

import (
	"bytes"
	"context"
	"os"
	"slices"
	"strings"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/results"
	"github.com/slipway/slipway/releaser/internal/publish/target"
)

// Built is a build, with what goes to registries.
type Built struct {
	*build.Result
	source source
	// charts holds each package's manifests, one for each repository.
	charts    map[string][]record.Location
	manifests map[string]target.Manifest // by digest
	// provenance holds the .prov file of each chart that has one, by its archive's name.
	provenance map[string][]byte
	// results holds what other jobs left. It is nil if the build is this run's own.
	results results.Set
	// uncompared names the published chart archives that a dry run could not read.
	uncompared []string
}

// Build fills dist.
func (c *Candidate) Build(ctx context.Context, step *reconcile.Step) (*Built, error) {
	// The network is idle meanwhile. If these fail, Compare tries again and reports that.
	var early sync.WaitGroup
	defer early.Wait()
	early.Go(func() { _ = c.site.Prefetch(ctx, c.tag.Channel) })
	early.Go(func() { _, _ = c.Project.Claims(ctx) })
	return c.build(ctx, step, c.source, nil, c.signChart)
}

// build fills dist from the results of other jobs, or else by building.
func (r revision) build(ctx context.Context, step *reconcile.Step, from source, sealed map[string]build.Sealed, signed provenanceSource) (built *Built, err error) {
	published := &publishedCharts{revision: r, step: step}
	if len(r.Request.Results) > 0 {
		step.Log("taking the build from " + strings.Join(r.Request.Results, ", "))
		built, err = r.takeBuild(step, from)
	} else if err = r.cleanDist(step); err == nil {
		req := r.buildRequest(step, from)
		req.Sealed, req.Published = sealed, published.get
		built = &Built{source: from}
		built.Result, err = build.Run(ctx, req)
	}
	if err != nil {
		return nil, err
	}
	built.charts, built.manifests = map[string][]record.Location{}, map[string]target.Manifest{}
	built.provenance = map[string][]byte{}
	for _, image := range built.Images {
		built.manifests[image.Digest] = target.Manifest{Artifact: image.Index, SBOM: image.SBOM, Base: image.Base}
	}
	for _, c := range built.Charts {
		if err := step.Retry().Do(ctx, func() error { return r.locateChart(ctx, step, built, c, signed) }); err != nil {
			return nil, err
		}
		if built.results != nil && r.Request.DryRun && c.Package.MayBePublished() { // learn what the job could not read
			if _, err := published.get(ctx, c.Chart); err != nil {
				return nil, err
			}
		}
	}
	built.uncompared = slices.Sorted(slices.Values(published.unreadable))
	sayBuilt(step, built.Result)
	return built, nil
}

func (r revision) buildRequest(step *reconcile.Step, from source) build.Request {
	req := build.Request{
		Config: r.cfg, Vars: from.vars, SourceURL: r.sourceURL(),
		Source: from.dir, WorkTree: from.workTree, Dist: r.Request.Dist, Written: &r.written, Temp: r.Project.Temp, Env: r.Project.Env,
		Current: r.currentVersions, NoImageList: r.noImageList, Only: r.only(),
		Bases:  r.Project.InputRegistry.Get,
		Charts: chart.Packager{Transport: r.Project.InputWeb, PlainHTTP: r.cfg.PlainHTTP, Registry: r.Project.InputRegistry, Retry: step.Retry(), Log: step.Warnf},
		Retry:  step.Retry(), Log: step.Log, Warn: step.Warnf, Output: r.Request.Output,
	}
	if r.Request.DryRun {
		req.StandIn = func(image string, why error) { step.Warnf("an empty image stands in for %s: %v", image, why) }
	}
	return req
}

func sayBuilt(step *reconcile.Step, built *build.Result) {
	step.Did("%s, %s, %s", reconcile.Count(len(built.Assets), "file"), reconcile.Count(len(built.Images), "image"), reconcile.Count(len(built.Charts), "chart"))
}

// standIns names the images that a dry run could not build.
func standIns(built *build.Result) (names []string) {
	for _, image := range built.Images {
		if image.StandIn {
			names = append(names, image.Name)
		}
	}
	return names
}

// locateChart finds a chart's manifest in each repository. Where a chart that
// keeps its version is published already, the manifest that holds it stays.
func (r revision) locateChart(ctx context.Context, step *reconcile.Step, built *Built, c build.Chart, signed provenanceSource) error {
	prov, err := signed(ctx, step, c)
	if built.provenance[c.File] = prov.file; err != nil || c.Package.Unlisted {
		return err
	}
	archive, err := os.ReadFile(c.Path)
	if err != nil {
		return err
	}
	var locations []record.Location
	for _, prefix := range r.cfg.Charts.OCI {
		at := record.Location{Repository: prefix + "/" + c.Name, Tag: chart.Tag(c.Version)}
		artifact, err := prov.artifact(at.Repository, archive, c, r.sourceURL())
		if err != nil {
			return err
		}
		if c.Package.MayBePublished() {
			if there, held, err := r.registryChart(ctx, at.ByTag()); err != nil {
				return err
			} else if bytes.Equal(held, archive) {
				artifact = there
			}
		}
		digest, err := artifact.Digest()
		if err != nil {
			return err
		}
		if len(prov.file) > 0 {
			if held, err := chart.Provenance(artifact); err != nil {
				return oci.Classify(err)
			} else if held == nil {
				step.Warnf("%s was published without a provenance file, and stays so; `helm pull --verify` accepts the chart's next version there", at.ByTag())
			}
		}
		at.Digest = digest.String()
		locations = append(locations, at)
		built.manifests[at.Digest] = target.Manifest{Artifact: artifact, SBOM: c.SBOM}
	}
	built.charts[c.Package.Name] = locations
	return nil
}

func (r revision) registryChart(ctx context.Context, reference string) (v1.Image, []byte, error) {
	if _, found, err := r.Project.Registry.Digest(ctx, reference); err != nil || !found {
		return nil, nil, err
	}
	artifact, err := r.Project.Registry.Image(ctx, reference)
	if err != nil {
		return nil, nil, err
	}
	archive, err := chart.Archive(artifact)
	return artifact, archive, oci.Classify(err)
}
