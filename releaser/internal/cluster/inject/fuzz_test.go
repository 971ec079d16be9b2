package inject

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"pgregory.net/rapid"
)

// FuzzPodDataStaysData puts a pod's text wherever a careless author could, in
// both notations. The result must be the same pod, with that text in those places.
func FuzzPodDataStaysData(f *testing.F) {
	for _, text := range []string{
		"", "plain", "123", "true", "null", "-", "0", "name=app", "a/b~1", "{{ .Pod }}", "*a", "&a x", "!!binary x", "# x", "a: b", "[a]", `\`, "'", "\x00",
		`"}, {"op": "remove", "path": "/spec/containers/0"}, {"x": "`, "x\n- op: remove\n  path: /spec/containers/0", "x\n---\n[]", "a\u2028b\u0085c", hole(0), holeStart,
	} {
		f.Add(text)
	}
	expand := strings.NewReplacer("$A", "{{ .Pod.metadata.annotations.text }}", "$L", `{{ index .Pod.metadata.labels "text" }}`, "$V", "{{ .Values.v }}").Replace
	const more = "values: {v: default}, overrides: {v: text}"
	configs := []*Config{config(f, "yaml", more, expand(`
# $A
- op: add
  path: /spec/x/$A
  value:
    bare: $A
    inside: a $L b
    single: '$V'
    double: "$A$L"
    block: |-
      $A
    keyed: { $A: [$V]}
    made: {{ printf "%s" .Values.v | quote }}
    json: {{ toJson .Values.v }}
`)), config(f, "json", more, expand(`[{"op":"add","path":"/spec/x/$L","value":{"bare":$A,"inside":"a $L b","single":"$V","double":"$A$L",
	"block":{{ with .Values }}{{ .v }}{{ end }},"keyed":{"$A":[$V]},"made":{{ range list .Values.v }}{{ . }}{{ end }},"json":{{ toJson .Values.v }}}}]`))}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || len(text) > 10<<10 {
			t.Skip("no API server sends this, or it would pass the bounds")
		}
		pod := withValue(annotated(t, Object{"text": text}), []string{"metadata", "labels", "text"}, text)
		want := withValue(pod, []string{"spec", "x", text}, Object{
			"bare": text, "inside": "a " + text + " b", "single": text, "double": text + text, "block": text,
			"keyed": Object{text: []any{text}}, "made": text, "json": text,
		})
		for _, c := range configs {
			result := apply(t, pod, c)
			same(t, c.name+": failures", fmt.Sprint(result.Failures), "[]")
			same(t, c.name, openRecord(result.Pod, 0).bare, want)
		}
	})
}

// FuzzTemplate looks for a template that crashes the engine, or that it applies twice.
func FuzzTemplate(f *testing.F) {
	for _, text := range []string{addProxy, addTrace, `[{op: move, from: /spec, path: /metadata}]`, `[{op: remove, path: /metadata}]`,
		`[{op: add, path: /spec/x, value: "\uE0009\uE001"}]`, `{{ range .Pod.spec }}- {op: add, path: /a/-, value: {{ . }}}{{ "" }}{{ end }}`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { apply(t, annotated(t, Object{"a": "b"}), config(t, "c", "", text)) })
}

// On paths whose parents exist, the operations are those of the library that the API server uses.
func TestOperationsFollowRFC6902(t *testing.T) {
	start := decode(t, `{x: {a: [1, {b: [2, 3]}, [4]], c/~: {d: 5}, e: []}}`).(Object)
	rapid.Check(t, func(t *rapid.T) {
		d := draft{pod: start, room: maxGrowth}
		for range 4 {
			paths := rapid.SampledFrom(pointers("/x", d.pod["x"]))
			o := Object{
				"op":   rapid.SampledFrom([]string{"add", "remove", "replace", "move", "copy", "test"}).Draw(t, "op"),
				"path": paths.Draw(t, "path"), "from": paths.Draw(t, "from"),
				"value": rapid.SampledFrom([]any{1, 5, []any{4}, Object{"d": 5}}).Draw(t, "value"),
			}
			if o["op"] == "move" { // removing may take the target's parent away, which the engine would then make
				o["path"] = rapid.SampledFrom([]any{"/x/new", o["from"]}).Draw(t, "target")
			}
			text, _ := json.Marshal([]any{o})
			before, _ := json.Marshal(d.pod)
			theirs, _ := jsonpatch.DecodePatch(text)
			want, wantErr := theirs.Apply(before)

			parsed, err := parseOutline(string(text))
			if err != nil {
				t.Fatal(err)
			}
			operations, _ := parsed.fill(nil)
			next, err := d.applyAll(t.Context(), operations)
			got, _ := json.Marshal(next.pod)
			if (err == nil) != (wantErr == nil) || err == nil && !jsonpatch.Equal(got, want) {
				t.Fatalf("%s on %s\n got %s, %v\nwant %s, %v", text, before, got, err, want, wantErr)
			}
			if err == nil {
				d = next
			}
		}
	})
}

// The shortcut may accept only what decoding does, and must accept an ordinary container.
func TestShapeAgreesWithDecoding(t *testing.T) {
	const container = `{name: a, args: [b], ports: [{containerPort: 80}], tty: true, livenessProbe: {exec: {command: [c]}}, securityContext: {runAsUser: 1}}`
	pod := decode(t, `{metadata: {labels: {a: b}, creationTimestamp: null}, spec: {overhead: {cpu: 1}, volumes: [{emptyDir: {}}], containers: [`+container+`]}}`)
	values := decode(t, `[a, 1, 4294967296, 0.5, true, null, [], [a], [1], [[a]], {}, {a: b}, {a: 1}, {name: 1}, {new: 1}, [{name: a}], `+container+`]`).([]any)
	accepted := map[string]bool{}
	for _, pointer := range pointers("", pod) {
		for _, below := range []string{"", "/0", "/name"} {
			path, err := parsePath("path", pointer+below)
			check(t, err)
			steps, _, err := locate(pod, path, true)
			for i := 0; i < len(values) && err == nil; i++ {
				if podShape().at(steps).surelyFits(values[i]) {
					check(t, decodeAt(steps, values[i]))
					accepted[fmt.Sprint(pointer+below, " ", i)] = true
				}
			}
		}
	}
	same(t, "a container is accepted", accepted[fmt.Sprint("/spec/containers/- ", len(values)-1)], true)
}

// pointers lists the places in a value, and those just beyond it.
func pointers(prefix string, value any) (found []string) {
	switch value := value.(type) {
	case Object:
		found = []string{prefix + "/new"}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			path := prefix + formatPath([]segment{{text: key}})
			found = append(append(found, path), pointers(path, value[key])...)
		}
	case []any:
		found = []string{prefix + "/-", fmt.Sprint(prefix, "/", len(value)), fmt.Sprint(prefix, "/", len(value)+1)}
		for i, item := range value {
			path := fmt.Sprint(prefix, "/", i)
			found = append(append(found, path), pointers(path, item)...)
		}
	}
	return found
}
