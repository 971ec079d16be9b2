package airgap

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// The media types of the feed's artifact.
const (
	ConfigMediaType types.MediaType = "application/vnd.slipway.feed.config.v1+json"
	FeedMediaType   types.MediaType = "application/vnd.slipway.feed.envelope.v1+json"
	ListMediaType   types.MediaType = "application/vnd.slipway.feed.images.v1+json"
)

// Contents is what the artifact at [Location.Feed] holds.
type Contents struct {
	// Feed is the signed envelope, byte for byte. Nothing here verifies it.
	Feed []byte
	List List
}

// A List holds the mirrored images of each release, by its tag. Every release that
// a bundle brought has an entry, also one with no images; the feed names others too.
type List map[string][]Image

// An Image is one that was copied to [Location.Image] of its repository.
type Image struct {
	// Reference is the original, as [Found] gives it: repository[:tag][@digest]. Each image of the
	// release's own feed entry is listed too, under at least one of its locations.
	Reference string `json:"reference"`
	// Digest is that of the copy. It is empty if the original registry has no such image,
	// as for a placeholder. Clusters then leave the reference as it is.
	Digest string `json:"digest,omitempty"`
}

// Merge returns l with what a later bundle adds. A reference that a release
// already has keeps its digest, so that what a cluster runs does not change under it.
func (l List) Merge(later List) List {
	merged := List{}
	maps.Copy(merged, l)
	for tag, images := range later {
		all := append(append([]Image{}, l[tag]...), images...)
		slices.SortStableFunc(all, func(a, b Image) int {
			// One that was copied comes before one that was not.
			return cmp.Or(cmp.Compare(a.Reference, b.Reference), cmp.Compare(len(b.Digest), len(a.Digest)))
		})
		merged[tag] = slices.CompactFunc(all, func(a, b Image) bool { return a.Reference == b.Reference })
	}
	return merged
}

// storedList is the layer of [ListMediaType].
type storedList struct {
	Releases List `json:"releases"`
}

// Artifact returns the contents as an OCI artifact, for [oci.Client.PushAs]. Equal contents give equal digests.
func (c Contents) Artifact() (v1.Image, error) {
	list, err := json.Marshal(storedList{List{}.Merge(c.List)})
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), ConfigMediaType)
	return mutate.AppendLayers(base, static.NewLayer(c.Feed, FeedMediaType), static.NewLayer(list, ListMediaType))
}

// Read fetches the contents at a location, once. If there are none, the error matches [oci.ErrNotFound].
func Read(ctx context.Context, registry *oci.Client, at Location) (Contents, error) {
	artifact, err := registry.Image(ctx, at.Feed())
	if err != nil {
		return Contents{}, err
	}
	contents, err := Open(artifact)
	if err != nil {
		return Contents{}, fmt.Errorf("%s: %w", at.Feed(), oci.Classify(err))
	}
	return contents, nil
}

// Open is the reverse of [Contents.Artifact]. It refuses any other artifact.
func Open(artifact v1.Image) (Contents, error) {
	signed, err := readLayer(artifact, FeedMediaType)
	if err != nil {
		return Contents{}, err
	}
	data, err := readLayer(artifact, ListMediaType)
	if err != nil {
		return Contents{}, err
	}
	var list storedList
	if err := json.Unmarshal(data, &list); err != nil {
		return Contents{}, fault.Refused("the list of mirrored images is malformed: %w\nRemove the tag, and push the bundles again.", err)
	}
	return Contents{Feed: signed, List: List{}.Merge(list.Releases)}, nil
}

func readLayer(artifact v1.Image, mediaType types.MediaType) ([]byte, error) {
	manifest, err := artifact.Manifest()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(manifest.Layers, func(d v1.Descriptor) bool { return d.MediaType == mediaType })
	if i < 0 {
		return nil, fault.Refused("it is not a Slipway feed: it has no layer of type %s\nCheck the address. `slipway bundle push` prints the right one.", mediaType)
	}
	layer, err := artifact.LayerByDigest(manifest.Layers[i].Digest)
	if err != nil {
		return nil, err
	}
	r, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return textfile.ReadAll("the layer "+string(mediaType), r, feed.MaxSize)
}
