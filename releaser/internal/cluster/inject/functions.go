package inject

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
)

// functions are Helm's of the same names, where Helm has them. They replace each
// built-in one that makes a string, so that all count against the bounds. None
// turns text into a list of maps or a map, and none reads the clock or the environment.
func (r *renderer) functions() template.FuncMap {
	same := func(s string) string { return s }
	return template.FuncMap{
		"default": orDefault, "required": required, "fail": func(message string) (any, error) { return required(message, nil) },
		"index": index, "named": named, "int": toInt, "list": r.list, "toJson": r.toJSON,
		"has": func(item any, list []any) bool {
			return slices.ContainsFunc(list, func(other any) bool { return equal(item, other) })
		},
		"hasKey": func(table Object, key string) bool { _, ok := table[key]; return ok },

		"quote": r.mapText(same), "toString": r.mapText(same), "trim": r.mapText(strings.TrimSpace),
		"lower": r.mapText(strings.ToLower), "upper": r.mapText(strings.ToUpper),
		"html": r.mapText(template.HTMLEscapeString), "js": r.mapText(template.JSEscapeString),
		"urlquery":   r.mapText(func(s string) string { return template.URLQueryEscaper(s) }),
		"contains":   onText(strings.Contains),
		"hasPrefix":  onText(strings.HasPrefix),
		"hasSuffix":  onText(strings.HasSuffix),
		"trimPrefix": onText(strings.TrimPrefix),
		"trimSuffix": onText(strings.TrimSuffix),
		"replace":    r.replace, "splitList": r.splitList, "join": r.join, "printf": r.printf,
		"print":   func(values ...any) (string, error) { return r.print(fmt.Sprint, values) },
		"println": func(values ...any) (string, error) { return r.print(fmt.Sprintln, values) },
	}
}

// An asJSON is what toJson returns: text inside a string, and elsewhere the value itself.
type asJSON struct {
	value any
	text  string
}

func (j asJSON) String() string { return j.text }

func (r *renderer) toJSON(value any) (asJSON, error) {
	if inner, ok := value.(asJSON); ok {
		value = inner.text
	}
	text, err := json.Marshal(value)
	if err != nil {
		return asJSON{}, err
	}
	return asJSON{value, string(text)}, r.spend(len(text))
}

func isScalar(value any) bool {
	switch value.(type) {
	case string, bool, int, int64, float64:
		return true
	}
	return false
}

func toText(value any) (string, error) {
	switch value := value.(type) {
	case string:
		return value, nil
	case asJSON:
		return value.text, nil
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), nil
	case nil:
		return "", errors.New("a value is missing\nGive it one with default.")
	}
	if !isScalar(value) {
		return "", errors.New("a list or a map is used as text\nLet its action stand alone and without quotes, or use toJson or join.")
	}
	return fmt.Sprint(value), nil
}

func (r *renderer) mapText(change func(string) string) func(any) (string, error) {
	return func(value any) (string, error) {
		text, err := toText(value)
		if err != nil {
			return "", err
		}
		text = change(text)
		return text, r.spend(len(text))
	}
}

// onText puts the subject last, where a pipeline delivers it. A missing subject is empty.
func onText[T any](f func(subject, part string) T) func(string, any) (T, error) {
	return func(part string, subject any) (T, error) {
		if subject == nil {
			subject = ""
		}
		text, err := toText(subject)
		return f(text, part), err
	}
}

func orDefault(fallback, value any) any {
	if truth, _ := template.IsTrue(value); truth {
		return value
	}
	return fallback
}

func required(message string, value any) (any, error) {
	if value == nil || value == "" {
		return nil, errors.New(message)
	}
	return value, nil
}

// index gives no value, rather than an error, where a map or a list is absent or too short.
func index(value any, keys ...any) (any, error) {
	for _, key := range keys {
		if name, ok := key.(string); ok {
			value = dig(value, name)
			continue
		}
		i, err := toInt(key)
		if err != nil {
			return nil, err
		}
		list, _ := value.([]any)
		if value = nil; i >= 0 && i < int64(len(list)) {
			value = list[i]
		}
	}
	return value, nil
}

// named returns the item of a list that has a name, such as a container.
func named(name string, list []any) Object {
	for _, item := range list {
		if dig(item, "name") == name {
			return item.(Object)
		}
	}
	return nil
}

func toInt(value any) (int64, error) {
	text, err := toText(value)
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%.60q is not a whole number", text)
	}
	return n, nil
}

func (r *renderer) list(items ...any) ([]any, error) {
	for i, item := range items {
		items[i] = plain(item)
	}
	return append([]any{}, items...), r.spend(size(items))
}

func (r *renderer) replace(old, with string, subject any) (string, error) {
	text, err := toText(subject)
	if err == nil {
		err = r.spend(len(text) + min(strings.Count(text, old), maxBytes)*len(with))
	}
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(text, old, with), nil
}

func (r *renderer) splitList(separator string, subject any) (list []any, err error) {
	text, err := toText(subject)
	if err == nil {
		err = r.spend(len(text) + 16*strings.Count(text, separator))
	}
	if err != nil {
		return nil, err
	}
	for part := range strings.SplitSeq(text, separator) {
		list = append(list, part)
	}
	return list, nil
}

func (r *renderer) join(separator string, list []any) (_ string, err error) {
	texts := make([]string, len(list))
	for i, item := range list {
		if texts[i], err = toText(item); err == nil {
			err = r.spend(len(texts[i]) + len(separator))
		}
		if err != nil {
			return "", err
		}
	}
	return strings.Join(texts, separator), nil
}

func (r *renderer) print(format func(...any) string, values []any) (string, error) {
	for _, value := range values {
		text, err := toText(value)
		if err == nil {
			err = r.spend(len(text))
		}
		if err != nil {
			return "", err
		}
	}
	return format(values...), nil
}

// plainFormat has no verb that pads without limit or prints an argument twice.
var plainFormat = regexp.MustCompile(`^(?:[^%]|%[-+# 0]*\d{0,2}(?:\.\d{0,2})?[a-zA-Z%])*$`)

func (r *renderer) printf(format string, values ...any) (string, error) {
	if !plainFormat.MatchString(format) {
		return "", errors.New("the format has a width above 99, a * or an argument index")
	}
	text, err := r.print(func(values ...any) string { return fmt.Sprintf(format, values...) }, values)
	if err != nil {
		return "", err
	}
	return text, r.spend(len(text))
}

// plain returns a template's value as JSON would decode it.
func plain(value any) any {
	switch value := value.(type) {
	case asJSON:
		return plain(value.value)
	case int:
		return int64(value)
	case float64:
		if whole := int64(value); float64(whole) == value {
			return whole
		}
	}
	return value
}

func equal(a, b any) bool { return reflect.DeepEqual(plain(a), plain(b)) }
