package git_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
)

// shapes makes clones as they really are.
func shapes() map[string]func(t *testing.T, url string) *gittest.Repo {
	clone := func(flags ...string) func(*testing.T, string) *gittest.Repo {
		return func(t *testing.T, url string) *gittest.Repo { return gittest.Clone(t, url, flags...) }
	}
	return map[string]func(*testing.T, string) *gittest.Repo{
		"full":     clone(),
		"shallow":  clone("--depth=1"),
		"blobless": clone("--filter=blob:none"),
		"treeless": clone("--filter=tree:0"),
		"sparse":   clone("--filter=blob:none", "--sparse"),
		"linked": func(t *testing.T, url string) *gittest.Repo {
			linked := gittest.At(t, t.TempDir())
			gittest.Clone(t, url).Git("worktree", "add", "--detach", linked.Dir)
			return linked
		},
		"split-index": func(t *testing.T, url string) *gittest.Repo {
			return gittest.Clone(t, url, "--config=core.splitIndex=true")
		},
		"flattened-tag": func(t *testing.T, url string) *gittest.Repo {
			r := gittest.New(t)
			r.Git("remote", "add", "origin", url)
			r.Git("fetch", "--no-tags", "--depth=1", "origin", "main")
			r.Git("tag", "v1.1.0", "FETCH_HEAD")
			r.Git("checkout", "--detach", "v1.1.0")
			return r
		},
	}
}

func TestEveryShapeOfClone(t *testing.T) {
	work, remote := project(t)
	first, second, tag := work.ID("v1.0.0^{}"), work.ID("HEAD"), work.ID("v1.1.0")
	want := files{"src/main.go": "644 two", "docs/guide.md": "644 guide", "run.sh": "755 #!/bin/sh\n", ".gitignore": "644 *.log\ndist/\n"}
	for name, shape := range shapes() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, clone := t.Context(), shape(t, remote.URL())
			clone.Write(files{"new/file": "new", "run.sh": "edited", "a.log": "ignored", "out/x": "left out"})
			unchanged(t, clone.Dir)
			c := must(git.Open(ctx, filepath.Join(clone.Dir, "new"), clone.Env))
			equal(t, c.Root, must(filepath.EvalSymlinks(clone.Dir)))
			equal(t, c.Head, second)
			equal(t, must(c.TagsOnHead(ctx)), []string{"v1.1.0"})
			equal(t, must(c.Dirty(ctx, "new", "out/")), true)
			equal(t, must(c.Dirty(ctx, "new", "out/", "run.sh")), false)

			s := gittest.NewScratch(t, c)
			equal(t, must(s.ListRefs(ctx, remote.Remote())).Tag("v1.1.0"), git.Ref{ID: tag, Peeled: second})
			check(t, s.Fetch(ctx, remote.Remote(), tag))
			equal(t, must(s.ReadTag(ctx, tag)).Target, second)
			equal(t, must(s.Log(ctx, first, second)), []git.LogEntry{{ID: second, Subject: "Second", Body: "Why."}})
			equal(t, must(s.IsAncestor(ctx, first, second)), true)
			equal(t, string(must(s.ReadFile(ctx, first, "old.txt", limit))), "old")
			equal(t, must(export(t, s, remote.Remote(), second)), want)
			main := must(s.Snapshot(ctx, remote.Remote(), mainRef))
			equal(t, string(must(main.ReadFile(ctx, "docs/guide.md", limit))), "guide")
			check(t, s.Push(ctx, remote.Remote(),
				git.Update{Ref: "refs/test/" + name + "/root", New: commit(t, s, nil, files{"f": name})},
				git.Update{Ref: "refs/test/" + name + "/edit", New: commit(t, s, main, files{"docs/f": name})}))

			mirror := gittest.At(t, t.TempDir())
			m := must(git.NewMirror(mirror.Dir, clone.Env))
			check(t, m.Fill(ctx, c))
			equal(t, must(m.CommitWorkTree(ctx, gittest.Time(), "new", "out", "run.sh", "dist")), second)
			rehearsed := must(m.CommitWorkTree(ctx, gittest.Time(), "out", "dist"))
			check(t, m.SetTag(ctx, git.NewTag{Name: "v1.1.1", Commit: rehearsed, Time: gittest.Time()}, nil))
			dry := gittest.NewScratch(t, c)
			refs := must(dry.ListRefs(ctx, mirror.Remote()))
			equal(t, refs.Branch(refs.DefaultBranch), second)
			equal(t, refs.Tag("v1.1.0").Peeled, second)
			equal(t, must(export(t, dry, mirror.Remote(), refs.Tag("v1.1.1").Peeled)),
				files{"src/main.go": "644 two", "docs/guide.md": "644 guide", "run.sh": "644 edited", ".gitignore": want[".gitignore"], "new/file": "644 new"})
			equal(t, len(must(dry.Log(ctx, second, rehearsed))), 1)
			check(t, dry.Push(ctx, mirror.Remote(), git.Update{Ref: "refs/slipway/feed", New: commit(t, dry, nil, files{"f": "1"})}))
		})
	}
}

func TestOpen(t *testing.T) {
	t.Parallel()
	_, err := git.Open(t.Context(), t.TempDir(), gittest.Env(t))
	equal(t, fault.ExitStatus(err), fault.ExitInvalid)

	r := gittest.New(t)
	equal(t, r.Open().Head, "")
	equal(t, len(must(r.Open().ReachableTags(t.Context()))), 0)
	r.Commit("One", nil)
	r.Tag("v1.0.0", nil)
	r.Git("checkout", "-qb", "side")
	r.Commit("Two", nil)
	r.Tag("v1.1.0", nil)
	r.Git("checkout", "-q", "main")
	c := must(git.Open(t.Context(), r.Dir, append(r.Env, "GIT_DIR="+gittest.New(t).Dir+"/.git")))
	equal(t, c.Branch, "main")
	equal(t, must(c.Tags(t.Context())), []string{"v1.0.0", "v1.1.0"})
	equal(t, must(c.ReachableTags(t.Context())), []string{"v1.0.0"})
	equal(t, must(c.Log(t.Context(), "refs/tags/v1.0.0", "refs/heads/side"))[0].Subject, "Two")
}

func TestRepositoryOfOrigin(t *testing.T) {
	t.Parallel()
	r := gittest.New(t)
	for url, want := range map[string]string{
		"https://github.com/acme/tern":                  "acme/tern",
		"https://me:secret@github.com/acme/tern.js.git": "acme/tern.js",
		"http://127.0.0.1:3000/git/acme/tern.git/":      "acme/tern",
		"ssh://git@example.org:2222/acme/tern.git":      "acme/tern",
		"git@github.com:acme/tern.git":                  "acme/tern",
		"https://me:secret@example.org/tern":            "",
		"/srv/acme/tern.git":                            "",
		"file:///acme/tern.git":                         "",
	} {
		r.Git("config", "remote.origin.url", url)
		equal(t, r.Open().Repository(), want)
	}
}

func TestCreateAndPushTag(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	work, remote := project(t)
	work.Git("config", "push.followTags", "true")
	work.Tag("private", nil)
	c := work.Open()
	spec := git.NewTag{Name: "v1.1.1", Commit: c.Head, Time: gittest.Time()}
	made := must(c.CreateTag(ctx, spec, gittest.SSHSigner(t)))
	_, err := c.CreateTag(ctx, spec, nil)
	equal(t, fault.ExitStatus(err), fault.ExitRefused)

	check(t, c.PushTag(ctx, remote.Remote(), "v1.1.1"))
	check(t, c.PushTag(ctx, remote.Remote(), "v1.1.1"))
	equal(t, remote.ID("v1.1.1"), made.ID)
	equal(t, remote.Git("tag", "--format=%(refname:short) %(taggername)"), "v1.0.0 Test\nv1.1.0 Test\nv1.1.1 Test")

	check(t, c.DeleteTag(ctx, made))
	must(c.CreateTag(ctx, spec, nil))
	failsWith(t, c.PushTag(ctx, remote.Remote(), "v1.1.1"), "already has another tag")
	equal(t, remote.ID("v1.1.1"), made.ID)
}

func TestMirrorHasOriginsBranches(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	work, remote := project(t)
	pushed := work.ID("HEAD")
	clone := gittest.Clone(t, remote.URL())
	clone.Commit("Not pushed", nil)
	clone.Git("branch", "local")
	check(t, os.RemoveAll(filepath.Join(clone.Dir, "src")))
	check(t, os.Remove(filepath.Join(clone.Dir, "run.sh")))
	clone.Write(files{"src": "was a folder", "run.sh/x": "was a file"})

	mirror := gittest.NewBare(t)
	m := must(git.NewMirror(mirror.Dir, clone.Env))
	check(t, m.Fill(ctx, clone.Open()))
	equal(t, mirror.Git("branch", "--format=%(HEAD)%(refname:short) %(objectname)"), "*main "+string(pushed))
	equal(t, mirror.Git("ls-tree", "-r", "--name-only", string(must(m.CommitWorkTree(ctx, gittest.Time())))), ".gitignore\ndocs/guide.md\nrun.sh/x\nsrc")

	work.Commit("Third", nil)
	work.Commit("Fourth", nil)
	work.Git("checkout", "-q", "--orphan", "gh-pages")
	work.Commit("Old page", files{"index.yaml": "old"})
	work.Commit("Page", files{"index.yaml": "new"})
	work.Push(remote.URL())
	equal(t, must(m.CopyRef(ctx, remote.Remote(), "refs/heads/gh-pages")), work.ID("gh-pages"))
	equal(t, must(m.CopyRef(ctx, remote.Remote(), "HEAD")), work.ID("main"))
	equal(t, must(m.CopyRef(ctx, remote.Remote(), "refs/slipway/feed")), "")
	equal(t, mirror.Git("rev-list", "--count", "main"), "4")

	s := gittest.NewScratch(t, clone.Open())
	pages := must(s.Snapshot(ctx, mirror.Remote(), "refs/heads/gh-pages"))
	equal(t, string(must(pages.ReadFile(ctx, "index.yaml", limit))), "new")
	check(t, s.Push(ctx, mirror.Remote(), git.Update{Ref: "refs/heads/gh-pages", Old: pages.Commit, New: commit(t, s, pages, files{"a": "b"})}))
	equal(t, mirror.Git("show", "gh-pages:a"), "b")
}

func TestHistory(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	work, remote := project(t)
	main := work.ID("HEAD")
	work.Git("checkout", "-qb", "side")
	check(t, os.Symlink("../src", filepath.Join(work.Dir, "docs/code")))
	check(t, os.Symlink("../outside", filepath.Join(work.Dir, "out")))
	check(t, os.Symlink("loop", filepath.Join(work.Dir, "loop")))
	side := work.Commit("Side", nil)
	work.Push(remote.URL())

	s := gittest.NewScratch(t, nil)
	// A snapshot of a commit must not pass for its history.
	must(s.Snapshot(ctx, remote.Remote(), "refs/heads/main"))
	check(t, s.Fetch(ctx, remote.Remote(), main))
	equal(t, len(must(s.Log(ctx, "", main))), 2)
	equal(t, must(s.IsAncestor(ctx, side, main)), false)
	check(t, s.Fetch(ctx, remote.Remote(), side))
	equal(t, must(s.IsAncestor(ctx, side, main)), false)
	equal(t, must(s.CommitTime(ctx, side)), gittest.Time())

	equal(t, string(must(s.ReadFile(ctx, side, "./docs/code/main.go", limit))), "two")
	for name, absent := range map[string]bool{"nothing": true, "no/thing": true, "run.sh/x": true, "src": false, "out": false, "loop": false, "../x": false} {
		if _, err := s.ReadFile(ctx, side, name, limit); err == nil || errors.Is(err, fs.ErrNotExist) != absent {
			t.Errorf("%s: %v", name, err)
		}
	}
	_, err := s.ReadFile(ctx, side, "run.sh", 2)
	failsWith(t, err, "run.sh is larger than")

	check(t, os.RemoveAll(remote.Dir))
	if _, err := s.ReadFile(ctx, side, "docs/guide.md", limit); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a file that could not be fetched: %v", err)
	}
}
