package config

import (
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// checker gathers a configuration's problems. Its methods here are the rules
// that several sections share.
type checker struct {
	*Config
	problems []error
}

func (c *checker) reject(path, format string, args ...any) {
	c.problems = append(c.problems, c.Errorf(path, format, args...))
}

func item(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }

func (c *checker) required(path string, set bool, example string) bool {
	if !set {
		c.reject(path, "this key is required\nAdd it, for example as %s.", example)
	}
	return set
}

var (
	// Projects, channels and namespaces end up in Kubernetes names, file names and image tags.
	labelSyntax      = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,51}[a-z0-9])?$`)
	nameSyntax       = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)
	repositorySyntax = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*/[A-Za-z0-9._-]*[A-Za-z0-9_-]$`)
	badBranch        = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/.]|/\.|[/.]$|\.lock$`)
)

func (c *checker) label(path, value string) {
	if c.required(path, value != "", "my-name") && !labelSyntax.MatchString(value) {
		c.reject(path, "%q cannot be used in Kubernetes names\nUse up to 53 lower-case letters, digits and inner dashes.", value)
	}
}

// names checks that each of a list's entries has a name of its own, and returns them.
func names[T any](c *checker, path string, list []T, nameOf func(T) string) []string {
	var all []string
	for i, entry := range list {
		at, value := item(path, i)+".name", nameOf(entry)
		switch {
		case !c.required(at, value != "", "name: server"):
		case !nameSyntax.MatchString(value):
			c.reject(at, "%q is not a usable name\nUse letters, digits, dots, dashes and underscores.", value)
		case slices.Contains(all, value):
			c.reject(at, "%q is taken by an earlier entry\nGive each its own name.", value)
		}
		all = append(all, value)
	}
	return all
}

func (c *checker) oneOf(path, kind, value string, known []string) {
	if !slices.Contains(known, value) {
		c.reject(path, "there is no %s %q\n%s", kind, value, Suggest(value, known))
	}
}

func (c *checker) channel(path, value string) {
	var known []string
	for _, channel := range c.Channels {
		known = append(known, channel.Name)
	}
	c.oneOf(path, "channel", value, known)
}

func (c *checker) channels(path string, list []string) {
	for i, value := range list {
		c.channel(item(path, i), value)
	}
}

func distinct[T ~string](c *checker, path string, list []T) {
	for i, value := range list {
		if slices.Index(list, value) < i {
			c.reject(item(path, i), "%q is listed twice\nRemove one.", value)
		}
	}
}

// inside checks a path that must stay within a repository. An empty one passes.
func (c *checker) inside(path, value string) {
	switch {
	case value == "":
	case strings.Contains(value, `\`):
		c.reject(path, "%q has a backslash\nSeparate folders with /, on Windows too.", value)
	case !filepath.IsLocal(value):
		c.reject(path, "%q is outside the repository\nWrite a path relative to its root.", value)
	}
}

// gitHub checks an owner/name. An empty one passes: the command that needs it asks for it.
func (c *checker) gitHub(path, value string) {
	if value != "" && !repositorySyntax.MatchString(value) {
		c.reject(path, "this is not a GitHub repository's name\nWrite owner/name alone; GITHUB_SERVER_URL names the server.")
	}
}

func (c *checker) branch(path, value string) {
	if badBranch.MatchString(value) {
		c.reject(path, "%q is not a branch name\nWrite one such as gh-pages.", value)
	}
}

func (c *checker) registryPath(path, value string) {
	host, _, _ := strings.Cut(value, "/")
	_, err := name.NewRepository(value + "/x")
	switch {
	case strings.Contains(value, "://"):
		c.reject(path, "%q has a scheme\nWrite the host and path alone, such as ghcr.io/acme/app.", value)
	case !strings.ContainsAny(host, ".:") && host != "localhost":
		c.reject(path, "%q names no registry\nStart with its host, such as ghcr.io/ or docker.io/.", value)
	case err != nil || strings.HasSuffix(value, "/"):
		c.reject(path, "%q is not a repository name\nWrite it in lower case, with no tag, digest or final slash.", value)
	}
}

func (c *checker) webAddress(path, value string) {
	if value == "" {
		return
	}
	u, err := url.Parse(value)
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		c.reject(path, "this is not a plain web address\nWrite one such as https://acme.github.io/app, with no password or query.")
	}
}

// keyReference checks the name of a private key. It never repeats the value, which may be the key.
func (c *checker) keyReference(path, value string) {
	scheme, rest, found := strings.Cut(value, "://")
	switch {
	case strings.Contains(value, "-----BEGIN"):
		c.reject(path, "a key does not belong in this file\nPut it in a secret, and write env://NAME here.")
	case value == "" || found && (scheme == "" || rest == ""):
		c.reject(path, notAKeyPlace)
	case KeyService(value) != "":
		c.serviceKey(path, scheme, rest)
	}
}
