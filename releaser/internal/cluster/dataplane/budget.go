package dataplane

import (
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A budget is a PodDisruptionBudget. Kubernetes applies those to evictions, not to rollouts.
type budget struct {
	name string
	// objection is empty if it allows a disruption.
	objection string
}

// applyBudget adds a budget to the workloads that it covers. pods are all those of its namespace.
func applyBudget(from *policyv1.PodDisruptionBudget, pods []*pod, workloads []*workload) {
	selector, err := metav1.LabelSelectorAsSelector(from.Spec.Selector)
	if err != nil {
		return // for evictions, too, it covers nothing
	}
	covers := func(p *pod) bool { return selector.Matches(p.labels) }
	var ready int32
	for _, p := range pods {
		if p.ready && covers(p) {
			ready++
		}
	}
	b := &budget{name: from.Name}
	switch status := from.Status; {
	case status.ObservedGeneration < from.Generation:
		b.objection = "the status of PodDisruptionBudget " + b.name + " is out of date"
	case status.DisruptionsAllowed < 1:
		b.objection = "PodDisruptionBudget " + b.name + " allows no disruption"
	case status.CurrentHealthy-ready >= status.DisruptionsAllowed:
		b.objection = "PodDisruptionBudget " + b.name + " counts pods that are no longer ready"
	}
	for _, w := range workloads {
		if w.any(covers) {
			w.budgets = append(w.budgets, b)
		}
	}
}
