package chart

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/imageref"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/version"
)

// unbuilt is the digest of every image before the build.
var unbuilt = "sha256:" + strings.Repeat("0", 64)

// A releaseImage is an image of the release, with every name that a chart may give it.
type releaseImage struct {
	config.ImageRef
	name         string
	version      string   // the release's
	repositories []string // each with its host
	floating     []string
	prebuilt     bool
}

type releaseImages []releaseImage

func (p Packager) releaseImages(vars config.Vars) (images releaseImages) {
	v, _ := version.Parse(vars.Version) // it came from a tag
	for _, name := range slices.Sorted(maps.Keys(vars.Images)) {
		image := releaseImage{ImageRef: vars.Images[name], name: name, version: vars.Version}
		image.repositories = []string{imageref.WithHost(image.Repository)}
		if i := slices.IndexFunc(p.images, func(m config.Image) bool { return m.Name == name }); i >= 0 {
			for _, repository := range p.images[i].Repositories {
				image.repositories = append(image.repositories, imageref.WithHost(repository))
			}
			for _, pattern := range p.images[i].Floating {
				image.floating = append(image.floating, config.ExpandFloating(pattern, vars.Channel, v.Major(), v.Minor()))
			}
			image.prebuilt = p.images[i].Prebuilt != nil
		}
		images = append(images, image)
	}
	return images
}

// shortDigest is as much of the digest as survives in a label that is cut to 63 characters.
func (m releaseImage) shortDigest() string { return m.Digest[:min(len(m.Digest), len("sha256:")+12)] }

// needles returns texts of which every reference to an image holds one.
func (images releaseImages) needles() (needles []string) {
	for _, image := range images {
		needles = append(needles, image.shortDigest())
		for _, repository := range image.repositories {
			_, below, _ := strings.Cut(repository, "/")
			needles = append(needles, strings.TrimPrefix(below, "library/"))
		}
	}
	return needles
}

// include reports whether a repository is that of one of the images, or a mirror of it.
func (images releaseImages) include(repository string) bool {
	return slices.ContainsFunc(images, func(m releaseImage) bool {
		return slices.Contains(m.repositories, imageref.WithHost(repository)) || m.endsIn(repository)
	})
}

// A flaw is what is wrong with a reference to an image of the release.
type flaw struct {
	image      releaseImage
	cause, fix string
	// One of these holds the part that is wrong, unless a part is missing.
	repository, version string
	// stale says that the reference is whole, and only names another release.
	stale bool
}

// judge returns nil for a reference that is right, and for a word that names none of the images.
func (images releaseImages) judge(ref reference) *flaw {
	if ref.label {
		return images.judgeLabel(ref)
	}
	if !ref.HasTag && !ref.HasDigest && !ref.container {
		return nil // a repository alone, whose tag may be in another field
	}
	// Several images may share a repository, under different tags.
	var first *flaw
	for _, image := range images {
		if slices.Contains(image.repositories, imageref.WithHost(ref.Repository)) {
			found := image.judgeVersion(ref)
			if found == nil {
				return nil
			}
			first = cmp.Or(first, found)
		}
	}
	if first != nil {
		return first
	}
	return images.judgeRepository(ref)
}

func (images releaseImages) judgeLabel(ref reference) *flaw {
	for _, image := range images {
		if strings.Contains(ref.Text, "@"+image.shortDigest()) {
			return &flaw{image: image, cause: "is in a label, where Kubernetes takes no digest",
				fix: fmt.Sprintf("Cut the digest off in the template, or write the plain tag into that value and '{{ imageDigest %q }}' into another.", image.name)}
		}
	}
	return nil
}

var (
	tagSyntax    = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
	digestSyntax = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
)

// judgeVersion takes a reference to one of the image's repositories.
func (m releaseImage) judgeVersion(ref reference) *flaw {
	stale := func(part, cause string) *flaw {
		return &flaw{image: m, version: part, stale: true, cause: cause + ", but this release is " + m.Tag + "@" + m.Digest,
			fix: fmt.Sprintf("Make the template use a value as the tag, with nothing added, and have the package's values set that one to '{{ imageTag %q }}'.", m.name)}
	}
	broken := func(part, cause string) *flaw {
		return &flaw{image: m, version: part, cause: cause, fix: fmt.Sprintf("Make the package's values fit what the template joins: "+
			"{{ imageTag %[1]q }} is tag@digest and must come last, {{ imageDigest %[1]q }} is the digest alone, and {{ image %[1]q }} is the whole reference.", m.name)}
	}
	switch {
	case ref.HasTag && !tagSyntax.MatchString(ref.Tag):
		return broken(ref.Tag, "has a malformed tag")
	case ref.HasDigest && !digestSyntax.MatchString(ref.Digest):
		return broken(ref.Digest, "has a malformed digest")
	// A chart may spell out the digest of a prebuilt image, which is not known before the build.
	case ref.HasDigest && ref.Digest != m.Digest && (m.Digest != unbuilt || !m.prebuilt):
		return stale(ref.Digest, "has another digest")
	case cmp.Or(ref.Tag, "latest") == m.Tag || ref.HasDigest && (!ref.HasTag || slices.Contains(m.floating, ref.Tag)):
		return nil
	case !ref.HasTag:
		return stale("", "has no tag")
	}
	found := stale(ref.Tag, "has another tag")
	if prefix, ok := strings.CutSuffix(ref.Tag, m.Tag); ok && strings.TrimRight(prefix, "0123456789.") == prefix {
		found.fix = fmt.Sprintf("The template puts %q before the tag. Remove that from the template", prefix)
		if m.Tag == prefix+m.version {
			found.fix += fmt.Sprintf(", or set the tag's value to '{{ .Version }}@{{ imageDigest %q }}'", m.name)
		}
		found.fix += "."
	}
	return found
}

// judgeRepository takes a reference to a repository that the release does not go to.
func (images releaseImages) judgeRepository(ref reference) *flaw {
	var found *flaw
	for _, image := range images {
		if image.endsIn(ref.Repository) {
			return &flaw{image: image, repository: ref.Repository, cause: "has something before the registry",
				fix: "The template adds a registry of its own. In the package's values, give the registry and the rest of the repository each to its own value."}
		}
		// Outside a container's image, tag@digest may stand alone or follow a product's name.
		fragment := !ref.container && !ref.HasTag && (!strings.Contains(ref.Repository, "/") || strings.HasSuffix(ref.Repository, image.Tag))
		// Before the build the digests are alike, so the name picks the image.
		if strings.HasPrefix(ref.Digest, image.Digest) && !fragment && (found == nil || path.Base(ref.Repository) == path.Base(image.Repository)) {
			found = &flaw{image: image, repository: ref.Repository, cause: "has this release's digest, but the image is published as " + image.Repository,
				fix: fmt.Sprintf("Write '{{ imageRepository %q }}' into the chart with the package's values. If that other name serves the image, make it the image's pullAs.", image.name)}
		}
	}
	return found
}

// endsIn reports whether text is one of the image's repositories, host and all, with something before it.
func (m releaseImage) endsIn(text string) bool {
	return slices.ContainsFunc(m.repositories, func(repository string) bool { return strings.HasSuffix(text, "/"+repository) })
}

// chosenBy reports whether the wrong part is one of the texts of a values file, which then means another image.
func (f flaw) chosenBy(texts []string) bool {
	return slices.ContainsFunc(texts, func(text string) bool {
		given := splitReference(text)
		if f.repository != "" {
			starts := strings.HasPrefix(f.repository, strings.TrimSuffix(text, "/")+"/")
			ends := strings.HasSuffix("/"+f.repository, "/"+given.Repository)
			return starts || ends && f.image.endsIn(f.repository) == f.image.endsIn("/"+given.Repository)
		}
		if f.version == "" {
			return slices.Contains(f.image.repositories, imageref.WithHost(text))
		}
		// The template may put a v before it, or the release's tag before a flavour.
		flavour := strings.TrimPrefix(f.version, f.image.Tag)
		return slices.ContainsFunc([]string{text, given.Repository, given.Tag, given.Digest}, func(part string) bool {
			return part != "" && (f.version == part || f.version == "v"+part || f.version == "sha256:"+part ||
				f.stale && (flavour == part || flavour == "-"+part || strings.HasPrefix(f.version, part+"-")))
		})
	})
}
