//go:build e2e

package release_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/archive"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

// A computer is a user's, with only some programs and an empty home.
type computer struct {
	t          *testing.T
	root, path string
	shell      string
	env        []string
}

// newComputer has the POSIX tools and those that are named. Its uname says what the variables SYSTEM and MACHINE do.
func newComputer(t *testing.T, tools ...string) *computer {
	c := &computer{t: t, root: t.TempDir(), path: t.TempDir(), shell: "dash", env: []string{"SYSTEM=Linux", "MACHINE=x86_64"}}
	for _, tool := range append(strings.Fields("awk cat chmod cp cut dirname find grep gzip head ls mkdir mktemp mv rm rmdir sed tar tr unzip"), tools...) {
		ok(t, os.Symlink(must(exec.LookPath(tool)), filepath.Join(c.path, tool)))
	}
	c.fake("uname", `if [ "$1" = -s ]; then echo "$SYSTEM"; else echo "$MACHINE"; fi`)
	c.fake("sysctl", `echo "$ROSETTA"`)
	c.fake("id", "echo 1000")
	ok(t, os.Mkdir(filepath.Join(c.root, "tmp"), 0o755))
	return c
}

func (c *computer) fake(tool, script string) {
	_ = os.Remove(filepath.Join(c.path, tool)) // it may be a link to the real one
	ok(c.t, os.WriteFile(filepath.Join(c.path, tool), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
}

// pipe runs a script as `curl | sh -s -- args` does.
func (c *computer) pipe(script string, args ...string) (string, error) {
	cmd := exec.CommandContext(c.t.Context(), c.shell, append([]string{"-s", "--"}, args...)...)
	cmd.Dir, cmd.Stdin = c.root, strings.NewReader(script)
	cmd.Env = append([]string{"PATH=" + c.path, "HOME=" + c.root, "TMPDIR=" + filepath.Join(c.root, "tmp")}, c.env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// disk returns a digest of every file, and "" for every folder.
func (c *computer) disk() map[string]string {
	held := map[string]string{}
	ok(c.t, fs.WalkDir(os.DirFS(c.root), ".", func(name string, entry fs.DirEntry, err error) error {
		if held[name] = ""; err == nil && !entry.IsDir() {
			held[name] = fmt.Sprintf("%x", sha256.Sum256(must(os.ReadFile(filepath.Join(c.root, name)))))
		}
		return err
	}))
	return held
}

func (c *computer) installs(script, says string, args ...string) {
	c.t.Helper()
	if out, err := c.pipe(script, args...); err != nil || !strings.Contains(out, says) {
		c.t.Fatalf("%q: %v, want %q in:\n%s", args, err, says, out)
	}
	for name := range c.disk() {
		if strings.HasPrefix(name, "tmp/") || strings.Contains(name, ".gull.") || strings.HasPrefix(name, ".") && name != "." && !strings.HasPrefix(name, ".local") {
			c.t.Errorf("%s is left behind", name)
		}
	}
}

// refuses wants the script to fail, and to change nothing.
func (c *computer) refuses(script, says string, args ...string) {
	c.t.Helper()
	before := c.disk()
	if out, err := c.pipe(script, args...); err == nil || !strings.Contains(out, says) {
		c.t.Errorf("%q: %v, want a failure with %q:\n%s", args, err, says, out)
	}
	equal(c.t, "the disk after a failure", c.disk(), before)
}

func (c *computer) run(program string) string {
	return strings.TrimSpace(string(must(exec.Command(filepath.Join(c.root, program)).CombinedOutput())))
}

func shellcheck(t *testing.T, script string) {
	t.Helper()
	cmd := exec.Command("shellcheck", "--shell=sh", "-")
	cmd.Stdin = strings.NewReader(script)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("shellcheck: %v\n%s", err, out)
	}
}

// replaceAsset returns a function that puts the asset back. Nil data deletes it.
func (l *lab) replaceAsset(tag, name string, data []byte) (undo func()) {
	published, _ := l.box.GitHub.Release(repository, tag)
	old, err := l.box.GitHub.ReadAsset(repository, published.ID, name)
	if err == nil {
		ok(l.t, l.box.GitHub.DeleteAsset(repository, published.ID, name))
	}
	if data != nil {
		ok(l.t, l.box.GitHub.PutAsset(repository, published.ID, name, data))
	}
	return func() { l.replaceAsset(tag, name, old) }
}

func checksumLine(name string, data []byte) []byte {
	return fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(data), name)
}

// oldArchive holds a gull that prints text.
func oldArchive(t *testing.T, text string) []byte {
	file := filepath.Join(t.TempDir(), "gull")
	ok(t, os.WriteFile(file, []byte("#!/bin/sh\necho "+text+"\n"), 0o755))
	var packed bytes.Buffer
	ok(t, archive.WriteTarGz(t.Context(), &packed, &bytes.Buffer{}, []archive.Entry{{Name: "gull", Mode: 0o755, Path: file}}, time.Unix(0, 0)))
	return packed.Bytes()
}

const twoPrograms = `channels: [{name: stable, tag: "v{semver}"}, {name: edge, tag: "edge/{semver}"}]
binaries: [{name: gull, stamp: {main.version: "{{ .Tag }}"}}, {name: chick, stamp: {main.version: "{{ .Tag }}"}}]
assets: {checksumsCopy: "gull_{{ .Version }}_checksums.txt"}
installScript: [{}, {path: get/edge, channel: edge, binaries: [chick], dir: "~/it's $(here)", versionVariable: GULL_VERSION}]
downloads:
  - {name: "gull-{{ .Version }}", binaries: [gull], folder: "a $(b) {{ .Version }}", platforms: [linux/amd64]}
  - {name: "chick-{{ .Version }}", binaries: [chick], format: file, platforms: [linux/amd64]}
`

func TestInstallScript(t *testing.T) {
	t.Parallel()
	p := newSmallProject(t, twoPrograms)
	p.commitAndTag("v0.8.0")
	p.commitAndTag("v0.9.0")
	l := p.lab(t)
	l.clients.ServerURL = l.box.GitHub.URL
	for _, tag := range []string{"v0.8.0", "v0.9.0"} {
		must(l.box.GitHub.AddRelease(repository, sandbox.Release{Tag: tag}))
	}
	old, bare := oldArchive(t, "old"), []byte("#!/bin/sh\necho older\n")
	l.replaceAsset("v0.9.0", "gull_0.9.0_Linux_x86_64.tar.gz", old)
	l.replaceAsset("v0.9.0", "gull_0.9.0_checksums.txt", checksumLine("gull_0.9.0_Linux_x86_64.tar.gz", old))
	l.replaceAsset("v0.8.0", "chick-0.8.0", bare)
	l.replaceAsset("v0.8.0", "chick-0.8.0.sha256", fmt.Appendf(nil, "%x\n", sha256.Sum256(bare)))
	l.ship("v1.0.0", "edge/3.0.0")
	l.configure(`name: "gull-{{ .Version }}"`, `name: "renamed-{{ .Version }}", format: zip`)
	l.ship("v2.0.0")
	script, edge := l.pages()["install.sh"], l.pages()["get/edge"]
	shellcheck(t, edge)

	c := newComputer(t, "curl", "sha256sum", "openssl")
	c.installs(script, "Verified the signature")
	equal(t, "the head", []string{c.run(".local/bin/gull"), c.run(".local/bin/chick")}, []string{"v2.0.0", "v2.0.0"})
	for args, want := range map[string]string{"--version v1.0.0": "v1.0.0", "--version=1.0.0": "v1.0.0", "--channel edge": "edge/3.0.0", "--version 0.9.0": "old"} {
		c.installs(script, "Installed", append(strings.Fields(args), "--dir", "-a dir/bin")...)
		equal(t, args, c.run("-a dir/bin/gull"), want)
	}
	c.installs(script, "only its checksum", "--version", "v0.8.0", "--dir=~/b")
	equal(t, "a release with a checksum beside each file", c.run("b/chick"), "older")
	for _, shell := range []string{"bash", "zsh"} {
		other := newComputer(t, "curl", "sha256sum")
		other.shell = shell
		other.fake("gull", "echo another")
		other.installs(script, "finds another copy first")
		other.env = append(other.env, "PATH="+other.root+"/bin:"+other.path)
		if out, err := other.pipe(script, "--dir", "./bin/"); err != nil || strings.Contains(out, "PATH") {
			t.Errorf("%s, into the first folder on the PATH: %v\n%s", shell, err, out)
		}
	}
	plain := newComputer(t, "wget", "shasum")
	plain.installs(edge, "openssl is not installed")
	equal(t, "the edge script's default", plain.run("it's $(here)/chick"), "edge/3.0.0")
	plain.env = append(plain.env, "GULL_VERSION=v1.0.0")
	plain.installs(edge, "(gull 1.0.0)")
	equal(t, "what the edge script leaves", slices.Sorted(maps.Keys(plain.disk())), []string{".", "it's $(here)", "it's $(here)/chick", "tmp"})

	for args, says := range map[string]string{"--version": "needs a value", "--dir --version 1": "needs a value", "--frob": "no option --frob",
		"--version v7.0.0": "no release v7.0.0", "--version *": "no release *", "--channel beta": "are: edge stable", "--dir b/chick/x": "cannot write"} {
		c.refuses(script, says, strings.Fields(args)...)
	}

	// The second program is altered, and then the checksums to match it.
	undo := l.replaceAsset("v1.0.0", "chick-1.0.0", bare)
	c.refuses(script, "chick-1.0.0 does not match its checksum", "--version", "v1.0.0")
	undoChecksums := l.replaceAsset("v1.0.0", "checksums.txt", checksumLine("chick-1.0.0", bare))
	c.refuses(script, "is not signed by a key of gull", "--version", "v1.0.0", "--dir", "new/bin")
	plain.refuses(edge, "is not the one that v1.0.0 was released with")
	undo()
	undoChecksums()
	undo = l.replaceAsset("v1.0.0", "checksums.txt.sig", nil)
	c.refuses(script, "cannot download", "--version", "v1.0.0")
	undo()

	// An outage is not taken for a release that has no checksums.
	offline := newComputer(t, "sha256sum")
	offline.fake("curl", "echo no network >&2; exit 6")
	offline.refuses(script, "no network", "--version", "v0.9.0")

	// The second rename fails, the disk is full, and the user presses Ctrl-C.
	for tool, fault := range map[string]string{"mv": `*/new/gull\ *) exit 1`, "cp": `*/new/gull) exit 1`, "chmod": `*) kill -INT $PPID`} {
		broken := newComputer(t, "curl", "sha256sum")
		broken.installs(script, "Installed")
		broken.fake(tool, fmt.Sprintf("case $* in %s ;; esac\nexec %s \"$@\"", fault, must(exec.LookPath(tool))))
		broken.refuses(script, "", "--version", "v1.0.0")
		broken.refuses(script, "", "--dir", "new/bin")
	}

	// Around each line break, and every byte near either end. Only the last line break may be missing.
	before := c.disk()
	for n := range len(script) - 1 {
		if n < 250 || n > len(script)-250 || script[n] == '\n' || script[n-1] == '\n' {
			if out, _ := c.pipe(script[:n], "--version", "v1.0.0"); out != "" && !strings.Contains(out, "Syntax error") {
				t.Fatalf("cut off after %d bytes, it printed:\n%s", n, out)
			}
		}
	}
	equal(t, "the disk after the cut-off scripts", c.disk(), before)

	const reason = "it's \"bad\": $(touch x) `touch y` \\"
	must(l.withdraw(t.Context(), "v2.0.0", feed.Withdrawal{Reason: reason + "\n}"}))
	script = l.pages()["install.sh"]
	shellcheck(t, script)
	c.refuses(script, "v2.0.0 was withdrawn: "+reason+" }", "--version", "2.0.0")
	c.installs(script, "(gull 1.0.0)")
}

// The older release has every platform, so that none needs to be compiled.
func TestInstallScriptOfAKeylessProject(t *testing.T) {
	t.Parallel()
	p := newSmallProject(t, oneDownload+"installScript: {}\nassets: {certificates: true}\n"+keylessSigning)
	p.commitAndTag("v0.9.0")
	l := p.lab(t)
	l.clients.ServerURL = l.box.GitHub.URL
	must(l.box.GitHub.AddRelease(repository, sandbox.Release{Tag: "v0.9.0"}))
	var checksums []byte
	for _, platform := range []string{"darwin-amd64", "darwin-arm64", "linux-arm64", "linux-armv6", "linux-armv7", "linux-386", "linux-s390x"} {
		data := oldArchive(t, platform)
		l.replaceAsset("v0.9.0", "gull-"+platform+".tar.gz", data)
		checksums = append(checksums, checksumLine("gull-"+platform+".tar.gz", data)...)
	}
	l.replaceAsset("v0.9.0", "checksums.txt", checksums)
	l.ship("v1.0.0")
	l.configure("[linux/amd64]", "[linux/amd64, windows/amd64]")
	l.ship("v2.0.0")
	script := l.pages()["install.sh"]
	shellcheck(t, script)

	c := newComputer(t, "curl", "openssl", "cosign")
	c.installs(script, "Verified the signature")
	published, _ := l.box.GitHub.Release(repository, "v1.0.0")
	undo := l.replaceAsset("v2.0.0", "checksums.txt.sigstore.json", must(l.box.GitHub.ReadAsset(repository, published.ID, "checksums.txt.sigstore.json")))
	c.refuses(script, "cosign does not accept")
	undo()
	c.refuses(strings.ReplaceAll(script, "workflows/release", "workflows/other"), "cosign does not accept")

	c = newComputer(t, "curl", "sha256sum")
	for uname, want := range map[string]string{"Darwin x86_64 0": "darwin-amd64", "Darwin x86_64 1": "darwin-arm64", "Linux aarch64 0": "linux-arm64",
		"Linux armv6l 0": "linux-armv6", "Linux armv8l 0": "linux-armv7", "Linux i686 0": "linux-386", "Linux s390x 0": "linux-s390x"} {
		words := strings.Fields(uname)
		c.env = []string{"SYSTEM=" + words[0], "MACHINE=" + words[1], "ROSETTA=" + words[2]}
		c.installs(script, "Installed", "--version", "v0.9.0")
		equal(t, uname, c.run(".local/bin/gull"), want)
	}
	c.refuses(script, "no download of gull v2.0.0 with a checksum for "+strings.TrimPrefix(c.env[0], "SYSTEM="))
	c.env = []string{"SYSTEM=MINGW64_NT-10.0-26100-ARM64", "MACHINE=x86_64"}
	c.installs(script, "cosign 3 is not installed")
	equal(t, "the start of gull.exe", string(must(os.ReadFile(filepath.Join(c.root, ".local/bin/gull.exe")))[:2]), "MZ")
}
