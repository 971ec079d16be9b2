package installation

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

// conditions derives an Installation's conditions and summary. It is their only writer.
type conditions struct {
	findings
	inst *v1alpha1.Installation
	// saved is the status as the API server has it.
	saved *v1alpha1.InstallationStatus
}

func (c conditions) write(now time.Time) {
	status := &c.inst.Status
	status.ObservedGeneration = c.inst.Generation
	all, stalled := report.Conditions{List: &status.Conditions, Generation: c.inst.Generation, Now: now}, c.stalled()
	all.Set(v1alpha1.ConditionReady, c.ready(stalled))
	all.Set(v1alpha1.ConditionReconciling, c.reconciling(stalled))
	all.Set(v1alpha1.ConditionStalled, stalled)
	all.Set(v1alpha1.ConditionLostValues, c.lostValues())
	// These keep what was last known for as long as it cannot be read.
	if c.catalog.verified() || c.catalog.err != nil {
		all.Set(v1alpha1.ConditionFeedReady, report.FeedReady(c.catalog.Feed.Feed, c.catalog.err, now))
	}
	if c.decision != nil {
		all.Set(v1alpha1.ConditionUpToDate, c.upToDate())
	}
	if c.catalog.verified() {
		all.Set(v1alpha1.ConditionWithdrawn, report.Withdrawn(status.Tag, c.catalog.withdrawal(status.Tag)))
	}
	if c.observed != nil {
		all.Set(v1alpha1.ConditionDrifted, c.drifted())
	}
	if c.dataPlane != "" || status.DataPlane == nil {
		all.Set(v1alpha1.ConditionDataPlaneCurrent, c.dataPlaneCurrent())
	}
	status.Summary = all.Summary()
}

// standing returns the newest failure that matches and that still bars another try, or nil.
func (c conditions) standing(matches func(v1alpha1.Failure) bool) *v1alpha1.Failure {
	if c.desired == nil {
		return nil
	}
	return currentAttempt(c.inst, c.desired).standing(c.inst.Status.Failures, matches)
}

// stallingFailure returns the standing failure of the installed release, else of its settings, else of the next release.
func (c conditions) stallingFailure() *v1alpha1.Failure {
	tag := c.inst.Status.Tag
	failure := cmp.Or(c.standing(ofRelease(tag)), c.standing(ofSettings(tag)))
	if failure == nil && c.decision != nil {
		return c.standing(ofRelease(c.decision.Failed))
	}
	return failure
}

func (c conditions) stalled() *metav1.Condition {
	status := &c.inst.Status
	switch {
	case c.problem != nil && c.problem.stalls():
		return report.True(c.problem.reason, "%s", report.Explain(c.problem))
	case status.Operation != nil || c.queued:
		return nil
	case c.observed != nil && c.observed.halted() != nil:
		return haltedCondition(c.observed.halted())
	}
	failure := c.stallingFailure()
	was := meta.FindStatusCondition(c.saved.Conditions, v1alpha1.ConditionStalled)
	switch {
	case failure != nil && ofRelease(status.Tag)(*failure) && !failure.Manual:
		return report.True(v1alpha1.ReasonHalted, "%s failed, and is still installed: %s", failure.Tag, failure.Reason)
	case failure != nil:
		return failedCondition(failure, status.History)
	case c.decision == nil && was != nil && was.Reason == v1alpha1.ReasonFailed:
		return was.DeepCopy() // with no feed, what had failed has still failed
	case c.decision != nil && c.decision.Reason == v1alpha1.ReasonNoPath && (status.Tag == "" || c.inst.Spec.Version != ""):
		return report.True(v1alpha1.ReasonNoPath, "%s", c.decision.Message)
	}
	return nil
}

// withAdvice shortens a cause so that the advice after it is not cut off.
func withAdvice(cause, advice string) string {
	return report.Cut(cause, report.MaxMessage-len(advice)-len(". ")) + ". " + advice
}

func haltedCondition(step *state.Operation) *metav1.Condition {
	advice := "To go forward, set the annotation " + v1alpha1.AnnotationRetry + " or wait for a newer release"
	switch {
	case step.Backward:
		advice = "To try again, set the annotation " + v1alpha1.AnnotationRetry
	case step.Irreversible:
		advice = "It is irreversible. " + advice
	default:
		advice += ". To go back, run slipway rollback"
	}
	cause := fmt.Sprintf("The %s failed, and was left in place: %s", step.Step(), oneLine(step.Failure))
	return report.True(v1alpha1.ReasonHalted, "%s", withAdvice(cause, advice))
}

func failedCondition(f *v1alpha1.Failure, history []v1alpha1.Outcome) *metav1.Condition {
	advice := "To try again, change the spec or set the annotation " + v1alpha1.AnnotationRetry
	if f.Manual {
		advice = "No upgrade to it or beyond begins until the annotation " + v1alpha1.AnnotationRetry + " changes"
	}
	cause := fmt.Sprintf("%s was rolled back: %s", subject(f.Action, f.Tag), f.Reason)
	for _, outcome := range history {
		if outcome.Action == f.Action && outcome.To == f.Tag {
			cause += describeDifferences(outcome.Differences)
			break
		}
	}
	return report.True(v1alpha1.ReasonFailed, "%s", withAdvice(cause, advice))
}

// describeDifferences returns a sentence to append, or nothing.
func describeDifferences(differences []string) string {
	if len(differences) == 0 {
		return ""
	}
	return ". This is not as it was: " + strings.Join(differences, "; ")
}

func (c conditions) reconciling(stalled *metav1.Condition) *metav1.Condition {
	op := c.inst.Status.Operation
	switch {
	case stalled != nil:
		return nil
	case c.problem != nil && op != nil:
		return report.True(c.problem.reason, "%s: %s", describePhase(op), report.Explain(c.problem))
	case c.problem != nil:
		return report.True(c.problem.reason, "%s", report.Explain(c.problem))
	case op != nil && c.queued:
		return report.True(string(op.Phase), "%s", withAdvice(describePhase(op), c.activity))
	case op != nil && c.activity != "":
		return report.True(string(op.Phase), "%s: %s", describePhase(op), c.activity)
	case op != nil:
		return report.True(string(op.Phase), "%s", describePhase(op))
	case c.queued:
		return report.True(v1alpha1.ReasonProgressing, "%s", c.activity)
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
	case op.Action == v1alpha1.ActionRepair:
		return "Repairing what has drifted"
	}
	return fmt.Sprintf("Moving the control plane from %s to %s", op.From, op.To)
}

// ready stays true after an upgrade that was refused or undone, since what the spec asks for still runs.
func (c conditions) ready(stalled *metav1.Condition) *metav1.Condition {
	status := &c.inst.Status
	switch {
	case c.problem != nil && c.observed == nil && !c.problem.stalls():
		return report.Unknown(c.problem.reason, "%s", report.Explain(c.problem))
	case c.problem != nil && (c.observed == nil || c.problem.leavesSpecUnmet()):
		return report.False(c.problem.reason, "%s", report.Explain(c.problem))
	case stalled != nil && (c.standing(ofSettings(status.Tag)) != nil || status.Tag == "" || stalled.Reason == v1alpha1.ReasonRollbackFailed):
		return report.False(stalled.Reason, "%s", stalled.Message)
	case status.Operation != nil:
		return report.Unknown(v1alpha1.ReasonProgressing, "%s is under way", subject(status.Operation.Action, status.Operation.To))
	case c.observed != nil && c.observed.halted() != nil:
		return report.False(v1alpha1.ReasonHalted, "%s", haltedCondition(c.observed.halted()).Message)
	case stalled != nil && stalled.Reason == v1alpha1.ReasonHalted:
		return report.False(stalled.Reason, "%s", stalled.Message)
	case c.observed == nil || c.observed.Tag == "":
		return report.False(v1alpha1.ReasonNotInstalled, "Nothing is installed yet")
	case c.observed.unhealthyReason() != "":
		return report.False(v1alpha1.ReasonUnhealthy, "%s", c.observed.unhealthyReason())
	}
	// Settings that are pending come before drift, since a Fleet waits for them.
	settings, drifted := c.settingsApplied(), c.drifted()
	if drifted != nil && (settings.Reason == v1alpha1.ReasonHealthy || drifted.Reason == v1alpha1.ReasonChartReplaced) {
		return report.False(v1alpha1.ReasonDrifted, "%s", drifted.Message)
	}
	return settings
}

// settingsApplied returns Ready for a product that is healthy.
func (c conditions) settingsApplied() *metav1.Condition {
	switch tag := c.observed.Tag; {
	case c.desired == nil || c.inst.Status.AppliedSettings == c.desired.digest:
		return report.True(v1alpha1.ReasonHealthy, "%s is healthy", tag)
	case c.catalog.verified() && c.catalog.release(tag) == nil:
		const waits = "the feed does not have its charts, so the spec's packages and values wait for the first upgrade"
		return report.True(v1alpha1.ReasonHealthy, "%s is healthy; %s", tag, waits)
	case c.desired.held:
		return report.True(v1alpha1.ReasonSettingsPending, "%s is healthy; %s", tag, heldNotice)
	case !c.catalog.verified() || c.inst.Spec.Suspend:
		return report.True(v1alpha1.ReasonSettingsPending, "%s is healthy; the spec's packages and values are yet to be applied", tag)
	}
	return report.Unknown(v1alpha1.ReasonProgressing, "The spec's packages and values are yet to be applied")
}

func (c conditions) drifted() *metav1.Condition {
	if c.inst.Status.Operation != nil || c.observed.Operation != nil {
		return nil
	}
	reason, parts := v1alpha1.ReasonDrifted, describeDrift(c.inst.Status.Drift)
	if pkg := c.observed.replacedChart(); pkg != nil {
		const format = "Helm has put chart version %s in the place of package %s of %s"
		parts = append([]string{fmt.Sprintf(format, pkg.Version, pkg.Name, c.observed.Tag)}, parts...)
		reason = v1alpha1.ReasonChartReplaced
	}
	if len(parts) == 0 {
		return nil
	}
	return report.True(reason, "%s", strings.Join(parts, "; "))
}

func (c conditions) upToDate() *metav1.Condition {
	switch next := c.decision.Next; {
	case next == nil || c.inst.Status.Operation != nil && !c.inst.Spec.Suspend:
	case c.inst.Spec.Suspend:
		return report.False(v1alpha1.ReasonSuspended, "%s is due, but the Installation is suspended", next.Tag)
	case c.desired.held:
		return report.False(v1alpha1.ReasonSettingsPending, "%s is due, but %s", next.Tag, heldNotice)
	}
	return report.UpToDate(c.decision.Reason, c.decision.Message)
}

func (c conditions) dataPlaneCurrent() *metav1.Condition {
	switch plane := c.inst.Status.DataPlane; {
	case plane == nil:
		return nil
	case len(plane.Behind) > 0:
		return report.False(v1alpha1.ReasonBehind, "%s", c.dataPlane)
	}
	return report.True(v1alpha1.ReasonCurrent, "%s", c.dataPlane)
}
