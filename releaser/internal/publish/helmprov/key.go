// Package helmprov makes and reads Helm's provenance files.
//
// Such a file is an OpenPGP clear-signed message of a chart's metadata, a line of
// three dots, and the archive's name with its digest. Helm looks for it at the
// archive's URL plus .prov, and in a registry as a layer of the chart's manifest.
package helmprov

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// MaxKeyringSize is the largest keyring that is read.
const MaxKeyringSize = 4 << 20

const exportFix = "Give it the output of `gpg --armor --export-secret-keys KEY`."

// A Key is an open OpenPGP secret key.
type Key struct {
	entity  *openpgp.Entity
	private *packet.PrivateKey
}

// A Keyring is secret keys as a project keeps them.
type Keyring struct {
	// Name says where Data came from, and PasswordName where Password did, for messages.
	Name, PasswordName string
	// Data is armored or binary, and either may be in base64.
	Data     []byte
	Password string
}

// Open returns the key that id names, or with no id the only secret key. It must be able to sign at now.
func (r Keyring) Open(id string, now time.Time) (*Key, error) {
	entities, err := readKeyring(r.Data)
	if err != nil {
		return nil, fault.Invalid("%s is not an OpenPGP keyring: %w\n%s", r.Name, err, exportFix)
	}
	entity, err := r.pick(entities, id)
	if err != nil {
		return nil, err
	}
	private := signingKey(entity, now)
	if private == nil {
		return nil, fault.Invalid("the key %s in %s cannot sign: it has expired or is revoked, or the secret of its signing key is missing\n"+
			"Extend it with `gpg --quick-set-expire`, or take another, and export it again.", describe(entity), r.Name)
	}
	// Helm reads a passphrase file's first line, so a stored passphrase often has a line end.
	if private.Decrypt([]byte(r.Password)) != nil && private.Decrypt([]byte(strings.TrimRight(r.Password, "\r\n"))) != nil {
		return nil, fault.Invalid("the key %s in %s cannot be opened\nSet %s to its passphrase.", describe(entity), r.Name, r.PasswordName)
	}
	key := &Key{entity, private}
	if _, err := key.clearSign([]byte("trial\n"), now); err != nil {
		return nil, fault.Invalid("the key %s in %s cannot sign: %w\nTake an RSA key of at least 2048 bits.", describe(entity), r.Name, err)
	}
	return key, nil
}

func readKeyring(data []byte) (openpgp.EntityList, error) {
	text := textfile.TrimBOM(string(data))
	if decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), "")); err == nil {
		text = string(decoded)
	}
	const begin = "-----BEGIN PGP "
	blocks := strings.Split(text, begin)[1:]
	if len(blocks) == 0 {
		if len(text) > 12 && text[8:12] == "KBXf" {
			return nil, errors.New("it is a keybox, which holds no secret key")
		}
		return openpgp.ReadKeyRing(strings.NewReader(text))
	}
	var all openpgp.EntityList
	for _, block := range blocks { // the library stops after the first
		entities, err := openpgp.ReadArmoredKeyRing(strings.NewReader(begin + block))
		if err != nil {
			return nil, err
		}
		all = append(all, entities...)
	}
	return all, nil
}

func (r Keyring) pick(entities openpgp.EntityList, id string) (*openpgp.Entity, error) {
	secret := slices.DeleteFunc(entities, func(e *openpgp.Entity) bool { return e.PrivateKey == nil })
	var held []string
	var exact, partial openpgp.EntityList
	for _, entity := range secret {
		held = append(held, describe(entity))
		if entity.Identities[id] != nil || hasFingerprint(entity, id) {
			exact = append(exact, entity)
		} else if id == "" || slices.ContainsFunc(userIDs(entity), func(name string) bool { return strings.Contains(name, id) }) {
			partial = append(partial, entity)
		}
	}
	if len(exact) == 0 {
		exact = partial
	}
	switch {
	case len(secret) == 0:
		return nil, fault.Invalid("%s holds no secret key\n%s", r.Name, exportFix)
	case len(exact) == 1:
		return exact[0], nil
	case id == "":
		return nil, fault.Invalid("%s holds several secret keys: %s\nName one in charts.provenance.key.", r.Name, strings.Join(held, ", "))
	}
	return nil, fault.Invalid("%q fits %d of the secret keys in %s: %s\nWrite the fingerprint of one in charts.provenance.key.", id, len(exact), r.Name, strings.Join(held, ", "))
}

// hasFingerprint takes a fingerprint or a key ID of the key or of a subkey, as gpg prints them.
func hasFingerprint(entity *openpgp.Entity, id string) bool {
	const shortID = 8
	digits := strings.TrimPrefix(strings.ToUpper(strings.ReplaceAll(id, " ", "")), "0X")
	fits := func(key *packet.PublicKey) bool {
		return len(digits) >= shortID && strings.HasSuffix(fmt.Sprintf("%X", key.Fingerprint), digits)
	}
	return fits(entity.PrimaryKey) || slices.ContainsFunc(entity.Subkeys, func(sub openpgp.Subkey) bool { return fits(sub.PublicKey) })
}

func userIDs(entity *openpgp.Entity) []string { return slices.Sorted(maps.Keys(entity.Identities)) }

func describe(entity *openpgp.Entity) string {
	return fmt.Sprintf("%X %q", entity.PrimaryKey.Fingerprint, userIDs(entity))
}

// signingKey prefers the primary key. Helm signs with that, and users' keyrings may lack a later subkey.
func signingKey(entity *openpgp.Entity, now time.Time) *packet.PrivateKey {
	ids := []uint64{entity.PrimaryKey.KeyId}
	for _, sub := range slices.Backward(entity.Subkeys) {
		ids = append(ids, sub.PublicKey.KeyId)
	}
	for _, id := range ids {
		if key, valid := entity.SigningKeyById(now, id); valid && key.PrivateKey != nil && !key.PrivateKey.Dummy() {
			return key.PrivateKey
		}
	}
	return nil
}

// GenerateKey returns a throw-away key, for a dry run.
func GenerateKey(name string, now time.Time) (*Key, error) {
	entity, err := openpgp.NewEntity(name, "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA, Time: func() time.Time { return now }})
	if err != nil {
		return nil, err
	}
	return &Key{entity, entity.PrivateKey}, nil
}

// PublicKeyring returns what `helm verify --keyring` takes.
func (k *Key) PublicKeyring() ([]byte, error) {
	var keyring bytes.Buffer
	err := k.entity.Serialize(&keyring)
	return keyring.Bytes(), err
}
