//go:build e2e

package versioncheck_test

import (
	"bytes"
	"crypto"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/internal/cluster/operator/operatortest"
	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/tools/testbed"
)

func TestMain(m *testing.M) { operatortest.Main(m) }

// A world is a real API server, the built plugin on kubectl's PATH, and an endpoint on loopback.
type world struct {
	*testbed.ControlPlane
	cluster *operatortest.Cluster
	site    *site
	bin     string
	env     []string
	// url is the endpoint's. running is the API server's version, and minor its second number.
	url, running string
	minor        int
}

func newWorld(t testing.TB) *world {
	w := &world{ControlPlane: testbed.StartControlPlane(t), site: startSite(t, map[string]string{}), bin: t.TempDir()}
	w.cluster, w.url = &operatortest.Cluster{ControlPlane: w.ControlPlane}, w.site.URL+"/release/stable.txt"
	w.env = append(os.Environ(), "PATH="+w.bin+":"+os.Getenv("PATH"), "KUBECONFIG="+w.Kubeconfig, "HOME="+t.TempDir(), "XDG_CACHE_HOME=", "CI=", "TERM=dumb", "SHELL=/bin/sh")
	w.build(t, "kubectl-check_version")
	info, err := w.Client.Discovery().ServerVersion()
	must(t, err)
	w.running = info.GitVersion
	_, err = fmt.Sscanf(w.running, "v1.%d.", &w.minor)
	must(t, err)
	return w
}

func (w *world) build(t testing.TB, program string) string {
	testbed.Run(t, "go", "build", "-ldflags=-s -w", "-o", w.bin, "../../../cmd/"+program)
	return filepath.Join(w.bin, program)
}

// version returns a version that is some minor versions above the API server's.
func (w *world) version(minors int, rest string) string {
	return fmt.Sprintf("v1.%d.%s", w.minor+minors, rest)
}

func (w *world) command(t testing.TB, program string, args ...string) *exec.Cmd {
	cmd := testbed.Command(t, program, args...)
	cmd.Env = w.env
	return cmd
}

func (w *world) kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return testbed.Output(t, w.command(t, "kubectl", args...))
}

func (w *world) apply(t testing.TB, manifest string) {
	t.Helper()
	cmd := w.command(t, "kubectl", "apply", "--filename=-")
	cmd.Stdin = strings.NewReader(manifest)
	testbed.Output(t, cmd)
}

// run wants a program to exit with status.
func (w *world) run(t testing.TB, status int, program string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	cmd := w.command(t, program, args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status {
		t.Fatalf("%s: got %v, want exit status %d\n%s%s", cmd, err, status, &out, &errs)
	}
	return out.String(), errs.String()
}

// check runs the plugin through kubectl, always with the endpoint on loopback.
func (w *world) check(t testing.TB, status int, args ...string) (stdout, stderr string) {
	t.Helper()
	return w.run(t, status, "kubectl", append(append([]string{"check-version"}, args...), "--url", w.url)...)
}

func (w *world) addNodes(t testing.TB, nodes ...*corev1.Node) {
	var creating errgroup.Group
	creating.SetLimit(16)
	for _, n := range nodes {
		creating.Go(func() error {
			_, err := w.Client.CoreV1().Nodes().Create(t.Context(), n, metav1.CreateOptions{})
			return err
		})
	}
	must(t, creating.Wait())
}

func node(name, ip, kubelet string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
		Addresses: []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: name}, {Type: corev1.NodeInternalIP, Address: ip}},
		NodeInfo:  corev1.NodeSystemInfo{KubeletVersion: kubelet, OSImage: "Debian", ContainerRuntimeVersion: "containerd://2.1.4"},
	}}
}

func pem(t testing.TB, key crypto.Signer) string {
	text, err := envelope.MarshalKey(key.Public())
	must(t, err)
	return string(text)
}

func tempFile(t testing.TB, name, content string) string {
	file := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

// eventually polls until look reports true. Its text explains a failure.
func eventually(t testing.TB, look func() (bool, string)) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if done, text := look(); !done {
			return fmt.Errorf("still waiting: %s", text)
		}
		return nil
	})
}

// A screen collects what a running program prints.
type screen struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *screen) await(t testing.TB, text string) {
	t.Helper()
	eventually(t, func() (bool, string) { return strings.Contains(s.String(), text), text + " in:\n" + s.String() })
}

// The parts share one API server, and each builds on what the ones before it left there.
func TestVersionCheck(t *testing.T) {
	w := newWorld(t)
	w.addNodes(t,
		node("ahead", "10.0.0.1", w.version(1, "2+k3s1")), node("ancient", "10.0.0.2", w.version(-4, "1-eks-3025e55")),
		node("behind", "10.0.0.3", w.version(-1, "5-gke.2392000")), node("current", "10.0.0.4", w.running), node("virtual", "10.0.0.5", ""))
	t.Run("nodes", w.testNodes)
	t.Run("privacy", w.testPrivacy)
	t.Run("errors", w.testErrors)

	w.kubectl(t, "apply", "--server-side", "--filename=../../../../charts/slipway-crds/crds")
	// kubectl wait fails on a CRD that has no conditions yet, and discovery lags behind them.
	testbed.Until(t, "the CRDs are served", func() bool {
		return w.command(t, "kubectl", "get", "installations,fleets,versionchecks,injectorconfigs").Run() == nil
	})
	t.Run("products", w.testProducts)
	w.kubectl(t, "create", "namespace", operatortest.Namespace)
	w.cluster.Grant(t, "--set=controllers={versioncheck}")
	t.Run("controller", w.testController)
	t.Run("alone", w.testAlone)
	t.Run("shells", w.testShells)
	t.Run("slipway", w.testSlipway)
	t.Run("five-thousand-nodes", w.testFiveThousandNodes)
}

// manyNodes are on three minor versions in turn.
func (w *world) manyNodes(count int) []*corev1.Node {
	nodes := make([]*corev1.Node, count)
	for i := range nodes {
		nodes[i] = node(fmt.Sprintf("node-%04d", i), fmt.Sprintf("10.1.%d.%d", i/250, i%250), w.version(-i%3, "99"))
	}
	return nodes
}

// BenchmarkFiveThousandNodes times the whole command, from kubectl's start to the table's last line.
func BenchmarkFiveThousandNodes(b *testing.B) {
	const count = 5000
	w := newWorld(b)
	nodes := w.manyNodes(count)
	for i := range nodes {
		for image := range 50 { // as many as a kubelet reports; they are most of a Node's bytes
			name := fmt.Sprintf("registry.example/team/service-%d", image)
			nodes[i].Status.Images = append(nodes[i].Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("%s@sha256:%064d", name, i), name + ":v1.2.3"}, SizeBytes: 1 << 26})
		}
	}
	w.addNodes(b, nodes...)
	w.site.put("/release/stable.txt", w.running)
	for b.Loop() {
		if out, _ := w.check(b, 0); strings.Count(out, "\nnode-") != count {
			b.Fatalf("the table has %d nodes", strings.Count(out, "\nnode-"))
		}
	}
	b.ReportMetric(float64(nodes[0].Size()), "bytes/node")
}
