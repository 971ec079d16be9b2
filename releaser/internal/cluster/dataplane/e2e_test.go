//go:build e2e

package dataplane

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/fault"
)

func TestOnRealControllers(t *testing.T) {
	c := startCluster(t)
	for name, test := range map[string]func(*shop){
		"each-kind": movesEachKind, "left-alone": leavesAlone, "budget": holdsForBudget, "rollback": rollsBack,
		"unhealthy": excusesTheUnhealthy, "lag": boundsTries, "stripped": restoresSidecars, "many": readsPages, "selectors": selects,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(c.newShop(t, name))
		})
	}
}

func finished(p Progress) bool { return p.Pending+p.Held == 0 || p.Failure != nil }

func (s *shop) expect(got Progress, restarted, summary string) {
	s.t.Helper()
	if strings.Join(got.Restarted, " ") != restarted || !strings.HasPrefix(got.Summary, summary) || (got.Failure != nil) != strings.Contains(summary, "failed") {
		s.t.Fatalf("got %+v\nwant restarts of %q, and %q", got, restarted, summary)
	}
}

func movesEachKind(s *shop) {
	s.deployment("a", 2)
	s.statefulSet("b", 2, appsv1.StatefulSetUpdateStrategy{})
	s.daemonSet("c", "")
	s.settle("a:1 a:1 b:1 b:1 c:1")
	s.inject(sidecar("2"))
	for range 2 {
		s.expect(must(s.plane("v2").Look(s.t.Context())), "", "0 of 5 pods run v2; waiting: deployment each-kind/a and 2 more")
	}
	got := s.advance("v2", false, func(p Progress) bool {
		if len(p.Status.Behind) > 1 && p.Status.Behind[1].State == v1alpha1.WorkloadRestarting {
			s.t.Errorf("two at a time: %v", p.Status.Behind)
		}
		return finished(p)
	})
	s.expect(got, "a b c", "5 of 5 pods run v2")
	s.settle("a:2 a:2 b:2 b:2 c:2")
	again := s.plane("v2")
	again.Round = "next"
	s.expect(must(again.Advance(s.t.Context())), "", "5 of 5 pods run v2")
}

func leavesAlone(s *shop) {
	ctx, pods := s.t.Context(), s.Client.CoreV1().Pods(s.namespace)
	s.deployment("frozen", 1, func(d *appsv1.Deployment) { d.Labels = map[string]string{"frozen": "yes"} })
	s.statefulSet("manual", 1, appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType})
	s.statefulSet("part", 2, appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType,
		RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}})
	s.daemonSet("node", appsv1.OnDeleteDaemonSetStrategyType)
	s.deployment("web", 1)
	s.deployment("zero", 0)
	job := barePod("job")
	job.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "job", UID: "1", Controller: new(true)}}
	must(pods.Create(ctx, job, metav1.CreateOptions{}))
	must(pods.Create(ctx, barePod("bare"), metav1.CreateOptions{}))
	ended, ending := unmanagedPod("ended"), unmanagedPod("ending")
	ended, ending.Finalizers = must(pods.Create(ctx, ended, metav1.CreateOptions{})), []string{"tern.test/hold"}
	ended.Status.Phase = corev1.PodSucceeded
	must(pods.UpdateStatus(ctx, ended, metav1.UpdateOptions{}))
	must(pods.Create(ctx, ending, metav1.CreateOptions{}))
	must(0, pods.Delete(ctx, "ending", metav1.DeleteOptions{}))
	s.settle("bare:1 frozen:1 job:1 manual:1 node:1 part:1 part:1 web:1")

	s.inject(sidecar("2"))
	got := s.advance("v2", false, finished)
	s.expect(got, "web", "1 of 8 pods run v2; skipped: pod left-alone/bare and 5 more")
	for i, reason := range []string{"only the pods of", "change freeze", "only the pods of", "OnDelete", "OnDelete", "partition 1"} {
		if w := got.Status.Behind[i]; !strings.Contains(w.Message, reason) {
			s.t.Errorf("%v does not say %q", w, reason)
		}
	}
}

// unmanagedPod runs the proxy of v1, and neither the injector nor the kubelet touches it.
func unmanagedPod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "proxy", Image: sidecar("1")}}}}
}

func holdsForBudget(s *shop) {
	s.deployment("a", 2)
	s.deployment("b", 1)
	s.budget("a", 2)
	s.settle("a:1 a:1 b:1")
	s.inject(sidecar("2"))
	s.expect(s.advance("v2", false, func(p Progress) bool { return p.Pending == 0 }), "b", "1 of 3 pods run v2; held by a disruption budget: deployment budget/a")
	must(0, s.Client.PolicyV1().PodDisruptionBudgets(s.namespace).Delete(s.t.Context(), "a", metav1.DeleteOptions{}))
	s.budget("a", 1)
	s.expect(s.advance("v2", false, finished), "a", "3 of 3 pods run v2")
}

func rollsBack(s *shop) {
	s.statefulSet("db", 2, appsv1.StatefulSetUpdateStrategy{})
	s.budget("db", 1)
	s.settle("db:1 db:1")
	s.inject(sidecar("3"))
	got := s.advance("v3", false, func(p Progress) bool { return p.Failure != nil })
	s.expect(got, "db", "1 of 2 pods run v3; failed")
	if want := "statefulset rollback/db: container proxy of pod db-1 is in a crash loop"; !strings.HasPrefix(got.Failure.Error(), want) {
		s.t.Errorf("got %q, want %q", got.Failure, want)
	}
	s.inject(sidecar("1"))
	s.deployment("web", 1)
	s.settle("db:1 db:3! web:1")
	s.expect(must(s.plane("v3").Advance(s.t.Context())), "", "1 of 3 pods run v3; failed")

	s.eventually("the budget is closed", func() bool {
		return must(s.Client.PolicyV1().PodDisruptionBudgets(s.namespace).Get(s.t.Context(), "db", metav1.GetOptions{})).Status.DisruptionsAllowed == 0
	})
	s.expect(s.advance("v1", true, finished), "db", "3 of 3 pods run v1")
	s.settle("db:1 db:1 web:1")
}

func excusesTheUnhealthy(s *shop) {
	s.deployment("a", 1, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "broken" })
	s.deployment("b", 1)
	s.settle("a:1! b:1")
	s.inject(sidecar("2"))
	s.expect(s.advance("v2", false, finished), "b a", "2 of 3 pods run v2; skipped: deployment unhealthy/a")
}

// hurry is [finished] with a clock that passes every pause.
func (s *shop) hurry(p Progress) bool {
	s.skew += time.Minute
	return finished(p)
}

func boundsTries(s *shop) {
	s.deployment("a", 1)
	s.settle("a:1")
	s.expect(s.advance("v2", false, s.hurry), "a a a", "0 of 1 pods run v2; skipped")
	s.expect(s.advance("v2", false, s.hurry), "", "0 of 1 pods run v2; skipped")
}

func restoresSidecars(s *shop) {
	s.deployment("a", 1)
	s.deployment("b", 1)
	s.settle("a:1 b:1")
	s.inject("")
	s.expect(s.advance("v2", false, s.hurry), "a a a", "0 of 1 pods run v2; failed: deployment stripped/a")
	s.inject(sidecar("1"))
	s.expect(s.advance("v1", true, s.hurry), "a", "2 of 2 pods run v1")
}

func readsPages(s *shop) {
	for i := range pageSize + 1 {
		must(s.Client.CoreV1().Pods(s.namespace).Create(s.t.Context(), unmanagedPod(fmt.Sprint("p", i)), metav1.CreateOptions{}))
	}
	s.expect(must(s.plane("v1").Look(s.t.Context())), "", "501 of 501 pods run v1")
}

func selects(s *shop) {
	s.deployment("a", 1)
	s.deployment("b", 2, func(d *appsv1.Deployment) { d.Labels = map[string]string{"tier": "web"} })
	s.settle("a:1 b:1 b:1")
	p := s.plane("v2")
	p.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "web"}}
	s.expect(must(p.Look(s.t.Context())), "", "0 of 2 pods run v2; waiting: deployment selectors/b")
	p.Spec.NamespaceSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "team", Operator: "Is"}}
	if _, err := p.Advance(s.t.Context()); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), "dataPlane.namespaceSelector") {
		s.t.Errorf("got %v", err)
	}
}
