package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// addSignatures adds the signatures and attestations from the first of a manifest's own repositories that has any.
// It also adds those in the separate one that the feed may name, since other tools still attach theirs beside the manifest.
func (p *planner) addSignatures(ctx context.Context, t *tree, separate string, own ...string) error {
	if separate != "" {
		if err := p.addSignatures(ctx, t, "", separate); err != nil {
			return err
		}
	}
	for _, repository := range own {
		switch found, err := p.attach(ctx, repository, t); {
		case errors.Is(err, oci.ErrDenied):
			p.warnf("the signatures in %s cannot be read: %s", repository, textfile.FirstLine(err.Error()))
		case err != nil || found:
			return err
		}
	}
	return nil
}

// provenance returns the .prov file that lies beside a chart's archive, or nil if the feed names none.
func (p *planner) provenance(ctx context.Context, pkg feed.Package) ([]byte, error) {
	if pkg.Provenance == "" {
		return nil, nil
	}
	file := feed.Package{Chart: pkg.Chart, Version: pkg.Version, Digest: pkg.Provenance}
	for _, location := range pkg.Locations {
		if !airgap.IsAddress(location) {
			location += chart.ProvenanceSuffix
		}
		file.Locations = append(file.Locations, location)
	}
	data, err := p.Source.Chart(ctx, p.Feed, file)
	if err != nil {
		return nil, fmt.Errorf("the provenance file of %w", err)
	}
	return data, nil
}

// unsigned names the project's images and charts that have no signature in a bundle.
// A release signs each that it puts in a registry, so such a signature was lost or removed.
func unsigned(f *feed.Feed, listed contents) (names []string) {
	signed := map[string]bool{}
	for _, a := range listed.Attachments {
		if a.Suffix == "sig" {
			signed[a.Subject.String()] = true
		}
	}
	for _, r := range listed.Releases {
		described := f.Channels[listed.Channel].Find(r.Tag)
		for _, m := range described.Images {
			if !signed[m.Digest] {
				names = append(names, "image "+m.Name+" of "+r.Tag)
			}
		}
		for _, pkg := range described.Charts() {
			inRegistry := slices.ContainsFunc(pkg.Locations, airgap.IsAddress)
			if inRegistry && !signed[r.Charts[pkg.Chart].Digest.String()] {
				names = append(names, "chart "+pkg.Chart+" of "+r.Tag)
			}
		}
	}
	return names
}
