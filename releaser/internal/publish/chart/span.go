package chart

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The parser says where a node starts. This file finds where it ends. A mistake
// here cannot reach an archive, because every edit is parsed again and compared.

const blockStyles = yaml.LiteralStyle | yaml.FoldedStyle

// gap is the space and comments between two tokens.
const gap = `(?:\s|#[^\r\n]*)*`

var (
	leadingGap   = regexp.MustCompile(`^` + gap)
	nodeProperty = regexp.MustCompile(`^` + gap + `(&[\w-]+|![^\s,]*)`)
	doubleQuoted = regexp.MustCompile(`^(?s)"(?:[^"\\]|\\.)*"`)
	singleQuoted = regexp.MustCompile(`^'(?:[^']|'')*'`)
	blockHeader  = regexp.MustCompile(`^[|>][-+0-9]*`)
	keyColon     = regexp.MustCompile(`^` + gap + `:`)
	flowClose    = regexp.MustCompile(`^(?:\s|#[^\r\n]*|[,:])*[\]}]`)
	restOfLine   = regexp.MustCompile(`^[^\r\n]*`)
)

// A span is a range of offsets in a document's text.
type span struct{ start, end int }

// skip returns the offset after what pattern matches at the offset from.
func (d *document) skip(pattern *regexp.Regexp, from int) int {
	return from + len(pattern.FindString(d.text[from:]))
}

// offset returns where node starts, with its anchor and tag. Columns count characters.
func (d *document) offset(node *yaml.Node) int {
	if node.Line > len(d.lines) {
		return len(d.text)
	}
	at := d.lines[node.Line-1]
	for range node.Column - 1 {
		_, size := utf8.DecodeRuneInString(d.text[at:])
		at += size
	}
	return at
}

// properties returns the offset after a node's anchor and tag, and where the tag is.
func (d *document) properties(node *yaml.Node) (end int, tag span) {
	end = d.offset(node)
	for _, present := range []bool{node.Anchor != "", node.Style&yaml.TaggedStyle != 0} {
		if match := nodeProperty.FindStringSubmatchIndex(d.text[end:]); present && match != nil {
			if d.text[end+match[2]] == '!' {
				tag = span{end + match[2], end + match[3]}
			}
			end += match[3]
		}
	}
	return end, tag
}

// span returns the text of the node at p, without its anchor and tag. For a blank
// node that is the empty span where a value would go.
func (d *document) span(p place) span {
	start, _ := d.properties(p.node)
	if isBlank(p.node) {
		if p.key != nil && start == d.offset(p.node) {
			start = d.skip(keyColon, d.span(place{node: p.key}).end)
		}
		return span{start, start}
	}
	start = d.skip(leadingGap, start)
	return span{start, min(d.end(p, start), len(d.text))}
}

func (d *document) end(p place, start int) int {
	node := p.node
	switch {
	case node.Kind == yaml.AliasNode:
		return start + len("*"+node.Value)
	case node.Kind != yaml.ScalarNode:
		end := min(start+1, len(d.text))
		if last, ok := p.last(); ok {
			end = d.span(last).end
		}
		// The map in [a: b] has no braces of its own.
		if node.Style&yaml.FlowStyle != 0 && strings.IndexAny(d.text[start:], "[{") == 0 {
			return d.skip(flowClose, end)
		}
		return end
	case node.Style&yaml.DoubleQuotedStyle != 0:
		return d.skip(doubleQuoted, start)
	case node.Style&yaml.SingleQuotedStyle != 0:
		return d.skip(singleQuoted, start)
	case node.Style&blockStyles != 0:
		start = d.skip(restOfLine, start)
	}
	// Plain and block scalars have no escapes: their words stand in the text in order.
	for word := range strings.FieldsSeq(node.Value) {
		if i := strings.Index(d.text[start:], word); i >= 0 {
			start += i + len(word)
		}
	}
	return start
}

func (p place) last() (last place, ok bool) {
	for _, child := range p.children() {
		last, ok = child, true
	}
	return last, ok
}

// endsInBlockScalar reports whether a line added after p could become part of a value.
func (p place) endsInBlockScalar() bool {
	if last, ok := p.last(); ok {
		return last.endsInBlockScalar()
	}
	return p.node.Style&blockStyles != 0
}

// newline returns the document's line ending.
func (d *document) newline() string {
	if found := lineBreak.FindString(d.text); strings.HasPrefix(found, "\r") {
		return found
	}
	return "\n"
}
