package git

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A Landing is a change that has reached a branch: a commit, or a merge, on its line of first parents.
type Landing struct {
	Time time.Time
	// Before is a commit that has the paths as they were until then.
	Before ID
}

// Landings returns those in a fetched commit's history that have changed any of the paths since a time, newest first.
func (s *Scratch) Landings(ctx context.Context, commit ID, since time.Time, paths ...string) ([]Landing, error) {
	if err := checkIDs(commit); err != nil {
		return nil, err
	}
	args := []string{"rev-list", "--first-parent", "--timestamp", "--parents", fmt.Sprint("--max-age=", max(0, since.Unix()+1)), string(commit), "--"}
	out, err := s.history.withEnv("GIT_LITERAL_PATHSPECS=1").run(ctx, append(args, paths...)...)
	if err != nil {
		return nil, err
	}
	var landings []Landing
	for _, line := range split(out, '\n') {
		fields := strings.Fields(line)
		if len(fields) < 3 { // it has made the paths
			continue
		}
		seconds, err := strconv.ParseInt(fields[0], 10, 64)
		if err != nil {
			return nil, fmt.Errorf("reading the time of commit %s: %w", fields[1], err)
		}
		landings = append(landings, Landing{Time: time.Unix(seconds, 0), Before: ID(fields[2])})
	}
	return landings, nil
}
