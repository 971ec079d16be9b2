package plugin

import (
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericclioptions"
)

// kubectl's flags would fall back to localhost:8080. connect makes no request, so nothing is asked there if this fails.
func TestNoKubeconfigIsAnError(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	a := &app{kube: genericclioptions.NewConfigFlags(true)}
	if _, err := a.connect(); err == nil || !strings.Contains(err.Error(), "no cluster is configured") {
		t.Errorf("got %v", err)
	}
}
