package sandbox_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/internal/sandbox"
)

const createV1 = "github acme/tern: create release v1"

func (w *world) tryDraft() (answer, error) {
	return try(direct(), "POST", w.api("/releases"), `{"tag_name":"v1","draft":true}`, "Authorization", "Bearer "+w.Token)
}

func TestFaults(t *testing.T) {
	for _, c := range []struct {
		fault            sandbox.Fault
		status, releases int // status 0 is a reset
	}{
		{sandbox.Fault{}, 201, 1},
		{sandbox.Fault{Kind: sandbox.Fail}, 503, 0},
		{sandbox.Fault{Kind: sandbox.Fail, Status: 408}, 408, 0},
		{sandbox.Fault{Kind: sandbox.FailLate}, 504, 1},
		{sandbox.Fault{Kind: sandbox.LoseReply}, 0, 1},
		{sandbox.Fault{Kind: sandbox.Reset}, 0, 0},
		{sandbox.Fault{Kind: sandbox.Starter}, 502, 0},
		{sandbox.Fault{Kind: sandbox.PrimaryLimit}, 403, 0},
		{sandbox.Fault{Kind: sandbox.SecondaryLimit, Status: 429}, 429, 0},
	} {
		t.Run(fmt.Sprint(c.fault), func(t *testing.T) {
			w := start(t, sandbox.Settings{})
			w.Intercept(sandbox.Once(createV1, c.fault))
			a, err := w.tryDraft()
			equal(t, "reset", errors.Is(err, syscall.ECONNRESET), c.status == 0)
			equal(t, "status", a.status, c.status)
			equal(t, "releases", len(w.GitHub.Releases(repo)), c.releases)
			w.draft("v1")
			equal(t, "writes", w.Writes(), []string{createV1, createV1 + " #2"})
		})
	}
}

func TestRateLimitHeaders(t *testing.T) {
	w := start(t, sandbox.Settings{})
	limit := func(kind sandbox.FaultKind) {
		w.Intercept(func(sandbox.Request) sandbox.Fault { return sandbox.Fault{Kind: kind, Wait: 90 * time.Second} })
	}
	limit(sandbox.PrimaryLimit)
	h := w.rest("GET", "", "").is(403, "rate limit exceeded").header
	now, err := http.ParseTime(h.Get("Date"))
	must(t, err)
	equal(t, "primary", []string{h.Get("X-Ratelimit-Remaining"), h.Get("X-Ratelimit-Reset"), h.Get("Retry-After")},
		[]string{"0", strconv.FormatInt(now.Unix()+90, 10), ""})
	equal(t, "registry", w.registry("GET", ghcr+"/v2/", "").is(429).header.Get("Retry-After"), "90")
	limit(sandbox.SecondaryLimit)
	h = w.rest("GET", "", "").is(403, "secondary rate limit").header
	equal(t, "secondary", []string{h.Get("X-Ratelimit-Remaining"), h.Get("Retry-After")}, []string{"999", "90"})
}

func TestStallEndsWhenTheClientLeaves(t *testing.T) {
	w := start(t, sandbox.Settings{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w.Intercept(func(sandbox.Request) sandbox.Fault {
		cancel()
		return sandbox.Fault{Kind: sandbox.Stall}
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.api("/releases"), strings.NewReader(`{"tag_name":"v1","draft":true}`))
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+w.Token)
	if response, err := direct().Do(request); err == nil {
		response.Body.Close()
		t.Errorf("a stalled request was answered with %s", response.Status)
	}
	w.Wait()
	equal(t, "releases", w.GitHub.Releases(repo), nil)
}

func TestCloseEndsStallsAndWaitsForTheRest(t *testing.T) {
	w := start(t, sandbox.Settings{})
	arrived, stallEnded := make(chan struct{}), make(chan struct{})
	w.Intercept(func(r sandbox.Request) sandbox.Fault {
		arrived <- struct{}{}
		if !r.Write {
			return sandbox.Fault{Kind: sandbox.Stall}
		}
		<-stallEnded // which only Close brings about
		return sandbox.Fault{}
	})
	go func() {
		_, _ = try(direct(), "GET", w.api(""), "")
		close(stallEnded)
	}()
	status := make(chan int)
	go func() {
		a, _ := w.tryDraft()
		status <- a.status
	}()
	<-arrived
	<-arrived
	must(t, w.Close())
	equal(t, "releases when Close returns", len(w.GitHub.Releases(repo)), 1)
	equal(t, "status", <-status, 201)
}

func TestKeysAreTheSameInEveryRun(t *testing.T) {
	t.Parallel()
	for _, order := range [][]string{{"a", "b"}, {"b", "a"}} {
		w := startAnother(t, sandbox.Settings{})
		w.seed("main", "a", "1")
		shared := rand.Text()
		w.pushBlob(ghcr, order[0], shared)
		w.registry("POST", ghcr+"/v2/"+order[1]+"/blobs/uploads/?from="+order[0]+"&mount="+digestOf(shared), "").is(201)
		w.pushBlob("http://"+w.Registry.Host, "c", shared)
		w.putManifest("a", digestOf(manifestOf(shared)), manifestOf(shared)).is(201)
		w.putManifest("a", digestOf(manifestOf(shared)), manifestOf(shared)).is(201)
		w.putManifest("a", strings.Replace(digestOf(shared), ":", "-", 1)+".sig", manifestOf(shared)).is(201)
		w.putManifest("a", "v1", manifestOf(shared)).is(201)
		draft := w.draft("v1")
		w.rest("DELETE", fmt.Sprint("/releases/assets/", w.upload(draft, "a.zip", shared).item().ID), "").is(204)
		w.rest("PATCH", draft.path(), `{"tag_name":"v1","draft":false,"make_latest":"false"}`).is(200)
		w.rest("PATCH", draft.path(), `{"make_latest":"true"}`).is(200)
		equal(t, "writes", w.Writes(), []string{
			"github acme/tern: create release v1",
			"github acme/tern: delete asset v1 a.zip",
			"github acme/tern: make latest v1",
			"github acme/tern: publish release v1",
			"github acme/tern: upload v1 a.zip",
			"registry ghcr.example/a: put blob 1",
			"registry ghcr.example/a: put manifest 1",
			"registry ghcr.example/a: put tag sha256-*.sig 1",
			"registry ghcr.example/a: put tag v1",
			"registry ghcr.example/b: put blob 1",
			"registry localhost/c: put blob 1",
		})
		w.ClearJournal()
		w.draft("v1")
		equal(t, "writes after clearing", w.Writes(), []string{createV1})
	}
}

func BenchmarkFreshSandbox(b *testing.B) {
	for b.Loop() {
		s, err := sandbox.Start(sandbox.Options{Dir: b.TempDir()})
		if err != nil {
			b.Fatal(err)
		}
		_, err = s.GitHub.CreateRepo(repo)
		if err := errors.Join(err, s.Close()); err != nil {
			b.Fatal(err)
		}
	}
}
