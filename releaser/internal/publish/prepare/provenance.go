package prepare

import (
	"context"
	"errors"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/helmprov"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
)

// A provenance is a chart's .prov file. It is part of the chart's manifest, so it is settled with the
// build, in memory. Once a version of a chart has one, every release that ships that version ships it.
type provenance struct {
	file []byte
	// sealed lists the manifests that a record has given this archive. One may be from before it had a file.
	sealed []record.Location
}

// artifact returns the chart's manifest for a repository. One that was sealed there without the file stays without.
func (p provenance) artifact(repository string, archive []byte, c build.Chart, sourceURL string) (v1.Image, error) {
	plain, err := chart.Artifact(archive, c.Metadata, sourceURL)
	if err != nil || len(p.file) == 0 {
		return plain, err
	}
	digest, err := plain.Digest()
	if err != nil || slices.Contains(p.sealed, record.Location{Repository: repository, Tag: chart.Tag(c.Version), Digest: digest.String()}) {
		return plain, err
	}
	return chart.SignedArtifact(archive, p.file, c.Metadata, sourceURL)
}

// A provenanceSource gives a built chart's provenance.
type provenanceSource func(context.Context, *reconcile.Step, build.Chart) (provenance, error)

func noProvenance(context.Context, *reconcile.Step, build.Chart) (provenance, error) {
	return provenance{}, nil
}

// provenanceIn returns what a record holds for the chart's archive.
func provenanceIn(rec *record.Record, c build.Chart) provenance {
	i := slices.IndexFunc(rec.Charts, func(sealed record.Chart) bool { return sealed.Asset == c.File && sealed.Digest == "sha256:"+c.SHA256 })
	if i < 0 {
		return provenance{}
	}
	return provenance{file: []byte(rec.Charts[i].Provenance), sealed: rec.Charts[i].OCI}
}

// recordedProvenance is the source for a rebuild, which so needs no key.
func (a *artifacts) recordedProvenance(_ context.Context, _ *reconcile.Step, c build.Chart) (provenance, error) {
	return provenanceIn(a.rec, c), nil
}

// checkChartKey proves that the key opens and can sign.
func (c *Candidate) checkChartKey() error {
	if c.cfg.Charts.Provenance == nil || len(c.cfg.Charts.Packages) == 0 {
		return nil
	}
	_, err := c.Project.ChartKey(*c.cfg.Charts.Provenance)
	return err
}

// signChart is the source for a new release. It signs a chart that has no provenance file yet.
func (c *Candidate) signChart(ctx context.Context, step *reconcile.Step, built build.Chart) (found provenance, err error) {
	settings := c.cfg.Charts.Provenance
	if settings == nil {
		return found, nil
	}
	key, err := c.Project.ChartKey(*settings)
	if err != nil {
		return found, err
	}
	if built.Package.MayBePublished() {
		if found, err = c.sealedProvenance(ctx, built); err == nil && len(found.file) == 0 {
			found.file, err = c.publishedProvenance(ctx, built)
		}
		if err != nil {
			return found, err
		}
	}
	at, now := c.source.vars.Time, c.Project.Now()
	if at.After(now) { // Helm refuses a signature from the future
		at = now
	}
	if len(found.file) == 0 {
		found.file, err = key.Sign(built.Chart, at)
	} else if !c.Request.DryRun && !key.Signed(found.file, now) {
		step.Warnf("%s keeps its published provenance file, which today's key does not verify; the chart's next version gets a new one", built.File)
	}
	return found, err
}

// sealedProvenance asks the last release that claimed the archive, which may not have shipped yet.
func (c *Candidate) sealedProvenance(ctx context.Context, built build.Chart) (provenance, error) {
	claims, err := c.Project.Claims(ctx)
	if err != nil {
		return provenance{}, err
	}
	tags := claims.Names[built.File].Tags
	if len(tags) == 0 {
		return provenance{}, nil
	}
	seal, err := c.Project.Seal(ctx, c.Project.Refs, tags[len(tags)-1])
	if errors.Is(err, fault.ErrRefused) { // a retired key's record; what it has published is asked next
		return provenance{}, nil
	} else if err != nil || seal == nil {
		return provenance{}, err
	}
	return provenanceIn(seal.Record, built), nil
}

// publishedProvenance returns the file that the index or a registry has for the archive, whichever tool made it, or nil.
func (c *Candidate) publishedProvenance(ctx context.Context, built build.Chart) ([]byte, error) {
	file, err := c.site.ListedProvenance(ctx, c.tag.Channel, feed.Package{Chart: built.Name, Version: built.Version})
	if err != nil || helmprov.Describes(file, built.Chart) {
		return file, err
	}
	for _, prefix := range c.cfg.Charts.OCI {
		artifact, _, err := c.registryChart(ctx, prefix+"/"+built.Name+":"+chart.Tag(built.Version))
		if err == nil && artifact != nil {
			file, err = chart.Provenance(artifact)
		}
		if err != nil || helmprov.Describes(file, built.Chart) {
			return file, oci.Classify(err)
		}
	}
	return nil, nil
}
