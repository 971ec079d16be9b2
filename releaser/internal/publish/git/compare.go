package git

import (
	"context"
)

// Ancestors returns a fetched commit and every commit in its history.
func (s *Scratch) Ancestors(ctx context.Context, commit ID) (map[ID]bool, error) {
	if err := checkIDs(commit); err != nil {
		return nil, err
	}
	out, err := s.history.run(ctx, "rev-list", string(commit), "--")
	ancestors := map[ID]bool{}
	for _, id := range split(out, '\n') {
		ancestors[ID(id)] = true
	}
	return ancestors, err
}

// Diff returns the patch that turns one branch of the mirror into another.
func (m *Mirror) Diff(ctx context.Context, from, to string) (string, error) {
	patch, err := m.git.run(ctx, "diff-tree", "--patch", BranchPrefix+from, BranchPrefix+to, "--")
	return patch + "\n", err
}
