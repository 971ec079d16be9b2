package installation

import (
	"reflect"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/version"
)

func TestAFailureIsReportedOnceAndRedacted(t *testing.T) {
	now := metav1.NewTime(time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC))
	const cause = "the password hunter22 is too short"
	ended := func(result v1alpha1.Result) v1alpha1.InstallationStatus {
		return v1alpha1.InstallationStatus{
			History:  []v1alpha1.Outcome{{Action: v1alpha1.ActionUpgrade, From: "v1", To: "v2", Result: result, Finished: now, Message: cause}},
			Tag:      "v2",
			Failures: []v1alpha1.Failure{{Action: v1alpha1.ActionUpgrade, Tag: "v2", Time: now}},
		}
	}
	stuck := v1alpha1.InstallationStatus{Operation: &v1alpha1.Operation{
		ID: "x", Action: v1alpha1.ActionUpgrade, Phase: v1alpha1.PhaseControlPlaneRollback, To: "v2", Failure: cause,
	}}
	for reason, test := range map[string]struct {
		status v1alpha1.InstallationStatus
		want   v1alpha1.EventType
	}{
		v1alpha1.ReasonFailed:         {ended(v1alpha1.ResultRolledBack), v1alpha1.EventUpgradeRolledBack},
		v1alpha1.ReasonHalted:         {ended(v1alpha1.ResultHalted), v1alpha1.EventUpgradeFailed},
		v1alpha1.ReasonRollbackFailed: {stuck, v1alpha1.EventUpgradeFailed},
	} {
		inst := &v1alpha1.Installation{Status: test.status}
		inst.Spec.Notifications = &v1alpha1.Notifications{Receivers: []v1alpha1.Receiver{
			{Name: "all"}, {Name: "pager", Events: []v1alpha1.EventType{v1alpha1.EventStalled}},
		}}
		report.Conditions{List: &inst.Status.Conditions}.Set(v1alpha1.ConditionStalled, report.True(reason, cause))
		found := findings{desired: &desired{secretValues: []map[string]any{{"password": "hunter22"}}}}
		for range 2 { // as when a write has succeeded, and its reply was lost
			queueNotifications(inst, &v1alpha1.InstallationStatus{}, found, now.Time)
		}
		var got []string
		for _, q := range inst.Status.Notifications.Queue {
			got = append(got, string(q.Type)+" to "+strings.Join(q.Pending, "+"))
			if !strings.Contains(q.Cause, "password (hidden) is") || strings.Contains(q.Cause, "hunter22") {
				t.Errorf("%s: the cause is %s", reason, q.Cause)
			}
		}
		if got, want := strings.Join(got, ", "), string(test.want)+" to all, Stalled to pager"; got != want {
			t.Errorf("%s: got %s, want %s", reason, got, want)
		}
	}
}

func TestNotificationsAskForNoRetry(t *testing.T) {
	inst := &v1alpha1.Installation{}
	before, _ := newDesired(inst, nil)
	inst.Spec.Notifications = &v1alpha1.Notifications{Notice: "1h"}
	if after, err := newDesired(inst, nil); err != nil || after.attempt != before.attempt {
		t.Errorf("the attempt has changed: %v", err)
	}
}

func TestATroubleThatLastsIsReportedOnce(t *testing.T) {
	for reason, kind := range map[string]string{
		v1alpha1.ReasonUnhealthy: v1alpha1.ConditionReady, v1alpha1.ReasonUnreachable: v1alpha1.ConditionReady, v1alpha1.ReasonRetrying: v1alpha1.ConditionReconciling,
	} {
		inst, start := &v1alpha1.Installation{}, time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)
		inst.Spec.Notifications = &v1alpha1.Notifications{Receivers: []v1alpha1.Receiver{{Name: "ops"}}}
		for _, look := range []struct {
			minute   time.Duration
			troubled bool
			queued   int
		}{{0, true, 0}, {9, false, 0}, {10, true, 0}, {19, true, 0}, {20, true, 1}, {90, true, 1}, {91, false, 1}, {92, true, 1}, {102, true, 2}} {
			if inst.Status.Conditions = nil; look.troubled {
				report.Conditions{List: &inst.Status.Conditions}.Set(kind, report.False(reason, "no"))
			}
			queueNotifications(inst, &v1alpha1.InstallationStatus{}, findings{}, start.Add(look.minute*time.Minute))
			if got := inst.Status.Notifications.Queue; len(got) != look.queued {
				t.Fatalf("%s at minute %d: the queue has %+v", reason, look.minute, got)
			}
		}
	}
}

func TestAHaltedReleaseIsWithdrawn(t *testing.T) {
	f := feed.New("tern", "stable")
	f.Add("stable", feed.Release{ID: feed.ID{Tag: "v2", Version: version.MustParse("2.0.0")}, Withdrawn: &feed.Withdrawal{Reason: "it loses data"}})
	found := findings{catalog: catalog{Feed: engine.Feed{Feed: f}}, observed: &observed{}}
	found.observed.Operation = &state.Operation{Tag: "v2", Stage: state.StageHalted}
	inst := &v1alpha1.Installation{Status: v1alpha1.InstallationStatus{Tag: "v1"}}
	inst.Spec.Notifications = &v1alpha1.Notifications{Notice: "24h", Receivers: []v1alpha1.Receiver{{Name: "ops"}}}

	queueNotifications(inst, &v1alpha1.InstallationStatus{}, found, time.Time{})
	if got := inst.Status.Notifications.Queue; len(got) != 1 || got[0].Summary != "v2 is withdrawn, and is installed here" {
		t.Errorf("the queue has %+v", got)
	}
	i := idle{&scope{inst: inst, catalog: found.catalog, status: &statusWriter{findings: found}}}
	if got := i.notices(); !reflect.ValueOf(got).IsZero() {
		t.Errorf("the way off waits for %+v", got)
	}
}
