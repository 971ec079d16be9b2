package bundle

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// lookups is how many manifests of one kind are read at once.
const lookups = 8

// A tree is a manifest with all that is below it. It holds no layer.
type tree struct {
	v1.Descriptor
	manifest []byte
	blobs    []v1.Descriptor // the layers, and then the configuration
	children []*tree
	// others are the manifests of the platforms that are left out. They have no blobs.
	others []*tree
}

// walk visits the children before their index.
func (t *tree) walk(visit func(*tree)) {
	for _, child := range t.children {
		child.walk(visit)
	}
	visit(t)
}

func (t *tree) layers() []v1.Descriptor { return t.blobs[:max(0, len(t.blobs)-1)] }

// readTree reads what is below a manifest through get, which is called concurrently.
func readTree(root v1.Descriptor, wanted platforms, nesting int, get func(v1.Hash) ([]byte, error)) (t *tree, err error) {
	t = &tree{Descriptor: root}
	if t.manifest, err = get(root.Digest); err != nil {
		return nil, err
	}
	children, blobs, err := oci.Parts(t.manifest, nesting)
	if err != nil {
		return nil, err
	}
	for _, d := range slices.Concat(children, blobs) {
		if d.Digest.Algorithm != "sha256" || d.Size < 0 || d.Size > 1<<40 {
			return nil, fault.Refused("manifest %s names %q with %d bytes\nA bundle takes only what has a SHA-256 digest and a size.", root.Digest, d.Digest, d.Size)
		}
	}
	kept, left := wanted.choose(children)
	t.blobs, t.children, t.others = blobs, make([]*tree, len(kept)), make([]*tree, len(left))
	var group errgroup.Group
	group.SetLimit(lookups)
	for i, child := range kept {
		group.Go(func() (err error) {
			t.children[i], err = readTree(child, wanted, nesting-1, get)
			return err
		})
	}
	for i, child := range left {
		t.others[i] = &tree{Descriptor: child}
		group.Go(func() (err error) {
			t.others[i].manifest, err = get(child.Digest)
			return err
		})
	}
	return t, group.Wait()
}

// A gatherer collects what goes into a bundle. It reads manifests, and notes where the other blobs are.
type gatherer struct {
	registry  *oci.Client
	retry     retry.Policy
	platforms platforms
	// present holds the layers that the release to upgrade from has, as in [contents.Omitted]. It is filled first.
	present map[string][]string

	fetched sync.Map // by reference, to a function that returns its tree

	mu          sync.Mutex
	blobs       map[v1.Hash]blob
	omitted     map[v1.Hash]omission // some may be in blobs too, for another image
	attachments []attachment
	offered     []v1.Descriptor // the manifests of all indexes
}

// An omission is a layer that the inner registry should have already.
type omission struct {
	size         int64
	repositories []string // the original ones
}

// A share says which layers of an image come along.
type share int

const (
	newLayers share = iota // those that are not present
	allLayers
	noLayers
)

// fetch reads a manifest by tag or digest. It does so once, so a tag has one meaning in a bundle.
func (g *gatherer) fetch(ctx context.Context, repository, identifier string) (*tree, error) {
	once, _ := g.fetched.LoadOrStore(repository+identifier, sync.OnceValues(func() (*tree, error) {
		return retry.Value(ctx, g.retry, func() (*tree, error) { return g.fetchOnce(ctx, repository, identifier) })
	}))
	return once.(func() (*tree, error))()
}

func (g *gatherer) fetchOnce(ctx context.Context, repository, identifier string) (*tree, error) {
	root, err := g.registry.Get(ctx, repository+identifier)
	if err != nil {
		return nil, err
	}
	if root.MediaType.IsSchema1() {
		return nil, fault.Refused("%s%s has a manifest of Docker's schema 1, which nodes no longer pull\nUse a newer image.", repository, identifier)
	}
	return readTree(describe(root.MediaType, root.Manifest), g.platforms, oci.MaxNesting, func(digest v1.Hash) ([]byte, error) {
		if digest == root.Digest {
			return root.Manifest, nil
		}
		child, err := g.registry.Get(ctx, repository+"@"+digest.String())
		if err != nil {
			return nil, err
		}
		return child.Manifest, nil
	})
}

// addBytes puts blobs from memory into the bundle.
func (g *gatherer) addBytes(all ...[]byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, data := range all {
		d := describe("", data)
		g.blobs[d.Digest] = blob{Descriptor: d, data: data}
	}
}

// add puts a tree into the bundle, with a share of its layers.
func (g *gatherer) add(repository string, root *tree, wanted share) {
	root.walk(func(t *tree) {
		g.addBytes(t.manifest)
		for _, other := range t.others {
			g.addBytes(other.manifest)
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, child := range slices.Concat(t.children, t.others) {
			g.offered = append(g.offered, child.Descriptor)
		}
		for i, d := range t.blobs {
			holders := g.present[d.Digest.String()]
			if wanted == noLayers && i < len(t.layers()) {
				holders = slices.Concat(holders, []string{repository})
			}
			if holders != nil && wanted != allLayers {
				g.omitted[d.Digest] = omission{d.Size, slices.Concat(g.omitted[d.Digest].repositories, holders)}
			} else if _, known := g.blobs[d.Digest]; !known {
				g.blobs[d.Digest] = blob{Descriptor: d, repository: repository}
			}
		}
	})
}

// attach adds what a repository has about a tree's manifests, and reports whether there is anything.
func (g *gatherer) attach(ctx context.Context, repository string, root *tree) (found bool, err error) {
	var subjects []v1.Hash
	root.walk(func(t *tree) { subjects = append(subjects, t.Digest) })
	// A referrer, such as an SBOM, may have a signature of its own.
	for depth := 0; depth < 2 && len(subjects) > 0; depth++ {
		var mu sync.Mutex
		var referrers []v1.Hash
		var group errgroup.Group
		group.SetLimit(lookups)
		for _, subject := range subjects {
			group.Go(func() error {
				attached, err := g.attachTo(ctx, repository, subject)
				mu.Lock()
				defer mu.Unlock()
				for _, a := range attached {
					if found = true; a.Suffix == "" {
						referrers = append(referrers, a.Manifest.Digest)
					}
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return false, err
		}
		subjects = referrers
	}
	return found, nil
}

func (g *gatherer) attachTo(ctx context.Context, repository string, subject v1.Hash) (attached []attachment, err error) {
	listed, err := retry.Value(ctx, g.retry, func() ([]attachment, error) { return g.listAttachments(ctx, repository, subject) })
	if err != nil {
		return nil, err
	}
	for _, a := range listed {
		t, err := g.fetch(ctx, repository, "@"+a.Manifest.Digest.String())
		if errors.Is(err, oci.ErrNotFound) && a.Suffix == "" {
			continue // a fallback tag still lists what was collected as garbage
		} else if err != nil {
			return nil, err
		}
		if _, about := referrerEntry(t); a.Suffix == "" && about != subject {
			continue
		}
		g.add(repository, t, newLayers)
		a.Manifest = t.Descriptor
		attached = append(attached, a)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.attachments = append(g.attachments, attached...)
	return attached, nil
}

// listAttachments gives each manifest by its digest alone.
func (g *gatherer) listAttachments(ctx context.Context, repository string, subject v1.Hash) (listed []attachment, err error) {
	for _, suffix := range tagSuffixes {
		a := attachment{Subject: subject, Suffix: suffix}
		digest, found, err := g.registry.Digest(ctx, repository+":"+a.tag())
		if found {
			a.Manifest.Digest, err = v1.NewHash(digest)
			listed = append(listed, a)
		}
		if err != nil {
			return nil, err
		}
	}
	referrers, err := g.registry.Referrers(ctx, repository, subject.String())
	for _, d := range referrers {
		listed = append(listed, attachment{Subject: subject, Manifest: d})
	}
	return listed, err
}

// referrerEntry returns a manifest as a list of referrers gives it, and its subject if it has one.
func referrerEntry(t *tree) (entry v1.Descriptor, subject v1.Hash) {
	var m v1.Manifest // an index has the same fields, but for the configuration
	if json.Unmarshal(t.manifest, &m) != nil || m.Subject == nil {
		return entry, subject
	}
	entry = v1.Descriptor{MediaType: t.MediaType, Size: t.Size, Digest: t.Digest, Annotations: m.Annotations}
	entry.ArtifactType = cmp.Or(m.ArtifactType, string(m.Config.MediaType))
	return entry, m.Subject.Digest
}
