package health

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
)

type watchFunc func(context.Context, metav1.ListOptions) (watch.Interface, error)

// watch signals each change of a workload, Job or Pod among objects, until ctx ends. A watch only
// brings the next look forward, so one that is forbidden or breaks off changes no verdict.
func (c Checker) watch(ctx context.Context, objects []Object) <-chan struct{} {
	changed := make(chan struct{}, 1)
	for _, o := range objects {
		start := c.watcherOf(o)
		if start == nil {
			continue
		}
		go func() {
			w, err := start(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, o.Name).String()})
			if err != nil {
				return
			}
			defer w.Stop()
			for range w.ResultChan() {
				select {
				case changed <- struct{}{}:
				default:
				}
			}
		}()
	}
	return changed
}

func (c Checker) watcherOf(o Object) watchFunc {
	switch o.GroupKind.String() {
	case "Deployment.apps":
		return c.Client.AppsV1().Deployments(o.Namespace).Watch
	case "StatefulSet.apps":
		return c.Client.AppsV1().StatefulSets(o.Namespace).Watch
	case "DaemonSet.apps":
		return c.Client.AppsV1().DaemonSets(o.Namespace).Watch
	case "Job.batch":
		return c.Client.BatchV1().Jobs(o.Namespace).Watch
	case "Pod":
		return c.Client.CoreV1().Pods(o.Namespace).Watch
	}
	return nil
}
