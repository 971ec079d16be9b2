package project

import (
	"context"

	"github.com/slipway/slipway/releaser/internal/publish/sign"
)

const (
	gitHubCom    = "https://github.com"
	publicFulcio = "https://fulcio.sigstore.dev"
)

// Attester returns who signs GitHub's attestations. That is the workflow, also where a key signs the rest.
func (p *Project) Attester(ctx context.Context) (sign.Signer, error) {
	if err := p.checkAttestingFulcio(ctx); err != nil {
		return sign.Signer{}, err
	}
	if p.Trusted.Sign.Keyless != nil {
		return p.Signer(ctx)
	}
	services, err := p.attesting()
	if err != nil {
		return sign.Signer{}, err
	}
	return services.keyless.Signer(ctx)
}

// openAttesting is for a project that signs with a key. The workflow's identity is trusted for nothing else.
func (p *Project) openAttesting(ctx context.Context) (sigstore, error) {
	narrowed := &Project{Clients: p.Clients, Source: p.Source, Scratch: p.Scratch, Refs: p.Refs, Trusted: p.Trusted.ForAttestations()}
	narrowed.root = func() (*sign.Root, error) { return narrowed.openRoot(ctx) }
	return narrowed.openSigstore(ctx)
}

// checkAttestingFulcio refuses a Sigstore of the project's own, whose certificates neither github.com nor users' gh know.
func (p *Project) checkAttestingFulcio(ctx context.Context) error {
	settings, fulcio := p.Trusted.Sign, ""
	if settings.Keyless != nil {
		fulcio = settings.Keyless.Fulcio
	}
	if settings.SigningConfig != "" {
		services, err := p.committedServices(ctx, settings.SigningConfig)
		if err != nil {
			return err
		}
		fulcio = services.Fulcio
	}
	if p.ServerURL != gitHubCom || fulcio == "" || fulcio == publicFulcio {
		return nil
	}
	return p.Trusted.Errorf("sign.githubAttestations", "GitHub and gh do not know the certificates of %s\nSign with the public Sigstore, or remove this.", fulcio)
}
