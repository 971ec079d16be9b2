package release

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/website"
	"github.com/slipway/slipway/releaser/version"
)

// A line is the pointers that one version of a channel could hold. What they do
// hold follows from the feed alone.
type line struct {
	*run
	channel string
	version version.Version
}

// rounds bounds how often a run writes again what others keep changing.
const rounds = 5

// follow adds the steps that bring the pointers and the website up to the feed.
func (s *line) follow(g *flow.Graph, after flow.Dependency) flow.Dependency {
	last := g.Do("pointers", s.movePointers, after)
	if s.hasWebsite(s.channel) {
		last = g.Do("website", s.updateWebsite, last)
	}
	if s.waitsForLivePages() {
		last = g.Do("live site", s.awaitLivePages, last)
	}
	return last
}

// movePointers looks again after each write. A registry has no compare-and-swap,
// so a run that read an older feed may have written in between, or this run may be that one.
func (s *line) movePointers(ctx context.Context, t *flow.Task) error {
	moved := map[string]bool{}
	for range rounds {
		outcome, err := s.settle(ctx, t, s.pointers)
		if err != nil || outcome.Written() == 0 {
			if len(moved) > 0 {
				t.Did("%s moved", count(len(moved), "pointer"))
			}
			return err
		}
		for _, finding := range outcome {
			if finding.NeedsWrite() {
				moved[finding.Subject] = true
			}
		}
	}
	return fmt.Errorf("the pointers still differ from the feed after %d writes\nFind out what else moves them.", rounds)
}

// steady surveys until the pointers and the website agree with the feed, and mends them in
// between. This run has left them right, but the feed may have moved on since, or a run
// that read an older one may have written late. The other run may be over by now.
func (s *line) steady(ctx context.Context, t *flow.Task, survey func() ([]flow.Finding, error)) ([]flow.Finding, error) {
	lags := func(f flow.Finding) bool {
		return f.NeedsWrite() && (f.Surface == "pointer" || f.Surface == website.Surface)
	}
	for round := 1; ; round++ {
		findings, err := survey()
		if err != nil || round == rounds || !slices.ContainsFunc(findings, lags) {
			return findings, err
		}
		if err := s.movePointers(ctx, t); err != nil {
			return nil, err
		}
		if err := s.updateWebsite(ctx, t); err != nil {
			return nil, err
		}
	}
}

// pointers reads the feed after the pointers, so it never takes a newer run's write for damage.
func (s *line) pointers(ctx context.Context) (flow.Plan, error) {
	tags := s.floatingTags()
	var latest github.Release
	var reads errgroup.Group
	reads.SetLimit(oci.MaxTransfers)
	reads.Go(func() (err error) { latest, _, err = s.GitHub.API.Latest(ctx, s.Repository); return err })
	for i := range tags {
		reads.Go(func() (err error) { tags[i].Digest, _, err = s.Registry.Digest(ctx, tags[i].ByTag()); return err })
	}
	if err := reads.Wait(); err != nil {
		return flow.Plan{}, err
	}
	f, err := s.site.Feed(ctx)
	if err != nil {
		return flow.Plan{}, err
	}
	plan, err := s.planLatest(ctx, f.Channels[s.cfg.Channels[0].Name], latest)
	plans := []flow.Plan{plan}
	for _, tag := range tags {
		if err == nil {
			plan, err = s.planFloating(ctx, f.Channels[s.channel], tag)
			plans = append(plans, plan)
		}
	}
	return flow.Together(plans...), err
}

func (s *line) planLatest(ctx context.Context, channel *feed.Channel, latest github.Release) (flow.Plan, error) {
	if channel == nil || channel.Head == "" || !s.GitHub.API.CanSetLatest() {
		return flow.Plan{}, nil
	}
	finding := flow.Compare("pointer", "GitHub's latest", latest.Tag, channel.Head, flow.Stale)
	if finding.State == flow.OK {
		return flow.Planned(finding, nil), nil
	}
	if s.aheadOfFeed(channel, latest.Tag) {
		finding.State, finding.Detail = flow.Waiting, "is "+latest.Tag+", which is not in the feed"
		return flow.Planned(finding, nil), nil
	}
	head, found, err := s.GitHub.API.ReleaseByTag(ctx, s.Repository, channel.Head)
	if !found || head.Prerelease {
		return flow.Plan{}, err
	}
	return flow.Planned(finding, func(ctx context.Context) error {
		return s.GitHub.API.SetLatest(ctx, s.Repository, head.ID, head.Tag)
	}), nil
}

// aheadOfFeed reports whether a tag is a higher release that somebody made without the feed.
func (s *line) aheadOfFeed(channel *feed.Channel, name string) bool {
	other, otherErr := s.scheme.Parse(name)
	head, headErr := s.scheme.Parse(channel.Head)
	return otherErr == nil && headErr == nil && other.Channel == head.Channel && other.Version.Compare(head.Version) > 0 && !channel.Has(name)
}
