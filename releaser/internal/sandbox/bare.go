package sandbox

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/proc"
)

// A bare is a bare git repository.
type bare struct {
	dir string
	env []string
}

// bareConfig allows what GitHub allows, and leaves no maintenance running behind a request.
const bareConfig = `[core]
	repositoryformatversion = 0
	bare = true
	fsync = none
[http]
	receivepack = true
[uploadpack]
	allowFilter = true
	allowAnySHA1InWant = true
[receive]
	autogc = false
[gc]
	auto = 0
[maintenance]
	auto = false
`

// gitEnv keeps the user's git configuration away from the server's side.
func gitEnv(env []string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_") && !strings.HasPrefix(entry, "GIT_EXEC_PATH=")
	})
	return append(env, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull, "LC_ALL=C",
		"GIT_AUTHOR_NAME=Sandbox", "GIT_AUTHOR_EMAIL=sandbox@example.invalid",
		"GIT_COMMITTER_NAME=Sandbox", "GIT_COMMITTER_EMAIL=sandbox@example.invalid")
}

// create lays the repository out by hand, which is many times faster than git init.
func (b bare) create() error {
	for _, sub := range []string{"objects/info", "objects/pack", "refs/heads", "refs/tags"} {
		if err := os.MkdirAll(filepath.Join(b.dir, sub), 0o755); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(b.dir, "config"), []byte(bareConfig), 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.dir, "HEAD"), []byte("ref: refs/heads/main\n"), 0o644)
}

// command is never cancelled: like a real server, git finishes what a client
// that hung up has asked for, and leaves no lock behind.
func (b bare) command(args ...string) *exec.Cmd {
	cmd := proc.Command(context.Background(), b.dir, b.env, append([]string{"git"}, args...)...)
	cmd.Env = append(cmd.Env, "GIT_DIR="+b.dir)
	return cmd
}

func (b bare) git(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := b.command(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(bytes.TrimSpace(out)), nil
}

// commit returns the commit that a ref or an id leads to, or "".
func (b bare) commit(name string) string {
	if strings.ContainsAny(name, "~^: ") || strings.Contains(name, "@{") {
		return ""
	}
	id, _ := b.git("rev-parse", "--verify", "--quiet", "--end-of-options", name+"^{commit}")
	return id
}

func (b bare) defaultBranch() string {
	head, _ := os.ReadFile(filepath.Join(b.dir, "HEAD"))
	return strings.TrimPrefix(strings.TrimSpace(string(head)), "ref: refs/heads/")
}

func (b bare) contains(commit, ancestor string) bool {
	_, err := b.git("merge-base", "--is-ancestor", ancestor, commit)
	return err == nil
}

// merge adds a merge commit of the ref head to the branch base. It fails if both changed one file.
func (b bare) merge(base, head, message string) error {
	base = "refs/heads/" + base
	old := b.commit(base)
	fork, err := b.git("merge-base", base, head)
	if err != nil {
		return err
	}
	defer os.Remove(filepath.Join(b.dir, "index"))
	if _, err := b.git("read-tree", "-i", "-m", "--aggressive", fork, base, head); err != nil {
		return err
	}
	tree, err := b.git("write-tree")
	if err != nil {
		return err
	}
	merged, err := b.git("commit-tree", "-p", old, "-p", head, "-m", message, tree)
	if err != nil {
		return err
	}
	_, err = b.git("update-ref", base, merged, old)
	return err
}
