package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/manifest"
)

// Undo takes an open step back, and records its release as failed. For a step that
// has been undone already it returns the same differences again. It needs no feed.
func (p Product) Undo(ctx context.Context, id, reason string) (Result, error) {
	return p.locked(ctx, Feed{}, func(ctx context.Context, in *instance) (result Result, err error) {
		current := in.store.current()
		op := current.Find(id)
		switch {
		case op == nil || !op.Open() && op.Stage != state.StageUndone:
			return result, superseded(id)
		case op.Backward:
			return result, fault.Refused("the %s is not undone, since a rollback never rolls forward\nFinish it with slipway rollback.", op.Step())
		case op.Open() && op.Irreversible && !op.Undoing:
			return result, irreversible(op.Tag)
		}
		result = Result{From: current.Current.Tag, To: current.Current.Tag, Undone: op.Tag, Differences: op.Differences}
		if op.Open() && !p.DryRun {
			result.Differences, err = in.undo(ctx, &state.Failure{Reason: reason})
		}
		return result, err
	})
}

func irreversible(tag string) error {
	return fault.Refused("the upgrade to %s %w: it migrates data that earlier releases cannot use\n"+
		"Upgrade to a newer release. If you have restored the data from a backup, run slipway rollback with --force.", tag, ErrIrreversible)
}

// An undoer takes back what the open step did.
type undoer struct {
	*instance
	op *state.Operation
	// revisions are those that run afterwards, and verdicts their ill health, by package.
	revisions map[string]*release.Release
	verdicts  map[string]error
	// unproven holds the packages that were ready when the undo went on, and have yet to stay so.
	unproven map[string]bool
}

// undo takes the packages back, last first, and returns what is not as it was. The record ends
// once all objects are back, healthy or not: it must not bar the release that repairs them.
// The error is then an [*UnhealthyError]. failure may be nil.
func (in *instance) undo(ctx context.Context, failure *state.Failure) ([]string, error) {
	err := in.store.save(ctx, func(current *state.State) {
		in.noteFailure(current, failure)
		current.Operation.Stage, current.Operation.Undoing, current.Operation.Outcome = state.StageApplying, true, nil
	})
	if err != nil {
		return nil, err
	}
	u := undoer{
		instance: in, op: in.store.operation(),
		revisions: map[string]*release.Release{}, verdicts: map[string]error{}, unproven: map[string]bool{},
	}
	for _, e := range slices.Backward(u.op.Entries) {
		err = errors.Join(err, inPackage(e.Package, u.undoEntry(ctx, e)))
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	if err != nil {
		return nil, err
	}
	verdict := u.finalVerdict(ctx)
	if err := in.store.save(ctx, u.end); err != nil {
		return nil, err
	}
	current := in.store.current()
	return current.Last.Differences, unhealthy(current.Current.Tag, verdict)
}

func (u undoer) end(current *state.State) {
	current.End(state.StageUndone)
	for name, p := range current.Current.Packages {
		if r := u.revisions[name]; r != nil {
			p.Revision = r.Version
			current.Current.Packages[name] = p
		}
	}
}

// finalVerdict sees whether the packages stay ready, all at once.
// It waits again for one that may only have lacked a package that went back after it.
func (u undoer) finalVerdict(ctx context.Context) (all error) {
	verdicts := make([]error, len(u.op.Entries))
	var watches sync.WaitGroup
	for i, e := range u.op.Entries {
		if verdicts[i] = u.verdicts[e.Package]; verdicts[i] == nil && u.unproven[e.Package] {
			watches.Go(func() { verdicts[i] = u.awaitSteady(ctx, u.revisions[e.Package], u.product.Timeout) })
		}
	}
	watches.Wait()
	for i, e := range u.op.Entries {
		verdict := verdicts[i]
		if verdict != nil && slices.ContainsFunc(u.store.current().Current.Packages[e.Package].Needs, func(need string) bool { return u.revisions[need] != nil }) {
			verdict = u.awaitRecovery(ctx, u.revisions[e.Package])
		}
		all = errors.Join(all, inPackage(e.Package, verdict))
	}
	return all
}

func (u undoer) deployer(e state.Entry) (*deployer, error) {
	d, err := u.instance.deployer(e.Place, direction{release: u.store.current().Current.ID, backward: true}, e.Revision)
	if err == nil {
		d.pruner.existing = e.Existing
	}
	return d, err
}

func (u undoer) undoEntry(ctx context.Context, e state.Entry) error {
	d, err := u.deployer(e)
	if err != nil {
		return err
	}
	progress := d.history.progress(u.op, e)
	switch {
	case e.Revision > 0 && d.history.at(e.Revision) == nil:
		return u.note(ctx, fmt.Sprintf("Helm has lost revision %d of release %s, so it is left as it is; see slipway status", e.Revision, e.Place))
	case progress == overtaken:
		u.warnf("someone else has since changed Helm release %s, so it is left as it is", e.Place)
		return u.note(ctx, fmt.Sprintf("Helm release %s stays as someone else has since changed it", e.Place))
	case u.op.Kind == state.KindRepair: // what it has restored stays
		u.revisions[e.Package] = d.history.running()
		return nil
	}
	if err := u.noteHooks(ctx, d); err != nil {
		return err
	}
	before, err := readRevision(d.history.at(e.Revision))
	if err == nil {
		err = u.restoreConversions(ctx, e)
	}
	if err == nil && progress == touched {
		err = u.restoreObjects(ctx, d, before)
	}
	if err != nil {
		return err
	}
	return u.noteRemains(ctx, d, before)
}

// restoreConversions makes sure that no CRD depends on a webhook that is about to go. CRDs are
// written before Helm records a revision, so this is also for a package that has none of the step's.
func (u undoer) restoreConversions(ctx context.Context, e state.Entry) error {
	for name, was := range e.CRDs {
		err := u.editCRD(ctx, name, func(live manifest.Object) manifest.Object {
			if live.GetGeneration() == was.Generation || !manifest.WrittenBy(live, u.store.name) {
				return nil
			}
			return manifest.WithConversion(live, was.Conversion, was.Served)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// restoreObjects returns a package to the revision that it had, or removes it if it had none.
func (u undoer) restoreObjects(ctx context.Context, d *deployer, before rendering) error {
	e := d.entry
	if e.Revision == 0 {
		u.notifyf("%s: uninstall", e.Package)
		d.pruner.noteKept = true
		if err := u.noteClaims(ctx, d, before); err != nil {
			return err
		}
		return d.uninstall(ctx, e.Latest > 0)
	}
	d.watchedLater = !hasHooks(d.history.at(e.Revision).Hooks, ActionRollback) && !servesAPIServer(before.objects, filter(before.all(), manifest.IsCRD))
	u.unproven[e.Package] = d.watchedLater
	if latest := d.history.latest(); !isRollback(u.op, latest) || latest.Info.Status != common.StatusDeployed || !d.history.repeats(e.Revision) {
		u.notifyf("%s: rollback to revision %d", e.Package, e.Revision)
		limited, cancel := d.limit(ctx)
		defer cancel()
		if err := d.rollback(limited, e.Revision); err != nil {
			return err
		}
	} else if d.unhealthy = u.awaitHealth(ctx, latest); d.unhealthy != nil && !isUnhealthy(d.unhealthy) {
		return d.unhealthy
	}
	h, err := u.history(e.Place)
	if err != nil {
		return err
	}
	u.revisions[e.Package], u.verdicts[e.Package] = h.latest(), d.unhealthy
	d.pruner.noteKept = true
	if err := d.pruneDropped(ctx, before, true); err != nil {
		return err
	}
	return u.noteClaims(ctx, d, before)
}
