package release

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/record"
)

// compare describes the build, and refuses it if one of its version names is
// taken. After the seal that would leave a release that cannot be finished.
func (r *run) compare(ctx context.Context, t *flow.Task, c *candidate, built *artifacts) (*record.Record, error) {
	rec := r.describe(c, built)
	t.Did("no published version would change")
	return rec, r.newShipment(&record.Seal{Record: rec}, built).namesAreFree(ctx, t)
}

// namesAreFree refuses the release if any of its version names is published with other bytes.
func (s *shipment) namesAreFree(ctx context.Context, t *flow.Task) error {
	findings, err := flow.Survey(ctx, s.policy(t), append(s.versionTags(), s.site.Look(s.pagesUpdate(t)))...)
	problems := []error{err}
	for _, f := range findings {
		if f.State == flow.Different {
			problems = append(problems, fault.Refused("%s %s is published already, and %s\nA published version is never replaced. Release this under the next one.",
				f.Surface, f.Subject, strings.Replace(f.Detail, ", should be ", ", but this tag builds ", 1)))
		}
	}
	return errors.Join(problems...)
}

func (r *run) describe(c *candidate, built *artifacts) *record.Record {
	rec := &record.Record{
		Schema: record.Schema, Project: r.cfg.Project, Repository: r.Repository,
		Tag: r.Tag, TagObject: string(c.tag.Object), TagSigner: c.tag.Signer.Fingerprint, Commit: string(c.tag.Commit),
		Channel: c.tag.Tag.Channel, Version: c.tag.Tag.Version, Previous: c.previous,
		Tools: record.Tools{Slipway: r.Version, Go: built.GoVersion}, Notes: c.notes, Marks: c.marks,
	}
	for _, a := range built.Assets {
		rec.Assets = append(rec.Assets, record.Asset{Name: a.Name, Kind: string(a.Kind), Size: a.Size, Digest: "sha256:" + a.SHA256})
	}
	for _, m := range built.Images {
		image := record.Image{Name: m.Name, Digest: m.Digest, Tag: m.Tag, Repositories: m.Repositories, PullAs: m.PullAs, Base: m.Base}
		for _, platform := range m.Platforms {
			image.Platforms = append(image.Platforms, string(platform))
		}
		rec.Images = append(rec.Images, image)
	}
	for _, packaged := range built.Charts {
		pkg := packaged.Package
		rec.Charts = append(rec.Charts, record.Chart{
			Package: pkg.Name, Name: packaged.Name, Version: packaged.Version, Asset: packaged.File, Digest: "sha256:" + packaged.SHA256,
			OCI: built.charts[pkg.Name], Needs: pkg.Needs, Optional: pkg.Optional,
			ReleaseName: cmp.Or(pkg.ReleaseName, packaged.Name), Namespace: pkg.Namespace, Kubernetes: packaged.KubeVersion, Umbrella: packaged.Umbrella,
		})
	}
	return rec
}
