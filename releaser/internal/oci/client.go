// Package oci reads from and writes to OCI registries, for the publisher and the cluster alike.
//
// Content is pushed by digest, where nobody finds it, and named later with
// [Client.Tag]. Every method asks the registry afresh: a client remembers tokens,
// where it can mount a blob from and the bytes of manifests, but never what
// exists. A failed read is an error, never an absence. Nothing is retried here;
// errors come out marked for package retry. A rate limit pauses every request to its host.
//
// Repositories, references and digests are strings, as in "ghcr.io/acme/tern",
// "ghcr.io/acme/tern:v1" or "ghcr.io/acme/tern@sha256:...", and "sha256:...".
package oci

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
)

const (
	// MaxTransfers is how many large blobs a client uploads at once. Small ones cost round
	// trips and next to no bandwidth, so only [MaxRequests] bounds those.
	MaxTransfers = 16

	smallBlob = 256 << 10
)

// credentialsAge is how long credentials are used before the keychain is asked again. A
// credential helper's can expire during a run: those for Artifact Registry last an hour.
var credentialsAge = time.Minute

// A Client talks to any number of registries. It is safe for concurrent use,
// and must not be changed or copied after its first use.
type Client struct {
	// Transport should come from [httpx.New]. The default is one with no proxy.
	Transport http.RoundTripper
	// Keychain finds credentials. With none, the client is anonymous.
	Keychain authn.Keychain
	// PlainHTTP lists the hosts besides loopback that may be reached without TLS.
	PlainHTTP []string

	once      sync.Once
	wire      *wire
	transfers chan struct{}
	exchanges chan struct{}
	shared    []remote.Option
	anonymous func() *Client
	sessions  slots[http.RoundTripper]  // by registry and scopes
	pushers   sync.Map                  // by repository, a session that may push there
	writable  sync.Map                  // by repository: the credentials have opened an upload there
	homes     slots[name.Repository]    // by registry and digest: where a blob was last seen
	taggable  slots[*remote.Descriptor] // by repository and digest

	noReferrers sync.Map // by repository: the referrers API did not answer when last asked
}

func (c *Client) init() {
	c.once.Do(func() {
		if c.wire == nil {
			c.wire = &wire{base: c.Transport, plainHTTP: c.PlainHTTP}
			if c.Transport == nil {
				c.wire.base = httpx.New(httpx.Options{PlainHTTP: c.PlainHTTP})
			}
		}
		c.transfers, c.exchanges = make(chan struct{}, MaxTransfers), make(chan struct{}, MaxRequests)
		// The wire lies below credentials, so the two can share its pings and throttles.
		c.anonymous = sync.OnceValue(func() *Client { return &Client{Transport: c.wire.base, PlainHTTP: c.PlainHTTP, wire: c.wire} })
		c.shared = options(c.wire, remote.WithAuthFromKeychain(c.keychain()))
		// These fail only on options that contradict each other.
		puller, _ := remote.NewPuller(c.shared...)
		pusher, _ := remote.NewPusher(c.shared...)
		c.shared = append(c.shared, remote.Reuse(puller), remote.Reuse(pusher))
	})
}

func (c *Client) keychain() authn.Keychain {
	return authn.RefreshingKeychain(anyHubName{cmp.Or(c.Keychain, authn.NewMultiKeychain())}, credentialsAge)
}

// Anonymous returns a client with no credentials, which sees what any user would.
func (c *Client) Anonymous() *Client {
	c.init()
	return c.anonymous()
}

// Options returns the options under which go-containerregistry, and libraries
// built on it, use this client's transport and credentials and retry nothing.
// Calls share their tokens, and skip blobs that an earlier one pushed. Parse
// names with [Client.Reference], and pass errors through [Classify].
func (c *Client) Options(ctx context.Context) []remote.Option {
	c.init()
	return append([]remote.Option{remote.WithContext(ctx)}, c.shared...)
}

func options(t http.RoundTripper, more remote.Option) []remote.Option {
	return []remote.Option{
		more,
		remote.WithTransport(t),
		remote.WithJobs(MaxTransfers),
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}),
		remote.WithRetryPredicate(func(error) bool { return false }),
		remote.WithRetryStatusCodes(),
	}
}

// session returns a transport that is signed in for action on repo, and for
// pulling from the sources. It renews its token by itself.
func (c *Client) session(ctx context.Context, repo name.Repository, action string, sources ...name.Repository) (http.RoundTripper, error) {
	c.init()
	if pusher, found := c.pushers.Load(repo.Name()); found && action == transport.PullScope {
		return pusher.(http.RoundTripper), nil // its scope includes pulling
	}
	scopes := []string{repo.Scope(action)}
	for _, source := range sources {
		scopes = append(scopes, source.Scope(transport.PullScope))
	}
	var session http.RoundTripper
	err := c.sessions.with(ctx, repo.RegistryStr()+" "+strings.Join(scopes, " "), func(kept *http.RoundTripper) (err error) {
		if *kept == nil {
			*kept, err = c.signIn(ctx, repo, scopes)
		}
		session = *kept
		return err
	})
	if err == nil && action == transport.PushScope {
		c.pushers.LoadOrStore(repo.Name(), session)
	}
	return session, err
}

func (c *Client) signIn(ctx context.Context, repo name.Repository, scopes []string) (http.RoundTripper, error) {
	auth, err := authn.Resolve(ctx, c.keychain(), repo)
	if err != nil {
		return nil, fault.Invalid("finding credentials for %s: %w\nCheck Docker's config.json and the credential helper that it names.", repo.RegistryStr(), err)
	}
	return transport.NewWithContext(ctx, repo.Registry, auth, c.wire, scopes)
}

// transfer runs work, which moves size bytes, once the limit for that size allows.
func (c *Client) transfer(ctx context.Context, size int64, work func() error) error {
	c.init()
	if size <= smallBlob {
		return holding(ctx, c.exchanges, work)
	}
	return holding(ctx, c.transfers, work)
}

func holding(ctx context.Context, semaphore chan struct{}, work func() error) error {
	select {
	case semaphore <- struct{}{}:
		defer func() { <-semaphore }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// slots keeps a value per key, and lets one caller at a time work on each.
type slots[T any] struct{ byKey sync.Map }

type slot[T any] struct {
	turn  chan struct{}
	value T
}

// used reports whether anyone has asked for the key.
func (s *slots[T]) used(key string) bool {
	_, found := s.byKey.Load(key)
	return found
}

func (s *slots[T]) with(ctx context.Context, key string, work func(*T) error) error {
	stored, _ := s.byKey.LoadOrStore(key, &slot[T]{turn: make(chan struct{}, 1)})
	one := stored.(*slot[T])
	return holding(ctx, one.turn, func() error { return work(&one.value) })
}
