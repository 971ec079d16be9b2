package release

import (
	"context"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/version"
)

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
		if found {
			var err error
			if digest, err = s.digestOf(ctx, tag, version.Tag{Name: holder.Tag, Channel: s.channel, Version: holder.Version}); err != nil {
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
	case finding.State == flow.Stale:
		if ahead, err := s.heldFromOutside(ctx, channel, tag, holder.Version); err != nil {
			return flow.Plan{}, err
		} else if ahead != "" {
			finding.State, finding.Detail = flow.Waiting, "is "+ahead+", which is not in the feed"
		}
	}
	return flow.Planned(finding, func(ctx context.Context) error { return s.Registry.Tag(ctx, tag.Repository, digest, tag.Tag) }), nil
}

// heldFromOutside returns the release above holder, if there is one, that
// somebody published without the feed and that the floating tag is on.
func (s *line) heldFromOutside(ctx context.Context, channel *feed.Channel, tag floatingTag, holder version.Version) (string, error) {
	for _, other := range s.scheme.Tags(s.refs.Names(git.TagPrefix)) {
		if other.Channel == s.channel && other.Version.Compare(holder) > 0 && !channel.Has(other.Name) {
			if digest, err := s.digestOf(ctx, tag, other); err != nil || digest == tag.Digest {
				return other.Name, err
			}
		}
	}
	return "", nil
}

// digestOf finds the image of a release that the feed does not describe, by its version tag.
func (s *line) digestOf(ctx context.Context, tag floatingTag, of version.Tag) (string, error) {
	name, err := s.imageTag(tag.image, of)
	if err != nil {
		return "", err
	}
	digest, _, err := s.Registry.Digest(ctx, tag.Repository+":"+name)
	return digest, err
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
