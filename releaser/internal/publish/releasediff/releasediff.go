// Package releasediff compares two releases as their users meet them: downloads, images, signing and charts.
//
// Each release is first described in one form, whether Slipway published it, another tool did, or it
// is still a source tree. Describing compiles nothing, writes nothing and opens no private key.
// Records and signatures are read without being verified, since nothing here is installed or trusted.
package releasediff

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway/slipway/releaser/internal/diff"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/version"
)

// A Source is a release that is not published yet.
type Source struct {
	Dir string
	// File is the path of Config in the repository.
	File   string
	Config *config.Config
	Vars   config.Vars
	// Key is the public key that will sign it. It is nil if that is not known, or if signing is keyless.
	Key crypto.PublicKey
	// SkipKey leaves out whether the key has changed, for a run that cannot know it.
	SkipKey bool
	// Built, if set, is its build. That also tells what hooks and Dockerfiles have made.
	Built *build.Result
}

// ErrOutage matches the error for something that another run may be able to read.
var ErrOutage = errors.New("a service is down")

type outage struct{ error }

func (o outage) Is(target error) bool { return target == ErrOutage }
func (o outage) Unwrap() error        { return o.error }

// A Request names the two releases.
type Request struct {
	From, To version.Tag
	// ChartsFrom, if set, is a chart release after From. Its charts are compared in place of From's.
	ChartsFrom version.Tag
	// Source is the content of To, if that is not published.
	Source *Source
	// Keys are public keys that may have signed a published release.
	Keys []crypto.PublicKey
}

// Compare returns what changes for users from one release to the other. What cannot be read is in the
// report as not compared. If reading it again may succeed, there is an [ErrOutage] as well as the report.
// Findings that the project's diff.accept lists are marked.
func Compare(ctx context.Context, p *project.Project, req Request) (diff.Report, error) {
	c := &comparison{reader: &reader{project: p}, keys: req.Keys}
	c.isToSource = req.Source != nil
	// A chart release has no downloads or manifests, and its images are another release's.
	c.chartsAlone = p.Scheme.IsChart(req.From.Name) || p.Scheme.IsChart(req.To.Name)
	from, err := c.loadRecord(ctx, req.From)
	if err != nil {
		return diff.Report{}, err
	}
	if req.Source != nil {
		if from != nil && req.ChartsFrom.Name == "" {
			c.unchanged = c.unchangedCharts(ctx, from, req.To, *req.Source)
		}
		c.to, err = c.describeSource(ctx, req.To, *req.Source)
	} else {
		var to *record.Record
		if to, err = c.loadRecord(ctx, req.To); err == nil {
			c.to, err = c.describePublished(ctx, req.To, to, hintsOf(p.Trusted))
		}
	}
	if err != nil {
		return diff.Report{}, err
	}
	if c.from, err = c.describePublished(ctx, req.From, from, c.to.hints(p.Trusted)); err != nil {
		return diff.Report{}, err
	}
	if !c.chartsAlone {
		c.from.byTag = req.From.Channel != req.To.Channel
		c.to.byTag = c.from.byTag
		c.from.respell(c.to)
		c.compareDownloads()
		c.compareImages()
		c.compareSigning()
		c.compareManifests(ctx)
	}
	if err := c.startChartsAt(ctx, req.ChartsFrom); err != nil {
		return diff.Report{}, err
	}
	c.compareCharts(ctx)
	return accept(c.report.Sorted(), p.Trusted.Diff, req.From.Name), cmp.Or(ctx.Err(), c.passing)
}

type comparison struct {
	*reader
	from, to *release
	keys     []crypto.PublicKey
}

// A reader describes releases, and notes what it could not read.
type reader struct {
	project *project.Project
	report  diff.Report
	// passing is the first failure that another run may not meet.
	passing error
	// isToSource says that the later release is not published, so that image sizes are not compared.
	isToSource bool
	// chartsAlone says that nothing else is compared, so nothing else is read or reported as unread.
	chartsAlone bool
	// unchanged holds, by package, the charts that are the same in both releases. They are not read.
	unchanged map[string]record.Chart
}

// read tries work again after a passing failure. If it still fails, subject is not compared.
func (r *reader) read(ctx context.Context, subject string, work func() error) (ok bool) {
	policy := r.project.Retry
	if r.passing != nil {
		policy.Tries = 1 // the run has failed already
	}
	var last error
	err := policy.Do(ctx, func() error {
		last = work()
		return last
	})
	if err != nil {
		r.report.Skip(subject, "%v", err)
	}
	if retry.IsTransient(last) && r.passing == nil {
		r.passing = outage{fmt.Errorf("reading %s: %w", subject, err)}
	}
	return err == nil
}

// A release is what users meet of one.
type release struct {
	tag    version.Tag
	commit string
	// source is set if the release is not published yet.
	source *Source
	// isRecorded says that Slipway's record or configuration lists all that the release has.
	// Of another tool's release, only what was looked for is known.
	isRecorded bool
	// byTag says that names are compared without the whole tag, since the other release's has another grammar.
	byTag bool
	// cfg and vars are its configuration and what the templates saw. Cfg is nil if they are not known.
	cfg  *config.Config
	vars config.Vars
	// respelled holds, for a name that a template made, what that template makes in the later release, with placeholders.
	respelled map[string]string

	// assets is nil if they could not be listed.
	assets []asset
	images []imageInfo
	charts []chartInfo
	signer signer
	// signatureRepository holds the signatures of its images and charts, if they are not beside them.
	signatureRepository string
}

// at returns the place of a key in the configuration, if the release is not published yet.
func (r *release) at(key string) diff.Position {
	if r.source == nil {
		return diff.Position{}
	}
	return diff.Position{File: r.source.File, Line: r.source.Config.Line(key)}
}

// hints say where another tool's release may have put its images and charts.
type hints struct {
	repositories []string
	charts       []string
}

func hintsOf(cfg *config.Config) (h hints) {
	for _, image := range cfg.Images {
		h.repositories = append(h.repositories, image.Repositories...)
	}
	return h
}

func (r *release) hints(cfg *config.Config) hints {
	h := hintsOf(cfg)
	for _, image := range r.images {
		h.repositories = append(h.repositories, image.repository)
	}
	for _, chart := range r.charts {
		h.charts = append(h.charts, chart.name)
	}
	return h
}

// missing returns the items of all that some lacks.
func missing[T comparable](all, some []T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return slices.Contains(some, item) })
}
