package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/notify"
	"github.com/slipway/slipway/releaser/internal/cluster/policy"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
)

// The topics of a Fleet's own notifications. They are stored in the status. A wave's name follows the slash.
const (
	// topicWave has a state from the wave's start until it is done.
	topicWave     = "wave/"
	topicApproval = "approval/"
	// topicFailing holds the tag that has failed in a wave, until all its clusters have ended their rollbacks.
	topicFailing = "failing/"
	topicStuck   = "stuck/"
	// topicHalt holds the last failure that has halted a rollout, as the type of its event and its occasion.
	topicHalt = "halt"
)

// maxListed is how many clusters a notification names.
const maxListed = 10

func listClusters(members []*member) string {
	var names []string
	for _, m := range members[:min(len(members), maxListed)] {
		names = append(names, m.name)
	}
	if more := len(members) - len(names); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}

func filter(members []*member, keep func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return !keep(m) })
}

// notifyWave reports on a wave that the walk has come to. waiting is what the wave waits for, or nil if it is through.
func (p *planner) notifyWave(n int, waiting *wait) {
	wave, target := p.spec.Waves[n], p.target()
	event, occasion := v1alpha1.Notification{Tag: target.Tag, Wave: wave.Name}, target.Tag
	if r := p.status.Rollout; r != nil {
		event.From, occasion = r.From.Tag, notify.Occasion(target.Tag, r.Started)
	}
	due := filter(p.waves[n], func(m *member) bool { return m.release().Tag != "" && m.release() != target && p.goal(m) == target })
	switch {
	case slices.ContainsFunc(due, func(m *member) bool { return m.state == v1alpha1.ClusterProgressing && m.held == nil }):
		event.Type, event.Next = v1alpha1.EventUpgradeStarting, p.outbox.Watch()
		event.Summary = fmt.Sprintf("Wave %s is about to go to %s", wave.Name, target.Tag)
		event.Cause = fmt.Sprintf("%s. Its clusters start as their windows allow: %s", p.whyWaveMoves(), listClusters(due))
		p.outbox.Report(topicWave+wave.Name, occasion, event)
	case waiting == nil && p.outbox.State(topicWave+wave.Name) == occasion:
		p.notifyWaveDone(n, event)
	}
	if approval := waitForApproval(wave, target); approval != nil && !p.goesBack() {
		isHeld := func(m *member) bool { return m.held != nil && *m.held == *approval }
		if waiting != nil && *waiting == *approval || slices.ContainsFunc(p.waves[n], isHeld) {
			event.Type, event.Next = v1alpha1.EventApprovalRequired, p.outbox.ApproveWave(n, wave.Name, target.Tag)
			event.Summary = fmt.Sprintf("Wave %s waits for approval of %s", wave.Name, target.Tag)
			event.Cause = fmt.Sprintf("wave %s has requireApproval, and its approved does not name %s", wave.Name, target.Tag)
			p.outbox.Report(topicApproval+wave.Name, target.Tag, event)
		}
	}
}

func (p *planner) whyWaveMoves() string {
	switch r := p.status.Rollout; {
	case r == nil:
		return "it is behind the fleet's release"
	case p.goesBack():
		return "the fleet goes back from " + r.From.Tag
	}
	return "it has its turn in the rollout"
}

func (p *planner) notifyWaveDone(n int, event v1alpha1.Notification) {
	wave, members := p.spec.Waves[n], p.waves[n]
	there := filter(members, func(m *member) bool { return m.isSettled() && m.release().Tag == event.Tag })
	event.Type, event.Next = v1alpha1.EventUpgradeSucceeded, p.outbox.Describe()
	event.Summary = fmt.Sprintf("Wave %s (%d of %d) is at %s", wave.Name, n+1, len(p.waves), event.Tag)
	event.Cause = fmt.Sprintf("%d of its %d clusters are healthy at %s", len(there), len(members), event.Tag)
	if p.goesBack() {
		event.Type, event.Summary = v1alpha1.EventUpgradeRolledBack, fmt.Sprintf("Wave %s was rolled back to %s", wave.Name, event.Tag)
		event.Cause = p.whyWaveMoves() + ". " + event.Cause
		event.Tag, event.From = event.From, event.Tag // as in the rollback of a failed upgrade
	} else if p.status.Rollout != nil && wave.Soak.Or(0) > 0 {
		event.Cause += fmt.Sprintf(". The wave now soaks for %s", wave.Soak)
	}
	if len(there) > 0 {
		p.outbox.Report(topicWave+wave.Name, "", event)
	}
	p.outbox.SetState(topicWave+wave.Name, "")
}

// notifyFailure reports how an upgrade that has halted the rollout has ended in a wave, once that is known.
func (p *planner) notifyFailure(n int) {
	wave := p.spec.Waves[n].Name
	tag := p.outbox.State(topicFailing + wave)
	i := slices.IndexFunc(p.status.Failures, func(f v1alpha1.Failure) bool { return f.Tag == tag })
	if i < 0 {
		p.outbox.SetState(topicFailing+wave, "")
		return
	}
	failure := p.status.Failures[i]
	occasion := notify.Occasion(tag, failure.Time)
	event := v1alpha1.Notification{
		Type: v1alpha1.EventUpgradeFailed, Tag: tag, From: p.status.Tag, Wave: wave, Cause: failure.Reason, Next: p.outbox.Retry(),
	}
	const format = "The upgrade to %s %s in wave %s, and the rollout is halted"
	undoing := filter(p.waves[n], func(m *member) bool { return m.rollingBack() != nil && m.rollingBack().To == tag })
	stuck := filter(undoing, func(m *member) bool {
		return m.state == v1alpha1.ClusterUnreachable || m.condition(v1alpha1.ConditionStalled).Reason == v1alpha1.ReasonRollbackFailed
	})
	if len(stuck) > 0 {
		event.Summary = fmt.Sprintf(format, tag, "failed, and could not be rolled back on "+listClusters(stuck), wave)
		event.Next = p.outbox.Describe()
		p.outbox.Report(topicStuck+wave, occasion, event)
	}
	if len(undoing) > 0 {
		return
	}
	if left := filter(p.waves[n], func(m *member) bool { return m.haltedAt() == tag }); len(left) > 0 {
		event.Summary = fmt.Sprintf(format, tag, "failed, and was left in place on "+listClusters(left), wave)
	} else {
		event.Type, event.Summary = v1alpha1.EventUpgradeRolledBack, fmt.Sprintf(format, tag, "was rolled back on the clusters that failed", wave)
	}
	p.outbox.Report(topicFailing+wave, "", event)
	p.outbox.SetState(topicStuck+wave, "")
	p.outbox.SetState(topicHalt, string(event.Type)+" "+occasion)
}

// notify reports what concerns the whole fleet. The conditions must be current.
func (p *planner) notify() {
	defer p.outbox.Close()
	for n := range p.waves {
		p.notifyFailure(n)
	}
	if p.decision != nil {
		p.notifyOffers()
	}
	p.notifyStall()
	p.notifyTroubles()
	p.wake(p.outbox.Feed())
}

// notifyTroubles speaks for the Installations, which send nothing.
func (p *planner) notifyTroubles() {
	var troubled []*member
	var causes []string
	for _, m := range p.members() {
		if m.inst == nil {
			continue
		}
		if t := notify.TroubleOf(m.inst.Status.Conditions); t != nil {
			troubled = append(troubled, m)
			causes = append(causes, fmt.Sprintf("cluster %s of wave %s: %s: %s", m.name, m.wave, t.Summary, report.Brief(t.Cause)))
		}
	}
	trouble := &notify.Trouble{Summary: "Clusters are unhealthy, unreachable or failing: " + listClusters(troubled), Cause: strings.Join(causes, "\n")}
	p.wake(p.outbox.Troubled(len(troubled), p.status.Tag, trouble))
}

// notifyWithdrawals comes before the walk, so that people hear the cause before a wave goes back.
func (p *planner) notifyWithdrawals() {
	if p.withdrawal(p.status.Tag) != nil {
		p.outbox.Withdrawn(p.channel.Find(p.status.Tag), p.decision)
	}
	for _, m := range p.members() {
		if tag := cmp.Or(m.haltedAt(), m.release().Tag); p.withdrawal(tag) != nil {
			p.outbox.Withdrawn(p.channel.Find(tag), nil)
		}
	}
	if p.cancelled != nil {
		p.outbox.Cancelled(p.cancelled)
	}
}

func (p *planner) notifyOffers() {
	members := p.members()
	due := slices.DeleteFunc(slices.Clone(p.decision.Announce), func(a policy.Announcement) bool {
		return p.rollsForward() && a.Tag == p.target().Tag // notice was set after its rollout had begun
	})
	if slices.ContainsFunc(members, func(m *member) bool { return m.held != nil && policy.IsNoticeReason(m.held.reason) }) {
		due = append(due, policy.Announcement{Tag: p.target().Tag})
	}
	if p.spec.Suspend {
		due = nil
	}
	// The notice of the fleet's own release stays, for the clusters that catch up.
	p.outbox.Announce(due, p.channel, func(r *feed.Release) bool { return compare(releaseOf(r), p.status.Release) >= 0 })
	p.outbox.Offered(p.status.Tag, p.decision)
	for _, m := range members {
		if p.decision.Approval.Tag != "" || !m.isHeldBehind() {
			continue
		}
		if held := p.policyHold(m, p.target()); held != nil && held.reason == v1alpha1.ReasonWaitingForApproval {
			cause := fmt.Sprintf("cluster %s runs %s, and %s", m.name, m.release().Tag, held.message)
			p.outbox.AwaitsApproval(m.release().Tag, policy.Approval{Tag: p.target().Tag, Message: cause})
		}
	}
}

// notifyStall leaves a halted rollout to [planner.notifyFailure], and then spares the receivers that have heard of it.
func (p *planner) notifyStall() {
	halt := p.halt()
	if halt == nil || p.invalid != nil {
		p.outbox.Stalled(p.status.Tag, p.target().Tag)
		return
	}
	if slices.ContainsFunc(p.spec.Waves, func(w v1alpha1.Wave) bool { return p.outbox.State(topicFailing+w.Name) != "" }) {
		return
	}
	occasion := notify.Occasion(halt.Tag, halt.Time)
	var coveredBy []v1alpha1.EventType
	if event, told, _ := strings.Cut(p.outbox.State(topicHalt), " "); told == occasion {
		coveredBy = append(coveredBy, v1alpha1.EventType(event))
	}
	p.outbox.Stalled(p.status.Tag, occasion, coveredBy...)
}

// waitForNotice holds a cluster that catches up outside a rollout. A rollout has had its notice before it began.
func (p *planner) waitForNotice(m *member) *wait {
	if p.rollsForward() || p.spec.Notifications == nil {
		return nil
	}
	in := p.policyInput(m.release())
	in.Notices = p.notices()
	// The other guards have let it pass. The pin has the policy ask for the notice of this release alone.
	in.Spec.Version, in.Spec.VersionRange = p.target().Tag, ""
	decision := policy.Hold(in, idOf(p.target()))
	if decision == nil || !policy.IsNoticeReason(decision.Reason) {
		return nil
	}
	p.wake(decision.Until)
	return waitf(decision.Reason, "%s", decision.Message)
}

func (p *planner) notices() policy.Notices {
	return policy.NoticesOf(p.spec.Notifications, p.status.Notifications)
}
