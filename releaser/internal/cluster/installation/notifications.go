package installation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/notify"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
)

// The topics of an Installation's own notifications. They are stored in the status.
const (
	topicStart    = "start"
	topicOutcome  = "outcome"
	topicRollback = "rollback"
	// topicFailure holds the last outcome that was reported as a failure.
	topicFailure = "failure"
)

// A notifier queues the notifications that follow from a status which is about to be written.
type notifier struct {
	findings
	out    *notify.Outbox
	inst   *v1alpha1.Installation
	status *v1alpha1.InstallationStatus
}

// queueNotifications reports what holds now, and of the history only what has been added since saved.
// It returns when time alone may add another, or zero.
func queueNotifications(inst *v1alpha1.Installation, saved *v1alpha1.InstallationStatus, found findings, now time.Time) time.Time {
	n := notifier{findings: found, out: notify.Open(inst, now), inst: inst, status: &inst.Status}
	defer n.out.Close()
	if inst.Spec.Notifications == nil {
		return time.Time{}
	}
	n.out.Redact = found.desired.hide
	n.withdrawals()
	if outcome := newOutcome(saved, n.status); outcome != nil && changesRelease(outcome.Action) {
		n.outcome(outcome)
	}
	n.offers()
	if op := n.status.Operation; op != nil && changesRelease(op.Action) {
		n.operation(op)
	}
	n.stall()
	feedDue, troubleDue := n.out.Feed(), n.trouble()
	if feedDue.IsZero() || !troubleDue.IsZero() && troubleDue.Before(feedDue) {
		return troubleDue
	}
	return feedDue
}

func (n notifier) trouble() (due time.Time) {
	switch trouble := notify.TroubleOf(n.status.Conditions); {
	case trouble != nil:
		return n.out.Troubled(1, n.status.Tag, trouble)
	case n.status.Operation != nil: // it may be the next of many tries
		return time.Time{}
	}
	return n.out.Troubled(0, n.status.Tag, nil)
}

func changesRelease(action v1alpha1.Action) bool {
	return action == v1alpha1.ActionUpgrade || action == v1alpha1.ActionDowngrade
}

func (n notifier) withdrawals() {
	if tag := n.status.Tag; n.catalog.withdrawal(tag) != nil {
		n.out.Withdrawn(n.catalog.release(tag), n.decision)
	}
	if n.observed != nil && n.observed.halted() != nil {
		if step := n.observed.halted(); !step.Backward && n.catalog.withdrawal(step.Tag) != nil {
			n.out.Withdrawn(n.catalog.release(step.Tag), nil)
		}
	}
	if op := n.status.Operation; op != nil && op.Action == v1alpha1.ActionUpgrade && n.catalog.withdrawal(op.To) != nil {
		n.out.Cancelled(n.catalog.release(op.To))
	}
}

func (n notifier) offers() {
	if n.decision == nil {
		return
	}
	due := n.decision.Announce
	if n.inst.Spec.Suspend {
		due = nil
	}
	n.out.Announce(due, n.catalog.Channels[n.status.Channel], func(r *feed.Release) bool {
		return r.Version.Compare(n.observed.Version) > 0
	})
	n.out.Offered(n.status.Tag, n.decision)
}

func (n notifier) operation(op *v1alpha1.Operation) {
	what := subject(op.Action, op.To)
	if op.Phase == v1alpha1.PhaseControlPlane && op.Failure == "" {
		// An operation that is refused or cut off before its first write begins again under another ID.
		n.out.Report(topicStart, op.To+" "+op.Attempt, v1alpha1.Notification{
			Type: v1alpha1.EventUpgradeStarting, Tag: op.To, From: op.From,
			Summary: what + " is about to start", Cause: n.whyItStarts(op), Next: n.out.Watch(),
		})
	}
	if c := meta.FindStatusCondition(n.status.Conditions, v1alpha1.ConditionStalled); c != nil && c.Reason == v1alpha1.ReasonRollbackFailed {
		n.out.Report(topicRollback, op.ID, v1alpha1.Notification{
			Type: v1alpha1.EventUpgradeFailed, Tag: op.To, From: op.From,
			Summary: what + " failed, and could not be rolled back; the operator keeps trying",
			Cause:   report.Cut(op.Failure, report.MaxMessage/2) + "\n" + c.Message, Next: n.out.Describe(),
		})
	}
}

func (n notifier) whyItStarts(op *v1alpha1.Operation) string {
	target := op.To
	if n.decision != nil {
		target = cmp.Or(n.decision.Target, target)
	}
	var why string
	switch spec := &n.inst.Spec; {
	case spec.Version != "":
		why = "spec.version names " + spec.Version
	case n.catalog.withdrawal(op.From) != nil:
		why = op.From + " is withdrawn"
	case spec.Upgrade.Mode == v1alpha1.ModeApprove:
		why = target + " is approved"
	default:
		why = "the mode is Auto, and nothing holds back " + target
	}
	if target != op.To {
		why += fmt.Sprintf("; %s is on the way there", op.To)
	}
	return why
}

func (n notifier) outcome(o *v1alpha1.Outcome) {
	what := subject(o.Action, o.To)
	event := v1alpha1.Notification{Tag: o.To, From: o.From, Cause: o.Message + describeDifferences(o.Differences), Next: n.out.Retry()}
	if n.catalog.withdrawal(o.To) != nil || o.Result == v1alpha1.ResultFailed {
		event.Next = n.out.Describe() // there is nothing to try again
	}
	switch o.Result {
	case v1alpha1.ResultSucceeded:
		event.Type, event.Summary = v1alpha1.EventUpgradeSucceeded, what+" is done"
		event.Cause = fmt.Sprintf("%s has replaced %s, and has passed its checks", o.To, o.From)
		event.Next = n.out.Describe()
	case v1alpha1.ResultRolledBack:
		event.Type, event.Summary = v1alpha1.EventUpgradeRolledBack, fmt.Sprintf("%s was rolled back to %s", what, o.From)
	default:
		event.Type, event.Summary = v1alpha1.EventUpgradeFailed, what+" failed, and was left in place"
	}
	n.out.Report(topicOutcome, notify.Occasion(o.To, o.Finished), event)
	n.out.SetState(topicStart, "")
	if o.Result != v1alpha1.ResultSucceeded {
		n.out.SetState(topicFailure, notify.Occasion(o.To, o.Finished))
	}
}

// stall spares the receivers that have just heard of the failure behind it.
func (n notifier) stall() {
	var occasion string
	var coveredBy []v1alpha1.EventType
	switch c := meta.FindStatusCondition(n.status.Conditions, v1alpha1.ConditionStalled); {
	case c == nil:
	case c.Reason == v1alpha1.ReasonRollbackFailed && n.status.Operation != nil:
		if occasion = n.status.Operation.ID; n.out.State(topicRollback) == occasion {
			coveredBy = append(coveredBy, v1alpha1.EventUpgradeFailed)
		}
	case c.Reason == v1alpha1.ReasonFailed || c.Reason == v1alpha1.ReasonHalted:
		if f := n.failure(); f != nil {
			occasion, coveredBy = notify.Occasion(f.Tag, f.Time), n.reportedAs(*f)
		} else if c.Reason == v1alpha1.ReasonFailed {
			return // the condition is kept from a time when the feed could be read
		}
	case c.Reason == v1alpha1.ReasonRefused || c.Reason == v1alpha1.ReasonLostValues:
		occasion = n.status.Available
	}
	n.out.Stalled(n.status.Tag, occasion, coveredBy...)
}

// failure returns the one that the condition Stalled is about, or nil.
func (n notifier) failure() *v1alpha1.Failure {
	if n.observed == nil || n.observed.halted() == nil {
		return conditions{findings: n.findings, inst: n.inst}.stallingFailure()
	}
	if i := slices.IndexFunc(n.status.Failures, ofRelease(n.observed.halted().Tag)); i >= 0 {
		return &n.status.Failures[i]
	}
	return nil
}

// reportedAs returns the event that has told of a failure, if one has.
func (n notifier) reportedAs(f v1alpha1.Failure) []v1alpha1.EventType {
	i := slices.IndexFunc(n.status.History, func(o v1alpha1.Outcome) bool {
		reported := n.out.State(topicFailure) == notify.Occasion(o.To, o.Finished)
		return reported && o.Action == f.Action && o.To == f.Tag
	})
	switch {
	case i < 0:
		return nil
	case n.status.History[i].Result == v1alpha1.ResultRolledBack:
		return []v1alpha1.EventType{v1alpha1.EventUpgradeRolledBack}
	}
	return []v1alpha1.EventType{v1alpha1.EventUpgradeFailed}
}
