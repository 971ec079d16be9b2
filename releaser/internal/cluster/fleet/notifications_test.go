package fleet

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
)

func (s *sim) subscribe(notice v1alpha1.Duration) {
	s.fleet.Spec.Notifications = &v1alpha1.Notifications{Notice: notice, Receivers: []v1alpha1.Receiver{{Name: "ops"}}}
}

// hears delivers what is queued, compares it, and returns the last.
func (s *sim) hears(want ...string) (last v1alpha1.Notification) {
	s.Helper()
	record := s.fleet.Status.Notifications
	var got []string
	for _, q := range record.Queue {
		got, last = append(got, strings.TrimSpace(string(q.Type)+" "+q.Tag+" "+q.Wave)), q.Notification
		if q.Cause == "" || q.Next.Command == "" {
			s.Errorf("it lacks a cause or a command: %+v", q)
		}
	}
	if strings.Join(got, ", ") != strings.Join(want, ", ") {
		s.Fatalf("got\n\t%q\nwant\n\t%q", got, want)
	}
	record.Queue = nil
	for i, notice := range record.Notices {
		if notice.Delivered.IsZero() {
			record.Notices[i].AcceptedBy, record.Notices[i].Delivered = []string{"ops"}, metav1.NewTime(s.now)
		}
	}
	return last
}

func wavesTo(tag string, waves ...string) (events []string) {
	for _, wave := range waves {
		events = append(events, "UpgradeStarting "+tag+" "+wave, "UpgradeSucceeded "+tag+" "+wave)
	}
	return events
}

func TestNotifications(t *testing.T) {
	run(t, map[string]func(*sim){
		"one for each wave, and none of the past": func(s *sim) {
			s.release(2)
			s.expect(wholeWayToV2, allAtV2)
			generation := s.inst("g").Generation
			s.subscribe("")
			s.expect("", allAtV2)
			s.hears()
			if inst := s.inst("g"); inst.Generation != generation || inst.Spec.Notifications != nil {
				s.Fatalf("a member was changed: %+v", inst)
			}
			s.wave("z").MaxConcurrent = 1
			s.release(3)
			s.expect("g v3; c v3; z1 v3; z2 v3", allAtV3)
			s.hears(wavesTo("v3", "g", "c", "z")...)
		},
		"a wave waits for approval": func(s *sim) {
			s.subscribe("")
			s.holdZones()
			last := s.hears(append(wavesTo("v2", "g", "c"), "ApprovalRequired v2 z")...)
			if !strings.Contains(last.Next.Command, `"path":"/spec/waves/2/approved","value":"v2"`) {
				s.Errorf("the command is %s", last.Next.Command)
			}
		},
		"the template waits for approval": func(s *sim) {
			s.subscribe("")
			s.fleet.Spec.Template.Upgrade.Mode = v1alpha1.ModeApprove
			s.release(2)
			s.expect("", allAtV1)
			const want = `kubectl patch fleet.slipway.dev tern --type merge --patch '{"spec":{"template":{"upgrade":{"approved":"v2"}}}}'`
			if got := s.hears("ApprovalRequired v2").Next.Command; got != want {
				s.Errorf("the command is %s", got)
			}
		},
		"two clusters of a wave fail": func(s *sim) {
			s.subscribe("")
			s.crashes["z1 v2"], s.crashes["z2 v2"], s.slow["z2"] = true, true, true
			s.release(2)
			s.settle()
			s.hears(append(wavesTo("v2", "g", "c"), "UpgradeStarting v2 z")...)
			s.slow["z2"] = false
			s.settle()
			if last := s.hears("UpgradeRolledBack v2 z"); !strings.Contains(last.Cause, "it crashes") {
				s.Errorf("the cause is %s", last.Cause)
			}
		},
		"a failure is left in place": func(s *sim) {
			s.subscribe("")
			s.fleet.Spec.Template.Upgrade.OnFailure = v1alpha1.OnFailureHalt
			s.settle()
			s.crashes["g v2"] = true
			s.release(2)
			s.settle()
			s.hears("UpgradeStarting v2 g", "UpgradeFailed v2 g")
		},
		"the way back": func(s *sim) {
			s.subscribe("")
			s.holdZones()
			s.fleet.Status.Notifications.Queue = nil
			s.entry("v2").Withdrawn = &feed.Withdrawal{Reason: "it loses data", RollbackTo: "v1"}
			s.expect("c v1; g v1", allAtV1)
			s.hears("ReleaseWithdrawn v2", "UpgradeStarting v1 c", "UpgradeRolledBack v2 c", "UpgradeStarting v1 g", "UpgradeRolledBack v2 g")
		},
		"one notice comes before the first wave": func(s *sim) {
			s.subscribe("24h")
			s.release(2)
			s.expect("", allAtV1)
			s.now = s.now.Add(48 * time.Hour)
			s.expect("", allAtV1)
			s.hears("UpgradeScheduled v2")
			s.expect("", allAtV1)
			s.says(v1alpha1.ConditionUpToDate, "WaitingForNotice: v2 waits until 2026-03-05 09:00 UTC")
			s.now = s.until
			s.expect(wholeWayToV2, allAtV2)
			s.hears(wavesTo("v2", "g", "c", "z")...)
		},
		"a cluster that is found behind gets a notice": func(s *sim) {
			s.release(2)
			s.expect(wholeWayToV2, allAtV2)
			s.subscribe("24h")
			s.found["z3"] = "v1"
			s.add("z3")
			s.expect("", "g: g v2 Ready | c: c v2 Ready | z: z1+z2 v2 Ready, z3 v1 Behind")
			s.hears("UpgradeScheduled v2")
			s.now = s.now.Add(24 * time.Hour)
			s.expect("z3 v2", "g: g v2 Ready | c: c v2 Ready | z: z1+z2+z3 v2 Ready")
			s.hears(wavesTo("v2", "z")...)
		},
		"clusters that stay unhealthy or unreachable": func(s *sim) {
			s.subscribe("")
			after := func(wait time.Duration, want ...string) v1alpha1.Notification {
				s.settle()
				s.now = s.now.Add(wait)
				s.settle()
				return s.hears(want...)
			}
			s.sick["z1"] = true
			after(9 * time.Minute)
			s.sick["z1"] = false
			after(time.Hour)
			s.sick["z1"] = true
			after(9 * time.Minute)
			after(s.until.Sub(s.now), "Stalled v1")
			after(time.Hour)
			s.down["c"] = true
			const want = "Cluster c of wave c: The cluster cannot be reached: No answer\ncluster z1 of wave z: The product is unhealthy: A pod is not ready"
			if got := after(10*time.Minute, "Stalled v1").Cause; got != want {
				s.Errorf("the cause is %s", got)
			}
			s.down["c"] = false
			after(time.Hour)
		},
		"subscribing retries nothing, and reports the stall": func(s *sim) {
			s.haltAtCanary()
			s.subscribe("")
			s.expect("", haltedByC)
			s.hears("Stalled v1")
		},
	})
}
