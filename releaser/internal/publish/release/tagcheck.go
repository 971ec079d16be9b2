package release

import (
	"context"
	"errors"
	"slices"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/tag"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/version"
)

// VerifyTag makes the checks of a release that concern the tag alone: grammar,
// sequence, signer, branch and notes. It needs git access and nothing else.
func VerifyTag(ctx context.Context, w World, req Request) (tag.Checked, error) {
	return withPolicy(ctx, w, req, func(r *run, policy *tag.Policy) (tag.Checked, error) {
		checked, err := policy.Check(ctx, r.tagOrigin(), r.Tag, r.Now())
		if checked.Commit == "" || checked.Tag.Channel == "" {
			return checked, err
		}
		_, marksErr := r.marks(ctx, checked)
		return checked, errors.Join(err, marksErr, r.checkNotes(ctx, checked.Tag, checked.Commit))
	})
}

// A Proposal is a tag that may be made, if the policy accepts its signature.
type Proposal struct {
	Tag    version.Tag
	Policy *tag.Policy
	// Unsigned says that the project allows unsigned tags.
	Unsigned bool
}

// ProposeTag finds the next tag among those of the remote and the checkout, and
// checks that a release of the checkout's HEAD under it would be accepted.
func ProposeTag(ctx context.Context, w World, req Request, next version.NextOptions) (Proposal, error) {
	return withPolicy(ctx, w, req, func(r *run, policy *tag.Policy) (Proposal, error) {
		local, err := r.Checkout.Tags(ctx)
		if err != nil {
			return Proposal{}, err
		}
		if next.Reachable, err = r.reachableTags(ctx); err != nil {
			return Proposal{}, err
		}
		proposed, err := r.scheme.Next(append(r.refs.Names(git.TagPrefix), local...), next)
		if err != nil {
			return Proposal{}, fault.Invalid("%w", err)
		}
		for _, other := range r.scheme.Tags(r.refs.Names(git.TagPrefix)) {
			if other.Channel == proposed.Channel && other.Version.Prerelease() == "" && r.refs.Tag(other.Name).Peeled == r.Checkout.Head {
				return Proposal{}, fault.Refused("this commit is %s already\nTo finish that release, run `slipway release %[1]s`. A new one needs a new commit.", other.Name)
			}
		}
		r.Tag = proposed.Name
		err = errors.Join(policy.CheckPlace(ctx, r.tagOrigin(), r.Tag, r.Checkout.Head), r.checkNotes(ctx, proposed, r.Checkout.Head))
		return Proposal{proposed, policy, r.trusted.Tags.AllowUnsigned}, err
	})
}

// reachableTags asks the remote's history, since the checkout may lack tags or be shallow.
func (r *run) reachableTags(ctx context.Context) ([]string, error) {
	var tips []git.ID
	for _, branch := range r.refs.Names(git.BranchPrefix) {
		if branch != r.trusted.Pages.Branch {
			tips = append(tips, r.refs.Branch(branch))
		}
	}
	if err := r.scratch.Fetch(ctx, r.origin(), tips...); err != nil {
		return nil, err
	}
	if pushed, err := r.scratch.IsAncestor(ctx, r.Checkout.Head, tips...); err != nil {
		return nil, err
	} else if !pushed {
		return nil, fault.Refused("commit %s is on no branch of %s\nPush it first: a release is built from what the remote has.", r.Checkout.Head.Short(), r.Repository)
	}
	ancestors, err := r.scratch.Ancestors(ctx, r.Checkout.Head)
	return slices.DeleteFunc(r.refs.Names(git.TagPrefix), func(name string) bool { return !ancestors[r.refs.Tag(name).Peeled] }), err
}

func withPolicy[T any](ctx context.Context, w World, req Request, check func(*run, *tag.Policy) (T, error)) (result T, err error) {
	r, err := newRun(w, req)
	if err != nil {
		return result, err
	}
	defer r.close()
	return retry.Value(ctx, w.Retry, func() (T, error) {
		if err := r.openTrust(ctx); err != nil {
			return result, err
		}
		policy, err := r.tagPolicy(ctx)
		if err != nil {
			return result, err
		}
		return check(r, policy)
	})
}

func (r *run) checkNotes(ctx context.Context, tagged version.Tag, commit git.ID) error {
	err := r.openCommit(ctx, commit, r.Tag)
	if err == nil && r.cfg.Notes.File != "" {
		_, err = r.notes(ctx, tagged, commit, "")
	}
	return err
}
