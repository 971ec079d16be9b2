package chart

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A repository is a classic Helm repository on loopback.
type repository struct {
	url      string
	mu       sync.Mutex
	files    files
	failures int // how many requests are still to get a 503
}

func newRepository(t *testing.T, charts ...Chart) *repository {
	r := &repository{files: files{}}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.url = server.URL + "/charts"
	r.publish(t, charts...)
	return r
}

func (r *repository) publish(t *testing.T, charts ...Chart) {
	r.mu.Lock()
	defer r.mu.Unlock()
	x := parseIndex(t, string(r.files["index.yaml"]))
	for _, c := range charts {
		_, err := x.Add(c.Metadata, c.File, c.SHA256, created())
		check(t, err)
		r.files[c.File] = bytesOf(t, c.Path)
	}
	r.files["index.yaml"] = []byte(encode(t, x))
}

func (r *repository) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	data, ok := r.files[strings.TrimPrefix(request.URL.Path, "/charts/")]
	switch {
	case r.failures > 0:
		r.failures--
		w.WriteHeader(http.StatusServiceUnavailable)
	case !ok:
		w.WriteHeader(http.StatusNotFound)
	default:
		if strings.HasSuffix(request.URL.Path, ".tgz") {
			w.Header().Set("Content-Encoding", "gzip") // as some object stores do
		}
		_, _ = w.Write(data)
	}
}

// newRegistry returns the host of a registry that holds charts under /charts.
func newRegistry(t *testing.T, charts ...Chart) string {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	host, client := server.Listener.Addr().String(), &oci.Client{}
	for _, c := range charts {
		artifact, err := Artifact(bytesOf(t, c.Path), c.Metadata, "")
		check(t, err)
		manifest, err := artifact.Digest()
		check(t, err)
		check(t, client.Push(t.Context(), host+"/charts/"+c.Name, artifact))
		check(t, client.Tag(t.Context(), host+"/charts/"+c.Name, manifest.String(), Tag(c.Version)))
	}
	return host
}

func online(log *strings.Builder) Packager {
	return Packager{Transport: httpx.New(httpx.Options{}), Registry: &oci.Client{}, Retry: retry.Policy{Tries: 3}, Log: logTo(log)}
}

func needingDB(versions, repository string) project {
	return app(needs("name: db, version: '" + versions + "', repository: '" + repository + "'"))
}

func TestDownloadsPickTheHighestVersionInRange(t *testing.T) {
	var charts []Chart
	for _, version := range []string{"1.9.0", "1.10.0+b1", "1.11.0-rc1", "2.0.0"} {
		charts = append(charts, published(t, "db", version))
	}
	for _, repository := range []string{newRepository(t, charts...).url, "oci://" + newRegistry(t, charts...) + "/charts/"} {
		for versions, want := range map[string]string{"^1.0.0": "1.10.0+b1", "1.9.0": "1.9.0"} {
			var log strings.Builder
			c := needingDB(versions, repository).pack(t, online(&log), appPackage())
			wantText(t, render(t, c), "db "+want)
			if warned := strings.Contains(log.String(), "no lock pins db"); warned != (versions != want) {
				t.Errorf("%s from %s logged %q", versions, repository, log.String())
			}
		}
		_, err := needingDB("^3.0.0", repository).try(t, online(new(strings.Builder)), appPackage())
		wantError(t, err, fault.ErrInvalid, "has no version in ^3.0.0")
		_, err = needingDB("3.0.0", repository).try(t, online(new(strings.Builder)), appPackage())
		wantError(t, err, fault.ErrInvalid, "dependency db", "3.0.0")
	}
}

func TestLockIsHonoured(t *testing.T) {
	var log strings.Builder
	r := newRepository(t, published(t, "db", "1.0.0"))
	p := needingDB("^1.0.0", r.url).locked(t, chartLock)
	newer := published(t, "db", "1.1.0")
	r.publish(t, newer)
	p["app/charts/"+newer.File] = string(bytesOf(t, newer.Path))

	c := p.pack(t, online(&log), appPackage())
	if diff := cmp.Diff([]Dependency{{"db", "1.0.0", r.url}}, c.Dependencies); diff != "" || log.Len() > 0 {
		t.Error(diff, log.String())
	}
	wantText(t, render(t, p.with(needingDB("^1.0.0", "@stable")).pack(t, online(&log), appPackage())), "db 1.0.0")
	_, err := p.with(needingDB("^1.1.0", r.url)).try(t, online(&log), appPackage())
	wantError(t, err, fault.ErrInvalid, "app/Chart.lock is out of step")
}

func TestRepositoryFaults(t *testing.T) {
	packager, db := online(new(strings.Builder)), published(t, "db", "1.0.0")
	try := func(spoil func(*repository)) error {
		r := newRepository(t, db)
		spoil(r)
		_, err := needingDB("1.0.0", r.url).try(t, packager, appPackage())
		return err
	}
	check(t, try(func(r *repository) { r.failures = 2 }))
	if err := try(func(r *repository) { r.failures = 3 }); fault.ExitStatus(err) != fault.ExitFailed {
		t.Errorf("got %v", err)
	}
	wantError(t, try(func(r *repository) { delete(r.files, db.File) }), fault.ErrInvalid, "db-1.0.0.tgz: not found")
	wantError(t, try(func(r *repository) { r.files[db.File] = []byte("other") }), fault.ErrRefused, "its index says sha256:"+db.SHA256)
	wantError(t, try(func(r *repository) {
		r.files[db.File] = bytesOf(t, published(t, "db", "2.0.0").Path)
		r.files["index.yaml"] = bytes.Replace(r.files["index.yaml"], []byte(db.SHA256), nil, 1)
	}), fault.ErrRefused, "served db 2.0.0")
}

func TestArtifact(t *testing.T) {
	extra := "description: An app\nsources: [https://old.example]\nmaintainers: [{name: A, email: a@example.org}, {name: B}]\n" +
		"annotations: {team: x, org.opencontainers.image.version: forged}\n"
	c := app(extra).pack(t, Packager{}, appPackage())
	archive := bytesOf(t, c.Path)
	artifact, err := Artifact(archive, c.Metadata, "https://git.example/app")
	check(t, err)
	manifest, err := artifact.Manifest()
	check(t, err)
	want := map[string]string{
		"org.opencontainers.image.title":       "app",
		"org.opencontainers.image.version":     "2.0.0",
		"org.opencontainers.image.description": "An app",
		"org.opencontainers.image.authors":     "A (a@example.org), B",
		"org.opencontainers.image.source":      "https://git.example/app",
		"team":                                 "x",
	}
	if diff := cmp.Diff(want, manifest.Annotations); diff != "" {
		t.Error(diff)
	}

	indented, err := json.MarshalIndent(c.Metadata, "", "  ")
	check(t, err)
	again, err := Artifact(archive, indented, "https://git.example/app")
	check(t, err)
	if other, _ := again.Manifest(); !cmp.Equal(manifest, other) {
		t.Error("the spacing of the metadata changed the manifest")
	}
}

func TestArchiveIsFoundByMediaType(t *testing.T) {
	signature := static.NewLayer([]byte("signature"), "application/vnd.cncf.helm.chart.provenance.v1.prov")
	signed, err := mutate.AppendLayers(empty.Image, signature, static.NewLayer([]byte("archive"), ArchiveMediaType))
	check(t, err)
	if got, err := Archive(signed); string(got) != "archive" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	_, err = Archive(empty.Image)
	wantError(t, err, fault.ErrRefused, "not a Helm chart")
}
