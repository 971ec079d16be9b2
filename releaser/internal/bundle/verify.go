package bundle

import (
	"crypto"
	"errors"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/imageref"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
)

// A verified bundle is whole, and agrees with its signed feed. Where each part goes
// follows from the feed and the references, so a bundle cannot write outside its prefix.
type verified struct {
	*archive
	signed    []byte
	feed      *feed.Feed
	at        airgap.Location
	platforms platforms
	list      airgap.List
	// repositories holds what each repository of the inner registry is to have, by its name.
	repositories map[string]*repository
}

// A repository is the part of a bundle that goes to one.
type repository struct {
	name string
	// roots are the charts and images, each with the tag that it should have, if any.
	roots       []root
	attachments []attached
	// manifests holds all of them, each once, and after those that it names.
	manifests []*tree
}

type root struct {
	*tree
	tag string
	// isVersion says that the tag is a release's version, on an image that the feed names for it.
	isVersion bool
}

type attached struct {
	attachment
	*tree
}

// verify holds an archive against a signed feed: its own, or a later one. It uses no network.
func verify(a *archive, signed []byte, prefix string, keys []crypto.PublicKey) (v *verified, err error) {
	v = &verified{archive: a, signed: signed, list: airgap.List{}, repositories: map[string]*repository{}}
	v.feed, err = feed.Verify(v.signed, feed.Trust{Keys: keys, AllowExpired: true})
	if errors.Is(err, feed.ErrUnsupported) {
		return nil, fault.Refused("%s: %w\nUpgrade Slipway on this side.", a.file.Name(), err)
	} else if err != nil {
		return nil, fault.Refused("%s: %w\nCheck that --key is the project's cosign.pub. If it is, the bundle was altered.", a.file.Name(), err)
	}
	if v.at, err = airgap.NewLocation(prefix, v.feed.Project); err != nil {
		return nil, err
	}
	if v.platforms, err = parsePlatforms(a.contents.Platforms); err != nil {
		return nil, a.damaged("its platforms are malformed")
	}
	for _, listed := range a.contents.Releases {
		described := v.feed.Channels[a.contents.Channel].Find(listed.Tag)
		if described == nil || described.Withdrawn != nil {
			return nil, a.damaged("its feed does not offer %.140q", listed.Tag)
		}
		if err := v.addCharts(listed, *described); err != nil {
			return nil, err
		}
		if err := v.addImages(listed, *described); err != nil {
			return nil, err
		}
	}
	for _, name := range sortedKeys(v.repositories) {
		if err := v.addAttachments(v.repositories[name]); err != nil {
			return nil, err
		}
	}
	return v, nil
}

func (v *verified) addCharts(listed release, described feed.Release) error {
	for _, pkg := range described.Charts() {
		manifest, found := listed.Charts[pkg.Chart]
		if !found {
			return v.damaged("it lacks chart %s of %s", pkg.Chart, listed.Tag)
		}
		t, err := v.addRoot(v.at.Chart(pkg.Chart), manifest, root{tag: chart.Tag(pkg.Version)})
		if err != nil {
			return err
		}
		var layers []string
		for _, d := range t.layers() {
			layers = append(layers, d.Digest.String())
		}
		// A manifest that the feed does not name holds the archive, its provenance file if it has one, and nothing else.
		remade := slices.Equal(layers, strings.Fields(pkg.Digest+" "+pkg.Provenance)) && len(t.children) == 0
		if !slices.Contains(layers, pkg.Digest) || !namesManifest(pkg, t.Digest) && !remade {
			return v.damaged("chart %s of %s is not the one that the feed names", pkg.Chart, listed.Tag)
		}
	}
	return nil
}

func namesManifest(pkg feed.Package, manifest v1.Hash) bool {
	return slices.ContainsFunc(pkg.Locations, func(location string) bool { return strings.HasSuffix(location, "@"+manifest.String()) })
}

func (v *verified) addImages(listed release, described feed.Release) error {
	v.list[listed.Tag] = []airgap.Image{}
	held := map[string]bool{}
	for _, m := range listed.Images {
		ref, entry := imageref.Split(m.Reference), airgap.Image{Reference: m.Reference}
		if m.Manifest != nil {
			entry.Digest = m.Manifest.Digest.String()
		}
		own := imagesIn(described, ref.Repository)
		_, signed := withDigest(own, entry.Digest)
		switch {
		case !ref.Valid() || imageref.WithHost(ref.Repository) != ref.Repository:
			return v.damaged("%.200q is not an image", m.Reference)
		case len(own) > 0 && !signed && (m.Manifest == nil || isVersionTag(described, ref.Tag)):
			return v.damaged("%s is not the image that the feed names for %s", m.Reference, listed.Tag)
		case m.Manifest == nil || m.kept:
		case ref.HasDigest && ref.Digest != entry.Digest:
			return v.damaged("%s has the digest %s", m.Reference, entry.Digest)
		default:
			named := root{tag: ref.Tag, isVersion: signed && isVersionTag(described, ref.Tag)}
			if _, err := v.addRoot(v.at.Image(ref.Repository), *m.Manifest, named); err != nil {
				return err
			}
		}
		held[entry.Digest] = held[entry.Digest] || signed
		v.list[listed.Tag] = append(v.list[listed.Tag], entry)
	}
	for _, own := range described.Images {
		if !held[own.Digest] {
			return v.damaged("it lacks image %s of %s", own.Name, listed.Tag)
		}
	}
	return nil
}

func (v *verified) addRoot(name string, manifest v1.Descriptor, named root) (*tree, error) {
	if _, err := new(oci.Client).Repository(name); err != nil {
		return nil, err
	}
	if v.repositories[name] == nil {
		v.repositories[name] = &repository{name: name}
	}
	repo := v.repositories[name]
	t, err := v.addTree(repo, manifest)
	if err == nil && !slices.ContainsFunc(repo.roots, func(r root) bool { return r.Digest == t.Digest && r.tag == named.tag }) {
		named.tree = t
		repo.roots = append(repo.roots, named)
	}
	return t, err
}

// addTree makes sure that the archive has all of a manifest, but for what it says that it leaves out.
func (v *verified) addTree(repo *repository, manifest v1.Descriptor) (*tree, error) {
	top, err := readTree(manifest, v.platforms, oci.MaxNesting, v.read)
	if err != nil {
		return nil, err
	}
	top.walk(func(t *tree) {
		for _, d := range t.blobs {
			if content := v.open(d.Digest); content == nil && v.contents.Omitted[d.Digest.String()] == nil || content != nil && content.Size() != d.Size {
				err = v.damaged("it lacks %s of %s", d.Digest, repo.name)
			}
		}
		if !repo.has(t.Digest) {
			repo.manifests = append(repo.manifests, t)
		}
	})
	return top, err
}

func (r *repository) has(manifest v1.Hash) bool {
	return slices.ContainsFunc(r.manifests, func(t *tree) bool { return t.Digest == manifest })
}

// addAttachments puts each beside its subject, which may be another attachment.
func (v *verified) addAttachments(repo *repository) error {
	for i := 0; i < len(repo.manifests); i++ {
		for _, a := range v.contents.Attachments {
			if a.Subject != repo.manifests[i].Digest {
				continue
			}
			t, err := v.addTree(repo, a.Manifest)
			if err != nil {
				return err
			}
			if _, subject := referrerEntry(t); subject != a.Subject && a.Suffix == "" || a.Suffix != "" && !slices.Contains(tagSuffixes, a.Suffix) {
				return v.damaged("%s does not belong to %s", t.Digest, a.Subject)
			}
			repo.attachments = append(repo.attachments, attached{a, t})
		}
	}
	return nil
}
