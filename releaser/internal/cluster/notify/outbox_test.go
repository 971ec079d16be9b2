package notify

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/policy"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
	"github.com/slipway/slipway/releaser/version"
)

// A desk is an Installation with the receivers a and b, and a clock.
type desk struct {
	*testing.T
	inst *v1alpha1.Installation
	feed *feed.Feed
	now  time.Time
}

func newDesk(t *testing.T) *desk {
	d := &desk{T: t, inst: &v1alpha1.Installation{}, feed: feed.New("tern", "stable"), now: time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)}
	d.inst.Name = "tern"
	d.inst.Spec.Notifications = &v1alpha1.Notifications{Notice: "24h", Receivers: []v1alpha1.Receiver{{Name: "a"}, {Name: "b"}}}
	return d
}

func (d *desk) with(use func(*Outbox)) {
	o := Open(d.inst, d.now)
	use(o)
	o.Close()
}

func (d *desk) announce(n int) {
	tag := fmt.Sprint("v", n)
	if d.feed.Channels["stable"].Find(tag) == nil {
		d.feed.Add("stable", feed.Release{ID: feed.ID{Tag: tag, Version: version.MustParse(fmt.Sprintf("1.%d.0", n))}})
	}
	d.with(func(o *Outbox) {
		o.Announce([]policy.Announcement{{Tag: tag}}, d.feed.Channels["stable"], func(*feed.Release) bool { return true })
	})
}

// accept has a receiver accept all that it is owed, and returns that.
func (d *desk) accept(receiver string) string {
	s := subjectOf(d.inst)
	var got []string
	for _, n := range s.owed(receiver) {
		got = append(got, strings.TrimSpace(string(n.Type)+" "+n.Tag))
		s.noteAccepted(receiver, n, d.now)
	}
	s.settle(d.now)
	return strings.Join(got, ", ")
}

func (d *desk) expect(receiver, want string) {
	d.Helper()
	if got := d.accept(receiver); got != want {
		d.Fatalf("%s got %q, want %q", receiver, got, want)
	}
}

func (d *desk) conditions() report.Conditions {
	return report.Conditions{List: &d.inst.Status.Conditions, Now: d.now}
}

func TestANoticeCountsFromItsLastReceiver(t *testing.T) {
	d := newDesk(t)
	d.announce(1)
	d.expect("a", "UpgradeScheduled v1")
	d.announce(1)
	d.expect("a", "")
	notice := func() v1alpha1.Notice { return d.inst.Status.Notifications.Notices[0] }
	if n := notice(); !n.Delivered.IsZero() {
		t.Fatalf("it is delivered without b: %+v", n)
	}
	d.now = d.now.Add(time.Hour + time.Millisecond)
	d.expect("b", "UpgradeScheduled v1")
	if n := notice(); n.Delivered.Time.Before(d.now) || n.Delivered.Sub(d.now) > time.Second {
		t.Errorf("at %s it is delivered at %s", d.now, n.Delivered)
	}
}

func TestReplacingAReceiverDeliversNoNotice(t *testing.T) {
	d := newDesk(t)
	d.announce(1)
	d.inst.Spec.Notifications.Receivers = []v1alpha1.Receiver{{Name: "c"}}
	d.announce(1)
	if n := d.inst.Status.Notifications.Notices[0]; !n.Delivered.IsZero() {
		t.Fatalf("nobody has %+v", n)
	}
	d.expect("c", "UpgradeScheduled v1")
}

func TestNoticesThatNoLongerCount(t *testing.T) {
	d := newDesk(t)
	d.announce(1)
	d.announce(2)
	d.expect("a", "UpgradeScheduled v2")
	d.feed.Channels["stable"].Find("v2").Withdrawn = &feed.Withdrawal{Reason: "it loses data"}
	d.announce(1)
	d.expect("a", "ReleaseWithdrawn v2, UpgradeScheduled v1")
	d.expect("b", "ReleaseWithdrawn v2, UpgradeScheduled v1")
}

func TestTheRecordIsBounded(t *testing.T) {
	d := newDesk(t)
	for n := range 30 {
		d.announce(n)
		d.accept("a")
		d.accept("b")
	}
	d.announce(30)
	for n := range 300 {
		d.with(func(o *Outbox) { o.Report(fmt.Sprint(n), "x", v1alpha1.Notification{Type: v1alpha1.EventStalled}) })
		d.accept("a")
	}
	record := d.inst.Status.Notifications
	if len(record.Queue) != maxQueue || len(record.Reported) != maxTopics || len(record.Notices) != maxNotices {
		t.Errorf("it has %d queued, %d topics and %d notices", len(record.Queue), len(record.Reported), len(record.Notices))
	}
	if record.Notices[0].Tag != "v0" || record.Queue[0].Tag != "v30" {
		t.Errorf("the first notice is %s, and the first in the queue %+v", record.Notices[0].Tag, record.Queue[0])
	}
	if a, b := record.Receivers[0], record.Receivers[1]; a.Dropped != 0 || b.Dropped != 301-maxQueue {
		t.Errorf("the receivers are %+v", record.Receivers)
	}
	d.inst.Spec.Notifications = nil
	if d.with(func(*Outbox) {}); d.inst.Status.Notifications != nil || len(d.inst.Status.Conditions) > 0 {
		t.Errorf("without notifications the status has %+v", d.inst.Status)
	}
}

func TestAFeedOutageIsReportedOnceItHasLasted(t *testing.T) {
	d := newDesk(t)
	look := func(reason string, want string) {
		t.Helper()
		c := report.False(reason, "no feed")
		if reason == v1alpha1.ReasonVerified {
			c = report.True(reason, "valid")
		}
		d.conditions().Set(v1alpha1.ConditionFeedReady, c)
		d.with(func(o *Outbox) { o.Feed() })
		d.expect("a", want)
		d.now = d.now.Add(6 * time.Minute)
	}
	look(v1alpha1.ReasonFeedUnavailable, "")
	look(v1alpha1.ReasonVerified, "")
	look(v1alpha1.ReasonFeedUnavailable, "")
	look(v1alpha1.ReasonFeedUnavailable, "")
	look(v1alpha1.ReasonFeedUnavailable, "FeedStalled")
	look(v1alpha1.ReasonFeedUnavailable, "")
	look(v1alpha1.ReasonVerified, "")
	look(v1alpha1.ReasonFeedUntrusted, "FeedStalled")
	look(v1alpha1.ReasonFeedUnavailable, "")
	look(v1alpha1.ReasonFeedUntrusted, "")
}

func TestAStallIsNotRepeatedAfterAnOutage(t *testing.T) {
	d := newDesk(t)
	d.conditions().Set(v1alpha1.ConditionFeedReady, report.True(v1alpha1.ReasonVerified, ""))
	look := func(stalled, ready bool, want string) {
		t.Helper()
		d.conditions().Set(v1alpha1.ConditionStalled, nil)
		d.conditions().Set(v1alpha1.ConditionReady, report.Unknown(v1alpha1.ReasonUnreachable, ""))
		if stalled {
			d.conditions().Set(v1alpha1.ConditionStalled, report.True(v1alpha1.ReasonRefused, "no"))
		}
		if ready {
			d.conditions().Set(v1alpha1.ConditionReady, report.True(v1alpha1.ReasonHealthy, ""))
		}
		d.with(func(o *Outbox) { o.Stalled("", "") })
		d.expect("a", want)
	}
	look(true, true, "Stalled")
	look(false, false, "")
	look(true, true, "")
	look(false, true, "")
	look(true, true, "Stalled")
}

func TestEachReceiverHearsOfAReleaseOnce(t *testing.T) {
	d := newDesk(t)
	d.inst.Spec.Notifications.Receivers[1].Events = []v1alpha1.EventType{v1alpha1.EventUpgradeAvailable}
	for range 2 {
		d.with(func(o *Outbox) {
			o.Offered("v1", &policy.Decision{Available: "v2", Approval: policy.Approval{Tag: "v2"}})
		})
	}
	d.expect("a", "ApprovalRequired v2")
	d.expect("b", "UpgradeAvailable v2")
}

func TestAWithdrawalSaysWhatKeepsTheClusterOnIt(t *testing.T) {
	r := &feed.Release{ID: feed.ID{Tag: "v2"}, Withdrawn: &feed.Withdrawal{Reason: strings.Repeat("it loses data. ", 100)}}
	back := policy.Decision{Next: &feed.Release{ID: feed.ID{Tag: "v1"}}, Message: "Going back to v1"}
	for _, test := range []struct {
		spec           v1alpha1.InstallationSpec
		decision       policy.Decision
		cause, command string
	}{
		{v1alpha1.InstallationSpec{}, back, "Going back to v1", "kubectl get installation.slipway.dev tern --watch"},
		{v1alpha1.InstallationSpec{Suspend: true}, back, "v1 is due, but the Installation is suspended", `{"suspend":false}`},
		{v1alpha1.InstallationSpec{Version: "v2"}, policy.Decision{Reason: v1alpha1.ReasonNoPath, Message: "pinned"}, "pinned", "kubectl edit"},
	} {
		d := newDesk(t)
		test.spec.Notifications, test.decision.Withdrawn = d.inst.Spec.Notifications, r.Withdrawn
		d.inst.Spec = test.spec
		d.with(func(o *Outbox) { o.Withdrawn(r, &test.decision) })
		if got := d.inst.Status.Notifications.Queue[0]; !strings.HasSuffix(got.Cause, test.cause) || !strings.Contains(got.Next.Command, test.command) {
			t.Errorf("got %q and %q, want %q and %q", got.Cause, got.Next.Command, test.cause, test.command)
		}
	}
}

// The sample is what an operator left while one of two receivers was down.
func TestAStoredRecordOpens(t *testing.T) {
	data, err := os.ReadFile("../../../../testdata/formats/installation-notifications-1/installation.yaml")
	if err != nil {
		t.Fatal(err)
	}
	d := newDesk(t)
	d.inst = &v1alpha1.Installation{}
	if err := yaml.UnmarshalStrict(data, d.inst); err != nil {
		t.Fatal(err)
	}
	d.with(func(o *Outbox) {
		o.Offered("v1.1.0", &policy.Decision{Available: "v1.2.0", Approval: policy.Approval{Tag: "v1.2.0"}})
	})
	if !meta.IsStatusConditionFalse(d.inst.Status.Conditions, v1alpha1.ConditionNotified) {
		t.Errorf("the conditions are %+v", d.inst.Status.Conditions)
	}
	d.expect("chat", "")
	d.expect("log", "UpgradeScheduled v1.2.0")
	if !slices.ContainsFunc(d.inst.Status.Notifications.Notices, func(n v1alpha1.Notice) bool { return !n.Delivered.IsZero() }) {
		t.Errorf("the notices are %+v", d.inst.Status.Notifications.Notices)
	}
}
