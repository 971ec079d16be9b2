package runner

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
)

// files is the content of a folder, by relative path.
type files map[string][]byte

type artifact struct {
	id    string
	files files
}

// Tamper replaces a file in each artifact that the job uploaded.
func (r *Result) Tamper(name string, content []byte) *Result {
	tampered := *r
	tampered.uploads = map[string]*artifact{}
	for key, original := range r.uploads {
		tampered.uploads[key] = &artifact{original.id, files{name: content}}
	}
	return &tampered
}

func (m *machine) standIn(action string, with map[string]string) (map[string]string, error) {
	dir := with["path"]
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(m.workspace, dir)
	}
	switch action {
	case "actions/checkout":
		return nil, m.checkout(cmp.Or(with["ref"], m.event.SHA))
	case "actions/setup-go": // the machine's Go stands in
		_, err := os.Stat(filepath.Join(m.workspace, with["go-version-file"]))
		return nil, err
	case "actions/cache": // and so do its caches
		return nil, nil
	case "actions/cache/restore":
		return map[string]string{"cache-hit": fmt.Sprint(m.caches[with["key"]] != nil)}, m.caches[with["key"]].write(dir)
	case "actions/cache/save":
		if m.caches == nil {
			m.caches = map[string]files{}
		}
		m.caches[with["key"]] = m.read(dir)
		return nil, nil
	case "actions/upload-artifact":
		return m.upload(dir, with)
	case "actions/download-artifact":
		return nil, m.download(dir, with)
	}
	m.t.Fatalf("%s has no stand-in", action)
	return nil, nil
}

func (m *machine) checkout(commit string) error {
	for _, args := range [][]string{
		{"clone", "--quiet", "--no-checkout", m.Dir, "."},
		{"checkout", "--quiet", "--detach", commit},
		{"remote", "set-url", "origin", m.ServerURL + "/" + m.Name},
	} {
		cmd := exec.CommandContext(m.t.Context(), "git", args...)
		cmd.Dir, cmd.Env = m.workspace, m.Env
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, out)
		}
	}
	return nil
}

func (m *machine) upload(dir string, with map[string]string) (map[string]string, error) {
	name, made := with["name"], &artifact{rand.Text(), m.read(dir)}
	switch {
	case len(made.files) == 0:
		return nil, nil
	case m.artifacts[name] != nil && with["overwrite"] != "true" || strings.ContainsAny(name, `":<>|*?\/`):
		return nil, errors.New("cannot create the artifact " + name)
	}
	m.artifacts[name], m.result.uploads[name] = made, made
	return map[string]string{"artifact-id": made.id}, nil
}

func (m *machine) download(dir string, with map[string]string) (err error) {
	var found []string
	for name, candidate := range m.artifacts {
		if matches, _ := path.Match(with["pattern"], name); matches || name == with["name"] || candidate.id == with["artifact-ids"] {
			found = append(found, name)
		}
	}
	if len(found) == 0 && with["pattern"] == "" {
		return errors.New("artifact not found")
	}
	for _, name := range found {
		into := dir
		if len(found) > 1 && with["merge-multiple"] != "true" {
			into = filepath.Join(dir, name)
		}
		err = errors.Join(err, m.artifacts[name].files.write(into))
	}
	return err
}

// read keeps what an artifact keeps: no hidden file, no empty folder and no mode.
func (m *machine) read(dir string) files {
	found := files{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.Contains("/"+name, "/.") {
			found[name], err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	})
	if !errors.Is(err, fs.ErrNotExist) {
		must(m.t, err)
	}
	return found
}

func (f files) write(dir string) (err error) {
	for name, data := range f {
		to := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(to), 0o755), os.WriteFile(to, data, 0o644))
	}
	return err
}
