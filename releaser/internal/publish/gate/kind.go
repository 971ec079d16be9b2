package gate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
	"sigs.k8s.io/kind/pkg/cluster"
	kindexec "sigs.k8s.io/kind/pkg/exec"
)

// abortTimeout bounds the wait for kind to notice that its nodes are gone.
const abortTimeout = time.Minute

// A kindCluster is a cluster of the gate's own. Its kubeconfig is in a private
// temporary folder: given none, kind would edit the user's.
type kindCluster struct {
	name     string
	engine   containerEngine
	provider *cluster.Provider
	dir      string
}

func newKindCluster(e containerEngine) (*kindCluster, error) {
	dir, err := os.MkdirTemp("", "slipway-gate-")
	if err != nil {
		return nil, err
	}
	return &kindCluster{name: "slipway-" + strings.ToLower(rand.Text()[:8]), engine: e, provider: e.provider(), dir: dir}, nil
}

func (k *kindCluster) kubeconfig() string { return filepath.Join(k.dir, "kubeconfig") }

// env points kubectl, helm and the kind program at the cluster.
func (k *kindCluster) env() []string {
	return []string{"KUBECONFIG=" + k.kubeconfig(), "KIND_CLUSTER_NAME=" + k.name, "KIND_EXPERIMENTAL_PROVIDER=" + string(k.engine)}
}

func (k *kindCluster) start(ctx context.Context, kind *v1alpha4.Cluster) (*testCluster, error) {
	if err := k.create(ctx, kind); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(k.kubeconfig())
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(data)
	if err != nil {
		return nil, err
	}
	c, err := connect(config)
	if err == nil {
		c.kind = k
	}
	return c, err
}

// create makes the cluster. kind takes no context, so on cancellation its nodes
// are deleted until it gives up; one may not exist yet at the first attempt.
func (k *kindCluster) create(ctx context.Context, kind *v1alpha4.Cluster) error {
	created := make(chan error, 1)
	go func() {
		created <- k.provider.Create(k.name, cluster.CreateWithV1Alpha4Config(kind), cluster.CreateWithKubeconfigPath(k.kubeconfig()),
			cluster.CreateWithRetain(true))
	}()
	select {
	case err := <-created:
		return withOutput(err)
	case <-ctx.Done():
	}
	for giveUp := time.After(abortTimeout); ; {
		_ = k.deleteNodes() // delete has the last word
		select {
		case <-created:
			return ctx.Err()
		case <-giveUp:
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

func (k *kindCluster) delete() error {
	if err := k.deleteNodes(); err != nil {
		return errors.Join(fmt.Errorf("deleting the kind cluster: %w\nRun `kind delete cluster --name %s`.", withOutput(err), k.name), os.RemoveAll(k.dir))
	}
	return os.RemoveAll(k.dir)
}

// deleteNodes kills podman's nodes first, as Docker does by itself. Podman would give each ten seconds to shut down.
func (k *kindCluster) deleteNodes() error {
	if k.engine == "podman" {
		nodes, _ := k.provider.ListNodes(k.name) // what goes wrong here, Delete does more slowly or reports
		for _, node := range nodes {
			_ = kindexec.Command("podman", "kill", node.String()).Run()
		}
	}
	return k.provider.Delete(k.name, k.kubeconfig())
}

// withOutput adds the end of a failed command's output, which kind leaves out of its message.
func withOutput(err error) error {
	failed := kindexec.RunErrorForError(err)
	if failed == nil || len(failed.Output) == 0 {
		return err
	}
	lines := strings.Split(strings.TrimSpace(string(failed.Output)), "\n")
	return fmt.Errorf("%w\n    %s", err, strings.Join(lines[max(0, len(lines)-15):], "\n    "))
}
