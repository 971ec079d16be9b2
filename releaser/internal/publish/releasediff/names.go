package releasediff

import (
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/build"
)

// generic returns a name with a placeholder for what differs from release to release.
func (r *release) generic(name string) string {
	if of := r.chartSignedBy(name); of != nil { // a chart may have a version of its own
		return of.name + "-{version}.tgz" + strings.TrimPrefix(name, of.file())
	}
	// A download's SBOM and signatures are named after it.
	for end := len(name); end > 0; end = strings.LastIndex(name[:end], ".") {
		isDerived := signatureName.MatchString(name[end:]) || metadataName.MatchString(name[end:])
		if later, known := r.respelled[name[:end]]; known && (end == len(name) || isDerived) {
			return later + name[end:]
		}
	}
	if r.byTag {
		name = strings.ReplaceAll(name, r.tag.Name, "{tag}")
	}
	number := r.tag.Version.String()
	if !strings.Contains(r.tag.Name, number) { // as with a month that has a leading zero
		name = strings.ReplaceAll(name, r.tag.Name, "{tag}")
	}
	name = strings.NewReplacer(number, "{version}", strings.ReplaceAll(number, "+", "_"), "{version}").Replace(name)
	return hexadecimal.ReplaceAllStringFunc(name, func(word string) string {
		if strings.HasPrefix(r.commit, word) {
			return "{commit}"
		}
		return word
	})
}

var hexadecimal = regexp.MustCompile(`[0-9a-f]{7,}`)

// respell expands the release's templates as a later release of its channel would. A template that has not
// changed then gives equal names, whatever it makes of the version, the commit or the date.
func (r *release) respell(later *release) {
	if r.cfg == nil || later.cfg == nil || r.byTag {
		return
	}
	was, errWas := build.NewOutline(r.cfg, r.vars)
	is, errIs := build.NewOutline(r.cfg, later.vars)
	if errWas != nil || errIs != nil {
		return // the placeholders remain
	}
	before, after := templatedNames(r, was), templatedNames(r, is)
	if len(before) != len(after) {
		return
	}
	r.respelled = map[string]string{}
	for i, name := range before {
		r.respelled[name] = later.generic(after[i])
	}
}

// templatedNames lists what templates make in an outline of r's configuration, in the configuration's order.
func templatedNames(r *release, outline *build.Outline) (names []string) {
	names = slices.Concat(outline.Manifests, outline.Checksums)
	for _, download := range outline.Downloads {
		names = append(names, download.Name)
		for _, p := range download.Programs {
			names = append(names, p.Path)
		}
	}
	for _, file := range slices.Clone(names) {
		names = append(names, file+build.SignatureSuffix, file+build.BundleSuffix, file+build.CertificateSuffix)
	}
	for _, img := range r.cfg.Images {
		names = append(names, outline.ImageTags[img.Name])
		for _, m := range outline.Members[img.Name] {
			names = slices.Concat(names, m.Settings.Entrypoint, m.Settings.Args)
		}
	}
	return names
}
