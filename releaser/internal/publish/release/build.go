package release

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/results"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// artifacts is a build, with what goes to registries.
type artifacts struct {
	*build.Result
	source source
	// charts holds each package's manifests, one for each repository.
	charts map[string][]record.Location
	pushes map[string]push // by digest
	// results holds what other jobs left. It is nil if the build is this run's own.
	results results.Set
}

// A push is a manifest, and what is attested of it.
type push struct {
	artifact oci.Artifact
	sbom     string // a path
	base     string
}

func (r *run) build(ctx context.Context, t *flow.Task, from source) (*artifacts, error) {
	return r.obtain(ctx, t, from, nil)
}

// build makes a sealed release's files again. An image that Slipway did not
// assemble may come out differently, and with it every chart that names it, so
// it is taken from any of its repositories that still has it.
func (s *shipment) build(ctx context.Context, t *flow.Task, from source) (*artifacts, error) {
	if len(s.Results) > 0 {
		built, err := s.obtain(ctx, t, from, nil)
		if err != nil {
			err = fmt.Errorf("%w\nA sealed tag is built only by `slipway build --rebuild`, or by a release without --results.", err)
		}
		return built, err
	}
	sealed := map[string]build.Sealed{}
	for _, image := range s.Images {
		for _, at := range image.Locations() {
			if complete, err := s.Registry.Complete(ctx, at.ByDigest()); err != nil {
				return nil, err
			} else if complete {
				sealed[image.Name] = build.Sealed{Reference: at.ByDigest(), Base: image.Base, Fetch: s.Registry.Get}
				break
			}
		}
	}
	return s.obtain(ctx, t, from, sealed)
}

// obtain fills dist from the results of other jobs, or else by building.
func (r *run) obtain(ctx context.Context, t *flow.Task, from source, sealed map[string]build.Sealed) (built *artifacts, err error) {
	if len(r.Results) > 0 {
		t.Log("taking the build from " + strings.Join(r.Results, ", "))
		built, err = r.takeBuild(from)
	} else if err = ResetDist(r.Dist); err == nil {
		req := r.buildRequest(t, from)
		req.Sealed, built = sealed, &artifacts{source: from}
		built.Result, err = build.Run(ctx, req)
	}
	if err != nil {
		return nil, err
	}
	built.charts, built.pushes = map[string][]record.Location{}, map[string]push{}
	for _, image := range built.Images {
		built.pushes[image.Digest] = push{image.Index, image.SBOM, image.Base}
	}
	for _, c := range built.Charts {
		if err := r.policy(t).Do(ctx, func() error { return r.locateChart(ctx, built, c) }); err != nil {
			return nil, err
		}
	}
	sayBuilt(t, built.Result)
	return built, nil
}

func (r *run) buildRequest(t *flow.Task, from source) build.Request {
	req := build.Request{
		Config: r.cfg, Vars: from.vars, SourceURL: r.sourceURL(),
		Source: from.dir, Dist: r.Dist, Temp: r.temp, Env: r.Env,
		Bases:  r.InputRegistry.Get,
		Charts: chart.Packager{Transport: r.InputWeb, PlainHTTP: r.cfg.PlainHTTP, Registry: r.InputRegistry, Retry: r.policy(t), Log: t.Warnf},
		Published: func(ctx context.Context, c chart.Chart) ([]byte, error) {
			return retry.Value(ctx, r.policy(t), func() ([]byte, error) { return r.publishedChart(ctx, from.vars.Channel, c) })
		},
		Retry: r.policy(t), Log: t.Log, Output: r.Output,
	}
	if r.EngineOptional {
		req.StandIn = func(image string, why error) { t.Warnf("an empty image stands in for %s: %v", image, why) }
	}
	return req
}

func sayBuilt(t *flow.Task, built *build.Result) {
	t.Did("%s, %s, %s", count(len(built.Assets), "file"), count(len(built.Images), "image"), count(len(built.Charts), "chart"))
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
func (r *run) locateChart(ctx context.Context, built *artifacts, c build.Chart) error {
	archive, err := os.ReadFile(c.Path)
	if err != nil {
		return err
	}
	var locations []record.Location
	for _, prefix := range r.cfg.Charts.OCI {
		at := record.Location{Repository: prefix + "/" + c.Name, Tag: chart.Tag(c.Version)}
		artifact, err := chart.Artifact(archive, c.Metadata, r.sourceURL())
		if err != nil {
			return err
		}
		if c.Package.Version == config.Keep {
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
		at.Digest = digest.String()
		locations, built.pushes[at.Digest] = append(locations, at), push{artifact: artifact, sbom: c.SBOM}
	}
	built.charts[c.Package.Name] = locations
	return nil
}

// publishedChart returns the archive that is public under the chart's name and version, or nil.
func (r *run) publishedChart(ctx context.Context, channel string, c chart.Chart) ([]byte, error) {
	for _, prefix := range r.cfg.Charts.OCI {
		if _, archive, err := r.registryChart(ctx, prefix+"/"+c.Name+":"+chart.Tag(c.Version)); err != nil || archive != nil {
			return archive, err
		}
	}
	archive, link, err := r.site.Listed(ctx, channel, feed.Package{Chart: c.Name, Version: c.Version})
	if err != nil || archive != nil || !strings.Contains(link, "://") {
		return archive, err
	}
	return httpx.Get(ctx, r.InputWeb, link, pages.MaxArchiveSize)
}

func (r *run) registryChart(ctx context.Context, reference string) (v1.Image, []byte, error) {
	if _, found, err := r.Registry.Digest(ctx, reference); err != nil || !found {
		return nil, nil, err
	}
	artifact, err := r.Registry.Image(ctx, reference)
	if err != nil {
		return nil, nil, err
	}
	archive, err := chart.Archive(artifact)
	return artifact, archive, oci.Classify(err)
}
