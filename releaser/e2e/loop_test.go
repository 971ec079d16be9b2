//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/operator/operatortest"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/tools/testbed"
)

// Tern's releases. The third has a sidecar that works, but takes far more memory.
const v1, v2, v3, v4 = "v1.0.0", "v1.1.0", "v1.2.0", "v1.3.0"

// TestTheWholeLoop takes signed tags into a cluster that upgrades itself. Each part starts where the last one ended.
func TestTheWholeLoop(t *testing.T) {
	t.Parallel()
	registry := testbed.StartRegistry(t)
	l := &loop{cluster: testbed.StartCluster(t, registry), tern: newMeshProject(t, registry), self: newSlipwayProject(t, registry), relays: map[*project]string{}}
	for _, p := range []*project{l.tern, l.self} {
		p.env = append(p.env, "KUBECONFIG="+l.cluster.Kubeconfig)
		l.relays[p] = l.cluster.Expose(t, hostOf(t, p.site))
	}
	l.shop = l.cluster.NodeIP(t) + ":30080"
	l.prometheus = l.cluster.Expose(t, testbed.StartPrometheus(t, l.shop, time.Second).Host)
	l.receiver = operatortest.NewReceiver(t)
	l.webhook = l.cluster.Expose(t, hostOf(t, l.receiver.URL))
	calls, hangUp := context.WithCancel(t.Context())
	defer hangUp()

	for _, part := range []struct {
		name string
		run  func()
	}{
		{"slipway is installed from its feed", l.installSlipway},
		{"the third release passes the gate", l.gateTheThird},
		{"the core injects a sidecar", func() { l.installTern(); l.client = startClient(calls, l.shop) }},
		{"an add-on extends it", l.addTracing},
		{"an upgrade moves the control plane and then the sidecars", l.upgrade},
		{"a release that fails its query is rolled back", l.rollBack},
		{"the next release is taken", l.recover},
		{"without the add-on new pods lack its patch", func() { l.removeTracing(); hangUp() }},
		{"a receiver has heard of it all", l.wantNotifications},
		{"the operator upgrades itself", l.upgradeSelf},
		{"the watchdog undoes an operator that does not work", l.rescueSelf},
	} {
		if !t.Run(part.name, func(t *testing.T) { l.t, l.tern.t, l.self.t = t, t, t; part.run() }) {
			return
		}
	}
}

func (l *loop) installSlipway() {
	l.self.tag(v1)
	l.self.slipway("release", v1)
	l.self.slipway(l.self.withFeed("install", "--all", "--set", fmt.Sprintf("operator:plainHTTP={%s,%s,%s}", l.relays[l.tern], l.relays[l.self], l.webhook))...)
}

// gateTheThird comes first, because the gate needs a cluster without the product. The release then waits at its seal.
func (l *loop) gateTheThird() {
	const small, large = "1<<10", "64<<20"
	l.tern.ship(v1)
	l.tern.tag(v2)
	l.tern.edit("cmd/proxy/main.go", small, large)
	l.tern.tag(v3)
	l.tern.edit("cmd/proxy/main.go", large, small)

	gate := decode[release.Result](l.t, l.tern.slipway("release", v3, "--until", "seal", "--output", "json")).Record.Gate

	for _, name := range []string{"install", "helm-tests", "smoke"} {
		if !slices.ContainsFunc(gate.Checks, func(c record.Check) bool { return c.Name == name && c.Result == "passed" }) {
			l.t.Errorf("%s did not pass: %+v", name, gate.Checks)
		}
	}
}

// digest returns that of a published image.
func (l *loop) digest(image, tag string) string {
	return strings.TrimSpace(l.tern.run("crane", "digest", l.tern.registry.Host+"/acme/"+image+":"+tag))
}

func (l *loop) wantTern(tag, sidecarEnv string) {
	l.t.Helper()
	l.wantContainers("tern", "controller", 1, l.digest("tern-controller", tag)+" LOG_LEVEL=warn")
	l.wantContainers("shop", "proxy", 2, l.digest("tern-proxy", tag)+sidecarEnv)
}

func (l *loop) restartShop() {
	l.kubectl("--namespace=shop", "rollout", "restart", "deployment/web")
	l.kubectl("--namespace=shop", "rollout", "status", "deployment/web", "--timeout=8m")
}

func (l *loop) installTern() {
	l.kubectl("--namespace=slipway", "create", "secret", "generic", "webhook", "--from-literal=url=http://"+l.webhook+"/"+operatortest.ReceiverToken)
	l.follow("tern", l.tern, fmt.Sprintf(ternSpec, l.prometheus))
	l.awaitRest("tern", v1)

	application := l.tern.registry.Host + "/shop/web:1" // under a name and a digest that are not Tern's
	l.tern.run("crane", "mutate", "--label=app=web", "--tag="+application, l.tern.registry.Host+"/acme/tern-proxy:"+v1)
	l.apply(fmt.Sprintf(shop, application))
	l.kubectl("--namespace=shop", "rollout", "status", "deployment/web", "--timeout=8m")
	l.wantTern(v1, "")
	for tries := 0; ; time.Sleep(time.Second) { // until the node has opened the port
		if _, err := call(l.shop); err == nil {
			return
		} else if tries++; tries == 120 {
			l.t.Fatal(err)
		}
	}
}

const traced = " TRACE_SERVICE=web.shop"

func (l *loop) setPackages(list string, count int) {
	l.patch("tern", `{"packages":[{"name":"core","values":{"logLevel":"warn"}}`+list+`]}`)
	l.await("tern", "the change of packages", func(s *v1alpha1.InstallationStatus) bool { return len(s.Packages) == count && s.Operation == nil })
}

func (l *loop) addTracing() {
	l.setPackages(`,{"name":"tracing"}`, 3)
	l.restartShop()
	l.wantTern(v1, traced)
}

func (l *loop) upgrade() {
	l.tern.slipway(append(untested(v2), "--skip-gate", "smoke")...)

	status := l.awaitRest("tern", v2)

	l.wantTern(v2, traced)
	l.client.wantServedBy(l.t, v1)
	l.client.wantServedBy(l.t, v2)
	if !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionDataPlaneCurrent) {
		l.t.Errorf("the data plane is not reported as current: %+v", status.DataPlane)
	}
	// The times have one format, so they compare as text.
	ready := l.kubectl("--namespace=tern", "get", "pods", "--selector=app=tern-controller", "--sort-by=.metadata.creationTimestamp",
		`--output=jsonpath={.items[-1].status.conditions[?(@.type=="Ready")].lastTransitionTime}`)
	restarted := l.kubectl("--namespace=shop", "get", "replicasets", "--sort-by=.metadata.creationTimestamp", "--output=jsonpath={.items[-1].metadata.creationTimestamp}")
	if ready == "" || restarted < ready {
		l.t.Errorf("the sidecars moved at %s, and the control plane was ready at %s", restarted, ready)
	}
}

func (l *loop) rollBack() {
	l.tern.slipway("release", v3)

	contains(l.t, l.awaitRollback("tern", v3), "sidecar-memory", "above the limit")

	l.wantTern(v2, traced)
	l.client.wantServedBy(l.t, v3)
	before := l.await("tern", "the refusal to try again", func(s *v1alpha1.InstallationStatus) bool {
		upToDate := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionUpToDate)
		return upToDate != nil && upToDate.Reason == v1alpha1.ReasonFailedBefore
	})
	l.tern.slipway("feed", "require", v2) // any change of the feed will do
	after := l.await("tern", "another look at the feed", func(s *v1alpha1.InstallationStatus) bool { return s.FeedSequence > before.FeedSequence })
	if after.Tag != v2 || after.Operation != nil || len(after.History) != len(before.History) {
		l.t.Fatalf("the cluster did not stay: %+v", after)
	}
}

func (l *loop) recover() {
	l.tern.slipway("feed", "withdraw", v3, "--reason", "the sidecar takes too much memory")
	l.tern.ship(v4)

	l.awaitRest("tern", v4)

	l.wantTern(v4, traced)
	l.client.wantServedBy(l.t, v4)
}

func (l *loop) removeTracing() {
	l.setPackages("", 2)
	// The injector drops the config when its watch tells it, which may be a moment later.
	for tries := 0; tries < 120 && strings.Contains(l.kubectl("--namespace=shop", "run", "probe", "--image=none", "--labels=app=web,tern.io/proxy=enabled",
		"--dry-run=server", "--output=yaml"), "TRACE_SERVICE"); tries++ {
		time.Sleep(time.Second)
	}
	l.restartShop()
	l.wantTern(v4, "")
	l.client.wantServedBy(l.t, v4)
}

// wantNotifications leaves aside the withdrawal and the feed, since the operator may not have looked at the right time.
func (l *loop) wantNotifications() {
	testbed.Until(l.t, "the receiver has the last upgrade", func() bool { return slices.Contains(l.receiver.Events(), "UpgradeSucceeded "+v4) })
	events := slices.DeleteFunc(l.receiver.Events(), func(event string) bool { return !strings.HasPrefix(event, "Upgrade") })
	want := []string{
		"UpgradeStarting " + v2, "UpgradeSucceeded " + v2, "UpgradeStarting " + v3, "UpgradeRolledBack " + v3, "UpgradeStarting " + v4, "UpgradeSucceeded " + v4,
	}
	if !slices.Equal(events, want) {
		l.t.Errorf("the receiver has %q, want %q", events, want)
	}
	for _, m := range l.receiver.Messages() {
		if m.Type == v1alpha1.EventUpgradeRolledBack {
			contains(l.t, m.Cause, "sidecar-memory")
			contains(l.t, m.Next.Command, v1alpha1.AnnotationRetry)
		}
	}
}

func (l *loop) upgradeSelf() {
	l.follow("slipway", l.self, "  packages: [{name: operator}, {name: injector}]\n  upgrade: {mode: Auto, watchPeriod: 5s}\n")
	l.awaitRest("slipway", v1)
	l.self.tag(v2)
	l.self.slipway("release", v2)

	l.awaitRest("slipway", v2)

	l.wantContainers("slipway", "operator", 1, l.digest("slipway-operator", v2))
	l.wantContainers("slipway", "injector", 1, l.digest("slipway-injector", v2))
	l.kubectl("--namespace=slipway", "wait", "--for=condition=Complete", "job", "--selector=app.kubernetes.io/name=slipway-watchdog", "--timeout=5m")
}

// rescueSelf releases an operator that starts and is ready, but never looks at an Installation.
func (l *loop) rescueSelf() {
	l.patch("slipway", `{"upgrade":{"timeout":"90s"}}`)
	l.awaitRest("slipway", v2)
	l.self.edit("charts/slipway-operator/templates/deployment.yaml", `{{ join "," .Values.controllers }}`, "versioncheck")
	l.self.tag(v3)
	l.self.slipway("release", v3)

	contains(l.t, l.awaitRollback("slipway", v3), "did not reconcile")

	l.wantContainers("slipway", "operator", 1, l.digest("slipway-operator", v2))
	l.kubectl("annotate", "installation/tern", v1alpha1.AnnotationRefresh+"=after")
	l.await("tern", "the old operator's next pass", func(s *v1alpha1.InstallationStatus) bool { return s.ObservedRefresh == "after" })
}
