package release

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// draftMark ends the body of Slipway's releases. Drafts without it are somebody else's, and are left alone.
const draftMark = "\n\n<!-- released with Slipway -->\n"

// githubRelease looks at the tag's release, or else its draft, with every asset.
// With publish, being a draft is one more thing to mend, and the last.
func (s *shipment) githubRelease(t *flow.Task, publish bool) flow.Look {
	return func(ctx context.Context) (flow.Plan, error) {
		release, found, err := s.findRelease(ctx)
		if err != nil {
			return flow.Plan{}, err
		}
		finding := flow.Presence("release", s.Record.Tag, found && (!publish || !release.Draft))
		if finding.Detail = release.URL; release.Draft {
			finding.Detail = "is a draft"
		}
		assets, err := s.planAssets(ctx, release)
		if errors.Is(err, github.ErrNotFound) {
			err = retry.Transient(err) // a draft that another run has just removed
		}
		return flow.Plan{Findings: append([]flow.Finding{finding}, assets.findings...), Write: func(ctx context.Context) error {
			if !found {
				if release, err = s.createDraft(ctx); err != nil {
					return err
				}
			}
			if err := s.upload(ctx, t, release, assets); err != nil || !publish || !release.Draft {
				return err
			}
			_, err := s.GitHub.API.Publish(ctx, s.Record.Repository, release.ID, s.Record.Tag)
			return err
		}}, err
	}
}

// findRelease returns the published release, or else the draft that the seal
// names. Until the seal, other runs' drafts are theirs. After it, any of
// Slipway's drafts can stand in for one that was deleted.
func (s *shipment) findRelease(ctx context.Context) (github.Release, bool, error) {
	api, repository := s.GitHub.API, s.Record.Repository
	if !s.staging {
		if release, found, err := api.ReleaseByTag(ctx, repository, s.Record.Tag); err != nil || found {
			return release, found, err
		}
	}
	if s.Draft != 0 {
		if release, found, err := api.Release(ctx, repository, s.Draft); err != nil || found && release.Tag == s.Record.Tag && ours(release) {
			return release, found, err
		}
	}
	if s.staging {
		return github.Release{}, false, s.checkUnsealed(ctx)
	}
	drafts, err := s.drafts(ctx, math.MaxInt)
	if err != nil || len(drafts) == 0 {
		return github.Release{}, false, err
	}
	s.Draft = drafts[0].ID
	return drafts[0], true, nil
}

// checkUnsealed keeps a run that has lost from filling draft after draft.
func (s *shipment) checkUnsealed(ctx context.Context) error {
	if s.Draft == 0 {
		return nil
	}
	there, err := s.seals().Load(ctx, s.Record.Tag)
	if there != nil && !bytes.Equal(there.Envelope, s.Envelope) {
		return errors.New("another run has sealed the tag and removed this run's draft")
	}
	return err
}

func ours(release github.Release) bool {
	return strings.Contains(release.Body, strings.TrimSpace(draftMark))
}

// recentReleases is how many published releases the search for spare drafts passes
// before it stops. GitHub lists drafts at the top, and Gitea the newest first,
// so the rest of the list would only cost more every year. These fit on one page.
const recentReleases = 90

// drafts returns Slipway's drafts of the tag. It passes at most limit published releases.
func (s *shipment) drafts(ctx context.Context, limit int) ([]github.Release, error) {
	var drafts []github.Release
	for release, err := range s.GitHub.API.Releases(ctx, s.Record.Repository) {
		if err != nil {
			return nil, err
		}
		if release.Draft && release.Tag == s.Record.Tag && ours(release) {
			drafts = append(drafts, release)
		} else if !release.Draft {
			if limit--; limit == 0 {
				break
			}
		}
	}
	return drafts, nil
}

// createDraft may leave a spare if its reply is lost; see [shipment.spareDrafts].
func (s *shipment) createDraft(ctx context.Context) (github.Release, error) {
	draft, err := s.GitHub.API.CreateDraft(ctx, s.Record.Repository, github.Draft{
		Tag: s.Record.Tag, Name: s.Record.Tag, Body: strings.TrimSpace(s.Notes) + draftMark, Prerelease: s.Record.Version.Prerelease() != "",
	})
	if errors.Is(err, github.ErrExists) { // Gitea allows one draft for a tag, so take over that of the run before
		if drafts, _ := s.drafts(ctx, math.MaxInt); len(drafts) > 0 {
			draft, err = drafts[0], retry.Transient(err)
		}
	}
	s.Draft = draft.ID
	return draft, err
}

// publish looks at the tag and at every asset once more, since neither can be mended afterwards.
func (s *shipment) publish(ctx context.Context, t *flow.Task) error {
	outcome, err := s.settle(ctx, t, flow.AsOne(s.gitTag, s.githubRelease(t, true)))
	if err != nil {
		return err
	}
	if outcome.Written() > 0 {
		t.Did("%s", s.releaseURL(s.Record.Tag))
	}
	s.Draft = 0 // with the release published, every draft is a spare
	outcome, err = s.settle(ctx, t, s.spareDrafts(0))
	if n := outcome.Written(); n > 0 {
		t.Did("%s removed", count(n, "spare draft"))
	}
	return err
}

func (s *shipment) gitTag(ctx context.Context) (flow.Plan, error) {
	refs, err := s.scratch.ListRefs(ctx, s.origin(), git.TagPrefix+s.Record.Tag)
	return flow.Planned(s.compareTag(refs), nil), err
}

// spareDrafts looks for the drafts of runs that died or lost. Also names one that the list may not show yet.
func (s *shipment) spareDrafts(also int64) flow.Look {
	return func(ctx context.Context) (flow.Plan, error) {
		drafts, err := s.drafts(ctx, recentReleases)
		spares := map[int64]bool{also: true}
		for _, draft := range drafts {
			spares[draft.ID] = true
		}
		delete(spares, 0)
		delete(spares, s.Draft)
		plan := flow.Plan{Write: func(ctx context.Context) error {
			for id := range spares {
				if err := s.GitHub.API.DeleteDraft(ctx, s.Record.Repository, id); err != nil {
					return err
				}
			}
			return nil
		}}
		for id := range spares {
			plan.Findings = append(plan.Findings, flow.Finding{Surface: "release", Subject: fmt.Sprint("draft ", id), State: flow.Stale, Detail: "is a spare"})
		}
		return plan, err
	}
}
