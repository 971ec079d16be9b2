package prepare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/diff"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/releasediff"
)

// Changes is a candidate's comparison with an earlier release.
type Changes struct {
	diff.Comparison
	// Refusal is what a release would meet. It is set only in the dry run of a tag that does not exist yet.
	Refusal *releasediff.Refusal
}

// Changes returns the comparison, or nil if none was made.
func (c *Candidate) Changes() *Changes { return c.changes }

// unreadableID is the id under diff.accept that lets a release go on while the earlier one cannot be read.
const unreadableID = "unreadable"

// comparesBuild reports whether the comparison waits for the build. Hooks, Dockerfiles and prebuilt
// images hide from the source what will ship, and with results the build is at hand anyway.
func (r revision) comparesBuild() bool {
	if r.Request.Platform != "" {
		return false // the build would seem to have lost the other platforms
	}
	return len(r.Request.Results)+len(r.cfg.Hooks.Before)+len(r.cfg.Hooks.After) > 0 ||
		slices.ContainsFunc(r.cfg.Images, func(i config.Image) bool { return i.Dockerfile != "" || i.Prebuilt != nil })
}

// checkChanges refuses breaking changes that nothing announces or accepts, and marks the release if it has announced ones.
// It follows readHistory, the export and the reading of the marks. Built is nil before the build.
func (c *Candidate) checkChanges(ctx context.Context, step *reconcile.Step, built *build.Result, withKey bool) error {
	req, found := releasediff.Start(c.Project, c.published, c.tag)
	if !found {
		return nil
	}
	p, from := c.Project, req.From
	source := &releasediff.Source{Dir: c.source.dir, File: p.ConfigFile, Config: c.cfg, Vars: c.source.vars, Built: built, SkipKey: !withKey}
	if withKey && c.cfg.Sign.Keyless == nil {
		key, err := p.Key(p.Trusted.Sign.Key)
		if err != nil {
			return err
		}
		source.Key = key.Public()
	}
	req.Source = source
	report, err := c.compareWith(ctx, step, req)
	_, isWaived := p.Trusted.Diff.Accepted(from.Name, unreadableID)
	switch isOutage := errors.Is(err, releasediff.ErrOutage); {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, errSealed):
		return nil
	case isOutage && !isWaived && !c.Request.DryRun:
		return fmt.Errorf("comparing with %s: %w\nRun this again. If that service is gone for good, add {since: %[1]q, ids: [%[3]s]} to diff.accept on the default branch.",
			from.Name, err, unreadableID)
	case err != nil && report.Findings == nil:
		report.Skip(from.Name, "%v", err)
	}
	c.changes = &Changes{Comparison: diff.Comparison{From: from.Name, To: c.tag.Name, Report: report}}
	sayChanges(step, c.changes.Comparison)
	if marks := &c.releaseMarks; len(report.Unaccepted()) == 0 || marks.Breaking || marks.Irreversible {
		return nil
	}
	if releasediff.Announces(p.Scheme, from, c.tag) {
		c.releaseMarks.Breaking = true // clusters wait for approval by the mark, and a minor below 1.0 looks harmless to them
		return nil
	}
	refusal := releasediff.Refuse(c.changes.Comparison, from, p.Scheme, p.Trusted)
	if !c.Request.Untagged {
		return refusal
	}
	c.changes.To, c.changes.Refusal = "the work tree", refusal
	return nil
}

// errSealed says that a dry run's tag has a real seal, so that the real run would compare nothing.
var errSealed = errors.New("the tag is sealed")

// compareWith reads the earlier release from the real services even in a dry run, whose own are empty.
func (c *Candidate) compareWith(ctx context.Context, step *reconcile.Step, req releasediff.Request) (diff.Report, error) {
	from := req.From
	defer reconcile.Span(ctx, "changes since "+from.Name)()
	p := c.Project
	if c.Request.Offline {
		return diff.Report{}, errors.New("--offline is set")
	}
	if p.InputGitHub.API != nil {
		clients, place := p.Clients, p.Source
		clients.GitHub, place.Config = p.InputGitHub, p.Trusted
		clients.Retry.Tries = min(clients.Retry.Tries, 2) // a dry run may well have no network
		quiet := reconcile.NewRunner(func(reconcile.Event) {}, clients.Retry)
		var err error
		p, err = reconcile.Value(ctx, quiet, "open", func(ctx context.Context, step *reconcile.Step) (*project.Project, error) {
			return project.Open(ctx, step, clients, place, "")
		})
		if err != nil {
			return diff.Report{}, reconcile.Cause(err)
		}
		defer p.Close()
		if p.IsSealed(c.tag.Name) && !c.Request.Untagged {
			return diff.Report{}, errSealed
		}
	}
	step.Log("comparing with " + from.Name)
	return releasediff.Compare(ctx, p, req)
}

func sayChanges(step *reconcile.Step, c diff.Comparison) {
	if len(c.NotCompared) > 0 {
		step.Warnf("%s", NotCompared(c))
	}
	step.Log(c.Summary())
}

// NotCompared returns the warning for a comparison that has gaps.
func NotCompared(c diff.Comparison) string {
	const most = 10
	lines := []string{"not compared with " + c.From + ", so a breaking change there would not be noticed:"}
	for _, gap := range c.NotCompared[:min(len(c.NotCompared), most)] {
		lines = append(lines, "- "+gap.Subject+": "+gap.Reason)
	}
	if more := len(c.NotCompared) - most; more > 0 {
		lines = append(lines, fmt.Sprintf("- %d more", more))
	}
	return strings.Join(lines, "\n")
}
