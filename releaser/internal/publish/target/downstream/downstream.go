// Package downstream keeps files in another repository at a channel's head, by a commit or by
// one pull request. The website, Homebrew and krew each say what their files should hold.
//
// The pull request's branch is named after the head, so every run that sees the
// same head finds the same request, and a person's decision on it stands.
package downstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A Connector reaches a repository. It is called for each plan, since an App's token does not last as long as a run may.
type Connector func(context.Context) (*github.Client, func(repository string) git.Remote, error)

// A Repository is a place that follows one channel.
type Repository struct {
	Config *config.Config
	// At is the key path of the Destination, and Credentials names its variables. Both are for messages.
	At          string
	Destination config.Destination
	Credentials config.Credentials
	// Surface names the findings.
	Surface string
	// Title returns that of the commit and the pull request for a head.
	Title func(tag string) string
	// BranchPrefix and a tag name the branch of a pull request.
	BranchPrefix string

	Channel string
	// Releases reads the channel from the feed as it is now. Before its first release that gives nil.
	Releases func(context.Context) (*feed.Channel, error)
	// Edit says what must change on a branch for the channel, which may have no head.
	Edit func(context.Context, Branch, *feed.Channel) (Change, error)

	Scratch *git.Scratch
	// Remote and GitHub reach the repository and its fork.
	Remote func(repository string) git.Remote
	GitHub *github.Client
	Now    func() time.Time
	// Did hears of each write that has succeeded.
	Did func(text string)
}

// A Branch is one of a [Repository] or of its fork, as it was read.
type Branch struct {
	*git.Snapshot
	Name   string
	Remote git.Remote
}

// A Change is what a branch lacks.
type Change struct {
	Files map[string]git.File
	// Waiting, if set, says why a branch that does not name the head is left as it is.
	Waiting string
}

// Check reports missing rights and settings, and returns the branch that is to be changed.
func (r *Repository) Check(ctx context.Context) (Branch, error) {
	if err := r.CheckAccess(ctx); err != nil {
		return Branch{}, err
	}
	refs, base, err := r.refs(ctx)
	if err != nil {
		return Branch{}, err
	}
	return r.read(ctx, r.Destination.GitHub, refs, base)
}

// CheckAccess is the part of [Repository.Check] that reads no branch.
func (r *Repository) CheckAccess(ctx context.Context) error {
	to := r.Destination
	written := cmp.Or(to.Fork, to.GitHub)
	described, err := r.GitHub.Repository(ctx, written)
	switch {
	case err != nil:
		return err
	case described.ReadOnly:
		return fault.Invalid("%s (by default GITHUB_TOKEN) may not write to %s\nGive it write access to that repository's contents.", r.Credentials.Token, written)
	case to.Fork != "" && !strings.EqualFold(described.Parent, to.GitHub):
		return r.Config.Errorf(r.At+".fork", "%s is not a fork of %s\nMake it with `gh repo fork %[2]s`.", to.Fork, to.GitHub)
	case to.AutoMerge != "" && described.NoAutoMerge:
		return r.Config.Errorf(r.At+".autoMerge", "%s does not allow auto-merge\nAllow it in that repository's settings, or remove this.", to.GitHub)
	}
	return nil
}

// CheckProtection refuses a branch whose rules would reject the commit.
func (r *Repository) CheckProtection(ctx context.Context, step *reconcile.Step, branch Branch) error {
	to := r.Destination
	if to.PullRequest {
		return nil
	}
	protection, err := r.GitHub.Protection(ctx, to.GitHub, branch.Name)
	switch {
	case err != nil:
		return err
	case protection.Forbidden != "":
		return r.Config.Errorf(r.At+".github", "%s of %s takes no commit from this token: %s\nSet %s.pullRequest, or use a token or an App that may bypass the rule.",
			branch.Name, to.GitHub, protection.Forbidden, r.At)
	case protection.Unknown:
		step.Warnf("%s of %s is protected, and GitHub does not say whether this token may commit to it; if not, set %s.pullRequest", branch.Name, to.GitHub, r.At)
	}
	return nil
}

// Plan compares the repository with the channel's head.
func (r *Repository) Plan(ctx context.Context) (reconcile.Plan, error) {
	if r.Destination.PullRequest {
		return r.planPulls(ctx)
	}
	return r.planCommit(ctx)
}

// planCommit reads the branch before the feed. Its push therefore cannot put an older head over a newer one: the branch would have moved.
func (r *Repository) planCommit(ctx context.Context) (reconcile.Plan, error) {
	refs, name, err := r.refs(ctx)
	if err != nil {
		return reconcile.Plan{}, err
	}
	channel, err := r.Releases(ctx)
	if err != nil || channel == nil {
		return reconcile.Plan{}, err
	}
	base, change, err := r.edit(ctx, r.Destination.GitHub, refs, name, channel)
	if err != nil || len(change.Files) == 0 {
		return r.unchanged(channel, change), err
	}
	head := Head(channel)
	finding := r.finding(reconcile.Stale, "does not follow "+head.Tag)
	return reconcile.Planned(finding, r.reporting("committed "+head.Tag+" to "+r.Destination.GitHub, func(ctx context.Context) error {
		return r.commit(ctx, base, change, head, git.Update{Ref: git.BranchPrefix + name, Old: refs.Branch(name)})
	})), nil
}

// commit makes the change on top of parent, and pushes it as the update's new value.
func (r *Repository) commit(ctx context.Context, parent Branch, change Change, head feed.ID, update git.Update) (err error) {
	update.New, err = r.Scratch.Commit(ctx, git.Change{Parent: parent.Snapshot, Files: change.Files, Message: r.Title(head.Tag), Time: r.Now()})
	if err != nil {
		return err
	}
	return r.Scratch.Push(ctx, parent.Remote, update)
}

// Updating returns the usual [Repository.Title].
func Updating(name string) func(tag string) string {
	return func(tag string) string { return fmt.Sprintf("Update %s to %s", name, tag) }
}

func (r *Repository) finding(state reconcile.State, detail string) reconcile.Finding {
	return reconcile.Finding{Surface: r.Surface, Subject: r.Destination.GitHub, State: state, Detail: detail}
}

// unchanged is the plan for a change with no files.
func (r *Repository) unchanged(channel *feed.Channel, change Change) reconcile.Plan {
	switch head := Head(channel); {
	case change.Waiting != "":
		return reconcile.Planned(r.finding(reconcile.Waiting, change.Waiting), nil)
	case head.Tag != "":
		return reconcile.Planned(r.finding(reconcile.OK, "names "+head.Tag+" or later"), nil)
	}
	return reconcile.Plan{}
}

func (r *Repository) refs(ctx context.Context, more ...string) (refs git.Refs, base string, err error) {
	to := r.Destination
	if to.Branch != "" {
		more = append(more, git.BranchPrefix+to.Branch)
	}
	if refs, err = r.Scratch.ListRefs(ctx, r.Remote(to.GitHub), append(more, "HEAD")...); err != nil {
		return refs, "", err
	}
	if base = cmp.Or(to.Branch, refs.DefaultBranch); refs.Branch(base) == "" {
		err = r.Config.Errorf(r.At+".branch", "%s has no branch %q\nName one that exists. A new repository needs a first commit.", to.GitHub, base)
	}
	return refs, base, err
}

func (r *Repository) read(ctx context.Context, repository string, refs git.Refs, name string) (Branch, error) {
	remote := r.Remote(repository)
	snapshot, err := r.Scratch.SnapshotIn(ctx, remote, refs, git.BranchPrefix+name)
	return Branch{Snapshot: snapshot, Name: name, Remote: remote}, err
}

func (r *Repository) edit(ctx context.Context, repository string, refs git.Refs, name string, channel *feed.Channel) (Branch, Change, error) {
	branch, err := r.read(ctx, repository, refs, name)
	if err != nil {
		return branch, Change{}, err
	}
	change, err := r.Edit(ctx, branch, channel)
	return branch, change, err
}

// reporting returns a write that says so when it has succeeded.
func (r *Repository) reporting(text string, write func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		err := write(ctx)
		if err == nil {
			r.Did(text)
		}
		return err
	}
}

// TargetPlan returns the plan of a target that writes to one repository. A setting that no longer
// applies stops the write, and does not hide the other targets from a verification.
func TargetPlan(surface, repository string, planner reconcile.Planner) target.Plan {
	tolerant := func(ctx context.Context, step *reconcile.Step) (reconcile.Plan, error) {
		plan, err := planner(ctx, step)
		if !errors.Is(err, fault.ErrInvalid) {
			return plan, err
		}
		finding := reconcile.Finding{Surface: surface, Subject: repository, State: reconcile.Waiting, Detail: textfile.FirstLine(err.Error())}
		return reconcile.Plan{Findings: []reconcile.Finding{finding}, Blocker: err}, nil
	}
	return target.Plan{Publish: target.One(tolerant), FollowsFeed: true, Summary: waitingFor}
}

// waitingFor says what a repository waits for. A write has reported itself instead.
func waitingFor(findings []reconcile.Finding) string {
	var details []string
	for _, finding := range findings {
		if finding.State == reconcile.Waiting && len(reconcile.Pending(findings)) == 0 {
			details = append(details, finding.Detail)
		}
	}
	return strings.Join(details, ", ")
}
