package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// standInLabel marks what [StandIn] makes.
const standInLabel = "dev.slipway.stand-in"

// StandIn returns an image with no content, for a dry run that cannot build the real one.
func StandIn(platform config.Platform, at time.Time) (v1.Image, error) {
	file := &v1.ConfigFile{Created: v1.Time{Time: at}, RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{}},
		Config: v1.Config{Labels: map[string]string{standInLabel: "true"}}}
	file.OS, file.Architecture, file.Variant = platform.Split()
	return mutate.ConfigFile(empty.Image, file)
}

// Join writes images that an engine has built, one for each of spec's members,
// as [Build] would. Their configurations and files stay as they are.
func Join(spec Spec, images []v1.Image, dir string) (*Built, error) {
	blobs, err := newStore(dir)
	if err != nil {
		return nil, err
	}
	manifests := make([]v1.Descriptor, len(images))
	for i, m := range spec.Members {
		if manifests[i], err = joinMember(blobs, images[i], m); err != nil {
			return nil, fmt.Errorf("on %s: %w", m.Platform, err)
		}
	}
	return finishIndex(blobs, dir, spec.Tag, manifests, spec.Annotations)
}

func joinMember(blobs store, img v1.Image, m Member) (v1.Descriptor, error) {
	listed, file, err := describe(img)
	if err != nil {
		return v1.Descriptor{}, err
	}
	platform := &v1.Platform{}
	platform.OS, platform.Architecture, platform.Variant = m.Platform.Split()
	if file.OS != platform.OS || file.Architecture != platform.Architecture {
		return v1.Descriptor{}, fault.Invalid("the engine built an image for %s\nUse a base that exists for %s, and no --platform in the last FROM.", file.Platform(), m.Platform)
	}
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Layers: []v1.Descriptor{}, Annotations: map[string]string{}}
	for _, name := range []string{AnnotationPrefix + "base.name", AnnotationPrefix + "base.digest"} {
		if value := listed.Annotations[name]; value != "" {
			manifest.Annotations[name] = value
		}
	}
	maps.Copy(manifest.Annotations, m.Annotations)
	if manifest.Config, err = blobs.putBytes(types.OCIConfigJSON, img.RawConfigFile); err != nil {
		return v1.Descriptor{}, err
	}
	for _, d := range listed.Layers {
		layer, err := pullLayer(blobs, img, d)
		if err == nil && layer.MediaType == types.OCIUncompressedLayer {
			layer, err = blobs.compress(layer)
		}
		if err != nil {
			return v1.Descriptor{}, err
		}
		manifest.Layers = append(manifest.Layers, layer)
	}
	joined, err := blobs.putJSON(types.OCIManifestSchema1, manifest)
	joined.Platform = platform
	return joined, err
}

// compress replaces a plain layer, as docker save writes them, by a gzipped one.
func (s store) compress(plain v1.Descriptor) (v1.Descriptor, error) {
	layer, err := s.put(types.OCILayer, func(w io.Writer) error {
		f, err := os.Open(s.path(plain.Digest))
		if err != nil {
			return err
		}
		defer f.Close()
		zipped := gzip.NewWriter(w)
		_, err = io.Copy(zipped, f)
		return errors.Join(err, zipped.Close())
	})
	return layer, errors.Join(err, os.Remove(s.path(plain.Digest)))
}

// Copy writes f into a new layout as [Build] would, and checks every digest. An
// index keeps its own digest. A single image keeps its too, inside a new index.
func (f Foreign) Copy(tag, dir string) (*Built, error) {
	blobs, err := newStore(dir)
	if err != nil {
		return nil, err
	}
	if f.Single != nil {
		_, file, err := describe(f.Single)
		if err != nil {
			return nil, err
		}
		manifest, err := blobs.copyImage(f.Single)
		if err != nil {
			return nil, err
		}
		manifest.Platform = file.Platform()
		return finishIndex(blobs, dir, tag, []v1.Descriptor{manifest}, nil)
	}
	listing, err := f.Index.IndexManifest()
	if err != nil {
		return nil, err
	}
	for _, d := range listing.Manifests {
		if !d.MediaType.IsImage() {
			return nil, fault.Invalid("its index lists a %s\nUse an index that lists images alone.", d.MediaType)
		}
		img, err := f.Index.Image(d.Digest)
		if err != nil {
			return nil, err
		}
		if err := expect(d)(blobs.copyImage(img)); err != nil {
			return nil, err
		}
	}
	mediaType, typeErr := f.Index.MediaType()
	index, err := blobs.putBytes(mediaType, f.Index.RawManifest)
	if err := errors.Join(typeErr, err); err != nil {
		return nil, err
	}
	return finishLayout(dir, index, tag)
}

func (s store) copyImage(img v1.Image) (v1.Descriptor, error) {
	manifest, err := img.Manifest()
	if err != nil {
		return v1.Descriptor{}, err
	}
	if err := expect(manifest.Config)(s.putBytes("", img.RawConfigFile)); err != nil {
		return v1.Descriptor{}, err
	}
	for _, d := range manifest.Layers {
		if _, err := os.Stat(s.path(d.Digest)); err == nil {
			continue
		}
		layer, err := img.LayerByDigest(d.Digest)
		if err != nil {
			return v1.Descriptor{}, err
		}
		if err := expect(d)(s.putStream("", layer.Compressed)); err != nil {
			return v1.Descriptor{}, err
		}
	}
	mediaType, err := img.MediaType()
	if err != nil {
		return v1.Descriptor{}, err
	}
	return s.putBytes(mediaType, img.RawManifest)
}

// expect returns a check of what was stored in place of want.
func expect(want v1.Descriptor) func(v1.Descriptor, error) error {
	return func(got v1.Descriptor, err error) error {
		if errors.Is(err, fs.ErrNotExist) || err == nil && got.Digest != want.Digest {
			return fault.Invalid("its part %s is missing or damaged\nWrite the image again, with all of its platforms.", want.Digest)
		}
		return err
	}
}

func (s store) putBytes(mediaType types.MediaType, read func() ([]byte, error)) (v1.Descriptor, error) {
	return s.putStream(mediaType, func() (io.ReadCloser, error) {
		data, err := read()
		return io.NopCloser(bytes.NewReader(data)), err
	})
}

// Copy is [Foreign.Copy] for the image that ref names. It also returns the digest that ref had.
func (r Registry) Copy(ctx context.Context, ref, tag, dir string) (built *Built, digest string, err error) {
	built, err = retry.Value(ctx, r.Retry, func() (*Built, error) {
		top, err := r.Fetch(ctx, ref)
		if err != nil {
			return nil, classify(err)
		}
		var f Foreign
		if digest = top.Digest.String(); top.MediaType.IsIndex() {
			f.Index, err = top.ImageIndex()
		} else {
			f.Single, err = top.Image()
		}
		if err != nil {
			return nil, classify(err)
		}
		built, err := f.Copy(tag, dir)
		return built, classify(err)
	})
	return built, digest, err
}

// Open reads a layout that this package has written.
func Open(dir string) (*Built, error) {
	f, err := OpenLayout(dir, "")
	if err != nil {
		return nil, err
	}
	if f.Index == nil {
		return nil, errors.New("it has no index")
	}
	return readIndex(f.Index)
}

// readIndex lists the members of index, and passes over its attestations.
func readIndex(index v1.ImageIndex) (*Built, error) {
	digest, digestErr := index.Digest()
	listing, err := index.IndexManifest()
	if err := errors.Join(digestErr, err); err != nil {
		return nil, err
	}
	built := &Built{Index: index, Digest: digest.String()}
	for _, d := range listing.Manifests {
		if d.Platform != nil && d.Platform.OS == "unknown" {
			continue
		}
		img, err := index.Image(d.Digest)
		if err != nil {
			return nil, err
		}
		_, file, err := describe(img)
		if err != nil {
			return nil, err
		}
		if d.Platform == nil {
			d.Platform = file.Platform()
		}
		if d.Platform == nil {
			return nil, fault.Invalid("its image %s names no platform\nBuild it again with one, such as linux/amd64.", d.Digest)
		}
		built.Members, built.Images = append(built.Members, d.Digest.String()), append(built.Images, img)
		built.Platforms = append(built.Platforms, config.Platform(d.Platform.String()))
		built.StandIn = built.StandIn || file.Config.Labels[standInLabel] != ""
	}
	if len(built.Members) == 0 {
		return nil, fault.Invalid("its index lists no image\nBuild it again for a platform, such as linux/amd64.")
	}
	return built, nil
}
