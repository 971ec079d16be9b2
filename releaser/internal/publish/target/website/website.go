// Package website has a website name a channel's head: by one pull request, or
// by a repository_dispatch. It also reads what the site serves.
package website

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/marker"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/target/downstream"
	"github.com/slipway/slipway/releaser/internal/textfile"
	"github.com/slipway/slipway/releaser/version"
)

// MaxFileSize is the largest file that is edited.
const MaxFileSize = 8 << 20

// surface names the findings about the website's repository.
const surface = "website"

// A Site is the website of one channel of a project.
type Site struct {
	Config  *config.Config // its Website is set
	Scheme  *version.Scheme
	Channel string
	// Releases reads the channel from the feed as it is now. Before its first release that gives nil.
	Releases func(context.Context) (*feed.Channel, error)

	Scratch *git.Scratch
	// Remote and GitHub reach the website and its fork.
	Remote func(repository string) git.Remote
	GitHub *github.Client
	// Markers are in the project's own repository.
	Markers marker.Store
	Now     func() time.Time
	// Did hears of each write that has succeeded.
	Did func(text string)
}

func (s *Site) repository() *downstream.Repository {
	return &downstream.Repository{
		Config: s.Config, At: "website", Destination: s.Config.Website.Destination(), Credentials: config.WebsiteCredentials(),
		Surface: surface, Title: downstream.Updating(s.Config.Project), BranchPrefix: "slipway/" + s.Config.Project + "-",
		Channel: s.Channel, Releases: s.Releases, Edit: s.change,
		Scratch: s.Scratch, Remote: s.Remote, GitHub: s.GitHub, Now: s.Now, Did: s.Did,
	}
}

// Check reports what would keep the channel's next head from reaching the website as it is now.
func (s *Site) Check(ctx context.Context) error {
	if !s.Config.Website.Proposes(s.Channel) {
		return s.repository().CheckAccess(ctx)
	}
	branch, err := s.repository().Check(ctx)
	if err == nil {
		_, err = s.edit(ctx, branch, func(_, old string) string { return old })
	}
	return err
}

// Plan compares the website's repository with the channel's head.
func (s *Site) Plan(ctx context.Context) (reconcile.Plan, error) {
	var pulls reconcile.Plan
	var pullsErr error
	if s.Config.Website.Proposes(s.Channel) {
		pulls, pullsErr = s.repository().Plan(ctx)
	}
	dispatch, dispatchErr := s.planDispatch(ctx)
	return reconcile.Together(pulls, dispatch), errors.Join(pullsErr, dispatchErr)
}

// change only reports a website that names a withdrawn release, when there is none to fall back to.
func (s *Site) change(ctx context.Context, branch downstream.Branch, channel *feed.Channel) (change downstream.Change, err error) {
	hasHead := downstream.Head(channel).Tag != ""
	change.Files, err = s.edit(ctx, branch, func(value, old string) string {
		if hasHead {
			return s.next(channel, value, old)
		}
		if tag := downstream.WithdrawnNamed(channel, old); tag != "" {
			change.Waiting = downstream.StuckOn(tag)
		}
		return old
	})
	return change, err
}

// A rewrite returns what should stand where a file has old. Value is "tag" or "version".
type rewrite func(value, old string) string

// next never turns the site back, except from a withdrawn release.
func (s *Site) next(channel *feed.Channel, value, old string) string {
	head := downstream.Head(channel)
	want := head.Tag
	named, err := s.Scheme.Parse(old)
	if value == "version" {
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

// edit applies the channel's edits to a branch, and returns the files that change.
func (s *Site) edit(ctx context.Context, branch downstream.Branch, next rewrite) (_ map[string]git.File, err error) {
	files := map[string]git.File{}
	var problems []error
	for i, edit := range s.Config.Website.Edits {
		if edit.Channel != s.Channel {
			continue
		}
		at, before := fmt.Sprintf("website.edits[%d]", i), files[edit.File].Data
		if before == nil {
			if before, err = branch.ReadFile(ctx, edit.File, MaxFileSize); errors.Is(err, fs.ErrNotExist) {
				problems = append(problems, s.Config.Errorf(at+".file", "%s has no %s on %s\nWrite the path from that repository's root.", s.Config.Website.GitHub, edit.File, branch.Name))
				continue
			} else if err != nil {
				return nil, err
			}
		}
		after, err := textfile.ReplaceVersions(before, regexp.MustCompile(edit.Pattern), func(old string) string { return next(edit.Value, old) })
		if err != nil {
			problems = append(problems, s.Config.Errorf(at+".pattern", "%s in %s: %w", edit.File, s.Config.Website.GitHub, err))
		} else if !bytes.Equal(before, after) {
			files[edit.File] = git.File{Data: after}
		}
	}
	return files, errors.Join(problems...)
}
