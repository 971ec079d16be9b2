// Package attestation is the target for GitHub's artifact attestations, which `gh attestation verify` reads.
//
// The record holds the one signed bundle, so any machine can store it and can tell it from others.
// It is stored after the seal: a run that is interrupted or overtaken before that leaves none.
package attestation

import (
	"context"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/publish/target"
)

// A Target stores a release's provenance in its repository on GitHub.
type Target struct {
	API        *github.Client
	Repository string // owner/name
	// Enabled says that new releases are attested. For a sealed one its record says so.
	Enabled  bool
	Attester func(context.Context) (sign.Signer, error)
}

// Name implements [target.Target].
func (*Target) Name() string { return "attest" }

// Check proves that GitHub would take this workflow's attestation. A sealed release
// needs no check, since storing its bundle is its first public write.
func (t *Target) Check(ctx context.Context, step *reconcile.Step, c target.Candidate) error {
	if !t.Enabled || c.Seal != nil {
		return nil
	}
	described, err := t.API.Repository(ctx, t.Repository)
	if err != nil {
		return err
	}
	if described.Private {
		return fault.Invalid("%s is private, and GitHub attests private repositories with a Sigstore of its own, which Slipway does not sign with\n"+
			"Remove sign.githubAttestations. The images and charts keep their provenance in the registry.", t.Repository)
	}
	if doubt, err := t.API.CheckAttest(ctx, t.Repository); err != nil {
		return err
	} else if doubt != "" {
		step.Warnf("the right to store attestations is not proven: %s\nIf it is missing, the release stops after its seal, before anything is public.", doubt)
	}
	signer, err := t.Attester(ctx)
	if err != nil {
		return err
	}
	return signer.CheckWorkflow(ctx)
}

// Plan has no part in a withdrawal: the attestation says how the release was built, which stays true.
func (t *Target) Plan(in target.Input) target.Plan {
	if in.Withdrawing || in.Seal.Attestation == "" {
		return target.Plan{}
	}
	bundle := []byte(in.Seal.Attestation)
	planner := func(ctx context.Context, _ *reconcile.Step) (reconcile.Plan, error) {
		stored, err := t.API.HasProvenance(ctx, t.Repository, witness(in.Seal.Record), func(other []byte) bool { return sign.SameAttestation(bundle, other) })
		finding := reconcile.Presence("attestation", "provenance of "+in.Seal.Tag, stored)
		return reconcile.Planned(finding, func(ctx context.Context) error { return t.API.Attest(ctx, t.Repository, bundle) }), err
	}
	return target.Plan{Publish: target.One(planner), Summary: target.IfWritten("provenance stored on GitHub")}
}

// witness returns the digest that the attestation is looked up by. One will do, since GitHub stores
// a bundle whole. That of the checksums is shared with the fewest other releases.
func witness(rec *record.Record) string {
	for _, asset := range rec.Assets {
		if asset.Kind == "checksums" {
			return asset.Digest
		}
	}
	return rec.Artifacts()[0].Digest
}
