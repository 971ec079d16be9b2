// Package notify posts what happens to an Installation or a Fleet to webhooks.
//
// The object's own controller only queues. It adds to an [Outbox], which is part of the status, so an event is
// stored by the same write as the change that it reports. This package's controller delivers, to each receiver
// on its own, and then takes the receiver off the event. Both write with the resource version that they have read.
//
// So no reconciliation waits for a receiver, and a restart loses nothing. A message is repeated only if the process
// dies between a receiver's reply and that write, or if the reply is lost. Its ID is then the same.
package notify

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
)

// A subject is what an Installation and a Fleet have in common. Its pointers lead into the object.
type subject struct {
	object        client.Object
	kind, product string
	// spec is nil if the object has no notifications.
	spec       *v1alpha1.Notifications
	status     **v1alpha1.NotificationStatus
	conditions *[]metav1.Condition
	// template is the spec that names the feed and chooses the release.
	template *v1alpha1.InstallationSpec
}

// subjectOf takes an Installation or a Fleet.
func subjectOf(object client.Object) subject {
	if f, ok := object.(*v1alpha1.Fleet); ok {
		return subject{
			object: f, kind: "Fleet", product: f.Status.Product, template: &f.Spec.Template,
			spec: f.Spec.Notifications, status: &f.Status.Notifications, conditions: &f.Status.Conditions,
		}
	}
	inst := object.(*v1alpha1.Installation)
	return subject{
		object: inst, kind: "Installation", product: inst.Status.Product, template: &inst.Spec,
		spec: inst.Spec.Notifications, status: &inst.Status.Notifications, conditions: &inst.Status.Conditions,
	}
}

// record returns the object's, or an empty one that is not the object's.
func (s subject) record() *v1alpha1.NotificationStatus {
	if *s.status == nil {
		return &v1alpha1.NotificationStatus{}
	}
	return *s.status
}

func (s subject) receivers() []v1alpha1.Receiver {
	if s.spec == nil {
		return nil
	}
	return s.spec.Receivers
}

// receiverStatus returns nil until the object's controller has seen the receiver.
func (s subject) receiverStatus(name string) *v1alpha1.ReceiverStatus {
	all := s.record().Receivers
	if i := slices.IndexFunc(all, func(r v1alpha1.ReceiverStatus) bool { return r.Name == name }); i >= 0 {
		return &all[i]
	}
	return nil
}

// takers returns the receivers of an event that take none of the events which cover it.
func (s subject) takers(event v1alpha1.EventType, coveredBy ...v1alpha1.EventType) (names []string) {
	for _, r := range s.receivers() {
		if r.Takes(event) && !slices.ContainsFunc(coveredBy, r.Takes) {
			names = append(names, r.Name)
		}
	}
	return names
}

// owed returns what a receiver has yet to accept, oldest first.
func (s subject) owed(receiver string) (owed []v1alpha1.Notification) {
	for _, queued := range s.record().Queue {
		if slices.Contains(queued.Pending, receiver) {
			owed = append(owed, queued.Notification)
		}
	}
	return owed
}

// noteAccepted takes a receiver off a notification. [subject.settle] must follow.
func (s subject) noteAccepted(receiver string, n v1alpha1.Notification, now time.Time) {
	s.receiverStatus(receiver).LastDelivered = metav1.NewTime(now.Truncate(time.Second))
	queue := s.record().Queue
	i := slices.IndexFunc(queue, func(q v1alpha1.QueuedNotification) bool { return q.ID == n.ID })
	if i < 0 {
		return
	}
	queue[i].Pending = slices.DeleteFunc(queue[i].Pending, func(name string) bool { return name == receiver })
	if notice := s.notice(n.Tag); notice != nil && n.Type == v1alpha1.EventUpgradeScheduled {
		notice.AcceptedBy = append(notice.AcceptedBy, receiver)
	}
}

// settle brings the record and the condition in line with the spec's receivers, and with what they have accepted.
func (s subject) settle(now time.Time) {
	record := s.record()
	var receivers []v1alpha1.ReceiverStatus
	for _, r := range s.receivers() {
		status := v1alpha1.ReceiverStatus{Name: r.Name}
		if known := s.receiverStatus(r.Name); known != nil {
			status = *known
		}
		receivers = append(receivers, status)
	}
	record.Receivers = receivers
	var queue []v1alpha1.QueuedNotification
	for _, queued := range record.Queue {
		takers := s.takers(queued.Type)
		queued.Pending = slices.DeleteFunc(queued.Pending, func(name string) bool { return !slices.Contains(takers, name) })
		if queued.Type == v1alpha1.EventUpgradeScheduled {
			queued.Pending = s.settleNotice(queued.Tag, now)
		}
		if len(queued.Pending) > 0 {
			queue = append(queue, queued)
		}
	}
	record.Queue = queue
	conditions := report.Conditions{List: s.conditions, Generation: s.object.GetGeneration(), Now: now}
	conditions.Set(v1alpha1.ConditionNotified, s.condition())
}

func (s subject) condition() *metav1.Condition {
	if s.spec == nil {
		return nil
	}
	var failures []string
	for _, r := range s.record().Receivers {
		if r.Error == "" {
			continue
		}
		counts := fmt.Sprintf("%d queued", len(s.owed(r.Name)))
		if r.Dropped > 0 {
			counts += fmt.Sprintf(", %d dropped", r.Dropped)
		}
		failures = append(failures, fmt.Sprintf("Receiver %s fails (%s): %s", r.Name, counts, r.Error))
	}
	if len(failures) > 0 {
		return report.False(v1alpha1.ReasonDeliveryFailed, "%s", strings.Join(failures, " "))
	}
	return report.True(v1alpha1.ReasonDelivering, "No receiver fails")
}

// DeliveryChanged passes the updates that an object's own controller must see:
// a notice has been delivered, or a receiver has begun or ceased to fail.
func DeliveryChanged() predicate.Predicate {
	state := func(object client.Object) (facts []string) {
		record := subjectOf(object).record()
		for _, notice := range record.Notices {
			if !notice.Delivered.IsZero() {
				facts = append(facts, notice.Tag)
			}
		}
		for _, r := range record.Receivers {
			if r.Error != "" {
				facts = append(facts, r.Name+": "+r.Error)
			}
		}
		return facts
	}
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !slices.Equal(state(e.ObjectOld), state(e.ObjectNew))
	}}
}
