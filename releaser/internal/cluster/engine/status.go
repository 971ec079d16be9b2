package engine

import (
	"context"
	"fmt"
	"maps"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

// Status describes the one product that Name and Namespace match. It needs no feed.
func (p Product) Status(ctx context.Context) (Status, error) {
	in, err := p.openInstalled(ctx)
	if err != nil {
		return Status{}, err
	}
	current := in.store.current()
	status := Status{
		Product: in.store.name, Namespace: in.store.namespace, FeedURL: source.Display(current.Feed.URL), Sequence: current.Feed.Sequence,
		Channel: current.Current.Channel, ID: current.Current.ID, Failed: current.Failed, Packages: []PackageStatus{},
		AcceptExpired: current.Feed.AcceptExpired, Release: InstalledRelease(current.Current),
		Operation: withoutValues(current.Operation), Last: withoutValues(current.Last),
	}
	for _, m := range current.Feed.Mirrors {
		status.Mirrors = append(status.Mirrors, source.Mirror{From: source.Display(m.From), To: source.Display(m.To)})
	}
	if current.Previous != nil {
		status.Previous = current.Previous.Tag
	}
	if status.Holder, err = in.store.secret().Holder(ctx, p.Now()); err != nil {
		return Status{}, err
	}
	packages := shownPackages(current)
	for _, name := range packages.inOrder() {
		h, err := in.history(packages[name].Place)
		if err != nil {
			return Status{}, err
		}
		described, err := in.packageStatus(ctx, name, packages[name], h)
		if err != nil {
			return Status{}, err
		}
		status.Packages = append(status.Packages, described)
		status.Outdated = status.Outdated || !packages[name].adopted && h.isAheadOf(packages[name].Package, current.Operation)
	}
	return status, nil
}

// shownPackages returns the recorded packages, or those of a step that only waits for its commit.
func shownPackages(current *state.State) packageSet {
	if op := current.Operation; op != nil && op.Outcome != nil {
		return recordedPackages(&state.State{Current: op.Outcome.Current})
	}
	return recordedPackages(current)
}

// withoutValues leaves out the outcome, and the plan, which is a digest of values.
func withoutValues(op *state.Operation) *state.Operation {
	if op == nil {
		return nil
	}
	shown := *op
	shown.Plan, shown.Outcome = "", nil
	return &shown
}

func (in *instance) packageStatus(ctx context.Context, name string, p installedPackage, h history) (PackageStatus, error) {
	status := PackageStatus{Name: name, Place: p.Place, Chart: p.Chart, Version: p.Version, Needs: p.Needs, HA: p.HA, Registry: p.Redirect.Registry()}
	op, running, latest := in.store.operation(), h.running(), h.latest()
	if running == nil || running.Info.Status == common.StatusSuperseded && !wrote(op, running) {
		status.Helm, status.Problem = HelmMissing, fmt.Sprintf("Helm has no record of release %s; slipway repair restores it", p.Place)
		if e := op.Entry(p.Place); e != nil && (p.adopted || h.progress(op, *e) == touched) {
			status.Helm, status.Problem = common.StatusUninstalled.String(), "the "+op.Step()+" is not finished"
		}
		return status, nil
	}
	about := describeRelease(running)
	status.Chart, status.Version, status.Revision, status.Helm = about.chart, about.version, latest.Version, latest.Info.Status.String()
	status.Drifted = about.version != p.Version && !wrote(op, running) && !h.isAheadOf(p.Package, op)
	found, err := withRecord(p.Package, running, false)
	if err != nil {
		return status, err
	}
	status.HA, status.Overrides = found.HA, found.Overrides
	switch err := in.checkHealth(ctx, running); {
	case isUnhealthy(err):
		status.Problem = err.Error()
	case err != nil:
		return status, err
	case latest.Info.Status != common.StatusDeployed:
		status.Problem = "its latest Helm revision is " + status.Helm
	}
	status.Healthy = status.Problem == ""
	return status, nil
}

// Restarts returns the restart counts, by "namespace/pod/container", of the current pods
// of the packages that the open step has changed. With no step open it covers all packages.
func (p Product) Restarts(ctx context.Context) (map[string]int32, error) {
	in, err := p.openInstalled(ctx)
	if err != nil {
		return nil, err
	}
	all, op := map[string]int32{}, in.store.operation()
	for _, pkg := range shownPackages(in.store.current()) {
		if op != nil && op.Entry(pkg.Place) == nil {
			continue
		}
		h, err := in.history(pkg.Place)
		if err != nil {
			return nil, err
		}
		objects, err := lastingObjects(h.running())
		if err != nil {
			return nil, err
		}
		counts, err := in.checker().Restarts(ctx, objects)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, counts)
	}
	return all, nil
}
