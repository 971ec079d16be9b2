package versioncheck

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/textfile"
	"github.com/slipway/slipway/releaser/version"
)

// DefaultURL is where Kubernetes names its latest release.
const DefaultURL = "https://dl.k8s.io/release/stable.txt"

const (
	// olderMinors reaches back over two years of Kubernetes' releases.
	olderMinors = 7
	// askTimeout bounds one read of an endpoint or a feed, with its retries.
	askTimeout = time.Minute

	stable          = "stable"
	fixWrongAddress = "Check the address, and that no proxy or login page answers in its place."
)

// An Endpoint names the latest version: as plain text, in a version.json, or in a signed feed.
type Endpoint struct {
	URL string
	// Trust judges a signed feed. If it has keys, nothing else is accepted.
	Trust feed.Trust
	// Transport should come from [httpx.New], with the default user agent and the same PlainHTTP.
	Transport http.RoundTripper
	PlainHTTP []string
	Retry     retry.Policy
	// Keychain, if set, has the logins for feeds in registries.
	Keychain authn.Keychain
}

// feeds returns a reader of feeds that reaches them as the endpoint is reached.
func (e Endpoint) feeds() *source.Client {
	registry := &oci.Client{Transport: e.Transport, PlainHTTP: e.PlainHTTP, Keychain: e.Keychain}
	return &source.Client{Transport: e.Transport, PlainHTTP: e.PlainHTTP, Retry: e.Retry, Registry: registry}
}

// An Answer is what an endpoint says.
type Answer struct {
	// Body is the endpoint's own file, and Beside holds the others that were read, by name.
	Body   []byte
	Beside map[string][]byte
	// Feed is set if the endpoint is a signed feed.
	Feed     *feed.Feed
	Warnings []string

	address string
	heads   map[string]feed.ID // by channel; a plain version has the channel ""
	patches []feed.ID
}

// ParseURL accepts the addresses that an endpoint can have.
func ParseURL(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err == nil && airgap.IsAddress(address) {
		_, err = source.Locate(address)
		return u, err
	}
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, fault.Invalid("%q is not an endpoint's address\nGive an https URL, such as %s.", source.Display(address), DefaultURL)
	}
	return u, nil
}

// Ask reads the endpoint.
func (e Endpoint) Ask(ctx context.Context) (*Answer, error) {
	u, err := ParseURL(e.URL)
	if err != nil {
		return nil, err
	}
	a := &Answer{address: httpx.Redact(u), heads: map[string]feed.ID{}, Beside: map[string][]byte{}}
	if !airgap.IsAddress(e.URL) && httpx.CheckURL(u, e.PlainHTTP) != nil {
		return nil, fault.Invalid("%s would be reached without TLS\nUse https, or allow the host with --plain-http %s.", a.address, u.Host)
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if a.Body, err = e.get(ctx, u); err != nil {
		return nil, fmt.Errorf("the latest version is not known: %w\nCheck the address and the network. On a closed network, name a mirror's URL.", err)
	}
	if err := a.parse(e.Trust); err != nil {
		return nil, err
	}
	if latest, plain := a.heads[""]; plain && path.Base(u.Path) == stable+".txt" {
		e.askPatches(ctx, u, a, latest.Version)
	}
	return a, nil
}

func (e Endpoint) get(ctx context.Context, u *url.URL) ([]byte, error) {
	if airgap.IsAddress(e.URL) {
		return e.feeds().Unverified(ctx, e.URL)
	}
	return retry.Value(ctx, e.Retry, func() ([]byte, error) { return httpx.Get(ctx, e.Transport, u.String(), feed.MaxSize) })
}

// askPatches reads the stable-1.N.txt files beside a stable.txt. It asks for the
// same ones on every cluster: to ask for its own would give its version away.
func (e Endpoint) askPatches(ctx context.Context, base *url.URL, a *Answer, latest version.Version) {
	files := make([]struct {
		name string
		body []byte
		err  error
	}, min(olderMinors, latest.Minor()))
	var asking sync.WaitGroup
	for i := range files {
		f := &files[i]
		f.name = fmt.Sprintf("%s-%d.%d.txt", stable, latest.Major(), latest.Minor()-1-uint64(i))
		asking.Go(func() { f.body, f.err = e.get(ctx, base.JoinPath("..", f.name)) })
	}
	asking.Wait()
	var failed error
	for _, f := range files {
		text, _ := textfile.Decode(f.name, f.body)
		if id, ok := parseTag(string(bytes.TrimSpace(text))); ok {
			a.patches, a.Beside[f.name] = append(a.patches, id), f.body
		} else if !errors.Is(f.err, httpx.ErrNotFound) {
			failed = cmp.Or(failed, f.err, fmt.Errorf("%s holds no version", f.name))
		}
	}
	if failed != nil {
		a.Warnings = append(a.Warnings, "not every minor version's newest patch is known: "+textfile.FirstLine(failed.Error()))
	}
}

func (a *Answer) parse(trust feed.Trust) error {
	text, err := textfile.Decode(a.address, a.Body)
	if err != nil {
		return fmt.Errorf("%s answers with something that is not text\n%s", a.address, fixWrongAddress)
	}
	text = bytes.TrimSpace(text)
	var fields map[string]json.RawMessage
	isObject := json.Unmarshal(text, &fields) == nil
	switch signed := fields["payloadType"] != nil; {
	case bytes.HasPrefix(text, []byte("<")):
		return fmt.Errorf("%s answers with a web page, not a version\n%s", a.address, fixWrongAddress)
	case signed:
		return a.parseFeed(text, trust)
	case len(trust.Keys) > 0:
		return fault.Refused("%s is not a signed feed, though a key was given\nName the feed.json, or leave out the key.", a.address)
	case isObject:
		for channel, value := range fields {
			var tag string
			if json.Unmarshal(value, &tag) == nil && channel != "" {
				a.addHead(channel, tag)
			}
		}
	default:
		a.addHead("", string(text))
	}
	if len(a.heads) == 0 {
		return fmt.Errorf("%s answers %.60q, which names no version such as v1.34.1\n%s", a.address, httpx.Excerpt(string(text)), fixWrongAddress)
	}
	return nil
}

func (a *Answer) addHead(channel, tag string) {
	if id, ok := parseTag(tag); ok {
		a.heads[channel], a.patches = id, append(a.patches, id)
	}
}

func (a *Answer) parseFeed(data []byte, trust feed.Trust) (err error) {
	if len(trust.Keys) == 0 {
		return fault.Invalid("%s is a signed feed, and there is no key to verify it with\nName its public key with --key, or in a VersionCheck under publicKeys.", a.address)
	}
	if a.Feed, err = feed.Verify(data, trust); err != nil {
		return fault.Refused("%s: %w\nCheck the key and this machine's clock, and that a mirror is up to date.", a.address, err)
	}
	for name, channel := range a.Feed.Channels {
		if head, found := channel.Highest(final); found {
			a.heads[name] = head
		}
	}
	return nil
}

func final(v version.Version) bool { return v.Prerelease() == "" }

func (a *Answer) channel(asked string) string {
	switch {
	case asked != "":
		return asked
	case a.Feed != nil:
		return a.Feed.DefaultChannel
	case len(a.heads) == 1:
		return slices.Collect(maps.Keys(a.heads))[0]
	}
	return stable
}

// Latest returns a channel's version. The default channel is the feed's own, the only one, or stable.
func (a *Answer) Latest(channel string) (feed.ID, error) {
	channel = a.channel(channel)
	if head, found := a.heads[channel]; found {
		return head, nil
	}
	if _, plain := a.heads[""]; plain {
		return feed.ID{}, fault.Invalid("%s names one version, and has no channels\nLeave out the channel.", a.address)
	}
	return feed.ID{}, fault.Invalid("%s names no version for channel %q\nChoose a channel that has one: %s.",
		a.address, channel, httpx.Excerpt(cmp.Or(strings.Join(slices.Sorted(maps.Keys(a.heads)), ", "), "there is none yet")))
}

// latestPatch returns the highest final release of v's minor version, if the endpoint names one.
func (a *Answer) latestPatch(channel string, v version.Version) feed.ID {
	known := &feed.Channel{Older: a.patches}
	if a.Feed != nil {
		known = a.Feed.Channels[a.channel(channel)]
	}
	patch, _ := known.Highest(func(p version.Version) bool { return final(p) && p.Major() == v.Major() && p.Minor() == v.Minor() })
	return patch
}
