package envelope

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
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
func Sign(signer crypto.Signer, message []byte) ([]byte, error) {
	if err := CheckKey(signer.Public()); err != nil {
		return nil, err
	}
	digest := sha256.Sum256(message)
	return signer.Sign(rand.Reader, digest[:], crypto.SHA256)
}

// Verify reports whether one of keys made the signature with [Sign].
func Verify(message, signature []byte, keys ...crypto.PublicKey) bool {
	digest := sha256.Sum256(message)
	return VerifyDigest(digest[:], signature, keys...)
}

// VerifyDigest is [Verify] for the SHA-256 digest of the message.
func VerifyDigest(digest, signature []byte, keys ...crypto.PublicKey) bool {
	return slices.ContainsFunc(keys, func(key crypto.PublicKey) bool {
		switch key := key.(type) {
		case *ecdsa.PublicKey:
			return ecdsa.VerifyASN1(key, digest, signature)
		case *rsa.PublicKey:
			return rsa.VerifyPKCS1v15(key, crypto.SHA256, digest, signature) == nil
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
