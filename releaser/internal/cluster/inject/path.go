package inject

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const maxDepth = 32

// A segment is a part of a JSON pointer. What kind it is follows from the
// author's text, before its holes are filled.
type segment struct {
	text string
	// field is set in a segment such as name=proxy, which selects an item of a list. Then text follows the sign.
	field string
	// startsList marks - and 0, which show that an absent parent is a list.
	startsList bool
}

func (s segment) key() string {
	if s.field != "" {
		return s.field + "=" + s.text
	}
	return s.text
}

func parsePath(key, text string) ([]segment, error) {
	if !strings.HasPrefix(text, "/") || strings.Count(text, "/") > maxDepth {
		return nil, fmt.Errorf("%s is %.100q\nWrite out a path such as /spec/containers/{{ $i }}/env/-; an action fills at most one segment of it.", key, shown(text))
	}
	var path []segment
	for part := range strings.SplitSeq(text[1:], "/") {
		s := segment{text: strings.ReplaceAll(strings.ReplaceAll(part, "~1", "/"), "~0", "~"), startsList: part == "-" || part == "0"}
		if field, value, ok := strings.Cut(s.text, "="); ok && field != "" && !strings.Contains(field, holeStart) {
			s.field, s.text = field, value
		}
		path = append(path, s)
	}
	return path, nil
}

func formatPath(path []segment) string {
	var text strings.Builder
	for _, s := range path {
		fmt.Fprintf(&text, "/%.80s", strings.ReplaceAll(strings.ReplaceAll(s.key(), "~", "~0"), "/", "~1"))
	}
	return text.String()
}

// A step is a segment that has been found in a pod: a map's key, or a list's index.
type step struct {
	key    string
	index  int
	inList bool
	// name is that of the list's item, if it has one.
	name string
}

// locate follows a path, and returns what is at its end. When adding, the end
// need not exist, and neither need the maps and lists that lead to it.
func locate(node any, path []segment, adding bool) (steps []step, found any, err error) {
	steps = make([]step, len(path))
	for i, s := range path {
		last, exists := i == len(path)-1, false
		if node == nil && adding && s.field == "" {
			if node = (Object{}); s.startsList {
				node = []any{}
			}
		}
		switch parent := node.(type) {
		case Object:
			steps[i].key = s.key()
			node, exists = parent[s.key()]
			exists = exists || adding
		case []any:
			n := s.indexIn(parent)
			if node, exists = nil, n >= 0 && n < len(parent); exists {
				node = parent[n]
			}
			steps[i] = step{index: n, inList: true, name: nameOf(node)}
			exists = exists || adding && last && n == len(parent)
		}
		if !exists {
			return nil, nil, fmt.Errorf("the pod has no %s", formatPath(path[:i+1]))
		}
	}
	return steps, node, nil
}

// indexIn returns -1 if the segment names no place in list.
func (s segment) indexIn(list []any) int {
	switch {
	case s.field != "":
		return slices.IndexFunc(list, func(item any) bool {
			value := dig(item, s.field)
			if !isScalar(value) {
				return false
			}
			text, _ := toText(value)
			return text == s.text
		})
	case s.text == "-":
		return len(list)
	}
	if n, err := strconv.Atoi(s.text); err == nil && n >= 0 && strconv.Itoa(n) == s.text {
		return n
	}
	return -1
}

func nameOf(item any) string {
	name, _ := dig(item, "name").(string)
	return name
}

// An edit is what happens at the end of a path.
type edit int

const (
	insert edit = iota
	overwrite
	erase
)

// edited returns node after an edit at steps, which were located in it. It leaves node as it is.
func edited(node any, steps []step, e edit, value any) any {
	s, last := steps[0], len(steps) == 1
	if s.inList {
		list, _ := node.([]any)
		switch {
		case !last:
			value = edited(list[s.index], steps[1:], e, value)
		case e == insert:
			return slices.Concat(list[:s.index], []any{value}, list[s.index:])
		case e == erase:
			return slices.Delete(slices.Clone(list), s.index, s.index+1)
		}
		list = slices.Clone(list)
		list[s.index] = value
		return list
	}
	table, _ := node.(Object)
	if table = maps.Clone(table); table == nil {
		table = Object{}
	}
	switch {
	case !last:
		table[s.key] = edited(table[s.key], steps[1:], e, value)
	case e == erase:
		delete(table, s.key)
	default:
		table[s.key] = value
	}
	return table
}
