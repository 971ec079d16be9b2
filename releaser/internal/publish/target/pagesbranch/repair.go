package pagesbranch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/bucket"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// RepairRequests is how many requests to GitHub's API one run may spend on a
// repair. A workflow's token has 1,000 an hour, and the next release or withdrawal needs some.
const RepairRequests = 300

// maxReported bounds the findings about charts that a repair has left.
const maxReported = 10

// A Repair is the target that restores the charts of all releases to the Helm index.
type Repair struct {
	Site *pages.Site
	// Archives has MaxRequests set.
	Archives *pages.Archives
	Now      func() time.Time
	// Denied, if set, hears that a bucket has refused the repair, which no later run with the same rights gets past.
	Denied func(error)
}

// Name implements [target.Target].
func (*Repair) Name() string { return "repair" }

// Check has nothing to add to that of [Target].
func (*Repair) Check(context.Context, *reconcile.Step, target.Candidate) error { return nil }

// Plan repairs once the release itself is complete.
func (r *Repair) Plan(in target.Input) target.Plan {
	repair := *r
	if repair.Site = r.Site.WithIndex(in.Settings().Index); repair.Site.Config.Charts.Index == nil {
		return target.Plan{}
	}
	return target.Plan{Finish: repair.Run}
}

// Run commits what it can get, and reports the rest as waiting. It fails only if
// ctx is cancelled, and never waits for a rate limit to pass.
func (r *Repair) Run(ctx context.Context, step *reconcile.Step) ([]reconcile.Finding, error) {
	var fetchErr error
	source := func(ctx context.Context, tag string, pkg feed.Package) (string, error) {
		file, err := r.Archives.Get(ctx, tag, pkg)
		if err != nil && fetchErr == nil {
			fetchErr, r.Archives.MaxRequests = err, 1 // from here on, only what needs no API request
		}
		return file, ctx.Err()
	}
	policy := step.Retry()
	policy.Patience = 0
	done, err := retry.Value(ctx, policy, func() (pages.Repair, error) { return r.Site.Repair(ctx, r.Now(), source) })
	if errors.Is(err, bucket.ErrDenied) && r.Denied != nil {
		r.Denied(err)
	}
	if err != nil {
		cause := textfile.FirstLine(err.Error())
		step.Warnf("the charts of other releases were not checked: %s", cause)
		step.Did("not finished")
		detail := "may lack charts of other releases; `slipway feed renew` tries again"
		return []reconcile.Finding{{Surface: "index", Subject: "index.yaml", State: reconcile.Waiting, Detail: detail}}, ctx.Err()
	}
	if n := done.Restored + done.Unlisted; n > 0 {
		step.MarkChanged()
		step.Did("%s repaired", reconcile.Count(n, "chart"))
		if err := (Builder{Site: r.Site, GitHub: r.Archives.GitHub}).Request(ctx, step); err != nil {
			return nil, err
		}
	}
	if len(done.Left) > 0 {
		step.Did("%s left", reconcile.Count(len(done.Left), "chart"))
	}
	if fetchErr != nil {
		step.Warnf("the repair stopped early, and keeps what it has done: %s", textfile.FirstLine(fetchErr.Error()))
	}
	if more := len(done.Left) - maxReported; more > 0 {
		rest := reconcile.Finding{Surface: "index", Subject: fmt.Sprint(more, " more"), State: reconcile.Waiting, Detail: "are not restored yet"}
		return append(done.Left[:maxReported], rest), nil
	}
	return done.Left, nil
}
