package chart

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	helm "helm.sh/helm/v3/pkg/chart"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// The media types of a chart in a registry.
const (
	ConfigMediaType  types.MediaType = "application/vnd.cncf.helm.config.v1+json"
	ArchiveMediaType types.MediaType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	// ProvenanceMediaType is that of the layer that holds the chart's .prov file.
	ProvenanceMediaType types.MediaType = "application/vnd.cncf.helm.chart.provenance.v1.prov"

	legacyArchiveMediaType types.MediaType = "application/tar+gzip" // before Helm 3.7
)

const (
	// ProvenanceSuffix turns an archive's name into that of its provenance file.
	ProvenanceSuffix = ".prov"
	// MaxProvenanceSize is the largest provenance file that is read.
	MaxProvenanceSize = 8 << 20
)

// Tag returns the OCI tag of a chart version. A tag cannot hold a plus sign.
func Tag(version string) string { return strings.ReplaceAll(version, "+", "_") }

// Artifact returns a chart as an OCI artifact. Source, if not empty, is the URL of
// the project's repository. The digest does not depend on how metadata is spaced.
func Artifact(archive []byte, metadata json.RawMessage, source string) (v1.Image, error) {
	return SignedArtifact(archive, nil, metadata, source)
}

// SignedArtifact is [Artifact] with a provenance file, which may be empty.
// The archive stays the first layer, which is the one that Flux takes by default.
func SignedArtifact(archive, provenance []byte, metadata json.RawMessage, source string) (v1.Image, error) {
	meta, err := parseMetadata(metadata)
	if err != nil {
		return nil, err
	}
	a := artifact{archive: archive, provenance: provenance}
	layers := []v1.Descriptor{descriptor(ArchiveMediaType, archive)}
	if len(provenance) > 0 {
		layers = append(layers, descriptor(ProvenanceMediaType, provenance))
	}
	if a.config, err = json.Marshal(meta); err != nil {
		return nil, err
	}
	a.manifest, err = json.Marshal(v1.Manifest{
		SchemaVersion: 2,
		MediaType:     types.OCIManifestSchema1,
		Config:        descriptor(ConfigMediaType, a.config),
		Layers:        layers,
		Annotations:   annotations(meta, source),
	})
	if err != nil {
		return nil, err
	}
	return partial.CompressedToImage(a)
}

// ArtifactOf is [SignedArtifact] with the metadata that the archive holds.
func ArtifactOf(archive, provenance []byte) (v1.Image, error) {
	c, err := describe("the chart", archive)
	if err != nil {
		return nil, err
	}
	return SignedArtifact(archive, provenance, c.Metadata, "")
}

// Archive returns the chart archive that an OCI artifact holds. If the artifact is
// remote, its errors need oci.Classify.
func Archive(artifact v1.Image) ([]byte, error) {
	manifest, err := artifact.Manifest()
	if err != nil {
		return nil, fmt.Errorf("reading the chart's manifest: %w", err)
	}
	for _, layer := range manifest.Layers {
		if layer.MediaType == ArchiveMediaType || layer.MediaType == legacyArchiveMediaType {
			return readLayer(artifact, layer, "the chart's archive", MaxChartSize)
		}
	}
	return nil, fault.Refused("the artifact is not a Helm chart: its config is %s\nGive charts a repository that images do not use.", manifest.Config.MediaType)
}

// Provenance returns the provenance file that an OCI artifact holds, or nil. Its errors are like those of [Archive].
func Provenance(artifact v1.Image) ([]byte, error) {
	manifest, err := artifact.Manifest()
	if err != nil {
		return nil, fmt.Errorf("reading the chart's manifest: %w", err)
	}
	for _, layer := range manifest.Layers {
		if layer.MediaType == ProvenanceMediaType {
			return readLayer(artifact, layer, "the chart's provenance file", MaxProvenanceSize)
		}
	}
	return nil, nil
}

func readLayer(artifact v1.Image, want v1.Descriptor, name string, limit int64) ([]byte, error) {
	if want.Size > limit {
		return nil, textfile.TooLarge(name, limit)
	}
	layer, err := artifact.LayerByDigest(want.Digest)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	r, err := layer.Compressed()
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	defer r.Close()
	return textfile.ReadAll(name, r, limit)
}

func parseMetadata(metadata json.RawMessage) (*helm.Metadata, error) {
	var meta helm.Metadata
	err := json.Unmarshal(metadata, &meta)
	if err == nil {
		err = meta.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("reading a chart's metadata: %w", err)
	}
	return &meta, nil
}

// annotations returns those that `helm push` writes, less the time.
func annotations(meta *helm.Metadata, source string) map[string]string {
	const oci = "org.opencontainers.image."
	all := map[string]string{oci + "description": meta.Description, oci + "url": meta.Home, oci + "authors": authors(meta)}
	if len(meta.Sources) > 0 {
		all[oci+"source"] = meta.Sources[0]
	}
	if source != "" {
		all[oci+"source"] = source
	}
	maps.DeleteFunc(all, func(_, value string) bool { return strings.TrimSpace(value) == "" })
	maps.Copy(all, meta.Annotations)
	all[oci+"title"], all[oci+"version"] = meta.Name, meta.Version
	return all
}

func authors(meta *helm.Metadata) string {
	var list []string
	for _, m := range meta.Maintainers {
		if m.Email == "" {
			list = append(list, m.Name)
		} else {
			list = append(list, m.Name+" ("+m.Email+")")
		}
	}
	return strings.Join(list, ", ")
}

func descriptor(mediaType types.MediaType, data []byte) v1.Descriptor {
	return v1.Descriptor{MediaType: mediaType, Size: int64(len(data)), Digest: v1.Hash{Algorithm: "sha256", Hex: sum(data)}}
}

// artifact is the core that [partial.CompressedToImage] widens into an image.
type artifact struct{ manifest, config, archive, provenance []byte }

func (a artifact) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
func (a artifact) RawManifest() ([]byte, error)        { return bytes.Clone(a.manifest), nil }
func (a artifact) RawConfigFile() ([]byte, error)      { return bytes.Clone(a.config), nil }

func (a artifact) LayerByDigest(digest v1.Hash) (partial.CompressedLayer, error) {
	switch digest.Hex {
	case sum(a.config):
		return static.NewLayer(a.config, ConfigMediaType), nil
	case sum(a.archive):
		return static.NewLayer(a.archive, ArchiveMediaType), nil
	case sum(a.provenance):
		return static.NewLayer(a.provenance, ProvenanceMediaType), nil
	}
	return nil, fmt.Errorf("the chart has no blob %s", digest)
}
