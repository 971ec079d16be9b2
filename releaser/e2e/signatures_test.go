//go:build e2e

package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/tools/testbed"
)

// trustedRootAsVariables is for a bare signature, with which cosign takes no trusted_root.json.
func (p *project) trustedRootAsVariables() []string {
	type der struct{ RawBytes []byte }
	root := decode[struct {
		Tlogs, Ctlogs          []struct{ PublicKey der }
		CertificateAuthorities []struct{ CertChain struct{ Certificates []der } }
	}](p.t, string(p.box.Sigstore.TrustedRoot()))
	dir := p.t.TempDir()
	variable := func(name, kind string, blocks ...der) string {
		var text []byte
		for _, block := range blocks {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: block.RawBytes})...)
		}
		must(p.t, os.WriteFile(filepath.Join(dir, name), text, 0o644))
		return name + "=" + filepath.Join(dir, name)
	}
	return []string{
		variable("SIGSTORE_REKOR_PUBLIC_KEY", "PUBLIC KEY", root.Tlogs[0].PublicKey),
		variable("SIGSTORE_CT_LOG_PUBLIC_KEY_FILE", "PUBLIC KEY", root.Ctlogs[0].PublicKey),
		variable("SIGSTORE_ROOT_FILE", "CERTIFICATE", root.CertificateAuthorities[0].CertChain.Certificates...),
	}
}

// useChartKey has gpg make a key whose primary is kept offline, puts it in the secrets, and returns the path of its public keyring.
func (p *project) useChartKey() string {
	const passphrase = "the charts' passphrase"
	home := p.t.TempDir()
	gpg := func(args ...string) string {
		return p.run("gpg", append([]string{"--homedir", home, "--batch", "--pinentry-mode=loopback", "--passphrase", passphrase}, args...)...)
	}
	must(p.t, os.WriteFile(filepath.Join(home, "gpg-agent.conf"), []byte("s2k-count 65536\n"), 0o600))
	defer p.run("gpgconf", "--homedir", home, "--kill", "gpg-agent")
	gpg("--quick-generate-key", "Tern <charts@example.org>", "ed25519", "sign", "1y")
	_, after, _ := strings.Cut(gpg("--with-colons", "--list-keys"), "fpr:::::::::")
	gpg("--quick-add-key", after[:40], "rsa2048", "sign", "1y")
	keyring := filepath.Join(home, "pubring.gpg")
	p.env = append(p.env, config.ChartKeyPasswordVariable+"="+passphrase,
		config.ChartKeyVariable+"="+base64.StdEncoding.EncodeToString([]byte(gpg("--export-secret-subkeys"))))
	must(p.t, os.WriteFile(keyring, []byte(gpg("--export")), 0o644))
	return keyring
}

// acceptProvenance has helm verify each chart from the registry, from the index and as a download in the work tree.
func (p *project) acceptProvenance(rec *record.Record, keyring string) {
	for _, chart := range rec.Charts {
		for _, from := range [][]string{{"oci://" + chart.OCI[0].Repository, "--plain-http"}, {chart.Name, "--repo", p.site + "/charts"}} {
			cmd := p.command("helm", append([]string{"pull", "--verify", "--keyring", keyring, "--destination", p.t.TempDir()}, from...)...)
			cmd.Env = append(slices.Clone(cmd.Env), "HELM_CACHE_HOME="+p.t.TempDir()) // or the second would use the first's file
			contains(p.t, testbed.Output(p.t, cmd), "Signed by: Tern", "Chart Hash Verified: "+chart.Digest)
		}
		contains(p.t, p.run("helm", "verify", "--keyring", keyring, chart.Asset), "Chart Hash Verified: "+chart.Digest)

		var asCluster source.Client
		_, err := asCluster.Chart(p.t.Context(), p.site+"/feed.json", feed.Package{Digest: chart.Digest, Locations: []string{"oci://" + chart.OCI[0].ByDigest()}})
		must(p.t, err)
	}
}

// acceptAttestation has gh verify, offline, each download in the work tree and each manifest with the bundle that GitHub stores.
func (p *project) acceptAttestation(rec *record.Record) {
	home := p.t.TempDir()
	var root bytes.Buffer
	must(p.t, json.Compact(&root, p.box.Sigstore.TrustedRoot()))
	p.repo.Write(map[string]string{"root.jsonl": root.String() + "\n", "stored.json": string(p.box.GitHub.Attestations(repository, rec.Images[0].Digest)[0])})
	gh := func(subject, bundle, repo string) (string, error) {
		cmd := p.command("gh", "attestation", "verify", subject, "--repo", repo, "--bundle", bundle, "--custom-trusted-root", "root.jsonl",
			"--source-ref", "refs/tags/"+rec.Tag, "--signer-workflow", repository+"/.github/workflows/slipway-release.yml", "--deny-self-hosted-runners", "--format", "json")
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "GH_NO_UPDATE_NOTIFIER=1", "GH_NO_EXTENSION_UPDATE_NOTIFIER=1", "GH_TELEMETRY=false", "DO_NOT_TRACK=1"}
		cmd.Env = append(cmd.Env, "HTTPS_PROXY="+p.box.GitHub.URL) // which leads nowhere
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	accept := func(subject, bundle string) {
		out, err := gh(subject, bundle, repository)
		if err != nil {
			p.t.Errorf("gh refuses %s: %v\n%s", subject, err, out)
		}
		contains(p.t, out, rec.Commit)
	}
	for _, asset := range rec.Assets {
		accept(asset.Name, build.AttestationName)
	}
	for _, at := range rec.Locations() {
		accept("oci://"+at.ByTag(), "stored.json")
	}
	for subject, repo := range map[string]string{"VERSION": repository, build.ChecksumsName: "acme/other"} {
		if out, err := gh(subject, "stored.json", repo); err == nil {
			p.t.Errorf("gh accepts %s as built in %s:\n%s", subject, repo, out)
		}
	}
}
