package gate

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/dist"
)

// A census notes the images of the pods that appear during one part of the gate.
type census struct {
	namespaces []string // "" is all of them
	// isSuites, if set, reports whether a pod is a suite's own. Only the containers that were injected into it count then.
	isSuites func(*corev1.Pod) bool
	// before holds the pods that were there at the start, and their controllers.
	before map[types.UID]bool
	pods   map[string]string // by image, the first pod that named it
}

// checkImageList runs work, and then names each image that a new pod had and images.txt lacks. That fails no gate.
func (r *run) checkImageList(ctx context.Context, c *testCluster, suites bool, work func() error) error {
	all := c.client.CoreV1().Pods("")
	pods, err := all.List(ctx, metav1.ListOptions{})
	if err != nil {
		r.logf("the pods' images are not compared with %s: %v", build.ImageListName, err)
		return work()
	}
	seen := newCensus(c.watched, pods.Items)
	if suites {
		operated := map[types.UID]bool{} // by pod, since a pod's controllers may be gone at its end
		seen.isSuites = func(pod *corev1.Pod) bool {
			if _, known := operated[pod.UID]; !known {
				operated[pod.UID] = isOperated(ctx, c.client, pod)
			}
			return !operated[pod.UID]
		}
	}
	watchCtx, stopWatching := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		// If watching is forbidden, the list below still finds the pods that stay.
		_ = watchPods(watchCtx, c.client, func(pod *corev1.Pod) error { seen.note(pod); return nil })
	})
	err = work()
	stopWatching()
	if watching.Wait(); err != nil {
		return err
	}
	if pods, err := all.List(ctx, metav1.ListOptions{}); err == nil {
		for _, pod := range pods.Items {
			seen.note(&pod)
		}
	}
	r.nameUnlisted(seen.pods)
	return nil
}

func (r *run) nameUnlisted(pods map[string]string) {
	list, _ := os.ReadFile(filepath.Join(r.candidate.Dist, dist.Assets, build.ImageListName)) // a release that names no image has none
	for _, image := range sortedKeys(pods) {
		if !isListed(string(list), image) && !slices.Contains(r.unlisted, image) {
			r.unlisted = append(r.unlisted, image)
			r.warnf("pod %s ran %s, which %s lacks\nIf users run it too, name it in a chart: in a variable or an argument, or in the annotation artifacthub.io/images.",
				pods[image], image, build.ImageListName)
		}
	}
}

// isListed takes any white space between images, since the list may be the project's own.
func isListed(list, image string) bool {
	ran := parseReference(image)
	return slices.ContainsFunc(strings.Fields(list), func(line string) bool {
		listed := parseReference(line)
		if ran.digest != "" && listed.digest != "" {
			return listed.repository == ran.repository && listed.digest == ran.digest
		}
		return listed.repository == ran.repository && listed.tag == ran.tag
	})
}

func newCensus(namespaces []string, existing []corev1.Pod) census {
	c := census{namespaces: namespaces, before: map[types.UID]bool{}, pods: map[string]string{}}
	for _, pod := range existing {
		c.before[pod.UID] = true
		// A StatefulSet or a DaemonSet stays through an upgrade, while its pods become the candidate's.
		if owner := metav1.GetControllerOf(&pod); owner != nil && (owner.Kind == "ReplicaSet" || owner.Kind == "Job") {
			c.before[owner.UID] = true
		}
	}
	return c
}

func (c census) note(pod *corev1.Pod) {
	if c.before[pod.UID] || !slices.Contains(c.namespaces, "") && !slices.Contains(c.namespaces, pod.Namespace) {
		return
	}
	owner := metav1.GetControllerOf(pod)
	foreign := isSystemPod(pod) || owner != nil && c.before[owner.UID] || c.isSuites != nil && c.isSuites(pod)
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if c.pods[container.Image] == "" && (!foreign || isInjected(pod, container.Name)) {
			c.pods[container.Image] = pod.Namespace + "/" + pod.Name
		}
	}
}

// isSystemPod reports whether a pod is kind's own. Some start late, and one starts for each volume.
func isSystemPod(pod *corev1.Pod) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return static || pod.Namespace == "local-path-storage" ||
		pod.Namespace == metav1.NamespaceSystem && slices.Contains([]string{"kube-proxy", "kube-dns", "kindnet"}, pod.Labels["k8s-app"])
}

// isOperated reports whether a pod's controllers lead up to a custom resource, so that an operator made it.
func isOperated(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) bool {
	var object metav1.Object = pod
	var err error
	namespace, apps, batch, get := pod.Namespace, client.AppsV1(), client.BatchV1(), metav1.GetOptions{}
	for range 3 { // as from a pod to its ReplicaSet, its Deployment and the resource
		owner := metav1.GetControllerOf(object)
		if owner == nil {
			return false
		}
		switch owner.APIVersion + " " + owner.Kind {
		case "apps/v1 ReplicaSet":
			object, err = apps.ReplicaSets(namespace).Get(ctx, owner.Name, get)
		case "apps/v1 Deployment":
			object, err = apps.Deployments(namespace).Get(ctx, owner.Name, get)
		case "apps/v1 StatefulSet":
			object, err = apps.StatefulSets(namespace).Get(ctx, owner.Name, get)
		case "apps/v1 DaemonSet":
			object, err = apps.DaemonSets(namespace).Get(ctx, owner.Name, get)
		case "batch/v1 Job":
			object, err = batch.Jobs(namespace).Get(ctx, owner.Name, get)
		case "batch/v1 CronJob":
			object, err = batch.CronJobs(namespace).Get(ctx, owner.Name, get)
		default:
			return strings.Contains(owner.APIVersion, ".")
		}
		if err != nil {
			return false
		}
	}
	return false
}

// isInjected reports whether admission added a container. The API server records
// who set which field before admission runs, so such a container has no manager.
func isInjected(pod *corev1.Pod, container string) bool {
	key, recorded := `k:{"name":"`+container+`"}`, false
	for _, entry := range pod.ManagedFields {
		var fields struct {
			Spec struct {
				Containers     map[string]json.RawMessage `json:"f:containers"`
				InitContainers map[string]json.RawMessage `json:"f:initContainers"`
			} `json:"f:spec"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		if fields.Spec.Containers[key] != nil || fields.Spec.InitContainers[key] != nil {
			return false
		}
		recorded = recorded || fields.Spec.Containers != nil
	}
	return recorded
}
