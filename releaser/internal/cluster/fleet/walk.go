package fleet

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

// A wait is what keeps a fleet from its target.
type wait struct {
	reason, message string
	// stalled says that it will not end by itself.
	stalled bool
}

func waitFor(m *member) *wait {
	w := &wait{reason: v1alpha1.ReasonProgressing, message: fmt.Sprintf("cluster %s of wave %s is %s", m.name, m.wave, m.state)}
	switch m.state {
	case v1alpha1.ClusterFailed:
		w.reason, w.stalled = v1alpha1.ReasonFailed, true
	case v1alpha1.ClusterStalled:
		w.reason, w.stalled = v1alpha1.ReasonRefused, true
	case v1alpha1.ClusterUnreachable, v1alpha1.ClusterUnhealthy:
		w.reason = string(m.state)
	}
	if m.message != "" {
		w.message += ": " + m.message
	}
	return w
}

// target is the rollout's release, or with none the fleet's.
func (p *planner) target() v1alpha1.Release {
	if r := p.status.Rollout; r != nil {
		return r.To
	}
	return p.status.Release
}

// goal is the target, or the member's own release if that is higher. Only the way back takes a cluster down.
func (p *planner) goal(m *member) v1alpha1.Release {
	own := m.release()
	if compare(own, p.target()) > 0 && (!p.goesBack() || compare(own, p.status.Rollout.From) > 0) {
		return own
	}
	return p.target()
}

func (p *planner) assess() {
	for _, m := range p.members() {
		m.assess(p.goal(m), p.target())
	}
}

// recall takes back, at once and in every wave, a pin that a cluster has not acted on and that no longer stands.
func (p *planner) recall() {
	for _, m := range p.members() {
		if m.inst == nil {
			continue
		}
		if m.inst.Labels[v1alpha1.LabelWave] != m.wave || !metav1.IsControlledBy(m.inst, p.fleet) {
			m.edit(p.fleet)
		}
		pin, own := m.inst.Spec.Version, m.release().Tag
		if own == "" {
			own = p.status.Tag
		}
		if pin != own && (pin != p.goal(m).Tag || p.spec.Suspend && m.inst.Status.Operation == nil) {
			spec := &m.edit(p.fleet).Spec
			spec.Version, spec.VersionRange, spec.Upgrade.AllowDowngrade = own, "", false
		}
	}
}

// give writes a member's spec and pin. A person's suspension of the one cluster stays.
func (p *planner) give(m *member, tag string, down bool) {
	inst := m.edit(p.fleet)
	suspended := inst.Spec.Suspend
	inst.Spec = m.spec
	inst.Spec.Version, inst.Spec.Upgrade.AllowDowngrade, inst.Spec.Suspend = tag, down, suspended
	metav1.SetMetaDataAnnotation(&inst.ObjectMeta, specAnnotation, m.digest)
	metav1.SetMetaDataAnnotation(&inst.ObjectMeta, v1alpha1.AnnotationRetry, p.attempt)
	m.state, m.message = v1alpha1.ClusterProgressing, ""
}

// walk gives turns to the first wave that is not through, and returns what that waits for, or nil if all are.
func (p *planner) walk() *wait {
	for n := range p.waves {
		if p.goesBack() {
			n = len(p.waves) - 1 - n
		}
		wave := p.spec.Waves[n]
		waiting := p.move(n)
		if r := p.status.Rollout; r != nil && !p.goesBack() && !slices.Contains(r.Passed, wave.Name) {
			if waiting != nil {
				r.SoakStarted = metav1.Time{}
			} else if waiting = p.soak(wave, p.waves[n]); waiting == nil {
				r.Passed, r.SoakStarted = append(r.Passed, wave.Name), metav1.Time{}
			}
		}
		if waiting != nil {
			return waiting
		}
	}
	return nil
}

// move gives as many turns in a wave as it may.
func (p *planner) move(n int) *wait {
	wave := p.spec.Waves[n]
	by := map[v1alpha1.ClusterState][]*member{}
	for _, m := range p.waves[n] {
		if m.state == v1alpha1.ClusterFailed && m.inst.Annotations[v1alpha1.AnnotationRetry] != p.attempt && m.rollingBack() == nil {
			m.state = v1alpha1.ClusterWaiting
		}
		if p.matters(m, n) {
			by[m.state] = append(by[m.state], m)
		}
	}
	troubled := slices.Concat(by[v1alpha1.ClusterFailed], by[v1alpha1.ClusterStalled], by[v1alpha1.ClusterUnhealthy])
	busy, queue := by[v1alpha1.ClusterProgressing], by[v1alpha1.ClusterWaiting]
	if len(troubled) > 0 && !p.goesBack() {
		return waitFor(troubled[0])
	}
	if len(queue) > 0 {
		if held := p.hold(wave); held != nil {
			return held
		}
	}
	for _, m := range queue {
		if wave.MaxConcurrent == 0 || len(busy) < int(wave.MaxConcurrent) {
			p.give(m, p.goal(m).Tag, p.goesBack())
			busy = append(busy, m)
		}
	}
	switch unreachable := by[v1alpha1.ClusterUnreachable]; {
	case len(troubled) > 0:
		return waitFor(troubled[0])
	case len(busy) > 0:
		settled := len(slices.DeleteFunc(slices.Clone(p.waves[n]), func(m *member) bool { return !m.isSettled() }))
		return &wait{reason: v1alpha1.ReasonProgressing, message: fmt.Sprintf("wave %s has %d of %d clusters ready", wave.Name, settled, len(p.waves[n]))}
	case len(unreachable) > int(wave.ToleratedUnreachable) || len(unreachable) > 0 && p.goesBack():
		return waitFor(unreachable[0])
	}
	return nil
}

// matters reports whether a member's state has a say in its wave's.
func (p *planner) matters(m *member, wave int) bool {
	own := m.release()
	switch {
	case p.goesBack():
		// Whatever is above the target must come down, or it would be ahead of the waves that follow.
		return m.inst != nil && (compare(own, p.goal(m)) > 0 || m.inst.Status.Operation != nil && m.state != v1alpha1.ClusterUnreachable)
	case p.status.Rollout != nil:
		return true
	case m.state == v1alpha1.ClusterUnreachable:
		return wave == 0 && len(p.waves) > 1 && compare(own, p.target()) < 0
	}
	return true
}

// hold returns what keeps a wave from giving turns.
func (p *planner) hold(wave v1alpha1.Wave) *wait {
	r := p.status.Rollout
	switch {
	case p.spec.Suspend:
		return &wait{reason: v1alpha1.ReasonSuspended, message: "the Fleet is suspended"}
	case p.goesBack():
	case p.feed == nil:
		return &wait{reason: v1alpha1.ReasonFeedUnavailable, message: "the feed cannot be read, so a withdrawal would go unnoticed"}
	case r != nil && wave.RequireApproval && wave.Approved != r.To.Tag:
		return &wait{reason: v1alpha1.ReasonWaitingForApproval, message: fmt.Sprintf("wave %s waits for approval: set its approved to %s", wave.Name, r.To.Tag)}
	}
	return nil
}

// soak waits out a healthy wave's soak, and then has its clusters looked at once more.
func (p *planner) soak(wave v1alpha1.Wave, members []*member) (waiting *wait) {
	r, length := p.status.Rollout, wave.Soak.Or(0)
	if length == 0 || len(members) == 0 {
		return nil
	}
	if r.SoakStarted.IsZero() {
		r.SoakStarted = p.stamp()
	}
	soaking := &wait{reason: v1alpha1.ReasonSoaking, message: fmt.Sprintf("wave %s soaks until %s", wave.Name, r.SoakStarted.Add(length).UTC().Format(time.DateTime+" MST"))}
	if end := r.SoakStarted.Add(length); p.now.Before(end) {
		p.wake(end)
		return soaking
	}
	request := r.SoakStarted.UTC().Format(time.RFC3339)
	for _, m := range members {
		if m.isSettled() && m.inst.Status.ObservedRefresh != request {
			waiting = soaking
			if m.inst.Annotations[v1alpha1.AnnotationRefresh] != request {
				metav1.SetMetaDataAnnotation(&m.edit(p.fleet).ObjectMeta, v1alpha1.AnnotationRefresh, request)
			}
		}
	}
	return waiting
}
