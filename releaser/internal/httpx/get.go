package httpx

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// ErrNotFound matches the error of a [Get] that was answered with 404 or 410.
var ErrNotFound = errors.New("not found")

// Get returns the body at a public address, and refuses one of more than limit
// bytes. It follows redirects, and asks caches for a fresh copy. Its errors are classified.
func Get(ctx context.Context, transport http.RoundTripper, address string, limit int64) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, fault.Invalid("%q is not an HTTP address\nWrite it as https://host/path.", scrub(address))
	}
	request.Header.Set("Cache-Control", "no-cache")
	response, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return nil, Classify(err)
	}
	defer response.Body.Close()
	name := Redact(request.URL)
	switch status := response.StatusCode; {
	case status == http.StatusNotFound || status == http.StatusGone:
		return nil, fmt.Errorf("GET %s: %w", name, ErrNotFound)
	case status != http.StatusOK:
		return nil, Mark(response, fmt.Errorf("GET %s: %d %s", name, status, http.StatusText(status)))
	case response.ContentLength > limit:
		return nil, textfile.TooLarge(name, limit)
	}
	body, err := textfile.ReadAll(name, response.Body, limit)
	return body, Classify(err)
}
