// Package publisher is the target for a project's own publishers: commands that
// take a public release to a place that Slipway does not know.
//
// A publisher's check is its read, and its run or withdraw its write. Slipway stores
// nothing about either, so the check alone decides what is left to do.
package publisher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/version"
)

// Surface is that of the publishers' findings.
const Surface = "publisher"

// A Target runs the default branch's publishers.
type Target struct {
	Config *config.Config
	// Only, if set, names those that run.
	Only []string
	// Skip starts no command, and needs no secret.
	Skip bool

	// Export writes the default branch into an empty folder.
	Export func(ctx context.Context, dir string) error
	Feed   func(context.Context) (*feed.Feed, error)
	// Vars returns what the templates see of a release, without its images.
	Vars       func(context.Context, *record.Record) (config.Vars, error)
	API        *github.Client
	Repository string

	// Env is the machine's. A publisher gets a few variables of it.
	Env    []string
	Secret func(name string) string
	Temp   string
	Output io.Writer
}

// Name implements [target.Target].
func (*Target) Name() string { return "publishers" }

func (t *Target) publishers(tagged version.Tag) []config.Publisher {
	return slices.DeleteFunc(t.Config.PublishersOf(tagged), func(p config.Publisher) bool {
		return len(t.Only) > 0 && !slices.Contains(t.Only, p.Name)
	})
}

// Plan runs each publisher, whatever becomes of the others. The feed says whether they publish or withdraw.
func (t *Target) Plan(in target.Input) target.Plan {
	publishers := t.publishers(in.Tag)
	if len(publishers) == 0 || in.Seal == nil {
		return target.Plan{}
	}
	plan := target.Plan{Finish: func(ctx context.Context, step *reconcile.Step) ([]reconcile.Finding, error) {
		var findings []reconcile.Finding
		var problems []error
		for _, p := range publishers {
			finding, err := t.visit(ctx, step, p, in, true)
			findings, problems = append(findings, finding), append(problems, err)
		}
		return findings, errors.Join(problems...)
	}}
	for _, p := range publishers {
		plan.Finished = append(plan.Finished, func(ctx context.Context, step *reconcile.Step) (reconcile.Plan, error) {
			finding, err := t.visit(ctx, step, p, in, false)
			return reconcile.Planned(finding, nil), err
		})
	}
	return plan
}

// visit returns a publisher's state. With apply, it first does what is left.
func (t *Target) visit(ctx context.Context, step *reconcile.Step, p config.Publisher, in target.Input, apply bool) (reconcile.Finding, error) {
	finding, tag := reconcile.Presence(Surface, p.Name, false), in.Tag.Name
	f, err := retry.Value(ctx, step.Retry(), func() (*feed.Feed, error) { return t.Feed(ctx) })
	if err != nil {
		return finding, err
	}
	j := &job{Target: t, publisher: p, in: in, step: step, standing: standingOf(f, in.Tag)}
	switch {
	case !j.public && !apply:
		return finding.With(reconcile.Waiting, "runs once "+tag+" is public"), nil
	case j.withdrawal != nil && len(p.Withdraw) == 0:
		finding = finding.With(reconcile.Waiting, "has no withdraw command, so take "+tag+" out there by hand")
	case t.Skip && !apply:
		return finding.With(reconcile.Waiting, "not checked; `slipway verify "+tag+" --publishers` runs its check"), nil
	case t.Skip:
		finding = finding.With(reconcile.Waiting, "not run here; its own job does that, or `slipway publishers "+tag+" "+p.Name+"`")
	default:
		if finding, err = j.do(ctx, apply); err != nil {
			return finding, fmt.Errorf("publisher %s: %w", p.Name, err)
		}
		return finding, nil
	}
	if apply {
		step.Did("%s not run", p.Name)
	}
	return finding, nil
}

// A standing is what the feed says of a release.
type standing struct {
	public     bool
	withdrawal *feed.Withdrawal
	// head is the channel's highest final release that is not withdrawn. Chart releases count only for a chart release.
	head string
}

func standingOf(f *feed.Feed, tagged version.Tag) standing {
	channel := f.Channels[tagged.Channel]
	head, _ := channel.Newest(func(v version.Version) bool {
		return !config.IsPrerelease(v) && (tagged.Version.IsChart() || !v.IsChart())
	})
	s := standing{public: f.Sequence > 0 && channel.Has(tagged.Name), head: head.Tag}
	if listed := channel.Find(tagged.Name); listed != nil {
		s.withdrawal = listed.Withdrawn
	}
	return s
}
