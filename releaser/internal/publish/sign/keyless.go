package sign

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/digitorus/timestamp"
	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	sigstore "github.com/sigstore/sigstore-go/pkg/sign"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A Keyless has Fulcio certify a key that exists only in memory.
type Keyless struct {
	Sigstore *Sigstore
	// Token returns a fresh OIDC token for the audience "sigstore".
	Token func(context.Context) (string, error)
	// Trusted judges all that is signed, so nothing is published that a later run would refuse.
	Trusted *Workflows
	// Releases is set for a signer of snapshots, which must not be one of these.
	Releases *Workflows
	Now      func() time.Time

	mu      sync.Mutex
	key     *ecdsa.PrivateKey
	chain   chain
	renewAt time.Time
}

// A chain is a certificate and its issuers, the leaf first.
type chain []*x509.Certificate

// GetCertificate spares sigstore-go a request to Fulcio for each signature.
func (c chain) GetCertificate(context.Context, sigstore.Keypair, *sigstore.CertificateProviderOptions) ([]byte, error) {
	return c[0].Raw, nil
}

// Signer returns the signer, once the workflow has proved to have a trusted identity.
func (k *Keyless) Signer(ctx context.Context) (Signer, error) {
	if _, err := k.certificates(ctx); err != nil {
		return Signer{}, err
	}
	return Signer{Key: k.key, log: k.Sigstore, keyless: k}, nil
}

// certificates renews the chain halfway through its life, which is shorter than a gate may take.
func (k *Keyless) certificates(ctx context.Context) (_ chain, err error) {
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
	token, err := k.Token(ctx)
	if err != nil {
		return nil, err
	}
	leaf, err := k.Sigstore.certify(ctx, k.key, token)
	if err != nil {
		return nil, err
	}
	issued, err := k.Trusted.Root.chain(leaf, leaf.NotBefore)
	if err != nil {
		return nil, fault.Invalid("the trusted root does not know the authority at %s: %w\n"+
			"Name that Sigstore's current trusted_root.json in sign.trustedRoot.", k.Sigstore.Services.Fulcio, err)
	}
	if err := k.admit(leaf); err != nil {
		return nil, err
	}
	k.chain, k.renewAt = issued, now.Add(leaf.NotAfter.Sub(leaf.NotBefore)/2)
	return issued, nil
}

// admit refuses a workflow that is not to sign what this signer signs.
func (k *Keyless) admit(leaf *x509.Certificate) error {
	err := k.Trusted.admit(leaf)
	switch {
	case k.Releases == nil && err != nil:
		return fault.Invalid("this workflow %w\nIf it should release, add its identity to sign.trusted on the default branch.", err)
	case k.Releases != nil && k.Releases.admit(leaf) == nil:
		return fault.Invalid("sign.trusted accepts this workflow %s, so its snapshots would pass for releases\n"+
			"Make snapshots in a workflow of their own, and let sign.trusted name the release workflow alone.", leaf.URIs)
	case err != nil:
		return fault.Invalid("snapshots of %s are signed by %s, and this workflow is %s\nRun that workflow, or name this one in snapshot.identity on the default branch.",
			k.Trusted.Repository, k.Trusted.Identities[0].Identity, leaf.URIs)
	}
	return nil
}

// retire has the next signature ask for a new certificate, unless leaf has been replaced already.
func (k *Keyless) retire(leaf *x509.Certificate) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.chain[0] == leaf {
		k.renewAt = time.Time{}
	}
}

// inTime finds a signature that was logged or stamped outside its certificate's life: the request
// was held up, the machine slept, or the services' clocks differ. A new try can succeed.
func (k *Keyless) inTime(leaf *x509.Certificate, material *protobundle.VerificationMaterial) error {
	var times []time.Time
	for _, entry := range material.GetTlogEntries() {
		if entry.GetIntegratedTime() != 0 {
			times = append(times, time.Unix(entry.GetIntegratedTime(), 0))
		}
	}
	for _, stamp := range material.GetTimestampVerificationData().GetRfc3161Timestamps() {
		parsed, err := timestamp.ParseResponse(stamp.GetSignedTimestamp())
		if err != nil {
			return err
		}
		times = append(times, parsed.Time)
	}
	for _, at := range times {
		if at.After(leaf.NotAfter) {
			k.retire(leaf)
		} else if !at.Before(leaf.NotBefore) {
			continue
		}
		return retry.Transient(fmt.Errorf("Sigstore dates the signature %s, but its certificate is valid from %s to %s",
			at.UTC().Format(time.RFC3339), leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339)))
	}
	return nil
}

// ActionsToken asks a GitHub Actions runner for the workflow's OIDC token.
// The address and the bearer are the runner's ACTIONS_ID_TOKEN_REQUEST_URL and _TOKEN.
func ActionsToken(ctx context.Context, transport http.RoundTripper, address, bearer string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || address == "" || bearer == "" {
		return "", fault.Invalid("sign.keyless and sign.githubAttestations need a workflow's OIDC token, and this process cannot get one\nRun it in GitHub Actions, in a job with `permissions: id-token: write`. A dry run needs none.")
	}
	query := u.Query()
	query.Set("audience", "sigstore")
	u.RawQuery = query.Encode()
	request := &http.Request{Method: http.MethodGet, URL: u, Header: http.Header{"Accept": {"application/json"}, "Authorization": {"Bearer " + bearer}}}
	response, err := strict{ctx, transport}.RoundTrip(request)
	if err != nil {
		return "", fmt.Errorf("asking the runner for an OIDC token: %w", err)
	}
	defer response.Body.Close()
	var reply struct{ Value string }
	if json.NewDecoder(response.Body).Decode(&reply) != nil || reply.Value == "" {
		return "", fmt.Errorf("asking the runner for an OIDC token: %s sent none", u.Host)
	}
	return reply.Value, nil
}
