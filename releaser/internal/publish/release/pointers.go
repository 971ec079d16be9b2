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

// movePointers looks again after each write. A registry has no compare-and-swap,
// so a run that read an older feed may have written in between, or this run may be that one.
func (s *shipment) movePointers(ctx context.Context, t *flow.Task) error {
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
	image, pattern  string
}

// floatingTags lists those that this release could hold. Patterns without {channel} belong to the default channel.
func (s *shipment) floatingTags() []floatingTag {
	var tags []floatingTag
	for _, image := range s.cfg.Images {
		for _, pattern := range image.Floating {
			if s.Channel != s.cfg.Channels[0].Name && !strings.Contains(pattern, "{channel}") {
				continue
			}
			for _, repository := range image.Repositories {
				tags = append(tags, floatingTag{record.Location{Repository: repository, Tag: s.spell(pattern, s.Record.Version)}, image.Name, pattern})
			}
		}
	}
	return tags
}

func (s *shipment) spell(pattern string, v version.Version) string {
	return config.ExpandFloating(pattern, s.Channel, v.Major(), v.Minor())
}

// holder returns the digest that a floating tag should have, or "" if it is to
// be left alone: no final release fits it, or the feed lacks that release's image.
func (s *shipment) holder(channel *feed.Channel, tag floatingTag) (id feed.ID, digest string) {
	id, _ = channel.Highest(func(v version.Version) bool { return v.Prerelease() == "" && s.spell(tag.pattern, v) == tag.Tag })
	if release := channel.Find(id.Tag); release != nil {
		for _, image := range release.Images {
			if image.Name == tag.image && slices.Contains(image.Locations, tag.Repository) {
				return id, image.Digest
			}
		}
	}
	return id, ""
}

func (s *shipment) pointers(ctx context.Context) (flow.Plan, error) {
	plan, _, err := s.planPointers(ctx)
	return plan, err
}

// planPointers reads the feed after the pointers, so it never takes a newer
// run's write for damage. It also returns that feed's sequence.
func (s *shipment) planPointers(ctx context.Context) (flow.Plan, int64, error) {
	tags := s.floatingTags()
	var latest github.Release
	var reads errgroup.Group
	reads.SetLimit(oci.MaxTransfers)
	reads.Go(func() (err error) { latest, _, err = s.GitHub.API.Latest(ctx, s.Record.Repository); return err })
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
		if id, digest := s.holder(f.Channels[s.Channel], tag); digest != "" {
			finding := flow.Compare("pointer", tag.ByTag(), tag.Digest, digest, flow.Stale)
			if finding.State == flow.OK {
				finding.Detail = id.Tag
			}
			plans = append(plans, flow.Planned(finding, func(ctx context.Context) error { return s.Registry.Tag(ctx, tag.Repository, digest, tag.Tag) }))
		}
	}
	return flow.Together(plans...), f.Sequence, err
}

func (s *shipment) planLatest(ctx context.Context, channel *feed.Channel, latest github.Release) (flow.Plan, error) {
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
	head, found, err := s.GitHub.API.ReleaseByTag(ctx, s.Record.Repository, channel.Head)
	if !found || head.Prerelease {
		return flow.Plan{}, err
	}
	return flow.Planned(finding, func(ctx context.Context) error {
		return s.GitHub.API.SetLatest(ctx, s.Record.Repository, head.ID, head.Tag)
	}), nil
}

// aheadOfFeed reports whether a tag is a higher release that somebody made without the feed.
func (s *shipment) aheadOfFeed(channel *feed.Channel, name string) bool {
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

func (s *shipment) websiteVersion(ctx context.Context) (flow.Plan, error) {
	if !s.hasWebsite(s.Channel) {
		return flow.Plan{}, nil
	}
	f, err := s.site.Feed(ctx)
	if err != nil {
		return flow.Plan{}, err
	}
	return s.website(s.Channel).Plan(ctx, f.Channels[s.Channel])
}

func (s *shipment) updateWebsite(ctx context.Context, t *flow.Task) error {
	outcome, err := s.settle(ctx, t, s.websiteVersion)
	for _, finding := range outcome {
		if finding.NeedsWrite() {
			t.Did("opened a pull request in %s", finding.Subject)
		} else {
			t.Did("%s", finding.Detail)
		}
	}
	return err
}
