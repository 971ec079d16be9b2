package sign

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	cosignoci "github.com/sigstore/cosign/v2/pkg/oci"
	"github.com/sigstore/cosign/v2/pkg/oci/empty"
	"github.com/sigstore/cosign/v2/pkg/oci/static"
	"github.com/sigstore/cosign/v2/pkg/types"
	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	protodsse "github.com/sigstore/protobuf-specs/gen/pb-go/dsse"
	sigstore "github.com/sigstore/sigstore-go/pkg/sign"
	"github.com/sigstore/sigstore/pkg/signature/payload"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/slipway/slipway/releaser/internal/oci"
)

// layerTypeAnnotation gives the predicate type of a layer under the tag of attestations.
const layerTypeAnnotation = "predicateType"

// SignatureTag returns the tag that holds a digest's signatures.
func SignatureTag(digest string) string { return tagOf(digest, "sig") }

func tagOf(digest, suffix string) string { return strings.Replace(digest, ":", "-", 1) + "." + suffix }

func (a *Attached) tag(suffix string) name.Tag {
	return a.store.Tag(tagOf(a.subject.DigestStr(), suffix))
}

// readSignatures returns [PredicateSignature] among its results if a trusted signer has signed.
func (a *Attached) readSignatures(ctx context.Context, trust Trust) (found []string, err error) {
	found, a.signatures, err = a.readTag(ctx, "sig", nil, func(data []byte, annotations map[string]string) string {
		var claim payload.SimpleContainerImage
		if json.Unmarshal(data, &claim) != nil || claim.Critical.Image.DockerManifestDigest != a.subject.DigestStr() {
			return ""
		}
		raw, err := base64.StdEncoding.DecodeString(annotations[static.SignatureAnnotationKey])
		if err != nil || trust.verifyLayer(messageBundle(data, raw), data, annotations) != nil {
			return ""
		}
		return PredicateSignature
	})
	return found, err
}

// readAttestations returns the predicate types that trusted signers have attested.
func (a *Attached) readAttestations(ctx context.Context, trust Trust, wanted []string) (found []string, err error) {
	found, a.attestations, err = a.readTag(ctx, "att", wanted, func(data []byte, annotations map[string]string) string {
		var sealed protodsse.Envelope
		if protojson.Unmarshal(data, &sealed) != nil {
			return ""
		}
		content := &protobundle.Bundle{Content: &protobundle.Bundle_DsseEnvelope{DsseEnvelope: &sealed}}
		if trust.verifyLayer(content, data, annotations) != nil {
			return ""
		}
		return predicateTypeOf(&sealed, a.subject)
	})
	return found, err
}

// readTag returns what judge makes of each layer under a tag, and the layers that a write has to keep.
// It reads no layer that is annotated with a predicate type outside wanted.
func (a *Attached) readTag(ctx context.Context, suffix string, wanted []string,
	judge func([]byte, map[string]string) string) ([]string, []mutate.Addendum, error) {
	tag := a.tag(suffix).String()
	if _, found, err := a.client.Digest(ctx, tag); err != nil || !found {
		return nil, nil, err
	}
	holder, err := a.client.Image(ctx, tag)
	if err != nil {
		return nil, nil, err
	}
	manifest, err := holder.Manifest()
	if err != nil {
		return nil, nil, oci.Classify(err)
	}
	var found []string
	var kept []mutate.Addendum
	// The newest come last, and ours must be among those that are read.
	left := MaxAttachments
	for _, descriptor := range slices.Backward(manifest.Layers) {
		predicateType := descriptor.Annotations[layerTypeAnnotation]
		if left > 0 && descriptor.Size <= MaxAttachmentSize && (predicateType == "" || slices.Contains(wanted, predicateType)) {
			left--
			data, err := a.blob(ctx, descriptor)
			if err != nil {
				return nil, nil, err
			} else if data == nil {
				continue
			}
			found = append(found, judge(data, descriptor.Annotations))
		}
		layer, err := holder.LayerByDigest(descriptor.Digest)
		if err != nil {
			return nil, nil, oci.Classify(err)
		}
		kept = append(kept, mutate.Addendum{Layer: layer, Annotations: descriptor.Annotations, MediaType: descriptor.MediaType})
	}
	slices.Reverse(kept)
	return found, kept, nil
}

// writeSignature adds a signature to those that [Inspect] found. Of two runs that sign at
// once the later replaces the earlier, and either signature will do.
func (a *Attached) writeSignature(ctx context.Context, signer Signer, manifest oci.Subject) error {
	claim, err := payload.Cosign{Image: a.subject}.MarshalJSON()
	if err != nil {
		return err
	}
	var made signed
	if content := (&sigstore.PlainData{Data: claim}); signer.stampsLayers() {
		made, err = signer.signFor(ctx, content, nil)
	} else {
		made, err = signer.sign(ctx, content)
	}
	if err != nil {
		return err
	}
	annotations, err := signer.annotations(ctx, made, claim)
	if err != nil {
		return err
	}
	raw := base64.StdEncoding.EncodeToString(made.GetMessageSignature().GetSignature())
	layer, err := static.NewSignature(claim, raw, static.WithAnnotations(annotations))
	if err != nil {
		return err
	}
	return a.writeTag(ctx, manifest, "sig", a.signatures, layer)
}

func (a *Attached) writeAttestations(ctx context.Context, signer Signer, manifest oci.Subject, missing []string,
	statement func(predicateType string) (signed, error)) error {
	layers, err := mapAll(missing, func(predicateType string) (cosignoci.Signature, error) {
		made, err := statement(predicateType)
		if err != nil {
			return nil, err
		}
		// Rekor v1 has logged the hash of the envelope as encoding/json writes it.
		sealed, err := json.Marshal(made.GetDsseEnvelope())
		if err != nil {
			return nil, err
		}
		annotations, err := signer.annotations(ctx, made, sealed)
		if err != nil {
			return nil, err
		}
		annotations[layerTypeAnnotation] = predicateType
		return static.NewAttestation(sealed, static.WithLayerMediaType(types.DssePayloadType), static.WithAnnotations(annotations))
	})
	if err != nil {
		return err
	}
	return a.writeTag(ctx, manifest, "att", a.attestations, layers...)
}

func (a *Attached) writeTag(ctx context.Context, manifest oci.Subject, suffix string, kept []mutate.Addendum, added ...cosignoci.Signature) error {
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
	return a.client.AttachAs(ctx, a.tag(suffix).String(), holder, manifest)
}
