package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/inject"
)

// A loader keeps the set of configs current, and then says so in their statuses.
// All changes lead to one and the same request, so only one pass runs at a time.
type loader struct {
	client         client.Client
	live           client.Reader
	namespace, pod string

	set      atomic.Pointer[inject.Set]
	compiled map[revision]*inject.Config
}

type revision struct {
	uid        types.UID
	generation int64
}

func (l *loader) addTo(m manager.Manager) error {
	all := func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{{}} }
	// A cluster with no configs sends no event, and its empty set must be loaded too.
	first := source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		queue.Add(reconcile.Request{})
		return nil
	})
	// An install may be waiting for the status, so the pauses between tries stay short.
	pauses := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, 10*time.Second)
	return builder.ControllerManagedBy(m).Named("injectorconfigs").WithOptions(controller.Options{RateLimiter: pauses}).
		Watches(&v1alpha1.InjectorConfig{}, handler.EnqueueRequestsFromMapFunc(all)).WatchesRawSource(first).Complete(l)
}

func (l *loader) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var list v1alpha1.InjectorConfigList
	if err := l.client.List(ctx, &list); err != nil {
		return reconcile.Result{}, err
	}
	compiled, configs := map[revision]*inject.Config{}, make([]*inject.Config, len(list.Items))
	for i := range list.Items {
		id := revision{list.Items[i].UID, list.Items[i].Generation}
		if configs[i] = l.compiled[id]; configs[i] == nil {
			configs[i] = inject.Compile(&list.Items[i])
		}
		compiled[id] = configs[i]
	}
	l.compiled = compiled
	l.set.Store(new(inject.NewSet(configs)))

	var problems []error
	for i := range list.Items {
		// After a conflict the newer object is on its way, and starts another pass.
		if err := l.report(ctx, &list.Items[i], configs[i].Err()); !apierrors.IsConflict(err) {
			problems = append(problems, client.IgnoreNotFound(err))
		}
	}
	return reconcile.Result{}, errors.Join(problems...)
}

// report adds this replica to a config's status, and drops those whose pods have gone.
func (l *loader) report(ctx context.Context, config *v1alpha1.InjectorConfig, invalid error) error {
	status, own := &config.Status, v1alpha1.InjectorReplica{Name: l.pod, ObservedGeneration: config.Generation}
	if slices.Contains(status.Replicas, own) {
		return nil
	}
	// The pods are read after the config, so a replica that is in the status and still runs is among them.
	pods := metav1.PartialObjectMetadataList{}
	pods.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
	if err := l.live.List(ctx, &pods, client.InNamespace(l.namespace), &client.ListOptions{Raw: &metav1.ListOptions{LabelSelector: inject.ReplicaSelector}}); err != nil {
		return fmt.Errorf("listing the replicas: %w", err)
	}
	status.Replicas = append(slices.DeleteFunc(status.Replicas, func(r v1alpha1.InjectorReplica) bool {
		return r.Name == l.pod || !slices.ContainsFunc(pods.Items, func(pod metav1.PartialObjectMetadata) bool { return pod.Name == r.Name })
	}), own)

	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: "Loaded", ObservedGeneration: config.Generation}
	if invalid != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, v1alpha1.ReasonInvalidSpec, inject.OneLine(invalid)
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	status.ObservedGeneration = config.Generation
	return l.client.Status().Update(ctx, config)
}
