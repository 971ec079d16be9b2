package notify

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/policy"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
)

// The topics that Installations and Fleets share. They are stored in the status.
const (
	topicAvailable = "available"
	topicApproval  = "approval"
	topicWithdrawn = "withdrawn/"
	topicFeed      = "feed"
	topicStalled   = "stalled"
)

// maxFeedGrace is the longest that a feed may be unavailable before that is reported.
const maxFeedGrace = 10 * time.Minute

// Offered reports the release that a decision finds available, and the one that waits for approval.
func (o *Outbox) Offered(installed string, d *policy.Decision) {
	if installed == "" {
		return
	}
	if d.Approval.Tag != "" {
		o.AwaitsApproval(installed, d.Approval)
	}
	n := v1alpha1.Notification{
		Type: v1alpha1.EventUpgradeAvailable, Tag: d.Available, From: installed,
		Summary: d.Available + " is available", Cause: d.Message, Next: o.Describe(),
	}
	var coveredBy []v1alpha1.EventType
	switch {
	case d.Available == "" || d.Failed != "":
		return
	case d.Available == d.Approval.Tag:
		n.Cause, n.Next = d.Approval.Message, o.Approve(d.Available)
		coveredBy = append(coveredBy, v1alpha1.EventApprovalRequired)
	case o.isQueued(d.Available):
		coveredBy = append(coveredBy, v1alpha1.EventUpgradeScheduled)
	case d.Available == d.Target && !o.isSuspended():
		coveredBy = append(coveredBy, v1alpha1.EventUpgradeStarting)
	case d.Available == d.Target:
		n.Cause = fmt.Sprintf("%s is due, but the %s is suspended", d.Available, o.kind)
		n.Next = o.resume()
	case d.Next != nil:
		return // what holds it is known after the upgrade to a lower release
	case d.Reason == v1alpha1.ReasonNotifyOnly:
		n.Next = o.Approve(d.Available)
	}
	o.Report(topicAvailable, d.Available, n, coveredBy...)
}

func (o *Outbox) isSuspended() bool {
	if f, ok := o.object.(*v1alpha1.Fleet); ok {
		return f.Spec.Suspend
	}
	return o.template.Suspend
}

// AwaitsApproval reports a release that upgrade.approved must name.
func (o *Outbox) AwaitsApproval(installed string, a policy.Approval) {
	o.Report(topicApproval, a.Tag, v1alpha1.Notification{
		Type: v1alpha1.EventApprovalRequired, Tag: a.Tag, From: installed,
		Summary: a.Tag + " waits for approval", Cause: a.Message, Next: o.Approve(a.Tag),
	})
}

// Withdrawn reports that a release which runs is withdrawn. The decision may be nil.
func (o *Outbox) Withdrawn(r *feed.Release, d *policy.Decision) {
	cause, next := r.Withdrawn.Reason, o.Describe()
	if d != nil && d.Withdrawn != nil {
		var outlook string
		outlook, next = o.wayOff(d)
		cause = report.Cut(cause, report.MaxMessage/2) + "\n" + outlook
	}
	o.Report(topicWithdrawn+r.Tag, "installed", v1alpha1.Notification{
		Type: v1alpha1.EventReleaseWithdrawn, Tag: r.Tag, Summary: r.Tag + " is withdrawn, and is installed here", Cause: cause, Next: next,
	})
}

// wayOff says what becomes of a withdrawn release, and what a person has to do for that.
func (o *Outbox) wayOff(d *policy.Decision) (string, v1alpha1.NextStep) {
	switch tag := cmp.Or(d.Available, d.Withdrawn.RollbackTo); {
	case d.Next != nil && o.isSuspended():
		return fmt.Sprintf("%s is due, but the %s is suspended", d.Next.Tag, o.kind), o.resume()
	case d.Next != nil:
		return d.Message, o.Watch()
	case d.Approval.Tag != "":
		return d.Message, o.Approve(d.Approval.Tag)
	case d.Reason == v1alpha1.ReasonNotifyOnly && tag != "":
		return d.Message, o.Approve(tag)
	case d.Reason == v1alpha1.ReasonNoPath && o.template.Version+o.template.VersionRange != "":
		return d.Message, o.kubectl("To allow another release", "edit")
	}
	return d.Message, o.Describe()
}

// Cancelled reports that a release is withdrawn whose upgrade was offered, announced or under way.
func (o *Outbox) Cancelled(r *feed.Release) {
	if o.State(topicWithdrawn+r.Tag) != "" {
		return
	}
	o.Report(topicWithdrawn+r.Tag, "cancelled", v1alpha1.Notification{
		Type: v1alpha1.EventReleaseWithdrawn, Tag: r.Tag,
		Summary: r.Tag + " is withdrawn, so there will be no upgrade to it", Cause: r.Withdrawn.Reason, Next: o.Describe(),
	})
}

// Feed reports a feed that cannot be used, once for each outage and reason. An outage that may pass by itself
// must have lasted for the feed's interval, or ten minutes. Until then Feed returns when that will be.
func (o *Outbox) Feed() (due time.Time) {
	c := meta.FindStatusCondition(*o.conditions, v1alpha1.ConditionFeedReady)
	if c == nil || c.Status != metav1.ConditionFalse {
		o.SetState(topicFeed, "")
		return time.Time{}
	}
	if c.Reason == v1alpha1.ReasonFeedUnavailable {
		due = c.LastTransitionTime.Add(min(o.template.Feed.Interval.Or(time.Hour), maxFeedGrace))
		if o.State(topicFeed) != "" {
			return time.Time{} // this outage is known
		}
		if o.now.Before(due) {
			return due
		}
	}
	o.Report(topicFeed, c.Reason, v1alpha1.Notification{
		Type: v1alpha1.EventFeedStalled, Summary: "The feed cannot be used, so upgrades and withdrawals go unseen",
		Cause: c.Message, Next: o.annotate("To read it again", v1alpha1.AnnotationRefresh),
	})
	return time.Time{}
}

// Stalled reports that condition, once for each reason and occasion. It is reported anew only after the object has
// been well, since the condition is also absent while the cluster does not answer.
func (o *Outbox) Stalled(tag, occasion string, coveredBy ...v1alpha1.EventType) {
	is := func(kind string) bool { return meta.IsStatusConditionTrue(*o.conditions, kind) }
	c := meta.FindStatusCondition(*o.conditions, v1alpha1.ConditionStalled)
	if c == nil {
		if is(v1alpha1.ConditionReady) && is(v1alpha1.ConditionFeedReady) && !is(v1alpha1.ConditionReconciling) {
			o.SetState(topicStalled, "")
		}
		return
	}
	if c.Reason == v1alpha1.ReasonLostValues {
		// It names keys alone. Hiding a word in a key would tell that a Secret holds that word.
		defer func(redact func(string) string) { o.Redact = redact }(o.Redact)
		o.Redact = nil
	}
	o.Report(topicStalled, c.Reason+" "+occasion, v1alpha1.Notification{
		Type: v1alpha1.EventStalled, Tag: tag, Summary: fmt.Sprintf("The %s has stalled (%s)", o.kind, c.Reason),
		Cause: c.Message, Next: o.afterStall(c.Reason),
	}, coveredBy...)
}

// Occasion names what happened to a release at a time, as the state of a topic.
func Occasion(tag string, at metav1.Time) string { return tag + " " + at.UTC().Format(time.RFC3339) }
