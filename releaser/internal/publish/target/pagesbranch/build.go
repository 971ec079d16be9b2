package pagesbranch

import (
	"context"
	"errors"
	"slices"

	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A Builder asks GitHub Pages to build the branches of the feed and the Helm index.
// A push with a job's own token need not start a build.
type Builder struct {
	Site   *pages.Site
	GitHub *github.Client
}

// A branch is zero where a bucket takes its place.
type branch struct{ repository, name string }

func (b Builder) feedBranch() branch {
	return branch{b.Site.Config.Pages.GitHub, b.Site.Config.Pages.Branch}
}

// Request asks for a build of each site whose branch has a commit that was not built.
// It fails only if ctx is cancelled: what is pushed is published, and the next renewal asks again.
func (b Builder) Request(ctx context.Context, step *reconcile.Step) error {
	if b.Site.Config.Pages.None {
		return nil
	}
	branches := []branch{b.feedBranch()}
	if index := b.Site.Config.Charts.Index; index != nil {
		// The feed's goes last, so a served feed shows that both were asked for.
		branches = slices.Compact([]branch{{index.GitHub, index.Branch}, b.feedBranch()})
	}
	for _, each := range branches {
		if err := b.request(ctx, step, each, false); err != nil && ctx.Err() == nil {
			step.Warnf("GitHub Pages may go on serving an old %s: %s\n%s", each.name, textfile.FirstLine(err.Error()), requestFix(err))
		}
	}
	return ctx.Err()
}

// request with again also repeats a build that has succeeded. It never waits for a rate limit to pass.
func (b Builder) request(ctx context.Context, step *reconcile.Step, of branch, again bool) error {
	policy := step.Retry()
	policy.Patience = 0
	return policy.Do(ctx, func() error {
		site, found, err := b.pagesSite(ctx, of)
		if !found {
			return err
		}
		tip, err := b.tip(ctx, of)
		if err != nil || tip == "" || !needsBuild(site.Latest, tip, again) {
			return err
		}
		if err := b.GitHub.RequestPagesBuild(ctx, of.repository); err != nil {
			return err
		}
		step.MarkChanged()
		step.Did("Pages build requested")
		return nil
	})
}

func (b Builder) pagesSite(ctx context.Context, of branch) (site github.PagesSite, found bool, err error) {
	if of == (branch{}) {
		return site, false, nil
	}
	return b.GitHub.PagesSite(ctx, of.repository, of.name)
}

func (b Builder) tip(ctx context.Context, of branch) (string, error) {
	refs, err := b.Site.Scratch.ListRefs(ctx, b.Site.Remote(of.repository), git.BranchPrefix+of.name)
	return string(refs.Branch(of.name)), err
}

func needsBuild(latest github.PagesBuild, tip string, again bool) bool {
	return latest.Commit != tip || latest.Failure != "" || latest.Built && again
}

func requestFix(err error) string {
	if errors.Is(err, github.ErrNotPermitted) {
		return `Add "pages: write" to the permissions of this job and of the feed's renewal. For pages in another repository, let the token write to its Pages.`
	}
	return "`slipway feed renew` asks for a build again."
}
