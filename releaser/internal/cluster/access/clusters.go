package access

import (
	"cmp"
	"context"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// KubeconfigKey is where Cluster API puts a kubeconfig in its Secret.
const KubeconfigKey = "value"

// Clusters connects to the clusters that specs name.
type Clusters struct {
	Secrets Secrets
	// Own is the operator's own cluster.
	Own *rest.Config
	// DefaultServiceAccount is impersonated there by an Installation that names none.
	DefaultServiceAccount string
	// AllowExec and AllowFiles let a kubeconfig run a program, and read the operator's files.
	AllowExec, AllowFiles bool
}

// Open makes no request to the cluster. What it refuses is [fault.ErrInvalid].
func (c *Clusters) Open(ctx context.Context, spec *v1alpha1.InstallationSpec) (*rest.Config, error) {
	config, account := rest.CopyConfig(c.Own), cmp.Or(spec.ServiceAccountName, c.DefaultServiceAccount)
	if ref := spec.Kubeconfig; ref != nil {
		data, err := c.Secrets.Key(ctx, *ref, KubeconfigKey)
		if err != nil {
			return nil, err
		}
		if config, err = c.parse(ref.SecretName, data); err != nil {
			return nil, err
		}
		config.UserAgent, account = c.Own.UserAgent, spec.ServiceAccountName
	}
	if account != "" {
		config.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:" + c.Secrets.Namespace + ":" + account}
	}
	config.QPS, config.Burst = 100, 200
	return config, nil
}

func (c *Clusters) parse(secretName string, data []byte) (*rest.Config, error) {
	const standalone = "Store what `kubectl config view --minify --flatten` prints."
	file, err := clientcmd.Load(data)
	if err != nil { // it may quote the content
		return nil, fault.Invalid("secret %s does not hold a kubeconfig\n%s", secretName, standalone)
	}
	// This comes first, as even validating a kubeconfig opens the files that it names.
	switch runs, reads := reach(file); {
	case runs && !c.AllowExec:
		return nil, fault.Invalid("the kubeconfig in Secret %s runs a program\nUse a token or a client certificate, or set the operator's kubeconfigs.allowExec.", secretName)
	case reads && !c.AllowFiles:
		return nil, fault.Invalid("the kubeconfig in Secret %s reads a file of the operator's\n%s Or set the operator's kubeconfigs.allowFiles.", secretName, standalone)
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fault.Invalid("the kubeconfig in Secret %s: %w\n%s", secretName, err, standalone)
	}
	return config, nil
}

// reach looks at every entry of a kubeconfig, in use or not.
func reach(file *clientcmdapi.Config) (runs, reads bool) {
	for _, user := range file.AuthInfos {
		runs = runs || user.Exec != nil || user.AuthProvider != nil
		reads = reads || user.TokenFile != "" || user.ClientCertificate != "" || user.ClientKey != ""
	}
	for _, cluster := range file.Clusters {
		reads = reads || cluster.CertificateAuthority != ""
	}
	return runs, reads
}
