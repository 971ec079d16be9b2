// Package gittest makes git repositories, keys and signed tags for tests. It
// needs no program but git, and takes nothing from the user's set-up.
package gittest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/internal/proc"
	"github.com/slipway/slipway/releaser/internal/publish/git"
)

// Tagger is the identity on every commit and tag.
const Tagger = "Test <test@example.org>"

// Time returns the date of every commit and tag, which makes their ids repeatable.
func Time() time.Time { return time.Date(2025, 5, 14, 12, 0, 0, 0, time.UTC) }

// Env returns an environment with a new home folder and no git configuration
// but a default branch of main. Neither git nor go leaves a process behind in it.
func Env(t testing.TB) []string {
	date := fmt.Sprintf("%d +0000", Time().Unix())
	return []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home(t), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0",
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.org", "GIT_AUTHOR_DATE=" + date,
		"GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.org", "GIT_COMMITTER_DATE=" + date,
		"GIT_CONFIG_COUNT=3",
		"GIT_CONFIG_KEY_0=init.defaultBranch", "GIT_CONFIG_VALUE_0=main",
		"GIT_CONFIG_KEY_1=maintenance.auto", "GIT_CONFIG_VALUE_1=false",
		"GIT_CONFIG_KEY_2=init.templateDir", "GIT_CONFIG_VALUE_2=",
	}
}

// home turns Go's telemetry off, which no variable can. Its detached process would write there while the folder is removed.
func home(t testing.TB) string {
	dir := t.TempDir()
	settings := filepath.Join(dir, ".config", "go", "telemetry")
	if runtime.GOOS == "darwin" {
		settings = filepath.Join(dir, "Library", "Application Support", "go", "telemetry")
	}
	must(t, os.MkdirAll(settings, 0o755))
	must(t, os.WriteFile(filepath.Join(settings, "mode"), []byte("off"), 0o644))
	return dir
}

// A Repo is a repository whose methods fail the test on any error.
type Repo struct {
	Dir string
	Env []string

	t testing.TB
}

// At returns the Repo for a folder, without running git.
func At(t testing.TB, dir string) *Repo { return &Repo{dir, Env(t), t} }

// New makes an empty repository with a work tree, on the branch main.
func New(t testing.TB) *Repo {
	t.Helper()
	r := At(t, t.TempDir())
	r.Git("init", "--quiet")
	return r
}

// NewBare makes an empty bare repository that can serve partial clones.
func NewBare(t testing.TB) *Repo {
	t.Helper()
	r := At(t, t.TempDir())
	r.Git("init", "--quiet", "--bare")
	r.Git("config", "uploadpack.allowFilter", "true")
	r.Git("config", "receive.autoGC", "false") // the settings of Env do not reach the other side of a push
	return r
}

// Clone clones url into a new folder, with git clone's flags.
func Clone(t testing.TB, url string, flags ...string) *Repo {
	t.Helper()
	r := At(t, t.TempDir())
	r.Git(append(append([]string{"clone", "--quiet"}, flags...), url, ".")...)
	return r
}

// URL returns a URL that git treats like a server's: it honours --depth and --filter.
func (r *Repo) URL() string { return "file://" + filepath.ToSlash(r.Dir) }

// Remote returns the repository as a remote.
func (r *Repo) Remote() git.Remote { return git.Remote{URL: r.URL()} }

// Open opens the repository as a checkout.
func (r *Repo) Open() *git.Checkout {
	r.t.Helper()
	checkout, err := git.Open(r.t.Context(), r.Dir, r.Env)
	r.must(err)
	return checkout
}

// Git runs git in the repository, and returns its output without outer space.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	return r.GitWithInput(nil, args...)
}

// GitWithInput is [Repo.Git] with a standard input.
func (r *Repo) GitWithInput(input []byte, args ...string) string {
	r.t.Helper()
	var stderr bytes.Buffer
	cmd := proc.Command(r.t.Context(), r.Dir, r.Env, append([]string{"git"}, args...)...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// ID returns the object that a revision names.
func (r *Repo) ID(revision string) git.ID {
	r.t.Helper()
	return git.ID(r.Git("rev-parse", "--verify", revision))
}

// Write writes files by their slash-separated paths. One that starts with "#!" is executable.
func (r *Repo) Write(files map[string]string) {
	r.t.Helper()
	for name, content := range files {
		path, mode := filepath.Join(r.Dir, name), os.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		r.must(os.MkdirAll(filepath.Dir(path), 0o755))
		r.must(os.WriteFile(path, []byte(content), mode))
		r.must(os.Chmod(path, mode))
	}
}

// Commit writes the files, and commits them with every other change.
func (r *Repo) Commit(message string, files map[string]string) git.ID {
	r.t.Helper()
	r.Write(files)
	r.Git("add", "--all")
	r.Git("commit", "--quiet", "--allow-empty", "--message", message)
	return r.ID("HEAD")
}

// Tag makes or replaces an annotated tag of HEAD, and returns the tag object's
// id. With a nil signer the tag is unsigned.
func (r *Repo) Tag(name string, signer *Signer) git.ID {
	r.t.Helper()
	var sign git.Signer
	if signer != nil {
		sign = signer.Key
	}
	raw, err := git.NewTag{Name: name, Commit: r.ID("HEAD"), Tagger: Tagger, Time: Time()}.Encode(sign)
	r.must(err)
	id := r.GitWithInput(raw, "mktag")
	r.Git("update-ref", git.TagPrefix+name, id)
	return git.ID(id)
}

// Push forces every branch and tag to url.
func (r *Repo) Push(url string) {
	r.t.Helper()
	r.Git("push", "--quiet", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
}

func (r *Repo) must(err error) {
	r.t.Helper()
	must(r.t, err)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// NewScratch returns a Scratch that is closed when the test ends. The checkout may be nil.
func NewScratch(t testing.TB, checkout *git.Checkout) *git.Scratch {
	t.Helper()
	scratch, err := git.NewScratch(Env(t), checkout)
	must(t, err)
	t.Cleanup(func() { must(t, scratch.Close()) })
	return scratch
}
