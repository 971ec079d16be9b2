package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// Rollback returns all packages to an earlier release, with the values that they had
// before the upgrade. If it finds an install or upgrade open, it undoes that, and
// without To does no more. Whatever goes wrong, no package is taken forward again:
// ill health gives an [*UnhealthyError], and another failure leaves the step halted.
func (p Product) Rollback(ctx context.Context, r RollbackRequest) (Result, error) {
	return p.locked(ctx, r.Feed, func(ctx context.Context, in *instance) (Result, error) {
		if !in.store.exists {
			return Result{}, in.store.notInstalled()
		}
		r.Reason = cmp.Or(r.Reason, "rolled back by "+in.product.Holder)
		return in.rollback(ctx, r)
	})
}

func (in *instance) rollback(ctx context.Context, r RollbackRequest) (Result, error) {
	x := executor{instance: in, kind: state.KindRollback, request: Request{Feed: r.Feed, Converge: true, Manual: true, Progress: r.Progress}}
	if r.Reason != "" {
		x.leaving = &state.Failure{Reason: r.Reason, Manual: r.Manual}
	}
	switch op := in.store.operation(); {
	case op == nil:
	case op.Backward:
		r.To, r.Force = cmp.Or(r.To, op.Tag), r.Force || r.To == "" || r.To == op.Tag
	default:
		if done, err := x.undoOpenStep(ctx, op, r); done || err != nil {
			return x.result, err
		}
	}
	return x.run(ctx, func(ctx context.Context, seen observed) ([]step, error) {
		planned, err := in.planReturn(ctx, seen, r)
		in.warnOfOldValues(seen, planned)
		return []step{planned}, err
	})
}

// undoOpenStep reports whether that is all that was asked for.
func (x *executor) undoOpenStep(ctx context.Context, op *state.Operation, r RollbackRequest) (done bool, err error) {
	// This waits for someone's helm, and drops a step that came back with a backup.
	if x.seen, err = x.observe(ctx, x.request); err != nil || x.store.operation() == nil {
		return false, err
	}
	if op.Irreversible && !op.Undoing && !r.Force {
		return true, irreversible(op.Tag)
	}
	current := x.store.current().Current
	done = r.To == "" || IsNamed(current.ID, r.To)
	x.result = Result{From: current.Tag, To: current.Tag, Undone: op.Tag}
	if x.product.DryRun {
		x.warnf("the unfinished %s by %s would be undone first", op.Step(), op.Holder)
		return true, nil
	}
	x.notifyf("undoing the %s by %s", op.Step(), op.Holder)
	x.result.Differences, err = x.undo(ctx, x.leaving)
	if _, unwell := errors.AsType[*UnhealthyError](err); err != nil && !unwell {
		return true, undoFailed(op, err)
	}
	if !done {
		return false, nil // the next step has its own verdict
	}
	return true, cmp.Or(err, x.seen.refuseMissing(nil))
}

// planReturn plans the step back. To the release that is installed, that is a step that keeps every package.
func (in *instance) planReturn(ctx context.Context, seen observed, r RollbackRequest) (step, error) {
	if len(seen.packages) == 0 {
		return step{}, in.store.notInstalled()
	}
	releases, err := in.releasesToReturnBetween(seen)
	if err != nil {
		return step{}, err
	}
	current, previous := releases.Current, releases.Previous
	switch {
	case IsNamed(current.ID, r.To):
		return planKeep(seen.packages, current)
	case previous == nil && r.To == "":
		return step{}, fault.Refused("%s has no upgrade to undo\nName an earlier release with --version.", in.store.name)
	case previous == nil || r.To != "" && !IsNamed(previous.ID, r.To):
		return in.planReturnByFeed(ctx, seen, releases, r)
	case current.Irreversible && !r.Force:
		return step{}, irreversible(current.Tag)
	}
	planned, err := planRollback(seen.packages, seen.rollbackTarget(releases, previous.ID, nil), seen.want)
	planned.channel = previous.Channel
	if err == nil {
		return in.prepare(ctx, seen.packages, planned)
	}
	if !errors.Is(err, ErrNeedsFeed) || r.Feed.Feed == nil {
		return planned, err
	}
	if r.Feed.Channels[previous.Channel].Find(previous.Tag) == nil {
		return step{}, fault.Refused("%s, which does not describe %s\nUninstall that package first.", err.Error(), previous.Tag)
	}
	r.To, seen.channel.name, seen.channel.Channel = previous.Tag, previous.Channel, r.Feed.Channels[previous.Channel]
	return in.planReturnByFeed(ctx, seen, releases, r)
}

// releasesToReturnBetween returns the current and the previous release: the state's, unless helm has upgraded every package.
func (in *instance) releasesToReturnBetween(seen observed) (state.Outcome, error) {
	current, lowest := in.store.current(), seen.packages.lowest()
	switch {
	case lowest.Tag == "" && seen.channel.Channel == nil:
		return state.Outcome{}, fmt.Errorf("helm has changed every package, so the rollback %w", ErrNeedsFeed)
	case lowest.Tag != "" && lowest.Version.Compare(current.Current.Version) > 0:
		return seen.fromRecords()
	}
	return state.Outcome{Current: current.Current, Previous: current.Previous}, nil
}

func (in *instance) planReturnByFeed(ctx context.Context, seen observed, releases state.Outcome, r RollbackRequest) (step, error) {
	if r.Feed.Feed == nil {
		return step{}, fmt.Errorf("the rollback to %s %w", r.To, ErrNeedsFeed)
	}
	kubernetes, err := in.serverVersion()
	if err != nil {
		return step{}, err
	}
	path, err := source.Path(r.Feed.Feed, seen.channel.name, feed.Move{To: r.To, Kubernetes: kubernetes, Packages: seen.packages.names()})
	if err != nil {
		return step{}, err
	}
	to, current := &path[0], releases.Current
	if to.Version.Compare(current.Version) > 0 {
		return step{}, fault.Invalid("%s is higher than the installed %s\nUse slipway upgrade.", to.Tag, current.Tag)
	}
	if crossed := seen.channel.IrreversibleBetween(to.Version, current.Version); crossed != nil && !r.Force {
		return step{}, irreversible(crossed.Tag)
	}
	for _, passed := range seen.channel.Releases {
		if passed.Required && passed.Version.Compare(to.Version) > 0 && passed.Version.Compare(current.Version) < 0 {
			in.warnf("this goes back past %s, which upgrades may not skip; what that release migrated stays migrated", passed.Tag)
		}
	}
	planned, err := planRollback(seen.packages, seen.rollbackTarget(releases, to.ID, to), seen.want)
	if err != nil {
		return step{}, err
	}
	planned.channel = seen.channel.name
	return in.prepare(ctx, seen.packages, planned)
}

// rollbackTarget adds what Helm remembers, if id is the previous release.
func (o observed) rollbackTarget(releases state.Outcome, id feed.ID, r *feed.Release) rollbackTarget {
	to := rollbackTarget{id: id, release: r, revisions: map[string]state.Package{}}
	if previous := releases.Previous; previous != nil && previous.Tag == id.Tag {
		to.added = releases.Current.Added
		for name, was := range previous.Packages {
			if old := o.histories[was.Place].at(was.Revision); old != nil && old.Chart.Metadata.Version == was.Version {
				to.revisions[name] = was
			}
		}
	}
	return to
}

func (in *instance) warnOfOldValues(seen observed, planned step) {
	for _, c := range planned.changes {
		have, installed := seen.packages[c.name]
		if installed && c.action == ActionRollback && (have.HA != c.want.HA || !values.Equal(have.Overrides, c.want.Overrides)) {
			in.warnf("package %s also returns to the values that it had in %s", c.name, planned.id.Tag)
		}
	}
}

// planKeep is a step that leaves every package at its revision, and what is recorded of it as it is.
func planKeep(installed packageSet, current state.Release) (step, error) {
	planned := step{id: current.ID}
	for _, name := range installed.inOrder() {
		want := installed[name].Package
		recorded, known := current.Packages[name]
		if known && recorded.Version != want.Version {
			return step{}, fault.Refused("helm has put chart version %s in package %s, and %s has %s\nTake it back with: helm rollback --namespace %s %s %d",
				want.Version, name, current.Tag, recorded.Version, want.Namespace, want.ReleaseName, recorded.Revision)
		}
		if known {
			want.Overrides, want.HA = recorded.Overrides, recorded.HA
		}
		planned.changes = append(planned.changes, change{name: name, action: ActionKeep, want: want})
	}
	return planned, nil
}
