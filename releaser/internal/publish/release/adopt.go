package release

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/version"
)

// adoption remembers the tags that were published before the feed existed.
type adoption struct {
	sync.Mutex
	tags []string // nil until they are known
}

// adopt starts a feed with the project's past, so that no pointer moves back
// even if its first release with Slipway is a backport. A tag alone proves
// nothing, since its release may have failed: it counts if it has a GitHub
// release or an image, or if version.json or the Helm index names it.
func (r *run) adopt(ctx context.Context, served []string) (*feed.Feed, error) {
	r.adoption.Lock()
	defer r.adoption.Unlock()
	known := r.scheme.Tags(r.refs.Names(git.TagPrefix))
	if r.adoption.tags == nil {
		released, err := r.releasedTags(ctx, known)
		if err != nil {
			return nil, err
		}
		r.adoption.tags = released
	}
	published := map[string]bool{}
	for _, name := range slices.Concat(r.adoption.tags, served) {
		published[name] = true
	}
	unpublished := func(t version.Tag) bool { return !published[t.Name] && !published[t.Version.String()] }
	return FeedOfTags(r.cfg, slices.DeleteFunc(known, unpublished)), nil
}

// FeedOfTags returns a new feed that takes the tags as released before it.
func FeedOfTags(cfg *config.Config, tags []version.Tag) *feed.Feed {
	older := map[string][]feed.ID{}
	for _, t := range tags {
		older[t.Channel] = append(older[t.Channel], feed.ID{Tag: t.Name, Version: t.Version})
	}
	f := feed.New(cfg.Project, cfg.Channels[0].Name)
	for channel, ids := range older {
		f.AddOlder(channel, ids...)
	}
	return f
}

func (r *run) releasedTags(ctx context.Context, known []version.Tag) ([]string, error) {
	tags, described := []string{}, map[string]bool{}
	for release, err := range r.GitHub.API.Releases(ctx, r.Repository) {
		if err != nil {
			return nil, err
		}
		described[release.Tag] = true
		// A final version that is marked as a pre-release was held back by a person.
		if t, err := r.scheme.Parse(release.Tag); err == nil && !release.Draft &&
			(!release.Prerelease || t.Version.Prerelease() != "" || t.Channel != r.cfg.Channels[0].Name) {
			tags = append(tags, release.Tag)
		}
	}
	if len(r.cfg.Images) == 0 {
		return tags, nil
	}
	image := r.cfg.Images[0]
	pushed, err := r.Registry.Tags(ctx, image.Repositories[0])
	for _, t := range known {
		// A sealed tag's image may be all that a broken run has published.
		sealed := r.refs.ByName[record.RefPrefix+t.Name].ID != ""
		if name, _ := r.imageTag(image, t); !described[t.Name] && !sealed && slices.Contains(pushed, name) {
			tags = append(tags, t.Name)
		}
	}
	return tags, err
}

// imageTag returns the version tag that an image of another release would have.
func (r *run) imageTag(image config.Image, of version.Tag) (string, error) {
	return Vars(r.cfg, of, string(r.refs.Tag(of.Name).Peeled), time.Time{}).Expand(image.Tag)
}
