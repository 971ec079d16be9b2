package plugin

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/spf13/cobra"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// endpointFlags say whom to ask for the latest version.
type endpointFlags struct {
	url, channel string
	keys         []string
}

func (f *endpointFlags) register(command *cobra.Command) {
	set := command.Flags()
	set.StringVar(&f.url, "url", versioncheck.DefaultURL, "the endpoint's `URL`: a plain version, a version.json or a signed feed")
	set.StringVar(&f.channel, "channel", "", "the `CHANNEL` of a version.json or a feed (default: the feed's own, the only one, or stable)")
	set.StringArrayVar(&f.keys, "key", nil, "the public key `FILE` of a signed feed; may be repeated")
}

func (f endpointFlags) readKeys() (all []crypto.PublicKey, err error) {
	for _, file := range f.keys {
		var keys []crypto.PublicKey
		data, err := textfile.ReadFile(file, 64<<10)
		if err == nil {
			data, err = textfile.Decode(file, data)
		}
		if err == nil {
			keys, err = feed.ParseKeys(data)
		}
		if err != nil {
			return nil, fault.Invalid("--key %s: %s\nName the feed's public key, such as cosign.pub.", file, textfile.FirstLine(err.Error()))
		}
		all = append(all, keys...)
	}
	return all, nil
}

type checkFlags struct {
	endpointFlags
	output    string
	plainHTTP []string
	chunkSize int64
	exitCode  bool
}

func (a *app) checkCommand() *cobra.Command {
	var flags checkFlags
	command := &cobra.Command{
		Use:   "kubectl-check_version",
		Short: "Compare a cluster with the latest release of Kubernetes",
		Long: `Compare the control plane and every node with the latest release of Kubernetes,
and each product that Slipway installed with its feed. Nothing is changed, and
the endpoint learns nothing about the cluster.

Exit status: 0 done, 1 failed, 2 bad usage, 3 refused (a feed that does not verify),
and with --exit-code 4 if an update is needed.`,
		Example: `  kubectl check-version
  kubectl check-version --context prod -o json --exit-code
  kubectl check-version --url https://versions.example.com/stable.txt`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return a.check(command.Context(), flags) },
	}
	flags.register(command)
	set := command.Flags()
	set.StringVarP(&flags.output, "output", "o", "text", "the result's `FORMAT`: text, wide, json or yaml")
	set.StringSliceVar(&flags.plainHTTP, "plain-http", nil, "a `HOST` besides loopback that may be reached without TLS")
	set.Int64Var(&flags.chunkSize, "chunk-size", versioncheck.DefaultPageSize, "list `N` nodes at a time; 0 lists all at once")
	set.BoolVar(&flags.exitCode, "exit-code", false, "exit with 4 if an update is needed, and with 1 if that is not known")
	return command
}

func (f checkFlags) options() (versioncheck.Options, error) {
	o := versioncheck.Options{Channel: f.channel, PageSize: f.chunkSize, ReadState: true, ReadFiles: true, Endpoint: versioncheck.Endpoint{
		URL: f.url, Keychain: authn.DefaultKeychain, PlainHTTP: f.plainHTTP, Retry: retry.Policy{Tries: 2, First: 500 * time.Millisecond, Patience: 5 * time.Second},
		Transport: httpx.New(httpx.Options{Proxy: http.ProxyFromEnvironment, PlainHTTP: f.plainHTTP, DialTimeout: 10 * time.Second, HeaderTimeout: 15 * time.Second}),
	}}
	if !slices.Contains([]string{"text", "wide", "json", "yaml"}, f.output) {
		return o, fault.Invalid("--output is %q\nChoose text, wide, json or yaml.", f.output)
	}
	if f.chunkSize < 0 {
		return o, fault.Invalid("--chunk-size is %d\nGive a number of nodes, or 0 for all at once.", f.chunkSize)
	}
	_, err := versioncheck.ParseURL(f.url)
	if err == nil {
		o.Endpoint.Trust.Keys, err = f.readKeys()
	}
	return o, err
}

func (a *app) check(ctx context.Context, f checkFlags) error {
	o, err := f.options()
	if err != nil {
		return err
	}
	cluster, err := a.connect()
	if err != nil {
		return err
	}
	o.Namespace = *a.kube.Namespace
	report, err := cluster.Check(ctx, o, time.Now())
	if err != nil {
		return err
	}
	if err := write(a.stdout, report, f.output); err != nil {
		return err
	}
	for _, warning := range report.Warnings {
		fmt.Fprintln(a.stderr, "warning:", warning)
	}
	switch {
	case !f.exitCode || report.Status == v1alpha1.FreshnessUpToDate:
		return nil
	case report.Status == v1alpha1.FreshnessNeedsUpdate:
		return errNeedsUpdate
	}
	return errors.New(report.Summary() + "\nSee what is Unknown above, and the warnings.")
}
