package scaffold

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// A slot is the values by which a chart names one image. Its keys are paths, or "" if it lacks them.
type slot struct {
	path                       string
	nameKey, tagKey, digestKey string
	// name is the repository as the chart has it, below registry if that is a value of its own.
	name, registry, tag string
	split               bool // there is a value for the registry
	tagged              bool // the name's value holds the tag too
	// image is the release's image that belongs here, or "".
	image string
}

var (
	imageKey       = regexp.MustCompile(`(?i)image$`)
	imageText      = regexp.MustCompile(`^((?:[a-zA-Z0-9.-]+(?::\d+)?/)?[a-z0-9][a-z0-9._/-]*)(:[\w.-]+)?(@sha256:\w+)?$`)
	dockerHubAlias = regexp.MustCompile(`^(index|registry-1)\.docker\.io/`)
	keySeparators  = regexp.MustCompile(`[.\[\\]`)
)

// slotsOf returns the slots of a chart's values. One that names no registry gets that of the whole chart.
func slotsOf(values *yaml.Node) []*slot {
	slots := findSlots("", values)
	if values.Kind != yaml.MappingNode {
		return slots
	}
	_, registry := mapping{"", values}.scalar("defaultRegistry", "imageRegistry", "registry")
	_, namespace := mapping{"", values}.scalar("imageNamespace")
	for _, s := range slots {
		if registry != "" && s.registry == "" && !hasHost(s.name) {
			s.registry, s.split = path.Join(registry, namespace), true
		}
	}
	return slots
}

// findSlots walks values.yaml. It does not follow aliases, which take the value of their anchor.
func findSlots(at string, node *yaml.Node) (slots []*slot) {
	if node.Kind == yaml.SequenceNode {
		for i, item := range node.Content {
			slots = append(slots, findSlots(fmt.Sprintf("%s[%d]", at, i), item)...)
		}
	}
	if node.Kind != yaml.MappingNode {
		return slots
	}
	m := mapping{at, node}
	if own := m.slot(); own != nil {
		slots = append(slots, own)
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0].Value
		if imageKey.MatchString(key) && !imageKey.MatchString(at) {
			if found := m.slotOf(key, []string{key + "Tag", key + "Version", "tag"}, []string{key + "Digest", "digest"}); found != nil {
				found.path, slots = found.nameKey, append(slots, found)
			}
		}
		slots = append(slots, findSlots(m.path(key), pair[1])...)
	}
	return slots
}

// A mapping is one map of values.yaml.
type mapping struct {
	at   string
	node *yaml.Node
}

func (m mapping) path(key string) string {
	return strings.TrimPrefix(m.at+"."+keySeparators.ReplaceAllString(key, `\$0`), ".")
}

// scalar returns the path and the text of the first of keys that holds a single value.
func (m mapping) scalar(keys ...string) (at, text string) {
	for _, key := range keys {
		for pair := range slices.Chunk(m.node.Content, 2) {
			if pair[0].Value == key && pair[1].Kind == yaml.ScalarNode {
				if pair[1].ShortTag() == "!!null" {
					return m.path(key), ""
				}
				return m.path(key), pair[1].Value
			}
		}
	}
	return "", ""
}

// slot reads a map such as {repository: ..., tag: ...}.
func (m mapping) slot() *slot {
	keys := []string{"repository"}
	if imageKey.MatchString(m.at) {
		keys = []string{"image", "repository", "repo", "name"}
	} else if _, image := m.scalar("image"); image != "" {
		return nil // the repository is only the start of that image's name
	}
	for _, key := range keys {
		if found := m.slotOf(key, []string{"tag", "version"}, []string{"digest"}); found != nil {
			return found
		}
	}
	return nil
}

func (m mapping) slotOf(key string, tagKeys, digestKeys []string) *slot {
	nameKey, text := m.scalar(key)
	parts := imageText.FindStringSubmatch(text)
	if parts == nil {
		return nil
	}
	found := &slot{path: m.at, nameKey: nameKey, name: parts[1], tagged: parts[2]+parts[3] != ""}
	found.tagKey, found.tag = m.scalar(tagKeys...)
	found.tag = cmp.Or(strings.TrimPrefix(parts[2], ":"), found.tag)
	found.digestKey, _ = m.scalar(digestKeys...)
	registryKey, registry := m.scalar("registry", "hub")
	if registryKey == "" && key == "image" && !hasHost(found.name) {
		registryKey, registry = m.scalar("repository")
	}
	found.registry, found.split = registry, registryKey != "" || !strings.Contains(found.name, "/") && key == "name"
	return found
}

// whole reports whether one value holds the image's registry and repository.
func (s *slot) whole() bool { return !s.split }

// repository returns the slot's repository in full, or "" if the values do not tell.
func (s *slot) repository() string {
	if s.split && s.registry == "" && !hasHost(s.name) {
		return ""
	}
	return qualify(strings.TrimPrefix(s.registry+"/"+s.name, "/"))
}

func hasHost(repository string) bool {
	host, _, found := strings.Cut(repository, "/")
	return found && strings.ContainsAny(host, ".:")
}

// qualify adds Docker Hub's host where it is implied. A bare name, as for a local build, gives "".
func qualify(repository string) string {
	switch {
	case hasHost(repository):
		return dockerHubAlias.ReplaceAllString(repository, "docker.io/")
	case strings.Contains(repository, "/"):
		return "docker.io/" + repository
	}
	return ""
}

// fill adds the values that point the slot at its image, and reports whether they pin its digest.
func (s *slot) fill(values map[string]config.Scalar, tag config.Template, templates string) (pinned bool) {
	set := func(key string, text config.Template) { values[key] = config.Scalar{Text: text} }
	call := func(function string) config.Template {
		return config.Template(fmt.Sprintf("{{ %s %q }}", function, s.image))
	}
	if s.tagged && s.whole() {
		set(s.nameKey, call("image"))
		return true
	}
	if s.tagged { // below a registry of its own, which stays
		set(s.nameKey, config.Template(s.name)+":"+call("imageTag"))
		return true
	}
	if s.whole() {
		set(s.nameKey, call("imageRepository"))
	}
	switch {
	case s.digestKey != "":
		set(s.digestKey, call("imageDigest"))
		if s.tagKey != "" {
			set(s.tagKey, tag)
		}
		return true
	case s.tagKey == "":
		return false
	case s.tagServesElsewhere(templates):
		set(s.tagKey, tag)
		return false
	}
	set(s.tagKey, call("imageTag"))
	return true
}

var versionUse = regexp.MustCompile(`(?i)/version"?:|^\s*version:|semver`)

// tagServesElsewhere reports whether the tag is also a label or is compared, where a digest would break it.
func (s *slot) tagServesElsewhere(templates string) bool {
	for line := range strings.Lines(templates) {
		if strings.Contains(line, ".Values."+s.tagKey) && versionUse.MatchString(line) && !strings.Contains(line, "@") {
			return true
		}
	}
	return false
}
