package prepare

import (
	"context"
	"os"
	"path/filepath"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/dist"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
)

// checkSigner proves that the key opens, or that the workflow can get a certificate that the project trusts.
func (c *Candidate) checkSigner(ctx context.Context) error {
	signer, err := c.Project.Signer(ctx)
	if err == nil && c.writesCertificates() && !signer.LogIsSearchable() {
		return c.cfg.Errorf("assets.certificates", "cosign verifies a .sig and a .pem by searching the log, and Rekor v2 cannot be searched\n"+
			"Remove this, and have users verify with the .sigstore.json.")
	}
	return err
}

func (c *Candidate) writesCertificates() bool {
	return c.cfg.Assets.Certificates && c.cfg.Sign.Keyless != nil
}

// signAssets puts into rec the signatures of the assets that have their own. A retry goes on where it stopped.
func (c *Candidate) signAssets(ctx context.Context, signer sign.Signer, rec *record.Record) error {
	for i := range rec.Assets {
		asset := &rec.Assets[i]
		if asset.Signature+asset.Bundle != "" || !build.IsSigned(c.cfg, build.Kind(asset.Kind)) {
			continue
		}
		file := filepath.Join(c.Request.Dist, dist.Assets, asset.Name)
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if record.Digest(data) != asset.Digest {
			return fault.Refused("%s has changed since it was built\nLet the gate's commands work on a copy.", file)
		}
		detached, err := signer.Blob(ctx, data)
		if err != nil {
			return err
		}
		if c.writesCertificates() {
			signature, certificate, err := detached.SignatureAndCertificate()
			if err != nil {
				return err
			}
			detached.Signature, asset.Certificate = signature, string(certificate)
		}
		asset.Signature, asset.Bundle = string(detached.Signature), string(detached.Bundle)
	}
	return nil
}

// attest puts into rec the provenance that GitHub will store.
func (c *Candidate) attest(ctx context.Context, rec *record.Record) error {
	artifacts := rec.Artifacts()
	if !c.cfg.Sign.GitHubAttestations || rec.Attestation != "" || len(artifacts) == 0 {
		return nil
	}
	signer, err := c.Project.Attester(ctx)
	if err != nil {
		return err
	}
	bundle, err := signer.AttestWorkflow(ctx, artifacts, rec.Tag, rec.Commit)
	rec.Attestation = string(bundle)
	return err
}

// signedIn returns the repository that holds the signatures of an image which an earlier release published.
// For one that the feed does not describe, today's setting is the best guess.
func (c *Candidate) signedIn(digest string) string {
	if c.published != nil {
		for _, release := range c.published.Releases {
			for _, image := range release.Images {
				if image.Digest == digest {
					return image.SignatureRepository
				}
			}
		}
	}
	return c.cfg.Sign.Repository
}
