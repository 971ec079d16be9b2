package gitops

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/version"
)

// An upstream is the project tern: a signed feed and its charts, on loopback.
type upstream struct {
	t        *testing.T
	dir, url string
	page     string // of its repository
	key      *ecdsa.PrivateKey
	feed     *feed.Feed
	releases int
	// template, if set, is what the chart tern gets from now on.
	template string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newUpstream(t *testing.T, versions ...string) *upstream {
	u := &upstream{t: t, dir: t.TempDir(), page: "https://forge.example/acme/tern", feed: feed.New("tern", "stable"), key: newKey(t)}
	server := httptest.NewServer(http.FileServer(http.Dir(u.dir)))
	t.Cleanup(server.Close)
	u.url = server.URL
	u.release(versions...)
	return u
}

func newKey(t *testing.T) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return key
}

func digestOf(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }

var digestName = regexp.MustCompile(`DIGEST\(([^)]+)\)`)

// expand fills in SITE, REGISTRY, PAGE and DIGEST(NAME-VERSION).
func (u *upstream) expand(text string) string {
	text = digestName.ReplaceAllStringFunc(text, func(call string) string { return digestOf(digestName.FindStringSubmatch(call)[1]) })
	return strings.NewReplacer("SITE", u.url, "REGISTRY", strings.TrimPrefix(u.url, "http://")+"/acme", "PAGE", u.page).Replace(text)
}

func (u *upstream) chart(name, v, template string) feed.Package {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	for _, file := range [][2]string{
		{"Chart.yaml", fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", name, v)},
		{"templates/all.yaml", cmp.Or(template, "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}\n")},
	} {
		must(u.t, files.WriteHeader(&tar.Header{Name: name + "/" + file[0], Size: int64(len(file[1])), Mode: 0o644}))
		_, err := files.Write([]byte(file[1]))
		must(u.t, err)
	}
	must(u.t, cmp.Or(files.Close(), zipped.Close()))
	file := name + "-" + v + ".tgz"
	u.serve(file, archive.Bytes())
	return feed.Package{Name: name, Chart: name, Version: v, Digest: digestOf(archive.String()),
		Locations: []string{file, u.expand("oci://REGISTRY/charts/" + name + "@DIGEST(" + name + "-" + v + ")")}}
}

func (u *upstream) serve(name string, data []byte) {
	must(u.t, os.WriteFile(filepath.Join(u.dir, name), data, 0o644))
}

func (u *upstream) release(versions ...string) {
	for _, v := range versions {
		parsed, err := version.Parse(v)
		must(u.t, err)
		u.releases++
		u.feed.Add("stable", feed.Release{
			ID: feed.ID{Tag: "v" + v, Version: parsed}, Time: gittest.Time().Add(time.Duration(u.releases-100) * time.Hour),
			Notes:    u.page + "/releases/tag/v" + v,
			Packages: []feed.Package{u.chart("tern-crds", v, ""), u.chart("tern", v, u.template)},
			Images:   []feed.Image{{Name: "server", Digest: digestOf("server-" + v), Locations: []string{u.expand("REGISTRY/server")}}},
		})
		u.sign()
	}
}

func (u *upstream) releaseCharts(application, charts string) {
	v, err := version.Parse(application + "+chart." + charts)
	must(u.t, err)
	u.feed.Add("stable", feed.Release{ID: feed.ID{Tag: "chart-v" + charts, Version: v}, Application: "v" + application, Packages: []feed.Package{u.chart("tern", charts, "")}})
	u.sign()
}

func (u *upstream) mark(tag string, change func(*feed.Release)) {
	change(u.feed.Channels["stable"].Find(tag))
	u.sign()
}

func (u *upstream) withdraw(tag, rollbackTo string) {
	u.mark(tag, func(r *feed.Release) { r.Withdrawn = &feed.Withdrawal{Reason: "it loses data", RollbackTo: rollbackTo} })
}

func (u *upstream) sign(earlier ...crypto.Signer) []byte {
	data, err := u.feed.Sign(gittest.Time(), 24*time.Hour, u.key, earlier...)
	must(u.t, err)
	u.serve("feed.json", data)
	return data
}

func (u *upstream) request(paths ...string) Request {
	return Request{Paths: paths, Source: &source.Client{}, FeedURL: u.url + "/feed.json", Keys: []crypto.PublicKey{u.key.Public()}, Now: gittest.Time()}
}

// folder writes files into a new folder that is no git repository.
func (u *upstream) folder(files map[string]string) string {
	repo := gittest.At(u.t, u.t.TempDir())
	for name, text := range files {
		repo.Write(map[string]string{name: u.expand(text)})
	}
	return repo.Dir
}

func (u *upstream) follow(dir string, r Request) Result {
	u.t.Helper()
	result, err := WorkTree{Root: dir}.Follow(u.t.Context(), r)
	must(u.t, err)
	return result
}

// contents returns the files of a folder, without the lock.
func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(name, ".slipway/") || strings.HasPrefix(name, ".git/") {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(data)
		return err
	}))
	return files
}

func wantError(t *testing.T, err error, status int, text string) {
	t.Helper()
	if fault.ExitStatus(err) != status || !strings.Contains(fmt.Sprint(err), text) {
		t.Fatalf("got %v with status %d, want %q with status %d", err, fault.ExitStatus(err), text, status)
	}
}

const (
	helmRepository = "apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository\nmetadata: {name: acme}\nspec: {url: 'SITE/'}\n"
	fluxRelease    = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: tern, namespace: birds}\n"
	fluxOCI        = "apiVersion: source.toolkit.fluxcd.io/v1\nkind: OCIRepository\nmetadata: {name: tern}\nspec:\n  url: oci://REGISTRY/charts/tern\n"
	argoApp        = "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: tern}\n"
)

func helmRelease(chart, version string) string {
	return strings.Replace(fluxRelease, "name: tern", "name: "+chart, 1) + "spec:\n  chart:\n    spec:\n      chart: " + chart + "\n      version: " + version +
		"\n      sourceRef: {kind: HelmRepository, name: acme}\n"
}

func application(version string) string {
	return argoApp + "spec:\n  source:\n    repoURL: SITE\n    chart: tern\n    targetRevision: " + version + "\n"
}
