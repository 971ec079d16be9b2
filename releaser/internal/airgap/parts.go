package airgap

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slipway/slipway/releaser/internal/imageref"
)

// A field is one of several named texts that belong together: the keys of a table, or a container's variables or flags.
type field struct {
	name, value string
	set         func(string)
}

// repositoryKey matches the plain name of a field that may hold a repository, and gives what its siblings start with.
var repositoryKey = regexp.MustCompile(`^(.*?)(repository|repo|name|image)$`)

// plainName makes imageTag, IMAGE_TAG and --image-tag the same.
func plainName(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("_.-", r) {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// parts edits the images that fields give in parts: a repository beside a tag or a digest, and perhaps a registry.
// The fields are below key.
func (w walker) parts(key string, fields []field) {
	if len(fields) == 0 {
		return
	}
	byName := map[string]field{}
	for _, f := range fields {
		if f.value != "" {
			byName[plainName(f.name)] = f
		}
	}
	for _, f := range fields {
		match := repositoryKey.FindStringSubmatch(plainName(f.name))
		if match == nil || f.value == "" {
			continue
		}
		sibling := func(names ...string) (found field) {
			for _, name := range names {
				for _, start := range []string{match[0], match[1]} {
					if other, ok := byName[start+name]; ok {
						return other
					}
				}
			}
			return found
		}
		image := splitImage{repository: f, registry: sibling("registry", "hub"), tag: sibling("tag", "version"), digest: sibling("digest")}
		certain := imageKey.MatchString(key) || imageKey.MatchString(match[1]) || match[2] == "image"
		if certain || match[2] != "name" {
			image.edit(w.edit, certain)
		}
	}
}

// A splitImage is a reference in several fields. Those that it lacks are zero.
type splitImage struct{ registry, repository, tag, digest field }

func (s splitImage) edit(edit editor, certain bool) {
	text, own := s.repository.value, imageref.Split(s.repository.value)
	usesRegistry := s.registry.value != "" && !own.HasHost()
	if usesRegistry {
		text = strings.TrimSuffix(s.registry.value, "/") + "/" + text
	} else if own.HasTag || own.HasDigest {
		return // it is whole
	}
	if !own.HasTag && !own.HasDigest {
		text = imageref.Join(text, s.tag.value, "")
	}
	if !strings.Contains(text, "@") {
		text = imageref.Join(text, "", s.digest.value)
	}
	ref := imageref.Split(text)
	if !ref.Valid() || !ref.HasTag && !ref.HasDigest && (!certain || !ref.HasHost()) {
		return
	}
	// "image: ubuntu" beside "version: 2" need not be a container's.
	isVersion := strings.HasSuffix(plainName(s.tag.name), "version")
	to, ok := edit(mention{Ref: ref, certain: certain && (!isVersion || strings.Contains(ref.Repository, "/"))})
	if !ok {
		return
	}
	repository := to.Repository
	if usesRegistry {
		// Other images may share the registry, so the repository stays as it is where it can.
		registry, kept := strings.CutSuffix(to.Repository, "/"+own.Repository)
		if repository = own.Repository; !kept {
			registry, repository, _ = strings.Cut(to.Repository, "/")
		}
		s.registry.set(registry + s.registry.value[len(strings.TrimSuffix(s.registry.value, "/")):])
	}
	if own.HasTag || own.HasDigest {
		s.repository.set(imageref.Join(repository, to.Tag, to.Digest))
		return
	}
	s.repository.set(repository)
	// A version is often parsed or shown, so only a tag takes the digest.
	if ref.HasTag && !ref.HasDigest && !isVersion {
		s.tag.set(to.Tag + "@" + to.Digest)
	}
}

// document edits the images that a YAML or JSON file gives in parts, and keeps every other byte.
func (w walker) document(text string) string {
	if !strings.ContainsAny(text, "\n{") || !imageref.MentionsImage(text) && !strings.Contains(text, "repo") {
		return text
	}
	changes := map[*yaml.Node]string{}
	var visit func(key string, node *yaml.Node)
	visit = func(key string, node *yaml.Node) {
		if node.Kind != yaml.MappingNode {
			for _, item := range node.Content {
				visit(key, item)
			}
			return
		}
		var fields []field
		for pair := range slices.Chunk(node.Content, 2) {
			if value := pair[1]; value.Kind != yaml.ScalarNode {
				visit(pair[0].Value, value)
			} else if value.Tag != "!!null" && value.Style&(yaml.LiteralStyle|yaml.FoldedStyle) == 0 {
				fields = append(fields, field{name: pair[0].Value, value: value.Value, set: func(text string) { changes[value] = text }})
			}
		}
		w.parts(key, fields)
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if decoder.Decode(&document) != nil { // the end, or text of another kind
			return replaceScalars(text, changes)
		}
		visit("", &document)
	}
}

func replaceScalars(text string, changes map[*yaml.Node]string) string {
	var nodes []*yaml.Node
	for node := range changes {
		nodes = append(nodes, node)
	}
	// The last comes first, so that the columns of the others stay right.
	slices.SortFunc(nodes, func(a, b *yaml.Node) int { return cmp.Compare(b.Column, a.Column) })
	lines := strings.SplitAfter(text, "\n")
	for _, node := range nodes {
		if node.Line > len(lines) {
			continue
		}
		line := []rune(lines[node.Line-1])
		at := min(node.Column-1, len(line))
		rest, value := string(line[at:]), changes[node]
		if node.Tag != "!!str" { // a tag such as 7 in JSON
			value = `"` + value + `"`
		}
		lines[node.Line-1] = string(line[:at]) + strings.Replace(rest, node.Value, value, 1)
	}
	return strings.Join(lines, "")
}
