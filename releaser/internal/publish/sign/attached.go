package sign

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// Limits on what is read from beside a manifest, in each format. Anything past them counts as not ours.
// An attachment that is annotated with an unwanted predicate type is not read, and does not count.
const (
	MaxAttachments    = 100
	MaxAttachmentSize = 64 << 20
)

// Want is what a manifest should have besides its signature under a tag.
type Want struct {
	// Attestations lists predicate types.
	Attestations []string
	// Bundles asks for the signature and the attestations as bundles too.
	Bundles bool
	// Repository, if set, holds them in place of the manifest's own.
	Repository string
}

// Attached is what one manifest in one repository lacks from trusted signers.
type Attached struct {
	// MissingTags and MissingBundles list the predicate types that each format
	// lacks. [PredicateSignature] stands for the signature.
	MissingTags, MissingBundles []string

	client  *oci.Client
	subject name.Digest
	// store is the repository that holds what is attached.
	store name.Repository
	// signatures and attestations are the layers that the tags have, which a write keeps.
	signatures, attestations []mutate.Addendum
}

// Inspect reads and verifies what lies beside the manifest at repository@digest.
func Inspect(ctx context.Context, client *oci.Client, repository, digest string, trust Trust, want Want) (*Attached, error) {
	repo, err := client.Repository(repository)
	if err != nil {
		return nil, err
	}
	a := &Attached{client: client, subject: repo.Digest(digest), store: repo}
	if want.Repository != "" {
		if a.store, err = client.Repository(want.Repository); err != nil {
			return nil, err
		}
	}
	wanted := append([]string{PredicateSignature}, want.Attestations...)
	var signatures, attestations []string
	var reads errgroup.Group
	reads.Go(func() (err error) {
		signatures, err = a.readSignatures(ctx, trust)
		return err
	})
	if len(want.Attestations) > 0 {
		reads.Go(func() (err error) {
			attestations, err = a.readAttestations(ctx, trust, want.Attestations)
			return err
		})
	}
	if want.Bundles {
		reads.Go(func() error {
			bundles, err := a.readBundles(ctx, trust, wanted)
			a.MissingBundles = without(wanted, bundles...)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	a.MissingTags = without(wanted, slices.Concat(signatures, without(attestations, PredicateSignature))...)
	return a, nil
}

func without(list []string, removed ...string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return slices.Contains(removed, s) })
}

// Whole reports whether nothing is missing.
func (a *Attached) Whole() bool { return len(a.MissingTags)+len(a.MissingBundles) == 0 }

// LacksAttestations reports whether [Attached.Add] needs predicates.
func (a *Attached) LacksAttestations() bool {
	return len(without(slices.Concat(a.MissingTags, a.MissingBundles), PredicateSignature)) > 0
}

// Add writes what is missing beside the manifest.
// Predicates holds those of the attestations, by type.
//
// A failed write does not stop the others. So if another run writes the same
// immutable tags meanwhile, each is whole by one of the two.
func (a *Attached) Add(ctx context.Context, signer Signer, manifest oci.Subject, predicates map[string]json.RawMessage) error {
	if signer.NoBundles && len(a.MissingBundles) > 0 {
		return fault.Invalid("%s lacks a Sigstore bundle, and a key that signs with SHA-512 makes none\n"+
			"To repair this release, put the key that signed it back in sign.key, without sign.digestAlgorithm.", a.subject)
	}
	// A statement is signed and logged once, for both formats.
	statements := map[string]func() (signed, error){}
	for _, predicateType := range slices.Concat(a.MissingTags, a.MissingBundles) {
		predicate := predicates[predicateType]
		if predicateType == PredicateSignature {
			predicate = json.RawMessage("{}")
		}
		statements[predicateType] = sync.OnceValues(func() (signed, error) {
			content, err := newStatement(a.subject, predicateType, predicate)
			if err != nil {
				return signed{}, err
			}
			return signer.sign(ctx, content)
		})
	}
	statement := func(predicateType string) (signed, error) { return statements[predicateType]() }
	var writes errgroup.Group
	if slices.Contains(a.MissingTags, PredicateSignature) {
		writes.Go(func() error { return a.writeSignature(ctx, signer, manifest) })
	}
	if missing := without(a.MissingTags, PredicateSignature); len(missing) > 0 {
		writes.Go(func() error { return a.writeAttestations(ctx, signer, manifest, missing, statement) })
	}
	if len(a.MissingBundles) > 0 {
		writes.Go(func() error { return a.writeBundles(ctx, manifest, statement) })
	}
	return writes.Wait()
}

// maxAtOnce bounds the attachments of one manifest and format that are in memory together.
const maxAtOnce = 4

// mapAll applies do to the items concurrently, and returns the results in their order.
func mapAll[In, Out any](items []In, do func(In) (Out, error)) ([]Out, error) {
	results := make([]Out, len(items))
	var group errgroup.Group
	group.SetLimit(maxAtOnce)
	for i, item := range items {
		group.Go(func() (err error) {
			results[i], err = do(item)
			return err
		})
	}
	return results, group.Wait()
}

// blob returns nil for an attachment that is too large or has been collected as garbage.
func (a *Attached) blob(ctx context.Context, layer v1.Descriptor) ([]byte, error) {
	if layer.Size > MaxAttachmentSize {
		return nil, nil
	}
	body, err := a.client.Blob(ctx, a.store.String(), layer.Digest.String())
	if errors.Is(err, oci.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := textfile.ReadAll(layer.Digest.String(), body, MaxAttachmentSize)
	return data, oci.Classify(err)
}
