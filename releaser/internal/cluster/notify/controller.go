package notify

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/access"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
)

const (
	// workers is high because each receiver that hangs holds one, for postTimeout.
	workers = 500
	// maxRejected is how many messages a receiver may reject in one round before the rest wait for the next.
	maxRejected = 3
	// deliveryTimeout bounds a request and the write that records it.
	deliveryTimeout = 2 * postTimeout
)

// Options configure the controller.
type Options struct {
	Secrets   access.Secrets
	Transport http.RoundTripper
	PlainHTTP []string
	Now       func() time.Time
}

// A request is one receiver of one object. Each has its own turn and back-off.
type request struct{ name, receiver string }

type deliverer struct {
	Options
	// empty and emptyList are of the kind that it serves.
	empty     client.Object
	emptyList client.ObjectList
	// client reads from the cache, and live from the API server.
	client   client.Client
	live     client.Reader
	events   events.EventRecorder
	attempts *prometheus.CounterVec
	backoff  workqueue.TypedRateLimiter[request]
}

// Setup adds the controller that delivers the notifications of one kind, Installation or Fleet, which
// empty and emptyList give. The manager's cache must hold the Secrets of the operator's namespace.
func Setup(mgr manager.Manager, o Options, empty client.Object, emptyList client.ObjectList) (err error) {
	newBackoff := func() workqueue.TypedRateLimiter[request] {
		return workqueue.NewTypedItemExponentialFailureRateLimiter[request](time.Second, 5*time.Minute)
	}
	d := &deliverer{
		Options: o, empty: empty, emptyList: emptyList, backoff: newBackoff(),
		client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder("slipway-operator"),
	}
	if err := d.registerMetrics(mgr.Elected()); err != nil {
		return err
	}
	name := strings.ToLower(subjectOf(empty).kind) + "-notifications"
	return builder.TypedControllerManagedBy[request](mgr).
		Named(name).
		Watches(empty, objectHandler()).
		Watches(&corev1.Secret{}, handler.TypedEnqueueRequestsFromMapFunc(d.usersOf)).
		WithOptions(controller.TypedOptions[request]{MaxConcurrentReconciles: workers, RateLimiter: newBackoff()}).
		WithLogConstructor(func(r *request) logr.Logger {
			logger := mgr.GetLogger().WithValues("controller", name)
			if r != nil {
				logger = logger.WithValues("name", r.name, "receiver", r.receiver)
			}
			return logger
		}).
		Complete(d)
}

// objectHandler wakes a receiver that is new, changed or owed something new. Other updates would cut its back-off short.
func objectHandler() handler.TypedFuncs[client.Object, request] {
	type queue = workqueue.TypedRateLimitingInterface[request]
	return handler.TypedFuncs[client.Object, request]{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) {
			for _, r := range subjectOf(e.Object).receivers() {
				q.Add(request{e.Object.GetName(), r.Name})
			}
		},
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			before, after := subjectOf(e.ObjectOld), subjectOf(e.ObjectNew)
			for _, r := range after.receivers() {
				known := before.owed(r.Name)
				isNew := func(n v1alpha1.Notification) bool {
					return !slices.ContainsFunc(known, func(k v1alpha1.Notification) bool { return k.ID == n.ID })
				}
				changed := before.receiverStatus(r.Name) == nil || !equality.Semantic.DeepEqual(before.spec, after.spec)
				if changed || slices.ContainsFunc(after.owed(r.Name), isNew) {
					q.Add(request{e.ObjectNew.GetName(), r.Name})
				}
			}
		},
	}
}

// subjects returns the cache's objects, which must not be changed.
func (d *deliverer) subjects(ctx context.Context) (all []subject, err error) {
	list := d.emptyList.DeepCopyObject().(client.ObjectList)
	if err := d.client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		all = append(all, subjectOf(item.(client.Object)))
		return nil
	})
	return all, err
}

func (d *deliverer) usersOf(ctx context.Context, secret client.Object) (requests []request) {
	all, err := d.subjects(ctx)
	if err != nil {
		log.FromContext(ctx).Error(err, "finding the users of a Secret", "secret", secret.GetName())
	}
	for _, s := range all {
		for _, r := range s.receivers() {
			if r.URLFrom.SecretName == secret.GetName() {
				requests = append(requests, request{s.object.GetName(), r.Name})
			}
		}
	}
	return requests
}

// read goes to the API server, since the cache may still list what was just delivered.
func (d *deliverer) read(ctx context.Context, name string) (subject, error) {
	object := d.empty.DeepCopyObject().(client.Object)
	err := d.live.Get(ctx, client.ObjectKey{Name: name}, object)
	return subjectOf(object), err
}

// Reconcile delivers what one receiver is owed.
func (d *deliverer) Reconcile(ctx context.Context, r request) (reconcile.Result, error) {
	failed, err := d.deliver(ctx, r)
	if failed == nil || err != nil {
		d.backoff.Forget(r)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{RequeueAfter: max(d.backoff.When(r), failed.retryAfter)}, nil
}

// deliver posts in order, and records how that went. It goes past a few messages that the receiver rejects,
// so that one which a filter dislikes does not hold up the rest. With nothing owed, it still checks the Secret.
func (d *deliverer) deliver(ctx context.Context, r request) (*failure, error) {
	var failed *failure
	var rejected []string
	for ctx.Err() == nil {
		s, err := d.read(ctx, r.name)
		i := slices.IndexFunc(s.receivers(), func(receiver v1alpha1.Receiver) bool { return receiver.Name == r.receiver })
		if err != nil || i < 0 || s.receiverStatus(r.receiver) == nil {
			return nil, err
		}
		receiver := s.receivers()[i]
		u, unusable := d.address(ctx, receiver)
		if unusable != nil {
			return unusable, d.noteResult(ctx, s, r.receiver, unusable)
		}
		owed := slices.DeleteFunc(s.owed(r.receiver), func(n v1alpha1.Notification) bool { return slices.Contains(rejected, n.ID) })
		if len(owed) == 0 {
			return failed, d.noteResult(ctx, s, r.receiver, failed)
		}
		// An operator that is told to stop finishes this much, so that the next does not repeat the message.
		sending, cancel := context.WithTimeout(context.WithoutCancel(ctx), deliveryTimeout)
		last := d.post(sending, u, s.message(receiver.Type, owed[0]))
		if last == nil {
			d.attempts.WithLabelValues("delivered").Inc()
			err = d.noteAccepted(sending, s, r.receiver, owed[0])
		}
		cancel()
		if err != nil {
			return nil, err
		}
		if last == nil {
			continue
		}
		d.attempts.WithLabelValues("failed").Inc()
		failed, rejected = last, append(rejected, owed[0].ID)
		if !failed.rejected || len(rejected) == maxRejected {
			return failed, d.noteResult(ctx, s, r.receiver, failed)
		}
	}
	return nil, nil
}

func (d *deliverer) noteAccepted(ctx context.Context, s subject, receiver string, n v1alpha1.Notification) error {
	log.FromContext(ctx).Info("delivered", "id", n.ID, "type", n.Type, "tag", n.Tag)
	return d.update(ctx, s, receiver, func(s subject) { s.noteAccepted(receiver, n, d.Now()) })
}

// noteResult records how a round has ended, and emits an event for a new failure. failed is nil after success.
func (d *deliverer) noteResult(ctx context.Context, s subject, receiver string, failed *failure) error {
	var text string
	if failed != nil {
		text = report.Cut(failed.text, maxSummary)
	}
	if s.receiverStatus(receiver).Error == text {
		return nil
	}
	if failed != nil {
		message := fmt.Sprintf("Receiver %s fails: %s", receiver, text)
		log.FromContext(ctx).Info(message, "reason", v1alpha1.ReasonDeliveryFailed)
		// Events that differ only in their message are merged, so the action names the receiver.
		d.events.Eventf(s.object, nil, corev1.EventTypeWarning, v1alpha1.ReasonDeliveryFailed, "Notify "+receiver, "%s", message)
	}
	return d.update(ctx, s, receiver, func(s subject) { s.receiverStatus(receiver).Error = text })
}

// update changes the record. When another writer has come between, it reads the object and changes that.
func (d *deliverer) update(ctx context.Context, s subject, receiver string, change func(subject)) error {
	uid := s.object.GetUID()
	for s.object.GetUID() == uid && s.receiverStatus(receiver) != nil {
		patch := client.MergeFromWithOptions(s.object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
		change(s)
		s.settle(d.Now())
		err := d.client.Status().Patch(ctx, s.object, patch)
		if !apierrors.IsConflict(err) {
			return err
		}
		if s, err = d.read(ctx, s.object.GetName()); err != nil {
			return err
		}
	}
	return nil
}
