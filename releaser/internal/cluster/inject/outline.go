package inject

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxOperations = 1000

// An outline is a template's output, parsed: a patch with holes. It is shared, and never changed.
type outline struct {
	text       string
	operations []sketch
}

// A sketch is an operation with holes. Only its value and single segments of its paths can have any.
type sketch struct {
	op         string
	path, from []segment
	value      *yaml.Node
}

func parseOutline(text string) (*outline, error) {
	o := &outline{text: text}
	document, err := parseYAML(text)
	if errors.Is(err, io.EOF) {
		return o, nil
	}
	if err != nil && strings.HasPrefix(strings.TrimSpace(text), "[") {
		document, err = parseYAML(jsonAsYAML(text))
	}
	if err != nil {
		return nil, fmt.Errorf("the patch is not YAML or JSON: %s\nAn action stands for one value, or a part of a string; the text around it must be complete without it.",
			shown(strings.TrimPrefix(err.Error(), "yaml: ")))
	}
	list := document.Content[0]
	switch {
	case list.ShortTag() == "!!null":
		return o, nil
	case list.Kind != yaml.SequenceNode:
		return nil, errors.New("the patch is not a list\nWrite a list of operations, each with op, path and value.")
	case len(list.Content) > maxOperations:
		return nil, fmt.Errorf("the patch has more than %d operations\nShorten the template's loops.", maxOperations)
	}
	for i, node := range list.Content {
		s, err := parseSketch(node)
		if err != nil {
			return nil, fmt.Errorf("operation %d: %w", i+1, err)
		}
		o.operations = append(o.operations, s)
	}
	return o, nil
}

func parseYAML(text string) (document yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err = decoder.Decode(&document); err == nil && !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF) {
		err = errors.New("more follows the list of operations")
	}
	return document, err
}

var jsonEscapes = regexp.MustCompile(`\\u[dD][89abAB]..\\u....|\\.`)

// jsonAsYAML rewrites what JSON allows and the YAML parser does not: tabs around the list, \/, and surrogate pairs.
func jsonAsYAML(text string) string {
	return jsonEscapes.ReplaceAllStringFunc(strings.TrimSpace(text), func(escape string) string {
		var character string
		if (escape == `\/` || len(escape) > len(`\u0000`)) && json.Unmarshal([]byte(`"`+escape+`"`), &character) == nil {
			return character
		}
		return escape
	})
}

func parseSketch(node *yaml.Node) (s sketch, err error) {
	if node.Kind != yaml.MappingNode {
		return s, errors.New("it is not written out as a map\nWrite op, path and value in the template itself: no action can stand for an operation.")
	}
	fields := map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0].Value
		if !slices.Contains([]string{"op", "path", "from", "value"}, key) || fields[key] != nil {
			return s, fmt.Errorf("the key %.60q is unknown or repeated\nUse op, path, and value or from.", shown(key))
		}
		fields[key] = pair[1]
	}
	text := func(key string) string {
		if fields[key] == nil {
			return ""
		}
		return fields[key].Value
	}
	switch s.op = text("op"); s.op {
	case "add", "replace", "test":
		if s.value = fields["value"]; s.value == nil {
			return s, fmt.Errorf("%s has no value\nAdd the key value.", s.op)
		}
		err = checkPlain(s.value)
	case "move", "copy":
		s.from, err = parsePath("from", text("from"))
	case "remove":
	default:
		return s, fmt.Errorf("op is %.60q\nWrite out one of add, remove, replace, move, copy and test.", shown(s.op))
	}
	if err == nil {
		s.path, err = parsePath("path", text("path"))
	}
	return s, err
}

// checkPlain refuses aliases, by which a small text can stand for a huge value.
func checkPlain(node *yaml.Node) error {
	if node.Kind == yaml.AliasNode {
		return errors.New("its value has a YAML alias\nUse a template variable.")
	}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && child.Kind != yaml.ScalarNode {
			return errors.New("its value has a key that is not a string\nCheck its braces.")
		}
		if err := checkPlain(child); err != nil {
			return err
		}
	}
	return nil
}

var holes = regexp.MustCompile(holeStart + `\d+` + holeEnd)

// shown makes text with holes fit for a message.
func shown(text string) string { return holes.ReplaceAllLiteralString(text, "{{...}}") }

// A filling is the values of a template's actions, by the number of their hole.
type filling []any

func (o *outline) fill(values filling) ([]operation, error) {
	operations := make([]operation, len(o.operations))
	for i, s := range o.operations {
		var pathErr, fromErr, valueErr error
		filled := operation{op: s.op}
		filled.path, pathErr = values.path(s.path)
		filled.from, fromErr = values.path(s.from)
		if s.value != nil {
			filled.value, valueErr = values.value(s.value)
		}
		if err := errors.Join(pathErr, fromErr, valueErr); err != nil {
			return nil, fmt.Errorf("operation %d: %w", i+1, err)
		}
		operations[i] = filled
	}
	return operations, nil
}

// cut takes the hole that text starts with.
func (f filling) cut(text string) (value any, rest string, ok bool) {
	text, starts := strings.CutPrefix(text, holeStart)
	number, rest, ends := strings.Cut(text, holeEnd)
	if !starts || !ends {
		return nil, "", false
	}
	n, err := strconv.Atoi(number)
	if err != nil || n < 0 || n >= len(f) {
		return nil, "", false
	}
	return f[n], rest, true
}

// text fills the holes in one pass, so that a value which looks like a hole stays as it is.
func (f filling) text(text string) (string, error) {
	if !strings.Contains(text, holeStart) {
		return text, nil
	}
	var filled strings.Builder
	for {
		i := strings.Index(text, holeStart)
		if i < 0 {
			return filled.String() + text, nil
		}
		value, rest, ok := f.cut(text[i:])
		if !ok || filled.Len() > maxBytes {
			return "", errors.New("a string has an escape for U+E000\nMove that text into values.")
		}
		part, err := toText(value)
		if err != nil {
			return "", err
		}
		filled.WriteString(text[:i])
		filled.WriteString(part)
		text = rest
	}
}

func (f filling) path(path []segment) (filled []segment, err error) {
	filled = slices.Clone(path)
	for i := 0; i < len(path) && err == nil; i++ {
		filled[i].text, err = f.text(path[i].text)
	}
	return filled, err
}

func (f filling) value(node *yaml.Node) (_ any, err error) {
	switch node.Kind {
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i := 0; i < len(list) && err == nil; i++ {
			list[i], err = f.value(node.Content[i])
		}
		return list, err
	case yaml.MappingNode:
		return f.table(node)
	}
	if value, rest, ok := f.cut(node.Value); ok && rest == "" && node.Style == 0 {
		return plain(value), nil
	}
	switch node.ShortTag() {
	case "!!int", "!!float", "!!bool", "!!null":
		var value any
		err := node.Decode(&value)
		return plain(value), err
	}
	return f.text(node.Value)
}

func (f filling) table(node *yaml.Node) (Object, error) {
	table := make(Object, len(node.Content)/2)
	for pair := range slices.Chunk(node.Content, 2) {
		key, err := f.text(pair[0].Value)
		if err != nil {
			return nil, err
		}
		// Otherwise a key from the pod could displace one of the author's.
		if _, taken := table[key]; taken {
			return nil, fmt.Errorf("its value has the key %.60q twice", key)
		}
		if table[key], err = f.value(pair[1]); err != nil {
			return nil, err
		}
	}
	return table, nil
}
