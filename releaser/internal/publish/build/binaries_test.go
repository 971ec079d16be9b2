package build

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
)

const (
	oneBinary    = "project: tern\ndownloads: [{name: tern, binaries: [tern], platforms: [linux/amd64], format: file}]\n"
	emptyProgram = "package main\n\nfunc main() {}\n"
)

// taggedRequest commits and tags the files, and asks for a build of their export.
func taggedRequest(t *testing.T, yaml, tag string, files map[string]string) (Request, *gittest.Repo) {
	repo := gittest.New(t)
	commit := repo.Commit("One", files)
	revision := git.Revision{Commit: commit, Tag: tag, TagRef: git.Ref{ID: repo.Tag(tag, nil), Peeled: commit}}
	req := request(t, yaml, 0o644)
	req.Source, req.Vars.Tag, req.Vars.Commit = filepath.Join(t.TempDir(), "source"), tag, string(commit)
	req.Env = append(req.Env, repo.Env...)
	req.WorkTree = must(gittest.NewScratch(t, repo.Open()).Export(t.Context(), revision, req.Source))
	return req, repo
}

func TestBinaryIsThatOfGoBuildAtTheTag(t *testing.T) {
	module := func(path string) string { return "module " + path + "\n\ngo 1.24\n" }
	const app, pseudo = "example.com/tern", "v0.0.0-20250514120000-"
	for _, c := range []struct{ name, tag, rootModule, dir, version string }{
		{"semver", "v1.2.3", app, ".", "v1.2.3"},
		{"v2", "v2.0.0", app + "/v2", ".", "v2.0.0"},
		{"v2 without /v2", "v2.0.0", app, ".", pseudo},
		{"gopkg.in", "v1.2.3", "gopkg.in/tern.v1", ".", "(devel)"},
		{"no semver", "edge-25.5.1", app, ".", pseudo},
		{"subfolder with its own tag", "cli/v1.2.3", app, "cli", "v1.2.3"},
		{"subfolder", "v1.2.3", app, "cli", pseudo},
		{"subfolder and no root module", "v1.2.3", "", "cli", "(devel)"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			files := map[string]string{c.dir + "/main.go": emptyProgram}
			if c.rootModule != "" {
				files["go.mod"] = module(c.rootModule)
			}
			if c.dir != "." {
				files[c.dir+"/go.mod"] = module(app + "/" + c.dir)
			}
			yaml := oneBinary + "binaries: [{name: tern, dir: " + c.dir + "}]\n"
			req, repo := taggedRequest(t, yaml, c.tag, files)
			must(Run(t.Context(), req))
			released := filepath.Join(req.Dist, "assets", "tern")
			if info := must(buildinfo.ReadFile(released)); !strings.HasPrefix(info.Main.Version, c.version) {
				t.Errorf("want the version %s in:\n%s", c.version, info)
			}

			plain := filepath.Join(t.TempDir(), "plain")
			cmd := exec.Command("go", "build", "-trimpath", "-gcflags=all=-dwarf=false", "-ldflags=-s -w", "-o", plain)
			cmd.Dir, cmd.Env = filepath.Join(repo.Dir, c.dir), slices.Concat(req.Env, []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64"})
			must(cmd.Output())
			if text(plain) != text(released) {
				t.Errorf("go build gives other bytes:\n%s\n%s", must(buildinfo.ReadFile(plain)), must(buildinfo.ReadFile(released)))
			}
		})
	}
}

func TestEarlierBuildOfTheCommitChangesNoVersion(t *testing.T) {
	files := map[string]string{"go.mod": "module example.com/tern\n\ngo 1.24\n", "main.go": emptyProgram}
	for tag, want := range map[string]string{"v1.2.3": "v1.2.3", "edge-25.5.1": "v0.0.0-20250514120000-"} {
		req, repo := taggedRequest(t, oneBinary+"binaries: [{name: tern}]\n", tag, files)
		req.Env = append(req.Env, "GOMODCACHE="+t.TempDir())

		// A clone that lacks the tag, and has one from which Go counts on.
		repo.Git("tag", "--delete", tag)
		repo.Git("tag", "v1.0.0+build")
		earlier := filepath.Join(t.TempDir(), "earlier")
		cmd := exec.Command("go", "build", "-trimpath", "-o", earlier)
		cmd.Dir, cmd.Env = repo.Dir, append(slices.Clone(req.Env), "CGO_ENABLED=0", "GOFLAGS=-buildvcs=true")
		must(cmd.Output())
		if version := must(buildinfo.ReadFile(earlier)).Main.Version; !strings.HasPrefix(version, "v1.0.1-0.") {
			t.Fatalf("the earlier build has the version %s, want a pseudo-version after v1.0.0", version)
		}

		must(Run(t.Context(), req))
		if version := must(buildinfo.ReadFile(filepath.Join(req.Dist, "assets", "tern"))).Main.Version; !strings.HasPrefix(version, want) {
			t.Errorf("%s: got the version %s, want %s", tag, version, want)
		}
	}
}

func TestBuildInformationIsChecked(t *testing.T) {
	files := map[string]string{"go.mod": "module example.com/tern\n\ngo 1.24\n", "main.go": emptyProgram}
	for want, setting := range map[string]string{
		"says that the commit was modified": "status.showUntrackedFiles=all",
		"in place of v1.2.3":                "log.excludeDecoration=refs/tags/",
	} {
		req, _ := taggedRequest(t, oneBinary+"binaries: [{name: tern}]\n", "v1.2.3", files)
		must(0, os.WriteFile(filepath.Join(req.Source, "generated"), nil, 0o644))
		req.Env = append(req.Env, "GIT_CONFIG_PARAMETERS='"+setting+"'")
		if _, err := Run(t.Context(), req); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", setting, err, want)
		}
	}
	req, _ := taggedRequest(t, oneBinary+"binaries: [{name: tern, flags: [-buildvcs=false]}]\n", "v1.2.3", files)
	must(Run(t.Context(), req))
	equal(t, "(devel)", must(buildinfo.ReadFile(filepath.Join(req.Dist, "assets", "tern"))).Main.Version)
}

func TestShardKnowsTheStampsOfOtherPlatforms(t *testing.T) {
	const yaml = `project: tern
binaries: [{name: tern, main: ./cmd/tern, stamp: {main.service: tern}}]
downloads: [{binaries: [tern], platforms: [linux/amd64, windows/amd64]}]
`
	for platforms, refused := range map[string]bool{"linux/amd64, windows/amd64": false, "linux/amd64": true} {
		req := request(t, strings.Replace(yaml, "linux/amd64, windows/amd64", platforms, 1), 0o644)
		must(0, os.WriteFile(filepath.Join(req.Source, "cmd/tern/service_windows.go"), []byte("package main\n\nvar service string\n"), 0o644))
		if err := RunShard(t.Context(), req, "linux-amd64"); (err != nil) != refused {
			t.Errorf("%s: got %v", platforms, err)
		}
	}
}

func TestCheckUnread(t *testing.T) {
	unread := []git.UnreadSubmodule{{Path: "third/lib/private", Cause: "denied"}}
	for src, refused := range map[string]bool{
		".": true, "third/lib": true, "third/*": true, "**/*.md": true, "third/lib/private/a": true,
		"docs": false, "*.md": false, "third/lib/LICENSE": false, "third/lib/*.md": false, "docs/**": false,
	} {
		req := request(t, "project: tern\ndownloads: [{name: a, files: [{src: '"+src+"'}]}]", 0o644)
		if err := CheckUnread(req.Config, req.Vars, req.Source, unread); (err != nil) != refused {
			t.Errorf("%s: got %v", src, err)
		}
	}
	req := request(t, "project: tern\ncharts: {packages: [{name: core, path: third/lib}]}", 0o644)
	wantProblems(t, CheckUnread(req.Config, req.Vars, req.Source, unread), "2: charts.packages[0]: third/lib takes in the submodule third/lib/private")
}

func TestBuildContextWithAnUnreadSubmodule(t *testing.T) {
	unread := []git.UnreadSubmodule{{Path: "docs/lib/private", Cause: "denied"}}
	for _, c := range []struct{ context, file, patterns, want string }{
		{"chart", ".dockerignore", "", ""},
		{".", ".dockerignore", "*.md", "list docs/lib/private in .dockerignore"},
		{".", ".dockerignore", "# Unused.\n/docs/lib/", ""},
		{".", "Dockerfile.dockerignore", "**/private", ""},
		{"docs", ".dockerignore", "docs", "list lib/private in .dockerignore"},
		{"./docs", "docs/.dockerignore", "lib/private", ""},
	} {
		req := request(t, "project: tern\nimages: [{name: a, repositories: [r.example/a], dockerfile: Dockerfile, context: "+c.context+"}]", 0o644)
		must(0, os.WriteFile(filepath.Join(req.Source, c.file), []byte(c.patterns), 0o644))
		err := CheckUnread(req.Config, req.Vars, req.Source, unread)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestEmbeddedFolderWithAnUnreadSubmodule(t *testing.T) {
	for pattern, refused := range map[string]bool{"all:theme": true, "theme/*.css": false} {
		req, _ := taggedRequest(t, oneBinary+"binaries: [{name: tern}]\n", "v1.2.3", map[string]string{
			"go.mod":          "module example.com/tern\n\ngo 1.24\n",
			"main.go":         "package main\n\nimport _ \"example.com/tern/web\"\n\nfunc main() {}\n",
			"web/web.go":      "package web\n\nimport \"embed\"\n\n//go:embed " + pattern + "\nvar Files embed.FS\n",
			"web/theme/a.css": "a {}",
		})
		req.WorkTree.Unread = []git.UnreadSubmodule{{Path: "web/theme/fonts", Cause: "denied"}}
		_, err := Run(t.Context(), req)
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "go:embed of web/theme takes in the submodule web/theme/fonts") {
			t.Errorf("%s: got %v", pattern, err)
		}
	}
}

func TestSharedStampThatMissesAProgram(t *testing.T) {
	const yaml = `project: tern
binaries:
  - {name: tern, main: ./server, stamp: &stamps {example.com/tern/old.Version: v1%s}}
  - {name: tool, main: ./tool, stamp: *stamps}
downloads: [{name: all, binaries: [tern, tool], platforms: [linux/amd64]}]
`
	const warning = "binary tern does not have example.com/tern/old.Version"
	for _, c := range []struct{ declaration, moreStamps, refusal string }{
		{`var Version = "dev"`, "", `whose example.com/tern/info.Version would stay "dev"`},
		{`var version = "v0.0.0-unknown"`, "", "example.com/tern/info.version would stay"},
		{`var Version = "dev"`, ", example.com/tern/info.Version: v1", ""},
		{`var Version = "v1alpha1"`, "", ""},
	} {
		program := func(pkg string) string {
			return "package main\n\nimport _ \"example.com/tern/" + pkg + "\"\n\nfunc main() {}\n"
		}
		req, _ := taggedRequest(t, fmt.Sprintf(yaml, c.moreStamps), "v1.2.3", map[string]string{
			"go.mod":         "module example.com/tern\n\ngo 1.24\n",
			"server/main.go": program("info"),
			"info/info.go":   "package info\n\n" + c.declaration + "\n",
			"tool/main.go":   program("old"),
			"old/old.go":     "package old\n\nvar Version = \"dev\"\n",
		})
		var warnings string
		req.Warn = func(format string, args ...any) { warnings += fmt.Sprintf(format, args...) }
		_, err := Run(t.Context(), req)
		if c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s: got %v, want %q", c.declaration, err, c.refusal)
		}
		if c.refusal == "" && (err != nil || !strings.Contains(warnings, warning)) {
			t.Errorf("%s: got %v and the warnings %q", c.declaration, err, warnings)
		}
	}
}
