package release

import (
	"context"
	"errors"
	"slices"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/gate"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/results"
	"github.com/slipway/slipway/releaser/internal/publish/tag"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A Job is a share of a release's building or testing. It needs no key, and
// writes only on its own machine, unless the gate's cluster is an existing one.
type Job struct {
	// Name is one of the [Matrix]'s shards or suites. Empty is all of them.
	Name string
	// Out is the folder that receives the result.
	Out string
	// Rebuild has a tag built although it is sealed.
	Rebuild bool
}

// A Subject is the tag that a job is for.
type Subject struct {
	Tag    string `json:"tag"`
	Commit string `json:"commit"`
	// Sealed says that there is nothing left to build or test. Only a release verifies the seal.
	Sealed bool `json:"sealed"`
}

// A Matrix lists the jobs that a release can be spread over.
type Matrix struct {
	Subject
	Shards []build.Shard
	Suites []string
}

// A JobResult says what a job left.
type JobResult struct {
	Subject
	Out    string         `json:"out"`
	Parts  []string       `json:"parts"` // the subfolders of Out that it wrote
	Checks []record.Check `json:"checks,omitempty"`
}

// PlanJobs checks a tag, and lists its jobs.
func PlanJobs(ctx context.Context, w World, req Request) (*Matrix, error) {
	m := &Matrix{}
	var err error
	m.Subject, err = withJob(ctx, w, req, Job{}, func(r *run, c *candidate, _ *flow.Graph) error {
		m.Suites = gate.Jobs(r.cfg)
		m.Shards, err = build.Shards(r.cfg, Vars(r.cfg, c.tag.Tag, string(c.tag.Commit), r.Now()))
		return err
	})
	return m, err
}

// Build compiles the job's shard. With none it builds everything that ships,
// from the shards in the request's results if it has any.
func Build(ctx context.Context, w World, req Request, job Job) (*JobResult, error) {
	if job.Name != "" && len(req.Results) > 0 {
		return nil, fault.Invalid("a shard takes no results\nDrop --results to compile the shard, or --shard to join all of them.")
	}
	result, part := &JobResult{Out: job.Out, Parts: []string{}}, results.BuildName
	if job.Name != "" {
		part = results.ShardName(job.Name)
	}
	var err error
	result.Subject, err = withJob(ctx, w, req, job, func(r *run, c *candidate, g *flow.Graph) error {
		if r.isSealed() && !job.Rebuild {
			return nil
		}
		result.Parts = append(result.Parts, part)
		g.Do("build", func(ctx context.Context, t *flow.Task) error { return r.buildJob(ctx, t, c, job, part) })
		return nil
	})
	return result, err
}

// Gate runs the job's suite, or the whole gate, on the build in the request's results.
func Gate(ctx context.Context, w World, req Request, job Job) (*JobResult, error) {
	result := &JobResult{Out: job.Out, Parts: []string{}}
	var err error
	result.Subject, err = withJob(ctx, w, req, job, func(r *run, c *candidate, g *flow.Graph) error {
		if !r.isSealed() {
			g.Do("gate", func(ctx context.Context, t *flow.Task) error { return r.gateJob(ctx, t, c, job, result) })
		}
		return nil
	})
	return result, err
}

// withJob checks the tag, and then runs the steps that plan adds.
func withJob(ctx context.Context, w World, req Request, job Job, plan func(*run, *candidate, *flow.Graph) error) (Subject, error) {
	r, err := newRun(w, req)
	if err != nil {
		return Subject{}, err
	}
	defer r.close()
	first, rest := flow.New(r.Observe), flow.New(r.Observe)
	check := flow.Add(first, "check", func(ctx context.Context, t *flow.Task) (*candidate, error) {
		if err := r.outsideDist(append([]string{job.Out}, r.Results...)); err != nil {
			return nil, err
		}
		return retry.Value(ctx, r.policy(t), func() (*candidate, error) { return r.checkJob(ctx, t) })
	})
	if err := first.Run(ctx); err != nil {
		return Subject{}, err
	}
	subject := Subject{r.Tag, string(check.Value().tag.Commit), r.isSealed()}
	if err := plan(r, check.Value(), rest); err != nil {
		return subject, err
	}
	return subject, rest.Run(ctx)
}

func (r *run) isSealed() bool { return r.refs.ByName[record.RefPrefix+r.Tag].ID != "" }

// checkJob makes those checks of a release that need no key and no right to write.
func (r *run) checkJob(ctx context.Context, t *flow.Task) (*candidate, error) {
	if err := r.openTrust(ctx); err != nil {
		return nil, err
	}
	c := &candidate{}
	var err error
	if r.isSealed() {
		t.Did("%s is sealed already", r.Tag)
		if c.tag.Tag, err = r.scheme.Parse(r.Tag); err != nil {
			return nil, fault.Refused("%w", err)
		}
		if c.tag.Commit = r.refs.Tag(r.Tag).Peeled; c.tag.Commit == "" {
			return nil, fault.Refused("%s is sealed, but the tag was deleted\nPush it again as it was.", r.Tag)
		}
		err = r.openCommit(ctx, c.tag.Commit, r.Tag)
	} else if c.tag, err = r.checkTag(ctx); err == nil {
		t.Did("%s on channel %s", r.Tag, c.tag.Tag.Channel)
	}
	if err != nil {
		return nil, err
	}
	// The feed only chooses what to test against, and the release checks that choice.
	r.site.Unverified, r.site.Adopt = true, r.adoptAsReader
	return c, nil
}

func (r *run) checkTag(ctx context.Context) (tag.Checked, error) {
	policy, err := r.tagPolicy(ctx)
	if err != nil {
		return tag.Checked{}, err
	}
	checked, err := policy.Check(ctx, r.tagOrigin(), r.Tag, r.Now())
	if err != nil {
		return checked, err
	}
	return checked, r.checkNotes(ctx, checked.Tag, checked.Commit)
}

// adoptAsReader goes without the images' tags where the registry denies them, as
// it does to a reader for a repository that does not exist yet.
func (r *run) adoptAsReader(ctx context.Context, served []string) (*feed.Feed, error) {
	f, err := r.adopt(ctx, served)
	if !errors.Is(err, oci.ErrDenied) {
		return f, err
	}
	cfg := *r.cfg
	cfg.Images = nil
	return (&run{World: r.World, Request: r.Request, refs: r.refs, scheme: r.scheme, cfg: &cfg}).adopt(ctx, served)
}

func (r *run) buildJob(ctx context.Context, t *flow.Task, c *candidate, job Job, name string) (err error) {
	if c.source, err = r.export(ctx, c.tag.Tag, c.tag.Commit); err != nil {
		return err
	}
	req := r.buildRequest(t, c.source)
	if len(r.Results) > 0 {
		req.Shards, err = r.takeShards(c.source)
	}
	_, sourceErr := r.checkProject(ctx, t, c.source)
	if err := errors.Join(err, sourceErr); err != nil {
		return err
	}
	if err := ResetDist(r.Dist); err != nil {
		return err
	}
	part := results.Part{Name: name, Origin: r.resultsOrigin(c.source)}
	if job.Name != "" {
		if err := build.RunShard(ctx, req, job.Name); err != nil {
			return err
		}
		t.Did("shard %s", job.Name)
		return results.Write(job.Out, part, r.Dist, "binaries", "images")
	}
	// A reader cannot tell a private chart from none. The release can, and replaces no published version.
	published := req.Published
	req.Published = func(ctx context.Context, c chart.Chart) ([]byte, error) {
		archive, err := published(ctx, c)
		if errors.Is(err, oci.ErrDenied) {
			t.Warnf("taking chart %s %s as not published, since this job may not read its registry", c.Name, c.Version)
			return nil, nil
		}
		return archive, err
	}
	built, err := build.Run(ctx, req)
	if err != nil {
		return err
	}
	sayBuilt(t, built)
	part.Build = new(built.Summary())
	return results.Write(job.Out, part, r.Dist, shippedPaths(r.Dist, built)...)
}

func (r *run) gateJob(ctx context.Context, t *flow.Task, c *candidate, job Job, result *JobResult) (err error) {
	g, names := r.gateFor(t, job.Name), gate.Jobs(r.cfg)
	if err := g.Available(ctx, r.cfg); err != nil {
		return err
	}
	if job.Name != "" {
		names = []string{job.Name}
	}
	for _, name := range names {
		if err := results.Remove(job.Out, results.GateName(name)); err != nil {
			return err
		}
	}
	if c.source, err = r.export(ctx, c.tag.Tag, c.tag.Commit); err != nil {
		return err
	}
	built, err := r.takeBuild(c.source)
	if err != nil {
		return err
	}
	defer r.startCluster(ctx, c, job.Name)()
	if err := r.readHistory(ctx, t, c); err != nil {
		return err
	}
	if g.UsesSource(r.cfg) {
		if err := build.RunBeforeHooks(ctx, r.buildRequest(t, c.source)); err != nil {
			return err
		}
	}
	tested, err := r.runGate(ctx, t, g, c, built)
	if err != nil {
		return err
	}
	result.Checks = tested.Checks
	for _, name := range names {
		report := tested
		report.Checks = slices.DeleteFunc(slices.Clone(tested.Checks), func(c record.Check) bool { return gate.JobOf(r.cfg, c.Name) != name })
		part := results.Part{Name: results.GateName(name), Origin: r.resultsOrigin(c.source),
			Gate: &results.Gate{Tested: built.results[results.BuildName].Digest(), Previous: c.previous, Report: report}}
		if err := results.Write(job.Out, part, r.Dist); err != nil {
			return err
		}
		result.Parts = append(result.Parts, part.Name)
	}
	return nil
}

// readHistory finds the releases that an upgrade can start from. Without packages there is no upgrade.
func (r *run) readHistory(ctx context.Context, t *flow.Task, c *candidate) error {
	if len(r.cfg.Charts.Packages) == 0 {
		return nil
	}
	f, err := retry.Value(ctx, r.policy(t), func() (*feed.Feed, error) { return r.site.Feed(ctx) })
	if err != nil {
		return err
	}
	c.published = f.Channels[c.tag.Tag.Channel]
	previous, _ := c.published.Previous(c.tag.Tag.Version)
	c.previous = previous.Tag
	return nil
}
