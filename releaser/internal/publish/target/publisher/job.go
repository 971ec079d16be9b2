package publisher

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/slipway/slipway/releaser/internal/proc"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// The exit statuses that mean more than a failure.
const (
	// exitNotDone is a check's. It is not 1, which is how a shell and most programs end on any error.
	exitNotDone = 10
	// exitTryAgain is EX_TEMPFAIL of sysexits.h.
	exitTryAgain = 75
)

// A job is one publisher's work on one release.
type job struct {
	*Target
	standing
	publisher config.Publisher
	in        target.Input
	step      *reconcile.Step
}

func (j *job) do(ctx context.Context, apply bool) (reconcile.Finding, error) {
	finding := reconcile.Presence(Surface, j.publisher.Name, false)
	if err := j.checkMachine(j.publisher); err != nil {
		return finding, err
	}
	root, err := os.MkdirTemp(j.Temp, "publisher-")
	if err != nil {
		return finding, err
	}
	defer os.RemoveAll(root)
	w, err := j.newWorkspace(ctx, root)
	if err != nil {
		return finding, err
	}
	do := j.step.Diff
	if apply {
		do = j.step.Apply
	}
	found, err := do(ctx, j.planner(w))
	if err != nil {
		return finding, err
	}
	if finding = found[0]; apply && finding.NeedsWrite() {
		outcome := "published"
		if j.withdrawal != nil {
			outcome = "withdrawn"
		}
		j.step.Did("%s %s", j.publisher.Name, outcome)
		finding = finding.With(reconcile.OK, outcome)
	}
	return finding, nil
}

// planner never repeats a command that has succeeded. If the check disagrees with it, only the check runs again.
func (j *job) planner(w *workspace) reconcile.Planner {
	verb, argv := "run", j.publisher.Run
	if j.withdrawal != nil {
		verb, argv = "withdraw", j.publisher.Withdraw
	}
	readBack := func(ctx context.Context) error {
		finding, err := j.check(ctx, w)
		if err == nil && finding.NeedsWrite() {
			return retry.Transient(fmt.Errorf("%s succeeded, but check says that the release %s", verb, finding.Detail))
		}
		return err
	}
	return func(ctx context.Context, step *reconcile.Step) (reconcile.Plan, error) {
		finding, err := j.check(ctx, w)
		return reconcile.Planned(finding, func(ctx context.Context) error {
			if err := j.start(ctx, w, verb, argv); err != nil {
				return err
			}
			return step.Retry().Do(ctx, func() error { return readBack(ctx) })
		}), err
	}
}

func (j *job) check(ctx context.Context, w *workspace) (reconcile.Finding, error) {
	err := j.start(ctx, w, "check", j.publisher.Check)
	finding, done := reconcile.Presence(Surface, j.publisher.Name, true), err == nil
	switch withdrawn := j.withdrawal != nil; {
	case !done && exitStatus(err) != exitNotDone:
		return finding, fmt.Errorf("%w\nSo it is not known whether this is done. A check exits with 0 if it is, and with %d if it is not.", err, exitNotDone)
	case withdrawn && done:
		return finding.With(reconcile.Stale, "is still there"), nil
	case withdrawn:
		return finding.With(reconcile.OK, "withdrawn"), nil
	case !done:
		return finding.With(reconcile.Missing, "is not there"), nil
	}
	return finding, nil
}

// start runs one of the publisher's commands to its end.
func (j *job) start(ctx context.Context, w *workspace, verb string, command []config.Template) error {
	argv, err := w.vars.ExpandAll(command)
	if err != nil {
		return err
	}
	j.step.Log(j.publisher.Name + ": " + verb)
	limit := time.Duration(j.publisher.Timeout)
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	switch err := proc.Run(limited, w.dir, w.env, j.Output, argv...); {
	case err == nil:
		return nil
	case ctx.Err() == nil && limited.Err() != nil:
		return fmt.Errorf("%s was stopped after %s\nRaise its timeout if it needs longer.", verb, limit)
	case exitStatus(err) == exitTryAgain:
		return retry.Transient(fmt.Errorf("%s: %w", verb, err))
	default:
		return fmt.Errorf("%s: %w", verb, err)
	}
}

func exitStatus(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}
