package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/publish/target"
)

// maxSubjects bounds the manifests of one image whose signatures are read or written at once.
const maxSubjects = 4

// observed is what one repository holds of an image or a chart.
type observed struct {
	complete bool
	// digests are its own and then those in its index. Attached has an entry for each.
	// Both are empty where another location looks after the signatures.
	digests  []string
	attached []*sign.Attached
}

// signedManifest compares an image or a chart by digest, with its signatures and attestations.
func (t *Target) signedManifest(in target.Input, at record.Location) reconcile.Planner {
	var tried atomic.Bool
	return func(ctx context.Context, step *reconcile.Step) (reconcile.Plan, error) {
		have, err := t.inspect(ctx, in, at)
		if err != nil {
			return reconcile.Plan{}, err
		}
		finding := reconcile.Finding{Surface: "signed", Subject: at.Repository, State: reconcile.OK, Detail: signedDetail(in.Seal.Record)}
		if lacks := have.lacks(); len(lacks) > 0 {
			finding = finding.With(reconcile.Missing, at.Digest+" lacks its "+strings.Join(lacks, ", "))
		}
		return reconcile.Planned(finding, func(ctx context.Context) error {
			return t.complete(ctx, step, in, at, have, tried.Swap(true))
		}), nil
	}
}

func (o observed) lacks() (lacks []string) {
	add := func(what string, missing bool) {
		if missing {
			lacks = append(lacks, what)
		}
	}
	add("content", !o.complete)
	if len(o.attached) == 0 {
		return lacks
	}
	own, platforms := o.attached[0], o.attached[1:]
	add("signature", slices.Contains(own.MissingTags, sign.PredicateSignature))
	add("attestations", slices.ContainsFunc(own.MissingTags, func(p string) bool { return p != sign.PredicateSignature }))
	add("bundles", len(own.MissingBundles) > 0)
	add("platforms' signatures", slices.ContainsFunc(platforms, func(a *sign.Attached) bool { return !a.Whole() }))
	return lacks
}

func (o observed) lacksAttestations() bool {
	return len(o.attached) > 0 && o.attached[0].LacksAttestations()
}

func (t *Target) inspect(ctx context.Context, in target.Input, at record.Location) (observed, error) {
	if !signsAt(in.Seal.Record, at) {
		complete, err := t.Client.Complete(ctx, at.ByDigest())
		return observed{complete: complete}, err
	}
	trust, err := t.trustFor(ctx, in)
	if err != nil {
		return observed{}, err
	}
	have := observed{digests: []string{at.Digest}}
	if i := slices.IndexFunc(in.Seal.Images, func(m record.Image) bool { return m.Digest == at.Digest }); i >= 0 {
		have.digests = append(have.digests, in.Seal.Images[i].SignedManifests...)
	}
	have.attached = make([]*sign.Attached, len(have.digests))
	var reads errgroup.Group
	reads.SetLimit(1 + maxSubjects)
	reads.Go(func() (err error) {
		have.complete, err = t.Client.Complete(ctx, at.ByDigest())
		return err
	})
	for i, digest := range have.digests {
		want := sign.Want{Bundles: in.Seal.Signatures.Bundles, Repository: in.Seal.Signatures.Repository}
		if i == 0 {
			want.Attestations = []string{sign.PredicateProvenance, sign.PredicateSBOM}
		}
		reads.Go(func() (err error) {
			have.attached[i], err = sign.Inspect(ctx, t.Client, at.Repository, digest, trust, want)
			return err
		})
	}
	err = reads.Wait()
	return have, err
}

// trustFor returns whose signatures count for a release.
func (t *Target) trustFor(ctx context.Context, in target.Input) (sign.Trust, error) {
	if in.Staging { // a retired key's signature would not do for a new release
		signer, err := t.Signer(ctx)
		if err != nil {
			return sign.Trust{}, err
		}
		return signer.Accepts(), nil
	}
	trust, err := t.Trust()
	if !in.Seal.Signatures.Logged {
		trust.KeyLog = nil
	}
	return trust, err
}

// complete writes what is missing. The first try signs while the content is pushed. A later one pushes
// first, since each signature may cost a call to a KMS and an entry in a public log.
func (t *Target) complete(ctx context.Context, step *reconcile.Step, in target.Input, at record.Location, have observed, isRetry bool) (err error) {
	var built target.Manifest
	if !have.complete || have.lacksAttestations() {
		if built, err = in.Artifacts.Manifest(ctx, step, at); err != nil {
			return err
		}
	}
	push := sync.OnceValue(func() error {
		if have.complete {
			return nil
		}
		step.Log("pushing " + at.Repository)
		return t.Client.Push(ctx, at.Repository, built.Artifact)
	})
	if isRetry {
		if err := push(); err != nil {
			return err
		}
	}
	signed := make(chan error)
	go func() { signed <- t.attach(ctx, in, at, have, built, push) }()
	return cmp.Or(push(), <-signed)
}

// attach adds the signatures and attestations that are missing. Await returns when the content is there.
func (t *Target) attach(ctx context.Context, in target.Input, at record.Location, have observed, built target.Manifest, await func() error) (err error) {
	if !slices.ContainsFunc(have.attached, func(a *sign.Attached) bool { return !a.Whole() }) {
		return nil
	}
	var predicates map[string]json.RawMessage
	if have.lacksAttestations() {
		if predicates, err = t.predicates(in.Seal.Record, built); err != nil {
			return err
		}
	}
	descriptors, err := t.describe(ctx, at, built.Artifact)
	if err != nil {
		return err
	}
	signer, err := t.Signer(ctx)
	if err != nil {
		return err
	}
	var writes errgroup.Group
	writes.SetLimit(maxSubjects)
	for i, digest := range have.digests {
		writes.Go(func() error {
			manifest, listed := descriptors[digest]
			if !listed {
				return fmt.Errorf("the record names %s, which %s does not list", digest, at.ByDigest())
			}
			return have.attached[i].Add(ctx, signer, oci.Subject{Descriptor: manifest, Await: await}, predicates)
		})
	}
	return writes.Wait()
}

// describe returns a manifest and those that it lists, by digest. Without
// the built artifact it asks the registry, so a lost signature costs no build.
func (t *Target) describe(ctx context.Context, at record.Location, built oci.Artifact) (map[string]v1.Descriptor, error) {
	mediaType, raw, err := t.rawManifest(ctx, at, built)
	if err != nil {
		return nil, err
	}
	digest, digestErr := v1.NewHash(at.Digest)
	index, indexErr := v1.ParseIndexManifest(bytes.NewReader(raw)) // a chart's lists nothing
	if err := errors.Join(digestErr, indexErr); err != nil {
		return nil, err
	}
	descriptors := map[string]v1.Descriptor{at.Digest: {MediaType: mediaType, Size: int64(len(raw)), Digest: digest}}
	for _, manifest := range index.Manifests {
		descriptors[manifest.Digest.String()] = manifest
	}
	return descriptors, nil
}

func (t *Target) rawManifest(ctx context.Context, at record.Location, built oci.Artifact) (types.MediaType, []byte, error) {
	if built == nil {
		got, err := t.Client.Get(ctx, at.ByDigest())
		if err != nil {
			return "", nil, err
		}
		return got.MediaType, got.Manifest, nil
	}
	mediaType, typeErr := built.MediaType()
	raw, rawErr := built.RawManifest()
	return mediaType, raw, errors.Join(typeErr, rawErr)
}

// predicates returns what is attested of a manifest, by type.
func (t *Target) predicates(rec *record.Record, manifest target.Manifest) (map[string]json.RawMessage, error) {
	tools := map[string]string{"slipway": rec.Tools.Slipway}
	if rec.Tools.Go != "" {
		tools["go"] = rec.Tools.Go
	}
	provenance, provenanceErr := sign.Provenance{
		SourceURL: t.ServerURL + "/" + rec.Repository, Tag: rec.Tag, Branch: t.Branch, Commit: rec.Commit, ConfigFile: t.ConfigFile,
		Builder: t.Builder, Invocation: t.Invocation, Tools: tools, Base: manifest.Base,
	}.Predicate()
	sbom, sbomErr := os.ReadFile(manifest.SBOM)
	return map[string]json.RawMessage{sign.PredicateSBOM: sbom, sign.PredicateProvenance: provenance}, errors.Join(provenanceErr, sbomErr)
}
