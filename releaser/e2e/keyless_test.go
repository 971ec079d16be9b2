//go:build e2e

package e2e

import (
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/sample"
	"github.com/slipway/slipway/releaser/internal/sandbox"
	"github.com/slipway/slipway/tools/testbed"
)

const keylessConfig = `project: tern
sign:
  keyless: {fulcio: %[1]q, rekor: %[1]q}
  trustedRoot: root.json
  githubAttestations: true
  repository: %[2]s/acme/signatures
  trusted: [{identity: "https://github.com/acme/tern/.github/workflows/slipway-release.yml@refs/tags/*"}]
images: [{name: data, repositories: [%[2]s/acme/data], files: [{src: VERSION}], platforms: [linux/amd64]}]
assets: {sign: [all], certificates: true}
hooks: {before: [{run: [sh, -c, 'test -z "$SLIPWAY_CHART_KEY$SLIPWAY_CHART_KEY_PASSWORD"']}]}
charts: {provenance: {key: charts@example.org}, index: {}, oci: [%[2]s/acme/charts], packages: [{name: crds, path: charts/tern-crds}]}
gate: {cluster: none}
announce: {email: {smtp: %[3]q, from: releases@example.org, to: [all@example.org]}}
`

// Cosign is told to skip nothing: it checks the chain, the certificate's timestamp and the log's entry.
func TestCosignAcceptsAKeylessRelease(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.StartRegistry(t))
	const identity = "https://github.com/acme/tern/.github/workflows/slipway-release.yml@refs/tags/" + sample.Tag
	address, bearer := p.box.Sigstore.Job(sandbox.Workflow{Identity: identity, Issuer: config.DefaultIssuer, Repository: "https://github.com/" + repository})
	p.repo.Write(map[string]string{
		config.FileName: fmt.Sprintf(keylessConfig, p.box.Sigstore.URL, p.registry.Host, p.box.Inbox.SMTP),
		"root.json":     string(p.box.Sigstore.TrustedRoot()),
		"mail.pem":      string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.box.Inbox.Certificate.Raw})),
	})
	p.env = append(p.env, "ACTIONS_ID_TOKEN_REQUEST_URL="+address, "ACTIONS_ID_TOKEN_REQUEST_TOKEN="+bearer,
		"SSL_CERT_FILE="+filepath.Join(p.repo.Dir, "mail.pem"), "SLIPWAY_SMTP_USERNAME="+sandbox.MailUser, "SLIPWAY_SMTP_PASSWORD="+p.box.Token)
	keyring := p.useChartKey()
	p.tag(sample.Tag)
	p.slipway("release", sample.Tag, "--dry-run")
	p.run("helm", "verify", "--keyring", "dist/pubring.gpg", "dist/pages/charts/tern-crds-1.0.0.tgz")
	rec := decode[release.Result](t, p.slipway("release", sample.Tag, "--output", "json")).Record
	if mails := p.box.Inbox.Mails(); len(mails) != 1 || !mails[0].TLS || mails[0].User != sandbox.MailUser {
		t.Errorf("the mail server got %+v", mails)
	}

	as := func(who string, args ...string) []string {
		return slices.Concat(args, []string{"--trusted-root", "root.json", "--certificate-oidc-issuer", config.DefaultIssuer, "--certificate-identity", who})
	}
	signatures := p.registry.Host + "/acme/signatures"
	p.cosignRefuses(as(identity, "verify", rec.Locations()[0].ByTag())...)
	for _, at := range rec.Locations() { // this cosign looks for bundles only in the repository of the name that it is given
		contains(t, p.run("cosign", as(identity, "verify", signatures+"@"+at.Digest)...), "https://sigstore.dev/cosign/sign/v1")
	}
	p.env = append(p.env, "COSIGN_REPOSITORY="+signatures)
	for _, at := range rec.Locations() {
		contains(t, p.run("cosign", as(identity, "verify", at.ByTag())...), at.Digest)
		for kind, want := range map[string]string{"spdxjson": "SPDX-2.3", "slsaprovenance1": rec.Commit} {
			said := decode[struct{ Payload []byte }](t, p.run("cosign", as(identity, "verify-attestation", "--type", kind, at.ByTag())...))
			contains(t, string(said.Payload), want)
		}
	}
	if out, err := p.command("cosign", as(identity+"-other", "verify", rec.Locations()[0].ByTag())...).CombinedOutput(); err == nil {
		t.Errorf("cosign accepts another identity:\n%s", out)
	}

	published, _ := p.box.GitHub.Release(repository, sample.Tag)
	for _, asset := range published.Assets {
		must(t, os.WriteFile(filepath.Join(p.repo.Dir, asset.Name), []byte(read(t, p.box.GitHub.AssetPath(asset))), 0o644))
	}
	p.run("cosign", as(identity, "verify-blob", "--bundle", "release.json.sigstore.json", "release.json")...)
	for _, asset := range rec.Assets {
		file := asset.Name
		p.run("cosign", as(identity, "verify-blob", "--bundle", file+".sigstore.json", file)...)
		bare := p.command("cosign", "verify-blob", "--signature", file+".sig", "--certificate", file+".pem", "--rekor-url", p.box.Sigstore.URL,
			"--certificate-oidc-issuer", config.DefaultIssuer, "--certificate-identity", identity, file)
		bare.Env = slices.Concat(bare.Env, p.trustedRootAsVariables())
		testbed.Output(t, bare)
	}
	p.acceptProvenance(rec, keyring)
	p.acceptAttestation(rec)
	p.fails(1, "cosign", as(identity, "verify-blob", "--bundle", "release.json.sigstore.json", "checksums.txt")...)
}
