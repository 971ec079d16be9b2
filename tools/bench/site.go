package bench

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/slipway/slipway/tools/testbed"
)

const (
	repository  = "acme/tern"
	keyPassword = "a long password"
)

// addresses and request are what releaser/internal/sandbox/serve prints.
type addresses struct {
	Server, API, Pages, Registry string
	Token                        string
	GitDir                       string
}

type request struct {
	At    time.Time
	Key   string
	Write bool
}

// A site is a clone of the project, with a GitHub and a registry of its own.
type site struct {
	addresses
	t       *testing.T
	project project
	dir     string // the work tree
	home    string // holds the keys
	env     []string
	// delay is added to each request of a measured run.
	delay time.Duration

	orders  io.Writer
	answers *json.Decoder
}

func newSite(t *testing.T, p project) *site {
	s := &site{t: t, project: p, dir: t.TempDir(), home: t.TempDir()}
	s.serve()
	login := base64.StdEncoding.EncodeToString([]byte("bench:" + s.Token))
	must(t, os.WriteFile(s.inHome("config.json"), fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, s.Registry, login), 0o600))
	s.env = append(os.Environ(), "HOME="+s.home, "GOFLAGS=", "CGO_ENABLED=0", "CI=true", "NO_COLOR=1",
		"GITHUB_SERVER_URL="+s.Server, "GITHUB_API_URL="+s.API, "GITHUB_TOKEN="+s.Token, "GITHUB_REPOSITORY="+repository,
		"DOCKER_CONFIG="+s.home, "HELM_REGISTRY_CONFIG="+s.inHome("config.json"), "COSIGN_PASSWORD="+keyPassword,
		// cosign asks for Sigstore's roots even when it signs with a key. This refuses it at once.
		"TUF_MIRROR=file://"+s.inHome("no-roots"), "TUF_ROOT="+s.inHome("tuf"))

	s.run("slipway", "keygen", "--prefix", s.inHome("cosign"))
	s.env = append(s.env, "COSIGN_PRIVATE_KEY="+s.read(s.inHome("cosign.key")))
	s.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", s.inHome("tags"))
	for _, setting := range [][2]string{
		{"user.name", "Bench"}, {"user.email", "bench@example.org"}, {"gpg.format", "ssh"}, {"user.signingKey", s.inHome("tags")}, {"gc.auto", "0"},
	} {
		s.run("git", "config", "--global", setting[0], setting[1])
	}

	s.run("git", "init", "--quiet", "--initial-branch=main")
	s.run("git", "remote", "add", "origin", s.Server+"/"+repository+".git")
	// The server reads the clone's objects, so that a large commit need not be packed for it.
	must(t, os.WriteFile(filepath.Join(s.GitDir, "objects", "info", "alternates"), []byte(filepath.Join(s.dir, ".git", "objects")), 0o644))
	emptyTree := s.run("git", "mktree")
	s.onServer("", "update-ref", "refs/heads/gh-pages", s.onServer("", "commit-tree", "-m", "Start the site", emptyTree))
	s.writeProject()
	s.write(".github/release-signers", "bench@example.org "+s.read(s.inHome("tags.pub")))
	return s
}

func (s *site) serve() {
	cmd := testbed.Command(s.t, "serve", s.t.TempDir(), repository)
	cmd.Stderr = os.Stderr
	orders, err := cmd.StdinPipe()
	must(s.t, err)
	answers, err := cmd.StdoutPipe()
	must(s.t, err)
	must(s.t, cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context has killed it
	s.orders, s.answers = orders, json.NewDecoder(answers)
	must(s.t, s.answers.Decode(&s.addresses))
}

// takeRequests returns the requests since its last call, and sets the delay of the coming ones.
func (s *site) takeRequests(delay time.Duration) (requests []request) {
	_, err := fmt.Fprintln(s.orders, delay)
	must(s.t, err)
	must(s.t, s.answers.Decode(&requests))
	return requests
}

func (s *site) inHome(name string) string { return filepath.Join(s.home, name) }

func (s *site) read(path string) string {
	data, err := os.ReadFile(path)
	must(s.t, err)
	return string(data)
}

// write sets a file of the work tree.
func (s *site) write(name, content string) {
	path := filepath.Join(s.dir, name)
	must(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(s.t, os.WriteFile(path, []byte(content), 0o644))
}

func (s *site) command(args []string, env ...string) *exec.Cmd {
	cmd := testbed.Command(s.t, args[0], args[1:]...)
	cmd.Dir, cmd.Env = s.dir, slices.Concat(s.env, env)
	return cmd
}

// run returns the output of a program that must succeed, and is not measured.
func (s *site) run(args ...string) string {
	s.t.Helper()
	return strings.TrimSpace(testbed.Output(s.t, s.command(args)))
}

// onServer runs git in the server's repository.
func (s *site) onServer(input string, args ...string) string {
	s.t.Helper()
	cmd := s.command(append([]string{"git"}, args...), "GIT_DIR="+s.GitDir)
	cmd.Stdin = strings.NewReader(input)
	return strings.TrimSpace(testbed.Output(s.t, cmd))
}

// tag commits the work tree with notes for the tag, signs it, and gives the server both.
func (s *site) tag(name string) {
	changes := s.read(filepath.Join(s.dir, "CHANGES.md"))
	s.write("CHANGES.md", strings.Replace(changes, "# Changes\n", "# Changes\n\n## "+name+"\n\n- A fix.\n", 1))
	s.run("git", "add", "--all")
	s.run("git", "commit", "--quiet", "--message", "Prepare "+name)
	s.run("git", "tag", "--sign", "--message", name, name)
	s.onServer("", "update-ref", "refs/heads/main", s.run("git", "rev-parse", "HEAD"))
	s.onServer("", "update-ref", "refs/tags/"+name, s.run("git", "rev-parse", name))
}

// pushBaseImage gives ko a base like Slipway's built-in one: CA certificates and little else.
func (s *site) pushBaseImage() {
	const certificates = "/etc/ssl/certs/ca-certificates.crt"
	image, err := crane.Image(map[string][]byte{certificates[1:]: []byte(s.read(certificates))})
	must(s.t, err)
	var index v1.ImageIndex = empty.Index
	for _, text := range serverPlatforms() {
		platform, err := v1.ParsePlatform(text)
		must(s.t, err)
		config, err := image.ConfigFile()
		must(s.t, err)
		config.OS, config.Architecture = platform.OS, platform.Architecture
		member, err := mutate.ConfigFile(image, config)
		must(s.t, err)
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: member, Descriptor: v1.Descriptor{Platform: platform}})
	}
	must(s.t, remote.WriteIndex(s.reference("static:latest"), index, remote.WithAuth(&authn.Basic{Username: "bench", Password: s.Token})))
}

func (s *site) reference(below string) name.Reference {
	reference, err := name.ParseReference(s.Registry + "/acme/" + below)
	must(s.t, err)
	return reference
}
