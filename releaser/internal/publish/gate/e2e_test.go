//go:build e2e

package gate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/tools/testbed"
)

// appIndex builds testdata/app into a two-platform index. The platform that comes first cannot run.
func appIndex(t *testing.T, build string) v1.ImageIndex {
	dir := t.TempDir()
	compile := testbed.Command(t, "go", "build", "-ldflags=-s", "-o", filepath.Join(dir, "app"), "./testdata/app")
	compile.Env = append(os.Environ(), "GOOS=linux")
	testbed.Output(t, compile)
	testbed.Run(t, "tar", "-C", dir, "-cf", filepath.Join(dir, "layer.tar"), "app")
	image := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/app"}, Env: []string{"BUILD=" + build}},
	}))
	image = must(mutate.AppendLayers(image, must(tarball.LayerFromFile(filepath.Join(dir, "layer.tar")))))
	return mutate.AppendManifests(empty.Index, onLinux("s390x", must(random.Image(64, 1))), onLinux(runtime.GOARCH, image))
}

func packaged(t *testing.T, chart string) string {
	dir := t.TempDir()
	testbed.Run(t, "helm", "package", "--destination", dir, filepath.Join("testdata", "charts", chart))
	return filepath.Join(dir, chart+"-1.0.0.tgz")
}

func (c *Candidate) addApp(index v1.ImageIndex, repositories ...string) {
	c.Images = []Image{{Name: "app", Repositories: repositories, Tag: c.Vars.Tag, Index: index}}
	c.Vars.Images = map[string]config.ImageRef{"app": {Repository: repositories[0], Tag: c.Vars.Tag, Digest: must(index.Digest()).String()}}
}

func TestKindRunsTheCandidateUnderEveryName(t *testing.T) {
	registry := testbed.StartPrivateRegistry(t)
	c := candidate(t, config.Gate{
		Cluster: config.ClusterKind,
		Kind:    config.Kind{Config: "kind.yaml"},
		Setup:   []config.Command{shell("kubectl create namespace tern && kubectl -n tern create secret generic licence")},
		Values: map[string]config.Values{"core": {"references": map[string]any{
			"both":   `{{ image "app" }}`,
			"digest": `{{ imageRepository "app" }}@{{ imageDigest "app" }}`,
			"tag":    `{{ imageRepository "app" }}:{{ .Tag }}`,
			"other":  "pull.tern.test/app:{{ .Tag }}",
		}}},
		Suites: []config.Suite{
			{Name: "own", OwnCluster: true, Command: shell(`echo "$KUBECONFIG" >own`)},
			{Name: "look", Command: shell(`set -e
				echo "$KIND_CLUSTER_NAME" >cluster
				kubectl get nodes -l tern.test/zone=a -o name >nodes
				kubectl -n kube-system get pods -l component=kube-controller-manager -o jsonpath='{..command}' >manager
				helm list -A -q >releases
				kubectl -n tern logs -l role=form --all-containers >logs
				kubectl -n tern get pods -l role=form -o jsonpath='{..imageID}' >digests
				kubectl -n tern get pod test -o jsonpath='{.status.phase}' >test`)},
		},
	})
	write(t, filepath.Join(c.Source, "kind.yaml"), kindHead+`nodes: [{role: control-plane, labels: {tern.test/zone: a}}]
kubeadmConfigPatches: ['{kind: ClusterConfiguration, controllerManager: {extraArgs: {kube-api-qps: "40"}}}']`)
	c.addApp(appIndex(t, "candidate"), registry.Host+"/acme/app", "pull.tern.test/app")
	c.Packages = []Package{
		{Name: "partials", Archive: packaged(t, "partials")},
		{Name: "crds", Namespace: "kube-system", Archive: packaged(t, "crds")},
		{Name: "core", ReleaseName: "tern-core", Archive: packaged(t, "forms"), Needs: []string{"crds"}},
	}
	usersConfig := filepath.Join(t.TempDir(), "kubeconfig")
	t.Setenv("KUBECONFIG", usersConfig)

	report, err := Gate{Env: os.Environ(), Now: time.Now, Log: func(line string) { t.Log(line) }, Output: t.Output()}.Run(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}

	equal(t, report.Checks, []record.Check{
		{Name: "install", Result: record.Passed, Tries: 1}, {Name: "helm-tests", Result: record.Passed, Tries: 1},
		{Name: "own", Result: record.Passed, Tries: 1}, {Name: "look", Result: record.Passed, Tries: 1},
	})
	if report.Cluster != "kind" || len(report.NodeImages) != 1 || len(report.Kubernetes) != 1 || !strings.HasPrefix(report.Kubernetes[0], "v1.") {
		t.Errorf("the report does not describe the cluster: %+v", report)
	}
	const containers = 3 * 4 // pull policies times references
	equal(t, read(t, c.Source, "logs"), strings.Repeat("build candidate\n", containers))
	equal(t, strings.Count(read(t, c.Source, "digests"), "@"+c.Vars.Images["app"].Digest), containers)
	for _, flag := range []string{"--kube-api-burst=300", "--kube-api-qps=40", "--enable-hostpath-provisioner=true"} { // the gate's, the project's, kind's
		equal(t, strings.Count(read(t, c.Source, "manager"), flag), 1)
	}
	equal(t, read(t, c.Source, "test"), "Succeeded")
	equal(t, read(t, c.Source, "releases"), "crds\ntern-core\n")
	equal(t, read(t, c.Source, "own"), usersConfig+"\n")
	name := strings.TrimSpace(read(t, c.Source, "cluster"))
	equal(t, read(t, c.Source, "nodes"), "node/"+name+"-control-plane\n")

	login := crane.WithAuth(&authn.Basic{Username: registry.User, Password: registry.Password})
	if pushed := must(crane.Catalog(registry.Host, login)); len(pushed) > 0 {
		t.Errorf("the gate pushed %v", pushed)
	}
	if _, err := os.Stat(usersConfig); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the gate wrote the user's kubeconfig: %v", err)
	}
	if slices.Contains(testbed.Clusters(t), name) {
		t.Errorf("cluster %s is still there", name)
	}
}

// The refusals share one cluster, and so start below Run.
func TestKindRefusesBadCandidates(t *testing.T) {
	const repository = "127.0.0.1:9/acme/app" // nothing listens there, on the node
	index, chart := appIndex(t, "candidate"), packaged(t, "single")
	prepare := func(t *testing.T, namespace string, values config.Values) *run {
		values["image"] = `{{ image "app" }}`
		c := candidate(t, config.Gate{Cluster: config.ClusterKind, Values: map[string]config.Values{"core": values}})
		c.addApp(index, repository)
		c.Config.Project, c.Packages = namespace, []Package{{Name: "core", Archive: chart}}
		r := must(Gate{Env: os.Environ(), Now: time.Now}.prepare(c))
		r.temp = t.TempDir()
		return must(r, r.writeFeed(t.Context()))
	}
	first := prepare(t, "tern", config.Values{})
	k := must(newKindCluster(must(findEngine(t.Context(), os.Environ()))))
	t.Cleanup(func() {
		if err := k.delete(); err != nil {
			t.Error(err)
		}
	})
	shared, err := k.start(t.Context(), first.kinds[0])
	if err != nil {
		t.Fatal(err)
	}
	if err := first.equip(t.Context(), shared, first.kinds[0]); err != nil {
		t.Fatal(err)
	}
	refused := func(t *testing.T, namespace string, values config.Values, parts ...string) (evidence string) {
		r, c := prepare(t, namespace, values), *shared
		if namespace == "pull" {
			r.timeout = 90 * time.Second // a failing pull is waited for to the end
		}
		err := r.checkInstall(t.Context(), &c)
		if err == nil {
			t.Fatal("the gate passed")
		}
		err = r.explain(t.Context(), &c, err)
		t.Log(err)
		fails(t, err, fault.ExitRefused, append(parts, r.evidence)...)
		return r.evidence
	}

	t.Run("manifests", func(t *testing.T) { testManifests(t, shared, index, chart) })
	t.Run("side by side", func(t *testing.T) {
		t.Run("crash loop", func(t *testing.T) {
			t.Parallel()
			evidence := refused(t, "crash", config.Values{"server": config.Values{"mode": "panic"}},
				"the packages did not install", "core", "crash loop", "panic: no database configured")
			pods := must(filepath.Glob(filepath.Join(evidence, "pods", "crash", "server-*")))
			equal(t, len(pods), 1)
			for file, want := range map[string]string{
				filepath.Join(evidence, "events.txt"):      `crash +Warning +BackOff +Pod/server-`,
				filepath.Join(pods[0], "pod.yaml"):         `restartCount: [3-9]`,
				filepath.Join(pods[0], "app.log"):          `panic: no database`,
				filepath.Join(pods[0], "app.previous.log"): `.`,
			} {
				if text := read(t, file); !regexp.MustCompile(want).MatchString(text) {
					t.Errorf("no %q in %s:\n%s", want, file, text)
				}
			}
		})
		t.Run("image that cannot be pulled", func(t *testing.T) {
			t.Parallel()
			refused(t, "pull", config.Values{"server": config.Values{"image": "127.0.0.1:9/acme/absent:1"}},
				"deployment pull/server: timed out: container app", "cannot pull 127.0.0.1:9/acme/absent:1")
		})
		t.Run("Helm test whose pod is deleted when it fails", func(t *testing.T) {
			t.Parallel()
			refused(t, "test", config.Values{"test": config.Values{"mode": "fail"}},
				"test", "status 7", "want 200, got 503")
		})
	})
	// Last, because the audit holds their pods against any later candidate.
	t.Run("test names another digest", func(t *testing.T) {
		stale := fmt.Sprintf("%s:v1.2.0@sha256:%064d", repository, 0)
		refused(t, "digest", config.Values{"test": config.Values{"image": stale}}, "pod digest/test names "+stale)
		kubectl := testbed.Command(t, "kubectl", "--kubeconfig", k.kubeconfig(), "-n", "digest", "delete", "pod", "test", "--ignore-not-found", "--force")
		testbed.Output(t, kubectl)
	})
	t.Run("chart names the previous tag", func(t *testing.T) {
		refused(t, "stale", config.Values{"server": config.Values{"image": repository + ":v1.1.0"}},
			"names "+repository+":v1.1.0, but this release is "+repository+":v1.2.0@sha256:")
	})
}

// testManifests leaves the cluster as it found it, but for the images on its node.
func testManifests(t *testing.T, shared *testCluster, index v1.ImageIndex, chart string) {
	c := *shared
	c.env, c.equipped = c.kind.env(), must(c.namespaceNames(t.Context()))
	const route = "---\n{apiVersion: tern.test/v1, kind: Route, metadata: {name: main, namespace: plain}}\n"
	crd := read(t, "testdata/charts/crds/templates/crd.yaml")
	earlier := map[string]string{"install.yaml": crd + server("plain", "a", imageRepository+":v1.1.0", "serve") + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: old}}"}
	p := newPast(t)
	p.addApp(index, imageRepository)
	p.push(imageRepository, "v1.1.0", appIndex(t, "earlier"))
	p.withManifests(earlier, config.Manifest{Name: "install.yaml"})
	p.Config.Gate.Suites = []config.Suite{{Name: "look", Command: shell("kubectl -n plain get route/main -o name >seen && kubectl get configmap/old -o name >>seen && " +
		"kubectl -n plain get deployment/server -o jsonpath='{.metadata.generation} {..image}' >>seen")}}
	image := must(p.Vars.Expand(`{{ image "app" }}`))
	plan := func(content string, skip map[string]string) *run {
		write(t, filepath.Join(p.Dist, "assets", "install.yaml"), content)
		return must(p.planManifests(Gate{Env: os.Environ(), Skip: skip, Log: func(line string) { t.Log(line) }, Output: t.Output()}))
	}

	r := plan(crd+server("plain", "a", image, "serve")+route, nil)
	must(0, mirrorImages(t.Context(), c.kind, r.images))
	must(0, r.exercise(t.Context(), &c, r.newPass()))
	equal(t, r.finish().Checks, []record.Check{
		{Name: "manifests", Result: record.Passed, Tries: 1}, {Name: "manifests", Result: record.Passed, Tries: 1, From: "v1.1.0"},
		{Name: "look", Result: record.Passed, Tries: 1},
	})
	equal(t, read(t, p.Source, "seen"), "route.tern.test/main\nconfigmap/old\n2 "+image)

	// A cluster that is somebody's keeps what it has.
	existing := testCluster{config: c.config, client: c.client}
	fails(t, r.apply(t.Context(), &existing, r.manifests[0].candidate), fault.ExitFailed, "routes.tern.test: the gate's cluster has it already")

	p.Config.Gate.Suites = nil
	r = plan(server("plain", "b", image, "serve"), nil)
	fails(t, r.checkManifests(t.Context(), &c, &pass{manifests: r.manifests[1:]}), fault.ExitRefused, "install.yaml of v1.1.0 cannot be upgraded to v1.2.0", "immutable")

	// After a chart, a failure may be due to what that left. Only a new cluster refuses it.
	must(0, r.vacate(t.Context(), &c))
	p.Packages = []Package{{Name: "core", Archive: chart}}
	r = plan("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: tern}}", map[string]string{"upgrade": "tested above", "helm-tests": "tested below"})
	if err := r.exercise(t.Context(), &c, r.newPass()); !errors.Is(err, errUnclean) || r.tries[CheckInstall] != 1 {
		t.Errorf("got %v after %d installs, want a new cluster after one", err, r.tries[CheckInstall])
	}
	c.used = false
	fails(t, r.checkManifests(t.Context(), &c, r.newPass()), fault.ExitRefused, "install.yaml did not install", `namespaces "tern" not found`)
	must(0, r.vacate(t.Context(), &c))
	equal(t, must(c.namespaceNames(t.Context())), c.equipped)
}

// This stops as soon as the node's container exists, long before it is a cluster.
func TestCancellingDeletesAHalfMadeCluster(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	names, done := make(chan string, 1), make(chan error, 1)
	gate := Gate{Env: os.Environ(), Log: func(line string) {
		if rest, ok := strings.CutPrefix(line, "creating cluster "); ok {
			names <- strings.Fields(rest)[0]
		}
	}}
	c := candidate(t, config.Gate{Cluster: config.ClusterKind, Suites: []config.Suite{{Name: "never", Command: shell("false")}}})
	go func() {
		_, err := gate.Run(ctx, c)
		done <- err
	}()
	var name string
	for name == "" || !slices.Contains(testbed.Clusters(t), name) {
		select {
		case name = <-names:
		case err := <-done:
			t.Fatalf("the gate ended by itself: %v", err)
		case <-time.After(200 * time.Millisecond):
		}
	}
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) || fault.ExitStatus(err) != fault.ExitFailed {
		t.Errorf("got %v, want a cancellation", err)
	}
	if slices.Contains(testbed.Clusters(t), name) {
		t.Errorf("cluster %s is still there", name)
	}
}
