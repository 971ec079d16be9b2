package install

import (
	"cmp"
	"context"
	"time"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/kube"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/slipway/slipway/releaser/internal/cluster/health"
)

// requestTimeout bounds each of Helm's own requests, which no context reaches.
const requestTimeout = time.Minute

// newHelm sets Helm up for one operation, whose waits end with ctx.
func newHelm(ctx context.Context, config *rest.Config, namespace string, checker health.Checker) (*action.Configuration, *waiter, error) {
	config = rest.CopyConfig(config)
	config.Timeout = cmp.Or(config.Timeout, requestTimeout)
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, nil, err
	}
	access := clusterAccess{config, namespace, memory.NewMemCacheClient(client)}
	helm := new(action.Configuration)
	if err := helm.Init(access, namespace, "secret", func(string, ...any) {}); err != nil {
		return nil, nil, err
	}
	waits := &waiter{Client: kube.New(access), ctx: ctx, checker: checker}
	waits.Namespace = namespace
	helm.KubeClient = waits
	return helm, waits, nil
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
