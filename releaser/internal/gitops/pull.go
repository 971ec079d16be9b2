package gitops

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A PullRequest proposes each move. It is made from what the remote has, and not from the work tree.
//
// Between two merges the lock is also kept at refs/slipway/locks/NAME, which needs no review and
// starts no workflow. So every feed that was seen is remembered, and so is a closed pull request.
type PullRequest struct {
	Scratch *git.Scratch
	Remote  git.Remote
	API     *github.Client
	// ServerURL is the address of GitHub's pages. Only the notes of releases there are read.
	ServerURL string
	// Base is empty for the default branch.
	Base  string
	Retry retry.Policy
}

// A PullOutcome says what became of the pull request, or in a dry run what would.
type PullOutcome struct {
	Action PullAction `json:"action"`
	URL    string     `json:"url,omitempty"`
	Branch string     `json:"branch"`
}

// A PullAction is what a run did with the pull request.
type PullAction string

// The actions.
const (
	None    PullAction = "none" // there is none, and none is needed
	Opened  PullAction = "opened"
	Updated PullAction = "updated"
	Current PullAction = "current"
	Closed  PullAction = "closed"
	// Kept says that a person has chosen another version on its branch.
	Kept PullAction = "kept"
)

// Follow opens, updates or closes the pull request. With nothing new it writes nothing, and after an interruption it goes on.
func (pr PullRequest) Follow(ctx context.Context, r Request) (Result, error) {
	r, err := r.named(ctx)
	if err != nil {
		return Result{}, err
	}
	changed := false
	return retry.Value(ctx, pr.Retry, func() (Result, error) {
		u, err := pr.read(ctx, r)
		if err != nil {
			return Result{}, err
		}
		err = u.apply(ctx)
		if errors.Is(err, git.ErrStale) || errors.Is(err, github.ErrExists) { // a person or another run was faster
			err = retry.Transient(err)
		}
		changed = changed || u.outcome.Action == Opened || u.outcome.Action == Updated || u.outcome.Action == Closed
		u.plan.result.Changed, u.plan.result.PullRequest = changed, &u.outcome
		return u.plan.result, err
	})
}

// An update is one try: what it has read, and its outcome.
type update struct {
	PullRequest
	plan   *plan
	pull   github.PullRequest // zero if there is none
	base   git.ID
	branch branch
	// memory is the commit at the lock's ref, and remembered its content.
	memory     *git.Snapshot
	remembered lock
	outcome    PullOutcome
}

// memoryRef differs from the branch's name, or git would take the one for the other.
func memoryRef(name string) string { return "refs/slipway/locks/" + name }

// read takes the pull request before the refs, so that a merge that it shows is in the base too.
func (pr PullRequest) read(ctx context.Context, r Request) (u *update, err error) {
	name := "slipway/follow/" + r.Name
	u = &update{PullRequest: pr, outcome: PullOutcome{Action: None, Branch: name}}
	if u.pull, _, err = pr.API.FindPullRequest(ctx, r.Repository, name); err != nil {
		return nil, err
	}
	refs, err := pr.Scratch.ListRefs(ctx, pr.Remote, git.BranchPrefix+name, git.BranchPrefix+cmp.Or(pr.Base, name), memoryRef(r.Name))
	if err != nil {
		return nil, err
	}
	u.Base = cmp.Or(pr.Base, refs.DefaultBranch)
	if u.base = refs.Branch(u.Base); u.base == "" {
		return nil, fault.Invalid("%s has no branch %q\nPush it, or name another with --base.", r.Repository, u.Base)
	}
	if u.pull.State == github.Open && u.pull.Base != u.Base {
		return nil, fault.Refused("%s asks to merge into %s, and not into %s\nGive each base branch its own --name.", u.pull.URL, u.pull.Base, u.Base)
	}
	if err := pr.Scratch.Fetch(ctx, pr.Remote, u.base, refs.Branch(name)); err != nil {
		return nil, err
	}
	if u.branch, err = u.readBranch(ctx, name, refs.Branch(name)); err != nil {
		return nil, err
	}
	if u.memory, err = pr.Scratch.SnapshotIn(ctx, pr.Remote, refs, memoryRef(r.Name)); err != nil {
		return nil, err
	}
	committed, historyErr := readHistory(ctx, pr.Scratch, u.base, r.Name)
	u.remembered, err = readLock(ctx, commitTree{pr.Scratch, u.memory.Commit}, r.Name)
	if err := cmp.Or(historyErr, err); err != nil {
		return nil, err
	}
	known := committed.merge(u.remembered)
	tag := proposedIn(u.pull.Body)
	if !ownPart.MatchString(u.pull.Body) { // a person has rewritten the body
		tag = u.branch.tag
	}
	switch {
	case tag == "":
	case u.pull.State == github.Closed && !slices.Contains(known.Closed, tag):
		known.Closed = append(slices.Clip(known.Closed), tag)
	case u.pull.State == github.Open: // a person has reopened it, or asked for it with --retry
		r.Retry = cmp.Or(r.Retry, tag)
		fallthrough
	case u.pull.State == github.Merged:
		known.Closed = slices.DeleteFunc(slices.Clone(known.Closed), func(closed string) bool { return closed == tag })
	}
	base := commitTree{pr.Scratch, u.base}
	if u.plan, err = r.decide(ctx, base, known); err != nil {
		return nil, err
	}
	return u, u.plan.awaitCluster(ctx, base)
}

func (u *update) apply(ctx context.Context) error {
	if err := u.remember(ctx); err != nil {
		return err
	}
	if u.pull.State == github.Open {
		u.outcome.Action, u.outcome.URL = Current, u.pull.URL
	}
	if u.plan.next == nil {
		return u.retire(ctx)
	}
	if err := cmp.Or(u.branch.refusal, u.plan.prepare(ctx, commitTree{u.Scratch, u.base})); err != nil {
		return err
	}
	u.plan.result.Files = slices.Sorted(maps.Keys(u.plan.withLock(u.plan.changes)))
	head, err := u.commit(ctx)
	if errors.Is(err, errOtherVersion) && u.pull.State == github.Open {
		u.outcome.Action = Kept
		return nil
	} else if err != nil {
		return err
	}
	part, err := u.describe(ctx)
	if err != nil {
		return err
	}
	if head != u.branch.tip {
		u.outcome.Action = Updated
		if err := u.push(ctx, git.Update{Ref: git.BranchPrefix + u.branch.name, Old: u.branch.tip, New: head}); err != nil {
			return err
		}
	}
	if u.pull.State == github.Open {
		return u.edit(ctx, u.title(), part)
	}
	return u.open(ctx, part)
}

func (u *update) push(ctx context.Context, ref git.Update) error {
	if u.plan.DryRun {
		return nil
	}
	return u.Scratch.Push(ctx, u.Remote, ref)
}

// remember comes before every other write, so that no pull request is ahead of the sequence that is kept.
func (u *update) remember(ctx context.Context) error {
	data := u.plan.lock.encode()
	if slices.Equal(data, u.remembered.encode()) {
		return nil
	}
	commit, err := u.Scratch.Commit(ctx, git.Change{Files: map[string]git.File{lockPath(u.plan.Name): {Data: data}}, Message: "Remember the feed", Time: u.plan.Now})
	if err != nil {
		return err
	}
	return u.push(ctx, git.Update{Ref: memoryRef(u.plan.Name), Old: u.memory.Commit, New: commit})
}

func (u *update) open(ctx context.Context, part string) error {
	if u.outcome.Action = Opened; u.plan.DryRun {
		return nil
	}
	pull, err := u.API.CreatePullRequest(ctx, u.plan.Repository, github.NewPullRequest{Title: u.title(), Body: part, Head: u.branch.name, Base: u.Base})
	if errors.Is(err, github.ErrNotPermitted) {
		return fault.Refused("this token may not open the pull request from %s, which is pushed\n"+
			"Give the job \"pull-requests: write\", and allow GitHub Actions to create pull requests in the repository's settings.", u.branch.name)
	}
	u.outcome.URL = pull.URL
	return err
}

func (u *update) edit(ctx context.Context, title, part string) error {
	body := withPart(u.pull.Body, part)
	if title == u.pull.Title && body == u.pull.Body {
		return nil
	}
	if u.outcome.Action = Updated; u.plan.DryRun {
		return nil
	}
	return u.API.EditPullRequest(ctx, u.plan.Repository, u.pull, title, body)
}

// retire closes a pull request that has nothing left to propose. A branch with a person's commits stays.
// The body loses its tag first: with it, the closed request would pass for a person's decision.
func (u *update) retire(ctx context.Context) error {
	if u.pull.State != github.Open || u.branch.refusal != nil {
		return nil //nolint:nilerr // A branch that is not Slipway's is left as it is.
	}
	if _, _, err := u.pinsOnBranch(ctx); errors.Is(err, errOtherVersion) {
		u.outcome.Action = Kept
		return nil
	} else if err != nil {
		return err
	}
	if err := u.edit(ctx, u.pull.Title, retiredPart(u.plan.result)); err != nil {
		return err
	}
	if u.outcome.Action = Closed; u.plan.DryRun {
		return nil
	}
	if err := u.API.ClosePullRequest(ctx, u.plan.Repository, u.pull); err != nil || u.branch.edited || u.branch.tip == "" {
		return err
	}
	return u.push(ctx, git.Update{Ref: git.BranchPrefix + u.branch.name, Old: u.branch.tip})
}
