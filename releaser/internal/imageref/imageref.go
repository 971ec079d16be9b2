// Package imageref reads references to container images, alone and inside other text.
package imageref

import (
	"iter"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// A Ref is a text that may name an image. Its parts are split but not validated.
type Ref struct {
	Text                    string
	Repository, Tag, Digest string
	HasTag, HasDigest       bool
}

// Split takes repository[:tag][@digest] apart.
func Split(text string) Ref {
	ref := Ref{Text: text}
	var name string
	name, ref.Digest, ref.HasDigest = strings.Cut(text, "@")
	folder := strings.LastIndex(name, "/") + 1
	var base string
	base, ref.Tag, ref.HasTag = strings.Cut(name[folder:], ":")
	ref.Repository = name[:folder] + base
	return ref
}

// Join is the reverse of [Split]. It leaves out a tag or a digest that is empty.
func Join(repository, tag, digest string) string {
	if tag != "" {
		repository += ":" + tag
	}
	if digest != "" {
		repository += "@" + digest
	}
	return repository
}

var syntax = regexp.MustCompile(`^(?:(?:[a-zA-Z0-9.-]+|\[[0-9a-fA-F:]+\])(?::\d+)?/)?` + // registry
	`[a-z0-9]+(?:(?:[./]|__?|-+)[a-z0-9]+)*(?::\w[\w.-]{0,127})?(?:@[a-z0-9]+:[0-9a-f]{32,})?$`)

// Valid reports whether a node would take the text for an image.
func (r Ref) Valid() bool { return syntax.MatchString(r.Text) }

// HasHost reports whether the repository starts with a registry. One that does not is on Docker Hub.
func (r Ref) HasHost() bool {
	first, _, nested := strings.Cut(r.Repository, "/")
	return nested && (first == "localhost" || strings.ContainsAny(first, ".:"))
}

// WithHost spells a repository in full, as a node reads it. One that is malformed stays as it is.
func WithHost(repository string) string {
	parsed, err := name.NewRepository(repository)
	if err != nil || strings.HasPrefix(repository, "/") {
		return repository
	}
	if host := parsed.RegistryStr(); host == name.DefaultRegistry || host == "registry-1.docker.io" {
		return "docker.io/" + parsed.RepositoryStr()
	}
	return parsed.Name()
}

// MentionsImage reports whether a text, such as the name of a key or a flag, holds "image" in any case.
func MentionsImage(text string) bool { return strings.Contains(strings.ToLower(text), "image") }

var (
	// Word matches a run of the characters that references are made of.
	// It takes in Go's account of a bad printf argument, such as %!s(<nil>).
	Word = regexp.MustCompile(`(?:[\w.:/@+-]|%!\w?\([^)]*\))+`)
	// Lead matches what a word may have before its image: a transport, or a name as in
	// ${IMAGE:-ghcr.io/acme/app}. Replacing it by $1 leaves the image.
	Lead = regexp.MustCompile(`^(?:docker://|[\w.-]+:-?([a-zA-Z][^/:@]*/))`)
)

// PlaceholderStart holds the characters with which a pattern or a variable goes on.
const PlaceholderStart = `*?$%{<[(\`

// Words yields each word of a text that may be a reference, with its offset. It drops the punctuation
// after a word, and leaves out one that a pattern or a variable continues. The text may hold JSON strings.
func Words(text string) iter.Seq2[int, Ref] {
	return func(yield func(int, Ref) bool) {
		text := strings.NewReplacer(`\n`, "  ", `\t`, "  ", `\"`, `" `).Replace(text)
		for _, at := range Word.FindAllStringIndex(text, -1) {
			if next := text[at[1]:min(at[1]+1, len(text))]; next != `\` && strings.ContainsAny(next, PlaceholderStart) {
				continue
			}
			word := Lead.ReplaceAllString(text[at[0]:at[1]], "$1")
			if !yield(at[1]-len(word), Split(strings.TrimRight(word, ".:"))) {
				return
			}
		}
	}
}
