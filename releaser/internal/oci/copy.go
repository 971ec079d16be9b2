package oci

import (
	"context"
	"errors"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Parts returns the manifests and the blobs that a manifest needs from its own repository.
// Nesting is how many more indexes deep they may lie, at first [MaxNesting].
func Parts(manifest []byte, nesting int) (manifests, blobs []v1.Descriptor, err error) {
	return references(manifest, nesting)
}

// HasBlob reports whether a repository has a blob. Absence is decided as in [Client.Digest].
func (c *Client) HasBlob(ctx context.Context, repository string, digest v1.Hash) (found bool, err error) {
	repo, err := c.Repository(repository)
	if err != nil {
		return false, err
	}
	err = c.look(ctx, repo, func(action string) error {
		session, err := c.session(ctx, repo, action)
		if err != nil {
			return err
		}
		header, err := head(ctx, session, repo, "blobs/"+digest.String())
		found = header != nil
		return err
	})
	return found, failure("looking up", repository+"@"+digest.String(), err)
}

// PushBlob streams a blob into a repository that lacks it.
func (c *Client) PushBlob(ctx context.Context, repository string, blob v1.Descriptor, open func() (io.ReadCloser, error)) error {
	repo, err := c.Repository(repository)
	if err != nil {
		return err
	}
	layer, err := partial.CompressedToLayer(streamedBlob{blob, open})
	if err == nil {
		err = c.pushBlob(ctx, repo, layer)
	}
	return failure("pushing to", repository, err)
}

// CopyBlob mounts a blob from another repository, or streams it from there if the registry does not mount.
func (c *Client) CopyBlob(ctx context.Context, from, to string, blob v1.Descriptor) error {
	source, sourceErr := c.Repository(from)
	repo, err := c.Repository(to)
	if err := errors.Join(sourceErr, err); err != nil {
		return err
	}
	layer, err := partial.CompressedToLayer(streamedBlob{blob, func() (io.ReadCloser, error) { return c.Blob(ctx, from, blob.Digest.String()) }})
	if err == nil {
		err = c.pushBlob(ctx, repo, &remote.MountableLayer{Layer: layer, Reference: source.Digest(blob.Digest.String())})
	}
	return failure("pushing to", to, err)
}

type streamedBlob struct {
	descriptor v1.Descriptor
	open       func() (io.ReadCloser, error)
}

func (b streamedBlob) Digest() (v1.Hash, error)           { return b.descriptor.Digest, nil }
func (b streamedBlob) Size() (int64, error)               { return b.descriptor.Size, nil }
func (b streamedBlob) Compressed() (io.ReadCloser, error) { return b.open() }
func (streamedBlob) MediaType() (types.MediaType, error)  { return types.OCILayer, nil }

// PutManifest writes the bytes of one manifest under a digest or a tag, whatever that is now, and nothing that it needs.
func (c *Client) PutManifest(ctx context.Context, reference string, mediaType types.MediaType, manifest []byte) error {
	ref, err := c.Reference(reference)
	if err != nil {
		return err
	}
	return failure("writing", reference, c.putRaw(ctx, ref, mediaType, manifest))
}

// LacksParts reports whether err is a registry's refusal of a manifest that names something which it does not have.
func LacksParts(err error) bool {
	answer, answered := errors.AsType[*transport.Error](err)
	return answered && hasCode(answer, transport.ManifestBlobUnknownErrorCode, transport.BlobUnknownErrorCode,
		transport.ManifestUnknownErrorCode, transport.ManifestInvalidErrorCode, "REFERENCED_IMAGES_NOT_FOUND")
}

// ListReferrers makes sure that manifests which the repository has are listed as the referrers of subject.
// It writes only where there is no referrers API and the fallback tag lacks one of them, and reports whether it did.
func (c *Client) ListReferrers(ctx context.Context, repository string, subject v1.Hash, referrers []v1.Descriptor) (wrote bool, err error) {
	repo, err := c.Repository(repository)
	if err != nil {
		return false, err
	}
	ref := repo.Digest(subject.String())
	index, fromAPI, err := c.referrersIndex(ctx, ref)
	if err != nil || fromAPI {
		return false, err
	}
	missing := slices.DeleteFunc(slices.Clone(referrers), func(d v1.Descriptor) bool {
		return index != nil && slices.ContainsFunc(index.Manifests, func(listed v1.Descriptor) bool { return listed.Digest == d.Digest })
	})
	if len(missing) == 0 {
		return false, nil
	}
	return true, c.addToFallback(ctx, ref, index, missing)
}
