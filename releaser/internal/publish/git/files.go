package git

import (
	"context"
	"strconv"
)

// ListFiles returns the paths of a fetched commit's files at or below a path. There is none if the path is absent.
func (s *Scratch) ListFiles(ctx context.Context, commit ID, path string) ([]string, error) {
	if err := checkIDs(commit); err != nil {
		return nil, err
	}
	out, err := s.history.withEnv("GIT_LITERAL_PATHSPECS=1").run(ctx, "ls-tree", "-r", "-z", "--name-only", string(commit), "--", path)
	return split(out, 0), err
}

// CommitsChanging returns the newest commits in a fetched commit's history that change a path, newest first.
func (s *Scratch) CommitsChanging(ctx context.Context, commit ID, path string, most int) ([]ID, error) {
	if err := checkIDs(commit); err != nil {
		return nil, err
	}
	out, err := s.history.withEnv("GIT_LITERAL_PATHSPECS=1").run(ctx, "rev-list", "--topo-order", "--max-count="+strconv.Itoa(most), string(commit), "--", path)
	var ids []ID
	for _, id := range split(out, '\n') {
		ids = append(ids, ID(id))
	}
	return ids, err
}
