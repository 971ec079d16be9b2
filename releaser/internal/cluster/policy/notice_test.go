package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/policy"
)

func TestNotice(t *testing.T) {
	const (
		auto     = "upgrade: {mode: Auto}"
		saturday = "windows: [{schedule: 0 2 * * SAT, duration: 4h}]"
		waits    = "WaitingForNotice"
	)
	for name, test := range map[string]struct {
		// delivered lists tags with the age of their notices. 1.0.0 is installed.
		spec, releases, delivered string
		failing                   bool
		// want is the next tag, or the reason why there is none.
		want, announce, message string
		wait                    time.Duration
	}{
		"it is sent first":             {spec: auto, releases: "1.0.0, 1.1.0", want: waits, announce: "v1.1.0", message: "to be delivered, and then for 24h"},
		"it counts from delivery":      {spec: auto, releases: "1.0.0, 1.1.0", delivered: "v1.1.0=23h", want: waits, announce: "v1.1.0", message: "until 2026-03-04 13:00 UTC", wait: time.Hour},
		"it ends":                      {spec: auto, releases: "1.0.0, 1.1.0", delivered: "v1.1.0=24h", want: "v1.1.0"},
		"it cannot be delivered":       {spec: auto, releases: "1.0.0, 1.1.0", failing: true, want: "NoticeUndelivered", announce: "v1.1.0", message: "receiver ops: it answers 404"},
		"a later outage stops nothing": {spec: auto, releases: "1.0.0, 1.1.0", delivered: "v1.1.0=24h", failing: true, want: "v1.1.0"},
		"only the highest is sent":     {spec: auto, releases: "1.0.0, 1.1.0, 1.2.0", want: waits, announce: "v1.2.0"},
		"a newer one needs its own":    {spec: auto, releases: "1.0.0, 1.1.0, 1.2.0", delivered: "v1.1.0=24h", want: "v1.1.0", announce: "v1.2.0"},
		"the earlier keeps its turn":   {spec: auto, releases: "1.0.0, 1.1.0, 1.2.0", delivered: "v1.1.0=22h v1.2.0=1h", want: waits, announce: "v1.2.0", message: "v1.1.0 waits until", wait: 2 * time.Hour},
		"it names the path":            {spec: auto, releases: "1.0.0, 1.1.0 required, 1.2.0", want: waits, announce: "v1.2.0 v1.1.0"},
		"it covers the path":           {spec: auto, releases: "1.0.0, 1.1.0 required, 1.2.0", delivered: "v1.2.0=24h", want: "v1.1.0"},
		"a withdrawn one's is void":    {spec: auto, releases: "1.0.0, 1.1.0, 1.2.0 withdrawn", delivered: "v1.2.0=24h", want: waits, announce: "v1.1.0"},
		"none in mode Notify":          {releases: "1.0.0, 1.1.0", want: "NotifyOnly"},
		"none before approval":         {spec: "upgrade: {mode: Approve}", releases: "1.0.0, 1.1.0", want: "WaitingForApproval"},
		"one after approval":           {spec: "upgrade: {mode: Approve, approved: v1.1.0}", releases: "1.0.0, 1.1.0, 1.2.0", want: waits, announce: "v1.1.0"},
		"one for a pin":                {spec: "version: v1.1.0", releases: "1.0.0, 1.1.0", want: waits, announce: "v1.1.0"},
		"none during the soak":         {spec: "upgrade: {mode: Auto, soak: 2h}", releases: "1.0.0, 1.1.0 age=1h", want: "Soaking", wait: time.Hour},
		"a soak does not hide it":      {spec: "upgrade: {mode: Auto, soak: 2h}", releases: "1.0.0, 1.1.0, 1.2.0 age=1h", want: waits, announce: "v1.1.0", message: "v1.2.0 soaks", wait: time.Hour},
		"it runs before a window":      {spec: "upgrade: {mode: Auto, " + saturday + "}", releases: "1.0.0, 1.1.0", delivered: "v1.1.0=1h", want: waits, announce: "v1.1.0", message: "window that opens 2026-03-07 02:00", wait: 23 * time.Hour},
		"then the window holds":        {spec: "upgrade: {mode: Auto, " + saturday + "}", releases: "1.0.0, 1.1.0, 1.2.0", delivered: "v1.2.0=24h", want: "WaitingForWindow", wait: 62 * time.Hour},
		"a fix waits too":              {spec: auto, releases: "1.0.0, 1.0.1 security", want: waits, announce: "v1.0.1"},
		"unless it is hurried":         {spec: "upgrade: {mode: Auto, security: {skipNotice: true}}", releases: "1.0.0, 1.0.1 security", failing: true, want: "v1.0.1"},
		"a fix outside the windows":    {spec: "upgrade: {mode: Auto, security: {skipWindows: true}, " + saturday + "}", releases: "1.0.0, 1.0.1 security, 1.1.0", want: waits, announce: "v1.1.0 v1.0.1"},
		"none for the way back":        {spec: auto, releases: "0.9.0, 1.0.0 withdrawn=v0.9.0", failing: true, want: "v0.9.0"},
		"none for the way on":          {spec: auto, releases: "1.0.0 withdrawn, 1.0.1, 1.1.0", failing: true, want: "v1.0.1", announce: "v1.1.0"},
		"none if the way back is shut": {spec: auto, releases: "0.9.0, 1.0.0 irreversible withdrawn=v0.9.0, 1.0.1, 1.1.0", want: "v1.0.1", announce: "v1.1.0"},
		"none for the approved way":    {spec: "upgrade: {mode: Approve, approved: v1.1.0}", releases: "0.9.0, 1.0.0 withdrawn=v0.9.0, 1.0.1, 1.1.0", want: "v1.1.0"},
		"none past a paused fix":       {spec: auto, releases: "1.0.0 withdrawn, 1.0.1 paused, 1.1.0", want: "v1.1.0"},
		"one if the way back is open":  {spec: auto, releases: "0.9.0, 1.0.0 withdrawn=v0.9.0, 1.1.0", want: "v0.9.0", announce: "v1.1.0"},
		"none for a downgrade":         {spec: "version: v0.9.0, upgrade: {allowDowngrade: true}", releases: "0.9.0, 1.0.0", want: "v0.9.0"},
	} {
		t.Run(name, func(t *testing.T) {
			spec := parseSpec(t, "notifications: {notice: 24h, receivers: [{name: ops}]}, "+test.spec)
			status := &v1alpha1.NotificationStatus{}
			for _, notice := range strings.Fields(test.delivered) {
				tag, age, _ := strings.Cut(notice, "=")
				status.Notices = append(status.Notices, v1alpha1.Notice{Tag: tag, Delivered: metav1.NewTime(now().Add(-v1alpha1.Duration(age).Or(0)))})
			}
			if test.failing {
				status.Receivers = []v1alpha1.ReceiverStatus{{Name: "ops", Error: "it answers 404"}}
			}
			d, err := policy.Decide(policy.Input{
				Spec: spec, Channel: channel(t, test.releases), Installed: id("1.0.0"), Notices: policy.NoticesOf(spec.Notifications, status), Now: now(),
			})
			if err != nil {
				t.Fatal(err)
			}
			got, wait := d.Reason, time.Duration(0)
			if d.Next != nil {
				got = d.Next.Tag
			}
			if !d.Until.IsZero() {
				wait = d.Until.Sub(now())
			}
			var announced []string
			for _, a := range d.Announce {
				announced = append(append(announced, a.Tag), a.Via...)
			}
			const format = "%s, announcing %q, for %s"
			if got, want := fmt.Sprintf(format, got, strings.Join(announced, " "), wait), fmt.Sprintf(format, test.want, test.announce, test.wait); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			if !strings.Contains(d.Message, test.message) {
				t.Errorf("%q lacks %q", d.Message, test.message)
			}
		})
	}
}
