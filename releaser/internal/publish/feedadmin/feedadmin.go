// Package feedadmin makes a person's changes to the feed: renew, require, rollout and withdraw.
//
// Each uses the default branch's configuration, and can be run again: what is done
// already gets no write. None waits for a repair of the Helm index.
package feedadmin

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/target/pagesbranch"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/version"
)

// A Request names a project, and the release that is changed.
type Request struct {
	project.Source
	// Tag is empty where the change concerns the whole feed.
	Tag     string
	Observe reconcile.Observer

	// SkipPublishers keeps a withdrawal from starting the commands of publishers. Output gets what those print.
	SkipPublishers bool
	Output         io.Writer

	// The rest is for a renewal.

	// Workflow is the file name of the workflow whose schedule started it, if one did.
	Workflow string
	// SkipSite leaves the served feed unread.
	SkipSite bool
}

// A Result is the feed after a change.
type Result struct {
	// Changed says whether this run wrote anything.
	Changed bool       `json:"changed"`
	Feed    *feed.Feed `json:"feed"`
	// Findings holds the state of the targets after a withdrawal, or what a renewal has left.
	Findings []reconcile.Finding `json:"findings,omitempty"`
}

// An editFunc changes the feed, and reports whether it had anything to do.
type editFunc func(*project.Project, *feed.Feed) (changed bool, err error)

// A command is a change to the feed, and the steps that follow it.
type command struct {
	first func(context.Context, *reconcile.Step, *project.Project) error
	then  func(context.Context, *reconcile.Runner, *project.Project) ([]reconcile.Finding, error)
}

// editing returns a command that only makes an edit, which is for the clusters that read the feed.
func editing(message string, edit editFunc) command {
	return command{first: func(ctx context.Context, step *reconcile.Step, p *project.Project) error {
		if p.Trusted.Pages.None {
			return p.Trusted.Errorf("pages", "this is none, so no cluster reads the feed, and it does not expire\n"+
				"Delete the workflow that renews it, if there is one. To serve a feed, name a branch here.")
		}
		return editFeed(ctx, step, p, p.Site, pages.Update{Message: message}, edit)
	}}
}

func (c command) run(ctx context.Context, clients project.Clients, req Request) (*Result, error) {
	var p *project.Project
	defer func() { p.Close() }()
	steps := reconcile.NewRunner(req.Observe, clients.Retry)
	err := steps.Do(ctx, "feed", func(ctx context.Context, step *reconcile.Step) (err error) {
		if p, err = project.Open(ctx, step, clients, req.Source, ""); err != nil {
			return err
		}
		return c.first(ctx, step, p)
	})
	result := &Result{}
	if err == nil && c.then != nil {
		result.Findings, err = c.then(ctx, steps, p)
	}
	if err != nil {
		return nil, err
	}
	result.Changed = steps.Changed()
	result.Feed, err = readFeed(ctx, clients.Retry, p)
	return result, err
}

// editFeed completes u with the edit, applies it, and has GitHub Pages build the result.
func editFeed(ctx context.Context, step *reconcile.Step, p *project.Project, site *pages.Site, u pages.Update, edit editFunc) error {
	u.Now, u.Sign = p.Now(), p.SignFeed
	u.Edit = func(f *feed.Feed) (reconcile.Finding, error) {
		finding := reconcile.Presence("feed", u.Message, true)
		if err := checkExists(p, f); err != nil {
			return finding, err
		}
		changed, err := edit(p, f)
		if changed {
			finding.State = reconcile.Stale
		}
		return finding, err
	}
	findings, err := step.Apply(ctx, func(ctx context.Context, _ *reconcile.Step) (reconcile.Plan, error) { return site.Plan(ctx, u) })
	if len(reconcile.Pending(findings)) > 0 {
		step.Did("%s", site.Place())
	}
	if err != nil || p.Trusted.Pages.None {
		return err
	}
	return pagesbranch.Builder{Site: site, GitHub: p.GitHub.API}.Request(ctx, step)
}

// checkExists accepts a feed that was deleted, if the project's records or withdrawal notices have brought it back.
func checkExists(p *project.Project, f *feed.Feed) error {
	for _, channel := range f.Channels {
		if len(channel.Releases) > 0 {
			return nil
		}
	}
	if f.Sequence > 0 {
		return nil
	}
	return noFeed(p)
}

func noFeed(p *project.Project) error {
	return fault.Refused("%s has no feed yet\nThe first release makes it.", p.Repository)
}

func readFeed(ctx context.Context, policy retry.Policy, p *project.Project) (*feed.Feed, error) {
	return retry.Value(ctx, policy, func() (*feed.Feed, error) { return p.Site.Feed(ctx) })
}

// Read returns the verified true copy of the project's feed, expired or not.
func Read(ctx context.Context, clients project.Clients, source project.Source) (*feed.Feed, error) {
	quiet := reconcile.NewRunner(func(reconcile.Event) {}, clients.Retry)
	f, err := reconcile.Value(ctx, quiet, "feed", func(ctx context.Context, step *reconcile.Step) (*feed.Feed, error) {
		p, err := project.Open(ctx, step, clients, source, "")
		if err != nil {
			return nil, err
		}
		defer p.Close()
		f, err := readFeed(ctx, clients.Retry, p)
		if err == nil && f.Sequence == 0 {
			return nil, noFeed(p)
		}
		return f, err
	})
	return f, reconcile.Cause(err)
}

// Require says whether upgrades must pass through the request's tag.
func Require(ctx context.Context, clients project.Clients, req Request, required bool) (*Result, error) {
	return editing(fmt.Sprintf("Set required of %s to %t", req.Tag, required), func(p *project.Project, f *feed.Feed) (bool, error) {
		find := installable
		if !required {
			find = described
		}
		entry, err := find(p, f, req.Tag)
		if err != nil || entry.Required == required {
			return false, err
		}
		entry.Required = required
		return true, nil
	}).run(ctx, clients, req)
}

// Rollout sets the percentage of clusters that should take the request's tag.
func Rollout(ctx context.Context, clients project.Clients, req Request, percent int) (*Result, error) {
	return editing(fmt.Sprintf("Roll %s out to %d%%", req.Tag, percent), func(p *project.Project, f *feed.Feed) (bool, error) {
		entry, err := installable(p, f, req.Tag)
		if err != nil || *cmp.Or(entry.Rollout, new(100)) == percent {
			return false, err
		}
		entry.Rollout = &percent
		return true, nil
	}).run(ctx, clients, req)
}

// locate finds a release in the feed, whatever has become of its channel in the configuration.
func locate(p *project.Project, f *feed.Feed, name string) (version.Tag, error) {
	channel := pages.ChannelOf(f, name)
	if channel == "" {
		if _, err := p.Scheme.Parse(name); err != nil {
			return version.Tag{}, fault.Refused("%w", err)
		}
		return version.Tag{}, fault.Refused("the feed has no release %s\n`slipway feed show` lists them. "+
			"A release that stopped halfway is finished by running it again, or ended by `slipway abandon`.", name)
	}
	if entry := f.Channels[channel].Find(name); entry != nil {
		return version.Tag{Name: name, Channel: channel, Version: entry.Version}, nil
	}
	older := f.Channels[channel].Older
	id := older[slices.IndexFunc(older, func(id feed.ID) bool { return id.Tag == name })]
	return version.Tag{Name: name, Channel: channel, Version: id.Version}, nil
}

// described finds a release's entry in the feed.
func described(p *project.Project, f *feed.Feed, name string) (*feed.Release, error) {
	tagged, err := locate(p, f, name)
	if err != nil {
		return nil, err
	}
	if entry := f.Channels[tagged.Channel].Find(name); entry != nil {
		return entry, nil
	}
	return nil, fault.Refused("the feed does not describe %s, which is older than it or was pruned\nName a later release.", name)
}

func installable(p *project.Project, f *feed.Feed, name string) (*feed.Release, error) {
	entry, err := described(p, f, name)
	if err == nil && entry.Withdrawn != nil {
		return nil, fault.Refused("%s is withdrawn\nName a release that can be installed.", name)
	}
	return entry, err
}
