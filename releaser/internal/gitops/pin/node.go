package pin

import (
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A node is a value in a file. Its Node is nil if the value is absent, and is never an alias.
type node struct {
	*yaml.Node
	file *File
}

// maxMerges bounds how deep merge keys are followed, since a map can merge itself.
const maxMerges = 4

func (n node) child(c *yaml.Node) node {
	if c.Kind == yaml.AliasNode {
		c = c.Alias
	}
	return node{c, n.file}
}

// get follows keys through maps, aliases and merge keys.
func (n node) get(keys ...string) node {
	for _, key := range keys {
		n = n.lookUp(key, maxMerges)
	}
	return n
}

func (n node) lookUp(key string, merges int) node {
	if n.Node == nil || n.Kind != yaml.MappingNode {
		return node{file: n.file}
	}
	var merged []node
	for i := len(n.Content) - 2; i >= 0; i -= 2 { // of two equal keys the last counts
		switch value := n.child(n.Content[i+1]); {
		case n.Content[i].Value == key:
			return value
		case n.Content[i].ShortTag() == "!!merge" && merges > 0:
			merged = slices.Concat(merged, []node{value}, value.items())
		}
	}
	for _, m := range merged {
		if found := m.lookUp(key, merges-1); found.Node != nil {
			return found
		}
	}
	return node{file: n.file}
}

func (n node) items() (items []node) {
	if n.Node != nil && n.Kind == yaml.SequenceNode {
		for _, item := range n.Content {
			items = append(items, n.child(item))
		}
	}
	return items
}

// text returns a scalar without the space around it, and "" for anything else.
func (n node) text() string { return n.field().Text }

func (n node) field() Field {
	if n.Node == nil || n.Kind != yaml.ScalarNode || n.ShortTag() == "!!null" {
		return Field{}
	}
	text := strings.TrimSpace(n.Value)
	return Field{Text: text, scalar: n, offset: strings.Index(n.Value, text)}
}

// beside returns the path of a file that is named from the node's own folder.
func (n node) beside(name string) string { return path.Join(path.Dir(n.file.Name), name) }

// values returns a map, or a string that holds one, as a source of values.
func (n node) values(name string) []Values {
	if n.Node == nil || n.ShortTag() == "!!null" {
		return nil
	}
	if n.Kind == yaml.ScalarNode {
		return []Values{{Inline: []byte(n.Value)}}
	}
	// Decoding refuses aliases that are circular, or that multiply without bound.
	err := n.Decode(new(any))
	var data []byte
	if err == nil {
		data, err = yaml.Marshal(withoutAliases(n.Node))
	}
	if err != nil {
		return []Values{{Unread: name + ", which is not a valid map"}}
	}
	return []Values{{Inline: data}}
}

// withoutAliases keeps the spelling of each scalar, since Helm reads YAML 1.1, where an unquoted "no" is false.
func withoutAliases(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	copied := &yaml.Node{Kind: n.Kind, Style: n.Style, Tag: n.Tag, Value: n.Value}
	for _, child := range n.Content {
		copied.Content = append(copied.Content, withoutAliases(child))
	}
	return copied
}
