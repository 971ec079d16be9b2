package source_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/sandbox"
	"github.com/slipway/slipway/releaser/version"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fails(t *testing.T, err error, status int, parts ...string) {
	t.Helper()
	if got := fault.ExitStatus(err); got != status {
		t.Fatalf("exit status %d, want %d: %v", got, status, err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("no %q in:\n%v", part, err)
		}
	}
}

func now() time.Time { return time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC) }

func newKey() crypto.Signer { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func trusting(key crypto.Signer) feed.Trust {
	return feed.Trust{Keys: []crypto.PublicKey{key.Public()}, Project: "tern", Sequence: now().Unix(), Now: now()}
}

func signed(project string, at time.Time, validFor time.Duration, key crypto.Signer) []byte {
	return must(feed.New(project, "stable").Sign(at, validFor, key))
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func serveFiles(t *testing.T, files map[string][]byte) string {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if files[r.URL.Path] == nil {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(files[r.URL.Path])
	})
}

func writeFile(t *testing.T, path string, data []byte) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, data, 0o666)); err != nil {
		t.Fatal(err)
	}
}

func TestEveryRefusalOfAFeed(t *testing.T) {
	key := newKey()
	good := signed("tern", now(), time.Hour, key)
	payload := must(envelope.Parse(feed.PayloadType, good)).Payload
	encode := base64.StdEncoding.EncodeToString
	later := feed.New("tern", "stable")
	later.Features = []string{"teleport"}
	for name, test := range map[string]struct {
		data   []byte
		reason error
		fix    string
	}{
		"unsigned":          {payload, feed.ErrMalformed, "Check that the address"},
		"a web page":        {[]byte("<html>Sign in</html>"), feed.ErrMalformed, "login page"},
		"altered":           {bytes.Replace(good, []byte(encode(payload)), []byte(encode(append(payload, ' '))), 1), feed.ErrUntrusted, "altered"},
		"another key":       {signed("tern", now(), time.Hour, newKey()), feed.ErrUntrusted, "--key"},
		"expired":           {signed("tern", now(), -time.Second, key), feed.ErrExpired, "slipway feed renew"},
		"another project's": {signed("gull", now(), time.Hour, key), feed.ErrProject, "product that is installed"},
		"too large":         {append(good, bytes.Repeat([]byte(" "), feed.MaxSize)...), feed.ErrTooLarge, "16 MiB"},
		"older than seen":   {signed("tern", now().Add(-time.Second), time.Hour, key), feed.ErrStale, "cache"},
		"unknown feature":   {must(later.Sign(now(), time.Hour, key)), feed.ErrUnsupported, "Upgrade Slipway"},
	} {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "feed.json")
			writeFile(t, file, test.data)
			for _, address := range []string{file, serveFiles(t, map[string][]byte{"/feed.json": test.data}) + "/feed.json"} {
				f, err := new(source.Client).Feed(t.Context(), address, trusting(key))
				fails(t, err, fault.ExitRefused, address, test.fix)
				if f != nil || !errors.Is(err, test.reason) {
					t.Errorf("got %v, %v; want %v", f, err, test.reason)
				}
			}
		})
	}
}

func TestFeedAddresses(t *testing.T) {
	key, dir := newKey(), filepath.Join(t.TempDir(), "a b#c")
	data := signed("tern", now(), time.Hour, key)
	writeFile(t, filepath.Join(dir, "feed.json"), data)
	site := serveFiles(t, map[string][]byte{"/feed.json": data, "/tern/feed.json": data})
	t.Chdir(dir)
	for _, address := range []string{site, site + "/tern/", site + "/tern/feed.json", dir, "feed.json", "file://" + strings.Replace(dir, "#", "%23", 1)} {
		located := must(source.Locate(address))
		if !strings.HasPrefix(located, site+"/") && located != filepath.Join(dir, "feed.json") {
			t.Errorf("%s is located at %s", address, located)
		}
		_, err := new(source.Client).Feed(t.Context(), located, trusting(key))
		fails(t, err, fault.ExitOK)
	}
	withLogin := strings.Replace(site, "//", "//ann:hunter2@", 1)
	for address, want := range map[string]string{
		"": "not a feed's address", "ftp://registry.test/tern": "not a feed's address", "https://ann:hunter2@a b/": "not a feed's address",
		"absent.json": "no such file", withLogin + "/absent.json?token=hunter2": "404", "http://feed.test/feed.json": "--plain-http feed.test",
	} {
		_, err := new(source.Client).Feed(t.Context(), address, trusting(key))
		if fails(t, err, fault.ExitInvalid, want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("a secret shows: %v", err)
		}
	}
	_, err := new(source.Client).Feed(t.Context(), site, feed.Trust{Now: now()})
	fails(t, err, fault.ExitInvalid, "--key")
}

func TestARequestOverTLSSaysNothingAboutItsSender(t *testing.T) {
	key := newKey()
	requests := make(chan *http.Request, 2)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- r
		http.SetCookie(w, &http.Cookie{Name: "id", Value: "1"})
		_, _ = w.Write(signed("tern", now(), time.Hour, key))
	}))
	defer server.Close()
	client := source.Client{Transport: httpx.New(httpx.Options{Base: server.Client().Transport})}
	for range 2 {
		must(client.Feed(t.Context(), server.URL, trusting(key)))
		r := <-requests
		want := http.Header{"User-Agent": {"slipway"}, "Cache-Control": {"no-cache"}, "Accept-Encoding": {"gzip"}}
		if diff := cmp.Diff(want, r.Header); diff != "" || r.RequestURI != "/feed.json" {
			t.Errorf("GET %s, -want +got:\n%s", r.RequestURI, diff)
		}
	}
}

func TestAServerThatIsDownIsNoRefusal(t *testing.T) {
	key := newKey()
	var requests atomic.Int32
	site := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) <= 3 {
			w.WriteHeader(http.StatusBadGateway)
		}
		_, _ = w.Write(signed("tern", now(), time.Hour, key))
	})
	client := source.Client{Retry: retry.Policy{Tries: 2}}
	_, err := client.Feed(t.Context(), site, trusting(key))
	fails(t, err, fault.ExitFailed, "502")
	must(client.Feed(t.Context(), site, trusting(key)))
}

func TestChartLocations(t *testing.T) {
	archive := []byte("a chart")
	box := must(sandbox.Start(sandbox.Options{Dir: t.TempDir(), Settings: sandbox.Settings{Private: []string{"*/private/*"}}}))
	defer box.Close()
	transport := httpx.New(httpx.Options{Base: box.Registry.Transport()})
	member := &oci.Client{Transport: transport, Keychain: box.Registry.Keychain()}
	artifact := must(mutate.AppendLayers(empty.Image, static.NewLayer(archive, "application/vnd.cncf.helm.chart.content.v1.tar+gzip")))
	for _, repository := range []string{"registry.test/public/core", "registry.test/private/core"} {
		fails(t, member.Push(t.Context(), repository, artifact), fault.ExitOK)
	}
	at := "@" + must(artifact.Digest()).String()
	site := serveFiles(t, map[string][]byte{"/tern/charts/core.tgz": archive, "/tern/forged.tgz": []byte("another")})
	down := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "charts", "core.tgz"), archive)

	for name, test := range map[string]struct {
		feed, locations, mirror string
		login                   bool
		status                  int
		want                    string
	}{
		"registry":           {locations: "oci://registry.test/public/core" + at},
		"private":            {locations: "oci://registry.test/private/core" + at, login: true},
		"private, no login":  {locations: "oci://registry.test/private/core" + at + " absent.tgz", status: fault.ExitInvalid, want: "docker login"},
		"relative":           {locations: "charts/core.tgz"},
		"beside a file":      {feed: dir, locations: "charts/core.tgz"},
		"each in turn":       {locations: "oci://registry.test/public/absent" + at + " " + down + " forged.tgz " + site + "/tern/charts/core.tgz"},
		"forged":             {locations: "forged.tgz absent.tgz", status: fault.ExitRefused, want: "forged.tgz: it is not the archive that the feed names"},
		"forged, but hope":   {locations: "forged.tgz " + down, status: fault.ExitFailed, want: "503"},
		"absent":             {locations: "absent.tgz", status: fault.ExitFailed, want: "404"},
		"this machine's":     {locations: "file://" + dir + "/charts/core.tgz", status: fault.ExitRefused, want: "no usable location"},
		"registry mirror":    {locations: "oci://gone.test/acme/core@sha256:" + strings.Repeat("0", 64), mirror: "gone.test/acme=registry.test/public/"},
		"URL mirror":         {locations: down + "/x/core.tgz", mirror: down + "/x=" + site + "/tern/charts"},
		"mirror lacks it":    {locations: "oci://registry.test/public/core" + at, mirror: "registry.test=gone.test"},
		"half of a segment":  {locations: "oci://gone.test/public/core" + at, mirror: "gone.test/pub=registry.test/pub", status: fault.ExitFailed, want: "gone.test"},
		"mirror with no TLS": {locations: "absent.tgz", mirror: site + "=http://mirror.test", status: fault.ExitInvalid, want: "--plain-http"},
	} {
		t.Run(name, func(t *testing.T) {
			client := source.Client{Registry: member.Anonymous(), Retry: retry.Policy{Tries: 2}}
			if test.login {
				client.Registry = member
			}
			if test.mirror != "" {
				client.Mirrors = append(client.Mirrors, must(source.ParseMirror(test.mirror)))
			}
			if test.feed == "" {
				test.feed = site + "/tern/feed.json"
			}
			pkg := feed.Package{Chart: "core", Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(archive)), Locations: strings.Fields(test.locations)}
			got, err := client.Chart(t.Context(), test.feed, pkg)
			if fails(t, err, test.status, strings.Fields(test.want)...); bytes.Equal(got, archive) != (err == nil) {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}

func TestPathErrorsNameTheWayOut(t *testing.T) {
	f := feed.New("tern", "stable")
	id := func(v string) feed.ID { return feed.ID{Tag: "v" + v, Version: version.MustParse(v)} }
	f.Add("stable", feed.Release{ID: id("1.1.0")})
	f.Add("stable", feed.Release{ID: id("1.2.0"), Withdrawn: &feed.Withdrawal{Reason: "loses data"}})
	f.Add("stable", feed.Release{ID: id("1.3.0"), Kubernetes: ">=1.31.0"})
	for want, test := range map[string]struct {
		channel string
		move    feed.Move
		status  int
	}{
		"can take is --version v1.1.0": {move: feed.Move{Kubernetes: "v1.30.1+k3s1"}, status: fault.ExitRefused},
		"loses data\nChoose another":   {move: feed.Move{To: "v1.2.0"}, status: fault.ExitRefused},
		"slipway rollback":             {move: feed.Move{From: new(version.MustParse("2.0.0"))}, status: fault.ExitRefused},
		"on channel stable":            {move: feed.Move{To: "v9.9.9"}, status: fault.ExitInvalid},
		"with --channel: stable":       {channel: "egde", status: fault.ExitInvalid},
	} {
		_, err := source.Path(f, test.channel, test.move)
		fails(t, err, test.status, want)
	}
}
