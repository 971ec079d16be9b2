package dataplane

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/health"
	"github.com/slipway/slipway/releaser/internal/fault"
)

const (
	pageSize = 500
	// readers is how many namespaces are read at a time.
	readers = 8
)

// survey returns, in a fixed order, the opted-in workloads that have to do with the product, each with its step.
func (p Plane) survey(ctx context.Context) ([]*workload, error) {
	optedIn, err := parseSelector("namespaceSelector", &p.Spec.NamespaceSelector)
	if err != nil {
		return nil, err
	}
	selector, err := parseSelector("selector", cmp.Or(p.Spec.Selector, &metav1.LabelSelector{}))
	if err != nil {
		return nil, err
	}
	var namespaces []string
	err = each(ctx, p.Client.CoreV1().Namespaces().List, metav1.ListOptions{LabelSelector: optedIn.String()}, func(n *corev1.Namespace) {
		if n.DeletionTimestamp == nil {
			namespaces = append(namespaces, n.Name)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing the data plane's namespaces: %w", err)
	}
	images, found := newCatalog(p.Tag, p.Images, p.Known), make([][]*workload, len(namespaces))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for i, namespace := range namespaces {
		group.Go(func() (err error) {
			if found[i], err = p.surveyNamespace(ctx, namespace, images, selector); err != nil {
				return fmt.Errorf("reading the workloads of namespace %s: %w", namespace, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	workloads := slices.Concat(found...)
	slices.SortFunc(workloads, func(a, b *workload) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
	return workloads, nil
}

func parseSelector(field string, from *metav1.LabelSelector) (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(from)
	if err != nil {
		return nil, fault.Invalid("dataPlane.%s: %w\nWrite it as a label selector, such as {matchLabels: {team: shop}}.", field, err)
	}
	return selector, nil
}

func (p Plane) surveyNamespace(ctx context.Context, namespace string, images catalog, selector labels.Selector) ([]*workload, error) {
	// Controllers come first: one that says it has rolled out must not be seen with the pods from before.
	controllers, err := p.controllers(ctx, namespace)
	if err != nil {
		return nil, err
	}
	var pods []*pod
	markKey, unfinished := p.markKey(), metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}
	err = each(ctx, p.Client.CoreV1().Pods(namespace).List, unfinished, func(from *corev1.Pod) {
		if from.DeletionTimestamp == nil {
			pods = append(pods, images.newPod(from, markKey))
		}
	})
	if err != nil {
		return nil, err
	}
	workloads := p.gather(namespace, images, selector, controllers, pods)
	if slices.ContainsFunc(workloads, func(w *workload) bool { return w.state == v1alpha1.WorkloadWaiting }) {
		err = each(ctx, p.Client.PolicyV1().PodDisruptionBudgets(namespace).List, metav1.ListOptions{}, func(b *policyv1.PodDisruptionBudget) {
			applyBudget(b, pods, workloads)
		})
	}
	return workloads, err
}

func (p Plane) controllers(ctx context.Context, namespace string) (found []controller, err error) {
	apps, all := p.Client.AppsV1(), metav1.ListOptions{}
	add := func(object metav1.Object) { found = append(found, asController(object)) }
	if err := each(ctx, apps.Deployments(namespace).List, all, add); err != nil {
		return nil, err
	}
	if err := each(ctx, apps.StatefulSets(namespace).List, all, add); err != nil {
		return nil, err
	}
	err = each(ctx, apps.DaemonSets(namespace).List, all, add)
	return found, err
}

// each visits the items of a list, a page at a time.
func each[List runtime.Object, Item any](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions, visit func(Item)) error {
	for options.Limit = pageSize; ; {
		page, err := list(ctx, options)
		if err != nil {
			return err
		}
		if err := meta.EachListItem(page, func(item runtime.Object) error { visit(item.(Item)); return nil }); err != nil {
			return err
		}
		if options.Continue = any(page).(metav1.ListInterface).GetContinue(); options.Continue == "" {
			return nil
		}
	}
}

// An owner names what a pod of some namespace belongs to.
type owner struct {
	schema.GroupKind
	name string
}

// ownerOf finds a Deployment by the name that it gives its ReplicaSets. That saves listing those, ten to a Deployment.
func ownerOf(p *pod) owner {
	if p.owner == nil {
		return owner{schema.GroupKind{Kind: "Pod"}, p.name}
	}
	o := owner{schema.FromAPIVersionAndKind(p.owner.APIVersion, p.owner.Kind).GroupKind(), p.owner.Name}
	if name, ok := strings.CutSuffix(o.name, "-"+p.labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && o.Kind == "ReplicaSet" {
		o.Kind, o.name = kindDeployment, name
	}
	return o
}

// gather sorts a namespace's pods into workloads, and decides on each.
func (p Plane) gather(namespace string, images catalog, selector labels.Selector, controllers []controller, pods []*pod) []*workload {
	owned := map[owner][]*pod{}
	for _, pod := range pods {
		o := ownerOf(pod)
		owned[o] = append(owned[o], pod)
	}
	runsProduct := func(p *pod) bool { return len(p.uses) > 0 }
	var workloads []*workload
	for _, c := range controllers {
		o := owner{schema.GroupKind{Group: appsv1.GroupName, Kind: c.kind}, c.GetName()}
		own := owned[o]
		delete(owned, o)
		involved := c.GetAnnotations()[p.recordKey()] != "" || slices.ContainsFunc(own, runsProduct)
		if involved && !c.idle && c.GetDeletionTimestamp() == nil && selector.Matches(labels.Set(c.GetLabels())) {
			workloads = append(workloads, p.newWorkload(images, c, own))
		}
	}
	for o, own := range owned {
		if slices.ContainsFunc(own, runsProduct) && selector.Matches(own[0].labels) {
			workloads = append(workloads, &workload{
				Object:   health.Object{GroupKind: o.GroupKind, Namespace: namespace, Name: o.name},
				obstacle: "only the pods of a Deployment, StatefulSet or DaemonSet are restarted",
				pods:     own,
			})
		}
	}
	for _, w := range workloads {
		w.step = p.decide(w)
	}
	return workloads
}
