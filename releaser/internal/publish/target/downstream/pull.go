package downstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// planPulls lists the open requests before it reads the feed, so it never takes a newer run's for an outdated one.
func (r *Repository) planPulls(ctx context.Context) (reconcile.Plan, error) {
	open, err := r.GitHub.OpenPullRequests(ctx, r.Destination.GitHub)
	if err != nil {
		return reconcile.Plan{}, err
	}
	channel, err := r.Releases(ctx)
	if err != nil || channel == nil {
		return reconcile.Plan{}, err
	}
	p := &proposal{Repository: r, channel: channel, head: Head(channel)}
	plans := p.planClosing(open)
	plan, err := p.plan(ctx)
	return reconcile.Together(append(plans, plan)...), err
}

// A proposal is the pull request for one head.
type proposal struct {
	*Repository
	channel *feed.Channel
	head    feed.ID
}

var fallbackSuffix = regexp.MustCompile(`-fallback-\d+$`)

// branch counts the withdrawn releases above the head, since falling back to an earlier head needs a new request.
func (p *proposal) branch() string {
	withdrawn := 0
	for _, release := range p.channel.Releases {
		if release.Version.Prerelease() == "" && release.Version.Compare(p.head.Version) > 0 {
			withdrawn++
		}
	}
	if withdrawn > 0 {
		return fmt.Sprint(p.BranchPrefix, p.head.Tag, "-fallback-", withdrawn)
	}
	return p.BranchPrefix + p.head.Tag
}

func (p *proposal) from() string { return github.Head(p.Destination.Fork, p.branch()) }

// planClosing finds our own requests for any release of the channel but its head. Their branches stay.
func (p *proposal) planClosing(open []github.PullRequest) []reconcile.Plan {
	var plans []reconcile.Plan
	for _, pull := range open {
		tag, ours := strings.CutPrefix(pull.Head, github.Head(p.Destination.Fork, p.BranchPrefix))
		if tag = fallbackSuffix.ReplaceAllString(tag, ""); !ours || !p.channel.Has(tag) || pull.Head == p.from() {
			continue
		}
		finding := reconcile.Finding{Surface: p.Surface, Subject: pull.URL, State: reconcile.Stale, Detail: "asks for the superseded " + tag}
		if listed := p.channel.Find(tag); listed != nil && listed.Withdrawn != nil {
			finding.Detail = "asks for the withdrawn " + tag
		}
		plans = append(plans, reconcile.Planned(finding, p.reporting("closed "+pull.URL, func(ctx context.Context) error {
			return p.GitHub.ClosePullRequest(ctx, p.Destination.GitHub, pull)
		})))
	}
	return plans
}

func (p *proposal) plan(ctx context.Context) (reconcile.Plan, error) {
	to := p.Destination
	refs, base, err := p.refs(ctx, git.BranchPrefix+p.branch())
	if err != nil {
		return reconcile.Plan{}, err
	}
	if _, change, err := p.edit(ctx, to.GitHub, refs, base, p.channel); err != nil || len(change.Files) == 0 {
		return p.unchanged(p.channel, change), err
	}
	finding := p.finding(reconcile.OK, "")
	pull, found, err := p.GitHub.FindPullRequest(ctx, to.GitHub, p.from())
	switch {
	case err != nil:
		return reconcile.Plan{}, err
	case !found:
		finding.State, finding.Detail = reconcile.Missing, "no pull request for "+p.head.Tag
	case pull.State == github.Open:
		return p.planOpen(ctx, pull)
	case pull.State == github.Closed:
		finding.State, finding.Detail = reconcile.Waiting, pull.URL+" was closed without a merge, and is left so"
	default:
		finding.Detail = pull.URL + " was merged"
	}
	return reconcile.Planned(finding, func(ctx context.Context) error { return p.propose(ctx, refs, base) }), nil
}

func (p *proposal) planOpen(ctx context.Context, pull github.PullRequest) (reconcile.Plan, error) {
	to := p.Destination
	finding := p.finding(reconcile.Waiting, pull.URL+" is open")
	if pull.AutoMerge {
		finding.Detail += ", and merges once its checks pass"
	}
	if to.AutoMerge == "" || pull.AutoMerge {
		return reconcile.Planned(finding, nil), nil
	}
	turnedOff, err := p.GitHub.AutoMergeWasTurnedOff(ctx, to.GitHub, pull)
	if turnedOff {
		finding.Detail += "; its auto-merge was turned off, and is left so"
	} else {
		finding.State, finding.Detail = reconcile.Missing, pull.URL+" has no auto-merge"
	}
	return reconcile.Planned(finding, func(ctx context.Context) error { return p.autoMerge(ctx, pull) }), err
}

func (p *proposal) autoMerge(ctx context.Context, pull github.PullRequest) error {
	return p.reporting("asked for its merge", func(ctx context.Context) error {
		return p.GitHub.AutoMerge(ctx, p.Destination.GitHub, pull, p.Destination.AutoMerge)
	})(ctx)
}

func (p *proposal) propose(ctx context.Context, refs git.Refs, base string) (err error) {
	to, title := p.Destination, p.Title(p.head.Tag)
	if to.Fork != "" {
		if refs, err = p.syncFork(ctx, base); err != nil {
			return err
		}
	}
	if err := p.push(ctx, cmp.Or(to.Fork, to.GitHub), refs, base); err != nil {
		return err
	}
	body := fmt.Sprintf("`%s` is the newest release on the %s channel of %s.", strings.ReplaceAll(p.head.Tag, "`", ""), p.Channel, p.Config.GitHub)
	pull, err := p.GitHub.CreatePullRequest(ctx, to.GitHub, github.NewPullRequest{Title: title, Body: body, Head: p.from(), Base: base})
	if errors.Is(err, github.ErrNoCommits) {
		return fault.Refused("%w\nDelete the branch %s, whose change was taken and undone, and run again.", err, p.branch())
	} else if err != nil {
		return err
	}
	if p.Did("opened " + pull.URL); to.AutoMerge == "" {
		return nil
	}
	return p.autoMerge(ctx, pull)
}

// push builds on the branch if it is there already, so nobody's commit on it is lost.
func (p *proposal) push(ctx context.Context, repository string, refs git.Refs, base string) error {
	branch, from := p.branch(), base
	if refs.Branch(branch) != "" {
		from = branch
	}
	parent, change, err := p.edit(ctx, repository, refs, from, p.channel)
	if err != nil || len(change.Files) == 0 {
		return err
	}
	return p.commit(ctx, parent, change, p.head, git.Update{Ref: git.BranchPrefix + branch, Old: refs.Branch(branch)})
}

// syncFork returns the fork's refs, once a branch that starts there would bring nothing but its own commit.
func (p *proposal) syncFork(ctx context.Context, base string) (git.Refs, error) {
	fork := p.Destination.Fork
	list := func() (git.Refs, error) {
		return p.Scratch.ListRefs(ctx, p.Remote(fork), git.BranchPrefix+base, git.BranchPrefix+p.branch())
	}
	if refs, err := list(); err != nil || refs.Branch(p.branch()) != "" {
		return refs, err
	}
	if err := p.GitHub.SyncFork(ctx, fork, base); err != nil {
		return git.Refs{}, err
	}
	refs, forkErr := list()
	upstream, _, err := p.refs(ctx)
	if err = errors.Join(forkErr, err); err == nil && refs.Branch(base) != upstream.Branch(base) {
		// Or the parent has just moved on, which another try would show.
		err = retry.Transient(fmt.Errorf("%s of %s has commits that %s lacks\nReset that branch to its parent's, and run again.", base, fork, p.Destination.GitHub))
	}
	return refs, err
}
