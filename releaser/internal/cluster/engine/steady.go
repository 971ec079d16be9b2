package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/internal/manifest"
)

// A steadyWatch sees whether a step's packages stay ready while the later ones are applied.
// So a chain of packages waits for that once, and not once for each.
type steadyWatch struct {
	// unfailed ends when a package turns out not to stay ready.
	unfailed context.Context
	fail     context.CancelFunc
	// ended holds a channel for each change. It is closed when that one's watch is over, or will not begin.
	ended []chan struct{}
	errs  []error
}

// applyAll applies the packages, and returns when they have stayed ready.
func (r *stepRunner) applyAll(ctx context.Context) error {
	w := &r.steady
	w.unfailed, w.fail = context.WithCancel(ctx)
	defer w.fail()
	w.ended, w.errs = make([]chan struct{}, len(r.step.changes)), make([]error, len(r.step.changes))
	for i := range w.ended {
		w.ended[i] = make(chan struct{})
	}
	began := make([]bool, len(w.ended))
	err := inOrder(r.step, func(i int) error {
		began[i] = true
		return r.applyAndWatch(ctx, i)
	})
	for i, ended := range w.ended {
		if began[i] {
			<-ended
		}
	}
	return errors.Join(append(w.errs, err)...)
}

// applyAndWatch returns no error for a change that it gives up because another package has failed.
func (r *stepRunner) applyAndWatch(ctx context.Context, i int) error {
	w, watching := &r.steady, false
	defer func() {
		if !watching {
			close(w.ended[i])
		}
	}()
	if w.unfailed.Err() != nil {
		return ctx.Err()
	}
	if err := r.checkPostponed(ctx, i); err != nil {
		return err
	}
	applying := w.unfailed // the wait for pods that need a crashing package would last until the timeout
	if len(r.checked[i].hooks) > 0 {
		applying = ctx
		r.awaitSteadyNeeds(r.step.changes[i])
	}
	if w.unfailed.Err() != nil {
		return ctx.Err()
	}
	deadline, overlaps := time.Now().Add(r.product.Timeout), r.mayOverlap(i)
	err := r.apply(applying, i, overlaps)
	if err != nil && applying.Err() != nil {
		return ctx.Err()
	}
	if watching = err == nil && overlaps && r.verdicts[i] == nil; watching {
		go r.watchSteady(ctx, i, deadline)
	}
	return err
}

// mayOverlap reports whether the step may go on as soon as a package is ready. Hooks and a step that stays in
// place do what no undo takes back. A webhook or an APIService is ready a moment before the API server reaches it.
func (r *stepRunner) mayOverlap(i int) bool {
	op := r.store.operation()
	return r.step.changes[i].writesRevision() && len(r.checked[i].hooks) == 0 && (op.Backward || !staysInPlace(op)) &&
		!slices.ContainsFunc(r.checked[i].objects, func(o manifest.Object) bool {
			return isAdmissionConfig(o) || manifest.Kind(o) == "APIService.apiregistration.k8s.io"
		})
}

// awaitSteadyNeeds keeps c's hooks from running against a package that is about to crash.
// In a backward step c comes before its needs.
func (r *stepRunner) awaitSteadyNeeds(c change) {
	for k, other := range r.step.changes {
		if other.name == c.name {
			return
		}
		if slices.Contains(c.want.Needs, other.name) {
			<-r.steady.ended[k]
			r.awaitSteadyNeeds(other)
		}
	}
}

func (r *stepRunner) watchSteady(ctx context.Context, i int, deadline time.Time) {
	defer close(r.steady.ended[i])
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	objects, err := lastingObjects(r.revisions[i])
	if err == nil {
		err = r.checker().Ready(ctx, objects)
	}
	if isUnhealthy(err) && r.tolerant() {
		r.verdicts[i] = err
	} else if err != nil {
		r.steady.errs[i] = inPackage(r.step.changes[i].name, err)
		r.steady.fail()
	}
}
