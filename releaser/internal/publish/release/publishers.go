package release

import (
	"cmp"
	"context"
	"slices"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/prepare"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/target/publisher"
)

// RunPublishers runs the named publishers, or all, on a release that is public. If it
// is withdrawn, they take it out again. It signs nothing, so public keys are enough.
func RunPublishers(ctx context.Context, clients project.Clients, req Request, names ...string) (*Result, error) {
	var w *prepare.Workspace
	defer func() { w.Close() }()
	steps := reconcile.NewRunner(req.Observe, clients.Retry)
	sealed, err := reconcile.Value(ctx, steps, "record", func(ctx context.Context, step *reconcile.Step) (_ *sealedRelease, err error) {
		if w, err = prepare.Open(ctx, step, clients, req.Request); err != nil {
			return nil, err
		}
		if err := checkPublisherNames(w.Project, names); err != nil {
			return nil, err
		}
		sealed, err := openSealed(ctx, step, w)
		if err == nil && sealed.state == Sealed {
			return nil, fault.Refused("%s is not public yet\n`slipway release %[1]s` ships it.", req.Tag)
		}
		step.Did("%s is verified", req.Tag)
		return sealed, err
	})
	if err != nil {
		return nil, err
	}
	result := &Result{Tag: req.Tag, State: sealed.state, Record: sealed.in.Seal.Record, URL: record.ReleaseURL(w.Project.SourceURL(), req.Tag)}
	publishers := publishersTarget(w.Project, req)
	publishers.Only = names
	if finish := publishers.Plan(sealed.in).Finish; finish != nil {
		result.Findings, err = reconcile.Value(ctx, steps, publishers.Name(), finish)
	}
	result.Changed = steps.Changed()
	return result, err
}

func checkPublisherNames(p *project.Project, names []string) error {
	var known []string
	for _, listed := range p.Trusted.Publishers {
		known = append(known, listed.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fault.Invalid("%s lists no publisher %q\n%s", p.Refs.DefaultBranch, name, config.Suggest(name, known))
		}
	}
	return nil
}

func publishersTarget(p *project.Project, req Request) *publisher.Target {
	return &publisher.Target{
		// A run that takes results is the job that holds the key, where none of the project's code runs.
		Config: p.Trusted, Skip: req.SkipPublishers || req.UntilSeal || len(req.Results) > 0,
		Export: p.ExportDefaultBranch, Feed: p.Site.Feed, API: p.GitHub.API, Repository: p.Repository,
		Env: p.Env, Secret: p.Secret, Temp: p.Temp, Output: req.Output,
		Vars: func(ctx context.Context, rec *record.Record) (config.Vars, error) {
			if err := p.Scratch.Fetch(ctx, p.Origin(), git.ID(rec.Commit)); err != nil {
				return config.Vars{}, err
			}
			when, err := p.Scratch.CommitTime(ctx, git.ID(rec.Commit))
			vars := project.Vars(p.Trusted, rec.ParsedTag(), rec.Commit, when)
			vars.ChartVersion = cmp.Or(rec.ChartVersion, vars.ChartVersion)
			return vars, err
		},
	}
}
