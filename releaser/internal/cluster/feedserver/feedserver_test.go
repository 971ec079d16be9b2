package feedserver

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/version"
)

// A running server has a folder of its own. stop returns its whole log.
type running struct {
	t            *testing.T
	dir, address string
	stop         func() string
}

func start(t *testing.T, s *Server) running {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	var log []string
	s.Dir, s.LogInterval, s.Log = t.TempDir(), time.Hour, func(line string) { log = append(log, line) }
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- s.Serve(ctx, listener) }()
	r := running{t, s.Dir, listener.Addr().String(), sync.OnceValue(func() string {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
		return strings.Join(log, "\n")
	})}
	t.Cleanup(func() { r.stop() })
	return r
}

func (r running) put(name, content string) {
	file := filepath.Join(r.dir, name)
	ok(r.t, errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(content), 0o644)))
}

func (r running) ask(method, path, etag string) (status int, body, newTag string) {
	request, err := http.NewRequest(method, "http://"+r.address+path, nil)
	ok(r.t, err)
	request.Header = http.Header{"If-None-Match": {etag}, "User-Agent": {"ada"}, "X-Forwarded-For": {"192.0.2.7"}}
	response, err := http.DefaultClient.Do(request)
	ok(r.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	ok(r.t, err)
	return response.StatusCode, string(data), response.Header.Get("ETag")
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestServesPublishedFilesAndLogsOnlyCounts(t *testing.T) {
	r := start(t, &Server{})
	r.put("stable.txt", "v1.34.1")
	_, body, etag := r.ask("GET", "/stable.txt?cluster=prod", "")
	if status, _, _ := r.ask("GET", "/stable.txt", etag); body != "v1.34.1" || status != http.StatusNotModified {
		t.Errorf("got %q, and then %d for its ETag", body, status)
	}
	r.put("stable.txt", "v1.34.2")
	if _, body, _ := r.ask("GET", "/stable.txt", etag); body != "v1.34.2" {
		t.Errorf("after a change: %q", body)
	}

	r.put("cosign.key", "private")
	r.put(".git/x.json", "private")
	r.put("folder.json/x", "")
	outside := filepath.Join(t.TempDir(), "outside.txt")
	ok(t, errors.Join(os.WriteFile(outside, nil, 0o644), os.Symlink(outside, filepath.Join(r.dir, "link.txt"))))
	for _, path := range []string{"/", "/cosign.key", "/.git/x.json", "/folder.json", "/link.txt", "/../002/outside.txt", "/prod-cluster.txt"} {
		if status, _, _ := r.ask("GET", path, ""); status != http.StatusNotFound {
			t.Errorf("%s: got %d", path, status)
		}
	}
	r.ask("PUT", "/stable.txt", "")
	if _, body, _ := r.ask("GET", "/healthz", ""); body != "ok\n" {
		t.Errorf("/healthz: %q", body)
	}
	if log, want := r.stop(), "requests: 200 stable.txt: 2, 304 stable.txt: 1, 404: 7, 405: 1"; log != want {
		t.Errorf("the log is %q, want %q", log, want)
	}
}

func TestFailedHandshakeLogsNoAddress(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	defer lender.Close()
	r := start(t, &Server{TLS: lender.TLS})
	r.put("stable.txt", "v1.34.1")
	if _, err := httpx.Get(t.Context(), &http.Transport{}, "https://"+r.address+"/stable.txt", 100); err == nil {
		t.Error("a client that does not know the certificate got an answer")
	}
	_, err := httpx.Get(t.Context(), lender.Client().Transport, "https://"+r.address+"/stable.txt", 100)
	ok(t, err)
	if log, want := r.stop(), "requests: 200 stable.txt: 1, failed connections: 1"; log != want {
		t.Errorf("the log is %q, want %q", log, want)
	}
}

func TestRenewedCertificateNeedsNoRestart(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pair.pem")
	issue := func() *x509.CertPool {
		certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
		ok(t, errors.Join(err, os.WriteFile(file, append(certificate, key...), 0o600)))
		roots, err := cert.NewPoolFromBytes(certificate)
		ok(t, err)
		return roots
	}
	first := issue()
	config, err := LoadTLS(file, file)
	ok(t, err)
	r := start(t, &Server{TLS: config})
	servedUnder := func(roots *x509.CertPool) {
		t.Helper()
		connection, err := tls.Dial("tcp", r.address, &tls.Config{RootCAs: roots})
		ok(t, err)
		connection.Close()
	}
	ok(t, os.WriteFile(file, []byte("half written"), 0o600))
	servedUnder(first)
	servedUnder(issue())
}

func TestShutdownFinishesADownload(t *testing.T) {
	const size = 32 << 20 // more than the sockets hold
	r := start(t, &Server{})
	r.put("big.tgz", strings.Repeat("x", size))
	response, err := http.Get("http://" + r.address + "/big.tgz")
	ok(t, err)
	defer response.Body.Close()
	go r.stop()
	for ; ; time.Sleep(10 * time.Millisecond) {
		connection, err := net.Dial("tcp", r.address)
		if err != nil {
			break
		}
		connection.Close()
	}
	if n, err := io.Copy(io.Discard, response.Body); n != size {
		t.Errorf("got %d bytes: %v", n, err)
	}
}

// syncs mirrors a file of upstream into dir, and wants what was written, or a part of the error.
func syncs(t *testing.T, upstream running, name, dir, want string, keys ...crypto.PublicKey) {
	t.Helper()
	written, err := Mirror{Dir: dir, Charts: &source.Client{}, Upstream: versioncheck.Endpoint{
		URL: "http://" + upstream.address + "/" + name, Transport: httpx.New(httpx.Options{}), Trust: feed.Trust{Keys: keys},
	}}.Sync(t.Context(), time.Now())
	files, problem, fails := strings.Cut(want, " but ")
	if fmt.Sprint(written) != files || fails != (err != nil) || !strings.Contains(fmt.Sprint(err), problem) {
		t.Errorf("wrote %s with the error %v, want %s", written, err, want)
	}
}

func TestMirrorOfStableTxtKeepsItsLastGoodCopy(t *testing.T) {
	upstream, mirror := start(t, &Server{}), start(t, &Server{})
	upstream.put("stable.txt", "v1.35.1")
	upstream.put("stable-1.34.txt", "v1.34.6")
	syncs(t, upstream, "stable.txt", mirror.dir, "[stable-1.34.txt stable.txt]")
	syncs(t, upstream, "stable.txt", mirror.dir, "[]")
	syncs(t, upstream, "", mirror.dir, "[] but names no .json or .txt file")
	upstream.put("stable.txt", "<html>")
	syncs(t, upstream, "stable.txt", mirror.dir, "[] but web page")
	upstream.stop()
	syncs(t, upstream, "stable.txt", mirror.dir, "[] but the latest version is not known")
	if _, body, _ := mirror.ask("GET", "/stable.txt", ""); body != "v1.35.1" {
		t.Errorf("the mirror serves %q", body)
	}
}

func TestMirrorOfAFeedTakesOnlyWhatVerifies(t *testing.T) {
	upstream, mirror := start(t, &Server{}), start(t, &Server{})
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	stranger, strangerErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	ok(t, errors.Join(err, strangerErr))
	publish := func(signer crypto.Signer, age time.Duration, number string) {
		f := feed.New("tern", "stable")
		f.Add("stable", feed.Release{ID: feed.ID{Tag: "v" + number, Version: version.MustParse(number)}, Packages: []feed.Package{{
			Digest: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(number))), Locations: []string{"../above.tgz", "charts/" + number + ".tgz"},
		}}})
		data, err := f.Sign(time.Now().Add(-age), 24*time.Hour, signer)
		ok(t, err)
		upstream.put("feed.json", string(data))
		upstream.put("charts/"+number+".tgz", number)
	}
	publish(key, time.Hour, "1.1.0")
	syncs(t, upstream, "feed.json", mirror.dir, "[] but no key")
	syncs(t, upstream, "feed.json", mirror.dir, "[charts/1.1.0.tgz feed.json stable.txt version.json]", key.Public())
	publish(key, 2*time.Hour, "1.0.0")
	syncs(t, upstream, "feed.json", mirror.dir, "[] but older than one seen before", key.Public())
	publish(stranger, 0, "9.0.0")
	syncs(t, upstream, "feed.json", mirror.dir, "[] but not signed by a trusted key", key.Public())
	syncs(t, upstream, "feed.json", mirror.dir, "[] but the copy of feed.json", stranger.Public())
	publish(key, 0, "1.2.0")
	upstream.put("charts/1.2.0.tgz", "altered")
	syncs(t, upstream, "feed.json", mirror.dir, "[feed.json stable.txt version.json] but not the archive that the feed names", key.Public())
	upstream.put("charts/1.2.0.tgz", "1.2.0")
	syncs(t, upstream, "feed.json", mirror.dir, "[charts/1.2.0.tgz]", key.Public())
	if _, body, _ := mirror.ask("GET", "/version.json", ""); body != `{"stable":"v1.2.0"}`+"\n" {
		t.Errorf("the mirror serves %q", body)
	}
}

// With pages.url, a feed's locations are absolute. Without an index, none is at the feed's host.
func TestMirrorCopiesChartsWithAbsoluteLocations(t *testing.T) {
	upstream, downloads, mirror := start(t, &Server{}), start(t, &Server{}), start(t, &Server{})
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	ok(t, err)
	var packages []feed.Package
	for name, at := range map[string]running{"core": upstream, "viz": downloads} {
		at.put("stable/"+name+"-1.0.0.tgz", name)
		packages = append(packages, feed.Package{
			Chart: name, Version: "1.0.0", Digest: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(name))),
			Locations: []string{"http://" + at.address + "/stable/" + name + "-1.0.0.tgz"},
		})
	}
	slices.SortFunc(packages, func(a, b feed.Package) int { return strings.Compare(a.Chart, b.Chart) })
	f := feed.New("tern", "stable")
	f.Add("stable", feed.Release{ID: feed.ID{Tag: "v1.0.0", Version: version.MustParse("1.0.0")}, Packages: packages})
	data, err := f.Sign(time.Now(), time.Hour, key)
	ok(t, err)
	upstream.put("feed.json", string(data))
	syncs(t, upstream, "feed.json", mirror.dir, "[stable/core-1.0.0.tgz core-1.0.0.tgz viz-1.0.0.tgz feed.json stable.txt version.json]", key.Public())
	syncs(t, upstream, "feed.json", mirror.dir, "[]", key.Public())
	upstream.stop()
	downloads.stop()
	for _, address := range []string{"http://" + mirror.address + "/", mirror.dir} {
		for _, pkg := range packages {
			_, err := new(source.Client).Chart(t.Context(), address, pkg)
			ok(t, err)
		}
	}
}
