package runner

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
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

func (m *machine) standIn(uses string, with map[string]string) (map[string]string, error) {
	action, commit, _ := strings.Cut(uses, "@")
	if strings.HasSuffix(action, "-artifact") {
		if err := m.checkArtifactAction(commit, with); err != nil {
			return nil, err
		}
	}
	dir := with["path"]
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(m.workspace, dir)
	}
	switch action {
	case "actions/checkout":
		return nil, m.checkout(with)
	case "aws-actions/configure-aws-credentials":
		return nil, m.assumeRole(with)
	case "google-github-actions/auth":
		return m.federate(with)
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

// checkArtifactAction refuses the version that the server does not run, and the inputs that version 3 would ignore.
func (m *machine) checkArtifactAction(commit string, with map[string]string) error {
	version3 := slices.Contains([]string{"c6a366c94c3e0affe28c06c8df20a878f24da3cf", "a9bc5e6ef2cb54c177f32aa5726adaa15e7e2d59"}, commit)
	switch {
	case version3 && !m.Enterprise:
		return errors.New("this request uses a deprecated version of the artifact actions")
	case !version3 && m.Enterprise:
		return errors.New("upload-artifact@v4+ and download-artifact@v4+ are not currently supported on GHES")
	case version3 && with["overwrite"]+with["pattern"]+with["merge-multiple"]+with["artifact-ids"] != "":
		return fmt.Errorf("version 3 does not know all of the inputs %v", with)
	}
	return nil
}

func (m *machine) upload(dir string, with map[string]string) (map[string]string, error) {
	name, made := with["name"], &artifact{rand.Text(), m.read(dir)}
	switch {
	case len(made.files) == 0:
		return nil, nil
	case m.artifacts[name] != nil && with["overwrite"] != "true" && !m.Enterprise || strings.ContainsAny(name, `":<>|*?\/`):
		return nil, errors.New("cannot create the artifact " + name)
	}
	m.artifacts[name], m.result.uploads[name] = made, made
	if m.Enterprise { // version 3 has no outputs
		return nil, nil
	}
	return map[string]string{"artifact-id": made.id}, nil
}

func (m *machine) download(dir string, with map[string]string) (err error) {
	var found []string
	all := with["name"]+with["pattern"]+with["artifact-ids"] == ""
	for name, candidate := range m.artifacts {
		if matches, _ := path.Match(with["pattern"], name); all || matches || name == with["name"] || candidate.id == with["artifact-ids"] {
			found = append(found, name)
		}
	}
	if len(found) == 0 && with["pattern"] == "" && !all {
		return errors.New("artifact not found")
	}
	for _, name := range found {
		into := dir
		if (len(found) > 1 || all && m.Enterprise) && with["merge-multiple"] != "true" {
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
