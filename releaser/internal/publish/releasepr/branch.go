package releasepr

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/bump"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
)

func branchName(channel, base string) string { return "slipway/prepare/" + channel + "/" + base }

// A stamp is what a commit of Slipway's was made from. It ends that commit's message.
type stamp struct {
	tag string
	// chosen says that a person chose the tag.
	chosen bool
	// after is the last release at the time, or "".
	after string
	base  git.ID
	date  string // as time.DateOnly
}

var stampLine = regexp.MustCompile(`(?m)^Slipway-Prepare: tag=(\S+) chosen=(true|false) after=(\S*) base=([0-9a-f]{40}) date=(\d{4}-\d\d-\d\d)\r?$`)

func (s stamp) message(subject string) string {
	return fmt.Sprintf("%s\n\nSlipway-Prepare: tag=%s chosen=%t after=%s base=%s date=%s", subject, s.tag, s.chosen, s.after, s.base, s.date)
}

func (s stamp) day() time.Time {
	day, _ := time.Parse(time.DateOnly, s.date) // a date that is none is found in no heading
	return day
}

// newestStamp returns the zero stamp if Slipway wrote none of the commits.
func newestStamp(commits []git.CommitInfo) stamp {
	for _, commit := range commits {
		if parts := stampLine.FindStringSubmatch(commit.Message); parts != nil && commit.Author == git.Author {
			return stamp{tag: parts[1], chosen: parts[2] == "true", after: parts[3], base: git.ID(parts[4]), date: parts[5]}
		}
	}
	return stamp{}
}

// ByPerson is also true of a commit of Slipway's that a person has amended or rebased.
func ByPerson(commit git.CommitInfo) bool { return commit.Committer != git.Author }

// A branch is the pull request's branch as it was found.
type branch struct {
	name string
	tip  git.ID // empty if it is absent
	// last is zero unless the branch prepares the coming release.
	last stamp
	// edited says that it holds a person's work.
	edited bool
	// closed says that a person has closed its pull request.
	closed bool
	// refusal, if set, says why it must not be written.
	refusal error
}

func (u *update) readBranch(ctx context.Context, name string) (branch, error) {
	b, scratch := branch{name: name, tip: u.refs.Branch(name)}, u.Project.Scratch
	if b.tip == "" {
		return b, nil
	}
	// ended says that the branch is that of a pull request which is no longer open.
	ended, err := false, error(nil)
	if u.pull.Number != 0 && u.pull.State != github.Open {
		if ended, err = scratch.IsAncestor(ctx, git.ID(u.pull.HeadCommit), b.tip); err != nil {
			return b, err
		}
	}
	if ended && u.pull.State == github.Merged {
		later, err := scratch.CommitsBeyond(ctx, b.tip, u.base, git.ID(u.pull.HeadCommit))
		if slices.ContainsFunc(later, ByPerson) {
			b.refusal = fault.Refused("the branch %s has commits that came after %s was merged\nMove them to another branch, and delete this one.", name, u.pull.URL)
		} else if !strings.Contains(u.pull.Body, bodyStart) && err == nil {
			later, err = scratch.CommitsBeyond(ctx, b.tip, u.base)
			b.refusal = refuseForeign(name, newestStamp(later))
		}
		return b, err
	}
	commits, err := scratch.CommitsBeyond(ctx, b.tip, u.base)
	if err != nil {
		return b, err
	}
	b.last, b.edited, b.closed = newestStamp(commits), len(commits) > 1 || slices.ContainsFunc(commits, ByPerson), ended
	b.refusal = refuseForeign(name, b.last)
	switch last := u.tree.Last().Name; {
	case b.refusal != nil:
	case u.pull.State == github.Open && u.pull.Base != u.Base:
		b.refusal = fault.Refused("%s now asks to merge into %s\nChange its base back to %s, or close it and delete the branch %s.", u.pull.URL, u.pull.Base, u.Base, name)
	case b.last.after == last:
	case b.edited:
		b.refusal = fault.Refused("the branch %s holds edits for %s, but the last release has since become %s\nKeep what you need of them, and delete the branch.",
			name, b.last.tag, cmp.Or(last, "none"))
	default:
		b.last, b.closed = stamp{}, false
	}
	return b, nil //nolint:nilerr // The refusal counts only once the branch is to be written.
}

func refuseForeign(name string, found stamp) error {
	if found.tag != "" {
		return nil
	}
	return fault.Refused("the branch %s has no commit of Slipway's, so it is left alone\nRename or delete it.", name)
}

// replace returns one commit on the base, or the tip if that is such a commit already.
func (u *update) replace(ctx context.Context, b branch, next stamp, files bump.Files) (git.ID, error) {
	if b.last == next {
		return b.tip, nil
	}
	return u.commit(ctx, u.base, next, files)
}

func (u *update) commit(ctx context.Context, parent git.ID, next stamp, files bump.Files) (git.ID, error) {
	change := git.Change{Parent: u.Project.Scratch.SnapshotOf(parent), Files: map[string]git.File{},
		Message: next.message(bump.Subject(next.tag)), Time: u.Project.Now(), AllowEmpty: true}
	for name, data := range files {
		change.Files[name] = git.File{Data: data}
	}
	return u.Project.Scratch.Commit(ctx, change)
}
