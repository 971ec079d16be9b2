//go:build e2e

package install

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/tools/testbed"
)

// TestOnAPIServer runs against a real etcd, API server and helm 4. No pod runs:
// the statuses of workloads are simulated. Each case has a product of its own.
func TestOnAPIServer(t *testing.T) {
	plane := testbed.StartControlPlane(t)
	plane.SimulateWorkloads(t)
	// The cases mostly wait, so more run at once than t.Parallel would allow.
	var group sync.WaitGroup
	slots := make(chan struct{}, 8)
	for _, c := range []struct {
		name string
		run  func(*testing.T, *site)
	}{
		// The longest come first.
		{"injected", injectedAddOn}, {"broken", brokenNeed}, {"lease", leases},
		{"killed-upgrade", killedUpgrade}, {"killed-undo", killedUndo}, {"killed-install", killedInstall},
		{"life", lifeCycle}, {"path", requiredAndWithdrawn}, {"ha", haAndHelmValues}, {"reshape", addedAndDropped},
		{"order", slowNeed}, {"crash", crashKeepsCRDs}, {"tests", failedTest}, {"checks", preflightRefusals},
		{"kinds", newKinds}, {"dry", dryRun}, {"trust", feedTrust}, {"data", volumes}, {"stuck", stuckStatefulSet},
		{"adopt", adoption}, {"foreign", notAdopted}, {"helmed", helmOnTop}, {"pending", othersPending},
		{"back", rollbackThroughFeed}, {"tenant", namespacedUser}, {"hook", failedUndo},
		{"dropped", droppedObjects}, {"bundled", bundledCRD}, {"hooked", preciousHooks}, {"spaced", ownNamespace},
		{"ordinary", ordinaryChart}, {"held", heldCRD}, {"past", rollbackPastRequired},
		{"sloppy", sloppyChart}, {"keys", secretKeys}, {"generated", generatedPassword}, {"shrinking", shrinkingStatefulSet},
		{"owned", ownedData}, {"taken", takenObjects}, {"commit", heldCommit}, {"irreversible", irreversibleRelease},
		{"unfinished", unfinishedRollback}, {"stored", storedOperation},
		{"helm-held", helmRollbackWhileHeld}, {"helm-ahead", rollbackAfterHelm}, {"twice", twoCopies}, {"selector", atomicDrift},
		{"neighbour", neighbours}, {"database", ownedStorage}, {"lost", lostValues}, {"lost-below", lostInSubcharts},
		{"closed", closedNetwork}, {"down", feedIsDown},
	} {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			t.Run(c.name, func(t *testing.T) { c.run(t, &site{project: newProject(t, c.name), plane: plane}) })
		})
	}
	group.Wait()
}

// shortTimeout is for the cases that wait for it to pass. A healthy package must still fit into it on a busy machine.
const shortTimeout = 30 * time.Second

// A site is a project and the cluster that it is installed on.
type site struct {
	*project
	plane *testbed.ControlPlane

	mu       sync.Mutex
	writes   []string // other than dry runs and the Lease
	warnings []string
}

func (s *site) commands() Product {
	p := s.product()
	p.Engine.Name, p.Engine.Holder, p.Engine.Timeout = s.name, "tester", 4*time.Minute
	p.Engine.Notify = func(line string) { s.t.Log(line) }
	p.Engine.Warn = func(line string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.warnings = append(s.warnings, line)
	}
	p.Engine.Config = intercept(s.plane.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if isWrite(r) {
			s.mu.Lock()
			s.writes = append(s.writes, r.Method+" "+r.URL.Path)
			s.mu.Unlock()
		}
		return next.RoundTrip(r)
	})
	return p
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// intercept returns a copy of config whose requests all pass through do.
func intercept(config *rest.Config, do func(*http.Request, http.RoundTripper) (*http.Response, error)) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) { return do(r, next) })
	})
	return config
}

func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.Contains(r.URL.Path, "/leases")
}

// written returns the writes since it was last called.
func (s *site) written() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	writes := s.writes
	s.writes = nil
	return writes
}

// wantUntouched allows a write to the state, which notes each newer feed.
func (s *site) wantUntouched() {
	s.t.Helper()
	writes := slices.DeleteFunc(s.written(), func(w string) bool { return strings.HasSuffix(w, "/secrets/slipway."+s.name) })
	equal(s.t, "writes", strings.Join(writes, "\n"), "")
}

func (s *site) wantWarning(text string) {
	s.t.Helper()
	wantText(s.t, strings.Join(s.warnings, "\n"), text)
}

func (s *site) ok(result engine.Result, err error) engine.Result {
	s.t.Helper()
	check(s.t, err)
	s.written()
	return result
}

func (s *site) install(o InstallOptions) engine.Result {
	s.t.Helper()
	return s.ok(s.commands().Install(s.t.Context(), o))
}

func (s *site) upgrade(o UpgradeOptions) engine.Result {
	s.t.Helper()
	return s.ok(s.commands().Upgrade(s.t.Context(), o))
}

func (s *site) rollback(o RollbackOptions) engine.Result {
	s.t.Helper()
	return s.ok(s.commands().Rollback(s.t.Context(), o))
}

func (s *site) status() engine.Status {
	s.t.Helper()
	status, err := s.commands().Status(s.t.Context())
	check(s.t, err)
	return status
}

// wantRunning compares the Deployments' images, and requires the product to be at rest on tag.
func (s *site) wantRunning(tag, images string) {
	s.t.Helper()
	equal(s.t, "images", s.images(), images)
	status := s.status()
	equal(s.t, "tag", status.Tag, tag)
	equal(s.t, "journal", status.Operation, nil)
	equal(s.t, "holder", status.Holder, "")
	for _, p := range status.Packages {
		if !p.Healthy || p.Drifted {
			s.t.Errorf("package %+v", p)
		}
	}
}

func (s *site) images() string {
	list, err := s.plane.Client.AppsV1().Deployments(s.name).List(s.t.Context(), metav1.ListOptions{})
	check(s.t, err)
	var images []string
	for _, d := range list.Items {
		images = append(images, d.Name+"="+d.Spec.Template.Spec.Containers[0].Image)
	}
	return strings.Join(images, " ")
}

// values returns what a package was rendered with, or nothing if its ConfigMap is missing.
func (s *site) values(name string) string {
	found, err := s.plane.Client.CoreV1().ConfigMaps(s.name).Get(s.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return ""
	}
	check(s.t, err)
	return found.Data["values"]
}

func (s *site) run(program string, args ...string) string {
	s.t.Helper()
	return strings.TrimSpace(testbed.Output(s.t, s.plane.Command(s.t, program, append(args, "--namespace="+s.name)...)))
}

func (s *site) get(object, path string) string {
	s.t.Helper()
	return s.run("kubectl", "get", object, "--ignore-not-found", "--output=jsonpath={"+path+"}")
}

func (s *site) apply(text string) {
	s.t.Helper()
	cmd := s.plane.Command(s.t, "kubectl", "create", "--validate=false", "--namespace="+s.name, "--filename=-")
	cmd.Stdin = strings.NewReader("# not JSON\n" + strings.ReplaceAll(text, "PRODUCT", s.name))
	testbed.Output(s.t, cmd)
}

func (s *site) eventually(what string, done func() bool) {
	s.t.Helper()
	testbed.Until(s.t, "it saw "+what, done)
}

const held = "annotations: {" + testbed.HoldAnnotation + ": 'true'}"

// unhold lets a Deployment with the values [held] become available.
func (s *site) unhold(name string) {
	patch := fmt.Sprintf(`{"metadata": {"annotations": {%q: null}}}`, testbed.HoldAnnotation)
	_, err := s.plane.Client.AppsV1().Deployments(s.name).Patch(s.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	check(s.t, err)
}

// start runs an upgrade, and returns a function that waits for its end.
func (s *site) start(ctx context.Context, p Product) func() error {
	done := make(chan error, 1)
	go func() {
		_, err := p.Upgrade(ctx, UpgradeOptions{})
		done <- err
	}()
	wait := sync.OnceValue(func() error { return <-done })
	s.t.Cleanup(func() { _ = wait() })
	return wait
}

// kill runs work on an engine from which no request gets through, from the
// first write for which dies is true. To the cluster that is a killed process.
// It reports whether it came to that, and then lets the Lease expire at once.
func (s *site) kill(dies func(*http.Request) bool, work func(context.Context, Product)) bool {
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	p := s.commands()
	var mu sync.Mutex
	p.Engine.Config = intercept(p.Engine.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		mu.Lock()
		if ctx.Err() == nil && isWrite(r) && dies(r) {
			cancel()
		}
		mu.Unlock()
		if ctx.Err() != nil {
			return nil, errors.New("killed")
		}
		return next.RoundTrip(r)
	})
	work(ctx, p)
	if ctx.Err() == nil {
		return false
	}
	err := s.plane.Client.CoordinationV1().Leases(s.name).Delete(s.t.Context(), "slipway."+s.name, metav1.DeleteOptions{})
	if !apierrors.IsNotFound(err) {
		check(s.t, err)
	}
	return true
}

func afterWrites(n int) func(*http.Request) bool {
	return func(*http.Request) bool { n--; return n < 0 }
}

func (s *site) state() *state.State {
	current, err := state.Store{Client: s.plane.Client, Namespace: s.name, Product: s.name}.Load(s.t.Context())
	check(s.t, err)
	return current
}

func actions(r engine.Result) string {
	var steps []string
	for _, step := range r.Steps {
		text := step.Tag + ":"
		for _, c := range step.Changes {
			text += " " + string(c.Action) + " " + c.Package
		}
		steps = append(steps, text)
	}
	return strings.Join(steps, "; ")
}

func (p testPackage) crashing() testPackage {
	return p.with("values.yaml", "{image: 'crash:VERSION', replicas: 1}")
}
