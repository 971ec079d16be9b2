package sandbox

import (
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"math/big"
	"net/http"
	"net/url"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/crypto/cryptobyte"

	"github.com/slipway/slipway/releaser/internal/envelope"
)

// CertificateLife is how long a certificate from Fulcio is valid.
const CertificateLife = 10 * time.Minute

func (g *Sigstore) issueCertificate(r *http.Request) reply {
	var claims oidcClaims
	_, err := jwt.ParseWithClaims(bearer(r), &claims, func(*jwt.Token) (any, error) { return g.issuerKey.Public(), nil },
		jwt.WithAudience("sigstore"), jwt.WithTimeFunc(g.sandbox.now), jwt.WithValidMethods([]string{"ES256"}))
	if err != nil {
		return problem(http.StatusBadRequest, "There was an error processing the identity token")
	}
	var in struct {
		PublicKeyRequest struct {
			PublicKey         struct{ Content string }
			ProofOfPossession []byte
		}
	}
	if json.NewDecoder(io.LimitReader(r.Body, MaxRequest)).Decode(&in) != nil {
		return badJSON()
	}
	keys, err := envelope.ParseKeys([]byte(in.PublicKeyRequest.PublicKey.Content))
	if err != nil || !envelope.Verify([]byte(claims.Subject), in.PublicKeyRequest.ProofOfPossession, keys[0]) {
		return problem(http.StatusBadRequest, "The signature supplied in the request could not be verified")
	}
	leaf, err := g.certify(claims.Workflow, keys[0])
	if err != nil {
		return problem(http.StatusBadRequest, err.Error())
	}
	var chain []string
	for _, certificate := range []*x509.Certificate{leaf, g.intermediate.Certificate, g.rootCA.Certificate} {
		chain = append(chain, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})))
	}
	return reply{status: http.StatusOK, body: object{"signedCertificateEmbeddedSct": object{"chain": object{"certificates": chain}}}}
}

// certify issues twice: the log's timestamp signs the certificate as it is without that timestamp.
func (g *Sigstore) certify(w Workflow, key crypto.PublicKey) (*x509.Certificate, error) {
	identity, identityErr := url.Parse(w.Identity)
	claims, claimsErr := w.extensions()
	if err := errors.Join(identityErr, claimsErr); err != nil {
		return nil, err
	}
	now := g.sandbox.now()
	template := &x509.Certificate{
		SerialNumber: new(big.Int).SetBytes([]byte(rand.Text()[:16])), NotBefore: now, NotAfter: now.Add(CertificateLife), URIs: []*url.URL{identity},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning},
		ExtraExtensions: claims,
	}
	unlogged, err := g.intermediate.issue(template, key)
	if err != nil {
		return nil, err
	}
	timestamps, err := asn1.Marshal(g.timestamp(unlogged.RawTBSCertificate, now))
	if err != nil {
		return nil, err
	}
	template.ExtraExtensions = append(template.ExtraExtensions, pkix.Extension{Id: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 11129, 2, 4, 2}, Value: timestamps})
	return g.intermediate.issue(template, key)
}

// timestamp returns a list of one signed certificate timestamp, as RFC 6962 lays it out.
func (g *Sigstore) timestamp(tbs []byte, now time.Time) []byte {
	const precertificate, sha256WithECDSA = 1, 0x0403
	issuer := sha256.Sum256(g.intermediate.RawSubjectPublicKeyInfo)
	var signed, list cryptobyte.Builder
	signed.AddUint16(0) // version and kind of signature
	signed.AddUint64(uint64(now.UnixMilli()))
	signed.AddUint16(precertificate)
	signed.AddBytes(issuer[:])
	signed.AddUint24LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(tbs) })
	signed.AddUint16(0) // extensions
	list.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) {
		b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) {
			b.AddUint8(0) // version
			b.AddBytes(keyID(g.ctKey))
			b.AddUint64(uint64(now.UnixMilli()))
			b.AddUint16(0) // extensions
			b.AddUint16(sha256WithECDSA)
			b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(signDigest(g.ctKey, signed.BytesOrPanic())) })
		})
	})
	return list.BytesOrPanic()
}
