// Package github is Slipway's client for releases, assets and pull requests, on
// github.com, GitHub Enterprise and, as far as its API goes, Gitea.
//
// Repositories are named "owner/name". A look returns (zero, false, nil) only
// when the server says that the thing is absent from a repository that the token
// can see. No write is repeated here: errors come out marked for package retry,
// and rate limits carry their wait.
package github

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"

	gh "github.com/google/go-github/v60/github"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

const (
	// DefaultAPIURL is the API of github.com.
	DefaultAPIURL = "https://api.github.com"
	// MaxConcurrent is how many requests a client has under way at once.
	MaxConcurrent = 6
	// MaxReply is the size of the largest JSON reply that is read.
	MaxReply = 64 << 20
	// MaxPages is how many pages of one list are read.
	MaxPages = 1000
)

// A Client talks to one server with one token. It is safe for concurrent use.
type Client struct {
	api, uploads *url.URL
	gitea        bool
	token        string
	transport    http.RoundTripper
	turns        chan struct{}
	visible      sync.Map // the repositories that the token has been seen to read

	// job, if set, has the own token of a workflow's job in jobRepository.
	job           *Client
	jobRepository string
}

// New returns a client for the API at apiURL, as GITHUB_API_URL has it; "" is
// github.com. With no token it reads what is public. The transport should come
// from [httpx.New]; nil is one with the defaults.
func New(apiURL, token string, transport http.RoundTripper) (*Client, error) {
	api, err := url.Parse(strings.TrimRight(strings.TrimSpace(cmp.Or(apiURL, DefaultAPIURL)), "/") + "/")
	if err != nil || api.Host == "" || api.Scheme != "https" && api.Scheme != "http" || api.User != nil || api.RawQuery != "" {
		return nil, fault.Invalid("the address of GitHub's API is not a plain https URL\nSet GITHUB_API_URL to %s, or to https://HOST/api/v3 for Enterprise Server.", DefaultAPIURL)
	}
	token = strings.TrimSpace(token)
	if strings.ContainsFunc(token, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return nil, fault.Invalid("the GitHub token holds a space or another character that no token has\nSet the variable to the token alone.")
	}
	if transport == nil {
		transport = httpx.New(httpx.Options{})
	}
	return &Client{
		api: api, uploads: uploadBase(*api), gitea: strings.HasSuffix(api.Path, "/api/v1/"),
		token: token, transport: transport, turns: make(chan struct{}, MaxConcurrent),
	}, nil
}

func uploadBase(api url.URL) *url.URL {
	if prefix, ok := strings.CutSuffix(api.Path, "/api/v3/"); ok {
		api.Path = prefix + "/api/uploads/"
	} else if domain, ok := strings.CutPrefix(api.Host, "api."); ok && api.Path == "/" {
		api.Host = "uploads." + domain
	}
	return &api
}

// call runs one request of the API, and explains its failure.
//
// Each call has a go-github client of its own. A shared one would remember a
// rate limit, and fail later calls by the local clock without asking the server.
func (c *Client) call(ctx context.Context, repo, activity string, request func(api *gh.Client, owner, name string) error) error {
	return c.inTurn(ctx, repo, activity, func(owner, name string) error {
		api := gh.NewClient(c.httpClient(c.sendForJSON))
		api.BaseURL, api.UploadURL = c.api, c.uploads
		return request(api, owner, name)
	})
}

var repoGrammar = regexp.MustCompile(`^([\w-][\w.-]*)/([\w.-]*[\w-][\w.-]*)$`)

func (c *Client) inTurn(ctx context.Context, repo, activity string, work func(owner, name string) error) error {
	parts := repoGrammar.FindStringSubmatch(repo)
	if parts == nil {
		return fault.Invalid("%q is not the name of a GitHub repository\nWrite it as owner/name.", httpx.Excerpt(repo))
	}
	select {
	case c.turns <- struct{}{}:
		defer func() { <-c.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := work(parts[1], parts[2]); err != nil {
		return fmt.Errorf("%s: %s: %w", repo, activity, c.explain(err))
	}
	c.visible.Store(repo, true)
	return nil
}

// found turns the error of a look into its outcome. GitHub also answers 404
// for a repository that the token cannot see, so that is ruled out first.
func (c *Client) found(ctx context.Context, repo string, err error) (bool, error) {
	if !errors.Is(err, ErrNotFound) {
		return err == nil, err
	}
	if _, ok := c.visible.Load(repo); ok {
		return false, nil
	}
	_, err = c.Repository(ctx, repo)
	return false, err
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (c *Client) httpClient(send roundTripper) *http.Client {
	return &http.Client{Transport: send, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		switch {
		case next.Method != via[0].Method:
			// The GET that net/http would send instead would succeed, and write nothing.
			return fault.Invalid("the server redirects this write to %s\nIf the repository or the server has moved, use its new name.", httpx.Redact(next.URL))
		case len(via) >= 10:
			return errors.New("too many redirects")
		}
		return nil
	}}
}

// send gives the token to the server's own origins, and not to where it redirects.
func (c *Client) send(r *http.Request) (*http.Response, error) {
	if c.token != "" && r.URL.Scheme == c.api.Scheme && (r.URL.Host == c.api.Host || r.URL.Host == c.uploads.Host) {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+c.token)
	}
	return c.transport.RoundTrip(r)
}

var errEmptyReply = fmt.Errorf("the reply is empty: %w", io.ErrUnexpectedEOF)

// sendForJSON reads the whole reply first. go-github sets no limit, and takes an empty reply for an empty result.
func (c *Client) sendForJSON(r *http.Request) (*http.Response, error) {
	response, err := c.send(r)
	if err != nil {
		return nil, err
	}
	body, err := textfile.ReadAll("the reply", response.Body, MaxReply)
	response.Body.Close()
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode != http.StatusOK && response.StatusCode != http.StatusCreated:
	case len(bytes.TrimSpace(body)) == 0:
		return nil, errEmptyReply
	case strings.HasPrefix(response.Header.Get("Content-Type"), "text/html"):
		return nil, fault.Invalid("the reply is a web page\nSet GITHUB_API_URL to the API: %s, or https://HOST/api/v3 for Enterprise Server.", DefaultAPIURL)
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// list yields the items of a list, fetching pages as they are needed. An error is its last yield.
func list[T any](ctx context.Context, c *Client, repo, activity, path string, query url.Values) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		for page, read := 1, 0; page != 0; read++ {
			if read == MaxPages {
				yield(none, fmt.Errorf("%s: %s: the list has more than %d pages", repo, activity, MaxPages))
				return
			}
			var items []T
			err := c.call(ctx, repo, activity, func(api *gh.Client, _, _ string) (err error) {
				page, err = c.fetchPage(ctx, api, "repos/"+repo+"/"+path, query, page, &items)
				return err
			})
			if err != nil {
				yield(none, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}

// fetchPage returns the number of the next page, or 0.
func (c *Client) fetchPage(ctx context.Context, api *gh.Client, path string, filter url.Values, page int, items any) (int, error) {
	query := url.Values{"page": {strconv.Itoa(page)}, "per_page": {"100"}}
	if c.gitea {
		query.Set("limit", "50")
	}
	for key, values := range filter {
		query[key] = values
	}
	request, err := api.NewRequest(http.MethodGet, path+"?"+query.Encode(), nil)
	if err != nil {
		return 0, err
	}
	response, err := api.Do(ctx, request, items)
	if err != nil {
		return 0, err
	}
	return response.NextPage, nil
}
