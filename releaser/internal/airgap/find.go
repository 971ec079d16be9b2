package airgap

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway/slipway/releaser/internal/imageref"
)

// A Found is an image that rendered objects name.
type Found struct {
	// Reference is repository[:tag][@digest], with the host spelled out, and with a tag or a digest.
	Reference string
	// Certain says that it is in a place that is meant for an image: a container, or a key, flag or variable
	// such as sidecarImage. A cluster refuses such an image unless the [List] has it. Any other
	// only has the form of one, with a host and a tag; it is redirected if the list has it.
	Certain bool
}

// FindImages returns the images that objects name, sorted and each once: in containers, arguments,
// variables, custom resources and the files of ConfigMaps and Secrets, whole or as a repository
// beside a tag. Pass hooks and tests too. It sees the places that a cluster redirects.
func FindImages(objects ...*unstructured.Unstructured) []Found {
	certain := map[string]bool{}
	for _, o := range objects {
		editImages(o, func(m mention) (imageref.Ref, bool) {
			if (m.HasTag || m.HasDigest) && (m.certain || m.HasHost()) {
				reference := fullReference(m.Ref)
				certain[reference] = certain[reference] || m.certain
			}
			return imageref.Ref{}, false
		})
	}
	var found []Found
	for _, reference := range slices.Sorted(maps.Keys(certain)) {
		found = append(found, Found{Reference: reference, Certain: certain[reference]})
	}
	return found
}

func fullReference(ref imageref.Ref) string {
	return imageref.Join(imageref.WithHost(ref.Repository), ref.Tag, ref.Digest)
}
