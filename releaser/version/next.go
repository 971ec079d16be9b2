package version

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Bump names the number of a semantic version that the next tag raises.
type Bump string

// The numbers that can be raised.
const (
	Patch Bump = "patch"
	Minor Bump = "minor"
	Major Bump = "major"
)

// NextOptions says which tag [Scheme.Next] is to find.
type NextOptions struct {
	// Channel is empty for the default channel.
	Channel string
	// Bump is for {semver} channels. Empty means Patch, but 0.1.0 for a first tag.
	Bump Bump
	// Pre asks a {semver} channel for a pre-release with this word, such as "rc".
	Pre string
	// Date gives a calendar channel its year and month, in Date's own time zone.
	Date time.Time
	// Reachable lists the tags in the history of the commit to be tagged. The
	// count goes on from the highest of them, so a release branch gets a
	// backport. If the channel has none of them, it goes on from its highest tag.
	Reachable []string
}

// Next returns the tag that follows names, which are all of the repository's
// tags. Its version is not taken, and it passes [Scheme.CheckSequence].
//
// After a pre-release comes its final, unless the bump asks for more than the
// pre-release already raised. A new pre-release is spelled like the ones before
// it (rc2, beta.0), or else like rc.1.
func (s *Scheme) Next(names []string, opts NextOptions) (Tag, error) {
	c, err := s.channel(opts.Channel)
	if err != nil {
		return Tag{}, err
	}
	next := c.nextSemver
	if c.grammars[0].calendar() {
		next = c.nextCalendar
	}
	v, err := next(names, opts)
	if err != nil {
		return Tag{}, err
	}
	name := c.grammars[0].format(v)
	e, ok := c.parse(name)
	if !ok {
		return Tag{}, fmt.Errorf("the next tag, %s, would not fit %q\nKeep tags within %d bytes, and years within the grammar's digits.", name, c.grammars[0].text, MaxLength)
	}
	return e.Tag, nil
}

func (c *channel) nextCalendar(names []string, opts NextOptions) (Version, error) {
	if opts.Bump != "" || opts.Pre != "" {
		return Version{}, fmt.Errorf("channel %s counts by the calendar, so it has no bumps and no pre-releases\nLeave them out, or choose another channel.", c.name)
	}
	if opts.Date.IsZero() {
		return Version{}, fmt.Errorf("channel %s counts by the calendar\nGive a date.", c.name)
	}
	last := Version{major: uint64(max(opts.Date.Year(), 0)), minor: uint64(opts.Date.Month())}
	if c.grammars[0].shortYear() {
		last.major %= 100
	}
	return c.after(last, Patch, names), nil
}

func (c *channel) nextSemver(names []string, opts NextOptions) (Version, error) {
	if !slices.Contains([]Bump{"", Patch, Minor, Major}, opts.Bump) {
		return Version{}, fmt.Errorf("there is no bump %q\nUse patch, minor or major.", opts.Bump)
	}
	if opts.Pre != "" && !preWord.MatchString(opts.Pre) {
		return Version{}, errors.New("a pre-release is named by a word of letters\nGive the word alone, such as rc; its number is added.")
	}
	line := c.line(names)
	if len(line) == 0 && opts.Bump == "" {
		opts.Bump = Minor
	}
	next := c.after(base(line, opts.Reachable), opts.Bump, names)
	if opts.Pre == "" {
		return next, nil
	}
	return nextPrerelease(next, opts.Pre, c.sorted(names), line)
}

// base returns the version that the count goes on from.
func base(line []entry, reachable []string) Version {
	if len(line) == 0 {
		return Version{}
	}
	inHistory := make(map[string]bool, len(reachable))
	for _, name := range reachable {
		inHistory[name] = true
	}
	for _, e := range slices.Backward(line) {
		if inHistory[e.Name] {
			return e.Version
		}
	}
	return line[len(line)-1].Version
}

// after returns the first free final version that bump leads to from last. It
// also passes what other branches have released in the same series.
func (c *channel) after(last Version, bump Bump, names []string) Version {
	next := last.bumped(bump)
	for _, e := range c.line(names) {
		if v := e.Version; v.pre == "" && v.Compare(next) >= 0 && sameSeries(v, next, bump) {
			next = v.bumped(bump)
		}
	}
	// A stray leads nowhere, but its number is taken.
	for _, e := range c.sorted(names) {
		if e.Version == next {
			next = next.bumped(bump)
		}
	}
	return next
}

// sameSeries reports whether v and w agree in the numbers that bump leaves alone.
func sameSeries(v, w Version, bump Bump) bool {
	return bump == Major || v.major == w.major && (bump == Minor || v.minor == w.minor)
}

// bumped returns the lowest final version above v that is a release of bump's kind.
func (v Version) bumped(bump Bump) Version {
	var next Version
	switch bump {
	case Major:
		if next = (Version{major: v.major}); next.Compare(v) <= 0 {
			next.major++
		}
	case Minor:
		if next = (Version{major: v.major, minor: v.minor}); next.Compare(v) <= 0 {
			next.minor++
		}
	default:
		if next = v.final(); next == v {
			next.patch++
		}
	}
	return next
}
