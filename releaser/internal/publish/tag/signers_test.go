package tag_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/tag"
)

func signed(t testing.TB, signer git.Signer) *git.TagObject {
	t.Helper()
	raw, err := git.NewTag{Name: "v1.0.0", Commit: git.BlobID(nil), Time: gittest.Time()}.Encode(signer)
	check(t, err)
	object, err := git.ParseTag(raw)
	check(t, err)
	return object
}

func verify(t *testing.T, file string, object *git.TagObject, now time.Time) error {
	t.Helper()
	signers, err := tag.ParseSigners("SIGNERS", []byte(file))
	check(t, err)
	_, err = signers.Verify(object, now)
	return err
}

// publicKey returns an SSH signer's key as its .pub file has it.
func publicKey(s *gittest.Signer) string { return strings.Join(strings.Fields(s.Entry)[2:], " ") }

func TestFilesAsPeopleSaveThem(t *testing.T) {
	a, b, c, d := gittest.PGPSigner(t), gittest.PGPSigner(t), gittest.SSHSigner(t), gittest.SSHSigner(t)
	clean := "These keys sign releases.\n-----\npub ed25519 2015\n" + a.Entry + "\nuid Second\n" + b.Entry + "# SSH\n" + c.Entry + publicKey(d) + " laptop\n"
	for name, file := range map[string]string{
		"clean":         clean,
		"Windows":       "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"no last end":   strings.TrimSpace(clean),
		"indented":      strings.ReplaceAll(clean, "\n", " \n\t"),
		"no empty line": strings.ReplaceAll(clean, "\n\n", "\n"),
		"headers":       strings.ReplaceAll(clean, "BLOCK-----\n\n", "BLOCK-----\nComment: x\n\n"),
		"Latin-1":       "J\xfcrgen\n" + clean,
	} {
		for i, signer := range []*gittest.Signer{a, b, c, d} {
			if err := verify(t, file, signed(t, signer), gittest.Time()); err != nil {
				t.Errorf("%s, signer %d: %v", name, i, err)
			}
		}
	}
}

func TestBadSignersFiles(t *testing.T) {
	pgp, ssh := gittest.PGPSigner(t), gittest.SSHSigner(t)
	key, lines := publicKey(ssh), strings.SplitAfter(pgp.Entry, "\n")
	for file, want := range map[string]string{
		"\n" + strings.Join(lines[:4], "") + pgp.Entry:            "SIGNERS:2: this key block has no end",
		strings.Join(lines[1:], ""):                               "neither a whole",
		strings.Join(lines[:3], "") + strings.Join(lines[4:], ""): "cannot be read",
		ssh.Private:                               "private key",
		pgp.Private:                               "private key",
		"me " + key[:40]:                          "SSH key cannot be read",
		"me no-touch-required " + key:             "unknown option",
		`me valid-before="soon" ` + key:           "is not a time",
		`valid-before="20200101" ` + key:          "not an allowed_signers line",
		"The old key was " + key:                  "not an allowed_signers line",
		strings.Repeat(" ", tag.MaxSignersSize+1): "larger than",
	} {
		_, err := tag.ParseSigners("SIGNERS", []byte(file))
		verdict(t, err, fault.ErrInvalid, want)
	}
}

func TestSSHOptions(t *testing.T) {
	signer := gittest.SSHSigner(t)
	object, later := signed(t, signer), gittest.Time().AddDate(1, 0, 0)
	for terms, want := range map[string]string{
		`"A Name"`:                   "",
		`a,b namespaces="file,git"`:  "",
		`a NAMESPACES="g*"`:          "",
		`a namespaces="file"`:        "namespace git",
		`a namespaces="*,!git"`:      "namespace git",
		`a cert-authority`:           "only as a cert-authority",
		`a valid-after="20250515"`:   "valid only after",
		`a valid-before="20250601Z"`: "expired at 2025-06-01",
		`# a`:                        "no signers",
		`a namespaces="git",valid-after="202505141200",valid-before="20300101000000"`: "",
	} {
		verdict(t, verify(t, terms+" "+publicKey(signer), object, later), fault.ErrRefused, want)
	}
	retired := `a valid-before="20250601" ` + publicKey(signer) + "\n"
	verdict(t, verify(t, retired, object, time.Time{}), nil)
	verdict(t, verify(t, retired+signer.Entry, object, later), nil)
}

func TestAlteredTags(t *testing.T) {
	for _, signer := range []*gittest.Signer{gittest.SSHSigner(t), gittest.PGPSigner(t)} {
		renamed, cut := signed(t, signer), signed(t, signer)
		renamed.Payload = bytes.Replace(renamed.Payload, []byte("v1.0.0"), []byte("v2.0.0"), 1)
		cut.Signature = cut.Signature[:80]
		verdict(t, verify(t, signer.Entry, renamed, gittest.Time()), fault.ErrRefused, "does not verify")
		verdict(t, verify(t, signer.Entry, cut, gittest.Time()), fault.ErrRefused, "does not verify")
	}
}

func TestOpenPGPKeyLife(t *testing.T) {
	const year = 365 * 24 * 60 * 60
	at := func(months int) time.Time { return gittest.Time().AddDate(0, months, 0) }
	config := func(months int, lifetime uint32) *packet.Config {
		return &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA, KeyLifetimeSecs: lifetime, Time: func() time.Time { return at(months) }}
	}
	entity, err := openpgp.NewEntity("Test", "", "test@example.org", config(-1, year))
	check(t, err)
	withoutSubkey := gittest.SignerOf(t, entity).Entry
	check(t, entity.AddSigningSubkey(config(-1, 0)))
	original := gittest.SignerOf(t, entity)
	object := signed(t, original)

	verdict(t, verify(t, original.Entry, object, at(0)), nil)
	verdict(t, verify(t, withoutSubkey, object, at(0)), fault.ErrRefused, "not in SIGNERS")
	verdict(t, verify(t, original.Entry, object, at(12)), fault.ErrRefused, "has expired")
	verdict(t, verify(t, original.Entry, object, time.Time{}), nil)
	_, err = original.Sign(nil, at(12))
	verdict(t, err, fault.ErrInvalid, "has expired")

	identity := entity.PrimaryIdentity()
	identity.SelfSignature.KeyLifetimeSecs, identity.SelfSignature.CreationTime = new(uint32(5*year)), at(10)
	check(t, identity.SelfSignature.SignUserId(identity.UserId.Id, entity.PrimaryKey, entity.PrivateKey, nil))
	renewed := gittest.SignerOf(t, entity).Entry
	verdict(t, verify(t, original.Entry+renewed, object, at(12)), nil)
	verdict(t, verify(t, renewed, object, time.Time{}), nil)

	check(t, entity.RevokeSubkey(&entity.Subkeys[1], packet.KeySuperseded, "", config(11, 0)))
	verdict(t, verify(t, renewed+gittest.SignerOf(t, entity).Entry, object, time.Time{}), fault.ErrRefused, "revoked")
	entity.Subkeys = nil
	check(t, entity.RevokeKey(packet.KeyRetired, "", config(11, 0)))
	verdict(t, verify(t, renewed+gittest.SignerOf(t, entity).Entry, object, time.Time{}), fault.ErrRefused, "revoked")
}

func TestParseKey(t *testing.T) {
	for _, signer := range []*gittest.Signer{gittest.SSHSigner(t), gittest.PGPSigner(t)} {
		key, err := tag.ParseKey("KEY", []byte(strings.ReplaceAll(strings.TrimSpace(signer.Private), "\n", "\r\n")), nil)
		check(t, err)
		verdict(t, verify(t, signer.Entry, signed(t, key), gittest.Time()), nil)
		for _, bad := range []string{"", signer.Entry, signer.Private[:100], strings.ReplaceAll(signer.Private, "\n", " ")} {
			_, err := tag.ParseKey("KEY", []byte(bad), nil)
			verdict(t, err, fault.ErrInvalid, "KEY is not one private")
		}
	}
}

func FuzzSignersAndTags(f *testing.F) {
	for _, signer := range []*gittest.Signer{gittest.SSHSigner(f), gittest.PGPSigner(f)} {
		object := signed(f, signer)
		f.Add([]byte(signer.Entry), append(object.Payload, object.Signature...))
	}
	f.Fuzz(func(t *testing.T, file, raw []byte) {
		signers, err := tag.ParseSigners("SIGNERS", file)
		if err != nil {
			verdict(t, err, fault.ErrInvalid, "SIGNERS")
			return
		}
		object, err := git.ParseTag(raw)
		if err != nil {
			return
		}
		if _, err := signers.Verify(object, gittest.Time()); !errors.Is(err, fault.ErrRefused) && object.Name != "v1.0.0" {
			t.Errorf("a tag that nobody signed gives %v", err)
		}
	})
}
