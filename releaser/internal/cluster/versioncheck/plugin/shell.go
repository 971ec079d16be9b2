package plugin

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck/notice"
)

func (a *app) shellCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "shell bash|zsh|fish",
		Short: "Print the shell integration that tells of each new version once",
		Long: `Print the shell integration. After a kubectl command it shows one line on standard
error, once for each new version and cluster. It reads a local cache, which is
filled in the background from clusters where the check is enabled.`,
		Example: `  echo 'eval "$(kubectl check-version shell bash)"' >> ~/.bashrc
  echo 'eval "$(kubectl check-version shell zsh)"' >> ~/.zshrc
  kubectl check-version shell fish > ~/.config/fish/conf.d/check-version.fish`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			script, err := notice.Script(args[0])
			if err == nil {
				_, err = io.WriteString(a.stdout, script)
			}
			return err
		},
	}
}

// noticeCommand is what the integration calls. People keep copies of that, so its arguments must not change.
func (a *app) noticeCommand() *cobra.Command {
	command := &cobra.Command{Use: "notice", Hidden: true}
	command.AddCommand(&cobra.Command{
		Use:   "show",
		Short: "Print and remove the pending notices",
		Args:  cobra.NoArgs,
		Run:   func(*cobra.Command, []string) { a.notices.Show(a.stderr) },
	}, &cobra.Command{
		Use:   "refresh -- KUBECTL_ARGUMENT...",
		Short: "Look for news on the cluster that a kubectl command has just used",
		RunE:  func(command *cobra.Command, args []string) error { return a.refresh(command.Context(), args) },
	})
	return command
}

func (a *app) refresh(ctx context.Context, kubectlArgs []string) error {
	var reached bool
	if *a.kube.KubeConfig, *a.kube.Context, reached = notice.Target(kubectlArgs); !reached {
		return nil
	}
	cluster, err := a.connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	return a.notices.Refresh(ctx, cluster, cluster.Name(a.kube.ToRawKubeConfigLoader(), *a.kube.Context), time.Now())
}
