package inject

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

// A Config is an InjectorConfig that is ready to be applied.
type Config struct {
	name             string
	spec             v1alpha1.InjectorConfigSpec
	digest           hash
	pods, namespaces labels.Selector
	values           Object
	overrides        []override
	template         *patchTemplate
	err              error
}

// An override is a value that a pod may set.
type override struct {
	annotation string
	path       []string
}

// Compile prepares a config. One that is invalid is returned too, with
// [Config.Err] set: it fails on each pod that it selects, so that its failurePolicy holds.
func Compile(source *v1alpha1.InjectorConfig) *Config {
	c := &Config{name: source.Name, spec: *source.Spec.DeepCopy()}
	text, _ := json.Marshal(c.spec) // it fails only on values that are not JSON, which readValues reports
	c.digest = seed.with(c.name).with(string(text))
	var podsErr, namespacesErr, policyErr, templateErr error
	c.pods, podsErr = selector("selector", c.spec.Selector)
	c.namespaces, namespacesErr = selector("namespaceSelector", c.spec.NamespaceSelector)
	if policy := c.spec.FailurePolicy; policy != "" && policy != v1alpha1.PatchFailureIgnore && policy != v1alpha1.PatchFailureFail {
		policyErr = fmt.Errorf("failurePolicy is %.40q\nUse Ignore or Fail.", policy)
	}
	c.template, templateErr = parseTemplate(c.spec.JSONPatch)
	c.err = errors.Join(podsErr, namespacesErr, policyErr, c.readValues(), templateErr)
	return c
}

// Err returns all that is wrong with the config, as far as that shows without a pod.
func (c *Config) Err() error { return c.err }

func selector(field string, s *metav1.LabelSelector) (labels.Selector, error) {
	if s == nil {
		return labels.Everything(), nil
	}
	parsed, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		return labels.Nothing(), fmt.Errorf("%s: %w\nWrite it as a Deployment's selector is written.", field, err)
	}
	return parsed, nil
}

func (c *Config) readValues() error {
	if raw := c.spec.Values; raw != nil && len(raw.Raw) > 0 && kjson.Unmarshal(raw.Raw, &c.values) != nil {
		return errors.New("values is not a map\nWrite it as names and their values.")
	}
	// Trying each override shows those that collide with the values, or with each other.
	tried := c.values
	for _, name := range slices.Sorted(maps.Keys(c.spec.Overrides)) {
		o := override{c.spec.Overrides[name], strings.Split(name, ".")}
		if len(validation.IsQualifiedName(strings.ToLower(o.annotation))) > 0 {
			return fmt.Errorf("overrides: %.100q is not the name of an annotation\nWrite the value's path, then the annotation: `logLevel: example.org/log-level`.", o.annotation)
		}
		if !settable(tried, o.path) {
			return fmt.Errorf("overrides: %.100q is not the path of a string, number or boolean in values\nAn annotation is text, and cannot stand for a list or a map.", name)
		}
		tried, c.overrides = withValue(tried, o.path, ""), append(c.overrides, o)
	}
	return nil
}

func settable(value any, path []string) bool {
	if len(path) == 0 {
		return value == nil || isScalar(value)
	}
	table, ok := value.(Object)
	return path[0] != "" && (ok || value == nil) && settable(table[path[0]], path[1:])
}

// withValue returns table with value at path, and leaves table as it is.
func withValue(table Object, path []string, value any) Object {
	if len(path) > 1 {
		inner, _ := table[path[0]].(Object)
		value = withValue(inner, path[1:], value)
	}
	changed := make(Object, len(table)+1)
	maps.Copy(changed, table)
	changed[path[0]] = value
	return changed
}

func (c *Config) valuesFor(pod Object) (Object, error) {
	values := c.values
	for _, o := range c.overrides {
		text, ok := dig(pod, "metadata", "annotations", o.annotation).(string)
		if !ok {
			continue
		}
		value, kind := readLike(dig(c.values, o.path...), text)
		if value == nil {
			return nil, fmt.Errorf("the pod's annotation %s is %.60q\nSet it to %s.", o.annotation, text, kind)
		}
		values = withValue(values, o.path, value)
	}
	return values, nil
}

// readLike reads text as a value of the model's kind. If it is none, the value is nil.
func readLike(model any, text string) (value any, kind string) {
	switch model.(type) {
	case bool:
		if b, err := strconv.ParseBool(strings.TrimSpace(text)); err == nil {
			return b, ""
		}
		return nil, "true or false"
	case int64, float64:
		// JSON does not tell 1.0 from 1, so a whole default must allow a fraction.
		if n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil {
			return n, ""
		}
		if n, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && !math.IsNaN(n) && !math.IsInf(n, 0) {
			return n, ""
		}
		return nil, "a number"
	}
	return text, ""
}
