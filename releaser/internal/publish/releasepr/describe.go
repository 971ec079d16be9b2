package releasepr

import (
	"regexp"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/bump"
	"github.com/slipway/slipway/releaser/internal/publish/notes"
)

// Slipway's part of the pull request's body lies between these. The first is followed by the tag.
const (
	bodyStart = "<!-- slipway prepare "
	bodyEnd   = "<!-- end of slipway prepare -->"
)

var ownPart = regexp.MustCompile(`(?s)` + bodyStart + `(\S+) -->.*?` + bodyEnd)

// describe returns the title and the body that follow the present ones, which are empty for a new pull request.
// What a person has written in the title, and around Slipway's part of the body, stays.
func describe(r Result, command, title, body string) (newTitle, newBody string) {
	var part strings.Builder
	part.WriteString(bodyStart + r.Tag + " -->\n" + notes.Escape(r.Verdict()) + "\n\n")
	for _, reason := range r.Reasons {
		part.WriteString("- " + notes.EscapeSubject(reason) + "\n")
	}
	part.WriteString("\nYour commits to this branch are kept. For another version, write it in the changelog's heading or in a version file, " +
		"and run the workflow again before you merge.\n\n" +
		"If the workflow has a tag key, merging signs the tag and releases it. If not, run `" + command + "` on the merged commit.\n" + bodyEnd)

	if title == "" {
		return bump.Subject(r.Tag), part.String()
	}
	if found := ownPart.FindStringSubmatch(body); found != nil {
		title = strings.Replace(title, found[1], r.Tag, 1)
	}
	return title, WithPart(body, ownPart, part.String())
}

// WithPart returns a pull request's body with part in the place that own matches, or else at its end.
func WithPart(body string, own *regexp.Regexp, part string) string {
	found := own.FindStringIndex(body)
	switch {
	case found == nil:
		return strings.TrimLeft(body+"\n\n"+part, "\n")
	case strings.ReplaceAll(body[found[0]:found[1]], "\r\n", "\n") == part: // a browser saves the body with CRLF
		return body
	}
	return body[:found[0]] + part + body[found[1]:]
}
