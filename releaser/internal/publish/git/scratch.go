package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// A Scratch is a private repository in a temporary folder. It is safe for
// concurrent use.
//
// It has two stores. The history store holds commits with all their ancestors,
// and is the only one whose content a server is told about. The pool reads from
// it and from the checkout, and takes everything that comes without its past:
// snapshots, single files and new commits.
type Scratch struct {
	dir      string
	checkout *Checkout // may be nil
	history  runner
	pool     runner
	objects  *objectReader // of the pool

	fetching sync.Mutex // one fetch of history at a time

	mu      sync.Mutex
	fetched map[ID]bool // in the history store
	source  Remote      // where history came from
	tips    map[ID]bool // in the pool: true if fetched without parents, false if made here
}

// NewScratch makes an empty Scratch, whose git commands run with env. The
// checkout, which may be nil, lends its objects and its settings for reaching
// servers. The caller must call [Scratch.Close].
func NewScratch(env []string, checkout *Checkout) (*Scratch, error) {
	dir, err := os.MkdirTemp("", "slipway-git-")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return nil, err
	}
	s := &Scratch{dir: dir, checkout: checkout, fetched: map[ID]bool{}, tips: map[ID]bool{}}
	s.history = newRunner(dir, env).in(dir)
	historyDir := filepath.Join(dir, "objects")
	lenders := []string{historyDir}
	err = initBare(dir)
	if checkout != nil {
		s.history = s.history.with(checkout.access...)
		lenders = append(lenders, checkout.objectDir())
	}
	if s.borrowsHistory() {
		err = errors.Join(err, borrow(historyDir, checkout.objectDir()))
	}
	s.pool = s.history.withEnv("GIT_OBJECT_DIRECTORY=" + s.poolDir())
	s.objects = &objectReader{git: s.pool}
	if err := errors.Join(err, borrow(s.poolDir(), lenders...)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close removes the Scratch.
func (s *Scratch) Close() error {
	s.objects.close()
	return os.RemoveAll(s.dir)
}

func (s *Scratch) poolDir() string { return filepath.Join(s.dir, "pool") }

// borrowsHistory reports whether the checkout's commits can stand in for a
// fetch. Those of a shallow or partial clone would hide what it lacks.
func (s *Scratch) borrowsHistory() bool { return s.checkout != nil && s.checkout.complete() }

// Fetch gets tags and commits, with their history, by the ids that
// [Scratch.ListRefs] gave. It skips empty ids and what is already here. Unless
// the checkout has most of it, the content of files comes only when it is read.
func (s *Scratch) Fetch(ctx context.Context, remote Remote, ids ...ID) error {
	s.fetching.Lock()
	defer s.fetching.Unlock()
	s.mu.Lock()
	ids = slices.DeleteFunc(slices.Clone(ids), func(id ID) bool { return id == "" || s.fetched[id] })
	s.mu.Unlock()
	if err := checkIDs(ids...); err != nil || len(ids) == 0 {
		return err
	}
	var refspecs []string
	for _, id := range ids {
		refspecs = append(refspecs, fmt.Sprintf("+%s:refs/fetched/%[1]s", id))
	}
	git := s.history
	switch {
	case s.checkout != nil && s.checkout.filter != "": // its mirror can serve no more than that
		git = git.filtered(s.checkout.filter)
	case !s.borrowsHistory():
		git = git.filtered(withoutBlobs)
	}
	if err := fetch(ctx, git, remote, refspecs, "--update-shallow"); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.source = remote
	for _, id := range ids {
		s.fetched[id] = true
	}
	return nil
}

// filtered makes a fetch leave objects out, if the server can do that.
func (r runner) filtered(filter string) runner {
	return r.with(setting{"remote." + remoteName + ".promisor", "true"}, setting{"remote." + remoteName + ".partialCloneFilter", filter})
}

// unassuming makes a fetch claim to have nothing. A claim would let the server
// send differences against objects that were left out.
func (r runner) unassuming() runner { return r.with(setting{"fetch.negotiationAlgorithm", "noop"}) }

func fetch[T ~string](ctx context.Context, git runner, remote Remote, refspecs []T, flags ...string) error {
	args := []string{"fetch", "--progress", "--no-tags", "--no-prune", "--no-recurse-submodules", "--no-auto-gc", "--stdin"}
	_, err := remote.run(ctx, git.withInput(lines(refspecs)), slices.Concat(args, flags, []string{remoteName})...)
	return err
}

// aside runs work in a repository of its own that shares the pool's objects, so
// that its refs and its shallow commits disturb no other command.
func (s *Scratch) aside(shallow []ID, work func(git runner) error) error {
	dir, err := os.MkdirTemp(s.dir, "aside-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	err = initBare(dir)
	if len(shallow) > 0 {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, "shallow"), lines(shallow), 0o644))
	}
	if err != nil {
		return err
	}
	// The refs of the lenders promise no history here.
	return work(s.pool.in(dir).with(setting{"core.alternateRefsPrefixes", "refs/none/"}))
}

// A supplier fetches objects that a filter left out.
type supplier func(ctx context.Context, ids ...ID) error

func (s *Scratch) supplierOf(remote Remote) supplier {
	return func(ctx context.Context, ids ...ID) error {
		return s.aside(nil, func(git runner) error {
			return fetch(ctx, git.filtered(withoutBlobs).unassuming(), remote, ids, "--no-write-fetch-head")
		})
	}
}

// supplyHistory is the supplier for what [Scratch.Fetch] left out.
func (s *Scratch) supplyHistory(ctx context.Context, ids ...ID) error {
	s.mu.Lock()
	source := s.source
	s.mu.Unlock()
	err := fmt.Errorf("git object %s %w", ids[0].Short(), errMissing)
	if source.URL != "" {
		err = s.supplierOf(source)(ctx, ids...)
	}
	if err == nil || s.checkout == nil || s.checkout.filter == "" {
		return err
	}
	// The mirror of a partial clone lacks what the clone lacks, and its origin has it.
	if origin, ok := s.checkout.Origin(); ok && origin.URL != source.URL && s.supplierOf(origin)(ctx, ids...) == nil {
		return nil
	}
	return err
}

// ReadFile returns a file of a fetched commit, following symbolic links inside
// the commit. An error matches fs.ErrNotExist only if the commit has no such file.
func (s *Scratch) ReadFile(ctx context.Context, commit ID, path string, limit int64) ([]byte, error) {
	return store{s.objects, s.supplyHistory}.readFile(ctx, commit, path, limit)
}

// CommitTime returns when a commit was committed, in UTC.
func (s *Scratch) CommitTime(ctx context.Context, commit ID) (time.Time, error) {
	c, err := readCommit(ctx, s.objects, commit)
	if err != nil {
		return time.Time{}, err
	}
	return c.Committer.When.UTC(), nil
}

func readCommit(ctx context.Context, objects *objectReader, id ID) (*object.Commit, error) {
	raw, err := objects.read(ctx, id, plumbing.CommitObject, MaxObjectSize)
	if err != nil {
		return nil, err
	}
	var commit object.Commit
	if err := commit.Decode(inMemory(plumbing.CommitObject, raw)); err != nil {
		return nil, fmt.Errorf("reading commit %s: %w", id.Short(), err)
	}
	return &commit, nil
}

// IsAncestor reports whether commit is one of the fetched commits in tips, or in
// the history of one. Commit itself need not have been fetched.
func (s *Scratch) IsAncestor(ctx context.Context, commit ID, tips ...ID) (bool, error) {
	if err := errors.Join(checkIDs(commit), checkIDs(tips...)); err != nil || len(tips) == 0 {
		return false, err
	}
	if slices.Contains(tips, commit) {
		return true, nil
	}
	// The history store has every ancestor of the tips, so a commit that it lacks is none.
	if _, err := s.history.run(ctx, "cat-file", "-e", string(commit)); err != nil {
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
			return false, nil
		}
		return false, err
	}
	revisions := []ID{commit}
	for _, tip := range tips {
		revisions = append(revisions, "^"+tip)
	}
	beyond, err := s.history.withInput(lines(revisions)).run(ctx, "rev-list", "--max-count=1", "--stdin")
	return err == nil && beyond == "", err
}

// MaxLog is the most commits that a log lists. It keeps the newest.
const MaxLog = 10_000

// A LogEntry is a commit as release notes see it.
type LogEntry struct {
	ID      ID
	Subject string
	Body    string
}

// Log returns the commits that to has and from lacks, newest first and without
// merges. Both must have been fetched; an empty from means the whole history.
func (s *Scratch) Log(ctx context.Context, from, to ID) ([]LogEntry, error) {
	return log(ctx, s.history, string(from), string(to))
}

func log(ctx context.Context, git runner, from, to string) ([]LogEntry, error) {
	// Unlike git log, rev-list takes nothing from the user's settings.
	args := []string{"rev-list", "--no-merges", "--topo-order", "--max-count=" + strconv.Itoa(MaxLog), "--encoding=UTF-8", "--format=%s%x00%b%x00", "--end-of-options", to}
	if from != "" {
		args = append(args, "^"+from)
	}
	out, err := git.run(ctx, append(args, "--")...)
	if err != nil {
		return nil, err
	}
	var entries []LogEntry
	for fields := strings.Split(out, "\x00"); len(fields) >= 2; fields = fields[2:] {
		id, subject, _ := strings.Cut(strings.TrimPrefix(strings.TrimLeft(fields[0], "\n"), "commit "), "\n")
		entries = append(entries, LogEntry{ID(id), subject, strings.TrimSpace(fields[1])})
	}
	return entries, nil
}
