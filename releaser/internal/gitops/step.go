package gitops

import (
	"context"
	"fmt"
	"io/fs"
	"slices"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// awaitCluster holds the move back while the cluster may still be at a release that cannot make it. Flux and Argo CD
// apply a branch's newest commit, so they would pass over a required release that was there only for a moment.
// It goes by the files' history and not by the lock, so that a version which a person wrote counts too.
func (p *plan) awaitCluster(ctx context.Context, head commitTree) error {
	if p.next == nil || p.result.Withdrawn != nil {
		return nil
	}
	if behind, err := p.isTooFarBehind(ctx, head); behind || err != nil {
		p.hold(ReasonUncommitted, "commit and push that move, and run this again")
		return err
	}
	files := slices.DeleteFunc(slices.Clone(p.lock.Files), func(name string) bool { return !fs.ValidPath(name) })
	if p.StepWait == 0 || len(files) == 0 {
		return nil
	}
	landings, err := head.scratch.Landings(ctx, head.commit, p.Now.Add(-p.StepWait), files...)
	if err != nil {
		return err
	}
	for _, l := range landings {
		if behind, err := p.isTooFarBehind(ctx, commitTree{head.scratch, l.Before}); behind || err != nil {
			p.hold(ReasonWaitingForCluster, fmt.Sprintf("it has until %s. If it does already, run with --step-wait 0s",
				l.Time.Add(p.StepWait).UTC().Format("2006-01-02 15:04 MST")))
			return err
		}
	}
	return nil
}

// isTooFarBehind reports whether earlier files are at a release from which the next is more than one step away.
// Files that cannot be followed, such as those with a range, are at none.
func (p *plan) isTooFarBehind(ctx context.Context, earlier tree) (bool, error) {
	if slices.ContainsFunc(p.Paths, func(name string) bool { return !fs.ValidPath(name) }) { // git has no history of those
		return false, nil
	}
	pins, _, err := p.product.findPins(ctx, earlier, p.Paths)
	if err != nil && fault.ExitStatus(err) == fault.ExitFailed {
		return false, err
	}
	at, unknown := p.product.installed(pins, p.From)
	if err != nil || unknown != nil || at.Version.Compare(p.installed.Version) >= 0 {
		return false, nil //nolint:nilerr // See above.
	}
	listed, _ := p.product.listed(p.pins)
	path, err := listed.Path(feed.Move{From: &at.Version, To: p.next.Tag})
	return err != nil || len(path) > 1, nil //nolint:nilerr // With no path, the step cannot be left out either.
}

func (p *plan) hold(reason, advice string) {
	r := &p.result
	r.Reason, r.Message = reason, fmt.Sprintf("The cluster must run %s before %s: %s", r.From, r.To, advice)
	p.next, r.To, r.Target, r.After = nil, "", "", ""
}
