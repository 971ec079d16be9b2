package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// Verify compares every surface of a release with its record, and writes
// nothing. If they disagree it returns the result as well as an error.
func Verify(ctx context.Context, w World, req Request) (*Result, error) {
	r, err := newRun(w, req)
	if err != nil {
		return nil, err
	}
	defer r.close()
	g := flow.New(req.Observe)
	result := flow.Add(g, "verify", func(ctx context.Context, t *flow.Task) (*Result, error) {
		s, err := retry.Value(ctx, r.policy(t), func() (*shipment, error) {
			if err := r.openTrust(ctx); err != nil {
				return nil, err
			}
			if err := errors.Join(r.openKeys(ctx), r.openIdentities(ctx)); err != nil {
				return nil, err
			}
			return r.openSealed(ctx)
		})
		if err != nil {
			return nil, err
		}
		result := &Result{Tag: req.Tag, State: Sealed, Record: s.Record}
		result.Findings, err = s.survey(ctx, t)
		if slices.Contains(result.Findings, flow.Presence("feed", req.Tag, true)) {
			result.State, result.URL = Released, r.releaseURL(req.Tag)
		}
		if isWithdrawn(result.Findings) {
			result.State = Withdrawn
		} else if err == nil {
			var markers []flow.Finding
			markers, err = flow.Survey(ctx, s.policy(t), s.announcements()...)
			result.Findings = append(result.Findings, markers...)
		}
		return result, err
	})
	if err := g.Run(ctx); err != nil {
		return nil, err
	}
	return result.Value(), judge(req.Tag, result.Value().State, result.Value().Findings)
}

func isWithdrawn(findings []flow.Finding) bool {
	return slices.ContainsFunc(findings, func(f flow.Finding) bool { return f.Surface == noticeSurface })
}

// survey makes the looks of every step that comes before the read-back.
func (s *shipment) survey(ctx context.Context, t *flow.Task) ([]flow.Finding, error) {
	findings, err := flow.Survey(ctx, s.policy(t), slices.Concat(
		[]flow.Look{s.gitTag, s.githubRelease(t, true)},
		s.versionTags(), s.stagedManifests(t), s.pulls(record.Location.ByTag),
		[]flow.Look{s.site.Look(s.pagesUpdate(t)), s.servedFeed, s.notice(s.Channel, s.Record.Tag), s.line.pointers, s.line.websiteState, s.line.livePages},
	)...)
	t.Did("%s compared with the record", count(len(findings), "thing"))
	return append([]flow.Finding{flow.Presence("record", record.RefPrefix+s.Record.Tag, true)}, findings...), err
}

// readBack is [Verify] as a step of a release.
func (s *shipment) readBack(ctx context.Context, t *flow.Task) ([]flow.Finding, error) {
	findings, err := s.line.steady(ctx, t, func() ([]flow.Finding, error) { return s.survey(ctx, t) })
	if err != nil {
		return nil, err
	}
	return findings, judge(s.Record.Tag, Released, findings)
}

func judge(tag string, state State, findings []flow.Finding) error {
	problems := []error{flow.Conflicts(findings)}
	var lacking []string
	for _, f := range findings {
		if f.NeedsWrite() {
			lacking = append(lacking, fmt.Sprintf("%s %s is %s", f.Surface, f.Subject, f.State))
		}
	}
	if more := len(lacking) - 3; more > 0 {
		lacking = append(lacking[:3], fmt.Sprintf("%d more", more))
	}
	if len(lacking) > 0 {
		command := "release " + tag
		if state == Withdrawn {
			command = "feed withdraw " + tag + " --reason ..."
		}
		problems = append(problems, fmt.Errorf("%s is not complete: %s\n`slipway %s` finishes it.", tag, strings.Join(lacking, "; "), command))
	}
	return errors.Join(problems...)
}
