// Package dataplane moves the workloads that run a product's images, such as
// its sidecars, to one release by restarting them a few at a time.
//
// Each call surveys the opted-in namespaces, decides with pure functions, and
// returns without waiting. All memory is on the workloads: the patch that
// restarts one also writes a record of that restart, so a caller may be killed
// at any moment. A restart is repeated at most [MaxTries] times in a round, and
// after a failure only what is broken already is restarted.
package dataplane

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/health"
	"github.com/slipway/slipway/releaser/internal/httpx"
)

// How much patience a move has.
const (
	// MaxTries is how often one round restarts a workload whose new pods do not get the release's images.
	MaxTries = 3
	// RetryPause, times the tries so far, is the time that an injector is given to catch up.
	RetryPause = 15 * time.Second
	// Steady is how long new pods must have been ready. A container with no probe is "ready" for a moment before it crashes.
	Steady = 5 * time.Second

	// startup is how long a pod may be unready before a rollback takes it for broken.
	startup        = time.Minute
	defaultTimeout = 10 * time.Minute
)

// A Plane is the opted-in workloads of one product, and the release that they should run.
type Plane struct {
	Client  kubernetes.Interface
	Spec    v1alpha1.DataPlane
	Product string
	// Tag and Images are those of the release to move to.
	Tag    string
	Images []v1alpha1.Image
	// Known holds other releases' images by tag. Without it they are recognized by repository alone.
	Known map[string][]v1alpha1.Image
	// Round names this move. A new value, or a new Tag, forgets failures and tries.
	Round string
	// Rollback has broken workloads restarted at once, whatever their budgets and MaxConcurrent say.
	Rollback bool
	// Timeout is the time that one restart may take.
	Timeout time.Duration
	Now     time.Time
}

// Progress is how far a move has come. Its numbers count workloads.
type Progress struct {
	Status v1alpha1.DataPlaneStatus
	// Pending are restarting, or waiting for a turn.
	Pending int
	// Held are under a PodDisruptionBudget that allows no disruption.
	Held int
	// Skipped may not be restarted, or would not be helped by it.
	Skipped int
	// Restarted names what this call has restarted.
	Restarted []string
	// Failure is a [*health.Failure] if a workload did not recover from this round's restart.
	// Once Advance has returned one, every call does until the round ends.
	Failure error
	Summary string
}

// Look reports where the move stands, and writes nothing.
func (p Plane) Look(ctx context.Context) (Progress, error) {
	workloads, err := p.survey(ctx)
	if err != nil {
		return Progress{}, err
	}
	p.schedule(workloads, func(*workload) bool { return true })
	return p.report(workloads), nil
}

// Advance notes which restarts have ended, and begins those whose turn has come.
// With an error, only Restarted is set.
func (p Plane) Advance(ctx context.Context) (Progress, error) {
	workloads, err := p.survey(ctx)
	if err != nil {
		return Progress{}, err
	}
	for _, w := range workloads {
		if err := p.tend(ctx, w); err != nil {
			return Progress{}, err
		}
	}
	var restarted []string
	p.schedule(workloads, func(w *workload) bool {
		if err != nil {
			return true
		}
		switch problem := p.restart(ctx, w); {
		case problem == nil:
			restarted = append(restarted, w.String())
			w.step = step{state: v1alpha1.WorkloadRestarting, message: "its restart has just begun"}
		case outdated(problem):
		case refused(problem):
			// One workload that a policy protects must not keep the others waiting.
			w.step = skipped("the cluster refuses its restart: " + httpx.Excerpt(problem.Error()))
			return false
		default:
			err = fmt.Errorf("restarting %s: %w", w, problem)
		}
		return true
	})
	if err != nil {
		return Progress{Restarted: restarted}, err
	}
	progress := p.report(workloads)
	progress.Restarted = restarted
	return progress, nil
}

// tend makes the writes that a restart under way needs.
func (p Plane) tend(ctx context.Context, w *workload) error {
	for _, stuck := range w.stuck {
		if err := p.deletePod(ctx, w.Namespace, stuck); err != nil && !outdated(err) {
			return fmt.Errorf("deleting pod %s, which blocks %s: %w", stuck.name, w, err)
		}
	}
	if w.outcome == "" {
		return nil
	}
	// The rollback will remove the pod. Other containers' logs are their owner's, and stay out of the status.
	if w.outcome == failed && w.blamesProduct() {
		w.log = health.Checker{Client: p.Client}.Log(ctx, w.Namespace, w.health)
	}
	if err := p.conclude(ctx, w); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("noting the end of the restart of %s: %w", w, err)
	}
	return nil
}

func (p Plane) timeout() time.Duration { return cmp.Or(p.Timeout, defaultTimeout) }

// outdated reports whether the object has changed since the survey. The next call decides afresh.
func outdated(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

func refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
