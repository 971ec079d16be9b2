//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/tools/testbed"
)

// vendorCache runs another project's image, which the chart names by a tag alone.
const vendorCache = `apiVersion: apps/v1
kind: Deployment
metadata: {name: cache}
spec:
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:
      containers: [{name: cache, image: "%s/vendor/cache:7", args: [application]}]
`

const closedInstallation = `apiVersion: slipway.dev/v1alpha1
kind: Installation
metadata: {name: tern}
spec:
  feed: {url: "oci://%s/tern", publicKeys: [%q], interval: 2s}
  packages: [{name: core, values: {logLevel: warn}}]
  upgrade: {mode: Auto, watchPeriod: 0s}
  dataPlane: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}}
`

// A closedLoop is a loop whose cluster reaches only an inner registry.
type closedLoop struct {
	*loop
	// inner is that registry's host, and prefix the place in it that bundles fill.
	inner, prefix string
	bundles       string
}

// TestAClosedNetwork carries Slipway and Tern into a cluster in bundles. The outer
// registry and the sites listen on this machine's loopback, and get no relay.
func TestAClosedNetwork(t *testing.T) {
	t.Parallel()
	outer := testbed.StartRegistry(t)
	l := closedLoop{loop: &loop{t: t, tern: newMeshProject(t, outer), self: newSlipwayProject(t, outer)}, bundles: t.TempDir()}
	var outside sync.WaitGroup
	defer outside.Wait()
	outside.Go(func() { t.Run("slipway is bundled", l.bundleSlipway) })
	outside.Go(func() { t.Run("tern is bundled", l.bundleTern) })
	l.cluster = testbed.StartCluster(t)
	if outside.Wait(); t.Failed() {
		return
	}
	l.inner = l.cluster.Share(t, testbed.StartRegistry(t))
	l.prefix = l.inner + "/mirror"
	for _, p := range []*project{l.tern, l.self} {
		p.t, p.env = t, append(p.env, "KUBECONFIG="+l.cluster.Kubeconfig)
	}
	l.wantClosed()

	l.push(l.self, "slipway.tar")
	l.self.slipway("install", "--all", "--feed", "oci://"+l.prefix+"/slipway", "--key", l.self.publicKey, "--plain-http", l.inner,
		"--set", "operator:plainHTTP={"+l.inner+"}")
	l.push(l.tern, "first.tar")
	l.apply(fmt.Sprintf(closedInstallation, l.prefix, read(t, l.tern.publicKey)))
	l.awaitRest("tern", v1)
	application := l.inner + "/shop/web:1"
	l.tern.run("crane", "mutate", "--insecure", "--label=app=web", "--tag="+application, outer.Host+"/acme/tern-proxy:"+v1)
	l.apply(fmt.Sprintf(shop, application))
	l.kubectl("--namespace=shop", "rollout", "status", "deployment/web", "--timeout=8m")
	l.wantMirrored(v1)

	l.push(l.tern, "second.tar")
	status := l.awaitRest("tern", v3)

	l.wantMirrored(v3)
	var history []string
	for _, o := range slices.Backward(status.History) {
		if o.Action == v1alpha1.ActionUpgrade {
			history = append(history, o.To+" "+string(o.Result))
		}
	}
	if want := []string{v2 + " Succeeded", v3 + " Succeeded"}; !slices.Equal(history, want) {
		t.Errorf("the upgrades are %q, want %q", history, want)
	}
	if !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionDataPlaneCurrent) || len(status.Drift) > 0 {
		t.Errorf("want a current data plane and no drift: %+v", status)
	}
	contains(t, l.tern.slipway("status", "--product", "tern", "--plain-http", l.inner), v3, "oci://"+l.prefix+"/tern")
}

func (l closedLoop) bundle(p *project, name string, flags ...string) {
	p.slipway(p.withFeed(append([]string{"bundle", "create", filepath.Join(l.bundles, name)}, flags...)...)...)
}

func (l closedLoop) push(p *project, name string) {
	p.slipway("bundle", "push", filepath.Join(l.bundles, name), l.prefix, "--key", p.publicKey, "--plain-http", l.inner)
}

func (l closedLoop) bundleSlipway(t *testing.T) {
	l.self.t = t
	l.self.tag(v1)
	l.self.slipway("release", v1)
	l.bundle(l.self, "slipway.tar")
}

// bundleTern makes a bundle of the first release, and one that leads on to the third through the second.
func (l closedLoop) bundleTern(t *testing.T) {
	p, outer := l.tern, l.tern.registry.Host
	p.t = t
	p.repo.Write(map[string]string{"charts/tern-core/templates/cache.yaml": fmt.Sprintf(vendorCache, outer)})
	p.ship(v1)
	p.run("crane", "mutate", "--label=app=cache", "--tag="+outer+"/vendor/cache:7", outer+"/acme/tern-proxy:"+v1)
	l.bundle(p, "first.tar")
	p.ship(v2)
	p.slipway("feed", "require", v2)
	p.ship(v3)
	l.bundle(p, "second.tar", "--from", v1)
}

// wantClosed wants a node that has no image of the test's registries, and cannot pull one from the outer.
func (l closedLoop) wantClosed() {
	outer := l.tern.registry.Host
	for _, image := range l.cluster.Images(l.t) {
		if strings.HasPrefix(image, outer) || strings.HasPrefix(image, l.inner) {
			l.t.Fatalf("the node has %s already", image)
		}
	}
	l.kubectl("--namespace=kube-system", "run", "outside", "--image="+outer+"/acme/tern-proxy:"+v1)
	testbed.Until(l.t, "the pull from the outer registry has failed", func() bool {
		return strings.Contains(l.kubectl("--namespace=kube-system", "get", "events", "--field-selector=involvedObject.name=outside"), "connection refused")
	})
	l.kubectl("--namespace=kube-system", "delete", "pod", "outside", "--wait=false")
}

// wantMirrored wants each container to run what the node has pulled from the inner registry, under the outer one's digest.
func (l closedLoop) wantMirrored(tag string) {
	l.t.Helper()
	outer := l.tern.registry.Host
	copyOf := func(repository, tag string) string {
		digest := strings.TrimSpace(l.tern.run("crane", "digest", outer+"/"+repository+":"+tag))
		return l.prefix + "/" + strings.Replace(outer, ":", "_", 1) + "/" + repository + "@" + digest
	}
	l.wantContainers("slipway", "operator", 1, copyOf("acme/slipway-operator", v1))
	l.wantContainers("slipway", "injector", 1, copyOf("acme/slipway-injector", v1))
	l.wantContainers("tern", "controller", 1, copyOf("acme/tern-controller", tag)+" LOG_LEVEL=warn")
	l.wantContainers("tern", "cache", 1, copyOf("vendor/cache", "7"))
	l.wantContainers("shop", "proxy", 2, copyOf("acme/tern-proxy", tag))
	contains(l.t, l.kubectl("--namespace=tern", "get", "deployment", "cache", "--output=jsonpath={..image}"), "/vendor/cache:7@sha256:")
}
