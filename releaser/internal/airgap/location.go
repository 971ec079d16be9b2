// Package airgap says how a project is kept in the registry of a closed network.
// `slipway bundle push` writes that form, and a feed at oci://REGISTRY/PREFIX/PROJECT reads it.
//
//	PREFIX/PROJECT:feed          the signed feed and the list of mirrored images: [Contents]
//	PREFIX/PROJECT/charts/CHART  each chart as a Helm artifact; readers ask for the archive's blob by digest
//	PREFIX/HOST/PATH             each image, under its original digest and, if it was named by one, its tag
//
// Only the feed is signed. The list says which images are there and what the tags of
// other projects' images stood for. It never overrides a digest of the feed or of a chart.
package airgap

import (
	"regexp"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/imageref"
	"github.com/slipway/slipway/releaser/internal/oci"
)

// Scheme starts the address of a feed in a registry.
const Scheme = "oci://"

// A Location is a project's place in a registry.
type Location struct {
	// Prefix is REGISTRY or REGISTRY/PATH, with no scheme. Projects may share one.
	Prefix  string
	Project string
}

// IsAddress reports whether a feed's address is one in a registry.
func IsAddress(address string) bool { return strings.HasPrefix(address, Scheme) }

// PrefixOf returns the prefix of a feed's address, or nothing if that is not one in a registry.
func PrefixOf(address string) string {
	if at, err := ParseLocation(address); err == nil && IsAddress(address) {
		return at.Prefix
	}
	return ""
}

// NewLocation checks a prefix as a user wrote it, with or without the scheme.
func NewLocation(prefix, project string) (Location, error) {
	return ParseLocation(strings.TrimRight(prefix, "/") + "/" + project)
}

// ParseLocation reads oci://REGISTRY/PREFIX/PROJECT. The scheme and PREFIX may be left out.
func ParseLocation(address string) (Location, error) {
	repository := strings.TrimRight(strings.TrimPrefix(address, Scheme), "/")
	// The text is not repeated, since what is wrong with it may be a password.
	if strings.ContainsAny(repository, "@?#") || imageref.Split(repository).HasTag && strings.Contains(repository, "/") {
		return Location{}, fault.Invalid("a project's address in a registry takes no login, tag or digest\nWrite oci://REGISTRY/PREFIX/PROJECT, and log in with docker login.")
	}
	if _, err := new(oci.Client).Repository(repository); err != nil || !imageref.Split(repository).HasHost() {
		return Location{}, fault.Invalid("%.200q is not a project's address in a registry\n"+
			"Write oci://REGISTRY/PREFIX/PROJECT in lower case, such as oci://registry.example.com/mirror/tern.", address)
	}
	i := strings.LastIndex(repository, "/")
	return Location{Prefix: repository[:i], Project: repository[i+1:]}, nil
}

// String returns the address that --feed takes.
func (l Location) String() string { return Scheme + l.Prefix + "/" + l.Project }

// Feed returns the reference of the artifact that holds the [Contents].
func (l Location) Feed() string { return l.Prefix + "/" + l.Project + ":feed" }

// Chart returns the repository of a chart, by its name.
func (l Location) Chart(name string) string {
	return l.Prefix + "/" + l.Project + "/charts/" + strings.ToLower(name)
}

var notInPath = regexp.MustCompile(`[^a-z0-9.-]+`)

// Image returns the repository that mirrors another. Docker Hub's short names are spelled
// out, and the colon before a port becomes an underscore: redis is PREFIX/docker.io/library/redis,
// and example.com:5000/tern is PREFIX/example.com_5000/tern.
func (l Location) Image(repository string) string {
	host, path, _ := strings.Cut(imageref.WithHost(repository), "/")
	host = strings.Trim(notInPath.ReplaceAllString(strings.ToLower(host), "_"), "_")
	return l.Prefix + "/" + host + "/" + path
}
