package build

import (
	"errors"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// IsSigned reports whether an asset of that kind gets a signature of its own.
func IsSigned(cfg *config.Config, kind Kind) bool {
	settings := map[Kind]string{
		KindDownload: config.SignDownloads, KindChart: config.SignCharts, KindManifest: config.SignManifests,
		KindSBOM: config.SignSBOMs, KindImageList: config.SignSBOMs, KindAdded: config.SignHookFiles,
	}
	return kind == KindChecksums || cfg.Assets.Signs(settings[kind])
}

// SignatureNames returns the files that the seal adds for an asset.
func SignatureNames(cfg *config.Config, kind Kind, name string) (names []string) {
	if kind == KindChart && cfg.Charts.Provenance != nil {
		names = append(names, name+chart.ProvenanceSuffix)
	}
	switch {
	case !IsSigned(cfg, kind):
		return names
	case cfg.Sign.UsesSHA512():
		return append(names, name+SignatureSuffix)
	case cfg.Sign.Keyless == nil:
		names = append(names, name+SignatureSuffix)
	case cfg.Assets.Certificates:
		names = append(names, name+SignatureSuffix, name+CertificateSuffix)
	}
	return append(names, name+BundleSuffix)
}

// reserve keeps a name for a file that the seal adds.
func (n assetNames) reserve(name, owner string) error {
	if n[strings.ToLower(name)].later {
		return nil
	}
	if err := n.claim(name, owner); err != nil {
		return err
	}
	n[strings.ToLower(name)] = assetName{name: name, owner: owner, later: true}
	return nil
}

// planSignatures names the files of checksums, and reserves the names of the signatures that the seal adds.
func (p *plan) planSignatures() {
	p.checksums, p.sealAssets = []string{ChecksumsName}, []string{RecordName}
	if !p.cfg.Sign.UsesSHA512() {
		p.sealAssets = append(p.sealAssets, RecordName+BundleSuffix)
	}
	if p.cfg.Sign.Keyless == nil {
		p.sealAssets = append(p.sealAssets, RecordName+SignatureSuffix)
	}
	if p.cfg.Sign.GitHubAttestations {
		p.sealAssets = append(p.sealAssets, AttestationName)
		p.add("sign.githubAttestations", p.names.reserve(AttestationName, "the attestation"))
	}
	sign := func(at string, kind Kind, name string) {
		for _, signature := range SignatureNames(p.cfg, kind, name) {
			p.sealAssets = append(p.sealAssets, signature)
			p.add(at, p.names.reserve(signature, "the signature of "+name))
		}
	}
	sign("assets.certificates", KindChecksums, ChecksumsName)
	at := "assets.checksumsCopy"
	if name := p.text(at, p.cfg.Assets.ChecksumsCopy, p.vars); name != "" && p.add(at, p.names.claim(name, "the copy of the checksums")) {
		p.checksums = append(p.checksums, name)
		sign(at, KindChecksums, name)
	}
	if len(p.errs) > 0 { // an asset whose name is at fault would be reported again for each signature
		return
	}
	if at = "assets.sign"; p.cfg.Assets.SignDownloads {
		at = "assets.signDownloads"
	}
	kinds := p.kinds()
	for _, name := range p.names.sorted() {
		if kind, planned := kinds[name]; planned {
			sign(at, kind, name)
		}
	}
	slices.Sort(p.sealAssets)
}

// kinds returns the kind of each download, SBOM and manifest, by name.
func (p *plan) kinds() map[string]Kind {
	kinds := map[string]Kind{}
	for _, d := range p.downloads {
		for _, f := range d.files {
			kinds[f.name] = KindDownload
		}
		if d.sbomName != "" {
			kinds[d.sbomName] = KindSBOM
		}
	}
	for _, img := range p.images {
		kinds[img.sbomName] = KindSBOM
	}
	for _, name := range p.manifests {
		kinds[name] = KindManifest
	}
	return kinds
}

// reserveSignatures does for charts, images.txt and the files of hooks what the plan did for the other assets, and counts them all.
func (r *run) reserveSignatures() error {
	if r.Sealed != nil { // the record says which files a sealed release has
		return nil
	}
	var problems []error
	for _, asset := range r.result.Assets {
		for _, signature := range SignatureNames(r.Config, asset.Kind, asset.Name) {
			if err := r.plan.names.reserve(signature, "the signature of "+asset.Name); err != nil {
				problems = append(problems, fault.Invalid("%s gets a signature, but %w", asset.Name, err))
			}
		}
	}
	if count := len(r.plan.names); count > MaxAssets {
		problems = append(problems, fault.Invalid("with its signatures the release would have %d assets, and GitHub takes %d\n"+
			"Let the hooks add fewer files, or list fewer kinds under assets.sign.", count, MaxAssets))
	}
	return errors.Join(problems...)
}
