// Package registry is the target for images and charts in OCI registries.
//
// Staging pushes each manifest by digest, and signs and attests it. Publishing
// gives it its version tag, which is never moved.
package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A Target pushes to the repositories that a record names.
type Target struct {
	Client *oci.Client
	// Inputs reads the images that a release reuses.
	Inputs *oci.Client
	// Trust returns whose signatures count. Signer is asked for only when there is something to sign.
	Trust  func() (sign.Trust, error)
	Signer func(context.Context) (sign.Signer, error)
	// SignatureRepository, if set, is where new releases are signed. For a sealed one its record says.
	SignatureRepository string
	// Private lists the hosts and repositories that users pull from with credentials.
	Private []string
	// ProjectIsPrivate reports whether the project's own repository is, and so its packages may be.
	ProjectIsPrivate func(context.Context) (bool, error)
	// ServerURL, ConfigFile, Builder and Invocation go into provenance.
	ServerURL, ConfigFile, Builder, Invocation string
	// Branch is set for a snapshot, whose provenance names it in place of a tag.
	Branch string
}

// Name implements [target.Target].
func (*Target) Name() string { return "promote" }

// Check proves the right to push.
func (t *Target) Check(ctx context.Context, _ *reconcile.Step, c target.Candidate) error {
	var checks []func() error
	repositories := slices.Clone(c.Repositories())
	if separate := t.signatureRepository(c); separate != "" && len(repositories) > 0 {
		repositories = append(repositories, separate)
	}
	for _, repository := range slices.Compact(slices.Sorted(slices.Values(repositories))) {
		checks = append(checks, func() error { return t.Client.CheckPush(ctx, repository) })
	}
	return target.CheckAll(checks...)
}

// Plan tags the images, and then the charts that name them.
func (t *Target) Plan(in target.Input) target.Plan {
	if in.Withdrawing {
		return target.Plan{}
	}
	all, images := in.Seal.Locations(), 0
	var reused []record.Location
	for _, image := range in.Seal.Images {
		if image.Reused {
			reused = append(reused, image.Locations()...)
		} else {
			images += len(image.Repositories)
		}
	}
	tags := each(all, t.versionTag)
	signed := each(all, func(at record.Location) reconcile.Planner { return t.signedManifest(in, at) })
	plan := target.Plan{
		Preflight: slices.Concat(tags, each(reused, t.reusedImage)),
		Stage:     [][]reconcile.Planner{signed},
		Publish:   [][]reconcile.Planner{tags[:images], tags[images:], t.pulls(in, record.Location.ByTag)},
		Observe:   slices.Concat(signed, each(reused, t.reusedImage)),
		Summary: func(findings []reconcile.Finding) string {
			return target.IfWritten(reconcile.Count(len(reconcile.Pending(findings)), "version tag"))(findings)
		},
	}
	if in.Staging {
		// A new package on GHCR is private, pullAs may be misspelt, and credentials may
		// be good for writing alone. Learn that before the seal.
		plan.Stage = append(plan.Stage, append(t.pulls(in, record.Location.ByDigest), each(all, t.taggable)...))
	}
	return plan
}

func each(locations []record.Location, plan func(record.Location) reconcile.Planner) []reconcile.Planner {
	planners := make([]reconcile.Planner, len(locations))
	for i, at := range locations {
		planners[i] = plan(at)
	}
	return planners
}

func (t *Target) versionTag(at record.Location) reconcile.Planner {
	return func(ctx context.Context, _ *reconcile.Step) (reconcile.Plan, error) {
		have, _, err := t.Client.Digest(ctx, at.ByTag())
		finding := reconcile.Compare("registry", at.ByTag(), have, at.Digest, reconcile.Different)
		return reconcile.Planned(finding, func(ctx context.Context) error {
			return t.Client.Tag(ctx, at.Repository, at.Digest, at.Tag)
		}), err
	}
}

// reusedImage reads an image that another release published, and that only that one can put back.
func (t *Target) reusedImage(at record.Location) reconcile.Planner {
	return func(ctx context.Context, _ *reconcile.Step) (reconcile.Plan, error) {
		have, _, err := t.Inputs.Digest(ctx, at.ByTag())
		finding := reconcile.Compare("registry", at.ByTag(), have, at.Digest, reconcile.Different)
		if finding.State == reconcile.Missing {
			finding = finding.With(reconcile.Different, "is gone, and the charts name it")
			finding.Fix = "Run the release that published it again."
		}
		return reconcile.Planned(finding, nil), err
	}
}

// taggable reads a manifest as tagging will need it.
func (t *Target) taggable(at record.Location) reconcile.Planner {
	return func(ctx context.Context, _ *reconcile.Step) (reconcile.Plan, error) {
		err := t.Client.PrepareTag(ctx, at.Repository, at.Digest)
		if errors.Is(err, oci.ErrNotFound) {
			err = retry.Transient(err) // a registry may take a moment to show what it has accepted
		}
		return reconcile.Plan{}, err
	}
}

// pulls reads every manifest as a user would, also by the names that nothing is pushed to.
func (t *Target) pulls(in target.Input, reference func(record.Location) string) []reconcile.Planner {
	all := in.Seal.Locations()
	for _, image := range in.Seal.Images {
		if !image.Reused && !slices.Contains(image.Repositories, image.PullAs) {
			all = append(all, record.Location{Repository: image.PullAs, Tag: image.Tag, Digest: image.Digest})
		}
	}
	return append(t.signaturePull(in), each(all, func(at record.Location) reconcile.Planner {
		return func(ctx context.Context, _ *reconcile.Step) (reconcile.Plan, error) {
			return t.planPull(ctx, in, at, reference(at))
		}
	})...)
}

// planPull reports only what is wrong. No write would help, so its plan has a blocker.
func (t *Target) planPull(ctx context.Context, in target.Input, at record.Location, reference string) (reconcile.Plan, error) {
	visibility, digest, err := t.Client.Visibility(ctx, reference)
	if err != nil {
		return reconcile.Plan{}, err
	}
	finding := reconcile.Compare("pull", reference, digest, at.Digest, reconcile.Stale)
	blocker := retry.Transient(fmt.Errorf("pulling %s does not give %s\nCheck that this name, if it is a pullAs, leads to the registry that was pushed to.", reference, at.Digest))
	if visibility == oci.Private {
		expected, err := t.meantToBePrivate(ctx, in, at.Repository)
		if err != nil {
			return reconcile.Plan{}, err
		}
		if !expected {
			finding = finding.With(reconcile.Missing, "needs credentials")
			blocker = errPrivate(at.Repository)
		}
	}
	if finding.State == reconcile.OK {
		return reconcile.Plan{}, nil
	}
	return reconcile.Plan{Findings: []reconcile.Finding{finding}, Blocker: blocker}, nil
}

func errPrivate(repository string) error {
	return fmt.Errorf("%s cannot be pulled without credentials\nMake the package public (a new one on GHCR is private), or list it under privateRegistries.", repository)
}

func (t *Target) meantToBePrivate(ctx context.Context, in target.Input, repository string) (bool, error) {
	covers := func(prefix string) bool {
		return strings.HasPrefix(repository+"/", strings.TrimSuffix(prefix, "/")+"/")
	}
	if slices.ContainsFunc(slices.Concat(t.Private, in.Settings().PrivateRegistries), covers) {
		return true, nil
	}
	return t.ProjectIsPrivate(ctx)
}
