package release

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/notes"
	"github.com/slipway/slipway/releaser/version"
)

// Withdraw takes the request's tag out of use. The feed and the index change
// first, since clusters read those; then the pointers and the website fall back,
// and the GitHub release says why. Its files, images and version tags stay.
func Withdraw(ctx context.Context, w World, req Request, why feed.Withdrawal) (*Steered, error) {
	edit := func(r *run, f *feed.Feed) (bool, error) { return r.withdraw(f, why) }
	return steer(ctx, w, req, "Withdraw "+req.Tag, edit, (*run).fallBack)
}

// withdraw keeps what an earlier withdrawal of the same release said, where why is silent.
func (r *run) withdraw(f *feed.Feed, why feed.Withdrawal) (bool, error) {
	parsed, err := r.scheme.Parse(r.Tag)
	if err == nil && f.Channels[parsed.Channel].Has(r.Tag) { // one that is not described needs an entry to carry the mark
		f.Add(parsed.Channel, feed.Release{ID: feed.ID{Tag: r.Tag, Version: parsed.Version}, Time: r.Now().UTC().Truncate(time.Second), Withdrawn: &feed.Withdrawal{}})
	}
	release, err := r.described(f, r.Tag)
	if err != nil {
		return false, err
	}
	if err := errors.Join(r.checkRelative(f, parsed, "--rollback-to", why.RollbackTo, -1), r.checkRelative(f, parsed, "--replacement", why.Replacement, +1)); err != nil {
		return false, err
	}
	before := *cmp.Or(release.Withdrawn, &feed.Withdrawal{})
	why.RollbackTo, why.Replacement = cmp.Or(why.RollbackTo, before.RollbackTo), cmp.Or(why.Replacement, before.Replacement)
	if why.Replacement == "" && release.Required {
		for _, later := range f.Channels[parsed.Channel].Releases { // highest first, so the nearest wins
			if later.Withdrawn == nil && later.Version.Prerelease() == "" && later.Version.Compare(parsed.Version) > 0 {
				why.Replacement = later.Tag
			}
		}
	}
	release.Withdrawn = &why
	return why != before, nil
}

// checkRelative wants name, if set, to be a good release of the same channel on the given side of the withdrawn one.
func (r *run) checkRelative(f *feed.Feed, withdrawn version.Tag, flag, name string, side int) error {
	if name == "" {
		return nil
	}
	other, err := r.installable(f, name)
	if err == nil && (f.Channels[withdrawn.Channel].Find(name) == nil || other.Version.Compare(withdrawn.Version) != side) {
		wanted := map[int]string{-1: "lower", +1: "higher"}[side]
		return fault.Refused("%s %s is not a %s release of channel %s\nName one that is.", flag, name, wanted, withdrawn.Channel)
	}
	return err
}

// fallBack runs once the feed says that the release is withdrawn.
func (r *run) fallBack(ctx context.Context) ([]flow.Finding, error) {
	parsed, err := r.scheme.Parse(r.Tag)
	if err != nil {
		return nil, err
	}
	g, pointers := flow.New(r.Observe), &line{run: r, channel: parsed.Channel, version: parsed.Version}
	noticed := g.Do("notice", func(ctx context.Context, t *flow.Task) error {
		outcome, err := r.settle(ctx, t, r.notice(parsed.Channel, r.Tag))
		if outcome.Written() > 0 {
			t.Did("%s", r.releaseURL(r.Tag))
		}
		return err
	})
	read := flow.Add(g, "read back", func(ctx context.Context, t *flow.Task) ([]flow.Finding, error) {
		findings, err := pointers.steady(ctx, t, func() ([]flow.Finding, error) {
			return flow.Survey(ctx, r.policy(t), r.notice(parsed.Channel, r.Tag), pointers.pointers, pointers.websiteVersion, pointers.livePages)
		})
		t.Did("%s compared with the feed", count(len(findings), "thing"))
		return findings, errors.Join(err, judge(r.Tag, Withdrawn, findings))
	}, pointers.follow(g, noticed))
	if err := g.Run(ctx); err != nil {
		return nil, err
	}
	return read.Value(), nil
}

const (
	noticeSurface = "withdrawn"
	noticeEnd     = "\n\n<!-- withdrawn with Slipway -->\n\n"
)

// notice looks at whether the GitHub release of a withdrawn tag says so. For any other tag it finds nothing.
func (r *run) notice(channel, tag string) flow.Look {
	return func(ctx context.Context) (flow.Plan, error) {
		f, err := r.site.Feed(ctx)
		if err != nil {
			return flow.Plan{}, err
		}
		listed := f.Channels[channel].Find(tag)
		if listed == nil || listed.Withdrawn == nil {
			return flow.Plan{}, nil
		}
		release, found, err := r.GitHub.API.ReleaseByTag(ctx, r.Repository, tag)
		notice := "> [!CAUTION]\n> **This release is withdrawn.** " + notes.Escape(listed.Withdrawn.Reason) + noticeEnd
		body := strings.ReplaceAll(release.Body, "\r\n", "\n") // as GitHub's editor saves it
		finding := flow.Presence(noticeSurface, tag, !found || strings.HasPrefix(body+"\n\n", notice))
		finding.Detail = listed.Withdrawn.Reason
		if _, rest, noticed := strings.Cut(body, noticeEnd); noticed {
			body = rest
		}
		return flow.Planned(finding, func(ctx context.Context) error {
			return r.GitHub.API.EditBody(ctx, r.Repository, release.ID, tag, notice+notes.Fit(body, github.MaxBody-len(notice), ""))
		}), err
	}
}
