package engine

import (
	"context"
	"fmt"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// Upgrade moves all installed packages along a path. It adopts what Helm has
// installed. When a step fails, the earlier ones stay.
func (p Product) Upgrade(ctx context.Context, r UpgradeRequest) (Result, error) {
	return p.locked(ctx, r.Feed, func(ctx context.Context, in *instance) (Result, error) {
		x := executor{instance: in, kind: state.KindUpgrade, request: r.Request, accepted: r.AcceptLostValues}
		return x.run(ctx, func(ctx context.Context, seen observed) ([]step, error) { return in.planPath(ctx, seen, r) })
	})
}

func (in *instance) planPath(ctx context.Context, seen observed, r UpgradeRequest) (steps []step, err error) {
	if len(seen.packages) == 0 {
		return nil, in.store.notInstalled()
	}
	// A package that helm has rolled back may be below the release that the state has.
	if from := seen.packages.lowest(); r.From.Tag != from.Tag && r.From.Tag != in.store.current().Current.Tag {
		return nil, fmt.Errorf("%w: %s has gone to %s meanwhile\nRun the command again.", ErrBusy, in.store.name, from.Tag)
	}
	if err := checkAhead(seen.packages, r.Path); err != nil {
		return nil, err
	}
	packages, path := seen.packages, r.Path
	if r.OneStep {
		path = path[:min(1, len(path))]
	}
	for i := range path {
		planned, err := in.planLeg(seen, packages, &path[i])
		if err == nil {
			planned, err = in.prepare(ctx, packages, planned)
		}
		if err != nil {
			return nil, err
		}
		steps, packages = append(steps, planned), packages.after(planned)
	}
	return steps, in.charts.checkSettings(steps, seen.want)
}

// planLeg goes backward where the feed sends a withdrawn release back.
func (in *instance) planLeg(seen observed, packages packageSet, r *feed.Release) (step, error) {
	from := packages.lowest()
	if r.Version.Compare(from.Version) >= 0 {
		planned, err := planUpgrade(packages, seen.channel.Find(from.Tag), r, seen.want)
		planned.irreversible = seen.channel.IrreversibleBetween(from.Version, r.Version) != nil
		return planned, err
	}
	if crossed := seen.channel.IrreversibleBetween(r.Version, from.Version); crossed != nil {
		return step{}, irreversible(crossed.Tag)
	}
	current := in.store.current()
	return planRollback(packages, seen.rollbackTarget(state.Outcome{Current: current.Current, Previous: current.Previous}, r.ID, r), seen.want)
}

// checkAhead refuses a path that ends below a package that helm has upgraded.
func checkAhead(installed packageSet, path []feed.Release) error {
	if len(path) == 0 || path[0].Version.Compare(installed.lowest().Version) < 0 {
		return nil
	}
	target := &path[len(path)-1]
	for _, name := range installed.names() {
		if installed[name].isAhead(target, name) {
			return fault.Refused("%w: package %s is at %s, and %s is lower\nUpgrade to %[3]s or later, or take the package back with helm rollback.",
				feed.ErrDowngrade, name, installed[name].at.Tag, target.Tag)
		}
	}
	return nil
}
