package git

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Files returns, sorted, the paths that "git add --all" would keep or add, and those of deleted files.
func (c *Checkout) Files(ctx context.Context) ([]string, error) {
	out, err := c.git.run(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	return slices.Compact(slices.Sorted(slices.Values(split(out, 0)))), err
}

// A DatedTag is a tag with the time at which it was made. A lightweight tag has its commit's.
type DatedTag struct {
	Name string
	Time time.Time
}

// DatedTags returns the clone's tags, oldest first.
func (c *Checkout) DatedTags(ctx context.Context) ([]DatedTag, error) {
	out, err := c.git.run(ctx, "for-each-ref", "--sort=version:refname", "--sort=creatordate", "--format=%(refname:strip=2) %(creatordate:unix)", TagPrefix)
	var tags []DatedTag
	for _, line := range split(out, '\n') {
		name, date, _ := strings.Cut(line, " ")
		seconds, _ := strconv.ParseInt(date, 10, 64) // a tag of a blob has no date
		tags = append(tags, DatedTag{name, time.Unix(seconds, 0).UTC()})
	}
	return tags, err
}

// Setting returns a value of the user's git configuration with a leading ~ expanded, or "" if it is not set.
func (c *Checkout) Setting(ctx context.Context, key string) (string, error) {
	return c.git.run(ctx, "config", "--type=path", "--default=", "--get", key)
}

// DefaultBranch returns origin's default branch as the clone knows it, else main, master or the current one.
func (c *Checkout) DefaultBranch(ctx context.Context) (string, error) {
	_, name, err := c.refsOfOrigin(ctx)
	return name, err
}
