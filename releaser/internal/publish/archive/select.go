package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// MaxVisited is the most files and folders that one [Selection] may look at.
const MaxVisited = 200_000

// ErrNoMatch is in the error for a [Selection] that finds no file.
var ErrNoMatch = errors.New("matches no file")

// A Selection is a file, folder or glob of the source tree, and where it goes.
type Selection struct {
	// Src may hold the patterns of [path.Match], and ** for any number of folders.
	Src string
	// Dst is a folder if Src is a folder or a glob, or if it ends in a slash. Matches
	// keep their path below the glob's last fixed folder. If Dst is empty, files keep
	// their whole path. It may be absolute.
	Dst string
	// Mode, if zero, is 0755 for an executable file and 0644 for any other.
	Mode fs.FileMode
}

// Validate checks what needs no source tree.
func (s Selection) Validate() error {
	if !filepath.IsLocal(filepath.FromSlash(s.Src)) {
		return fault.Invalid("src %q is not inside the repository\nWrite a path from the repository's root.", s.Src)
	}
	if slices.Contains(strings.Split(s.Dst, "/"), "..") || strings.ContainsAny(s.Dst, "\\\x00") {
		return fault.Invalid("dst %q holds .. or a backslash\nWrite the path in full, with forward slashes.", s.Dst)
	}
	return nil
}

// Select returns the files that s names in the tree at source. Symbolic links are
// followed, and must stay inside the tree. Folders named .git are left out.
func Select(source string, s Selection) ([]Entry, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	root, err := realPath(source)
	if err != nil {
		return nil, err
	}
	w := &walker{root: root, found: map[string]Entry{}}
	fixed, pattern := w.split(path.Clean(s.Src))
	if err := w.visit(fixed, pattern, nil); err != nil {
		return nil, err
	}
	if len(w.order) == 0 {
		return nil, fault.Invalid("%s %w\nCheck the path, and that the file is committed or made by a before hook.", s.Src, ErrNoMatch)
	}
	entries := make([]Entry, len(w.order))
	for i, name := range w.order {
		entries[i] = w.found[name]
		entries[i].Name = s.destination(fixed, name)
		if s.Mode != 0 {
			entries[i].Mode = s.Mode
		}
	}
	return entries, nil
}

// destination places the file name, which was found at or below fixed.
func (s Selection) destination(fixed, name string) string {
	switch {
	case s.Dst == "" || s.Dst == s.Src:
		return name
	case name != fixed:
		return path.Join(s.Dst, strings.TrimPrefix(name, fixed+"/"))
	case strings.HasSuffix(s.Dst, "/") || path.Base(s.Dst) == ".":
		return path.Join(s.Dst, path.Base(name))
	}
	return path.Clean(s.Dst)
}

type walker struct {
	root    string
	visited int
	found   map[string]Entry // ** can reach a file in more than one way
	order   []string
}

// split parts src before its first pattern. A name that exists is no pattern,
// whatever characters it holds.
func (w *walker) split(src string) (fixed string, pattern []string) {
	fixed = "."
	parts := strings.Split(src, "/")
	for i, part := range parts {
		if strings.ContainsAny(part, "*?[") {
			if _, err := os.Lstat(filepath.Join(w.root, fixed, part)); err != nil {
				return fixed, parts[i:]
			}
		}
		fixed = path.Join(fixed, part)
	}
	return fixed, nil
}

// visit collects the files that pattern matches below name, or with no pattern all
// at and below name. Above holds the real paths of the folders that led here.
func (w *walker) visit(name string, pattern, above []string) error {
	if w.visited++; w.visited > MaxVisited {
		return fault.Invalid("at %s the search passes the limit of %d files and folders\nName a smaller folder.", name, MaxVisited)
	}
	real, info, err := w.resolve(name)
	switch {
	case err != nil && len(pattern) > 0 && len(above) > 0 && (info == nil || !info.IsDir()):
		return nil // a bad link, but neither a match nor on the way to one
	case err != nil || info == nil:
		return err
	case !info.IsDir() && len(pattern) == 0:
		return w.add(name, real, info.Mode())
	case !info.IsDir():
		return nil
	case slices.Contains(above, real):
		return fault.Invalid("%s is a link to a folder above it\nRemove the link, or name the files beside it one by one.", name)
	}
	return w.visitChildren(name, real, pattern, append(above, real))
}

func (w *walker) visitChildren(name, real string, pattern, above []string) error {
	children, err := os.ReadDir(real)
	if err != nil {
		return err
	}
	for _, child := range children {
		if child.Name() == ".git" {
			continue
		}
		rests, err := advance(pattern, child.Name())
		if err != nil {
			return err
		}
		for _, rest := range rests {
			if err := w.visit(path.Join(name, child.Name()), rest, above); err != nil {
				return err
			}
		}
	}
	return nil
}

// advance returns what may remain of pattern once it has taken in name.
func advance(pattern []string, name string) ([][]string, error) {
	if len(pattern) == 0 {
		return [][]string{nil}, nil
	}
	if pattern[0] == "**" {
		rests, err := advance(pattern[1:], name)
		if len(pattern) > 1 {
			rests = append(rests, pattern)
		}
		return rests, err
	}
	matched, err := path.Match(pattern[0], name)
	if err != nil {
		return nil, fault.Invalid("%q is not a valid pattern\nUse *, ?, [a-z] and **.", pattern[0])
	}
	if !matched {
		return nil, nil
	}
	return [][]string{pattern[1:]}, nil
}

// resolve follows links. Info is nil if nothing is at name.
func (w *walker) resolve(name string) (real string, info fs.FileInfo, err error) {
	full := filepath.Join(w.root, filepath.FromSlash(name))
	if _, err := os.Lstat(full); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return "", nil, nil
	}
	if real, err = filepath.EvalSymlinks(full); err != nil {
		return "", nil, fault.Invalid("%s is a link that leads to no file of the repository\nCommit its target, or remove the link.", name)
	}
	if info, err = os.Stat(real); err != nil {
		return "", nil, err
	}
	if below, err := filepath.Rel(w.root, real); err != nil || !filepath.IsLocal(below) {
		return "", info, fault.Invalid("%s leads out of the repository through a link\nCommit the file itself.", name)
	}
	return real, info, nil
}

func (w *walker) add(name, real string, mode fs.FileMode) error {
	if !mode.IsRegular() {
		return fault.Invalid("%s is neither a file nor a folder\nLeave it out.", name)
	}
	if _, seen := w.found[name]; !seen {
		w.order = append(w.order, name)
	}
	entry := Entry{Path: real, Origin: name, Mode: 0o644}
	if mode&0o100 != 0 {
		entry.Mode = 0o755
	}
	w.found[name] = entry
	return nil
}

func realPath(dir string) (string, error) {
	abs, err := filepath.Abs(dir)
	if err == nil {
		abs, err = filepath.EvalSymlinks(abs)
	}
	if err != nil {
		return "", fmt.Errorf("opening the source: %w", err)
	}
	return abs, nil
}
