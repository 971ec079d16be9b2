package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// decoder fills a Config from YAML nodes. Unlike the library's own decoder it
// knows each key's path, so it can record its line and suggest the nearest key.
type decoder struct {
	source   source
	problems []error
}

func (d *decoder) reject(path, format string, args ...any) {
	d.problems = append(d.problems, d.source.errorf(path, format, args...))
}

func (d *decoder) decode(path string, node *yaml.Node, into reflect.Value) {
	node = resolve(node)
	switch target := into.Addr().Interface().(type) {
	case *any:
		*target = d.schemaless(path, node)
		return
	case yaml.Unmarshaler:
		if !d.expect(path, node, yaml.ScalarNode) {
			return
		}
		if err := target.UnmarshalYAML(node); err != nil {
			d.reject(path, "%w", err)
		}
		return
	case *ImageBinary:
		if node.Kind == yaml.ScalarNode {
			target.Name = node.Value
			return
		}
	case **Keyless:
		if node.Kind == yaml.ScalarNode && !isNull(node) {
			var on bool
			if d.decodeScalar(path, node, reflect.ValueOf(&on).Elem()); on {
				*target = &Keyless{}
			}
			return
		}
	case *Pages:
		if node.Kind == yaml.ScalarNode && !isNull(node) {
			if target.None = node.Value == "none"; !target.None {
				d.reject(path, "want none, or keys with values\nWrite none to serve no feed, or name a branch as {branch: gh-pages}.")
			}
			return
		}
	case Shortenable:
		if node.Kind != yaml.SequenceNode && !isNull(node) {
			into.Set(reflect.MakeSlice(into.Type(), 1, 1))
			d.decode(path, node, into.Index(0))
			return
		}
	case *Acceptance:
		if node.Kind == yaml.ScalarNode {
			d.reject(path, "an id alone would also hide a later change\nName the previous release with it: {since: v1.3.0, ids: [%q]}.", node.Value)
			return
		}
	case *Command:
		if node.Kind != yaml.MappingNode {
			d.decode(path, node, reflect.ValueOf(&target.Run).Elem())
			return
		}
	}
	if isNull(node) {
		return
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		d.decode(path, node, into.Elem())
	case reflect.Struct:
		d.decodeStruct(path, node, into)
	case reflect.Map:
		d.decodeMap(path, node, into)
	case reflect.Slice:
		d.decodeList(path, node, into)
	default:
		d.decodeScalar(path, node, into)
	}
}

func (d *decoder) decodeStruct(path string, node *yaml.Node, into reflect.Value) {
	fields := map[string][]int{}
	for _, field := range reflect.VisibleFields(into.Type()) {
		if field.IsExported() && !field.Anonymous && field.Tag.Get("yaml") != "-" {
			fields[field.Tag.Get("yaml")] = field.Index
		}
	}
	for _, e := range d.entries(path, node) {
		index, known := fields[e.key.Value]
		switch {
		case known:
			d.decode(e.path, e.value, into.FieldByIndex(index))
		case secretPlace(into.Interface(), e.key.Value) != "":
			d.reject(e.path, "a credential does not belong in this file\nRemove it, and set %s from a secret.", secretPlace(into.Interface(), e.key.Value))
		case path != "" || !strings.HasPrefix(e.key.Value, "x-"): // x- keys hold anchors
			d.reject(e.path, "unknown key\n%s", Suggest(e.key.Value, slices.Sorted(maps.Keys(fields))))
		}
	}
}

func (d *decoder) decodeMap(path string, node *yaml.Node, into reflect.Value) {
	into.Set(reflect.MakeMap(into.Type()))
	for _, e := range d.entries(path, node) {
		key, value := reflect.New(into.Type().Key()).Elem(), reflect.New(into.Type().Elem()).Elem()
		d.decode(e.path, e.key, key)
		d.decode(e.path, e.value, value)
		into.SetMapIndex(key, value)
	}
}

func (d *decoder) decodeList(path string, node *yaml.Node, into reflect.Value) {
	if !d.expect(path, node, yaml.SequenceNode) {
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		at := fmt.Sprintf("%s[%d]", path, i)
		d.source.lines[at] = item.Line
		d.decode(at, item, into.Index(i))
	}
}

func (d *decoder) decodeScalar(path string, node *yaml.Node, into reflect.Value) {
	if !d.expect(path, node, yaml.ScalarNode) {
		return
	}
	switch into.Kind() {
	case reflect.Bool:
		switch strings.ToLower(node.Value) {
		case "true", "yes", "on":
			into.SetBool(true)
		case "false", "no", "off":
		default:
			d.reject(path, "%q is neither true nor false\nWrite one of the two.", node.Value)
		}
	case reflect.Int:
		number, err := strconv.Atoi(node.Value)
		if err != nil {
			d.reject(path, "%q is not a whole number\nWrite digits alone.", node.Value)
		}
		into.SetInt(int64(number))
	default:
		into.SetString(node.Value) // as spelled, so 1.10 stays 1.10
	}
}

// schemaless decodes a Helm value into the types that JSON would give.
func (d *decoder) schemaless(path string, node *yaml.Node) any {
	switch {
	case node.Kind == yaml.MappingNode:
		var value map[string]any
		d.decodeMap(path, node, reflect.ValueOf(&value).Elem())
		return value
	case node.Kind == yaml.SequenceNode:
		var value []any
		d.decodeList(path, node, reflect.ValueOf(&value).Elem())
		return value
	case isText(node):
		return node.Value
	}
	var value any
	if err := node.Decode(&value); err != nil {
		d.reject(path, "%w", err)
	}
	return value
}

type entry struct {
	path       string
	key, value *yaml.Node
}

// entries lists a mapping's keys, with those that << merges in and it does not set itself.
func (d *decoder) entries(path string, node *yaml.Node) []entry {
	if !d.expect(path, node, yaml.MappingNode) {
		return nil
	}
	var own, merged []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		if key.ShortTag() == "!!merge" {
			merged = append(merged, d.mergedEntries(path, value)...)
			continue
		}
		at := strings.TrimPrefix(path+"."+key.Value, ".")
		if first, repeated := lines[at]; repeated {
			d.source.lines[at] = key.Line
			d.reject(at, "the key is also set on line %d\nKeep one of the two.", first)
			continue
		}
		lines[at] = key.Line
		own = append(own, entry{at, key, value})
	}
	for _, e := range merged {
		if _, set := lines[e.path]; !set {
			lines[e.path] = e.key.Line
			own = append(own, e)
		}
	}
	maps.Copy(d.source.lines, lines)
	return own
}

func (d *decoder) mergedEntries(path string, node *yaml.Node) []entry {
	if node.Kind != yaml.SequenceNode {
		return d.entries(path, node)
	}
	var all []entry
	for _, item := range node.Content {
		all = append(all, d.entries(path, resolve(item))...)
	}
	return all
}

func (d *decoder) expect(path string, node *yaml.Node, want yaml.Kind) bool {
	switch {
	case node.Kind == want:
		return true
	case want == yaml.SequenceNode:
		d.reject(path, "want a list\nWrite it as [a, b], or as lines that start with a dash.")
	case want == yaml.MappingNode:
		d.reject(path, "want keys with values\nWrite them as {key: value}, with a space after each colon.")
	case node.Kind == yaml.MappingNode && node.Style == yaml.FlowStyle:
		d.reject(path, "want text, but YAML reads braces as a mapping\nPut the text in quotes.")
	default:
		d.reject(path, "want a single value\nCheck the indentation of the lines that follow.")
	}
	return false
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
