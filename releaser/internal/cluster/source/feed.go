package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// Feed returns the feed at an address, a URL or a path, if trust accepts it. A
// refusal matches both [fault.ErrRefused] and the reason that [feed.Verify] gave.
func (c *Client) Feed(ctx context.Context, address string, trust feed.Trust) (*feed.Feed, error) {
	c.init()
	u, err := parse(address)
	if err != nil {
		return nil, err
	}
	if len(trust.Keys) == 0 {
		return nil, fault.Invalid("there is no key to verify %s with\nName the project's cosign.pub with --key.", display(u))
	}
	data, err := retry.Value(ctx, c.Retry, func() ([]byte, error) { return c.read(ctx, u, feed.MaxSize) })
	return judge(u, data, err, trust)
}

// judge turns the outcome of reading u into a feed, or into an error for people.
func judge(u *url.URL, data []byte, err error, trust feed.Trust) (*feed.Feed, error) {
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission):
		return nil, fault.Invalid("reading the feed at %s: %w\nCheck the address: --feed takes the URL or path of the project's feed.json.", display(u), err)
	case err != nil:
		return nil, fmt.Errorf("reading the feed at %s: %w", display(u), err)
	}
	f, err := feed.Verify(data, trust)
	if err != nil {
		return nil, fault.Refused("%s: %w\n%s", display(u), err, feedFix(err))
	}
	return f, nil
}

func feedFix(err error) string {
	switch {
	case errors.Is(err, feed.ErrUntrusted):
		return "Check that --key is the project's cosign.pub. If it is, the feed was altered: tell the project's maintainers."
	case errors.Is(err, feed.ErrExpired):
		return "Check this machine's clock, then ask the project's maintainers to run `slipway feed renew`. The installed version can still be named with --version."
	case errors.Is(err, feed.ErrStale):
		return "A cache or a mirror is behind, or an old feed is being replayed. Try again later, or bring the mirror up to date."
	case errors.Is(err, feed.ErrProject):
		return "Name the feed of the product that is installed."
	case errors.Is(err, feed.ErrUnsupported):
		return "Upgrade Slipway."
	}
	return "Check that the address is that of the project's feed.json, and that no proxy or login page answers in its place."
}

// Path is [feed.Channel.Path] on the named channel, by default the feed's own
// default, with errors for people. They still match the reasons of package feed.
func Path(f *feed.Feed, channel string, m feed.Move) ([]feed.Release, error) {
	channel = cmp.Or(channel, f.DefaultChannel)
	c := f.Channels[channel]
	if c == nil {
		return nil, fault.Invalid("%w: %s has no channel %q\nChoose one of these with --channel: %s.",
			feed.ErrNoRelease, f.Project, channel, strings.Join(slices.Sorted(maps.Keys(f.Channels)), ", "))
	}
	path, err := c.Path(m)
	switch {
	case err == nil:
		return path, nil
	case errors.Is(err, feed.ErrNoRelease) && m.To != "":
		return nil, fault.Invalid("%w\n%s", err, alternative(c, m, "Check the version, and that it is on channel "+channel+"."))
	case errors.Is(err, feed.ErrDowngrade):
		return nil, fault.Refused("%w\nCheck the feed and the channel. To undo the last upgrade, run `slipway rollback`.", err)
	case errors.Is(err, feed.ErrKubernetes):
		return nil, fault.Refused("%w\n%s", err, alternative(c, m, "Use a version of Kubernetes within that range."))
	case errors.Is(err, feed.ErrWithdrawn):
		return nil, fault.Refused("%w\n%s", err, alternative(c, m, "Choose another release."))
	}
	return nil, fault.Refused("%w\n%s", err, alternative(c, m, "Ask the project's maintainers for a release that can be installed."))
}

// alternative adds to a fix the newest final release that can be reached instead.
func alternative(c *feed.Channel, m feed.Move, fix string) string {
	for _, r := range c.Releases {
		m.To = r.Tag
		if r.Version.Prerelease() != "" {
			continue
		}
		if path, _ := c.Path(m); len(path) > 0 {
			return fmt.Sprintf("%s The newest that this cluster can take is --version %s.", fix, r.Tag)
		}
	}
	return fix
}
