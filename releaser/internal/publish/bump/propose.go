package bump

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/slipway/slipway/releaser/internal/diff"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/notes"
	"github.com/slipway/slipway/releaser/version"
)

// Subject returns the subject of the commit that prepares a tag.
func Subject(tag string) string { return "chore: release " + tag }

// PackageSubject returns the subject of the commit that brings a formula or a krew manifest in the project's own repository to a tag.
func PackageSubject(manager, name, tag string) string {
	return "chore: update " + name + " to " + tag + " in " + manager
}

var ownSubject = regexp.MustCompile(`^chore: (release \S+|update \S+ to \S+ in (homebrew|krew))( \(#\d+\))?$`)

// Changes returns the commits without those that prepared a release, or that a release made.
func Changes(commits []git.LogEntry) []git.LogEntry {
	return slices.DeleteFunc(slices.Clone(commits), func(c git.LogEntry) bool { return ownSubject.MatchString(c.Subject) })
}

// A Proposal is the version that the changes call for.
type Proposal struct {
	Tag version.Tag
	// Bump is empty for a first release, and on a calendar channel.
	Bump version.Bump
	// Reasons are plain text, and hold the subjects of commits.
	Reasons []string
}

// maxReasons is how many commits or findings of one kind are named.
const maxReasons = 5

// Propose weighs the commits since [Tree.LastFinal], and what `slipway diff` has found.
func (t Tree) Propose(commits []git.LogEntry, report diff.Report) (p Proposal, err error) {
	if p.Tag, err = t.after("", ""); err != nil {
		return p, err
	}
	breaks, adds := notes.Impact(commits)
	findings := report.Unaccepted()
	p.Reasons = slices.Concat(
		some(findings, "breaking findings", func(f diff.Finding) string { return "slipway diff finds a breaking change: " + f.Message }),
		some(breaks, "breaking commits", func(c git.LogEntry) string { return "commit " + c.ID.Short() + " is marked as breaking: " + c.Subject }))
	last := t.LastFinal()
	switch isBreaking := len(p.Reasons) > 0; {
	case t.Scheme.IsCalendar(p.Tag.Name):
		p.Reasons = append(p.Reasons, "channel "+t.Channel()+" counts by the calendar")
	case last.Name == "":
		p.Reasons = []string{"there is no final release to compare with"}
	case t.isBackport(last):
		p.Bump, p.Reasons = version.Patch, append(p.Reasons, "a later minor version is released, so this branch gets patches")
	case isBreaking && last.Version.Major() == 0:
		p.Bump, p.Reasons = version.Minor, append(p.Reasons, "below 1.0.0, a breaking change raises the minor version")
	case isBreaking:
		p.Bump = version.Major
	case len(adds) > 0:
		p.Bump = version.Minor
		p.Reasons = some(adds, "features", func(c git.LogEntry) string { return "commit " + c.ID.Short() + " is a feature: " + c.Subject })
	default:
		p.Bump, p.Reasons = version.Patch, []string{"no commit since " + last.Name + " is marked as a feature or as breaking"}
	}
	p.Reasons = append(p.Reasons, some(report.NotCompared, "gaps", func(g diff.Gap) string { return "slipway diff did not compare " + g.Subject + ": " + g.Reason })...)
	p.Tag, err = t.after(p.Bump, "")
	return p, err
}

func (t Tree) isBackport(last version.Tag) bool {
	newest := t.highest(false, func(version.Tag) bool { return true }).Version
	return newest.Major() != last.Version.Major() || newest.Minor() != last.Version.Minor()
}

func some[T any](items []T, plural string, describe func(T) string) (lines []string) {
	for _, item := range items[:min(len(items), maxReasons)] {
		lines = append(lines, fmt.Sprintf("%.400s", describe(item)))
	}
	if len(items) > maxReasons {
		lines = append(lines, fmt.Sprintf("there are %d %s in all", len(items), plural))
	}
	return lines
}

// Choose returns the tag that the options name, else the earlier choice if that is not the zero Tag, else the proposed one.
func (t Tree) Choose(p Proposal, earlier version.Tag) (version.Tag, error) {
	if t.IsChosen() {
		return t.after(cmp.Or(t.Options.Bump, p.Bump), t.Options.Pre)
	}
	tag := cmp.Or(earlier, p.Tag)
	if err := t.Scheme.CheckSequence(tag.Name, t.Tags); err != nil {
		return tag, fault.Refused("the chosen version cannot be released: %w", err)
	}
	return tag, nil
}
