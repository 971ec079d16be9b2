package chart

import (
	"io"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	helmdownloader "helm.sh/helm/v3/pkg/downloader"
	"helm.sh/helm/v3/pkg/getter"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

func TestLocalDependencies(t *testing.T) {
	c := app(needs(
		"name: db, version: ^1.0.0, repository: 'file://../db', alias: primary",
		"name: db, version: ^1.0.0, repository: 'file://../db', alias: replica",
	)).with(
		chartAt("db", "db", "1.10", needs("name: partials, version: 0.10, repository: 'file://../lib/partials'")),
		project{
			"db/templates/NOTES.txt":        `{{ include "greeting" . }}`,
			"lib/partials/Chart.yaml":       "apiVersion: v2\nname: partials\nversion: 0.10.0\ntype: library\n",
			"lib/partials/templates/_a.tpl": `{{ define "greeting" }}from the library{{ end }}`,
			"app/charts/db-1.0.0.tgz":       string(bytesOf(t, published(t, "db", "1.0.0").Path)),
		},
	).pack(t, Packager{}, appPackage())
	wantText(t, render(t, c), "primary 1.10 dev", "replica 1.10 dev", "from the library")
	want := []Dependency{{"db", "1.10", "file://../db"}, {"partials", "0.10.0", "file://../lib/partials"}}
	if diff := cmp.Diff(want, c.Dependencies); diff != "" {
		t.Error(diff)
	}
}

func TestVendoredDependencies(t *testing.T) {
	c := app(needs(
		"name: db, version: 1.x, repository: 'https://charts.example', alias: old",
		"name: db, version: 2.x, repository: 'oci://registry.example', alias: new",
		"name: folder",
	)).with(chartAt("app/charts/folder", "folder", "3.0.0", ""), project{
		"app/charts/db-1.0.0.tgz":   string(bytesOf(t, published(t, "db", "1.0.0").Path)),
		"app/charts/db-2.0.0.tgz":   string(bytesOf(t, published(t, "db", "2.0.0").Path)),
		"app/charts/.gitkeep":       "",
		"app/.helmignore":           "*.bak",
		"app/charts/folder/key.bak": "x",
	}).pack(t, Packager{}, appPackage())
	wantText(t, render(t, c), "old 1.0.0", "new 2.0.0", "folder 3.0.0")
	if _, ok := contents(t, c)["app/charts/folder/key.bak"]; ok {
		t.Error("an ignored file was packaged")
	}
}

// locked returns p with the lock file that Helm writes for the chart in app.
func (p project) locked(t *testing.T, lock string) project {
	t.Helper()
	source, home := p.write(t), t.TempDir()
	manager := helmdownloader.Manager{
		Out: io.Discard, ChartPath: filepath.Join(source, "app"),
		Getters:          getter.Providers{{Schemes: []string{"http"}, New: getter.NewHTTPGetter}},
		RepositoryConfig: filepath.Join(home, "repositories.yaml"), RepositoryCache: home,
	}
	t.Setenv("HELM_CACHE_HOME", home)
	check(t, manager.Update())
	return p.with(project{"app/" + lock: string(bytesOf(t, filepath.Join(source, "app", lock)))})
}

func TestDependencyThatIsAPackage(t *testing.T) {
	declared := needs("name: crds, version: 0.1.0, repository: 'file://../crds', alias: types")
	for lock, parent := range map[string]project{
		chartLock:        app(declared),
		requirementsLock: app("").with(project{"app/Chart.yaml": "apiVersion: v1\nname: app\nversion: 0.1.0\n", "app/requirements.yaml": declared}),
	} {
		p := parent.with(chartAt("crds", "crds", "0.1.0", "")).locked(t, lock)
		plain := p.pack(t, Packager{}, appPackage())
		wantText(t, render(t, plain), "types 0.1.0 dev")
		if load(t, plain).Lock == nil {
			t.Errorf("%s was dropped, though it holds", lock)
		}

		packages := []config.Package{pinned(config.Package{Name: "crds", Path: "crds"}), appPackage()}
		c := p.pack(t, Packager{Packages: packages}, appPackage())
		wantText(t, render(t, c), "types 2.0.0 v2.0.0@"+digest)
		if loaded := load(t, c); loaded.Lock != nil || loaded.Metadata.Dependencies[0].Version != "2.0.0" {
			t.Errorf("got the lock %v and the dependency %v", loaded.Lock, loaded.Metadata.Dependencies[0])
		}
	}
}

func TestBadDependenciesAreExplained(t *testing.T) {
	db := chartAt("db", "db", "1.0.0", "")
	on := func(repository string) project {
		return app(needs("name: db, version: 1.0.0, repository: '" + repository + "'")).with(db)
	}
	for want, p := range map[string]project{
		"app -> db -> app":                  on("file://../db").with(chartAt("db", "db", "1.0.0", needs("name: app, repository: 'file://../app'"))),
		"app -> app":                        on("file://."),
		"../db is outside the repository":   on("file://../../db"),
		"/srv/db is outside the repository": on("file:///srv/db"),
		"there is no folder gone":           on("file://../gone"),
		"the chart in db is named other":    on("file://../db").with(chartAt("db", "other", "1.0.0", "")),
		"db has version 2.0.0, but 1.0.0":   on("file://../db").with(chartAt("db", "db", "2.0.0", "")),
		"charts/ has no version in 1.0.0":   on(""),
		"helm repo add":                     on("@stable"),
		"not an https://":                   on("s3://bucket"),
		"holds a login":                     on("https://me:secret@charts.example"),
		"plainHTTP":                         on("http://charts.example"),
		`"newest" is not a version`:         app(needs("name: db, version: newest")),
		"a dependency is empty":             app("dependencies:\n-\n"),
		"are both db 1.0.0, but differ": app(needs("name: db, repository: 'file://../db'", "name: db, alias: b, repository: 'file://../fork'")).
			with(db, chartAt("fork", "db", "1.0.0", "description: a fork")),
	} {
		t.Run(want, func(t *testing.T) {
			_, err := Packager{}.Check(p.write(t), appPackage(), testVars())
			wantError(t, err, fault.ErrInvalid, "app/Chart.yaml", want)
		})
	}
}

func TestCheckDoesWithoutDownloads(t *testing.T) {
	p := app(needs("name: common, version: 1.0.0, repository: 'https://charts.example'")).
		with(project{"app/templates/a.yaml": `{{ include "common.labels" . }}`})
	pkg := appPackage()
	pkg.Values = map[string]config.Scalar{"common.tag": {Text: "x"}}
	got, err := Packager{}.Check(p.write(t), pkg, testVars())
	if got != (Identity{"app", "2.0.0"}) || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
	_, err = Packager{}.Check(p.with(project{"app/templates/b.yaml": "{{ if }}"}).write(t), pkg, testVars())
	wantError(t, err, fault.ErrInvalid, "app/templates/b.yaml:1")
	_, err = p.try(t, Packager{}, pkg)
	wantError(t, err, fault.ErrInvalid, "this run is offline")
}
