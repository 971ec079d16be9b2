package release

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/website"
	"github.com/slipway/slipway/releaser/version"
)

// A line is the pointers that one version of a channel could hold. What they do
// hold follows from the feed alone.
type line struct {
	*run
	channel string
	version version.Version
	// followed is the sequence of the feed that the pointers were last settled on.
	followed int64
}

// follow adds the steps that bring the pointers and the website up to the feed.
func (s *line) follow(g *flow.Graph, after flow.Dependency) flow.Dependency {
	last := g.Do("pointers", s.movePointers, after)
	if s.hasWebsite(s.channel) {
		last = g.Do("website", s.updateWebsite, last)
	}
	return last
}

// movePointers looks again after each write. A registry has no compare-and-swap,
// so a run that read an older feed may have written in between, or this run may be that one.
func (s *line) movePointers(ctx context.Context, t *flow.Task) error {
	const rounds = 5
	moved := map[string]bool{}
	for range rounds {
		outcome, err := s.settle(ctx, t, func(ctx context.Context) (plan flow.Plan, err error) {
			plan, s.followed, err = s.planPointers(ctx)
			return plan, err
		})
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

// A floatingTag is a name in a registry that follows the highest of some releases.
type floatingTag struct {
	record.Location // its Digest is the one that it has now
	image           config.Image
	pattern         string
}

// floatingTags lists those that this release could hold. Patterns without {channel} belong to the default channel.
func (s *line) floatingTags() []floatingTag {
	var tags []floatingTag
	for _, image := range s.cfg.Images {
		for _, pattern := range image.Floating {
			if s.channel != s.cfg.Channels[0].Name && !strings.Contains(pattern, "{channel}") {
				continue
			}
			for _, repository := range image.Repositories {
				tags = append(tags, floatingTag{record.Location{Repository: repository, Tag: s.spell(pattern, s.version)}, image, pattern})
			}
		}
	}
	return tags
}

func (s *line) spell(pattern string, v version.Version) string {
	return config.ExpandFloating(pattern, s.channel, v.Major(), v.Minor())
}

// planFloating leaves a tag alone if no final release fits it or the feed lacks
// that release's image, unless it would be left on a withdrawn release.
func (s *line) planFloating(ctx context.Context, channel *feed.Channel, tag floatingTag) (flow.Plan, error) {
	holder, found := channel.Highest(func(v version.Version) bool { return v.Prerelease() == "" && s.spell(tag.pattern, v) == tag.Tag })
	digest := tag.digestIn(channel.Find(holder.Tag))
	if digest == "" {
		if channel == nil || tag.Digest == "" || !slices.ContainsFunc(channel.Releases, func(r feed.Release) bool { return r.Withdrawn != nil && tag.digestIn(&r) == tag.Digest }) {
			return flow.Plan{}, nil
		}
		if found { // a release from before the feed, whose image is known by its version tag alone
			name, err := s.imageTag(tag.image, version.Tag{Name: holder.Tag, Channel: s.channel, Version: holder.Version})
			if err == nil {
				digest, _, err = s.Registry.Digest(ctx, tag.Repository+":"+name)
			}
			if err != nil {
				return flow.Plan{}, err
			}
		}
	}
	finding := flow.Compare("pointer", tag.ByTag(), tag.Digest, digest, flow.Stale)
	switch {
	case digest == "":
		finding.State, finding.Detail = flow.Waiting, "stays on a withdrawn release until another one fits it"
	case finding.State == flow.OK:
		finding.Detail = holder.Tag
	}
	return flow.Planned(finding, func(ctx context.Context) error { return s.Registry.Tag(ctx, tag.Repository, digest, tag.Tag) }), nil
}

func (tag floatingTag) digestIn(release *feed.Release) string {
	if release != nil {
		for _, image := range release.Images {
			if image.Name == tag.image.Name && slices.Contains(image.Locations, tag.Repository) {
				return image.Digest
			}
		}
	}
	return ""
}

func (s *line) pointers(ctx context.Context) (flow.Plan, error) {
	plan, _, err := s.planPointers(ctx)
	return plan, err
}

// planPointers reads the feed after the pointers, so it never takes a newer
// run's write for damage. It also returns that feed's sequence.
func (s *line) planPointers(ctx context.Context) (flow.Plan, int64, error) {
	tags := s.floatingTags()
	var latest github.Release
	var reads errgroup.Group
	reads.SetLimit(oci.MaxTransfers)
	reads.Go(func() (err error) { latest, _, err = s.GitHub.API.Latest(ctx, s.Repository); return err })
	for i := range tags {
		reads.Go(func() (err error) { tags[i].Digest, _, err = s.Registry.Digest(ctx, tags[i].ByTag()); return err })
	}
	if err := reads.Wait(); err != nil {
		return flow.Plan{}, 0, err
	}
	f, err := s.site.Feed(ctx)
	if err != nil {
		return flow.Plan{}, 0, err
	}
	plan, err := s.planLatest(ctx, f.Channels[s.cfg.Channels[0].Name], latest)
	plans := []flow.Plan{plan}
	for _, tag := range tags {
		if err == nil {
			plan, err = s.planFloating(ctx, f.Channels[s.channel], tag)
			plans = append(plans, plan)
		}
	}
	return flow.Together(plans...), f.Sequence, err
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

func (r *run) hasWebsite(channel string) bool {
	return r.cfg.Website != nil && r.Website.API != nil && slices.ContainsFunc(r.cfg.Website.Edits, func(e config.Edit) bool { return e.Channel == channel })
}

func (r *run) website(channel string) *website.Site {
	return &website.Site{Config: r.cfg, Scheme: r.scheme, Channel: channel, Scratch: r.scratch,
		Remote: r.Website.Remote(r.cfg.Website.GitHub), GitHub: r.Website.API, Now: r.Now}
}

func (s *line) websiteVersion(ctx context.Context) (flow.Plan, error) {
	if !s.hasWebsite(s.channel) {
		return flow.Plan{}, nil
	}
	f, err := s.site.Feed(ctx)
	if err != nil {
		return flow.Plan{}, err
	}
	return s.website(s.channel).Plan(ctx, f.Channels[s.channel])
}

func (s *line) updateWebsite(ctx context.Context, t *flow.Task) error {
	outcome, err := s.settle(ctx, t, s.websiteVersion)
	for _, finding := range outcome {
		switch finding.State {
		case flow.Missing:
			t.Did("opened a pull request in %s", finding.Subject)
		case flow.Stale:
			t.Did("closed %s", finding.Subject)
		default:
			t.Did("%s", finding.Detail)
		}
	}
	return err
}
