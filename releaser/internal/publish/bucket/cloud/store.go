package cloud

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"gocloud.dev/blob"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/bucket"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// servedVersion is the version of what was read from the web address. No write can be based on it.
const servedVersion = "served"

var errAbsent = errors.New("no such object")

// A store implements [bucket.Store].
type store struct {
	drivers         *Drivers
	address, served string
}

// Read asks the web address if the bucket refuses, as one behind a CDN does to a job with no credentials.
func (s *store) Read(ctx context.Context, name string, limit int64) (bucket.Object, error) {
	c, err := s.drivers.connect(ctx, s.address)
	if err != nil {
		return bucket.Object{}, err
	}
	object, err := c.read(ctx, name, limit)
	if errors.Is(err, errAbsent) {
		return bucket.Object{}, nil
	} else if !errors.Is(err, bucket.ErrDenied) || s.served == "" {
		return object, err
	}
	link := s.served + "/" + (&url.URL{Path: name}).EscapedPath()
	switch data, webErr := httpx.Get(ctx, httpx.New(s.drivers.HTTP), link, limit); {
	case webErr == nil:
		return bucket.Object{Data: data, Version: servedVersion}, nil
	case errors.Is(webErr, httpx.ErrNotFound):
		return bucket.Object{}, nil
	case retry.IsTransient(webErr):
		return bucket.Object{}, webErr
	}
	return bucket.Object{}, err
}

func (c *connection) read(ctx context.Context, name string, limit int64) (bucket.Object, error) {
	reader, err := c.blob.NewReader(ctx, c.key(name), nil)
	if err != nil {
		return bucket.Object{}, c.explain("reading", name, err)
	}
	defer reader.Close()
	version := c.version(reader)
	if version == "" {
		return bucket.Object{}, fmt.Errorf("reading %s: the server names no version of it", c.link(name))
	}
	data, err := textfile.ReadAll(c.link(name), reader, limit)
	return bucket.Object{Data: data, Version: version}, httpx.Classify(err)
}

func (s *store) List(ctx context.Context, folder string) (names []string, err error) {
	c, err := s.drivers.connect(ctx, s.address)
	if err != nil {
		return nil, err
	}
	listing := c.listing(folder)
	for objects := c.blob.List(listing); ; {
		object, err := objects.Next(ctx)
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection, not the end of the list
			return names, nil
		} else if err != nil {
			return nil, c.explain("listing", folder, err)
		}
		if name := strings.TrimPrefix(object.Key, listing.Prefix); !object.IsDir && name != "" {
			names = append(names, path.Join(folder, name))
		}
	}
}

func (c *connection) listing(folder string) *blob.ListOptions {
	return &blob.ListOptions{Prefix: strings.TrimPrefix(c.key(folder)+"/", "/"), Delimiter: "/"}
}

func (s *store) Write(ctx context.Context, name string, data []byte, version string) error {
	c, err := s.writer(ctx, name, version)
	if err != nil {
		return err
	}
	public, err := s.needsPublicACL(ctx, c, name, version == "")
	if err != nil {
		return err
	}
	if err = c.write(ctx, name, data, version, public); public && errors.Is(err, bucket.ErrDenied) {
		return fmt.Errorf("%w They must also be allowed to set ACLs, since the files there are public by their own.", err)
	}
	return err
}

func (c *connection) write(ctx context.Context, name string, data []byte, version string, public bool) error {
	options, err := c.writeOptions(version, public)
	if err != nil {
		return err
	}
	options.IfNotExist = version == ""
	options.ContentType, options.CacheControl = bucket.ContentType(name), bucket.CacheControl(name)
	err = c.explain("writing", name, c.blob.WriteAll(ctx, c.key(name), data, options))
	if errors.Is(err, errAbsent) {
		return c.changed(name)
	}
	return err
}

func (s *store) Remove(ctx context.Context, name, version string) error {
	c, err := s.writer(ctx, name, version)
	if err == nil {
		err = c.explain("deleting", name, c.remove(ctx, c.key(name), version))
	}
	if errors.Is(err, errAbsent) {
		return nil
	}
	return err
}

func (s *store) writer(ctx context.Context, name, version string) (*connection, error) {
	c, err := s.drivers.connect(ctx, s.address)
	if err == nil && version == servedVersion {
		return nil, c.denied("writing", name, "the bucket refused to show it")
	}
	return c, err
}

// Check makes requests whose condition cannot hold. A server looks at the rights first, and then changes nothing.
func (s *store) Check(ctx context.Context, folder string, removes bool) error {
	c, err := s.drivers.connect(ctx, s.address)
	if err != nil {
		return err
	}
	if _, _, err := c.blob.ListPage(ctx, blob.FirstPageToken, 1, c.listing(folder)); err != nil {
		return c.explain("listing", folder, err)
	}
	probe := path.Join(folder, ".slipway-check-"+rand.Text())
	if _, err := c.read(ctx, probe, 1<<10); !errors.Is(err, errAbsent) && err != nil {
		return err
	}
	switch err := c.write(ctx, probe, []byte("\n"), c.impossibleVersion(), false); {
	case err == nil:
		return errors.Join(c.noConditions("ignores"), c.explain("deleting", probe, c.blob.Delete(ctx, c.key(probe))))
	case !errors.Is(err, bucket.ErrChanged):
		return err
	case !removes && c.url.Scheme != "gs": // where replacing an object takes the right to delete it
		return nil
	}
	if err := s.Remove(ctx, probe, c.impossibleVersion()); !errors.Is(err, bucket.ErrChanged) {
		return err
	}
	return nil
}

func (c *connection) key(name string) string {
	return strings.TrimPrefix(path.Join("/", c.url.Folder, name), "/")
}

func (c *connection) link(name string) string {
	return c.url.Scheme + "://" + path.Join(c.url.Name, c.key(name))
}

// explain goes by the status. The codes of gocloud.dev take a missing bucket, and Google's 403, for a missing object.
func (c *connection) explain(doing, name string, err error) error {
	if err == nil {
		return nil
	}
	a := c.answer(err)
	message := cmp.Or(textfile.FirstLine(a.message), http.StatusText(a.status))
	switch {
	case a.noBucket:
		return fault.Invalid("the bucket of %s does not exist\nCreate it, or correct its URL.", c.url)
	case a.status == http.StatusNotFound:
		return fmt.Errorf("%s %s: %w", doing, c.link(name), errAbsent)
	case a.status == http.StatusPreconditionFailed || a.status == http.StatusConflict:
		return c.changed(name)
	case a.status == http.StatusUnauthorized || a.status == http.StatusForbidden:
		return c.denied(doing, name, message)
	case a.status == http.StatusMovedPermanently:
		return fault.Invalid("%s is in another region\nName that one in the bucket's URL, as in ?region=eu-west-1.", c.url)
	case a.status == http.StatusNotImplemented && doing == "writing":
		return c.noConditions("does not implement")
	case a.status < http.StatusMultipleChoices:
		return httpx.Classify(fmt.Errorf("%s %s: %w", doing, c.link(name), err))
	}
	err = fmt.Errorf("%s %s: %d %s", doing, c.link(name), a.status, message)
	if httpx.TransientStatus(a.status) {
		return retry.Transient(err)
	}
	return err
}

func (c *connection) changed(name string) error {
	return retry.Transient(fmt.Errorf("%s has %w", c.link(name), bucket.ErrChanged))
}

func (c *connection) denied(doing, name, message string) error {
	if c.anonymous != nil {
		return fault.Invalid("%s %s: %w, and no credentials were found: %s\nLog in to that cloud, as one who has %s.",
			doing, c.link(name), bucket.ErrDenied, textfile.FirstLine(c.anonymous.Error()), c.rights())
	}
	return fault.Invalid("%s %s: %w: %s\nUse credentials that have %s.", doing, c.link(name), bucket.ErrDenied, message, c.rights())
}

func (c *connection) noConditions(how string) error {
	return fault.Invalid("the server of %s %s conditional writes, so two runs could lose each other's entries\n"+
		"Upgrade it, or use one that honours If-Match and If-None-Match.", c.url, how)
}
