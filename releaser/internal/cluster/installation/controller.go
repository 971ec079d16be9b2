// Package installation is the controller of the Installation kind.
//
// A reconciliation reads the feed and the cluster. If an operation is under way, [nextTask]
// says how it goes on. Otherwise package policy and [dueActions] say whether one begins.
// The engine changes the control plane, package dataplane the workloads, and package
// validate judges the result. An upgrade is committed only after all three.
//
// The process remembers nothing that matters. An operation's phase is stored in the engine's
// record of its step before the phase's work begins, and every phase can be repeated, so a
// reconciliation may be cut off anywhere. docs/operator.md describes the phases.
package installation

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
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
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/access"
	"github.com/slipway/slipway/releaser/internal/cluster/notify"
)

// workers is high because they mostly wait: for pods, or for a cluster that does not answer.
const workers = 100

// The cache's indexes.
const (
	bySecret  = "secret"
	byProduct = "product"
)

// Options configure the controller.
type Options struct {
	Feeds    *access.Feeds
	Clusters *access.Clusters
	// Probes carries the requests of a validation.
	Probes http.RoundTripper
	Self   Self
	// Holder names this process in a product's Lease.
	Holder string
	// LeaseDuration is that of [engine.Product].
	LeaseDuration time.Duration
	// MaxOperations bounds how many control planes are changed, rolled back or dry-run at once,
	// and so the memory that Helm takes.
	MaxOperations int
	// HealthInterval is the time between two reads of a product with no operation under way.
	HealthInterval time.Duration
	Now            func() time.Time
}

type reconciler struct {
	Options
	// client reads from the cache, and live from the API server.
	client     client.Client
	live       client.Reader
	events     events.EventRecorder
	operations *prometheus.CounterVec
	limiter    *limiter
}

// Setup adds the controller to a manager, whose cache must hold the Secrets of the operator's namespace.
func Setup(ctx context.Context, mgr manager.Manager, o Options) error {
	wake := make(chan event.GenericEvent, o.MaxOperations)
	r := &reconciler{Options: o, client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder("slipway-operator")}
	r.limiter = &limiter{free: o.MaxOperations, wake: func(name string) {
		select {
		case wake <- event.GenericEvent{Object: &v1alpha1.Installation{ObjectMeta: metav1.ObjectMeta{Name: name}}}:
		default: // it is reconciled again after HealthInterval
		}
	}}
	var err error
	if r.operations, err = registerMetrics(mgr.GetClient(), mgr.Elected()); err != nil {
		return err
	}
	for name, keys := range map[string]func(*v1alpha1.Installation) []string{bySecret: secretNames, byProduct: productKeys} {
		index := func(object client.Object) []string { return keys(object.(*v1alpha1.Installation)) }
		if err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.Installation{}, name, index); err != nil {
			return err
		}
	}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.Installation{}, builder.WithPredicates(predicate.Or(
			predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}, notify.DeliveryChanged(),
		))).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.usersOf)).
		WatchesRawSource(source.Channel(wake, &handler.EnqueueRequestForObject{})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Second, 2*time.Minute),
		}).
		Complete(r)
}

// secretNames lists the Secrets whose change may change what a reconciliation does.
func secretNames(inst *v1alpha1.Installation) []string {
	names := []string{inst.Spec.Feed.RegistrySecretName, inst.Spec.Feed.LoginSecretName}
	if ref := inst.Spec.Kubeconfig; ref != nil {
		names = append(names, ref.SecretName)
	}
	for _, pkg := range inst.Spec.Packages {
		for _, ref := range pkg.ValuesFrom {
			names = append(names, ref.SecretName)
		}
	}
	if validation := inst.Spec.Validation; validation != nil {
		for _, probe := range validation.Probes {
			names = append(names, probe.SecretName)
		}
		if validation.Prometheus != nil {
			names = append(names, validation.Prometheus.SecretName)
		}
	}
	return names
}

func (r *reconciler) usersOf(ctx context.Context, secret client.Object) (requests []reconcile.Request) {
	var list v1alpha1.InstallationList
	if err := r.client.List(ctx, &list, client.MatchingFields{bySecret: secret.GetName()}, client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "finding the users of a Secret", "secret", secret.GetName())
	}
	for _, inst := range list.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Name: inst.Name}})
	}
	return requests
}
