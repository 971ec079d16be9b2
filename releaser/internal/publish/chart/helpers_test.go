package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	helm "helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

const digest = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

func testVars() config.Vars {
	return config.Vars{
		Tag: "v2.0.0", Version: "2.0.0", ChartVersion: "2.0.0",
		Images: map[string]config.ImageRef{"app": {Repository: "registry.example/app", Tag: "v2.0.0", Digest: digest}},
	}
}

// project holds the files of a repository by path.
type project map[string]string

// chartAt returns a chart that renders one ConfigMap. Extra is added to Chart.yaml.
func chartAt(dir, name, version, extra string) project {
	return project{
		dir + "/Chart.yaml":  fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n%s", name, version, extra),
		dir + "/values.yaml": "# The image.\nimage:\n  tag: dev # set at release\n",
		dir + "/templates/map.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Chart.Name }}\n" +
			"data:\n  is: \"{{ .Chart.Name }} {{ .Chart.Version }} {{ .Values.image.tag }}\"\n",
	}
}

// app returns the chart that most tests package.
func app(extra string) project { return chartAt("app", "app", "0.1.0", extra) }

func appPackage() config.Package { return config.Package{Name: "app", Path: "app"} }

func needs(dependencies ...string) string {
	return "dependencies:\n- {" + strings.Join(dependencies, "}\n- {") + "}\n"
}

func (p project) with(others ...project) project {
	all := maps.Clone(p)
	for _, other := range others {
		maps.Copy(all, other)
	}
	return all
}

func (p project) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range p {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, []byte(text), 0o644))
	}
	return dir
}

func (p project) pack(t testing.TB, packager Packager, pkg config.Package) Chart {
	t.Helper()
	c, err := p.try(t, packager, pkg)
	check(t, err)
	return c
}

func (p project) try(t testing.TB, packager Packager, pkg config.Package) (Chart, error) {
	t.Helper()
	return packager.Package(t.Context(), p.write(t), t.TempDir(), pkg, testVars())
}

// published returns the archive of a chart that keeps its version.
func published(t testing.TB, name, version string) Chart {
	t.Helper()
	return chartAt("c", name, version, "").pack(t, Packager{}, config.Package{Path: "c", Version: config.Keep})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError checks an error's class and words, and that it goes on to tell the fix.
func wantError(t testing.TB, err, class error, words ...string) {
	t.Helper()
	if !errors.Is(err, class) {
		t.Fatalf("got error %v, want one of class %q", err, class)
	}
	wantText(t, err.Error(), append(words, "\n")...)
}

func wantText(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

func logTo(log *strings.Builder) func(string, ...any) {
	return func(format string, args ...any) { fmt.Fprintf(log, format+"\n", args...) }
}

func bytesOf(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func load(t testing.TB, c Chart) *helm.Chart {
	t.Helper()
	loaded, err := loader.Load(c.Path)
	check(t, err)
	return loaded
}

// render returns the manifests that Helm would install.
func render(t testing.TB, c Chart) string {
	t.Helper()
	loaded := load(t, c)
	check(t, chartutil.ProcessDependenciesWithMerge(loaded, nil))
	values, err := chartutil.ToRenderValues(loaded, nil, chartutil.ReleaseOptions{Name: "test"}, nil)
	check(t, err)
	manifests, err := engine.Render(loaded, values)
	check(t, err)
	return fmt.Sprint(manifests)
}

// contents returns the files of an archive, byte for byte.
func contents(t testing.TB, c Chart) project {
	t.Helper()
	zipped, err := gzip.NewReader(bytes.NewReader(bytesOf(t, c.Path)))
	check(t, err)
	all := project{}
	for r := tar.NewReader(zipped); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return all
		}
		check(t, err)
		data, err := io.ReadAll(r)
		check(t, err)
		all[header.Name] = string(data)
	}
}
