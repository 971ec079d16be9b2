package validate

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

// A watch stores its status between calls, as the operator does.
type watch struct {
	Validator
	stored []byte
}

func newWatch(spec string, args ...any) *watch {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	return &watch{Validator{Spec: parse[v1alpha1.Validation](fmt.Sprintf(spec, args...)), Now: now}, []byte("{}")}
}

func (w *watch) baseline(ctx context.Context) error {
	status, err := w.Baseline(ctx)
	if err == nil {
		w.stored = must(json.Marshal(status))
	}
	return err
}

func (w *watch) status() *v1alpha1.ValidationStatus {
	return new(parse[v1alpha1.ValidationStatus](string(w.stored)))
}

func (w *watch) after(ctx context.Context, pause time.Duration) Verdict {
	status := w.status()
	w.Now = w.Now.Add(pause)
	verdict := w.Observe(ctx, status)
	w.stored = must(json.Marshal(status))
	return verdict
}

// once is the result of one sample: "passed", or the failure.
func (w *watch) once(ctx context.Context) string {
	w.Spec.Period = "0s"
	switch verdict := w.after(ctx, 0); {
	case verdict.Failure != nil:
		return verdict.Failure.Error()
	case verdict.Done:
		return "passed"
	}
	return "undecided"
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestObservation(t *testing.T) {
	const s = time.Second
	type call struct {
		pause time.Duration
		down  bool
		edit  func(*v1alpha1.Validation)
		want  string
	}
	for _, c := range []struct {
		name, spec string
		calls      []call
		samples    int32
	}{
		{"samples only when due", "", []call{
			{want: "30s: observed 0s of 1m0s"}, {pause: 10 * s, down: true, want: "20s: observed 0s of 1m0s"},
			{pause: 21 * s, want: "30s: observed 30s of 1m0s"}, {pause: 30 * s, want: "passed"}, {pause: 30 * s, down: true, want: "passed"},
		}, 3},
		{"a delay", "delay: 45s", []call{
			{down: true, want: "45s: waiting 45s"}, {pause: 40 * s, down: true, want: "5s: waiting"}, {pause: 5 * s, want: "30s: observed 0s"},
		}, 1},
		{"a gap does not count", "", []call{
			{}, {pause: 30 * s, want: "30s: observed 30s"}, {pause: time.Hour, want: "30s: observed 30s"}, {pause: 30 * s, want: "passed"},
		}, 4},
		{"a late sample counts as one", "", []call{{}, {pause: 100 * s, want: "30s: observed 30s"}}, 2},
		{"the clock is set back", "", []call{{}, {pause: -time.Hour, want: "30s: observed 0s"}, {pause: 30 * s, want: "30s: observed 30s"}}, 3},
		{"a failure is final", "", []call{
			{}, {pause: 30 * s, down: true, want: "probe ready failed 1 of 2 samples: http://127.0.0.1"}, {pause: 30 * s, want: "probe ready failed 1 of 2"},
		}, 2},
		{"too many bad samples", "toleratedFailures: 1", []call{
			{down: true, want: "30s: observed 0s of 1m0s; probe ready is failing"}, {pause: 30 * s}, {pause: 30 * s, down: true, want: "probe ready failed 2 of 3"},
		}, 3},
		{"bad samples alone never pass", "toleratedFailures: 5", []call{
			{down: true}, {pause: 30 * s, down: true}, {pause: 30 * s, down: true, want: "30s: observed 1m0s of 1m0s; probe ready is failing"}, {pause: 30 * s, want: "passed"},
		}, 4},
		{"a changed check starts again", "toleratedFailures: 1", []call{
			{down: true}, {pause: 30 * s},
			{pause: s, down: true, edit: func(v *v1alpha1.Validation) { v.Probes[0].Status = 200 }, want: "30s: observed 0s"},
		}, 3},
		{"a removed check is forgotten", "toleratedFailures: 1", []call{
			{down: true}, {pause: 30 * s, edit: func(v *v1alpha1.Validation) { v.Probes = nil }, want: "30s: observed 30s"}, {pause: 30 * s, want: "passed"},
		}, 1},
		{"a shorter period", "", []call{{}, {pause: 30 * s}, {edit: func(v *v1alpha1.Validation) { v.Period = "30s" }, want: "passed"}}, 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			var down atomic.Bool
			var samples atomic.Int32
			w := newWatch("period: 1m\nprobes: [{name: ready, url: %q}]\n%s", serve(t, func(w http.ResponseWriter, _ *http.Request) {
				if samples.Add(1); down.Load() {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			}), c.spec)
			for i, call := range c.calls {
				if down.Store(call.down); call.edit != nil {
					call.edit(&w.Spec)
				}
				verdict := w.after(t.Context(), call.pause)
				got := fmt.Sprintf("%s: %s", verdict.Next, verdict.Summary)
				if verdict.Failure != nil {
					got = verdict.Failure.Error()
				} else if verdict.Done {
					got = "passed"
				}
				if !strings.HasPrefix(got, call.want) || call.want == "" && verdict.Done {
					t.Fatalf("call %d: got %q, want %q", i, got, call.want)
				}
			}
			if samples.Load() != c.samples {
				t.Errorf("%d samples, want %d", samples.Load(), c.samples)
			}
		})
	}
}

func TestAnInterruptedSampleIsNotBad(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	w := newWatch("probes: [{name: ready, url: %q}]", serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	if verdict := w.after(ctx, 0); verdict.Done || w.status().Checks[0].Samples != 0 {
		t.Errorf("got %+v and %s", verdict, w.stored)
	}
}

// An operator that upgrades itself goes on with what its predecessor measured.
func TestStatusFormat1(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"status":"success","data":{"resultType":"vector","result":[{"metric":{"pod":"a"},"value":[1,"13"]}]}}`)
	})
	w := newWatch("prometheus: {url: %q}\nqueries: [{name: memory, query: memory, baseline: {maxIncreasePercent: 20}}]", address)
	w.stored = must(os.ReadFile("testdata/status1.json"))
	if got, want := w.once(t.Context()), `{pod="a"} is 13, above the limit of 12 (10 before the upgrade)`; !strings.HasSuffix(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
