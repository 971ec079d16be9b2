package cloud

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"path"

	"github.com/slipway/slipway/releaser/internal/publish/bucket"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// accessProbe is written with the bucket's default ACL, to see whether that lets everybody read.
const accessProbe = ".slipway-access"

// needsPublicACL reports whether an object must get a public ACL. In a bucket that is public
// by its objects' ACLs, a plain write would lock users out. A new object follows its neighbours.
func (s *store) needsPublicACL(ctx context.Context, c *connection, name string, isNew bool) (bool, error) {
	models := []string{name}
	if isNew {
		models = []string{path.Join(path.Dir(name), "index.yaml"), path.Join(path.Dir(name), "feed.json")}
	}
	for _, model := range models {
		public, err := c.hasPublicACL(ctx, c.key(model))
		if err = c.explain("reading the ACL of", model, err); errors.Is(err, bucket.ErrDenied) {
			public, err = s.isMorePublicThanDefault(ctx, c, model)
			if err != nil {
				return false, err
			}
		}
		if public || retry.IsTransient(err) { // a bucket with no ACLs answers with another error
			return public, err
		}
	}
	return false, nil
}

// isMorePublicThanDefault finds out by reading with no credentials, for a role that may not see ACLs.
func (s *store) isMorePublicThanDefault(ctx context.Context, c *connection, name string) (bool, error) {
	options := url.Values{}
	maps.Copy(options, c.url.Options)
	options.Del("role")
	options.Set("anonymous", "true")
	everybody, err := s.drivers.connect(ctx, (&url.URL{Scheme: c.url.Scheme, Host: c.url.Name, Path: "/" + c.url.Folder, RawQuery: options.Encode()}).String())
	if err != nil {
		return false, err
	}
	if public, err := everybody.canRead(ctx, name); err != nil || !public {
		return false, err
	}
	probe := path.Join(path.Dir(name), accessProbe)
	if public, err := everybody.canRead(ctx, probe); err != nil || public {
		return false, err
	}
	if err := c.write(ctx, probe, []byte("\n"), "", false); err != nil && !errors.Is(err, bucket.ErrChanged) {
		return false, err
	}
	public, err := everybody.canRead(ctx, probe)
	return !public, err
}

func (c *connection) canRead(ctx context.Context, name string) (bool, error) {
	reader, err := c.blob.NewReader(ctx, c.key(name), nil)
	if err == nil {
		return true, reader.Close()
	}
	if err = c.explain("reading", name, err); retry.IsTransient(err) {
		return false, err
	}
	return false, ctx.Err()
}
