package build

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/chartimages"
	"github.com/slipway/slipway/releaser/internal/diff/chartdiff"
	"github.com/slipway/slipway/releaser/internal/imageref"
	"github.com/slipway/slipway/releaser/internal/manifest"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
)

// ImageListName is the asset that lists every image that a release may run.
const ImageListName = "images.txt"

// writeImageList follows the after hooks, since a project's own asset of that name takes its place.
// It asks no registry, so another project's image is listed as it is named, and the same commit gives the same bytes.
func (r *run) writeImageList(ctx context.Context) error {
	if _, taken := r.plan.names[ImageListName]; taken || r.NoImageList {
		return nil
	}
	references, err := r.namedImages(ctx)
	if err != nil {
		return err
	}
	list := imageList(r.result.Images, references)
	if list == "" {
		return nil // GitHub takes no empty asset
	}
	_, err = r.writeBytes(ImageListName, KindImageList, []byte(list))
	return err
}

// namedImages returns those of the charts, with their optional parts, and of the manifests.
func (r *run) namedImages(ctx context.Context) (references []string, err error) {
	var own []string
	for _, img := range r.result.Images {
		own = append(append(own, img.PullAs), img.Repositories...)
	}
	var found []airgap.Found
	for _, c := range r.result.Charts {
		if c.Umbrella {
			continue
		}
		images, err := r.chartImages(ctx, c, own)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil && r.Warn != nil {
			r.Warn("%s lacks the images of chart %s, which does not render without a cluster or more values: %v", ImageListName, c.Name, err)
		}
		found, references = append(found, images.Needed...), append(references, images.Optional...)
	}
	for _, name := range r.plan.manifests {
		text, err := os.ReadFile(r.assetPath(name))
		if err != nil {
			return nil, err
		}
		objects, _ := manifest.Parse(string(text)) // its renderer has judged it
		found = append(found, airgap.FindImages(objects...)...)
	}
	for _, image := range found {
		references = append(references, image.Reference)
	}
	return references, nil
}

// chartImages takes the lintValues only if it must, since they may name images that no user gets.
func (r *run) chartImages(ctx context.Context, c Chart, own []string) (chartimages.Images, error) {
	archive, err := os.ReadFile(c.Path)
	if err != nil {
		return chartimages.Images{}, err
	}
	on := chartdiff.Target{ReleaseName: c.Package.ReleaseName, Namespace: cmp.Or(c.Package.Namespace, r.Vars.Project)}
	o := chartimages.Options{Target: on, Own: own}
	images, err := chartimages.Find(ctx, archive, o)
	if err == nil || len(c.Package.LintValues) == 0 {
		return images, err
	}
	if o.Values, err = chart.PlainValues(c.Package.LintValues); err != nil {
		return images, err
	}
	return chartimages.Find(ctx, archive, o)
}

// imageList has a line for each image, sorted. The release's own have their tags and digests, however they are named.
func imageList(own []Image, named []string) string {
	var lines []string
	for _, img := range own {
		lines = append(lines, imageref.Join(imageref.WithHost(img.PullAs), img.Tag, img.Digest)+"\n")
	}
	for _, reference := range named {
		ref := imageref.Split(reference)
		for _, img := range own {
			sameRepository := func(repository string) bool { return imageref.WithHost(repository) == ref.Repository }
			sameImage := ref.Digest == img.Digest || !ref.HasDigest && ref.Tag == img.Tag
			if sameImage && (sameRepository(img.PullAs) || slices.ContainsFunc(img.Repositories, sameRepository)) {
				reference = imageref.Join(ref.Repository, img.Tag, img.Digest)
			}
		}
		lines = append(lines, reference+"\n")
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), "")
}
