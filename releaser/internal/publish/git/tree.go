package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/slipway/slipway/releaser/internal/fault"
)

const (
	// MaxLinks is the most symbolic links that are followed to reach one file.
	MaxLinks = 16
	// maxLinkSize is the longest target that a file system takes.
	maxLinkSize = 4 << 10
)

// A store reads objects, and asks its supplier, if any, for those that it lacks.
type store struct {
	objects *objectReader
	supply  supplier
}

func (s store) read(ctx context.Context, name string, id ID, kind plumbing.ObjectType, limit int64) ([]byte, error) {
	data, err := s.objects.readNamed(ctx, name, id, kind, limit)
	if !errors.Is(err, errMissing) || s.supply == nil {
		return data, err
	}
	if err := s.supply(ctx, id); err != nil {
		return nil, err
	}
	return s.objects.readNamed(ctx, name, id, kind, limit)
}

func idOf(entry object.TreeEntry) ID { return ID(entry.Hash.String()) }

// root returns the top folder of a commit.
func (s store) root(ctx context.Context, commit ID) (object.TreeEntry, error) {
	c, err := readCommit(ctx, s.objects, commit)
	if err != nil {
		return object.TreeEntry{}, err
	}
	return object.TreeEntry{Mode: filemode.Dir, Hash: c.TreeHash}, nil
}

// list returns a folder's entries. The zero folder is empty.
func (s store) list(ctx context.Context, folder object.TreeEntry) ([]object.TreeEntry, error) {
	if folder.Hash.IsZero() {
		return nil, nil
	}
	raw, err := s.read(ctx, "git tree "+idOf(folder).Short(), idOf(folder), plumbing.TreeObject, MaxObjectSize)
	if err != nil {
		return nil, err
	}
	var tree object.Tree
	if err := tree.Decode(inMemory(plumbing.TreeObject, raw)); err != nil {
		return nil, fmt.Errorf("reading git tree %s: %w", idOf(folder).Short(), err)
	}
	return tree.Entries, nil
}

func named(name string) func(object.TreeEntry) bool {
	return func(entry object.TreeEntry) bool { return entry.Name == name }
}

// resolve follows symbolic links, and returns the path that name leads to and
// what is there: the zero entry if nothing is. The empty commit has no files.
func (s store) resolve(ctx context.Context, commit ID, name string) (string, object.TreeEntry, error) {
	at := path.Clean(name)
	for range MaxLinks + 1 {
		if at == ".." || strings.HasPrefix(at, "../") || path.IsAbs(at) {
			return "", object.TreeEntry{}, fault.Invalid("%s leads out of the repository\nName a file inside it, relative to its root.", name)
		}
		entry, walked, rest, err := s.descend(ctx, commit, at)
		if err != nil || entry.Mode != filemode.Symlink {
			return at, entry, err
		}
		target, err := s.read(ctx, walked, idOf(entry), plumbing.BlobObject, maxLinkSize)
		if err != nil {
			return "", object.TreeEntry{}, err
		}
		if at = string(target); !path.IsAbs(at) {
			at = path.Join(path.Dir(walked), at, rest)
		}
	}
	return "", object.TreeEntry{}, fault.Invalid("%s leads through more than %d symbolic links\nName the file itself.", name, MaxLinks)
}

// descend walks down name until it ends or meets a symbolic link.
func (s store) descend(ctx context.Context, commit ID, name string) (entry object.TreeEntry, walked, rest string, err error) {
	if commit == "" {
		return entry, "", "", nil
	}
	entry, err = s.root(ctx, commit)
	for rest = name; err == nil && rest != "" && entry.Mode != filemode.Symlink; {
		if entry.Mode != filemode.Dir {
			return object.TreeEntry{}, "", "", nil
		}
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		walked = path.Join(walked, part)
		entry, err = s.child(ctx, entry, part)
	}
	return entry, walked, rest, err
}

// child returns the zero entry if the folder has none of that name. It keeps the
// folder's listing, because a folder with years of charts is asked for many of them.
func (s store) child(ctx context.Context, folder object.TreeEntry, name string) (object.TreeEntry, error) {
	listing, known := s.objects.folders.Load(folder.Hash)
	if !known {
		entries, err := s.list(ctx, folder)
		if err != nil {
			return object.TreeEntry{}, err
		}
		listing, _ = s.objects.folders.LoadOrStore(folder.Hash, entries)
	}
	entries := listing.([]object.TreeEntry)
	if i := slices.IndexFunc(entries, named(name)); i >= 0 {
		return entries[i], nil
	}
	return object.TreeEntry{}, nil
}

// blob returns the id of a file's content, or "" if there is no such file.
func (s store) blob(ctx context.Context, commit ID, name string) (ID, error) {
	_, entry, err := s.resolve(ctx, commit, name)
	switch {
	case err != nil || entry.Hash.IsZero():
		return "", err
	case !entry.Mode.IsFile():
		return "", fault.Invalid("%s is a folder in commit %s\nName a file.", name, commit.Short())
	}
	return idOf(entry), nil
}

func (s store) readFile(ctx context.Context, commit ID, name string, limit int64) ([]byte, error) {
	id, err := s.blob(ctx, commit, name)
	switch {
	case err != nil:
		return nil, err
	case id == "":
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	}
	return s.read(ctx, name, id, plumbing.BlobObject, limit)
}

// safeName reports whether git itself would check out an entry of this name.
func safeName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00") &&
		!strings.EqualFold(strings.TrimRight(name, ". "), ".git") && !strings.EqualFold(name, "git~1")
}
