package github

import (
	"context"
	"errors"

	gh "github.com/google/go-github/v60/github"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// A Repository is what the server says of one.
type Repository struct {
	// Name is "owner/name" as the server now spells it.
	Name          string
	DefaultBranch string
	Private       bool
	// ReadOnly says that the token is known not to push. False proves nothing:
	// the server does not tell what a workflow's or an App's token may do.
	ReadOnly bool
}

// Repository describes a repository. One that the token cannot see is an error of configuration.
func (c *Client) Repository(ctx context.Context, repo string) (Repository, error) {
	var r *gh.Repository
	err := c.call(ctx, repo, "reading the repository", func(api *gh.Client, owner, name string) (err error) {
		r, _, err = api.Repositories.Get(ctx, owner, name)
		return err
	})
	if errors.Is(err, ErrNotFound) {
		return Repository{}, fault.Invalid("%s has no repository %s that this token can see\nCheck the name and GITHUB_API_URL. A private repository needs a token with access to it, and a workflow's own token reaches no other repository.", c.api.Host, repo)
	} else if err != nil {
		return Repository{}, err
	}
	// Permissions that deny the very read that returned them do not describe this token.
	readOnly := c.token == "" || r.Permissions["pull"] && !r.Permissions["push"]
	return Repository{Name: r.GetFullName(), DefaultBranch: r.GetDefaultBranch(), Private: r.GetPrivate(), ReadOnly: readOnly}, nil
}
