package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/policy"
	"github.com/slipway/slipway/releaser/version"
)

// The decision that starts a rollout is about the step from the fleet's release. A cluster may run any other:
// it was adopted, left behind or rolled back. So each cluster's own step is checked before its pin goes up.

// checkGuards sets, for each member below the target, what keeps it from going there.
func (p *planner) checkGuards() {
	var earlier *wait
	for n, wave := range p.spec.Waves {
		members := p.waves[n]
		for _, m := range members {
			m.held = nil
			if compare(m.release(), p.target()) < 0 {
				m.held = cmp.Or(p.guard(m, wave), earlier)
			}
		}
		// A rollout keeps the order of the waves by itself.
		if !p.rollsForward() {
			p.holdNewClusters(wave, members)
			earlier = cmp.Or(earlier, p.holdLaterWaves(wave, members))
		}
	}
}

// guard returns what keeps one member from the target, whatever the other members do.
func (p *planner) guard(m *member, wave v1alpha1.Wave) *wait {
	target := p.target()
	if tags := p.rolledBack(m); len(tags) > 0 {
		return waitf(v1alpha1.ReasonFailedBefore, "a person has rolled %s back: to upgrade again, set the Fleet's annotation %s",
			tags[0], v1alpha1.AnnotationRetry)
	}
	if p.channel == nil {
		if p.rollsForward() || m.isPinnedTo(target) {
			return nil // no turn is given without the feed, and none is taken back
		}
		return waitForFeed()
	}
	if held := p.policyHold(m, target); held != nil || m.release().Tag == "" {
		return held
	}
	if held := waitForApproval(wave, target); held != nil {
		return held
	}
	return p.waitForNotice(m)
}

// policyHold returns what would keep a lone Installation with the Fleet's template from taking the member to a release.
func (p *planner) policyHold(m *member, to v1alpha1.Release) *wait {
	in := p.policyInput(m.release())
	// A rollout that is under way has passed the question of a new major version, for the step that it began with.
	if p.rollsForward() && compare(m.release(), p.status.Release) >= 0 && in.Spec.Version == "" {
		in.Spec.VersionRange = cmp.Or(in.Spec.VersionRange, anyVersion)
	}
	key := fmt.Sprint(in.Installed, in.Spec.VersionRange, to)
	held, known := p.policyHolds[key]
	if known {
		return held
	}
	if decision := policy.Hold(in, idOf(to)); decision != nil {
		held = waitf(decision.Reason, "%s", decision.Message)
		p.wake(decision.Until)
	}
	p.policyHolds[key] = held
	return held
}

func (p *planner) policyInput(installed v1alpha1.Release) policy.Input {
	spec := p.spec.Template
	spec.Upgrade.Windows = nil // each cluster waits for its own
	return policy.Input{
		Spec:      &spec,
		SpecPath:  "spec.template",
		Channel:   p.channel,
		Registry:  p.registry,
		Installed: idOf(installed),
		Identity:  string(p.fleet.UID),
		Now:       p.now,
	}
}

func idOf(r v1alpha1.Release) feed.ID {
	v, _ := version.Parse(r.Version) // no release has the lowest version
	return feed.ID{Tag: r.Tag, Version: v}
}

func waitForApproval(wave v1alpha1.Wave, to v1alpha1.Release) *wait {
	if !wave.RequireApproval || wave.Approved == to.Tag || wave.Approved == to.Version {
		return nil
	}
	return waitf(v1alpha1.ReasonWaitingForApproval, "wave %s waits for approval: set its approved to %s", wave.Name, to.Tag)
}

func waitForFeed() *wait {
	return waitf(v1alpha1.ReasonFeedUnavailable, "the feed cannot be read, so a withdrawal would go unnoticed")
}

// holdNewClusters keeps the target off a wave's empty clusters while its others wait for the wave's approval of it.
func (p *planner) holdNewClusters(wave v1alpha1.Wave, members []*member) {
	if !slices.ContainsFunc(members, (*member).isHeldBehind) {
		return
	}
	for _, m := range members {
		if m.release().Tag == "" {
			m.held = cmp.Or(m.held, waitForApproval(wave, p.target()))
		}
	}
}

// holdLaterWaves returns why, outside a rollout, the waves after this one may not be taken to the target yet.
func (p *planner) holdLaterWaves(wave v1alpha1.Wave, members []*member) *wait {
	if i := slices.IndexFunc(members, (*member).isHeldBehind); i >= 0 {
		return waitf(members[i].held.reason, "cluster %s of the earlier wave %s does not run %s", members[i].name, wave.Name, p.target().Tag)
	}
	var arrived time.Time
	for _, m := range members {
		if at := m.upgradedAt(p.target().Tag); at.After(arrived) {
			arrived = at
		}
	}
	if end := arrived.Add(wave.Soak.Or(0)); wave.Soak.Or(0) > 0 && p.now.Before(end) {
		p.wake(end)
		return waitForSoak(wave, end)
	}
	return nil
}

// noteRollbacks records each rollback by a person with the retry annotation that the Fleet had when it first saw it.
func (p *planner) noteRollbacks() {
	var all []v1alpha1.ClusterRollback
	for _, m := range p.members() {
		for _, f := range m.failures() {
			if !f.Manual {
				continue
			}
			rollback := v1alpha1.ClusterRollback{Cluster: m.name, Tag: f.Tag, Time: f.Time, Retry: p.retry()}
			for _, known := range p.status.Rollbacks {
				if known.Cluster == m.name && known.Tag == f.Tag && known.Time.Equal(&f.Time) {
					rollback = known
				}
			}
			all = append(all, rollback)
		}
	}
	p.status.Rollbacks = all
}

// rolledBack returns the tags that a person has rolled back on a member since the last retry.
// Those that someone has upgraded past by hand no longer count.
func (p *planner) rolledBack(m *member) (tags []string) {
	for _, r := range p.status.Rollbacks {
		left := p.channel.Find(r.Tag)
		passed := left != nil && compare(m.release(), releaseOf(left)) > 0
		if r.Cluster == m.name && r.Retry == p.retry() && !passed {
			tags = append(tags, r.Tag)
		}
	}
	return tags
}
