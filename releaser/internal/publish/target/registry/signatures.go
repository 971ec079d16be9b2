package registry

import (
	"context"
	"slices"

	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/publish/target"
)

// signsAt reports whether a location is where a digest's signatures are read and written. A repository
// of their own holds one set for all the locations of a digest, which the first of them looks after.
func signsAt(rec *record.Record, at record.Location) bool {
	all := rec.Locations()
	return rec.Signatures.Repository == "" || at == all[slices.IndexFunc(all, func(other record.Location) bool { return other.Digest == at.Digest })]
}

// signatureRepository returns where a candidate's signatures go, if that is not beside its manifests.
func (t *Target) signatureRepository(c target.Candidate) string {
	if c.Seal != nil {
		return c.Seal.Signatures.Repository
	}
	return t.SignatureRepository
}

// signaturePull reads a signature in their own repository as a user would. It returns no planner if they have none.
func (t *Target) signaturePull(in target.Input) []reconcile.Planner {
	repository, all := in.Seal.Signatures.Repository, in.Seal.Locations()
	if repository == "" || len(all) == 0 {
		return nil
	}
	reference := repository + ":" + sign.SignatureTag(all[0].Digest)
	return []reconcile.Planner{func(ctx context.Context, _ *reconcile.Step) (reconcile.Plan, error) {
		visibility, _, err := t.Client.Visibility(ctx, reference)
		if err != nil || visibility != oci.Private { // a missing signature is reported with its manifest
			return reconcile.Plan{}, err
		}
		if expected, err := t.meantToBePrivate(ctx, in, repository); err != nil || expected {
			return reconcile.Plan{}, err
		}
		finding := reconcile.Finding{Surface: "pull", Subject: reference, State: reconcile.Missing, Detail: "needs credentials"}
		return reconcile.Plan{Findings: []reconcile.Finding{finding}, Blocker: errPrivate(repository)}, nil
	}}
}

// signedDetail says what a location that lacks nothing has.
func signedDetail(rec *record.Record) string {
	const all = "signature, SBOM, provenance"
	if rec.Signatures.Repository == "" {
		return all
	}
	return all + " in " + rec.Signatures.Repository
}
