package gobuild

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/proc"
)

// run runs the go command in p's module and returns its standard output.
func (b *Builder) run(ctx context.Context, p program, t Target, args ...string) (string, error) {
	env := slices.Concat(b.env, platformEnv(t.Platform), []string{"GOWORK=" + p.workFile, "PWD=" + p.moduleDir}, b.withResources(t))
	cmd := proc.Command(ctx, p.moduleDir, env, append([]string{"go"}, args...)...)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		said := strings.ReplaceAll(stderr.String(), b.source+string(filepath.Separator), "")
		return "", classify(ctx, err, said)
	}
	return stdout.String(), nil
}

var (
	// Go has one exit status for every failure, so its words must tell them apart.
	machineTrouble = regexp.MustCompile(`signal: (killed|terminated)|no space left on device|cannot allocate memory|out of memory|too many open files`)
	compilerSpoke  = regexp.MustCompile(`(?m)^# `)
	downloadFailed = regexp.MustCompile(`(reading|read|Get) "?(https?|file)://|module lookup disabled|git (ls-remote|fetch)|unrecognized import path|` +
		`verifying (module|go\.mod): |download go1|toolchain not available|unexpected EOF|zip: not a valid|connection reset`)
	notAString   = regexp.MustCompile(`(\S+)\.([^.\s]+): cannot set with -X: not a var of type string \((?:type[:.])?(.*)\)`)
	progressLine = regexp.MustCompile(`(?m)^go: (downloading|finding) .*\n`)
)

// classify words a failure of the go command, which printed said.
func classify(ctx context.Context, err error, said string) error {
	said = firstLines(progressLine.ReplaceAllString(said, ""))
	var exit *exec.ExitError
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return fault.Invalid("the go program is not on PATH\nInstall Go: binaries are built with it.")
	case !errors.As(err, &exit) || !exit.Exited() || machineTrouble.MatchString(said):
		return fmt.Errorf("go: %w\n%s", err, said)
	case !compilerSpoke.MatchString(said) && downloadFailed.MatchString(said):
		return fmt.Errorf("Go could not download what the build needs\n%s\nCheck the network, GOPROXY and GOPRIVATE, and run again.", said)
	}
	if match := notAString.FindStringSubmatch(said); match != nil {
		return variable{match[1], match[2]}.unsettable("its type is " + match[3] + ", not string")
	}
	return fault.Invalid("it does not compile\n%s", said)
}

// firstLines keeps the start of Go's output, since later errors tend to follow from it.
func firstLines(text string) string {
	const keep = 40
	lines := strings.Split(strings.TrimSpace(text), "\n")
	if len(lines) > keep {
		lines = append(lines[:keep], fmt.Sprintf("(%d more lines)", len(lines)-keep))
	}
	return strings.Join(lines, "\n")
}
