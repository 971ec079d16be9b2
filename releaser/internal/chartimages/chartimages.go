// Package chartimages finds the container images that a Helm chart may run, for images.txt and for bundles.
package chartimages

import (
	"context"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/diff/chartdiff"
	"github.com/slipway/slipway/releaser/internal/imageref"
)

// Annotation is the one in Chart.yaml that declares images, as Artifact Hub reads it.
const Annotation = "artifacthub.io/images"

// Options say how a chart is rendered. All may be left out.
type Options struct {
	chartdiff.Target
	Values map[string]any
	// Own lists the repositories of the release's images. What the chart declares of those is ignored, since it may be stale.
	Own []string
}

// Images are those of one chart.
type Images struct {
	// Needed are rendered with the values, hooks and tests included, or are declared and never rendered.
	Needed []airgap.Found
	// Optional are rendered only once optional parts are switched on.
	Optional []string
}

// Find renders a chart's archive. It uses no network.
func Find(ctx context.Context, archive []byte, o Options) (Images, error) {
	chart, err := chartdiff.Load(archive)
	if err != nil {
		return Images{}, err
	}
	out, err := chart.Output(ctx, o.Values, o.Target)
	if err != nil {
		return Images{}, err
	}
	images := Images{Needed: slices.DeleteFunc(airgap.FindImages(out.Objects...), hasPlaceholder)}
	known := map[string]bool{} // references and repositories
	for _, repository := range o.Own {
		known[imageref.WithHost(repository)] = true
	}
	for _, found := range images.Needed {
		known[found.Reference], known[imageref.Split(found.Reference).Repository] = true, true
	}
	for _, found := range slices.DeleteFunc(airgap.FindImages(out.Optional...), hasPlaceholder) {
		if !known[found.Reference] {
			images.Optional = append(images.Optional, found.Reference)
			known[imageref.Split(found.Reference).Repository] = true
		}
	}
	for _, reference := range declared(chart.Annotation(Annotation)) {
		if !known[imageref.Split(reference).Repository] {
			images.Needed = append(images.Needed, airgap.Found{Reference: reference})
		}
	}
	return images, nil
}

// hasPlaceholder reports whether a part of the reference is a required value that nobody gave.
func hasPlaceholder(found airgap.Found) bool {
	parts := strings.FieldsFunc(found.Reference, func(r rune) bool { return r == '/' || r == ':' })
	return slices.Contains(parts, chartdiff.Placeholder)
}

// declared passes over what is malformed, as Helm does.
func declared(annotation string) (references []string) {
	var entries []struct {
		Image string `yaml:"image"`
	}
	if yaml.Unmarshal([]byte(annotation), &entries) != nil {
		return nil
	}
	for _, entry := range entries {
		if reference, ok := Normalize(entry.Image); ok {
			references = append(references, reference)
		}
	}
	return references
}

// Normalize spells out an image's host, and the tag latest if it has neither tag nor digest.
func Normalize(image string) (reference string, valid bool) {
	ref := imageref.Split(image)
	if !ref.HasTag && !ref.HasDigest {
		ref.Tag = "latest"
	}
	return imageref.Join(imageref.WithHost(ref.Repository), ref.Tag, ref.Digest), ref.Valid()
}
