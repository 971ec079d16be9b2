package sign

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	cosignoci "github.com/sigstore/cosign/v2/pkg/oci"
	"github.com/sigstore/cosign/v2/pkg/oci/empty"
	"github.com/sigstore/cosign/v2/pkg/oci/static"
	"github.com/sigstore/cosign/v2/pkg/types"
	"github.com/sigstore/sigstore/pkg/signature/payload"
	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// Limits on what is read from beside a manifest. Anything past them counts as not ours.
const (
	MaxAttachments    = 100
	MaxAttachmentSize = 64 << 20
)

// Attached is what trusted signers have said of one manifest in one repository.
type Attached struct {
	Signed bool
	// Attested lists the predicate types of its attestations.
	Attested []string

	client       *oci.Client
	subject      name.Digest
	signatures   []mutate.Addendum
	attestations []mutate.Addendum
}

// Inspect reads and verifies what lies beside the manifest at repository@digest.
func Inspect(ctx context.Context, client *oci.Client, repository, digest string, trust Trust) (*Attached, error) {
	repo, err := client.Repository(repository)
	if err != nil {
		return nil, err
	}
	a := &Attached{client: client, subject: repo.Digest(digest)}
	var reads errgroup.Group
	reads.Go(func() error { return a.readSignatures(ctx, trust) })
	reads.Go(func() error { return a.readAttestations(ctx, trust) })
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return a, nil
}

func (a *Attached) readSignatures(ctx context.Context, trust Trust) (err error) {
	a.signatures, err = a.read(ctx, "sig", func(data []byte, annotations map[string]string) {
		var claim payload.SimpleContainerImage
		signature, err := base64.StdEncoding.DecodeString(annotations[static.SignatureAnnotationKey])
		a.Signed = a.Signed || err == nil && envelope.Verify(data, signature, trust.keysFor(signedBlob{data, signature}, annotations)...) &&
			json.Unmarshal(data, &claim) == nil && claim.Critical.Image.DockerManifestDigest == a.subject.DigestStr()
	})
	return err
}

func (a *Attached) readAttestations(ctx context.Context, trust Trust) (err error) {
	a.attestations, err = a.read(ctx, "att", func(data []byte, annotations map[string]string) {
		var said statement
		sealed, err := envelope.Parse(statementPayloadType, data)
		if err == nil && sealed.SignedBy(trust.keysFor(signedEnvelope(data), annotations)...) && json.Unmarshal(sealed.Payload, &said) == nil &&
			slices.ContainsFunc(said.Subject, func(s subject) bool { return "sha256:"+s.Digest["sha256"] == a.subject.DigestStr() }) {
			a.Attested = append(a.Attested, said.PredicateType)
		}
	})
	return err
}

func (a *Attached) tag(suffix string) name.Tag {
	return a.subject.Tag(strings.Replace(a.subject.DigestStr(), ":", "-", 1) + "." + suffix)
}

// read visits each attachment under a tag, and returns them so that a write can keep them.
func (a *Attached) read(ctx context.Context, suffix string, visit func([]byte, map[string]string)) ([]mutate.Addendum, error) {
	tag := a.tag(suffix).String()
	if _, found, err := a.client.Digest(ctx, tag); err != nil || !found {
		return nil, err
	}
	holder, err := a.client.Image(ctx, tag)
	if err != nil {
		return nil, err
	}
	manifest, err := holder.Manifest()
	if err != nil {
		return nil, oci.Classify(err)
	}
	var kept []mutate.Addendum
	for i, descriptor := range manifest.Layers {
		// The newest come last, and ours must be among those that are read.
		if i >= len(manifest.Layers)-MaxAttachments && descriptor.Size <= MaxAttachmentSize {
			data, err := a.blob(ctx, descriptor.Digest)
			if errors.Is(err, oci.ErrNotFound) {
				continue
			} else if err != nil {
				return nil, err
			}
			visit(data, descriptor.Annotations)
		}
		layer, err := holder.LayerByDigest(descriptor.Digest)
		if err != nil {
			return nil, oci.Classify(err)
		}
		kept = append(kept, mutate.Addendum{Layer: layer, Annotations: descriptor.Annotations, MediaType: descriptor.MediaType})
	}
	return kept, nil
}

func (a *Attached) blob(ctx context.Context, digest v1.Hash) ([]byte, error) {
	body, err := a.client.Blob(ctx, a.subject.Context().String(), digest.String())
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := textfile.ReadAll(digest.String(), body, MaxAttachmentSize)
	return data, oci.Classify(err)
}

// Sign adds a signature to those that [Inspect] found. Of two runs that sign at
// once the later replaces the earlier, and either signature will do.
func (a *Attached) Sign(ctx context.Context, signer Signer) error {
	claim, err := payload.Cosign{Image: a.subject}.MarshalJSON()
	if err != nil {
		return err
	}
	signature, err := envelope.Sign(signer.Key, claim)
	if err != nil {
		return err
	}
	annotations, err := signer.annotations(ctx, signedBlob{claim, signature})
	if err != nil {
		return err
	}
	layer, err := static.NewSignature(claim, base64.StdEncoding.EncodeToString(signature), static.WithAnnotations(annotations))
	if err != nil {
		return err
	}
	return a.write(ctx, "sig", a.signatures, layer)
}

// Attest adds the predicates, given by type, that [Inspect] did not find. It
// writes the tag once, since some registries allow no second write.
func (a *Attached) Attest(ctx context.Context, signer Signer, predicates map[string]json.RawMessage) error {
	var layers []cosignoci.Signature
	for _, predicateType := range slices.Sorted(maps.Keys(predicates)) {
		if slices.Contains(a.Attested, predicateType) {
			continue
		}
		about := []subject{{a.subject.Context().Name(), digestSet(a.subject.DigestStr())}}
		said, err := json.Marshal(statement{statementType, about, predicateType, predicates[predicateType]})
		if err != nil {
			return err
		}
		sealed, err := envelope.Seal(statementPayloadType, said, signer.Key)
		if err != nil {
			return err
		}
		annotations, err := signer.annotations(ctx, signedEnvelope(sealed))
		if err != nil {
			return err
		}
		annotations["predicateType"] = predicateType
		layer, err := static.NewAttestation(sealed, static.WithLayerMediaType(types.DssePayloadType), static.WithAnnotations(annotations))
		if err != nil {
			return err
		}
		layers = append(layers, layer)
	}
	return a.write(ctx, "att", a.attestations, layers...)
}

func (a *Attached) write(ctx context.Context, suffix string, kept []mutate.Addendum, added ...cosignoci.Signature) error {
	all := slices.Clone(kept)
	for _, layer := range added {
		annotations, err := layer.Annotations()
		if err != nil {
			return err
		}
		all = append(all, mutate.Addendum{Layer: layer, Annotations: annotations})
	}
	holder, err := mutate.Append(empty.Signatures(), all...)
	if err != nil {
		return fmt.Errorf("writing %s: %w", a.tag(suffix), oci.Classify(err))
	}
	return a.client.PushAs(ctx, a.tag(suffix).String(), holder)
}
