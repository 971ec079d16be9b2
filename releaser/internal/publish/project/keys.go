package project

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
)

// OpenKeysEarly opens the keys and the trusted root in the background, since a key's
// password takes as long to try as several requests.
func (p *Project) OpenKeysEarly() {
	p.opening.Go(func() { _, _ = p.Trust() }) // whoever needs them gets the error
}

// Trust returns whose records and signatures are accepted. Changing the feed needs
// only the keys, and so does not depend on Sigstore.
func (p *Project) Trust() (sign.Trust, error) {
	keys, keysErr := p.keys()
	root, rootErr := p.root()
	trust := sign.Trust{Keys: keys, Workflows: p.workflows(root)}
	if p.Trusted.Sign.LogsKey() {
		trust.KeyLog = root
	}
	return trust, errors.Join(keysErr, rootErr)
}

// Signer is asked for only when there is something to sign, so a sealed release ships without an OIDC token.
func (p *Project) Signer(ctx context.Context) (sign.Signer, error) {
	services, err := p.sigstore()
	if err != nil {
		return sign.Signer{}, err
	}
	if services.keyless != nil {
		return services.keyless.Signer(ctx)
	}
	key, err := p.Key(p.Trusted.Sign.Key)
	if p.Trusted.Sign.UsesSHA512() {
		key = sign.WithSHA512(key)
	}
	if err == nil {
		err = sign.Prove(key)
	}
	if err != nil || services.log == nil {
		return sign.Signer{Key: key, NoBundles: p.Trusted.Sign.UsesSHA512()}, err
	}
	return services.log.Signer(key)
}

// SignFeed signs with the first of the feed's keys. The others can hand over to it.
func (p *Project) SignFeed(f *feed.Feed) ([]byte, error) {
	var keys []crypto.Signer
	for _, reference := range p.Trusted.Feed.Keys {
		key, err := p.Key(reference)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	data, err := f.Sign(p.Now(), time.Duration(p.Trusted.Feed.ValidFor), keys[0], keys[1:]...)
	if errors.Is(err, feed.ErrKeyChange) {
		return nil, p.Trusted.Errorf("feed.keys", "%w\nList the new key first and the old one after it, for one release. If a service has rotated the key, the old one ends in /versions/N. "+
			"If the old one is lost, run `slipway feed renew --lost-key`.", err)
	}
	return data, err
}

// openKeys gathers the public keys that this project's signatures may be by.
func (p *Project) openKeys(ctx context.Context) ([]crypto.PublicKey, error) {
	keys := slices.Clone(p.PublicKeys)
	if len(keys) == 0 {
		for _, reference := range p.Trusted.KeyReferences() {
			key, err := p.Key(reference)
			if err != nil {
				return nil, err
			}
			keys = append(keys, key.Public())
		}
	}
	listed, err := p.listedKeys(ctx)
	return append(keys, listed...), err
}

// listedKeys returns the public keys under sign.trusted.
func (p *Project) listedKeys(ctx context.Context) (keys []crypto.PublicKey, err error) {
	for i, trusted := range p.Trusted.Sign.Trusted {
		if trusted.Key == "" {
			continue
		}
		at, pem := fmt.Sprintf("sign.trusted[%d].key", i), []byte(trusted.Key)
		if !trusted.Inline() {
			if pem, err = p.Scratch.ReadFile(ctx, p.defaultBranch(), trusted.Key, sign.MaxKeySize); errors.Is(err, fs.ErrNotExist) {
				return nil, p.Trusted.Errorf(at, "%s has no %s\nCommit and push the public key there.", p.Refs.DefaultBranch, trusted.Key)
			} else if err != nil {
				return nil, err
			}
		}
		parsed, err := envelope.ParseKeys(pem)
		if err != nil {
			return nil, p.Trusted.Errorf(at, "%w\nGive the content or the path of a cosign.pub.", err)
		}
		keys = append(keys, parsed...)
	}
	return keys, nil
}
