package downstream

import (
	"context"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/version"
)

// ChannelOf returns the channel whose settings a release takes, which is the one
// that its tag has today, and a function that reads the release's channel from the feed.
func ChannelOf(tagged version.Tag, scheme *version.Scheme, read func(context.Context) (*feed.Feed, error)) (string, func(context.Context) (*feed.Channel, error)) {
	name := tagged.Channel
	if today, err := scheme.Parse(tagged.Name); err == nil {
		name = today.Channel
	}
	return name, func(ctx context.Context) (*feed.Channel, error) {
		f, err := read(ctx)
		if err != nil {
			return nil, err
		}
		return f.Channels[tagged.Channel], nil
	}
}

// Head returns the zero ID if the channel has no head.
func Head(channel *feed.Channel) feed.ID {
	head, _ := channel.Highest(func(v version.Version) bool { return v.Prerelease() == "" })
	return head
}

// WithdrawnNamed returns the withdrawn release whose tag or version is text, or "".
func WithdrawnNamed(channel *feed.Channel, text string) string {
	if channel == nil {
		return ""
	}
	for _, release := range channel.Releases {
		if release.Withdrawn != nil && (release.Tag == text || release.Version.String() == text) {
			return release.Tag
		}
	}
	return ""
}

// StuckOn says that a withdrawn release is named where there is none to fall back to.
func StuckOn(tag string) string {
	return "still names the withdrawn " + tag + ", and the channel has no other release"
}
