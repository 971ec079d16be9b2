package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/feedadmin"
	"github.com/slipway/slipway/releaser/internal/publish/project"
)

// maxReason keeps a withdrawal's reason fit for a status line.
const maxReason = 500

func (a *app) feedCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "feed",
		Short: "Read, change and serve the signed version feed",
		Long: `Read, change and serve the signed version feed.

The commands that change it need a release's credentials, and use the default branch's
configuration. Like a release, each can be run again, and then writes only what is left.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.feedShowCommand(), a.feedRenewCommand(), a.feedWithdrawCommand(), a.feedRequireCommand(), a.feedRolloutCommand(),
		a.feedServeCommand())
	return command
}

type feedEdit func(context.Context, project.Clients, feedadmin.Request) (*feedadmin.Result, error)

func (a *app) editFeed(command *cobra.Command, args []string, do feedEdit) error {
	p, w, req, err := a.connect(command.Context(), tagArgument(args))
	if err != nil {
		return err
	}
	if err := a.checkRealRun(p); err != nil {
		return err
	}
	a.resume = command.CommandPath() + " ..."
	done := a.watch(&req)
	result, err := do(command.Context(), w, feedadmin.Request{Source: req.Source, Tag: req.Tag, Observe: req.Observe, Output: req.Output})
	done()
	if err != nil {
		return err
	}
	if err := a.setPublicKeys(p); err != nil {
		return err
	}
	text := describeFeed(result.Feed, req.Tag) + waiting(result.Findings).String()
	if !result.Changed {
		text = "Nothing to do.\n" + text
	}
	return a.print(result, text)
}

func (a *app) feedRenewCommand() *cobra.Command {
	var lostKey, skipSite bool
	command := &cobra.Command{
		Use:   "renew",
		Short: "Sign the feed again before it expires, and repair the pages branch",
		Long: `Sign the feed again before it expires, and repair the pages branch.

It asks GitHub Pages for a build, and reads the feed as clusters do. It fails if none is
served, or if the served one is behind and has used up a third of its validity.
On a schedule of GitHub Actions it also keeps that schedule from being stopped.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, args []string) error {
			return a.editFeed(command, args, func(ctx context.Context, w project.Clients, req feedadmin.Request) (*feedadmin.Result, error) {
				req.Workflow, req.SkipSite = a.scheduledWorkflow(), skipSite
				return feedadmin.Renew(ctx, w, req, lostKey)
			})
		},
	}
	command.Flags().BoolVar(&lostKey, "lost-key", false, "sign without the key that clusters trust, whose public key is under sign.trusted; each cluster then needs the new one")
	command.Flags().BoolVar(&skipSite, "skip-site", false, "do not read the served feed, for a site that this machine cannot reach")
	return command
}

// scheduledWorkflow returns the file name of the workflow, if its schedule started this run.
func (a *app) scheduledWorkflow() string {
	_, below, _ := strings.Cut(a.env.get("GITHUB_WORKFLOW_REF"), "/.github/workflows/")
	file, _, found := strings.Cut(below, "@refs/")
	if !found || a.env.get("GITHUB_EVENT_NAME") != "schedule" {
		return ""
	}
	return file
}

func (a *app) feedWithdrawCommand() *cobra.Command {
	var why feed.Withdrawal
	var skipPublishers bool
	command := &cobra.Command{
		Use:   "withdraw TAG --reason TEXT",
		Short: "Take a release out of use",
		Long: `Take a release out of use. There is no way back but a new release.

Heads, pointers and the website fall back, the Helm index drops its charts, and
its GitHub release says why. Its files and images stay.`,
		Example: `  slipway feed withdraw v1.4.0 --reason "it loses routes on restart" --rollback-to v1.3.2`,
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if why.Reason = strings.Join(strings.Fields(why.Reason), " "); why.Reason == "" || len(why.Reason) > maxReason {
				return fault.Invalid("--reason is missing, or longer than %d bytes\nSay in a sentence what is wrong; users will read it.", maxReason)
			}
			return a.editFeed(command, args, func(ctx context.Context, w project.Clients, req feedadmin.Request) (*feedadmin.Result, error) {
				req.SkipPublishers = skipPublishers
				return feedadmin.Withdraw(ctx, w, req, why)
			})
		},
	}
	set := command.Flags()
	set.StringVar(&why.Reason, "reason", "", "the `TEXT` that tells users what is wrong")
	set.StringVar(&why.RollbackTo, "rollback-to", "", "the earlier `TAG` that clusters on this release should return to")
	set.StringVar(&why.Replacement, "replacement", "", "for a required release, the `TAG` that is required in its place (default: the next good one)")
	skipPublishersFlag(command, &skipPublishers)
	return command
}

func (a *app) feedRequireCommand() *cobra.Command {
	var undo bool
	command := &cobra.Command{
		Use:   "require TAG",
		Short: "Make every upgrade pass through a release",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.editFeed(command, args, func(ctx context.Context, w project.Clients, req feedadmin.Request) (*feedadmin.Result, error) {
				return feedadmin.Require(ctx, w, req, !undo)
			})
		},
	}
	command.Flags().BoolVar(&undo, "undo", false, "let upgrades skip it again")
	return command
}

func (a *app) feedRolloutCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "rollout TAG PERCENT",
		Short:   "Set the share of self-upgrading clusters that should take a release",
		Example: "  slipway feed rollout v1.4.0 25",
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			percent, err := strconv.Atoi(strings.TrimSuffix(args[1], "%"))
			if err != nil || percent < 0 || percent > 100 {
				return fault.Invalid("%q is not a percentage\nWrite a whole number from 0 to 100.", args[1])
			}
			return a.editFeed(command, args, func(ctx context.Context, w project.Clients, req feedadmin.Request) (*feedadmin.Result, error) {
				return feedadmin.Rollout(ctx, w, req, percent)
			})
		},
	}
}
