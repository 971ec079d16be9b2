package tag

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/slipway/slipway/releaser/internal/publish/git"
)

// addKeyBlock reads one armored block. The library would stop after a file's first.
func (s *Signers) addKeyBlock(lines []string) (int, error) {
	end := 1 + slices.IndexFunc(lines[1:], func(line string) bool { return strings.HasPrefix(line, "-----") })
	if lines[end] != endPublicKey {
		return 0, fmt.Errorf("this key block has no end\nClose it with a line of its own that reads %s.", endPublicKey)
	}
	// Headers carry nothing, and the empty line after them is easily lost.
	body := slices.DeleteFunc(slices.Clone(lines[1:end]), func(line string) bool { return line == "" || strings.Contains(line, ":") })
	keys, err := openpgp.ReadArmoredKeyRing(strings.NewReader(beginPublicKey + "\n\n" + strings.Join(body, "\n") + "\n" + endPublicKey))
	if err == nil && len(keys) == 0 {
		err = errors.New("it holds no key")
	}
	if err != nil {
		return 0, fmt.Errorf("this OpenPGP key block cannot be read: %w\nReplace it with the output of \"gpg --armor --export KEY\"; to revoke a key, import the revocation first.", err)
	}
	s.pgp = append(s.pgp, keys...)
	return end + 1, nil
}

func (s *Signers) verifyPGP(tag *git.TagObject, now time.Time) (Identity, error) {
	raw, signature, err := readPGPSignature(tag.Signature)
	if err != nil {
		return Identity{}, badSignature(err)
	}
	// A file may hold a key twice: as it was added, and renewed or revoked.
	copies := s.pgp.KeysById(*signature.IssuerKeyId)
	if len(copies) == 0 {
		return Identity{}, s.unknown("OpenPGP", cmp.Or(fmt.Sprintf("%X", signature.IssuerFingerprint), fmt.Sprintf("%016X", *signature.IssuerKeyId)))
	}
	if slices.ContainsFunc(copies, s.revoked) {
		return Identity{}, fmt.Errorf("is signed by %s, a revoked key\nSign with another listed key.", pgpIdentity(copies[0].Entity))
	}
	for _, key := range copies {
		at := later(later(now, tag.Time), later(signature.CreationTime, lastRenewal(key)))
		_, err = openpgp.CheckDetachedSignature(openpgp.EntityList{key.Entity}, bytes.NewReader(tag.Payload), bytes.NewReader(raw), clock(at))
		if err == nil {
			return pgpIdentity(key.Entity), nil
		}
	}
	if errors.Is(err, pgperrors.ErrKeyExpired) {
		return Identity{}, fmt.Errorf("is signed by %s, a key that has expired\nExtend the key and export it again to %s, or sign with another.", pgpIdentity(copies[0].Entity), s.file)
	}
	return Identity{}, badSignature(err)
}

// readPGPSignature returns the one signature in an armored block.
func readPGPSignature(armored []byte) ([]byte, *packet.Signature, error) {
	block, err := armor.Decode(bytes.NewReader(armored))
	if err != nil {
		return nil, nil, err
	}
	raw, err := io.ReadAll(block.Body)
	if err != nil {
		return nil, nil, err
	}
	rest := bytes.NewReader(raw)
	first, err := packet.Read(rest)
	if err != nil {
		return nil, nil, err
	}
	signature, ok := first.(*packet.Signature)
	if !ok || signature.IssuerKeyId == nil || rest.Len() > 0 {
		return nil, nil, errors.New("it is not one signature by one key")
	}
	return raw, signature, nil
}

// revoked reports whether any copy of the key, or of its primary key, carries a
// revocation. The library would pass one that is dated after the time it checks at.
func (s *Signers) revoked(key openpgp.Key) bool {
	return len(key.Revocations) > 0 || slices.ContainsFunc(s.pgp, func(e *openpgp.Entity) bool {
		return len(e.Revocations) > 0 && bytes.Equal(e.PrimaryKey.Fingerprint, key.Entity.PrimaryKey.Fingerprint)
	})
}

// lastRenewal returns when the key's terms were last signed. Checked at an
// earlier time, a key that was extended since would count as not yet valid.
func lastRenewal(key openpgp.Key) time.Time {
	var last time.Time
	primary, _ := key.Entity.PrimarySelfSignature()
	for _, signature := range []*packet.Signature{primary, key.SelfSignature} {
		for ; signature != nil; signature = signature.EmbeddedSignature {
			last = later(last, signature.CreationTime)
		}
	}
	return last
}

func clock(at time.Time) *packet.Config {
	return &packet.Config{Time: func() time.Time { return at }}
}

func pgpIdentity(e *openpgp.Entity) Identity {
	identity := Identity{Fingerprint: fmt.Sprintf("%X", e.PrimaryKey.Fingerprint)}
	if primary := e.PrimaryIdentity(); primary != nil {
		identity.Name = primary.Name
	}
	return identity
}
