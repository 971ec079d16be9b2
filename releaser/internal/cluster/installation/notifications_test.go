package installation

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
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
