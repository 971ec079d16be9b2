package oci

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

const (
	// EmptyConfig is the media type of a referrer's configuration. Some registries list it as the artifact type.
	EmptyConfig = "application/vnd.oci.empty.v1+json"

	maxReferrerPages = 20
)

// A Referrer is an artifact of one blob that says something of a manifest.
type Referrer struct {
	// ArtifactType is also the blob's media type.
	ArtifactType string
	Annotations  map[string]string
	Data         []byte
}

// Referrers lists the manifests whose subject is repository@digest: by the referrers
// API, or else from the index at the tag sha256-<hex>, whose entries may be gone.
func (c *Client) Referrers(ctx context.Context, repository, digest string) ([]v1.Descriptor, error) {
	repo, err := c.Repository(repository)
	if err != nil {
		return nil, err
	}
	index, _, err := c.referrersIndex(ctx, repo.Digest(digest))
	if index == nil {
		return nil, err
	}
	return index.Manifests, nil
}

// referrersIndex returns the answer of the referrers API, or without one that of [Client.fallbackIndex].
func (c *Client) referrersIndex(ctx context.Context, subject name.Digest) (index *v1.IndexManifest, fromAPI bool, err error) {
	fallback := sync.OnceValues(func() (*v1.IndexManifest, error) { return c.fallbackIndex(ctx, subject) })
	var early sync.WaitGroup
	defer early.Wait()
	if _, lacked := c.noReferrers.Load(subject.Context().Name()); lacked {
		early.Go(func() { _, _ = fallback() }) // it is likely to be needed, and its error is returned then
	}
	listed, supported, err := c.askReferrers(ctx, subject)
	switch {
	case err != nil:
		return nil, false, failure("listing the referrers of", subject.String(), err)
	case supported:
		c.noReferrers.Delete(subject.Context().Name())
		return &v1.IndexManifest{Manifests: listed}, true, nil
	}
	c.noReferrers.Store(subject.Context().Name(), true)
	index, err = fallback()
	return index, false, err
}

// AddReferrers attaches referrers to a manifest, which may be in another repository.
//
// Without the referrers API it writes the fallback tag once and last, with all of
// them. So an interrupted call has listed none, and an immutable tag is whole.
// The tag's other entries stay. The library would write it once for each referrer.
func (c *Client) AddReferrers(ctx context.Context, repository string, subject Subject, referrers ...Referrer) error {
	repo, err := c.Repository(repository)
	if err != nil {
		return err
	}
	ref := repo.Digest(subject.Digest.String())
	added := make([]v1.Descriptor, len(referrers))
	pushConfig := sync.OnceValues(func() (v1.Descriptor, error) { return c.pushBytes(ctx, repo, EmptyConfig, []byte("{}")) })
	var pushes errgroup.Group
	for i, referrer := range referrers {
		pushes.Go(func() (err error) {
			added[i], err = c.pushReferrer(ctx, repo, subject, referrer, pushConfig)
			return err
		})
	}
	if err := pushes.Wait(); err != nil {
		return failure("attaching to", ref.String(), err)
	}
	// Verifiers go by this answer, and not by the OCI-Subject header of the push.
	index, fromAPI, err := c.referrersIndex(ctx, ref)
	if err != nil || fromAPI {
		return err
	}
	return c.addToFallback(ctx, ref, index, added)
}

var nextPage = regexp.MustCompile(`<([^>]+)>;\s*rel="?next"?`)

// askReferrers calls the referrers API. A denial counts as its absence, since some proxies
// deny each path that they do not know. Reading the fallback tag then tests the credentials.
func (c *Client) askReferrers(ctx context.Context, subject name.Digest) (listed []v1.Descriptor, supported bool, err error) {
	page, err := url.Parse(address(subject.Context(), "referrers/"+subject.DigestStr()))
	for n := 0; err == nil && page != nil && n < maxReferrerPages; n++ {
		var index *v1.IndexManifest
		err = c.transfer(ctx, 0, func() (err error) {
			index, page, err = c.referrersPage(ctx, subject.Context(), page)
			return err
		})
		if n == 0 && (errors.Is(Classify(err), ErrDenied) || err == nil && index == nil) {
			return nil, false, nil
		}
		if index != nil {
			listed = append(listed, index.Manifests...)
		}
	}
	return listed, true, err
}

// referrersPage returns no index if the registry has no referrers API.
func (c *Client) referrersPage(ctx context.Context, repo name.Repository, page *url.URL) (_ *v1.IndexManifest, next *url.URL, err error) {
	session, err := c.session(ctx, repo, transport.PullScope)
	if err != nil {
		return nil, nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, page.String(), nil)
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Accept", string(types.OCIImageIndex))
	response, err := (&http.Client{Transport: session}).Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	err = transport.CheckError(response, http.StatusOK, http.StatusNotFound, http.StatusBadRequest,
		http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusNotImplemented)
	// Cosign takes any other content type, even one with a parameter, for the lack of the API.
	if err != nil || response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != string(types.OCIImageIndex) {
		return nil, nil, err
	}
	data, err := textfile.ReadAll("the list", response.Body, MaxManifest)
	if err != nil {
		return nil, nil, err
	}
	if link := nextPage.FindStringSubmatch(response.Header.Get("Link")); link != nil {
		if next, err = page.Parse(link[1]); err != nil || next.Host != page.Host {
			return nil, nil, errors.New("the link to the next page does not lead to this registry")
		}
	}
	index, err := v1.ParseIndexManifest(bytes.NewReader(data))
	return index, next, err
}

func fallbackTag(subject name.Digest) name.Tag {
	return subject.Tag(strings.Replace(subject.DigestStr(), ":", "-", 1))
}

// fallbackIndex returns an empty index if the tag is absent, and nil if it names anything but a list of referrers.
func (c *Client) fallbackIndex(ctx context.Context, subject name.Digest) (*v1.IndexManifest, error) {
	tag := fallbackTag(subject).String()
	digest, found, err := c.Digest(ctx, tag)
	switch {
	case err != nil, digest == subject.DigestStr(): // some mirrors tag an image with its own digest
		return nil, err
	case !found:
		return &v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}, nil
	}
	got, err := c.Get(ctx, tag)
	if err != nil || got.MediaType != types.OCIImageIndex {
		return nil, err
	}
	index, err := v1.ParseIndexManifest(bytes.NewReader(got.Manifest))
	return index, failure("reading", tag, err)
}

func (c *Client) addToFallback(ctx context.Context, subject name.Digest, index *v1.IndexManifest, added []v1.Descriptor) error {
	tag := fallbackTag(subject)
	if index == nil {
		return fault.Refused("%s should list the referrers of a manifest, but names something else\n"+
			"Find out who uses that tag, and delete it.", tag)
	}
	// A registry refuses an index that lists a manifest which it has collected as garbage.
	var kept []v1.Descriptor
	for _, entry := range index.Manifests {
		_, found, err := c.Digest(ctx, subject.Context().Digest(entry.Digest.String()).String())
		if err != nil {
			return err
		}
		if found && !slices.ContainsFunc(added, func(d v1.Descriptor) bool { return d.Digest == entry.Digest }) {
			kept = append(kept, entry)
		}
	}
	index.Manifests = slices.Concat(kept, added)
	data, err := json.Marshal(index)
	if err == nil {
		err = c.putRaw(ctx, tag, types.OCIImageIndex, data)
	}
	return failure("writing", tag.String(), err)
}

// pushReferrer stores a referrer by digest, and returns its entry in a list of referrers.
func (c *Client) pushReferrer(ctx context.Context, repo name.Repository, subject Subject, r Referrer,
	pushConfig func() (v1.Descriptor, error)) (v1.Descriptor, error) {
	var config, layer v1.Descriptor
	var pushes errgroup.Group
	pushes.Go(func() (err error) {
		config, err = pushConfig()
		return err
	})
	pushes.Go(func() (err error) {
		layer, err = c.pushBytes(ctx, repo, types.MediaType(r.ArtifactType), r.Data)
		return err
	})
	pushes.Go(subject.await)
	if err := pushes.Wait(); err != nil {
		return v1.Descriptor{}, err
	}
	data, err := json.Marshal(v1.Manifest{
		SchemaVersion: 2,
		MediaType:     types.OCIManifestSchema1,
		ArtifactType:  r.ArtifactType,
		Config:        config,
		Layers:        []v1.Descriptor{layer},
		Subject:       &v1.Descriptor{MediaType: subject.MediaType, Size: subject.Size, Digest: subject.Digest},
		Annotations:   r.Annotations,
	})
	if err != nil {
		return v1.Descriptor{}, err
	}
	entry := v1.Descriptor{MediaType: types.OCIManifestSchema1, ArtifactType: r.ArtifactType, Annotations: r.Annotations}
	if entry.Digest, entry.Size, err = v1.SHA256(bytes.NewReader(data)); err != nil {
		return v1.Descriptor{}, err
	}
	return entry, c.putRaw(ctx, repo.Digest(entry.Digest.String()), entry.MediaType, data)
}

func (c *Client) pushBytes(ctx context.Context, repo name.Repository, mediaType types.MediaType, data []byte) (v1.Descriptor, error) {
	blob := static.NewLayer(data, mediaType)
	digest, err := blob.Digest()
	if err == nil {
		err = c.pushBlob(ctx, repo, blob)
	}
	return v1.Descriptor{MediaType: mediaType, Size: int64(len(data)), Digest: digest}, err
}

// putRaw writes one manifest and nothing else.
func (c *Client) putRaw(ctx context.Context, ref name.Reference, mediaType types.MediaType, manifest []byte) error {
	session, err := c.session(ctx, ref.Context(), transport.PushScope)
	if err != nil {
		return err
	}
	return c.transfer(ctx, 0, func() error {
		return putBytes(ctx, session, address(ref.Context(), "manifests/"+ref.Identifier()), string(mediaType), manifest,
			http.StatusOK, http.StatusCreated, http.StatusAccepted)
	})
}
