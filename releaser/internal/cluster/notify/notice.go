package notify

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/policy"
)

// Announce queues the notices that are due, and forgets those that no longer count.
// A delivered notice counts for as long as its release is good and ahead is true of it.
// It also reports the withdrawal of a release ahead that the receivers have heard of.
func (o *Outbox) Announce(due []policy.Announcement, channel *feed.Channel, ahead func(*feed.Release) bool) {
	for _, topic := range []string{topicAvailable, topicApproval} {
		if r := channel.Find(o.State(topic)); r != nil && r.Withdrawn != nil && ahead(r) {
			o.Cancelled(r)
		}
	}
	record := o.record()
	var kept []v1alpha1.Notice
	for _, notice := range record.Notices {
		isDue := slices.ContainsFunc(due, func(a policy.Announcement) bool { return a.Tag == notice.Tag })
		switch r := channel.Find(notice.Tag); {
		case r != nil && r.Withdrawn != nil:
			if ahead(r) && len(notice.AcceptedBy) > 0 {
				o.Cancelled(r)
			}
		case notice.Delivered.IsZero():
			if isDue && o.isQueued(notice.Tag) {
				kept = append(kept, notice)
			}
		case isDue || r != nil && ahead(r):
			kept = append(kept, notice)
		}
	}
	record.Notices = kept
	o.settle(o.now) // takes the forgotten ones out of the queue
	for _, a := range due {
		if o.notice(a.Tag) == nil {
			o.makeRoomForNotice()
			record.Notices = append(record.Notices, v1alpha1.Notice{Tag: a.Tag})
			o.queue(o.scheduled(a), o.takers(v1alpha1.EventUpgradeScheduled))
		}
	}
}

func (o *Outbox) isQueued(tag string) bool {
	return slices.ContainsFunc(o.record().Queue, func(q v1alpha1.QueuedNotification) bool {
		return q.Type == v1alpha1.EventUpgradeScheduled && q.Tag == tag
	})
}

// makeRoomForNotice keeps the notices whose periods end first, or frequent releases would put off every upgrade.
// The oldest goes only once the period of the next has ended too.
func (o *Outbox) makeRoomForNotice() {
	record := o.record()
	if len(record.Notices) < maxNotices {
		return
	}
	i := len(record.Notices) - 1
	if second := record.Notices[1].Delivered; !second.IsZero() && o.now.After(second.Add(o.spec.Notice.Or(0))) {
		i = 0
	}
	record.Notices = slices.Delete(record.Notices, i, i+1)
}

func (o *Outbox) scheduled(a policy.Announcement) v1alpha1.Notification {
	cause := fmt.Sprintf("%s is due, and starts no sooner than %s after this notice", a.Tag, o.spec.Notice)
	if len(o.template.Upgrade.Windows) > 0 && !a.SkipsWindows {
		cause += ", within a maintenance window"
	}
	if len(a.Via) > 0 {
		cause += ". The upgrade goes through " + strings.Join(a.Via, ", ")
	}
	return v1alpha1.Notification{
		Type: v1alpha1.EventUpgradeScheduled, Tag: a.Tag,
		Summary: fmt.Sprintf("The upgrade to %s is scheduled", a.Tag), Cause: cause, Next: o.Suspend(),
	}
}

func (s subject) notice(tag string) *v1alpha1.Notice {
	all := s.record().Notices
	if i := slices.IndexFunc(all, func(n v1alpha1.Notice) bool { return n.Tag == tag }); i >= 0 {
		return &all[i]
	}
	return nil
}

// settleNotice returns the receivers that a queued notice is owed to, which are those of the spec as it is now.
// When all have accepted it, its period begins. Removing the only receiver therefore delivers nothing.
func (s subject) settleNotice(tag string, now time.Time) (pending []string) {
	notice, takers := s.notice(tag), s.takers(v1alpha1.EventUpgradeScheduled)
	if notice == nil || len(takers) == 0 {
		return nil
	}
	pending = slices.DeleteFunc(takers, func(name string) bool { return slices.Contains(notice.AcceptedBy, name) })
	if len(pending) == 0 {
		// The status holds whole seconds. Rounding up never shortens the period.
		notice.Delivered = metav1.NewTime(now.Add(time.Second - 1).Truncate(time.Second))
	}
	return pending
}
