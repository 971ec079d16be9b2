package sandbox_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/sandbox"
)

func TestPushNeedsATokenThatMayWrite(t *testing.T) {
	w := start(t, sandbox.Settings{})
	w.GitHub.Grant("reader", sandbox.ReadAccess, repo)
	id := w.commit("a", "1")
	w.gitFails("could not read Username", "push", w.GitHub.RepoURL(repo), "main")
	w.gitFails("Authentication failed", "push", w.remote("wrong"), "main")
	w.gitFails("403", "push", w.remote("reader"), "main")
	equal(t, "writes", w.Writes(), nil)

	w.git("push", w.remote(w.Token), "main:refs/slipway/feed", "main")
	equal(t, "writes", w.Writes(), []string{"git acme/tern: push refs/heads/main refs/slipway/feed"})
	equal(t, "main, read without a token", w.git("ls-remote", w.GitHub.RepoURL(repo), "main"), id+"\trefs/heads/main")
}

func TestPrivateRepositoryHidesFromGit(t *testing.T) {
	w := start(t, sandbox.Settings{Private: []string{"acme/*"}})
	w.GitHub.Grant("stranger", sandbox.WriteAccess, "acme/other")
	id := w.seed("main", "a", "1")
	w.gitFails("could not read Username", "ls-remote", w.GitHub.RepoURL(repo))
	w.gitFails("not found", "ls-remote", w.remote("stranger"))
	equal(t, "main", w.git("ls-remote", w.remote(w.Token), "main"), id+"\trefs/heads/main")
}

func TestPushFollowsGitsRules(t *testing.T) {
	w := start(t, sandbox.Settings{})
	first := w.seed("main", "a", "1")
	w.seed("main", "a", "2")
	w.gitFails("non-fast-forward", "push", w.remote(w.Token), first+":refs/heads/main")
	w.git("push", "--force", w.remote(w.Token), first+":refs/heads/main")
	equal(t, "main", w.git("--git-dir", w.bare, "rev-parse", "main"), first)
}

func TestLargePushIsOneWrite(t *testing.T) {
	w := start(t, sandbox.Settings{})
	noise := make([]byte, 3<<20)
	_, _ = rand.Read(noise)
	id := w.commit("noise", string(noise))
	w.git("push", w.remote(w.Token), "main")
	equal(t, "writes", w.Writes(), []string{"git acme/tern: push refs/heads/main"})
	equal(t, "main", w.git("--git-dir", w.bare, "rev-parse", "main"), id)
}

func TestPartialCloneAndFetchByID(t *testing.T) {
	w := start(t, sandbox.Settings{})
	old := w.seed("main", "a", "old")
	w.seed("main", "a", "new")
	for _, protocol := range []string{"protocol.version=0", "protocol.version=2"} {
		dir := t.TempDir()
		w.git("-c", protocol, "clone", "-q", "--bare", "--depth=1", "--filter=blob:none", w.GitHub.RepoURL(repo), dir)
		if objects := w.git("-C", dir, "rev-list", "--objects", "--missing=print", "main"); !strings.Contains(objects, "?") {
			t.Errorf("%s: the filter left no blob out:\n%s", protocol, objects)
		}
		w.git("-c", protocol, "-C", dir, "fetch", "-q", "origin", old)
		equal(t, "the old file", w.git("-c", protocol, "-C", dir, "show", old+":a"), "old")
	}
}

func TestFaultsOfAPush(t *testing.T) {
	for kind, lands := range map[sandbox.FaultKind]bool{sandbox.Fail: false, sandbox.Reset: false, sandbox.LoseReply: true, sandbox.FailLate: true} {
		t.Run(string(kind), func(t *testing.T) {
			w := start(t, sandbox.Settings{})
			w.commit("a", "1")
			w.Intercept(sandbox.Once("git acme/tern: push refs/heads/main", sandbox.Fault{Kind: kind}))
			w.gitFails("RPC failed", "push", w.remote(w.Token), "main")
			equal(t, "landed", w.git("ls-remote", w.bare) != "", lands)
			equal(t, "writes", len(w.Writes()), 1)
		})
	}
}

func TestPagesServesABranchAfterItsLag(t *testing.T) {
	w := start(t, sandbox.Settings{})
	site := w.GitHub.PagesURL(repo, "site/live")
	w.send("GET", site+"/charts/index.yaml", "").is(404)
	w.seed("site/live", "charts/index.yaml", "one")
	equal(t, "file", w.send("GET", site+"/charts/index.yaml", "").is(200).body, "one")
	w.send("GET", site+"/charts", "").is(404)
	w.send("GET", site+"/missing", "").is(404)

	w.Set(sandbox.Settings{PagesLag: 2})
	w.seed("site/live", "charts/index.yaml", "two")
	for _, want := range []string{"one", "one", "two", "two"} {
		equal(t, "file", w.send("GET", site+"/charts/index.yaml", "").is(200).body, want)
	}
}

func TestCreateRepo(t *testing.T) {
	w := start(t, sandbox.Settings{})
	again, err := w.GitHub.CreateRepo("ACME/Tern")
	must(t, err)
	equal(t, "directory", again, w.bare)
	for _, name := range []string{"", "tern", "../tern", "acme/..", "a/b/c"} {
		if _, err := w.GitHub.CreateRepo(name); err == nil {
			t.Errorf("CreateRepo(%q) succeeded", name)
		}
	}
}
