package pagesbranch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A site is polled for about a quarter of an hour: a build takes minutes, and GitHub's cache keeps a file for ten.
const (
	polls        = 40
	pollInterval = 30 * time.Second
)

// A SiteCheck proves that a renewed feed reaches clusters.
type SiteCheck struct {
	Builder
	// Served reads the pages site as a cluster would.
	Served http.RoundTripper
	Now    func() time.Time
}

// A servedCopy is what a site serves in the feed's place.
type servedCopy struct {
	// problem is empty if that is the current feed.
	problem string
	// urgent says that clusters refuse it, or will before many more renewals have run.
	urgent bool
	// absent says that the site has no feed at all.
	absent bool
}

// Run reads the served feed. One that is behind is waiting, until it has used up
// a third of its validity. Then the site gets time to deploy, and if it does not, Run fails.
func (c SiteCheck) Run(ctx context.Context, step *reconcile.Step) ([]reconcile.Finding, error) {
	// Without an answer pages.url will do. The request for a build has reported the error.
	site, onPages, siteErr := c.pagesSite(ctx, c.feedBranch())
	address := cmp.Or(c.Site.Config.Pages.URL, site.URL)
	if address == "" || site.Private && address == site.URL {
		step.Did("no public address to read")
		return nil, ctx.Err()
	}
	address += "/" + pages.FeedFile
	read, err := c.reader(ctx, step, address)
	if err != nil {
		return nil, err
	}
	served := read()
	if served.problem != "" && onPages && !step.RunChanged() {
		siteErr = c.request(ctx, step, c.feedBranch(), true)
		served = read()
	}
	if deploying := onPages || !served.absent; served.urgent && deploying {
		step.Log("waiting for " + address)
		served = poll(ctx, step, read)
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case served.urgent:
		return nil, fmt.Errorf("%s %s\n%s", address, served.problem, c.fix(ctx, siteErr))
	case served.problem == "":
		step.Did("serves the current feed")
		return nil, nil
	}
	step.Did("still behind")
	return []reconcile.Finding{{Surface: "site", Subject: address, State: reconcile.Waiting, Detail: served.problem}}, nil
}

// reader returns a function that compares the feed at an address with the true copy.
func (c SiteCheck) reader(ctx context.Context, step *reconcile.Step, address string) (func() servedCopy, error) {
	current, err := retry.Value(ctx, step.Retry(), func() (*feed.Feed, error) { return c.Site.Feed(ctx) })
	if err != nil {
		return nil, err
	}
	keys, err := c.Site.Keys()
	trust := feed.Trust{Keys: keys, Project: current.Project, AllowExpired: true}
	return func() servedCopy {
		served, err := fetchFeed(ctx, c.Served, address, trust)
		if err != nil {
			problem := "gives clusters no feed: " + textfile.FirstLine(err.Error())
			return servedCopy{problem: problem, urgent: true, absent: errors.Is(err, httpx.ErrNotFound)}
		}
		return compareServed(served, current, c.Now(), time.Duration(c.Site.Config.Feed.ValidFor))
	}, err
}

func compareServed(served, current *feed.Feed, now time.Time, validFor time.Duration) servedCopy {
	left, expires := served.Expires.Sub(now), served.Expires.UTC().Format("2006-01-02 15:04 UTC")
	switch {
	case served.Sequence >= current.Sequence:
		return servedCopy{}
	case left <= 0:
		return servedCopy{problem: "is behind, and clusters have refused it since " + expires, urgent: true}
	}
	return servedCopy{problem: "is behind, and clusters will refuse it from " + expires, urgent: left < validFor/3*2}
}

func poll(ctx context.Context, step *reconcile.Step, read func() servedCopy) (served servedCopy) {
	policy := retry.Policy{Tries: polls, First: pollInterval, Longest: pollInterval, Sleep: step.Retry().Sleep}
	_ = policy.Do(ctx, func() error { // served holds the outcome
		if served = read(); served.urgent {
			return retry.Transient(errors.New(served.problem))
		}
		return nil
	})
	return served
}

// fix says what a person must do about a site that stays behind. Earlier is the error of an earlier request about it.
func (c SiteCheck) fix(ctx context.Context, earlier error) string {
	if c.Site.Config.Pages.Bucket != "" {
		return fmt.Sprintf("Have pages.url serve %s to everybody, and let its cache honour Cache-Control. "+
			"If only this machine cannot reach the site, add --skip-site.", c.Site.Place())
	}
	of := c.feedBranch()
	site, onPages, err := c.GitHub.PagesSite(ctx, of.repository, of.name)
	if err = cmp.Or(earlier, err); err != nil {
		return requestFix(err)
	}
	if !onPages {
		return fmt.Sprintf("Have GitHub Pages, or whatever serves pages.url, deploy the root of the branch %s of %s. "+
			"If only this machine cannot reach the site, add --skip-site.", of.name, of.repository)
	}
	if site.Latest.Failure != "" {
		return fmt.Sprintf("Repair the Pages build of %s, which fails: %s", of.repository, site.Latest.Failure)
	}
	if tip, err := c.tip(ctx, of); err == nil && tip != site.Latest.Commit {
		return requestFix(github.ErrNotPermitted)
	}
	return fmt.Sprintf("GitHub Pages serves %s of %s at %s. Check its deployments, and that pages.url leads there.", of.name, of.repository, site.URL)
}

func fetchFeed(ctx context.Context, web http.RoundTripper, address string, trust feed.Trust) (*feed.Feed, error) {
	data, err := httpx.Get(ctx, web, address, feed.MaxSize)
	if err != nil {
		return nil, err
	}
	return feed.Verify(data, trust)
}
