package website

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/publish/target/downstream"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/version"
)

// A Target is the project's website.
type Target struct {
	// Site has all fields set but Channel, Releases, Remote, GitHub and Did.
	Site Site
	// Feed reads the feed as it is now.
	Feed func(context.Context) (*feed.Feed, error)
	// Connect reaches the website's repository. Nil leaves that out.
	Connect downstream.Connector
}

// Name implements [target.Target].
func (*Target) Name() string { return "website" }

// siteFor reads the release's channel from the feed, and takes the settings of the channel that its tag has today.
func (t *Target) siteFor(tagged version.Tag) *Site {
	site := t.Site
	site.Did = func(string) {}
	site.Channel, site.Releases = downstream.ChannelOf(tagged, site.Scheme, t.Feed)
	return &site
}

func (t *Target) covers(tagged version.Tag) bool {
	settings, channel := t.Site.Config.Website, t.siteFor(tagged).Channel
	return t.Connect != nil && (settings.Proposes(channel) || settings.Dispatches(channel))
}

func (t *Target) connect(ctx context.Context, tagged version.Tag) (site *Site, err error) {
	site = t.siteFor(tagged)
	site.GitHub, site.Remote, err = t.Connect(ctx)
	return site, err
}

// Check implements [target.Target].
func (t *Target) Check(ctx context.Context, _ *reconcile.Step, c target.Candidate) error {
	if !t.covers(c.Tag) {
		return nil
	}
	site, err := t.connect(ctx, c.Tag)
	if err != nil {
		return err
	}
	return site.Check(ctx)
}

// Plan implements [target.Target].
func (t *Target) Plan(in target.Input) target.Plan {
	if !t.covers(in.Tag) {
		return target.Plan{}
	}
	return downstream.TargetPlan(surface, t.Site.Config.Website.GitHub, func(ctx context.Context, step *reconcile.Step) (reconcile.Plan, error) {
		site, err := t.connect(ctx, in.Tag)
		if err != nil {
			return reconcile.Plan{}, err
		}
		site.Did = func(text string) { step.Did("%s", text) }
		return site.Plan(ctx)
	})
}

// A Live is the target for the pages that the website serves. Somebody else deploys them, so it only reads.
type Live struct {
	Website *Target
	// Web reads the pages. Nil leaves them out.
	Web http.RoundTripper
}

// Name implements [target.Target].
func (*Live) Name() string { return "live site" }

// Check accepts a site that is down, since it may be back by the end.
func (*Live) Check(context.Context, *reconcile.Step, target.Candidate) error { return nil }

// Plan implements [target.Target].
func (l *Live) Plan(in target.Input) target.Plan {
	site := l.Website.siteFor(in.Tag)
	if l.Web == nil || len(site.Config.Website.LiveOn(site.Channel)) == 0 {
		return target.Plan{}
	}
	plan := target.Plan{Observe: []reconcile.Planner{func(ctx context.Context, _ *reconcile.Step) (reconcile.Plan, error) {
		findings, err := site.Live(ctx, l.Web)
		return reconcile.Plan{Findings: findings}, err
	}}}
	if site.Config.Website.Wait > 0 {
		mustServe := site.Config.Website.FailAfterWait && !in.Withdrawing
		plan.Wait = func(ctx context.Context, step *reconcile.Step) error { return l.wait(ctx, step, site, mustServe) }
	}
	return plan
}

// wait gives a deployment its time, and without mustServe leaves the verdict to the read-back.
func (l *Live) wait(ctx context.Context, step *reconcile.Step, site *Site, mustServe bool) error {
	if !step.RunChanged() && !mustServe { // it has started no deployment
		return nil
	}
	limit := time.Duration(site.Config.Website.Wait)
	waiting, stop := context.WithTimeout(ctx, limit)
	defer stop()
	poll := step.Retry()
	poll.Tries, poll.First, poll.Longest = math.MaxInt, 2*time.Second, 30*time.Second
	err := poll.Do(waiting, func() error {
		findings, err := site.Live(waiting, l.Web)
		if i := slices.IndexFunc(findings, func(f reconcile.Finding) bool { return f.State != reconcile.OK }); i >= 0 {
			return retry.Transient(fmt.Errorf("%s: %s", findings[i].Subject, findings[i].Detail))
		}
		return err
	})
	switch {
	case err == nil:
		step.Did("the head is served")
	case ctx.Err() == nil && waiting.Err() != nil && mustServe:
		return fmt.Errorf("the release is public, but the website does not serve the head after %s\n"+
			"`slipway verify` names the pages that lag. Once they are deployed, run the release again.", limit)
	case ctx.Err() == nil && waiting.Err() != nil:
		step.Warnf("the website does not serve the head after %s", limit)
		step.Did("still waiting")
		return nil
	}
	return err
}
