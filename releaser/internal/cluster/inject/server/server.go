// Package server is slipway-injector: the admission webhooks around package inject.
//
// Replicas are equals, and elect no leader. Each keeps the configs, namespaces
// and Installations in memory, and notes in a config's status which generation
// it applies. The certificate lives in a Secret that any of them may fill or renew.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/inject"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// Options are a replica's settings.
type Options struct {
	// Namespace and Pod say which replica this is.
	Namespace, Pod string
	// Host is the name by which the API server calls the webhooks.
	Host string
	// The addresses to listen on. A MetricsAddress of "0" serves none.
	Address, HealthAddress, MetricsAddress string
	Log                                    logr.Logger
}

// Run serves until ctx ends.
func Run(ctx context.Context, config *rest.Config, o Options) error {
	cert := &certificate{namespace: o.Namespace, trusted: make(chan struct{})}
	m, err := newManager(config, o, cert)
	if err != nil {
		return err
	}
	// Asking now makes the manager fill these caches at its start, and not at the first pod.
	for _, kind := range []client.Object{&corev1.Namespace{}, &corev1.Secret{}, &v1alpha1.Installation{}, &v1alpha1.InjectorConfig{}} {
		if _, err := m.GetCache().GetInformer(ctx, kind); meta.IsNoMatchError(err) {
			return fault.Invalid("%w\nInstall the chart slipway-crds first.", err)
		} else if err != nil {
			return fmt.Errorf("reaching the API server: %w", err)
		}
	}
	dir, err := os.MkdirTemp("", inject.Name)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	configs := &loader{client: m.GetClient(), live: m.GetAPIReader(), namespace: o.Namespace, pod: o.Pod}
	pods := &mutator{configs: &configs.set, cache: m.GetCache(), live: m.GetAPIReader(), events: m.GetEventRecorder(inject.Name), namespace: o.Namespace, log: o.Log}
	m.GetWebhookServer().Register("/mutate", &admission.Webhook{Handler: pods})
	m.GetWebhookServer().Register("/validate", &admission.Webhook{Handler: admission.HandlerFunc(validate)})
	if err := errors.Join(cert.addTo(m, o.Host, dir), configs.addTo(m),
		m.AddHealthzCheck("ping", healthz.Ping),
		m.AddReadyzCheck("certificate", cert.ready),
		m.AddReadyzCheck("configs", func(*http.Request) error { _, err := pods.set(); return err }),
	); err != nil {
		return err
	}
	return m.Start(ctx)
}

func newManager(config *rest.Config, o Options, cert *certificate) (manager.Manager, error) {
	host, portText, err := net.SplitHostPort(o.Address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || port == 0 {
		return nil, fault.Invalid("%q is no address to serve the webhooks on\nWrite it as :9443 or 127.0.0.1:9443.", o.Address)
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return ownObjectsOnly{next} })
	m, err := manager.New(config, manager.Options{
		Scheme: scheme, Logger: o.Log, HealthProbeBindAddress: o.HealthAddress, Metrics: metrics.Options{BindAddress: o.MetricsAddress},
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject:         map[client.Object]cache.ByObject{&corev1.Secret{}: {Namespaces: map[string]cache.Config{o.Namespace: {}}}},
		},
		WebhookServer: webhook.NewServer(webhook.Options{Host: host, Port: int(port), TLSOpts: []func(*tls.Config){func(c *tls.Config) {
			c.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return cert.current(hello.Context()) }
		}}}),
	})
	if err != nil {
		return nil, fmt.Errorf("reaching the API server: %w", err)
	}
	return m, nil
}
