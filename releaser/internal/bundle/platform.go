package bundle

import (
	"regexp"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// attestedAnnotation is how BuildKit says which image of an index an attestation is about.
const attestedAnnotation = "vnd.docker.reference.digest"

var platformSyntax = regexp.MustCompile(`^([a-z0-9]+)/([a-z0-9]+)(?:/([a-z0-9.]+))?$`)

// platforms are those whose layers a bundle holds. None means all.
type platforms []v1.Platform

func parsePlatforms(texts []string) (parsed platforms, err error) {
	for _, text := range texts {
		match := platformSyntax.FindStringSubmatch(text)
		if match == nil {
			return nil, fault.Invalid("%.100q is not a platform\nWrite OS/ARCH or OS/ARCH/VARIANT, such as linux/amd64.", text)
		}
		parsed = append(parsed, v1.Platform{OS: match[1], Architecture: match[2], Variant: match[3]})
	}
	return parsed, nil
}

// choose splits the manifests of an index. One that has none of the platforms is kept whole.
func (p platforms) choose(children []v1.Descriptor) (kept, left []v1.Descriptor) {
	chosen := map[string]bool{}
	for _, platform := range p {
		for _, child := range matching(children, platform) {
			chosen[child.Digest.String()] = true
		}
	}
	for _, child := range children {
		attested := child.Annotations[attestedAnnotation]
		forAll := attested == "" && (child.Platform == nil || child.Platform.OS == "unknown")
		if len(chosen) == 0 || forAll || chosen[child.Digest.String()] || chosen[attested] {
			kept = append(kept, child)
		} else {
			left = append(left, child)
		}
	}
	return kept, left
}

// matching takes every variant if the one that is asked for is not there, since a node then runs another.
func matching(children []v1.Descriptor, want v1.Platform) []v1.Descriptor {
	all := slices.DeleteFunc(slices.Clone(children), func(d v1.Descriptor) bool {
		return d.Platform == nil || d.Platform.OS != want.OS || d.Platform.Architecture != want.Architecture
	})
	exact := slices.DeleteFunc(slices.Clone(all), func(d v1.Descriptor) bool { return d.Platform.Variant != want.Variant })
	if want.Variant == "" || len(exact) == 0 {
		return all
	}
	return exact
}
