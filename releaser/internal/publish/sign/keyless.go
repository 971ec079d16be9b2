package sign

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/cryptoutils"

	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// maxReply is the largest answer that is read from Fulcio, Rekor or the token's issuer.
const maxReply = 4 << 20

// A Keyless has Fulcio certify a key that exists only in memory, and enters each signature in Rekor.
//
// It makes both requests itself. The clients of sigstore-go would repeat them,
// and would pass by the context and the transport's rules.
type Keyless struct {
	Services config.Keyless
	// Token returns a fresh OIDC token for the audience "sigstore".
	Token     func(context.Context) (string, error)
	Transport http.RoundTripper
	// Trusted judges all that is signed, so nothing is published that a later run would refuse.
	Trusted *Workflows
	Now     func() time.Time

	mu      sync.Mutex
	key     *ecdsa.PrivateKey
	chain   []*x509.Certificate // the leaf first
	renewAt time.Time
}

// Signer returns the signer, once the workflow has proved to have a trusted identity.
func (k *Keyless) Signer(ctx context.Context) (Signer, error) {
	if _, err := k.certificates(ctx); err != nil {
		return Signer{}, err
	}
	return Signer{Key: k.key, keyless: k}, nil
}

// certificates renews the chain halfway through its life, which is shorter than a gate may take.
func (k *Keyless) certificates(ctx context.Context) (_ []*x509.Certificate, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.Now()
	if now.Before(k.renewAt) {
		return k.chain, nil
	}
	if k.key == nil {
		if k.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, err
		}
	}
	chain, err := k.certify(ctx)
	if err != nil {
		return nil, err
	}
	leaf := chain[0]
	if _, err := verify.VerifyLeafCertificate(leaf.NotBefore, leaf, k.Trusted.Root.material); err != nil {
		return nil, fault.Invalid("the trusted root does not know the authority at %s\nName that Sigstore's current trusted_root.json in sign.trustedRoot.", k.Services.Fulcio)
	}
	if err := k.Trusted.admit(leaf); err != nil {
		return nil, fault.Invalid("this workflow %w\nIf it should release, add its identity to sign.trusted on the default branch.", err)
	}
	k.chain, k.renewAt = chain, now.Add(leaf.NotAfter.Sub(leaf.NotBefore)/2)
	return chain, nil
}

// retire has the next signature ask for a new certificate, unless leaf has been replaced already.
func (k *Keyless) retire(leaf *x509.Certificate) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.chain[0] == leaf {
		k.renewAt = time.Time{}
	}
}

type certificateRequest struct {
	PublicKeyRequest struct {
		PublicKey struct {
			Algorithm string `json:"algorithm"`
			Content   string `json:"content"`
		} `json:"publicKey"`
		ProofOfPossession []byte `json:"proofOfPossession"`
	} `json:"publicKeyRequest"`
}

type certificateReply struct {
	SignedCertificateEmbeddedSct, SignedCertificateDetachedSct struct {
		Chain struct{ Certificates []string }
	}
}

func (k *Keyless) certify(ctx context.Context) ([]*x509.Certificate, error) {
	token, err := k.Token(ctx)
	if err != nil {
		return nil, err
	}
	var claims jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(token, &claims); err != nil {
		return nil, errors.New("the workflow's OIDC token is not a JWT")
	}
	public, publicErr := envelope.MarshalKey(k.key.Public())
	proof, proofErr := envelope.Sign(k.key, []byte(claims.Subject))
	if err := errors.Join(publicErr, proofErr); err != nil {
		return nil, err
	}
	var request certificateRequest
	asked := &request.PublicKeyRequest
	asked.PublicKey.Algorithm, asked.PublicKey.Content, asked.ProofOfPossession = "ECDSA", string(public), proof
	var reply certificateReply
	if err := exchange(ctx, k.Transport, k.Services.Fulcio+"/api/v2/signingCert", token, request, &reply); err != nil {
		return nil, fmt.Errorf("asking Fulcio for a certificate: %w", err)
	}
	pems := append(reply.SignedCertificateEmbeddedSct.Chain.Certificates, reply.SignedCertificateDetachedSct.Chain.Certificates...)
	chain, err := cryptoutils.UnmarshalCertificatesFromPEM([]byte(strings.Join(pems, "\n")))
	if err != nil || len(chain) == 0 {
		return nil, fault.Invalid("%s sent no certificate\nCheck that sign.keyless.fulcio names a Fulcio.", k.Services.Fulcio)
	}
	return chain, nil
}

// ActionsToken asks a GitHub Actions runner for the workflow's OIDC token.
// The address and the bearer are the runner's ACTIONS_ID_TOKEN_REQUEST_URL and _TOKEN.
func ActionsToken(ctx context.Context, transport http.RoundTripper, address, bearer string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || address == "" || bearer == "" {
		return "", fault.Invalid("sign.keyless needs a workflow's OIDC token, and this process cannot get one\nRun it in GitHub Actions, in a job with `permissions: id-token: write`. A dry run needs none.")
	}
	query := u.Query()
	query.Set("audience", "sigstore")
	u.RawQuery = query.Encode()
	var reply struct{ Value string }
	if err := exchange(ctx, transport, u.String(), bearer, nil, &reply); err != nil {
		return "", fmt.Errorf("asking the runner for an OIDC token: %w", err)
	}
	return reply.Value, nil
}

// exchange posts in as JSON, or with none gets. It follows no redirect, which would take the bearer along.
func exchange(ctx context.Context, transport http.RoundTripper, address, bearer string, in, out any) (err error) {
	method, body := http.MethodGet, []byte(nil)
	if in != nil {
		method = http.MethodPost
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return httpx.Classify(err)
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Content-Type", "application/json")
	if bearer != "" {
		request.Header.Set("Authorization", "Bearer "+bearer)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%s: %w", request.URL.Host, httpx.Classify(err))
	}
	defer response.Body.Close()
	reply, err := textfile.ReadAll("the reply", response.Body, maxReply)
	switch {
	case err != nil:
		return httpx.Classify(err)
	case response.StatusCode/100 != 2:
		words := string(reply)
		if bearer != "" {
			words = strings.ReplaceAll(words, bearer, "***")
		}
		return httpx.Mark(response, fmt.Errorf("%s answers %d: %s", request.URL.Host, response.StatusCode, httpx.Excerpt(words)))
	case json.Unmarshal(reply, out) != nil:
		return fmt.Errorf("%s answers with something other than the expected JSON", request.URL.Host)
	}
	return nil
}
