package release_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

const (
	websiteAlone = "website:\n  github: acme/website\n"
	websiteEdits = websiteAlone + "  edits: [{file: install.sh, pattern: 'VERSION=(\\S+)'}]\n"
)

func (l *lab) forge(token string) project.Forge {
	return project.Forge{API: must(github.New(l.box.GitHub.APIURL, token, nil)), Remote: func(name string) git.Remote {
		return git.Remote{URL: l.box.GitHub.RepoURL(name), Token: token}
	}}
}

func (l *lab) dispatched() (tags []string) {
	for _, event := range l.box.GitHub.Dispatches(websiteRepo) {
		var payload struct{ Tag string }
		ok(l.t, json.Unmarshal(event.Payload, &payload))
		tags = append(tags, payload.Tag)
	}
	return tags
}

func finding(result *release.Result, surface string) (last reconcile.Finding) {
	for _, f := range result.Findings {
		if f.Surface == surface {
			last = f
		}
	}
	return last
}

func TestPullRequestFromAFork(t *testing.T) {
	const fork = "Bot/site"
	l := newSmallLab(t, websiteEdits+"  fork: "+fork+"\n")
	l.box.GitHub.Grant("bot", sandbox.WriteAccess, fork)
	l.adjust = func(w *project.Clients) { w.Website = l.forge("bot") }
	l.tag("v1.0.0", "v1.0.1")
	forkDir := must(l.box.GitHub.CreateRepo(fork))
	l.refuses("v1.0.0", fault.ExitInvalid, "is not a fork of acme/website")
	ok(t, l.box.GitHub.Fork(websiteRepo, fork))
	site := gittest.At(t, must(l.box.GitHub.CreateRepo(websiteRepo)))
	l.website.Commit("Leave the fork behind", map[string]string{"install.sh": "# new\nVERSION=v0.0.1\n"})
	l.website.Push(site.Dir)

	l.release("v1.0.0")
	l.release("v1.0.1")
	l.finished("v1.0.1")
	pulls := l.box.GitHub.PullRequests(websiteRepo)
	equal(t, "the requests", []string{pulls[0].State, pulls[1].State, pulls[1].Fork}, []string{"closed", "open", fork})
	equal(t, "the website's branches", site.Git("for-each-ref", "--format=%(refname)", "refs/heads"), "refs/heads/main")
	ok(t, l.box.GitHub.MergePullRequest(websiteRepo, 2))
	equal(t, "the merged file", files(site.Dir, "main")["install.sh"], "# new\nVERSION=v1.0.1\n")

	l.website.Commit("Something private", map[string]string{"diary": "x"})
	gittest.At(t, l.website.Dir).Git("push", "--quiet", "--force", forkDir, "main")
	l.tag("v1.0.2")
	_, err := l.try("v1.0.2")
	failsWith(t, err, fault.ExitFailed, "has commits that acme/website lacks")
}

func TestAppMergesItsPullRequest(t *testing.T) {
	l := newSmallLab(t, websiteEdits+"  app: 1234\n  autoMerge: squash\n")
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	app := &github.App{APIURL: l.box.GitHub.APIURL, Now: l.clients.Now, Key: pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})}
	var token string
	l.adjust = func(w *project.Clients) {
		w.Website = l.forge("")
		w.WebsiteApp = func(ctx context.Context, grant github.Grant) (_ project.Forge, err error) {
			token, err = app.Token(ctx, grant)
			return l.forge(token), err
		}
	}
	l.tag("v1.0.0", "v1.0.1")
	l.refuses("v1.0.0", fault.ExitInvalid, "a current key of the App")
	l.box.GitHub.InstallApp("1234", &key.PublicKey, repository)
	l.refuses("v1.0.0", fault.ExitInvalid, "Install the App")
	l.box.GitHub.InstallApp("1234", &key.PublicKey, repository, websiteRepo)
	l.box.Set(sandbox.Settings{NoAutoMerge: true})
	l.refuses("v1.0.0", fault.ExitInvalid, "does not allow auto-merge")
	equal(t, "the token is read-only elsewhere", must(l.forge(token).API.Repository(t.Context(), repository)).ReadOnly, true)

	// With no checks to wait for, it is merged at once. The token from above has expired by then.
	l.box.Set(sandbox.Settings{})
	l.later.Store(int64(2 * time.Hour))
	l.release("v1.0.0")
	l.box.Set(sandbox.Settings{RequiredChecks: true})
	waiting := finding(l.release("v1.0.1"), "website")
	equal(t, "the requests", l.pullRequests(), []string{"merged VERSION=v1.0.0", "open VERSION=v1.0.1"})
	equal(t, "the method", l.box.GitHub.PullRequests(websiteRepo)[1].AutoMerge, "SQUASH")
	equal(t, "the state", waiting.State, reconcile.Waiting)
	ok(t, l.box.GitHub.DisableAutoMerge(websiteRepo, 2))
	l.finished("v1.0.1")
}

func TestOnlyOurSupersededRequestsAreClosed(t *testing.T) {
	l := newSmallLab(t, "channels: [{name: stable, tag: 'v{semver}'}, {name: edge, tag: 'edge-{semver}'}]\n"+websiteAlone+
		"  edits: [{file: install.sh, pattern: 'VERSION=(\\S+)'}, {channel: edge, file: install.sh, pattern: 'VERSION=(\\S+)'}]\n")
	l.ship("v1.0.0", "edge-1.0.0")
	ok(t, l.box.GitHub.Fork(websiteRepo, "stranger/website"))
	must(l.forge(l.box.Token).API.CreatePullRequest(t.Context(), websiteRepo, github.NewPullRequest{Title: "Mine", Head: "stranger:slipway/gull-v1.0.0", Base: "main"}))
	l.ship("v1.1.0")
	equal(t, "the requests", l.pullRequests(), []string{"closed VERSION=v1.0.0", "open VERSION=edge-1.0.0", "open VERSION=v1.0.0", "open VERSION=v1.1.0"})
}

func TestDispatchFollowsTheHead(t *testing.T) {
	l := newSmallLab(t, websiteAlone+"  dispatch: {event: bump}\n")
	l.tag("v1.0.0", "v1.0.1", "v1.1.0")
	// While v1.0.0's event is on its way, v1.1.0 is released and sends its own.
	var overtaken atomic.Bool
	l.patient(4)
	w, req := l.machine("v1.1.0")
	l.box.Intercept(func(r sandbox.Request) sandbox.Fault {
		if strings.HasSuffix(r.Key, ": dispatch") && !overtaken.Swap(true) {
			must(release.Run(t.Context(), w, req))
		}
		return sandbox.Fault{}
	})
	l.release("v1.0.0")
	l.release("v1.0.1")
	l.finished("v1.1.0")
	must(l.withdraw(t.Context(), "v1.1.0", feed.Withdrawal{Reason: "bad"}))
	equal(t, "the events", l.dispatched(), []string{"v1.1.0", "v1.0.0", "v1.1.0", "v1.0.1"})
	equal(t, "the last event", l.box.GitHub.Dispatches(websiteRepo)[3], sandbox.Dispatch{Event: "bump",
		Payload: json.RawMessage(`{"project":"gull","repository":"acme/gull","channel":"stable","tag":"v1.0.1","version":"1.0.1"}`)})
}

func TestLiveInstallScript(t *testing.T) {
	l := newSmallLab(t, websiteEdits+"  live: [{url: 'https://site.example/install.sh', pattern: 'VERSION=(\\S+)'}]\n  wait: 1s\n")
	l.adjust = func(w *project.Clients) { w.Live = httpx.New(httpx.Options{}) }
	l.configure("https://site.example", l.box.GitHub.PagesURL(websiteRepo, "main"))
	l.tag("v1.0.0", "v1.0.1")
	live := finding(l.release("v1.0.0"), "live")
	equal(t, "with the request open", []string{string(live.State), live.Detail}, []string{"waiting", "serves v0.0.1, not yet v1.0.0"})

	l.configure("wait: 1s", "wait: 1h\n  autoMerge: merge")
	l.box.Set(sandbox.Settings{PagesLag: 2})
	l.patient(1)
	live = finding(l.release("v1.0.1"), "live")
	equal(t, "after the deployment", []string{string(live.State), live.Detail}, []string{"ok", "serves v1.0.1"})

	// A rerun has nothing to wait for, and a site that is down is no failure.
	l.box.Intercept(func(r sandbox.Request) (f sandbox.Fault) {
		if r.Service == sandbox.ServicePages {
			f.Kind = sandbox.Fail
		}
		return f
	})
	l.box.ClearJournal()
	equal(t, "with the site down", finding(l.release("v1.0.1"), "live").State, reconcile.Waiting)
	equal(t, "requests to the site", len(slices.DeleteFunc(l.box.Journal(), func(r sandbox.Request) bool { return r.Service != sandbox.ServicePages })), 1)

	l.configure("wait: 1h", "wait: 1s\n  failAfterWait: true")
	_, err := l.try("v1.0.1")
	failsWith(t, err, fault.ExitFailed, "the release is public, but the website does not serve the head")
}
