package source

import (
	"context"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// SignedFeed is [Client.Feed] for a URL or a path. It also returns the envelope, to be passed on byte for byte.
func (c *Client) SignedFeed(ctx context.Context, address string, trust feed.Trust) ([]byte, *feed.Feed, error) {
	c.init()
	u, err := parse(address)
	if err != nil {
		return nil, nil, err
	}
	data, err := retry.Value(ctx, c.Retry, func() ([]byte, error) { return c.read(ctx, u, feed.MaxSize) })
	f, err := judge(u, data, err, trust)
	return data, f, err
}
