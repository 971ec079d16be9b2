package gitops

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/gitops/pin"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/releasepr"
)

// A branch is the pull request's branch as it was found. While it holds only
// Slipway's commit, that is replaced. Once a person has committed to it, commits are only added.
type branch struct {
	name string
	tip  git.ID // empty if it is absent
	// tag and files are the release and the digest of the changes in Slipway's last commit that is not merged.
	tag, files string
	edited     bool
	// refusal, if set, says why it must not be written.
	refusal error
}

var (
	stampLine       = regexp.MustCompile(`(?m)^Slipway-Follow: tag=(\S+) files=([0-9a-f]+)\r?$`)
	errOtherVersion = errors.New("a person has changed the version there")
)

func (u *update) readBranch(ctx context.Context, name string, tip git.ID) (branch, error) {
	b, merged := branch{name: name, tip: tip}, []git.ID{u.base}
	if tip == "" {
		return b, nil
	}
	if head := git.ID(u.pull.HeadCommit); u.pull.State == github.Merged { // a squash leaves its commits out of the base
		if isBelow, err := u.Scratch.IsAncestor(ctx, head, tip); err != nil {
			return b, err
		} else if isBelow {
			merged = append(merged, head)
		}
	}
	commits, err := u.Scratch.CommitsBeyond(ctx, tip, merged...)
	b.edited = slices.ContainsFunc(commits, releasepr.ByPerson)
	for _, commit := range slices.Backward(commits) {
		if parts := stampLine.FindStringSubmatch(commit.Message); parts != nil {
			b.tag, b.files = parts[1], parts[2]
		}
	}
	if len(commits) > 0 && b.tag == "" {
		b.refusal = fault.Refused("the branch %s has commits that belong to no move of Slipway's, so it is left alone\nRename or delete it.", name)
	}
	return b, err
}

// commit returns the commit that the branch should be at. A base that moves
// is no reason for a new one, which would dismiss reviews, unless it changes the same files.
func (u *update) commit(ctx context.Context) (git.ID, error) {
	p, b := u.plan, u.branch
	encoded, err := json.Marshal([]any{p.installed.Tag, p.changes})
	if err != nil {
		return "", err
	}
	parent, changes, files := u.base, p.changes, fmt.Sprintf("%x", sha256.Sum256(encoded))
	if b.edited {
		pins, at, err := u.pinsOnBranch(ctx)
		if err != nil || b.tag == p.next.Tag {
			return b.tip, err
		}
		m := move{product: p.product, from: at, to: p.next, files: commitTree{u.Scratch, b.tip}, charts: &archives{source: p.Source, feedURL: p.FeedURL}}
		parent = b.tip
		if changes, _, err = m.changes(ctx, pins); err != nil {
			return "", err
		}
	} else if b.tag == p.next.Tag && b.files == files {
		return b.tip, nil
	}
	return u.Scratch.Commit(ctx, git.Change{Parent: u.Scratch.SnapshotOf(parent), Files: p.withLock(changes), Time: p.Now,
		Message: fmt.Sprintf("%s\n\nSlipway-Follow: tag=%s files=%s", u.title(), p.next.Tag, files)})
}

// pinsOnBranch reads a branch that a person has edited. Its error matches
// [errOtherVersion] if the pins are no longer those of the release that Slipway wrote.
func (u *update) pinsOnBranch(ctx context.Context) (pins []pin.Pin, at feed.ID, err error) {
	if !u.branch.edited {
		return nil, at, nil
	}
	product := u.plan.product
	at = product.lookUp(u.branch.tag)
	pins, _, err = product.findPins(ctx, commitTree{u.Scratch, u.branch.tip}, u.plan.Paths)
	if err != nil && fault.ExitStatus(err) == fault.ExitFailed {
		return nil, at, err
	}
	if err != nil || slices.ContainsFunc(pins, func(p pin.Pin) bool {
		fitting, _ := product.releasesAt(p, feed.ID{})
		return !slices.Contains(fitting, at)
	}) {
		return nil, at, fault.Refused("the branch %s is left alone: %w\nMerge, rename or delete it.", u.branch.name, errOtherVersion)
	}
	return pins, at, nil
}
