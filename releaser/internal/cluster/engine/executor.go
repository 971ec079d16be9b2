package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// A planner returns the steps of an operation. It may fetch charts, and writes nothing.
type planner func(context.Context, observed) ([]step, error)

// An executor takes the steps of one operation.
type executor struct {
	*instance
	// kind is the operation's, such as [state.KindUpgrade].
	kind    string
	request Request
	// leaving, if set, is recorded for the release that a backward step leaves.
	leaving *state.Failure
	// accepted is [UpgradeRequest.AcceptLostValues].
	accepted []string
	// valuesChecked says that the steps that are left have been checked for lost values.
	valuesChecked bool

	seen   observed
	result Result
}

func (x *executor) options() stepOptions {
	return stepOptions{take: x.request.TakeOwnership, repair: x.kind == state.KindRepair}
}

// run observes, plans, deals with a step that is open, and takes the steps.
func (x *executor) run(ctx context.Context, plan planner) (Result, error) {
	if err := x.finishPruning(ctx); err != nil {
		if x.kind != state.KindRollback {
			return x.result, err
		}
		x.warnf("%v", err) // it must not bar the way back
	}
	if !x.request.Manual {
		if err := x.heedHelmRollback(ctx); err != nil {
			return x.result, err
		}
	}
	if err := x.refresh(ctx); err != nil {
		return x.result, err
	}
	x.result.From = x.installedTag()
	x.result.To = x.result.From
	steps, err := plan(ctx, x.seen)
	if op := x.store.operation(); op != nil && !errors.Is(err, fault.ErrInvalid) {
		steps, err = x.settleOpenStep(ctx, op, plan, steps, err)
	}
	if err != nil {
		return x.result, err
	}
	x.result.Adopted = slices.DeleteFunc(x.seen.packages.names(), func(name string) bool { return !x.seen.packages[name].adopted })
	if len(steps) == 0 && len(x.result.Adopted) > 0 {
		return x.result, x.store.save(ctx, x.recordObserved)
	}
	for _, planned := range steps {
		x.result.Path = append(x.result.Path, planned.id.Tag)
	}
	if len(steps) > 0 {
		x.warnOfUnset(x.seen, steps[0])
	}
	err = x.takeAll(ctx, steps)
	return x.result, err
}

// refresh reads Helm's records again. Only a repair goes on if some are missing.
func (x *executor) refresh(ctx context.Context) (err error) {
	if x.seen, err = x.observe(ctx, x.request); err != nil || x.kind == state.KindRepair {
		return err
	}
	return x.seen.refuseMissing(x.store.operation())
}

func (x *executor) installedTag() string {
	if x.kind == state.KindRepair {
		return x.store.current().Current.Tag
	}
	if len(x.seen.packages) == 0 {
		return ""
	}
	return cmp.Or(x.seen.packages.lowest().Tag, x.store.current().Current.Tag)
}

// settleOpenStep returns the steps that are left to take once the open one has been dealt with.
func (x *executor) settleOpenStep(ctx context.Context, op *state.Operation, plan planner, steps []step, planErr error) ([]step, error) {
	var first *step
	if planErr == nil && len(steps) > 0 {
		first = &steps[0]
	}
	open := openStep{op: op, next: first, kind: x.kind, channel: x.seen.channel, overtaken: x.isOvertaken(op), plain: !x.request.HasSettings()}
	how, err := open.decide()
	switch {
	case err != nil:
		return nil, cmp.Or(planErr, x.seen.refuseMissing(op), err)
	case how == resumeStep, how == supersedeStep:
		return steps, nil
	case x.product.DryRun && how == commitStep:
		return steps, nil
	case how == commitStep && x.request.HoldCommit:
		return nil, nil
	case how == commitStep:
		if err := x.awaitPackages(ctx, op.Tag, op.Outcome.Current.Packages); err != nil {
			return nil, err
		}
		x.notifyf("committing the %s", op.Step())
		report := x.seen.packages.report(*first)
		if err := x.commit(ctx, *op.Outcome); err != nil {
			return nil, err
		}
		x.result.Steps, x.result.To = append(x.result.Steps, report), op.Tag
		return steps[1:], x.refresh(ctx)
	}
	if err := x.undoInterrupted(ctx, op); err != nil {
		return nil, err
	}
	return plan(ctx, x.seen)
}

// HasSettings reports whether the request changes values.
func (r Request) HasSettings() bool {
	isZero := func(s Settings) bool { return len(s.Values)+len(s.Unset) == 0 && !s.ResetValues && s.HA == nil }
	for _, s := range r.Settings {
		if !isZero(s) {
			return true
		}
	}
	return !isZero(r.Common)
}

// isOvertaken reports whether someone else has changed one of an operation's packages.
func (x *executor) isOvertaken(op *state.Operation) bool {
	return slices.ContainsFunc(op.Entries, func(e state.Entry) bool {
		h, err := x.history(e.Place)
		return err != nil || h.progress(op, e) == overtaken
	})
}

// undoInterrupted takes an open step back so that another can begin. The packages need not be healthy for that.
func (x *executor) undoInterrupted(ctx context.Context, op *state.Operation) error {
	x.result.Undone = op.Tag
	if x.product.DryRun {
		x.warnf("the unfinished %s by %s would be undone first", op.Step(), op.Holder)
		return nil
	}
	x.notifyf("undoing the interrupted %s by %s", op.Step(), op.Holder)
	differences, err := x.undo(ctx, nil)
	if _, unwell := errors.AsType[*UnhealthyError](err); unwell {
		x.warnf("%v", err)
	} else if err != nil {
		return undoFailed(op, err)
	}
	x.result.Differences = differences
	return x.refresh(ctx)
}

func undoFailed(op *state.Operation, err error) error {
	return fmt.Errorf("undoing the %s: %w\nFix the cause and run the command again, or take that package back with helm rollback.", op.Step(), err)
}

func (x *executor) takeAll(ctx context.Context, steps []step) (err error) {
	for i := range steps {
		if i > 0 {
			if err := x.refresh(ctx); err != nil {
				return err
			}
		}
		if x.request.Converge || steps[i].id.Tag != x.result.To {
			if steps[i], err = x.markDrifted(ctx, x.seen, steps[i], x.options()); err != nil {
				return err
			}
		}
		checked, err := x.preflight(ctx, x.seen, x.options(), steps[i:]...)
		if op := x.store.operation(); errors.Is(err, ErrPreflight) && op != nil && !staysInPlace(op) && op.Stage == state.StageApplying {
			return errors.Join(err, x.undoInterrupted(ctx, op)) // it cannot go on, so it goes back
		}
		if err == nil || errors.Is(err, ErrPreflight) {
			err = errors.Join(err, x.refuseLostValues(ctx, steps[i:]))
		}
		if err != nil {
			return err
		}
		if x.product.DryRun {
			x.reportDryRun(steps, checked)
			return nil
		}
		if err := x.take(ctx, steps[i], checked[0]); err != nil || x.request.HoldCommit {
			return err
		}
	}
	return nil
}

func (x *executor) reportDryRun(steps []step, checked [][]preflightResult) {
	packages := x.seen.packages
	for n, planned := range steps {
		report := packages.report(planned)
		for i, c := range planned.changes {
			report.Changes[i].Diff = checked[n][i].diff
			if !c.rebuild {
				report.Changes[i].Hooks = describeHooks(checked[n][i].hooks, c.action)
			}
		}
		x.complete(planned, report)
		packages = packages.after(planned)
	}
}

// complete adds a step to the result, unless it was no step at all.
func (x *executor) complete(planned step, report Step) {
	if planned.idle() && planned.id.Tag == x.result.To {
		x.result.Path = nil
		return
	}
	x.result.Steps, x.result.To = append(x.result.Steps, report), planned.id.Tag
}

// take carries out one step. If ctx ends first, its record stays open for the next run.
func (x *executor) take(ctx context.Context, planned step, checked []preflightResult) error {
	report := x.seen.packages.report(planned)
	runner := stepRunner{instance: x.instance, seen: x.seen, options: x.options(), step: planned, checked: checked, report: report.Changes}
	if planned.idle() && planned.id.Tag == x.result.To && x.store.operation() == nil {
		return x.takeIdle(ctx, &runner)
	}
	if err := x.openRecord(ctx, planned, checked); err != nil {
		return err
	}
	cause := runner.run(ctx)
	switch {
	case cause != nil && ctx.Err() != nil:
		return ctx.Err()
	case cause != nil:
		return x.fail(ctx, cause)
	}
	outcome := x.outcome(runner.step)
	// What has succeeded is worth recording even if ctx has just ended.
	if x.request.HoldCommit && !planned.backward {
		err := x.store.saveOperation(context.WithoutCancel(ctx), func(op *state.Operation) { op.Stage, op.Outcome = state.StageApplied, &outcome })
		if err == nil {
			x.complete(planned, report)
		}
		return err
	}
	if err := x.endStep(ctx, outcome); err != nil {
		return err
	}
	x.complete(planned, report)
	if err := x.finishPruning(ctx); err != nil {
		return err
	}
	if planned.backward {
		x.result.Differences = x.store.current().Last.Differences
	}
	return unhealthy(planned.id.Tag, runner.unhealthy)
}

// takeIdle opens no record. All that it may have to write is the CRDs that helm has passed over.
func (x *executor) takeIdle(ctx context.Context, runner *stepRunner) error {
	x.complete(runner.step, Step{})
	if err := runner.writeIdleCRDs(ctx); err != nil {
		return err
	}
	outcome := x.outcome(runner.step)
	err := x.store.save(ctx, func(current *state.State) {
		current.Current, current.Previous = outcome.Current, outcome.Previous
	})
	if err != nil || !x.request.Converge {
		return err
	}
	return x.awaitPackages(ctx, runner.step.id.Tag, packageSet(nil).after(runner.step).packages())
}

// fail undoes the open step, or leaves it in place.
func (x *executor) fail(ctx context.Context, cause error) error {
	op := x.store.operation()
	failure := &StepError{Tag: op.Tag, Cause: cause, operation: *op, Halted: staysInPlace(op)}
	if x.product.BeforeUndo != nil {
		x.product.BeforeUndo(ctx, cause)
	}
	record := &state.Failure{Reason: cause.Error()}
	if failure.Halted {
		failure.Undo = x.halt(ctx, record)
		return failure
	}
	if op.Kind != state.KindRepair {
		x.notifyf("%s failed; going back", op.Tag)
	}
	failure.Differences, failure.Undo = x.undo(ctx, record)
	x.result.Differences = failure.Differences
	return failure
}
