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
	// offered is the hash that the service reports, and hash the one that this value signs with.
	offered, hash crypto.Hash
	proof         func() error
	withSHA512    *serviceKey
}

const keyKinds = "Make an ECDSA P-256 key, or an RSA key that signs with PKCS #1 v1.5. Slipway verifies with no other kind."

// Open reads the public key of a reference such as awskms:///alias/release, and signs nothing.
// The key can sign for as long as ctx lasts.
func (s KMS) Open(ctx context.Context, reference string) (crypto.Signer, error) {
	k := &serviceKey{KMS: s, ctx: ctx, reference: reference, hash: crypto.SHA256}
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
		return nil, k.explain("reading the public key of", err, k.loginAdvice()+
			" `release --dry-run` needs no access, nor do `verify` and `feed show` with --key cosign.pub.")
	case envelope.CheckKey(k.public) != nil:
		return nil, fault.Invalid("%s is %s\n%s", reference, describeKey(k.public), keyKinds)
	}
	k.offered = hash.HashFunc()
	k.withSHA512 = k.using(crypto.SHA512)
	return k.using(crypto.SHA256), nil
}

func (k *serviceKey) using(hash crypto.Hash) *serviceKey {
	key := *k
	key.hash = hash
	key.proof = sync.OnceValue(func() error {
		// No format of a signature, a record or a feed can take this text for its own.
		_, err := envelope.Sign(&key, []byte("slipway checks that it may sign\n"))
		return err
	})
	return &key
}

// WithSHA512 returns a key of [KMS.Open] as one that signs SHA-512 digests. A dry run's key stays as it is.
func WithSHA512(key crypto.Signer) crypto.Signer {
	if k, inService := key.(*serviceKey); inService {
		return k.withSHA512
	}
	return key
}

// Prove finds out whether a key may sign. A key in a service is asked once; any other may.
func Prove(key crypto.Signer) error {
	if k, inService := key.(*serviceKey); inService {
		return k.proof()
	}
	return nil
}

func (k *serviceKey) Public() crypto.PublicKey { return k.public }

// HashFunc tells [envelope.Sign] which digest to make.
func (k *serviceKey) HashFunc() crypto.Hash { return k.hash }

// checkHash refuses a hash that the key cannot sign with. AWS's driver and Google take one for each key.
func (k *serviceKey) checkHash(hash crypto.Hash) error {
	const removeSetting = "Remove sign.digestAlgorithm."
	_, isRSA := k.public.(*rsa.PublicKey)
	scheme := config.KeyService(k.reference)
	switch {
	case hash == crypto.SHA512 && !isRSA:
		return fault.Invalid("%s is %s, and only an RSA key signs with SHA-512\n%s", k.reference, describeKey(k.public), removeSetting)
	case hash == k.offered || scheme != config.AWSKMS && scheme != config.GoogleKMS:
		return nil
	case k.offered == crypto.SHA256:
		return fault.Invalid("%s signs only with SHA-256\n%s", k.reference, removeSetting)
	}
	return fault.Invalid("%s signs only with %s\n"+
		"For sign.key, set sign.digestAlgorithm to sha512. Under feed.keys and snapshot.key, name a key that signs with SHA-256.", k.reference, k.offered)
}

// Sign verifies each signature, since the service may have moved the reference to another version of the key.
func (k *serviceKey) Sign(_ io.Reader, digest []byte, hash crypto.SignerOpts) ([]byte, error) {
	if err := k.checkHash(hash.HashFunc()); err != nil {
		return nil, err
	}
	raw, err := ask(k, func(ctx context.Context) ([]byte, error) {
		return k.driver.SignMessage(bytes.NewReader(nil), options.WithContext(ctx), options.WithDigest(digest), options.WithCryptoSignerOpts(hash.HashFunc()))
	})
	if err != nil {
		return nil, k.explain("signing with", err, k.loginAdvice())
	}
	if envelope.VerifyDigest(hash.HashFunc(), digest, raw, k.public) {
		return raw, nil
	}
	if public, isRSA := k.public.(*rsa.PublicKey); isRSA && rsa.VerifyPSS(public, hash.HashFunc(), digest, raw, nil) == nil {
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

func (k *serviceKey) loginAdvice() string {
	switch config.KeyService(k.reference) {
	case config.AWSKMS:
		return "Set AWS_REGION, and log in as a role that has kms:GetPublicKey, kms:DescribeKey and kms:Sign on this key."
	case config.GoogleKMS:
		return "Log in as an account that has roles/cloudkms.viewer and roles/cloudkms.signerVerifier on this key."
	case config.Vault, config.OpenBao:
		return fmt.Sprintf("Set VAULT_ADDR, and VAULT_TOKEN to a token that may read transit/keys/NAME and update transit/sign/NAME/sha2-%d.", 8*k.hash.Size())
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
