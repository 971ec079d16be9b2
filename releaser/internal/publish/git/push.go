package git

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway/slipway/releaser/internal/retry"
)

// An Update moves a ref of a remote, if it still is where it was seen.
type Update struct {
	Ref string // the full name
	Old ID     // empty if the ref must be absent
	New ID     // empty to delete the ref; it need not descend from Old
}

// Push applies all of the updates or none.
//
// If a ref is not at Old the error matches [ErrStale]. That holds even if it is
// at New, so that of two runs with equal commits only one has made the ref; only
// then may the other updates have been applied. A push that a rule of the server
// forbids is a fault.Refused. After any other error the push may have landed.
func (s *Scratch) Push(ctx context.Context, remote Remote, updates ...Update) error {
	if len(updates) == 0 {
		return nil
	}
	var flags, refspecs []string
	for _, u := range updates {
		if err := u.check(); err != nil {
			return err
		}
		flags = append(flags, fmt.Sprintf("--force-with-lease=%s:%s", u.Ref, u.Old))
		refspecs = append(refspecs, fmt.Sprintf("%s:%s", u.New, u.Ref))
	}
	if len(updates) > 1 {
		flags = append(flags, "--atomic")
	}
	return s.aside(s.shallowCommits(), func(git runner) error {
		report, err := remote.run(ctx, git, pushArgs(slices.Concat(flags, refspecs)...)...)
		if saysIncomplete.MatchString(said(err)) {
			// Git wanted to send files that the snapshot left out, which it does
			// only if the snapshot is no longer a tip of the remote.
			return retry.Transient(fmt.Errorf("git push %s: the parent commit's branch: %w", remote, ErrStale))
		}
		return remote.pushOutcome(report, err, updates)
	})
}

func (u Update) check() error {
	if err := checkRef(u.Ref); err != nil {
		return err
	}
	return checkIDs(slices.DeleteFunc([]ID{u.Old, u.New}, func(id ID) bool { return id == "" })...)
}

// shallowCommits returns the commits whose parents may not be here.
func (s *Scratch) shallowCommits() []ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	var shallow []ID
	for id, cut := range s.tips {
		if cut {
			shallow = append(shallow, id)
		}
	}
	return shallow
}

// pushArgs turns off everything that the user's settings could add to a push.
func pushArgs(rest ...string) []string {
	return append([]string{"push", "--porcelain", "--progress", "--no-thin", "--no-verify", "--no-signed",
		"--no-follow-tags", "--recurse-submodules=no", remoteName}, rest...)
}
