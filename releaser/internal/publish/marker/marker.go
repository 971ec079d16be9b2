// Package marker remembers, in git refs of the project, what was done that
// cannot be looked at afterwards: a mail, a webhook, a repository_dispatch.
package marker

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"time"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git"
)

const (
	fileName = "marker.json"
	maxSize  = 64 << 10
)

// A State says how far the sending has come.
type State string

// The states. After Sending, nobody knows whether the message arrived.
const (
	Sending State = "sending"
	Sent    State = "sent"
)

// A Note is what a marker says. The zero Note is no marker.
type Note struct {
	Tag   string    `json:"tag"`
	State State     `json:"state"`
	Time  time.Time `json:"time"`
	// Claim is random, so that a run knows its own marker even if the reply to its push was lost.
	Claim string `json:"claim,omitempty"`
}

// A Marker is a ref as it was when it was read.
type Marker struct {
	Note

	store  Store
	ref    string
	commit git.ID
}

// A Store is the markers of one repository.
type Store struct {
	Scratch *git.Scratch
	Remote  git.Remote
}

// Read returns the marker at a ref, which need not exist.
func (s Store) Read(ctx context.Context, ref string) (*Marker, error) {
	refs, err := s.Scratch.ListRefs(ctx, s.Remote, ref)
	if err != nil {
		return nil, err
	}
	snapshot, err := s.Scratch.SnapshotIn(ctx, s.Remote, refs, ref)
	if err != nil {
		return nil, err
	}
	m := &Marker{store: s, ref: ref, commit: snapshot.Commit}
	if m.commit == "" {
		return m, nil
	}
	data, err := snapshot.ReadFile(ctx, fileName, maxSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if json.Unmarshal(data, &m.Note) != nil || m.State == "" {
		return nil, fault.Refused("%s is not a marker that Slipway wrote\nDelete the ref to have the message sent again.", ref)
	}
	return m, nil
}

// Replace writes the note, or for the zero Note deletes the ref. It fails with
// [git.ErrStale] if the ref has moved since it was read. The commit has no
// parent and no project file, so a workflow's token may push it.
func (m *Marker) Replace(ctx context.Context, note Note) error {
	var commit git.ID
	if note != (Note{}) {
		data, err := json.Marshal(note)
		if err != nil {
			return err
		}
		change := git.Change{Message: "Mark " + note.Tag + " as " + string(note.State), Time: note.Time, Files: map[string]git.File{fileName: {Data: data}}}
		if commit, err = m.store.Scratch.Commit(ctx, change); err != nil {
			return err
		}
	}
	return m.store.Scratch.Push(ctx, m.store.Remote, git.Update{Ref: m.ref, Old: m.commit, New: commit})
}
