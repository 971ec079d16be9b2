package installation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
)

func condition(status metav1.ConditionStatus, reason, format string, args ...any) *metav1.Condition {
	return &metav1.Condition{Status: status, Reason: reason, Message: shorten(sentence(fmt.Sprintf(format, args...)))}
}

// describe derives the conditions and the summary from what the pass knows. It is their only writer.
func (p *pass) describe() {
	p.status.ObservedGeneration = p.inst.Generation
	stalled := p.stalled()
	p.set(v1alpha1.ConditionReady, p.ready(stalled))
	p.set(v1alpha1.ConditionReconciling, p.reconciling(stalled))
	p.set(v1alpha1.ConditionStalled, stalled)
	// These keep what was last known for as long as it cannot be looked at.
	if p.feed != nil || p.feedErr != nil {
		p.set(v1alpha1.ConditionFeedReady, p.feedReady())
	}
	if p.decision != nil {
		p.set(v1alpha1.ConditionUpToDate, p.upToDate())
	}
	if p.feed != nil {
		p.set(v1alpha1.ConditionWithdrawn, p.withdrawn())
	}
	if p.dataPlane != "" || p.status.DataPlane == nil {
		p.set(v1alpha1.ConditionDataPlaneCurrent, p.dataPlaneCurrent())
	}
	p.status.Summary = summarize(p.status.Conditions)
}

// set removes the condition if c is nil.
func (p *pass) set(kind string, c *metav1.Condition) {
	if c == nil {
		meta.RemoveStatusCondition(&p.status.Conditions, kind)
		return
	}
	c.Type, c.ObservedGeneration, c.LastTransitionTime = kind, p.inst.Generation, p.stamp()
	meta.SetStatusCondition(&p.status.Conditions, *c)
}

func (p *pass) stalled() *metav1.Condition {
	if p.problem != nil && p.problem.stalls() {
		return condition(metav1.ConditionTrue, p.problem.reason, "%s", explain(p.problem))
	}
	if p.status.Operation != nil {
		return nil
	}
	const retry = "To try again, change the spec or set the annotation " + v1alpha1.AnnotationRetry
	if f := p.standing(func(f v1alpha1.Failure) bool { return !isSettings(f) && f.Tag == p.status.Tag }); f != nil {
		return condition(metav1.ConditionTrue, v1alpha1.ReasonRollbackFailed, "%s failed, and is still installed: %s", f.Tag, f.Reason)
	}
	failure := p.failedSettings()
	if p.decision == nil {
		// With no feed, what had failed has still failed.
		if was := meta.FindStatusCondition(p.saved.Conditions, v1alpha1.ConditionStalled); failure == nil && was != nil && was.Reason == v1alpha1.ReasonFailed {
			return was.DeepCopy()
		}
	} else if failure == nil {
		failure = p.standing(func(f v1alpha1.Failure) bool { return !isSettings(f) && f.Tag == p.decision.Failed })
	}
	switch {
	case failure != nil:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonFailed, "%s was rolled back: %s. %s", subject(failure.Action, failure.Tag), failure.Reason, retry)
	case p.decision != nil && p.decision.Reason == v1alpha1.ReasonNoPath && (p.status.Tag == "" || p.spec.Version != ""):
		return condition(metav1.ConditionTrue, v1alpha1.ReasonNoPath, "%s", p.decision.Message)
	}
	return nil
}

func (p *pass) reconciling(stalled *metav1.Condition) *metav1.Condition {
	op := p.status.Operation
	switch {
	case stalled != nil:
		return nil
	case p.problem != nil && op != nil:
		return condition(metav1.ConditionTrue, p.problem.reason, "%s: %s", describePhase(op), explain(p.problem))
	case p.problem != nil:
		return condition(metav1.ConditionTrue, p.problem.reason, "%s", explain(p.problem))
	case op != nil && p.progress != "":
		return condition(metav1.ConditionTrue, string(op.Phase), "%s: %s", describePhase(op), p.progress)
	case op != nil:
		return condition(metav1.ConditionTrue, string(op.Phase), "%s", describePhase(op))
	case p.queued:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonProgressing, "%s", p.progress)
	}
	return nil
}

func describePhase(op *v1alpha1.Operation) string {
	switch {
	case op.Phase == v1alpha1.PhaseControlPlaneRollback:
		return fmt.Sprintf("%s is being rolled back: %s", subject(op.Action, op.To), op.Failure)
	case op.Phase == v1alpha1.PhaseDataPlaneRollback:
		return "Moving the data plane back to " + op.From
	case op.Phase == v1alpha1.PhaseDataPlane:
		return "Moving the data plane to " + op.To
	case op.Phase == v1alpha1.PhaseValidation:
		return "Validating " + op.To
	case op.Action == v1alpha1.ActionInstall:
		return "Installing " + op.To
	case op.Action == v1alpha1.ActionConfigure:
		return "Applying the packages' settings"
	}
	return fmt.Sprintf("Moving the control plane from %s to %s", op.From, op.To)
}

// ready stays true after an upgrade that was refused or undone, since what the spec asks for still runs.
func (p *pass) ready(stalled *metav1.Condition) *metav1.Condition {
	switch {
	case p.problem != nil && p.seen == nil && !p.problem.stalls():
		return condition(metav1.ConditionUnknown, p.problem.reason, "%s", explain(p.problem))
	case p.problem != nil && (p.seen == nil || p.problem.reason == v1alpha1.ReasonInvalidSpec || errors.As(p.problem, new(unmet))):
		return condition(metav1.ConditionFalse, p.problem.reason, "%s", explain(p.problem))
	case stalled != nil && (p.failedSettings() != nil || p.status.Tag == "" || stalled.Reason == v1alpha1.ReasonRollbackFailed):
		return condition(metav1.ConditionFalse, stalled.Reason, "%s", stalled.Message)
	case p.status.Operation != nil:
		return condition(metav1.ConditionUnknown, v1alpha1.ReasonProgressing, "%s is under way", subject(p.status.Operation.Action, p.status.Operation.To))
	case p.seen == nil || p.seen.Tag == "":
		return condition(metav1.ConditionFalse, v1alpha1.ReasonNotInstalled, "Nothing is installed yet")
	case p.sickness() != "":
		return condition(metav1.ConditionFalse, v1alpha1.ReasonUnhealthy, "%s", p.sickness())
	case p.drifted() != nil:
		return condition(metav1.ConditionFalse, v1alpha1.ReasonDrifted, "Helm has put chart version %s in the place of package %s of %s; the next upgrade replaces it",
			p.drifted().Version, p.drifted().Name, p.seen.Tag)
	case p.wishes == nil || p.status.AppliedSettings == p.wishes.digest:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonHealthy, "%s is healthy", p.seen.Tag)
	case p.feed != nil && p.release(p.seen.Tag) == nil:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonHealthy, "%s is healthy; the feed does not have its charts, so the spec's packages and values wait for the first upgrade", p.seen.Tag)
	case p.feed == nil || p.spec.Suspend:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonHealthy, "%s is healthy; the spec's packages and values are yet to be applied", p.seen.Tag)
	}
	return condition(metav1.ConditionUnknown, v1alpha1.ReasonProgressing, "The spec's packages and values are yet to be applied")
}

func (p *pass) feedReady() *metav1.Condition {
	if p.feed != nil {
		return condition(metav1.ConditionTrue, v1alpha1.ReasonVerified, "The feed is valid until %s", p.feed.Expires.UTC().Format(time.DateOnly))
	}
	reason := FeedReason(p.feedErr)
	if p.source.URL == "" {
		reason = v1alpha1.ReasonFeedInvalid
	}
	return condition(metav1.ConditionFalse, reason, "%s", explain(p.feedErr))
}

// FeedReason returns the reason of the condition FeedReady for a feed that could not be read.
func FeedReason(err error) string {
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	case is(feed.ErrUntrusted):
		return v1alpha1.ReasonFeedUntrusted
	case is(feed.ErrExpired):
		return v1alpha1.ReasonFeedExpired
	case is(feed.ErrStale):
		return v1alpha1.ReasonFeedStale
	case slices.ContainsFunc([]error{feed.ErrMalformed, feed.ErrTooLarge, feed.ErrProject, feed.ErrUnsupported}, is):
		return v1alpha1.ReasonFeedInvalid
	}
	return v1alpha1.ReasonFeedUnavailable
}

func (p *pass) upToDate() *metav1.Condition {
	d := p.decision
	switch {
	case d.Reason == v1alpha1.ReasonNewest || d.Reason == v1alpha1.ReasonAhead:
		return condition(metav1.ConditionTrue, d.Reason, "%s", d.Message)
	case d.Next != nil && p.spec.Suspend:
		return condition(metav1.ConditionFalse, v1alpha1.ReasonSuspended, "%s is due, but the Installation is suspended", d.Next.Tag)
	}
	return condition(metav1.ConditionFalse, d.Reason, "%s", d.Message)
}

func (p *pass) withdrawn() *metav1.Condition {
	if w := p.withdrawal(p.status.Tag); w != nil {
		return condition(metav1.ConditionTrue, v1alpha1.ReasonWithdrawn, "%s is withdrawn: %s", p.status.Tag, w.Reason)
	}
	return nil
}

func (p *pass) dataPlaneCurrent() *metav1.Condition {
	switch plane := p.status.DataPlane; {
	case plane == nil:
		return nil
	case len(plane.Behind) > 0:
		return condition(metav1.ConditionFalse, v1alpha1.ReasonBehind, "%s", p.dataPlane)
	}
	return condition(metav1.ConditionTrue, v1alpha1.ReasonCurrent, "%s", p.dataPlane)
}

// summarize returns the message that matters most, cut to fit a column.
func summarize(conditions []metav1.Condition) string {
	var summary string
	for _, abnormal := range []metav1.Condition{
		{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue}, {Type: v1alpha1.ConditionReconciling, Status: metav1.ConditionTrue},
		{Type: v1alpha1.ConditionWithdrawn, Status: metav1.ConditionTrue}, {Type: v1alpha1.ConditionFeedReady, Status: metav1.ConditionFalse},
		{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse}, {Type: v1alpha1.ConditionUpToDate, Status: metav1.ConditionFalse},
		{Type: v1alpha1.ConditionDataPlaneCurrent, Status: metav1.ConditionFalse}, {Type: v1alpha1.ConditionUpToDate}, {Type: v1alpha1.ConditionReady},
	} {
		if c := meta.FindStatusCondition(conditions, abnormal.Type); c != nil && c.Status == cmp.Or(abnormal.Status, c.Status) {
			summary = cmp.Or(summary, c.Message)
		}
	}
	if runes := []rune(summary); len(runes) > 160 {
		return string(runes[:159]) + "…"
	}
	return summary
}
