package github

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	gh "github.com/google/go-github/v60/github"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// The errors that callers branch on, with [errors.Is].
var (
	// ErrNotFound says that what was to be listed, changed or downloaded is not there.
	ErrNotFound = errors.New("not found")
	// ErrExists says that there is already such an asset, open pull request or published release.
	ErrExists = errors.New("already exists")
	// ErrImmutable says that a release, or its tag, can no longer be changed.
	ErrImmutable = errors.New("immutable release")
	// ErrNoCommits says that a pull request would merge nothing.
	ErrNoCommits = errors.New("no commits to merge")
	// ErrNotPermitted says that the token may not do this.
	ErrNotPermitted = errors.New("not permitted")
)

// A refusal is an unwanted status with the server's words.
type refusal struct {
	response *http.Response
	text     string
	sentinel error
}

func (r *refusal) Error() string        { return r.text }
func (r *refusal) Is(target error) bool { return target == r.sentinel }

func (r *refusal) says(words string) bool { return strings.Contains(strings.ToLower(r.text), words) }

func (r *refusal) as(sentinel error) *refusal { return &refusal{r.response, r.text, sentinel} }

// asRefusal reads the several types that go-github has for a status. It returns nil for other errors.
func (c *Client) asRefusal(err error) *refusal {
	var answer gh.ErrorResponse
	if e, ok := errors.AsType[*gh.ErrorResponse](err); ok {
		answer = *e
	} else if e, ok := errors.AsType[*gh.RateLimitError](err); ok {
		answer = gh.ErrorResponse{Response: e.Response, Message: e.Message}
	} else if e, ok := errors.AsType[*gh.AbuseRateLimitError](err); ok {
		answer = gh.ErrorResponse{Response: e.Response, Message: cmp.Or(e.Message, "secondary rate limit")}
	} else {
		return nil
	}
	status := answer.Response.StatusCode
	text := fmt.Sprintf("%d %s", status, cmp.Or(answer.Message, http.StatusText(status)))
	for _, detail := range answer.Errors {
		text += ": " + cmp.Or(detail.Message, detail.Field+" "+strings.ReplaceAll(detail.Code, "_", " "))
	}
	if c.token != "" {
		text = strings.ReplaceAll(text, c.token, "***")
	}
	return &refusal{response: answer.Response, text: httpx.Excerpt(text)}
}

// explain classifies the error of a request, and adds the fix where a person must act.
func (c *Client) explain(err error) error {
	r := c.asRefusal(err)
	if r == nil {
		return httpx.Classify(err)
	}
	if wait, limited := r.rateLimit(); limited {
		return retry.After(wait, r)
	}
	switch r.response.StatusCode {
	case http.StatusUnauthorized:
		return fault.Invalid("%w\nSet GITHUB_TOKEN (for the website, a tap or a krew index: SLIPWAY_WEBSITE_TOKEN, SLIPWAY_HOMEBREW_TOKEN or SLIPWAY_KREW_TOKEN) to a token for %s that has not expired.", r, c.api.Host)
	case http.StatusForbidden:
		return fault.Invalid("%w\n%s", r.as(ErrNotPermitted), r.permissionFix())
	case http.StatusNotFound:
		return r.as(ErrNotFound)
	case http.StatusConflict, http.StatusUnprocessableEntity:
		return r.conflict()
	}
	return httpx.Mark(r.response, r)
}

// rateLimit reports whether r is a primary or secondary rate limit, and how long to wait.
func (r *refusal) rateLimit() (time.Duration, bool) {
	status, header := r.response.StatusCode, r.response.Header
	if status != http.StatusForbidden && status != http.StatusTooManyRequests {
		return 0, false
	}
	if wait, ok := httpx.RetryAfter(header); ok {
		return wait, true
	}
	spent := header.Get("X-Ratelimit-Remaining") == "0"
	if reset, err := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64); spent && err == nil {
		// Both times are in whole seconds, so one more is sure to be past the reset.
		if wait, ok := httpx.Until(header, time.Unix(reset+1, 0)); ok {
			return wait, true
		}
	}
	return time.Minute, spent || status == http.StatusTooManyRequests || r.says("rate limit") || r.says("abuse")
}

func (r *refusal) permissionFix() string {
	if r.says("not permitted to create or approve pull requests") {
		return "Allow GitHub Actions to create pull requests in the settings of the repository and its organisation, or set SLIPWAY_WEBSITE_TOKEN (for a tap or a krew index, its own variable) to an App's or a user's token."
	}
	if needed := httpx.Excerpt(r.response.Header.Get("X-Accepted-GitHub-Permissions")); needed != "" {
		return fmt.Sprintf("Give the token the permission %s; in a workflow, under permissions.", strings.NewReplacer("=", ": ", "_", "-").Replace(needed))
	}
	return "Use a token that may write to this repository, and that its organisation has authorised."
}

func (r *refusal) conflict() error {
	switch {
	case r.says("immutable"):
		return fault.Refused("%w\nAn immutable release is never changed, and its tag is never used again. Release the change as a new version.", r.as(ErrImmutable))
	case r.says("already exist"), r.response.StatusCode == http.StatusConflict:
		return r.as(ErrExists)
	case r.says("no commits between"):
		return r.as(ErrNoCommits)
	}
	return fault.Refused("%w", r)
}
