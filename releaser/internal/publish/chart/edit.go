package chart

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	helmyaml "sigs.k8s.io/yaml"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// A setting is one value to write into a document.
type setting struct {
	path    keyPath
	text    string
	literal bool // text is a number, a boolean or null; else it is a string
}

// A splice puts text in the place of a span.
type splice struct {
	span
	text string
}

// set writes settings, adding the keys that are missing. It succeeds only if Helm
// then reads the old data with these values changed and no others.
func (d *document) set(settings []setting) (*document, error) {
	want, err := d.data()
	if err != nil {
		return nil, err
	}
	for _, s := range settings {
		if _, err := s.assign(want, 0); err != nil {
			return nil, fault.Invalid("%s: cannot set %s: %w", d.name, s.path, err)
		}
	}
	edited := d
	for _, s := range settings {
		if edited, err = edited.apply(edited.splices(s)); err != nil {
			return nil, d.uneditable(s.path)
		}
	}
	return edited, d.verify(edited, want)
}

// apply makes splices, which must be in order, and parses the result.
func (d *document) apply(splices []splice) (*document, error) {
	var text strings.Builder
	done := 0
	for _, s := range splices {
		text.WriteString(d.text[done:max(done, s.start)])
		text.WriteString(s.text)
		done = max(done, s.end)
	}
	text.WriteString(d.text[done:])
	edited := document{bom: d.bom, text: text.String()}
	return parseDocument(d.name, edited.bytes())
}

// splices returns the changes of text that write s. A value that lies behind an
// alias or a merge key has no text of its own, so it gets none.
func (d *document) splices(s setting) []splice {
	at, rest := d.descend(s.path)
	switch {
	case at.node == nil:
		return []splice{d.firstKey(rest, s)}
	case len(rest) == 0:
		return d.overwrite(at, s.spell(at.node.Style, at.flow), !s.literal)
	case at.node.Kind == yaml.MappingNode:
		return []splice{d.addKey(at, rest, s)}
	case at.node.ShortTag() == "!!null":
		return d.overwrite(at, "{"+s.flowEntry(rest)+"}", false)
	}
	return nil
}

// overwrite puts text in the place of the scalar or alias at p. An anchor stays,
// and so does a tag that fits the new value.
func (d *document) overwrite(p place, text string, isString bool) []splice {
	var splices []splice
	if _, tag := d.properties(p.node); !isString || p.node.Tag != "!!str" {
		splices = append(splices, splice{span: tag})
	}
	old := d.span(p)
	switch {
	case isBlank(p.node):
		text = " " + text
	case p.node.Style&blockStyles != 0:
		header := d.skip(blockHeader, old.start)
		text += d.text[header:d.skip(restOfLine, header)] // its comment
	}
	return append(splices, splice{old, text})
}

// addKey adds the keys of path to the map at p. They go last, where they part no
// comment from its key and override what a merge key brings.
func (d *document) addKey(p place, path keyPath, s setting) splice {
	last, ok := p.last()
	switch {
	case !ok:
		return insert(d.span(p).start+1, s.flowEntry(path))
	case last.flow:
		return insert(d.span(last).end, ", "+s.flowEntry(path))
	}
	indent := strings.Repeat(" ", last.key.Column-1)
	entry := s.blockEntry(path, d.newline()+indent)
	if last.endsInBlockScalar() {
		return insert(d.offset(last.key), entry+d.newline()+indent)
	}
	return insert(d.skip(restOfLine, d.span(last).end), d.newline()+indent+entry)
}

// firstKey adds the keys of path to a document that has only comments.
func (d *document) firstKey(path keyPath, s setting) splice {
	entry := s.blockEntry(path, d.newline()) + d.newline()
	if d.lines[len(d.lines)-1] < len(d.text) {
		entry = d.newline() + entry
	}
	return insert(len(d.text), entry)
}

func insert(at int, text string) splice { return splice{span{at, at}, text} }

func (s setting) flowEntry(path keyPath) string {
	name := spell(path[0].key, 0, true)
	if len(path) == 1 {
		return name + ": " + s.spell(0, true)
	}
	return name + ": {" + s.flowEntry(path[1:]) + "}"
}

// blockEntry spells path and the value. Margin is a line break and the first key's indent.
func (s setting) blockEntry(path keyPath, margin string) string {
	name := spell(path[0].key, 0, false)
	if len(path) == 1 {
		return name + ": " + s.spell(0, false)
	}
	return name + ":" + margin + "  " + s.blockEntry(path[1:], margin+"  ")
}

func (s setting) spell(style yaml.Style, flow bool) string {
	if s.literal {
		return cmp.Or(s.text, "null")
	}
	return spell(s.text, style, flow)
}

// harmless matches text, such as an image reference, that needs no escape in any style.
var harmless = regexp.MustCompile(`^[\w/]([\w./@:+-]*[\w/])?$`)

// spell writes a string in the given style if that can hold it, else in double quotes.
func spell(text string, style yaml.Style, flow bool) string {
	style &^= yaml.TaggedStyle
	switch {
	case style == yaml.SingleQuotedStyle && !slices.ContainsFunc([]rune(text), func(r rune) bool { return !strconv.IsPrint(r) }):
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	case style == 0 && harmless.MatchString(text) && (!flow || !strings.Contains(text, ":")) && readsAsString(text):
		return text
	}
	return strconv.Quote(text) // YAML has all of Go's escapes
}

// readsAsString reports whether unquoted text is a string in YAML 1.1 and 1.2 alike.
func readsAsString(text string) bool {
	var older, newer any
	return helmyaml.Unmarshal([]byte(text), &older) == nil && older == text &&
		yaml.Unmarshal([]byte(text), &newer) == nil && newer == text
}
