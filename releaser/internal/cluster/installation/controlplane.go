package installation

import (
	"context"
	"errors"
	"fmt"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

// controlPlane does an operation's tasks that call the engine. Each reads the product again afterwards.
type controlPlane struct{ operation }

// start takes the step of an operation that has just begun, and then its other tasks.
func (c controlPlane) start(ctx context.Context) error {
	err := c.apply(ctx)
	if ctx.Err() != nil || c.record() != nil {
		if err != nil {
			return err
		}
		return c.run(ctx)
	}
	// The step was refused before its first write, or had nothing to write.
	c.inst.Status.Operation = nil
	if err == nil {
		c.progress.Applied.noteIn(&c.inst.Status, c.progress.Action)
	}
	return err
}

// resume goes on with an interrupted step. It gives up one that has not been able to for the whole timeout.
func (c controlPlane) resume(ctx context.Context) error {
	if !c.acquireSlot("It") {
		return errWaiting
	}
	err := c.apply(ctx)
	overdue := c.Now().Sub(c.progress.PhaseStarted.Time) > timeoutOf(c.inst)
	record := c.record()
	if err == nil || ctx.Err() != nil || errors.Is(err, engine.ErrBusy) || record == nil {
		return err
	}
	if record.Open() && overdue || record.Stage == state.StageUndone {
		return c.fail(ctx, "it was interrupted, and could not go on: "+report.Explain(err))
	}
	return err
}

// apply has the engine take the step, and releases the slot. A step that fails after its first write
// is no error here: the record says what became of it.
func (c controlPlane) apply(ctx context.Context) error {
	result, err := c.step(ctx, c.cluster.product)
	if unseen := c.afterEngine(ctx); unseen != nil {
		return errors.Join(err, unseen)
	}
	if c.record() == nil {
		return err
	}
	c.progress.noteDifferences(result.Differences)
	if failed, ok := errors.AsType[*engine.StepError](err); ok {
		c.progress.noteDifferences(failed.Differences)
		return c.fail(ctx, report.Explain(failed.Cause)+unhealthySuffix(failed.Undo))
	}
	if unhealthy, ok := errors.AsType[*engine.UnhealthyError](err); ok {
		return c.fail(ctx, report.Explain(unhealthy))
	}
	return err
}

// step makes the operation's request. The same request again goes on with an interrupted step.
func (c controlPlane) step(ctx context.Context, product engine.Product) (engine.Result, error) {
	p := c.progress
	to := c.catalog.release(p.To)
	if to == nil && p.Action == v1alpha1.ActionConfigure {
		to = c.releaseWithoutFeed()
	}
	takesSettings := p.Action != v1alpha1.ActionRepair && p.Action != v1alpha1.ActionDowngrade
	if takesSettings {
		if err := c.checkInputs(to); err != nil {
			return engine.Result{}, err
		}
		p.Applied = c.desired.appliedAt(to)
	}
	data, err := p.encode()
	if err != nil {
		return engine.Result{}, err
	}
	request := engine.Request{Feed: c.catalog.Feed, HoldCommit: p.Action == v1alpha1.ActionUpgrade || p.Watchdog != "", Progress: data}
	switch p.Action {
	case v1alpha1.ActionRepair:
		return product.Repair(ctx, engine.RepairRequest{Feed: c.catalog.Feed, Progress: data})
	case v1alpha1.ActionDowngrade:
		return product.Rollback(ctx, engine.RollbackRequest{
			Feed: c.catalog.Feed, To: p.To, Reason: "the operator went back to " + p.To, Progress: data,
			Force: c.inst.Spec.Upgrade.Approved == p.To, // see package policy
		})
	case v1alpha1.ActionUpgrade:
		return product.Upgrade(ctx, c.upgradeRequest(request, []feed.Release{*to}))
	case v1alpha1.ActionInstall:
		request.Channel = c.inst.Status.Channel
	}
	installed := c.inst.Status.Packages
	packages := c.desired.wanted(to)
	request.Settings = c.desired.settingsFor(packages, installed)
	if p.Action == v1alpha1.ActionConfigure && c.imagesMove() {
		packages = append(packages, c.observed().packageNames()...) // also those that a command has added
	}
	return product.Install(ctx, engine.InstallRequest{
		Request: request, Release: to, Packages: packages, WithNeeds: true, Remove: c.desired.unwanted(to, installed),
	})
}

// checkInputs returns what keeps a step from taking its release from the feed and its settings from the spec.
func (c controlPlane) checkInputs(to *feed.Release) error {
	switch {
	case c.desiredErr != nil:
		return c.desiredErr
	case to == nil && c.catalog.err != nil:
		return c.catalog.err
	case c.desired.held:
		return errors.New(heldNotice)
	case to == nil:
		return fmt.Errorf("the feed no longer describes %s", c.progress.To)
	}
	return nil
}

// upgradeRequest adds the path and the spec's settings to a request.
func (s *scope) upgradeRequest(request engine.Request, path []feed.Release) engine.UpgradeRequest {
	names := s.desired.upgraded(&path[len(path)-1], s.observed().packageNames())
	request.Channel = s.inst.Status.Channel
	request.Settings = s.desired.settingsFor(names, s.inst.Status.Packages)
	request.NoRollback = s.inst.Spec.Upgrade.OnFailure == v1alpha1.OnFailureHalt
	return engine.UpgradeRequest{Request: request, From: s.observed().ID, Path: path, AcceptLostValues: s.inst.Spec.Upgrade.AcceptLostValues}
}

// afterEngine releases the slot, and reads what the engine has left.
func (c controlPlane) afterEngine(ctx context.Context) error {
	c.slot.release()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return c.observe(ctx)
}

// commit makes the step's release the installed one. A step that has replaced the operator is committed by the new one.
func (c controlPlane) commit(ctx context.Context, step stepState) error {
	if c.progress.Watchdog != "" {
		leaving, err := c.Self.isLeaving(ctx, c.live)
		if err != nil {
			return err
		}
		if leaving || !c.catalog.verified() && !c.progress.WithoutFeed {
			c.status.findings.activity = "waiting for the new operator to read the feed"
			c.status.requeueWithin(pollRollout)
			return errWaiting
		}
	}
	c.progress.Passed = true
	if err := c.store(ctx); err != nil || step == stepCommitted {
		return err
	}
	err := c.cluster.product.Commit(ctx, c.record().ID)
	return errors.Join(err, c.afterEngine(ctx))
}

func (c controlPlane) halt(ctx context.Context) error {
	if err := c.store(ctx); err != nil {
		return err
	}
	err := c.cluster.product.Halt(ctx, c.record().ID, c.progress.Failure)
	return errors.Join(err, c.afterEngine(ctx))
}

// undo takes back the open step. It needs no feed.
func (c controlPlane) undo(ctx context.Context) error {
	if !c.acquireSlot("The rollback") {
		return errWaiting
	}
	result, err := c.cluster.product.Undo(ctx, c.record().ID, c.progress.Failure)
	return c.afterRollback(ctx, result, err)
}

// revert goes back from a step that an earlier operator has committed before its validation.
func (c controlPlane) revert(ctx context.Context) error {
	if !c.acquireSlot("The rollback") {
		return errWaiting
	}
	c.progress.Borrowed = true // it moves to the record of the step that leads back
	data, err := c.progress.encode()
	if err != nil {
		return err
	}
	request := engine.RollbackRequest{Feed: c.catalog.Feed, To: c.progress.From, Reason: c.progress.Failure, Progress: data}
	result, err := c.cluster.product.Rollback(ctx, request)
	if errors.Is(err, engine.ErrIrreversible) {
		c.inst.Status.Images = c.progress.ToImages
		return c.conclude(ctx, v1alpha1.ResultHalted)
	}
	return c.afterRollback(ctx, result, err)
}

// afterRollback stays on the earlier release if a pod of it is unhealthy, and reports the pod.
func (c controlPlane) afterRollback(ctx context.Context, result engine.Result, err error) error {
	if unseen := c.afterEngine(ctx); unseen != nil {
		return errors.Join(err, unseen)
	}
	suffix := unhealthySuffix(err)
	switch {
	case err == nil || suffix != "":
		c.progress.noteDifferences(result.Differences)
		return c.fail(ctx, c.progress.Failure+suffix)
	case errors.Is(err, engine.ErrBusy):
		return err
	case c.observed().halted() != nil:
		return c.fail(ctx, fmt.Sprintf("%s; and the rollback to %s failed: %s", c.progress.Failure, c.progress.From, report.Explain(err)))
	}
	return &problem{v1alpha1.ReasonRollbackFailed, err}
}

// unhealthySuffix returns what to add to a failure's reason if err says that the packages are back, but not healthy.
func unhealthySuffix(err error) string {
	if unhealthy, ok := errors.AsType[*engine.UnhealthyError](err); ok {
		return "; and " + report.Explain(unhealthy)
	}
	return ""
}
