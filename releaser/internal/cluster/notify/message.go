package notify

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
	"github.com/slipway/slipway/releaser/internal/webhook"
)

// A jsonMessage is what a receiver of the type JSON gets. docs/notifications.md promises its fields.
type jsonMessage struct {
	v1alpha1.Notification
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Product string `json:"product,omitempty"`
	Cluster string `json:"cluster,omitempty"`
}

// A slackMessage asks Slack to make no links of addresses, and to fetch none.
type slackMessage struct {
	Text        string `json:"text"`
	Parse       string `json:"parse"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

func (s subject) message(format v1alpha1.ReceiverType, n v1alpha1.Notification) any {
	m := jsonMessage{Notification: n, Kind: s.kind, Name: s.object.GetName(), Product: s.product, Cluster: s.spec.ClusterName}
	if format == v1alpha1.ReceiverSlack {
		return slackMessage{Text: m.slackText(), Parse: "none"}
	}
	return m
}

// slackText shortens the cause until the message fits, since escapes make it longer than it is.
func (m jsonMessage) slackText() string {
	source := m.Kind + " " + m.Name
	if m.Cluster != "" {
		source += " on " + m.Cluster
	}
	for size := report.MaxMessage; ; size = size * 3 / 4 {
		text := fmt.Sprintf("*%s*: %s\n```\n%s\n```\n%s:\n```\n%s\n```",
			inert(source), inert(m.Summary), inert(report.Cut(m.Cause, size)), inert(m.Next.Purpose), webhook.EscapeSlack(m.Next.Command))
		if utf8.RuneCountInString(text) <= webhook.MaxSlackText {
			return text
		}
		if size < 20 { // only an absurd tag leaves no room
			return report.Cut(text, webhook.MaxSlackText)
		}
	}
}

// inert returns text that cannot call anyone, become a link or end a code block, in Slack or in Markdown.
func inert(text string) string {
	text = strings.Map(func(r rune) rune {
		if r != '\n' && unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
	return webhook.EscapeSlack(strings.NewReplacer("`", "'", "://", ":\u200b//", "](", "]\u200b(").Replace(text))
}
