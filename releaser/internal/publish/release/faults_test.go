package release_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

// A scenario is an operation whose every write is disturbed in turn.
type scenario struct {
	before func(*lab)
	do     func(context.Context, *lab) error
	// sound checks what must hold however far the operation got.
	sound func(*lab)
	// covers, if set, picks the writes to disturb. After, if set, checks what the state cannot show.
	covers func(write string) bool
	after  func(l *lab, write string, kind sandbox.FaultKind)
}

// matrix learns the writes from an undisturbed run, so a new step is covered without being listed.
func (s scenario) matrix(t *testing.T, p *fixture) {
	reference := p.lab(t)
	s.before(reference)
	reference.box.ClearJournal()
	ok(t, s.do(t.Context(), reference))
	writes, want := withoutLikeWrites(reference.box.Writes()), reference.state()
	if s.covers != nil {
		writes = slices.DeleteFunc(writes, func(write string) bool { return !s.covers(write) })
	}
	if len(writes) == 0 {
		t.Fatalf("the scenario covers none of %q", reference.box.Writes())
	}

	var tried atomic.Int32
	t.Cleanup(func() { fmt.Printf("%s: %d faults tried on %d writes\n", t.Name(), tried.Load(), len(writes)) })
	for _, write := range writes {
		for _, kind := range []sandbox.FaultKind{sandbox.Fail, sandbox.LoseReply, sandbox.Stall} {
			t.Run(fmt.Sprintf("%s/%s", write, kind), func(t *testing.T) {
				t.Parallel()
				l := p.lab(t)
				s.before(l)
				s.disturb(l, write, kind)
				tried.Add(1)
				s.sound(l)

				ok(t, s.do(t.Context(), l))
				equal(t, "the state after a rerun", l.state(), want)
				l.clients.Env = append(l.clients.Env, "GOCACHE=off") // without which go compiles nothing
				l.writesNothing(func() { ok(t, s.do(t.Context(), l)) })
				if s.after != nil {
					s.after(l, write, kind)
				}
			})
		}
	}
}

var numberedWrite = regexp.MustCompile(`^(registry \S+ put (blob|manifest|tag sha256-\S+)) (\d+)$`)

// withoutLikeWrites lets a few of a repository's numbered writes stand for the others. Content is written before
// signatures, so the first and the last of a kind are one of each. The sign package stops at every write of its own.
func withoutLikeWrites(writes []string) []string {
	return slices.DeleteFunc(slices.Clone(writes), func(write string) bool {
		parts := numberedWrite.FindStringSubmatch(write)
		if parts == nil {
			return false
		}
		n := must(strconv.Atoi(parts[3]))
		isLast := !slices.Contains(writes, fmt.Sprint(parts[1], " ", n+1))
		switch parts[2] {
		case "blob":
			return n > 1 && !isLast
		case "manifest":
			return n > 2 && !isLast // the second is an image's index
		}
		return !isLast
	})
}

// disturb makes one run, which meets the fault and does not retry. A stall stands for a run that is stopped there.
func (s scenario) disturb(l *lab, write string, kind sandbox.FaultKind) {
	ctx, stop := context.WithCancel(l.t.Context())
	defer stop()
	var met atomic.Bool
	l.box.ClearJournal()
	l.box.Intercept(func(r sandbox.Request) sandbox.Fault {
		if r.Key != write || met.Swap(true) {
			return sandbox.Fault{}
		}
		if kind == sandbox.Stall {
			stop()
		}
		return sandbox.Fault{Kind: kind}
	})
	err := s.do(ctx, l)
	l.box.Wait()
	l.box.Intercept(nil)
	if status := fault.ExitStatus(err); !met.Load() || status > fault.ExitFailed {
		l.t.Fatalf("the fault was met: %t; exit status %d: %v", met.Load(), status, err)
	}
}

func releasing(tag string) func(context.Context, *lab) error {
	return func(ctx context.Context, l *lab) error {
		w, req := l.machine(tag)
		_, err := release.Run(ctx, w, req)
		return err
	}
}

func TestFaultMatrixOfRelease(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.commitAndTag("v1.0.0")
	p.commitAndTag("v1.1.0")
	scenario{
		before: func(l *lab) {
			l.box.Set(sandbox.Settings{ImmutableReleases: true, RegistryAuth: true, ListLag: 1})
			must(l.box.GitHub.AddRelease(repository, sandbox.Release{Tag: "v1.0.0"}))
		},
		do:    releasing("v1.1.0"),
		sound: func(l *lab) { l.sound("v1.1.0") },
	}.matrix(t, p)
}

// Every distinct request, read or write, fails once. One run must ride it all out.
func TestPassingFaultsAreRetriedInTheRun(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.commitAndTag("v1.0.0")
	reference := p.lab(t)
	reference.release("v1.0.0")
	want := reference.state()
	// Each try signs anew and opens new uploads, so those are never the same request twice.
	numbering := regexp.MustCompile(`sha256:\w+|uploads/\S+|( #?\d+)+$`)

	for _, kind := range []sandbox.FaultKind{sandbox.Fail, sandbox.FailLate, sandbox.LoseReply, sandbox.Reset, sandbox.Starter, sandbox.PrimaryLimit, sandbox.SecondaryLimit} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			l := p.lab(t)
			l.patient(40)
			var seen sync.Map
			l.box.Intercept(func(r sandbox.Request) sandbox.Fault {
				if _, again := seen.LoadOrStore(numbering.ReplaceAllString(r.Key, ""), true); again {
					return sandbox.Fault{}
				}
				return sandbox.Fault{Kind: kind, Wait: time.Minute}
			})
			l.release("v1.0.0")
			l.box.Intercept(nil)
			equal(t, "the state", l.state(), want)
		})
	}
}

func TestStallsTimeOut(t *testing.T) {
	l := newLab(t)
	l.patient(8)
	l.tag("v1.0.0")
	var seen sync.Map
	l.box.Intercept(func(r sandbox.Request) sandbox.Fault {
		if _, again := seen.LoadOrStore(r.Service, true); again || r.Service == sandbox.ServicePages {
			return sandbox.Fault{}
		}
		return sandbox.Fault{Kind: sandbox.Stall}
	})
	l.release("v1.0.0", func(w *project.Clients, _ *release.Request) {
		const limit = 3 * time.Second
		w.GitHub.API = must(github.New(l.box.GitHub.APIURL, l.box.Token, httpx.New(httpx.Options{HeaderTimeout: limit})))
		w.Website.API = w.GitHub.API
		w.GitHub.Remote = func(name string) git.Remote {
			return git.Remote{URL: l.box.GitHub.RepoURL(name), Token: l.box.Token, Stall: limit}
		}
		w.Registry.Transport = httpx.New(httpx.Options{HeaderTimeout: limit, Base: l.box.Registry.Transport()})
	})
	l.finished("v1.0.0")
}

func TestLastingOutageEndsTheRun(t *testing.T) {
	l := newLab(t)
	l.patient(3)
	l.ship("v1.0.0")
	// A failed read never means absent: if it did, this run would write.
	for _, down := range []sandbox.Service{sandbox.ServiceGit, sandbox.ServiceGitHub, sandbox.ServiceRegistry} {
		l.box.Intercept(func(r sandbox.Request) sandbox.Fault {
			if r.Service == down && !r.Write {
				return sandbox.Fault{Kind: sandbox.Fail}
			}
			return sandbox.Fault{}
		})
		l.refuses("v1.0.0", fault.ExitFailed, "gave up after try 3")
	}
}

// race releases the tags at once. No run writes the ref before all have come to it, so they do collide.
func (l *lab) race(ref string, tags ...string) {
	l.patient(8)
	var arrived atomic.Int32
	all := make(chan struct{})
	l.box.Intercept(func(r sandbox.Request) sandbox.Fault {
		if r.Write && strings.Contains(r.Key, ref) {
			if int(arrived.Add(1)) == len(tags) {
				close(all)
			}
			select {
			case <-all:
			case <-time.After(2 * time.Minute):
				l.t.Error("not every run came to", ref)
			}
		}
		return sandbox.Fault{}
	})
	var runs errgroup.Group
	for _, tag := range tags {
		w, req := l.machine(tag)
		runs.Go(func() error { _, err := release.Run(l.t.Context(), w, req); return err })
	}
	ok(l.t, runs.Wait())
}

func TestConcurrentRunsOfOneTag(t *testing.T) {
	l := newLab(t)
	l.tag("v1.0.0")
	l.race(record.RefPrefix, "v1.0.0", "v1.0.0", "v1.0.0")
	l.sound("v1.0.0")
	reference := l.lab(t)
	reference.release("v1.0.0")
	equal(t, "the state", l.state(), reference.state())
	l.finished("v1.0.0")
}

func TestRunThatIsOvertakenWhileStagingFinishesTheWinner(t *testing.T) {
	l := newLab(t)
	l.patient(8)
	l.tag("v1.0.0")
	var first atomic.Bool
	var winner *release.Result
	w, req := l.machine("v1.0.0")
	l.box.Intercept(func(r sandbox.Request) sandbox.Fault {
		if strings.Contains(r.Key, "upload v1.0.0 release.json.sig") && !first.Swap(true) {
			req.UntilSeal = true
			winner = must(release.Run(t.Context(), w, req))
		}
		return sandbox.Fault{}
	})
	equal(t, "the record", l.release("v1.0.0").Record.Assets, winner.Record.Assets)
	equal(t, "releases and drafts", len(l.box.GitHub.Releases(repository)), 1)
	l.sound("v1.0.0")
}

func TestConcurrentRunsOfDifferentTags(t *testing.T) {
	l := newLab(t)
	tags := []string{"v1.0.0", "v1.0.1", "v1.1.0"}
	l.tag(tags...)
	l.race(pages.FeedRef, tags...)
	equal(t, "the index", l.indexedVersions(), []string{"1.0.0", "1.0.1", "1.1.0"})
	equal(t, "releases in the feed", len(l.feed().Channels["stable"].Releases), 3)
	equal(t, "the pointers", l.pointers(), map[string]string{"github": "v1.1.0", "stable.txt": "v1.1.0",
		"latest": "v1.1.0", "stable": "v1.1.0", "1": "v1.1.0", "1.1": "v1.1.0", "1.0": "v1.0.1"})
	for _, tag := range tags {
		l.finished(tag)
	}
}

func TestRunThatIsOvertakenClosesItsLatePullRequest(t *testing.T) {
	l := newSmallLab(t, websiteEdits)
	l.tag("v1.0.0", "v1.1.0")
	var overtaken atomic.Bool
	w, req := l.machine("v1.1.0")
	l.box.Intercept(func(r sandbox.Request) sandbox.Fault {
		if strings.Contains(r.Key, "create pull request") && !overtaken.Swap(true) {
			must(release.Run(t.Context(), w, req))
		}
		return sandbox.Fault{}
	})
	l.release("v1.0.0")
	equal(t, "the requests", l.pullRequests(), []string{"open VERSION=v1.1.0", "closed VERSION=v1.0.0"})
	l.finished("v1.1.0")
}

// A run that read an older feed may write a pointer after this one has left it right.
func TestPointerThatIsMovedBeforeTheReadBackIsMended(t *testing.T) {
	l := newLab(t)
	disturbWith := func(other *record.Record) {
		l.box.Intercept(func(r sandbox.Request) sandbox.Fault {
			if strings.Contains(r.Key, "create pull request") {
				if err := l.box.Registry.SetTag(imageRepo, "latest", other.Images[0].Digest); err != nil {
					t.Error(err)
				}
			}
			return sandbox.Fault{}
		})
	}
	disturbWith(l.ship("v1.0.0"))
	second := l.ship("v1.1.0")
	equal(t, "latest after the release", l.pointers()["latest"], "v1.1.0")
	disturbWith(second)
	must(l.withdraw(t.Context(), "v1.1.0", feed.Withdrawal{Reason: "bad"}))
	equal(t, "latest after the withdrawal", l.pointers()["latest"], "v1.0.0")
}

// The pages branch has moved and the feed's ref has not, until the read-back looks a second time.
func TestPushThatIsSeenHalfDoneFailsNoReadBack(t *testing.T) {
	l := newSmallLab(t, websiteEdits)
	l.ship("v1.0.0")
	var halfDone atomic.Bool
	var looks atomic.Int32
	l.box.Intercept(func(r sandbox.Request) sandbox.Fault {
		switch {
		case strings.Contains(r.Key, "create pull request") && !halfDone.Swap(true):
			l.origin.Git("update-ref", "refs/pushed", pages.FeedRef)
			l.origin.Git("update-ref", pages.FeedRef, pages.FeedRef+"~")
		case halfDone.Load() && strings.HasSuffix(r.Path, "/releases/latest") && looks.Add(1) == 2:
			l.origin.Git("update-ref", pages.FeedRef, "refs/pushed")
		}
		return sandbox.Fault{}
	})
	l.ship("v1.1.0")
	equal(t, "whether the read-back looked again", looks.Load() > 1, true)
	l.finished("v1.1.0")
}

func TestFaultMatrixOfAbandoning(t *testing.T) {
	t.Parallel()
	p := newLightProject(t)
	p.commitAndTag("v1.0.0")
	scenario{
		before: func(l *lab) { l.release("v1.0.0", untilSeal) },
		do: func(ctx context.Context, l *lab) error {
			w, req := l.machine("v1.0.0")
			_, err := release.Abandon(ctx, w, req)
			return err
		},
		sound: func(l *lab) { l.sound("v1.0.0") },
	}.matrix(t, p)
}
