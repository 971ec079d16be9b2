//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/sample"
	"github.com/slipway/slipway/releaser/internal/sandbox"
	"github.com/slipway/slipway/tools/testbed"
)

const repository = "acme/tern"

// binDir holds the programs under test. It is set once, before any test runs.
var binDir string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "slipway-e2e-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", dir, "../cmd/...").CombinedOutput(); err != nil {
		log.Panicf("building slipway: %v\n%s", err, out)
	}
	binDir = dir
	m.Run()
}

// A project is the sample product on the sandbox's GitHub and a real registry.
type project struct {
	t        *testing.T
	box      *sandbox.Sandbox
	registry *testbed.Registry
	repo     *gittest.Repo
	signer   *gittest.Signer
	// origin is where commits and tags are pushed.
	origin string
	// env is the environment of slipway and the other programs, credentials included.
	env []string
	// publicKey is the path of cosign.pub, and site the URL of the pages branch.
	publicKey, site string
}

// newProject commits the sample, with its images and charts in registry, but no tag.
func newProject(t *testing.T, registry *testbed.Registry) *project {
	t.Helper()
	return newProjectOf(t, registry, sample.Project())
}

func newProjectOf(t *testing.T, registry *testbed.Registry, files map[string]string) *project {
	t.Helper()
	box, err := sandbox.Start(sandbox.Options{Dir: t.TempDir(), Env: gittest.Env(t)})
	must(t, err)
	t.Cleanup(func() { must(t, box.Close()) })
	p := &project{t: t, box: box, registry: registry, repo: gittest.New(t), signer: gittest.SSHSigner(t), site: box.GitHub.PagesURL(repository, "gh-pages")}
	p.origin, err = box.GitHub.CreateRepo(repository)
	must(t, err)
	websiteDir, err := box.GitHub.CreateRepo("acme/website")
	must(t, err)
	website := gittest.New(t)
	website.Commit("Add the site", sample.Website())
	website.Push(websiteDir)

	home := t.TempDir()
	p.env = append(os.Environ(), "GITHUB_SERVER_URL="+box.GitHub.URL, "GITHUB_API_URL="+box.GitHub.APIURL, "GITHUB_TOKEN="+box.Token,
		"GITHUB_REPOSITORY="+repository, "GITHUB_REF=", "COSIGN_PASSWORD=a long password", "DOCKER_CONFIG="+registry.DockerConfig,
		"HELM_CONFIG_HOME="+home, "HELM_CACHE_HOME="+home, "HELM_DATA_HOME="+home, "TUF_ROOT="+home, "TUF_MIRROR="+box.GitHub.URL)
	p.slipway("keygen", "--prefix", filepath.Join(home, "cosign"))
	p.publicKey, p.env = filepath.Join(home, "cosign.pub"), append(p.env, "COSIGN_PRIVATE_KEY="+read(t, filepath.Join(home, "cosign.key")))

	files[config.DefaultSigners] = p.signer.Entry
	files[config.FileName] = strings.ReplaceAll(files[config.FileName], "ghcr.io", registry.Host) + fmt.Sprintf("pages: {url: %q}\n", p.site)
	p.repo.Commit("Add the sample", files)
	return p
}

// edit replaces text in a file of the work tree.
func (p *project) edit(file, old, replacement string) {
	p.t.Helper()
	text := read(p.t, filepath.Join(p.repo.Dir, file))
	if !strings.Contains(text, old) {
		p.t.Fatalf("%s lacks %q", file, old)
	}
	p.repo.Write(map[string]string{file: strings.Replace(text, old, replacement, 1)})
}

// tag commits the work tree with notes for name, signs the tag and pushes both.
func (p *project) tag(name string) {
	p.t.Helper()
	if name != sample.Tag {
		p.edit("CHANGES.md", "# Changes\n", "# Changes\n\n## "+name+"\n\nMore.\n")
	}
	p.repo.Commit("Prepare "+name, map[string]string{"VERSION": name})
	p.repo.Tag(name, p.signer)
	p.repo.Push(p.origin)
}

// command prepares a program, which may be slipway, to run in the work tree.
func (p *project) command(program string, args ...string) *exec.Cmd {
	if program == "slipway" {
		program = filepath.Join(binDir, program)
	}
	cmd := testbed.Command(p.t, program, args...)
	cmd.Dir, cmd.Env = p.repo.Dir, p.env
	return cmd
}

// run returns the standard output of a program that must succeed.
func (p *project) run(program string, args ...string) string {
	p.t.Helper()
	return testbed.Output(p.t, p.command(program, args...))
}

func (p *project) slipway(args ...string) string {
	p.t.Helper()
	return p.run("slipway", args...)
}

// fails returns all that a program prints, and wants it to exit with status.
func (p *project) fails(status int, program string, args ...string) string {
	p.t.Helper()
	cmd := p.command(program, args...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		p.t.Fatalf("%s %q: got %v, want exit status %d\n%s", program, args, err, status, out)
	}
	return string(out)
}

// releaseUntested releases a tag without a cluster, and returns the result.
func (p *project) releaseUntested(tag string) release.Result {
	p.t.Helper()
	return decode[release.Result](p.t, p.slipway(append(untested(tag), "--output", "json")...))
}

func untested(tag string) []string {
	return []string{"release", tag, "--skip-gate", "install", "--reason", "not what this test is about"}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &value))
	return value
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}
