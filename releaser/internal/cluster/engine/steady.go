package engine

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway/slipway/releaser/internal/cluster/health"
	"github.com/slipway/slipway/releaser/internal/manifest"
)

// minSteadyWatch is the least time that a package gets to show that it stays ready, however late it became so.
const minSteadyWatch = 2 * health.SteadyLooks * time.Second

// A steadyWatch sees whether a step's packages stay ready while the later ones are applied.
// So a chain of packages waits for that once, and not once for each.
type steadyWatch struct {
	// failed is set when a package turns out not to stay ready.
	failed atomic.Bool
	// changes holds one for each of the step's.
	changes []watchedChange
}

type watchedChange struct {
	// needs are the earlier changes that it needs, directly or not. In a backward step its needs come later.
	needs []int
	// abandon ends its work when one of those has failed. It would wait until the timeout, and be blamed.
	abandon context.CancelFunc
	// ended is closed when its watch is over, or will not begin.
	ended chan struct{}
	began bool
	err   error
}

// applyAll applies the packages, and returns when they have stayed ready.
func (r *stepRunner) applyAll(ctx context.Context) error {
	all := make([]watchedChange, len(r.step.changes))
	needed := make([]context.Context, len(all))
	for i, c := range r.step.changes {
		needed[i], all[i].abandon = context.WithCancel(ctx)
		defer all[i].abandon()
		all[i].ended = make(chan struct{})
		for k, earlier := range r.step.changes[:i] {
			if slices.Contains(c.want.Needs, earlier.name) {
				all[i].needs = append(append(all[i].needs, k), all[k].needs...)
			}
		}
		slices.Sort(all[i].needs)
		all[i].needs = slices.Compact(all[i].needs)
	}
	r.steady.changes = all
	err := inOrder(r.step, func(i int) error {
		all[i].began = true
		if err := r.applyAndWatch(needed[i], i); needed[i].Err() == nil {
			return err
		}
		return ctx.Err()
	})
	var errs []error
	for i := range all {
		if all[i].began {
			<-all[i].ended
			errs = append(errs, all[i].err)
		}
	}
	return errors.Join(append(errs, err, ctx.Err())...)
}

// applyAndWatch returns no error for a change that it does not begin because another package has failed.
func (r *stepRunner) applyAndWatch(ctx context.Context, i int) error {
	w, watching := &r.steady, false
	defer func() {
		if !watching {
			close(w.changes[i].ended)
		}
	}()
	if w.failed.Load() {
		return nil
	}
	if err := r.checkPostponed(ctx, i); err != nil {
		return err
	}
	if r.runsTasks(i) { // so it is never abandoned halfway
		for _, k := range w.changes[i].needs {
			<-w.changes[k].ended
		}
	}
	if w.failed.Load() {
		return nil
	}
	deadline, overlaps := time.Now().Add(r.product.Timeout), r.mayOverlap(i)
	err := r.apply(ctx, i, overlaps)
	if watching = err == nil && overlaps && r.verdicts[i] == nil; watching {
		go r.watchSteady(ctx, i, deadline)
	}
	return err
}

// runsTasks reports whether a change, or its undo, runs hooks or Jobs. No undo takes back what
// those do, and they may fail or hang if a package that they call is crashing.
func (r *stepRunner) runsTasks(i int) bool {
	c, checked := r.step.changes[i], r.checked[i]
	switch {
	case len(checked.hooks) > 0 || c.writesRevision() && slices.ContainsFunc(checked.objects, runsOnce):
		return true
	case c.action == ActionInstall:
		return checked.hasDeleteHooks
	}
	running := r.seen.running[c.name]
	return c.action == ActionUpgrade && running != nil && hasHooks(running.Hooks, ActionRollback)
}

// mayOverlap reports whether the step may go on as soon as a package is ready.
func (r *stepRunner) mayOverlap(i int) bool {
	op, withNeeds := r.store.operation(), r.checked[i].all()
	for _, k := range r.steady.changes[i].needs {
		withNeeds = append(withNeeds, r.checked[k].all()...)
	}
	return r.step.changes[i].writesRevision() && !r.runsTasks(i) && (op.Backward || !staysInPlace(op)) &&
		!servesAPIServer(r.checked[i].objects, filter(withNeeds, manifest.IsCRD))
}

// servesAPIServer reports whether objects hold an admission webhook, an APIService or the Service that
// converts one of the CRDs. Those are ready a moment before the API server reaches them.
func servesAPIServer(objects, crds []manifest.Object) bool {
	return slices.ContainsFunc(objects, func(o manifest.Object) bool {
		converts := func(crd manifest.Object) bool {
			name, _, _ := unstructured.NestedString(crd.Object, "spec", "conversion", "webhook", "clientConfig", "service", "name")
			return name == o.GetName()
		}
		kind := manifest.Kind(o)
		return isAdmissionConfig(o) || kind == "APIService.apiregistration.k8s.io" || kind == "Service" && slices.ContainsFunc(crds, converts)
	})
}

func (r *stepRunner) watchSteady(ctx context.Context, i int, deadline time.Time) {
	w := &r.steady
	defer close(w.changes[i].ended)
	switch err := r.awaitSteady(ctx, r.revisions[i], time.Until(deadline)); {
	case err == nil || ctx.Err() != nil:
	case isUnhealthy(err) && r.tolerant():
		r.verdicts[i] = err
	default:
		w.changes[i].err = inPackage(r.step.changes[i].name, err)
		w.failed.Store(true)
		for k := range w.changes {
			if slices.Contains(w.changes[k].needs, i) {
				w.changes[k].abandon()
			}
		}
	}
}

// awaitSteady returns when a revision that has become ready has stayed so.
func (c *cluster) awaitSteady(ctx context.Context, r *release.Release, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, max(timeout, minSteadyWatch))
	defer cancel()
	objects, err := lastingObjects(r)
	if err != nil {
		return err
	}
	return c.checker().Ready(ctx, objects)
}
