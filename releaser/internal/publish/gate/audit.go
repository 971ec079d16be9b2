package gate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// An audit holds pods to the candidate's digests.
type audit struct {
	images     []candidateImage
	namespaces []string        // "" is all of them
	used       map[string]bool // names of the images that a container was seen to run
}

// auditPods runs work, and stops it with a refusal as soon as any pod names a
// repository of images without running that image. It watches, because the pods
// of hooks and tests may be gone by the end. It returns the images that ran.
func auditPods(ctx context.Context, client kubernetes.Interface, namespaces []string, images []candidateImage, work func(context.Context) error) ([]string, error) {
	a := audit{images, namespaces, map[string]bool{}}
	group, workCtx := errgroup.WithContext(ctx)
	watchCtx, stopWatching := context.WithCancel(workCtx)
	defer stopWatching()
	group.Go(func() error { return watchPods(watchCtx, client, a.check) })
	group.Go(func() error {
		defer stopWatching()
		return work(workCtx)
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	// The watch may have been a step behind.
	pods, err := client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	for _, pod := range pods.Items {
		if err := a.check(&pod); err != nil {
			return nil, err
		}
	}
	return sortedKeys(a.used), nil
}

// watchPods checks every state of every pod until ctx ends.
func watchPods(ctx context.Context, client kubernetes.Interface, check func(*corev1.Pod) error) error {
	for {
		// With no resource version, a watch starts with the pods that exist.
		events, err := client.CoreV1().Pods("").Watch(ctx, metav1.ListOptions{})
		if apierrors.IsForbidden(err) {
			return fmt.Errorf("watching pods, to see which images they run: %w\nLet the gate's user watch pods in all namespaces.", err)
		}
		if err == nil {
			if err := drain(events, check); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
}

func drain(events watch.Interface, check func(*corev1.Pod) error) error {
	defer events.Stop()
	for event := range events.ResultChan() {
		if pod, ok := event.Object.(*corev1.Pod); ok {
			if err := check(pod); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a audit) check(pod *corev1.Pod) error {
	// A pod that is on its way out may be an earlier release's.
	if pod.DeletionTimestamp != nil || !slices.Contains(a.namespaces, "") && !slices.Contains(a.namespaces, pod.Namespace) {
		return nil
	}
	running := map[string]string{}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		running[status.Name] = status.ImageID
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if err := a.checkContainer(c.Image, running[c.Name]); err != nil {
			return fault.Refused("container %s of pod %s/%s %w", c.Name, pod.Namespace, pod.Name, err)
		}
	}
	return nil
}

// checkContainer takes the image that a container names, and the ID of the one that it runs, if it has started.
func (a audit) checkContainer(named, imageID string) error {
	ref := parseReference(named)
	// Several images may share a repository, under different tags.
	ours := slices.DeleteFunc(slices.Clone(a.images), func(c candidateImage) bool { return !slices.Contains(c.repositories, ref.repository) })
	if len(ours) == 0 {
		return nil
	}
	i := slices.IndexFunc(ours, func(c candidateImage) bool {
		return c.has(ref.digest) || ref.digest == "" && ref.tag == c.Tag
	})
	if i < 0 {
		return fmt.Errorf("names %s, but this release is %s:%s@%s\nWrite the image into the chart with the package's values, such as image.tag: '{{ imageTag %q }}'.",
			named, ref.repository, ours[0].Tag, ours[0].index.Digest, ours[0].Name)
	}
	if imageID == "" {
		return nil
	}
	// A node knows an image by its configuration, and reports any one digest that led to that.
	image, digest := ours[i], imageID[strings.LastIndex(imageID, "@")+1:]
	if !slices.ContainsFunc(a.images, func(c candidateImage) bool { return c.has(digest) && c.twinOf(image) }) {
		return fmt.Errorf("runs %s, but this release's %s is %s\nCheck that no setup command loads another image under that name.", imageID, named, image.index.Digest)
	}
	a.used[image.Name] = true
	return nil
}
