package dataplane

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

// unknownTag stands for a release that the feed does not list.
const unknownTag = "unknown"

// A catalog tells the product's images from others, and which releases have them.
type catalog struct {
	target   string
	releases map[string]bool
	// tags are the releases that have a digest, in order.
	tags map[string][]string
	// names are the images' names in the feed, by digest and by repository.
	names map[string]string
	// wanted are the names of the target's images.
	wanted map[string]bool
}

func newCatalog(target string, images []v1alpha1.Image, known map[string][]v1alpha1.Image) catalog {
	c := catalog{target: target, releases: map[string]bool{}, tags: map[string][]string{}, names: map[string]string{}, wanted: map[string]bool{}}
	for _, tag := range slices.Sorted(maps.Keys(known)) {
		if tag != target {
			c.add(tag, known[tag])
		}
	}
	c.add(target, images)
	for _, image := range images {
		c.wanted[image.Name] = true
	}
	return c
}

func (c catalog) add(tag string, images []v1alpha1.Image) {
	c.releases[tag] = true
	for _, image := range images {
		if image.Digest != "" {
			c.tags[image.Digest], c.names[image.Digest] = append(c.tags[image.Digest], tag), image.Name
		}
		for _, repository := range image.Repositories {
			c.names[canonical(repository)] = image.Name
		}
	}
}

// A use is a container that runs an image of the product.
type use struct {
	container, reference string
	// tags are the releases that have the image.
	tags []string
	// stale says that the target is not among them.
	stale bool
	// replaced says that the target has an image by the same name.
	replaced bool
}

// identify reports whether reference is an image of the product. imageID is
// what the kubelet says it runs; it counts where the reference has no digest.
func (c catalog) identify(reference, imageID string) (use, bool) {
	repository, tag, digest := split(reference)
	pinned := digest != ""
	if !pinned {
		_, digest, _ = strings.Cut(imageID, "@")
	}
	u := use{reference: reference, tags: c.tags[digest]}
	image, ours := c.names[digest]
	if !ours {
		if image, ours = c.names[canonical(repository)]; !ours {
			return use{}, false
		}
		// Some runtimes report the digest of one platform's manifest, which no feed has.
		if !pinned && c.releases[tag] {
			u.tags = []string{tag}
		}
	}
	// Of a tag that has not been pulled yet, nothing can be said.
	u.stale = (digest != "" || u.tags != nil) && !slices.Contains(u.tags, c.target)
	u.replaced = c.wanted[image]
	return u, true
}

// release names the release that a pod with these containers is on. Where
// several have its stale images, the one that has most of its images wins.
func (c catalog) release(uses []use) string {
	having := func(tag string) (n int) {
		for _, u := range uses {
			if slices.Contains(u.tags, tag) {
				n++
			}
		}
		return n
	}
	stale := slices.IndexFunc(uses, func(u use) bool { return u.stale })
	switch {
	case stale < 0 && having(c.target) > 0:
		return c.target
	case stale < 0 || len(uses[stale].tags) == 0:
		return unknownTag
	}
	return slices.MaxFunc(uses[stale].tags, func(a, b string) int { return having(a) - having(b) })
}

func split(reference string) (repository, tag, digest string) {
	repository, digest, _ = strings.Cut(reference, "@")
	if colon := strings.LastIndex(repository, ":"); colon > strings.LastIndex(repository, "/") {
		repository, tag = repository[:colon], repository[colon+1:]
	}
	return repository, tag, digest
}

// canonical gives Docker Hub's several spellings of a repository one form.
func canonical(repository string) string {
	if parsed, err := name.NewRepository(repository); err == nil {
		return parsed.Name()
	}
	return repository
}
