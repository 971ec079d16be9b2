package archive

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
)

func wantInvalid(t *testing.T, err error, text string) {
	t.Helper()
	if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want bad input with %q", err, text)
	}
}

// tree returns a source folder that has a file called private beside it.
func tree(t *testing.T) string {
	root := filepath.Join(t.TempDir(), "source")
	for name, mode := range map[string]os.FileMode{
		"../private": 0o644, "LICENSE": 0o600, "run.sh": 0o700, "docs/a.md": 0o664, "docs/b.txt": 0o644,
		"docs/deep/c.md": 0o644, "docs/.git/config": 0o644, "ui/[id].js": 0o644, "bad/ok.md": 0o644, "loop/x": 0o644,
	} {
		must(0, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		must(0, os.WriteFile(filepath.Join(root, name), []byte(name), mode))
	}
	for name, target := range map[string]string{
		"COPYING": "LICENSE", "manual": "docs/deep", "bad/out": "../../private", "bad/up": "../..",
		"dangling": "nowhere", "loop/self": ".", "absolute": filepath.Join(root, "../private"),
	} {
		must(0, os.Symlink(target, filepath.Join(root, name)))
	}
	return root
}

func TestSelect(t *testing.T) {
	root := tree(t)
	for _, c := range []struct {
		Selection
		want string // name=content:mode
	}{
		{Selection{Src: "./LICENSE"}, "LICENSE=LICENSE:644"},
		{Selection{Src: "run.sh", Dst: "bin/go"}, "bin/go=run.sh:755"},
		{Selection{Src: "docs/a.md", Dst: "/etc/", Mode: 0o400}, "/etc/a.md=docs/a.md:400"},
		{Selection{Src: "docs/a.md", Dst: "."}, "a.md=docs/a.md:644"},
		{Selection{Src: "docs/", Dst: "x"}, "x/a.md=docs/a.md:644 x/b.txt=docs/b.txt:644 x/deep/c.md=docs/deep/c.md:644"},
		{Selection{Src: "docs/*.md"}, "docs/a.md=docs/a.md:644"},
		{Selection{Src: "docs/d*", Dst: "x"}, "x/deep/c.md=docs/deep/c.md:644"},
		{Selection{Src: "docs/**/*.md", Dst: "x"}, "x/a.md=docs/a.md:644 x/deep/c.md=docs/deep/c.md:644"},
		{Selection{Src: "docs/**/**/c.md"}, "docs/deep/c.md=docs/deep/c.md:644"},
		{Selection{Src: "*.sh", Dst: "x"}, "x/run.sh=run.sh:755"},
		{Selection{Src: "*/ok.md"}, "bad/ok.md=bad/ok.md:644"},
		{Selection{Src: "ui/[id].js", Dst: "page.js"}, "page.js=ui/[id].js:644"},
		{Selection{Src: "COPYING"}, "COPYING=LICENSE:644"},
		{Selection{Src: "manual"}, "manual/c.md=docs/deep/c.md:644"},
	} {
		entries, err := Select(root, c.Selection)
		var got []string
		for _, e := range entries {
			got = append(got, fmt.Sprintf("%s=%s:%o", e.Name, must(os.ReadFile(e.Path)), e.Mode))
		}
		if err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %v, %v; want %s", c.Selection, got, err, c.want)
		}
	}
}

func TestSelectRefuses(t *testing.T) {
	root := tree(t)
	for s, want := range map[Selection]string{
		{Src: "missing"}:                "missing matches no file",
		{Src: "LICENSE/x"}:              "matches no file",
		{Src: "docs/*.pdf"}:             "matches no file",
		{Src: "docs/[a"}:                "not a valid pattern",
		{Src: "../private"}:             "not inside the repository",
		{Src: "docs/../../private"}:     "not inside the repository",
		{Src: root + "/LICENSE"}:        "not inside the repository",
		{Src: "LICENSE", Dst: "a/../b"}: "holds ..",
		{Src: "bad"}:                    "bad/out leads out",
		{Src: "bad/o*"}:                 "bad/out leads out",
		{Src: "bad/up/private"}:         "leads out",
		{Src: "bad/*/private"}:          "bad/up leads out",
		{Src: "absolute"}:               "leads out",
		{Src: "dangling"}:               "leads to no file",
		{Src: "loop"}:                   "loop/self is a link to a folder above it",
	} {
		_, err := Select(root, s)
		wantInvalid(t, err, want)
	}
}

func TestSelectStopsAtItsLimit(t *testing.T) {
	w := &walker{root: must(realPath(tree(t))), found: map[string]Entry{}, visited: MaxVisited - 2}
	wantInvalid(t, w.visit("docs", nil, nil), "limit of 200000")
}

func FuzzSelect(f *testing.F) {
	f.Add("docs/**/*.md", "x/")
	f.Add("bad/*/p*", "/etc")
	f.Fuzz(func(t *testing.T, src, dst string) {
		root := must(realPath(tree(t)))
		entries, _ := Select(root, Selection{Src: src, Dst: dst})
		for _, e := range entries {
			if !strings.HasPrefix(e.Path, root+"/") || !filepath.IsLocal(strings.TrimPrefix(e.Name, "/")) {
				t.Errorf("%s goes to %s", e.Path, e.Name)
			}
		}
	})
}
