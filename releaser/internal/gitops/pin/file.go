package pin

import (
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A File is a YAML file of any number of documents, with what is needed to write it back as it was saved.
type File struct {
	// Name is the path from the repository's root, with slashes.
	Name string

	encoding  encoding.Encoding
	text      string
	documents []*yaml.Node
}

// Parse reads UTF-8, or UTF-16 that has a byte order mark.
func Parse(name string, data []byte) (*File, error) {
	plain, err := textfile.Decode(name, data)
	if err != nil {
		return nil, err
	}
	f := &File{Name: name, encoding: encodingOf(data)}
	if f.text, err = f.encoding.NewDecoder().String(string(data)); err == nil {
		f.documents, err = parseDocuments(f.text)
	}
	if back, _ := f.encoding.NewEncoder().String(f.text); err == nil && back != string(data) {
		return nil, fault.Invalid("%s: broken UTF-16\nSave the file as UTF-8.", name)
	}
	for _, scalar := range flatten(f.documents) {
		err = cmp.Or(err, textfile.CheckYAMLKey(scalar.Value))
	}
	if err != nil {
		return nil, fault.Invalid("%s: %s\n%s", name, strings.TrimPrefix(err.Error(), "yaml: "), textfile.YAMLFix(plain, err, "Correct the YAML."))
	}
	return f, nil
}

func encodingOf(data []byte) encoding.Encoding {
	switch {
	case len(textfile.TrimBOM(data)) < len(data):
		return unicode.UTF8BOM
	case !textfile.IsUTF16(data):
		return encoding.Nop
	case data[0] == 0xff:
		return unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM)
	}
	return unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM)
}

func parseDocuments(text string) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, doc.Content...)
	}
}

func (f *File) roots() (roots []node) {
	for _, doc := range f.documents {
		roots = append(roots, node{doc, f})
	}
	return roots
}

// flatten lists the nodes in the order of the text. It does not follow aliases.
func flatten(nodes []*yaml.Node) (all []*yaml.Node) {
	for _, n := range nodes {
		all = append(append(all, n), flatten(n.Content)...)
	}
	return all
}

// An Edit gives a field another text.
type Edit struct {
	Field
	New string
}

// harmless matches text that needs no escape in any style of scalar.
var harmless = regexp.MustCompile(`^[\w=][\w.:%+/=-]*$`)

// Apply returns the new content of each file that the edits change, by its name.
func Apply(edits []Edit) (map[string][]byte, error) {
	// From the end of each file to its start, so that no edit moves the place of a later one.
	edits = slices.SortedStableFunc(slices.Values(edits), func(a, b Edit) int {
		return cmp.Or(cmp.Compare(a.scalar.file.Name, b.scalar.file.Name),
			cmp.Compare(b.scalar.Line, a.scalar.Line), cmp.Compare(b.scalar.Column, a.scalar.Column), cmp.Compare(b.offset, a.offset))
	})
	texts, values := map[*File]string{}, map[*yaml.Node]string{}
	for i, e := range edits {
		file, scalar := e.scalar.file, e.scalar.Node
		switch repeated := i > 0 && e.Is(edits[i-1].Field); {
		case repeated && e.New != edits[i-1].New:
			return nil, fault.Refused("%s:%d: this value would have to be both %s and %s\nGive each alias of it a value of its own.",
				file.Name, scalar.Line, e.New, edits[i-1].New)
		case repeated || e.New == e.Text:
			continue
		case !harmless.MatchString(e.New):
			return nil, fault.Refused("%s:%d: %.80q is no version or digest\nTell the project's maintainers.", file.Name, scalar.Line, e.New)
		}
		old := cmp.Or(values[scalar], scalar.Value)
		values[scalar] = old[:e.offset] + e.New + old[e.offset+len(e.Text):]
		text, ok := file.replace(cmp.Or(texts[file], file.text), scalar, old, values)
		if !ok {
			return nil, fault.Invalid("%s:%d: this value cannot be changed on its own\nWrite it on one line, with no escapes.", file.Name, scalar.Line)
		}
		texts[file] = text
	}
	changed := map[string][]byte{}
	for file, text := range texts {
		data, err := file.encoding.NewEncoder().Bytes([]byte(text))
		if err != nil {
			return nil, err
		}
		changed[file.Name] = data
	}
	return changed, nil
}

// replace writes a scalar's new value. An anchor or a comment before it may hold the old text
// too, so the parser decides which occurrence it is, and whether the value now needs quotes.
func (f *File) replace(text string, scalar *yaml.Node, old string, values map[*yaml.Node]string) (string, bool) {
	const occurrences = 4
	at := offsetOf(text, scalar)
	for range occurrences {
		i := strings.Index(text[at:], old)
		if i < 0 {
			break
		}
		for _, spelled := range []string{values[scalar], strconv.Quote(values[scalar])} {
			if edited := text[:at+i] + spelled + text[at+i+len(old):]; f.readsAs(edited, values) {
				return edited, true
			}
		}
		at += i + len(old)
	}
	return "", false
}

// readsAs reports whether text is the file with these strings in place, and no other change.
func (f *File) readsAs(text string, values map[*yaml.Node]string) bool {
	documents, err := parseDocuments(text)
	return err == nil && slices.EqualFunc(flatten(f.documents), flatten(documents), func(was, is *yaml.Node) bool {
		if value, edited := values[was]; edited {
			return is.Value == value && is.ShortTag() == "!!str" && is.Anchor == was.Anchor
		}
		return is.Kind == was.Kind && is.Value == was.Value
	})
}

// yamlLine matches a line as the parser counts them.
var yamlLine = regexp.MustCompile(`.*?(?:\r\n|[\r\n\x{85}\x{2028}\x{2029}])`)

func offsetOf(text string, n *yaml.Node) (at int) {
	for _, line := range yamlLine.FindAllStringIndex(text, n.Line-1) {
		at = line[1]
	}
	for column := 1; column < n.Column; column++ {
		_, size := utf8.DecodeRuneInString(text[at:])
		at += size
	}
	return at
}
