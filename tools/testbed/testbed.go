// Package testbed gives end-to-end tests real programs and servers: a
// distribution registry, Gitea, kind clusters, and the command-line clients.
//
// install.sh provides the programs, and run.sh a place where kind works.
// Whatever a test starts here ends with that test. A missing program fails the
// test; nothing is skipped.
package testbed

import (
	"bytes"
	"os/exec"
	"testing"
)

// Command prepares the named program, which is killed when the test ends. Its
// environment is the test's unless the caller sets another.
func Command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Fatalf("%v\nRun tools/testbed/install.sh, and run the tests through tools/testbed/run.sh.", err)
	}
	return exec.CommandContext(t.Context(), program, args...)
}

// Output runs cmd and returns its standard output. It fails the test unless cmd succeeds.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, &stdout, &stderr)
	}
	return stdout.String()
}

// Run is [Output] for a [Command].
func Run(t testing.TB, program string, args ...string) string {
	t.Helper()
	return Output(t, Command(t, program, args...))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
