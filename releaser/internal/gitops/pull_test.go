package gitops

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

const (
	fleet      = "acme/fleet"
	pullBranch = "slipway/follow/tern"
)

// A forge has the GitOps repository acme/fleet, and a person's clone of it.
type forge struct {
	*upstream
	box    *sandbox.Sandbox
	origin *gittest.Repo
	person clone
	r      Request
}

func newForge(t *testing.T, versions ...string) *forge {
	box, err := sandbox.Start(sandbox.Options{Dir: t.TempDir(), Env: gittest.Env(t)})
	must(t, err)
	t.Cleanup(func() { _ = box.Close() })
	f := &forge{upstream: newUpstream(t), box: box}
	f.page = box.GitHub.URL + "/acme/tern"
	f.release(versions...)
	dir, err := box.GitHub.CreateRepo(fleet)
	must(t, err)
	f.origin, f.person, f.r = gittest.At(t, dir), newClone(f.upstream), f.request(".")
	f.person.Push(dir)
	f.r.Repository = fleet
	return f
}

func (f *forge) api() *github.Client {
	api, err := github.New(f.box.GitHub.URL+"/api/v3", f.box.Token, nil)
	must(f.t, err)
	return api
}

// run has no clone, so all that it knows is from the server.
func (f *forge) run() (Result, error) {
	f.box.ClearJournal()
	return PullRequest{Scratch: gittest.NewScratch(f.t, nil), Remote: git.Remote{URL: f.box.GitHub.RepoURL(fleet), Token: f.box.Token},
		API: f.api(), ServerURL: f.box.GitHub.URL}.Follow(f.t.Context(), f.r)
}

// want runs, and compares the action, and the state and title of each pull request.
func (f *forge) want(action PullAction, pulls ...string) {
	f.t.Helper()
	result, err := f.run()
	must(f.t, err)
	var got []string
	for _, pull := range f.box.GitHub.PullRequests(fleet) {
		got = append(got, pull.State+" "+pull.Title[strings.LastIndex(pull.Title, " ")+1:])
	}
	if result.PullRequest.Action != action || !slices.Equal(got, pulls) {
		f.t.Fatalf("got %s and %q (%s), want %s and %q", result.PullRequest.Action, got, result.Message, action, pulls)
	}
}

func (f *forge) wantVersion(branch, version string) {
	f.t.Helper()
	if got := f.origin.Git("show", branch+":a.yaml"); got != strings.TrimSpace(f.expand(application(version))) {
		f.t.Fatalf("%s has\n%s\nwant %s", branch, got, version)
	}
}

// as does a person's work on a branch, and pushes it.
func (f *forge) as(branch string, work func(*gittest.Repo)) {
	f.person.Git("fetch", "--quiet", f.origin.Dir, branch)
	f.person.Git("checkout", "--quiet", "--detach", "FETCH_HEAD")
	work(f.person.Repo)
	f.person.Git("push", "--quiet", f.origin.Dir, "HEAD:"+git.BranchPrefix+branch)
}

func TestOnePullRequestIsKeptCurrent(t *testing.T) {
	f := newForge(t, "1.0.0", "1.1.0")
	f.r.DryRun = true
	if f.want(Opened); len(f.box.Writes()) > 0 {
		t.Fatalf("a dry run wrote %q", f.box.Writes())
	}
	f.r.DryRun = false
	f.want(Opened, "open v1.1.0")
	f.wantVersion(pullBranch, "1.1.0")
	f.as("main", func(r *gittest.Repo) { r.Commit("Elsewhere", map[string]string{"README": "text"}) })
	if f.want(Current, "open v1.1.0"); len(f.box.Writes()) > 0 {
		t.Fatalf("with nothing new it wrote %q", f.box.Writes())
	}
	older := f.sign()
	f.want(Current, "open v1.1.0") // a renewal

	f.withdraw("v1.1.0", "")
	if f.want(Closed, "closed v1.1.0"); f.origin.Git("branch", "--list", pullBranch) != "" {
		t.Error("the branch is left")
	}
	f.serve("feed.json", older)
	_, err := f.run()
	wantError(t, err, fault.ExitRefused, "older than one seen before")

	f.release("1.2.0")
	f.want(Opened, "closed v1.1.0", "open v1.2.0")
	f.release("1.3.0")
	f.want(Updated, "closed v1.1.0", "open v1.3.0")
	must(t, f.box.GitHub.MergePullRequest(fleet, 2))
	f.wantVersion("main", "1.3.0")
	f.want(None, "closed v1.1.0", "merged v1.3.0")
	f.withdraw("v1.3.0", "v1.2.0")
	f.want(Opened, "closed v1.1.0", "merged v1.3.0", "open v1.2.0")
}

func TestAClosedOrRevertedPullRequestStands(t *testing.T) {
	f := newForge(t, "1.0.0", "1.1.0")
	f.want(Opened, "open v1.1.0")
	must(t, f.box.GitHub.ClosePullRequest(fleet, 1))
	f.origin.Git("branch", "-D", pullBranch)
	f.want(None, "closed v1.1.0")
	f.release("1.2.0")
	f.want(Opened, "closed v1.1.0", "open v1.2.0")
	f.withdraw("v1.2.0", "")
	f.want(Closed, "closed v1.1.0", "closed v1.2.0")

	f.r.Retry = "v1.1.0"
	f.want(Opened, "closed v1.1.0", "closed v1.2.0", "open v1.1.0")
	f.r.Retry = ""
	f.want(Current, "closed v1.1.0", "closed v1.2.0", "open v1.1.0")
	f.as("main", func(r *gittest.Repo) {
		r.Git("fetch", "--quiet", f.origin.Dir, pullBranch)
		r.Git("merge", "--squash", "FETCH_HEAD")
		r.Commit("Squashed", nil)
	})
	must(t, f.box.GitHub.MarkMerged(fleet, 3))
	f.as("main", func(r *gittest.Repo) { r.Git("revert", "--no-edit", "HEAD") })
	f.want(None, "closed v1.1.0", "closed v1.2.0", "merged v1.1.0")
}

func TestAClosedPullRequestStandsWithoutItsBody(t *testing.T) {
	f := newForge(t, "1.0.0", "1.1.0")
	f.want(Opened, "open v1.1.0")
	must(t, f.api().EditPullRequest(t.Context(), fleet, github.PullRequest{Number: 1}, "Not v1.1.0", "We stay."))
	must(t, f.box.GitHub.ClosePullRequest(fleet, 1))
	f.want(None, "closed v1.1.0")
}

func TestWhatSlipwayClosedIsProposedAgain(t *testing.T) {
	f := newForge(t, "1.0.0", "1.1.0")
	f.want(Opened, "open v1.1.0")
	f.as(pullBranch, func(r *gittest.Repo) { r.Commit("Add values", map[string]string{"values.yaml": "a: b"}) })
	f.r.Soak = "30d"
	f.want(Closed, "closed v1.1.0")
	f.r.Soak = ""
	f.want(Opened, "closed v1.1.0", "open v1.1.0")
}

func TestTheWaitForARequiredReleaseStartsAtItsMerge(t *testing.T) {
	f := newForge(t, "1.0.0", "1.1.0", "1.2.0")
	f.mark("v1.1.0", func(r *feed.Release) { r.Required = true })
	f.r.StepWait = time.Hour
	f.want(Opened, "open v1.1.0")
	f.r.Now = f.r.Now.Add(5 * time.Hour)
	f.as("main", func(r *gittest.Repo) {
		r.Git("fetch", "--quiet", f.origin.Dir, pullBranch)
		r.Env = append(r.Env, "GIT_COMMITTER_DATE="+f.r.Now.Format(time.RFC3339))
		r.Git("merge", "--no-ff", "--no-edit", "FETCH_HEAD")
	})
	must(t, f.box.GitHub.MarkMerged(fleet, 1))
	f.want(None, "merged v1.1.0")
	f.r.Now = f.r.Now.Add(time.Hour)
	f.want(Opened, "merged v1.1.0", "open v1.2.0")
	if body := f.box.GitHub.PullRequests(fleet)[1].Body; !strings.Contains(body, "only once the cluster runs v1.1.0") {
		t.Errorf("the body is\n%s", body)
	}
}

func TestAPersonsCommitsAreKept(t *testing.T) {
	f := newForge(t, "1.0.0", "1.1.0")
	f.origin.Git("branch", pullBranch, "main")
	f.as(pullBranch, func(r *gittest.Repo) { r.Commit("Mine", nil) })
	_, err := f.run()
	wantError(t, err, fault.ExitRefused, "is left alone")
	f.origin.Git("branch", "-D", pullBranch)

	f.want(Opened, "open v1.1.0")
	f.as(pullBranch, func(r *gittest.Repo) { r.Commit("Add values", map[string]string{"values.yaml": "a: b"}) })
	f.release("1.2.0")
	f.want(Updated, "open v1.2.0")
	f.wantVersion(pullBranch, "1.2.0")
	f.withdraw("v1.2.0", "")
	f.withdraw("v1.1.0", "")
	f.want(Closed, "closed v1.2.0")
	f.origin.Git("merge-base", "--is-ancestor", string(f.person.ID("HEAD")), pullBranch)

	f.release("1.3.0", "1.4.0")
	f.want(Opened, "closed v1.2.0", "open v1.4.0")
	f.as(pullBranch, func(r *gittest.Repo) { r.Commit("Less", map[string]string{"a.yaml": f.expand(application("1.3.0"))}) })
	f.release("1.5.0")
	f.want(Kept, "closed v1.2.0", "open v1.4.0")
	f.wantVersion(pullBranch, "1.3.0")
}

func TestAnInterruptedRunGoesOn(t *testing.T) {
	first := newForge(t, "1.0.0", "1.1.0")
	first.want(Opened, "open v1.1.0")
	for _, write := range first.box.Writes() {
		f := newForge(t, "1.0.0", "1.1.0")
		f.box.Intercept(sandbox.Once(write, sandbox.Fault{Kind: sandbox.Fail, Status: http.StatusBadRequest}))
		if _, err := f.run(); err == nil {
			t.Fatalf("%s did not fail", write)
		}
		f.want(Opened, "open v1.1.0")
		f.wantVersion(pullBranch, "1.1.0")
	}
}

func TestUpstreamsTextStaysText(t *testing.T) {
	const text = "Thanks @octocat, fixes #12, GH-13 and https://forge.example/a/b/issues/14 <img src=x>\n```\n" + partEnd + "<!-- open"
	f := newForge(t, "1.0.0", "1.1.0", "1.2.0")
	dir, err := f.box.GitHub.CreateRepo("acme/tern")
	must(t, err)
	f.person.Tag("v1.1.0", nil)
	f.person.Push(dir)
	_, err = f.box.GitHub.AddRelease("acme/tern", sandbox.Release{Tag: "v1.1.0", Body: text + strings.Repeat("\nA long line of notes.", 5000)})
	must(t, err)
	f.mark("v1.0.0", func(r *feed.Release) { r.Withdrawn = &feed.Withdrawal{Reason: text} })
	f.want(Opened, "open v1.2.0")
	body := f.box.GitHub.PullRequests(fleet)[0].Body
	for _, part := range []string{"@octocat", "#12", "GH-13", "/issues/14", "<!-- open"} {
		if strings.Contains(body, part) {
			t.Errorf("the body has %q", part)
		}
	}
	before, notes, _ := strings.Cut(strings.ReplaceAll(body, "\u2060", ""), "````text\nThanks @octocat")
	if strings.Contains(before, "<img") || !strings.Contains(before, "[v1.2.0]("+f.page) || !strings.Contains(notes, "\n````\n") ||
		strings.Count(body, partEnd) != 1 || len(body) > 65_536 || proposedIn(body) != "v1.2.0" {
		t.Errorf("the body is\n%.3000s", body)
	}
}
