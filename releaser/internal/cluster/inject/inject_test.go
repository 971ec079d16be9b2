package inject

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

const (
	samples = "../../../../testdata/formats/"

	webPod = `{apiVersion: v1, kind: Pod, metadata: {generateName: web-, labels: {app: web}},
  spec: {future: {big: 9007199254740993}, containers: [{name: app, image: app, args: [-v]}]}}`
	addProxy = `[{op: add, path: /spec/containers/-, value: {name: proxy, image: proxy}}]`
	addTrace = `[{op: add, path: /spec/containers/name=proxy/env/-, value: {name: TRACE, value: "on"}}]`
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decode(t testing.TB, text string) (value any) {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	check(t, err)
	check(t, kjson.Unmarshal(data, &value))
	return value
}

// config compiles a patch, with more of a spec in YAML's flow style.
func config(t testing.TB, name, more, patch string) *Config {
	t.Helper()
	source := v1alpha1.InjectorConfig{}
	check(t, yaml.UnmarshalStrict([]byte("{"+more+"}"), &source.Spec))
	source.Name, source.Spec.JSONPatch = name, patch
	return Compile(&source)
}

func request(pod Object) Request {
	return Request{Pod: pod, Namespace: site{}.namespace("shop"), Images: map[string]Object{"tern": {"proxy": "r/proxy@sha256:1"}}}
}

func annotated(t testing.TB, annotations Object) Object {
	return withValue(decode(t, webPod).(Object), []string{"metadata", "annotations"}, annotations)
}

// apply also checks what holds for every pod: it is not changed in place, and a second time changes nothing.
func apply(t *testing.T, pod Object, configs ...*Config) Result {
	t.Helper()
	set, copied := NewSet(configs), runtime.DeepCopyJSON(pod)
	result := timeless(t, set, pod)
	same(t, "the pod that was given", pod, copied)
	data, err := json.Marshal(result.Pod)
	check(t, err)
	var sent Object
	check(t, kjson.Unmarshal(data, &sent))
	if again := timeless(t, set, sent); again.Changed {
		t.Errorf("the second time changed the pod:\n%s", cmp.Diff(sent, again.Pod))
	}
	return result
}

// timeless stops the clock, so that a busy machine makes no patch late.
func timeless(t *testing.T, set Set, pod Object) (result Result) {
	synctest.Test(t, func(t *testing.T) { result = set.Apply(t.Context(), request(pod)) })
	return result
}

func same(t testing.TB, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func at(t testing.TB, pod Object, pointer string) any {
	t.Helper()
	path, err := parsePath("path", pointer)
	check(t, err)
	_, value, _ := locate(pod, path, false)
	return value
}

func wantText(t testing.TB, got any, text string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), text) {
		t.Errorf("%q is missing from: %v", text, got)
	}
}

func TestTemplates(t *testing.T) {
	const values = `installation: tern, values: {port: 80, debug: false, log: {level: info}, limits: {cpu: 1, memory: 1Gi}, ratio: 1},
  overrides: {port: x/port, debug: x/debug, log.level: x/level, ratio: x/ratio, extra: x/extra}`
	pod := annotated(t, Object{"x/port": " 8080", "x/debug": "true", "x/level": "123", "x/ratio": "0.25", "key": "a/b~c", "csv": "a,b"})
	for _, c := range []struct{ name, patch, path, want string }{
		{"absent list", `[{op: add, path: /spec/volumes/-, value: {name: v}}]`, "/spec/volumes", `[{name: v}]`},
		{"absent list, at 0", `[{op: add, path: /spec/initContainers/0, value: {name: i}}]`, "/spec/initContainers", `[{name: i}]`},
		{"absent maps", `[{op: add, path: /spec/containers/0/resources/limits/cpu, value: 1}]`, "/spec/containers/0/resources", `{limits: {cpu: 1}}`},
		{"before a name", `[{op: add, path: /spec/containers/name=app, value: {name: first}}]`, "/spec/containers/0", `{name: first}`},
		{"unknown fields", `[{op: add, path: /spec/future/more, value: 1}]`, "/spec/future", `{big: 9007199254740993, more: 1}`},
		{"JSON", "\t[\n\t{\"op\":\"add\",\"path\":\"\\/spec\\/x\",\"value\":{\"c\":\"\\ud83d\\ude00\\\\/\",\"a\":{{ .Values.port }},\"b\":\"{{ .Values.port }}\"}}\n]", "/spec/x", `{a: 8080, b: "8080", c: "\U0001F600\\/"}`},
		{"overrides keep the kind", `[{op: add, path: /spec/x, value: [{{ .Values.debug }}, {{ .Values.log.level }}, {{ .Values.ratio }}, {{ .Values.extra | default "none" }}]}]`,
			"/spec/x", `[true, "123", 0.25, none]`},
		{"whole map", "- op: add\n  path: /spec/x\n  value: {{ .Values.limits }}", "/spec/x", `{cpu: 1, memory: 1Gi}`},
		{"Helm's habits", `[{op: add, path: /spec/x, value: [{{ quote .Values.port }}, {{ toJson .Values.log }}, '{{ toJson .Values.log }}', {{ toJson "s" }}]}]`,
			"/spec/x", `["8080", {level: "123"}, '{"level":"123"}', s]`},
		{"one segment", `[{op: add, path: "/spec/x/{{ .Pod.metadata.annotations.key }}", value: y}]`, "/spec/x", `{a/b~c: "y"}`},
		{"surroundings", `[{op: add, path: /spec/x, value: "{{ .Images.proxy }} {{ .Namespace.metadata.name }} {{ .Pod.metadata.name | default .Pod.metadata.generateName }}"}]`,
			"/spec/x", `r/proxy@sha256:1 shop web-`},
		{"loop", "{{ range $i, $c := .Pod.spec.containers }}\n- {op: add, path: /spec/containers/{{ $i }}/args/-, value: {{ $c.name }}}\n{{ end }}", "/spec/containers/0/args", `[-v, app]`},
		{"define", `{{ define "v" }}{n: {{ . }}}{{ end }}[{op: add, path: /spec/x, value: {{ template "v" 3 }}}]`, "/spec/x", `{"n": 3}`},
		{"functions", `[{op: add, path: /spec/x, value: [{{ (named "app" .Pod.spec.containers).image }}, {{ if named "no" .Pod.spec.volumes }}wrong,{{ end }}
  {{ index .Pod.spec.nodeSelector "a" | default 1 }}, {{ index .Pod.spec.containers 0 "args" | has "-v" }}, {{ hasKey .Pod.spec.no "a" }}, {{ int "7" }},
  {{ splitList "," .Pod.metadata.annotations.csv | join "+" | upper | replace "A" "C" | trimSuffix "B" }}, {{ printf "%s:%03d" "p" 7 }}, {{ list 1 "a" }},
  {{ .Pod.spec.no | hasPrefix "a" }}]}]`, "/spec/x", `[app, 1, true, false, 7, C+, "p:007", [1, a], false]`},
	} {
		t.Run(c.name, func(t *testing.T) {
			result := apply(t, pod, config(t, "c", values, c.patch))
			same(t, "failures", fmt.Sprint(result.Failures), "[]")
			same(t, c.path, at(t, result.Pod, c.path), decode(t, c.want))
		})
	}
}

func TestInvalidConfigs(t *testing.T) {
	for _, c := range []struct{ more, patch, want string }{
		{"", " ", "jsonPatch is empty"},
		{"", "\n{{ .Pod", "jsonPatch:2: unclosed action"},
		{"", `{{ env "HOME" }}`, `function "env" not defined`},
		{"", `{{ _keep "a" 1 }}`, `function "_keep" not defined`},
		{"", `{{ toYaml .Values }}`, "an action that stands alone"},
		{"", "[{op: add", "not YAML or JSON"},
		{"", "[]\n---\n[]", "more follows"},
		{"", "op: add", "not a list"},
		{"", "{{ .Values.patch }}", "not a list"},
		{"", "- {{ .Values.operation }}", "no action can stand for an operation"},
		{"", "[{op: {{ .Values.op }}, path: /a}]", `op is "{{...}}"`},
		{"", "[{op: remove, path: {{ .Values.path }}}]", "at most one segment"},
		{"", "[{op: add, path: /a, vaule: 1}]", `"vaule" is unknown`},
		{"", "[{op: add, path: /a}]", "add has no value"},
		{"", "[{op: copy, path: /a}]", `from is ""`},
		{"", "[{op: add, path: /a, value: [&a [1], *a]}]", "alias"},
		{"", "[] # " + holeStart, "U+E000"},
		{"", strings.Repeat("#", maxTemplate+1), "larger than 64 KiB"},
		{"selector: {matchExpressions: [{key: a, operator: Near}]}", "[]", "selector:"},
		{"failurePolicy: Deny", "[]", "Ignore or Fail"},
		{"values: [1]", "[]", "values is not a map"},
		{"values: {a: [1]}, overrides: {a: x/a}", "[]", "cannot stand for a list"},
		{"overrides: {a: x/a, a.b: x/b}", "[]", `"a.b" is not the path`},
		{"overrides: {a: 'not one'}", "[]", "not the name of an annotation"},
	} {
		wantText(t, config(t, "c", c.more, c.patch).Err(), c.want)
	}
}

// Each patch first makes a change that would show if it were not left out whole.
func TestFailedPatchIsLeftOut(t *testing.T) {
	pod := annotated(t, Object{"x/port": "http", "big": strings.Repeat("x", 200<<10), "key": "name", "format": "%999999[1]d"})
	add := func(value string) string { return "- {op: add, path: /spec/x, value: " + value + "}" }
	for _, c := range []struct{ name, more, patch, want string }{
		{"no such item", "", "- {op: remove, path: /spec/containers/name=none}", "operation 2, remove /spec/containers/name=none: the pod has no"},
		{"item of an absent list", "", "- {op: add, path: /spec/volumes/name=v/a, value: 1}", "the pod has no /spec/volumes/name=v"},
		{"test", "", "- {op: test, path: /kind, value: Job}", "another value"},
		{"missing value", "", add("{{ .Values.typo }}"), "{{ .Values.typo }} has no value"},
		{"no name yet", "", add("{{ .Pod.metadata.name }}"), "generateName"},
		{"missing Installation", "installation: gull", add("{{ .Images.proxy }}"), "Installation gull is missing"},
		{"no Installation", "", add("{{ .Images.proxy }}"), "Set spec.installation"},
		{"bad override", "values: {port: 1}, overrides: {port: x/port}", "", `x/port is "http". Set it to a number`},
		{"map as text", "", add(`"{{ .Pod.spec }}"`), "used as text"},
		{"displaced key", "", add("{name: a, {{ .Pod.metadata.annotations.key }}: b}"), `key "name" twice`},
		{"required", "", add(`{{ required "set a" .Values.a }}`), "set a"},
		{"wrong type", "", "- {op: add, path: /spec/containers/0/env/-, value: {name: A, value: 1}}", "does not fit a pod"},
		{"endless quantity", "", `- {op: add, path: /spec/overhead/cpu, value: "1e-2000000000"}`, "does not fit a pod"},
		{"not a number", "", add(".inf"), "does not fit a pod"},
		{"repeated name", "", "- {op: add, path: /spec/initContainers/-, value: {name: app}}", `two containers named "app"`},
		{"other namespace", "", "- {op: add, path: /metadata/namespace, value: kube-system}", "changes metadata.namespace"},
		{"invalid config", "", "{{ end }}", "unexpected {{end}}"},
		{"silent loop", "", "{{ range 9000000000000 }}{{ end }}", "more than 20000 steps"},
		{"loop that continues", "", "{{ range 9000000000000 }}{{ continue }}{{ end }}", "more than 20000 steps"},
		{"recursion", "", `{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`, "more than 20000 steps"},
		{"doubling", "", `{{ $s := "x" }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}`, "more than 1 MiB"},
		{"doubling list", "", `{{ $s := list 1 }}{{ range 99 }}{{ $s = list $s $s }}{{ end }}`, "more than 1 MiB"},
		{"squaring", "", `{{ $s := .Pod.metadata.annotations.big }}{{ $s = replace "x" $s $s }}`, "more than 1 MiB"},
		{"padding", "", add("{{ printf .Pod.metadata.annotations.format 1 }}"), "width above 99"},
		{"repetition with no loop", "", add("[" + strings.Repeat("{{ .Pod }},", 9) + "]"), "more than 1 MiB"},
		{"repetition", "", add("[{{ range 9 }}{{ $.Pod }},{{ end }}]"), "more than 1 MiB"},
		{"copies", "", "{{ range 40 }}\n- {op: copy, from: /spec, path: /spec/c{{ . }}}{{ end }}", "add more than 1 MiB"},
		{"operations", "", "{{ range 1000 }}\n" + add("1") + "{{ end }}", "more than 1000 operations"},
	} {
		t.Run(c.name, func(t *testing.T) {
			good := config(t, "good", "priority: 1", addProxy)
			result := apply(t, pod, config(t, "bad", c.more, "- {op: add, path: /spec/hostname, value: half}\n"+c.patch), good)
			wantText(t, result.Failures, c.want)
			same(t, "spec", result.Pod["spec"], apply(t, pod, good).Pod["spec"])
			same(t, "record", dig(result.Pod, "metadata", "annotations", v1alpha1.AnnotationInjected), "good")
		})
	}
}

func TestTimeRunsOut(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	result := NewSet([]*Config{config(t, "c", "failurePolicy: Fail", addProxy)}).Apply(ctx, request(annotated(t, nil)))
	wantText(t, result.Failures, "ran out of time")
	same(t, "refuses", result.Failures[0].Refuses, true)
}

func TestOrderAndSelection(t *testing.T) {
	arg := func(name, more string) *Config {
		return config(t, name, more, `[{op: add, path: /spec/containers/0/args/-, value: "`+name+`{{ len (index .Pod.spec.containers 0).args }}"}]`)
	}
	configs := []*Config{
		arg("b", ""), arg("a", "selector: {matchLabels: {app: web}}"), arg("z", "priority: -1"),
		arg("other-pods", "selector: {matchLabels: {app: db}}"), arg("other-namespaces", "namespaceSelector: {matchLabels: {a: b}}"),
		arg("too-early", "selector: {matchLabels: {late: x}}"), arg("y", "priority: 2, selector: {matchLabels: {late: x}}"),
		config(t, "label", "priority: 1", "[{op: add, path: /metadata/labels/late, value: x}]"),
		config(t, "idle", "", "{{ if false }}"+addProxy+"{{ end }}"),
	}
	pod := decode(t, webPod).(Object)
	result := apply(t, pod, configs...)
	same(t, "args", at(t, result.Pod, "/spec/containers/0/args"), decode(t, "[-v, z1, a2, b3, y4]"))
	same(t, "record", dig(result.Pod, "metadata", "annotations", v1alpha1.AnnotationInjected), "z,a,b,label,y")

	for _, namespace := range []Object{site{}.namespace("kube-system"), {"metadata": Object{"name": "shop"}}} {
		same(t, "changed", NewSet(configs).Apply(t.Context(), Request{Pod: pod, Namespace: namespace}).Changed, false)
	}
}

func TestRecord(t *testing.T) {
	core, tracing := config(t, "core", "", addProxy), config(t, "tracing", "priority: 1", addTrace)
	pod := decode(t, webPod).(Object)
	whole := apply(t, pod, core, tracing).Pod
	for name, annotations := range map[string]Object{
		"copied":  dig(whole, "metadata", "annotations").(Object),
		"typed":   {v1alpha1.AnnotationInjected: "core,tracing"},
		"garbled": {v1alpha1.AnnotationInjected: "core,,tracing", v1alpha1.AnnotationInjectedMarks: ";,-,zz"},
	} {
		same(t, name, apply(t, annotated(t, annotations), core, tracing).Pod, whole)
		same(t, name+", with no config", dig(apply(t, annotated(t, annotations)).Pod, "metadata", "annotations"), Object{})
	}

	// The stored sample has core, from another version of that config. Defaults and another webhook have been at it since.
	data, err := os.ReadFile(samples + "injected-pod-1/pod.yaml")
	check(t, err)
	result := apply(t, decode(t, string(data)).(Object), core, tracing)
	same(t, "applied", fmt.Sprint(result.Applied, result.Failures), "[tracing] []")
	same(t, "record", dig(result.Pod, "metadata", "annotations", v1alpha1.AnnotationInjected), "core,tracing")
}

// Clusters hold configs like the sample, which an API server returned.
func TestStoredConfigStillApplies(t *testing.T) {
	data, err := os.ReadFile(samples + "injectorconfig-1/injectorconfig.yaml")
	check(t, err)
	var stored v1alpha1.InjectorConfig
	check(t, yaml.UnmarshalStrict(data, &stored))
	same(t, "replicas", fmt.Sprint(stored.Status.Replicas), "[{first 1} {second 1}]")
	pod := withValue(annotated(t, Object{"tern.io/port": "8080"}), []string{"metadata", "labels", "tern.io/proxy"}, "enabled")
	same(t, "sidecar", at(t, apply(t, pod, Compile(&stored)).Pod, "/spec/containers/1"),
		decode(t, `{name: proxy, image: "r/proxy@sha256:1", args: [--log-level=info], ports: [{containerPort: 8080}]}`))
}

// None of these patches could be repeated, and the seal is broken, so the marks alone must hold.
func TestMarksOutliveOtherChanges(t *testing.T) {
	for name, patches := range map[string][]string{
		"prefix":      {`[{op: replace, path: /spec/containers/0/image, value: "mirror/{{ (index .Pod.spec.containers 0).image }}"}]`},
		"removal":     {`[{op: remove, path: /spec/containers/0/args/0}]`},
		"duplicate":   {`[{op: add, path: /spec/containers/0/args/-, value: -v}]`},
		"overwritten": {`[{op: add, path: /spec/hostname, value: a}]`, `[{op: replace, path: /spec/hostname, value: b}]`},
		"undone":      {addProxy, `[{op: remove, path: /spec/containers/name=proxy}]`},
		"each":        {`[{{ range $i, $_ := .Pod.spec.containers }}{op: add, path: /spec/containers/{{ $i }}/env/-, value: {name: A}},{{ end }}]`, addProxy},
	} {
		var configs []*Config
		for i, patch := range patches {
			configs = append(configs, config(t, fmt.Sprint("c", i), "", patch))
		}
		first := apply(t, decode(t, webPod).(Object), configs...)
		same(t, name+": applied", len(first.Applied), len(patches))
		second := apply(t, withValue(first.Pod, []string{"spec", "dnsPolicy"}, "ClusterFirst"), configs...)
		same(t, name+": changed", fmt.Sprint(second.Changed, second.Failures), "false []")
	}
}

func TestConcurrentPodsKeepTheirOwnValues(t *testing.T) { synctest.Test(t, concurrentPods) }

func concurrentPods(t *testing.T) {
	set := NewSet([]*Config{config(t, "c", "", `[{op: add, path: /spec/x, value: [{{ range int .Pod.metadata.annotations.n }}{{ $.Pod.metadata.annotations.n }},{{ end }}]}]`)})
	var group sync.WaitGroup
	for n := range 8 {
		pod, want := annotated(t, Object{"n": fmt.Sprint(n)}), "["+strings.TrimSpace(strings.Repeat(fmt.Sprint(n, " "), n))+"]"
		group.Go(func() {
			for range 100 {
				same(t, "x", fmt.Sprint(dig(set.Apply(t.Context(), request(pod)).Pod, "spec", "x")), want)
			}
		})
	}
	group.Wait()
}
