// Package plugin is the command kubectl check-version.
//
// Like package cli it is a command layer, which reads the environment and the
// clock. Results go to standard output, and all else to standard error.
package plugin

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck/notice"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// ExitNeedsUpdate is the exit status by which --exit-code says that something is outdated.
const ExitNeedsUpdate = 4

// errNeedsUpdate has been explained by the report before it.
var errNeedsUpdate = errors.New("an update is needed")

// An app is one invocation.
type app struct {
	version        string
	stdout, stderr io.Writer
	kube           *genericclioptions.ConfigFlags
	notices        notice.Cache
}

// Main runs the command line of this process and returns its exit status.
func Main(version string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = strings.Trim(info.Main.Version, "()")
	}
	a := &app{version: cmp.Or(version, "devel"), stdout: os.Stdout, stderr: os.Stderr, notices: notice.Locate(os.Getenv)}
	return a.run(ctx, os.Args[1:])
}

func (a *app) run(ctx context.Context, args []string) int {
	root, understood := a.checkCommand(), false
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl check-version"}
	root.Version, root.SilenceErrors, root.SilenceUsage = a.version, true, true
	root.CompletionOptions.DisableDefaultCmd = true
	var logFlags flag.FlagSet
	klog.InitFlags(&logFlags)
	root.PersistentFlags().AddGoFlag(logFlags.Lookup("v"))
	root.PersistentPreRun = func(*cobra.Command, []string) {
		if understood = true; !klog.V(1).Enabled() {
			klog.SetLogger(klog.Logger{}) // client-go logs what it also returns
		}
	}
	a.kube = genericclioptions.NewConfigFlags(true)
	a.kube.AddFlags(root.PersistentFlags())
	root.AddCommand(a.enableCommand(), a.disableCommand(), a.shellCommand(), a.noticeCommand())
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetArgs(args)

	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return fault.ExitOK
	case errors.Is(err, errNeedsUpdate):
		return ExitNeedsUpdate
	case ctx.Err() != nil:
		err = errors.New("interrupted")
	case !understood:
		err = fault.Invalid("%w\nSee `%s --help`.", err, command.CommandPath())
	}
	fmt.Fprintln(a.stderr, "error:", strings.ReplaceAll(err.Error(), "\n", "\n       "))
	return fault.ExitStatus(err)
}

// connect opens the cluster that kubectl would use. It makes no request.
func (a *app) connect() (*versioncheck.Cluster, error) {
	loader := a.kube.ToRawKubeConfigLoader()
	config, err := loader.ClientConfig()
	raw, _ := loader.RawConfig() // its error is err
	switch {
	case err != nil && !clientcmd.IsEmptyConfig(err):
		return nil, fault.Invalid("reading the kubeconfig: %w\nCheck --kubeconfig and --context; `kubectl config get-contexts` lists the contexts.", err)
	// With nothing configured, kubectl's flags fall back to a port on localhost.
	case err != nil || config.Host == clientcmd.ClusterDefaults.Server && *a.kube.APIServer == "" && cmp.Or(*a.kube.Context, *a.kube.ClusterName, raw.CurrentContext) == "":
		return nil, fault.Invalid("no cluster is configured\nSet KUBECONFIG, or name a file with --kubeconfig or a context with --context.")
	}
	config.UserAgent = "kubectl-check_version/" + a.version
	cluster, err := versioncheck.Connect(config)
	if err != nil {
		return nil, fault.Invalid("reading the kubeconfig: %w\nCheck that `kubectl version` works with the same flags.", err)
	}
	return cluster, nil
}
