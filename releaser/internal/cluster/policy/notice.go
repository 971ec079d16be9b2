package policy

import (
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
)

// Notices says how long an upgrade waits after its notice, and which notices have been delivered.
// With the zero value no upgrade waits.
type Notices struct {
	period    v1alpha1.Duration
	delivered map[string]time.Time
	// failing is a receiver of notices that fails, or nil.
	failing *v1alpha1.ReceiverStatus
}

// NoticesOf reads an object's spec and status. Either may be nil.
func NoticesOf(spec *v1alpha1.Notifications, status *v1alpha1.NotificationStatus) Notices {
	if spec == nil {
		return Notices{}
	}
	n := Notices{period: spec.Notice, delivered: map[string]time.Time{}}
	if status == nil {
		return n
	}
	for _, notice := range status.Notices {
		n.delivered[notice.Tag] = notice.Delivered.Time
	}
	for _, s := range status.Receivers {
		takesNotices := func(r v1alpha1.Receiver) bool { return r.Name == s.Name && r.Takes(v1alpha1.EventUpgradeScheduled) }
		if n.failing == nil && s.Error != "" && slices.ContainsFunc(spec.Receivers, takesNotices) {
			n.failing = &s
		}
	}
	return n
}

// An Announcement is an upgrade that waits for nothing but its notice and a window.
type Announcement struct {
	Tag string
	// Via are the releases on the way to it, which its notice covers.
	Via          []string
	SkipsWindows bool
}

// An Approval is a release that waits for a person, and why.
type Approval struct{ Tag, Message string }

// IsNoticeReason reports whether a reason of the condition UpToDate is the wait for a notice.
func IsNoticeReason(reason string) bool {
	return reason == v1alpha1.ReasonWaitingForNotice || reason == v1alpha1.ReasonNoticeUndelivered
}

// notice holds an upgrade until the notice period of its target has passed.
func (d *decider) notice(target *feed.Release, path []feed.Release, hurry v1alpha1.SecurityPolicy) *hold {
	n := d.Notices
	if n.period.Or(0) == 0 || hurry.SkipNotice || d.replacesWithdrawn(target) || target.Tag == d.wayOff {
		return nil
	}
	var held *hold
	switch delivered := n.delivered[target.Tag]; {
	case delivered.IsZero() && n.failing != nil:
		held = holdf(v1alpha1.ReasonNoticeUndelivered, "%s waits, since its notice cannot be delivered to receiver %s: %s",
			target.Tag, n.failing.Name, n.failing.Error)
	case delivered.IsZero():
		held = holdf(v1alpha1.ReasonWaitingForNotice, "%s waits for its notice to be delivered, and then for %s", target.Tag, n.period)
	default:
		end := delivered.Add(n.period.Or(0))
		if !d.Now.Before(end) {
			return nil
		}
		held = holdf(v1alpha1.ReasonWaitingForNotice, "%s waits until %s, %s after its notice", target.Tag, end.UTC().Format(timeLayout), n.period).till(end)
		if opens := d.windows.opens(end); opens.After(end) && !hurry.SkipWindows {
			held.message += ", and then for the window that opens " + opens.Format(timeLayout)
		}
	}
	held.announcement = &Announcement{Tag: target.Tag, SkipsWindows: hurry.SkipWindows}
	for _, r := range path[:len(path)-1] {
		held.announcement.Via = append(held.announcement.Via, r.Tag)
	}
	return held
}

// leaveWithdrawn chooses again if a notice is all that keeps the cluster on a withdrawn release,
// as when the way back is barred or a person has approved a later release. The lowest such upgrade needs none.
func (d *decider) leaveWithdrawn(decision Decision, holds []*hold) (Decision, []*hold) {
	if d.withdrawn == nil || decision.Next != nil {
		return decision, holds
	}
	for _, h := range holds {
		if h.announcement != nil {
			d.wayOff = h.tag
		}
	}
	again, heldAgain := d.choose()
	if again.Next == nil && slices.ContainsFunc(holds, func(h *hold) bool { return h.reason == v1alpha1.ReasonWaitingForWindow }) {
		return decision, holds // another way off opens with the same window
	}
	return again, heldAgain
}

// schedule takes the holds of the candidates, highest first. It returns the upgrades to announce, and of
// the holds that wait for a notice or a window alone the one that will end first, if notices are in use.
//
// Only the highest of those releases is announced, and the highest that need not wait for a window.
// A lower one that was announced earlier keeps its turn, so that frequent releases do not put off every upgrade.
func (d *decider) schedule(holds []*hold) (due []Announcement, first *hold) {
	if d.Notices.period.Or(0) == 0 {
		return nil, nil
	}
	var hurried bool
	for _, h := range holds {
		switch a := h.announcement; {
		case !above(d.Channel.Find(h.tag).ID, d.Installed): // the way back needs no notice
		case h.reason == v1alpha1.ReasonWaitingForWindow:
			if first == nil || first.announcement != nil {
				first = h
			}
		case a == nil:
		case first == nil || a.SkipsWindows && !hurried && len(d.windows) > 0:
			due, first, hurried = append(due, *a), h, a.SkipsWindows
		case !h.until.IsZero() && first.announcement != nil && (first.until.IsZero() || h.until.Before(first.until)):
			first = h
		}
	}
	return due, first
}

// awaitedApproval returns the first hold if it is for approval, leaving aside the releases that cannot be installed.
func awaitedApproval(holds []*hold) Approval {
	for _, h := range holds {
		if h.reason == v1alpha1.ReasonWaitingForApproval {
			return Approval{Tag: h.tag, Message: h.message}
		}
		if h.reason != v1alpha1.ReasonNoPath && h.reason != v1alpha1.ReasonFailedBefore {
			break
		}
	}
	return Approval{}
}
