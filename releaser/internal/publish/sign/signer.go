package sign

import (
	"context"
	"crypto"
	"encoding/base64"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/slipway/slipway/releaser/internal/envelope"
)

// A Signer signs for a project: with its key, or with a key that a [Keyless] has certified.
type Signer struct {
	Key crypto.Signer

	keyless *Keyless
}

// A Detached is what vouches for a file. One of its two fields is set.
type Detached struct {
	// Signature is a key's, for `cosign verify-blob --signature`.
	Signature []byte
	// Bundle is a Sigstore bundle, for `cosign verify-blob --bundle`.
	Bundle []byte
}

// Blob returns the detached signature of data.
func (s Signer) Blob(ctx context.Context, data []byte) (Detached, error) {
	signature, err := envelope.Sign(s.Key, data)
	if err != nil || s.keyless == nil {
		return Detached{Signature: base64.StdEncoding.AppendEncode(nil, signature)}, err
	}
	logged, err := s.keyless.log(ctx, signedBlob{data, signature})
	if err != nil {
		return Detached{}, err
	}
	bundle, err := protojson.Marshal(logged.bundle)
	return Detached{Bundle: bundle}, err
}

// annotations returns what a verifier needs beside a signature in a registry. A key needs none.
func (s Signer) annotations(ctx context.Context, what signed) (map[string]string, error) {
	if s.keyless == nil {
		return map[string]string{}, nil
	}
	logged, err := s.keyless.log(ctx, what)
	if err != nil {
		return nil, err
	}
	return logged.annotations()
}

// Accepts returns the trust that counts this signer's work, and no retired key's.
func (s Signer) Accepts() Trust {
	if s.keyless == nil {
		return Trust{Keys: []crypto.PublicKey{s.Key.Public()}}
	}
	return Trust{Workflows: s.keyless.Trusted}
}
