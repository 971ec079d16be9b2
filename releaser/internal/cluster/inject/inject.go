// Package inject applies InjectorConfigs to pods. The webhook and slipway
// inject both use it, and it needs no cluster.
//
// A pod is plain JSON data here, so fields that this build does not know
// survive. That data is never changed in place: an operation copies the maps
// and lists on its path, so a patch that fails is dropped by forgetting its result.
//
// What a template prints is never parsed (see render.go), and a pod's record of
// what was applied is checked against the pod (see record.go).
package inject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

// The names by which the chart, the webhook and the install engine know each other.
const (
	// Name is that of each of the chart's objects.
	Name = "slipway-injector"
	// ReplicaSelector selects the injector's pods in its namespace.
	ReplicaSelector = "app.kubernetes.io/name=" + Name
	// AnnotationNamespace on the MutatingWebhookConfiguration names that namespace.
	AnnotationNamespace = "slipway.dev/injector-namespace"
	// LabelProbe on a pod or a config that is sent as a dry run has the injector refuse it with [ProbeAnswer].
	LabelProbe  = "slipway.dev/probe"
	ProbeAnswer = "the injector answers"
)

// An Object is a Kubernetes object as JSON decodes, with whole numbers as int64.
type Object = map[string]any

// A Request is a pod and its surroundings.
type Request struct {
	Pod, Namespace Object
	// Images holds, by Installation, what [Images] returns. One that does not exist is left out.
	Images map[string]Object
}

// Images returns an Installation's images as templates see them.
func Images(installation *v1alpha1.Installation) Object {
	images := Object{}
	for _, image := range installation.Status.Images {
		if len(image.Repositories) > 0 {
			images[image.Name] = image.Repositories[0] + "@" + image.Digest
		}
	}
	return images
}

// A Result is what became of a pod.
type Result struct {
	// Pod shares what is unchanged with the request's.
	Pod Object
	// Changed is false if Pod is the request's.
	Changed bool
	// Applied names the configs that were applied this time.
	Applied  []string
	Failures []Failure
}

// A Failure is a patch that was left out.
type Failure struct {
	Config string
	// Refuses says that the config wants no pod without its patch. Such a failure is the last.
	Refuses bool
	Err     error
}

func (f Failure) String() string { return "InjectorConfig " + f.Config + ": " + OneLine(f.Err) }

// OneLine returns an error as printable text of bounded length, as warnings and events must be.
func OneLine(err error) string {
	const limit = 600
	text := strings.ReplaceAll(strings.ReplaceAll(err.Error(), ".\n", "\n"), "\n", ". ")
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	return strings.ToValidUTF8(text, "")
}

// A Set is configs in the order in which they are applied. It is safe for concurrent use.
type Set []*Config

// NewSet orders configs by priority, then name.
func NewSet(configs []*Config) Set {
	return slices.SortedFunc(slices.Values(configs), func(a, b *Config) int {
		return cmp.Or(cmp.Compare(a.spec.Priority, b.spec.Priority), cmp.Compare(a.name, b.name))
	})
}

// Installations names those whose images the configs ask for.
func (s Set) Installations() (names []string) {
	for _, c := range s {
		if name := c.spec.Installation; name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// OptedIn reports whether the pods of a namespace may be patched.
func OptedIn(name string, namespaceLabels map[string]string) bool {
	return name != "kube-system" && namespaceLabels[v1alpha1.LabelInject] == v1alpha1.InjectEnabled
}

// IsInjector reports whether pod would be one of the injector's own, if it is in the injector's namespace.
func IsInjector(pod Object) bool { return dig(pod, "spec", "serviceAccountName") == Name }

// Apply patches a pod with each config that selects it and that it does not
// have yet. Given its own result, it changes nothing. Once ctx has ended, the remaining patches fail.
func (s Set) Apply(ctx context.Context, r Request) Result {
	result, namespaceLabels := Result{Pod: r.Pod}, labelsOf(r.Namespace)
	if name, _ := dig(r.Namespace, "metadata", "name").(string); !OptedIn(name, namespaceLabels) {
		return result
	}
	s = slices.DeleteFunc(slices.Clone(s), func(c *Config) bool { return !c.namespaces.Matches(namespaceLabels) })
	book := openRecord(r.Pod, s.digest(r))
	if book.sealed {
		return result
	}
	d := draft{pod: book.bare, room: maxGrowth}
	podLabels := labelsOf(d.pod)
	for _, c := range s {
		if !c.pods.Matches(podLabels) || book.has(c.name) {
			continue
		}
		next, err := c.patch(ctx, d, r)
		switch {
		case err != nil && c.spec.FailurePolicy == v1alpha1.PatchFailureFail:
			// There will be no pod, and the configs that build on this one would only fail after it.
			return Result{Pod: r.Pod, Failures: append(result.Failures, Failure{Config: c.name, Refuses: true, Err: err})}
		case err != nil:
			result.Failures = append(result.Failures, Failure{Config: c.name, Err: err})
		case next.edits > 0:
			book.add(c.name, next.marks)
			d, podLabels, result.Applied = draft{pod: next.pod, room: next.room}, labelsOf(next.pod), append(result.Applied, c.name)
		}
	}
	if book.changed {
		result.Pod, result.Changed = book.writeTo(d.pod), true
	}
	return result
}

// digest stands for all but the pod that decides what the configs do.
func (s Set) digest(r Request) hash {
	h := hashOf(dig(r.Namespace, "metadata", "labels")) + hashOf(dig(r.Namespace, "metadata", "annotations"))
	for _, c := range s {
		h += c.digest
	}
	for _, name := range s.Installations() {
		h += hashOf(r.Images[name])
	}
	return h
}

func (c *Config) patch(ctx context.Context, d draft, r Request) (draft, error) {
	if c.err != nil {
		return d, c.err
	}
	values, err := c.valuesFor(d.pod)
	if err != nil {
		return d, err
	}
	images := r.Images[c.spec.Installation]
	operations, err := c.template.render(ctx, Object{"Pod": d.pod, "Namespace": r.Namespace, "Values": values, "Images": images})
	if missing, ok := errors.AsType[*noValue](err); ok && len(images) == 0 && strings.Contains(missing.action, ".Images") {
		return d, c.explainNoImages(missing)
	}
	if err != nil {
		return d, err
	}
	return d.applyAll(ctx, operations)
}

func (c *Config) explainNoImages(missing *noValue) error {
	if c.spec.Installation == "" {
		return fmt.Errorf("%s has no value, since the config names no Installation\nSet spec.installation.", missing.action)
	}
	return fmt.Errorf("%s has no value, since Installation %s is missing or has no images\nProvide it, or give the template an image to fall back on with default.",
		missing.action, c.spec.Installation)
}

// dig returns what is at a path of keys, or nil.
func dig(value any, keys ...string) any {
	for _, key := range keys {
		table, _ := value.(Object)
		value = table[key]
	}
	return value
}

func labelsOf(o Object) labels.Set {
	found, _ := dig(o, "metadata", "labels").(Object)
	set := make(labels.Set, len(found))
	for key, value := range found {
		set[key], _ = value.(string)
	}
	return set
}
