//go:build unix

package testbed

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Gitea is a real Gitea server on loopback, with one user.
type Gitea struct {
	// URL and APIURL are the values for GITHUB_SERVER_URL and GITHUB_API_URL.
	URL, APIURL string
	// Token is the API token of User, and the password for git.
	User, Token string

	dir     string
	account *syscall.Credential // nil to run as the caller
}

// giteaConfig turns off everything that would look beyond this machine.
const giteaConfig = `RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %d
ROOT_URL = %s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
DISABLE_WEBHOOKS = true
[repository]
DEFAULT_BRANCH = main
DISABLE_MIGRATIONS = true
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[openid]
ENABLE_OPENID_SIGNIN = false
[mirror]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
`

// StartGitea starts the gitea on PATH, and stops it when the test ends.
func StartGitea(t testing.TB) *Gitea {
	t.Helper()
	// Another user could not enter the parent of t.TempDir.
	dir, err := os.MkdirTemp("", "slipway-gitea-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	g := &Gitea{User: "releaser", dir: dir}
	if err := g.install(Port(t)); err != nil {
		t.Fatalf("installing Gitea: %v", err)
	}
	if err := g.addUser(t.Context()); err != nil {
		t.Fatalf("preparing Gitea: %v", err)
	}
	g.serve(t)
	return g
}

func (g *Gitea) install(port int) error {
	if os.Geteuid() == 0 {
		// Gitea does not run as root.
		const nobody = 65534
		g.account = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	g.URL = fmt.Sprint("http://127.0.0.1:", port)
	g.APIURL = g.URL + "/api/v1"
	config := filepath.Join(g.dir, "app.ini")
	err := errors.Join(g.copyProgram(), os.WriteFile(config, fmt.Appendf(nil, giteaConfig, port, g.URL), 0o600))
	if err != nil || g.account == nil {
		return err
	}
	uid, gid := int(g.account.Uid), int(g.account.Gid)
	return errors.Join(os.Chown(g.dir, uid, gid), os.Chown(config, uid, gid))
}

// copyProgram puts gitea where its account can reach it, which root's home is not.
func (g *Gitea) copyProgram() error {
	path, err := exec.LookPath("gitea")
	if err != nil {
		return err
	}
	// A child does the copying: a file that this process has open for writing cannot be run, and every fork inherits it.
	if out, err := exec.Command("cp", path, filepath.Join(g.dir, "gitea")).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return os.Chmod(filepath.Join(g.dir, "gitea"), 0o755)
}

func (g *Gitea) command(ctx context.Context, args ...string) *exec.Cmd {
	args = append([]string{"--work-path", g.dir, "--config", filepath.Join(g.dir, "app.ini")}, args...)
	cmd := exec.CommandContext(ctx, filepath.Join(g.dir, "gitea"), args...)
	cmd.Dir = g.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + g.dir, "USER=gitea"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: g.account, Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

func (g *Gitea) addUser(ctx context.Context) error {
	if out, err := g.command(ctx, "migrate").CombinedOutput(); err != nil {
		return fmt.Errorf("gitea migrate: %w\n%s", err, out)
	}
	out, err := g.command(ctx, "admin", "user", "create", "--username", g.User, "--email", g.User+"@example.org",
		"--random-password", "--must-change-password=false", "--access-token", "--access-token-name", rand.Text(), "--access-token-scopes", "all").CombinedOutput()
	_, rest, found := strings.Cut(string(out), "Access token was successfully created... ")
	if err != nil || !found {
		return errors.Join(err, fmt.Errorf("gitea admin user create gave no token:\n%s", out))
	}
	g.Token, _, _ = strings.Cut(rest, "\n")
	return nil
}

func (g *Gitea) serve(t testing.TB) {
	t.Helper()
	var log bytes.Buffer
	cmd := g.command(t.Context(), "web")
	cmd.Stdout, cmd.Stderr = &log, &log
	if err := cmd.Start(); err != nil {
		t.Fatalf("starting Gitea: %v", err)
	}
	stopped := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it ends by being killed
		close(stopped)
	}()
	t.Cleanup(func() {
		if <-stopped; t.Failed() {
			t.Logf("Gitea's log:\n%s", &log)
		}
	})
	deadline := time.After(3 * time.Minute)
	for g.call(t.Context(), http.MethodGet, "/user", nil) != nil {
		select {
		case <-stopped:
			t.Fatal("Gitea stopped while starting")
		case <-deadline:
			t.Fatal("Gitea did not become ready")
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// CreateRepo makes the empty repository "owner/name", and the organisation if
// need be. It returns the git remote, which holds no credentials.
func (g *Gitea) CreateRepo(t testing.TB, repo string, private bool) string {
	t.Helper()
	owner, name, _ := strings.Cut(repo, "/")
	path := "/user/repos"
	if owner != g.User {
		path = "/orgs/" + owner + "/repos"
		if g.call(t.Context(), http.MethodGet, "/orgs/"+owner, nil) != nil {
			g.Call(t, http.MethodPost, "/orgs", map[string]string{"username": owner})
		}
	}
	g.Call(t, http.MethodPost, path, struct {
		Name    string `json:"name"`
		Private bool   `json:"private"`
	}{name, private})
	return g.URL + "/" + repo + ".git"
}

// Settle waits for the work that follows a push. Until then Gitea may take a repository for empty, and not know its tags.
func (g *Gitea) Settle(t testing.TB) {
	t.Helper()
	Output(t, g.command(t.Context(), "manager", "flush-queues", "--timeout="+Patience.String()))
}

// Call sends body as JSON to a path of the API, and fails the test unless that succeeds.
func (g *Gitea) Call(t testing.TB, method, path string, body any) {
	t.Helper()
	if err := g.call(t.Context(), method, path, body); err != nil {
		t.Fatal(err)
	}
}

func (g *Gitea) call(ctx context.Context, method, path string, body any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, g.APIURL+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+g.Token)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= 300 {
		words, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10))
		return fmt.Errorf("Gitea: %s %s: %s: %s", method, path, response.Status, words)
	}
	return nil
}
