package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/chartimages"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
	"github.com/slipway/slipway/releaser/internal/diff/chartdiff"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/imageref"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A planner decides which charts and images a release needs, and where they come from.
type planner struct {
	CreateOptions
	gatherer
	project  string
	extra    []airgap.Found
	optional map[string]bool
	// tagged holds the images of other projects that the release to upgrade from names by a tag alone.
	tagged map[string]bool
}

func newPlanner(o CreateOptions) (p *planner, err error) {
	p = &planner{CreateOptions: o, optional: map[string]bool{}, tagged: map[string]bool{}, gatherer: gatherer{
		registry: o.Source.Registry, retry: o.Source.Retry,
		present: map[string][]string{}, blobs: map[v1.Hash]blob{}, omitted: map[v1.Hash]omission{},
	}}
	for i, text := range slices.Concat(o.Images, o.SkipImages) {
		reference, valid := chartimages.Normalize(text)
		if !valid {
			return nil, fault.Invalid("%.200q is not an image\nWrite host/path:tag or host/path@sha256:<hex>.", text)
		} else if i < len(o.Images) {
			p.extra = append(p.extra, airgap.Found{Reference: reference, Certain: true})
		}
	}
	if airgap.IsAddress(o.Feed) {
		return nil, fault.Invalid("a bundle is made from the project's own feed, and not from one in a registry\nTo fill a further registry, push the same bundle there.")
	}
	p.platforms, err = parsePlatforms(o.Platforms)
	return p, err
}

func (p *planner) readFeed(ctx context.Context) (signed []byte, f *feed.Feed, err error) {
	if signed, f, err = p.Source.SignedFeed(ctx, p.Feed, p.Trust); err == nil {
		p.project = f.Project
	}
	return signed, f, err
}

func (p *planner) addRelease(ctx context.Context, r feed.Release) (release, error) {
	gathered := release{Tag: r.Tag, Charts: map[string]v1.Descriptor{}}
	named := slices.Clone(p.extra)
	for i, pkg := range r.Charts() {
		archive, err := p.Source.Chart(ctx, p.Feed, pkg)
		if err != nil {
			return release{}, err
		}
		if gathered.Charts[pkg.Chart], err = p.addChart(ctx, pkg, archive); err != nil {
			return release{}, err
		}
		if i >= len(r.Packages) {
			continue // the umbrella holds the same charts again
		}
		images, err := p.findImages(ctx, r, pkg, archive)
		if err != nil {
			return release{}, fault.Invalid("chart %s %s does not render, so its images are not known: %w\nGive the values that it needs with --values %s:FILE.",
				pkg.Chart, pkg.Version, err, pkg.Name)
		}
		named = append(named, images.Needed...)
		for _, reference := range images.Optional {
			p.optional[reference] = true
		}
	}
	var err error
	gathered.Images, err = p.addImages(ctx, r, named)
	return gathered, err
}

func (p *planner) findImages(ctx context.Context, r feed.Release, pkg feed.Package, archive []byte) (chartimages.Images, error) {
	o := chartimages.Options{
		Target: chartdiff.Target{ReleaseName: pkg.ReleaseName, Namespace: cmp.Or(pkg.Namespace, p.project), KubeVersion: p.Kubernetes},
		Values: values.Merge(p.Values[""], p.Values[pkg.Name]),
	}
	for _, own := range r.Images {
		o.Own = append(o.Own, own.Locations...)
	}
	return chartimages.Find(ctx, archive, o)
}

// addChart takes the published manifest, which is what is signed. A chart that is only in an index gets a new one.
func (p *planner) addChart(ctx context.Context, pkg feed.Package, archive []byte) (v1.Descriptor, error) {
	var unread error
	for _, location := range pkg.Locations {
		reference, inRegistry := strings.CutPrefix(location, airgap.Scheme)
		ref := imageref.Split(reference)
		if !inRegistry || !ref.HasDigest {
			continue
		}
		t, err := p.fetch(ctx, ref.Repository, "@"+ref.Digest)
		if err == nil {
			p.addBytes(archive)
			p.add(ref.Repository, t, allLayers)
			return t.Descriptor, p.addSignatures(ctx, t, pkg.SignatureRepository, ref.Repository)
		}
		if unread == nil || isAbsent(unread) {
			unread = err
		}
	}
	if unread != nil && !isAbsent(unread) {
		return v1.Descriptor{}, unread
	} else if unread != nil {
		p.warnf("chart %s %s comes without its signatures: %s", pkg.Chart, pkg.Version, textfile.FirstLine(unread.Error()))
	}
	provenance, err := p.provenance(ctx, pkg)
	if err != nil {
		return v1.Descriptor{}, err
	}
	artifact, err := chart.ArtifactOf(archive, provenance)
	if err != nil {
		return v1.Descriptor{}, err
	}
	manifest, manifestErr := artifact.RawManifest()
	config, configErr := artifact.RawConfigFile()
	mediaType, typeErr := artifact.MediaType()
	p.addBytes(manifest, config, archive)
	if provenance != nil {
		p.addBytes(provenance)
	}
	return describe(mediaType, manifest), errors.Join(manifestErr, configErr, typeErr)
}

// isAbsent includes a denial, which is how Docker Hub and others answer for a repository that does not exist.
func isAbsent(err error) bool {
	return errors.Is(err, oci.ErrNotFound) || errors.Is(err, oci.ErrDenied)
}

// addImages adds what the charts name, and then the release's images that they do not. It reports every image that fails.
func (p *planner) addImages(ctx context.Context, r feed.Release, named []airgap.Found) ([]image, error) {
	certain := map[string]bool{}
	for _, found := range named {
		certain[found.Reference] = certain[found.Reference] || found.Certain
	}
	images, err := p.addEach(ctx, r, certain)
	if err != nil {
		return nil, err
	}
	unnamed := map[string]bool{}
	for _, own := range r.Images {
		held := func(m image) bool { return m.Manifest != nil && m.Manifest.Digest.String() == own.Digest }
		if len(own.Locations) == 0 {
			return nil, fault.Refused("the feed gives no location for image %s of %s\nTell the project's maintainers.", own.Name, r.Tag)
		} else if !slices.ContainsFunc(images, held) {
			unnamed[imageref.Join(imageref.WithHost(own.Locations[0]), p.publishedTag(ctx, r, own), own.Digest)] = true
		}
	}
	more, err := p.addEach(ctx, r, unnamed)
	return append(images, more...), err
}

// publishedTag returns the version tag of one of the project's images, or "".
// A program that joins a repository and its own version pulls by that.
func (p *planner) publishedTag(ctx context.Context, r feed.Release, own feed.Image) string {
	for _, tag := range airgap.ImageTags(&r) {
		t, _, err := p.fetchFirst(ctx, own.Locations, ":"+chart.Tag(tag))
		if err == nil && t.Digest.String() == own.Digest {
			return chart.Tag(tag)
		} else if err != nil && !isAbsent(err) {
			p.warnf("image %s of %s may come without its tag: %s", own.Name, r.Tag, textfile.FirstLine(err.Error()))
		}
	}
	return ""
}

func (p *planner) addEach(ctx context.Context, r feed.Release, certain map[string]bool) ([]image, error) {
	references := sortedKeys(certain)
	images, problems := make([]image, len(references)), make([]error, len(references))
	var group errgroup.Group
	group.SetLimit(lookups)
	for i, reference := range references {
		group.Go(func() error {
			images[i], problems[i] = p.addImage(ctx, r, imageref.Split(reference))
			return nil
		})
	}
	_ = group.Wait() // the errors are in problems
	var listed []image
	for i, reference := range references {
		switch err := problems[i]; {
		case err == nil:
			listed = append(listed, images[i])
		case isAbsent(err) && !certain[reference]:
			p.warnf("%s looks like an image, but is left out: %s", reference, textfile.FirstLine(err.Error()))
			problems[i] = nil
		case len(imagesIn(r, imageref.Split(reference).Repository)) == 0:
			problems[i] = fmt.Errorf("%s of %s: %w\nIf the clusters do not need it, leave it out with --skip-image %[1]s.", reference, r.Tag, err)
		}
	}
	return listed, errors.Join(problems...)
}

func (p *planner) addImage(ctx context.Context, r feed.Release, ref imageref.Ref) (image, error) {
	own := imagesIn(r, ref.Repository)
	if p.skips(ref) && len(own) > 0 {
		return image{}, fault.Invalid("--skip-image: %s is one of the project's own\nThose always come along. Name only other projects' images.", ref.Text)
	} else if p.skips(ref) {
		return image{Reference: ref.Text}, nil
	}
	repositories, identifier, err := p.locate(ctx, r, ref)
	if err != nil {
		return image{}, err
	}
	t, at, err := p.fetchFirst(ctx, repositories, identifier)
	if err != nil {
		return image{}, err
	}
	p.add(repositories[at], t, p.share(ref))
	separate := ""
	if i := slices.IndexFunc(r.Images, func(m feed.Image) bool { return m.Digest == t.Digest.String() }); i >= 0 {
		separate = r.Images[i].SignatureRepository
	}
	return image{Reference: ref.Text, Manifest: &t.Descriptor}, p.addSignatures(ctx, t, separate, repositories[at:]...)
}

func (p *planner) share(ref imageref.Ref) share {
	switch {
	case slices.ContainsFunc(p.extra, func(f airgap.Found) bool { return f.Reference == ref.Text }):
		return allLayers
	case p.tagged[ref.Text]:
		return noLayers
	}
	return newLayers
}

func (p *planner) skips(ref imageref.Ref) bool {
	return slices.ContainsFunc(p.SkipImages, func(text string) bool {
		skipped := imageref.Split(text)
		return imageref.WithHost(skipped.Repository) == ref.Repository &&
			(!skipped.HasTag || skipped.Tag == ref.Tag) && (!skipped.HasDigest || skipped.Digest == ref.Digest)
	})
}

// locate returns the repositories that have an image, and its ":tag" or "@digest" there.
// The project's own are taken by the feed's digest, whatever their tags have become.
func (p *planner) locate(ctx context.Context, r feed.Release, ref imageref.Ref) (repositories []string, identifier string, err error) {
	own, digest := imagesIn(r, ref.Repository), ref.Digest
	switch {
	case ref.HasDigest:
	case len(own) == 0:
		return []string{ref.Repository}, ":" + ref.Tag, nil
	case len(own) == 1 && isVersionTag(r, ref.Tag):
		digest = own[0].Digest
	default: // the feed has no tags, so only the registry can say which image this is
		t, _, err := p.fetchFirst(ctx, append([]string{ref.Repository}, own[0].Locations...), ":"+ref.Tag)
		if err != nil {
			return nil, "", err
		}
		digest = t.Digest.String()
	}
	if m, found := withDigest(own, digest); found {
		return m.Locations, "@" + digest, nil
	} else if len(own) > 0 && isVersionTag(r, ref.Tag) {
		return nil, "", fault.Refused("%s is %s, which the feed does not name for %s\nTell the project's maintainers.", ref.Text, digest, r.Tag)
	}
	return []string{ref.Repository}, "@" + digest, nil
}

// fetchFirst also returns which of the repositories had it.
func (p *planner) fetchFirst(ctx context.Context, repositories []string, identifier string) (t *tree, at int, err error) {
	for at, repository := range repositories {
		t, problem := p.fetch(ctx, repository, identifier)
		if problem == nil {
			return t, at, nil
		}
		if err == nil || isAbsent(err) && !isAbsent(problem) {
			err = problem
		}
	}
	return nil, 0, err
}

// notePresent notes the layers of the images that a release pins by digest, and the images that it names by tag.
// What such a tag stood for when it was carried in cannot be known now, so no other image relies on its layers.
// What cannot be read only makes the bundle larger.
func (p *planner) notePresent(ctx context.Context, from feed.Release) {
	note := func(repositories []string, digest string) {
		t, _, err := p.fetchFirst(ctx, repositories, "@"+digest)
		if err != nil {
			p.warnf("an image of %s cannot be read, so its layers are not left out: %s", from.Tag, textfile.FirstLine(err.Error()))
			return
		}
		t.walk(func(t *tree) {
			for _, layer := range t.layers() {
				p.present[layer.Digest.String()] = append(p.present[layer.Digest.String()], repositories...)
			}
		})
	}
	for _, own := range from.Images {
		if len(own.Locations) > 0 {
			note(own.Locations, own.Digest)
		}
	}
	for _, pkg := range from.Packages {
		archive, err := p.Source.Chart(ctx, p.Feed, pkg)
		var images chartimages.Images
		if err == nil {
			images, err = p.findImages(ctx, from, pkg, archive)
		}
		if err != nil {
			p.warnf("a chart of %s cannot be read, so the layers of its images are not left out: %s", from.Tag, textfile.FirstLine(err.Error()))
		}
		for _, found := range images.Needed {
			switch ref := imageref.Split(found.Reference); {
			case p.skips(ref) || len(imagesIn(from, ref.Repository)) > 0:
			case ref.HasDigest:
				note([]string{ref.Repository}, ref.Digest)
			default:
				p.tagged[ref.Text] = true
			}
		}
	}
}
