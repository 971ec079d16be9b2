package release

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A Steered is the feed after a person's change to it.
type Steered struct {
	// Changed says whether this run wrote anything.
	Changed bool       `json:"changed"`
	Feed    *feed.Feed `json:"feed"`
	// Findings holds the state of the pointers and the website after a withdrawal.
	Findings []flow.Finding `json:"findings,omitempty"`
}

// A change edits the feed, and reports whether it had anything to do.
type change func(r *run, f *feed.Feed) (changed bool, err error)

// steer makes a change with the default branch's configuration. Like a release
// it can be run again: what is done already gets no write.
func steer(ctx context.Context, w World, req Request, message string, edit change, then func(*run, context.Context) ([]flow.Finding, error)) (*Steered, error) {
	r, err := newRun(w, req)
	if err != nil {
		return nil, err
	}
	defer r.close()
	first := flow.New(req.Observe)
	first.Do("feed", func(ctx context.Context, t *flow.Task) error {
		if err := r.policy(t).Do(ctx, func() error { return r.openFeed(ctx) }); err != nil {
			return err
		}
		return r.writePages(ctx, t, r.steering(t, message, edit))
	})
	if err := first.Run(ctx); err != nil {
		return nil, err
	}
	result := &Steered{}
	if then != nil {
		if result.Findings, err = then(r, ctx); err != nil {
			return nil, err
		}
	}
	result.Changed = r.changed.Load()
	result.Feed, err = retry.Value(ctx, r.Retry, func() (*feed.Feed, error) { return r.site.Feed(ctx) })
	return result, err
}

func (r *run) openFeed(ctx context.Context) error {
	if err := r.openTrust(ctx); err != nil {
		return err
	}
	if err := r.openKeys(ctx); err != nil {
		return err
	}
	return r.openCommit(ctx, r.defaultBranch(), r.refs.DefaultBranch)
}

func (r *run) steering(t *flow.Task, message string, edit change) pages.Update {
	return pages.Update{
		Message: message, Now: r.Now(), Sign: r.signFeed,
		Archive: func(ctx context.Context, tag string, pkg feed.Package) (string, error) {
			return r.chartArchive(ctx, t, tag, pkg)
		},
		Edit: func(f *feed.Feed) (flow.Finding, error) {
			finding := flow.Presence("feed", message, true)
			if f.Sequence == 0 {
				return finding, r.noFeed()
			}
			changed, err := edit(r, f)
			if changed {
				finding.State = flow.Stale
			}
			return finding, err
		},
	}
}

func (r *run) noFeed() error {
	return fault.Refused("%s has no feed yet\nThe first release makes it.", r.Repository)
}

// ReadFeed returns the verified true copy of the project's feed, expired or not.
func ReadFeed(ctx context.Context, w World, req Request) (*feed.Feed, error) {
	r, err := newRun(w, req)
	if err != nil {
		return nil, err
	}
	defer r.close()
	return retry.Value(ctx, r.Retry, func() (*feed.Feed, error) {
		if err := r.openFeed(ctx); err != nil {
			return nil, err
		}
		f, err := r.site.Feed(ctx)
		if err == nil && f.Sequence == 0 {
			return nil, r.noFeed()
		}
		return f, err
	})
}

// Renew signs the feed again, unless today's key did so within the last
// hundredth of its validity. It also repairs the pages branch.
func Renew(ctx context.Context, w World, req Request) (*Steered, error) {
	return steer(ctx, w, req, "Renew the feed", func(r *run, f *feed.Feed) (bool, error) {
		key, err := r.Key(r.cfg.Feed.Keys[0])
		if err != nil {
			return false, err
		}
		validFor := time.Duration(r.cfg.Feed.ValidFor)
		age := r.Now().Add(validFor).Sub(f.Expires).Abs()
		return age > validFor/100 || !envelope.SameKey(f.Keys()[0], key.Public()), nil
	}, nil)
}

// Require says whether upgrades must pass through the request's tag.
func Require(ctx context.Context, w World, req Request, required bool) (*Steered, error) {
	return steer(ctx, w, req, fmt.Sprintf("Set required of %s to %t", req.Tag, required), func(r *run, f *feed.Feed) (bool, error) {
		find := r.installable
		if !required {
			find = r.described
		}
		release, err := find(f, r.Tag)
		if err != nil || release.Required == required {
			return false, err
		}
		release.Required = required
		return true, nil
	}, nil)
}

// Rollout sets the percentage of clusters that should take the request's tag.
func Rollout(ctx context.Context, w World, req Request, percent int) (*Steered, error) {
	return steer(ctx, w, req, fmt.Sprintf("Roll %s out to %d%%", req.Tag, percent), func(r *run, f *feed.Feed) (bool, error) {
		release, err := r.installable(f, r.Tag)
		if err != nil || *cmp.Or(release.Rollout, new(100)) == percent {
			return false, err
		}
		release.Rollout = &percent
		return true, nil
	}, nil)
}

// described finds a release's entry in the feed.
func (r *run) described(f *feed.Feed, name string) (*feed.Release, error) {
	parsed, err := r.scheme.Parse(name)
	if err != nil {
		return nil, fault.Refused("%w", err)
	}
	switch channel := f.Channels[parsed.Channel]; {
	case channel.Find(name) != nil:
		return channel.Find(name), nil
	case channel.Has(name):
		return nil, fault.Refused("the feed does not describe %s, which is older than it or was pruned\nName a later release.", name)
	}
	return nil, fault.Refused("the feed has no release %s\n`slipway feed show` lists them. A release that stopped halfway is finished by running it again.", name)
}

func (r *run) installable(f *feed.Feed, name string) (*feed.Release, error) {
	release, err := r.described(f, name)
	if err == nil && release.Withdrawn != nil {
		return nil, fault.Refused("%s is withdrawn\nName a release that can be installed.", name)
	}
	return release, err
}
