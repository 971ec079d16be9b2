package bundle

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/imageref"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// preflight holds a verified bundle against the registry, and returns the blobs to upload. It writes nothing.
func (p *pusher) preflight(ctx context.Context) (map[place]upload, error) {
	if lacking := unsigned(p.feed, p.contents); len(lacking) > 0 && p.Digest == "" {
		return nil, fault.Refused("%s has no signature for %s\n"+
			"It was altered, unless `slipway bundle create` warned of that. If it did, give --digest with the digest that it printed.",
			p.file.Name(), strings.Join(lacking, ", "))
	}
	have, err := p.readFeed(ctx)
	if err != nil {
		return nil, err
	}
	p.known = have.List
	if err := p.deferToNewerFeed(have); err != nil {
		return nil, err
	}
	if _, _, err := p.planFeed(have); err != nil {
		return nil, err
	}
	missing, lacking, err := p.findMissing(ctx)
	if err != nil {
		return nil, err
	}
	if kept, err := p.keepKnownImages(ctx, lacking); err != nil {
		return nil, err
	} else if kept {
		if p.verified, err = verify(p.archive, p.signed, p.Prefix, p.Keys); err != nil {
			return nil, err
		}
		if missing, lacking, err = p.findMissing(ctx); err != nil {
			return nil, err
		}
	}
	if len(lacking) > 0 {
		return nil, p.refuseLacking(lacking)
	}
	return missing, p.checkVersionTags(ctx)
}

// deferToNewerFeed lets a bundle that another has overtaken bring what the registry's feed still offers.
// That feed stays, and vouches for the bundle. If the bundle adds nothing, [pusher.planFeed] refuses its old feed.
func (p *pusher) deferToNewerFeed(have airgap.Contents) error {
	newer, invalid := feed.Verify(have.Feed, feed.Trust{Keys: p.Keys, AllowExpired: true})
	if isNewer := invalid == nil && newer.Project == p.feed.Project && newer.Sequence > p.feed.Sequence; !isNewer {
		return nil
	}
	var offered []release
	var gone []string
	brought := airgap.List{}
	for _, r := range p.contents.Releases {
		if described := newer.Channels[p.contents.Channel].Find(r.Tag); described == nil || described.Withdrawn != nil {
			gone = append(gone, r.Tag)
		} else {
			offered, brought[r.Tag] = append(offered, r), p.list[r.Tag]
		}
	}
	if reflect.DeepEqual(have.List.Merge(brought), have.List) {
		return nil
	}
	p.Warn(fmt.Sprintf("%s keeps its feed, which is newer than the bundle's", p.at))
	if len(gone) > 0 {
		p.Warn("that feed no longer offers " + strings.Join(gone, ", ") + ", which is not pushed")
	}
	p.contents.Releases = offered
	v, err := verify(p.archive, have.Feed, p.Prefix, p.Keys)
	if err == nil {
		p.verified = v
	}
	return err
}

// keepKnownImages has another project's tag stand for the image that an earlier bundle brought,
// if the bundle's is another, and lacks layers or has nothing to vouch for it. It reports whether any does.
func (p *pusher) keepKnownImages(ctx context.Context, lacking map[place]bool) (kept bool, err error) {
	for _, r := range p.contents.Releases {
		described := p.feed.Channels[p.contents.Channel].Find(r.Tag)
		for i, m := range r.Images {
			ref := imageref.Split(m.Reference)
			if m.Manifest == nil || ref.HasDigest || len(imagesIn(*described, ref.Repository)) > 0 {
				continue
			}
			known, isKnown := p.knownDigest(r.Tag, m.Reference)
			if !isKnown || known == m.Manifest.Digest || p.Digest != "" && !p.lacksLayers(m, lacking) {
				continue
			}
			if have, err := p.digestAt(ctx, p.at.Image(ref.Repository)+"@"+known.String()); err != nil {
				return false, err
			} else if have == "" {
				continue
			}
			p.Warn(fmt.Sprintf("%s is %s in the bundle, and %s keeps the registry's, %s\n"+
				"For a release to take the new image, make its bundle with --image %[1]s and push it with --digest.", m.Reference, m.Manifest.Digest, r.Tag, known))
			r.Images[i], kept = image{Reference: m.Reference, Manifest: &v1.Descriptor{Digest: known}, kept: true}, true
		}
	}
	return kept, nil
}

// knownDigest returns what the registry's list has for a reference: in that release, or else in the highest that has it.
func (p *pusher) knownDigest(tag, reference string) (v1.Hash, bool) {
	tags := []string{tag}
	for _, r := range p.feed.Channels[p.contents.Channel].Releases {
		tags = append(tags, r.Tag)
	}
	for _, tag := range append(tags, sortedKeys(p.known)...) {
		for _, m := range p.known[tag] {
			if digest, err := v1.NewHash(m.Digest); err == nil && m.Reference == reference {
				return digest, true
			}
		}
	}
	return v1.Hash{}, false
}

func isListed(list airgap.List, m Image) bool {
	for _, images := range list {
		if slices.Contains(images, airgap.Image{Reference: m.Reference, Digest: m.Digest}) {
			return true
		}
	}
	return false
}

// lacksLayers reports whether an image needs one of the lacking layers.
func (p *pusher) lacksLayers(m image, lacking map[place]bool) (lacks bool) {
	if m.Manifest == nil || m.kept {
		return false
	}
	repo := p.repositories[p.at.Image(imageref.Split(m.Reference).Repository)]
	i := slices.IndexFunc(repo.roots, func(r root) bool { return r.Digest == m.Manifest.Digest })
	repo.roots[i].walk(func(t *tree) {
		lacks = lacks || slices.ContainsFunc(t.blobs, func(d v1.Descriptor) bool { return lacking[place{repo.name, d.Digest}] })
	})
	return lacks
}

// refuseLacking gives the flags for the smallest bundle that has the layers.
func (p *pusher) refuseLacking(lacking map[place]bool) error {
	references, own := map[string]bool{}, false
	for _, r := range p.contents.Releases {
		for _, m := range r.Images {
			if p.lacksLayers(m, lacking) {
				references[m.Reference] = true
				own = own || len(imagesIn(*p.feed.Channels[p.contents.Channel].Find(r.Tag), imageref.Split(m.Reference).Repository)) > 0
			}
		}
	}
	flags := "--image " + strings.Join(sortedKeys(references), " --image ")
	if own || len(references) == 0 {
		flags = "--full"
	}
	return fault.Refused("the bundle leaves out the layers that %s has, and %s lacks %d of them:\n  %s\n"+
		"Nothing was written. Push the bundle that has %[1]s first. Or run the same `slipway bundle create` for a new file, and add:\n  %[5]s",
		p.contents.From, p.at.Prefix, len(lacking), strings.Join(sortedKeys(references), "\n  "), flags)
}

// checkVersionTags refuses a registry that has another image under a release's version.
// An injector that joins a repository and a version would pull that one.
func (p *pusher) checkVersionTags(ctx context.Context) error {
	for _, name := range sortedKeys(p.repositories) {
		for _, r := range p.repositories[name].roots {
			if !r.isVersion {
				continue
			}
			if have, err := p.digestAt(ctx, name+":"+r.tag); err != nil {
				return err
			} else if have != "" && have != r.Digest.String() {
				return fault.Refused("%s:%s is %s, but the feed names %s\nFind out who pushed it, and delete that tag, or use another prefix.", name, r.tag, have, r.Digest)
			}
		}
	}
	return nil
}

// digestAt returns "" if the registry has no such manifest.
func (p *pusher) digestAt(ctx context.Context, reference string) (string, error) {
	return retry.Value(ctx, p.Retry, func() (string, error) {
		digest, _, err := p.Registry.Digest(ctx, reference)
		return digest, err
	})
}
