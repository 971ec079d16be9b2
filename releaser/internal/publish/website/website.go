// Package website asks, by one pull request, that a website name a channel's head.
//
// The pull request's branch is named after the head, so every run that sees the
// same head finds the same request, and a person's decision on it stands.
package website

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/version"
)

// MaxFileSize is the largest file that is edited.
const MaxFileSize = 8 << 20

// A Site is the website of one channel of a project.
type Site struct {
	Config  *config.Config // its Website is set
	Scheme  *version.Scheme
	Channel string
	Scratch *git.Scratch
	Remote  git.Remote
	GitHub  *github.Client
	Now     func() time.Time
}

// Check reports every edit of the channel that would not apply to the website as it is now.
func (s *Site) Check(ctx context.Context) error {
	refs, base, err := s.refs(ctx)
	if err != nil {
		return err
	}
	_, _, err = s.edit(ctx, refs, base, func(_ config.Edit, old string) string { return old })
	return err
}

// Plan compares the website with the channel's head.
func (s *Site) Plan(ctx context.Context, channel *feed.Channel) (flow.Plan, error) {
	if channel == nil {
		return flow.Plan{}, nil
	}
	head, found := channel.Highest(func(v version.Version) bool { return v.Prerelease() == "" })
	var withdrawn []string // the finals above the head, highest first
	for _, release := range channel.Releases {
		if release.Version.Prerelease() == "" && (!found || release.Version.Compare(head.Version) > 0) {
			withdrawn = append(withdrawn, release.Tag)
		}
	}
	plans, err := s.planClosing(ctx, withdrawn)
	if err != nil || !found {
		return flow.Together(plans...), err
	}
	plan, err := s.planHead(ctx, channel, head, s.branch(head.Tag, len(withdrawn)))
	return flow.Together(append(plans, plan)...), err
}

// branch names the request for a head. Falling back to an earlier head needs a
// new request, so the name counts the withdrawn releases above it.
func (s *Site) branch(tag string, withdrawnAbove int) string {
	name := "slipway/" + s.Config.Project + "-" + tag
	if withdrawnAbove > 0 {
		name += fmt.Sprint("-fallback-", withdrawnAbove)
	}
	return name
}

// planClosing finds the open requests that would put a withdrawn release on the site.
func (s *Site) planClosing(ctx context.Context, withdrawn []string) ([]flow.Plan, error) {
	var plans []flow.Plan
	for position, tag := range withdrawn {
		for above := range position + 1 {
			pull, found, err := s.GitHub.FindPullRequest(ctx, s.Config.Website.GitHub, s.branch(tag, above))
			if err != nil {
				return nil, err
			}
			if found && pull.State == github.Open {
				finding := flow.Finding{Surface: "website", Subject: pull.URL, State: flow.Stale, Detail: "asks for the withdrawn " + tag}
				plans = append(plans, flow.Planned(finding, func(ctx context.Context) error {
					return s.GitHub.ClosePullRequest(ctx, s.Config.Website.GitHub, pull)
				}))
			}
		}
	}
	return plans, nil
}

func (s *Site) planHead(ctx context.Context, channel *feed.Channel, head feed.ID, branch string) (flow.Plan, error) {
	repository := s.Config.Website.GitHub
	refs, base, err := s.refs(ctx, git.BranchPrefix+branch)
	if err != nil {
		return flow.Plan{}, err
	}
	next := func(edit config.Edit, old string) string { return s.next(channel, head, edit, old) }
	finding := flow.Finding{Surface: "website", Subject: repository, State: flow.OK, Detail: "names " + head.Tag + " or later"}
	if _, files, err := s.edit(ctx, refs, base, next); err != nil || len(files) == 0 {
		return flow.Planned(finding, nil), err
	}
	pull, found, err := s.GitHub.FindPullRequest(ctx, repository, branch)
	switch {
	case err != nil:
		return flow.Plan{}, err
	case !found:
		finding.State, finding.Detail = flow.Missing, "no pull request for "+head.Tag
	case pull.State == github.Open:
		finding.State, finding.Detail = flow.Waiting, pull.URL+" is open"
	case pull.State == github.Closed:
		finding.State, finding.Detail = flow.Waiting, pull.URL+" was closed without a merge, and is left so"
	default:
		finding.Detail = pull.URL + " was merged"
	}
	return flow.Planned(finding, func(ctx context.Context) error { return s.propose(ctx, refs, base, branch, head, next) }), nil
}

// next never turns the site back, except from a withdrawn release.
func (s *Site) next(channel *feed.Channel, head feed.ID, edit config.Edit, old string) string {
	want := head.Tag
	named, err := s.Scheme.Parse(old)
	if edit.Value == "version" {
		want, named.Channel = head.Version.String(), s.Channel
		named.Version, err = version.Parse(old)
	}
	if err != nil || named.Channel != s.Channel || named.Version.Compare(head.Version) <= 0 {
		return want
	}
	for _, release := range channel.Releases {
		if release.Version == named.Version && release.Withdrawn != nil {
			return want
		}
	}
	return old
}

func (s *Site) refs(ctx context.Context, more ...string) (refs git.Refs, base string, err error) {
	base = s.Config.Website.Branch
	if base != "" {
		more = append(more, git.BranchPrefix+base)
	}
	if refs, err = s.Scratch.ListRefs(ctx, s.Remote, append(more, "HEAD")...); err != nil {
		return refs, "", err
	}
	if base == "" {
		base = refs.DefaultBranch
	}
	if refs.Branch(base) == "" {
		err = s.Config.Errorf("website.branch", "%s has no branch %q\nName the branch that the site is built from.", s.Config.Website.GitHub, base)
	}
	return refs, base, err
}

// edit applies the channel's edits to a branch, and returns the files that change.
func (s *Site) edit(ctx context.Context, refs git.Refs, branch string, next func(config.Edit, string) string) (*git.Snapshot, map[string]git.File, error) {
	snapshot, err := s.Scratch.SnapshotIn(ctx, s.Remote, refs, git.BranchPrefix+branch)
	if err != nil {
		return nil, nil, err
	}
	files := map[string]git.File{}
	var problems []error
	for i, edit := range s.Config.Website.Edits {
		if edit.Channel != s.Channel {
			continue
		}
		at, before := fmt.Sprintf("website.edits[%d]", i), files[edit.File].Data
		if before == nil {
			if before, err = snapshot.ReadFile(ctx, edit.File, MaxFileSize); errors.Is(err, fs.ErrNotExist) {
				problems = append(problems, s.Config.Errorf(at+".file", "%s has no %s on %s\nWrite the path from that repository's root.", s.Config.Website.GitHub, edit.File, branch))
				continue
			} else if err != nil {
				return nil, nil, err
			}
		}
		after, err := replace(before, regexp.MustCompile(edit.Pattern), func(old string) string { return next(edit, old) })
		if err != nil {
			problems = append(problems, s.Config.Errorf(at+".pattern", "%s in %s: %w", edit.File, s.Config.Website.GitHub, err))
		} else if !bytes.Equal(before, after) {
			files[edit.File] = git.File{Data: after}
		}
	}
	return snapshot, files, errors.Join(problems...)
}

// propose builds on the branch if it is there already, so nobody's commit on it is lost.
func (s *Site) propose(ctx context.Context, refs git.Refs, base, branch string, head feed.ID, next func(config.Edit, string) string) error {
	from, title := base, fmt.Sprintf("Update %s to %s", s.Config.Project, head.Tag)
	if refs.Branch(branch) != "" {
		from = branch
	}
	parent, files, err := s.edit(ctx, refs, from, next)
	if err != nil {
		return err
	}
	if len(files) > 0 {
		commit, err := s.Scratch.Commit(ctx, git.Change{Parent: parent, Files: files, Message: title, Time: s.Now()})
		if err != nil {
			return err
		}
		if err := s.Scratch.Push(ctx, s.Remote, git.Update{Ref: git.BranchPrefix + branch, Old: refs.Branch(branch), New: commit}); err != nil {
			return err
		}
	}
	body := fmt.Sprintf("`%s` is the newest release on the %s channel of %s.", strings.ReplaceAll(head.Tag, "`", ""), s.Channel, s.Config.GitHub)
	_, err = s.GitHub.CreatePullRequest(ctx, s.Config.Website.GitHub, github.NewPullRequest{Title: title, Body: body, Head: branch, Base: base})
	if errors.Is(err, github.ErrNoCommits) {
		return fault.Refused("%w\nDelete the branch %s, whose change was taken and undone, and run again.", err, branch)
	}
	return err
}
