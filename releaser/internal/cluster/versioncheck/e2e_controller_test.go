//go:build e2e

package versioncheck_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/operator/operatortest"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck/controller"
	"github.com/slipway/slipway/releaser/internal/httpx"
)

// account has the rights that the chart grants when the version check is installed alone.
const account = "system:serviceaccount:" + operatortest.Namespace + ":slipway-operator"

// An operator is a running controller, whose clock stands still until it is set.
type operator struct {
	now     atomic.Int64
	metrics *prometheus.Registry
	stop    func()
}

func (w *world) startOperator(t *testing.T, now time.Time) *operator {
	log.SetLogger(logr.Discard())
	limited, scheme := rest.CopyConfig(w.Config), runtime.NewScheme()
	limited.Impersonate.UserName = account
	must(t, v1alpha1.AddToScheme(scheme))
	mgr, err := manager.New(limited, manager.Options{
		Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	must(t, err)
	o := &operator{metrics: prometheus.NewRegistry()}
	o.now.Store(now.Unix())
	must(t, controller.Setup(mgr, controller.Options{
		Transport: httpx.New(httpx.Options{}), Now: func() time.Time { return time.Unix(o.now.Load(), 0) }, Metrics: o.metrics,
	}))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := mgr.Start(ctx); err != nil {
			t.Error(err)
		}
	})
	o.stop = func() { cancel(); running.Wait() }
	t.Cleanup(o.stop)
	return o
}

func (o *operator) awaitMetrics(t *testing.T, holds func(text string) bool) (text string) {
	t.Helper()
	eventually(t, func() (bool, string) {
		page := httptest.NewRecorder()
		promhttp.HandlerFor(o.metrics, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
		text = page.Body.String()
		return holds(text), text
	})
	return text
}

// awaitStatus returns the default VersionCheck's status once that is of the current spec, and holds.
func (w *world) awaitStatus(t *testing.T, holds func(v1alpha1.VersionCheckStatus) bool) v1alpha1.VersionCheckStatus {
	t.Helper()
	var check v1alpha1.VersionCheck
	eventually(t, func() (bool, string) {
		check = v1alpha1.VersionCheck{}
		data, err := w.Client.Discovery().RESTClient().Get().AbsPath("/apis/slipway.dev/v1alpha1/versionchecks/default").DoRaw(t.Context())
		must(t, err)
		must(t, json.Unmarshal(data, &check))
		return check.Status.ObservedGeneration == check.Generation && holds(check.Status), string(data)
	})
	return check.Status
}

func because(reason string) func(v1alpha1.VersionCheckStatus) bool {
	return func(s v1alpha1.VersionCheckStatus) bool {
		return meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionUpToDate).Reason == reason
	}
}

// publish has the endpoint name a version, and the controller read it now.
func (w *world) publish(t *testing.T, latest string) {
	t.Helper()
	w.site.put("/release/stable.txt", latest)
	again := rand.Text()
	w.kubectl(t, "annotate", "--overwrite", "versioncheck/default", v1alpha1.AnnotationRefresh+"="+again)
	w.awaitStatus(t, func(s v1alpha1.VersionCheckStatus) bool { return s.ObservedRefresh == again })
}

func (w *world) testController(t *testing.T) {
	defaults := w.kubectl(t, "create", "--dry-run=server", "--output=jsonpath={.spec}", "--filename",
		tempFile(t, "check.yaml", "kind: VersionCheck\napiVersion: slipway.dev/v1alpha1\nmetadata: {name: bare}"))
	says(t, defaults, `{"jitter":"60m","schedule":"0 0 * * SUN","url":"`+versioncheck.DefaultURL+`"}`)
	w.kubectl(t, "create", "--dry-run=server", "--validate=strict", "--filename=../../../../testdata/formats/versioncheck-1")
	runs := func(want int) {
		t.Helper()
		if got := strings.Count(fmt.Sprint(w.site.take()), "/stable.txt"); got != want {
			t.Errorf("the endpoint was asked %d times, want %d", got, want)
		}
	}
	wake := func(o *operator, now time.Time) {
		o.now.Store(now.Unix())
		w.kubectl(t, "label", "--overwrite", "versioncheck/default", "wake="+rand.Text())
	}
	checkedAt := func(now time.Time) v1alpha1.VersionCheckStatus {
		t.Helper()
		return w.awaitStatus(t, func(s v1alpha1.VersionCheckStatus) bool {
			return s.LastSuccessTime != nil && s.LastSuccessTime.Time.Equal(now)
		})
	}
	nextIsNear := func(s v1alpha1.VersionCheckStatus, want time.Time, within time.Duration) {
		t.Helper()
		if s.NextCheckTime.Sub(want).Abs() > within {
			t.Errorf("the next check is at %s, want within %s of %s", s.NextCheckTime, within, want)
		}
	}
	today := time.Now().UTC().Truncate(24 * time.Hour)
	sunday := today.AddDate(0, 0, 7-int(today.Weekday()))
	latest, thursday := w.version(1, "2"), sunday.AddDate(0, 0, -3)
	w.site.put("/release/stable.txt", latest)
	w.site.take()

	o := w.startOperator(t, thursday)
	w.check(t, 0, "enable")
	first := checkedAt(thursday)
	nextIsNear(first, sunday, time.Hour)
	says(t, w.kubectl(t, "get", "versionchecks"), "default "+w.running+" "+latest, "Kubernetes "+latest+" is available", "2 nodes are outside the skew policy", "tern v2.1.0 is available, with a security fix")
	eventually(t, func() (bool, string) {
		events := w.kubectl(t, "get", "events", "--field-selector=reason=NeedsUpdate,type=Warning,involvedObject.kind=VersionCheck")
		return strings.Contains(events, latest), events
	})

	// A restart changes nothing, and the metrics are back with no new run.
	o.stop()
	o = w.startOperator(t, first.NextCheckTime.Add(-time.Second))
	says(t, o.awaitMetrics(t, func(text string) bool { return strings.Contains(text, `ready{name="default"} 1`) }),
		`slipway_versioncheck_outdated{component="control-plane",name="default"} 1`, `{component="nodes",name="default"} 3`,
		`{component="products",name="default"} 1`, `nodes_outside_skew{name="default"} 2`, `info{latest="`+latest)
	o.now.Store(first.NextCheckTime.Unix()) // only its own timer wakes it
	nextIsNear(checkedAt(first.NextCheckTime.Time), sunday.AddDate(0, 0, 7), time.Hour)
	runs(2)

	// Three missed Sundays are made up once.
	o.stop()
	late := thursday.AddDate(0, 0, 28)
	o = w.startOperator(t, late)
	nextIsNear(checkedAt(late), sunday.AddDate(0, 0, 28), time.Hour)
	runs(1)

	w.publish(t, "<html>")
	failed := w.awaitStatus(t, because(v1alpha1.ReasonCheckFailed))
	if nextIsNear(failed, late.Add(time.Minute), 0); failed.Latest != "" || failed.ControlPlane.Status != "" {
		t.Errorf("a failed check keeps a verdict: %+v", failed)
	}
	o.awaitMetrics(t, func(text string) bool { return strings.Contains(text, `ready{name="default"} 0`) })
	w.site.put("/release/stable.txt", latest)
	wake(o, late.Add(time.Minute))
	checkedAt(late.Add(time.Minute))
	runs(2)

	w.kubectl(t, "patch", "versioncheck/default", "--type=merge", `--patch={"spec": {"timeZone": "Atlantis"}}`)
	says(t, w.awaitStatus(t, because(v1alpha1.ReasonInvalidSpec)).Summary, `"Atlantis" is not a time zone`)
	w.kubectl(t, "check-version", "disable")
	w.awaitStatus(t, because(v1alpha1.ReasonSuspended))
	wake(o, late.AddDate(0, 0, 14))
	o.awaitMetrics(t, func(text string) bool { return text == "" })
	w.publish(t, latest)
	runs(0)

	w.check(t, 0, "enable", "--time-zone", "Asia/Tokyo", "--jitter", "0s")
	nextIsNear(w.awaitStatus(t, because(v1alpha1.ReasonNeedsUpdate)), sunday.AddDate(0, 0, 42).Add(-9*time.Hour), 0)
	runs(1)
}

// testAlone runs the whole operator, as its chart does with controllers={versioncheck}.
func (w *world) testAlone(t *testing.T) {
	for _, question := range []string{
		"list secrets", "get secrets", "create pods", "patch nodes", "patch deployments", "patch installations", "patch versionchecks", "impersonate serviceaccounts",
	} {
		answer, _ := w.run(t, 1, "kubectl", append([]string{"auth", "can-i", "--namespace", operatortest.Namespace, "--as", account}, strings.Fields(question)...)...)
		says(t, answer, "no")
	}
	o := w.cluster.StartOperator(t, "--controllers=versioncheck", "--leader-elect")
	w.site.take()
	w.publish(t, "v1.35.1")
	asked := slices.DeleteFunc(w.site.take(), func(request string) bool { return strings.HasPrefix(request, "GET /tern.json ") })
	if want := documentedRequests(t, w.site); !slices.Equal(asked, want) {
		t.Errorf("the operator sends\n%q\nbut the manual shows\n%q", asked, want)
	}
	eventually(t, func() (bool, string) {
		metrics := o.Metrics()
		return strings.Contains(metrics, `slipway_versioncheck_info{latest="v1.35.1"`), metrics
	})
	must(t, o.Stop())
	if refused := o.Log("forbidden"); refused != "" {
		t.Errorf("the chart's roles lack something:\n%s", refused)
	}
}
