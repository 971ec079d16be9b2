package installation

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/policy"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
)

// maxHistory is how many outcomes the status keeps.
const maxHistory = 20

// findings are what a reconciliation has learnt. The conditions follow from them and from the status.
type findings struct {
	// catalog is zero until the feed has been asked for.
	catalog catalog
	// observed, desired and decision are nil until they are known.
	observed *observed
	desired  *desired
	decision *policy.Decision
	// activity says what an operation is doing or waiting for.
	activity string
	// queued says that it waits for the limiter.
	queued bool
	// dataPlane says how far the workloads are from current.
	dataPlane string
	problem   *problem
}

// A statusWriter collects an Installation's status during a reconciliation, and writes it with its events.
type statusWriter struct {
	inst *v1alpha1.Installation
	// saved is the status as the API server has it.
	saved    *v1alpha1.InstallationStatus
	findings findings
	// requeueAfter is the time until the next reconciliation.
	requeueAfter time.Duration

	client     client.Client
	live       client.Reader
	events     events.EventRecorder
	operations *prometheus.CounterVec
	log        logr.Logger
	now        func() time.Time
}

func (r *reconciler) newStatusWriter(ctx context.Context, inst *v1alpha1.Installation) *statusWriter {
	return &statusWriter{
		inst: inst, saved: inst.Status.DeepCopy(), requeueAfter: r.HealthInterval,
		client: r.client, live: r.live, events: r.events, operations: r.operations, log: log.FromContext(ctx), now: r.Now,
	}
}

// timestamp returns a time as the status can hold it.
func timestamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

func (w *statusWriter) requeueWithin(d time.Duration) {
	w.requeueAfter = min(w.requeueAfter, max(d, 100*time.Millisecond))
}

func (w *statusWriter) noteFeed(c catalog) {
	w.findings.catalog = c
	if c.specErr != nil {
		w.findings.problem = problemOf(c.specErr)
		return
	}
	w.requeueWithin(c.due.Sub(w.now()))
	if c.verified() {
		w.inst.Status.Product, w.inst.Status.FeedSequence = c.Project, c.Sequence
	}
}

// noteObserved lists the packages. What the spec manages of each stays as it was noted.
func (w *statusWriter) noteObserved(found *observed) {
	status := &w.inst.Status
	w.findings.observed = found
	status.Namespace = cmp.Or(found.Namespace, status.Namespace)
	if found.Tag == "" && status.Tag != "" {
		// The state is gone, and may come back.
		for i := range status.Packages {
			status.Packages[i].Healthy = false
		}
		return
	}
	before := status.Packages
	status.Packages = nil
	for _, live := range found.Packages {
		pkg := packageNamed(before, live.Name)
		pkg.ReleaseName, pkg.Namespace = live.ReleaseName, live.Namespace
		pkg.Version = live.Version
		pkg.Healthy = live.Healthy
		status.Packages = append(status.Packages, pkg)
	}
}

// packageNamed returns a package with only its name if the list lacks it.
func packageNamed(packages []v1alpha1.PackageStatus, name string) v1alpha1.PackageStatus {
	if i := slices.IndexFunc(packages, func(pkg v1alpha1.PackageStatus) bool { return pkg.Name == name }); i >= 0 {
		return packages[i]
	}
	return v1alpha1.PackageStatus{Name: name}
}

// noteTag makes the status name the release that was last observed.
func (w *statusWriter) noteTag() {
	status, found := &w.inst.Status, w.findings.observed
	status.Tag, status.Version = found.Tag, ""
	if found.Tag != "" {
		status.Version = found.Version.String()
	}
}

func (w *statusWriter) noteQueued(work string) {
	w.findings.queued = true
	w.findings.activity = work + " waits for other Installations"
}

// noteOutcome adds to the history. Of repairs in a row it keeps the last, so that they do not crowd out the rest.
func (w *statusWriter) noteOutcome(outcome v1alpha1.Outcome) {
	history := w.inst.Status.History
	if outcome.Action == v1alpha1.ActionRepair && len(history) > 0 && history[0].Action == outcome.Action {
		history = history[1:]
	}
	w.inst.Status.History = append([]v1alpha1.Outcome{outcome}, history[:min(len(history), maxHistory-1)]...)
}

// save writes the status, if it has changed. The spec may have changed meanwhile, but the object must be the same.
func (w *statusWriter) save(ctx context.Context) error {
	status := &w.inst.Status
	conditions{w.findings, w.inst, w.saved}.write(w.now())
	err := w.write(ctx)
	for apierrors.IsConflict(err) {
		if err = w.readDeliveries(ctx); err == nil {
			err = w.write(ctx)
		}
	}
	if err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	for _, n := range eventsBetween(w.saved, status) {
		w.emit(n)
	}
	if outcome := newOutcome(w.saved, status); outcome != nil {
		w.operations.WithLabelValues(status.Product, string(outcome.Action), string(outcome.Result)).Inc()
	}
	w.saved = status.DeepCopy()
	return nil
}

// write queues the notifications that the status calls for, and stores both at once. Package notify writes
// to their record too, so with notifications any write since the last read is a conflict.
func (w *statusWriter) write(ctx context.Context) error {
	status := &w.inst.Status
	status.Notifications = w.saved.Notifications.DeepCopy()
	if due := queueNotifications(w.inst, w.saved, w.findings, w.now()); !due.IsZero() {
		w.requeueWithin(due.Sub(w.now()))
	}
	if equality.Semantic.DeepEqual(status, w.saved) {
		return nil
	}
	type jsonPatch struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	steps := []jsonPatch{{"test", "/metadata/uid", w.inst.UID}, {"add", "/status", status}}
	if status.Notifications != nil {
		steps = append(steps, jsonPatch{"replace", "/metadata/resourceVersion", w.inst.ResourceVersion})
	}
	patch, err := json.Marshal(steps)
	if err != nil {
		return err
	}
	target := &v1alpha1.Installation{ObjectMeta: metav1.ObjectMeta{Name: w.inst.Name}}
	if err := w.client.Status().Patch(ctx, target, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return err
	}
	w.inst.ResourceVersion = target.ResourceVersion // events about one version with one reason are merged
	return nil
}

// readDeliveries takes over the record of the notifications as it is now, with the receivers that it is about.
func (w *statusWriter) readDeliveries(ctx context.Context) error {
	var live v1alpha1.Installation
	if err := w.live.Get(ctx, client.ObjectKeyFromObject(w.inst), &live); err != nil {
		return err
	}
	w.inst.ResourceVersion, w.inst.Spec.Notifications = live.ResourceVersion, live.Spec.Notifications
	w.saved.Notifications = live.Status.Notifications
	return nil
}

func (w *statusWriter) emit(n notice) {
	w.log.Info(n.message, "reason", n.reason)
	w.events.Eventf(w.inst, nil, n.kind, n.reason, cmp.Or(n.action, "Reconcile"), "%s", report.Shorten(n.message))
}

// warn emits a warning of the engine's.
func (w *statusWriter) warn(line string) {
	w.emit(warning("EngineWarning", w.findings.desired.hide(line)))
}
