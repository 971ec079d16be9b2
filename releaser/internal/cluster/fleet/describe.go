package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
)

// An overview that would be longer than maxOverview counts the clusters that stand alike, if they are more than maxNamed.
const maxOverview, maxNamed = 240, 3

// describe writes the parts of the status that only tell people.
func (p *planner) describe() {
	p.status.ObservedGeneration, p.status.Clusters = p.fleet.Generation, nil
	halt := p.halt()
	for _, m := range p.members() {
		cluster := v1alpha1.ClusterStatus{Name: m.name, Wave: m.wave, State: m.state, Tag: m.release().Tag, Message: report.Brief(m.message)}
		cluster.Tag = cmp.Or(m.haltedAt(), cluster.Tag)
		if lost := p.lostValues(m); len(lost) > 0 && (m.message == "" || m.state == v1alpha1.ClusterProgressing) {
			cluster.Message = report.Brief(report.LostValues(lost))
		}
		// Its pin has been taken back, but people look for the cluster that has halted the fleet.
		if halt != nil && m.state != v1alpha1.ClusterUnreachable && cluster.Tag != halt.Tag && m.haltedAt() == "" && m.hasFailed(halt.Tag) {
			cluster.State, cluster.Message = v1alpha1.ClusterFailed, report.Brief(halt.Tag+" was rolled back: "+m.failure())
		}
		p.status.Clusters = append(p.status.Clusters, cluster)
	}
	if p.status.Overview = overview(p.spec.Waves, p.status.Clusters, len(p.status.Clusters)); len(p.status.Overview) > maxOverview {
		p.status.Overview = overview(p.spec.Waves, p.status.Clusters, maxNamed)
	}

	conditions, stalled := report.Conditions{List: &p.status.Conditions, Generation: p.fleet.Generation, Now: p.now}, p.stalled(halt)
	conditions.Set(v1alpha1.ConditionReady, p.ready())
	conditions.Set(v1alpha1.ConditionReconciling, p.reconciling(stalled))
	conditions.Set(v1alpha1.ConditionStalled, stalled)
	conditions.Set(v1alpha1.ConditionLostValues, p.lostValuesCondition())
	conditions.Set(v1alpha1.ConditionFeedReady, report.FeedReady(p.feed, p.feedErr, p.now))
	if p.decision != nil {
		conditions.Set(v1alpha1.ConditionUpToDate, p.upToDate())
		conditions.Set(v1alpha1.ConditionWithdrawn, p.withdrawn())
	}
	p.status.Summary = conditions.Summary()
}

func (p *planner) upToDate() *metav1.Condition {
	switch next, r := p.decision.Next, p.status.Rollout; {
	case next != nil && r == nil:
		return report.False(v1alpha1.ReasonSuspended, "%s is due, but the Fleet is suspended", next.Tag)
	case next != nil && next.Tag != r.To.Tag:
		return report.False(v1alpha1.ReasonUpgrading, "%s waits until the rollout of %s has ended", next.Tag, r.To.Tag)
	}
	members := p.members()
	if i := slices.IndexFunc(members, func(m *member) bool { return m.held != nil }); i >= 0 && p.status.Rollout == nil {
		m := members[i]
		return report.False(m.held.reason, "cluster %s is behind the fleet's %s: %s", m.name, p.status.Tag, m.held.message)
	}
	return report.UpToDate(p.decision.Reason, p.decision.Message)
}

// withdrawn is about the fleet's release, or one that a halted rollout has left on a cluster.
func (p *planner) withdrawn() *metav1.Condition {
	if w := p.withdrawal(p.status.Tag); w != nil {
		return report.Withdrawn(p.status.Tag, w)
	}
	for _, c := range p.status.Clusters {
		if w := p.withdrawal(c.Tag); w != nil {
			return report.Withdrawn(c.Tag+", which cluster "+c.Name+" runs,", w)
		}
	}
	return nil
}

// hasFailed reports whether the member's last operation towards tag has failed.
func (m *member) hasFailed(tag string) bool {
	if m.inst == nil {
		return false
	}
	if op := m.rollingBack(); op != nil {
		return op.To == tag
	}
	history := m.inst.Status.History
	i := slices.IndexFunc(history, func(o v1alpha1.Outcome) bool { return o.To == tag })
	return i >= 0 && history[i].Result != v1alpha1.ResultSucceeded
}

// halt returns the failure that keeps the fleet from a release, or nil.
func (p *planner) halt() *v1alpha1.Failure {
	if p.status.Rollout != nil && !p.goesBack() {
		return nil
	}
	for _, f := range slices.Backward(p.status.Failures) {
		if f.Attempt == p.attempt && (p.decision == nil || p.decision.Failed == f.Tag) {
			return &f
		}
	}
	return nil
}

func (p *planner) stalled(halt *v1alpha1.Failure) *metav1.Condition {
	switch {
	case p.invalid != nil:
		return report.True(v1alpha1.ReasonInvalidSpec, "%s", report.Explain(p.invalid))
	case halt != nil && p.status.Rollout == nil:
		why := strings.TrimSuffix(halt.Reason, ".")
		advice := "To try again, change the template or set the annotation " + v1alpha1.AnnotationRetry
		if slices.ContainsFunc(p.members(), func(m *member) bool { return slices.Contains(p.rolledBack(m), halt.Tag) }) {
			advice = "To try again, set the annotation " + v1alpha1.AnnotationRetry
		}
		if r := p.irreversible(halt.Tag); r != nil {
			advice = "No cluster is rolled back, since " + r.Tag + " is marked irreversible. " + advice
		}
		return report.True(v1alpha1.ReasonFailed, "The rollout of %s is halted, because %s. %s", halt.Tag, why, advice)
	case p.wait != nil && p.wait.stalled:
		return report.True(p.wait.reason, "%s", p.wait.message)
	}
	return nil
}

func (p *planner) reconciling(stalled *metav1.Condition) *metav1.Condition {
	switch {
	case stalled != nil || p.wait == nil:
		return nil
	case p.goesBack():
		return report.True(p.wait.reason, "Going back to %s: %s", p.target().Tag, p.wait.message)
	case p.status.Rollout != nil:
		return report.True(p.wait.reason, "Rolling out %s: %s", p.target().Tag, p.wait.message)
	}
	return report.True(p.wait.reason, "%s", p.wait.message)
}

func (p *planner) ready() *metav1.Condition {
	members := p.members()
	unsettled := slices.DeleteFunc(slices.Clone(members), (*member).isSettled)
	switch {
	case p.invalid != nil:
		return report.False(v1alpha1.ReasonInvalidSpec, "%s", report.Explain(p.invalid))
	case p.status.Rollout != nil:
		return report.Unknown(v1alpha1.ReasonProgressing, "%d of %d clusters are ready at %s", len(members)-len(unsettled), len(members), p.target().Tag)
	case len(unsettled) > 0:
		w := waitFor(unsettled[0])
		return report.False(w.reason, "%d of %d clusters are ready; %s", len(members)-len(unsettled), len(members), w.message)
	}
	return report.True(v1alpha1.ReasonHealthy, "%d of %d clusters are ready", len(members), len(members))
}

// overview reads like "global: hq v2 Ready | zones: eu v2 Progressing, 12 clusters v1 Waiting".
func overview(waves []v1alpha1.Wave, clusters []v1alpha1.ClusterStatus, named int) string {
	var parts []string
	for _, wave := range waves {
		var standings []string
		names := map[string][]string{}
		for _, c := range clusters {
			if c.Wave != wave.Name {
				continue
			}
			standing := strings.TrimSpace(c.Tag + " " + string(c.State))
			if names[standing] == nil {
				standings = append(standings, standing)
			}
			names[standing] = append(names[standing], strings.TrimSuffix(c.Name, "-kubeconfig"))
		}
		for i, standing := range standings {
			who := strings.Join(names[standing], "+")
			if n := len(names[standing]); n > named {
				who = fmt.Sprint(n, " clusters")
			}
			standings[i] = who + " " + standing
		}
		parts = append(parts, wave.Name+": "+cmp.Or(strings.Join(standings, ", "), "no cluster"))
	}
	return report.Shorten(strings.Join(parts, " | "))
}
