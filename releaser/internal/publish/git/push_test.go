package git_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

const (
	mainRef = "refs/heads/main"
	feedRef = "refs/slipway/feed"
)

func isStale(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, git.ErrStale) || !retry.IsTransient(err) {
		t.Fatalf("got %v, want a transient ErrStale", err)
	}
}

func TestCommitKeepsTheRest(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	work, remote := project(t)
	check(t, os.Symlink("docs/guide.md", filepath.Join(work.Dir, "README")))
	work.Commit("Link", nil)
	work.Push(remote.URL())
	s := gittest.NewScratch(t, nil)
	parent := must(s.Snapshot(ctx, remote.Remote(), mainRef))
	equal(t, must(parent.BlobID(ctx, "src/main.go")), git.BlobID([]byte("two")))
	equal(t, must(parent.BlobID(ctx, "absent")), "")
	equal(t, commit(t, s, parent, files{"src/main.go": "two"}), parent.Commit)

	edits := files{"run.sh": "#!/bin/bash\n", "README": "through the link", "src.go": "sorts before src/", "a/b/c.tgz": "archive"}
	work.Write(files{"run.sh": edits["run.sh"], "docs/guide.md": edits["README"], "src.go": edits["src.go"], "a/b/c.tgz": "archive"})
	change := git.Change{Parent: parent, Message: "Change", Time: gittest.Time(), Files: map[string]git.File{}}
	for name := range edits {
		change.Files[name] = git.File{From: filepath.Join(work.Dir, name)}
	}
	id := must(s.Commit(ctx, change))
	equal(t, commit(t, s, parent, edits), id)
	check(t, s.Push(ctx, remote.Remote(), git.Update{Ref: mainRef, Old: parent.Commit, New: id}))

	work.Commit("The same through git", nil)
	equal(t, remote.ID("main^{tree}"), work.ID("HEAD^{tree}"))
	equal(t, remote.ID("main^"), parent.Commit)
	remote.Git("fsck", "--strict")

	for _, name := range []string{"src", "run.sh/x", "../x", "/x", ".git/config", ""} {
		_, err := s.Commit(ctx, git.Change{Parent: parent, Files: map[string]git.File{name: {}}})
		equal(t, fault.ExitStatus(err), fault.ExitInvalid)
	}
}

func TestSnapshotDownloadsOnlyWhatIsRead(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	_, remote := project(t)
	s := gittest.NewScratch(t, nil)
	refs := must(s.ListRefs(ctx, remote.Remote()))
	snapshot := must(s.SnapshotIn(ctx, remote.Remote(), refs, mainRef))
	check(t, snapshot.Prefetch(ctx, "run.sh", "src/main.go", "absent"))
	check(t, os.RemoveAll(remote.Dir))

	snapshot = must(s.SnapshotIn(ctx, remote.Remote(), refs, mainRef))
	equal(t, string(must(snapshot.ReadFile(ctx, "src/main.go", limit))), "two")
	_, err := snapshot.ReadFile(ctx, "docs/guide.md", limit)
	failsWith(t, err, "does not appear to be a git repository")
	_, err = s.Snapshot(ctx, remote.Remote(), feedRef)
	failsWith(t, err, "does not appear to be a git repository")
}

func TestACommitThatManyAskForIsFetchedOnce(t *testing.T) {
	t.Parallel()
	box, remote, bare := server(t)
	work, _ := project(t)
	work.Push(bare.Dir)
	requests := func(askers int) int {
		s := gittest.NewScratch(t, nil)
		refs := must(s.ListRefs(t.Context(), remote))
		box.ClearJournal()
		var asking sync.WaitGroup
		for range askers {
			asking.Go(func() { must(s.SnapshotIn(t.Context(), remote, refs, mainRef)) })
		}
		asking.Wait()
		return len(box.Journal())
	}
	equal(t, requests(4), requests(1))
}

func TestPushIsAnAtomicCompareAndSwap(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	work, remote := project(t)
	s := gittest.NewScratch(t, nil)
	feed, main := must(s.Snapshot(ctx, remote.Remote(), feedRef)), must(s.Snapshot(ctx, remote.Remote(), mainRef))
	equal(t, feed.Commit, "")
	create := git.Update{Ref: feedRef, New: commit(t, s, feed, files{"feed.json": "1"})}
	edit := git.Update{Ref: mainRef, Old: main.Commit, New: commit(t, s, main, files{"feed.json": "1"})}

	work.Commit("Meanwhile", nil)
	work.Push(remote.URL())
	isStale(t, s.Push(ctx, remote.Remote(), create, edit))
	isStale(t, s.Push(ctx, remote.Remote(), git.Update{Ref: "refs/heads/bump", New: edit.New}))
	equal(t, remote.Git("for-each-ref", "refs/slipway", "refs/heads/bump"), "")

	main = must(s.Snapshot(ctx, remote.Remote(), mainRef))
	edit = git.Update{Ref: mainRef, Old: main.Commit, New: commit(t, s, main, files{"feed.json": "1"})}
	check(t, s.Push(ctx, remote.Remote(), create, edit))
	equal(t, remote.Git("show", feedRef+":feed.json", "main:feed.json"), "11")
	isStale(t, s.Push(ctx, remote.Remote(), create))

	check(t, s.Push(ctx, remote.Remote(), git.Update{Ref: feedRef, Old: create.New}))
	equal(t, remote.Git("for-each-ref", "refs/slipway"), "")
}

func TestRacingWritersLoseNothing(t *testing.T) {
	t.Parallel()
	ctx, remote := t.Context(), gittest.NewBare(t)
	const writers = 4
	scratches := []*git.Scratch{gittest.NewScratch(t, nil), gittest.NewScratch(t, nil)}
	var group sync.WaitGroup
	for i := range writers {
		s := scratches[i%2]
		group.Go(func() {
			err := retry.Policy{Tries: 5 * writers}.Do(ctx, func() error {
				parent, err := s.Snapshot(ctx, remote.Remote(), mainRef)
				if err != nil {
					return err
				}
				id := must(s.Commit(ctx, git.Change{Parent: parent, Files: map[string]git.File{fmt.Sprint(i): {Data: []byte{byte(i)}}}}))
				return s.Push(ctx, remote.Remote(), git.Update{Ref: mainRef, Old: parent.Commit, New: id})
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	equal(t, remote.Git("ls-tree", "--name-only", "main"), "0\n1\n2\n3")
}

func TestServerDecides(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	_, remote := project(t)
	s := gittest.NewScratch(t, nil)
	id := commit(t, s, nil, files{"f": "1"})
	refused := func(ref, part string) {
		t.Helper()
		err := s.Push(ctx, remote.Remote(), git.Update{Ref: ref, New: id})
		failsWith(t, err, part)
		equal(t, errors.Is(err, fault.ErrRefused) && !retry.IsTransient(err), true)
	}
	refused(mainRef+"/below", "Rename or delete")

	remote.Write(files{"hooks/pre-receive": "#!/bin/sh\necho 'GH013: Repository rule violations found' >&2\nexit 1\n"})
	refused(feedRef, "GH013")

	// The ref appears after git has compared, so only the server sees the race.
	remote.Write(files{"hooks/pre-receive": "#!/bin/sh\nunset GIT_QUARANTINE_PATH\ngit update-ref " + feedRef + " main\n"})
	isStale(t, s.Push(ctx, remote.Remote(), git.Update{Ref: feedRef, New: id}, git.Update{Ref: "refs/heads/pages", New: id}))
	equal(t, remote.Git("for-each-ref", "refs/heads/pages"), "")
}

// taggedClone returns a clone with the tag v1.0.0, whose commit is the tip of the server's main.
func taggedClone(t *testing.T, server *gittest.Repo) *gittest.Repo {
	clone := gittest.New(t)
	clone.Commit("One", files{".github/workflows/ci.yml": "on: push\n"})
	clone.Push(server.Dir)
	clone.Tag("v1.0.0", nil)
	return clone
}

func TestWorkflowTimeoutIsRetried(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	box, remote, bare := server(t)
	checkout := taggedClone(t, bare).Open()
	s := gittest.NewScratch(t, nil)
	update := git.Update{Ref: feedRef, New: commit(t, s, nil, files{"f": "1"})}
	for ref, push := range map[string]func() error{
		"refs/tags/v1.0.0": func() error { return checkout.PushTag(ctx, remote, "v1.0.0") },
		feedRef:            func() error { return s.Push(ctx, remote, update) },
	} {
		box.Intercept(sandbox.Once("git acme/tern: push "+ref, sandbox.Fault{Kind: sandbox.WorkflowTimeout}))
		err := push()
		failsWith(t, err, "due to timeout")
		equal(t, retry.IsTransient(err), true)
		equal(t, bare.Git("for-each-ref", ref), "")
		check(t, push())
		bare.ID(ref)
	}
}

func TestTagOfOutdatedWorkflows(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	box, remote, bare := server(t)
	box.Set(sandbox.Settings{NoWorkflowsPermission: true})
	clone := taggedClone(t, bare)
	clone.Commit("Meanwhile", files{".github/workflows/ci.yml": "on: pull_request\n"})
	clone.Git("push", bare.Dir, "main")

	err := clone.Open().PushTag(ctx, remote, "v1.0.0")
	failsWith(t, err, "\nThe branch's workflows have changed since this commit")
	equal(t, fault.ExitStatus(err), fault.ExitRefused)
	equal(t, bare.Git("tag"), "")

	clone.Tag("v1.0.0", nil)
	check(t, clone.Open().PushTag(ctx, remote, "v1.0.0"))
	equal(t, bare.ID("v1.0.0^{commit}"), bare.ID("main"))

	s := gittest.NewScratch(t, nil)
	edit := commit(t, s, must(s.Snapshot(ctx, remote, mainRef)), files{".github/workflows/ci.yml": "on: fork\n"})
	failsWith(t, s.Push(ctx, remote, git.Update{Ref: "refs/heads/bump", New: edit}), "\nThe push has a workflow file")
}

func TestTagAgainstARuleset(t *testing.T) {
	t.Parallel()
	box, remote, bare := server(t)
	box.GitHub.Grant("app-token", sandbox.WriteAccess, "acme/tern")
	box.Set(sandbox.Settings{TagCreators: []string{"app-token"}})
	checkout := taggedClone(t, bare).Open()

	err := checkout.PushTag(t.Context(), remote, "v1.0.0")
	failsWith(t, err, "creations being restricted.\nA ruleset restricts who may create this tag, and a job's own GITHUB_TOKEN cannot bypass")
	equal(t, fault.ExitStatus(err), fault.ExitRefused)
	equal(t, bare.Git("tag"), "")

	check(t, checkout.PushTag(t.Context(), git.Remote{URL: remote.URL, Token: "app-token"}, "v1.0.0"))
	equal(t, bare.Git("tag"), "v1.0.0")
}
