package release

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/marker"
	"github.com/slipway/slipway/releaser/internal/publish/website"
	"github.com/slipway/slipway/releaser/internal/retry"
)

func (r *run) hasWebsite(channel string) bool {
	return r.Website.API != nil && (r.cfg.Website.Proposes(channel) || r.cfg.Website.Dispatches(channel))
}

func (r *run) markers() marker.Store { return marker.Store{Scratch: r.scratch, Remote: r.origin()} }

func (r *run) website(channel string, as Forge) *website.Site {
	return &website.Site{Config: r.trusted, Scheme: r.scheme, Channel: channel, Scratch: r.scratch,
		Remote: as.Remote, GitHub: as.API, Markers: r.markers(), Now: r.Now, Did: func(string) {},
		Releases: func(ctx context.Context) (*feed.Channel, error) {
			f, err := r.site.Feed(ctx)
			if err != nil {
				return nil, err
			}
			return f.Channels[channel], nil
		}}
}

// openWebsite is called for each look, since an App's token does not last as long as a run may.
func (r *run) openWebsite(ctx context.Context, channel string) (*website.Site, error) {
	site := r.cfg.Website
	if site.App == "" || r.WebsiteApp == nil {
		return r.website(channel, r.Website), nil
	}
	as, err := r.WebsiteApp(ctx, github.Grant{App: site.App, Repository: site.GitHub, PullRequests: len(site.Edits) > 0})
	return r.website(channel, as), err
}

func (r *run) checkWebsite(ctx context.Context, channel string) error {
	if !r.hasWebsite(channel) {
		return nil
	}
	site, err := r.openWebsite(ctx, channel)
	if err != nil {
		return err
	}
	return site.Check(ctx)
}

func (s *line) planWebsite(ctx context.Context, did func(string)) (flow.Plan, error) {
	if !s.hasWebsite(s.channel) {
		return flow.Plan{}, nil
	}
	site, err := s.openWebsite(ctx, s.channel)
	if err != nil {
		return flow.Plan{}, err
	}
	site.Did = did
	return site.Plan(ctx)
}

func (s *line) websiteVersion(ctx context.Context) (flow.Plan, error) {
	return s.planWebsite(ctx, func(string) {})
}

// websiteState is for reading alone: an edit that no longer applies must not hide the other surfaces.
func (s *line) websiteState(ctx context.Context) (flow.Plan, error) {
	plan, err := s.websiteVersion(ctx)
	if errors.Is(err, fault.ErrInvalid) {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return flow.Planned(flow.Finding{Surface: website.Surface, Subject: s.cfg.Website.GitHub, State: flow.Waiting, Detail: cause}, nil), nil
	}
	return plan, err
}

func (s *line) updateWebsite(ctx context.Context, t *flow.Task) error {
	outcome, err := s.settle(ctx, t, func(ctx context.Context) (flow.Plan, error) {
		return s.planWebsite(ctx, func(text string) { t.Did("%s", text) })
	})
	for _, finding := range outcome {
		if finding.State == flow.Waiting {
			t.Did("%s", finding.Detail)
		}
	}
	return err
}

func (s *line) livePages(ctx context.Context) (flow.Plan, error) {
	if s.Live == nil {
		return flow.Plan{}, nil
	}
	findings, err := s.website(s.channel, Forge{}).Live(ctx, s.Live)
	return flow.Plan{Findings: findings}, err
}

func (s *line) waitsForLivePages() bool {
	return s.Live != nil && len(s.cfg.Website.LiveOn(s.channel)) > 0 && s.cfg.Website.Wait > 0
}

// awaitLivePages gives a deployment its time. It judges nothing: the read-back
// reports what is served. A run that wrote nothing has started no deployment.
func (s *line) awaitLivePages(ctx context.Context, t *flow.Task) error {
	if !s.changed.Load() {
		return nil
	}
	wait := time.Duration(s.cfg.Website.Wait)
	waiting, stop := context.WithTimeout(ctx, wait)
	defer stop()
	poll := s.policy(t)
	poll.Tries, poll.First, poll.Longest = math.MaxInt, 2*time.Second, 30*time.Second
	err := poll.Do(waiting, func() error {
		plan, err := s.livePages(waiting)
		if i := slices.IndexFunc(plan.Findings, func(f flow.Finding) bool { return f.State != flow.OK }); i >= 0 {
			return retry.Transient(fmt.Errorf("%s: %s", plan.Findings[i].Subject, plan.Findings[i].Detail))
		}
		return err
	})
	switch {
	case err == nil:
		t.Did("the head is served")
	case ctx.Err() == nil && waiting.Err() != nil:
		t.Warnf("the website does not serve the head after %s", wait)
		t.Did("still waiting")
		return nil
	}
	return err
}
