package gittest

import (
	"bytes"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/slipway/slipway/releaser/internal/publish/tag"
)

// A Signer is a new key for signing tags.
type Signer struct {
	*tag.Key
	Private string // the key's text, as SLIPWAY_TAG_KEY takes it
	Entry   string // the text that allows it in a signers file
}

// SSHSigner makes an Ed25519 SSH key.
func SSHSigner(t testing.TB) *Signer {
	t.Helper()
	_, private, err := tag.GenerateKey()
	must(t, err)
	return newSigner(t, private)
}

// PGPSigner makes an Ed25519 OpenPGP key that is valid from years before [Time], for ever.
func PGPSigner(t testing.TB) *Signer {
	t.Helper()
	config := &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA, Time: func() time.Time { return Time().AddDate(-10, 0, 0) }}
	entity, err := openpgp.NewEntity("Test", "", "test@example.org", config)
	must(t, err)
	return SignerOf(t, entity)
}

// SignerOf returns the Signer for an OpenPGP key in its present state.
func SignerOf(t testing.TB, entity *openpgp.Entity) *Signer {
	t.Helper()
	var private bytes.Buffer
	block, err := armor.Encode(&private, openpgp.PrivateKeyType, nil)
	must(t, err)
	must(t, entity.SerializePrivateWithoutSigning(block, nil))
	must(t, block.Close())
	return newSigner(t, private.Bytes())
}

func newSigner(t testing.TB, private []byte) *Signer {
	t.Helper()
	key, err := tag.ParseKey("the test's key", private, nil)
	must(t, err)
	entry, err := key.SignersEntry("test@example.org")
	must(t, err)
	return &Signer{key, string(private), entry}
}
