package feedadmin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/publish/target/pagesbranch"
)

// Renew signs the feed again, unless today's key did so within the last hundredth
// of its validity. It then repairs the Helm index as far as it can, and reads the
// served feed. It fails if that is in danger of expiring, or its own schedule of being stopped,
// or if the index's bucket refuses it.
//
// With lostKey it does without the key that readers trust, who must then be given the new one.
func Renew(ctx context.Context, clients project.Clients, req Request, lostKey bool) (*Result, error) {
	sign := editing("Renew the feed", func(p *project.Project, f *feed.Feed) (bool, error) {
		key, err := p.Key(p.Trusted.Feed.Keys[0])
		if err != nil {
			return false, err
		}
		if lostKey {
			forgetLostKey(p, f)
		}
		validFor := time.Duration(p.Trusted.Feed.ValidFor)
		age := p.Now().Add(validFor).Sub(f.Expires).Abs()
		return age > validFor/100 || len(f.Keys()) == 0 || !envelope.SameKey(f.Keys()[0], key.Public()), nil
	})
	// The schedule comes first, since it must outlast renewals that fail. Its own failure stops nothing.
	var scheduleErr, indexErr error
	first := func(ctx context.Context, step *reconcile.Step, p *project.Project) error {
		if req.Workflow != "" && !p.Trusted.Pages.None {
			scheduleErr = keepScheduled(ctx, step, p, req.Workflow)
		}
		return sign.first(ctx, step, p)
	}
	then := func(ctx context.Context, steps *reconcile.Runner, p *project.Project) (findings []reconcile.Finding, err error) {
		if p.Trusted.Charts.Index != nil {
			repair := release.RepairTarget(p)
			repair.Denied = func(err error) {
				indexErr = fmt.Errorf("the feed is renewed, but the Helm index is not checked: %w", err)
			}
			findings, err = reconcile.Value(ctx, steps, repair.Name(), repair.Run)
		}
		if err != nil || req.SkipSite {
			return findings, err
		}
		site := pagesbranch.SiteCheck{Builder: pagesbranch.Builder{Site: p.Site, GitHub: p.GitHub.API}, Served: p.Served, Now: p.Now}
		served, err := reconcile.Value(ctx, steps, "site", site.Run)
		return append(findings, served...), err
	}
	result, err := command{first, then}.run(ctx, clients, req)
	return result, errors.Join(err, scheduleErr, indexErr)
}

// forgetLostKey keeps the feed's content and drops its signers, if none of today's keys can hand over from them.
func forgetLostKey(p *project.Project, f *feed.Feed) {
	trial := *f
	if _, err := p.SignFeed(&trial); errors.Is(err, feed.ErrKeyChange) {
		fresh := feed.New(f.Project, f.DefaultChannel)
		fresh.Sequence, fresh.Channels = f.Sequence, f.Channels
		*f = *fresh
	}
}
