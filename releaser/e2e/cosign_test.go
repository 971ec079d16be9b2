//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/sample"
	"github.com/slipway/slipway/releaser/internal/sandbox"
	"github.com/slipway/slipway/tools/testbed"
)

const (
	workflowIdentity = "https://github.com/acme/tern/.github/workflows/slipway-release.yml@refs/tags/" + sample.Tag

	signedConfig = `project: tern
sign: {%s}
images: [{name: data, repositories: [%[2]s/acme/data], files: [{src: VERSION}], base: scratch, floating: [], platforms: [linux/amd64, linux/arm64]}]
charts: {oci: [%[2]s/acme/charts], packages: [{name: crds, path: charts/tern-crds}]}
gate: {cluster: none}
`
)

// A signing is one way to sign, and what cosign must be told of it.
type signing struct {
	keyless bool
	rekor   int // the log's API version, or 0 for no log
	// referrersAPI uses the sandbox's registry, with immutable tags. The real one has no such API.
	referrersAPI bool
	// bundleFlags and tagFlags are needed for that format, besides the signer and the trusted root.
	bundleFlags, tagFlags []string
}

func TestCosignAcceptsEachFormatAlone(t *testing.T) {
	t.Parallel()
	noLog, stamped := []string{"--insecure-ignore-tlog"}, []string{"--use-signed-timestamps"}
	for name, s := range map[string]signing{
		"key":               {bundleFlags: noLog, tagFlags: noLog},
		"key, Rekor v1":     {rekor: 1, referrersAPI: true},
		"key, Rekor v2":     {rekor: 2, tagFlags: noLog},
		"keyless, Rekor v1": {keyless: true, rekor: 1},
		"keyless, Rekor v2": {keyless: true, rekor: 2, referrersAPI: true, bundleFlags: stamped, tagFlags: slices.Concat(noLog, stamped)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, testbed.StartRegistry(t))
			rec, host := p.releaseSigned(s)
			signer := []string{"--key", p.publicKey}
			if s.keyless {
				signer = []string{"--certificate-oidc-issuer", config.DefaultIssuer, "--certificate-identity", workflowIdentity}
			}
			if s.rekor > 0 {
				signer = append(signer, "--trusted-root", "root.json", "--rekor-url", p.box.Sigstore.URL)
			}
			byBundle, byTag := slices.Concat(signer, s.bundleFlags), slices.Concat(signer, s.tagFlags)
			bundlesAlone := hide(t, host, `\.(sig|att)$`)
			tagsAlone := hide(t, host, `/referrers/|/sha256-\w+$`)

			p.acceptSigned(rec, bundlesAlone, byBundle, "https://sigstore.dev/cosign/sign/v1")
			p.acceptSigned(rec, tagsAlone, byTag, "cosign container image signature")
			p.acceptSignedFiles(rec, s, byBundle)

			p.box.Set(sandbox.Settings{Referrers: s.referrersAPI}) // a stranger cannot add to an immutable tag
			stranger := p.attestAsStranger(rec.Images[0].Locations()[0].ByDigest())
			rec.Charts = nil
			for _, view := range []string{bundlesAlone, tagsAlone} {
				image := view + "/acme/data:" + sample.Tag
				p.run("cosign", "verify-attestation", "--key", stranger, "--insecure-ignore-tlog", "--type", "custom", image)
				p.cosignRefuses("verify-attestation", "--key", stranger, "--insecure-ignore-tlog", "--type", "spdxjson", image)
			}
			p.acceptSigned(rec, host, byBundle, "https://sigstore.dev/cosign/sign/v1")
			p.acceptSigned(rec, tagsAlone, byTag, "cosign container image signature")
			contains(t, p.slipway("release", sample.Tag), "nothing to do")
		})
	}
}

// releaseSigned returns the record, and the host of the registry.
func (p *project) releaseSigned(s signing) (*record.Record, string) {
	host, settings := p.registry.Host, ""
	if s.referrersAPI {
		host = p.box.Registry.Host
		p.box.Set(sandbox.Settings{Referrers: true, ImmutableTags: true})
	}
	if s.rekor > 0 {
		settings = "trustedRoot: root.json, signingConfig: signing.json, transparencyLog: true"
	}
	if s.keyless {
		settings += fmt.Sprintf(", keyless: true, trusted: [{identity: %q}]", workflowIdentity)
		job := sandbox.Workflow{Identity: workflowIdentity, Issuer: config.DefaultIssuer, Repository: "https://github.com/" + repository}
		address, bearer := p.box.Sigstore.Job(job)
		p.env = append(p.env, "ACTIONS_ID_TOKEN_REQUEST_URL="+address, "ACTIONS_ID_TOKEN_REQUEST_TOKEN="+bearer)
	}
	p.repo.Write(map[string]string{
		config.FileName: fmt.Sprintf(signedConfig, settings, host) + fmt.Sprintf("pages: {url: %q}\n", p.site),
		"root.json":     string(p.box.Sigstore.TrustedRoot()),
		"signing.json":  string(p.box.Sigstore.SigningConfig(s.rekor)),
	})
	p.tag(sample.Tag)
	return decode[release.Result](p.t, p.slipway("release", sample.Tag, "--output", "json")).Record, host
}

// hide returns the host of a view of a registry that lacks the paths which match.
func hide(t *testing.T, host, paths string) string {
	hidden, registry := regexp.MustCompile(paths), httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: host})
	view := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hidden.MatchString(r.URL.Path) {
			http.NotFound(w, r)
			return
		}
		registry.ServeHTTP(w, r)
	}))
	t.Cleanup(view.Close)
	return strings.TrimPrefix(view.URL, "http://")
}

// acceptSigned has cosign verify the index, the platforms and the charts at host. Cosign takes any bundle
// for a signature, so each must have one of the type signatureType.
func (p *project) acceptSigned(rec *record.Record, host string, trust []string, signatureType string) {
	p.t.Helper()
	var attested, platforms []string
	for _, at := range rec.Locations() {
		_, path, _ := strings.Cut(at.ByTag(), "/")
		attested = append(attested, host+"/"+path)
	}
	type index struct{ Manifests []struct{ Digest string } }
	for _, manifest := range decode[index](p.t, p.run("crane", "manifest", attested[0])).Manifests {
		platforms = append(platforms, host+"/acme/data@"+manifest.Digest)
	}
	out := p.run("cosign", slices.Concat([]string{"verify"}, trust, attested, platforms)...)
	if got := strings.Count(out, `"type":"`+signatureType+`"`); len(platforms) != 2 || got != len(attested)+len(platforms) {
		p.t.Errorf("%d of %q and %q have a %q:\n%s", got, attested, platforms, signatureType, out)
	}
	for kind, want := range map[string]string{"spdxjson": "SPDX-2.3", "slsaprovenance1": rec.Commit} {
		lines := strings.Fields(p.run("cosign", slices.Concat([]string{"verify-attestation", "--type", kind}, trust, attested)...))
		if len(lines) != len(attested) {
			p.t.Errorf("%q have %d attestations of type %s", attested, len(lines), kind)
		}
		for _, line := range lines {
			contains(p.t, string(decode[struct{ Payload []byte }](p.t, line).Payload), want)
		}
	}
}

func (p *project) acceptSignedFiles(rec *record.Record, s signing, byBundle []string) {
	dir := p.t.TempDir()
	published, _ := p.box.GitHub.Release(repository, rec.Tag)
	for _, asset := range published.Assets {
		must(p.t, os.WriteFile(filepath.Join(dir, asset.Name), []byte(read(p.t, p.box.GitHub.AssetPath(asset))), 0o644))
	}
	checksums, sealed := filepath.Join(dir, "checksums.txt"), filepath.Join(dir, record.FileName)
	for _, file := range []string{checksums, sealed} {
		p.run("cosign", append([]string{"verify-blob", file, "--bundle", file + ".sigstore.json"}, byBundle...)...)
	}
	p.cosignRefuses(append([]string{"verify-blob", checksums, "--bundle", sealed + ".sigstore.json"}, byBundle...)...)
	if s.keyless {
		return
	}
	// With a bare signature cosign asks Rekor v1 for the entry, and takes the log's key only from a file of its own.
	for _, file := range []string{checksums, sealed} {
		args := []string{"verify-blob", file, "--signature", file + ".sig", "--key", p.publicKey, "--rekor-url", p.box.Sigstore.URL}
		cmd := p.command("cosign", append(args, s.tagFlags...)...)
		cmd.Env = slices.Concat(cmd.Env, p.trustedRootAsVariables())
		testbed.Output(p.t, cmd)
	}
}

// attestAsStranger has cosign add an attestation in each format with a new key, and returns the public key's path.
func (p *project) attestAsStranger(image string) string {
	key := filepath.Join(p.t.TempDir(), "stranger")
	p.slipway("keygen", "--prefix", key)
	for _, format := range []string{"--new-bundle-format=true", "--new-bundle-format=false"} {
		p.run("cosign", "attest", format, "--key", key+".key", "--type", "custom", "--predicate", "VERSION", "--yes",
			"--use-signing-config=false", "--tlog-upload=false", "--rekor-url", p.box.Sigstore.URL, image)
	}
	return key + ".pub"
}

func (p *project) cosignRefuses(args ...string) {
	p.t.Helper()
	if out, err := p.command("cosign", args...).CombinedOutput(); err == nil {
		p.t.Errorf("cosign %q succeeds:\n%s", args, out)
	}
}
