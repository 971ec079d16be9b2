package announce

import (
	"fmt"
	"html"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/slipway/slipway/releaser/internal/publish/notes"
	"github.com/slipway/slipway/releaser/internal/webhook"
)

// How much of the notes a message holds, in bytes. The rest is a link.
const (
	MaxMailNotes = 200 << 10
	MaxChatNotes = 3000
)

// News is what is said of a release.
type News struct {
	Project, Tag string
	// URL is the release's page, and Files the address that the notes' relative links start from.
	URL, Files string
	Notes      string // Markdown

	Security, Breaking bool
	// ID and Time are this sending's own. A mail reader would hide a second mail with the same ID.
	ID   string
	Time time.Time
}

func (n News) subject() string {
	subject := fmt.Sprintf("%s %s is released", n.Project, n.Tag)
	switch {
	case n.Security && n.Breaking:
		subject += " (security fix, breaking changes)"
	case n.Security:
		subject += " (security fix)"
	case n.Breaking:
		subject += " (breaking changes)"
	}
	return strings.Join(strings.Fields(subject), " ")
}

func (n News) document(limit int) document { return parse(notes.Fit(n.Notes, limit, n.URL), n.Files) }

func (n News) text() string {
	return fmt.Sprintf("%s.\n%s\n\n%s\n", n.subject(), n.URL, n.document(MaxMailNotes).text())
}

func (n News) html() (string, error) {
	body, err := n.document(MaxMailNotes).html()
	return fmt.Sprintf("<!DOCTYPE html>\n<html><body>\n<p><a href=\"%s\">%s</a>.</p>\n%s</body></html>\n",
		html.EscapeString(n.URL), html.EscapeString(n.subject()), body), err
}

// chat shortens the notes until the message fits: escapes and whole addresses make it longer than they are.
func (n News) chat() string {
	for limit := MaxChatNotes; ; limit = limit * 3 / 4 {
		d := n.document(limit)
		d.fenced = true
		message := strings.TrimSpace(fmt.Sprintf("<%s|%s>\n\n%s", n.URL, webhook.EscapeSlack(n.subject()), webhook.EscapeSlack(d.text())))
		if utf8.RuneCountInString(message) <= webhook.MaxSlackText || limit == 0 {
			return message
		}
	}
}
