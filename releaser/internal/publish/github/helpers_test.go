package github_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

const repo = "acme/tern"

// A rig is a sandbox with one empty repository, and a client that may write to it.
type rig struct {
	*sandbox.Sandbox
	client *github.Client
	bare   string
}

func start(t *testing.T, settings sandbox.Settings) *rig {
	t.Helper()
	s := ok(sandbox.Start(sandbox.Options{Dir: t.TempDir(), Env: []string{"PATH=" + os.Getenv("PATH")}, Settings: settings}))(t)
	t.Cleanup(func() { must(t, s.Close()) })
	r := &rig{Sandbox: s, bare: ok(s.GitHub.CreateRepo(repo))(t)}
	r.client = r.as(t, s.Token)
	return r
}

func (r *rig) as(t *testing.T, token string) *github.Client {
	return ok(github.New(r.GitHub.APIURL, token, httpx.New(httpx.Options{})))(t)
}

func (r *rig) always(f sandbox.Fault) { r.Intercept(func(sandbox.Request) sandbox.Fault { return f }) }

// seed pushes main, the branch "same" and the tag v2.0.0 at main, and each other branch one commit ahead. It returns main's commit.
func seed(t *testing.T, remote string, branches ...string) string {
	t.Helper()
	dir := t.TempDir()
	git := func(args ...string) string {
		t.Helper()
		cmd := exec.Command("git", append([]string{"-c", "maintenance.auto=false", "-c", "user.name=t", "-c", "user.email=t@example.invalid"}, args...)...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("git %s: %v\n%s", args[0], err, out)
		}
		return strings.TrimSpace(string(out))
	}
	git("init", "-q", "-b", "main", "--template=")
	git("commit", "-q", "--allow-empty", "-m", "Start")
	git("push", "-q", remote, "main", "main:same", "main:refs/tags/v2.0.0")
	for _, branch := range branches {
		git("checkout", "-q", "-b", branch, "main")
		must(t, os.WriteFile(filepath.Join(dir, "version"), []byte(branch), 0o644))
		git("add", ".")
		git("commit", "-q", "-m", "Bump")
		git("push", "-q", remote, branch)
	}
	return git("rev-parse", "main")
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "asset")
	must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ok[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must(t, err)
		return value
	}
}

func present[T any](value T, found bool, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if !found || err != nil {
			t.Fatalf("found is %t, error %v", found, err)
		}
		return value
	}
}

func absent[T comparable](value T, found bool, err error) func(*testing.T) {
	return func(t *testing.T) {
		t.Helper()
		if value != *new(T) || found || err != nil {
			t.Errorf("got %+v, %t, %v, want nothing", value, found, err)
		}
	}
}

func errOf[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err, target error, words string) {
	t.Helper()
	if !errors.Is(err, target) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %q with %q", err, target, words)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
