package announce

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/secret"
	"github.com/slipway/slipway/releaser/internal/webhook"
)

// A poster's URL is its credential, so no error of its shows more than the host.
type poster struct {
	Outlets
	config.Webhook
}

// Check makes no request: a webhook answers nothing but a message.
func (p poster) Check(context.Context) error {
	_, err := p.address()
	return err
}

func (p poster) address() (*url.URL, error) {
	value := p.Secret(p.Variable())
	if value == "" {
		return nil, fault.Invalid("%s is not set\nPut the URL of the webhook %q in it.", p.Variable(), p.Name)
	}
	u, err := webhook.ParseURL(value, p.PlainHTTP)
	if err != nil {
		return nil, fault.Invalid("%s is not an https URL\nSet it to the webhook's URL alone.", p.Variable())
	}
	return u, nil
}

func (p poster) Send(ctx context.Context, news News, commit func() error) error {
	u, err := p.address()
	if err != nil {
		return err
	}
	var connected atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := webhook.NewRequest(traced, u, struct {
		Text string `json:"text"`
	}{news.chat()})
	if err != nil {
		return err
	}
	if err := commit(); err != nil {
		return err
	}
	response, err := p.Web.RoundTrip(request)
	if err == nil {
		defer response.Body.Close()
		return p.judge(u, response)
	}
	described := fmt.Errorf("posting to %s: %s", u.Host, hide(u, err.Error()))
	switch {
	case connected.Load():
		return fmt.Errorf("%w, but %w", described, ErrUnsure)
	case retry.IsTransient(httpx.Classify(err)):
		return retry.Transient(described)
	}
	return described
}

// judge takes a server's error as unsure, since a gateway may give one after it has passed the message on.
func (p poster) judge(u *url.URL, response *http.Response) error {
	words, accepted := webhook.ReadReply(response)
	answer := fmt.Errorf("%s answers %d %s", u.Host, response.StatusCode, hide(u, words))
	switch status := response.StatusCode; {
	case accepted:
		return nil
	case status/100 == 5:
		return fmt.Errorf("%w, but %w", answer, ErrUnsure)
	case httpx.TransientStatus(status):
		return httpx.Mark(response, answer)
	}
	return fault.Invalid("%w\nNothing was posted. %s, and run again.", answer, p.advise(strings.TrimSpace(words)))
}

// advise knows the errors of Slack that a new URL for the same channel would not mend.
func (p poster) advise(code string) string {
	switch code {
	case "channel_is_archived":
		return "Unarchive the channel or set " + p.Variable() + " to the webhook of another"
	case "action_prohibited", "posting_to_general_channel_denied":
		return "Ask an admin of the workspace to let this webhook post in its channel"
	}
	return "Set " + p.Variable() + " to the URL of a live incoming webhook"
}

// hide masks each part of the URL that could be the secret.
func hide(u *url.URL, text string) string {
	var parts secret.Set
	for _, part := range strings.FieldsFunc(u.Path+"/"+u.EscapedPath()+"/"+u.RawQuery, func(c rune) bool { return strings.ContainsRune("/&=", c) }) {
		parts.Add(part)
	}
	return httpx.Excerpt(parts.Redact(text))
}
