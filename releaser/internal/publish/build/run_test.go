package build

import (
	"archive/zip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

const project = `project: tern
hooks:
  before: [{run: [sh, -c, 'echo "$WHO $SLIPWAY_TAG $SOURCE_DATE_EPOCH" >made.txt'], dir: docs, env: {WHO: "{{ .Project }}"}}]
  after: [{run: [sh, -c, 'echo "$0"; ls "$SLIPWAY_DIST/assets" | grep tgz', '{{ image "server" }}']}]
binaries:
  - {name: tern, main: ./cmd/tern, stamp: {main.version: "{{ .Tag }} on {{ .Arch }}"}}
  - {name: unused, main: ./nowhere}
downloads:
  - {binaries: [tern], platforms: [linux/amd64, windows/amd64], folder: "tern-{{ .Version }}", files: [{src: docs}]}
  - {name: "tern-{{ .OS }}", binaries: [tern], platforms: [linux/amd64, windows/amd64], format: file}
  - {name: notes.txt, format: file, files: [{src: docs/made.txt}]}
images:
  - name: server
    repositories: [r.example/tern]
    binaries: [tern]
    platforms: [linux/amd64, linux/arm64]
    files: [{src: docs, dst: /docs}]
    annotations: {org.opencontainers.image.title: Tern}
charts:
  packages:
    - {name: core, path: chart, values: {image: '{{ image "server" }}'}}
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal(t *testing.T, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func vars() config.Vars {
	return config.Vars{Project: "tern", Tag: "v1.2.3+b", Version: "1.2.3", ChartVersion: "1.2.3", Channel: "stable", Commit: "c0ffee", Time: time.Unix(1700000000, 0).UTC()}
}

// request lays out a small project, whose files have the given mode.
func request(t testing.TB, yaml string, mode fs.FileMode) Request {
	source := t.TempDir()
	for name, text := range map[string]string{
		"go.mod":           "module example.com/tern\n\ngo 1.24\n",
		"cmd/tern/main.go": "package main\n\nvar version string\n\nfunc main() { print(version) }\n",
		"docs/guide.md":    "Read me.\n",
		"docs/more.md":     "And me.\n",
		"chart/Chart.yaml": "apiVersion: v2\nname: tern\nversion: 0.0.0\n", "chart/values.yaml": "image: none\n",
		"chart/templates/map.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: tern}\n",
	} {
		must(0, os.MkdirAll(filepath.Dir(filepath.Join(source, name)), 0o755))
		must(0, os.WriteFile(filepath.Join(source, name), []byte(text), mode))
	}
	cache := strings.TrimSpace(string(must(exec.Command("go", "env", "GOCACHE").Output())))
	return Request{
		Config: must(config.Parse("slipway.yaml", []byte(yaml), "acme/tern")), Vars: vars(), SourceURL: "https://example.com/acme/tern",
		Source: source, Dist: t.TempDir(), Temp: t.TempDir(),
		Env: []string{"PATH=" + os.Getenv("PATH"), "GOCACHE=" + cache, "GOPATH=" + t.TempDir(), "GOPROXY=off", "GOTOOLCHAIN=local"},
	}
}

func text(path ...string) string { return string(must(os.ReadFile(filepath.Join(path...)))) }

func TestRun(t *testing.T) {
	req := request(t, project, 0o644)
	var output strings.Builder
	var linked []string
	req.Output, req.Log = &output, func(line string) {
		if binary, ok := strings.CutPrefix(line, "binary "); ok {
			linked = append(linked, binary)
		}
	}
	must(0, Check(t.Context(), req.Config, req.Vars, req.Source, req.Env))
	result := must(Run(t.Context(), req))
	assets, img := filepath.Join(req.Dist, "assets"), result.Images[0]

	t.Run("links once", func(t *testing.T) {
		equal(t, []string{"tern for linux/amd64", "tern for linux/arm64", "tern for windows/amd64"}, slices.Sorted(slices.Values(linked)))
		equal(t, runtime.Version(), result.GoVersion)
		equal(t, 0, len(must(os.ReadDir(req.Temp))))
	})
	t.Run("assets", func(t *testing.T) {
		var kinds, names []string
		var sums string
		for _, a := range result.Assets {
			kinds, names = append(kinds, a.Name+" "+string(a.Kind)), append(names, a.Name)
			equal(t, fmt.Sprintf("%x %d", sha256.Sum256([]byte(text(a.Path))), len(text(assets, a.Name))), fmt.Sprintf("%s %d", a.SHA256, a.Size))
			if a.Kind != KindChecksums {
				sums += a.SHA256 + "  " + a.Name + "\n"
			}
		}
		equal(t, []string{
			"checksums.txt checksums", "images.txt image-list", "notes.txt download", "server-v1.2.3+b.image.spdx.json sbom", "tern-1.2.3.tgz chart", "tern-linux download",
			"tern-v1.2.3+b-linux-amd64.tar.gz download", "tern-v1.2.3+b-windows-amd64.zip download",
			"tern-v1.2.3+b.spdx.json sbom", "tern-v1.2.3+b_2.spdx.json sbom", "tern-windows.exe download",
		}, kinds)
		equal(t, sums, text(assets, ChecksumsName))
		equal(t, slices.Delete(slices.Delete(names, 4, 5), 1, 2), must(Plan(req.Config, req.Vars)).Assets)
	})
	t.Run("downloads", func(t *testing.T) {
		zipped := must(zip.OpenReader(filepath.Join(assets, "tern-v1.2.3+b-windows-amd64.zip")))
		defer zipped.Close()
		equal(t, "tern v1.2.3+b 1700000000\n", string(must(fs.ReadFile(zipped, "tern-1.2.3/docs/made.txt"))))
		if string(must(fs.ReadFile(zipped, "tern-1.2.3/tern.exe"))) != text(assets, "tern-windows.exe") {
			t.Error("the zip holds another binary than the bare download")
		}
		if !strings.Contains(text(assets, "tern-linux"), "v1.2.3+b on amd64") || must(os.Stat(filepath.Join(assets, "tern-linux"))).Mode() != 0o755 {
			t.Error("the bare binary is not stamped, or not executable")
		}
	})
	t.Run("image", func(t *testing.T) {
		must(0, validate.Index(img.Index))
		index := must(img.Index.IndexManifest())
		equal(t, map[string]string{
			"org.opencontainers.image.created": "2023-11-14T22:13:20Z", "org.opencontainers.image.revision": "c0ffee", "org.opencontainers.image.title": "Tern",
			"org.opencontainers.image.source": req.SourceURL, "org.opencontainers.image.version": "v1.2.3+b",
		}, index.Annotations)
		settings := must(must(img.Index.Image(index.Manifests[1].Digest)).ConfigFile())
		equal(t, "arm64 [/usr/local/bin/tern]", fmt.Sprint(settings.Architecture, " ", settings.Config.Entrypoint))
		equal(t, index.Annotations, settings.Config.Labels)
		equal(t, "r.example/tern:v1.2.3_b@"+must(img.Index.Digest()).String()+"\ntern-1.2.3.tgz\n", output.String())
	})
	t.Run("SBOMs", func(t *testing.T) {
		bare := fmt.Sprintf("%x", sha256.Sum256([]byte(text(assets, "tern-linux"))))
		for path, want := range map[string]string{
			img.SBOM: bare, result.Charts[0].SBOM: img.Digest, filepath.Join(assets, "tern-v1.2.3+b.spdx.json"): result.Assets[6].SHA256,
		} {
			if !strings.Contains(text(path), want) {
				t.Errorf("%s lacks %s", path, want)
			}
		}
	})
	t.Run("same bytes elsewhere", func(t *testing.T) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
		again := request(t, project, 0o600)
		again.Env = append(again.Env, "GOFLAGS=-tags=mine", "GOAMD64=v3", "TZ=Asia/Tokyo")
		equal(t, img.Digest, must(Run(t.Context(), again)).Images[0].Digest)
		equal(t, text(assets, ChecksumsName), text(again.Dist, "assets", ChecksumsName))
	})
}

func TestRunStops(t *testing.T) {
	const start = "project: tern\nimages: [{name: ui, repositories: [r.example/ui], base: scratch, files: [{src: docs}]}]\n"
	const guide = "downloads: [{name: guide.md, format: file, files: [{src: docs/guide.md}]}]\n"
	for _, c := range []struct {
		yaml   string
		status int
		want   string
	}{
		{guide + `hooks: {after: [{run: [sh, -c, 'echo >>"$SLIPWAY_DIST/assets/guide.md"']}]}`, fault.ExitRefused, "assets/guide.md"},
		{`hooks: {after: [{run: [sh, -c, 'rm "$SLIPWAY_DIST/images/ui/index.json"']}]}`, fault.ExitRefused, "images/ui/index.json"},
		{`hooks: {before: [{run: [sh, -c, 'echo boom; exit 4']}]}`, fault.ExitFailed, "hooks.before[0]: sh: exit status 4\nboom"},
		{`hooks: {before: [{run: [./missing]}]}`, fault.ExitInvalid, "slipway.yaml:3: hooks.before[0]"},
		{guide + `hooks: {before: [{run: [sh, -c, ': >docs/guide.md']}]}`, fault.ExitInvalid, "guide.md has 0 bytes"},
		{`downloads: [{name: a, files: [{src: gone}]}]`, fault.ExitInvalid, "slipway.yaml:3: downloads[0].files[0]: gone matches no file"},
		{strings.Replace(guide, "guide.md", "Tern-1.2.3.tgz", 1) + `charts: {packages: [{name: core, path: chart}]}`, fault.ExitInvalid, "tern-1.2.3.tgz is already that of downloads[0]"},
	} {
		result, err := Run(t.Context(), request(t, start+c.yaml, 0o644))
		if result != nil || fault.ExitStatus(err) != c.status || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s\ngot %v, want status %d and %q", c.yaml, err, c.status, c.want)
		}
	}
}

// wantProblems compares the problems in err with the starts of their messages.
func wantProblems(t *testing.T, err error, want ...string) {
	t.Helper()
	var several interface{ Unwrap() []error }
	if !errors.As(err, &several) || fault.ExitStatus(err) != fault.ExitInvalid || len(several.Unwrap()) != len(want) {
		t.Fatalf("want %d problems, got:\n%v", len(want), err)
	}
	for i, got := range several.Unwrap() {
		if !strings.HasPrefix(got.Error(), "slipway.yaml:"+want[i]) {
			t.Errorf("got %v\nwant %s", got, want[i])
		}
	}
}

func BenchmarkRun(b *testing.B) {
	req := request(b, project, 0o644)
	for b.Loop() {
		req.Dist = b.TempDir()
		must(Run(b.Context(), req))
	}
}

func TestAnOversizedAssetIsRefusedUnread(t *testing.T) {
	for name, yaml := range map[string]string{
		"download":   "downloads: [{name: huge.bin, format: file, files: [{src: huge.bin}]}]",
		"after hook": `hooks: {after: [[sh, -c, 'mv huge.bin "$SLIPWAY_ASSETS"']]}`,
	} {
		t.Run(name, func(t *testing.T) {
			req := request(t, "project: tern\n"+yaml, 0o644)
			sparse := must(os.Create(filepath.Join(req.Source, "huge.bin")))
			must(0, errors.Join(sparse.Truncate(MaxAssetSize+1), sparse.Close()))
			equal(t, name == "download", Check(t.Context(), req.Config, req.Vars, req.Source, req.Env) != nil)
			if _, err := Run(t.Context(), req); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), "2 GiB") {
				t.Errorf("got %v", err)
			}
			equal(t, 0, len(must(os.ReadDir(filepath.Join(req.Dist, "assets")))))
		})
	}
}
