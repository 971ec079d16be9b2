package fleet

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/version"
)

// specAnnotation holds the digest of the spec that a Fleet has last given an Installation, its pin aside.
const specAnnotation = "slipway.dev/fleet-spec"

// A member is one cluster of a fleet.
type member struct {
	name, wave string
	// spec is the template with the cluster's overrides, and digest its digest.
	spec   v1alpha1.InstallationSpec
	digest string
	// inst is nil until its first turn. It is the cache's, and must not be changed.
	inst *v1alpha1.Installation

	state   v1alpha1.ClusterState
	message string
	// write is what the plan makes of inst.
	write *v1alpha1.Installation
}

// release is what the cluster runs, or last did.
func (m *member) release() v1alpha1.Release {
	if m.inst == nil {
		return v1alpha1.Release{}
	}
	return v1alpha1.Release{Tag: m.inst.Status.Tag, Version: m.inst.Status.Version}
}

// compare orders releases. No release is below all.
func compare(a, b v1alpha1.Release) int {
	x, errX := version.Parse(a.Version)
	y, errY := version.Parse(b.Version)
	if errX != nil || errY != nil {
		return cmp.Compare(len(a.Version), len(b.Version))
	}
	return x.Compare(y)
}

// condition returns one of the Installation's, or an empty one.
func (m *member) condition(kind string) metav1.Condition {
	if m.inst == nil {
		return metav1.Condition{}
	}
	return *cmp.Or(meta.FindStatusCondition(m.inst.Status.Conditions, kind), &metav1.Condition{})
}

// isGiven reports whether the Installation has the member's spec, and is pinned to tag.
func (m *member) isGiven(tag string) bool {
	return m.inst != nil && m.inst.Annotations[specAnnotation] == m.digest && m.inst.Spec.Version == tag
}

// assess finds the state of a member that should run goal.
func (m *member) assess(goal, target v1alpha1.Release) {
	m.state, m.message = m.stateFor(goal), ""
	switch m.state {
	case v1alpha1.ClusterReady:
		if compare(goal, target) > 0 {
			m.state = v1alpha1.ClusterAhead
		}
	case v1alpha1.ClusterUnreachable, v1alpha1.ClusterUnhealthy:
		m.message = m.condition(v1alpha1.ConditionReady).Message
	case v1alpha1.ClusterFailed, v1alpha1.ClusterStalled:
		m.message = cmp.Or(m.condition(v1alpha1.ConditionStalled).Message, m.inst.Status.Summary)
	case v1alpha1.ClusterProgressing:
		m.message = m.inst.Status.Summary
	case v1alpha1.ClusterWaiting:
		if ready := m.condition(v1alpha1.ConditionReady); ready.Status != metav1.ConditionTrue {
			m.message = ready.Message
		}
	}
}

func (m *member) stateFor(goal v1alpha1.Release) v1alpha1.ClusterState {
	ready, stalled := m.condition(v1alpha1.ConditionReady), m.condition(v1alpha1.ConditionStalled)
	given := m.isGiven(goal.Tag) && (goal.Tag == "" || compare(m.release(), goal) <= 0 || m.inst.Spec.Upgrade.AllowDowngrade)
	undoing := m.rollingBack()
	switch {
	case ready.Reason == v1alpha1.ReasonUnreachable:
		return v1alpha1.ClusterUnreachable
	// A turn that began now would be blamed for the failure of the last.
	case !given && undoing != nil && stalled.Status != metav1.ConditionTrue:
		return v1alpha1.ClusterProgressing
	case !given:
		return v1alpha1.ClusterWaiting
	case !m.hasAnswered():
		return v1alpha1.ClusterProgressing
	case undoing != nil && undoing.To == goal.Tag || stalled.Reason == v1alpha1.ReasonFailed || stalled.Reason == v1alpha1.ReasonRollbackFailed:
		return v1alpha1.ClusterFailed
	case stalled.Status == metav1.ConditionTrue:
		return v1alpha1.ClusterStalled
	case m.inst.Status.Operation != nil || m.inst.Status.Tag == "" || goal.Tag != "" && m.inst.Status.Tag != goal.Tag || ready.Status == metav1.ConditionUnknown:
		return v1alpha1.ClusterProgressing
	// A cluster that has not tried a change cannot vouch for it.
	case ready.Reason == v1alpha1.ReasonSettingsPending:
		return v1alpha1.ClusterProgressing
	case ready.Status != metav1.ConditionTrue:
		return v1alpha1.ClusterUnhealthy
	}
	return v1alpha1.ClusterReady
}

// hasAnswered reports whether the Installation's status is about its present spec.
func (m *member) hasAnswered() bool { return m.inst.Status.ObservedGeneration == m.inst.Generation }

// rollingBack returns the operation that the cluster is undoing, or nil.
func (m *member) rollingBack() *v1alpha1.Operation {
	if m.inst == nil || m.inst.Status.Operation == nil || m.inst.Status.Operation.Failure == "" {
		return nil
	}
	return m.inst.Status.Operation
}

// failure says why a member has failed, without the advice that is meant for a lone Installation.
func (m *member) failure() string {
	if op := m.rollingBack(); op != nil {
		return op.Failure
	}
	if all := m.inst.Status.Failures; len(all) > 0 {
		return all[len(all)-1].Reason
	}
	return m.message
}

func (m *member) isSettled() bool {
	return m.state == v1alpha1.ClusterReady || m.state == v1alpha1.ClusterAhead
}

// edit returns the Installation that the plan will write, with what it owes to the Fleet at all times.
func (m *member) edit(fleet *v1alpha1.Fleet) *v1alpha1.Installation {
	if m.write == nil {
		m.write = cmp.Or(m.inst.DeepCopy(), &v1alpha1.Installation{ObjectMeta: metav1.ObjectMeta{Name: installationName(fleet.Name, m.name)}})
		metav1.SetMetaDataLabel(&m.write.ObjectMeta, v1alpha1.LabelFleet, fleet.Name)
		metav1.SetMetaDataLabel(&m.write.ObjectMeta, v1alpha1.LabelWave, m.wave)
		m.write.Spec.DeletionPolicy = fleet.Spec.Template.DeletionPolicy
		if !metav1.IsControlledBy(m.write, fleet) {
			m.write.OwnerReferences = append(m.write.OwnerReferences, *metav1.NewControllerRef(fleet, v1alpha1.GroupVersion.WithKind("Fleet")))
		}
	}
	return m.write
}

// refresh asks the Installation to look at the feed and the cluster now.
func (m *member) refresh(fleet *v1alpha1.Fleet, request string) {
	if m.inst.Annotations[v1alpha1.AnnotationRefresh] != request {
		metav1.SetMetaDataAnnotation(&m.edit(fleet).ObjectMeta, v1alpha1.AnnotationRefresh, request)
	}
}
