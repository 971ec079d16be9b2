package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

// A stepRunner writes and tests the packages of one step, whose record is open.
type stepRunner struct {
	*instance
	seen    observed
	options stepOptions
	// step gets each package's new revision and CRDs, and report its notes and tests.
	step    step
	checked []preflightResult
	report  []Change

	// revisions are those that run after each change, and verdicts their ill health in a step that tolerates it.
	revisions []*release.Release
	verdicts  []error
	// unhealthy joins the verdicts that still hold at the end.
	unhealthy error
	steady    steadyWatch
}

// tolerant reports whether the step stands though a package is not healthy or fails a test.
func (r *stepRunner) tolerant() bool { return r.step.backward || r.options.repair }

// run applies the packages, tests them, and then removes those that go.
func (r *stepRunner) run(ctx context.Context) error {
	r.step.changes = slices.Clone(r.step.changes)
	r.revisions, r.verdicts = make([]*release.Release, len(r.step.changes)), make([]error, len(r.step.changes))
	if err := r.applyAll(ctx); err != nil {
		return err
	}
	for i, c := range slices.Backward(r.step.changes) {
		if r.verdicts[i] != nil && r.step.needsLater(c) {
			r.verdicts[i] = r.awaitRecovery(ctx, r.revisions[i])
		}
	}
	for i, c := range r.step.changes {
		finish := r.finish
		if c.action == ActionUninstall {
			finish = r.stopPackage
		}
		if err := finish(ctx, i); err != nil {
			return inPackage(c.name, err)
		}
		r.unhealthy = errors.Join(r.unhealthy, inPackage(c.name, r.verdicts[i]))
	}
	return ctx.Err()
}

// apply carries out a change other than an uninstall. It passes over what an interrupted run of the step finished.
// With overlaps it returns as soon as the package is ready, and the caller sees whether it stays so.
func (r *stepRunner) apply(ctx context.Context, i int, overlaps bool) error {
	c := r.step.changes[i]
	if c.action == ActionUninstall {
		return nil
	}
	d, err := r.deployer(c.want.Place, r.options.direction(r.step), c.want.Revision)
	if err != nil {
		return err
	}
	d.watchedLater = overlaps
	if r.revisions[i] = d.finished(); r.revisions[i] != nil && c.writesRevision() {
		return r.await(ctx, i)
	}
	ctx, cancel := d.limit(ctx)
	defer cancel()
	d.setNext(r.checked[i].objects)
	if err := d.crds.apply(ctx, r.checked[i].rendering); err != nil {
		return err
	}
	if r.revisions[i] = r.seen.running[c.name]; c.action == ActionKeep {
		return r.await(ctx, i)
	}
	r.notifyf("%s: %s %s %s", c.name, c.action, c.want.Chart, c.want.Version)
	switch c.action {
	case ActionRepair:
		err = d.repair(ctx, r.checked[i].objects)
	case ActionRollback:
		err = d.rollback(ctx, c.want.Revision)
	default:
		err = d.deploy(ctx, c, r.checked[i], r.step.id.Tag)
	}
	if r.verdicts[i] = d.unhealthy; err != nil || c.action == ActionRepair {
		return err
	}
	h, err := r.history(c.want.Place)
	if r.revisions[i] = h.latest(); err == nil && c.chart != nil {
		if err := d.keepArchive(ctx, c, h.latest().Version); err != nil {
			r.warnf("package %s will need the feed to change its values, since its chart could not be stored: %v", c.name, err)
		}
	}
	return err
}

// checkPostponed checks a chart that could not be rendered before its needs were there.
func (r *stepRunner) checkPostponed(ctx context.Context, i int) error {
	if !r.checked[i].postponed {
		return nil
	}
	alone := r.step
	alone.changes = r.step.changes[i : i+1]
	results, err := r.preflight(ctx, r.seen, r.options, alone)
	if err != nil {
		return err
	}
	r.checked[i] = results[0][0]
	return r.store.saveOperation(ctx, func(op *state.Operation) { r.noteChecked(op, alone.changes[0].want.Place, r.checked[i]) })
}

// await waits for a package that needs no write. One that goes back before its needs is judged at the end of the step.
func (r *stepRunner) await(ctx context.Context, i int) error {
	judge := r.awaitHealth
	if r.step.needsLater(r.step.changes[i]) {
		judge = r.checkHealth
	}
	err := judge(ctx, r.revisions[i])
	if isUnhealthy(err) && r.tolerant() {
		r.verdicts[i] = err
		return nil
	}
	return err
}

// finish notes what a package has become, and runs its Helm tests.
func (r *stepRunner) finish(ctx context.Context, i int) error {
	c, revision := &r.step.changes[i], r.revisions[i]
	c.want.Revision = revision.Version
	c.want.CRDs = union(r.seen.packages[c.name].CRDs, c.want.CRDs, crdNames(slices.Concat(r.checked[i].all(), r.checked[i].hooks)))
	if !c.writesRevision() {
		return nil
	}
	r.report[i].Notes = revision.Info.Notes
	if healthy := r.verdicts[i] == nil; !healthy || r.product.SkipTests || r.options.repair || countTests(revision) == 0 {
		return nil
	}
	r.notifyf("%s: running Helm tests", c.name)
	d, err := r.deployer(c.want.Place, r.options.direction(r.step), 0)
	if err != nil {
		return err
	}
	if r.report[i].Tests, err = d.test(ctx, revision); isUnhealthy(err) && r.tolerant() {
		r.verdicts[i] = err
		return nil
	}
	return err
}

// stopPackage deletes the stateless objects of a package that goes. The others go at the commit, and so does
// all of a package that has delete hooks: those may destroy data, and may need the package to run.
func (r *stepRunner) stopPackage(ctx context.Context, i int) error {
	c := r.step.changes[i]
	if r.step.id.Tag != r.store.current().Current.Tag {
		r.warnf("%s does not have package %s, so it is uninstalled; its CRDs and volumes stay", r.step.id.Tag, c.name)
	}
	if len(r.checked[i].hooks) > 0 {
		return nil
	}
	d, err := r.deployer(c.want.Place, r.options.direction(r.step), 0)
	if err != nil {
		return err
	}
	if err := d.writeFirst(ctx); err != nil { // which deletes the plugin's objects
		return err
	}
	d.pruner.beforeCommit = true
	return d.uninstall(ctx, true)
}

// writeIdleCRDs brings the CRDs of packages that keep their revisions up to their charts.
func (r *stepRunner) writeIdleCRDs(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.product.Timeout)
	defer cancel()
	for i, c := range r.step.changes {
		w, err := r.newWriter(r.seen.histories[c.want.Place], c.want.Place, r.options.direction(r.step))
		if err == nil {
			err = w.crds.apply(ctx, r.checked[i].rendering)
		}
		if err != nil {
			return inPackage(c.name, err)
		}
	}
	return nil
}

// inOrder starts each change once those that it waits for have succeeded: its
// needs, or in a backward step the one before. After a failure it starts no
// more, but lets the others end, so that no hook is cut off halfway.
func inOrder(planned step, work func(i int) error) error {
	done := make([]chan struct{}, len(planned.changes))
	errs := make([]error, len(planned.changes))
	var failed atomic.Bool
	var group sync.WaitGroup
	for i, c := range planned.changes {
		done[i] = make(chan struct{})
		group.Go(func() {
			defer close(done[i])
			for k, earlier := range planned.changes[:i] {
				if planned.backward || slices.Contains(c.want.Needs, earlier.name) {
					<-done[k]
				}
			}
			if failed.Load() {
				return
			}
			if errs[i] = inPackage(c.name, work(i)); errs[i] != nil {
				failed.Store(true)
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}
