package installation

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

// candidates is all that the choice of the next operation depends on.
type candidates struct {
	installed feed.ID
	// next is the release that package policy has chosen, or nil.
	next *feed.Release
	// halted is the step that has failed and was left in place, or nil. haltedAt is its release, if the feed has it.
	halted   *state.Operation
	haltedAt *feed.Release
	// paused says that the Installation is suspended, or waits for its Fleet or for another step.
	paused bool
	// chartReplaced says that Helm has put another chart version in a package's place. That may be a person's rollback.
	chartReplaced bool
	// chartRestoreDue says that a person has asked for a retry since such a rollback.
	chartRestoreDue bool
	// settingsDue says that the spec's packages and values are to be applied, and can be.
	settingsDue bool
	// repairDue says that there is drift, and that the spec asks for its repair.
	repairDue bool
}

// dueActions returns the actions to try, until one is not refused. Another release comes first,
// and takes the spec's values along, since the installed chart's schema may not know them.
func dueActions(c candidates) (due []v1alpha1.Action) {
	if c.paused {
		return nil
	}
	if c.next != nil {
		if action := actionTowards(c.installed, c.next); c.halted == nil || c.leavesHalt(action) {
			due = append(due, action)
		}
	}
	if c.halted == nil && c.chartRestoreDue {
		return append(due, v1alpha1.ActionRepair)
	}
	if c.halted != nil || c.chartReplaced || c.installed.Tag == "" {
		return due
	}
	if c.repairDue {
		due = append(due, v1alpha1.ActionRepair)
	}
	if c.settingsDue {
		due = append(due, v1alpha1.ActionConfigure)
	}
	return due
}

// leavesHalt reports whether action goes on from the halted step. Going to a release below that step's would undo it.
func (c candidates) leavesHalt(action v1alpha1.Action) bool {
	if c.halted.Backward || action == v1alpha1.ActionDowngrade {
		return c.halted.Backward
	}
	return c.haltedAt != nil && c.next.Version.Compare(c.haltedAt.Version) >= 0
}

func actionTowards(from feed.ID, to *feed.Release) v1alpha1.Action {
	switch {
	case from.Tag == "":
		return v1alpha1.ActionInstall
	case to.Version.Compare(from.Version) < 0:
		return v1alpha1.ActionDowngrade
	}
	return v1alpha1.ActionUpgrade
}

func (i idle) candidates(drift driftReport) candidates {
	found, status := i.observed(), &i.inst.Status
	c := candidates{
		installed:     found.ID,
		halted:        found.halted(),
		paused:        i.inst.Spec.Suspend || i.desired.held || found.Outdated || found.Operation != found.halted(),
		chartReplaced: found.replacedChart() != nil,
	}
	if decision := i.status.findings.decision; decision != nil {
		c.next = decision.Next
	}
	if c.halted != nil {
		c.haltedAt = i.catalog.release(c.halted.Tag)
	}
	repairs := i.inst.Spec.Drift == v1alpha1.DriftRepair
	c.repairDue = repairs && len(drift.live) > 0
	c.chartRestoreDue = slices.ContainsFunc(status.Failures, isHelmRollback) && currentAttempt(i.inst, i.desired).standing(status.Failures, isHelmRollback) == nil
	if wait := repairBackoff(status.History, i.Now()); wait > 0 && (c.repairDue || c.chartRestoreDue) {
		c.repairDue, c.chartRestoreDue = false, false
		i.status.requeueWithin(wait)
	}
	if current := cmp.Or(i.catalog.release(found.Tag), i.releaseWithoutFeed()); current != nil {
		differs := !i.desired.isApplied(current, status, found) || i.imagesMove() || repairs && len(drift.spec) > 0
		c.settingsDue = differs && currentAttempt(i.inst, i.desired).standing(status.Failures, ofSettings(found.Tag)) == nil
	}
	return c
}

// beginDue begins the first operation that is due and not refused. It returns the refusals.
func (i idle) beginDue(ctx context.Context, drift driftReport) (refused error) {
	c := i.candidates(drift)
	for _, action := range dueActions(c) {
		to := c.next
		if action == v1alpha1.ActionConfigure || action == v1alpha1.ActionRepair {
			to = cmp.Or(i.catalog.release(c.installed.Tag), &feed.Release{ID: c.installed})
		}
		err := rewordLosses(i.inst, i.begin(ctx, action, to))
		if err != nil && action == v1alpha1.ActionConfigure {
			return settingsError{err}
		}
		refused = cmp.Or(refused, err)
		if err == nil || i.inst.Status.Operation != nil || i.observed().Tag != c.installed.Tag {
			break
		}
	}
	return refused
}

// begin shows an operation in the status, and works on it for as long as there is nothing to wait for.
func (i idle) begin(ctx context.Context, action v1alpha1.Action, to *feed.Release) error {
	if err := i.observed().busy(); err != nil {
		return err
	}
	if err := i.refuseKnownLosses(to.Tag); err != nil {
		return err
	}
	if !i.acquireSlot(subject(action, to.Tag)) {
		return nil
	}
	defer i.slot.release()
	p, err := i.newProgress(ctx, action, to)
	if err != nil {
		return err
	}
	op := controlPlane{operation{i.scope, p}}
	// An operation that keeps being refused is not begun again and again, which would make the conditions flap.
	if i.wasRefused() {
		if _, err := op.step(ctx, i.cluster.dryRun()); err != nil {
			return err
		}
	}
	status := &i.inst.Status
	if action == v1alpha1.ActionUpgrade && status.AppliedSettings != i.desired.digest {
		status.AppliedSettings = "" // the upgrade applies some of them
	}
	if action == v1alpha1.ActionUpgrade {
		status.ValuesCheck = nil // the upgrade no longer waits
	}
	drift := status.Drift
	op.show()
	if err = i.status.save(ctx); err == nil && p.Watchdog != "" {
		err = i.startWatchdog(ctx)
	}
	if err != nil {
		status.Operation = nil
	} else {
		err = op.start(ctx)
	}
	if status.Operation == nil && op.record() == nil {
		status.Drift = drift // nothing was written
	}
	return err
}

// newProgress takes what an operation needs to know of the product before its first write.
func (i idle) newProgress(ctx context.Context, action v1alpha1.Action, to *feed.Release) (p *progress, err error) {
	now, from := timestamp(i.Now()), i.observed().Tag
	p = &progress{Operation: v1alpha1.Operation{
		ID:     strings.ToLower(rand.Text()[:10]),
		Action: action, Phase: v1alpha1.PhaseControlPlane, From: from, To: to.Tag,
		Started: now, PhaseStarted: now, Attempt: i.desired.attempt,
		FromImages: i.inst.Status.Images, ToImages: i.catalog.imagesOf(to),
	}}
	if p.WithoutFeed = !i.catalog.verified(); p.WithoutFeed {
		p.ToImages = p.FromImages
	}
	if i.observed().halted() != nil {
		p.FromImages = i.catalog.imagesOf(i.catalog.release(from)) // the status may name those of the halted release
	}
	if action == v1alpha1.ActionUpgrade && i.inst.Spec.DataPlane != nil {
		if _, err := i.dataPlane(from, p.ID).Look(ctx); err != nil {
			return nil, fmt.Errorf("the upgrade to %s waits, since the data plane could not follow: %w", to.Tag, err)
		}
	}
	if action == v1alpha1.ActionUpgrade && i.inst.Spec.Validation != nil {
		if p.Validation, err = i.validator().Baseline(ctx); err != nil {
			return nil, fmt.Errorf("the upgrade to %s waits, since it could not be validated: %w", to.Tag, err)
		}
	}
	if action != v1alpha1.ActionRepair && i.Self.isPartOf(i.inst, i.observed()) {
		p.Watchdog, p.Heartbeat = "slipway-watchdog-"+p.ID, now
	}
	return p, nil
}

// wasRefused reports whether the last reconciliation has ended with an error.
func (i idle) wasRefused() bool {
	reasons := []string{v1alpha1.ReasonRefused, v1alpha1.ReasonInvalidSpec, v1alpha1.ReasonRetrying, v1alpha1.ReasonRecordsMissing, v1alpha1.ReasonLostValues}
	return slices.ContainsFunc(i.status.saved.Conditions, func(c metav1.Condition) bool {
		return c.Type != v1alpha1.ConditionLostValues && slices.Contains(reasons, c.Reason)
	})
}
