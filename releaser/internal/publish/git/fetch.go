package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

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
	if err := fetchHistory(ctx, s.history, remote, refspecs, !s.borrowsHistory()); err != nil {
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

// fetchHistory fetches as much history as the remote has: a mirror may be shallow.
func fetchHistory[T ~string](ctx context.Context, git runner, remote Remote, refspecs []T, lazily bool) error {
	if !lazily {
		return fetch(ctx, git, remote, refspecs, "--update-shallow")
	}
	// Git's "infinite" depth. With a filter and no depth, it would try to look up
	// a shallow remote's oldest commits by fetching them, over and over.
	return fetch(ctx, git.withoutBlobs(), remote, refspecs, "--depth=2147483647")
}

// withoutBlobs makes a fetch leave out the content of files, if the server can do that.
func (r runner) withoutBlobs() runner {
	return r.withEnv("GIT_NO_LAZY_FETCH=1").with(
		setting{"remote." + remoteName + ".promisor", "true"},
		setting{"remote." + remoteName + ".partialCloneFilter", "blob:none"},
	)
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
			return fetch(ctx, git.unassuming(), remote, ids, "--no-write-fetch-head")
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
	if err == nil || s.checkout == nil || !s.checkout.partial {
		return err
	}
	// The mirror of a partial clone lacks what the clone lacks, and its origin has it.
	if origin, ok := s.checkout.Origin(); ok && origin.URL != source.URL && s.supplierOf(origin)(ctx, ids...) == nil {
		return nil
	}
	return err
}
