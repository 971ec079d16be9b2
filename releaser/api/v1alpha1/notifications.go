package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ConditionNotified is present while the spec has notifications. It is false while a receiver fails.
const ConditionNotified = "Notified"

// The reasons of Notified.
const (
	ReasonDelivering     = "Delivering"
	ReasonDeliveryFailed = "DeliveryFailed"
)

// The reasons of UpToDate for an upgrade that needs a notice.
const (
	ReasonWaitingForNotice = "WaitingForNotice"
	// ReasonNoticeUndelivered says that a receiver fails, so that the notice period has not begun.
	ReasonNoticeUndelivered = "NoticeUndelivered"
)

// Notifications says who is told of upgrades and failures.
//
// +kubebuilder:validation:XValidation:rule="!has(self.notice) || self.receivers.exists(r, !has(r.events) || 'UpgradeScheduled' in r.events)",message="notice needs a receiver that takes the event UpgradeScheduled"
type Notifications struct {
	// The webhooks to post to.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=10
	// +listType=map
	// +listMapKey=name
	Receivers []Receiver `json:"receivers"`
	// How long an upgrade waits after every receiver of UpgradeScheduled has accepted that event.
	// A first install, a rollback and the way off a withdrawn release do not wait.
	// +optional
	Notice Duration `json:"notice,omitempty"`
	// Names the cluster in each message, for receivers that several clusters share.
	// +kubebuilder:validation:MaxLength=100
	// +optional
	ClusterName string `json:"clusterName,omitempty"`
}

// A Receiver is one webhook.
type Receiver struct {
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// Slack posts a message for people, and JSON an object for programs.
	Type ReceiverType `json:"type"`
	// The Secret that holds the webhook's URL, by default under the key url.
	URLFrom SecretKey `json:"urlFrom"`
	// The events to post. The default is all.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=20
	// +optional
	Events []EventType `json:"events,omitempty"`
}

// Takes reports whether the receiver is sent events of a type.
func (r Receiver) Takes(event EventType) bool {
	return len(r.Events) == 0 || slices.Contains(r.Events, event)
}

// A ReceiverType is the format that a webhook expects.
//
// +kubebuilder:validation:Enum=Slack;JSON
type ReceiverType string

// The receiver types.
const (
	ReceiverSlack ReceiverType = "Slack"
	ReceiverJSON  ReceiverType = "JSON"
)

// An EventType says what a notification is about.
//
// +kubebuilder:validation:Enum=UpgradeAvailable;ApprovalRequired;UpgradeScheduled;UpgradeStarting;UpgradeSucceeded;UpgradeRolledBack;UpgradeFailed;ReleaseWithdrawn;FeedStalled;Stalled
type EventType string

// The event types.
const (
	EventUpgradeAvailable EventType = "UpgradeAvailable"
	EventApprovalRequired EventType = "ApprovalRequired"
	// EventUpgradeScheduled is the notice that [Notifications.Notice] counts from.
	EventUpgradeScheduled  EventType = "UpgradeScheduled"
	EventUpgradeStarting   EventType = "UpgradeStarting"
	EventUpgradeSucceeded  EventType = "UpgradeSucceeded"
	EventUpgradeRolledBack EventType = "UpgradeRolledBack"
	// EventUpgradeFailed says that an upgrade failed, and was not rolled back.
	EventUpgradeFailed    EventType = "UpgradeFailed"
	EventReleaseWithdrawn EventType = "ReleaseWithdrawn"
	EventFeedStalled      EventType = "FeedStalled"
	EventStalled          EventType = "Stalled"
)

// A NotificationStatus records what is owed to the receivers, and what has been reported.
type NotificationStatus struct {
	// How many notifications have been queued so far.
	// +optional
	Sequence int64 `json:"sequence,omitempty"`
	// Up to 50 notifications that a receiver has yet to accept, oldest first.
	// +optional
	Queue []QueuedNotification `json:"queue,omitempty"`
	// What was last reported of each topic, so that it is not reported again.
	// +optional
	Reported []ReportedTopic `json:"reported,omitempty"`
	// The releases whose upgrade has been announced.
	// +optional
	Notices []Notice `json:"notices,omitempty"`
	// +optional
	Receivers []ReceiverStatus `json:"receivers,omitempty"`
}

// A Notification is one event.
type Notification struct {
	// It stays the same when a delivery is repeated.
	ID   string      `json:"id"`
	Type EventType   `json:"type"`
	Time metav1.Time `json:"time"`
	// The release that it is about.
	// +optional
	Tag string `json:"tag,omitempty"`
	// The release before.
	// +optional
	From string `json:"from,omitempty"`
	// The wave of a Fleet that it is about.
	// +optional
	Wave string `json:"wave,omitempty"`
	// What has happened, in one line.
	Summary string `json:"summary"`
	Cause   string `json:"cause"`
	// What to do next.
	Next NextStep `json:"next"`
}

// A NextStep is a shell command, and what it is for.
type NextStep struct {
	Purpose string `json:"purpose"`
	Command string `json:"command"`
}

// A QueuedNotification is one that is still owed.
type QueuedNotification struct {
	Notification `json:",inline"`
	// The receivers that have yet to accept it.
	// +optional
	Pending []string `json:"pending,omitempty"`
}

// A ReportedTopic is the state in which a topic was last reported.
type ReportedTopic struct {
	Topic string `json:"topic"`
	State string `json:"state"`
}

// A Notice is the announcement of the upgrade to one release.
type Notice struct {
	Tag string `json:"tag"`
	// The receivers that have accepted it.
	// +optional
	AcceptedBy []string `json:"acceptedBy,omitempty"`
	// When the last of them did. The notice period counts from here.
	// +optional
	Delivered metav1.Time `json:"delivered,omitzero"`
}

// A ReceiverStatus says how the deliveries to one receiver go.
type ReceiverStatus struct {
	Name string `json:"name"`
	// +optional
	LastDelivered metav1.Time `json:"lastDelivered,omitzero"`
	// Why the last attempt failed. It holds no part of the URL or of the reply's body.
	// +optional
	Error string `json:"error,omitempty"`
	// How many notifications it has missed because the queue was full.
	// +optional
	Dropped int32 `json:"dropped,omitempty"`
}
