package prepare

import (
	"cmp"
	"context"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/notes"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// Compare refuses the build if one of its version names is published or claimed with
// other bytes. After the seal that would leave a release that cannot be finished.
// It also looks for breaking changes, where the check had to leave that to the build.
func (c *Candidate) Compare(ctx context.Context, step *reconcile.Step, targets target.List, built *Built) error {
	if c.comparesBuild() {
		if err := c.checkChanges(ctx, step, built.Result, !c.Request.DryRun); err != nil {
			return err
		}
	}
	rec := c.describe(built)
	if err := checkDistinct(rec); err != nil {
		return err
	}
	if err := targets.Preflight(ctx, step, c.input(&record.Seal{Record: rec}, built)); err != nil {
		return err
	}
	claims, err := retry.Value(ctx, step.Retry(), func() (*record.Claims, error) { return c.Project.Claims(ctx) })
	if err != nil {
		return err
	}
	step.Did("no published version would change")
	return claims.Check(rec)
}

// checkDistinct finds what the check could not, for a chart whose name or version a hook writes.
func checkDistinct(rec *record.Record) error {
	names := rec.VersionNames()
	for _, at := range rec.Locations() {
		if names[at.ByTag()] != at.Digest {
			return fault.Invalid("%s would be both an image and a chart\nGive one of them another repository or tag.", at.ByTag())
		}
	}
	return nil
}

// describe returns the record of a build, without what the gate and the seal add.
func (c *Candidate) describe(built *Built) *record.Record {
	rec := &record.Record{
		Schema: record.Schema, Project: c.cfg.Project, Repository: c.repository,
		Tag: c.tag.Name, TagObject: string(c.checked.Object), TagSigner: c.checked.Signer.Fingerprint, Commit: string(c.commit),
		Channel: c.tag.Channel, Version: c.tag.Version, Application: c.tag.Application, Previous: c.previous,
		Tools: record.Tools{Slipway: c.Project.Version, Go: built.GoVersion}, Notes: c.releaseNotes, Marks: c.releaseMarks,
		Settings: record.SettingsOf(c.cfg), Signatures: record.Signatures{Repository: c.cfg.Sign.Repository},
	}
	if c.changes != nil {
		rec.Changes, rec.Notes = record.ChangesOf(c.changes.Comparison), notes.WithUpgradeNotes(rec.Notes, c.changes.Comparison)
	}
	for _, a := range built.Assets {
		rec.Assets = append(rec.Assets, record.Asset{Name: a.Name, Kind: string(a.Kind), Size: a.Size, Digest: "sha256:" + a.SHA256})
	}
	for i, m := range built.Images {
		image := record.Image{Name: m.Name, Digest: m.Digest, Tag: m.Tag, Repositories: m.Repositories, PullAs: m.PullAs, Base: m.Base}
		image.OwnVersion, image.Reused = c.cfg.Images[i].Version != "", m.Reused
		if image.SignatureRepository = c.cfg.Sign.Repository; m.Reused {
			image.SignatureRepository = c.signedIn(m.Digest)
		}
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
			Unlisted: pkg.Unlisted, Provenance: string(built.provenance[packaged.File]),
		})
	}
	return rec
}
