package tag

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A Key is a private SSH or OpenPGP key that signs tags in this process. It is a git.Signer.
type Key struct {
	ssh ssh.Signer
	pgp *openpgp.Entity
}

var errLocked = errors.New("the key has a passphrase, and none or a wrong one was given\nUse a key without a passphrase.")

// ParseKey reads a private key as ssh-keygen or "gpg --armor --export-secret-keys"
// writes it. The passphrase may be empty. Name says where the key came from, for
// messages; no error holds any part of the key.
func ParseKey(name string, data, passphrase []byte) (*Key, error) {
	if len(data) > MaxKeySize {
		return nil, textfile.TooLarge(name, MaxKeySize)
	}
	data, err := textfile.Decode(name, data)
	if err != nil {
		return nil, err
	}
	parse := parseSSHKey
	if bytes.Contains(data, []byte("-----BEGIN PGP PRIVATE KEY BLOCK-----")) {
		parse = parsePGPKey
	}
	key, err := parse(bytes.TrimSpace(data), passphrase)
	switch {
	case errors.Is(err, errLocked):
		return nil, fault.Invalid("%s: %w", name, err)
	case err != nil:
		return nil, fault.Invalid("%s is not one private SSH or OpenPGP key\nGive the key's whole text, with its BEGIN and END lines and its line breaks.", name)
	}
	return key, nil
}

func parseSSHKey(data, passphrase []byte) (*Key, error) {
	signer, err := ssh.ParsePrivateKey(data)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		if signer, err = ssh.ParsePrivateKeyWithPassphrase(data, passphrase); err != nil {
			return nil, errLocked
		}
	}
	return &Key{ssh: signer}, err
}

func parsePGPKey(data, passphrase []byte) (*Key, error) {
	keys, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if len(keys) != 1 || keys[0].PrivateKey == nil {
		return nil, errors.New("not one private key")
	}
	if keys[0].DecryptPrivateKeys(passphrase) != nil {
		return nil, errLocked
	}
	return &Key{pgp: keys[0]}, nil
}

// GenerateKey makes an Ed25519 SSH key, and returns it with its private text.
func GenerateKey() (key *Key, private []byte, err error) {
	_, secret, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	block, err := ssh.MarshalPrivateKey(secret, "")
	if err != nil {
		return nil, nil, err
	}
	signer, err := ssh.NewSignerFromKey(secret)
	return &Key{ssh: signer}, pem.EncodeToMemory(block), err
}

// Fingerprint returns the key's fingerprint as an [Identity] has it.
func (k *Key) Fingerprint() string {
	if k.pgp != nil {
		return pgpIdentity(k.pgp).Fingerprint
	}
	return ssh.FingerprintSHA256(k.ssh.PublicKey())
}

// SignersEntry returns the text that allows the key in a signers file. For an
// SSH key it is a line for principal, which is usually a mail address.
func (k *Key) SignersEntry(principal string) (string, error) {
	if k.pgp == nil {
		if principal == "" || strings.ContainsAny(principal, " \t\r\n\"#") {
			return "", fault.Invalid("%q cannot name a signer\nUse a mail address, or another name without spaces.", principal)
		}
		return fmt.Sprintf("%s namespaces=%q %s", principal, gitNamespace, ssh.MarshalAuthorizedKey(k.ssh.PublicKey())), nil
	}
	var text strings.Builder
	block, err := armor.Encode(&text, openpgp.PublicKeyType, nil)
	if err != nil {
		return "", err
	}
	err = errors.Join(k.pgp.Serialize(block), block.Close())
	return text.String() + "\n", err
}

// Sign returns an armored signature of a tag's payload, as git stores it.
func (k *Key) Sign(payload []byte, at time.Time) ([]byte, error) {
	if k.pgp == nil {
		signature, err := sshsig.Sign(bytes.NewReader(payload), k.ssh, sshsig.HashSHA512, gitNamespace)
		if err != nil {
			return nil, err
		}
		return sshsig.Armor(signature), nil
	}
	if _, ok := k.pgp.SigningKey(at); !ok {
		return nil, fault.Invalid("OpenPGP key %s has expired, is revoked or cannot sign\nExtend it, or use another key.", k.Fingerprint())
	}
	var signature bytes.Buffer
	err := openpgp.ArmoredDetachSign(&signature, k.pgp, bytes.NewReader(payload), clock(at))
	return signature.Bytes(), err
}
