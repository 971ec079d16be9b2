package image

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// MaxConfigSize is the largest configuration of a base image that is read.
const MaxConfigSize = 8 << 20

// A Fetch reads the manifest that ref names, as [oci.Client.Get] does. The base's
// configuration and layers are read through the descriptor while ctx lasts.
type Fetch func(ctx context.Context, ref string) (*remote.Descriptor, error)

// A Registry is where named bases come from.
type Registry struct {
	Fetch Fetch
	Retry retry.Policy
}

// pull reads ref once, so every platform comes from one index even if the tag moves.
func (r Registry) pull(ctx context.Context, base *Base, ref string, platforms []config.Platform) error {
	named, _, _ := strings.Cut(ref, "@")
	parsed, err := name.ParseReference(named, name.WithDefaultTag(""))
	if err != nil {
		return fault.Invalid("%q is not an image reference\nWrite scratch, or a reference such as alpine:3.", ref)
	}
	top, err := retry.Value(ctx, r.Retry, func() (*remote.Descriptor, error) {
		top, err := r.Fetch(ctx, ref)
		return top, classify(err)
	})
	if err != nil {
		return fmt.Errorf("reading the base %s: %w", ref, err)
	}
	base.Repository, base.Tag, base.Digest = parsed.Context().Name(), parsed.Identifier(), top.Digest.String()
	for _, platform := range platforms {
		base.members[platform], err = retry.Value(ctx, r.Retry, func() (*baseMember, error) {
			member, err := pullMember(ctx, base.blobs, top, platform)
			return member, classify(err)
		})
		if err != nil {
			return fmt.Errorf("base %s: %w", ref, err)
		}
	}
	return nil
}

// classify blames the configuration for a base that is not there.
func classify(err error) error {
	if err = oci.Classify(err); errors.Is(err, oci.ErrNotFound) {
		return fault.Invalid("%w\nCheck the image's name, tag and digest.", err)
	}
	return err
}

func pullMember(ctx context.Context, blobs store, top *remote.Descriptor, platform config.Platform) (*baseMember, error) {
	img, err := imageFor(top, platform)
	if err != nil {
		return nil, err
	}
	manifest, file, err := describe(img)
	if err != nil {
		return nil, err
	}
	// A single image has no index to tell its platform.
	if _, err := choose([]v1.Descriptor{{Platform: file.Platform()}}, platform); err != nil && !top.MediaType.IsIndex() {
		return nil, err
	}
	digest, err := img.Digest()
	if err != nil {
		return nil, err
	}
	member := &baseMember{digest: digest.String(), config: file, tree: newFolder()}
	budget := MaxBaseEntries
	for _, listed := range manifest.Layers {
		layer, err := pullLayer(blobs, img, listed)
		if err != nil {
			return nil, err
		}
		if err := member.tree.applyLayer(ctx, blobs.path(layer.Digest), layer.MediaType, &budget); err != nil {
			return nil, fmt.Errorf("layer %s: %w", layer.Digest, err)
		}
		member.layers = append(member.layers, layer)
	}
	return member, nil
}

func imageFor(top *remote.Descriptor, platform config.Platform) (v1.Image, error) {
	if top.MediaType.IsImage() {
		return top.Image()
	}
	if !top.MediaType.IsIndex() {
		return nil, notAnImage(top.MediaType)
	}
	listing, err := v1.ParseIndexManifest(bytes.NewReader(top.Manifest))
	if err != nil {
		return nil, err
	}
	images := slices.DeleteFunc(listing.Manifests, func(d v1.Descriptor) bool { return !d.MediaType.IsImage() })
	chosen, err := choose(images, platform)
	if err != nil {
		return nil, err
	}
	index, err := top.ImageIndex()
	if err != nil {
		return nil, err
	}
	return index.Image(chosen.Digest)
}

// choose picks the highest variant that runs on want: linux/arm/v7 can use a base
// for v6, and not the other way round.
func choose(offered []v1.Descriptor, want config.Platform) (*v1.Descriptor, error) {
	os, arch, variant := want.Split()
	var best *v1.Descriptor
	var others []string
	for _, d := range offered {
		switch p := d.Platform; {
		case p == nil || p.OS == "unknown": // an attestation
		case p.OS != os || p.Architecture != arch || level(arch, p.Variant) > level(arch, variant):
			others = append(others, p.String())
		case best == nil || level(arch, p.Variant) > level(arch, best.Platform.Variant):
			best = &d
		}
	}
	if best == nil {
		return nil, fault.Invalid("it has no image for %s, only for: %s\nUse another base, or take %s out of platforms.",
			want, cmp.Or(strings.Join(others, ", "), "unnamed platforms"), want)
	}
	return best, nil
}

// level orders the variants of one architecture.
func level(arch, variant string) string {
	implied := map[string]string{"amd64": "v1", "arm": "v7", "arm64": "v8"}
	return strings.TrimSuffix(cmp.Or(variant, implied[arch]), ".0")
}

func describe(img v1.Image) (*v1.Manifest, *v1.ConfigFile, error) {
	manifest, err := img.Manifest()
	switch {
	case err != nil:
		return nil, nil, err
	case !manifest.Config.MediaType.IsConfig():
		return nil, nil, notAnImage(manifest.Config.MediaType)
	case manifest.Config.Size > MaxConfigSize || manifest.Config.Size < 0:
		return nil, nil, textfile.TooLarge("its configuration", MaxConfigSize)
	}
	file, err := img.ConfigFile()
	if err == nil && len(file.RootFS.DiffIDs) != len(manifest.Layers) {
		err = fault.Invalid("it has %d layers, but its configuration lists %d\nUse another image.", len(manifest.Layers), len(file.RootFS.DiffIDs))
	}
	return manifest, file, err
}

func notAnImage(mediaType types.MediaType) error {
	return fault.Invalid("it is or holds a %s\nUse an OCI or Docker v2 image.", mediaType)
}

// pullLayer copies a layer as it is. Docker's gzipped layer is OCI's under another name.
func pullLayer(blobs store, img v1.Image, listed v1.Descriptor) (v1.Descriptor, error) {
	mediaType, known := map[types.MediaType]types.MediaType{
		types.DockerLayer: types.OCILayer, types.OCILayer: types.OCILayer, types.OCILayerZStd: types.OCILayerZStd,
		types.DockerUncompressedLayer: types.OCIUncompressedLayer, types.OCIUncompressedLayer: types.OCIUncompressedLayer,
	}[listed.MediaType]
	if !known {
		return v1.Descriptor{}, notAnImage(listed.MediaType)
	}
	if info, err := os.Stat(blobs.path(listed.Digest)); err == nil {
		return v1.Descriptor{MediaType: mediaType, Size: info.Size(), Digest: listed.Digest}, nil
	}
	layer, err := img.LayerByDigest(listed.Digest)
	if err != nil {
		return v1.Descriptor{}, err
	}
	return blobs.putStream(mediaType, layer.Compressed)
}
