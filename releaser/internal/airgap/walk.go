package airgap

import (
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway/slipway/releaser/internal/imageref"
)

// A mention is a well-formed reference in an object. One with neither tag nor
// digest is a repository with its host, whose tag is somewhere else.
type mention struct {
	imageref.Ref
	// certain says that the place is meant for an image.
	certain bool
}

// An editor returns the reference that is to replace a mention, if any.
type editor func(mention) (imageref.Ref, bool)

// editImages calls edit for each mention in o, and changes o as it says.
func editImages(o *unstructured.Unstructured, edit editor) {
	w := walker{edit: edit, isCRD: o.GetKind() == "CustomResourceDefinition"}
	for _, key := range slices.Sorted(maps.Keys(o.Object)) {
		if data, isTable := o.Object[key].(map[string]any); isTable && key == "data" && o.GetKind() == "Secret" {
			w.secretData(data)
		} else {
			o.Object[key] = w.value("", key, o.Object[key])
		}
	}
}

type walker struct {
	edit  editor
	isCRD bool
}

// value returns the edited value. Key and parent are the last two keys that lead to it; lists add none.
func (w walker) value(parent, key string, value any) any {
	switch value := value.(type) {
	case string:
		switch {
		case key == "image" && holdsContainers(parent):
			return w.container(value)
		case w.isCRD && (key == "description" || key == "example" || key == "pattern"):
			return value
		}
		return w.text(key, value)
	case []any:
		w.list(parent, key, value)
	case map[string]any:
		if !slices.Contains([]string{"labels", "matchLabels", "selector", "nodeSelector"}, key) {
			w.table(key, value)
		}
	}
	return value
}

func (w walker) table(key string, table map[string]any) {
	names := slices.Sorted(maps.Keys(table))
	var fields []field
	for _, name := range names {
		if text, isText := table[name].(string); isText && !holdsContainers(key) {
			fields = append(fields, field{name: name, value: text, set: func(text string) { table[name] = text }})
		}
	}
	w.parts(key, fields)
	for _, name := range names {
		meaning := name
		if variable, isText := table["name"].(string); isText && name == "value" {
			meaning = variable
		}
		table[name] = w.value(key, meaning, table[name])
	}
}

func (w walker) list(parent, key string, items []any) {
	var fields []field
	keys := slices.Repeat([]string{key}, len(items))
	for i, item := range items {
		switch item := item.(type) {
		case map[string]any: // a variable
			name, _ := item["name"].(string)
			if text, isText := item["value"].(string); isText {
				fields = append(fields, field{name: name, value: text, set: func(text string) { item["value"] = text }})
			}
		case string:
			before, _ := items[max(i-1, 0)].(string)
			if flag, text, joined := strings.Cut(item, "="); joined {
				fields = append(fields, field{name: flag, value: text, set: func(text string) { items[i] = flag + "=" + text }})
			} else if i > 0 && strings.HasPrefix(before, "-") && !strings.Contains(before, "=") {
				keys[i] = before
				fields = append(fields, field{name: before, value: item, set: func(text string) { items[i] = text }})
			}
		}
	}
	w.parts("", fields)
	for i := range items {
		items[i] = w.value(parent, keys[i], items[i])
	}
}

func (w walker) secretData(data map[string]any) {
	plain := map[string]any{}
	for key, value := range data {
		encoded, _ := value.(string)
		if decoded, err := base64.StdEncoding.DecodeString(encoded); err == nil && utf8.Valid(decoded) {
			plain[key] = string(decoded)
		}
	}
	before := maps.Clone(plain)
	w.table("data", plain)
	for key, value := range plain {
		if text, _ := value.(string); value != before[key] {
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
		}
	}
}

func (w walker) container(image string) string {
	ref := imageref.Split(image)
	if !ref.Valid() {
		return image
	}
	if !ref.HasTag && !ref.HasDigest {
		ref = imageref.Split(image + ":latest")
	}
	if to, ok := w.edit(mention{Ref: ref, certain: true}); ok {
		return to.Text
	}
	return image
}

var (
	// keyBefore matches the key, variable or flag at the end of a text, where its value is to follow.
	keyBefore = regexp.MustCompile(`(?:([\w.-]+)\\?["']?\s*[:=]|(--?[\w.-]+)\s)\s*\\?["']?$`)
	imageKey  = regexp.MustCompile(`(?i)images?[_.-]?(?:name|ref|reference|url)?$|^related_image_`)
	valueEnd  = regexp.MustCompile(`^\s*(?:$|\\?["']|[,}\]#])`)
	port      = regexp.MustCompile(`^\d+$`)
)

// text edits a string: a single value, a command line or a whole file.
func (w walker) text(key, text string) string {
	if !strings.ContainsAny(text, ":@/") {
		return text
	}
	var out strings.Builder
	for line := range strings.Lines(w.document(text)) {
		out.WriteString(w.templates(w.line(key, line)))
	}
	return out.String()
}

func (w walker) line(key, line string) string {
	if strings.HasPrefix(strings.TrimSpace(line), "#") {
		return line
	}
	var out strings.Builder
	done := 0
	for at, ref := range imageref.Words(line) {
		if !ref.HasTag && !ref.HasDigest && !ref.HasHost() || !ref.Valid() {
			continue
		}
		end := at + len(ref.Text)
		name, isValue := key, strings.TrimSpace(line) == ref.Text
		if match := keyBefore.FindStringSubmatch(line[max(at-100, 0):at]); match != nil {
			name, isValue = match[1]+match[2], true
		}
		m := mention{Ref: ref, certain: isValue && imageKey.MatchString(name)}
		switch {
		case !ref.HasTag && !ref.HasDigest && (!isValue || !valueEnd.MatchString(line[end:])):
			continue // a repository in a sentence
		case !m.certain && !ref.HasDigest && !strings.Contains(ref.Repository, "/") && port.MatchString(ref.Tag):
			continue // a host and a port
		}
		if to, ok := w.edit(m); ok {
			out.WriteString(line[done:at] + to.Text)
			done = end
		}
	}
	return out.String() + line[done:]
}

// beforeVariable matches a word up to the tag or digest that a template or a shell fills in.
var beforeVariable = regexp.MustCompile(`([\w.:/-]+)((?::[\w.-]*|@(?:sha256:)?)[{$%])`)

// templates edits the repository in texts such as ghcr.io/acme/proxy:{{ .Values.tag }}.
func (w walker) templates(line string) string {
	return beforeVariable.ReplaceAllStringFunc(line, func(found string) string {
		match := beforeVariable.FindStringSubmatch(found)
		if ref := imageref.Split(match[1]); ref.Valid() && ref.HasHost() && !ref.HasTag {
			if to, ok := w.edit(mention{Ref: ref}); ok {
				return to.Text + match[2]
			}
		}
		return found
	})
}

// holdsContainers reports whether key is that of a list of containers, in a pod's spec or in a custom resource.
func holdsContainers(key string) bool {
	return key == "containers" || strings.HasSuffix(key, "Containers")
}
