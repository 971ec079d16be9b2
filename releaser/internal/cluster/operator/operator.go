// Package operator is the program slipway-operator. It reads the flags and the
// environment, and starts the controllers, which read neither.
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	clientgo "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/access"
	"github.com/slipway/slipway/releaser/internal/cluster/fleet"
	"github.com/slipway/slipway/releaser/internal/cluster/installation"
	"github.com/slipway/slipway/releaser/internal/cluster/notify"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	versioncheck "github.com/slipway/slipway/releaser/internal/cluster/versioncheck/controller"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// Main runs the operator until it is told to stop, and returns its exit status.
func Main(version string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	s, err := parseSettings(os.Args[1:])
	if err == nil {
		err = s.run(ctx, cmp.Or(version, "devel"))
	}
	if err == nil || errors.Is(err, pflag.ErrHelp) {
		return fault.ExitOK
	}
	fmt.Fprintln(os.Stderr, "slipway-operator:", err)
	return fault.ExitStatus(err)
}

func (s *settings) run(ctx context.Context, version string) error {
	if s.showVersion {
		fmt.Println(version)
		return nil
	}
	level := slog.LevelInfo
	if s.verbose {
		level = slog.LevelDebug
	}
	handler := slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level})
	logger := logr.FromSlogHandler(handler)
	slog.SetDefault(slog.New(handler)) // for Helm, which prints through package log
	log.SetLogger(logger)
	klog.SetLogger(logger)
	logger.Info("starting", "version", version, "controllers", s.controllers, "namespace", s.namespace)

	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = s.kubeconfig, nil
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	if err != nil {
		return fault.Invalid("no cluster is configured: %w\nOutside a cluster, set KUBECONFIG.", err)
	}
	config.UserAgent, config.QPS = "slipway-operator/"+version, -1 // the API server shares out its own capacity
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgo.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	if s.watchdog != "" {
		return s.watch(ctx, config, scheme)
	}
	err = s.manage(ctx, config, scheme)
	if meta.IsNoMatchError(err) {
		return fault.Invalid("%w\nInstall the chart slipway-crds first.", err)
	}
	return err
}

func (s *settings) watch(ctx context.Context, config *rest.Config, scheme *runtime.Scheme) error {
	c, err := client.New(config, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	options, err := s.options(config, c)
	if err != nil {
		return err
	}
	name, id, _ := strings.Cut(s.watchdog, "/")
	return installation.Watch(ctx, c, options, name, id)
}

func (s *settings) manage(ctx context.Context, config *rest.Config, scheme *runtime.Scheme) error {
	mgr, err := manager.New(config, manager.Options{
		Scheme: scheme, Metrics: metrics.Options{BindAddress: s.metricsAddress}, HealthProbeBindAddress: s.probeAddress,
		LeaderElection: s.leaderElect, LeaderElectionID: "slipway-operator", LeaderElectionNamespace: s.namespace, LeaderElectionReleaseOnCancel: true,
		LeaseDuration: &s.leaseDuration, RenewDeadline: new(s.leaseDuration * 2 / 3), RetryPeriod: new(s.leaseDuration / 10),
		Cache: cache.Options{DefaultTransform: cache.TransformStripManagedFields(), ByObject: map[client.Object]cache.ByObject{
			&corev1.Secret{}: {Namespaces: map[string]cache.Config{s.namespace: {}}, Field: fields.OneTermNotEqualSelector("type", "helm.sh/release.v1")},
		}},
	})
	if err != nil {
		return err
	}
	options, err := s.options(config, mgr.GetClient())
	if err != nil {
		return err
	}
	if err := s.addControllers(ctx, mgr, options); err != nil {
		return err
	}
	if err := errors.Join(mgr.AddHealthzCheck("process", healthz.Ping), mgr.AddReadyzCheck("cache", synced(mgr.GetCache()))); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// synced does not wait for leadership, or a new pod could never replace the leader.
func synced(c cache.Cache) healthz.Checker {
	return func(r *http.Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), 500*time.Millisecond)
		defer cancel()
		if !c.WaitForCacheSync(ctx) {
			return errors.New("the cache is not filled yet")
		}
		return nil
	}
}

func (s *settings) addControllers(ctx context.Context, mgr manager.Manager, o installation.Options) error {
	transport, err := o.Feeds.Transport("")
	if err != nil {
		return err
	}
	delivery := notify.Options{Secrets: o.Feeds.Secrets, Transport: transport, PlainHTTP: s.plainHTTP, Now: o.Now}
	if s.runs(installations) {
		if err := installation.Setup(ctx, mgr, o); err != nil {
			return err
		}
		if err := notify.Setup(mgr, delivery, &v1alpha1.Installation{}, &v1alpha1.InstallationList{}); err != nil {
			return err
		}
	}
	if s.runs(fleets) {
		if err := fleet.Setup(mgr, fleet.Options{Feeds: o.Feeds, Now: o.Now}); err != nil {
			return err
		}
		if err := notify.Setup(mgr, delivery, &v1alpha1.Fleet{}, &v1alpha1.FleetList{}); err != nil {
			return err
		}
	}
	if !s.runs(versionChecks) {
		return nil
	}
	checks := versioncheck.Options{Transport: transport, PlainHTTP: s.plainHTTP, Now: o.Now}
	if s.runs(installations) { // only then may it read Secrets
		checks.ReadState = true
		checks.OpenFeed = func(ctx context.Context, spec v1alpha1.Feed) (*source.Client, error) {
			opened, err := o.Feeds.Open(ctx, spec)
			return opened.Client, err
		}
	}
	return versioncheck.Setup(mgr, checks)
}

func (s *settings) options(config *rest.Config, reader client.Reader) (o installation.Options, err error) {
	secrets := access.Secrets{Reader: reader, Namespace: s.namespace}
	feeds := &access.Feeds{
		Secrets: secrets, Cache: &source.Cache{Now: time.Now}, Allowed: s.allowedFeeds, Proxy: http.ProxyFromEnvironment, PlainHTTP: s.plainHTTP,
	}
	if s.allowedKeysFile != "" {
		text, err := os.ReadFile(s.allowedKeysFile)
		if err == nil {
			feeds.AllowedKeys, err = feed.ParseKeys(text)
		}
		if err != nil {
			return o, fault.Invalid("--allowed-keys: %w\nName a file of PEM public keys.", err)
		}
	}
	if s.caFile != "" {
		if feeds.CABundle, err = os.ReadFile(s.caFile); err != nil {
			return o, fault.Invalid("--ca-file: %w\nName a file of PEM certificates.", err)
		}
	}
	trust, err := feeds.TLS("")
	if err != nil {
		return o, err
	}
	host, _ := os.Hostname() // only to tell people who holds a Lease
	return installation.Options{
		Feeds: feeds, Probes: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, DisableKeepAlives: true},
		Clusters: &access.Clusters{Secrets: secrets, Own: config, DefaultServiceAccount: s.defaultServiceAccount, AllowExec: s.allowExec, AllowFiles: s.allowFiles},
		Self:     installation.Self{Namespace: s.namespace, Pod: s.pod, Release: s.release},
		Holder:   installation.HolderPrefix + cmp.Or(s.pod, host), LeaseDuration: s.leaseDuration,
		MaxOperations: s.maxOperations, HealthInterval: s.healthInterval, Now: time.Now,
	}, nil
}
