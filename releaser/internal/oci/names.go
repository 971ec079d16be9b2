package oci

import (
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
)

// MaxName is the longest name of a repository, with its host.
const MaxName = 255

// go-containerregistry lets through names that registries refuse.
var (
	pathGrammar = regexp.MustCompile(`^[a-z0-9]+(([._/]|__|-+)[a-z0-9]+)*$`)
	tagGrammar  = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
)

// Repository parses the name of a repository. One with no host is on Docker Hub.
func (c *Client) Repository(s string) (name.Repository, error) {
	repo, err := name.NewRepository(s, c.nameOptions(s)...)
	if err != nil || !validRepository(repo) {
		return name.Repository{}, fault.Invalid("%q is not the name of an OCI repository\nWrite host/path in lower case, with no scheme or tag, in at most %d characters.", httpx.Excerpt(s), MaxName)
	}
	return repo, nil
}

// Reference parses repository:tag, repository@digest or repository:tag@digest,
// where the digest counts. A repository alone means its tag "latest".
func (c *Client) Reference(s string) (name.Reference, error) {
	ref, err := name.ParseReference(s, c.nameOptions(s)...)
	if err != nil || !validRepository(ref.Context()) {
		return nil, fault.Invalid("%q is not an OCI reference\nWrite host/path:tag or host/path@sha256:<hex>, with the path in lower case and no scheme.", httpx.Excerpt(s))
	}
	if tag, ok := ref.(name.Tag); ok {
		return ref, CheckTag(tag.TagStr())
	}
	return ref, nil
}

// CheckTag refuses a tag that no registry takes.
func CheckTag(tag string) error {
	if !tagGrammar.MatchString(tag) {
		return fault.Invalid("%q is not an OCI tag\nUse 1 to 128 letters, digits, '_', '.' and '-', and do not start with '.' or '-'.", tag)
	}
	return nil
}

func validRepository(repo name.Repository) bool {
	return len(repo.Name()) <= MaxName && pathGrammar.MatchString(repo.RepositoryStr())
}

func (c *Client) nameOptions(s string) []name.Option {
	if host, _, ok := strings.Cut(s, "/"); ok && httpx.PlainAllowed(host, c.PlainHTTP) {
		return []name.Option{name.Insecure}
	}
	return nil
}
