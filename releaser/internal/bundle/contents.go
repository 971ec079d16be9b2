// Package bundle carries releases into a closed network as one file: a tar archive of an OCI image layout.
//
// [Create] reads every manifest first and then streams the blobs, so its memory does not grow
// with the images. [Push] checks the whole file, from the signed feed down, and then writes what
// the registry lacks, in the form that package airgap defines. The feed is written last.
//
// The feed vouches for the charts and the project's images. Nothing that is signed says what
// another project's tag stood for; only the bundle's own digest does.
package bundle

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/imageref"
)

const (
	contentsType   = "application/vnd.slipway.bundle.v1+json"
	contentsSchema = 1
	nameAnnotation = "org.opencontainers.image.ref.name"
	// largeBlob is the size from which a transfer is worth a line of progress.
	largeBlob = 20 << 20
)

// contents says what the manifests of a bundle are. It is stored, as the configuration of an artifact whose layer is the feed.
type contents struct {
	Schema int `json:"schema"`
	// Feed is the digest of the signed envelope.
	Feed     v1.Hash   `json:"feed"`
	Channel  string    `json:"channel"`
	From     string    `json:"from,omitempty"`
	Releases []release `json:"releases"`
	// Platforms are those whose layers came along. None means all.
	Platforms   []string     `json:"platforms,omitempty"`
	Attachments []attachment `json:"attachments,omitempty"`
	// Omitted holds, by digest, the layers that From has, each with the original repositories in which it has them.
	Omitted map[string][]string `json:"omitted,omitempty"`
}

type release struct {
	Tag string `json:"tag"`
	// Charts holds each chart's manifest, by the chart's name.
	Charts map[string]v1.Descriptor `json:"charts,omitempty"`
	Images []image                  `json:"images,omitempty"`
}

type image struct {
	// Reference is the original, as in [airgap.Image].
	Reference string `json:"reference"`
	// Manifest is nil for an image that was left out on request.
	Manifest *v1.Descriptor `json:"manifest,omitempty"`
	// kept says that a push has put the registry's image in the place of the bundle's. Manifest has only a digest then.
	kept bool
}

// An attachment is a signature, an attestation or another artifact that belongs to a manifest.
type attachment struct {
	Subject v1.Hash `json:"subject"`
	// Suffix is that of its tag sha256-<hex>.<suffix>. A referrer has none.
	Suffix   string        `json:"suffix,omitempty"`
	Manifest v1.Descriptor `json:"manifest"`
}

// tagSuffixes are those under which cosign keeps what belongs to a manifest.
var tagSuffixes = []string{"sig", "att", "sbom"}

func (a attachment) tag() string {
	return a.Subject.Algorithm + "-" + a.Subject.Hex + "." + a.Suffix
}

func compareAttachments(a, b attachment) int {
	return cmp.Or(strings.Compare(a.tag(), b.tag()), strings.Compare(a.Manifest.Digest.Hex, b.Manifest.Digest.Hex))
}

// encode returns index.json, and the blobs that describe the bundle.
func (c contents) encode(project string, signed []byte) (index []byte, blobs [][]byte, err error) {
	config, err := json.Marshal(c)
	if err != nil {
		return nil, nil, err
	}
	manifest, err := json.Marshal(v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1,
		Config: describe(contentsType, config), Layers: []v1.Descriptor{describe(airgap.FeedMediaType, signed)},
	})
	if err != nil {
		return nil, nil, err
	}
	listed := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	named := map[string]bool{}
	add := func(name string, d v1.Descriptor) {
		entry := v1.Descriptor{MediaType: d.MediaType, Size: d.Size, Digest: d.Digest}
		if !named[name] { // a tool finds an entry by its name, so no two have the same
			entry.Annotations = map[string]string{nameAnnotation: name}
		}
		if key := name + " " + d.Digest.Hex; !named[key] {
			named[name], named[key], listed.Manifests = true, true, append(listed.Manifests, entry)
		}
	}
	add(project+":feed", describe(types.OCIManifestSchema1, manifest))
	listed.Manifests[0].ArtifactType = contentsType
	for _, r := range c.Releases {
		for _, name := range sortedKeys(r.Charts) {
			add("charts/"+name+":"+r.Tag, r.Charts[name])
		}
		for _, m := range r.Images {
			if m.Manifest != nil {
				add(m.Reference, *m.Manifest)
			}
		}
	}
	for _, a := range c.Attachments {
		if a.Suffix == "" {
			add("referrers:"+a.Manifest.Digest.Hex, a.Manifest)
		} else {
			add(a.tag(), a.Manifest)
		}
	}
	index, err = json.Marshal(listed)
	return index, [][]byte{signed, config, manifest, index}, err
}

func describe(mediaType types.MediaType, data []byte) v1.Descriptor {
	return v1.Descriptor{MediaType: mediaType, Size: int64(len(data)), Digest: digestOf(data)}
}

// imagesIn returns the images that a release has in a repository.
func imagesIn(r feed.Release, repository string) []feed.Image {
	return slices.DeleteFunc(slices.Clone(r.Images), func(m feed.Image) bool {
		return !slices.ContainsFunc(m.Locations, func(location string) bool { return imageref.WithHost(location) == repository })
	})
}

func withDigest(images []feed.Image, digest string) (feed.Image, bool) {
	if i := slices.IndexFunc(images, func(m feed.Image) bool { return m.Digest == digest }); i >= 0 {
		return images[i], true
	}
	return feed.Image{}, false
}

// isVersionTag reports whether an image's tag is the release's version, which no other image may have.
func isVersionTag(r feed.Release, tag string) bool {
	return tag == r.Tag || tag != "" && tag == r.Application || strings.TrimPrefix(tag, "v") == r.Version.Application().String()
}

// Size formats a number of bytes for people.
func Size(bytes int64) string {
	switch {
	case bytes >= 1e9:
		return fmt.Sprintf("%.2f GB", float64(bytes)/1e9)
	case bytes >= 1e6:
		return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
	}
	return fmt.Sprintf("%.1f kB", float64(bytes)/1e3)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
