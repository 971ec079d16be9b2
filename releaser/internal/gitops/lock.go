package gitops

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"regexp"
	"slices"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/gitops/pin"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

const (
	lockSchema = 1
	// maxMoves is how many moves a lock keeps, and maxVersions how many of its versions are read.
	maxMoves    = 20
	maxVersions = 20
)

var validName = regexp.MustCompile(`^\w+([.-]\w+)*$`)

// lockPath ends in neither .json nor .yaml, which Flux and Argo CD would try to apply.
func lockPath(name string) string { return ".slipway/follow/" + name + ".lock" }

// A lock is what one run tells the next.
type lock struct {
	Schema  int    `json:"schema"`
	Project string `json:"project"`
	// Files are those that follow the feed.
	Files []string `json:"files"`
	// Feed has no URL, which may hold a login.
	Feed state.Feed `json:"feed"`
	// Moves are oldest first.
	Moves []lockedMove `json:"moves,omitempty"`
	// Closed are the tags whose pull request a person has closed.
	Closed []string `json:"closed,omitempty"`
}

type lockedMove struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// readLock returns the zero lock if there is none.
func readLock(ctx context.Context, files tree, name string) (l lock, err error) {
	data, err := files.read(ctx, lockPath(name))
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	} else if err != nil {
		return l, err
	}
	if data, err = textfile.Decode(lockPath(name), data); err != nil {
		return l, err
	}
	switch err := json.Unmarshal(data, &l); {
	case l.Schema > lockSchema:
		return lock{}, fault.Refused("%s was written by a newer Slipway\nUpgrade Slipway.", lockPath(name))
	case err != nil || l.Schema != lockSchema:
		return lock{}, fault.Invalid("%s is damaged\nRestore it from git. After a merge conflict, take the side with the higher sequence.", lockPath(name))
	}
	return l, nil
}

// readHistory returns what the versions of the lock in a commit's history know together.
func readHistory(ctx context.Context, scratch *git.Scratch, commit git.ID, name string) (all lock, err error) {
	commits, err := scratch.CommitsChanging(ctx, commit, lockPath(name), maxVersions)
	if err != nil {
		return all, err
	}
	for i, id := range slices.Backward(commits) {
		l, err := readLock(ctx, commitTree{scratch, id}, name)
		if err != nil && (i == 0 || !errors.Is(err, fault.ErrInvalid)) { // an earlier one may have been repaired since
			return all, err
		}
		all = all.merge(l)
	}
	return all, nil
}

// merge adds what a later lock knows. The feed with the higher sequence counts.
func (l lock) merge(later lock) lock {
	if later.Schema == 0 {
		return l
	}
	if later.Feed.Sequence >= l.Feed.Sequence {
		l.Feed = later.Feed
	}
	l.Schema, l.Project, l.Files, l.Closed = later.Schema, later.Project, later.Files, later.Closed
	for _, m := range later.Moves {
		l.addMove(m)
	}
	return l
}

func (l *lock) addMove(m lockedMove) {
	moves := append(slices.DeleteFunc(slices.Clone(l.Moves), func(other lockedMove) bool { return other == m }), m)
	l.Moves = moves[max(0, len(moves)-maxMoves):]
}

func (l lock) encode() []byte {
	data, _ := json.MarshalIndent(l, "", "  ") // strings and numbers
	return append(data, '\n')
}

// readFeed verifies the feed against what the lock knows, and notes it there.
func (l *lock) readFeed(ctx context.Context, r Request) (read source.Fetched, err error) {
	trust, err := l.Feed.Trust(l.Project, r.Keys, r.Now)
	if err != nil {
		return read, err
	}
	trust.AllowExpired = r.AcceptExpired
	read, err = r.Source.Fetch(ctx, r.FeedURL, trust)
	if errors.Is(err, feed.ErrExpired) && !airgap.IsAddress(r.FeedURL) { // its usual advice names a flag of `slipway upgrade`
		return read, fault.Refused("%s\nCheck this machine's clock, then ask the project's maintainers to run `slipway feed renew`.", textfile.FirstLine(err.Error()))
	} else if err != nil {
		return read, err
	}
	l.Schema, l.Project = lockSchema, read.Project
	return read, l.Feed.Remember("", read.Feed, trust.Keys)
}

// claim notes the files that follow the feed. It refuses a lock that serves others, such as those of another cluster.
func (l *lock) claim(ctx context.Context, files tree, name string, pins []pin.Pin) error {
	var own []string
	for _, p := range pins {
		own = append(own, p.File)
	}
	if !slices.ContainsFunc(l.Files, func(file string) bool { return slices.Contains(own, file) }) {
		for _, file := range l.Files {
			if _, err := files.read(ctx, file); err == nil {
				return fault.Invalid("%s is the lock of %s, which is not among these files\nGive each set of files its own --name, such as --name %s-staging.",
					lockPath(name), file, l.Project)
			}
		}
	}
	l.Files = slices.Compact(slices.Sorted(slices.Values(own)))
	return nil
}

// declined returns the releases that a person has turned down: by closing the pull request, or by undoing the move.
func (l lock) declined(channel *feed.Channel, installed feed.ID) []string {
	tags := slices.Clone(l.Closed)
	// Newest first. The moves that led straight to a release from which Slipway went back were undone by no person.
	var withdrawnFrom string
	for _, m := range slices.Backward(l.Moves) {
		if m.To == withdrawnFrom {
			withdrawnFrom = m.From
			continue
		}
		withdrawnFrom = ""
		switch from, to := channel.Find(m.From), channel.Find(m.To); {
		case to == nil:
		case to.Version.Compare(installed.Version) > 0 || m.From == installed.Tag:
			tags = append(tags, m.To)
		case from != nil && from.Version.Compare(to.Version) > 0:
			withdrawnFrom = m.From
		}
	}
	return tags
}
