package sign

import (
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"strings"

	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	sigstore "github.com/sigstore/sigstore-go/pkg/sign"
	"github.com/sigstore/sigstore/pkg/signature"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
)

// A Signer signs for a project: with its key, or with a key that a [Keyless] has certified.
type Signer struct {
	Key crypto.Signer
	// NoBundles is for a key that signs with SHA-512, for which Sigstore's bundles have no algorithm.
	NoBundles bool

	log     *Sigstore // nil if nothing is logged
	keyless *Keyless
}

// A Detached is what vouches for a file.
type Detached struct {
	// Signature is for `cosign verify-blob --signature`. A keyless signer makes none.
	Signature []byte
	// Bundle is a Sigstore bundle of the same signature, for `cosign verify-blob --bundle`.
	Bundle []byte
}

// Blob returns the detached signature of data.
func (s Signer) Blob(ctx context.Context, data []byte) (d Detached, err error) {
	made, err := s.sign(ctx, &sigstore.PlainData{Data: data})
	if err != nil {
		return Detached{}, err
	}
	if s.keyless == nil {
		d.Signature = base64.StdEncoding.AppendEncode(nil, made.GetMessageSignature().GetSignature())
	}
	if !s.NoBundles {
		d.Bundle, err = protojson.Marshal(made.Bundle)
	}
	return d, err
}

// SignatureAndCertificate returns a keyless bundle as the two files that `cosign sign-blob` writes
// for --output-signature and --output-certificate. Both are in base64.
func (d Detached) SignatureAndCertificate() (signature, certificate []byte, err error) {
	var parsed protobundle.Bundle
	if err := protojson.Unmarshal(d.Bundle, &parsed); err != nil {
		return nil, nil, err
	}
	leaf := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: parsed.GetVerificationMaterial().GetCertificate().GetRawBytes()})
	return base64.StdEncoding.AppendEncode(nil, parsed.GetMessageSignature().GetSignature()), base64.StdEncoding.AppendEncode(nil, leaf), nil
}

// LogIsSearchable reports whether a verifier can find the log's entry for a bare signature, as in Rekor v1.
func (s Signer) LogIsSearchable() bool { return s.Logs() && !s.stampsLayers() }

// Logs reports whether the signer enters its signatures in a transparency log.
func (s Signer) Logs() bool { return s.log != nil }

// Accepts returns the trust that counts this signer's work, and no retired key's.
func (s Signer) Accepts() Trust {
	if s.keyless != nil {
		return Trust{Workflows: s.keyless.Trusted}
	}
	trust := Trust{Keys: []crypto.PublicKey{s.Key.Public()}}
	if s.Logs() {
		trust.KeyLog = s.log.Root
	}
	return trust
}

// A signed is a new signature.
type signed struct {
	*protobundle.Bundle
	chain chain // nil for a key's
}

// sign signs content, and logs it if the signer logs. If the log's reply
// is lost the caller signs again, and the spare entry does no harm.
func (s Signer) sign(ctx context.Context, content sigstore.Content) (signed, error) {
	if !s.Logs() {
		return s.signFor(ctx, content, nil)
	}
	logs, err := s.log.logs(ctx)
	if err != nil {
		return signed{}, err
	}
	made, err := s.signFor(ctx, content, logs)
	if err != nil {
		return signed{}, err
	}
	var blob []byte
	if plain, ok := content.(*sigstore.PlainData); ok {
		blob = plain.Data
	}
	if _, err := s.Accepts().verify(made.Bundle, blob); err != nil {
		return signed{}, notAccepted(s.log.Services.Logs, err)
	}
	return made, nil
}

func notAccepted(services []string, err error) error {
	return fault.Invalid("the answer of %s is not accepted: %w\n"+
		"Name the current trusted_root.json of that Sigstore in sign.trustedRoot.", strings.Join(services, ", "), err)
}

// signFor signs content and enters it in logs, with the certificate and the timestamps that the signer needs.
func (s Signer) signFor(ctx context.Context, content sigstore.Content, logs []sigstore.Transparency) (made signed, err error) {
	options := sigstore.BundleOptions{Context: ctx, TransparencyLogs: logs}
	if s.Logs() {
		options.TimestampAuthorities = s.log.timestampAuthorities(ctx)
	}
	if s.keyless != nil {
		if made.chain, err = s.keyless.certificates(ctx); err != nil {
			return signed{}, err
		}
		options.CertificateProvider = made.chain
	}
	if made.Bundle, err = sigstore.Bundle(content, keypair{s.Key}, options); err != nil {
		return signed{}, fmt.Errorf("signing: %w", httpx.Classify(err))
	}
	if s.keyless != nil {
		err = s.keyless.inTime(made.chain[0], made.VerificationMaterial)
	}
	return made, err
}

// A keypair is a key as sigstore-go takes it.
type keypair struct{ key crypto.Signer }

func (k keypair) GetPublicKey() crypto.PublicKey { return k.key.Public() }

func (keypair) GetHashAlgorithm() protocommon.HashAlgorithm {
	return protocommon.HashAlgorithm_SHA2_256
}

func (k keypair) GetSigningAlgorithm() protocommon.PublicKeyDetails {
	details, _ := signature.GetDefaultPublicKeyDetails(k.key.Public()) // unspecified for an unusual size of RSA
	return details
}

func (k keypair) GetKeyAlgorithm() string {
	if _, isRSA := k.key.Public().(*rsa.PublicKey); isRSA {
		return "RSA"
	}
	return "ECDSA"
}

// GetHint names the key as cosign does.
func (k keypair) GetHint() []byte {
	der, _ := x509.MarshalPKIXPublicKey(k.key.Public()) // fails only for a key that SignData has refused
	digest := sha256.Sum256(der)
	return base64.StdEncoding.AppendEncode(nil, digest[:])
}

func (k keypair) GetPublicKeyPem() (string, error) {
	text, err := envelope.MarshalKey(k.key.Public())
	return string(text), err
}

func (k keypair) SignData(_ context.Context, data []byte) (raw, digest []byte, err error) {
	sum := sha256.Sum256(data)
	raw, err = envelope.Sign(k.key, data)
	return raw, sum[:], err
}
