package chart

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// A step leads to a key of a map, or to an item of a list.
type step struct {
	key    string
	index  int
	inList bool
}

func key(name string) step { return step{key: name} }
func index(i int) step     { return step{index: i, inList: true} }

// A keyPath leads from the root of a document to one value.
type keyPath []step

var (
	pathSegment = regexp.MustCompile(`^(?s)((?:[^.\[\\]|\\.)+)((?:\[[0-9]{1,6}\])*)(\.|$)`)
	pathEscape  = regexp.MustCompile(`(?s)\\(.)`)
	pathSpecial = regexp.MustCompile(`[.\[\\]`)
)

// parseKeyPath reads a path as `helm --set` spells it: a.b[0].c, with a backslash
// before a dot or a bracket that is part of a key.
func parseKeyPath(text string) (keyPath, error) {
	var path keyPath
	for rest := text; len(path) <= MaxNesting; {
		match := pathSegment.FindStringSubmatch(rest)
		if match == nil {
			break
		}
		path = append(path, key(pathEscape.ReplaceAllString(match[1], "$1")))
		for digits := range strings.FieldsFuncSeq(match[2], func(r rune) bool { return r == '[' || r == ']' }) {
			i, _ := strconv.Atoi(digits) // the pattern admits six digits at most
			path = append(path, index(i))
		}
		if match[3] == "" {
			return path, nil
		}
		rest = rest[len(match[0]):]
	}
	return nil, fault.Invalid("%q is not the path of a value\n"+`Write it as image.tag, sidecars[0].image or podAnnotations.example\.org/team.`, text)
}

func (p keyPath) String() string {
	var text strings.Builder
	for i, s := range p {
		if s.inList {
			text.WriteString("[" + strconv.Itoa(s.index) + "]")
			continue
		}
		if i > 0 {
			text.WriteByte('.')
		}
		text.WriteString(pathSpecial.ReplaceAllString(s.key, `\$0`))
	}
	return text.String()
}

// with returns a longer path that shares no memory with p.
func (p keyPath) with(s step) keyPath { return append(p[:len(p):len(p)], s) }
