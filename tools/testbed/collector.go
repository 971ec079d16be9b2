package testbed

import (
	"path/filepath"
	"testing"
)

// CollectGarbage starts Kubernetes' own garbage collector, which deletes what a
// deleted object owned. Call it after the CRDs are served, or it finds them late.
func (c *ControlPlane) CollectGarbage(t testing.TB) {
	t.Helper()
	daemon(t, filepath.Join(t.TempDir(), "collector.log"), cached(t, "kubernetes-*/bin/kube-controller-manager"),
		"--kubeconfig="+c.Kubeconfig, "--controllers=garbagecollector", "--leader-elect=false", "--secure-port=0")
}
