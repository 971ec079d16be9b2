package oci

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// An Artifact is a [v1.ImageIndex] or a [v1.Image].
type Artifact interface {
	partial.Describable
	RawManifest() ([]byte, error)
}

// CheckPush proves that the credentials may push to a repository and read from it. It opens an
// upload and cancels it, which leaves nothing that anyone can pull.
func (c *Client) CheckPush(ctx context.Context, repository string) error {
	repo, err := c.Repository(repository)
	if err != nil {
		return err
	}
	return failure("checking the right to push to", repository, c.checkPush(ctx, repo))
}

func (c *Client) checkPush(ctx context.Context, repo name.Repository) error {
	if err := checkDepth(repo); err != nil {
		return err
	}
	if err := Classify(c.probePush(ctx, repo)); errors.Is(err, ErrNotFound) {
		return fault.Invalid("%w\nCheck the name, and create the repository if its registry needs that before a push.", err)
	} else if err != nil {
		return err
	}
	_, err := c.resolve(ctx, repo.Tag(name.DefaultTag), transport.PushScope)
	return c.readError(repo, err)
}

func (c *Client) probePush(ctx context.Context, repo name.Repository) error {
	session, err := c.session(ctx, repo, transport.PushScope)
	if err != nil {
		return err
	}
	opened, err := send(ctx, session, http.MethodPost, address(repo, "blobs/uploads/"), http.StatusAccepted)
	if err != nil {
		return err
	}
	c.writable.Store(repo.Name(), true)
	if opened.location != "" {
		// Cancelling is a courtesy that not every registry accepts; they all expire uploads.
		_, _ = send(ctx, session, http.MethodDelete, opened.location)
	}
	return nil
}

// Push stores an artifact under its digest, and gives it no tag. It writes only
// what is missing, from the blobs upwards, so calling it again finishes an
// interrupted push and restores what was collected as garbage. A blob goes to
// each registry once, and is mounted into its other repositories.
func (c *Client) Push(ctx context.Context, repository string, artifact Artifact) error {
	repo, err := c.Repository(repository)
	if err != nil {
		return err
	}
	return failure("pushing to", repository, c.push(ctx, repo, artifact))
}

// PushAs is [Client.Push] under a tag, for what is no version of anything.
// Like [Client.Tag] it writes whatever the tag is now.
func (c *Client) PushAs(ctx context.Context, reference string, artifact Artifact) error {
	return c.AttachAs(ctx, reference, artifact, Subject{})
}

// A Subject is the manifest that a signature or a referrer is about.
type Subject struct {
	v1.Descriptor
	// Await, if set, returns when the manifest has been pushed. An attachment's blobs go meanwhile, but no
	// manifest of its own: some registries refuse a referrer without its subject, and
	// only the subject names the source by which GHCR links a new package to its repository.
	Await func() error
}

func (s Subject) await() error {
	if s.Await == nil {
		return nil
	}
	return s.Await()
}

// AttachAs is [Client.PushAs] for an artifact that is about another.
func (c *Client) AttachAs(ctx context.Context, reference string, artifact Artifact, subject Subject) error {
	ref, err := c.Reference(reference)
	if err != nil {
		return err
	}
	if err = c.pushParts(ctx, ref.Context(), artifact); err == nil {
		err = subject.await()
	}
	if err == nil {
		err = c.put(ctx, ref, artifact)
	}
	return failure("writing", reference, err)
}

func (c *Client) push(ctx context.Context, repo name.Repository, artifact Artifact) error {
	digest, err := artifact.Digest()
	if err != nil {
		return err
	}
	ref := repo.Digest(digest.String())
	var have string
	var group errgroup.Group
	group.Go(func() (err error) {
		have, err = c.resolve(ctx, ref, transport.PushScope)
		return err
	})
	group.Go(func() error { return c.pushParts(ctx, repo, artifact) })
	if err := group.Wait(); err != nil || have != "" {
		return err
	}
	return c.put(ctx, ref, artifact)
}

func (c *Client) pushParts(ctx context.Context, repo name.Repository, artifact Artifact) error {
	parts, err := partsOf(artifact)
	if err != nil {
		return err
	}
	// A failed part does not cancel the others: the next try keeps what they store.
	var group errgroup.Group
	for _, part := range parts {
		group.Go(func() error { return c.pushPart(ctx, repo, part) })
	}
	return group.Wait()
}

// partsOf returns the manifests of an index, or the layers and configuration of an image.
func partsOf(artifact Artifact) ([]partial.Describable, error) {
	switch a := artifact.(type) {
	case v1.ImageIndex:
		return partial.Manifests(a)
	case v1.Image:
		config, err := partial.ConfigLayer(a)
		if err != nil {
			return nil, err
		}
		layers, err := a.Layers()
		parts := []partial.Describable{config}
		for _, layer := range layers {
			parts = append(parts, layer)
		}
		return parts, err
	}
	return nil, fmt.Errorf("a %T is neither an index nor an image", artifact)
}

func (c *Client) pushPart(ctx context.Context, repo name.Repository, part partial.Describable) error {
	switch p := part.(type) {
	case Artifact:
		return c.push(ctx, repo, p)
	case v1.Layer:
		return c.pushBlob(ctx, repo, p)
	}
	return fmt.Errorf("a %T is neither a manifest nor a blob", part)
}

func (c *Client) pushBlob(ctx context.Context, repo name.Repository, layer v1.Layer) error {
	digest, err := layer.Digest()
	if err != nil {
		return err
	}
	size, err := layer.Size()
	if err != nil {
		return err
	}
	key := repo.RegistryStr() + "@" + digest.String()
	// Every image has the base's layers, and mostly has had them since an earlier
	// release. Finding that out needs no turn. A failure shows again below.
	if c.homes.used(key) && c.transfer(ctx, 0, func() error { return c.checkBlob(ctx, repo, digest) }) == nil {
		return nil
	}
	return c.homes.with(ctx, key, func(home *name.Repository) error {
		source := *home
		pulled, isPulled := layer.(*remote.MountableLayer)
		if isPulled {
			layer = pulled.Layer
			if source.RegistryStr() == "" {
				source = pulled.Reference.Context()
			}
		}
		var sources []name.Repository
		if source.RegistryStr() == repo.RegistryStr() && source.Name() != repo.Name() {
			sources = append(sources, source)
			layer = &remote.MountableLayer{Layer: layer, Reference: source.Digest(digest.String())}
		}
		session, err := c.session(ctx, repo, transport.PushScope, sources...)
		if len(sources) > 0 && errors.Is(Classify(err), ErrDenied) {
			session, err = c.session(ctx, repo, transport.PushScope)
		}
		if err != nil {
			return err
		}
		err = c.transfer(ctx, size, func() error {
			if size <= smallBlob && !isPulled && len(sources) == 0 {
				return putSmallBlob(ctx, session, repo, layer, digest)
			}
			return remote.WriteLayer(repo, layer, options(session, remote.WithContext(ctx))...)
		})
		if err == nil {
			*home = repo
		}
		return err
	})
}

func (c *Client) put(ctx context.Context, ref name.Reference, manifest remote.Taggable) error {
	session, err := c.session(ctx, ref.Context(), transport.PushScope)
	if err != nil {
		return err
	}
	return remote.Put(ref, manifest, options(session, remote.WithContext(ctx))...)
}
