package chart

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slipway/slipway/releaser/internal/textfile"
)

// Encode returns the index in the format that it was read in; a new one is YAML.
// JSON must stay JSON: Helm overlooks an unknown field there, and refuses a whole
// repository for one in YAML.
func (x *Index) Encode() ([]byte, error) {
	var out bytes.Buffer
	if x.isJSON {
		err := json.Indent(&out, appendJSON(nil, x.root), "", "  ")
		return append(out.Bytes(), '\n'), err
	}
	if err := x.writeYAML(&out); err != nil {
		return nil, fmt.Errorf("writing %s: %w", x.name, err)
	}
	return out.Bytes(), nil
}

// writeYAML encodes the inner entries of plain lists one by one, and splices them
// in. An encoder holds on to all that it has written, at many times its size.
func (x *Index) writeYAML(out *bytes.Buffer) error {
	root, entries := *x.root, *x.entries
	root.Content, entries.Content = slices.Clone(root.Content), slices.Clone(entries.Content)
	inner := map[string][]*yaml.Node{} // by the line that stands in for them
	if at := fieldIndex(&root, "entries"); at >= 0 && (root.Style|entries.Style)&yaml.FlowStyle == 0 {
		root.Content[at+1] = &entries
		for i, list := range entries.Content {
			if n := len(list.Content); n > 2 && list.Kind == yaml.SequenceNode && list.Style == 0 && !hasComment(list) {
				gap := &yaml.Node{Kind: yaml.ScalarNode, Value: "gap" + rand.Text()}
				inner["- "+gap.Value+"\n"] = list.Content[1 : n-1]
				entries.Content[i] = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{list.Content[0], gap, list.Content[n-1]}}
			}
		}
	}
	frame, err := encodeAsHelm(&root)
	if err != nil {
		return err
	}
	for line := range strings.Lines(frame) {
		text := strings.TrimLeft(line, " ")
		if inner[text] == nil {
			out.WriteString(line)
		}
		for _, entry := range inner[text] {
			if err := writeItem(out, line[:len(line)-len(text)], entry); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeItem(out *bytes.Buffer, indent string, item *yaml.Node) error {
	text, err := encodeAsHelm(&yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{item}})
	for line := range strings.Lines(text) {
		if line != "\n" {
			out.WriteString(indent)
		}
		out.WriteString(line)
	}
	return err
}

func encodeAsHelm(node *yaml.Node) (string, error) {
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err := cmp.Or(encoder.Encode(node), encoder.Close())
	return out.String(), err
}

func hasComment(node *yaml.Node) bool {
	return node.HeadComment+node.LineComment+node.FootComment != "" || slices.ContainsFunc(node.Content, hasComment)
}

func (x *Index) parse(data []byte) (*yaml.Node, error) {
	if x.isJSON {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		return x.parseJSON(decoder, 0)
	}
	root, err := parseYAML(x.name, data)
	if err != nil || root == nil {
		return nil, err
	}
	budget := MaxIndexSize
	return root, x.simplify(root, &budget, 0)
}

// simplify readies YAML for editing and writing. Aliases are written out, so that
// removing one entry cannot break another.
func (x *Index) simplify(node *yaml.Node, budget *int, depth int) error {
	if depth > MaxNesting {
		return nestedTooDeep(x.name)
	}
	if *budget -= len(node.Value) + depth + 1; *budget < 0 {
		return textfile.TooLarge(x.name+" with its aliases written out", MaxIndexSize)
	}
	node.Anchor = ""
	switch {
	case isBlank(node) && node.Style == 0:
		node.Value = "null" // in flow style the encoder would write ''
	case isFragile(node):
		node.Style = node.Style&yaml.TaggedStyle | yaml.DoubleQuotedStyle
	}
	for i, child := range node.Content {
		if child.Kind == yaml.AliasNode {
			node.Content[i] = child.Alias
		}
		if err := x.simplify(node.Content[i], budget, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// isFragile reports whether the encoder might alter a string in its present style.
// It misplaces line breaks in folded text, and the indent of text that starts blank.
func isFragile(node *yaml.Node) bool {
	if node.Style&yaml.LiteralStyle != 0 {
		return strings.IndexAny(node.Value, " \t\n") == 0 || strings.HasSuffix(node.Value, "\n\n") || strings.ContainsAny(node.Value, "\u2028\u2029")
	}
	return node.Style&yaml.FoldedStyle != 0 || strings.ContainsAny(node.Value, "\n\u2028\u2029")
}

// parseJSON reads one value. The YAML parser will not do: it rejects surrogate pairs.
func (x *Index) parseJSON(decoder *json.Decoder, depth int) (*yaml.Node, error) {
	if depth > MaxNesting {
		return nil, nestedTooDeep(x.name)
	}
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.MappingNode}
	switch token := token.(type) {
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}, nil
	case string:
		return stringNode(token), nil
	case bool, json.Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}, nil
	case json.Delim:
		if token == '[' {
			node.Kind = yaml.SequenceNode
		}
	}
	for decoder.More() {
		child, err := x.parseJSON(decoder, depth+1)
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = decoder.Token() // the closing bracket
	return node, err
}

func appendJSON(out []byte, node *yaml.Node) []byte {
	brackets, separators := "[]", ",,"
	switch {
	case node.Tag == "!!str":
		quoted, _ := json.Marshal(node.Value) // a string cannot fail
		return append(out, quoted...)
	case node.Kind == yaml.ScalarNode:
		return append(out, node.Value...)
	case node.Kind == yaml.MappingNode:
		brackets, separators = "{}", ",:"
	}
	out = append(out, brackets[0])
	for i, child := range node.Content {
		if i > 0 {
			out = append(out, separators[i%2])
		}
		out = appendJSON(out, child)
	}
	return append(out, brackets[1])
}

func stringNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Style: yaml.DoubleQuotedStyle}
}

// fieldIndex returns where in a map's content a key is, or -1.
func fieldIndex(table *yaml.Node, name string) int {
	for i := 0; table != nil && table.Kind == yaml.MappingNode && i < len(table.Content); i += 2 {
		if table.Content[i].Value == name {
			return i
		}
	}
	return -1
}

// field returns the value of a key, which a merge key may bring, or nil.
func field(table *yaml.Node, name string) *yaml.Node {
	if i := fieldIndex(table, name); i >= 0 {
		return table.Content[i+1]
	}
	if i := fieldIndex(table, "<<"); i >= 0 {
		return field(table.Content[i+1], name)
	}
	return nil
}

// setField sets the value of a key. A new key keeps a sorted map sorted.
func setField(table *yaml.Node, name string, value *yaml.Node) {
	if i := fieldIndex(table, name); i >= 0 {
		table.Content[i+1] = value
		return
	}
	at := 0
	for at < len(table.Content) && table.Content[at].Value < name {
		at += 2
	}
	label := stringNode(name)
	if spell(name, 0, false) == name {
		label.Style = 0
	}
	table.Content = slices.Insert(table.Content, at, label, value)
}
