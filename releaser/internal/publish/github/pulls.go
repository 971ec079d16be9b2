package github

import (
	"context"
	"net/url"
	"strings"

	gh "github.com/google/go-github/v60/github"
)

// A PullState says what became of a pull request.
type PullState string

// The states. Closed means closed without a merge.
const (
	Open   PullState = "open"
	Merged PullState = "merged"
	Closed PullState = "closed"
)

// A PullRequest asks to merge a branch into another of the same repository.
type PullRequest struct {
	Number      int
	State       PullState
	Title, Body string
	Head, Base  string
	URL         string
}

// A NewPullRequest is a pull request to be opened.
type NewPullRequest struct {
	Title, Body string
	Head, Base  string
}

func fromPull(p *gh.PullRequest) PullRequest {
	state := PullState(p.GetState())
	if p.MergedAt != nil || p.GetMerged() {
		state = Merged
	}
	head := p.GetHead().GetRef()
	if strings.HasPrefix(head, "refs/pull/") {
		head = p.GetHead().GetLabel() // where Gitea keeps the name of a deleted branch
	}
	return PullRequest{
		Number: p.GetNumber(), State: state, Title: p.GetTitle(), Body: p.GetBody(),
		Head: head, Base: p.GetBase().GetRef(), URL: p.GetHTMLURL(),
	}
}

// FindPullRequest returns the pull request from a branch of the repository
// itself, in any state: an open one if there is one, and otherwise the newest.
func (c *Client) FindPullRequest(ctx context.Context, repo, branch string) (PullRequest, bool, error) {
	owner, _, _ := strings.Cut(repo, "/")
	filter := url.Values{"state": {"all"}, "head": {owner + ":" + branch}}
	var newest PullRequest
	for listed, err := range list[*gh.PullRequest](ctx, c, repo, "listing pull requests", "pulls", filter) {
		if err != nil {
			return PullRequest{}, false, err
		}
		// Gitea ignores the filter, and anyone can name a branch of their fork alike.
		switch p := fromPull(listed); {
		case p.Head != branch || listed.GetHead().GetRepo().GetID() != listed.GetBase().GetRepo().GetID():
		case p.State == Open:
			return p, true, nil
		case p.Number > newest.Number:
			newest = p
		}
	}
	return newest, newest.Number != 0, nil
}

// CreatePullRequest opens a pull request. Its error may match [ErrExists], [ErrNoCommits] or [ErrNotPermitted].
func (c *Client) CreatePullRequest(ctx context.Context, repo string, p NewPullRequest) (PullRequest, error) {
	var created *gh.PullRequest
	err := c.call(ctx, repo, "opening a pull request from "+p.Head, func(api *gh.Client, owner, name string) (err error) {
		created, _, err = api.PullRequests.Create(ctx, owner, name, &gh.NewPullRequest{Title: &p.Title, Body: &p.Body, Head: &p.Head, Base: &p.Base})
		return err
	})
	if err != nil {
		return PullRequest{}, err
	}
	return fromPull(created), nil
}

// ClosePullRequest closes a pull request without merging it. One that is closed already stays so.
func (c *Client) ClosePullRequest(ctx context.Context, repo string, p PullRequest) error {
	return c.call(ctx, repo, "closing the pull request from "+p.Head, func(api *gh.Client, owner, name string) error {
		_, _, err := api.PullRequests.Edit(ctx, owner, name, p.Number, &gh.PullRequest{State: new("closed")})
		return err
	})
}
