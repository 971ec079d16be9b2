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
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A Fetched is a verified feed, with what came with it.
type Fetched struct {
	*feed.Feed
	// Envelope is the feed as it was signed, to be passed on byte for byte.
	Envelope []byte
	// Registry is set for a feed at an oci:// address. Its list is not signed.
	Registry *airgap.Registry
}

// Feed is [Client.Fetch] for a caller that installs nothing.
func (c *Client) Feed(ctx context.Context, address string, trust feed.Trust) (*feed.Feed, error) {
	fetched, err := c.Fetch(ctx, address, trust)
	return fetched.Feed, err
}

// SignedFeed is [Client.Feed] that also returns the envelope.
func (c *Client) SignedFeed(ctx context.Context, address string, trust feed.Trust) ([]byte, *feed.Feed, error) {
	fetched, err := c.Fetch(ctx, address, trust)
	return fetched.Envelope, fetched.Feed, err
}

// Fetch returns the feed at an address, a URL or a path, if trust accepts it. A
// refusal matches both [fault.ErrRefused] and the reason that [feed.Verify] gave.
func (c *Client) Fetch(ctx context.Context, address string, trust feed.Trust) (Fetched, error) {
	u, err := c.locate(address)
	if err != nil {
		return Fetched{}, err
	}
	if len(trust.Keys) == 0 {
		return Fetched{}, fault.Invalid("there is no key to verify %s with\nName the project's cosign.pub with --key.", display(u))
	}
	contents, err := retry.Value(ctx, c.Retry, func() (airgap.Contents, error) { return c.readFeed(ctx, u) })
	return judge(u, contents, err, trust)
}

// Unverified returns the bytes at a feed's address, for a caller that verifies them itself.
func (c *Client) Unverified(ctx context.Context, address string) ([]byte, error) {
	u, err := c.locate(address)
	if err != nil {
		return nil, err
	}
	contents, err := retry.Value(ctx, c.Retry, func() (airgap.Contents, error) { return c.readFeed(ctx, u) })
	return contents.Feed, err
}

func (c *Client) readFeed(ctx context.Context, u *url.URL) (airgap.Contents, error) {
	if at, inRegistry := location(u); inRegistry {
		return airgap.Read(ctx, c.registry(u), at)
	}
	data, err := c.read(ctx, u, u, feed.MaxSize)
	return airgap.Contents{Feed: data}, err
}

// location returns the place of a feed that is in a registry.
func location(u *url.URL) (airgap.Location, bool) {
	at, err := airgap.ParseLocation(u.Host + u.Path)
	return at, err == nil && u.Scheme == "oci"
}

// ErrNotInRegistry refuses to accept the expiry of a feed that is not in a registry.
var ErrNotInRegistry = fault.Invalid("--accept-expired is for a feed at an oci:// address, which a bundle may bring late\n" +
	"Any other can be renewed: ask the project's maintainers.")

// errUnavailable matches the error for a feed of which nothing could be read.
var errUnavailable = errors.New("the feed is unavailable")

// IsUnavailable reports whether a feed's host gave no answer that could be judged: it is down, or has no feed, or wants a login.
func IsUnavailable(err error) bool {
	return errors.Is(err, errUnavailable) && !errors.Is(err, fault.ErrRefused) && !errors.Is(err, context.Canceled)
}

// judge turns the outcome of reading u into a feed, or into an error for people.
func judge(u *url.URL, contents airgap.Contents, err error, trust feed.Trust) (Fetched, error) {
	if err != nil {
		return Fetched{}, unreadable(u, err)
	}
	f, err := feed.Verify(contents.Feed, trust)
	at, inRegistry := location(u)
	switch {
	case inRegistry && errors.Is(err, feed.ErrExpired):
		return Fetched{}, fault.Refused("%s: %w\nPush a newer bundle. Or accept this feed, which may not know of a withdrawal, "+
			"with --accept-expired or an Installation's feed.acceptExpired.", display(u), err)
	case err != nil:
		return Fetched{}, fault.Refused("%s: %w\n%s", display(u), err, feedFix(err))
	case inRegistry:
		return Fetched{Feed: f, Envelope: contents.Feed, Registry: &airgap.Registry{Location: at, List: contents.List}}, nil
	}
	return Fetched{Feed: f, Envelope: contents.Feed}, nil
}

func unreadable(u *url.URL, err error) error {
	reading := hint{errUnavailable, "reading the feed at " + display(u)}
	switch {
	case errors.Is(err, oci.ErrNotFound):
		return fault.Invalid("%w: the registry has none\nCheck the address, and that `slipway bundle push` has finished. It prints the address.", reading)
	case errors.Is(err, fs.ErrPermission) && u.Scheme != "file":
		return fault.Invalid("%w: %w\nCheck the address and the login: --feed takes https://USER:PASSWORD@HOST/..., and an Installation feed.loginSecretName.", reading, err)
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission):
		return fault.Invalid("%w: %w\nCheck the address: --feed takes the URL or path of the project's feed.json.", reading, err)
	}
	return fmt.Errorf("%w: %w", reading, err)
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
