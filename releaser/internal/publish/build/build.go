// Package build turns an exported commit into everything that a release ships.
//
// [Plan] names the results from the configuration alone, [Check] compares the
// configuration with a source folder, and [Run] makes them. Run writes nowhere
// but in the folders of its [Request] and Go's caches, and the same commit,
// toolchain and pinned inputs give the same bytes.
//
// A build may be spread over machines: [RunShard] compiles for one platform, Run
// then takes the shards in place of compiling, and [Load] reads what Run left.
package build

import (
	"context"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/dist"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/image"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// The names of assets that Slipway adds to a release. Run writes the first, unless it would list nothing.
const (
	ChecksumsName = "checksums.txt"
	RecordName    = "release.json"
	// SignatureSuffix turns either name into that of its signature.
	SignatureSuffix = ".sig"
	// BundleSuffix turns it into that of its Sigstore bundle.
	BundleSuffix = ".sigstore.json"
	// CertificateSuffix turns it into that of a keyless signature's certificate.
	CertificateSuffix = ".pem"
	// AttestationName is the bundle that is stored as GitHub's attestation.
	AttestationName = "provenance" + BundleSuffix
)

// A Request is the input of [Run].
type Request struct {
	Config *config.Config
	Vars   config.Vars // without Images
	// SourceURL is the repository's page, such as https://github.com/owner/name.
	SourceURL string

	// Source holds the exported commit. Hooks may change it.
	Source string
	// WorkTree is the export that filled Source. Without it binaries record no version or commit.
	WorkTree *git.WorkTree
	// Dist receives assets/, images/ and sboms/. It exists, and holds none of them.
	Dist string
	// Written, if set, is told of each file that is written to Dist.
	Written *dist.Written
	// Temp is for scratch files. The Result does not depend on it.
	Temp string

	// Env is the environment of hooks and compilers, already free of credentials.
	Env []string
	// Shards, if set, holds for each shard's name a copy of what [RunShard] left.
	// Run then compiles nothing. It may add files there.
	Shards map[string]string
	// Sealed says where published images are, by name. Those that Slipway does not
	// assemble are taken from there, since building one again may give other bytes.
	Sealed map[string]Sealed
	// NoImageList is for a release that was sealed without images.txt, whose checksums must come out the same.
	NoImageList bool
	// StandIn, if set, lets an empty image stand in for one whose Dockerfile no
	// engine can build here, and hears of it.
	StandIn func(image string, why error)
	// Only narrows what [Run] builds.
	Only Only
	// Bases reads named base images and prebuilt ones, as the Get method of an OCI client does.
	// It may be nil if no image names one.
	Bases image.Fetch
	// Charts packages the charts. Run fills in its Packages.
	Charts chart.Packager
	// Published, if set, returns the archive that is public under a chart's name
	// and version, or nil. It is asked about packages that have a version of their own.
	Published func(context.Context, chart.Chart) ([]byte, error)
	// Current holds, for a package whose version is next, the published version that it keeps if it has
	// not changed. Otherwise it gets the one in Vars.
	Current map[string]string
	Retry   retry.Policy // for Bases

	// Log, if set, gets a line for each thing built. Calls do not overlap.
	Log func(string)
	// Warn, if set, hears of what may be a mistake.
	Warn func(format string, args ...any)
	// Output, if set, gets what hooks and container engines print.
	Output io.Writer
}

// Sealed is an image that a record names and a registry still has.
type Sealed struct {
	Reference string // repository@digest
	Base      string // as in [Image]
	Fetch     image.Fetch
}

// A Result is what [Run] built.
type Result struct {
	Vars      config.Vars // the request's, with Images
	GoVersion string      // such as go1.26.8; empty if no binary was built
	Assets    []Asset     // sorted by name
	Images    []Image     // in the order of the configuration
	Charts    []Chart     // likewise
}

// A Kind says what an [Asset] is.
type Kind string

// The kinds of assets.
const (
	KindDownload  Kind = "download"
	KindAdded     Kind = "added" // by an after hook
	KindChart     Kind = "chart"
	KindManifest  Kind = "manifest"
	KindImageList Kind = "image-list"
	KindSBOM      Kind = "sbom"
	KindChecksums Kind = "checksums"
)

// An Asset is a file of the GitHub release.
type Asset struct {
	Name   string
	Path   string // Dist/assets/Name
	Kind   Kind
	Size   int64
	SHA256 string // hex, with no prefix
}

// An Image is a built image.
type Image struct {
	Name         string
	Repositories []string
	PullAs       string
	Tag          string
	Digest       string // of the index, as sha256:hex
	Platforms    []config.Platform
	// Layout is the OCI layout Dist/images/Name. Its index.json lists Index alone.
	Layout string
	Index  v1.ImageIndex // read from Layout
	SBOM   string        // the path of its SPDX document, which is an asset too
	// Base is the reference@digest of a named base, or that a prebuilt image was copied from.
	Base string
	// StandIn says that it is empty; see [Request.StandIn].
	StandIn bool
	// Reused says that it is published already. If that is as a single manifest, Digest is that manifest's.
	Reused bool
}

// A Chart is a packaged chart.
type Chart struct {
	chart.Chart // its Path is that of the asset
	Package     config.Package
	SBOM        string // the path of its SPDX document, which is no asset
	// Umbrella marks the generated chart, which comes last. Its Package is empty.
	Umbrella bool
}

// Planned names what [Run] will build.
type Planned struct {
	// Assets lists downloads, manifests, SBOMs and the checksums, sorted. The names of
	// chart archives depend on Chart.yaml, images.txt on what they render, and after hooks may add more,
	// so only Run knows them.
	Assets []string
	// Manifests names those of Assets that are manifests, in the order of the configuration.
	Manifests []string
	// ImageTags holds each image's version tag, by the image's name.
	ImageTags map[string]string
	// Images stands in for [config.Vars.Images] before the build. Its digests are zeros.
	Images map[string]config.ImageRef
}
