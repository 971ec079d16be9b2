package helmprov_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/helmprov"
)

const passphrase = "a long passphrase"

func made() time.Time { return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newKeyring returns a key that lasts a day, and its binary secret keyring.
func newKeyring(name string) (*openpgp.Entity, string) {
	settings := &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA, Time: made, KeyLifetimeSecs: 24 * 3600, S2KCount: 65536}
	entity := must(openpgp.NewEntity(name, "", "", settings))
	var ring bytes.Buffer
	must(0, entity.EncryptPrivateKeys([]byte(passphrase), settings))
	must(0, entity.SerializePrivateWithoutSigning(&ring, nil))
	return entity, ring.String()
}

func armored(ring string) string {
	var text strings.Builder
	w := must(armor.Encode(&text, openpgp.PrivateKeyType, nil))
	must(w.Write([]byte(ring)))
	must(0, w.Close())
	return text.String() + "\n"
}

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func open(ring, id, password string, now time.Time) (*helmprov.Key, error) {
	return helmprov.Keyring{Name: "KEY", PasswordName: "PASSWORD", Data: []byte(ring), Password: password}.Open(id, now)
}

func gull() chart.Chart {
	return chart.Chart{File: "gull-1.0.0.tgz", SHA256: strings.Repeat("a", 64), Metadata: []byte(`{"name":"gull","description":"a\n...\n-----BEGIN PGP SIGNATURE-----\nb "}`)}
}

func TestEveryFormOfAKeyringSignsAlike(t *testing.T) {
	entity, ring := newKeyring("Gull")
	_, other := newKeyring("Gull Two")
	want := must(must(open(ring, "", passphrase, made())).Sign(gull(), made()))
	for name, c := range map[string]struct{ ring, id, password string }{
		"armored":            {armored(ring), "", passphrase},
		"from Windows":       {"\ufeff" + strings.ReplaceAll(armored(ring), "\n", "\r\n"), "", passphrase + "\r\n"},
		"base64 in lines":    {regexp.MustCompile(`.{76}`).ReplaceAllString(inBase64(ring), "$0\n"), "", passphrase},
		"armored in base64":  {inBase64(armored(ring)), "ul", passphrase},
		"the whole user ID":  {other + ring, "Gull", passphrase},
		"second block by ID": {armored(other) + armored(ring), fmt.Sprintf("0x%016x", entity.PrimaryKey.KeyId), passphrase},
	} {
		key, err := open(c.ring, c.id, c.password, made())
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := must(key.Sign(gull(), made().Add(-time.Hour))); !bytes.Equal(got, want) {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, want)
		}
	}
}

func TestKeysThatCannotSignAreRefused(t *testing.T) {
	entity, ring := newKeyring("Gull")
	_, other := newKeyring("Gull Two")
	var public strings.Builder
	must(0, entity.Serialize(&public))
	for want, c := range map[string]struct {
		ring, id, password string
		age                time.Duration
	}{
		"KEY is not an OpenPGP keyring":  {ring: "no key!"},
		"it is a keybox":                 {ring: "\x00\x00\x00\x20\x01\x01\x00\x02KBXf\x00\x00"},
		"KEY holds no secret key":        {ring: public.String()},
		"holds several secret keys":      {ring: ring + other},
		`"Gu" fits 2`:                    {ring: ring + other, id: "Gu"},
		`"Tern" fits 0`:                  {ring: ring, id: "Tern"},
		"Set PASSWORD to its passphrase": {ring: ring, password: "wrong"},
		"it has expired":                 {ring: ring, password: passphrase, age: 48 * time.Hour},
	} {
		_, err := open(c.ring, c.id, c.password, made().Add(c.age))
		if fault.ExitStatus(err) != fault.ExitInvalid || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAFileIsAboutOneArchiveAndByOneKey(t *testing.T) {
	key, stranger := must(helmprov.GenerateKey("Gull", made())), must(helmprov.GenerateKey("Gull", made()))
	file, changed := must(key.Sign(gull(), made())), gull()
	changed.SHA256 = strings.Repeat("b", 64)
	if !helmprov.Describes(file, gull()) || helmprov.Describes(file, changed) || helmprov.Describes(nil, gull()) {
		t.Errorf("it is taken for another archive's, or not for its own:\n%s", file)
	}
	altered := bytes.Replace(file, []byte(gull().SHA256), []byte(changed.SHA256), 1)
	if !key.Signed(file, made()) || stranger.Signed(file, made()) || key.Signed(altered, made()) {
		t.Errorf("it is taken for another key's, or not for its own:\n%s", file)
	}
}
