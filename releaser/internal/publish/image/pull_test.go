package image

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/compression"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/archive"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/retry"
)

func folder(name string, mode int64, uid int) tar.Header {
	return tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode, Uid: uid}
}

func link(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func layerOf(headers []tar.Header, options ...tarball.LayerOption) v1.Layer {
	var data bytes.Buffer
	tw := tar.NewWriter(&data)
	for _, h := range headers {
		must(0, tw.WriteHeader(&h))
	}
	must(0, tw.Close())
	return must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data.Bytes())), nil }, options...))
}

// distribution is a base with Docker's media types, laid out as Debian is.
func distribution(platform string) v1.Image {
	p := must(v1.ParsePlatform(platform))
	img := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: p.OS, Architecture: p.Architecture, Variant: p.Variant, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{
		User: "app", WorkingDir: "/srv", Cmd: []string{"sh"}, Env: []string{"PATH=/bin", "LANG=C", "FROM=" + platform}, OnBuild: []string{"RUN x"},
		Labels: map[string]string{"vendor": "them", AnnotationPrefix + "licenses": "GPL-2.0"}, ExposedPorts: map[string]struct{}{"80/tcp": {}},
	}}))
	return must(mutate.AppendLayers(img,
		layerOf([]tar.Header{
			folder("./", 0o755, 0), link("./bin", "usr/bin"), folder("./usr/bin/", 0o555, 0), folder("./srv/", 0o2750, 1000),
			link("var/run", "../../run"), link("var/lock", "/var/run/lock"), folder("run/", 0o711, 0), {Name: "etc/hosts"},
			link("gone", "usr"), link("opt/old", "/usr"), link("loop", "loop"),
		}),
		layerOf([]tar.Header{{Name: ".wh.gone"}, folder("opt/new/", 0o700, 7), {Name: "opt/.wh..wh..opq"}}),
	))
}

// serve publishes base:multi and base:single. Each blob read takes one off
// breaks, and every other one is cut short while any are left.
func serve(t *testing.T) (repository string, index v1.ImageIndex, breaks *atomic.Int32) {
	breaks = new(atomic.Int32)
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/") && breaks.Add(-1)%2 == 1 {
			whole := httptest.NewRecorder()
			handler.ServeHTTP(whole, r)
			w.Header().Set("Content-Length", strconv.Itoa(whole.Body.Len()))
			_, _ = w.Write(whole.Body.Next(10))
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	repository = strings.TrimPrefix(server.URL, "http://") + "/base"
	index = mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, platform := range []string{"unknown/unknown", "linux/amd64/v3", "linux/amd64", "linux/arm64/v8", "linux/arm/v6", "linux/arm/v7"} {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: distribution(platform), Descriptor: v1.Descriptor{Platform: must(v1.ParsePlatform(platform))}})
	}
	must(0, remote.WriteIndex(must(name.ParseReference(repository+":multi")), index))
	must(0, remote.Write(must(name.ParseReference(repository+":single")), distribution("linux/amd64")))
	return repository, index, breaks
}

func client() Registry { return Registry{Fetch: new(oci.Client).Get, Retry: retry.Policy{Tries: 4}} }

func TestNamedBaseIsInherited(t *testing.T) {
	repository, index, _ := serve(t)
	pinned := repository + ":multi@" + must(index.Digest()).String()
	built, img, err := assemble(t, client(), pinned, Member{
		Platform: "linux/amd64", Binaries: program(t, "/bin/app"), Entrypoint: []string{"/bin/app"}, Env: []string{"LANG=de"}, Ports: []string{"9/tcp"},
		Files: []archive.Entry{file("a"), file("/var/lock/b"), file("/gone/c"), file("/opt/old/d"), file("/opt/new/e")},
	})
	must(0, err)

	equal(t, v1.Config{
		User: "app", WorkingDir: "/srv", Entrypoint: []string{"/bin/app"}, Env: []string{"PATH=/bin", "LANG=de", "FROM=linux/amd64"},
		Labels: map[string]string{"vendor": "them"}, ExposedPorts: map[string]struct{}{"80/tcp": {}, "9/tcp": {}},
	}, must(img.ConfigFile()).Config)
	binaries, _ := layer(img, -1)
	equal(t, []string{"usr/ 755 0", "usr/bin/ 555 0", "usr/bin/app 755 0"}, binaries)
	files, _ := layer(img, -2)
	equal(t, []string{
		"gone/ 755 0", "gone/c 644 0", "opt/ 755 0", "opt/new/ 700 7", "opt/new/e 644 0", "opt/old/ 755 0", "opt/old/d 644 0",
		"run/ 711 0", "run/lock/ 755 0", "run/lock/b 644 0", "srv/ 2750 1000", "srv/a 644 0",
	}, files)

	manifest := must(img.Manifest())
	equal(t, []types.MediaType{types.OCILayer, types.OCILayer}, []types.MediaType{manifest.Layers[0].MediaType, manifest.Layers[1].MediaType})
	equal(t, must(distribution("linux/amd64").Digest()).String(), manifest.Annotations[AnnotationPrefix+"base.digest"])
	equal(t, map[string]string{AnnotationPrefix + "base.name": repository + ":multi", AnnotationPrefix + "base.digest": must(index.Digest()).String()},
		must(built.Index.IndexManifest()).Annotations)
}

func TestPlatformOfTheBase(t *testing.T) {
	repository, _, _ := serve(t)
	for platform, want := range map[config.Platform]string{
		"linux/amd64/v2": "linux/amd64", "linux/amd64/v4": "linux/amd64/v3", "linux/arm64": "linux/arm64/v8", "linux/arm": "linux/arm/v7", "linux/arm/v6": "linux/arm/v6",
	} {
		_, img, err := assemble(t, client(), repository+":multi", Member{Platform: platform, Binaries: program(t, "/app")})
		equal(t, "FROM="+want, must(must(img, err).ConfigFile()).Config.Env[2])
	}
}

func TestNamedBaseRefuses(t *testing.T) {
	repository, _, _ := serve(t)
	for _, c := range []struct {
		tag      string
		platform config.Platform
		file     string
		want     string
	}{
		{"multi", "linux/arm/v5", "/a", "no image for linux/arm/v5, only for: linux/amd64/v3, linux/amd64, linux/arm64/v8,"},
		{"single", "linux/arm64", "/a", "no image for linux/arm64, only for: linux/amd64\n"},
		{"missing", "linux/amd64", "/a", "Check the image's name"},
		{"single", "linux/amd64", "/usr/bin/app", "a file and a binary both go to usr/bin/app"},
		{"single", "linux/amd64", "/srv", "would replace the base's folder /srv"},
		{"single", "linux/amd64", "/bin", "would replace the base's folder /bin"},
		{"single", "linux/amd64", "/etc/hosts/a", "/etc/hosts is a file of the base"},
		{"single", "linux/amd64", "/loop/a", "lead in a circle"},
		{"single", "linux/amd64", "/.wh.etc", "marks a removal"},
	} {
		_, _, err := assemble(t, client(), repository+":"+c.tag, Member{Platform: c.platform, Binaries: program(t, "/bin/app"), Files: []archive.Entry{file(c.file)}})
		wantInvalid(t, err, c.want)
	}
}

func TestBrokenDownloadsAreRetried(t *testing.T) {
	repository, _, breaks := serve(t)
	member := Member{Platform: "linux/amd64", Binaries: program(t, "/app")}
	calm, _, err := assemble(t, client(), repository+":single", member)
	must(0, err)
	// An odd count breaks a layer first, an even one the configuration.
	for _, count := range []int32{3, 4} {
		breaks.Store(count)
		shaken, _, err := assemble(t, client(), repository+":single", member)
		equal(t, calm.Digest, must(shaken, err).Digest)
	}
}

// Zstd has a test of its own, because go-containerregistry validates gzip alone.
func TestZstdLayerAndEntryLimit(t *testing.T) {
	packed := layerOf([]tar.Header{link("bin", "usr/bin"), folder("usr/", 0o755, 0)}, tarball.WithCompression(compression.ZStd))
	blobs := must(newStore(t.TempDir()))
	path := blobs.path(must(blobs.putStream(types.OCILayerZStd, packed.Compressed)).Digest)

	tree, budget := newFolder(), 3
	must(0, tree.applyLayer(t.Context(), path, types.OCILayerZStd, &budget))
	equal(t, "/usr/bin", must(tree.resolveFolder("/bin")))
	wantInvalid(t, tree.applyLayer(t.Context(), path, types.OCILayerZStd, &budget), "limit of 1000000")
	wantInvalid(t, tree.applyLayer(t.Context(), path, types.OCILayer, &budget), "not a whole tar archive")
}
