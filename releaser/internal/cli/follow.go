package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/gitops"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
)

type followFlags struct {
	source               clusterFlags
	request              gitops.Request
	soak, stepWait, base string
	pullRequest          bool
}

func (a *app) followCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "follow FILE...",
		Short: "Move the versions in a Flux or Argo CD repository to the next release",
		Long: `Move the versions in a Flux or Argo CD repository to the release that the operator would take next.

It edits HelmReleases, OCIRepositories, HelmCharts, Applications, Chart.yaml and kustomizations, and keeps every
other byte. A FILE may be a folder. Each run makes one step of the upgrade path, or leaves a withdrawn release.

It edits the work tree and commits nothing: commit .slipway/follow too. With --pull-request it leaves the work
tree alone, and keeps one pull request current. A move that was reverted or closed is not made again.`,
		Example: "  slipway follow apps/tern --feed https://acme.github.io/tern/feed.json --key tern.pub\n" +
			"  slipway follow apps/tern --feed https://acme.github.io/tern/feed.json --key tern.pub --soak 3d --pull-request",
		Args: cobra.MinimumNArgs(1),
	}
	var flags followFlags
	set, r := command.Flags(), &flags.request
	set.StringVar(&flags.source.feed, "feed", "", "the `URL` or path of the project's feed, or oci://REGISTRY/PREFIX/PROJECT")
	set.BoolVar(&r.AcceptExpired, "accept-expired", false, "accept an oci:// feed that has expired")
	set.StringArrayVar(&flags.source.keys, "key", nil, "the project's public key `FILE`; may be repeated")
	set.StringSliceVar(&flags.source.plainHTTP, "plain-http", nil, "a `HOST` besides loopback that may be reached without TLS")
	set.StringArrayVar(&r.Copies, "repository", nil, "the `URL` of a Helm repository or registry path that has copies of the project's charts or images; may be repeated")
	set.BoolVar(&r.SkipCopyCheck, "skip-repository-check", false, "do not ask those repositories whether they have the new release")
	set.StringVar(&r.Channel, "channel", "", "the `CHANNEL` (default: the feed's)")
	set.StringVar(&r.Range, "range", "", "take only versions in this `RANGE`, such as ~2.4")
	set.StringVar(&flags.soak, "soak", "", "how long a release must have been in the feed, as a `DURATION` such as 12h or 3d")
	set.BoolVar(&r.SecuritySkipsSoak, "security-skips-soak", false, "take a security release without the soak")
	set.StringVar(&flags.stepWait, "step-wait", "12h", "how long the cluster gets for a release that it must run before the next, as a `DURATION`")
	set.StringVar(&r.Approved, "approve", "", "allow the breaking, irreversible and major releases up to this `TAG`")
	set.StringVar(&r.Kubernetes, "kubernetes", "", "take only releases that run on this `VERSION` of Kubernetes")
	set.StringVar(&r.From, "from", "", "the `TAG` that the files are at, if the feed does not describe their version")
	set.StringVar(&r.Retry, "retry", "", "take this `TAG` although it was reverted, or its pull request was closed")
	set.StringVar(&r.Name, "name", "", "the `NAME` of the lock file and the branch, one for each cluster (default: the project's)")
	set.BoolVar(&flags.pullRequest, "pull-request", false, "open, update or close the pull request")
	set.StringVar(&flags.base, "base", "", "the `BRANCH` that the pull request goes into (default: the default branch)")
	set.BoolVar(&r.DryRun, "dry-run", false, "show what would change, and write nothing")
	command.RunE = func(command *cobra.Command, args []string) error {
		result, err := a.follow(command.Context(), args, flags)
		if err != nil {
			return err
		}
		for _, line := range result.Ignored {
			a.notef("Left alone: %s.", line)
		}
		if !result.FeedExpired.IsZero() {
			a.warnf("the feed expired on %s, so it may not know of a withdrawal", result.FeedExpired.Format(time.DateOnly))
		}
		if result.Withdrawn != nil {
			a.warnf("%s is withdrawn: %s", result.From, result.Withdrawn.Reason)
		}
		return a.print(result, describeFollowed(result))
	}
	return command
}

func (f followFlags) check() error {
	var problems []error
	if f.source.feed == "" || len(f.source.keys) == 0 {
		problems = append(problems, fault.Invalid("--feed and --key are both needed\nName the project's feed.json and its cosign.pub."))
	}
	for _, flag := range [][2]string{{"--soak", cmp.Or(f.soak, "0s")}, {"--step-wait", f.stepWait}} {
		if v1alpha1.Duration(flag[1]).Or(-1) < 0 {
			problems = append(problems, fault.Invalid("%s is %q\nGive a length of time, such as 12h or 3d.", flag[0], flag[1]))
		}
	}
	if _, err := feed.KubernetesVersion(cmp.Or(f.request.Kubernetes, "1.0")); err != nil {
		problems = append(problems, fault.Invalid("--kubernetes: %w\n`kubectl version` shows the server's.", err))
	}
	if f.base != "" && !f.pullRequest {
		problems = append(problems, fault.Invalid("--base is for a pull request\nAdd --pull-request, or switch to that branch."))
	}
	return errors.Join(problems...)
}

func (a *app) follow(ctx context.Context, paths []string, flags followFlags) (none gitops.Result, err error) {
	product, err := a.product(flags.source)
	if err := errors.Join(flags.check(), err); err != nil {
		return none, err
	}
	r := flags.request
	r.Source, r.FeedURL, r.Keys, r.Soak, r.Now = flags.source.source(), product.FeedURL, product.Keys, v1alpha1.Duration(flags.soak), time.Now()
	r.StepWait = v1alpha1.Duration(flags.stepWait).Or(0)
	var local gitops.WorkTree
	if local.Root, r.Paths, err = repositoryPaths(paths); err != nil {
		return none, err
	}
	if !isRepository(local.Root) && !flags.pullRequest {
		return local.Follow(ctx, r)
	}
	if local.Checkout, err = git.Open(ctx, local.Root, a.env.children()); err != nil {
		return none, err
	}
	if local.Scratch, err = git.NewScratch(a.env.children(), local.Checkout); err != nil {
		return none, err
	}
	defer local.Scratch.Close()
	local.Origin, _ = local.Checkout.Origin()
	r.Repository = cmp.Or(local.Checkout.Repository(), a.env.get("GITHUB_REPOSITORY"))
	if !flags.pullRequest {
		return local.Follow(ctx, r)
	}
	if r.Repository == "" {
		return none, fault.Invalid("this clone's origin names no repository on GitHub\nAdd it with `git remote add origin URL`.")
	}
	clients, err := a.clients(&workTree{checkout: local.Checkout, cfg: &config.Config{PlainHTTP: flags.source.plainHTTP}})
	if err != nil {
		return none, err
	}
	return gitops.PullRequest{Scratch: local.Scratch, Remote: clients.GitHub.Remote(r.Repository), API: clients.GitHub.API,
		ServerURL: clients.ServerURL, Base: flags.base, Retry: clients.Retry}.Follow(ctx, r)
}

func isRepository(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, ".git"))
	return err == nil
}

// repositoryPaths returns the root of the repository that holds the first path, or else the current folder, and the paths from there.
func repositoryPaths(paths []string) (root string, relative []string, err error) {
	if root, err = os.Getwd(); err != nil {
		return "", nil, err
	}
	for i, path := range paths {
		if path, err = filepath.Abs(path); err != nil {
			return "", nil, err
		}
		for dir := path; i == 0 && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if isRepository(dir) {
				root = dir
				break
			}
		}
		if path, err = filepath.Rel(root, path); err != nil {
			return "", nil, err
		}
		relative = append(relative, filepath.ToSlash(path))
	}
	return root, relative, nil
}

func describeFollowed(r gitops.Result) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s is at %s. %s.\n", r.Project, r.From, r.Message)
	if r.After != "" {
		fmt.Fprintf(&out, "The cluster must run %s before it gets this.\n", r.After)
	}
	if len(r.Edits) > 0 {
		rows := table{{"FILE", "OBJECT", "FROM", "TO"}}
		for _, e := range r.Edits {
			rows.add(fmt.Sprintf("%s:%d", e.File, e.Line), e.Object, e.From, e.To)
		}
		fmt.Fprintf(&out, "\n%s\n", rows)
	}
	for _, review := range r.Reviews {
		fmt.Fprintf(&out, "# %s, with your values\n%s\n", review.Object, review.Text())
	}
	switch pull := r.PullRequest; {
	case r.DryRun && r.Changed && pull != nil:
		fmt.Fprintf(&out, "Nothing was changed. The pull request from %s would be %s.\n", pull.Branch, pull.Action)
	case r.DryRun && r.Changed:
		fmt.Fprintf(&out, "Nothing was changed. This would write %s.\n", strings.Join(r.Files, ", "))
	case pull == nil && r.Changed:
		fmt.Fprintf(&out, "Wrote %s. Review, commit and push that.\n", strings.Join(r.Files, ", "))
	case pull == nil || pull.Action == gitops.None:
	case pull.Action == gitops.Kept:
		fmt.Fprintf(&out, "%s is left alone, since a person has changed the version there.\n", pull.URL)
	default:
		fmt.Fprintf(&out, "%s is %s.\n", pull.URL, pull.Action)
	}
	return out.String()
}
