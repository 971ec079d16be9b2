package fleet

import (
	"cmp"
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

// entry is the release at which a cluster joins before its turn: the fleet's, unless the fleet is going below that.
func (p *planner) entry() v1alpha1.Release {
	if p.goesBack() {
		return p.target()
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
		pin, own := m.inst.Spec.Version, cmp.Or(m.release().Tag, p.entry().Tag)
		if pin != own && (pin != p.goal(m).Tag || p.spec.Suspend && m.inst.Status.Operation == nil) {
			spec := &m.edit(p.fleet).Spec
			spec.Version, spec.VersionRange, spec.Upgrade.AllowDowngrade = own, "", false
		}
	}
}

// give writes a member's spec and pin. A person's suspension of the one cluster stays.
func (p *planner) give(m *member, tag string, down bool) {
	inst := m.edit(p.fleet)
	spec := m.spec.DeepCopy()
	spec.Version, spec.Upgrade.AllowDowngrade, spec.Suspend, spec.DeletionPolicy = tag, down, inst.Spec.Suspend, inst.Spec.DeletionPolicy
	inst.Spec = *spec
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
	wave, by := p.spec.Waves[n], p.byState(n)
	troubled := slices.Concat(by[v1alpha1.ClusterFailed], by[v1alpha1.ClusterStalled], by[v1alpha1.ClusterUnhealthy])
	busy, queue, unreachable := by[v1alpha1.ClusterProgressing], by[v1alpha1.ClusterWaiting], by[v1alpha1.ClusterUnreachable]
	if len(troubled) > 0 && !p.goesBack() {
		return waitFor(troubled[0])
	}
	// A cluster that is left behind will catch up unasked, so it too must be free to go now.
	behind := slices.ContainsFunc(unreachable, func(m *member) bool { return compare(m.release(), p.target()) < 0 })
	if held := p.hold(wave); held != nil && (len(queue) > 0 || behind) {
		return held
	}
	// A cluster that is still at its last turn has its place already.
	idle := func(m *member) bool { return m.inst == nil || m.inst.Status.Operation == nil }
	atWork := slices.DeleteFunc(slices.Clone(queue), idle)
	for _, m := range append(atWork, slices.DeleteFunc(queue, func(m *member) bool { return !idle(m) })...) {
		if hasRoom(wave, len(busy)) {
			p.give(m, p.goal(m).Tag, p.goesBack())
			busy = append(busy, m)
		}
	}
	switch {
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

func hasRoom(wave v1alpha1.Wave, busy int) bool {
	return wave.MaxConcurrent == 0 || busy < int(wave.MaxConcurrent)
}

// byState returns the members that have a say in a wave, in the order of their turns.
func (p *planner) byState(wave int) map[v1alpha1.ClusterState][]*member {
	members, by := slices.Clone(p.waves[wave]), map[v1alpha1.ClusterState][]*member{}
	if p.goesBack() {
		slices.Reverse(members)
	}
	for _, m := range members {
		if m.state == v1alpha1.ClusterFailed && m.inst.Annotations[v1alpha1.AnnotationRetry] != p.attempt && m.rollingBack() == nil {
			m.state = v1alpha1.ClusterWaiting
		}
		if p.matters(m, wave) {
			by[m.state] = append(by[m.state], m)
		}
	}
	return by
}

func (p *planner) matters(m *member, wave int) bool {
	switch {
	case p.goesBack():
		return p.mayBeAbove(m)
	case p.status.Rollout == nil && m.state == v1alpha1.ClusterUnreachable:
		return wave == 0 && len(p.waves) > 1 && compare(m.release(), p.target()) < 0
	}
	return true
}

// mayBeAbove reports whether the way back must wait for a member, which would otherwise be ahead of the
// waves that follow. Until its Installation has seen a pin taken back, it may yet begin to upgrade.
func (p *planner) mayBeAbove(m *member) bool {
	if m.inst == nil {
		return false
	}
	goal, op := p.goal(m), m.inst.Status.Operation
	return compare(m.release(), goal) > 0 || m.inst.Spec.Version != goal.Tag && m.inst.Spec.Version != m.release().Tag ||
		!m.hasAnswered() || op != nil && (op.To != goal.Tag || m.state != v1alpha1.ClusterUnreachable)
}

// join installs the fleet's release on new clusters that the walk has not come to, so that they
// wait for no soak or approval. They do wait until the earlier waves have that release.
func (p *planner) join() {
	if p.spec.Suspend || p.feed == nil {
		return
	}
	entry := p.entry()
	for n, wave := range p.spec.Waves {
		by := map[v1alpha1.ClusterState][]*member{}
		for _, m := range p.waves[n] {
			switch {
			case compare(m.release(), entry) >= 0:
			case m.state == v1alpha1.ClusterWaiting:
				by[m.stateFor(entry)] = append(by[m.stateFor(entry)], m)
			default:
				by[m.state] = append(by[m.state], m)
			}
		}
		busy := len(by[v1alpha1.ClusterProgressing])
		for _, m := range by[v1alpha1.ClusterWaiting] {
			if m.inst == nil && by[v1alpha1.ClusterFailed] == nil && hasRoom(wave, busy) {
				p.give(m, entry.Tag, false)
				busy++
			}
		}
		if n > 0 {
			delete(by, v1alpha1.ClusterUnreachable)
		}
		if len(by) > 0 {
			return
		}
	}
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
	case r != nil && wave.RequireApproval && wave.Approved != r.To.Tag && wave.Approved != r.To.Version:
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
			m.refresh(p.fleet, request)
		}
	}
	return waiting
}
