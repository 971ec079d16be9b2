package versioncheck

import (
	"cmp"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/slipway/slipway/releaser/internal/httpx"
)

// Name returns what a person calls the cluster: its context, which is the
// chosen one or else the kubeconfig's current one, or failing that its address.
func (c *Cluster) Name(config clientcmd.ClientConfig, chosen string) string {
	raw, _ := config.RawConfig() // it has been read for the connection already
	return httpx.Excerpt(cmp.Or(chosen, raw.CurrentContext, c.Address))
}
