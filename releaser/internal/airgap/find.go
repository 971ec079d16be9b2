package airgap

import (
	"encoding/json"
	"maps"
	"path"
	"regexp"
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
// beside a tag, or with the version that the images next to it have. Pass hooks and tests too. It sees the places that a cluster redirects.
func FindImages(objects ...*unstructured.Unstructured) []Found {
	certain := map[string]bool{}
	tagless := map[*unstructured.Unstructured][]string{} // the repositories
	for _, o := range objects {
		editImages(o, func(m mention) (imageref.Ref, bool) {
			if (m.HasTag || m.HasDigest) && (m.certain || m.HasHost()) {
				reference := fullReference(m.Ref)
				certain[reference] = certain[reference] || m.certain
			} else if m.certain {
				tagless[o] = append(tagless[o], imageref.WithHost(m.Repository))
			}
			return imageref.Ref{}, false
		})
	}
	whole := slices.Sorted(maps.Keys(certain))
	for o, repositories := range tagless {
		for _, repository := range repositories {
			if tag := sharedVersion(o, repository, whole); tag != "" {
				certain[imageref.Join(repository, tag, "")] = false
			}
		}
	}
	var found []Found
	for _, reference := range slices.Sorted(maps.Keys(certain)) {
		found = append(found, Found{Reference: reference, Certain: certain[reference]})
	}
	return found
}

// sharedVersion returns the tag of a repository that o names without one, if none of the references
// does. It is the commonest among the images in the same folder of the registry, and o must give it as a
// version. So Linkerd's debug image, for example, goes with the linkerdVersion of its proxy and its controller.
func sharedVersion(o *unstructured.Unstructured, repository string, references []string) (tag string) {
	text, err := json.Marshal([]any{o.Object["data"], o.Object["spec"]})
	if err != nil {
		return ""
	}
	uses := map[string]int{}
	for _, reference := range references {
		ref := imageref.Split(reference)
		if ref.Repository == repository {
			return ""
		}
		if ref.HasTag && path.Dir(ref.Repository) == path.Dir(repository) {
			uses[ref.Tag]++
		}
	}
	for _, match := range versionValue.FindAllSubmatch(text, -1) {
		if version := string(match[1]); uses[version] > uses[tag] {
			tag = version
		}
	}
	return tag
}

// versionValue matches, in JSON, a key, flag or variable that ends in version or tag, and gives its value.
var versionValue = regexp.MustCompile(`(?i)(?:version|tag)(?:","value)?[\\"']*[:=][ \\"']*([\w.-]+)`)

func fullReference(ref imageref.Ref) string {
	return imageref.Join(imageref.WithHost(ref.Repository), ref.Tag, ref.Digest)
}
