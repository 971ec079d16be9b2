package testbed

import (
	"path/filepath"
	"strings"
	"testing"
)

// StartControllers runs some of Kubernetes' own controllers, such as garbagecollector.
// That one knows at once only the CRDs that are there when it starts.
func (c *ControlPlane) StartControllers(t testing.TB, names ...string) {
	t.Helper()
	daemon(t, filepath.Join(t.TempDir(), "controllers.log"), cached(t, "kubernetes-*/bin/kube-controller-manager"),
		"--kubeconfig="+c.Kubeconfig, "--controllers="+strings.Join(names, ","), "--leader-elect=false", "--secure-port=0")
}
