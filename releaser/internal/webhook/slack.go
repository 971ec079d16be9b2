package webhook

import (
	"regexp"
	"strings"
)

// MaxSlackText is the most characters that Slack advises for a message's text.
const MaxSlackText = 4000

// mention is what Mattermost, Rocket.Chat and Discord take for a call, with no brackets around it.
var mention = regexp.MustCompile(`\B@\b`)

// EscapeSlack escapes as Slack asks, so that text can neither call a channel nor disguise a link.
func EscapeSlack(text string) string {
	return mention.ReplaceAllString(strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text), "@\u200b")
}
