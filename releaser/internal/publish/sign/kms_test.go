package sign_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha512"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"hash/crc32"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/kms/apiv1/kmspb"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/kms"
	_ "github.com/sigstore/sigstore/pkg/signature/kms/aws"
	"github.com/sigstore/sigstore/pkg/signature/kms/gcp"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/retry"
)

var rsaServiceKey = sync.OnceValue(func() crypto.Signer { return must(rsa.GenerateKey(rand.Reader, 2048)) })

func p384Key() crypto.Signer { return must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)) }

// A heldKey is the state of a fake key service.
type heldKey struct {
	mu  sync.Mutex
	key crypto.Signer
	// faults are met by the next requests to sign, one each.
	faults []string
	signed int
}

func (h *heldKey) set(key crypto.Signer, faults ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.key, h.faults = key, faults
}

func (h *heldKey) public() crypto.PublicKey {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.key.Public()
}

func (h *heldKey) signatures() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.signed
}

func (h *heldKey) sign(digest []byte, pss bool) (signature []byte, problem string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.faults) > 0 {
		problem, h.faults = h.faults[0], h.faults[1:]
		return nil, problem
	}
	h.signed++
	if pss {
		return must(h.key.Sign(rand.Reader, digest, &rsa.PSSOptions{Hash: crypto.SHA256})), ""
	}
	if len(digest) == crypto.SHA512.Size() {
		return must(h.key.Sign(rand.Reader, digest, crypto.SHA512)), ""
	}
	return must(h.key.Sign(rand.Reader, digest, crypto.SHA256)), ""
}

const awsKey = "awskms:///alias/release"

// startAWS serves the key as AWS KMS does, and points the SDK at that and nothing else.
func startAWS(t *testing.T, key crypto.Signer, algorithm string) *heldKey {
	held := &heldKey{key: key}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			KeyID   string `json:"KeyId"`
			Message []byte
		}
		_ = json.NewDecoder(r.Body).Decode(&request)
		answer, problem := map[string]any{}, ""
		switch operation := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "TrentService."); {
		case !strings.Contains(r.Header.Get("Authorization"), "Credential=AKIDRELEASER/"):
			problem = "UnrecognizedClientException"
		case request.KeyID != "alias/release":
			problem = "NotFoundException"
		case operation == "GetPublicKey":
			answer["PublicKey"] = must(x509.MarshalPKIXPublicKey(held.public()))
		case operation == "DescribeKey":
			answer["KeyMetadata"] = map[string]any{"KeyId": request.KeyID, "SigningAlgorithms": []string{algorithm}}
		case operation == "Sign":
			answer["Signature"], problem = held.sign(request.Message, strings.Contains(algorithm, "PSS"))
		}
		code := http.StatusBadRequest
		switch problem {
		case "":
			code = http.StatusOK
		case "stall":
			<-r.Context().Done()
		case "reset":
			panic(http.ErrAbortHandler)
		case "KMSInternalException":
			code = http.StatusInternalServerError
		}
		if problem != "" {
			answer = map[string]any{"__type": problem}
		}
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(answer)
	}))
	t.Cleanup(server.Close)
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	none := filepath.Join(t.TempDir(), "none")
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": server.URL, "AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none,
		"AWS_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "AKIDRELEASER", "AWS_SECRET_ACCESS_KEY": "a secret", "AWS_MAX_ATTEMPTS": "1",
	} {
		t.Setenv(name, value)
	}
	return held
}

const googleKey = "gcpkms://projects/acme/locations/global/keyRings/ring/cryptoKeys/release/cryptoKeyVersions/1"

type googleKMS struct {
	kmspb.UnimplementedKeyManagementServiceServer
	*heldKey
	algorithm kmspb.CryptoKeyVersion_CryptoKeyVersionAlgorithm
}

func (googleKMS) GetCryptoKey(context.Context, *kmspb.GetCryptoKeyRequest) (*kmspb.CryptoKey, error) {
	return &kmspb.CryptoKey{Purpose: kmspb.CryptoKey_ASYMMETRIC_SIGN}, nil
}

func (g googleKMS) GetCryptoKeyVersion(_ context.Context, r *kmspb.GetCryptoKeyVersionRequest) (*kmspb.CryptoKeyVersion, error) {
	return &kmspb.CryptoKeyVersion{Name: r.Name, Algorithm: g.algorithm}, nil
}

func (g googleKMS) GetPublicKey(context.Context, *kmspb.GetPublicKeyRequest) (*kmspb.PublicKey, error) {
	return &kmspb.PublicKey{Pem: string(must(envelope.MarshalKey(g.public())))}, nil
}

func (g googleKMS) AsymmetricSign(_ context.Context, r *kmspb.AsymmetricSignRequest) (*kmspb.AsymmetricSignResponse, error) {
	digest := r.Digest.GetSha256()
	if strings.HasSuffix(g.algorithm.String(), "SHA512") {
		digest = r.Digest.GetSha512()
	}
	signature, problem := g.sign(digest, strings.Contains(g.algorithm.String(), "PSS"))
	if problem != "" {
		return nil, status.Error(map[string]codes.Code{"denied": codes.PermissionDenied, "quota": codes.ResourceExhausted}[problem], problem)
	}
	sum := crc32.Checksum(signature, crc32.MakeTable(crc32.Castagnoli))
	return &kmspb.AsymmetricSignResponse{Signature: signature, SignatureCrc32C: wrapperspb.Int64(int64(sum)), VerifiedDigestCrc32C: true}, nil
}

// startGoogle hands Google's driver a connection to the fake, so it looks for no credentials and no metadata.
func startGoogle(t *testing.T, key crypto.Signer, algorithm kmspb.CryptoKeyVersion_CryptoKeyVersionAlgorithm) *heldKey {
	held, server, listener := &heldKey{key: key}, grpc.NewServer(), must(net.Listen("tcp", "127.0.0.1:0"))
	kmspb.RegisterKeyManagementServiceServer(server, googleKMS{heldKey: held, algorithm: algorithm})
	go func() { _ = server.Serve(listener) }()
	connection := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { connection.Close(); server.Stop() })
	t.Setenv("GCE_METADATA_HOST", listener.Addr().String())
	kms.AddProvider(gcp.ReferenceScheme, func(ctx context.Context, reference string, _ crypto.Hash, _ ...sigstore.RPCOption) (kms.SignerVerifier, error) {
		return gcp.LoadSignerVerifier(ctx, reference, option.WithGRPCConn(connection), option.WithoutAuthentication())
	})
	return held
}

func openInService(t *testing.T, reference string) (crypto.Signer, error) {
	return sign.KMS{Retry: retry.Policy{Tries: 4}}.Open(t.Context(), reference)
}

// usable does what the check before a build does.
func usable(t *testing.T, reference string) error {
	key, err := openInService(t, reference)
	if err != nil {
		return err
	}
	return sign.Prove(key)
}

func wantStatus(t *testing.T, err error, status int, text string) {
	t.Helper()
	if fault.ExitStatus(err) != status || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("got exit status %d, want %d with %q: %v", fault.ExitStatus(err), status, text, err)
	}
}

func TestServiceKeySignsWhatItsPublicKeyAloneVerifies(t *testing.T) {
	for _, c := range []struct {
		reference string
		start     func() *heldKey
	}{
		{awsKey, func() *heldKey { return startAWS(t, newKey(), "ECDSA_SHA_256") }},
		{awsKey, func() *heldKey { return startAWS(t, rsaServiceKey(), "RSASSA_PKCS1_V1_5_SHA_256") }},
		{googleKey, func() *heldKey { return startGoogle(t, newKey(), kmspb.CryptoKeyVersion_EC_SIGN_P256_SHA256) }},
		{googleKey, func() *heldKey {
			return startGoogle(t, rsaServiceKey(), kmspb.CryptoKeyVersion_RSA_SIGN_PKCS1_2048_SHA256)
		}},
	} {
		held := c.start()
		key := must(openInService(t, c.reference))
		opened := held.signatures()
		wantStatus(t, sign.Prove(key), fault.ExitOK, "")
		wantStatus(t, sign.Prove(key), fault.ExitOK, "")
		if opened != 0 || held.signatures() != 1 {
			t.Errorf("%s signed %d times when opened, and %d in all", c.reference, opened, held.signatures())
		}
		detached := must(sign.Signer{Key: key}.Blob(t.Context(), []byte("checksums")))
		_, err := sign.Trust{Keys: []crypto.PublicKey{held.public()}}.VerifyBlob([]byte("checksums"), detached)
		wantStatus(t, err, fault.ExitOK, "")
	}
}

func TestServiceKeyThatClustersCannotVerifyIsRefused(t *testing.T) {
	startAWS(t, p384Key(), "ECDSA_SHA_384")
	wantStatus(t, usable(t, awsKey), fault.ExitInvalid, "is an ECDSA key on P-384\nMake an ECDSA P-256 key")
	startAWS(t, rsaServiceKey(), "RSASSA_PSS_SHA_256")
	wantStatus(t, usable(t, awsKey), fault.ExitInvalid, "signs with RSA-PSS")
}

func TestServiceKeySignsWithSHA512OnlyWhereItIsAskedAndAble(t *testing.T) {
	withSHA512 := func() crypto.Signer { return sign.WithSHA512(must(openInService(t, googleKey))) }
	held := startGoogle(t, rsaServiceKey(), kmspb.CryptoKeyVersion_RSA_SIGN_PKCS1_4096_SHA512)
	wantStatus(t, usable(t, googleKey), fault.ExitInvalid, "signs only with SHA-512\nFor sign.key, set sign.digestAlgorithm")

	data, trust := []byte("checksums"), sign.Trust{Keys: []crypto.PublicKey{held.public()}}
	detached := must(sign.Signer{Key: withSHA512(), NoBundles: true}.Blob(t.Context(), data))
	digest, raw := sha512.Sum512(data), must(base64.StdEncoding.AppendDecode(nil, detached.Signature))
	wantStatus(t, rsa.VerifyPKCS1v15(held.public().(*rsa.PublicKey), crypto.SHA512, digest[:], raw), fault.ExitOK, "")
	_, err := trust.VerifyBlob(data, detached)
	wantStatus(t, err, fault.ExitOK, "")
	_, err = trust.VerifyBlob([]byte("other checksums"), detached)
	wantStatus(t, err, fault.ExitFailed, "not signed by a trusted key")

	startGoogle(t, rsaServiceKey(), kmspb.CryptoKeyVersion_RSA_SIGN_PKCS1_4096_SHA256)
	wantStatus(t, sign.Prove(withSHA512()), fault.ExitInvalid, "signs only with SHA-256")
	startGoogle(t, newKey(), kmspb.CryptoKeyVersion_EC_SIGN_P256_SHA256)
	wantStatus(t, sign.Prove(withSHA512()), fault.ExitInvalid, "only an RSA key signs with SHA-512")
}

func TestServiceThatRefusesIsNotAskedAgain(t *testing.T) {
	held := startAWS(t, newKey(), "ECDSA_SHA_256")
	held.set(held.key, "AccessDeniedException")
	wantStatus(t, usable(t, awsKey), fault.ExitInvalid, "kms:Sign")
	wantStatus(t, usable(t, "awskms:///alias/other"), fault.ExitInvalid, "NotFoundException")
	t.Setenv("AWS_ACCESS_KEY_ID", "AKIDSTRANGER")
	wantStatus(t, usable(t, awsKey), fault.ExitInvalid, "--key cosign.pub")

	held = startGoogle(t, newKey(), kmspb.CryptoKeyVersion_EC_SIGN_P256_SHA256)
	held.set(held.key, "denied")
	wantStatus(t, usable(t, googleKey), fault.ExitInvalid, "roles/cloudkms.signerVerifier")
}

func TestServiceFaultsAreRetried(t *testing.T) {
	held := startAWS(t, newKey(), "ECDSA_SHA_256")
	held.set(held.key, "ThrottlingException", "reset", "KMSInternalException")
	wantStatus(t, usable(t, awsKey), fault.ExitOK, "")
	held.set(held.key, "reset", "reset", "reset", "KMSInternalException")
	wantStatus(t, usable(t, awsKey), fault.ExitFailed, "gave up after try 4")

	held.set(held.key, "stall")
	key := must(sign.KMS{Retry: retry.Policy{Tries: 20}, Timeout: time.Second}.Open(t.Context(), awsKey))
	wantStatus(t, sign.Prove(key), fault.ExitOK, "")

	held = startGoogle(t, newKey(), kmspb.CryptoKeyVersion_EC_SIGN_P256_SHA256)
	held.set(held.key, "quota", "quota")
	wantStatus(t, usable(t, googleKey), fault.ExitOK, "")
}

func TestServiceKeyThatIsRotatedDuringARunSignsNothing(t *testing.T) {
	held := startAWS(t, newKey(), "ECDSA_SHA_256")
	key := must(openInService(t, awsKey))
	held.set(newKey())
	_, err := sign.Signer{Key: key}.Blob(t.Context(), []byte("checksums"))
	wantStatus(t, err, fault.ExitRefused, "rotated during this run")
}

func TestServicePluginThatIsMissingOrBrokenIsNamed(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	wantStatus(t, usable(t, "hsm://release"), fault.ExitInvalid, "sigstore-kms-hsm, which is not on PATH")
	for answer, want := range map[string]string{`{}`: "the answer is malformed", `{"errorMessage": "no such slot"}`: "no such slot", "usage": "parsing plugin response"} {
		if err := os.WriteFile(filepath.Join(dir, "sigstore-kms-hsm"), []byte("#!/bin/sh\necho '"+answer+"'\n"), 0o755); err != nil {
			t.Fatal(err)
		}
		wantStatus(t, usable(t, "hsm://release"), fault.ExitInvalid, want)
	}
}
