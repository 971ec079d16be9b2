package build

import (
	"archive/tar"
	"bytes"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// imageOf returns an image with a plain layer for each set of files.
func imageOf(platform string, layers ...map[string]string) v1.Image {
	p := must(v1.ParsePlatform(platform))
	img := must(mutate.ConfigFile(mutate.MediaType(empty.Image, types.OCIManifestSchema1), &v1.ConfigFile{OS: p.OS, Architecture: p.Architecture, RootFS: v1.RootFS{Type: "layers"}}))
	for _, files := range layers {
		var data bytes.Buffer
		w := tar.NewWriter(&data)
		for _, name := range slices.Sorted(maps.Keys(files)) {
			must(0, w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))}))
			must(io.WriteString(w, files[name]))
		}
		must(0, w.Close())
		img = must(mutate.AppendLayers(img, static.NewLayer(data.Bytes(), types.OCIUncompressedLayer)))
	}
	return img
}

func indexOf(images ...v1.Image) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, img := range images {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: must(img.ConfigFile()).Platform()}})
	}
	return index
}

func writeTar(file, dir string) {
	f := must(os.Create(file))
	w := tar.NewWriter(f)
	must(0, w.AddFS(os.DirFS(dir)))
	must(0, w.Close())
	must(0, f.Close())
}

func TestPrebuiltLayouts(t *testing.T) {
	amd64, arm64 := imageOf("linux/amd64", map[string]string{"a": "1"}), imageOf("linux/arm64", map[string]string{"a": "2"})
	index := indexOf(amd64, arm64, imageOf("unknown/unknown"))
	run := func(settings string) (*Result, error) {
		req := request(t, "project: tern\nimages: [{name: ui, repositories: [r.example/ui], "+settings+"}]\n", 0o644)
		at := func(name string) layout.Path { return must(layout.Write(filepath.Join(req.Source, name), empty.Index)) }
		must(0, at("v1.2.3+b").AppendIndex(index))
		must(0, at("single").AppendImage(amd64))
		must(layout.Write(filepath.Join(req.Source, "flat"), indexOf(amd64, arm64)))
		writeTar(filepath.Join(req.Source, "image.tar"), filepath.Join(req.Source, "v1.2.3+b"))
		two, damaged := at("two"), at("damaged")
		must(0, two.AppendImage(amd64))
		must(0, two.AppendImage(arm64))
		must(0, damaged.AppendIndex(index))
		must(0, os.WriteFile(filepath.Join(string(damaged), "blobs/sha256", must(arm64.Manifest()).Layers[0].Digest.Hex), []byte("other"), 0o644))
		must(0, os.Symlink(t.TempDir(), filepath.Join(req.Source, "outside")))
		return Run(t.Context(), req)
	}
	for _, name := range []string{`"{{ .Tag }}"`, "image.tar"} {
		img := must(run("platforms: [linux/arm64/v8], prebuilt: {layout: " + name + "}")).Images[0]
		equal(t, must(index.Digest()).String(), img.Digest)
		equal(t, []config.Platform{"linux/amd64", "linux/arm64"}, img.Platforms)
		must(0, validate.Index(img.Index, validate.Fast))
	}
	equal(t, 2, len(must(run("prebuilt: {layout: flat}")).Images[0].Platforms))
	member := must(must(run("prebuilt: {layout: single}")).Images[0].Index.IndexManifest()).Manifests[0]
	equal(t, must(amd64.Digest()).String()+" linux/amd64", member.Digest.String()+" "+member.Platform.String())

	for settings, want := range map[string]string{
		"prebuilt: {layout: single}, platforms: [linux/arm64]": "platforms: the image is for [linux/amd64], and not for linux/arm64",
		"prebuilt: {layout: two}":                              "the layout holds 2 images",
		"prebuilt: {layout: damaged}":                          "is missing or damaged",
		"prebuilt: {layout: docs}":                             "not an OCI layout: it has no index.json",
		"prebuilt: {layout: go.mod}":                           "not an OCI layout",
		"prebuilt: {layout: gone}":                             "prebuilt.layout: gone: file does not exist",
		"prebuilt: {layout: outside}":                          "stays inside the repository",
		"prebuilt: {reference: 'Not One'}":                     "is not an image reference",
	} {
		if _, err := run(settings); fault.ExitStatus(err) != fault.ExitInvalid || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}

// The engine here is a script that saves a given image, with plain layers as docker save does.
func TestDockerfileThroughShards(t *testing.T) {
	const yaml = `project: tern
binaries: [{name: tern, main: ./cmd/tern}]
images:
  - {name: ui, repositories: [r.example/ui], dockerfile: docs/guide.md, binaries: [tern], files: [{src: docs/more.md}], platforms: [linux/amd64]}
`
	work := t.TempDir()
	must(0, os.WriteFile(filepath.Join(work, "podman"), []byte(`#!/bin/sh
for last; do :; done
case $1 in
build) cp -R "$last" "$WORK/context" ;;
save) cp "$WORK/image.tar" . ;;
esac`), 0o755))
	t.Setenv("PATH", work+string(os.PathListSeparator)+os.Getenv("PATH"))
	withEngine := func() Request {
		req := request(t, yaml, 0o644)
		req.Env = append(req.Env, "SLIPWAY_IMAGE_ENGINE=podman", "WORK="+work)
		return req
	}
	saves := func(img v1.Image) {
		dir := t.TempDir()
		must(0, must(layout.Write(dir, empty.Index)).AppendImage(img))
		writeTar(filepath.Join(work, "image.tar"), dir)
	}

	saves(imageOf("linux/arm64"))
	if _, err := Run(t.Context(), withEngine()); err == nil || !strings.Contains(err.Error(), "the engine built an image for linux/arm64") {
		t.Errorf("got %v, want the platform refused", err)
	}
	program := text(work, "context/tern")
	if program != text(work, "context/linux/amd64/tern") || text(work, "context/docs/more.md") == "" || len(must(os.ReadDir(work+"/context"))) != 3 {
		t.Error("the context does not hold just the binary, twice, and the file")
	}

	saves(imageOf("linux/amd64", map[string]string{
		"bin/removed": program, "bin/script": "#!/bin/sh\n", "etc/os-release": "ID=debian\nVERSION_ID=\"12\"\n",
		"var/lib/dpkg/status": "Package: libc6\nStatus: install ok installed\nArchitecture: amd64\nVersion: 2.36-9\nDescription: C\n Version: none\n\n" +
			"Package: purged\nStatus: deinstall ok config-files\nVersion: 1\n",
		"var/lib/dpkg/status.d/tzdata": "Package: tzdata\nVersion: 2025b\n", "lib/apk/db/installed": "P:musl\nV:1.2.5-r0\nA:x86_64\n\n",
	}, map[string]string{"bin/.wh.removed": "", "usr/bin/tern": program}))
	whole := must(Run(t.Context(), withEngine()))
	must(0, validate.Index(whole.Images[0].Index))
	document := text(whole.Images[0].SBOM)
	for want, listed := range map[string]bool{
		`"name": "/usr/bin/tern"`: true, `"pkg:golang/example.com/tern"`: true, "pkg:golang/stdlib@": true, "Slipway did not assemble": true,
		"pkg:deb/debian/libc6@2.36-9?arch=amd64": true, "distro=debian-12": true, "tzdata@2025b": true, "musl@1.2.5-r0": true,
		"purged": false, "removed": false, "script": false,
	} {
		if strings.Contains(document, want) != listed {
			t.Errorf("the SBOM has %s: %t", want, !listed)
		}
	}

	shard, join := withEngine(), withEngine()
	must(0, RunShard(t.Context(), shard, "linux-amd64"))
	must(0, os.Remove(filepath.Join(work, "image.tar")))
	join.Shards = map[string]string{"linux-amd64": shard.Dist}
	joined := must(Run(t.Context(), join))
	equal(t, whole.Images[0].Digest, joined.Images[0].Digest)
	equal(t, document, text(joined.Images[0].SBOM))
}

func TestForeignImageSettings(t *testing.T) {
	const start = "project: tern\nbinaries: [{name: tern, main: ./cmd/tern}]\nimages:\n- {name: ui, repositories: [r.example/ui], "
	for settings, want := range map[string]string{
		"dockerfile: Dockerfile":                                   "dockerfile: Dockerfile: file does not exist",
		"dockerfile: docs":                                         "docs is not a file",
		"dockerfile: ../Dockerfile":                                "outside the repository",
		"dockerfile: go.mod, context: go.mod":                      "go.mod is not a folder",
		"dockerfile: go.mod, engine: podmann":                      `there is no engine "podmann"`,
		"dockerfile: go.mod, user: root":                           "user: the Dockerfile decides this",
		"dockerfile: go.mod, buildArgs: {V: '{{ .Tga }}'}":         "buildArgs.V",
		"dockerfile: go.mod, binaries: [{name: tern, path: /bin}]": "not a file in the build context",
		"dockerfile: go.mod, prebuilt: {layout: docs}":             "dockerfile: a prebuilt image ships as it is",
		"binaries: [tern], target: run":                            "target: only an image from a Dockerfile",
		"prebuilt: {}":                                             "want one of layout and reference",
		"prebuilt: {layout: out}":                                  "layout: out: file does not exist",
	} {
		cfg, err := config.Parse("slipway.yaml", []byte(start+settings+"}\n"), "acme/tern")
		if req := request(t, "project: tern", 0o644); err == nil {
			err = Check(t.Context(), cfg, req.Vars, req.Source, req.Env)
		}
		if fault.ExitStatus(err) != fault.ExitInvalid || !strings.Contains(err.Error(), "slipway.yaml:4: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}
