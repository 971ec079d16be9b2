package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// MaxModulesSize is the largest .gitmodules file that is read.
const MaxModulesSize = 1 << 20

// A module is a section of .gitmodules.
type module struct {
	name, path, url, update string
}

func (e *export) writeSubmodules(ctx context.Context) error {
	if len(e.submodules) == 0 {
		return nil
	}
	modules, err := e.readModules(ctx)
	if err != nil {
		return err
	}
	for _, entry := range e.submodules {
		// As in a recursive clone, one that is not declared or is turned off stays empty.
		if m, ok := modules[entry.Name]; ok && m.update != "none" {
			if err := e.writeSubmodule(ctx, entry, m); err != nil {
				return fmt.Errorf("submodule %s: %w", entry.Name, err)
			}
		}
	}
	return nil
}

// readModules returns the commit's submodules by path.
func (e *export) readModules(ctx context.Context) (map[string]module, error) {
	text, err := e.store.readFile(ctx, e.commit, ".gitmodules", MaxModulesSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	out, err := e.scratch.pool.withInput(text).run(ctx, "config", "--file=-", "--no-includes", "--list", "-z")
	if err != nil {
		return nil, fmt.Errorf("reading .gitmodules: %w", err)
	}
	values := map[string]string{}
	for _, entry := range split(out, 0) {
		key, value, _ := strings.Cut(entry, "\n")
		values[key] = value
	}
	modules := map[string]module{}
	for key, value := range values {
		if section, ok := strings.CutSuffix(key, ".path"); ok {
			at := path.Clean(value)
			modules[at] = module{strings.TrimPrefix(section, "submodule."), at, values[section+".url"], values[section+".update"]}
		}
	}
	return modules, nil
}

func (e *export) writeSubmodule(ctx context.Context, entry object.TreeEntry, m module) error {
	sub := export{
		scratch: e.scratch, commit: idOf(entry), when: e.when, url: resolveURL(e.url, m.url),
		dir: filepath.Join(e.dir, m.path), depth: e.depth + 1 + strings.Count(m.path, "/"),
	}
	if e.workTree != "" {
		sub.workTree = filepath.Join(e.workTree, m.path)
		sub.gitDirs = []string{filepath.Join(sub.workTree, ".git")}
	}
	for _, gitDir := range e.gitDirs {
		if filepath.IsLocal(m.name) {
			sub.gitDirs = append(sub.gitDirs, filepath.Join(gitDir, "modules", m.name))
		}
	}
	for _, gitDir := range sub.gitDirs {
		if err := sub.runFrom(ctx, filepath.Join(gitDir, "objects")); !errors.Is(err, errMissing) {
			return err
		}
	}
	// A commit chooses this URL. Git then allows only network protocols, as for
	// its own submodules, which suits unless the project itself is on this machine.
	var env []string
	if e.url == "" || !isFolder(e.url) && !strings.HasPrefix(e.url, "file://") {
		env = []string{"GIT_PROTOCOL_FROM_USER=0"}
	}
	_, err := e.scratch.fetchTip(ctx, Remote{URL: sub.url}, string(sub.commit), false, env...)
	if strings.Contains(said(err), "not our ref") {
		return fault.Refused("%s lacks commit %s\nPush that commit, or record one that it has.", Remote{URL: sub.url}, sub.commit.Short())
	} else if err != nil {
		return err
	}
	sub.store = store{objects: e.scratch.objects}
	return sub.run(ctx)
}

// runFrom exports from a folder of objects. If one is missing, it leaves nothing behind.
func (e export) runFrom(ctx context.Context, objectDir string) error {
	if info, err := os.Stat(objectDir); err != nil || !info.IsDir() {
		return errMissing
	}
	e.store = store{objects: &objectReader{git: e.scratch.history.withEnv("GIT_OBJECT_DIRECTORY=" + objectDir)}}
	defer e.store.objects.close()
	err := e.run(ctx)
	if errors.Is(err, errMissing) {
		if err := errors.Join(os.RemoveAll(e.dir), os.Mkdir(e.dir, 0o755), os.Chmod(e.dir, 0o755)); err != nil {
			return err
		}
	}
	return err
}

// resolveURL applies a submodule's URL, if it is relative, to that of its parent.
func resolveURL(base, url string) string {
	if !strings.HasPrefix(url, "./") && !strings.HasPrefix(url, "../") {
		return url
	}
	base = strings.TrimRight(base, "/") + "/"
	for {
		if rest, ok := strings.CutPrefix(url, "./"); ok {
			url = rest
		} else if rest, ok := strings.CutPrefix(url, "../"); ok {
			url, base = rest, base[:strings.LastIndexAny(strings.TrimSuffix(base, "/"), "/:")+1]
		} else {
			return base + url
		}
	}
}
