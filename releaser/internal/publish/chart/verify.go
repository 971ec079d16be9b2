package chart

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"
	helmyaml "sigs.k8s.io/yaml"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// assign makes in parsed data the change that s is to make in the text. Data is what
// the first depth steps of the path lead to; the result takes its place.
func (s setting) assign(data any, depth int) (any, error) {
	table, isMap := data.(map[string]any)
	list, isList := data.([]any)
	if depth == len(s.path) {
		if isMap || isList {
			return nil, fmt.Errorf("it is a map or a list\nName a single value in it, as in %s or %s.", s.path.with(key("name")), s.path.with(index(0)))
		}
		return s.value()
	}
	var err error
	switch next, parent := s.path[depth], s.path[:depth]; {
	case next.inList && !isList:
		return nil, fmt.Errorf("%s is not a list\nOnly an item that the file has can be set.", parent)
	case next.inList && next.index >= len(list):
		return nil, fmt.Errorf("the length of %s is %d\nOnly an item that the file has can be set; the first is [0].", parent, len(list))
	case next.inList:
		list[next.index], err = s.assign(list[next.index], depth+1)
		return list, err
	case isList:
		return nil, fmt.Errorf("%s is a list\nName an item, as in %s.", parent, parent.with(index(0)))
	case !isMap && data != nil:
		return nil, fmt.Errorf("%s is a single value, not a map\nSet %[1]s itself.", parent)
	case data == nil:
		table = map[string]any{}
	}
	name := keyIn(table, s.path[depth].key)
	table[name], err = s.assign(table[name], depth+1)
	return table, err
}

func (s setting) value() (value any, err error) {
	if !s.literal {
		return s.text, nil
	}
	if err := helmyaml.Unmarshal([]byte(s.text), &value); err != nil {
		return nil, fmt.Errorf("Helm cannot read the value %s\nPut it in quotes.", s.text)
	}
	return value, nil
}

// keyIn returns the name under which Helm has filed a key: an unquoted `on` is "true".
func keyIn(table map[string]any, written string) string {
	var read map[string]any
	if _, ok := table[written]; !ok && helmyaml.Unmarshal([]byte(written+": 0"), &read) == nil {
		for name := range read {
			if _, ok := table[name]; ok && harmless.MatchString(written) {
				return name
			}
		}
	}
	return written
}

// verify checks that Helm reads want from edited, which was made from d.
func (d *document) verify(edited *document, want map[string]any) error {
	got, err := edited.data()
	if err != nil {
		return d.uneditable(nil)
	}
	path, differs := firstDifference(got, want, nil)
	if !differs {
		return nil
	}
	if alias := d.aliasOn(path); alias != nil {
		return fault.Invalid("%s:%d: %s comes from the anchor &%s, so the two cannot differ\nSet both to the same value in slipway.yaml, or write the value out in place of *%[4]s.", d.name, alias.Line, path, alias.Value)
	}
	return d.uneditable(path)
}

// aliasOn returns the alias through which the value at path may come, or nil.
func (d *document) aliasOn(path keyPath) *yaml.Node {
	at, _ := d.descend(path)
	if at.node == nil {
		return nil
	}
	if merged, ok := at.child(key("<<")); ok {
		if at = merged; at.node.Kind == yaml.SequenceNode {
			at, _ = at.last()
		}
	}
	if at.node == nil || at.node.Kind != yaml.AliasNode {
		return nil
	}
	return at.node
}

func (d *document) uneditable(path keyPath) error {
	return fault.Invalid("%s: cannot edit %s without changing something else\nWrite it as a plain `key: value` line.", d.name, cmp.Or(path.String(), "a value"))
}

// firstDifference returns the path of a value that got and want disagree on.
func firstDifference(got, want any, at keyPath) (keyPath, bool) {
	if reflect.DeepEqual(got, want) {
		return nil, false
	}
	switch want := want.(type) {
	case map[string]any:
		got, _ := got.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(want)) {
			if path, differs := firstDifference(got[name], want[name], at.with(key(name))); differs {
				return path, true
			}
		}
	case []any:
		got, _ := got.([]any)
		for i := range min(len(got), len(want)) {
			if path, differs := firstDifference(got[i], want[i], at.with(index(i))); differs {
				return path, true
			}
		}
	}
	return at, true
}
