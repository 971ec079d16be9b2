package operatortest

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/airgap/airgaptest"
	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/version"
)

const feedPath = "/feed.json"

// A Project publishes charts and a signed feed, with the one channel stable, on loopback.
type Project struct {
	Name string
	// URL is the site's. A chart is at /<project>-<package>-<version>.tgz.
	URL string
	// The requests so far. Those for the feed include those that were answered with 304.
	FeedRequests, ChartRequests atomic.Int64

	t     testing.TB
	key   crypto.Signer
	feed  *feed.Feed
	files sync.Map
}

// NewProject starts a site that has no feed yet.
func NewProject(t testing.TB, name string) *Project {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	p := &Project{Name: name, t: t, key: key, feed: feed.New(name, "stable")}
	server := httptest.NewServer(http.HandlerFunc(p.serve))
	t.Cleanup(server.Close)
	p.URL = server.URL
	return p
}

func (p *Project) serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == feedPath {
		p.FeedRequests.Add(1)
	} else {
		p.ChartRequests.Add(1)
	}
	stored, _ := p.files.Load(r.URL.Path)
	data, _ := stored.([]byte)
	if data == nil {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("ETag", fmt.Sprintf("%q", digest(data)))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
}

// Feed returns what a spec needs in order to follow the project, every second.
func (p *Project) Feed() v1alpha1.Feed {
	key, err := envelope.MarshalKey(p.key.Public())
	check(p.t, err)
	return v1alpha1.Feed{URL: p.URL + feedPath, PublicKeys: []string{string(key)}, Interval: "1s"}
}

// Release publishes version v, such as 1.2.0, under the tag v1.2.0. Its default package is NewPackage("core").
func (p *Project) Release(v string, packages ...Package) {
	p.ReleaseWith(v, func(*feed.Release) {}, packages...)
}

// ReleaseWith is [Project.Release] for a release that has marks from the start.
func (p *Project) ReleaseWith(v string, mark func(*feed.Release), packages ...Package) {
	if len(packages) == 0 {
		packages = []Package{NewPackage("core")}
	}
	r := feed.Release{
		ID: feed.ID{Tag: "v" + v, Version: version.MustParse(v)}, Time: time.Now(),
		Images: []feed.Image{{Name: "proxy", Digest: digest([]byte(v)), Locations: []string{p.repository()}}},
	}
	for _, pkg := range packages {
		chart, archive := p.Name+"-"+pkg.Name, pkg.archive(p.t, p.Name, v)
		file := chart + "-" + v + ".tgz"
		p.files.Store("/"+file, archive)
		r.Packages = append(r.Packages, feed.Package{
			Name: pkg.Name, Chart: chart, ReleaseName: chart, Version: v, Needs: pkg.Needs, Optional: pkg.Optional, Digest: digest(archive), Locations: []string{file},
		})
	}
	mark(&r)
	p.feed.Add("stable", r)
	p.Publish()
}

// Mark changes the release of version v, and publishes the feed.
func (p *Project) Mark(v string, mark func(*feed.Release)) {
	mark(p.feed.Channels["stable"].Find("v" + v))
	p.Publish()
}

// Withdraw withdraws version v. The tag rollbackTo may be empty.
func (p *Project) Withdraw(v, reason, rollbackTo string) {
	p.Mark(v, func(r *feed.Release) { r.Withdrawn = &feed.Withdrawal{Reason: reason, RollbackTo: rollbackTo} })
}

// Publish serves the feed with the next sequence number.
func (p *Project) Publish() { p.Serve(p.Sign(24 * time.Hour)) }

// Sign returns the feed with the next sequence number, without serving it.
func (p *Project) Sign(validFor time.Duration) []byte {
	data, err := p.feed.Sign(time.Now(), validFor, p.key)
	check(p.t, err)
	return data
}

// Sequence is that of the feed that was signed last.
func (p *Project) Sequence() int64 { return p.feed.Sequence }

// Serve puts data in the feed's place. With nil, the feed's host answers 503.
func (p *Project) Serve(data []byte) { p.files.Store(feedPath, data) }

// Bring fills a closed network's registry with these versions, and with the feed under its next sequence number.
func (p *Project) Bring(inner *airgaptest.Registry, validFor time.Duration, versions ...string) {
	for _, v := range versions {
		for _, pkg := range p.feed.Channels["stable"].Find("v" + v).Packages {
			stored, _ := p.files.Load("/" + pkg.Locations[0])
			inner.PushChart(pkg.Chart, stored.([]byte))
		}
		inner.List["v"+v] = []airgap.Image{
			{Reference: p.Sidecar(v), Digest: digest([]byte(v))}, {Reference: "docker.io/library/app:" + v, Digest: digest([]byte("app" + v))},
		}
	}
	inner.PushFeed(p.Sign(validFor))
}

// Sidecar returns the image "proxy" of version v, as a pod names it.
func (p *Project) Sidecar(v string) string { return p.repository() + "@" + digest([]byte(v)) }

func (p *Project) repository() string { return "registry.test/" + p.Name + "/proxy" }

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
