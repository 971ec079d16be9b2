//go:build e2e

package validate

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/tools/testbed"
)

// example returns the YAML block of the manual that begins with the key.
func example(key string) string {
	page := must(os.ReadFile("../../../../docs/data-plane.md"))
	return string(regexp.MustCompile("(?s)```yaml\nspec:\n(  " + key + ":.*?)```").FindSubmatch(page)[1])
}

func TestWithPrometheus(t *testing.T) {
	t.Parallel()
	var upgraded atomic.Bool
	var scrapes, errorCount atomic.Int64
	target := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		n, pod, memory := scrapes.Add(1)*100, "old", 100_000_000
		if upgraded.Load() {
			pod, memory = "new", 200_000_000
			errorCount.Add(1_000_000)
		}
		fmt.Fprintf(w, "http_requests_total{namespace=\"shop\",code=\"200\"} %d\n", n)
		if upgraded.Load() {
			fmt.Fprintf(w, "http_requests_total{namespace=\"shop\",code=\"500\"} %d\n", errorCount.Load())
		}
		fmt.Fprintf(w, "http_request_duration_seconds_bucket{namespace=\"shop\",le=\"0.1\"} %d\nhttp_request_duration_seconds_bucket{namespace=\"shop\",le=\"+Inf\"} %[1]d\n", n)
		fmt.Fprintf(w, "container_memory_working_set_bytes{container=\"tern-proxy\",pod=%q} %d\n", pod, memory)
	})
	prometheus := testbed.StartPrometheus(t, strings.TrimPrefix(target, "http://"), 200*time.Millisecond)
	watchFor := func(queries ...v1alpha1.Query) *watch {
		w := newWatch("prometheus: {url: %q}", "http://"+prometheus.Host)
		w.Spec.Queries, w.Now = queries, time.Now()
		return w
	}
	expect := func(w *watch, want string) {
		t.Helper()
		testbed.Eventually(t, func() error {
			if got := new(*w).once(t.Context()); !strings.Contains(got, want) {
				return fmt.Errorf("got %q, want %q", got, want)
			}
			return nil
		})
	}
	manual := parse[v1alpha1.InstallationSpec](example("validation")).Validation.Queries
	watches := map[string]*watch{}
	for _, q := range manual {
		expect(watchFor(v1alpha1.Query{Name: q.Name, Query: q.Query, Min: new(0.0)}), "passed")
		watches[q.Name] = watchFor(q)
		// A scrape that times out on a busy machine takes its series away until the next.
		testbed.Eventually(t, func() error { return watches[q.Name].baseline(t.Context()) })
		expect(watches[q.Name], "passed")
	}
	for _, c := range []struct {
		query, want string
		blocks      bool
	}{
		{"query: '0.5', max: 1", "passed", false},
		{"query: absent_metric, max: 1", "the result is empty", false},
		{"query: 0/0, max: 1", "the value is NaN", false},
		{"query: absent_metric, baseline: {maxIncreasePercent: 5}", "the result is empty", true},
		{"query: 'sum(up', max: 1", "unclosed left parenthesis", true},
		{"query: 'up[1m]', max: 1", "a range of values", true},
	} {
		w := watchFor(parse[v1alpha1.Query]("{name: q, " + c.query + "}"))
		if err := w.baseline(t.Context()); (err != nil) != c.blocks || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: baseline: %v", c.query, err)
		}
		w.stored = fmt.Appendf(nil, `{"baselineTime":%q}`, time.Now().UTC().Format(metav1.RFC3339Micro))
		expect(w, c.want)
	}

	// The baseline of late has only a time, which must be one at which the series was there.
	var late *watch
	testbed.Eventually(t, func() error {
		late = watchFor()
		must(0, late.baseline(t.Context()))
		seen := scrapes.Load() // a scrape carries the time at which it began
		testbed.Until(t, "two more scrapes have begun", func() bool { return scrapes.Load() >= seen+2 })
		trial := *late
		trial.Spec.Queries = watches["sidecar-memory"].Spec.Queries
		if got := trial.once(t.Context()); got != "passed" {
			return errors.New(got)
		}
		return nil
	})
	upgraded.Store(true)
	expect(watches["errors"], "above the maximum of 0.01")
	expect(watches["latency"], "passed")
	const grown = `{pod="new"} is 200000000, above the limit of 125000000 (100000000 before the upgrade)`
	expect(watches["sidecar-memory"], grown)
	late.Spec.Queries = watches["sidecar-memory"].Spec.Queries
	expect(late, grown)

	prometheus.Stop()
	expect(watches["latency"], "connection refused")
	if err := watchFor(manual...).baseline(t.Context()); err == nil {
		t.Error("an upgrade may begin while Prometheus is down")
	}
}

func TestWithAPIServer(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartControlPlane(t)
	t.Run("its own answers never pass", func(t *testing.T) {
		must(cluster.Client.CoreV1().Services("default").Create(t.Context(), &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
		}, metav1.CreateOptions{}))
		must(cluster.Client.CoreV1().Endpoints("default").Create(t.Context(), &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Name: "web"}}, metav1.CreateOptions{})) //nolint:staticcheck // the proxy reads Endpoints
		for _, c := range []struct{ user, probe, want string }{
			{"", "status: 404, service: {namespace: default, name: typo, port: 80}", `"typo" not found`},
			{"", "status: 503, service: {namespace: default, name: web, port: http}", "no endpoints available"},
			{"nobody", "status: 403, service: {namespace: default, name: web, port: 80}", "Allow that account to get services/proxy"},
		} {
			w := newWatch("probes: [{name: p, %s}]", c.probe)
			w.Cluster = rest.CopyConfig(cluster.Config)
			w.Cluster.Impersonate.UserName = c.user
			if got := w.once(t.Context()); !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		}
	})
	t.Run("schema", func(t *testing.T) { testSchema(t, cluster) })
}

func testSchema(t *testing.T, cluster *testbed.ControlPlane) {
	testbed.Output(t, cluster.Command(t, "kubectl", "create", "-f", "../../../../charts/slipway-crds/crds/slipway.dev_installations.yaml"))
	create := func(spec string) error {
		body := "apiVersion: slipway.dev/v1alpha1\nkind: Installation\nmetadata: {name: tern}\nspec:\n  feed: {url: 'https://feed.test', publicKeys: [BEGIN PUBLIC KEY]}\n" + spec
		return cluster.Client.Discovery().RESTClient().Post().AbsPath("/apis/slipway.dev/v1alpha1/installations").
			Param("dryRun", "All").Param("fieldValidation", "Strict").SetHeader("Content-Type", "application/yaml").Body([]byte(body)).Do(t.Context()).Error()
	}
	testbed.Eventually(t, func() error { return create(example("dataPlane") + example("validation")) })
	const server, service = "prometheus: {url: 'http://p.test'}, ", "service: {namespace: a, name: b, port: 80}"
	for spec, want := range map[string]string{
		server + "queries: [{name: q, query: up, min: 0.5, max: 1}]":          "<nil>",
		server + "queries: [{name: q, query: up, min: 2, max: 1.5}]":          "min must not be above max",
		server + "queries: [{name: q, query: up}]":                            "set min, max or baseline",
		server + "queries: [{name: q, query: up, baseline: {tolerance: 1}}]":  "set maxIncreasePercent",
		server + "queries: [{name: q, query: up, max: 1%}]":                   "must be of type number",
		"queries: [{name: q, query: up, max: 1}]":                             "queries need a server",
		"prometheus: {secretName: s, " + service + "}":                        "need url",
		"probes: [{name: p}]":                                                 "set either url or service",
		"probes: [{name: p, url: 'http://p.test', " + service + "}]":          "set either url or service",
		"probes: [{name: p, url: 'https://ann:pw@p.test/'}]":                  "without credentials",
		"probes: [{name: p, url: 'p.test:9090'}]":                             "http or https URL",
		"probes: [{name: p, " + service + "}, {name: p, url: 'http://test'}]": "Duplicate value",
		"interval: 0s": "must be above zero",
	} {
		if err := create("  validation: {" + spec + "}"); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s:\ngot %v, want %q", spec, err, want)
		}
	}
}
