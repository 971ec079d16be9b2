package installation

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
)

// describe derives the conditions and the summary from what the pass knows. It is their only writer.
func (p *pass) describe() {
	p.status.ObservedGeneration = p.inst.Generation
	conditions, stalled := report.Conditions{List: &p.status.Conditions, Generation: p.inst.Generation, Now: p.Now()}, p.stalled()
	conditions.Set(v1alpha1.ConditionReady, p.ready(stalled))
	conditions.Set(v1alpha1.ConditionReconciling, p.reconciling(stalled))
	conditions.Set(v1alpha1.ConditionStalled, stalled)
	// These keep what was last known for as long as it cannot be looked at.
	if p.feed != nil || p.feedErr != nil {
		conditions.Set(v1alpha1.ConditionFeedReady, report.FeedReady(p.feed, p.feedErr))
	}
	if p.decision != nil {
		conditions.Set(v1alpha1.ConditionUpToDate, p.upToDate())
	}
	if p.feed != nil {
		conditions.Set(v1alpha1.ConditionWithdrawn, report.Withdrawn(p.status.Tag, p.withdrawal(p.status.Tag)))
	}
	if p.dataPlane != "" || p.status.DataPlane == nil {
		conditions.Set(v1alpha1.ConditionDataPlaneCurrent, p.dataPlaneCurrent())
	}
	p.status.Summary = conditions.Summary()
}

func (p *pass) stalled() *metav1.Condition {
	if p.problem != nil && p.problem.stalls() {
		return report.True(p.problem.reason, "%s", report.Explain(p.problem))
	}
	if p.status.Operation != nil {
		return nil
	}
	const retry = "To try again, change the spec or set the annotation " + v1alpha1.AnnotationRetry
	if f := p.standing(func(f v1alpha1.Failure) bool { return !isSettings(f) && f.Tag == p.status.Tag }); f != nil {
		return report.True(v1alpha1.ReasonRollbackFailed, "%s failed, and is still installed: %s", f.Tag, f.Reason)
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
		return report.True(v1alpha1.ReasonFailed, "%s was rolled back: %s. %s", subject(failure.Action, failure.Tag), failure.Reason, retry)
	case p.decision != nil && p.decision.Reason == v1alpha1.ReasonNoPath && (p.status.Tag == "" || p.spec.Version != ""):
		return report.True(v1alpha1.ReasonNoPath, "%s", p.decision.Message)
	}
	return nil
}

func (p *pass) reconciling(stalled *metav1.Condition) *metav1.Condition {
	op := p.status.Operation
	switch {
	case stalled != nil:
		return nil
	case p.problem != nil && op != nil:
		return report.True(p.problem.reason, "%s: %s", describePhase(op), report.Explain(p.problem))
	case p.problem != nil:
		return report.True(p.problem.reason, "%s", report.Explain(p.problem))
	case op != nil && p.progress != "":
		return report.True(string(op.Phase), "%s: %s", describePhase(op), p.progress)
	case op != nil:
		return report.True(string(op.Phase), "%s", describePhase(op))
	case p.queued:
		return report.True(v1alpha1.ReasonProgressing, "%s", p.progress)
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
		return report.Unknown(p.problem.reason, "%s", report.Explain(p.problem))
	case p.problem != nil && (p.seen == nil || p.problem.reason == v1alpha1.ReasonInvalidSpec || errors.As(p.problem, new(unmet))):
		return report.False(p.problem.reason, "%s", report.Explain(p.problem))
	case stalled != nil && (p.failedSettings() != nil || p.status.Tag == "" || stalled.Reason == v1alpha1.ReasonRollbackFailed):
		return report.False(stalled.Reason, "%s", stalled.Message)
	case p.status.Operation != nil:
		return report.Unknown(v1alpha1.ReasonProgressing, "%s is under way", subject(p.status.Operation.Action, p.status.Operation.To))
	case p.seen == nil || p.seen.Tag == "":
		return report.False(v1alpha1.ReasonNotInstalled, "Nothing is installed yet")
	case p.sickness() != "":
		return report.False(v1alpha1.ReasonUnhealthy, "%s", p.sickness())
	case p.drifted() != nil:
		return report.False(v1alpha1.ReasonDrifted, "Helm has put chart version %s in the place of package %s of %s; the next upgrade replaces it",
			p.drifted().Version, p.drifted().Name, p.seen.Tag)
	case p.wishes == nil || p.status.AppliedSettings == p.wishes.digest:
		return report.True(v1alpha1.ReasonHealthy, "%s is healthy", p.seen.Tag)
	case p.feed != nil && p.release(p.seen.Tag) == nil:
		return report.True(v1alpha1.ReasonHealthy, "%s is healthy; the feed does not have its charts, so the spec's packages and values wait for the first upgrade", p.seen.Tag)
	case p.wishes.held:
		return report.True(v1alpha1.ReasonSettingsPending, "%s is healthy; %s", p.seen.Tag, heldNotice)
	case p.feed == nil || p.spec.Suspend:
		return report.True(v1alpha1.ReasonSettingsPending, "%s is healthy; the spec's packages and values are yet to be applied", p.seen.Tag)
	}
	return report.Unknown(v1alpha1.ReasonProgressing, "The spec's packages and values are yet to be applied")
}

func (p *pass) upToDate() *metav1.Condition {
	switch next := p.decision.Next; {
	case next != nil && p.spec.Suspend:
		return report.False(v1alpha1.ReasonSuspended, "%s is due, but the Installation is suspended", next.Tag)
	case next != nil && p.wishes.held && p.status.Operation == nil:
		return report.False(v1alpha1.ReasonSettingsPending, "%s is due, but %s", next.Tag, heldNotice)
	}
	return report.UpToDate(p.decision.Reason, p.decision.Message)
}

func (p *pass) dataPlaneCurrent() *metav1.Condition {
	switch plane := p.status.DataPlane; {
	case plane == nil:
		return nil
	case len(plane.Behind) > 0:
		return report.False(v1alpha1.ReasonBehind, "%s", p.dataPlane)
	}
	return report.True(v1alpha1.ReasonCurrent, "%s", p.dataPlane)
}
