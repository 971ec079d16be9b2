package oci

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A wire lies under go-containerregistry and corrects its habits.
type wire struct {
	base      http.RoundTripper
	plainHTTP []string
	pings     sync.Map // by URL, to a ping
}

// A ping is a registry's answer to GET /v2/, which the library asks for again with every token.
type ping struct {
	status int
	header http.Header
}

func (w *wire) RoundTrip(in *http.Request) (*http.Response, error) {
	r := in.Clone(in.Context())
	if r.Method == http.MethodGet && r.URL.Path == "/v2/" {
		return w.ping(r)
	}
	response, err := w.send(r)
	if err == nil && r.Method == http.MethodGet && path.Base(path.Dir(firstRequest(r).URL.Path)) == "manifests" {
		return bounded(response)
	}
	// After renewing a token the library sends the same request again, with its body used up.
	if err == nil && in.GetBody != nil && response.Header.Get("WWW-Authenticate") != "" && strings.HasPrefix(r.Header.Get("Authorization"), "Bearer ") {
		if in.Body, err = in.GetBody(); err != nil {
			response.Body.Close()
			return nil, err
		}
	}
	return response, err
}

// firstRequest returns the request whose redirects led to r.
func firstRequest(r *http.Request) *http.Request {
	for r.Response != nil && r.Response.Request != nil {
		r = r.Response.Request
	}
	return r
}

// bounded refuses a manifest past the limit, where the library would read 100 MiB.
func bounded(response *http.Response) (*http.Response, error) {
	defer response.Body.Close()
	manifest, err := textfile.ReadAll("the manifest", response.Body, MaxManifest)
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(manifest))
	return response, nil
}

func (w *wire) ping(r *http.Request) (*http.Response, error) {
	// The library tries plain HTTP on any private address. The scheme of the answer decides what it uses.
	if !httpx.PlainAllowed(r.URL.Host, w.plainHTTP) {
		r.URL.Scheme = "https"
	}
	if known, ok := w.pings.Load(r.URL.String()); ok {
		p := known.(ping)
		return &http.Response{StatusCode: p.status, Header: p.header.Clone(), Body: http.NoBody, Request: r}, nil
	}
	response, err := w.send(r)
	if err == nil && (response.StatusCode == http.StatusOK || response.StatusCode == http.StatusUnauthorized) {
		w.pings.Store(r.URL.String(), ping{response.StatusCode, response.Header.Clone()})
	}
	return response, err
}

// send turns a passing status into an error, because the library's own would lose Retry-After.
func (w *wire) send(r *http.Request) (*http.Response, error) {
	if err := httpx.CheckURL(r.URL, w.plainHTTP); err != nil {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, err
	}
	response, err := w.base.RoundTrip(r)
	if err != nil || !httpx.TransientStatus(response.StatusCode) {
		return response, httpx.Classify(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10))
	status := fmt.Sprintf("%d %s", response.StatusCode, http.StatusText(response.StatusCode))
	if words := httpx.Excerpt(string(body)); !strings.Contains(status, words) {
		status += ": " + words
	}
	return nil, httpx.Mark(response, fmt.Errorf("the registry answered %s", status))
}
