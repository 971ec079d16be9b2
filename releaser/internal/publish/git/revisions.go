package git

import (
	"context"
	"errors"
	"io/fs"
	"strings"
)

// maxRevisions bounds how far back a file is followed.
const maxRevisions = 50

// FindRevision returns the newest content that a file has had, up to a commit of the remote, and that accept
// accepts. It returns nil if there is none. The history is fetched apart from that of any other repository.
func FindRevision(ctx context.Context, env []string, remote Remote, commit ID, path string, limit int64, accept func([]byte) bool) ([]byte, error) {
	s, err := NewScratch(env, nil)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if err := s.Fetch(ctx, remote, commit); err != nil {
		return nil, err
	}
	listed, err := s.history.run(ctx, "rev-list", "--first-parent", string(commit), "--", ":(literal)"+path)
	if err != nil {
		return nil, err
	}
	ids := strings.Fields(listed)
	for _, id := range ids[:min(len(ids), maxRevisions)] {
		switch data, err := s.ReadFile(ctx, ID(id), path, limit); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case accept(data):
			return data, nil
		}
	}
	return nil, nil
}
