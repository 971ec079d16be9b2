package engine

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
	"github.com/slipway/slipway/releaser/internal/manifest"
)

// Drift compares the live objects with the running revisions, and Helm's values with those that
// Slipway last applied. Fields that others have added, or have a right to, do not count.
// It finds none while a step is open. It takes no Lease, and writes nothing.
func (p Product) Drift(ctx context.Context) (all []Drift, err error) {
	p.Warn = nil // those of dry runs are for who changes something
	in, err := p.openInstalled(ctx)
	if err != nil || in.store.operation() != nil {
		return nil, err
	}
	recorded := recordedPackages(in.store.current())
	for _, name := range recorded.inOrder() {
		drifts, err := in.packageDrift(ctx, name, recorded[name].Package)
		if err != nil {
			return nil, inPackage(name, err)
		}
		all = append(all, drifts...)
	}
	return all, nil
}

func (in *instance) packageDrift(ctx context.Context, name string, p state.Package) (drifts []Drift, err error) {
	h, err := in.history(p.Place)
	running, _, busy := h.before(nil, p.Place)
	if running == nil || busy != nil {
		return nil, err // the status tells
	}
	have, err := withRecord(p, running, false)
	if err != nil {
		return nil, err
	}
	have.Redirect = redirectOf(p, running)
	if fields := valuesDrift(p, have); len(fields) > 0 && !h.isAheadOf(p, nil) {
		drifts = append(drifts, Drift{Package: name, Fields: fields})
	}
	recorded, err := readRevision(running)
	if err != nil {
		return nil, err
	}
	a := newApplier(in.cluster, in.ownership(p.Place, false), recorded.objects, recorded.objects)
	a.restoreSecrets = true
	objects, err := a.detectDrift(ctx, name, expected(p, recorded))
	return append(drifts, objects...), err
}

// expected returns the objects that must exist. A helm install may have been told to skip crds/.
func expected(p state.Package, recorded rendering) []manifest.Object {
	if p.Digest == "" {
		return recorded.objects
	}
	return slices.Concat(filter(recorded.plainCRDs, manifest.IsCRD), recorded.objects)
}

// valuesDrift returns the paths at which Helm's values differ from the recorded ones.
func valuesDrift(recorded, have state.Package) (fields []string) {
	if recorded.HA && !have.HA {
		fields = append(fields, haFile)
	}
	if recorded.Redirect != nil && have.Redirect == nil {
		fields = append(fields, "the registry of its images")
	}
	return append(fields, values.Diff(recorded.Overrides, have.Overrides)...)
}

// detectDrift compares a revision's objects with the live ones.
func (a applier) detectDrift(ctx context.Context, name string, objects []manifest.Object) ([]Drift, error) {
	a.next, a.backward = objects, false
	objects = reject(objects, runsOnce)
	drifts := make([]Drift, len(objects))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i, o := range objects {
		group.Go(func() (err error) {
			drifts[i], err = a.objectDrift(ctx, o)
			drifts[i].Package = name
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(drifts, func(d Drift) bool { return !d.Missing && len(d.Fields) == 0 }), err
}

// objectDrift compares locally, and has the API server confirm a difference
// with a dry run, since defaults and admission webhooks may account for it.
func (a applier) objectDrift(ctx context.Context, o manifest.Object) (Drift, error) {
	live, err := a.live(ctx, o)
	if live == nil {
		return Drift{Object: manifest.Name(o), Missing: true}, err
	}
	if manifest.IsCRD(o) { // its spec may be a later release's, or another owner's
		return Drift{}, nil
	}
	want, err := a.desired(ctx, o, live)
	if err != nil {
		return Drift{}, err
	}
	want.SetAPIVersion(live.GetAPIVersion())
	want.SetNamespace(live.GetNamespace())
	fields := manifest.Unmet(want, live)
	// What another manager adds to a selector or another atomic field shows only in the dry run.
	if len(fields) > 0 || manifest.HasOtherWriters(live) {
		// Someone who may only read gets the local result.
		if after, err := a.serverSideApply(ctx, want, live, true); err == nil {
			fields = manifest.Changed(live, after)
		}
	}
	const most = 20
	return Drift{Object: manifest.Name(live), Fields: fields[:min(len(fields), most)]}, nil
}

// markDrifted turns the step's idle changes into repairs where a package has drifted.
func (in *instance) markDrifted(ctx context.Context, seen observed, planned step, options stepOptions) (step, error) {
	planned.changes = slices.Clone(planned.changes)
	for i, c := range planned.changes {
		if c.action != ActionKeep || c.ahead {
			continue
		}
		recorded, err := readRevision(seen.running[c.name])
		if err != nil {
			return planned, err
		}
		a := newApplier(in.cluster, in.ownership(c.want.Place, false), recorded.objects, recorded.objects)
		a.restoreSecrets = options.repair
		drifts, err := a.detectDrift(ctx, c.name, expected(seen.packages[c.name].Package, recorded))
		if err != nil {
			return planned, inPackage(c.name, err)
		}
		if len(drifts) > 0 {
			planned.changes[i].action = ActionRepair
		}
	}
	return planned, nil
}
