package prepare

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/dist"
	"github.com/slipway/slipway/releaser/internal/publish/gate"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/releasediff"
	"github.com/slipway/slipway/releaser/internal/publish/tag"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/version"
)

// A Candidate is a tag that passed the check, and has no seal yet.
type Candidate struct {
	revision
	checked      tag.Checked
	source       source
	releaseNotes string
	releaseMarks record.Marks
	previous     string
	// before is the release that clusters upgrade from. Unlike previous, it may be a chart release.
	before string
	// published is the tag's channel in the feed. It is nil before the channel's first release.
	published *feed.Channel
	// changes is nil until the comparison with an earlier release is made.
	changes *Changes
	// early is the gate's cluster, if that is starting already.
	early *gate.Early
}

// Tag returns the candidate's tag.
func (c *Candidate) Tag() version.Tag { return c.tag }

// Check finds every problem that can be found before a build, and writes nothing.
func (w *Workspace) Check(ctx context.Context, step *reconcile.Step, targets target.List) (*Candidate, error) {
	c, err := retry.Value(ctx, step.Retry(), func() (*Candidate, error) {
		c, err := w.check(ctx, step, targets)
		_, keysErr := w.Project.Trust()
		return c, distinct(errors.Join(keysErr, err))
	})
	if err != nil {
		return nil, err
	}
	step.Did("%s on channel %s", c.tag.Name, c.tag.Channel)
	if c.checked.Signer.Fingerprint != "" {
		step.Did("signed by %s", c.checked.Signer)
	}
	return c, nil
}

func (w *Workspace) check(ctx context.Context, step *reconcile.Step, targets target.List) (*Candidate, error) {
	p := w.Project
	policy, err := p.TagPolicy(ctx)
	if err != nil {
		return nil, err
	}
	checked, tagErr := policy.Check(ctx, p.TagOrigin(), w.Request.Tag, p.Now())
	if checked.Commit == "" || checked.Tag.Channel == "" {
		return nil, tagErr
	}
	c := &Candidate{checked: checked}
	if c.revision, err = w.openRevision(ctx, checked.Tag, checked.Commit); err != nil {
		return nil, errors.Join(tagErr, err)
	}
	if err := c.resolve(ctx, step); err != nil {
		return nil, errors.Join(tagErr, err)
	}
	readSource := sync.OnceValues(func() ([]string, error) { return c.checkSource(ctx, step) })
	readHistory := sync.OnceValue(func() error { return c.readHistory(ctx) })
	readMarks := sync.OnceValue(func() (err error) { c.releaseMarks, err = w.marks(ctx, checked); return err })
	subject := target.Candidate{Tag: c.tag, Settings: record.SettingsOf(c.cfg), Repositories: func() []string {
		repositories, _ := readSource() // its problems are reported below
		return repositories
	}}
	return c, errors.Join(tagErr, target.CheckAll(
		func() error { _, err := readSource(); return err },
		func() error { return c.checkHistory(ctx, readHistory()) },
		func() error { return c.checkGate(ctx) },
		func() error { return c.checkUnlisted(ctx) },
		readMarks,
		func() error {
			// Each of these reports its own problems. A tag that may not be released is not worth the downloads.
			_, sourceErr := readSource()
			if canCompare := errors.Join(tagErr, sourceErr, readHistory(), readMarks()) == nil; canCompare && !c.comparesBuild() {
				return c.checkChanges(ctx, step, nil, !w.Request.DryRun)
			}
			return nil
		},
		func() error { return targets.Check(ctx, step, subject) },
		func() error { return c.checkSigner(ctx) },
		c.checkChartKey,
		func() error { return dist.Check(w.Request.Dist) },
	))
}

// checkSource exports the commit, and returns the repositories that its images and charts go to.
func (c *Candidate) checkSource(ctx context.Context, step *reconcile.Step) (repositories []string, err error) {
	if c.source, err = c.export(ctx, step); err != nil {
		return nil, err
	}
	charts, err := c.checkProject(ctx, step, c.source)
	for _, image := range c.cfg.Images {
		if !image.Reused {
			repositories = append(repositories, image.Repositories...)
		}
	}
	for _, prefix := range c.cfg.Charts.OCI {
		for _, identity := range charts {
			repositories = append(repositories, prefix+"/"+identity.Name)
		}
	}
	return repositories, err
}

func (c *Candidate) checkHistory(ctx context.Context, feedErr error) (err error) {
	if feedErr == nil {
		feedErr = errors.Join(c.checkUpgrades(), c.checkPlatform())
	}
	c.releaseNotes, err = c.notes(ctx, c.previous)
	return errors.Join(feedErr, err)
}

// readHistory finds the releases that notes and upgrades start from.
func (c *Candidate) readHistory(ctx context.Context) error {
	f, err := c.site.Feed(ctx)
	if err != nil {
		return err
	}
	c.published = f.Channels[c.tag.Channel]
	previous, _ := c.published.Previous(c.tag.Version)
	before, _ := c.published.Before(c.tag.Version)
	c.previous, c.before = previous.Tag, before.Tag
	if c.tag.Version.IsChart() { // its notes start where Helm's users are
		baseline, _ := releasediff.Start(c.Project, c.published, c.tag)
		c.previous = cmp.Or(baseline.From.Name, c.before)
	}
	return nil
}

// distinct returns joined errors with each problem once. A missing key or a bad feed fails several checks.
func distinct(err error) error {
	var problems []error
	var add func(error)
	add = func(err error) {
		joined, ok := err.(interface{ Unwrap() []error }) // only the outermost layer can be taken apart
		switch {
		case ok && errors.Join(joined.Unwrap()...).Error() == err.Error():
			for _, inner := range joined.Unwrap() {
				add(inner)
			}
		case err != nil && !slices.ContainsFunc(problems, func(seen error) bool { return seen.Error() == err.Error() }):
			problems = append(problems, err)
		}
	}
	add(err)
	return errors.Join(problems...)
}
