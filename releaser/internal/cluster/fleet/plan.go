package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/cluster/access"
	"github.com/slipway/slipway/releaser/internal/cluster/notify"
	"github.com/slipway/slipway/releaser/internal/cluster/policy"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/version"
)

// maxFailures is how many halted rollouts the status remembers.
const maxFailures = 20

// observed is all that a plan depends on.
type observed struct {
	fleet         *v1alpha1.Fleet
	secrets       []corev1.Secret
	installations []v1alpha1.Installation
	// feed is nil if feedErr says why.
	feed    *feed.Feed
	feedErr error
	// registry is set if the feed is in one.
	registry *airgap.Registry
	// invalid says what is wrong with the spec.
	invalid error
	now     time.Time
}

// A plan is what to write, besides the Fleet's status.
type plan struct {
	writes, deletions []*v1alpha1.Installation
	events            []planEvent
	// until, if set, is when time alone may change the plan.
	until time.Time
}

type planEvent struct{ kind, reason, message string }

type planner struct {
	observed
	plan
	spec   *v1alpha1.FleetSpec
	status *v1alpha1.FleetStatus
	waves  [][]*member
	// attempt changes with whatever may let a failed release succeed.
	attempt  string
	channel  *feed.Channel
	decision *policy.Decision
	// wait is what keeps the fleet from its target, if anything does.
	wait *wait
	// policyHolds keeps the answers of [planner.policyHold], which are the same for most members.
	policyHolds map[string]*wait
	outbox      *notify.Outbox
	// cancelled is the withdrawn release whose rollout this plan has stopped, or nil.
	cancelled *feed.Release
}

// makePlan changes the status of w.fleet, and nothing else that it is given.
func makePlan(w observed) *plan {
	p := &planner{observed: w, spec: &w.fleet.Spec, status: &w.fleet.Status, policyHolds: map[string]*wait{}}
	p.outbox = notify.Open(w.fleet, w.now)
	if p.invalid = cmp.Or(p.invalid, p.prepare()); p.invalid == nil {
		p.advance()
		p.announceTarget()
	}
	for _, m := range p.members() {
		if m.write != nil && !m.replaced {
			p.writes = append(p.writes, m.write)
		}
	}
	p.describe()
	p.notify()
	return &p.plan
}

func (p *planner) members() []*member { return slices.Concat(p.waves...) }

func (p *planner) prepare() (err error) {
	var strays []*v1alpha1.Installation
	if p.waves, strays, err = selectMembers(p.observed); err != nil {
		return err
	}
	err = cmp.Or(policy.Check(&p.spec.Template), p.checkSelection(), p.findChannel(), p.digestAttempt())
	if err == nil && p.invalid == nil && !p.spec.Suspend {
		p.removeStrays(strays)
		p.replaceRepointed()
	}
	err = cmp.Or(err, p.completeSpecs())
	p.noteRollbacks()
	p.syncMetadata()
	p.assess()
	return err
}

// packages returns those of the template and of all overrides.
func (p *planner) packages() []v1alpha1.Package {
	packages := slices.Clone(p.spec.Template.Packages)
	for _, o := range p.spec.Overrides {
		packages = append(packages, o.Packages...)
	}
	return packages
}

func (p *planner) findChannel() error {
	if p.feed == nil {
		return nil
	}
	name := cmp.Or(p.spec.Template.Channel, p.feed.DefaultChannel)
	if p.channel = p.feed.Channels[name]; p.channel == nil {
		return fault.Invalid("%s has no channel %q\nChoose one of %q.", p.feed.Project, name, slices.Sorted(maps.Keys(p.feed.Channels)))
	}
	return checkPackages(p.packages(), p.channel)
}

func (p *planner) digestAttempt() (err error) {
	// Approving a wave, or reading the feed more often, is no request to try again.
	template := p.spec.Template
	template.DeletionPolicy, template.Feed.Interval = "", ""
	template.ValuesFromDigest = access.ValuesFromDigest(p.packages(), byName(p.secrets))
	p.attempt, err = report.Digest(template, p.spec.Overrides, p.retry())
	return err
}

func (p *planner) retry() string { return p.fleet.Annotations[v1alpha1.AnnotationRetry] }

// syncMetadata passes on what waits for no turn, whatever else is wrong.
func (p *planner) syncMetadata() {
	request := p.fleet.Annotations[v1alpha1.AnnotationRefresh]
	for _, m := range p.members() {
		if m.inst == nil {
			continue
		}
		if !m.hasMetadata(p.fleet) {
			m.edit(p.fleet)
		}
		if request != p.status.ObservedRefresh {
			m.refresh(p.fleet, request)
		}
	}
	p.status.ObservedRefresh = request
}

func (p *planner) advance() {
	if p.status.Tag == "" {
		p.bootstrap()
	}
	if p.status.Tag == "" {
		return
	}
	p.interrupt()
	p.choose()
	p.startRollback()
	p.notifyWithdrawals()
	p.assess()
	for _, m := range p.members() {
		p.revertPin(m)
	}
	if p.wait = p.walk(); p.wait != nil {
		p.join()
	} else if r := p.status.Rollout; r != nil {
		p.record(corev1.EventTypeNormal, "RolloutFinished", "The fleet is at %s", r.To.Tag)
		p.status.Release, p.status.Rollout = r.To, nil
		p.advance() // another release may have been waiting
	}
}

// bootstrap has a new Fleet take its release from its first cluster, which installs as a
// lone Installation would, or keeps what it has. So adopting a fleet upgrades nothing past that.
func (p *planner) bootstrap() {
	first := p.waves[0][max(0, slices.IndexFunc(p.waves[0], func(m *member) bool { return m.inst != nil }))]
	template := &p.spec.Template
	if p.status.Release = first.release(); p.status.Tag != "" {
		return
	}
	for _, m := range p.members() {
		if m != first {
			p.revertPin(m)
		}
	}
	if p.channel == nil {
		p.wait = waitForFeed()
		return
	}
	first.spec.Upgrade.Soak = template.Upgrade.Soak
	first.spec.Upgrade.Approved = template.Upgrade.Approved
	first.digest += "/" + p.attempt
	if to := p.bootstrapPin(); !first.isAssigned(to) && !p.spec.Suspend {
		p.assign(first, to, false)
	} else {
		first.assess(to, v1alpha1.Release{}, v1alpha1.Release{})
	}
	p.wait = waitFor(first)
}

// interrupt ends a rollout that must not go on.
func (p *planner) interrupt() {
	r := p.status.Rollout
	if r == nil {
		return
	}
	failed := slices.IndexFunc(p.members(), func(m *member) bool { return m.state == v1alpha1.ClusterFailed && m.isPinnedTo(r.To) })
	withdrawal := p.withdrawal(r.To.Tag)
	switch {
	case r.Retry != p.retry() && p.goesBack() && r.To == p.status.Release:
		r.Retry = p.retry() // the way back goes on, unless the Fleet chooses another release
	case r.Retry != p.retry():
		p.stop("a person has asked for another try", false)
	case p.goesBack():
	case withdrawal != nil:
		p.cancelled = p.channel.Find(r.To.Tag)
		p.stop("it is withdrawn: "+withdrawal.Reason, p.mustLeave(r.To.Tag))
	case failed >= 0:
		m := p.members()[failed]
		reason := report.Shorten(fmt.Sprintf("cluster %s has failed: %s", m.name, m.failure()))
		failures := slices.DeleteFunc(p.status.Failures, func(f v1alpha1.Failure) bool { return f.Tag == r.To.Tag })
		p.status.Failures = append(failures[max(0, len(failures)-maxFailures+1):],
			v1alpha1.Failure{Action: v1alpha1.ActionUpgrade, Tag: r.To.Tag, Time: p.stamp(), Reason: reason, Attempt: p.attempt})
		p.outbox.SetState(topicFailing+m.wave, r.To.Tag)
		p.stop(reason, p.mustLeave(r.To.Tag))
	case p.channel != nil && !p.leadsAnywhere(r.To):
		p.stop("the template no longer allows it", false)
	}
}

func (p *planner) withdrawal(tag string) *feed.Withdrawal {
	return cmp.Or(p.channel.Find(tag), &feed.Release{}).Withdrawn
}

// irreversible returns the release that bars the way from tag back to the fleet's release, or nil.
func (p *planner) irreversible(tag string) *feed.Release {
	r := p.channel.Find(tag)
	if r == nil {
		return nil
	}
	return p.channel.IrreversibleBetween(idOf(p.status.Release).Version, r.Version)
}

// mustLeave reports whether the clusters that a halted rollout has taken to tag are to return.
func (p *planner) mustLeave(tag string) bool {
	// Without the feed it is not known whether there is a way back.
	if p.channel == nil || p.irreversible(tag) != nil {
		return false
	}
	withdrawal := p.withdrawal(tag)
	if p.spec.OnFailure != v1alpha1.FailureRollBack {
		return withdrawal != nil && withdrawal.RollbackTo != ""
	}
	return withdrawal != nil || slices.ContainsFunc(p.status.Failures, func(f v1alpha1.Failure) bool { return f.Tag == tag })
}

// startRollback begins the way back if the withdrawal, or the policy RollBack, has come only after the halt.
func (p *planner) startRollback() {
	if p.status.Rollout != nil {
		return
	}
	from := p.status.Release
	for _, m := range p.members() {
		own := m.release()
		// To undo its own rollout the Fleet needs no consent. A release that it has only found is left in mode Auto alone.
		upgraded := m.upgradedAt(own.Tag)
		free := p.spec.Template.Upgrade.Mode == v1alpha1.ModeAuto || !upgraded.IsZero() && !upgraded.Before(p.fleet.CreationTimestamp.Time)
		if free && compare(own, from) > 0 && p.mustLeave(own.Tag) {
			from = own
		}
	}
	if from != p.status.Release {
		p.start(from, p.status.Release)
	}
}

// leadsAnywhere reports whether the template allows a release, or a higher one that it may be on the way to.
func (p *planner) leadsAnywhere(to v1alpha1.Release) bool {
	return p.channel.Find(to.Tag) != nil && slices.ContainsFunc(p.channel.Releases, func(r feed.Release) bool {
		return compare(releaseOf(&r), to) >= 0 && policy.Allows(&p.spec.Template, p.channel, r.Tag)
	})
}

func (p *planner) stop(why string, goBack bool) {
	target := p.status.Rollout.To
	p.record(corev1.EventTypeWarning, "RolloutHalted", "The rollout of %s is halted, because %s", target.Tag, why)
	if p.status.Rollout = nil; goBack {
		p.start(target, p.status.Release)
	}
}

// choose begins a rollout if one is due. Only the way back gives way to another.
func (p *planner) choose() {
	installed, err := version.Parse(p.status.Version)
	if p.channel == nil || err != nil {
		return
	}
	p.status.Failures = slices.DeleteFunc(p.status.Failures, func(f v1alpha1.Failure) bool {
		r := p.channel.Find(f.Tag)
		return r != nil && r.Version.Compare(installed) <= 0
	})
	in := p.policyInput(p.status.Release)
	in.Failed = policy.Barred(p.status.Failures, p.attempt)
	in.Notices = p.notices()
	decision, err := policy.Decide(in)
	if err != nil {
		return
	}
	p.decision, p.status.Available = &decision, decision.Available
	p.wake(decision.Until)
	if decision.Next == nil || p.spec.Suspend {
		return
	}
	if next := releaseOf(decision.Next); p.status.Rollout == nil || p.goesBack() && compare(next, p.status.Release) > 0 {
		p.start(p.status.Release, next)
	}
}

func (p *planner) start(from, to v1alpha1.Release) {
	p.status.Rollout = &v1alpha1.Rollout{From: from, To: to, Started: p.stamp(), Retry: p.retry()}
	p.record(corev1.EventTypeNormal, "RolloutStarted", "Taking the fleet from %s to %s", from.Tag, to.Tag)
}

func releaseOf(r *feed.Release) v1alpha1.Release {
	return v1alpha1.Release{Tag: r.Tag, Version: r.Version.String()}
}

func (p *planner) goesBack() bool {
	r := p.status.Rollout
	return r != nil && compare(r.To, r.From) < 0
}

func (p *planner) rollsForward() bool { return p.status.Rollout != nil && !p.goesBack() }

func (p *planner) stamp() metav1.Time { return metav1.NewTime(p.now.Truncate(time.Second)) }

// wake asks for another pass at a time, unless that is zero.
func (p *planner) wake(at time.Time) {
	if !at.IsZero() && (p.until.IsZero() || at.Before(p.until)) {
		p.until = at
	}
}

func (p *planner) record(kind, reason, format string, args ...any) {
	p.events = append(p.events, planEvent{kind, reason, report.Shorten(fmt.Sprintf(format, args...))})
}
