//go:build unix

package server

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/inject"
)

// BenchmarkAdmission times the HTTP handler, from a review's bytes to the answer's,
// with 100 configs of which some select the pod. docs/performance.md has the figures.
func BenchmarkAdmission(b *testing.B) {
	log.SetLogger(logr.Discard())
	for _, matching := range []int{0, 5, 20, 100} {
		b.Run(fmt.Sprintf("%d-of-100", matching), func(b *testing.B) {
			var configs atomic.Pointer[inject.Set]
			configs.Store(new(benchmarkConfigs(matching)))
			handler := &admission.Webhook{Handler: &mutator{configs: &configs, cache: memory{}}}
			// Pods of different shapes take turns.
			var pods, reviews [3][]byte
			for i := range reviews {
				pods[i], reviews[i] = benchmarkReview(b, i+1)
				wantApplied(b, pods[i], post(handler, reviews[i]), matching)
			}
			var wall, cpu []time.Duration
			for b.Loop() {
				start, used := time.Now(), cpuTime(b)
				post(handler, reviews[len(wall)%len(reviews)])
				wall, cpu = append(wall, time.Since(start)), append(cpu, cpuTime(b)-used)
			}
			for unit, times := range map[string][]time.Duration{"ms": wall, "cpu-ms": cpu} {
				slices.Sort(times)
				b.ReportMetric(times[len(times)/2].Seconds()*1e3, "p50-"+unit)
				b.ReportMetric(times[len(times)*99/100].Seconds()*1e3, "p99-"+unit)
			}
		})
	}
}

// cpuTime is the whole process's, garbage collection included. Unlike the clock, it leaves out other programs' turns.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// benchmarkConfigs are a sidecar, and add-ons of which one in five loops over the containers.
func benchmarkConfigs(matching int) inject.Set {
	var configs []*inject.Config
	for i := range 100 {
		spec := v1alpha1.InjectorConfigSpec{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}, Installation: "tern",
			Values:    &runtime.RawExtension{Raw: fmt.Appendf(nil, `{"n": %d, "level": "info"}`, i)},
			Overrides: map[string]string{"level": "tern.io/level"},
			JSONPatch: `
- op: add
  path: /spec/containers/name=proxy/env/-
  value: {name: ADDON_{{ .Values.n }}, value: "{{ .Pod.metadata.labels.app }}.{{ .Namespace.metadata.name }}"}
- {op: add, path: "/metadata/annotations/tern.io~1addon-{{ .Values.n }}", value: {{ .Values.level }}}`,
		}
		switch {
		case i >= matching:
			spec.Selector.MatchLabels["app"] = "other"
		case i == 0:
			spec.JSONPatch = `
- op: add
  path: /spec/containers/-
  value:
    name: proxy
    image: {{ .Images.proxy }}
    args: ["--log-level={{ .Values.level }}"]
    resources: {requests: {cpu: 10m, memory: 20Mi}}
    volumeMounts: [{name: proxy, mountPath: /run/proxy}]
- {op: add, path: /spec/volumes/-, value: {name: proxy, emptyDir: {}}}`
		case i%5 == 1:
			spec.JSONPatch = `{{ range $i, $c := .Pod.spec.containers }}
- {op: add, path: /spec/containers/{{ $i }}/env/-, value: {name: EACH_{{ $.Values.n }}, value: {{ $c.name }}}}{{ end }}`
		}
		configs = append(configs, inject.Compile(&v1alpha1.InjectorConfig{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("c%03d", i)}, Spec: spec}))
	}
	return inject.NewSet(configs)
}

func benchmarkReview(b *testing.B, containers int) (pod, review []byte) {
	p := corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{
		GenerateName: "web-5d4f-", Namespace: "shop", Labels: map[string]string{"app": "web"}, Annotations: map[string]string{"tern.io/level": "debug"},
	}}
	for i := range containers {
		c := corev1.Container{Name: fmt.Sprint("app", i), Image: "registry.example/shop/web:1.2.3", Ports: []corev1.ContainerPort{{ContainerPort: 8080}},
			VolumeMounts: []corev1.VolumeMount{{Name: "token", MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}}}
		for k := range 20 {
			c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", k), Value: "a value of ordinary length"})
		}
		p.Spec.Containers = append(p.Spec.Containers, c)
	}
	pod, err := json.Marshal(p)
	check(b, err)
	review, err = json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{UID: "1", Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Pod"},
			Operation: admissionv1.Create, Namespace: "shop", Object: runtime.RawExtension{Raw: pod}},
	})
	check(b, err)
	return pod, review
}

func post(handler http.Handler, review []byte) []byte {
	request, response := httptest.NewRequest(http.MethodPost, "/mutate", bytes.NewReader(review)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	handler.ServeHTTP(response, request)
	return response.Body.Bytes()
}

// wantApplied keeps the benchmark from timing patches that fail.
func wantApplied(b *testing.B, pod, answer []byte, want int) {
	var review admissionv1.AdmissionReview
	check(b, json.Unmarshal(answer, &review))
	if review.Response.Patch != nil {
		patch, err := jsonpatch.DecodePatch(review.Response.Patch)
		check(b, err)
		pod, err = patch.Apply(pod)
		check(b, err)
	}
	var patched corev1.Pod
	check(b, json.Unmarshal(pod, &patched))
	if got := strings.Count(patched.Annotations[v1alpha1.AnnotationInjected], "c"); got != want || !review.Response.Allowed {
		b.Fatalf("%d configs were applied, want %d: %s", got, want, answer)
	}
}

// memory stands in for the informers' cache.
type memory struct{ client.Reader }

func (memory) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	into.SetName(key.Name)
	into.SetLabels(map[string]string{v1alpha1.LabelInject: v1alpha1.InjectEnabled})
	if installation, ok := into.(*v1alpha1.Installation); ok {
		installation.Status.Images = []v1alpha1.Image{{Name: "proxy", Repositories: []string{"registry.example/tern/proxy"}, Digest: "sha256:" + strings.Repeat("a", 64)}}
	}
	return nil
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
