package release

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/website"
)

func (r *run) hasWebsite(channel string) bool {
	return r.cfg.Website != nil && r.Website.API != nil && slices.ContainsFunc(r.cfg.Website.Edits, func(e config.Edit) bool { return e.Channel == channel })
}

func (r *run) website(channel string) *website.Site {
	return &website.Site{Config: r.trusted, Scheme: r.scheme, Channel: channel, Scratch: r.scratch,
		Remote: r.Website.Remote(r.cfg.Website.GitHub), GitHub: r.Website.API, Now: r.Now}
}

func (s *line) websiteVersion(ctx context.Context) (flow.Plan, error) {
	if !s.hasWebsite(s.channel) {
		return flow.Plan{}, nil
	}
	f, err := s.site.Feed(ctx)
	if err != nil {
		return flow.Plan{}, err
	}
	return s.website(s.channel).Plan(ctx, f.Channels[s.channel])
}

// websiteState is for reading alone: an edit that no longer applies must not hide the other surfaces.
func (s *line) websiteState(ctx context.Context) (flow.Plan, error) {
	plan, err := s.websiteVersion(ctx)
	if errors.Is(err, fault.ErrInvalid) {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return flow.Planned(flow.Finding{Surface: "website", Subject: s.cfg.Website.GitHub, State: flow.Waiting, Detail: cause}, nil), nil
	}
	return plan, err
}

func (s *line) updateWebsite(ctx context.Context, t *flow.Task) error {
	outcome, err := s.settle(ctx, t, s.websiteVersion)
	for _, finding := range outcome {
		switch finding.State {
		case flow.Missing:
			t.Did("opened a pull request in %s", finding.Subject)
		case flow.Stale:
			t.Did("closed %s", finding.Subject)
		default:
			t.Did("%s", finding.Detail)
		}
	}
	return err
}
