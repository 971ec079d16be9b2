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

func waitf(reason, format string, args ...any) *wait {
	return &wait{reason: reason, message: fmt.Sprintf(format, args...)}
}

func waitForSoak(wave v1alpha1.Wave, end time.Time) *wait {
	return waitf(v1alpha1.ReasonSoaking, "wave %s soaks until %s", wave.Name, end.UTC().Format(time.DateTime+" MST"))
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
	case v1alpha1.ClusterBehind:
		w.reason = m.held.reason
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
// A member that is held keeps its own too, and so still gets the template's changes. Only a rollout waits for it.
func (p *planner) goal(m *member) v1alpha1.Release {
	own := m.release()
	if m.held != nil && !p.rollsForward() {
		return own
	}
	if compare(own, p.target()) > 0 && (!p.goesBack() || compare(own, p.status.Rollout.From) > 0) {
		return own
	}
	return p.target()
}

func (p *planner) assess() {
	p.checkGuards()
	for _, m := range p.members() {
		goal := p.goal(m)
		m.assess(m.pinFor(goal), goal, p.target())
		if p.haltedBeforeRollout(m) {
			m.state, m.message = v1alpha1.ClusterWaiting, ""
			if m.attempt() == p.attempt {
				m.state = v1alpha1.ClusterProgressing
			}
		}
	}
}

// haltedBeforeRollout reports whether a member was left on the target by an earlier rollout, and is now to try again.
// That request changes only an annotation, so the Installation's generation does not tell whether it has been seen.
func (p *planner) haltedBeforeRollout(m *member) bool {
	if !p.rollsForward() || m.state != v1alpha1.ClusterFailed || m.haltedAt() != p.target().Tag {
		return false
	}
	return m.inst.Status.History[0].Finished.Before(&p.status.Rollout.Started)
}

// walk gives turns to the first wave that is not through, and returns what that waits for, or nil if all are.
func (p *planner) walk() *wait {
	for n := range p.waves {
		if p.goesBack() {
			n = len(p.waves) - 1 - n
		}
		wave := p.spec.Waves[n]
		waiting := p.move(n)
		p.notifyWave(n, waiting)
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
	var held *wait
	if p.rollsForward() {
		queue, held = withoutHeld(queue)
	}
	// A cluster that is still at its last turn has its place already.
	idle := func(m *member) bool { return m.inst == nil || m.inst.Status.Operation == nil }
	atWork := slices.DeleteFunc(slices.Clone(queue), idle)
	for _, m := range append(atWork, slices.DeleteFunc(queue, func(m *member) bool { return !idle(m) })...) {
		if hasRoom(wave, len(busy)) {
			p.assign(m, m.pinFor(p.goal(m)), p.goesBack())
			busy = append(busy, m)
		}
	}
	switch {
	case len(troubled) > 0:
		return waitFor(troubled[0])
	case len(busy) > 0:
		settled := len(slices.DeleteFunc(slices.Clone(p.waves[n]), func(m *member) bool { return !m.isSettled() }))
		return &wait{reason: v1alpha1.ReasonProgressing, message: fmt.Sprintf("wave %s has %d of %d clusters ready", wave.Name, settled, len(p.waves[n]))}
	case held != nil:
		return held
	case len(unreachable) > int(wave.ToleratedUnreachable) || len(unreachable) > 0 && p.goesBack():
		return waitFor(unreachable[0])
	}
	return nil
}

// withoutHeld returns the members that may go to the target, and what holds the first of the others.
func withoutHeld(members []*member) (free []*member, first *wait) {
	for _, m := range members {
		if m.held == nil {
			free = append(free, m)
			continue
		}
		m.message = m.held.message
		first = cmp.Or(first, waitf(m.held.reason, "cluster %s of wave %s: %s", m.name, m.wave, m.held.message))
	}
	return free, first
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
		mayRetry := m.state == v1alpha1.ClusterFailed && m.rollingBack() == nil && !m.isStranded(p.goal(m))
		if mayRetry && m.attempt() != p.attempt {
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
	switch {
	case compare(m.release(), goal) > 0 || m.haltedAt() != "" || !m.hasObservedSpec():
		return true
	case !m.isPinnedTo(goal) && !m.isPinnedTo(m.release()):
		return true
	}
	return op != nil && (op.To != goal.Tag || m.state != v1alpha1.ClusterUnreachable)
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
				state := m.stateFor(m.pinFor(entry), entry)
				by[state] = append(by[state], m)
			default:
				by[m.state] = append(by[m.state], m)
			}
		}
		busy := len(by[v1alpha1.ClusterProgressing])
		for _, m := range by[v1alpha1.ClusterWaiting] {
			to := m.pinFor(p.entryFor(m))
			isNew := m.inst == nil || m.release().Tag == "" && m.pin().versionRange == noVersion && m.pin() != to
			if isNew && by[v1alpha1.ClusterFailed] == nil && hasRoom(wave, busy) {
				p.assign(m, to, false)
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
		return waitForFeed()
	case r != nil:
		return waitForApproval(wave, r.To)
	}
	return nil
}

// soak waits out a healthy wave's soak, and then has its clusters looked at once more.
func (p *planner) soak(wave v1alpha1.Wave, members []*member) (waiting *wait) {
	r, length := p.status.Rollout, wave.Soak.Or(0)
	if length == 0 {
		return nil
	}
	if r.SoakStarted.IsZero() {
		r.SoakStarted = p.stamp()
	}
	end := r.SoakStarted.Add(length)
	soaking := waitForSoak(wave, end)
	if p.now.Before(end) {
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
