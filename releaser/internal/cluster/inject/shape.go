package inject

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// checkType refuses a value that does not fit its place in a pod. The API server would
// refuse the whole pod over a number in the place of a string, whatever the failurePolicy.
func checkType(steps []step, value any) error {
	if podShape().at(steps).surelyFits(value) {
		return nil
	}
	return decodeAt(steps, value)
}

// decodeAt decodes a pod that holds nothing but value, as the API server would.
func decodeAt(steps []step, value any) error {
	for _, s := range slices.Backward(steps) {
		if s.inList {
			value = []any{value}
		} else {
			value = Object{s.key: value}
		}
	}
	text, err := json.Marshal(value)
	if err == nil {
		err = kjson.Unmarshal(spoilExponents(text), new(corev1.Pod))
	}
	if err != nil {
		return fmt.Errorf("the value does not fit a pod: %s\nPut quotes around an action for a string; for a number, use none, and int.", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// spoilExponents makes a quantity such as 1e-2000000000 invalid, since parsing it takes hours. A string stays a string.
func spoilExponents(text []byte) []byte { return hugeExponent.ReplaceAll(text, []byte("${0}x")) }

var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{4,}`)

// A shape is what JSON may hold at a place in a pod. It spares most values the decoding.
// It is nil where only decoding can tell: in an unknown field, or a type that reads its own JSON.
type shape struct {
	kind   reflect.Kind
	item   *shape // of a list or a map
	fields map[string]*shape
}

var podShape = sync.OnceValue(func() *shape { return shapeOf(reflect.TypeFor[corev1.Pod]()) })

func shapeOf(t reflect.Type) *shape {
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return nil
	}
	s := &shape{kind: t.Kind(), fields: map[string]*shape{}}
	switch s.kind {
	case reflect.Pointer:
		return shapeOf(t.Elem())
	case reflect.Slice, reflect.Map:
		s.item = shapeOf(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if inner := shapeOf(field.Type); name != "" {
				s.fields[name] = inner
			} else if inner != nil { // it is inlined
				maps.Copy(s.fields, inner.fields)
			}
		}
	}
	return s
}

func (s *shape) below(key string, inList bool) *shape {
	switch {
	case s == nil || inList != (s.kind == reflect.Slice):
		return nil
	case s.kind == reflect.Struct:
		return s.fields[key]
	}
	return s.item
}

func (s *shape) at(steps []step) *shape {
	for _, step := range steps {
		s = s.below(step.key, step.inList)
	}
	return s
}

func (s *shape) surelyFits(value any) bool {
	if s == nil {
		return false
	}
	switch value := value.(type) {
	case string:
		return s.kind == reflect.String
	case bool:
		return s.kind == reflect.Bool
	case int64:
		return s.kind == reflect.Int64 || s.kind == reflect.Int32 && int64(int32(value)) == value
	case []any:
		return s.kind == reflect.Slice && !slices.ContainsFunc(value, func(item any) bool { return !s.item.surelyFits(item) })
	case Object:
		for key, item := range value {
			if !s.below(key, false).surelyFits(item) {
				return false
			}
		}
		return s.kind == reflect.Struct || s.kind == reflect.Map
	}
	return false
}
