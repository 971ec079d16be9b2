//go:build e2e

package workflow

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/textfile"
	"github.com/slipway/slipway/tools/testbed"
)

// TestSlipwayRehearsesItsOwnRelease leaves out the cluster, and every platform but one.
func TestSlipwayRehearsesItsOwnRelease(t *testing.T) {
	t.Parallel()
	repo, bin, dist, env := gittest.New(t), t.TempDir(), t.TempDir(), goEnv(t)
	for _, dir := range []string{"charts", "releaser", "tools"} {
		must(t, os.CopyFS(filepath.Join(repo.Dir, dir), os.DirFS(filepath.Join(root, dir))))
	}
	above, below, _ := strings.Cut(read(t, root, "CHANGES.md"), "\n## ")
	_, newest, _ := strings.Cut(below, "\n")
	commit := repo.Commit("Prepare v0.1.0", map[string]string{
		"go.mod": read(t, root, "go.mod"), "go.sum": read(t, root, "go.sum"), "LICENSE": read(t, root, "LICENSE"),
		"CHANGES.md":          above + "\n## v0.1.0\n" + newest,
		config.DefaultSigners: read(t, root, config.DefaultSigners),
		config.FileName:       regexp.MustCompile(`platforms: \[.*\]`).ReplaceAllString(read(t, root, config.FileName), "platforms: [linux/amd64]"),
	})
	run := func(dir, program string, args ...string) string {
		cmd := testbed.Command(t, program, args...)
		cmd.Dir, cmd.Env = dir, env
		return testbed.Output(t, cmd)
	}
	run(repo.Dir, "go", "build", "-ldflags=-s -w", "-o", bin, "./releaser/cmd/slipway")
	var result struct{ Record record.Record }
	must(t, json.Unmarshal([]byte(run(repo.Dir, filepath.Join(bin, "slipway"), "release", "--dry-run", "--offline", "--dist", dist,
		"--skip-gate", "install", "--reason", "no cluster in this test", "--output", "json")), &result))

	var shipped []string
	for _, asset := range result.Record.Assets {
		if asset.Kind != "sbom" {
			shipped = append(shipped, asset.Name)
		}
	}
	for _, image := range result.Record.Images {
		shipped = append(shipped, image.PullAs)
		chart := "slipway-" + image.Name
		contains(t, run(dist, "tar", "-xOf", "assets/"+chart+"-0.1.0.tgz", chart+"/values.yaml"), image.PullAs, "v0.1.0@"+image.Digest)
	}
	want := []string{"checksums.txt", "ghcr.io/slipway/slipway-injector", "ghcr.io/slipway/slipway-operator", "images.txt",
		"kubectl-check_version-v0.1.0-linux-amd64.tar.gz", "slipway-crds-0.1.0.tgz", "slipway-injector-0.1.0.tgz", "slipway-operator-0.1.0.tgz",
		"slipway-v0.1.0-linux-amd64.tar.gz"}
	if slices.Sort(shipped); !slices.Equal(shipped, want) {
		t.Errorf("it ships %q, want %q", shipped, want)
	}
	contains(t, read(t, dist, "krew/check-version.yaml"), "version: v0.1.0", "/v0.1.0/kubectl-check_version-v0.1.0-linux-amd64.tar.gz")
	contains(t, read(t, dist, "pages/install.sh"), `release "v0.1.0"`)
	firstNote := textfile.FirstLine(strings.TrimSpace(newest))
	contains(t, result.Record.Notes, firstNote)

	unpacked := t.TempDir()
	run(dist, "tar", "-xf", "assets/slipway-v0.1.0-linux-amd64.tar.gz", "-C", unpacked)
	contains(t, run(unpacked, filepath.Join(unpacked, "slipway"), "version"), "v0.1.0")
	adopter := gittest.New(t)
	adopter.Git("remote", "add", "origin", "https://github.com/acme/gull")
	adopter.Commit("Start", map[string]string{"go.mod": "module gull\n\ngo 1.24\n", "main.go": "package main\n\nfunc main() {}\n"})
	run(adopter.Dir, filepath.Join(unpacked, "slipway"), "init", "--offline")
	contains(t, read(t, adopter.Dir, ReleaseFile), actionPath+"@"+string(commit)+" # v0.1.0")
}
