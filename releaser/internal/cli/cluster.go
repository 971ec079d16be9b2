package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/install"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// clusterFlags say which product is meant, on which cluster, and where it comes from.
type clusterFlags struct {
	kubeconfig, context, namespace, product string

	feed                     string
	keys, mirrors, plainHTTP []string
	acceptExpired            bool
	// given reports whether a flag is on the command line. It is nil until the flags are registered.
	given func(name string) bool

	timeout           time.Duration
	dryRun, skipTests bool
}

func (f *clusterFlags) register(command *cobra.Command) {
	set := command.Flags()
	set.StringVar(&f.feed, "feed", "", "the `URL` or path of the project's feed.json, or oci://REGISTRY/PREFIX/PROJECT; the cluster remembers it")
	set.BoolVar(&f.acceptExpired, "accept-expired", false, "accept an oci:// feed that has expired; the cluster remembers it until it is given --accept-expired=false")
	f.given = set.Changed
	set.StringArrayVar(&f.keys, "key", nil, "the project's public key `FILE`; may be repeated; the cluster remembers it")
	set.StringVarP(&f.namespace, "namespace", "n", "", "the product's `NAMESPACE` (default: where it is installed, else its name)")
	set.StringVar(&f.product, "product", "", "the product's `NAME`, if the cluster has several")
	set.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig `FILE` (default: KUBECONFIG, else ~/.kube/config)")
	set.StringVar(&f.context, "context", "", "the kubeconfig's context, by `NAME`")
	set.StringSliceVar(&f.plainHTTP, "plain-http", nil, "a `HOST` besides loopback that may be reached without TLS")
}

// registerChange adds the flags of every command that writes to the cluster.
func (f *clusterFlags) registerChange(command *cobra.Command) {
	f.register(command)
	set := command.Flags()
	set.DurationVar(&f.timeout, "timeout", engine.DefaultTimeout, "how long each package may take, as a `DURATION`")
	set.BoolVar(&f.dryRun, "dry-run", false, "check everything and show what would change, with the values of Secrets hidden")
}

// registerFetch adds the flags of every command that may fetch charts.
func (f *clusterFlags) registerFetch(command *cobra.Command) {
	f.registerChange(command)
	command.Flags().StringArrayVar(&f.mirrors, "mirror", nil, "look for charts under TO before FROM, given as `FROM=TO`; may be repeated; the cluster remembers it until it is given another, or none")
}

// registerApply adds the flags of every command that applies and tests charts.
func (f *clusterFlags) registerApply(command *cobra.Command) {
	f.registerFetch(command)
	command.Flags().BoolVar(&f.skipTests, "skip-tests", false, "do not run the charts' Helm tests")
}

// registerForward adds the flags that install and upgrade share.
func registerForward(command *cobra.Command, noRollback, takeOwnership *bool) {
	set := command.Flags()
	set.BoolVar(noRollback, "no-rollback", false, "leave a failed step in place, to be inspected")
	set.BoolVar(takeOwnership, "take-ownership", false, "take over objects that belong to no Helm release, or that Flux or Argo CD has left behind")
}

// product returns the product that the flags name, on no cluster yet.
func (a *app) product(f clusterFlags) (install.Product, error) {
	host, _ := os.Hostname() // only to tell people who holds the lock
	p := install.Product{Engine: engine.Product{
		Name: f.product, Namespace: f.namespace, Timeout: f.timeout, DryRun: f.dryRun, SkipTests: f.skipTests,
		Holder: cmp.Or(a.env.get("USER"), a.env.get("USERNAME"), "slipway") + "@" + host, Now: time.Now,
		Notify: func(line string) { a.notef("%s", line) }, Warn: func(line string) { a.warnf("%s", line) },
	}}
	var problems []error
	if f.timeout < 0 {
		problems = append(problems, fault.Invalid("--timeout is %s\nGive a time to wait, such as 10m.", f.timeout))
	}
	for _, flag := range [][2]string{{"--namespace", f.namespace}, {"--product", f.product}} {
		if flag[1] != "" && validation.IsDNS1123Label(flag[1]) != nil {
			problems = append(problems, fault.Invalid("%s %q is not a name\nUse up to 63 lower-case letters, digits and dashes.", flag[0], flag[1]))
		}
	}
	var keysErr, feedErr, mirrorsErr error
	p.Keys, keysErr = readKeyFlags(f.keys)
	if f.feed != "" {
		p.FeedURL, feedErr = source.Locate(f.feed)
	}
	if f.given != nil && f.given("accept-expired") {
		p.AcceptExpired = &f.acceptExpired
	}
	p.Source = f.source()
	p.Engine.Mirrors, mirrorsErr = parseMirrors(f.mirrors)
	return p, errors.Join(append(problems, keysErr, feedErr, mirrorsErr)...)
}

func (f clusterFlags) source() *source.Client {
	// The user agent has no version here: a feed's host learns nothing about who asks.
	transport := httpx.New(httpx.Options{Proxy: http.ProxyFromEnvironment, PlainHTTP: f.plainHTTP})
	return &source.Client{
		Transport: transport, PlainHTTP: f.plainHTTP,
		Registry: &oci.Client{Transport: transport, Keychain: authn.DefaultKeychain, PlainHTTP: f.plainHTTP},
		Retry:    retry.Policy{Tries: 4, First: 500 * time.Millisecond, Longest: 4 * time.Second, Patience: time.Minute},
	}
}

// parseMirrors returns nil if no mirror is given, and an empty list for the word none.
func parseMirrors(texts []string) (mirrors []source.Mirror, err error) {
	if slices.Equal(texts, []string{"none"}) {
		return []source.Mirror{}, nil
	}
	for _, text := range texts {
		mirror, err := source.ParseMirror(text)
		if err != nil {
			return nil, err
		}
		mirrors = append(mirrors, mirror)
	}
	return mirrors, nil
}

func (f clusterFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = f.kubeconfig, nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.context})
}

// productOnCluster is [app.product] on the cluster that kubectl would use. It makes no request.
func (a *app) productOnCluster(f clusterFlags) (install.Product, error) {
	p, err := a.product(f)
	if err != nil {
		return p, err
	}
	klog.SetLogger(klog.Logger{}) // client-go logs what it also returns
	p.Engine.Config, err = f.loader().ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err):
		return p, fault.Invalid("no cluster is configured\nSet KUBECONFIG, or name a file with --kubeconfig.")
	case err != nil:
		return p, fault.Invalid("reading the kubeconfig: %w\nCheck --kubeconfig and --context; `kubectl config get-contexts` lists the contexts.", err)
	}
	p.Engine.Config.QPS, p.Engine.Config.Burst, p.Engine.Config.UserAgent = 100, 200, "slipway/"+a.version
	return p, nil
}

// moveTogether checks the names given to a command that cannot leave a package behind.
func (a *app) moveTogether(ctx context.Context, p install.Product, named []string) error {
	if len(named) == 0 {
		return nil
	}
	status, err := p.Status(ctx)
	if err != nil {
		return nil //nolint:nilerr // the operation finds the same, or packages to adopt
	}
	if _, err := choosePackages(status.Packages, named); err != nil {
		return err
	}
	if slices.ContainsFunc(status.Packages, func(pkg engine.PackageStatus) bool { return !slices.Contains(named, pkg.Name) }) {
		a.notef("The packages of %s stay on one release, so the others move too.", status.Product)
	}
	return nil
}

// report prints what an operation did. After a failure that is the steps which were completed before it.
func (a *app) report(f clusterFlags, result engine.Result, err error) error {
	switch {
	case err == nil:
		defer a.showNotice(f)
	case errors.Is(err, context.Canceled) && !f.dryRun:
		a.notef("Run the command again to go on. `slipway status` shows where it stopped.")
	}
	_, failedStep := errors.AsType[*engine.StepError](err)
	if failedStep && a.output != "json" {
		result.Differences = nil // the error lists them
	}
	if a.output != "json" {
		result.LostValues = nil // the error or a warning names them
	}
	if err != nil && len(result.Steps)+len(result.Differences)+len(result.LostValues) == 0 {
		return err
	}
	return errors.Join(err, a.print(struct {
		engine.Result
		DryRun bool `json:"dryRun,omitempty"`
	}{result, f.dryRun}, describeResult(result, f.dryRun)))
}

func describeResult(result engine.Result, dryRun bool) string {
	rows := table{{"RELEASE", "PACKAGE", "ACTION", "HELM RELEASE", "CHART VERSION"}}
	var details string
	changed := false
	for i, step := range result.Steps {
		for _, c := range step.Changes {
			versions := slices.Compact(slices.DeleteFunc([]string{c.From, c.To}, func(v string) bool { return v == "" }))
			rows.add(step.Tag, c.Package, string(c.Action), c.String(), strings.Join(versions, " -> "))
			changed = changed || c.Action != engine.ActionKeep
			if len(c.Hooks) > 0 {
				details += fmt.Sprintf("\n# Hooks of %s at %s\n%s\n", c.Package, step.Tag, strings.Join(c.Hooks, "\n"))
			}
			if c.Diff != "" {
				details += fmt.Sprintf("\n# %s at %s\n%s\n", c.Package, step.Tag, strings.TrimRight(c.Diff, "\n"))
			}
			if c.Notes != "" && !dryRun && i == len(result.Steps)-1 {
				details += fmt.Sprintf("\nNotes of %s:\n%s\n", c.Package, strings.TrimSpace(c.Notes))
			}
		}
	}
	text := outcome(result, dryRun, changed) + "\n"
	if len(result.Path) > 0 && result.From != "" && (dryRun || len(result.Path) > 1) && result.From != result.To {
		text += "Path: " + result.From + " -> " + strings.Join(result.Path, " -> ") + "\n"
	}
	if len(result.Adopted) > 0 {
		text += "Taken over from Helm: " + strings.Join(result.Adopted, ", ") + "\n"
	}
	if len(result.Differences) > 0 {
		text += "This is not as it was:\n  - " + strings.Join(result.Differences, "\n  - ") + "\n"
	}
	if changed {
		text += "\n" + rows.String()
	}
	return text + details
}

func outcome(result engine.Result, dryRun, changed bool) string {
	where := fmt.Sprintf("%s in namespace %s", result.Product, result.Namespace)
	switch {
	case !changed && result.Undone != "" && dryRun:
		return fmt.Sprintf("Nothing was changed. The step to %s would be undone.", result.Undone)
	case !changed && result.Undone != "" && result.To == "":
		return fmt.Sprintf("The install of %s is undone.", result.Undone)
	case !changed && result.Undone != "":
		return fmt.Sprintf("%s is back at %s.", where, result.To)
	case !changed && result.From == result.To:
		return fmt.Sprintf("%s is at %s; nothing to do.", where, result.To)
	case dryRun && result.To == "":
		return fmt.Sprintf("Nothing was changed. %s would be removed.", where)
	case dryRun:
		return fmt.Sprintf("Nothing was changed. %s would be at %s.", where, result.To)
	case result.To == "":
		return where + " is removed."
	}
	return fmt.Sprintf("%s is at %s.", where, result.To)
}
