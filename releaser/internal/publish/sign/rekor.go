package sign

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	cosignbundle "github.com/sigstore/cosign/v2/pkg/cosign/bundle"
	"github.com/sigstore/cosign/v2/pkg/oci/static"
	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	protodsse "github.com/sigstore/protobuf-specs/gen/pb-go/dsse"
	protorekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/rekor/pkg/generated/models"
	"github.com/sigstore/rekor/pkg/tle"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// The media types of bundles. The older one needs no inclusion proof, for which a registry's annotations have no place.
const (
	bundleWithProof   = "application/vnd.dev.sigstore.bundle.v0.3+json"
	bundleWithPromise = "application/vnd.dev.sigstore.bundle+json;version=0.1"
)

// signed is something that has been signed, in one of the two forms that Rekor logs.
type signed interface {
	proposal(certificate []byte) models.ProposedEntry
	// bundle returns one that has its content alone.
	bundle() (*protobundle.Bundle, error)
	artifact() verify.ArtifactPolicyOption
}

type signedBlob struct{ data, signature []byte }

func (b signedBlob) proposal(certificate []byte) models.ProposedEntry {
	return &models.Hashedrekord{APIVersion: new("0.0.1"), Spec: models.HashedrekordV001Schema{
		Data: &models.HashedrekordV001SchemaData{Hash: &models.HashedrekordV001SchemaDataHash{
			Algorithm: new("sha256"), Value: new(fmt.Sprintf("%x", sha256.Sum256(b.data))),
		}},
		Signature: &models.HashedrekordV001SchemaSignature{
			Content: b.signature, PublicKey: &models.HashedrekordV001SchemaSignaturePublicKey{Content: certificate},
		},
	}}
}

func (b signedBlob) bundle() (*protobundle.Bundle, error) {
	digest := sha256.Sum256(b.data)
	return &protobundle.Bundle{Content: &protobundle.Bundle_MessageSignature{MessageSignature: &protocommon.MessageSignature{
		MessageDigest: &protocommon.HashOutput{Algorithm: protocommon.HashAlgorithm_SHA2_256, Digest: digest[:]}, Signature: b.signature,
	}}}, nil
}

func (b signedBlob) artifact() verify.ArtifactPolicyOption {
	return verify.WithArtifact(bytes.NewReader(b.data))
}

// A signedEnvelope is a DSSE envelope that holds an in-toto statement.
type signedEnvelope []byte

func (e signedEnvelope) proposal(certificate []byte) models.ProposedEntry {
	content := &models.DSSEV001SchemaProposedContent{Envelope: new(string(e))}
	content.Verifiers = append(content.Verifiers, certificate)
	return &models.DSSE{APIVersion: new("0.0.1"), Spec: struct {
		ProposedContent *models.DSSEV001SchemaProposedContent `json:"proposedContent"`
	}{content}}
}

func (e signedEnvelope) bundle() (*protobundle.Bundle, error) {
	var parsed protodsse.Envelope
	err := protojson.Unmarshal(e, &parsed)
	return &protobundle.Bundle{Content: &protobundle.Bundle_DsseEnvelope{DsseEnvelope: &parsed}}, err
}

// artifact leaves the statement's subject to [Inspect].
func (signedEnvelope) artifact() verify.ArtifactPolicyOption { return verify.WithoutArtifactUnsafe() }

// logged is a signature that Rekor has entered.
type logged struct {
	bundle *protobundle.Bundle
	entry  models.LogEntryAnon
	chain  []*x509.Certificate
}

// log enters a signature in Rekor. If its reply is lost the caller signs again, and the spare entry does no harm.
func (k *Keyless) log(ctx context.Context, what signed) (logged, error) {
	chain, err := k.certificates(ctx)
	if err != nil {
		return logged{}, err
	}
	var reply models.LogEntry
	proposal := what.proposal(cryptoutils.PEMEncode(cryptoutils.CertificatePEMType, chain[0].Raw))
	if err := exchange(ctx, k.Transport, k.Services.Rekor+"/api/v1/log/entries", "", proposal, &reply); err != nil {
		return logged{}, fmt.Errorf("entering a signature in Rekor: %w", err)
	}
	l := logged{chain: chain}
	for _, entry := range reply {
		l.entry = entry
	}
	if err := k.inTime(chain[0], l.entry); err != nil {
		return logged{}, err
	}
	if l.bundle, err = l.bundleOf(what); err == nil {
		_, err = k.Trusted.verify(l.bundle, what.artifact())
	}
	if err != nil {
		return logged{}, fault.Invalid("the entry from %s is not accepted: %w\nCheck that sign.keyless.rekor is a Rekor v1 that the trusted root lists.", k.Services.Rekor, err)
	}
	return l, nil
}

// inTime finds an entry that was made outside its certificate's life: the request
// was held up, the machine slept, or the services' clocks differ. A new try can succeed.
func (k *Keyless) inTime(leaf *x509.Certificate, entry models.LogEntryAnon) error {
	if entry.IntegratedTime == nil {
		return nil // refused as incomplete
	}
	at := time.Unix(*entry.IntegratedTime, 0).UTC()
	if at.After(leaf.NotAfter) {
		k.retire(leaf)
	} else if !at.Before(leaf.NotBefore) {
		return nil
	}
	return retry.Transient(fmt.Errorf("%s entered the signature at %s, but its certificate is valid from %s to %s",
		k.Services.Rekor, at.Format(time.RFC3339), leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339)))
}

func (l logged) bundleOf(what signed) (*protobundle.Bundle, error) {
	if l.entry.Validate(nil) != nil || l.entry.Verification == nil || l.entry.Verification.InclusionProof == nil {
		return nil, errors.New("it is incomplete")
	}
	entry, entryErr := tle.GenerateTransparencyLogEntry(l.entry)
	whole, err := what.bundle()
	whole.MediaType, whole.VerificationMaterial = bundleWithProof, &protobundle.VerificationMaterial{
		Content:     &protobundle.VerificationMaterial_Certificate{Certificate: &protocommon.X509Certificate{RawBytes: l.chain[0].Raw}},
		TlogEntries: []*protorekor.TransparencyLogEntry{entry},
	}
	return whole, errors.Join(entryErr, err)
}

// annotations returns the certificates and the entry as cosign keeps them on a layer.
func (l logged) annotations() (map[string]string, error) {
	leaf, leafErr := cryptoutils.MarshalCertificateToPEM(l.chain[0])
	issuers, issuersErr := cryptoutils.MarshalCertificatesToPEM(l.chain[1:])
	promise, err := json.Marshal(cosignbundle.EntryToBundle(&l.entry))
	return map[string]string{
		static.CertificateAnnotationKey: string(leaf), static.ChainAnnotationKey: string(issuers), static.BundleAnnotationKey: string(promise),
	}, errors.Join(leafErr, issuersErr, err)
}

// fromAnnotations is the reverse of [logged.annotations]. Nothing in its result is verified.
func fromAnnotations(what signed, annotations map[string]string) (*protobundle.Bundle, error) {
	chain, err := cryptoutils.UnmarshalCertificatesFromPEM([]byte(annotations[static.CertificateAnnotationKey]))
	if err != nil || len(chain) == 0 {
		return nil, errors.New("the layer has no certificate")
	}
	var promise cosignbundle.RekorBundle
	var kind struct{ Kind, APIVersion string }
	promiseErr := json.Unmarshal([]byte(annotations[static.BundleAnnotationKey]), &promise)
	encoded, _ := promise.Payload.Body.(string)
	body, bodyErr := base64.StdEncoding.DecodeString(encoded)
	logID, idErr := hex.DecodeString(promise.Payload.LogID)
	whole, err := what.bundle()
	if err := errors.Join(promiseErr, bodyErr, idErr, json.Unmarshal(body, &kind), err); err != nil {
		return nil, err
	}
	whole.MediaType, whole.VerificationMaterial = bundleWithPromise, &protobundle.VerificationMaterial{
		Content: &protobundle.VerificationMaterial_X509CertificateChain{X509CertificateChain: &protocommon.X509CertificateChain{
			Certificates: []*protocommon.X509Certificate{{RawBytes: chain[0].Raw}},
		}},
		TlogEntries: []*protorekor.TransparencyLogEntry{{
			LogIndex: promise.Payload.LogIndex, LogId: &protocommon.LogId{KeyId: logID}, IntegratedTime: promise.Payload.IntegratedTime,
			KindVersion:       &protorekor.KindVersion{Kind: kind.Kind, Version: kind.APIVersion},
			InclusionPromise:  &protorekor.InclusionPromise{SignedEntryTimestamp: promise.SignedEntryTimestamp},
			CanonicalizedBody: body,
		}},
	}
	return whole, nil
}
