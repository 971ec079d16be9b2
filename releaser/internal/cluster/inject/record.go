package inject

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

// A record is a pod's two annotations: the configs that were applied, and a mark for each.
//
//	slipway.dev/injected:       core,tracing
//	slipway.dev/injected-marks: 5d1c09aa,-0b77e3f2;91c4d2e0
//
// Annotations get copied from pod to pod, so a name counts only if its mark holds.
// The seal, after the semicolon, is a hash of the pod and the configs. While it
// holds nothing is applied, not even a config that a later patch has made fit.
//
// Workloads that were injected offline keep records for good, so how a mark is computed never changes.
type record struct {
	// bare is the pod as it came, without the annotations.
	bare Object
	// before is its facts, once they were needed.
	before       facts
	surroundings hash
	entries      []entry
	// changed says that the annotations are no longer true.
	changed, sealed bool
}

type entry struct {
	config     string
	candidates []mark
}

// A mark is a fact that a patch brought about or, if gone is set, did away with.
type mark struct {
	fact hash
	gone bool
	// rank is lower the likelier it is that defaulting and other webhooks leave the fact alone.
	rank int
}

// The parts of a rank. Depth comes after these.
const (
	rankNoName   = 1 << (8 + iota) // names are never rewritten, as images and quantities are
	rankZero                       // false, 0 and "" are often dropped
	rankGone                       // an unrelated pod lacks it too
	rankMetadata                   // it gets copied along with the record
	rankOld                        // it was so before the patch
)

func (m mark) String() string {
	if m.gone {
		return "-" + m.fact.String()
	}
	return m.fact.String()
}

func openRecord(pod Object, surroundings hash) *record {
	r := &record{bare: pod, surroundings: surroundings}
	annotations, _ := dig(pod, "metadata", "annotations").(Object)
	names, hasNames := annotations[v1alpha1.AnnotationInjected].(string)
	text, hasMarks := annotations[v1alpha1.AnnotationInjectedMarks].(string)
	if !hasNames && !hasMarks {
		return r
	}
	annotations = maps.Clone(annotations)
	delete(annotations, v1alpha1.AnnotationInjected)
	delete(annotations, v1alpha1.AnnotationInjectedMarks)
	r.bare = withValue(pod, []string{"metadata", "annotations"}, annotations)
	r.before = factsOf(r.bare)

	text, seal, _ := strings.Cut(text, ";")
	configs, marks := strings.Split(names, ","), strings.Split(text, ",")
	for i := range min(len(configs), len(marks)) {
		digits, gone := strings.CutPrefix(marks[i], "-")
		fact, err := strconv.ParseUint(digits, 16, 32)
		if m := (mark{fact: hash(fact), gone: gone}); err == nil && r.before.hold(m) {
			r.entries = append(r.entries, entry{configs[i], []mark{m}})
		}
	}
	r.changed = len(r.entries) < len(configs)
	r.sealed = !r.changed && seal == r.seal(r.before, names)
	return r
}

func (r *record) seal(f facts, names string) string {
	return (f.sum() + r.surroundings).with(names).String()
}

func (r *record) has(config string) bool {
	return slices.ContainsFunc(r.entries, func(e entry) bool { return e.config == config })
}

func (r *record) add(config string, candidates []mark) {
	r.entries, r.changed = append(r.entries, entry{config, candidates}), true
}

// writeTo returns the patched pod with its record.
func (r *record) writeTo(pod Object) Object {
	if len(r.entries) == 0 {
		return pod
	}
	if r.before == nil {
		r.before = factsOf(r.bare)
	}
	after := factsOf(pod)
	var configs, marks []string
	var spare []mark
	for _, e := range r.entries {
		m, ok := r.best(e.candidates, after)
		if !ok { // later patches have overwritten all that this one did, so one of theirs stands in
			if spare == nil {
				spare = appendMarks(nil, nil, pod, false)
			}
			m, _ = r.best(spare, after)
		}
		configs, marks = append(configs, e.config), append(marks, m.String())
	}
	names := strings.Join(configs, ",")
	pod = withValue(pod, []string{"metadata", "annotations", v1alpha1.AnnotationInjected}, names)
	return withValue(pod, []string{"metadata", "annotations", v1alpha1.AnnotationInjectedMarks}, strings.Join(marks, ",")+";"+r.seal(after, names))
}

func (r *record) best(candidates []mark, after facts) (best mark, found bool) {
	for _, m := range candidates {
		if r.before.hold(m) {
			m.rank += rankOld
		}
		if after.hold(m) && (!found || cmp.Or(cmp.Compare(m.rank, best.rank), cmp.Compare(m.fact, best.fact)) < 0) {
			best, found = m, true
		}
	}
	return best, found
}

// facts hold a hash of each string, number and boolean in a value, with its
// path. In that path an item of a list goes by its name, since indexes shift.
type facts map[hash]bool

func factsOf(value any) facts {
	f := facts{}
	walk(place{hash: seed}, value, func(m mark) { f[m.fact] = true })
	return f
}

func (f facts) hold(m mark) bool { return f[m.fact] != m.gone }

func (f facts) sum() (sum hash) {
	for fact := range f {
		sum += fact
	}
	return sum
}

func hashOf(value any) hash { return factsOf(value).sum() }

// appendMarks adds the facts of a value that was put at, or taken from, steps.
func appendMarks(marks []mark, steps []step, value any, gone bool) []mark {
	at := place{hash: seed}
	for i, s := range steps {
		switch {
		case !s.inList:
			at = at.key(s.key)
		case i == len(steps)-1:
			at = at.item(nameOf(value))
		default:
			at = at.item(s.name)
		}
	}
	walk(at, value, func(m mark) {
		if m.gone = gone; gone {
			m.rank += rankGone
		}
		marks = append(marks, m)
	})
	return marks
}

// A place is a path in a pod.
type place struct {
	hash             hash
	depth            int
	isName, metadata bool
}

func (p place) key(key string) place {
	return place{p.hash.with("/").with(key), p.depth + 1, key == "name", p.metadata || p.depth == 0 && key == "metadata"}
}

func (p place) item(name string) place {
	return place{p.hash.with("[").with(name), p.depth + 1, false, p.metadata}
}

func walk(at place, value any, visit func(mark)) {
	switch value := value.(type) {
	case nil:
	case Object:
		for key, item := range value {
			walk(at.key(key), item, visit)
		}
	case []any:
		for _, item := range value {
			walk(at.item(nameOf(item)), item, visit)
		}
	default:
		text, _ := toText(value)
		m := mark{fact: at.hash.with("=").with(text), rank: at.depth}
		if !at.isName {
			m.rank += rankNoName
		}
		if text == "" || text == "0" || text == "false" {
			m.rank += rankZero
		}
		if at.metadata {
			m.rank += rankMetadata
		}
		visit(m)
	}
}

// A hash is 32-bit FNV-1a, as a value that a walk can branch from. It guards against accidents only.
type hash uint32

const seed hash = 2166136261

func (h hash) with(text string) hash {
	for i := range len(text) {
		h = (h ^ hash(text[i])) * 16777619
	}
	return h
}

func (h hash) String() string { return fmt.Sprintf("%08x", uint32(h)) }
