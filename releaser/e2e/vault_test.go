//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/sample"
	"github.com/slipway/slipway/tools/testbed"
)

const (
	mayRead = `path "transit/keys/*" { capabilities = ["read"] }` + "\n"
	maySign = `path "transit/sign/release/sha2-256" { capabilities = ["update"] }` + "\n"
)

func TestRotationFromAFileKeyToVault(t *testing.T) {
	t.Parallel()
	vault, p := testbed.StartVault(t), newProject(t, testbed.StartRegistry(t))
	vault.Run(t, "", "write", "transit/keys/release", "type=ecdsa-p256")
	vault.Run(t, "", "write", "transit/keys/wide", "type=ecdsa-p384")
	signWith := func(key string, feedKeys ...string) {
		text := fmt.Sprintf(signedConfig, fmt.Sprintf("key: %q, trusted: [{key: old.pub}]", key), p.registry.Host) +
			fmt.Sprintf("pages: {url: %q}\nfeed: {keys: [%s]}\n", p.site, strings.Join(feedKeys, ", "))
		p.repo.Commit("Sign with "+key, map[string]string{config.FileName: text, "old.pub": read(t, p.publicKey)})
		p.repo.Push(p.origin)
	}
	oldReaderSees := func() string { return p.slipway("feed", "show", "--feed", p.site+"/feed.json", "--key", p.publicKey) }
	signWith("env://COSIGN_PRIVATE_KEY")
	p.tag(sample.Tag)
	p.slipway("release", sample.Tag)

	const next = "v1.0.1"
	p.env = append(p.env, "VAULT_ADDR="+vault.Address, "VAULT_TOKEN="+vault.Token(t, mayRead))
	signWith("hashivault://wide")
	p.tag(next)
	p.box.ClearJournal()
	contains(t, p.fails(2, "slipway", "release", next), "hashivault://wide is an ECDSA key on P-384")
	signWith("hashivault://release", "hashivault://release", "env://COSIGN_PRIVATE_KEY")
	contains(t, p.fails(2, "slipway", "release", next), "signing with hashivault://release", "permission denied")
	if writes := p.box.Writes(); len(writes) > 0 {
		t.Errorf("the refused runs wrote %q", writes)
	}

	p.env = append(p.env, "VAULT_TOKEN="+vault.Token(t, mayRead+maySign+`path "transit/verify/*" { capabilities = ["update"] }`))
	rec := decode[release.Result](t, p.slipway("release", next, "--breaking", "--output", "json")).Record
	contains(t, oldReaderSees(), next)
	byVault := []string{"--key", "hashivault://release", "--insecure-ignore-tlog"}
	for _, at := range rec.Locations() {
		contains(t, p.run("cosign", append([]string{"verify", at.ByTag()}, byVault...)...), at.Digest)
		p.run("cosign", append([]string{"verify-attestation", "--type", "slsaprovenance1", at.ByTag()}, byVault...)...)
	}
	p.cosignRefuses(append([]string{"verify", p.registry.Host + "/acme/data:" + sample.Tag}, byVault...)...)
	exported := filepath.Join(t.TempDir(), "cosign.pub")
	must(t, os.WriteFile(exported, []byte(p.run("cosign", "public-key", "--key", "hashivault://release")), 0o644))
	stranger := *p
	stranger.env = append(p.env[:len(p.env):len(p.env)], "VAULT_ADDR=", "VAULT_TOKEN=", "COSIGN_PRIVATE_KEY=")
	stranger.slipway("verify", next, "--key", exported)

	// Vault rotates the key. The feed stays as it is until the old version hands it over.
	p.env = append(p.env, "COSIGN_PRIVATE_KEY=", "VAULT_TOKEN="+vault.Token(t, mayRead+maySign))
	signWith("hashivault://release")
	vault.Run(t, "", "write", "-f", "transit/keys/release/rotate")
	contains(t, p.fails(2, "slipway", "feed", "renew"), "a service has rotated the key")
	signWith("hashivault://release", "hashivault://release", "hashivault://release/versions/7")
	contains(t, p.fails(2, "slipway", "feed", "renew"), "there is no version 7")
	signWith("hashivault://release", "hashivault://release", "hashivault://release/versions/1")
	p.slipway("feed", "renew")
	signWith("hashivault://release/versions/2")
	p.slipway("feed", "rollout", next, "25")
	contains(t, oldReaderSees(), "25%")
}

func TestCosignAcceptsRSAWithSHA512(t *testing.T) {
	t.Parallel()
	vault, p := testbed.StartVault(t), newProject(t, testbed.StartRegistry(t))
	vault.Run(t, "", "write", "transit/keys/release", "type=rsa-2048")
	p.env = append(p.env, "VAULT_ADDR="+vault.Address, "VAULT_TOKEN="+vault.Token(t, mayRead+maySign+strings.Replace(maySign, "256", "512", 1)))
	p.repo.Write(map[string]string{config.FileName: fmt.Sprintf(signedConfig, `key: "hashivault://release", digestAlgorithm: sha512`, p.registry.Host) +
		fmt.Sprintf("pages: {url: %q}\n", p.site)})
	p.tag(sample.Tag)
	rec := decode[release.Result](t, p.slipway("release", sample.Tag, "--output", "json")).Record
	must(t, os.WriteFile(p.publicKey, []byte(p.run("cosign", "public-key", "--key", "hashivault://release")), 0o644))

	with := func(hash string, args ...string) []string {
		return append(args, "--key", p.publicKey, "--insecure-ignore-tlog", "--signature-digest-algorithm", hash)
	}
	for _, at := range rec.Locations() {
		contains(t, p.run("cosign", with("sha512", "verify", at.ByTag())...), at.Digest)
		p.run("cosign", with("sha512", "verify-attestation", "--type", "slsaprovenance1", at.ByTag())...)
		p.cosignRefuses(with("sha256", "verify", at.ByTag())...)
	}
	p.run("cosign", with("sha512", "verify-blob", "dist/assets/checksums.txt", "--signature", "dist/assets/checksums.txt.sig")...)
	if bundles, _ := filepath.Glob(filepath.Join(p.repo.Dir, "dist/assets/*.sigstore.json")); len(bundles) > 0 {
		t.Errorf("no verifier reads %q", bundles)
	}
	p.slipway("verify", sample.Tag, "--key", p.publicKey)
	contains(t, p.slipway("release", sample.Tag), "nothing to do")

	// The next release promises the same files and the same signer, or the check would refuse it.
	p.tag("v1.0.1")
	p.slipway("release", "v1.0.1", "--until", "seal")
}
