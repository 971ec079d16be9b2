package release

import (
	"context"
	"errors"
	"io/fs"
	"net/http"

	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// Sigstore is what keyless signing and its verification reach.
type Sigstore struct {
	// Token returns the workflow's OIDC token.
	Token     func(context.Context) (string, error)
	Transport http.RoundTripper
	// Root, if set, is the trusted_root.json that stands in for the project's.
	Root []byte
}

// openIdentities readies the verifying of records. Steering the feed reads none, and so does not depend on Sigstore.
func (r *run) openIdentities(ctx context.Context) error {
	settings := r.trusted.Sign
	if len(settings.Identities()) == 0 || r.workflows != nil {
		return nil
	}
	root, err := r.trustedRoot(ctx)
	if err != nil {
		return err
	}
	r.workflows = &sign.Workflows{Root: root, Identities: settings.Identities(), Repository: r.Repository}
	if settings.Keyless != nil {
		r.keyless = &sign.Keyless{Services: *settings.Keyless, Token: r.Sigstore.Token, Transport: r.Sigstore.Transport, Trusted: r.workflows, Now: r.Now}
	}
	return nil
}

// trustedRoot reads the project's own even where another stands in for it, so that a dry run finds its faults.
func (r *run) trustedRoot(ctx context.Context) (root *sign.Root, err error) {
	if r.trusted.Sign.TrustedRoot != "" {
		root, err = r.committedRoot(ctx)
	}
	switch {
	case err != nil:
		return nil, err
	case r.Sigstore.Root != nil:
		return sign.ParseRoot(r.Sigstore.Root)
	case root != nil:
		return root, nil
	}
	return sign.PublicRoot(ctx, r.Sigstore.Transport)
}

func (r *run) committedRoot(ctx context.Context) (*sign.Root, error) {
	const at = "sign.trustedRoot"
	file := r.trusted.Sign.TrustedRoot
	data, err := r.scratch.ReadFile(ctx, r.defaultBranch(), file, sign.MaxRootSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, r.trusted.Errorf(at, "%s has no %s\nCommit and push the trusted root there.", r.refs.DefaultBranch, file)
	}
	if err == nil {
		data, err = textfile.Decode(file, data)
	}
	if err != nil {
		return nil, err
	}
	root, err := sign.ParseRoot(data)
	if err != nil {
		return nil, r.trusted.Errorf(at, "%s: %w\nName a trusted_root.json, such as `cosign trusted-root create` writes.", file, err)
	}
	return root, nil
}

func (r *run) trust() sign.Trust { return sign.Trust{Keys: r.keys, Workflows: r.workflows} }

// signer is asked for only when there is something to sign, so a sealed release ships without an OIDC token.
func (r *run) signer(ctx context.Context) (sign.Signer, error) {
	if r.keyless != nil {
		return r.keyless.Signer(ctx)
	}
	key, err := r.Key(r.trusted.Sign.Key)
	return sign.Signer{Key: key}, err
}

// checkIdentity proves that this workflow can get a certificate, and that the project trusts it.
func (r *run) checkIdentity(ctx context.Context) error {
	r.openingKeys.Wait()
	if r.keyless == nil {
		return nil
	}
	_, err := r.keyless.Signer(ctx)
	return err
}
