package dataplane

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/health"
)

const (
	kindDeployment  = "Deployment"
	kindStatefulSet = "StatefulSet"
	kindDaemonSet   = "DaemonSet"
)

// A workload is what a survey found out about the owner of some pods, or about a pod that has none.
type workload struct {
	health.Object
	version string // its resourceVersion
	// obstacle says why it is never restarted.
	obstacle string
	// template is a digest of its pods' spec.
	template string
	// record is that of its last restart, in whichever round. It is zero if there was none.
	record  record
	pods    []*pod
	budgets []*budget
	// health holds against it only the pods of its last restart.
	health health.Assessment
	log    []string

	step
}

// A pod is the little that is kept of one, since there may be many thousands.
type pod struct {
	name   string
	uid    types.UID
	labels labels.Set
	owner  *metav1.OwnerReference
	// mark is the annotation of the restart that it stems from.
	mark string
	uses []use
	// release is empty if it runs no image of the product.
	release string
	// movable says that it has a stale image which its workload's template does not name.
	movable bool
	ready   bool
	// since is when it became ready or unready.
	since   time.Time
	crashed bool
	// unready holds the status of a pod that is not ready.
	unready *corev1.Pod
}

func (c catalog) newPod(from *corev1.Pod, markKey string) *pod {
	p := &pod{name: from.Name, uid: from.UID, labels: from.Labels, owner: metav1.GetControllerOf(from),
		mark: from.Annotations[markKey], since: from.CreationTimestamp.Time}
	for _, condition := range from.Status.Conditions {
		if condition.Type == corev1.PodReady {
			p.ready, p.since = condition.Status == corev1.ConditionTrue, condition.LastTransitionTime.Time
		}
	}
	if !p.ready {
		p.unready = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: from.Name}, Spec: corev1.PodSpec{RestartPolicy: from.Spec.RestartPolicy}, Status: from.Status}
	}
	imageIDs := map[string]string{}
	for _, status := range slices.Concat(from.Status.InitContainerStatuses, from.Status.ContainerStatuses) {
		imageIDs[status.Name], p.crashed = status.ImageID, p.crashed || status.RestartCount > 0
	}
	for _, container := range slices.Concat(from.Spec.Containers, from.Spec.InitContainers) {
		if u, ours := c.identify(container.Image, imageIDs[container.Name]); ours {
			u.container = container.Name
			p.uses = append(p.uses, u)
		}
	}
	if len(p.uses) > 0 {
		p.release = c.release(p.uses)
	}
	return p
}

func (p *pod) stale() bool { return slices.ContainsFunc(p.uses, func(u use) bool { return u.stale }) }

// A controller is a Deployment, StatefulSet or DaemonSet.
type controller struct {
	metav1.Object
	kind     string
	template *corev1.PodTemplateSpec
	// idle says that it wants no pods.
	idle bool
	// inert says why a change of its template would not replace its pods.
	inert string
}

const onDelete = "its update strategy is OnDelete; delete its pods to move them"

func asController(object metav1.Object) controller {
	c := controller{Object: object}
	zero := func(n *int32) bool { return n != nil && *n == 0 }
	switch o := object.(type) {
	case *appsv1.Deployment:
		c.kind, c.template, c.idle = kindDeployment, &o.Spec.Template, zero(o.Spec.Replicas)
		if o.Spec.Paused {
			c.inert = "it is paused"
		}
	case *appsv1.StatefulSet:
		c.kind, c.template, c.idle = kindStatefulSet, &o.Spec.Template, zero(o.Spec.Replicas)
		if strategy := o.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
			c.inert = onDelete
		} else if rolling := strategy.RollingUpdate; rolling != nil && rolling.Partition != nil && *rolling.Partition > 0 {
			c.inert = fmt.Sprintf("its updates stop at partition %d", *rolling.Partition)
		}
	case *appsv1.DaemonSet:
		c.kind, c.template = kindDaemonSet, &o.Spec.Template
		if o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
			c.inert = onDelete
		}
	}
	return c
}

func (c controller) obstacle() string {
	optedIn := false
	for _, annotations := range []map[string]string{c.GetAnnotations(), c.template.Annotations} {
		// A misspelt "false" must not lead to a restart.
		value, set := annotations[v1alpha1.AnnotationRestart]
		if set && value != "true" {
			return "it opts out with the annotation " + v1alpha1.AnnotationRestart
		}
		optedIn = optedIn || set
	}
	// An owner that reverts the patch erases the count of tries with it.
	if owner := metav1.GetControllerOf(c); owner != nil && !optedIn {
		return fmt.Sprintf("%s %s controls it; to have it restarted, annotate it with %s=true", owner.Kind, owner.Name, v1alpha1.AnnotationRestart)
	}
	return c.inert
}

func (p Plane) newWorkload(images catalog, c controller, pods []*pod) *workload {
	spec, _ := json.Marshal(c.template.Spec) // it was decoded a moment ago
	w := &workload{
		Object:   health.Object{GroupKind: schema.GroupKind{Group: appsv1.GroupName, Kind: c.kind}, Namespace: c.GetNamespace(), Name: c.GetName()},
		version:  c.GetResourceVersion(),
		obstacle: c.obstacle(),
		template: fmt.Sprintf("%.6x", sha256.Sum256(spec)),
		record:   parseRecord(c.GetAnnotations()[p.recordKey()]),
		pods:     pods,
	}
	containers := slices.Concat(c.template.Spec.Containers, c.template.Spec.InitContainers)
	injected := func(u use) bool {
		return !slices.ContainsFunc(containers, func(own corev1.Container) bool {
			if own.Name != u.container {
				return false
			}
			_, ours := images.identify(own.Image, "")
			return ours || own.Image == u.reference
		})
	}
	var unready []corev1.Pod
	for _, pod := range pods {
		pod.movable = slices.ContainsFunc(pod.uses, func(u use) bool { return u.stale && injected(u) })
		if !pod.ready && w.fresh(pod) {
			unready = append(unready, *pod.unready)
		}
	}
	w.health = health.Assess(c.Object, unready)
	return w
}

// fresh reports whether the pod stems from the workload's last restart.
func (w *workload) fresh(p *pod) bool { return p.mark == w.record.mark() }

func (w *workload) healthy() bool { return w.health.Reason == "" }

func (w *workload) any(is func(*pod) bool) bool { return slices.ContainsFunc(w.pods, is) }

func (w *workload) movable() bool { return w.any(func(p *pod) bool { return p.movable }) }

// stripped reports whether the last restart gave it pods that lack the product's
// image, as happens when an injector is down and its webhook fails open.
func (w *workload) stripped() bool {
	r := w.record
	return r.Injected && r.Outcome != done && r.Template == w.template && w.any(func(p *pod) bool { return w.fresh(p) && len(p.uses) == 0 })
}

func (w *workload) readyPods() (n int) {
	for _, p := range w.pods {
		if p.ready {
			n++
		}
	}
	return n
}

// blamesProduct reports whether the container at fault runs an image of the product.
func (w *workload) blamesProduct() bool {
	return w.any(func(p *pod) bool {
		return p.name == w.health.Pod && slices.ContainsFunc(p.uses, func(u use) bool { return u.container == w.health.Container })
	})
}
