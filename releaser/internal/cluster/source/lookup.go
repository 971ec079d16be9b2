package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// HelmIndex returns the index.yaml of a Helm repository. The login in the address loginFrom is sent to that origin alone.
func (c *Client) HelmIndex(ctx context.Context, repository, loginFrom string, limit int64) ([]byte, error) {
	c.init()
	u, err := url.Parse(repository)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" {
		return nil, fault.Invalid("it is not an https URL")
	}
	data, err := retry.Value(ctx, c.Retry, func() ([]byte, error) { return c.read(ctx, loginURL(loginFrom), u.JoinPath("/", "index.yaml"), limit) })
	switch {
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist):
		return nil, fault.Invalid("reading its index.yaml: %w", err)
	case int64(len(data)) > limit:
		return nil, fmt.Errorf("its index.yaml is larger than the limit of %d MiB", limit>>20)
	}
	return data, err
}

// InRegistry reports whether there is a manifest at a reference. If a layer's digest is given and the manifest
// lacks it, the error is [ErrDigest]. The login is as in [Client.HelmIndex].
func (c *Client) InRegistry(ctx context.Context, reference, loginFrom, layer string) (bool, error) {
	c.init()
	registry := c.registry(loginURL(loginFrom))
	return retry.Value(ctx, c.Retry, func() (bool, error) {
		if _, found, err := registry.Digest(ctx, reference); !found || layer == "" {
			return found, err
		}
		image, err := registry.Image(ctx, reference)
		if err != nil {
			return false, err
		}
		manifest, err := image.Manifest()
		if err != nil {
			return false, oci.Classify(err)
		}
		if !slices.ContainsFunc(manifest.Layers, func(l v1.Descriptor) bool { return l.Digest.String() == layer }) {
			return false, ErrDigest
		}
		return true, nil
	})
}

// loginURL returns a URL without a login for an address that is none.
func loginURL(address string) *url.URL {
	if u, err := url.Parse(address); err == nil {
		return u
	}
	return &url.URL{}
}
