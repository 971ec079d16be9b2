//go:build e2e

package versioncheck_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/tools/testbed"
)

// A terminal is a pseudo-terminal with a program in it.
type terminal struct {
	screen
	keys io.Writer
}

func (w *world) openTerminal(t *testing.T, command string) *terminal {
	cmd := w.command(t, "script", "--quiet", "--flush", "--command", command, os.DevNull)
	term := &terminal{}
	keys, err := cmd.StdinPipe()
	must(t, err)
	term.keys, cmd.Stdout, cmd.Stderr = keys, term, term
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context has killed it
	return term
}

// withOwnCache returns the world of another user, and the folder of that user's notices.
func (w *world) withOwnCache(t *testing.T) (*world, string) {
	user, dir := *w, t.TempDir()
	user.env = append(slices.Clone(w.env), "XDG_CACHE_HOME="+dir)
	return &user, filepath.Join(dir, "slipway", "notices")
}

// anHourPasses makes the cache due for another look.
func anHourPasses(t *testing.T, cache string) {
	marks, _ := filepath.Glob(filepath.Join(cache, "*", "looked"))
	for _, mark := range marks {
		must(t, os.Chtimes(mark, time.Time{}, time.Now().Add(-time.Hour)))
	}
}

func (w *world) testShells(t *testing.T) {
	testbed.Run(t, "shellcheck", "--shell=bash", "notice/integration.bash")
	w.startOperator(t, time.Now())
	for name, shell := range map[string][3]string{
		"bash": {"bash --norc -i", `eval "$(kubectl check-version shell bash)"`, "$?"},
		"zsh":  {"zsh --no-rcs -i", `eval "$(kubectl check-version shell zsh)"`, "$?"},
		"fish": {"fish --no-config --private -i", "kubectl check-version shell fish | source", "$status"},
	} {
		t.Run(name, func(t *testing.T) { w.testShell(t, shell[0], shell[1], shell[2]) })
	}
}

// holdLooks puts a script in front of the plugin, in which each look in the background waits
// for its turn. The returned function lets one go, and returns when it has ended.
func (w *world) holdLooks(t *testing.T) (letLook func()) {
	dir := t.TempDir()
	// A look also gives up once the test has removed the folder.
	script := fmt.Sprintf(`#!/bin/sh
case "$*" in "notice refresh -- "*get*) ;; *) exec %[1]s "$@" ;; esac
until rm %[2]s/go; do [ -d %[2]s ] || exit; sleep 0.1; done
%[1]s "$@"
touch %[2]s/done
`, filepath.Join(w.bin, "kubectl-check_version"), dir)
	must(t, os.WriteFile(filepath.Join(dir, "kubectl-check_version"), []byte(script), 0o700))
	w.env = append(w.env, "PATH="+dir+":"+os.Getenv("PATH"))
	return func() {
		t.Helper()
		must(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
		eventually(t, func() (bool, string) { return os.Remove(filepath.Join(dir, "done")) == nil, "a look in the background" })
	}
}

func (w *world) testShell(t *testing.T, start, load, statusVariable string) {
	w, cache := w.withOwnCache(t)
	letLook := w.holdLooks(t)
	term, steps := w.openTerminal(t, start), 0
	enter := func(line string, status, notices int) {
		t.Helper()
		steps++
		fmt.Fprintf(term.keys, "%s\nprintf 'step%%s=%%s.\\n' %d %s\n", line, steps, statusVariable)
		term.await(t, fmt.Sprintf("step%d=%d.", steps, status))
		if got := strings.Count(term.String(), "Cluster testbed: "); got != notices {
			t.Fatalf("after %q there are %d notices, want %d:\n%s", line, got, notices, term)
		}
	}
	// The prompt is back while the look is still held, so the shell does not wait for it.
	use := func(redirection string, notices int) {
		t.Helper()
		enter("kubectl get namespace default --output name"+redirection, 0, notices)
		letLook()
	}
	w.publish(t, w.version(1, "2"))
	enter(load, 0, 0)
	use("", 0)

	out := tempFile(t, "out", "")
	anHourPasses(t, cache)
	use(" > "+out, 1)
	if text, _ := os.ReadFile(out); string(text) != "namespace/default\n" {
		t.Errorf("kubectl's output is %q", text)
	}
	use("", 1)

	w.publish(t, w.version(1, "3"))
	anHourPasses(t, cache)
	use("", 1)
	enter("kubectl get namespace missing", 1, 2)
	use("", 2)
	says(t, term.String(), "Kubernetes "+w.version(1, "2")+" is available", "Kubernetes "+w.version(1, "3")+" is available")
}

// testSlipway runs with no controller, so that nothing acts on the default endpoint that an answer stores.
func (w *world) testSlipway(t *testing.T) {
	w, cache := w.withOwnCache(t)
	slipway := w.build(t, "slipway")
	w.kubectl(t, "delete", "secrets", "--field-selector=type=slipway.dev/state")
	w.kubectl(t, "patch", "installation", "tern", "--subresource=status", "--type=merge", `--patch={"status": {"tag": "v2.1.0", "version": "2.1.0"}}`)
	var notice string
	eventually(t, func() (bool, string) { // a command gives its look only a few seconds
		_, notice = w.run(t, 0, slipway, "status")
		return notice != "", "a notice"
	})
	if says(t, notice, "Cluster testbed: Kubernetes "); strings.Contains(notice, "tern") {
		t.Errorf("the notice names a product that has been upgraded since the check: %s", notice)
	}
	anHourPasses(t, cache)
	if _, notice = w.run(t, 0, slipway, "status"); notice != "" {
		t.Errorf("the notice comes again: %s", notice)
	}

	w.kubectl(t, "create", "serviceaccount", "default") // the engine waits for it, and no controller makes it here
	install := append([]string{"install", "--namespace=default"}, w.mirrorOfSlipway(t, slipway)...)
	suspended := func() string {
		return w.kubectl(t, "get", "versionchecks", "--output=jsonpath={.items[*].spec.suspend}")
	}
	w.kubectl(t, "delete", "versionchecks", "--all")
	if _, said := w.run(t, 0, slipway, install...); strings.Contains(said, "[y/N]") || suspended() != "" {
		t.Errorf("with no terminal, the install asks or decides: %s", said)
	}
	reinstall := func() *terminal {
		w.run(t, 0, slipway, "uninstall", "--namespace=default")
		return w.openTerminal(t, slipway+" "+strings.Join(install, " ")+"; echo status=$?")
	}
	for _, c := range [][3]string{{"maybe\nYes\n", "false", "disable` switches it off"}, {"\n", "true", "enable` switches it on"}} {
		w.kubectl(t, "delete", "versionchecks", "--all")
		term := reinstall()
		term.await(t, "[y/N]")
		fmt.Fprint(term.keys, c[0])
		term.await(t, "status=0")
		if says(t, term.String(), c[2]); suspended() != c[1] {
			t.Errorf("after the answer %q, suspend is %q", c[0], suspended())
		}
	}
	again := reinstall()
	if again.await(t, "status=0"); strings.Contains(again.String(), "[y/N]") {
		t.Errorf("the install asks a second time:\n%s", again)
	}
}

// mirrorOfSlipway publishes a product slipway with a package operator, and
// returns the flags that install it through `slipway feed serve`.
func (w *world) mirrorOfSlipway(t *testing.T, slipway string) []string {
	dir := filepath.Dir(tempFile(t, "Chart.yaml", "{apiVersion: v2, name: slipway-operator, version: 1.0.0}"))
	testbed.Output(t, w.command(t, "helm", "package", dir, "--destination", dir))
	chart, err := os.ReadFile(filepath.Join(dir, "slipway-operator-1.0.0.tgz"))
	must(t, err)
	key, r := newKey(t), release("v1.0.0")
	r.Packages = []feed.Package{{
		Name: "operator", Chart: "slipway-operator", ReleaseName: "slipway-operator", Version: "1.0.0",
		Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(chart)), Locations: []string{"charts/operator.tgz"},
	}}
	upstream := startSite(t, map[string]string{"/feed.json": signedFeed(t, key, time.Now(), "slipway", r), "/charts/operator.tgz": string(chart)})
	keyFile, log := tempFile(t, "cosign.pub", pem(t, key)), &screen{}

	serve := w.command(t, slipway, "feed", "serve", filepath.Join(dir, "mirror"), "--listen=127.0.0.1:0", "--upstream", upstream.URL+"/feed.json", "--key", keyFile)
	serve.Stderr, serve.Cancel = log, func() error { return serve.Process.Signal(syscall.SIGTERM) }
	must(t, serve.Start())
	t.Cleanup(func() {
		_ = serve.Wait() // its error is that of the test's context
		if says(t, log.String(), "requests: 200 charts/operator.tgz: "); serve.ProcessState.ExitCode() != 0 {
			t.Errorf("on SIGTERM the server ends with %s", serve.ProcessState)
		}
	})
	log.await(t, "serving ")
	upstream.Close()
	return []string{"--feed", regexp.MustCompile(`http://\S+`).FindString(log.String()) + "/feed.json", "--key", keyFile}
}
