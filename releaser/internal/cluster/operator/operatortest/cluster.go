package operatortest

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgo "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/tools/testbed"
)

// Namespace is the operator's, and so where the Secrets that specs name belong.
const Namespace = "slipway"

// A Cluster is an API server, alone or kind's.
type Cluster struct {
	*testbed.ControlPlane
	// Objects is an administrator's client, which knows Slipway's kinds.
	Objects client.Client

	granted sync.Once
}

// StartKind starts a kind cluster with nothing of Slipway's in it, on which a [Package] runs at these versions.
func StartKind(t testing.TB, versions ...string) *Cluster {
	t.Helper()
	kind := testbed.StartCluster(t)
	for _, v := range versions {
		kind.AddIdleImage(t, "docker.io/library/app:"+v)
	}
	return connect(t, kind.ControlPlane(t))
}

func connect(t testing.TB, plane *testbed.ControlPlane) *Cluster {
	t.Helper()
	log.SetLogger(logr.Discard())
	c := &Cluster{ControlPlane: plane}
	scheme, config := runtime.NewScheme(), rest.CopyConfig(c.Config)
	check(t, errors.Join(clientgo.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	config.QPS = -1
	var err error
	c.Objects, err = client.New(config, client.Options{Scheme: scheme})
	check(t, err)
	return c
}

// StartCluster starts an API server that simulates its workloads, and prepares it for an operator.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	c := connect(t, testbed.StartControlPlane(t))
	c.SimulateWorkloads(t)
	c.Prepare(t)
	return c
}

// Prepare adds the operator's namespace and the CRDs of the chart slipway-crds.
func (c *Cluster) Prepare(t testing.TB) {
	t.Helper()
	c.Kubectl(t, "create", "namespace", Namespace)
	c.Kubectl(t, "create", "--validate=false", "--filename="+filepath.Join(chart(t, "slipway-crds"), "crds"))
	testbed.Until(t, "the CRDs are served", func() bool {
		return errors.Join(
			c.Objects.List(t.Context(), &v1alpha1.InstallationList{}), c.Objects.List(t.Context(), &v1alpha1.FleetList{}),
			c.Objects.List(t.Context(), &v1alpha1.VersionCheckList{}), c.Objects.List(t.Context(), &v1alpha1.InjectorConfigList{}),
		) == nil
	})
}

// Kubectl runs it as an administrator, and returns its output.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return strings.TrimSpace(testbed.Output(t, c.Command(t, "kubectl", args...)))
}

// Apply applies YAML documents.
func (c *Cluster) Apply(t testing.TB, text string) {
	t.Helper()
	cmd := c.Command(t, "kubectl", "apply", "--server-side", "--validate=false", "--filename=-")
	cmd.Stdin = strings.NewReader("# not JSON\n" + text)
	testbed.Output(t, cmd)
}

// Grant gives the operator the rights that its chart does with these flags of helm template.
// It counts only before the first [Cluster.StartOperator], which otherwise takes the chart's defaults.
func (c *Cluster) Grant(t testing.TB, helmFlags ...string) {
	t.Helper()
	c.granted.Do(func() {
		args := []string{"template", "slipway-operator", chart(t, "slipway-operator"), "--namespace=" + Namespace, "--show-only=templates/rbac.yaml"}
		c.Apply(t, testbed.Run(t, "helm", append(args, helmFlags...)...))
	})
}

// StandaloneKubeconfig returns an administrator's kubeconfig that names no file, as a Secret must hold it.
func (c *Cluster) StandaloneKubeconfig(t testing.TB) []byte {
	t.Helper()
	return c.kubeconfig(t, c.Config.BearerToken)
}

func (c *Cluster) operatorKubeconfig(t testing.TB) string {
	t.Helper()
	c.Grant(t)
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 3600))}}
	request, err := c.Client.CoreV1().ServiceAccounts(Namespace).CreateToken(t.Context(), "slipway-operator", request, metav1.CreateOptions{})
	check(t, err)
	file := filepath.Join(t.TempDir(), "kubeconfig")
	check(t, os.WriteFile(file, c.kubeconfig(t, request.Status.Token), 0o600))
	return file
}

func (c *Cluster) kubeconfig(t testing.TB, token string) []byte {
	t.Helper()
	file, err := clientcmd.LoadFromFile(c.Kubeconfig)
	check(t, err)
	check(t, clientcmdapi.FlattenConfig(file))
	for _, user := range file.AuthInfos {
		user.Token = token
	}
	data, err := clientcmd.Write(*file)
	check(t, err)
	return data
}

// chart returns the folder of one of Slipway's own charts.
func chart(t testing.TB, name string) string {
	t.Helper()
	dir, err := os.Getwd()
	check(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "charts", name)); err == nil {
			return filepath.Join(dir, "charts", name)
		}
	}
	t.Fatalf("no folder above the test's holds charts/%s", name)
	return ""
}
