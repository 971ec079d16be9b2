package oci

import (
	"context"
	"errors"

	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Tags lists a repository's tags. A repository that does not exist has none,
// which is decided as in [Client.Digest].
func (c *Client) Tags(ctx context.Context, repository string) ([]string, error) {
	name, err := c.Repository(repository)
	if err != nil {
		return nil, err
	}
	tags, err := remote.List(name, c.Options(ctx)...)
	switch classified := Classify(err); {
	case errors.Is(classified, ErrNotFound):
		return nil, nil
	case errors.Is(classified, ErrDenied) && c.Keychain != nil:
		return nil, c.CheckPush(ctx, repository)
	}
	return tags, failure("listing the tags of", repository, err)
}
