package git

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// A Snapshot is the files of one commit of a remote, without its history.
type Snapshot struct {
	// Commit is empty if the ref is absent. Such a snapshot has no files.
	Commit ID

	store store
}

// Snapshot reads a ref of the remote, by its full name, as it is now.
//
// A branch may hold years of archives, so its files' content comes only when it
// is read, if the server can filter. Any other ref comes whole.
func (s *Scratch) Snapshot(ctx context.Context, remote Remote, ref string) (*Snapshot, error) {
	if err := checkRef(ref); err != nil {
		return nil, err
	}
	commit, err := s.fetchTip(ctx, remote, ref, strings.HasPrefix(ref, BranchPrefix))
	if err != nil && !strings.Contains(said(err), "couldn't find remote ref "+ref) {
		return nil, err
	}
	return &Snapshot{commit, store{s.objects, s.supplierOf(remote)}}, nil
}

// SnapshotIn is [Scratch.Snapshot] of the ref as refs lists it. It needs no
// request if the ref is absent, or if this Scratch has seen or made its commit.
func (s *Scratch) SnapshotIn(ctx context.Context, remote Remote, refs Refs, ref string) (*Snapshot, error) {
	commit := refs.ByName[ref].Peeled
	// Checks that run side by side ask for the same commit.
	turn, _ := s.fetchingTip.LoadOrStore(commit, new(sync.Mutex))
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	s.mu.Lock()
	_, known := s.tips[commit]
	s.mu.Unlock()
	if commit != "" && !known {
		if _, err := s.fetchTip(ctx, remote, string(commit), strings.HasPrefix(ref, BranchPrefix)); err != nil {
			return nil, err
		}
	}
	return &Snapshot{commit, store{s.objects, s.supplierOf(remote)}}, nil
}

// fetchTip fetches the one commit that a ref or an id names into the pool.
func (s *Scratch) fetchTip(ctx context.Context, remote Remote, name string, lazily bool, env ...string) (commit ID, err error) {
	err = s.aside(nil, func(git runner) error {
		if lazily {
			git = git.withoutBlobs()
		}
		if err := fetch(ctx, git.unassuming().withEnv(env...), remote, []string{name}, "--depth=1", "--write-fetch-head"); err != nil {
			return err
		}
		fetched, err := os.ReadFile(filepath.Join(git.dir, "FETCH_HEAD"))
		if err != nil {
			return err
		}
		id, _, _ := strings.Cut(string(fetched), "\t")
		commit = ID(id)
		return checkIDs(commit)
	})
	if err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.tips[commit]; !known {
		s.tips[commit] = true
	}
	return commit, nil
}

// ReadFile is [Scratch.ReadFile] for the snapshot.
func (s *Snapshot) ReadFile(ctx context.Context, path string, limit int64) ([]byte, error) {
	return s.store.readFile(ctx, s.Commit, path, limit)
}

// BlobID returns the id of a file's content without downloading it, or "" if
// there is no such file. Compare it with the result of [BlobID].
func (s *Snapshot) BlobID(ctx context.Context, path string) (ID, error) {
	return s.store.blob(ctx, s.Commit, path)
}

// Names lists what the top folder holds.
func (s *Snapshot) Names(ctx context.Context) (names []string, err error) {
	if s.Commit == "" {
		return nil, nil
	}
	root, err := s.store.root(ctx, s.Commit)
	if err != nil {
		return nil, err
	}
	entries, err := s.store.list(ctx, root)
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names, err
}

// Prefetch downloads in one request those of the files that exist, which saves
// each [Snapshot.ReadFile] a request of its own.
func (s *Snapshot) Prefetch(ctx context.Context, paths ...string) error {
	var missing []ID
	for _, path := range paths {
		id, err := s.BlobID(ctx, path)
		here := id == ""
		if !here {
			here, err = s.store.objects.has(ctx, id)
		}
		if err != nil {
			return err
		}
		if !here {
			missing = append(missing, id)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return s.store.supply(ctx, missing...)
}
