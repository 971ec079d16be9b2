package bundle

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A place is a blob in a repository of the inner registry.
type place struct {
	repository string
	digest     v1.Hash
}

// An upload is a blob that a repository lacks.
type upload struct {
	v1.Descriptor
	// from is the repository that has it, if the bundle has not.
	from string
}

// findMissing asks the registry for every blob. Those that are lacking are neither there nor in the bundle.
func (p *pusher) findMissing(ctx context.Context) (missing map[place]upload, lacking map[place]bool, err error) {
	needed := map[place]v1.Descriptor{}
	for _, repo := range p.repositories {
		for _, t := range repo.manifests {
			for _, d := range t.blobs {
				needed[place{repo.name, d.Digest}] = d
			}
		}
	}
	var mu sync.Mutex
	missing, lacking = map[place]upload{}, map[place]bool{}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(lookups)
	for at, d := range needed {
		group.Go(func() error {
			holder, err := p.findBlob(groupCtx, at)
			mu.Lock()
			defer mu.Unlock()
			if holder == "" && p.open(at.digest) == nil {
				lacking[at] = true
			} else if holder != at.repository {
				missing[at] = upload{d, holder}
			}
			return err
		})
	}
	return missing, lacking, group.Wait()
}

// findBlob returns the repository that has a blob, or "". One that the bundle leaves out may be in another than its own.
func (p *pusher) findBlob(ctx context.Context, at place) (string, error) {
	candidates := []string{at.repository}
	if p.open(at.digest) == nil {
		for _, original := range p.contents.Omitted[at.digest.String()] {
			candidates = append(candidates, p.at.Image(original))
		}
	}
	for _, name := range slices.Compact(candidates) {
		found, err := retry.Value(ctx, p.Retry, func() (bool, error) { return p.Registry.HasBlob(ctx, name, at.digest) })
		if err != nil || found {
			return name, err
		}
	}
	return "", nil
}

// fill writes all but the feed.
func (p *pusher) fill(ctx context.Context, missing map[place]upload) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for at, u := range missing {
		group.Go(func() error { return p.pushBlob(groupCtx, at.repository, u) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	group, groupCtx = errgroup.WithContext(ctx)
	group.SetLimit(lookups)
	for _, repo := range p.repositories {
		group.Go(func() error { return p.fillRepository(groupCtx, repo, missing) })
	}
	return group.Wait()
}

func (p *pusher) pushBlob(ctx context.Context, repository string, u upload) error {
	if u.Size >= largeBlob {
		p.Log(fmt.Sprintf("pushing %s to %s", Size(u.Size), repository))
	}
	return p.wrote(p.Retry.Do(ctx, func() error {
		if u.from != "" {
			return p.Registry.CopyBlob(ctx, u.from, repository, u.Descriptor)
		}
		return p.Registry.PushBlob(ctx, repository, u.Descriptor, func() (io.ReadCloser, error) { return io.NopCloser(p.open(u.Digest)), nil })
	}))
}

// fillRepository gives an image its tag only once it has its signatures.
func (p *pusher) fillRepository(ctx context.Context, repo *repository, missing map[place]upload) error {
	var steps []func() error
	for _, t := range repo.manifests {
		// The registry may claim a manifest that it has only as a blob; see putManifest.
		incomplete := slices.ContainsFunc(t.blobs, func(d v1.Descriptor) bool { return missing[place{repo.name, d.Digest}].Digest == d.Digest })
		steps = append(steps, func() error { return p.putManifest(ctx, repo.name, t, incomplete) })
	}
	referrers := map[v1.Hash][]v1.Descriptor{}
	for _, a := range repo.attachments {
		if a.Suffix != "" {
			steps = append(steps, func() error { return p.tagAttachment(ctx, repo.name+":"+a.tag(), a.tree) })
		} else {
			entry, subject := referrerEntry(a.tree)
			referrers[subject] = append(referrers[subject], entry)
		}
	}
	for subject, entries := range referrers {
		steps = append(steps, func() error {
			wrote, err := p.Registry.ListReferrers(ctx, repo.name, subject, entries)
			if !wrote {
				return err
			}
			return p.wrote(err)
		})
	}
	for _, r := range repo.roots {
		steps = append(steps, func() error { return p.tagRoot(ctx, repo.name, r) })
	}
	for _, step := range steps {
		if err := p.Retry.Do(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// putManifest writes a manifest under its digest.
//
// Most registries refuse an index unless they have the manifest of each platform, and those unless
// they have its layers. Distribution 2 also finds a manifest among a repository's blobs. So for
// the platforms that a bundle leaves out, the manifests are offered as blobs.
func (p *pusher) putManifest(ctx context.Context, repository string, t *tree, always bool) error {
	reference := repository + "@" + t.Digest.String()
	if _, found, err := p.Registry.Digest(ctx, reference); err != nil || found && !always {
		return err
	}
	err := p.Registry.PutManifest(ctx, reference, t.MediaType, t.manifest)
	if len(t.others) == 0 || !oci.LacksParts(err) {
		return p.wrote(err)
	}
	for _, other := range t.others {
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(other.manifest)), nil }
		if err := p.wrote(p.Registry.PushBlob(ctx, repository, describe(other.MediaType, other.manifest), open)); err != nil {
			return err
		}
	}
	if err = p.Registry.PutManifest(ctx, reference, t.MediaType, t.manifest); oci.LacksParts(err) {
		return fault.Refused("the registry takes no index without all of its platforms, and the bundle has only %s: %w\n"+
			"A shorter index would have another digest. Make the bundle without --platform, or let the registry accept such indexes "+
			"(in Distribution 3: validation.manifests.indexes.platforms).", strings.Join(p.contents.Platforms, ", "), err)
	}
	return p.wrote(err)
}

// tagRoot moves no tag, since somebody may pull by it. What cannot have its own tag
// gets one from its digest, so that the registry does not collect it as garbage.
func (p *pusher) tagRoot(ctx context.Context, repository string, r root) error {
	for _, tag := range []string{r.tag, "digest-" + r.Digest.Hex} {
		if tag == "" {
			continue
		}
		switch have, found, err := p.Registry.Digest(ctx, repository+":"+tag); {
		case err != nil || have == r.Digest.String():
			return err
		case !found:
			return p.wrote(p.Registry.PutManifest(ctx, repository+":"+tag, r.MediaType, r.manifest))
		default:
			p.Warn(fmt.Sprintf("%s:%s stays %s; the bundle's is there by its digest, %s", repository, tag, have, r.Digest))
		}
	}
	return nil
}

// tagAttachment keeps the signatures that a tag has, such as those that the closed network has added.
func (p *pusher) tagAttachment(ctx context.Context, reference string, t *tree) error {
	switch digest, found, err := p.Registry.Digest(ctx, reference); {
	case err != nil || digest == t.Digest.String():
		return err
	case !found:
		return p.wrote(p.Registry.PutManifest(ctx, reference, t.MediaType, t.manifest))
	}
	got, err := p.Registry.Get(ctx, reference)
	if err != nil {
		return err
	}
	have, err := v1.ParseManifest(bytes.NewReader(got.Manifest))
	if err != nil || !got.MediaType.IsImage() {
		return fault.Refused("%s should hold signatures, but names something else\nFind out who uses that tag, and delete it.", reference)
	}
	known := len(have.Layers)
	for _, layer := range t.layers() {
		same := func(d v1.Descriptor) bool {
			return d.Digest == layer.Digest && maps.Equal(d.Annotations, layer.Annotations)
		}
		if !slices.ContainsFunc(have.Layers, same) {
			have.Layers = append(have.Layers, layer)
		}
	}
	if len(have.Layers) == known {
		return nil
	}
	merged, err := json.Marshal(have)
	if err != nil {
		return err
	}
	return p.wrote(p.Registry.PutManifest(ctx, reference, got.MediaType, merged))
}
