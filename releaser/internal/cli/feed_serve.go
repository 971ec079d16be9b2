package cli

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/feedserver"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
	"github.com/slipway/slipway/releaser/internal/fault"
)

type serveFlags struct {
	dir, listen, tlsCert, tlsKey, upstream string
	keys, plainHTTP                        []string
	interval, logInterval                  time.Duration
	once                                   bool
}

func (a *app) feedServeCommand() *cobra.Command {
	var flags serveFlags
	command := &cobra.Command{
		Use:   "serve FOLDER",
		Short: "Serve a folder of feeds and version files, or a mirror of an upstream",
		Long: `Serve a folder of feeds, version files and charts, until interrupted.

With --upstream the folder is a mirror, which keeps its last good copy while the
upstream is down. The log has counts of requests, and nothing about who made them.`,
		Example: `  slipway feed serve ./pages --listen :8443 --tls-cert tls.crt --tls-key tls.key
  slipway feed serve ./mirror --upstream https://dl.k8s.io/release/stable.txt
  slipway feed serve ./mirror/tern --upstream https://acme.github.io/tern/feed.json --key cosign.pub --once`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			flags.dir = args[0]
			return a.serveFeed(command.Context(), flags)
		},
	}
	set := command.Flags()
	set.StringVar(&flags.listen, "listen", "127.0.0.1:8080", "the `ADDRESS` to listen on; :8080 is open to the network")
	set.StringVar(&flags.tlsCert, "tls-cert", "", "the certificate `FILE`, to serve HTTPS")
	set.StringVar(&flags.tlsKey, "tls-key", "", "the certificate's private key `FILE`")
	set.DurationVar(&flags.logInterval, "log-interval", time.Hour, "how often the counts are logged, as a `DURATION`")
	set.StringVar(&flags.upstream, "upstream", "", "the `URL` of the feed.json, version.json or stable.txt to mirror")
	set.StringArrayVar(&flags.keys, "key", nil, "the public key `FILE` of the upstream's feed; may be repeated")
	set.StringSliceVar(&flags.plainHTTP, "plain-http", nil, "a `HOST` besides loopback that may be reached without TLS")
	set.DurationVar(&flags.interval, "interval", time.Hour, "how often the upstream is read, as a `DURATION`")
	set.BoolVar(&flags.once, "once", false, "copy the upstream into the folder, and exit without serving")
	return command
}

func (f serveFlags) check() error {
	switch {
	case f.upstream == "" && (f.once || len(f.keys) > 0):
		return fault.Invalid("--once and --key are for a mirror\nName what to copy with --upstream.")
	case f.interval <= 0 || f.logInterval <= 0:
		return fault.Invalid("--interval and --log-interval must be above zero\nGive a time such as 1h.")
	case (f.tlsCert == "") != (f.tlsKey == ""):
		return fault.Invalid("--tls-cert and --tls-key go together\nGive both, or neither.")
	}
	if info, err := os.Stat(f.dir); err == nil && !info.IsDir() || err != nil && f.upstream == "" {
		return fault.Invalid("%s is not a folder\nName the folder that holds feed.json or stable.txt, such as a checkout of the pages branch.", f.dir)
	}
	return nil
}

func (a *app) serveFeed(ctx context.Context, f serveFlags) error {
	if err := f.check(); err != nil {
		return err
	}
	server, scheme := &feedserver.Server{Dir: f.dir, Log: a.logLine, LogInterval: f.logInterval}, "http"
	if f.tlsCert != "" {
		config, err := feedserver.LoadTLS(f.tlsCert, f.tlsKey)
		if err != nil {
			return fault.Invalid("--tls-cert and --tls-key: %w\nName a PEM certificate and its private key.", err)
		}
		server.TLS, scheme = config, "https"
	}
	var following sync.WaitGroup
	defer following.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if f.upstream != "" {
		mirror, err := a.startMirror(ctx, f)
		if err != nil || f.once {
			return err
		}
		following.Go(func() { a.followUpstream(ctx, mirror, f.interval) })
	}
	listener, err := net.Listen("tcp", f.listen)
	if err != nil {
		return fault.Invalid("--listen: %w\nGive a free address, such as 127.0.0.1:8080 or :8080.", err)
	}
	a.logLine(fmt.Sprintf("serving %s at %s://%s", f.dir, scheme, listener.Addr()))
	return server.Serve(ctx, listener)
}

// startMirror makes the first copy. A server can start without that if it has an earlier one.
func (a *app) startMirror(ctx context.Context, f serveFlags) (m feedserver.Mirror, err error) {
	m.Dir, m.Charts = f.dir, clusterFlags{plainHTTP: f.plainHTTP}.source()
	m.Upstream = versioncheck.Endpoint{URL: f.upstream, Transport: m.Charts.Transport, PlainHTTP: f.plainHTTP, Retry: m.Charts.Retry, Keychain: m.Charts.Registry.Keychain}
	m.Private = func(chart feed.Package) {
		a.logLine(fmt.Sprintf("warning: chart %s %s is in a private registry, so it is not served; install it with --mirror", chart.Chart, chart.Version))
	}
	if m.Upstream.Trust.Keys, err = readKeyFlags(f.keys); err != nil {
		return m, err
	}
	name, err := m.Name()
	if err != nil {
		return m, err
	}
	if err := os.MkdirAll(f.dir, 0o755); err != nil {
		return m, fault.Invalid("%w\nName a folder that can be written.", err)
	}
	err = a.copyUpstream(ctx, m)
	if _, missing := os.Stat(filepath.Join(f.dir, name)); err == nil || f.once || missing != nil || fault.ExitStatus(err) == fault.ExitInvalid {
		return m, err
	}
	a.logStale(err)
	return m, nil
}

func (a *app) followUpstream(ctx context.Context, m feedserver.Mirror, interval time.Duration) {
	for tick := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			if err := a.copyUpstream(ctx, m); err != nil && ctx.Err() == nil {
				a.logStale(err)
			}
		}
	}
}

func (a *app) copyUpstream(ctx context.Context, m feedserver.Mirror) error {
	written, err := m.Sync(ctx, time.Now())
	if len(written) > 0 {
		a.logLine("copied " + strings.Join(written, ", "))
	}
	return err
}

func (a *app) logStale(err error) {
	for _, problem := range problems(err) {
		a.logLine("warning: the mirror is not up to date: " + strings.Join(strings.Fields(problem), " "))
	}
}

func (a *app) logLine(line string) { a.notef("%s %s", time.Now().UTC().Format(time.RFC3339), line) }
