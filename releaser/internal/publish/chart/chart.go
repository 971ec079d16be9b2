// Package chart packages Helm charts and describes them to registries and to
// index.yaml. No Helm type appears in its API.
//
// A chart is held in memory as its files and its subcharts. Packaging reads that
// tree from the source, completes its dependencies, edits Chart.yaml and
// values.yaml in place, lints the result and writes it out in a fixed order. The
// source tree is only read, and Helm's own home folders are never touched.
//
// An archive and its OCI manifest depend on the chart's content alone. They hold
// no time, not even the commit's, so a chart that keeps its own version has the
// same digests at every commit that leaves it alone.
package chart

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A Chart is a packaged chart.
type Chart struct {
	Name        string
	Version     string
	AppVersion  string
	KubeVersion string // a range; may be empty
	File        string // the archive's name, <name>-<version>.tgz
	Path        string // where the archive is on this machine
	SHA256      string // bare hex, as index.yaml has it
	Size        int64
	// Dependencies are the subcharts in the archive, at any depth, each once.
	Dependencies []Dependency
	// Metadata is Chart.yaml as JSON: the OCI config, and the body of the index entry.
	Metadata json.RawMessage
}

// A Dependency is a subchart.
type Dependency struct {
	Name       string
	Version    string // the subchart's own, never a range
	Repository string // as its parent declares it; may be empty
}

// An Identity is the name and version under which a chart is published.
type Identity struct{ Name, Version string }

// A Registry reads the oci:// dependencies of charts.
type Registry interface {
	Image(ctx context.Context, ref string) (v1.Image, error)
	Tags(ctx context.Context, repository string) ([]string, error)
}

// A Packager packages charts. It is safe for concurrent use. The zero Packager
// handles every chart that has no dependency to download.
type Packager struct {
	// Packages lists all of the project's packages. A file:// dependency that is one
	// of them is embedded as it is published: with its new version and values.
	Packages []config.Package
	// Transport reaches https:// repositories. If it is nil, they are refused.
	Transport http.RoundTripper
	// PlainHTTP lists the hosts besides loopback that may be reached without TLS.
	PlainHTTP []string
	// Registry reaches oci:// repositories. If it is nil, they are refused.
	Registry Registry
	Retry    retry.Policy
	// Log, if set, hears warnings.
	Log func(format string, args ...any)
}

var errPending = errors.New("chart: under construction")

// Package builds pkg from the tree at source and writes its archive into outDir,
// which it creates. Calling it again writes the same bytes.
func (p Packager) Package(ctx context.Context, source, outDir string, pkg config.Package, vars config.Vars) (Chart, error) {
	return Chart{}, errPending
}

// Check does what Package does short of downloading dependencies and writing the
// archive. Vars.Images may hold placeholder digests.
func (p Packager) Check(source string, pkg config.Package, vars config.Vars) (Identity, error) {
	return Identity{}, errPending
}

// Read describes the chart archive at path.
func Read(path string) (Chart, error) { return Chart{}, errPending }

// SameContent reports whether Helm loads the same chart from two archives.
func SameContent(a, b []byte) (bool, error) { return false, errPending }

// Artifact returns a chart as an OCI artifact. Source, if not empty, is the URL of
// the project's repository.
func Artifact(archive []byte, metadata json.RawMessage, source string) (v1.Image, error) {
	return nil, errPending
}

// Archive returns the chart archive that an OCI artifact holds.
func Archive(artifact v1.Image) ([]byte, error) { return nil, errPending }

// Tag returns the OCI tag of a chart version.
func Tag(version string) string { return version }

// MaxIndexSize is the largest index.yaml that is read.
const MaxIndexSize = 64 << 20

// An Index is the index.yaml of a Helm repository.
type Index struct{}

// An Entry is where an index says that one version of a chart is.
type Entry struct {
	Digest string // bare SHA-256 hex; old entries may have none
	URLs   []string
}

// ParseIndex reads an index. No bytes at all are an empty index. Name is for messages.
func ParseIndex(name string, data []byte) (*Index, error) { return nil, errPending }

// Lookup finds one version of a chart.
func (x *Index) Lookup(name, version string) (Entry, bool) { return Entry{}, false }

// Add lists a chart, and reports whether that changed the index. It refuses a
// version that is listed with another digest.
func (x *Index) Add(metadata json.RawMessage, url, digest string, created time.Time) (bool, error) {
	return false, errPending
}

// Remove drops one version of a chart, and reports whether it was listed.
func (x *Index) Remove(name, version string) bool { return false }

// Encode returns the index as YAML.
func (x *Index) Encode() ([]byte, error) { return nil, errPending }
