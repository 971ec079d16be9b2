package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	gh "github.com/google/go-github/v60/github"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/retry"
)

const enableAutoMerge = `mutation($input: EnablePullRequestAutoMergeInput!) { enablePullRequestAutoMerge(input: $input) { clientMutationId } }`

type autoMergeRequest struct {
	Query     string `json:"query"`
	Variables struct {
		Input autoMergeInput `json:"input"`
	} `json:"variables"`
}

type autoMergeInput struct {
	PullRequestID   string `json:"pullRequestId"`
	MergeMethod     string `json:"mergeMethod"`
	ExpectedHeadOid string `json:"expectedHeadOid"`
}

// AutoMerge has a pull request merged, by merge, squash or rebase, once the
// branch's rules are met. GitHub does not queue one that meets them now, or whose
// branch has none, so that is merged at once.
func (c *Client) AutoMerge(ctx context.Context, repo string, p PullRequest, method string) error {
	request := autoMergeRequest{Query: enableAutoMerge}
	request.Variables.Input = autoMergeInput{p.nodeID, strings.ToUpper(method), p.HeadCommit}
	var reply struct {
		Errors []struct{ Type, Message string }
	}
	err := c.call(ctx, repo, "turning on auto-merge of "+p.Head, func(api *gh.Client, _, _ string) error {
		// Enterprise Server has GraphQL beside /api/v3.
		post, err := api.NewRequest(http.MethodPost, strings.TrimSuffix(strings.TrimSuffix(c.api.String(), "/"), "/v3")+"/graphql", request)
		if err == nil {
			_, err = api.Do(ctx, post, &reply)
		}
		return err
	})
	if err != nil || len(reply.Errors) == 0 {
		return err
	}
	said := reply.Errors[0]
	cause := fmt.Errorf("%s: turning on auto-merge of %s: %s", repo, p.URL, httpx.Excerpt(said.Message))
	switch {
	case strings.Contains(said.Message, "clean status"), strings.Contains(said.Message, "unstable status"),
		strings.Contains(said.Message, "Protected branch rules not configured"):
		return c.merge(ctx, repo, p, method)
	case said.Type == "RATE_LIMITED":
		return retry.Transient(cause)
	}
	return fault.Invalid("%w\nAllow auto-merge and %s merging in that repository's settings, or remove autoMerge.", cause, method)
}

func (c *Client) merge(ctx context.Context, repo string, p PullRequest, method string) error {
	err := c.call(ctx, repo, "merging "+p.URL, func(api *gh.Client, owner, name string) error {
		_, _, err := api.PullRequests.Merge(ctx, owner, name, p.Number, "", &gh.PullRequestOptions{SHA: p.HeadCommit, MergeMethod: method})
		return err
	})
	if errors.Is(err, ErrExists) { // 409: its branch has moved
		return retry.Transient(err)
	}
	return err
}

// AutoMergeWasTurnedOff reports whether a pull request once had auto-merge on.
func (c *Client) AutoMergeWasTurnedOff(ctx context.Context, repo string, p PullRequest) (bool, error) {
	for event, err := range list[*gh.IssueEvent](ctx, c, repo, "reading the history of "+p.URL, fmt.Sprintf("issues/%d/events", p.Number), nil) {
		if err != nil || event.GetEvent() == "auto_merge_disabled" {
			return err == nil, err
		}
	}
	return false, nil
}
