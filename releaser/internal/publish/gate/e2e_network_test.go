//go:build e2e

package gate

import (
	"context"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/tools/testbed"
)

func TestOneReplicaOfDNSIsEnough(t *testing.T) {
	plane := testbed.StartControlPlane(t)
	await := func(timeout time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		return awaitDNS(ctx, plane.Client)
	}
	equal(t, await(time.Minute), nil) // the cluster has none

	testbed.Output(t, plane.Command(t, "kubectl", "--namespace=kube-system", "create", "deployment", "coredns", "--image=coredns", "--replicas=2"))
	deployments := plane.Client.AppsV1().Deployments("kube-system")
	report := func(available int32) {
		live := must(deployments.Get(t.Context(), "coredns", metav1.GetOptions{}))
		live.Status = appsv1.DeploymentStatus{ObservedGeneration: live.Generation, Replicas: 2, UpdatedReplicas: 2, ReadyReplicas: available, AvailableReplicas: available}
		must(deployments.UpdateStatus(t.Context(), live, metav1.UpdateOptions{}))
	}
	report(0)
	fails(t, await(time.Second), fault.ExitFailed, "the cluster did not become ready", "kube-system/coredns")
	report(1)
	equal(t, await(time.Minute), nil)
}

func TestEveryNodeNeedsItsProxy(t *testing.T) {
	plane := testbed.StartControlPlane(t)
	equal(t, awaitProxy(t.Context(), plane.Client), nil) // the cluster has none

	labels, sets := map[string]string{"app": "proxy"}, plane.Client.AppsV1().DaemonSets("kube-system")
	live := must(sets.Create(t.Context(), &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "kube-proxy"}, Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "proxy", Image: "proxy"}}}},
	}}, metav1.CreateOptions{}))
	report := func(available int32) {
		live.Status = appsv1.DaemonSetStatus{ObservedGeneration: live.Generation, DesiredNumberScheduled: 2, CurrentNumberScheduled: 2,
			UpdatedNumberScheduled: 2, NumberReady: available, NumberAvailable: available}
		live = must(sets.UpdateStatus(t.Context(), live, metav1.UpdateOptions{}))
	}
	report(1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	fails(t, awaitProxy(ctx, plane.Client), fault.ExitFailed, "the cluster did not become ready", "kube-system/kube-proxy")
	report(2)
	equal(t, awaitProxy(t.Context(), plane.Client), nil)
}
