package sign

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/sigstore/sigstore/pkg/signature/kms"
	"github.com/sigstore/sigstore/pkg/signature/options"

	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// defaultKMSTimeout bounds one request to a key service.
const defaultKMSTimeout = time.Minute

// A KMS opens keys that stay in a key service. The program's main package links the
// drivers, which take their credentials from the process's environment.
type KMS struct {
	Retry   retry.Policy
	Timeout time.Duration // of one try; default: a minute
}

// A serviceKey signs with the key that its reference named when it was opened.
type serviceKey struct {
	KMS
	ctx       context.Context // since crypto.Signer takes none
	reference string
	driver    kms.SignerVerifier
	public    crypto.PublicKey
	proof     func() error
}

const keyKinds = "Make an ECDSA P-256 key, or an RSA key that signs with PKCS #1 v1.5 and SHA-256. Clusters verify the feed with no other kind."

// Open reads the public key of a reference such as awskms:///alias/release, and signs nothing.
// The key can sign for as long as ctx lasts.
func (s KMS) Open(ctx context.Context, reference string) (crypto.Signer, error) {
	k := &serviceKey{KMS: s, ctx: ctx, reference: reference}
	// The drivers keep this context, and a plugin would take its deadline for every later request.
	driver, err := ask(k, func(context.Context) (kms.SignerVerifier, error) { return kms.Get(ctx, reference, crypto.SHA256) })
	if errors.As(err, new(*kms.ProviderNotFoundError)) {
		return nil, fault.Invalid("%s needs the program sigstore-kms-%s, which is not on PATH\n"+
			"Install that plugin, or correct the scheme: awskms, gcpkms and hashivault are built in.", reference, config.KeyService(reference))
	}
	var hash crypto.SignerOpts
	if k.driver = driver; err == nil {
		k.public, err = ask(k, func(ctx context.Context) (crypto.PublicKey, error) { return driver.PublicKey(options.WithContext(ctx)) })
	}
	if err == nil {
		hash, err = ask(k, func(ctx context.Context) (crypto.SignerOpts, error) {
			_, hash, err := driver.CryptoSigner(ctx, nil)
			return hash, err
		})
	}
	switch {
	case err != nil:
		return nil, k.explain("reading the public key of", err, loginAdvice(reference)+
			" `release --dry-run` needs no access, nor do `verify` and `feed show` with --key cosign.pub.")
	case envelope.CheckKey(k.public) != nil:
		return nil, fault.Invalid("%s is %s\n%s", reference, describeKey(k.public), keyKinds)
	case hash.HashFunc() != crypto.SHA256:
		return nil, fault.Invalid("%s signs only with %s\n%s", reference, hash.HashFunc(), keyKinds)
	}
	k.proof = sync.OnceValue(func() error {
		// No format of a signature, a record or a feed can take this text for its own.
		_, err := envelope.Sign(k, []byte("slipway checks that it may sign\n"))
		return err
	})
	return k, nil
}

// Prove finds out whether a key may sign. A key in a service is asked once; any other may.
func Prove(key crypto.Signer) error {
	if k, inService := key.(*serviceKey); inService {
		return k.proof()
	}
	return nil
}

func (k *serviceKey) Public() crypto.PublicKey { return k.public }

// Sign verifies each signature, since the service may have moved the reference to another version of the key.
func (k *serviceKey) Sign(_ io.Reader, digest []byte, hash crypto.SignerOpts) ([]byte, error) {
	raw, err := ask(k, func(ctx context.Context) ([]byte, error) {
		return k.driver.SignMessage(bytes.NewReader(nil), options.WithContext(ctx), options.WithDigest(digest), options.WithCryptoSignerOpts(hash.HashFunc()))
	})
	if err != nil {
		return nil, k.explain("signing with", err, loginAdvice(k.reference))
	}
	if envelope.VerifyDigest(digest, raw, k.public) {
		return raw, nil
	}
	if public, isRSA := k.public.(*rsa.PublicKey); isRSA && rsa.VerifyPSS(public, crypto.SHA256, digest, raw, nil) == nil {
		return nil, fault.Invalid("%s signs with RSA-PSS\n%s", k.reference, keyKinds)
	}
	return nil, fault.Refused("%s made a signature that its public key does not verify\n"+
		"If the key was rotated during this run, list both versions under feed.keys, the new one first, and run this again.", k.reference)
}

var (
	errNoAnswer = errors.New("the service did not answer in time")
	// The drivers' errors have no type in common, and their SDKs are not linked here.
	overloaded  = regexp.MustCompile(`Code: (5\d\d|429)\b|Throttling|code = (Unavailable|ResourceExhausted|DeadlineExceeded|Internal|Aborted)\b`)
	notLoggedIn = regexp.MustCompile(`no EC2 IMDS role found|could not find default credentials`)
)

// ask makes a request, and again after a passing fault. A spare signature does no harm.
func ask[T any](k *serviceKey, request func(context.Context) (T, error)) (T, error) {
	return retry.Value(k.ctx, k.Retry, func() (T, error) {
		value, err := within(k.ctx, cmp.Or(k.Timeout, defaultKMSTimeout), request)
		switch {
		case err == nil || notLoggedIn.MatchString(err.Error()):
			return value, err
		case errors.Is(err, errNoAnswer) || overloaded.MatchString(err.Error()) || retry.IsTransient(httpx.Classify(err)):
			return value, retry.Transient(outage{err})
		}
		return value, err
	})
}

var errOutage = errors.New("the key service is not available")

// An outage is a fault that no change of settings or rights would help.
type outage struct{ error }

func (outage) Is(target error) bool { return target == errOutage }

// within gives up on a request after the limit, also if the driver takes no notice of its context.
func within[T any](ctx context.Context, limit time.Duration, request func(context.Context) (T, error)) (none T, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errNoAnswer)
	defer cancel()
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() {
			if cause := recover(); cause != nil { // sigstore's clients trust an answer to have the fields that they asked for
				err = fmt.Errorf("the answer is malformed: %v", cause)
			}
			done <- err
		}()
		value, err = request(ctx)
	}()
	select {
	case err := <-done:
		if err == nil || ctx.Err() == nil {
			return value, err
		}
	case <-ctx.Done():
	}
	return none, context.Cause(ctx)
}

// explain puts the driver's error on one line, so that the next is the fix.
func (k *serviceKey) explain(activity string, err error, advice string) error {
	cause := strings.Join(strings.Fields(err.Error()), " ")
	switch {
	case k.ctx.Err() != nil:
		return k.ctx.Err()
	case errors.Is(err, errOutage):
		return fmt.Errorf("%s %s: %s", activity, k.reference, cause)
	}
	return fault.Invalid("%s %s: %s\n%s", activity, k.reference, cause, advice)
}

func loginAdvice(reference string) string {
	switch config.KeyService(reference) {
	case config.AWSKMS:
		return "Set AWS_REGION, and log in as a role that has kms:GetPublicKey, kms:DescribeKey and kms:Sign on this key."
	case config.GoogleKMS:
		return "Log in as an account that has roles/cloudkms.viewer and roles/cloudkms.signerVerifier on this key."
	case config.Vault, config.OpenBao:
		return "Set VAULT_ADDR, and VAULT_TOKEN to a token that may read transit/keys/NAME and update transit/sign/NAME/sha2-256."
	}
	return "Give the plugin credentials that may read the public key and sign."
}

func describeKey(key crypto.PublicKey) string {
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		return "an ECDSA key on " + key.Curve.Params().Name
	case *rsa.PublicKey:
		return fmt.Sprintf("an RSA key of %d bits", key.N.BitLen())
	}
	return fmt.Sprintf("a key of the type %T", key)
}
