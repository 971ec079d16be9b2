package chart

import (
	"encoding/base64"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slipway/slipway/releaser/internal/imageref"
)

// A reference is a word of a rendered template that may name an image. Its parts
// are split but not validated, since a broken one is what is looked for.
type reference struct {
	imageref.Ref
	// container says that it is a container's image, and label that it is the value of a label.
	container, label bool
	// field says that it is all of a value that is meant for an image, whichever that is.
	field bool
}

func splitReference(text string) reference { return reference{Ref: imageref.Split(text)} }

// findReferences returns the words of a manifest's values that hold one of the
// needles, and the values that are meant for an image.
// Keys, comments and the descriptions in CRDs are left out.
func findReferences(manifest string, needles []string) []reference {
	f := finder{needles: needles}
	if !f.wants(manifest) && !strings.Contains(manifest, "Secret") && !imageref.MentionsImage(manifest) {
		return nil
	}
	for decoder := yaml.NewDecoder(strings.NewReader(manifest)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return f.found
		case err != nil:
			f.scan(manifest, false)
			return f.found
		}
		for _, root := range document.Content {
			f.walk(root, kindOf(root), nil)
		}
	}
}

func kindOf(root *yaml.Node) string { return valueOf(root, "kind") }

func valueOf(mapping *yaml.Node, key string) string {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if len(pair) == 2 && pair[0].Value == key {
			return pair[1].Value
		}
	}
	return ""
}

type finder struct {
	needles []string
	found   []reference
}

func (f *finder) wants(text string) bool {
	return slices.ContainsFunc(f.needles, func(needle string) bool { return strings.Contains(text, needle) })
}

// walk takes the keys that lead to node. Lists add none.
func (f *finder) walk(node *yaml.Node, kind string, keys []string) {
	switch node.Kind {
	case yaml.SequenceNode:
		for _, item := range node.Content {
			f.walk(item, kind, keys)
		}
	case yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			f.walk(pair[1], kind, append(keys, pair[0].Value))
		}
		if value := valueOf(node, "value"); value != "" && imageref.MentionsImage(valueOf(node, "name")) {
			f.field(value, false)
		}
	case yaml.ScalarNode:
		f.value(node.Value, kind, keys)
	}
}

func (f *finder) value(text, kind string, keys []string) {
	last := append([]string{"", "", ""}, keys...)
	outer, parent, key := last[len(last)-3], last[len(last)-2], last[len(last)-1]
	if kind == "Secret" && parent == "data" {
		decoded, _ := base64.StdEncoding.DecodeString(text) // what does not decode names nothing
		text = string(decoded)
	}
	container := key == "image" && slices.Contains([]string{"containers", "initContainers", "ephemeralContainers"}, parent)
	switch {
	case !f.wants(text) || kind == "CustomResourceDefinition" && key == "description":
	case outer == "metadata" && parent == "labels":
		f.found = append(f.found, reference{Ref: imageref.Ref{Text: text}, label: true})
	default:
		f.scan(text, container)
	}
	if flag, value, isFlag := strings.Cut(text, "="); !container && isFlag && imageref.MentionsImage(flag) {
		f.field(value, false)
	} else if imageref.MentionsImage(key) {
		f.field(text, container)
	}
}

func (f *finder) field(text string, container bool) {
	ref := splitReference(text)
	ref.field, ref.container = true, container
	if container || ref.HasTag {
		f.found = append(f.found, ref)
	}
}

func (f *finder) scan(text string, container bool) {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") || !f.wants(line) {
			continue
		}
		// A JSON string may be in there.
		line = strings.NewReplacer(`\n`, " ", `\t`, " ", `\"`, `"`).Replace(line)
		for _, at := range imageref.Word.FindAllStringIndex(line, -1) {
			found, after := imageref.Lead.ReplaceAllString(line[at[0]:at[1]], "$1"), line[at[1]:]
			if !f.wants(found) || strings.Contains(found, "://") || strings.IndexAny(after, imageref.PlaceholderStart) == 0 {
				continue
			}
			if after != "" { // the punctuation of a sentence or of YAML
				found = strings.TrimRight(found, ":")
			}
			ref := splitReference(strings.TrimRight(found, "."))
			ref.container = container
			f.found = append(f.found, ref)
		}
	}
}
