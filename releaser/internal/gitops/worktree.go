package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A WorkTree is a folder whose files are edited. Nothing is committed or pushed.
type WorkTree struct {
	Root string
	// Checkout and Scratch are nil outside a git repository. Origin has the history that a shallow clone lacks.
	Checkout *git.Checkout
	Scratch  *git.Scratch
	Origin   git.Remote
}

// Follow makes one move, if one is due. It changes all files or none.
func (w WorkTree) Follow(ctx context.Context, r Request) (Result, error) {
	r, err := r.named(ctx)
	if err != nil {
		return Result{}, err
	}
	files := folder(w.Root)
	current, err := readLock(ctx, files, r.Name)
	if err != nil {
		return Result{}, err
	}
	committed, err := w.history(ctx, r.Name)
	if err != nil {
		return Result{}, err
	}
	p, err := r.decide(ctx, files, committed.merge(current))
	if err != nil {
		return Result{}, err
	}
	if w.Checkout != nil && w.Checkout.Head != "" {
		if err := p.awaitCluster(ctx, commitTree{w.Scratch, w.Checkout.Head}); err != nil {
			return Result{}, err
		}
	}
	if err := p.prepare(ctx, files); err != nil {
		return Result{}, err
	}
	if p.next == nil && slices.Equal(p.lock.encode(), current.encode()) {
		return p.result, nil
	}
	changes := p.withLock(p.changes)
	p.result.Changed, p.result.Files = true, slices.Sorted(maps.Keys(changes))
	if r.DryRun {
		return p.result, nil
	}
	return p.result, files.write(changes)
}

func (w WorkTree) history(ctx context.Context, name string) (lock, error) {
	if w.Checkout == nil || w.Checkout.Head == "" {
		return lock{}, nil
	}
	if w.Checkout.Shallow {
		if err := w.Scratch.Fetch(ctx, w.Origin, w.Checkout.Head); err != nil {
			return lock{}, fault.Invalid("this clone is shallow, so it may hide a revert, and its history cannot be fetched: %s\nRun `git fetch --unshallow`.",
				textfile.FirstLine(err.Error()))
		}
	}
	return readHistory(ctx, w.Scratch, w.Checkout.Head, name)
}

// A replacement is a file with its new content beside it.
type replacement struct {
	path string
	// staged is empty for a removal, and saved for a new file.
	staged, saved string
}

// write stages every file beside its place, and then renames them. If a rename fails, the earlier ones are undone.
func (f folder) write(changes map[string]git.File) error {
	var all []replacement
	defer func() {
		for _, r := range all {
			_, _ = os.Remove(r.staged), os.Remove(r.saved) // absent once they are renamed
		}
	}()
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		r, err := stage(f.path(name), changes[name])
		if all = append(all, r); err != nil {
			return fmt.Errorf("writing %s: %w\nNo file was changed.", name, err)
		}
	}
	for i, r := range all {
		if err := renameOrRemove(r.staged, r.path); err != nil {
			for _, done := range all[:i] {
				err = errors.Join(err, renameOrRemove(done.saved, done.path))
			}
			return err
		}
	}
	return nil
}

func renameOrRemove(from, to string) error {
	if from == "" {
		return os.Remove(to)
	}
	return os.Rename(from, to)
}

// stage keeps a file's mode, and writes through a symbolic link.
func stage(path string, change git.File) (r replacement, err error) {
	r.path = path
	mode := fs.FileMode(0o644)
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return r, err
		}
	case err != nil:
		return r, err
	default:
		target, linkErr := filepath.EvalSymlinks(path)
		old, readErr := os.ReadFile(path)
		if err := cmp.Or(linkErr, readErr); err != nil {
			return r, err
		}
		if mode = info.Mode().Perm(); !change.Remove {
			r.path = target
		}
		if r.saved, err = writeBeside(r.path, old, mode); err != nil {
			return r, err
		}
	}
	if !change.Remove {
		r.staged, err = writeBeside(r.path, change.Data, mode)
	}
	return r, err
}

func writeBeside(path string, data []byte, mode fs.FileMode) (string, error) {
	file, err := os.CreateTemp(filepath.Dir(path), ".slipway-*")
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	return file.Name(), errors.Join(err, file.Chmod(mode), file.Close())
}
