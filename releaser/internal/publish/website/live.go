package website

import (
	"context"
	"net/http"
	"regexp"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
)

// Live looks at the channel's served pages as a user would. Somebody else
// deploys them, so whatever is wrong there counts as waiting. It needs no forge.
func (s *Site) Live(ctx context.Context, web http.RoundTripper) ([]flow.Finding, error) {
	pages := s.Config.Website.LiveOn(s.Channel)
	if len(pages) == 0 {
		return nil, nil
	}
	channel, err := s.Releases(ctx)
	if err != nil || headOf(channel).Tag == "" {
		return nil, err
	}
	var findings []flow.Finding
	for _, page := range pages {
		findings = append(findings, s.served(ctx, web, channel, page))
	}
	return findings, nil
}

func (s *Site) served(ctx context.Context, web http.RoundTripper, channel *feed.Channel, page config.Live) flow.Finding {
	finding := flow.Finding{Surface: "live", Subject: page.URL, State: flow.OK}
	data, err := httpx.Get(ctx, web, page.URL, MaxFileSize)
	if err == nil {
		_, err = replace(data, regexp.MustCompile(page.Pattern), func(old string) string {
			if want := s.next(channel, page.Value, old); want != old {
				finding.State, finding.Detail = flow.Waiting, "serves "+httpx.Excerpt(old)+", not yet "+want
			} else if finding.State == flow.OK {
				finding.Detail = "serves " + old
			}
			return old
		})
	}
	if err != nil {
		finding.State = flow.Waiting
		finding.Detail, _, _ = strings.Cut(err.Error(), "\n")
	}
	return finding
}
