package record_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
)

// The samples are seals as releases stored them. They must keep opening whole.
func TestStoredSealOpensWhole(t *testing.T) {
	repo := sample(t, "seal-1")
	keys, err := envelope.ParseKeys([]byte(repo.Git("show", "HEAD:cosign.pub")))
	if err != nil {
		t.Fatal(err)
	}
	opensWhole(t, repo, "v1.1.0", sign.Trust{Keys: keys}, 3)
}

func TestStoredSealWithSettingsOpensWhole(t *testing.T) {
	repo := sample(t, "seal-2")
	keys, err := envelope.ParseKeys([]byte(repo.Git("show", "HEAD:cosign.pub")))
	if err != nil {
		t.Fatal(err)
	}
	opensWhole(t, repo, "v1.0.0", sign.Trust{Keys: keys}, 3)
}

func TestStoredSealWithBundlesOpensWhole(t *testing.T) {
	repo := sample(t, "seal-3")
	keys, err := envelope.ParseKeys([]byte(repo.Git("show", "HEAD:cosign.pub")))
	if err != nil {
		t.Fatal(err)
	}
	opensWhole(t, repo, "v1.0.0", sign.Trust{Keys: keys}, 5)
}

func TestStoredSealWithChangesOpensWhole(t *testing.T) {
	repo := sample(t, "seal-4")
	keys, err := envelope.ParseKeys([]byte(repo.Git("show", "HEAD:cosign.pub")))
	if err != nil {
		t.Fatal(err)
	}
	opensWhole(t, repo, "v1.0.1", sign.Trust{Keys: keys}, 5)
}

func TestStoredSealWithProvenanceAndAnAttestationOpensWhole(t *testing.T) {
	repo := sample(t, "seal-provenance-1")
	keys, err := envelope.ParseKeys([]byte(repo.Git("show", "HEAD:cosign.pub")))
	if err != nil {
		t.Fatal(err)
	}
	opensWhole(t, repo, "v1.0.0", sign.Trust{Keys: keys}, 7)
}

func TestStoredClaimsStillRefuse(t *testing.T) {
	repo := sample(t, "claims-1")
	repo.Git("update-ref", record.ClaimsRef, "HEAD")
	claims, err := record.Store{Scratch: gittest.NewScratch(t, nil), Remote: repo.Remote()}.Claims(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	const archive = "gull-1.0.0.tgz"
	for digest, refused := range map[string]bool{claims.Names[archive].Digest: false, "sha256:other": true} {
		err := claims.Check(&record.Record{Tag: "v1.0.1", Charts: []record.Chart{{Asset: archive, Digest: digest}}})
		if errors.Is(err, fault.ErrRefused) != refused {
			t.Errorf("with %s: %v", digest, err)
		}
	}
}

func TestStoredKeylessSealOpensWhole(t *testing.T) {
	repo := sample(t, "seal-keyless-1")
	root, err := sign.ParseRoot([]byte(repo.Git("show", "HEAD:trusted_root.json")))
	if err != nil {
		t.Fatal(err)
	}
	workflow := config.Trusted{Identity: "https://github.com/acme/gull/*", Issuer: config.DefaultIssuer}
	opensWhole(t, repo, "v0.1.0", sign.Trust{Workflows: &sign.Workflows{Root: root, Identities: []config.Trusted{workflow}, Repository: "acme/gull"}}, 3)
}

func sample(t *testing.T, name string) *gittest.Repo {
	repo := gittest.New(t)
	if err := os.CopyFS(repo.Dir, os.DirFS("../../../../testdata/formats/"+name)); err != nil {
		t.Fatal(err)
	}
	repo.Commit("Seal", nil)
	return repo
}

func opensWhole(t *testing.T, repo *gittest.Repo, tag string, trust sign.Trust, files int) {
	repo.Git("update-ref", record.RefPrefix+tag, "HEAD")
	seal, err := record.Store{Scratch: gittest.NewScratch(t, nil), Remote: repo.Remote(), Repository: "acme/gull", Trust: trust}.Load(t.Context(), tag)
	if err != nil {
		t.Fatal(err)
	}
	stored, storedErr := envelope.Parse(record.PayloadType, seal.Envelope)
	read, readErr := json.Marshal(seal.Record)
	if err := errors.Join(storedErr, readErr); err != nil || !bytes.Equal(read, stored.Payload) || seal.Draft == 0 || len(seal.Files()) != files {
		t.Errorf("the seal of draft %d opens as %s, %v", seal.Draft, read, err)
	}
}
