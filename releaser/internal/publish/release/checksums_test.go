package release_test

import (
	"crypto"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
)

func TestChecksumsCopyAndDownloadsAreSigned(t *testing.T) {
	l := newSmallLab(t, `downloads: [{name: "gull-{{ .Version }}.txt", format: file, files: [{src: VERSION}]}]
assets: {checksumsCopy: "gull_{{ .Version }}_checksums.txt", signDownloads: true}
`)
	l.ship("v1.0.0", "v1.0.1") // the second would be refused if a signature's name counted as gone

	published, _ := l.box.GitHub.Release(repository, "v1.0.1")
	read := func(name string) []byte { return must(l.box.GitHub.ReadAsset(repository, published.ID, name)) }
	equal(t, "the copy", string(read("gull_1.0.1_checksums.txt")), string(read("checksums.txt")))
	trust := sign.Trust{Keys: []crypto.PublicKey{l.key.Public()}}
	for _, name := range []string{"checksums.txt", "gull_1.0.1_checksums.txt", "gull-1.0.1.txt"} {
		_, err := trust.VerifyBlob(read(name), sign.Detached{Signature: read(name + ".sig"), Bundle: read(name + ".sigstore.json")})
		ok(t, err)
	}
	_, err := l.verify("v1.0.1")
	ok(t, err)
}

func TestEveryKindOfAssetIsSigned(t *testing.T) {
	l := newSmallLab(t, keylessSigning+strings.Replace(chartAlone, "charts: {", "charts: {provenance: {}, ", 1)+`assets: {sign: [all], certificates: true}
hooks: {after: [{run: [sh, -c, 'cp VERSION "$SLIPWAY_ASSETS/notes.txt"']}]}
manifests: [{name: values.yaml, file: chart/templates/plain.yaml}]
images: [{name: gull, repositories: [ghcr.io/acme/gull], files: [{src: VERSION}], platforms: [linux/amd64], base: scratch}]
`)
	l.repo.Write(map[string]string{".github/workflows/release.yml": "{}", "chart/templates/plain.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}\n"})
	rec := l.ship("v1.0.0", "v1.0.1") // the second would be refused if a signature's name counted as gone

	published, _ := l.box.GitHub.Release(repository, "v1.0.1")
	read := func(name string) []byte { return must(l.box.GitHub.ReadAsset(repository, published.ID, name)) }
	var kinds []string
	for _, asset := range rec.Assets {
		kinds = append(kinds, asset.Kind)
		bare := must(sign.AuthorOf(read(asset.Name), read(asset.Name+".sig"), read(asset.Name+".pem")))
		bundled := must(sign.AuthorOf(read(asset.Name), read(asset.Name+".sigstore.json"), nil))
		equal(t, "who signed "+asset.Name, []string{bare.Identity, bundled.Identity}, slices.Repeat([]string{workflow + "@refs/tags/vdry-run"}, 2))
	}
	equal(t, "the kinds", slices.Sorted(slices.Values(kinds)), []string{"added", "chart", "checksums", "image-list", "manifest", "sbom"})

	l.configure("notes.txt", "notes.txt\"; cp VERSION \"$SLIPWAY_ASSETS/gull-1.0.2.tgz.prov")
	l.tag("v1.0.2")
	l.refuses("v1.0.2", fault.ExitInvalid, "gull-1.0.2.tgz gets a signature, but the asset name gull-1.0.2.tgz.prov is already that of a file of an after hook")
	l.adjust = func(w *project.Clients) { w.Sigstore.SigningConfig = l.box.Sigstore.SigningConfig(2) }
	l.refuses("v1.0.2", fault.ExitInvalid, "Rekor v2 cannot be searched")
}
