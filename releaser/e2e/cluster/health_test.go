//go:build e2e

package cluster

import (
	"context"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/slipway/slipway/tools/testbed"
)

func stalledResourceIsUnhealthy(w *world) {
	w.release("1.0.0", files{"crds/widget.yaml": widgetCRD("size")}, template("widget", widget("size: 1")))
	w.slipway(done, "install")
	w.equal("healthy with no status", w.status().Packages[0].Healthy, true)

	w.kubectl("patch", w.widgetName(), "--subresource", "status", "--type", "merge", "--patch",
		`{"status": {"conditions": [{"type": "Stalled", "status": "True", "message": "the licence has expired"}]}}`)
	core := w.status().Packages[0]
	w.equal("healthy", core.Healthy, false)
	w.contains(core.Problem, "widget "+w.name+"/first", "the licence has expired")
}

func unavailableAPIServiceFailsUpgrade(w *world) {
	w.release("1.0.0")
	w.slipway(done, "install")

	w.release("1.1.0", template("api", `
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.PRODUCT.example}
spec:
  group: PRODUCT.example
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: PRODUCT, name: absent}`))
	w.contains(w.slipway(refused, "upgrade", shortTimeout), "apiservice", "not available")
	w.runs("1.0.0")
	w.equal("the APIService exists", w.exists("apiservice/v1."+w.name+".example"), false)
}

func registryOutageIsWaitedFor(w *world) {
	const outage = time.Minute
	w.release("1.0.0")
	w.slipway(done, "install")

	w.release("1.1.0", image("unpullable"))
	wait := w.start(w.command("upgrade"))
	testbed.Until(w.t, "a pull fails", func() bool {
		return w.get("pods", "{.items[*].status.containerStatuses[*].state.waiting.reason}") == "ImagePullBackOff"
	})
	time.Sleep(outage)
	w.kubectl("annotate", "pods", "--all", testbed.BehaviorAnnotation+"=ready")

	w.equal("the exit status", wait().exit, done)
	w.equal("the live image", w.image(), "unpullable:1.1.0")
}

// releaseWithAddon publishes core, and the package addon that needs it.
func (w *world) releaseWithAddon(v string, additions ...files) {
	addon := files{}
	for _, more := range append([]files{application()}, additions...) {
		for name, text := range more {
			addon[name] = strings.NewReplacer("core", "addon", "settings", "addon").Replace(text)
		}
	}
	w.publish(v, w.addChart("core", v, application()), w.addChart("addon", v, addon, "core"))
}

func (w *world) crashCore(v string) {
	pod := w.get("pods", `{.items[?(@.spec.containers[0].image=="app:`+v+`")].metadata.name}`)
	w.kubectl("annotate", "pod", strings.Fields(pod)[0], testbed.BehaviorAnnotation+"=crash")
}

func (w *world) addonImage() string {
	return w.get("deployment/addon", "{.spec.template.spec.containers[0].image}")
}

// The addon never becomes ready, as if it needed what crashes. Its wait must not hide the cause.
func lateCrashOfNeedFailsUpgrade(w *world) {
	w.releaseWithAddon("1.0.0")
	w.slipway(done, "install")

	w.releaseWithAddon("1.1.0", image("unready"))
	stop := w.keepRestarting("app:1.1.0")
	wait := w.start(w.command("upgrade"))
	testbed.Until(w.t, "the addon is applied before core has stayed ready", func() bool { return w.addonImage() == "unready:1.1.0" })
	stop()
	w.crashCore("1.1.0")

	o := wait()
	w.equal("the exit status", o.exit, refused)
	w.contains(o.stderr, "package core: deployment "+w.name+"/core", "crash loop")
	w.equal("whether the addon is blamed", strings.Contains(o.stderr, "package addon:"), false)
	w.equal("the images", []string{w.image(), w.addonImage()}, []string{"app:1.0.0", "app:1.0.0"})
}

// The addon is rolled out, and is not yet steady when core crashes.
func lateCrashEndsWatchOfDependent(w *world) {
	w.releaseWithAddon("1.0.0")
	w.slipway(done, "install")

	w.releaseWithAddon("1.1.0", image("addon"))
	stop := w.keepRestarting("app:1.1.0")
	defer w.keepRestarting("addon:1.1.0")()
	wait := w.start(w.command("upgrade", "--timeout=2m"))
	testbed.Until(w.t, "the addon is rolled out", func() bool { return w.isDeployed("addon", "2") })
	stop()
	w.crashCore("1.1.0")

	o := wait()
	w.equal("the exit status", o.exit, refused)
	w.contains(o.stderr, "package core: deployment "+w.name+"/core", "crash loop")
	w.equal("whether the addon is blamed", strings.Contains(o.stderr, "package addon:"), false)
	w.equal("the images", []string{w.image(), w.addonImage()}, []string{"app:1.0.0", "app:1.0.0"})
}

func (w *world) isDeployed(release, revision string) bool {
	status := w.helm("status", release)
	return strings.Contains(status, "REVISION: "+revision) && strings.Contains(status, "STATUS: deployed")
}

func hookAt(event string) files {
	return template("hook", "{apiVersion: v1, kind: ConfigMap, metadata: {name: migrated, annotations: {helm.sh/hook: "+event+"}}}")
}

func hookWaitsForSteadyNeed(w *world) { w.addonWaitsForSteadyNeed(nil, hookAt("pre-upgrade")) }

// The undo would run the hook while core still crashes.
func rollbackHookWaitsForSteadyNeed(w *world) { w.addonWaitsForSteadyNeed(hookAt("pre-rollback"), nil) }

func (w *world) addonWaitsForSteadyNeed(installed, next files) {
	w.releaseWithAddon("1.0.0", installed)
	w.slipway(done, "install")

	w.releaseWithAddon("1.1.0", next)
	stop := w.keepRestarting("app:1.1.0")
	wait := w.start(w.command("upgrade"))
	testbed.Until(w.t, "core is rolled out", func() bool { return w.isDeployed("core", "2") })
	stop()
	w.crashCore("1.1.0")

	w.equal("the exit status", wait().exit, refused)
	w.equal("whether the hook ran", w.exists("configmap/migrated"), false)
	w.equal("the images", []string{w.image(), w.addonImage()}, []string{"app:1.0.0", "app:1.0.0"})
}

// keepRestarting counts up the restarts of the ready pods that run an image, so that they never count as steady.
func (w *world) keepRestarting(image string) (stop func()) {
	ctx, cancel := context.WithCancel(w.t.Context())
	pods := w.Client.CoreV1().Pods(w.name)
	var running sync.WaitGroup
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			list, err := pods.List(ctx, metav1.ListOptions{})
			for i := 0; err == nil && i < len(list.Items); i++ {
				if pod := &list.Items[i]; pod.Spec.Containers[0].Image == image && len(pod.Status.ContainerStatuses) > 0 {
					pod.Status.ContainerStatuses[0].RestartCount++
					_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{}) // a conflict is made up for in the next round
				}
			}
		}, 500*time.Millisecond)
	})
	return func() { cancel(); running.Wait() }
}
