//go:build e2e

package tag_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/proc"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/tag"
)

func run(t *testing.T, r *gittest.Repo, argv ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := proc.Command(t.Context(), r.Dir, r.Env, argv...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", argv, err, &stderr)
	}
	return string(out)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

// signWithGit makes a tag with the repository's own signing set-up.
func signWithGit(t *testing.T, r *gittest.Repo, name string) *git.TagObject {
	t.Helper()
	object, err := r.Open().SignTag(t.Context(), git.NewTag{Name: name, Commit: r.ID("HEAD"), Message: "# Release\n\nCafé"})
	check(t, err)
	if object.ID != r.ID(name) {
		t.Errorf("tag %s was read as %s", r.ID(name), object.ID)
	}
	return object
}

// gitAccepts signs a tag in this process, and has git verify it.
func gitAccepts(t *testing.T, r *gittest.Repo, key *tag.Key) {
	t.Helper()
	_, err := r.Open().CreateTag(t.Context(), git.NewTag{Name: "ours", Commit: r.ID("HEAD"), Time: time.Now()}, key)
	check(t, err)
	r.Git("verify-tag", "ours")
}

func TestWithSSHKeygen(t *testing.T) {
	for _, kind := range []string{"ed25519", "ecdsa", "rsa"} {
		t.Run(kind, func(t *testing.T) {
			r, file := gittest.New(t), filepath.Join(t.TempDir(), "key")
			r.Commit("One", nil)
			run(t, r, "ssh-keygen", "-q", "-t", kind, "-N", "", "-f", file)
			r.Git("config", "gpg.format", "ssh")
			r.Git("config", "user.signingKey", file)
			verdict(t, verify(t, "me "+read(t, file+".pub"), signWithGit(t, r, "theirs"), time.Now()), nil)

			run(t, r, "ssh-keygen", "-q", "-s", file, "-I", "id", "-n", "me", file+".pub")
			r.Git("config", "user.signingKey", file+"-cert.pub")
			err := verify(t, "me cert-authority "+read(t, file+".pub"), signWithGit(t, r, "certified"), time.Now())
			verdict(t, err, fault.ErrRefused, "cert-authority is not supported")

			run(t, r, "ssh-keygen", "-q", "-p", "-a", "1", "-N", "passphrase", "-f", file)
			_, err = tag.ParseKey("KEY", []byte(read(t, file)), nil)
			verdict(t, err, fault.ErrInvalid, "has a passphrase")
			key, err := tag.ParseKey("KEY", []byte(read(t, file)), []byte("passphrase"))
			check(t, err)
			entry, err := key.SignersEntry("me@example.org")
			check(t, err)
			r.Write(map[string]string{"signers": entry})
			r.Git("config", "gpg.ssh.allowedSignersFile", "signers")
			gitAccepts(t, r, key)
		})
	}
}

func TestWithGPG(t *testing.T) {
	for _, kind := range []string{"ed25519", "rsa2048"} {
		t.Run(kind, func(t *testing.T) {
			r, home := gittest.New(t), t.TempDir()
			r.Commit("One", nil)
			r.Env = append(r.Env, "GNUPGHOME="+home)
			defer run(t, r, "gpgconf", "--kill", "gpg-agent")
			gpg := func(args ...string) string {
				return run(t, r, append([]string{"gpg", "--batch", "--armor", "--pinentry-mode=loopback", "--passphrase="}, args...)...)
			}
			_, err := r.Open().SignTag(t.Context(), git.NewTag{Name: "keyless", Commit: r.ID("HEAD")})
			verdict(t, err, fault.ErrInvalid, "Set up signing in git")

			gpg("--quick-generate-key", gittest.Tagger, kind, "sign", "1y")
			_, listing, _ := strings.Cut(gpg("--list-keys", "--with-colons"), "fpr:::::::::")
			fingerprint := listing[:40]
			byPrimary := signWithGit(t, r, "primary")
			gpg("--quick-add-key", fingerprint, kind, "sign", "1y")
			bySubkey := signWithGit(t, r, "subkey")
			keys := gpg("--list-keys") + gpg("--export")
			verdict(t, verify(t, keys, byPrimary, time.Now()), nil)
			verdict(t, verify(t, keys, bySubkey, time.Now()), nil)
			verdict(t, verify(t, keys, bySubkey, time.Now().AddDate(2, 0, 0)), fault.ErrRefused, "has expired")

			key, err := tag.ParseKey("KEY", []byte(gpg("--export-secret-subkeys")), nil)
			check(t, err)
			gitAccepts(t, r, key)

			revocation := read(t, filepath.Join(home, "openpgp-revocs.d", fingerprint+".rev"))
			r.Write(map[string]string{"revocation": strings.Replace(revocation, ":-----BEGIN", "-----BEGIN", 1)})
			gpg("--import", "revocation")
			verdict(t, verify(t, keys+gpg("--export"), bySubkey, time.Now()), fault.ErrRefused, "revoked")
			_, err = tag.ParseSigners("KEYS", []byte(keys+read(t, filepath.Join(r.Dir, "revocation"))))
			verdict(t, err, fault.ErrInvalid, "import the revocation")
		})
	}
}
