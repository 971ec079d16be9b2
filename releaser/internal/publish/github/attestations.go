package github

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	gh "github.com/google/go-github/v60/github"
	"github.com/klauspost/compress/snappy"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// maxBundle is the size of the largest attestation that is read.
const maxBundle = 16 << 20

// An attestation is a Sigstore bundle. In a list, GitHub may give a link in its place.
type attestation struct {
	Bundle    json.RawMessage `json:"bundle,omitempty"`
	BundleURL string          `json:"bundle_url,omitempty"`
}

// Attest stores a Sigstore bundle for each of its subjects. A second call stores it again.
func (c *Client) Attest(ctx context.Context, repo string, bundle []byte) error {
	return c.postAttestation(ctx, repo, "storing the attestation", attestation{Bundle: bundle})
}

// CheckAttest proves the right to store attestations, with a request that has no bundle. GitHub does not
// document its answer to that, so only a plain refusal is an error. Any other surprise is returned as a doubt.
func (c *Client) CheckAttest(ctx context.Context, repo string) (doubt string, err error) {
	err = c.postAttestation(ctx, repo, "checking the right to store attestations", attestation{})
	refused, answered := errors.AsType[*refusal](err)
	if !answered {
		if errors.Is(err, errEmptyReply) {
			return "", nil
		}
		return "", err
	}
	_, limited := refused.rateLimit()
	hosted := c.api.Host == "api.github.com" || strings.HasSuffix(c.api.Host, ".ghe.com")
	switch status := refused.response.StatusCode; {
	case status == http.StatusUnprocessableEntity || status == http.StatusBadRequest:
		return "", nil
	case limited || status == http.StatusUnauthorized || status == http.StatusForbidden && refused.says("not accessible"):
		return "", err
	case status == http.StatusNotFound && !hosted:
		return "", fault.Invalid("%s stores no attestations for %s, as GitHub Enterprise Server and Gitea do not\nRemove sign.githubAttestations.", c.api.Host, repo)
	}
	return refused.Error(), nil
}

func (c *Client) postAttestation(ctx context.Context, repo, activity string, body attestation) error {
	return c.asJob(repo).call(ctx, repo, activity, func(api *gh.Client, _, _ string) error {
		request, err := api.NewRequest(http.MethodPost, "repos/"+repo+"/attestations", body)
		if err == nil {
			_, err = api.Do(ctx, request, nil)
		}
		return err
	})
}

// HasProvenance reports whether one of the provenance attestations of a digest is the wanted bundle.
func (c *Client) HasProvenance(ctx context.Context, repo, digest string, wanted func(bundle []byte) bool) (bool, error) {
	query := url.Values{"per_page": {"100"}, "predicate_type": {"provenance"}}
	for range MaxPages {
		listed, after, err := c.attestationsPage(ctx, repo, digest, query)
		if found, err := c.found(ctx, repo, err); !found {
			return false, err
		}
		for _, each := range listed {
			bundle, err := c.bundleOf(ctx, each)
			if err != nil {
				return false, fmt.Errorf("%s: reading an attestation of %s: %w", repo, digest, err)
			}
			if wanted(bundle) {
				return true, nil
			}
		}
		if after == "" {
			return false, nil
		}
		query.Set("after", after)
	}
	return false, fmt.Errorf("%s: the attestations of %s fill more than %d pages", repo, digest, MaxPages)
}

func (c *Client) attestationsPage(ctx context.Context, repo, digest string, query url.Values) (listed []attestation, after string, err error) {
	err = c.asJob(repo).call(ctx, repo, "listing the attestations of "+digest, func(api *gh.Client, _, _ string) error {
		request, err := api.NewRequest(http.MethodGet, "repos/"+repo+"/attestations/"+url.PathEscape(digest)+"?"+query.Encode(), nil)
		if err != nil {
			return err
		}
		var page struct{ Attestations []attestation }
		response, err := api.Do(ctx, request, &page)
		if err == nil {
			listed, after = page.Attestations, response.After
		}
		return err
	})
	return listed, after, err
}

// bundleOf follows a link without the token. The link is signed, and leads to a blob store that serves Snappy.
func (c *Client) bundleOf(ctx context.Context, listed attestation) ([]byte, error) {
	if len(listed.Bundle) > 0 && string(listed.Bundle) != "null" {
		return listed.Bundle, nil
	}
	data, err := httpx.Get(ctx, c.transport, listed.BundleURL, maxBundle)
	if err != nil || json.Valid(data) {
		return data, err
	}
	if size, err := snappy.DecodedLen(data); err == nil && size > maxBundle {
		return nil, textfile.TooLarge("the attestation", maxBundle)
	}
	return snappy.Decode(nil, data)
}
