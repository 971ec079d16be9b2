package source

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/httpx"
)

const (
	// maxCachedCharts bounds the bytes of the archives that a Cache holds.
	maxCachedCharts = 64 << 20
	// fetchTimeout bounds a request that many readers may be waiting for.
	fetchTimeout = time.Minute
	// firstRetry and lastRetry bound the wait after a failed request, which doubles.
	firstRetry, lastRetry = 5 * time.Second, 10 * time.Minute
)

// A Cache lets any number of readers share one request for a feed in each
// interval, and one download of each chart. It holds bytes and no verdicts:
// every reader verifies a feed with its own keys. Only Now must be set.
type Cache struct {
	Now func() time.Time

	mu        sync.Mutex
	feeds     map[feedKey]*cachedFeed
	charts    []cachedChart // the most recently used last
	downloads singleflight.Group
}

type feedKey struct{ address, route string }

type cachedFeed struct {
	forgetAt time.Time // guarded by Cache.mu

	mu        sync.Mutex
	contents  airgap.Contents
	etag      string
	err       error
	failures  int
	asked     time.Time
	jitter    float64
	refreshed string // the last Reader.Refresh
	missed    int64  // the highest sequence that a copy fell short of
}

type cachedChart struct {
	digest  string
	archive []byte
}

// A Reader is one user of a [Cache].
type Reader struct {
	Cache  *Cache
	Client *Client
	// Route tells apart clients that may get different answers from one address, as by their logins or the CAs that they trust.
	Route string
	// Interval is the age, give or take a tenth, at which a feed is asked for again.
	Interval time.Duration
	// Refresh, if set, names a request to ask for the feed at once. Readers with the same name share it.
	Refresh string
	// Sequence is the lowest that is accepted, whatever the trust says.
	Sequence int64
}

// Fetch is [Client.Fetch] for a URL. A failure is shared too, but for a shorter time.
func (r Reader) Fetch(ctx context.Context, address string, trust feed.Trust) (Fetched, error) {
	u, err := r.Client.locate(address)
	if err != nil {
		return Fetched{}, err
	}
	trust.Sequence = max(trust.Sequence, r.Sequence)
	contents, err := r.read(ctx, address, u, 0)
	f, err := judge(u, contents, err, trust)
	// The command line may have seen a newer feed since the copy was made, and that is no replay.
	if errors.Is(err, feed.ErrStale) {
		contents, err = r.read(ctx, address, u, trust.Sequence)
		return judge(u, contents, err, trust)
	}
	return f, err
}

// read asks the server if that is due, or if it has not yet been asked for the sake of a sequence as high as missed.
func (r Reader) read(ctx context.Context, address string, u *url.URL, missed int64) (airgap.Contents, error) {
	entry := r.entry(address)
	entry.mu.Lock()
	defer entry.mu.Unlock()
	if now := r.Cache.Now(); !now.Before(entry.due(r.Interval)) || r.Refresh != "" && r.Refresh != entry.refreshed || missed > entry.missed {
		entry.refreshed, entry.missed = cmp.Or(r.Refresh, entry.refreshed), max(missed, entry.missed)
		entry.refresh(ctx, r.Client, u, now)
	}
	return entry.contents, entry.err
}

// Due returns the time from which [Reader.Fetch] asks the server again.
func (r Reader) Due(address string) time.Time {
	entry := r.entry(address)
	entry.mu.Lock()
	defer entry.mu.Unlock()
	return entry.due(r.Interval)
}

func (r Reader) entry(address string) *cachedFeed {
	c, key := r.Cache, feedKey{address, r.Route}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.Now()
	if c.feeds[key] == nil {
		if c.feeds == nil {
			c.feeds = map[feedKey]*cachedFeed{}
		}
		maps.DeleteFunc(c.feeds, func(_ feedKey, f *cachedFeed) bool { return now.After(f.forgetAt) })
		c.feeds[key] = &cachedFeed{}
	}
	c.feeds[key].forgetAt = now.Add(2*r.Interval + time.Hour)
	return c.feeds[key]
}

func (f *cachedFeed) due(interval time.Duration) time.Time {
	if f.failures > 0 {
		interval = min(interval, firstRetry<<min(f.failures-1, 10), lastRetry)
	}
	return f.asked.Add(time.Duration(float64(interval) * f.jitter))
}

func (f *cachedFeed) refresh(ctx context.Context, client *Client, u *url.URL, now time.Time) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	f.asked, f.jitter = now, 0.9+0.2*rand.Float64()
	if f.err = f.fetch(ctx, client, u); f.err != nil {
		f.failures++
	} else {
		f.failures = 0
	}
}

func (f *cachedFeed) fetch(ctx context.Context, client *Client, u *url.URL) error {
	if _, inRegistry := location(u); inRegistry {
		contents, err := client.readFeed(ctx, u)
		if err == nil {
			f.contents = contents
		}
		return err
	}
	response, err := client.get(ctx, u, u, f.etag)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotModified {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, feed.MaxSize+1))
	if err == nil {
		f.contents.Feed, f.etag = data, response.Header.Get("ETag")
	}
	return httpx.Classify(err)
}

// Chart is [Client.Chart]. The caller must not change the archive.
// Only the client's own mirrors count: an operator goes by its spec, and not by what a command has left in the cluster.
func (r Reader) Chart(ctx context.Context, feedAddress string, pkg feed.Package, _ ...Mirror) ([]byte, error) {
	archive, err, _ := r.Cache.downloads.Do(pkg.Digest+r.Route, func() (any, error) {
		if archive := r.Cache.useChart(pkg.Digest, nil); archive != nil {
			return archive, nil
		}
		archive, err := r.Client.Chart(ctx, feedAddress, pkg)
		if err != nil {
			return nil, err
		}
		return r.Cache.useChart(pkg.Digest, archive), nil
	})
	if err != nil {
		return nil, err
	}
	return archive.([]byte), nil
}

// useChart returns the archive with this digest, which is fresh if the cache has none, and makes room for it.
func (c *Cache) useChart(digest string, fresh []byte) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	used := cachedChart{digest, fresh}
	if i := slices.IndexFunc(c.charts, func(have cachedChart) bool { return have.digest == digest }); i >= 0 {
		used = c.charts[i]
		c.charts = slices.Delete(c.charts, i, i+1)
	}
	if used.archive == nil {
		return nil
	}
	c.charts = append(c.charts, used)
	size := 0
	for i, have := range slices.Backward(c.charts) {
		if size += len(have.archive); size > maxCachedCharts {
			c.charts = slices.Delete(c.charts, 0, i+1)
			break
		}
	}
	return used.archive
}
