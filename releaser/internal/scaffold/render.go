package scaffold

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// lineWidth is the longest text that a map is put on one line for.
const lineWidth = 72

// render writes the keys of c that are set, with comments by key path and an empty line between sections.
func render(c *config.Config, header string, comments map[string]string) ([]byte, error) {
	var out strings.Builder
	out.WriteString(header)
	for pair := range slices.Chunk(toNode("", reflect.ValueOf(*c), comments).Content, 2) {
		if pair[1].Kind != yaml.ScalarNode || pair[0].Value == "pages" {
			out.WriteString("\n")
		}
		shareGuessedPlatforms(pair[1])
		encoder := yaml.NewEncoder(&out)
		encoder.SetIndent(2)
		if err := encoder.Encode(&yaml.Node{Kind: yaml.MappingNode, Content: pair}); err != nil {
			return nil, err
		}
		if err := encoder.Close(); err != nil {
			return nil, err
		}
	}
	return []byte(out.String()), nil
}

func toNode(at string, v reflect.Value, comments map[string]string) *yaml.Node {
	switch value := v.Interface().(type) {
	case config.Scalar:
		return text(string(value.Text))
	case config.Keyless:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "true"}
	case config.Pages:
		if value.None {
			return text("none")
		}
	case config.Values:
		var node yaml.Node
		_ = node.Encode(value) // they were read from YAML
		return &node
	case config.ImageBinary:
		if value.Path == "" {
			return text(value.Name)
		}
	}
	node := &yaml.Node{Kind: yaml.MappingNode}
	add := func(key string, value reflect.Value) {
		below, name := strings.TrimPrefix(at+"."+key, "."), text(key)
		name.HeadComment = comments[below]
		node.Content = append(node.Content, name, toNode(below, value, comments))
	}
	switch v.Kind() {
	case reflect.String:
		return text(v.String())
	case reflect.Pointer:
		return toNode(at, v.Elem(), comments)
	case reflect.Slice:
		node.Kind = yaml.SequenceNode
		for i := range v.Len() {
			below := fmt.Sprintf("%s[%d]", at, i)
			item := toNode(below, v.Index(i), comments)
			if item.HeadComment = comments[below]; item.Kind == yaml.MappingNode && len(item.Content) > 0 && item.Content[0].HeadComment != "" {
				item.HeadComment, item.Content[0].HeadComment = strings.TrimSpace(item.HeadComment+"\n"+item.Content[0].HeadComment), ""
			}
			node.Content = append(node.Content, item)
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			add(key.String(), v.MapIndex(key))
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Anonymous {
				node.Content = append(node.Content, toNode(at, value, comments).Content...)
			} else if field.IsExported() && isSet(field, value) {
				add(field.Tag.Get("yaml"), value)
			}
		}
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(v.Interface())}
	}
	if isSection := !strings.ContainsAny(at, ".["); fitsOneLine(node) && (!isSection || node.Kind == yaml.MappingNode && len(node.Content) == 2) {
		node.Style = yaml.FlowStyle
	}
	return node
}

// shareGuessedPlatforms has a list's items refer to the first one's platforms where the guess is the same, so that one edit corrects all.
func shareGuessedPlatforms(list *yaml.Node) {
	var first []*yaml.Node
	for _, item := range list.Content {
		for pair := range slices.Chunk(item.Content, 2) {
			switch {
			case list.Kind != yaml.SequenceNode || pair[0].Value != "platforms" || pair[0].HeadComment == "":
			case first == nil:
				first = pair
			case reflect.DeepEqual(pair[0], first[0]) && reflect.DeepEqual(pair[1].Content, first[1].Content):
				first[1].Anchor, pair[1] = "platforms", &yaml.Node{Kind: yaml.AliasNode, Value: "platforms"}
			}
		}
	}
}

func isSet(field reflect.StructField, v reflect.Value) bool {
	if field.Name == "LDFlags" || field.Name == "Floating" { // where an empty list is not the default
		return !v.IsNil()
	}
	return !v.IsZero() && (v.Kind() != reflect.Map && v.Kind() != reflect.Slice || v.Len() > 0)
}

// text quotes what would otherwise be read as a number, a boolean or a map.
func text(value string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	switch {
	case strings.Contains(value, "\n"):
		node.Style = yaml.LiteralStyle
	case strings.Contains(value, `"`):
		node.Style = yaml.SingleQuotedStyle
	case strings.Contains(value, "{"):
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func fitsOneLine(node *yaml.Node) bool {
	words := node.Kind == yaml.SequenceNode && !slices.ContainsFunc(node.Content, func(item *yaml.Node) bool { return item.Kind != yaml.ScalarNode })
	return words || width(node) <= lineWidth
}

func width(node *yaml.Node) int {
	total := len(node.Value) + 2 + lineWidth*strings.Count(node.Value, "\n")
	for _, child := range node.Content {
		if total += width(child); child.HeadComment != "" {
			total += lineWidth
		}
	}
	return total
}
