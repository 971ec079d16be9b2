package gitops

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/gitops/pin"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// maxFileSize leaves room for a chart's archive, and for a file of CRDs.
const maxFileSize = 32 << 20

// A tree is a repository's files, by their paths from its root.
type tree interface {
	// read returns an error that matches [fs.ErrNotExist] if there is no such file.
	read(ctx context.Context, name string) ([]byte, error)
	// list returns the file itself, or the files below a folder, or none.
	list(ctx context.Context, name string) ([]string, error)
}

type commitTree struct {
	scratch *git.Scratch
	commit  git.ID
}

func (t commitTree) read(ctx context.Context, name string) ([]byte, error) {
	if t.commit == "" {
		return nil, fs.ErrNotExist
	}
	return t.scratch.ReadFile(ctx, t.commit, name, maxFileSize)
}

func (t commitTree) list(ctx context.Context, name string) ([]string, error) {
	return t.scratch.ListFiles(ctx, t.commit, name)
}

// A folder is the root of a work tree.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), filepath.FromSlash(name)) }

func (f folder) read(_ context.Context, name string) ([]byte, error) {
	return textfile.ReadFile(f.path(name), maxFileSize)
}

func (f folder) list(_ context.Context, name string) (names []string, err error) {
	if info, err := os.Stat(f.path(name)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil || !info.IsDir() {
		return []string{name}, err
	}
	err = fs.WalkDir(os.DirFS(f.path(name)), ".", func(below string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case !entry.IsDir():
			names = append(names, path.Join(name, below))
		}
		return nil
	})
	return names, err
}

// load parses the named files, and the YAML files below the named folders.
func load(ctx context.Context, files tree, paths []string) (parsed []*pin.File, err error) {
	var names []string
	for _, name := range paths {
		listed, err := files.list(ctx, name)
		if err != nil {
			return nil, err
		}
		if len(listed) == 0 {
			listed = []string{name} // it may lie behind a symbolic link
		}
		names = append(names, slices.DeleteFunc(slices.Clone(listed), func(found string) bool { return found != name && !isManifest(found, listed) })...)
	}
	var problems []error
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		data, err := files.read(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			problems = append(problems, fault.Invalid("there is no file %s\nCheck the path. With --pull-request, it must be on the base branch.", name))
			continue
		} else if err != nil {
			return nil, err
		}
		file, err := pin.Parse(name, data)
		parsed, problems = append(parsed, file), append(problems, err)
	}
	return parsed, errors.Join(problems...)
}

// isManifest passes over a chart's templates, which are not YAML, and the subcharts that it has copied.
func isManifest(name string, all []string) bool {
	if !strings.HasSuffix(name, ".yaml") && !strings.HasSuffix(name, ".yml") && path.Base(name) != "Kustomization" {
		return false
	}
	for dir := path.Dir(name); dir != path.Dir(dir); dir = path.Dir(dir) {
		if base := path.Base(dir); (base == "templates" || base == "charts") && slices.Contains(all, path.Join(path.Dir(dir), "Chart.yaml")) {
			return false
		}
	}
	return true
}
