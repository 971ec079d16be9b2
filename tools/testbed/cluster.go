package testbed

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
	"sigs.k8s.io/kind/pkg/cluster"
	"sigs.k8s.io/kind/pkg/cluster/nodes"
	"sigs.k8s.io/kind/pkg/cluster/nodeutils"
	kindexec "sigs.k8s.io/kind/pkg/exec"
)

const hostsDir = "/etc/containerd/certs.d"

// A Cluster is a kind cluster of one node.
type Cluster struct {
	Name       string
	Kubeconfig string // the file's path
	node       nodes.Node
}

// StartCluster makes a cluster whose node pulls from registries under the same
// names that the test uses. Pods still need a pull secret for a private one.
func StartCluster(t testing.TB, registries ...*Registry) *Cluster {
	t.Helper()
	c := &Cluster{Name: "testbed-" + strings.ToLower(rand.Text()[:8]), Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	kind := provider()
	t.Cleanup(func() {
		if c.node != nil && usesPodman() { // which would give it ten seconds to shut down
			_ = kindexec.Command("podman", "kill", c.node.String()).Run()
		}
		must(t, kind.Delete(c.Name, c.Kubeconfig))
	})
	config := v1alpha4.Cluster{ContainerdConfigPatches: []string{
		fmt.Sprintf("[plugins.\"io.containerd.grpc.v1.cri\".registry]\nconfig_path = %q", hostsDir),
	}}
	err := kind.Create(c.Name, cluster.CreateWithV1Alpha4Config(&config),
		cluster.CreateWithNodeImage(os.Getenv("SLIPWAY_KIND_IMAGE")), cluster.CreateWithKubeconfigPath(c.Kubeconfig))
	if failed := kindexec.RunErrorForError(err); failed != nil {
		t.Fatalf("creating a kind cluster: %v\n%s", err, failed.Output)
	}
	must(t, err)
	all, err := kind.ListInternalNodes(c.Name)
	must(t, err)
	c.node = all[0]
	for _, r := range registries {
		c.pullFrom(t, r.Host, c.Expose(t, r.Host))
	}
	Output(t, c.Command(t, "kubectl", "--namespace=kube-system", "rollout", "status", "deployment/coredns", "--timeout=5m"))
	return c
}

// Command is [Command] with KUBECONFIG set, for kubectl and helm.
func (c *Cluster) Command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := Command(t, program, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig)
	return cmd
}

// ControlPlane returns the cluster's API server. Its administrator has a token, as that of [StartControlPlane] has.
func (c *Cluster) ControlPlane(t testing.TB) *ControlPlane {
	t.Helper()
	kubectl := func(args ...string) string { return strings.TrimSpace(Output(t, c.Command(t, "kubectl", args...))) }
	kubectl("create", "serviceaccount", "admin")
	kubectl("create", "clusterrolebinding", "testbed-admin", "--clusterrole=cluster-admin", "--serviceaccount=default:admin")
	file, err := clientcmd.LoadFromFile(c.Kubeconfig)
	must(t, err)
	file.AuthInfos[file.Contexts[file.CurrentContext].AuthInfo] = &clientcmdapi.AuthInfo{Token: kubectl("create", "token", "admin", "--duration=24h")}
	plane := &ControlPlane{Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	must(t, clientcmd.WriteToFile(*file, plane.Kubeconfig))
	Eventually(t, func() error { return plane.connect(t) }) // the binding takes effect a moment later
	return plane
}

// AddIdleImage gives the node an image that runs and does nothing: its own pause image, under a full name.
func (c *Cluster) AddIdleImage(t testing.TB, name string) {
	t.Helper()
	const script = `ctr -n k8s.io images tag "$(ctr -n k8s.io images list -q | grep -m1 /pause:)" "$0"`
	must(t, c.node.Command("sh", "-c", script, name).Run())
}

// Clusters lists the kind clusters that exist, whoever made them.
func Clusters(t testing.TB) []string {
	t.Helper()
	names, err := provider().List()
	must(t, err)
	return names
}

// Expose makes an HTTP server on this machine's loopback reachable from the
// node and its pods, and returns its HOST:PORT there. It relays on the node's
// gateway, which is this machine's end of the node's network.
func (c *Cluster) Expose(t testing.TB, host string) string {
	t.Helper()
	route, err := kindexec.Output(c.node.Command("ip", "-4", "route", "show", "default"))
	must(t, err)
	var gateway string
	_, err = fmt.Sscanf(string(route), "default via %s", &gateway)
	must(t, err)
	listener, err := net.Listen("tcp", net.JoinHostPort(gateway, "0"))
	must(t, err)

	relay := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: host}))
	must(t, relay.Listener.Close())
	relay.Listener = listener
	relay.Start()
	t.Cleanup(relay.Close)
	return listener.Addr().String()
}

// NodeIP returns the address at which this machine reaches the cluster's node ports.
func (c *Cluster) NodeIP(t testing.TB) string {
	t.Helper()
	address, _, err := c.node.IP()
	must(t, err)
	return address
}

// Share returns a name under which this machine, the node and its pods all reach a registry, by plain HTTP.
func (c *Cluster) Share(t testing.TB, r *Registry) string {
	t.Helper()
	relay := c.Expose(t, r.Host)
	c.pullFrom(t, relay, relay)
	return relay
}

// Images lists the names of the images that the node holds.
func (c *Cluster) Images(t testing.TB) []string {
	t.Helper()
	names, err := kindexec.OutputLines(c.node.Command("ctr", "-n", "k8s.io", "images", "list", "-q"))
	must(t, err)
	return names
}

// pullFrom has the node ask relay for the images of a registry.
func (c *Cluster) pullFrom(t testing.TB, registry, relay string) {
	t.Helper()
	// containerd 1.6 ignores the file unless it has a host table.
	hosts := fmt.Sprintf("server = %[1]q\n[host.%[1]q]\n", "http://"+relay)
	must(t, nodeutils.WriteFile(c.node, hostsDir+"/"+registry+"/hosts.toml", hosts))
}

func usesPodman() bool { return os.Getenv("KIND_EXPERIMENTAL_PROVIDER") == "podman" }

func provider() *cluster.Provider {
	if usesPodman() {
		return cluster.NewProvider(cluster.ProviderWithPodman())
	}
	return cluster.NewProvider(cluster.ProviderWithDocker())
}
