package git_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

// through returns remote behind a proxy that may change requests and replies.
func through(t *testing.T, remote git.Remote, change func(*http.Request), reply func([]byte) []byte) git.Remote {
	target := must(url.Parse(remote.URL))
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		change(r)
		got := httptest.NewRecorder()
		proxy.ServeHTTP(got, r)
		w.Header().Set("Content-Type", got.Header().Get("Content-Type"))
		w.WriteHeader(got.Code)
		_, _ = w.Write(reply(got.Body.Bytes()))
	}))
	t.Cleanup(front.Close)
	remote.URL = front.URL + target.Path
	return remote
}

func TestListsAreTheSameEveryWay(t *testing.T) {
	t.Parallel()
	_, remote, bare := server(t)
	work, _ := project(t)
	work.Git("tag", "v1.1.0-light")
	work.Git("branch", "main-2")
	work.Push(bare.Dir)
	oldServer := through(t, remote, func(r *http.Request) { r.Header.Del("Git-Protocol") }, func(reply []byte) []byte { return reply })
	// The user's settings may lead somewhere that is not HTTP at all.
	work.Git("config", "url."+bare.Dir+".insteadOf", "http://127.0.0.1:1/moved")
	s := gittest.NewScratch(t, work.Open())
	for _, patterns := range [][]string{nil, {"HEAD"}, {"refs/tags/v1.1.0"}, {"refs/tags/*", "refs/heads/absent"}, {"refs/heads/main-*"}} {
		want := must(s.ListRefs(t.Context(), git.Remote{URL: bare.Dir}, patterns...))
		equal(t, want.DefaultBranch, "main")
		for _, way := range []git.Remote{remote, oldServer, {URL: "http://127.0.0.1:1/moved"}} {
			equal(t, must(s.ListRefs(t.Context(), way, patterns...)), want)
		}
	}
}

func TestListingARefTakesOneRequestWhateverTheHistory(t *testing.T) {
	t.Parallel()
	box, remote, bare := server(t)
	work, _ := project(t)
	work.Push(bare.Dir)
	var sentOthers atomic.Bool
	remote = through(t, remote, func(*http.Request) {}, func(reply []byte) []byte {
		sentOthers.CompareAndSwap(false, strings.Contains(string(reply), "refs/tags/"))
		return reply
	})
	s := gittest.NewScratch(t, nil)
	equal(t, must(s.ListRefs(t.Context(), remote, feedRef)).ByName[feedRef], git.Ref{})
	for i := range 2 {
		id := bare.ID(fmt.Sprint("main~", i))
		bare.Git("update-ref", feedRef, string(id))
		box.ClearJournal()
		equal(t, must(s.ListRefs(t.Context(), remote, feedRef)).ByName[feedRef].ID, id)
		equal(t, len(box.Journal()), 1)
	}
	equal(t, sentOthers.Load(), false)
}

func TestABrokenListIsNeverAShortOne(t *testing.T) {
	t.Parallel()
	box, remote, bare := server(t)
	work, _ := project(t)
	work.Push(bare.Dir)
	s := gittest.NewScratch(t, nil)
	want := must(s.ListRefs(t.Context(), remote))

	for _, kind := range []sandbox.FaultKind{sandbox.Fail, sandbox.Reset, sandbox.PrimaryLimit} {
		box.Intercept(func(sandbox.Request) sandbox.Fault { return sandbox.Fault{Kind: kind} })
		box.ClearJournal()
		if _, err := s.ListRefs(t.Context(), remote); !retry.IsTransient(err) || kind == sandbox.PrimaryLimit && len(box.Journal()) != 1 {
			t.Errorf("%s: %v after %d requests", kind, err, len(box.Journal()))
		}
		box.Intercept(nil)
		equal(t, must(s.ListRefs(t.Context(), remote)), want)
	}

	// The reply ends cleanly between two refs.
	cut := through(t, remote, func(*http.Request) {}, func(reply []byte) []byte {
		if before, _, found := strings.Cut(string(reply), "refs/heads/main\n"); found {
			return []byte(before + "refs/heads/main\n")
		}
		return reply
	})
	if refs, err := s.ListRefs(t.Context(), cut); err == nil {
		t.Errorf("a reply that was cut short gave %v", refs)
	}
}
