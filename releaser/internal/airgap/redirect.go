package airgap

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/imageref"
)

// A Registry is where a feed was read, and what bundles have brought there. It is nil for a feed that is in none.
type Registry struct {
	Location
	List List
}

// Lacks reports whether the feed is in a registry to which no bundle has brought a release.
func (r *Registry) Lacks(tag string) bool {
	if r == nil {
		return false
	}
	_, brought := r.List[tag]
	return !brought
}

// A Redirect leads the images of one release to a registry. Clusters store it. Nil redirects nothing.
type Redirect struct {
	// Prefix is as in [Location].
	Prefix string `json:"prefix"`
	Copies []Copy `json:"copies,omitempty"`
}

// A Copy is an image in the registry, under one of the names that a chart may give it.
type Copy struct {
	// Repository is the original, with its host. Tag is empty if only the digest names the image.
	Repository string `json:"repository"`
	Tag        string `json:"tag,omitempty"`
	Digest     string `json:"digest,omitempty"`
	// Skipped says that the bundle left the image out on purpose, so that it stays as it is.
	Skipped bool `json:"skipped,omitempty"`
	// From is the repository that was copied, if that is another of the image's locations.
	From string `json:"from,omitempty"`
}

var digestSyntax = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// Redirect holds the list against a release of the verified feed. It refuses a list
// that gives another digest to an image which the feed or a chart pins.
func (r *Registry) Redirect(release *feed.Release) (*Redirect, error) {
	redirect := &Redirect{Prefix: r.Prefix}
	signed := map[string][]string{} // the digests, by repository
	for _, image := range release.Images {
		for _, repository := range image.Locations {
			signed[imageref.WithHost(repository)] = append(signed[imageref.WithHost(repository)], image.Digest)
		}
	}
	tags := ImageTags(release)
	for _, image := range r.List[release.Tag] {
		ref := imageref.Split(image.Reference)
		c := Copy{Repository: imageref.WithHost(ref.Repository), Tag: ref.Tag, Digest: image.Digest}
		unsigned := !ref.HasDigest && signed[c.Repository] != nil && !slices.Contains(signed[c.Repository], c.Digest)
		swapped := ref.HasDigest && c.Digest != ref.Digest || unsigned && slices.Contains(tags, ref.Tag)
		switch {
		case c.Digest == "" && !unsigned:
			c.Digest, c.Skipped = ref.Digest, true
		case c.Digest != "" && (!ref.Valid() || !digestSyntax.MatchString(c.Digest) || swapped):
			return nil, fault.Refused("%s lists %.200q as %.100q, which is not what %s was signed with\n"+
				"The registry was altered. Remove that tag, and push the bundles again.", r.Feed(), image.Reference, image.Digest, release.Tag)
		case unsigned: // the feed does not say what this tag of the project's own repository is, so it cannot be told from a swap
			continue
		case ref.HasDigest:
			c.Tag = "" // the chart's pin says nothing of where that tag stands alone
		}
		redirect.add(c)
	}
	for _, image := range release.Images {
		redirect.addSigned(image, signed, tags)
	}
	return redirect, nil
}

// ImageTags returns the tags that a release's own images usually have.
func ImageTags(release *feed.Release) []string {
	version := release.Version.Application().String()
	if release.Application != "" {
		return []string{release.Application, version, "v" + version}
	}
	return []string{release.Tag, version, "v" + version}
}

func (r *Redirect) add(c Copy) {
	if !slices.Contains(r.Copies, c) {
		r.Copies = append(r.Copies, c)
	}
}

// addSigned gives an image of the release all of its names, if it was copied under one.
func (r *Redirect) addSigned(image feed.Image, signed map[string][]string, tags []string) {
	copied := slices.IndexFunc(r.Copies, func(c Copy) bool { return c.Digest == image.Digest && c.From == "" && !c.Skipped })
	if copied < 0 {
		return
	}
	from := r.Copies[copied].Repository
	for _, location := range image.Locations {
		c := Copy{Repository: imageref.WithHost(location), Digest: image.Digest}
		if !slices.ContainsFunc(r.Copies, func(have Copy) bool { return have.Repository == c.Repository && have.Digest == c.Digest }) {
			c.From = from
		}
		r.add(c)
		if len(signed[c.Repository]) == 1 { // several images in one repository have tags of their own
			for _, c.Tag = range tags {
				r.add(c)
			}
		}
	}
}

// Registry returns the prefix, or nothing for nil.
func (r *Redirect) Registry() string {
	if r == nil {
		return ""
	}
	return r.Prefix
}

// Reference returns an image as the registry has it, if it does. The digest stays, and a tag gets the one that it was copied with.
func (r *Redirect) Reference(ref imageref.Ref) (imageref.Ref, bool) {
	c, found := r.find(ref)
	if !found || c.Skipped {
		return ref, false
	}
	repository := c.Repository
	if c.From != "" {
		repository = c.From
	}
	if !ref.HasTag && !ref.HasDigest {
		c.Digest = "" // the tag is somewhere else
	}
	return imageref.Split(imageref.Join(Location{Prefix: r.Prefix}.Image(repository), ref.Tag, c.Digest)), true
}

func (r *Redirect) find(ref imageref.Ref) (Copy, bool) {
	if r == nil {
		return Copy{}, false
	}
	repository := imageref.WithHost(ref.Repository)
	i := slices.IndexFunc(r.Copies, func(c Copy) bool {
		switch {
		case c.Repository != repository:
			return false
		case ref.HasDigest:
			return c.Digest == ref.Digest
		case ref.HasTag:
			return c.Tag == ref.Tag
		}
		return !c.Skipped
	})
	if i < 0 {
		return Copy{}, false
	}
	return r.Copies[i], true
}

// Apply redirects the images in objects. It returns, sorted, those that the registry lacks.
// An image does not count if it is made of one of chosen, the texts that the user's values give for images.
func (r *Redirect) Apply(objects []*unstructured.Unstructured, chosen []string) (missing []string) {
	if r == nil {
		return nil
	}
	lacking := map[string]bool{}
	for _, o := range objects {
		editImages(o, func(m mention) (imageref.Ref, bool) {
			if strings.HasPrefix(m.Repository, r.Prefix+"/") {
				return m.Ref, false
			}
			_, known := r.find(m.Ref)
			if !known && m.certain && (m.HasTag || m.HasDigest) && !slices.ContainsFunc(chosen, func(text string) bool { return leadsTo(text, m.Ref) }) {
				lacking[fullReference(m.Ref)] = true
			}
			return r.Reference(m.Ref)
		})
	}
	return slices.Sorted(maps.Keys(lacking))
}

// leadsTo reports whether a value is an image's repository, its start or its end. A tag alone leads nowhere else.
func leadsTo(value string, ref imageref.Ref) bool {
	given := imageref.Split(value)
	ends := strings.HasSuffix("/"+ref.Repository, "/"+given.Repository) && (!given.HasTag || given.Tag == ref.Tag)
	return ends || strings.HasPrefix(ref.Repository, strings.TrimSuffix(value, "/")+"/")
}

var choosesImage = regexp.MustCompile(`(?i)image|repo|registry|hub`)

// Chosen returns, for [Redirect.Apply], the words of a user's values that may
// say where an image is. What only repeats the chart's defaults is no choice.
func Chosen(values map[string]any, defaults ...map[string]any) []string {
	given, preset := map[string]bool{}, map[string]bool{}
	collectWords(given, "", values)
	for _, d := range defaults {
		collectWords(preset, "", d)
	}
	maps.DeleteFunc(given, func(word string, _ bool) bool { return preset[word] })
	return slices.Sorted(maps.Keys(given))
}

func collectWords(words map[string]bool, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			collectWords(words, path+"."+key, inner)
		}
	case []any:
		for _, item := range value {
			collectWords(words, path, item)
		}
	case string:
		for _, ref := range imageref.Words(value) {
			if ref.Text != "" && (choosesImage.MatchString(path) || strings.ContainsAny(ref.Text, "/:")) {
				words[ref.Text] = true
			}
		}
	}
}
