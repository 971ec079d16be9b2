package release_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/dryrun"
	"github.com/slipway/slipway/releaser/internal/publish/feedadmin"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/prepare"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

const (
	repository  = "acme/gull"
	websiteRepo = "acme/website"
	imageRepo   = "ghcr.io/acme/gull"
	chartRepo   = "ghcr.io/acme/charts/gull"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// failsWith wants an error with an exit status and each of the texts.
func failsWith(t *testing.T, err error, status int, texts ...string) {
	t.Helper()
	if fault.ExitStatus(err) != status {
		t.Fatalf("got exit status %d, want %d: %v", fault.ExitStatus(err), status, err)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q is missing from: %v", text, err)
		}
	}
}

func newKey() crypto.Signer { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// goSettings lets the builds of all tests share the cache of the go command that runs them.
var goSettings = sync.OnceValue(func() []string {
	return []string{"GOCACHE=" + strings.TrimSpace(string(must(exec.Command("go", "env", "GOCACHE").Output()))), "GOPROXY=off", "GOTOOLCHAIN=local"}
})

// A fixture is a maintainer's clone and keys. Several labs can start from one.
type fixture struct {
	repo, website *gittest.Repo
	signer        *gittest.Signer
	key           crypto.Signer
}

// newProject commits Gull, with each pair of texts replaced in its configuration.
func newProject(t *testing.T, replacements ...string) *fixture {
	t.Helper()
	p := &fixture{repo: gittest.New(t), website: gittest.New(t), signer: gittest.SSHSigner(t), key: newKey()}
	files := map[string]string{config.DefaultSigners: p.signer.Entry}
	for _, file := range must(txtar.ParseFile("testdata/gull.txtar")).Files {
		files[file.Name] = string(file.Data)
	}
	for pair := range slices.Chunk(replacements, 2) {
		if !strings.Contains(files[config.FileName], pair[0]) {
			t.Fatalf("the configuration lacks %q", pair[0])
		}
		files[config.FileName] = strings.Replace(files[config.FileName], pair[0], pair[1], 1)
	}
	p.repo.Commit("Add the project", files)
	p.website.Commit("Add the site", map[string]string{"install.sh": "VERSION=v0.0.1\n"})
	return p
}

// newSmallProject has only the given sections in its configuration, and so compiles nothing.
func newSmallProject(t *testing.T, sections string) *fixture {
	t.Helper()
	p := newProject(t)
	p.repo.Commit("Configure", map[string]string{config.FileName: "project: gull\ngithub: acme/gull\n" + sections})
	return p
}

func newSmallLab(t *testing.T, sections string) *lab {
	t.Helper()
	t.Parallel()
	return newSmallProject(t, sections).lab(t)
}

// commitAndTag signs a tag on a new commit.
func (p *fixture) commitAndTag(name string) {
	p.repo.Commit("Prepare "+name, map[string]string{"VERSION": name})
	p.repo.Tag(name, p.signer)
}

// A lab is a project on a sandbox of its own.
type lab struct {
	*fixture
	t       *testing.T
	box     *sandbox.Sandbox
	origin  *gittest.Repo // the sandbox's bare repository
	clients project.Clients
	// buckets is nil unless the project has one.
	buckets *sandbox.Buckets
	// moreState, if set, adds to the state what only some projects have.
	moreState func(map[string]string)
	// adjust, if set, changes the clients of every run.
	adjust func(*project.Clients)
	// later is how far the clock has been put on.
	later atomic.Int64
}

func newLab(t *testing.T, replacements ...string) *lab {
	t.Helper()
	t.Parallel()
	return newProject(t, replacements...).lab(t)
}

// lab starts a sandbox whose clock stands still, and whose runs try nothing twice.
func (p *fixture) lab(t *testing.T) *lab {
	t.Helper()
	l := &lab{fixture: p, t: t}
	now := func() time.Time { return gittest.Time().Add(time.Hour + time.Duration(l.later.Load())) }
	l.box = must(sandbox.Start(sandbox.Options{Dir: t.TempDir(), Env: gittest.Env(t), Now: now}))
	t.Cleanup(func() { ok(t, l.box.Close()) })
	l.origin = gittest.At(t, must(l.box.GitHub.CreateRepo(repository)))
	gittest.At(t, p.repo.Dir).Push(l.origin.Dir)
	gittest.At(t, p.website.Dir).Push(must(l.box.GitHub.CreateRepo(websiteRepo)))
	l.clients = project.Clients{ServerURL: "https://github.com", Env: append(gittest.Env(t), goSettings()...), Now: now, Version: "test", Builder: "https://builder.example"}
	return l
}

// patient lets runs retry, without the waits.
func (l *lab) patient(tries int) {
	l.clients.Retry = retry.Default()
	l.clients.Retry.Tries, l.clients.Retry.Sleep = tries, func(context.Context, time.Duration) error { return nil }
}

func (l *lab) tag(names ...string) {
	for _, name := range names {
		l.commitAndTag(name)
	}
	l.repo.Push(l.origin.Dir)
}

// machine returns what a run has on a new machine: new clients, a fresh clone and no dist.
func (l *lab) machine(tag string) (project.Clients, release.Request) {
	cfg := must(config.Parse(config.FileName, must(os.ReadFile(filepath.Join(l.repo.Dir, config.FileName))), ""))
	w := must(dryrun.Clients(l.box, l.clients, cfg, l.key))
	w.InputRegistry = w.Registry
	if l.clients.Key != nil {
		w.Key = l.clients.Key
	}
	if l.adjust != nil {
		l.adjust(&w)
	}
	checkout := gittest.Clone(l.t, l.origin.Dir).Open()
	source := project.Source{Repository: cfg.GitHub, Checkout: checkout, ConfigFile: config.FileName}
	return w, release.Request{Request: prepare.Request{Source: source, Tag: tag, Dist: filepath.Join(checkout.Root, "dist"), Observe: func(reconcile.Event) {}}}
}

func feedRequest(req release.Request) feedadmin.Request {
	return feedadmin.Request{Source: req.Source, Tag: req.Tag, Observe: req.Observe}
}

func (l *lab) try(tag string, adjust ...func(*project.Clients, *release.Request)) (*release.Result, error) {
	w, req := l.machine(tag)
	for _, change := range adjust {
		change(&w, &req)
	}
	return release.Run(l.t.Context(), w, req)
}

func untilSeal(_ *project.Clients, req *release.Request) { req.UntilSeal = true }

func (l *lab) release(tag string, adjust ...func(*project.Clients, *release.Request)) *release.Result {
	l.t.Helper()
	result, err := l.try(tag, adjust...)
	ok(l.t, err)
	return result
}

// ship tags and releases each name in turn, and returns the last one's record.
func (l *lab) ship(names ...string) (last *record.Record) {
	l.t.Helper()
	for _, name := range names {
		l.tag(name)
		last = l.release(name).Record
	}
	return last
}

func (l *lab) verify(tag string) (*release.Result, error) {
	w, req := l.machine(tag)
	return release.Verify(l.t.Context(), w, req)
}

// writesNothing wants do to leave every service alone.
func (l *lab) writesNothing(do func()) {
	l.t.Helper()
	l.box.ClearJournal()
	do()
	if writes := l.box.Writes(); len(writes) > 0 {
		l.t.Errorf("want no write, got %q", writes)
	}
}

// refuses wants a release to fail before its first write.
func (l *lab) refuses(tag string, status int, texts ...string) {
	l.t.Helper()
	l.writesNothing(func() {
		l.t.Helper()
		_, err := l.try(tag)
		failsWith(l.t, err, status, texts...)
	})
}

// finished wants one more run to write nothing. The go command does not work without its cache, so it compiles nothing either.
func (l *lab) finished(tag string) {
	l.t.Helper()
	l.writesNothing(func() {
		l.t.Helper()
		if l.release(tag, func(w *project.Clients, _ *release.Request) { w.Env = append(slices.Clone(w.Env), "GOCACHE=off") }).Changed {
			l.t.Error("the result claims a change")
		}
	})
}

// edit commits to a ref of the sandbox's repository, as a person with push access could.
func (l *lab) edit(ref string, change func(clone *gittest.Repo)) {
	clone := gittest.New(l.t)
	if l.origin.Git("for-each-ref", ref) != "" {
		clone.Git("fetch", "--quiet", l.origin.Dir, ref)
		clone.Git("checkout", "--quiet", "FETCH_HEAD")
	}
	change(clone)
	clone.Commit("Edit by hand", nil)
	clone.Git("push", "--quiet", "--force", l.origin.Dir, "HEAD:"+ref)
}

func (l *lab) editPages(files map[string]string) {
	l.edit("refs/heads/gh-pages", func(clone *gittest.Repo) { clone.Write(files) })
}
