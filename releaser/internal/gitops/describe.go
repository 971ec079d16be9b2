package gitops

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/notes"
	"github.com/slipway/slipway/releaser/internal/publish/releasepr"
)

// Slipway's part of the pull request's body lies between these. The first is followed by the tag.
const (
	partStart = "<!-- slipway follow "
	partEnd   = "<!-- end of slipway follow -->"
)

// GitHub takes a body of 65,536 characters. These leave some for what a person adds.
const (
	maxSummary  = 20_000
	maxNotes    = 36_000
	maxReleases = 20
)

var ownPart = regexp.MustCompile(`(?s)` + partStart + `(\S*) -->.*?` + partEnd)

// proposedIn returns the tag that a pull request's body proposes, or "".
func proposedIn(body string) (tag string) {
	if parts := ownPart.FindStringSubmatch(body); parts != nil {
		tag, _ = url.QueryUnescape(parts[1])
	}
	return tag
}

func withPart(body, part string) string { return releasepr.WithPart(body, ownPart, part) }

var (
	// active matches the start of what GitHub acts on: a mention, an issue's number or address, and a comment.
	active      = regexp.MustCompile(`(?i)(@|#|\bGH-|/issues/|/pull/|<!)([\pL\pN-])`)
	htmlComment = regexp.MustCompile(`(?s)<!--.*?-->`)
	backticks   = regexp.MustCompile("`+")
	releasePage = regexp.MustCompile(`^(https?://[\w.:/-]+)/([\w.-]+/[\w.-]+)/releases/tag/[\w.%+-]+$`)
)

// defuse puts an invisible word joiner into what GitHub acts on. Escapes and
// code blocks are not enough, since a squash can copy the body into a commit's message.
func defuse(text string) string { return active.ReplaceAllString(text, "$1\u2060$2") }

// plain returns Markdown that shows text as it is, on one line.
func plain(text string) string { return notes.Escape(defuse(text)) }

func (u *update) title() string {
	verb := "Upgrade %s to %s"
	if u.plan.next.Version.Compare(u.plan.installed.Version) < 0 {
		verb = "Roll %s back to %s"
	}
	return defuse(fmt.Sprintf(verb, u.plan.Name, u.plan.next.Tag))
}

func retiredPart(r Result) string {
	return partStart + " -->\nSlipway closed this, since there is nothing left to propose. " + plain(r.Message) + ".\n" + partEnd
}

// describe returns Slipway's part of the body.
func (u *update) describe(ctx context.Context) (string, error) {
	var out strings.Builder
	out.WriteString(partStart + url.QueryEscape(u.plan.next.Tag) + " -->\n" + notes.Fit(summary(u.plan.result), maxSummary, ""))
	passed := u.plan.passed()
	if len(passed) > 0 {
		out.WriteString("\n## Release notes\n")
	}
	shown := passed[:min(len(passed), maxReleases)]
	for _, r := range shown {
		text, err := u.notesOf(ctx, r)
		if err != nil {
			return "", err
		}
		out.WriteString(notes.Fit(releaseSection(r, text), maxNotes/len(shown), ""))
	}
	if len(shown) < len(passed) {
		fmt.Fprintf(&out, "\nThe notes of %d earlier releases are left out.\n", len(passed)-len(shown))
	}
	return out.String() + "\nYour commits to this branch are kept. Close this to decline the release; a later one gets a new pull request.\n" + partEnd, nil
}

func summary(r Result) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s is at %s. %s.\n\n", plain(r.Project), plain(r.From), plain(r.Message))
	if r.Withdrawn != nil {
		fmt.Fprintf(&out, "**%s is withdrawn:** %s\n\n", plain(r.From), plain(r.Withdrawn.Reason))
	}
	if !r.FeedExpired.IsZero() {
		fmt.Fprintf(&out, "**The feed expired on %s**, so it may not know of a withdrawal.\n\n", r.FeedExpired.Format(time.DateOnly))
	}
	if r.After != "" {
		fmt.Fprintf(&out, "**Merge this only once the cluster runs %s.**\n\n", plain(r.After))
	}
	if r.Target != r.To {
		fmt.Fprintf(&out, "Let the cluster reach %s before you merge the next pull request.\n\n", plain(r.To))
	}
	for _, e := range r.Edits {
		fmt.Fprintf(&out, "- %s\n", plain(fmt.Sprintf("%s: %s: %s → %s", e.File, e.Object, e.From, e.To)))
	}
	for _, review := range r.Reviews {
		fmt.Fprintf(&out, "\n## %s, with your values\n\n%s\n\n", plain(review.Object), plain(review.Summary()))
		for _, f := range review.Findings {
			fmt.Fprintf(&out, "- **%s:** %s\n", f.Severity, plain(strings.TrimSpace(f.Message+" "+f.Place())))
		}
		for _, gap := range review.NotCompared {
			fmt.Fprintf(&out, "- **not compared:** %s\n", plain(gap.Subject+": "+gap.Reason))
		}
	}
	return out.String()
}

// passed returns the releases whose changes the move brings, highest first.
func (p *plan) passed() []feed.Release {
	return slices.DeleteFunc(slices.Clone(p.product.channel.Releases), func(r feed.Release) bool {
		return r.Version.Compare(p.installed.Version) <= 0 || r.Version.Compare(p.next.Version) > 0 || r.Version.Prerelease() != "" && r.Tag != p.next.Tag
	})
}

// notesOf returns "" for notes that are on another server, or that this token cannot see.
func (u *update) notesOf(ctx context.Context, r feed.Release) (string, error) {
	parts := releasePage.FindStringSubmatch(r.Notes)
	if parts == nil || parts[1] != u.ServerURL {
		return "", nil
	}
	release, _, err := u.API.ReleaseByTag(ctx, parts[2], r.Tag)
	if err != nil && fault.ExitStatus(err) != fault.ExitFailed {
		return "", nil
	}
	return release.Body, err
}

// releaseSection shows the notes in a code block, since the feed's signature does not cover them.
func releaseSection(r feed.Release, text string) string {
	heading := plain(r.Tag)
	if releasePage.MatchString(r.Notes) {
		heading = "[" + heading + "](" + r.Notes + ")"
	}
	for _, mark := range []struct {
		set  bool
		name string
	}{{r.Security, "security"}, {r.Breaking, "breaking"}, {r.Irreversible, "irreversible"}, {r.Required, "required"}, {r.Withdrawn != nil, "withdrawn"}} {
		if mark.set {
			heading += ", " + mark.name
		}
	}
	text = strings.TrimSpace(strings.ReplaceAll(htmlComment.ReplaceAllString(text, ""), "\r", ""))
	if text == "" {
		return "\n### " + heading + "\n"
	}
	fence := "```"
	for _, run := range backticks.FindAllString(text, -1) {
		fence = max(fence, run+"`")
	}
	return "\n### " + heading + "\n\n" + fence + "text\n" + defuse(text) + "\n" + fence + "\n"
}
