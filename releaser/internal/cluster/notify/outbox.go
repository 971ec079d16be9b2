package notify

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
)

// The bounds of the record.
const (
	maxQueue   = 50
	maxNotices = 20
	// maxTopics leaves room for the topics of 50 waves.
	maxTopics  = 250
	maxSummary = 400
)

// An Outbox queues notifications in the status of an Installation or a Fleet. It writes nothing to the cluster.
//
// Each notification has a topic and a state, and is queued only if the topic was last reported in another state.
// So a controller may report what holds in every reconciliation.
type Outbox struct {
	subject
	now time.Time
	// Redact, if set, takes private values out of a cause.
	Redact func(string) string
}

// Open returns the outbox of an Installation or a Fleet. It must be closed before the status is written.
func Open(object client.Object, now time.Time) *Outbox {
	o := &Outbox{subject: subjectOf(object), now: now}
	*o.status = o.record()
	o.settle(now)
	return o
}

// Close completes the record and sets the condition Notified. An object with no notifications gets neither.
func (o *Outbox) Close() {
	record := o.record()
	o.settle(o.now)
	for len(record.Queue) > maxQueue {
		// A notice stays, since an upgrade waits for it.
		i := max(0, slices.IndexFunc(record.Queue, func(q v1alpha1.QueuedNotification) bool { return q.Type != v1alpha1.EventUpgradeScheduled }))
		for _, name := range record.Queue[i].Pending {
			o.receiverStatus(name).Dropped++
		}
		record.Queue = slices.Delete(record.Queue, i, i+1)
	}
	o.settle(o.now)
	if o.spec == nil {
		*o.status = nil
	}
}

// State returns the state in which a topic was last reported, or nothing.
func (o *Outbox) State(topic string) string {
	for _, reported := range o.record().Reported {
		if reported.Topic == topic {
			return reported.State
		}
	}
	return ""
}

// SetState notes a topic's state without reporting it. The empty state forgets the topic.
func (o *Outbox) SetState(topic, state string) {
	if o.State(topic) == state {
		return
	}
	all := slices.DeleteFunc(o.record().Reported, func(r v1alpha1.ReportedTopic) bool { return r.Topic == topic })
	if state != "" {
		all = append(all[max(0, len(all)-maxTopics+1):], v1alpha1.ReportedTopic{Topic: topic, State: state})
	}
	o.record().Reported = all
}

// Report queues n, unless the topic was last reported in this state. The empty state ends a topic.
// A receiver that takes one of the events coveredBy has the news from that, and is left out.
func (o *Outbox) Report(topic, state string, n v1alpha1.Notification, coveredBy ...v1alpha1.EventType) {
	if o.State(topic) != state {
		o.SetState(topic, state)
		o.queue(n, o.takers(n.Type, coveredBy...))
	}
}

func (o *Outbox) queue(n v1alpha1.Notification, receivers []string) {
	if len(receivers) == 0 {
		return
	}
	record := o.record()
	record.Sequence++
	n.Time = metav1.NewTime(o.now.Truncate(time.Second))
	n.ID, _ = report.Digest(o.object.GetUID(), record.Sequence, n.Time, n.Type) // these can always be encoded
	if o.Redact != nil {
		n.Cause = o.Redact(n.Cause)
	}
	n.Summary = report.Cut(strings.Join(strings.Fields(n.Summary), " "), maxSummary)
	n.Cause = report.Shorten(report.Sentence(n.Cause))
	record.Queue = append(record.Queue, v1alpha1.QueuedNotification{Notification: n, Pending: receivers})
}
