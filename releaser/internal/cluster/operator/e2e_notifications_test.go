//go:build e2e

package operator_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/operator/operatortest"
	"github.com/slipway/slipway/tools/testbed"
)

// An audience is a site with three receivers: log takes JSON, chat is Slack, and tarpit never answers.
type audience struct {
	*site
	log, chat, tarpit *operatortest.Receiver
	// heard is how many of log's messages have been compared.
	heard int
}

// notifications has receivers follow an upgrade, a rollback and a withdrawal, with a SIGKILL in each.
func notifications(t *testing.T, w world) {
	a := &audience{site: w.newSite(t, "told"), log: operatortest.NewReceiver(t), chat: operatortest.NewReceiver(t), tarpit: operatortest.NewReceiver(t)}
	a.tarpit.Hanging.Store(true)
	a.subscribeLate()
	a.noticeHoldsTheUpgrade()
	a.killDuringUpgrade()
	a.killBeforeRollbackIsDelivered()
	a.killWhileWithdrawalIsDelivered()
	a.followFleet()

	a.eventually("chat has all", func() bool { return len(a.chat.Messages()) >= 9 })
	a.equal("the number of messages in chat", fmt.Sprint(len(a.chat.Messages())), "9")
	a.contains(a.chat.Messages()[6].Text, "*Installation told on eu*: v1.2.0 is withdrawn", "&lt;!channel&gt; it loses data")
	visible := a.Kubectl(t, "get", "installations,fleets,events", "--all-namespaces", "--output=yaml") + a.operator.Log() + a.operator.Metrics()
	if strings.Contains(visible, operatortest.ReceiverToken) {
		t.Error("a webhook's URL is in a status, an event, a metric or the log")
	}
	wantMetricsOfAlerts(t, a.operator.Metrics())
}

func (a *audience) receiver(name string, format v1alpha1.ReceiverType, events ...v1alpha1.EventType) v1alpha1.Receiver {
	return v1alpha1.Receiver{Name: name, Type: format, URLFrom: v1alpha1.SecretKey{SecretName: "webhook-" + name}, Events: events}
}

// hears waits for log's next messages, and returns the last.
func (a *audience) hears(want ...string) operatortest.Message {
	a.t.Helper()
	a.eventually(fmt.Sprint("log has ", want), func() bool { return len(a.log.Messages()) >= a.heard+len(want) })
	a.equal("the events", fmt.Sprint(a.log.Events()[a.heard:][:len(want)]), fmt.Sprint(want))
	a.heard += len(want)
	return a.log.Messages()[a.heard-1]
}

// awaitRecorded waits until the status says that the receivers have all, so that a kill repeats nothing.
func (a *audience) awaitRecorded(receivers ...string) {
	a.t.Helper()
	a.eventually("the deliveries are recorded", func() bool {
		return !slices.ContainsFunc(a.get().Status.Notifications.Queue, func(q v1alpha1.QueuedNotification) bool {
			return slices.ContainsFunc(q.Pending, func(name string) bool { return slices.Contains(receivers, name) })
		})
	})
}

func (a *audience) subscribeLate() {
	a.start()
	a.Release("1.1.0")
	a.refresh()
	a.awaitRest("1.1.0")
	a.secret("webhook-log", "url", a.log.URL+"\n")
	a.secret("webhook-tarpit", "url", a.tarpit.URL)
	a.edit(func(spec *spec) {
		spec.Upgrade.Mode = v1alpha1.ModeApprove
		spec.Notifications = &v1alpha1.Notifications{ClusterName: "eu", Notice: "2s", Receivers: []v1alpha1.Receiver{
			a.receiver("tarpit", v1alpha1.ReceiverJSON, v1alpha1.EventUpgradeStarting, v1alpha1.EventUpgradeRolledBack),
			a.receiver("log", v1alpha1.ReceiverJSON), a.receiver("chat", v1alpha1.ReceiverSlack),
		}}
	})
	a.await("Notified=DeliveryFailed")
	a.contains(a.message("Notified"), "Receiver chat fails (0 queued): there is no Secret webhook-chat in namespace slipway")
	a.secret("webhook-chat", "url", a.chat.URL)
	a.await("Notified=Delivering")
}

func (a *audience) noticeHoldsTheUpgrade() {
	a.Release("1.2.0", core().Held())
	a.refresh()
	approval := a.hears("ApprovalRequired v1.2.0")
	a.equal("the source", fmt.Sprint(approval.Kind, approval.Name, approval.Product, approval.Cluster), "Installationtoldtoldeu")
	a.log.Down.Store(true)
	testbed.Output(a.t, a.Command(a.t, "sh", "-c", approval.Next.Command))

	a.awaitRest("1.1.0", "UpToDate=NoticeUndelivered", "Notified=DeliveryFailed")
	a.contains(a.message("UpToDate"), "receiver log: it answers 503")
	a.awaitEvent("Warning DeliveryFailed: Receiver log fails: it answers 503")
	a.eventually("a metric shows it", func() bool {
		return strings.Contains(a.operator.Metrics(), `slipway_notification_receiver_failing{kind="Installation",name="told",receiver="log"} 1`)
	})
	a.awaitRecorded("chat")
	a.log.Down.Store(false)
}

func (a *audience) killDuringUpgrade() {
	a.hears("UpgradeScheduled v1.2.0", "UpgradeStarting v1.2.0")
	a.awaitImage("app:1.2.0")
	a.awaitRecorded("log", "chat")
	status := a.get().Status
	if wait := status.Operation.Started.Sub(status.Notifications.Notices[0].Delivered.Time); wait.Seconds() < 2 {
		a.t.Errorf("the upgrade began %s after its notice", wait)
	}
	a.operator.Kill()
	a.operator.Start()
	a.unholdUntil("tag=v1.2.0", "phase=")
	a.hears("UpgradeSucceeded v1.2.0")
}

func (a *audience) killBeforeRollbackIsDelivered() {
	a.log.Down.Store(true)
	a.edit(func(spec *spec) { spec.Upgrade.Mode, spec.Notifications.Notice = v1alpha1.ModeAuto, "" })
	a.Release("1.3.0", core().Crashing())
	a.annotate(v1alpha1.AnnotationRefresh)
	a.unholdUntil("Stalled=Failed", "phase=")
	a.awaitRecorded("chat")
	a.operator.Kill()
	a.log.Down.Store(false)
	a.operator.Start()
	rollback := a.hears("UpgradeStarting v1.3.0", "UpgradeRolledBack v1.3.0")
	a.contains(rollback.Cause+" "+rollback.Next.Command, "told/core", "kubectl annotate installation.slipway.dev told --overwrite slipway.dev/retry=")
	a.awaitRecorded("log")
}

// killWhileWithdrawalIsDelivered is the one case that repeats a message: the receiver has it, and has not answered.
func (a *audience) killWhileWithdrawalIsDelivered() {
	a.log.Hanging.Store(true)
	a.Withdraw("1.2.0", "<!channel> it loses data", "v1.1.0")
	a.annotate(v1alpha1.AnnotationRefresh)
	first := a.hears("ReleaseWithdrawn v1.2.0")
	a.await("tag=v1.1.0", "phase=")
	a.awaitRecorded("chat")
	a.operator.Kill()
	a.log.Hanging.Store(false)
	a.operator.Start()
	a.awaitRecorded("log")
	repeats := slices.DeleteFunc(a.log.Messages()[a.heard:], func(m operatortest.Message) bool { return m.ID != first.ID })
	if len(repeats) == 0 {
		a.t.Error("the withdrawal was not repeated under its ID")
	}
	a.heard += len(repeats)
	a.hears("UpgradeStarting v1.1.0", "UpgradeSucceeded v1.1.0")
}

// followFleet has a Fleet of one cluster, which is the hub.
func (a *audience) followFleet() {
	project := operatortest.NewProject(a.t, "told-fleet")
	project.Release("1.0.0")
	a.secret("told-hub", "value", string(a.StandaloneKubeconfig(a.t)))
	a.Kubectl(a.t, "label", "secret", "told-hub", "--namespace="+operatortest.Namespace, "told=hub")
	fleet := &v1alpha1.Fleet{ObjectMeta: metav1.ObjectMeta{Name: project.Name}, Spec: v1alpha1.FleetSpec{
		Template:      spec{Feed: project.Feed(), Upgrade: v1alpha1.UpgradePolicy{Mode: v1alpha1.ModeAuto, WatchPeriod: "0s"}},
		Waves:         []v1alpha1.Wave{{Name: "hub", Selector: metav1.LabelSelector{MatchLabels: map[string]string{"told": "hub"}}, RequireApproval: true}},
		Notifications: &v1alpha1.Notifications{Notice: "1s", Receivers: []v1alpha1.Receiver{a.receiver("log", v1alpha1.ReceiverJSON, v1alpha1.EventStalled)}},
	}}
	a.contains(fmt.Sprint(a.Objects.Create(a.t.Context(), fleet)), "notice needs a receiver that takes the event UpgradeScheduled")
	fleet.Spec.Notifications.Receivers[0].Events = nil
	fleet.Spec.Template.Notifications = fleet.Spec.Notifications
	a.contains(fmt.Sprint(a.Objects.Create(a.t.Context(), fleet)), "write notifications beside template")
	fleet.Spec.Template.Notifications = nil
	a.check(a.Objects.Create(a.t.Context(), fleet))
	a.t.Cleanup(func() {
		a.check(a.Objects.Delete(context.Background(), fleet))
		a.check(a.Objects.DeleteAllOf(context.Background(), &v1alpha1.Installation{}, client.MatchingLabels{v1alpha1.LabelFleet: fleet.Name}))
	})
	a.eventually("the fleet is installed", func() bool {
		a.check(a.Objects.Get(a.t.Context(), client.ObjectKeyFromObject(fleet), fleet))
		return fleet.Status.Tag == "v1.0.0"
	})
	project.Release("1.1.0")
	approval := a.hears("UpgradeScheduled v1.1.0", "ApprovalRequired v1.1.0")
	testbed.Output(a.t, a.Command(a.t, "sh", "-c", approval.Next.Command))
	done := a.hears("UpgradeStarting v1.1.0", "UpgradeSucceeded v1.1.0")
	a.equal("the source", done.Kind+" "+done.Wave, "Fleet hub")
}
