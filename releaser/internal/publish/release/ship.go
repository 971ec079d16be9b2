package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/version"
)

// maxRounds bounds how often a run writes again what others keep changing.
const maxRounds = 5

// pushSettles is the read-back's first pause, which grows with each round.
const pushSettles = 200 * time.Millisecond

// restore puts back whatever has vanished since the release was staged. It makes nothing public.
func restore(ctx context.Context, steps *reconcile.Runner, list target.List, in target.Input) ([]reconcile.Finding, error) {
	return reconcile.Value(ctx, steps, "restore", func(ctx context.Context, step *reconcile.Step) ([]reconcile.Finding, error) {
		findings, err := list.Stage(ctx, step, in)
		if n := len(reconcile.Pending(findings)); n > 0 {
			step.Did("%s put back", reconcile.Count(n, "thing"))
		}
		for i, finding := range findings {
			if finding.NeedsWrite() {
				findings[i] = finding.With(reconcile.OK, "put back")
			}
		}
		return findings, err
	})
}

func ship(ctx context.Context, steps *reconcile.Runner, p *project.Project, list target.List, sealed *sealedRelease) ([]reconcile.Finding, error) {
	in := sealed.in
	if !sealed.justStaged {
		if _, err := restore(ctx, steps, list, in); err != nil {
			return nil, err
		}
	}
	// A name may have been taken while the gate ran. Once one is given, all must be.
	preflight := func(ctx context.Context, step *reconcile.Step) error {
		if err := list.Preflight(ctx, step, in); err != nil {
			return err
		}
		// This look comes last, since the others may have waited long for a registry.
		seals, err := p.Seals()
		if err != nil {
			return err
		}
		return step.Retry().Do(ctx, func() error { return seals.CheckNotAbandoned(ctx, in.Tag.Name) })
	}
	if err := publish(ctx, steps, list, in, preflight); err != nil {
		return nil, err
	}
	var state State
	findings, err := reconcile.Value(ctx, steps, "read back", func(ctx context.Context, step *reconcile.Step) ([]reconcile.Finding, error) {
		findings, err := readBack(ctx, step, list, in)
		if err != nil {
			return nil, err
		}
		step.Did("%s compared with the record", reconcile.Count(len(findings), "thing"))
		if state, err = retry.Value(ctx, step.Retry(), func() (State, error) { return stateInFeed(ctx, p, in.Tag) }); err != nil {
			return nil, err
		}
		return slices.Insert(findings, 0, sealFinding(in.Tag.Name)), judge(in.Tag.Name, state, findings)
	})
	if err != nil || state == Withdrawn {
		return findings, err
	}
	for _, t := range list {
		if finish := t.Plan(in).Finish; finish != nil {
			more, err := reconcile.Value(ctx, steps, t.Name(), finish)
			if err != nil {
				return nil, err
			}
			findings = append(findings, more...)
		}
	}
	return findings, nil
}

// FollowWithdrawal brings every target up to a feed in which the tag is withdrawn. Seal may be nil.
func FollowWithdrawal(ctx context.Context, steps *reconcile.Runner, p *project.Project, tagged version.Tag, seal *record.Seal) ([]reconcile.Finding, error) {
	var req Request
	req.Tag = tagged.Name
	list, in := targets(p, req), target.Input{Tag: tagged, Seal: seal, Withdrawing: true}
	if err := publish(ctx, steps, list, in, nil); err != nil {
		return nil, err
	}
	return reconcile.Value(ctx, steps, "read back", func(ctx context.Context, step *reconcile.Step) ([]reconcile.Finding, error) {
		findings, err := readBack(ctx, step, list, in)
		step.Did("%s compared with the feed", reconcile.Count(len(findings), "thing"))
		return findings, errors.Join(err, judge(tagged.Name, Withdrawn, findings))
	})
}

// publish runs a step for each target that has work to do. First, if set, begins the first of them.
func publish(ctx context.Context, steps *reconcile.Runner, list target.List, in target.Input, first func(context.Context, *reconcile.Step) error) error {
	for _, t := range list {
		plan := t.Plan(in)
		if plan.Publish == nil && plan.Wait == nil {
			continue
		}
		err := steps.Do(ctx, t.Name(), func(ctx context.Context, step *reconcile.Step) error {
			if first != nil {
				if err := first(ctx, step); err != nil {
					return err
				}
			}
			if err := apply(ctx, step, plan); err != nil {
				return err
			}
			if _, err := (target.List{t}).Cleanup(ctx, step, in); err != nil || plan.Wait == nil {
				return err
			}
			return plan.Wait(ctx, step)
		})
		if err != nil {
			return err
		}
		first = nil
	}
	return nil
}

// apply applies a plan's Publish. One that follows the feed is planned again after each
// write: a run that read an older feed may have written in between, or this run may be that one.
func apply(ctx context.Context, step *reconcile.Step, plan target.Plan) error {
	var all []reconcile.Finding
	for range maxRounds {
		findings, err := target.ApplyGroups(ctx, step, plan.Publish)
		if err != nil {
			return err
		}
		all = append(all, findings...)
		if plan.FollowsFeed && len(reconcile.Pending(findings)) > 0 {
			continue
		}
		if plan.Summary != nil && plan.Summary(all) != "" {
			step.Did("%s", plan.Summary(all))
		}
		return nil
	}
	last := reconcile.Pending(all)
	return fmt.Errorf("%s still differs from the feed after %d writes\nFind out what else changes it.", last[len(last)-1].Subject, maxRounds)
}

// readBack compares every target, and applies again those that follow the feed and lag
// behind it. The feed may have moved on, or a run that read an older one may have written late.
//
// Any other target that lacks something is read again after a pause. A git server moves the
// refs of an atomic push one after the other, so another run's push can be seen half done.
func readBack(ctx context.Context, step *reconcile.Step, list target.List, in target.Input) ([]reconcile.Finding, error) {
	for round := 1; ; round++ {
		found, err := diff(ctx, step, list, in)
		if err != nil {
			return nil, err
		}
		all := slices.Concat(found...)
		if len(reconcile.Pending(all)) == 0 || round == maxRounds {
			return all, nil
		}
		var pause time.Duration
		for i, t := range list {
			switch plan := t.Plan(in); {
			case len(reconcile.Pending(found[i])) == 0:
			case !plan.FollowsFeed:
				pause = time.Duration(round) * pushSettles
			default:
				if err := apply(ctx, step, plan); err != nil {
					return nil, err
				}
			}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// diff reads all targets concurrently, and returns the findings of each.
func diff(ctx context.Context, step *reconcile.Step, list target.List, in target.Input) ([][]reconcile.Finding, error) {
	found := make([][]reconcile.Finding, len(list))
	reads, ctx := errgroup.WithContext(ctx)
	for i, t := range list {
		plan := t.Plan(in)
		reads.Go(func() (err error) {
			found[i], err = step.Diff(ctx, append(slices.Concat(plan.Publish...), plan.Observe...)...)
			return err
		})
	}
	return found, reads.Wait()
}
