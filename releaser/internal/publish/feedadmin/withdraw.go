package feedadmin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/prepare"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/publish/target/publisher"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/textfile"
	"github.com/slipway/slipway/releaser/version"
)

// Withdraw takes the request's tag out of use. The feed and the index change
// first, since clusters read those; then the GitHub release says why, and the
// pointers and the website fall back. Its files, images and version tags stay.
// The chart releases that name its images are withdrawn with it.
// The project's own publishers come last, so that their failure holds nothing else back.
func Withdraw(ctx context.Context, clients project.Clients, req Request, why feed.Withdrawal) (*Result, error) {
	var left remainder
	result, err := withdraw(ctx, clients, req, why, &left)
	if err != nil {
		return nil, errors.Join(append(left.problems, err)...)
	}
	problems := left.problems
	for _, tag := range left.published {
		followed, err := release.RunPublishers(ctx, clients, release.Request{
			Request:        prepare.Request{Source: req.Source, Tag: tag, Observe: req.Observe, Output: req.Output},
			SkipPublishers: req.SkipPublishers,
		})
		if err != nil {
			problems = append(problems, fmt.Errorf("%s is withdrawn, but not by all of its publishers: %w", tag, err))
			continue
		}
		result.Changed, result.Findings = result.Changed || followed.Changed, append(result.Findings, followed.Findings...)
	}
	return result, errors.Join(problems...)
}

// A remainder is what withdrawals have left for the end.
type remainder struct {
	// published holds the withdrawn tags that publishers may have taken somewhere.
	published []string
	// problems are with the Helm index. They fail the command, and hold nothing else back.
	problems []error
}

func withdraw(ctx context.Context, clients project.Clients, req Request, why feed.Withdrawal, left *remainder) (*Result, error) {
	var indexErr error
	var tagged version.Tag
	var seal *record.Seal
	first := func(ctx context.Context, step *reconcile.Step, p *project.Project) error {
		f, err := readFeed(ctx, step.Retry(), p)
		if err == nil {
			err = checkExists(p, f)
		}
		if err == nil {
			tagged, err = locate(p, f, req.Tag)
		}
		if err == nil {
			seal, err = loadSeal(ctx, step, p, req.Tag)
		}
		if err != nil {
			return err
		}
		// A release that the feed does not describe needs an entry to carry the mark.
		site, entry := p.Site, feed.Release{ID: feed.ID{Tag: tagged.Name, Version: tagged.Version}, Time: p.Now().UTC().Truncate(time.Second)}
		if seal != nil {
			site, entry = p.Site.WithIndex(seal.Settings.Index), p.FeedEntry(seal.Record, seal.Time)
		}
		entry.Withdrawn = &feed.Withdrawal{}
		u := pages.Update{Message: "Withdraw " + tagged.Name, Tag: tagged.Name, Channel: tagged.Channel}
		edit := func(p *project.Project, f *feed.Feed) (bool, error) {
			f.Add(tagged.Channel, entry)
			return markWithdrawn(p, f, tagged, why)
		}
		if err = editFeed(ctx, step, p, site.WithoutCaches(), u, edit); !errors.Is(err, pages.ErrIndex) {
			return err
		}
		indexErr = err
		return editFeed(ctx, step, p, site.WithoutIndex(), u, edit)
	}
	then := func(ctx context.Context, steps *reconcile.Runner, p *project.Project) ([]reconcile.Finding, error) {
		findings, err := release.FollowWithdrawal(ctx, steps, p, tagged, seal)
		if indexErr != nil {
			left.problems = append(left.problems, fmt.Errorf("%s is withdrawn from the feed, but %w\nWithdraw it again once the index can be read and written.", tagged.Name, indexErr))
			if err != nil && !errors.Is(err, pages.ErrIndex) {
				left.problems = append(left.problems, err)
			}
			err = ctx.Err()
		}
		switch publishers := p.Trusted.PublishersOf(tagged); {
		case seal != nil && len(publishers) > 0:
			left.published = append(left.published, tagged.Name)
		case seal == nil:
			for _, listed := range publishers {
				finding := reconcile.Presence(publisher.Surface, listed.Name, true)
				findings = append(findings, finding.With(reconcile.Waiting, "needs a record that verifies, so take "+tagged.Name+" out there by hand"))
			}
		}
		return findings, err
	}
	result, err := command{first, then}.run(ctx, clients, req)
	if err != nil {
		return nil, err
	}
	// The feed has them as withdrawn already. Their index entries and GitHub releases follow.
	for _, chart := range chartReleasesOf(result.Feed.Channels[tagged.Channel], tagged.Name) {
		req.Tag = chart.Tag
		more, err := withdraw(ctx, clients, req, feed.Withdrawal{Reason: chart.Withdrawn.Reason}, left)
		if err != nil {
			return nil, err
		}
		result.Changed, result.Feed, result.Findings = result.Changed || more.Changed, more.Feed, append(result.Findings, more.Findings...)
	}
	return result, nil
}

// chartReleasesOf returns the chart releases that name the images of a release.
func chartReleasesOf(channel *feed.Channel, tag string) (charts []*feed.Release) {
	for i, r := range channel.Releases {
		if r.Application == tag {
			charts = append(charts, &channel.Releases[i])
		}
	}
	return charts
}

// loadSeal returns nil if the release has no record that verifies. A withdrawal must
// not depend on a retired key or on Sigstore, so it then goes by today's images.
func loadSeal(ctx context.Context, step *reconcile.Step, p *project.Project, tag string) (*record.Seal, error) {
	if !p.IsSealed(tag) {
		return nil, nil
	}
	var seal *record.Seal
	_, err := p.Trust()
	if err == nil {
		seal, err = retry.Value(ctx, step.Retry(), func() (*record.Seal, error) { return p.Seal(ctx, p.Refs, tag) })
		if fault.ExitStatus(err) <= fault.ExitFailed {
			return seal, err
		}
	}
	step.Warnf("going by today's images, since the record of %s cannot be used: %s", tag, textfile.FirstLine(err.Error()))
	return nil, ctx.Err()
}

// markWithdrawn keeps what an earlier withdrawal of the same release said, where why is silent.
func markWithdrawn(p *project.Project, f *feed.Feed, tagged version.Tag, why feed.Withdrawal) (bool, error) {
	channel, withCharts := f.Channels[tagged.Channel], false
	for _, chart := range chartReleasesOf(channel, tagged.Name) {
		if chart.Withdrawn == nil {
			chart.Withdrawn, withCharts = &feed.Withdrawal{Reason: why.Reason}, true
		}
	}
	rollbackErr := checkRelative(p, f, tagged, "--rollback-to", why.RollbackTo, -1)
	replacementErr := checkRelative(p, f, tagged, "--replacement", why.Replacement, +1)
	if err := errors.Join(rollbackErr, replacementErr); err != nil {
		return false, err
	}
	entry := channel.Find(tagged.Name)
	before := *cmp.Or(entry.Withdrawn, &feed.Withdrawal{})
	why.RollbackTo = cmp.Or(why.RollbackTo, before.RollbackTo)
	why.Replacement = cmp.Or(why.Replacement, before.Replacement)
	if why.Replacement == "" && entry.Required {
		for _, later := range channel.Releases { // highest first, so the nearest wins
			if later.Withdrawn == nil && later.Version.Prerelease() == "" && later.Version.Compare(tagged.Version) > 0 {
				why.Replacement = later.Tag
			}
		}
	}
	entry.Withdrawn = &why
	for _, chart := range chartReleasesOf(channel, tagged.Name) {
		// An earlier withdrawal of the charts may lead back to the very images that are withdrawn now.
		if back := channel.Find(chart.Withdrawn.RollbackTo); back == nil || back.Withdrawn != nil {
			withCharts = withCharts || chart.Withdrawn.RollbackTo != why.RollbackTo
			chart.Withdrawn.RollbackTo = why.RollbackTo
		}
	}
	head, _ := channel.Highest(func(v version.Version) bool { return v.Prerelease() == "" })
	channel.Head = head.Tag
	return why != before || withCharts, nil
}

// checkRelative wants name, if set, to be a good release of the same channel on the given side of the withdrawn one.
func checkRelative(p *project.Project, f *feed.Feed, withdrawn version.Tag, flag, name string, side int) error {
	if name == "" {
		return nil
	}
	other, err := installable(p, f, name)
	if err == nil && (f.Channels[withdrawn.Channel].Find(name) == nil || other.Version.Compare(withdrawn.Version) != side) {
		wanted := map[int]string{-1: "lower", +1: "higher"}[side]
		return fault.Refused("%s %s is not a %s release of channel %s\nName one that is.", flag, name, wanted, withdrawn.Channel)
	}
	return err
}
