package source_test

import (
	"bytes"
	"crypto"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
)

// A host serves one file, with an entity tag, to a reader whose clock the test sets.
type host struct {
	t   *testing.T
	url string
	key crypto.Signer
	source.Reader
	clock time.Time

	content          atomic.Pointer[[]byte] // nil is 503
	whole, unchanged atomic.Int32
}

func newHost(t *testing.T) *host {
	h := &host{t: t, key: newKey(), clock: now()}
	h.Reader = source.Reader{Cache: &source.Cache{Now: func() time.Time { return h.clock }}, Client: &source.Client{}, Interval: time.Hour}
	h.publish(now())
	h.url = serve(t, func(w http.ResponseWriter, r *http.Request) {
		data := h.content.Load()
		if data == nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		etag := fmt.Sprintf(`"%x"`, sha256.Sum256(*data))
		if r.Header.Get("If-None-Match") == etag {
			h.unchanged.Add(1)
			w.WriteHeader(http.StatusNotModified)
			return
		}
		h.whole.Add(1)
		w.Header().Set("ETag", etag)
		_, _ = w.Write(*data)
	}) + "/feed.json"
	return h
}

func (h *host) publish(at time.Time) { h.content.Store(new(signed("tern", at, 1000*time.Hour, h.key))) }

func (h *host) read() (*feed.Feed, error) {
	fetched, err := h.Fetch(h.t.Context(), h.url, trusting(h.key))
	return fetched.Feed, err
}

// want reads the feed, and compares its time and the requests so far.
func (h *host) want(signedAt time.Time, whole, unchanged int32) {
	h.t.Helper()
	f, err := h.read()
	if err != nil || f.Sequence != signedAt.Unix() || h.whole.Load() != whole || h.unchanged.Load() != unchanged {
		h.t.Errorf("got %v, %v after %d and %d requests; want sequence %d after %d and %d", f, err, h.whole.Load(), h.unchanged.Load(), signedAt.Unix(), whole, unchanged)
	}
}

func TestReadersShareOneRequestButNoVerdict(t *testing.T) {
	h := newHost(t)
	var group sync.WaitGroup
	for range 50 {
		group.Go(func() { h.want(now(), 1, 0) })
	}
	group.Wait()
	if _, err := h.Fetch(t.Context(), h.url, trusting(newKey())); !errors.Is(err, feed.ErrUntrusted) {
		t.Errorf("with another key: %v", err)
	}
	h.want(now(), 1, 0)
	h.Route = "other CAs"
	h.want(now(), 2, 0)
}

func TestRequestsAreConditionalAndJittered(t *testing.T) {
	h, gaps := newHost(t), map[time.Duration]bool{}
	for i := range int32(20) {
		h.want(now(), 1, i)
		due := h.Due(h.url)
		gap := due.Sub(h.clock)
		if gaps[gap] = true; gap < 54*time.Minute || gap > 66*time.Minute {
			t.Errorf("the next request is due in %s", gap)
		}
		h.clock = due.Add(-time.Second)
		h.want(now(), 1, i)
		h.clock = due
	}
	if len(gaps) == 1 {
		t.Error("there is no jitter")
	}
	h.publish(h.clock)
	h.want(h.clock, 2, 19)
}

func TestAFailureIsTriedAgainSoonAndThenLessOften(t *testing.T) {
	h := newHost(t)
	content := h.content.Swap(nil)
	for _, seconds := range []float64{5, 10, 20, 40, 80, 160, 320, 600, 600} {
		_, err := h.read()
		if gap := h.Due(h.url).Sub(h.clock).Seconds(); err == nil || gap < seconds*0.89 || gap > seconds*1.11 {
			t.Fatalf("got %v and a wait of %.0fs, want about %.0fs", err, gap, seconds)
		}
		h.clock = h.Due(h.url)
	}
	h.content.Store(content)
	h.want(now(), 1, 0)
}

func TestARefreshAsksOnce(t *testing.T) {
	h, later := newHost(t), now().Add(time.Minute)
	h.want(now(), 1, 0)
	h.publish(later)
	h.want(now(), 1, 0)
	h.Refresh = "now, please"
	h.want(later, 2, 0)
	h.want(later, 2, 0)
}

func TestACopyThatIsBehindIsNoReplay(t *testing.T) {
	h, later := newHost(t), now().Add(time.Minute)
	h.want(now(), 1, 0)
	h.publish(later)
	h.Sequence = later.Unix()
	h.want(later, 2, 0)

	h.Sequence++
	for range 3 {
		if _, err := h.read(); !errors.Is(err, feed.ErrStale) || h.unchanged.Load() != 1 {
			t.Errorf("a real replay gives %v after %d more requests", err, h.unchanged.Load())
		}
	}
}

func TestAChartIsDownloadedOnce(t *testing.T) {
	h, archive := newHost(t), []byte("a chart")
	pkg := feed.Package{Chart: "core", Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(archive)), Locations: []string{"core.tgz"}}
	if _, err := h.Chart(t.Context(), h.url, pkg); err == nil {
		t.Error("another file has passed for the chart")
	}
	h.content.Store(&archive)
	h.whole.Store(0)
	var group sync.WaitGroup
	for range 50 {
		group.Go(func() {
			if got, err := h.Chart(t.Context(), h.url, pkg); !bytes.Equal(got, archive) || h.whole.Load() != 1 {
				t.Errorf("got %q, %v after %d requests", got, err, h.whole.Load())
			}
		})
	}
	group.Wait()
}
