package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// An Observation is what a caller needs in order to choose a release.
type Observation struct {
	// Product and Namespace are settled, also for a product that has no state.
	Product, Namespace string
	Channel            string
	// Release is the lowest among the packages. It has no tag if there are none.
	Release  feed.ID
	Packages []string
	// Kubernetes is the API server's version.
	Kubernetes string
	Failed     []state.Failure
	// Operation is the open step, or nil. Release and Packages are as it found them.
	Operation *state.Operation
}

// Observe reads what is installed, by Slipway or by Helm. It takes no Lease, and writes nothing.
func (p Product) Observe(ctx context.Context, r Request) (Observation, error) {
	p.DryRun, p.Warn = true, nil
	in, err := p.open(ctx, ctx, r.Feed)
	if err != nil {
		return Observation{}, err
	}
	seen, err := in.observe(ctx, r)
	if err == nil {
		err = seen.refuseMissing(in.store.operation())
	}
	if err != nil {
		return Observation{}, err
	}
	current := in.store.current()
	o := Observation{
		Product: in.store.name, Namespace: in.store.namespace, Channel: seen.channel.name,
		Release: seen.packages.lowest(), Packages: seen.packages.names(), Failed: current.Failed, Operation: current.Operation,
	}
	o.Kubernetes, err = in.serverVersion()
	return o, err
}

// Adopt takes over what Helm has installed, at the release that it is at, and rewrites an
// outdated state. It settles a step that was interrupted: a rollback is finished, a step that
// must stay in place is halted, and any other is undone. With nothing installed, the result has no tag.
func (p Product) Adopt(ctx context.Context, r Request) (Result, error) {
	return p.locked(ctx, r.Feed, func(ctx context.Context, in *instance) (Result, error) {
		op := in.store.operation()
		tag := in.store.current().Current.Tag
		switch {
		case op == nil || op.Stage == state.StageApplying && !staysInPlace(op):
			x := executor{instance: in, kind: state.KindInstall, request: r}
			return x.run(ctx, func(context.Context, observed) ([]step, error) { return nil, nil })
		case op.Stage != state.StageApplying || p.DryRun:
			return Result{From: tag, To: tag}, nil
		case op.Backward:
			return in.rollback(ctx, RollbackRequest{Feed: r.Feed, To: op.Tag, Force: true})
		}
		return Result{From: tag, To: tag}, in.halt(ctx, &state.Failure{Reason: "it was interrupted"})
	})
}

// Install installs packages, adds them at the installed release, or changes
// the settings of installed ones. It adopts what Helm has installed.
func (p Product) Install(ctx context.Context, r InstallRequest) (Result, error) {
	return p.locked(ctx, r.Feed, func(ctx context.Context, in *instance) (Result, error) {
		x := executor{instance: in, kind: state.KindInstall, request: r.Request}
		return x.run(ctx, func(ctx context.Context, seen observed) ([]step, error) {
			planned, err := in.planInstall(ctx, seen, r)
			return []step{planned}, err
		})
	})
}

func (in *instance) planInstall(ctx context.Context, seen observed, r InstallRequest) (step, error) {
	if err := checkInstalledRelease(seen.packages, r.Release); err != nil {
		return step{}, err
	}
	names, err := selection(r.Release, r)
	if err != nil {
		return step{}, err
	}
	planned, err := planRelease(seen.packages, r.Release, names, seen.want)
	if err == nil {
		planned, err = planRemoval(seen.packages, planned, r.Remove)
	}
	if err == nil {
		planned, err = in.prepare(ctx, seen.packages, planned)
	}
	if err == nil {
		err = in.checkKubernetes(r.Feed, seen.channel.name, planned)
	}
	if err == nil && len(r.Packages) > 0 && !r.All && !r.WithNeeds {
		planned, err = in.withoutNeeds(ctx, seen, planned, names)
	}
	if err != nil {
		return step{}, err
	}
	return planned, in.charts.checkSettings([]step{planned}, seen.want)
}

// checkInstalledRelease refuses to add to packages that are not all at r.
func checkInstalledRelease(installed packageSet, r *feed.Release) error {
	for _, name := range installed.names() {
		if have := installed[name]; have.Version != cmp.Or(findPackage(r, name), &feed.Package{}).Version {
			return fault.Refused("package %s has chart version %s, which is not that of %s\nRun slipway upgrade first, to bring the packages to one release.", name, have.Version, r.Tag)
		}
	}
	return nil
}

// planRemoval adds to a step the removal of those of the named packages that are installed.
func planRemoval(installed packageSet, planned step, names []string) (step, error) {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { _, ok := installed[name]; return !ok })
	if len(names) == 0 {
		return planned, nil
	}
	removal, err := planUninstall(installed.after(planned), names)
	planned.changes = slices.DeleteFunc(planned.changes, func(c change) bool { return slices.Contains(names, c.name) })
	planned.changes = append(planned.changes, removal.changes...)
	return planned, err
}

// checkKubernetes applies the Kubernetes ranges of the packages that are new. A
// withdrawn release fails it too: what runs may be set, but nothing is added.
func (in *instance) checkKubernetes(f Feed, channel string, planned step) (err error) {
	move := feed.Move{To: planned.id.Tag}
	for _, c := range planned.changes {
		if c.action == ActionInstall {
			move.Packages = append(move.Packages, c.name)
		}
	}
	if move.Packages == nil {
		return nil
	}
	if move.Kubernetes, err = in.serverVersion(); err == nil {
		_, err = source.Path(f.Feed, channel, move)
	}
	return err
}

// withoutNeeds takes the packages that were not named out of a step, if they are installed and healthy.
func (in *instance) withoutNeeds(ctx context.Context, seen observed, planned step, names []string) (step, error) {
	var named []change
	for _, c := range planned.changes {
		if slices.Contains(names, c.name) || c.action == ActionUninstall {
			named = append(named, c)
			continue
		}
		if c.action == ActionInstall {
			return step{}, fault.Refused("package %s is needed, but %w\nInstall it first, or name it too.", c.name, ErrNotInstalled)
		}
		err := in.checkHealth(ctx, seen.running[c.name])
		if isUnhealthy(err) {
			return step{}, fault.Refused("package %s is needed, but not healthy: %w\nRepair it first.", c.name, err)
		}
		if err != nil {
			return step{}, fmt.Errorf("checking package %s: %w", c.name, err)
		}
	}
	planned.changes = named
	return planned, nil
}
