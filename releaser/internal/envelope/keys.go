package envelope

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway/slipway/releaser/internal/textfile"
)

// CheckKey accepts the keys whose signatures every cosign version reads the
// same way: ECDSA on P-256 and RSA, both over SHA-256.
func CheckKey(key crypto.PublicKey) error {
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		if key.Curve == elliptic.P256() {
			return nil
		}
	case *rsa.PublicKey:
		if key.N.BitLen() >= 2048 {
			return nil
		}
	}
	return errors.New("the key is neither ECDSA P-256 nor RSA of at least 2048 bits")
}

// Sign returns a bare signature of message, as `cosign sign-blob` would make it.
// The digest is SHA-256, unless the signer has a HashFunc that asks for SHA-512.
func Sign(signer crypto.Signer, message []byte) ([]byte, error) {
	if err := CheckKey(signer.Public()); err != nil {
		return nil, err
	}
	if options, ok := signer.(crypto.SignerOpts); ok && options.HashFunc() == crypto.SHA512 {
		digest := sha512.Sum512(message)
		return signer.Sign(rand.Reader, digest[:], crypto.SHA512)
	}
	digest := sha256.Sum256(message)
	return signer.Sign(rand.Reader, digest[:], crypto.SHA256)
}

// Verify reports whether one of keys made the signature with [Sign].
func Verify(message, signature []byte, keys ...crypto.PublicKey) bool {
	digest := sha256.Sum256(message)
	if VerifyDigest(crypto.SHA256, digest[:], signature, keys...) {
		return true
	}
	wide := sha512.Sum512(message)
	return VerifyDigest(crypto.SHA512, wide[:], signature, keys...)
}

// VerifyDigest is [Verify] for a digest of the message. SHA-512 counts for RSA alone,
// whose signature names its hash, so that one kind cannot pass for the other.
func VerifyDigest(hash crypto.Hash, digest, signature []byte, keys ...crypto.PublicKey) bool {
	return slices.ContainsFunc(keys, func(key crypto.PublicKey) bool {
		switch key := key.(type) {
		case *ecdsa.PublicKey:
			return hash == crypto.SHA256 && ecdsa.VerifyASN1(key, digest, signature)
		case *rsa.PublicKey:
			return rsa.VerifyPKCS1v15(key, hash, digest, signature) == nil
		}
		return false
	})
}

// SameKey reports whether a and b are one key.
func SameKey(a, b crypto.PublicKey) bool {
	key, ok := a.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(b)
}

// ParseKeys reads every PEM public key in data. There must be at least one.
func ParseKeys(data []byte) ([]crypto.PublicKey, error) {
	var keys []crypto.PublicKey
	for block, rest := pem.Decode(textfile.TrimBOM(data)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "PUBLIC KEY" {
			return nil, fmt.Errorf("found a PEM block of type %.40q where a PUBLIC KEY belongs", block.Type)
		}
		key, err := x509.ParsePKIXPublicKey(block.Bytes)
		if err == nil {
			err = CheckKey(key)
		}
		if err != nil {
			return nil, fmt.Errorf("reading a public key: %w", err)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("found no PEM public key")
	}
	return keys, nil
}

// MarshalKey returns key as PEM.
func MarshalKey(key crypto.PublicKey) ([]byte, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), nil
}
