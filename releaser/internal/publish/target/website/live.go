package website

import (
	"context"
	"net/http"
	"regexp"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/target/downstream"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// Live reads the channel's served pages as a user would. Somebody else
// deploys them, so whatever is wrong there counts as waiting. It needs no forge.
func (s *Site) Live(ctx context.Context, web http.RoundTripper) ([]reconcile.Finding, error) {
	pages := s.Config.Website.LiveOn(s.Channel)
	if len(pages) == 0 {
		return nil, nil
	}
	channel, err := s.Releases(ctx)
	if err != nil || downstream.Head(channel).Tag == "" {
		return nil, err
	}
	var findings []reconcile.Finding
	for _, page := range pages {
		findings = append(findings, s.served(ctx, web, channel, page))
	}
	return findings, nil
}

func (s *Site) served(ctx context.Context, web http.RoundTripper, channel *feed.Channel, page config.Live) reconcile.Finding {
	finding := reconcile.Finding{Surface: "live", Subject: page.URL, State: reconcile.OK}
	data, err := httpx.Get(ctx, web, page.URL, MaxFileSize)
	if err == nil {
		_, err = textfile.ReplaceVersions(data, regexp.MustCompile(page.Pattern), func(old string) string {
			if want := s.next(channel, page.Value, old); want != old {
				finding.State, finding.Detail = reconcile.Waiting, "serves "+httpx.Excerpt(old)+", not yet "+want
			} else if finding.State == reconcile.OK {
				finding.Detail = "serves " + old
			}
			return old
		})
	}
	if err != nil {
		return finding.With(reconcile.Waiting, textfile.FirstLine(err.Error()))
	}
	return finding
}
