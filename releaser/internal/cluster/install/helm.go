package install

import (
	"context"
	"io"
	"time"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/kube"
	"helm.sh/helm/v3/pkg/storage"
	"helm.sh/helm/v3/pkg/storage/driver"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/slipway/slipway/releaser/internal/cluster/health"
)

// pollInterval is the pause between two looks at something that takes a moment.
const pollInterval = 200 * time.Millisecond

// helm sets Helm up for one action, whose waits end with ctx.
func (c *cluster) helm(ctx context.Context, namespace string) (*action.Configuration, *waiter) {
	access := clusterAccess{c.config, namespace, c.discovery}
	waits := &waiter{Client: kube.New(access), ctx: ctx, checker: c.checker()}
	return &action.Configuration{
		RESTClientGetter: access,
		KubeClient:       waits,
		Releases:         c.releases(namespace),
		Log:              func(string, ...any) {},
		HookOutputFunc:   func(_, _, _ string) io.Writer { return io.Discard },
	}, waits
}

// releases returns Helm's records in a namespace, or in all if it is empty.
func (c *cluster) releases(namespace string) *storage.Storage {
	return storage.Init(driver.NewSecrets(c.client.CoreV1().Secrets(namespace)))
}

// A waiter is Helm's client with its waiting replaced. Helm's interface has no
// contexts, so the operation's is kept here, and its deadline stands in for Helm's timeouts.
type waiter struct {
	*kube.Client
	ctx     context.Context
	checker health.Checker
	err     error // of the last wait
}

func (w *waiter) Wait(resources kube.ResourceList, _ time.Duration) error {
	w.err = w.checker.Ready(w.ctx, objects(resources))
	return w.err
}

// WatchUntilReady is how Helm waits for hooks and tests.
func (w *waiter) WatchUntilReady(resources kube.ResourceList, _ time.Duration) error {
	w.err = w.checker.Finished(w.ctx, objects(resources))
	return w.err
}

func (w *waiter) WaitForDelete(resources kube.ResourceList, _ time.Duration) error {
	for i, r := range resources {
		err := wait.PollUntilContextCancel(w.ctx, pollInterval, true, func(context.Context) (bool, error) {
			_, err := resource.NewHelper(r.Client, r.Mapping).Get(r.Namespace, r.Name)
			return apierrors.IsNotFound(err), nil
		})
		if err != nil {
			return &health.Failure{Object: objects(resources)[i], Reason: "it was deleted, but has not gone; look at its finalizers"}
		}
	}
	return nil
}

// explain returns the failed wait behind one of Helm's errors, which flatten it to text.
func (w *waiter) explain(err error) error {
	if err != nil && w.err != nil {
		return w.err
	}
	return err
}

func objects(resources kube.ResourceList) []health.Object {
	var list []health.Object
	for _, r := range resources {
		list = append(list, health.Object{GroupKind: r.Mapping.GroupVersionKind.GroupKind(), Namespace: r.Namespace, Name: r.Name})
	}
	return list
}

// clusterAccess is Helm's way to the cluster. The stock one reads the
// environment, and caches discovery in the user's home.
type clusterAccess struct {
	config    *rest.Config
	namespace string
	discovery discovery.CachedDiscoveryInterface
}

func (a clusterAccess) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(a.config), nil }

func (a clusterAccess) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return a.discovery, nil
}

func (a clusterAccess) ToRESTMapper() (meta.RESTMapper, error) {
	return restmapper.NewDeferredDiscoveryRESTMapper(a.discovery), nil
}

// ToRawKubeConfigLoader is asked for the namespace alone.
func (a clusterAccess) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	overrides := clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: a.namespace}}
	return clientcmd.NewDefaultClientConfig(*clientcmdapi.NewConfig(), &overrides)
}
