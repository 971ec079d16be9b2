// Package webhook holds what a release's announcements and the operator's notifications share:
// the rules for a webhook's URL, its request and its reply, and Slack's text format.
//
// A webhook's URL is its credential, so no error of this package quotes it.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/slipway/slipway/releaser/internal/httpx"
)

// ErrURL says that a text is not a webhook's URL.
var ErrURL = errors.New("not an https URL")

// ParseURL ignores the white space around a URL. Plain HTTP goes only to loopback and to the listed hosts.
func ParseURL(text string, plainHTTP []string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.User != nil || httpx.CheckURL(u, plainHTTP) != nil {
		return nil, ErrURL
	}
	return u, nil
}

// NewRequest returns the request that posts message as JSON. Give it to a transport and
// not to a client, which would follow redirects and quote the URL in its errors.
func NewRequest(ctx context.Context, u *url.URL, message any) (*http.Request, error) {
	body, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, ErrURL
	}
	request.Header.Set("Content-Type", "application/json")
	request.Close = true // a connection that has died while idle would leave the outcome in doubt
	return request, nil
}

// ReadReply returns the start of a reply's body, and whether the receiver has accepted the message.
func ReadReply(response *http.Response) (body string, accepted bool) {
	data, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // the status decides
	// Slack's Web API refuses with the status 200.
	var answer struct{ OK *bool }
	refused := json.Unmarshal(data, &answer) == nil && answer.OK != nil && !*answer.OK
	return string(data), response.StatusCode/100 == 2 && !refused
}
