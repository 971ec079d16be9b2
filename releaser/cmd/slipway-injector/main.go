// Command slipway-injector is the webhook that applies InjectorConfigs to new pods.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/slipway/slipway/releaser/internal/cluster/inject"
	"github.com/slipway/slipway/releaser/internal/cluster/inject/server"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// version is set by a release.
var version string

func main() {
	if err := run(cmp.Or(version, "devel")); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(fault.ExitStatus(err))
	}
}

func run(version string) error {
	var o server.Options
	var level slog.Level
	flag.StringVar(&o.Namespace, "namespace", os.Getenv("POD_NAMESPACE"), "the injector's `namespace` (default: POD_NAMESPACE)")
	flag.StringVar(&o.Pod, "pod", os.Getenv("POD_NAME"), "this replica's `name` (default: POD_NAME)")
	flag.StringVar(&o.Host, "host", "", "the DNS `name` in the certificate (default: that of the chart's Service)")
	flag.StringVar(&o.Address, "webhook-address", ":9443", "the `address` of the webhooks")
	flag.StringVar(&o.HealthAddress, "health-address", ":8081", "the `address` of /healthz and /readyz")
	flag.StringVar(&o.MetricsAddress, "metrics-address", ":8080", "the `address` of /metrics, or 0 for none")
	flag.TextVar(&level, "log-level", slog.LevelInfo, "the lowest `level` that is logged: debug, info or error")
	printVersion := flag.Bool("version", false, "print the version")
	flag.Parse()
	switch {
	case *printVersion:
		fmt.Println(version)
		return nil
	case flag.NArg() > 0:
		return fault.Invalid("%q is not a flag\nSee slipway-injector --help.", flag.Arg(0))
	case o.Namespace == "" || o.Pod == "":
		return fault.Invalid("the injector does not know which pod it is\nSet POD_NAMESPACE and POD_NAME, or --namespace and --pod.")
	}
	o.Host = cmp.Or(o.Host, inject.Name+"."+o.Namespace+".svc")
	o.Log = logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	log.SetLogger(o.Log)
	klog.SetLogger(o.Log)
	cluster, err := config.GetConfig()
	if err != nil {
		return fault.Invalid("%w\nRun it in a pod, or name a file with --kubeconfig.", err)
	}
	cluster.UserAgent = inject.Name + "/" + version
	o.Log.Info("starting", "version", version)
	return server.Run(signals.SetupSignalHandler(), cluster, o)
}
