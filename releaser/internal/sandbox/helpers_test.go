package sandbox_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway/slipway/releaser/internal/sandbox"
)

const repo = "acme/tern"

// A world is a sandbox with one repository, spoken to in plain HTTP and git so
// that no client of ours can hide what it does.
type world struct {
	*sandbox.Sandbox
	t     *testing.T
	bare  string
	clone string
	env   []string
}

func start(t *testing.T, settings sandbox.Settings) *world {
	t.Helper()
	t.Parallel()
	return startAnother(t, settings)
}

func startAnother(t *testing.T, settings sandbox.Settings) *world {
	t.Helper()
	env := []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=maintenance.auto", "GIT_CONFIG_VALUE_0=false",
		"GIT_AUTHOR_NAME=t", "GIT_AUTHOR_EMAIL=t@example.invalid", "GIT_COMMITTER_NAME=t", "GIT_COMMITTER_EMAIL=t@example.invalid"}
	s, err := sandbox.Start(sandbox.Options{Dir: t.TempDir(), Env: env, Settings: settings})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	bare, err := s.GitHub.CreateRepo(repo)
	must(t, err)
	return &world{Sandbox: s, t: t, bare: bare, env: env}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (w *world) tryGit(args ...string) (string, error) {
	if w.clone == "" {
		w.clone = w.t.TempDir()
		w.git("init", "-q", "-b", "main", "--template=")
	}
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = w.clone, w.env
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (w *world) git(args ...string) string {
	w.t.Helper()
	out, err := w.tryGit(args...)
	if err != nil {
		w.t.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return out
}

func (w *world) gitFails(want string, args ...string) {
	w.t.Helper()
	if out, err := w.tryGit(args...); err == nil || !strings.Contains(out, want) {
		w.t.Errorf("git %v: %v, want a failure with %q:\n%s", args, err, want, out)
	}
}

// commit commits one file in the clone.
func (w *world) commit(file, content string) string {
	w.t.Helper()
	w.git("version")
	must(w.t, os.MkdirAll(filepath.Dir(filepath.Join(w.clone, file)), 0o755))
	must(w.t, os.WriteFile(filepath.Join(w.clone, file), []byte(content), 0o644))
	w.git("add", ".")
	w.git("commit", "-qm", "Change "+file)
	return w.git("rev-parse", "HEAD")
}

// seed commits one file to a branch of the server, past the journal.
func (w *world) seed(branch, file, content string) string {
	w.t.Helper()
	id := w.commit(file, content)
	w.git("push", "-q", w.bare, "HEAD:refs/heads/"+branch)
	return id
}

func (w *world) remote(token string) string {
	return strings.Replace(w.GitHub.RepoURL(repo), "://", "://x-access-token:"+token+"@", 1)
}

type answer struct {
	t      *testing.T
	what   string
	status int
	header http.Header
	body   string
}

func try(client *http.Client, method, url, body string, header ...string) (answer, error) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return answer{what: method + " " + url, status: response.StatusCode, header: response.Header, body: string(data)}, err
}

// direct follows no redirect and shares no connection.
func direct() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func (w *world) through(client *http.Client, method, url, body string, header ...string) answer {
	w.t.Helper()
	a, err := try(client, method, url, body, header...)
	must(w.t, err)
	a.t = w.t
	return a
}

func (w *world) send(method, url, body string, header ...string) answer {
	w.t.Helper()
	return w.through(direct(), method, url, body, header...)
}

func (w *world) api(path string) string { return w.GitHub.APIURL + "/repos/" + repo + path }

// rest calls the repository's API with the token.
func (w *world) rest(method, path, body string) answer {
	w.t.Helper()
	return w.send(method, w.api(path), body, "Authorization", "Bearer "+w.Token)
}

// is checks the status, and that the body has each of the parts.
func (a answer) is(status int, parts ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("%s: status %d, want %d: %.300s", a.what, a.status, status, a.body)
	}
	for _, part := range parts {
		if !strings.Contains(a.body, part) {
			a.t.Errorf("%s: the body lacks %q: %.600s", a.what, part, a.body)
		}
	}
	return a
}

// An item is what the tests read of a release, an asset or a pull request.
type item struct {
	ID          int64
	Name        string
	Tag         string `json:"tag_name"`
	UploadURL   string `json:"upload_url"`
	DownloadURL string `json:"browser_download_url"`
}

func (i item) path() string { return fmt.Sprintf("/releases/%d", i.ID) }

func (a answer) item() (i item) {
	a.t.Helper()
	must(a.t, json.Unmarshal([]byte(a.body), &i))
	return i
}

func (a answer) items() (all []item) {
	a.t.Helper()
	must(a.t, json.Unmarshal([]byte(a.is(200).body), &all))
	return all
}

func (w *world) draft(tag string) item {
	w.t.Helper()
	return w.rest("POST", "/releases", fmt.Sprintf(`{"tag_name":%q,"draft":true}`, tag)).is(201).item()
}

func (w *world) upload(release item, query, content string) answer {
	w.t.Helper()
	url := strings.TrimSuffix(release.UploadURL, "{?name,label}") + "?name=" + query
	return w.send("POST", url, content, "Authorization", "Bearer "+w.Token, "Content-Type", "text/plain")
}
