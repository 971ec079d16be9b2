// Package source fetches what a cluster installs: a feed, and the charts that it names.
//
// Nothing is believed for where it came from. A feed counts by its signature
// and a chart by the feed's digest, so any host, mirror or file will do. A
// request carries nothing about the cluster: no query, cookie or version of
// its own making. Every error has its exit class, and names a fix if there is one.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A Client fetches feeds and charts. The zero Client is anonymous, uses no
// proxy and tries once. It is safe for concurrent use, and must not be changed
// or copied after its first use.
type Client struct {
	// Transport should come from [httpx.New], with the default user agent.
	Transport http.RoundTripper
	// Registry holds the credentials for private registries.
	Registry *oci.Client
	// PlainHTTP lists the hosts besides loopback that may be reached without TLS.
	PlainHTTP []string
	// Mirrors are asked for a chart before the feed's own locations.
	Mirrors []Mirror
	// Login is sent to the feed's host, and to no other. One in the feed's address takes its place.
	Login *url.Userinfo
	Retry retry.Policy

	once sync.Once
}

func (c *Client) init() {
	c.once.Do(func() {
		if c.Transport == nil {
			c.Transport = httpx.New(httpx.Options{PlainHTTP: c.PlainHTTP})
		}
		if c.Registry == nil {
			c.Registry = &oci.Client{Transport: c.Transport, PlainHTTP: c.PlainHTTP}
		}
	})
}

const feedFile = "feed.json"

// Locate returns a feed's address in its full form: a URL, or an absolute path. A folder, or an
// https URL that ends in a slash, stands for the feed.json in it. A login stays in it; see [SplitLogin].
func Locate(address string) (string, error) {
	u, err := parse(address)
	if err != nil {
		return "", err
	}
	if u.Scheme == "file" {
		return filePath(u), nil
	}
	return u.String(), nil
}

// Display returns an address without its credentials and query.
func Display(address string) string {
	if u, err := url.Parse(address); err == nil && u.Host != "" {
		return httpx.Redact(u)
	}
	// A password with a slash or a space is what often keeps a URL from being parsed.
	if scheme, rest, isURL := strings.Cut(address, "://"); isURL && scheme != "file" {
		address = scheme + "://" + rest[strings.LastIndex(rest, "@")+1:]
	}
	return httpx.Excerpt(address)
}

// parse turns a feed's address into an http, https, oci or file URL.
func parse(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	switch {
	case address != "" && !strings.Contains(address, "://"):
		return fileURL(address)
	case err == nil && u.Scheme == "file" && (u.Host == "" || u.Host == "localhost"):
		return fileURL(filePath(u))
	case err == nil && airgap.IsAddress(address):
		u.Path = strings.TrimRight(u.Path, "/")
		bare, _ := SplitLogin(u.String())
		_, err = airgap.ParseLocation(bare)
		return u, err
	case err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http":
		return nil, fault.Invalid("%q is not a feed's address\nGive an https URL, such as https://acme.github.io/tern/feed.json, "+
			"oci://REGISTRY/PREFIX/PROJECT, or the path of a file.", Display(address))
	case u.Path == "" || strings.HasSuffix(u.Path, "/"):
		return u.JoinPath("/", feedFile), nil
	}
	return u, nil
}

func fileURL(path string) (*url.URL, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, feedFile)
	}
	path, err := filepath.Abs(path)
	return &url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}, err
}

func filePath(u *url.URL) string {
	if bare := strings.TrimPrefix(u.Path, "/"); filepath.VolumeName(bare) != "" {
		return filepath.FromSlash(bare)
	}
	return filepath.FromSlash(u.Path)
}

func display(u *url.URL) string {
	if u.Scheme == "file" {
		return filePath(u)
	}
	return httpx.Redact(u)
}

// read returns what is at u, cut off one byte past limit. What is not there matches [fs.ErrNotExist].
// feed is the URL whose login counts.
func (c *Client) read(ctx context.Context, feed, u *url.URL, limit int64) ([]byte, error) {
	body, err := c.open(ctx, feed, u)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, limit+1))
	return data, httpx.Classify(err)
}

func (c *Client) open(ctx context.Context, feed, u *url.URL) (io.ReadCloser, error) {
	if u.Scheme == "file" {
		return os.Open(filePath(u))
	}
	response, err := c.get(ctx, feed, u, "")
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// get answers with status 200, or with 304 if what is at u still has this entity tag.
func (c *Client) get(ctx context.Context, feed, u *url.URL, etag string) (*http.Response, error) {
	if u.Scheme == "http" && !httpx.PlainAllowed(u.Host, c.PlainHTTP) {
		return nil, fault.Invalid("it would be reached without TLS\nUse https, or allow the host with --plain-http %s.", u.Host)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, httpx.Classify(err)
	}
	request.Header.Set("Cache-Control", "no-cache")
	if etag != "" {
		request.Header.Set("If-None-Match", etag)
	}
	// A server that calls a .tgz "gzip-encoded" would have it unpacked, and its digest changed.
	if strings.HasSuffix(u.Path, ".tgz") {
		request.Header.Set("Accept-Encoding", "identity")
	}
	response, err := (&http.Client{Transport: loginTransport{c.Transport, feed}}).Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, httpx.Classify(failed.Err) // the caller names the address
	}
	if response.StatusCode == http.StatusOK || etag != "" && response.StatusCode == http.StatusNotModified {
		return response, nil
	}
	response.Body.Close()
	return nil, httpx.Mark(response, status(response.StatusCode))
}

// A status is a server's answer other than 200.
type status int

func (s status) Error() string {
	return fmt.Sprintf("the server answers %d %s", int(s), http.StatusText(int(s)))
}

func (s status) Is(target error) bool {
	return target == fs.ErrNotExist && (s == http.StatusNotFound || s == http.StatusGone) ||
		target == fs.ErrPermission && (s == http.StatusUnauthorized || s == http.StatusForbidden)
}
