package pages

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/internal/publish/bucket"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A commit is the files that change where the index is, and where the pages are.
type commit struct {
	charts, pages map[string]git.File
	// unserved is the new content of [UnservedFile], if that changes.
	unserved []byte
	message  string
	time     time.Time
}

// onlyUnlists reports whether the index gains no chart.
func (c commit) onlyUnlists() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Keys(c.charts)), bucket.IsImmutable)
}

// push writes charts first and the served feed last, so that a reader never
// learns of something that is not there. Within one repository it is one atomic push.
//
// A bucket has no such push. Its objects are read first, then the feed's ref is moved or
// found unmoved, and then they are replaced if they are still as read. So none is replaced
// by what follows from an older feed than its own.
func (s *Site) push(ctx context.Context, v *view, c commit) error {
	files, err := s.filesOf(ctx, v, c)
	if err != nil {
		return err
	}
	order := s.writeOrder(c)
	for _, p := range order {
		if tree, isBucket := v.at[p].(*bucketTree); isBucket {
			if err := tree.prepare(ctx, files[p]); err != nil {
				return err
			}
		}
	}
	feedTip := v.snapshot(s.feedPlace()).Commit
	var batch []git.Update
	for i, p := range order {
		if tree, isBucket := v.at[p].(*bucketTree); isBucket {
			if err := s.followFeed(ctx, feedTip, tree, files[p]); err != nil && p != s.pagesPlace() && c.onlyUnlists() {
				return fmt.Errorf("%w: %w", ErrIndex, err)
			} else if err != nil {
				return err
			}
			continue
		}
		if parent := v.snapshot(p); len(files[p]) > 0 {
			id, err := s.Scratch.Commit(ctx, git.Change{Parent: parent, Files: files[p], Message: c.message, Time: c.time})
			if err != nil {
				return err
			}
			if id != parent.Commit {
				batch = append(batch, git.Update{Ref: p.ref, Old: parent.Commit, New: id})
			}
			if p == s.feedPlace() {
				feedTip = id
			}
		}
		if lastHere := i == len(order)-1 || order[i+1].repository != p.repository; lastHere && len(batch) > 0 {
			if err := s.Scratch.Push(ctx, s.Remote(p.repository), batch...); err != nil {
				return err
			}
			batch = nil
		}
	}
	return nil
}

// filesOf returns what a commit changes in each place, the feed's ref among them.
func (s *Site) filesOf(ctx context.Context, v *view, c commit) (map[place]map[string]git.File, error) {
	files := map[place]map[string]git.File{s.indexPlace(): {}, s.pagesPlace(): {}}
	maps.Copy(files[s.indexPlace()], c.charts)
	maps.Copy(files[s.pagesPlace()], c.pages)
	owned, err := v.owned.with(files)
	if err != nil {
		return nil, err
	}
	files[s.feedPlace()] = map[string]git.File{}
	if !s.Config.Pages.None || len(c.charts) > 0 {
		files[s.feedPlace()][ownedFile] = git.File{Data: owned}
	}
	if c.unserved != nil {
		files[s.feedPlace()][UnservedFile] = git.File{Data: c.unserved}
	}
	if signed, changes := c.pages[FeedFile]; changes {
		files[s.feedPlace()][FeedFile] = signed
		if id, err := v.at[s.feedPlace()].BlobID(ctx, UnservedFile); err != nil {
			return nil, err
		} else if id != "" {
			files[s.feedPlace()][UnservedFile] = git.File{Remove: true}
		}
	}
	return files, nil
}

func (s *Site) writeOrder(c commit) []place {
	index, stored, served := s.indexPlace(), s.feedPlace(), s.pagesPlace()
	switch {
	case s.Config.Pages.None && len(c.charts) == 0:
		return []place{stored}
	case s.Config.Pages.None:
		return []place{stored, index}
	case index == served || index.isBucket() && len(c.charts) == 0:
		return []place{stored, served}
	case !index.isBucket():
		return []place{index, stored, served}
	case !c.onlyUnlists():
		return []place{stored, index, served}
	}
	// The index only loses entries. Failing to write it must not keep a withdrawal from clusters.
	return []place{stored, served, index}
}

// followFeed writes a bucket's mutable files, which follow from the feed at tip. It has
// the caller plan again if the feed has moved on, before the writes or during them.
func (s *Site) followFeed(ctx context.Context, tip git.ID, tree *bucketTree, files map[string]git.File) error {
	if len(files) == 0 {
		return nil
	}
	unmoved := func() error {
		refs, err := s.Scratch.ListRefs(ctx, s.Remote(s.Config.GitHub), FeedRef)
		if err == nil && refs.ByName[FeedRef].ID != tip {
			return retry.Transient(errors.New("another run has changed the feed"))
		}
		return err
	}
	if err := unmoved(); err != nil {
		return err
	}
	if err := tree.write(ctx, files, false); err != nil {
		return err
	}
	return unmoved()
}
