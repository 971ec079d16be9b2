// Package fleet is the controller of the Fleet kind.
//
// A Fleet touches no cluster. It keeps an Installation for each, pinned to one
// tag, and moves the pins wave by wave. All upgrading, validating and rolling
// back is the Installations' own. A pin counts as approved, so it goes up only
// where the template's policy and the wave allow that cluster's own step.
//
// A pass reads, plans with a pure function, writes the status, and only then
// the Installations. So a rollout is on record before any cluster hears of it.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/access"
	"github.com/slipway/slipway/releaser/internal/cluster/notify"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

// gather is how long changes of Installations and Secrets are collected for one pass, since a pass looks at all clusters.
const gather = time.Second

// Options configure the controller.
type Options struct {
	Feeds *access.Feeds
	Now   func() time.Time
}

type reconciler struct {
	Options
	// client reads from the cache, and live from the API server.
	client client.Client
	live   client.Reader
	events events.EventRecorder
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Setup adds the controller to a manager, whose cache must hold the Secrets of the operator's namespace.
func Setup(mgr manager.Manager, o Options) error {
	r := &reconciler{Options: o, client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder("slipway-operator")}
	if err := registerMetrics(mgr.GetClient(), mgr.Elected()); err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.Fleet{}, builder.WithPredicates(predicate.Or(
			predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}, notify.DeliveryChanged(),
		))).
		Watches(&v1alpha1.Installation{}, gathered(func(_ context.Context, inst client.Object) []string {
			return []string{inst.GetLabels()[v1alpha1.LabelFleet]}
		})).
		Watches(&corev1.Secret{}, gathered(r.allFleets)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 10,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Second, time.Minute),
		}).
		Complete(r)
}

func gathered(fleets func(context.Context, client.Object) []string) handler.Funcs {
	add := func(ctx context.Context, object client.Object, q queue) {
		for _, name := range fleets(ctx, object) {
			if name != "" {
				q.AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}, gather)
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { add(ctx, e.Object, q) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) { add(ctx, e.ObjectOld, q) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { add(ctx, e.Object, q) },
	}
}

func (r *reconciler) allFleets(ctx context.Context, _ client.Object) (names []string) {
	var list v1alpha1.FleetList
	if err := r.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "listing the Fleets")
	}
	for _, f := range list.Items {
		names = append(names, f.Name)
	}
	return names
}

// Reconcile makes one pass.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	fleet := &v1alpha1.Fleet{}
	if err := r.live.Get(ctx, request.NamespacedName, fleet); err != nil || fleet.DeletionTimestamp != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var secrets corev1.SecretList
	var installations v1alpha1.InstallationList
	if err := errors.Join(
		r.client.List(ctx, &secrets, client.InNamespace(r.Feeds.Secrets.Namespace), client.UnsafeDisableDeepCopy),
		r.client.List(ctx, &installations, client.MatchingLabels{v1alpha1.LabelFleet: fleet.Name}, client.UnsafeDisableDeepCopy),
	); err != nil {
		return reconcile.Result{}, err
	}
	before := fleet.Status.DeepCopy()
	w := observed{fleet: fleet, secrets: secrets.Items, installations: installations.Items}
	due := r.readFeed(ctx, &w)
	w.now = r.Now()
	p := makePlan(w)

	if !equality.Semantic.DeepEqual(before, &fleet.Status) {
		if err := r.client.Status().Update(ctx, fleet); err != nil {
			return requeueOnConflict(err)
		}
		r.announce(ctx, fleet, before, p.events)
	}
	if err := r.apply(ctx, fleet, p); err != nil {
		return requeueOnConflict(err)
	}
	if !p.until.IsZero() && p.until.Before(due) {
		due = p.until
	}
	return reconcile.Result{RequeueAfter: max(due.Sub(r.Now()), 100*time.Millisecond)}, nil
}

// requeueOnConflict takes a write that was based on an outdated read as a reason to look again.
func requeueOnConflict(err error) (reconcile.Result, error) {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return reconcile.Result{RequeueAfter: gather}, nil
	}
	return reconcile.Result{}, err
}

// readFeed has the status remember the feed as a product's state would. It returns when the next read is due.
func (r *reconciler) readFeed(ctx context.Context, w *observed) (due time.Time) {
	status := &w.fleet.Status
	reader, err := r.Feeds.Open(ctx, w.fleet.Spec.Template.Feed)
	if err != nil {
		w.invalid, w.feedErr = err, err
		return r.Now().Add(time.Hour)
	}
	if request := w.fleet.Annotations[v1alpha1.AnnotationRefresh]; request != status.ObservedRefresh {
		reader.Refresh = request
	}
	known := state.Feed{Sequence: status.Feed.Sequence, Keys: status.Feed.Keys, RetiredKeys: status.Feed.RetiredKeys}
	keys, err := known.Trusted(reader.Keys)
	var read source.Fetched
	if err == nil {
		read, err = reader.Fetch(ctx, feed.Trust{Keys: keys, Project: status.Product, Sequence: known.Sequence, Now: r.Now()})
	}
	if err == nil {
		err = known.Remember(reader.URL, read.Feed, keys)
	}
	if w.feedErr = err; err == nil {
		w.feed, w.registry, status.Product = read.Feed, read.Registry, read.Project
		status.Feed = v1alpha1.FeedTrust{Sequence: known.Sequence, Keys: known.Keys, RetiredKeys: known.RetiredKeys}
	}
	return reader.Due(reader.URL)
}

// apply goes on past a cluster whose Installation cannot be written.
func (r *reconciler) apply(ctx context.Context, fleet *v1alpha1.Fleet, p *plan) error {
	var failed, outdated error
	note := func(inst *v1alpha1.Installation, err error) bool {
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			outdated = err
		} else if err != nil && failed == nil {
			failed = fmt.Errorf("writing Installation %s: %w", inst.Name, err)
			r.events.Eventf(fleet, nil, corev1.EventTypeWarning, "WriteFailed", "Reconcile", "%s", report.Shorten(failed.Error()))
		}
		return err == nil
	}
	for _, inst := range p.writes {
		if inst.ResourceVersion == "" {
			note(inst, r.create(ctx, inst))
		} else {
			note(inst, r.client.Update(ctx, inst))
		}
	}
	for _, inst := range p.deletions {
		// The plan may have changed its deletion policy.
		if note(inst, r.client.Update(ctx, inst)) {
			note(inst, r.client.Delete(ctx, inst))
		}
	}
	if failed != nil {
		return failed
	}
	return outdated
}

// create accepts an Installation that an earlier pass has made, and that the cache does not have yet.
func (r *reconciler) create(ctx context.Context, inst *v1alpha1.Installation) error {
	err := r.client.Create(ctx, inst)
	if found := new(v1alpha1.Installation); apierrors.IsAlreadyExists(err) && r.live.Get(ctx, client.ObjectKeyFromObject(inst), found) == nil &&
		found.Labels[v1alpha1.LabelFleet] == inst.Labels[v1alpha1.LabelFleet] {
		return nil
	}
	return err
}

func (r *reconciler) announce(ctx context.Context, fleet *v1alpha1.Fleet, before *v1alpha1.FleetStatus, events []planEvent) {
	for _, notable := range []metav1.Condition{
		{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue}, {Type: v1alpha1.ConditionWithdrawn, Status: metav1.ConditionTrue},
		{Type: v1alpha1.ConditionFeedReady, Status: metav1.ConditionFalse}, {Type: v1alpha1.ConditionLostValues, Status: metav1.ConditionTrue},
	} {
		c := meta.FindStatusCondition(fleet.Status.Conditions, notable.Type)
		if c != nil && c.Status == notable.Status && !meta.IsStatusConditionPresentAndEqual(before.Conditions, c.Type, c.Status) {
			events = append(events, planEvent{corev1.EventTypeWarning, c.Reason, c.Message})
		}
	}
	for _, n := range events {
		log.FromContext(ctx).Info(n.message, "reason", n.reason)
		r.events.Eventf(fleet, nil, n.kind, n.reason, "Rollout", "%s", n.message)
	}
}
