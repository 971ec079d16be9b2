package chart

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"helm.sh/helm/v3/pkg/ignore"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A sourceTree reads charts from the repository. It follows symbolic links as Helm
// does, but never out of the repository. Its limits hold for all that it reads.
type sourceTree struct {
	root        *os.Root
	count, size int
}

// stat describes the folder of a chart.
func (s *sourceTree) stat(dir string) (fs.FileInfo, error) {
	if !fs.ValidPath(dir) {
		return nil, fault.Invalid("%s is outside the repository\nA release is built from the repository alone. Move the chart into it, and name it by a relative path.", dir)
	}
	info, err := s.root.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return nil, fault.Invalid("there is no folder %s\nName the folder that holds Chart.yaml, and check that it is committed.", dir)
	}
	if err != nil {
		return nil, unreadable(dir, err)
	}
	return info, nil
}

// read loads the chart in dir, less what its .helmignore excludes.
func (s *sourceTree) read(dir string, depth int) (*tree, error) {
	rules, err := s.ignoreRules(path.Join(dir, ignoreFile))
	if err != nil {
		return nil, err
	}
	all := files{}
	if err := s.walk(dir, "", rules, all); err != nil {
		return nil, err
	}
	return newTree(dir, all, false, depth)
}

func (s *sourceTree) ignoreRules(name string) (*ignore.Rules, error) {
	data, err := s.readFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if textfile.IsUTF16(data) {
		return nil, notUTF8(name)
	}
	rules, err := ignore.Parse(bytes.NewReader(data))
	if err != nil {
		return nil, fault.Invalid("%s: %w\nUse the patterns of filepath.Match, one to a line.", name, err)
	}
	rules.AddDefaults()
	return rules, nil
}

func (s *sourceTree) walk(dir, below string, rules *ignore.Rules, into files) error {
	entries, err := fs.ReadDir(s.root.FS(), path.Join(dir, below))
	if err != nil {
		return unreadable(path.Join(dir, below), err)
	}
	for _, entry := range entries {
		if s.count++; s.count > MaxFiles {
			return fault.Invalid("%s: the chart has more than the limit of %d files\nList what it does not need in .helmignore.", dir, MaxFiles)
		}
		// A chart at the root of a checkout must not take the history along.
		if entry.Name() == ".git" {
			continue
		}
		if err := s.visit(dir, path.Join(below, entry.Name()), rules, into); err != nil {
			return err
		}
	}
	return nil
}

func (s *sourceTree) visit(dir, name string, rules *ignore.Rules, into files) error {
	full := path.Join(dir, name)
	info, err := s.root.Stat(full)
	switch {
	case err != nil:
		if link, linkErr := s.root.Lstat(full); linkErr == nil && rules.Ignore(name, link) {
			return nil
		}
		return unreadable(full, err)
	case rules.Ignore(name, info):
		return nil
	case info.IsDir():
		return s.walk(dir, name, rules, into)
	case !info.Mode().IsRegular():
		return fault.Invalid("%s is not a regular file\nRemove it, or list it in .helmignore.", full)
	case strings.Contains(name, `\`):
		return fault.Invalid("%s has a backslash in its name, which Helm reads as a separator\nRename it, or list it in .helmignore.", full)
	}
	into[name], err = s.readFile(full)
	return err
}

func (s *sourceTree) readFile(name string) ([]byte, error) {
	f, err := s.root.Open(name)
	if err != nil {
		return nil, unreadable(name, err)
	}
	defer f.Close()
	data, err := textfile.ReadAll(name, f, MaxFileSize)
	if s.size += len(data); s.size > MaxChartSize {
		return nil, textfile.TooLarge("the chart that holds "+name, MaxChartSize)
	}
	return data, err
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fault.Invalid("cannot read %s: %w\nA symbolic link must be relative, and lead to something in the repository.", name, err)
}
