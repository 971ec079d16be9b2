// Package controller runs VersionChecks on their schedule.
//
// All that it remembers is in a check's status, so a restart neither repeats a
// run nor loses one: a check whose time has passed runs once, however many
// times it missed. It writes nothing but that status, and events.
package controller

import (
	"context"
	"crypto"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
	"github.com/slipway/slipway/releaser/internal/fault"
)

const (
	checkTimeout = 5 * time.Minute
	// A failed check is tried again after as long as it has been failing, within these bounds.
	firstRetry, longestRetry = time.Minute, 6 * time.Hour
	// longestSleep bounds the effect of a clock that jumps.
	longestSleep = time.Hour
)

// Options configure [Setup]. Transport and Now are required.
type Options struct {
	// Transport should come from httpx.New, with the default user agent and the same PlainHTTP.
	Transport http.RoundTripper
	PlainHTTP []string
	Now       func() time.Time
	// ReadState also finds the products that no Installation manages. It needs the right to list all Secrets.
	ReadState bool
	// OpenFeed is as in [versioncheck.Options].
	OpenFeed func(context.Context, v1alpha1.Feed) (*source.Client, error)
	// Metrics defaults to controller-runtime's registry.
	Metrics prometheus.Registerer
}

type reconciler struct {
	Options
	// live is not the cache, whose lag behind our own last write would repeat a request.
	live    client.Reader
	status  client.SubResourceWriter
	events  events.EventRecorder
	cluster *versioncheck.Cluster
}

// Setup adds the controller and its metrics to a manager whose scheme has the kind.
func Setup(mgr manager.Manager, o Options) error {
	cluster, err := versioncheck.Connect(mgr.GetConfig())
	if err != nil {
		return err
	}
	if o.Metrics == nil {
		o.Metrics = metrics.Registry
	}
	if err := o.Metrics.Register(newCollector(mgr.GetCache())); err != nil {
		return fmt.Errorf("registering the version check's metrics: %w", err)
	}
	r := &reconciler{o, mgr.GetAPIReader(), mgr.GetClient().Status(), mgr.GetEventRecorder("slipway-versioncheck"), cluster}
	return builder.ControllerManagedBy(mgr).Named("versioncheck").For(&v1alpha1.VersionCheck{}).Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var check v1alpha1.VersionCheck
	if err := r.live.Get(ctx, request.NamespacedName, &check); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if due(&check, r.Now()) {
		before := check.DeepCopy()
		o := r.run(ctx, &check)
		if ctx.Err() != nil {
			return reconcile.Result{}, ctx.Err() // the next process makes the run up
		}
		o.record(&check, r.Now())
		if err := r.status.Patch(ctx, &check, client.MergeFrom(before)); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		r.events.Eventf(&check, nil, o.eventType(), o.reason, "Check", "%.250s", check.Status.Summary)
	}
	if next := check.Status.NextCheckTime; next != nil {
		return reconcile.Result{RequeueAfter: min(max(next.Sub(r.Now()), time.Second), longestSleep)}, nil
	}
	return reconcile.Result{}, nil
}

func due(check *v1alpha1.VersionCheck, now time.Time) bool {
	s := check.Status
	refresh := check.Annotations[v1alpha1.AnnotationRefresh]
	return s.ObservedGeneration != check.Generation || refresh != "" && refresh != s.ObservedRefresh ||
		s.NextCheckTime != nil && !now.Before(s.NextCheckTime.Time)
}

// An outcome is how one run ended.
type outcome struct {
	reason   string
	err      error
	report   *versioncheck.Report
	schedule *versioncheck.Schedule // nil if there is no next run
}

func (r *reconciler) run(ctx context.Context, check *v1alpha1.VersionCheck) outcome {
	if check.Spec.Suspend {
		return outcome{reason: v1alpha1.ReasonSuspended}
	}
	schedule, err := versioncheck.ParseSchedule(check.Spec, r.Now())
	if err != nil {
		return outcome{reason: v1alpha1.ReasonInvalidSpec, err: err}
	}
	endpoint := versioncheck.Endpoint{URL: check.Spec.URL, Transport: r.Transport, PlainHTTP: r.PlainHTTP}
	if endpoint.Trust.Keys, err = parseKeys(check.Spec.PublicKeys); err != nil {
		return outcome{reason: v1alpha1.ReasonInvalidSpec, err: err}
	}
	if check.Status.ObservedGeneration == check.Generation {
		endpoint.Trust.Sequence = check.Status.FeedSequence
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	report, err := r.cluster.Check(ctx, versioncheck.Options{
		Endpoint: endpoint, Channel: check.Spec.Channel, PageSize: versioncheck.DefaultPageSize, ReadState: r.ReadState, OpenFeed: r.OpenFeed,
	}, r.Now())
	if err != nil {
		return outcome{reason: v1alpha1.ReasonCheckFailed, err: err, schedule: &schedule}
	}
	reasons := map[v1alpha1.Freshness]string{
		v1alpha1.FreshnessUpToDate: v1alpha1.ReasonNewest, v1alpha1.FreshnessNeedsUpdate: v1alpha1.ReasonNeedsUpdate, v1alpha1.FreshnessUnknown: v1alpha1.ReasonIncomplete,
	}
	return outcome{reason: reasons[report.Status], report: report, schedule: &schedule}
}

func parseKeys(texts []string) (all []crypto.PublicKey, err error) {
	for i, text := range texts {
		keys, err := feed.ParseKeys([]byte(text))
		if err != nil {
			return nil, fault.Invalid("publicKeys[%d]: %w\nGive the content of cosign.pub.", i, err)
		}
		all = append(all, keys...)
	}
	return all, nil
}

func (o outcome) eventType() string {
	if o.reason == v1alpha1.ReasonNewest || o.reason == v1alpha1.ReasonSuspended {
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}

// record replaces the last result, so that an old verdict never stands beside a failure.
func (o outcome) record(check *v1alpha1.VersionCheck, now time.Time) {
	s := &check.Status
	if s.ObservedGeneration != check.Generation {
		s.FeedSequence = 0
	}
	s.ObservedGeneration, s.ObservedRefresh = check.Generation, check.Annotations[v1alpha1.AnnotationRefresh]
	s.VersionResult, s.NextCheckTime = v1alpha1.VersionResult{}, nil
	switch {
	case o.err != nil:
		s.Summary = strings.ReplaceAll(o.err.Error(), "\n", ". ")
	case o.report == nil:
		s.Summary = "suspended; `kubectl check-version enable` switches it on"
	default:
		s.Summary, s.VersionResult, s.FeedSequence = o.report.Summary(), o.report.VersionResult, o.report.FeedSequence
		s.LastSuccessTime = &metav1.Time{Time: now}
	}
	o.setConditions(check, now)
	if o.schedule == nil {
		return
	}
	next := o.schedule.Next(string(check.UID), now)
	if o.err != nil {
		failing := now.Sub(meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionReady).LastTransitionTime.Time)
		if again := now.Add(min(max(failing, firstRetry), longestRetry)); again.Before(next) {
			next = again
		}
	}
	s.NextCheckTime = &metav1.Time{Time: next}
}

func (o outcome) setConditions(check *v1alpha1.VersionCheck, now time.Time) {
	set := func(kind string, status metav1.ConditionStatus, reason string) {
		meta.SetStatusCondition(&check.Status.Conditions, metav1.Condition{
			Type: kind, Status: status, Reason: reason, Message: check.Status.Summary,
			ObservedGeneration: check.Generation, LastTransitionTime: metav1.NewTime(now),
		})
	}
	switch {
	case o.err != nil:
		set(v1alpha1.ConditionReady, metav1.ConditionFalse, o.reason)
	case o.report != nil:
		set(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonChecked)
	default:
		set(v1alpha1.ConditionReady, metav1.ConditionTrue, o.reason)
	}
	switch o.reason {
	case v1alpha1.ReasonNewest:
		set(v1alpha1.ConditionUpToDate, metav1.ConditionTrue, o.reason)
	case v1alpha1.ReasonNeedsUpdate:
		set(v1alpha1.ConditionUpToDate, metav1.ConditionFalse, o.reason)
	default:
		set(v1alpha1.ConditionUpToDate, metav1.ConditionUnknown, o.reason)
	}
	if o.reason == v1alpha1.ReasonInvalidSpec {
		set(v1alpha1.ConditionStalled, metav1.ConditionTrue, o.reason)
	} else {
		meta.RemoveStatusCondition(&check.Status.Conditions, v1alpha1.ConditionStalled)
	}
}
