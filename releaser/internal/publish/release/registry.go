package release

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// stagedManifests looks at each image and chart by digest, with its signature and attestations.
func (s *shipment) stagedManifests(t *flow.Task) []flow.Look {
	var looks []flow.Look
	for _, at := range s.Locations() {
		looks = append(looks, func(ctx context.Context) (flow.Plan, error) { return s.planManifest(ctx, t, at) })
	}
	return looks
}

func (s *shipment) planManifest(ctx context.Context, t *flow.Task, at record.Location) (flow.Plan, error) {
	trust := s.trust()
	if s.staging { // a retired key's signature would not do for a new release
		signer, err := s.signer(ctx)
		if err != nil {
			return flow.Plan{}, err
		}
		trust = signer.Accepts()
	}
	var complete bool
	var attached *sign.Attached
	var reads errgroup.Group
	reads.Go(func() (err error) { complete, err = s.Registry.Complete(ctx, at.ByDigest()); return err })
	reads.Go(func() (err error) {
		attached, err = sign.Inspect(ctx, s.Registry, at.Repository, at.Digest, trust)
		return err
	})
	if err := reads.Wait(); err != nil {
		return flow.Plan{}, err
	}
	attested := slices.Contains(attached.Attested, sign.PredicateSBOM) && slices.Contains(attached.Attested, sign.PredicateProvenance)
	var lacks []string
	var writes []func(context.Context) error
	if !complete {
		lacks, writes = append(lacks, "content"), append(writes, func(ctx context.Context) error { return s.push(ctx, t, at) })
	}
	if !attached.Signed {
		lacks, writes = append(lacks, "signature"), append(writes, func(ctx context.Context) error { return s.signManifest(ctx, attached) })
	}
	if !attested {
		lacks, writes = append(lacks, "attestations"), append(writes, func(ctx context.Context) error { return s.attest(ctx, t, at, attached) })
	}
	finding := flow.Finding{Surface: "signed", Subject: at.Repository, State: flow.OK, Detail: "signature, SBOM, provenance"}
	if len(lacks) > 0 {
		finding.State, finding.Detail = flow.Missing, at.Digest+" lacks its "+strings.Join(lacks, ", ")
	}
	return flow.Planned(finding, func(ctx context.Context) error {
		// Their order does not matter, since no version name leads here until all are done.
		var group errgroup.Group
		for _, write := range writes {
			group.Go(func() error { return write(ctx) })
		}
		return group.Wait()
	}), nil
}

func (s *shipment) builtManifest(ctx context.Context, t *flow.Task, at record.Location) (push, error) {
	built, err := s.artifacts(ctx, t)
	if err != nil {
		return push{}, err
	}
	p, found := built.pushes[at.Digest]
	if !found {
		return push{}, s.notReproduced("part of " + at.ByDigest())
	}
	return p, nil
}

func (s *shipment) push(ctx context.Context, t *flow.Task, at record.Location) error {
	p, err := s.builtManifest(ctx, t, at)
	if err != nil {
		return err
	}
	t.Log("pushing " + at.Repository)
	return s.Registry.Push(ctx, at.Repository, p.artifact)
}

func (s *shipment) signManifest(ctx context.Context, attached *sign.Attached) error {
	signer, err := s.signer(ctx)
	if err != nil {
		return err
	}
	return attached.Sign(ctx, signer)
}

func (s *shipment) attest(ctx context.Context, t *flow.Task, at record.Location, attached *sign.Attached) error {
	p, err := s.builtManifest(ctx, t, at)
	if err != nil {
		return err
	}
	tools := map[string]string{"slipway": s.Tools.Slipway}
	if s.Tools.Go != "" {
		tools["go"] = s.Tools.Go
	}
	provenance, provenanceErr := sign.Provenance{SourceURL: s.sourceURL(), Tag: s.Record.Tag, Commit: s.Commit, ConfigFile: s.ConfigFile,
		Builder: s.Builder, Invocation: s.Invocation, Tools: tools, Base: p.base}.Predicate()
	sbom, sbomErr := os.ReadFile(p.sbom)
	signer, signerErr := s.signer(ctx)
	if err := errors.Join(provenanceErr, sbomErr, signerErr); err != nil {
		return err
	}
	return attached.Attest(ctx, signer, map[string]json.RawMessage{sign.PredicateSBOM: sbom, sign.PredicateProvenance: provenance})
}

// taggable reads each manifest as promote will need it.
func (s *shipment) taggable() []flow.Look {
	var looks []flow.Look
	for _, at := range s.Locations() {
		looks = append(looks, func(ctx context.Context) (flow.Plan, error) {
			err := s.Registry.PrepareTag(ctx, at.Repository, at.Digest)
			if errors.Is(err, oci.ErrNotFound) {
				err = retry.Transient(err) // a registry may take a moment to show what it has accepted
			}
			return flow.Plan{}, err
		})
	}
	return looks
}

// promote gives the images their version tags, and then the charts that name them.
func (s *shipment) promote(ctx context.Context, t *flow.Task) error {
	// A name may have been taken while the gate ran or the seal waited. Once one is given, all must be.
	if err := s.namesAreFree(ctx, t); err != nil {
		return err
	}
	tags, images := s.versionTags(), 0
	for _, image := range s.Images {
		images += len(image.Repositories)
	}
	written := 0
	for _, looks := range [][]flow.Look{tags[:images], tags[images:]} {
		outcome, err := s.settle(ctx, t, looks...)
		if err != nil {
			return err
		}
		written += outcome.Written()
	}
	if written > 0 {
		t.Did("%s", count(written, "version tag"))
	}
	_, err := s.settle(ctx, t, s.pulls(record.Location.ByTag)...)
	return err
}

func (s *shipment) versionTags() []flow.Look {
	var looks []flow.Look
	for _, at := range s.Locations() {
		looks = append(looks, func(ctx context.Context) (flow.Plan, error) {
			have, _, err := s.Registry.Digest(ctx, at.ByTag())
			return flow.Planned(flow.Compare("registry", at.ByTag(), have, at.Digest, flow.Different), func(ctx context.Context) error {
				return s.Registry.Tag(ctx, at.Repository, at.Digest, at.Tag)
			}), err
		})
	}
	return looks
}

// aliases lists the names that users pull but that nothing is pushed to.
func (s *shipment) aliases() []record.Location {
	var all []record.Location
	for _, image := range s.Images {
		if !slices.Contains(image.Repositories, image.PullAs) {
			all = append(all, record.Location{Repository: image.PullAs, Tag: image.Tag, Digest: image.Digest})
		}
	}
	return all
}

// pulls looks at manifests as a user would. It reports only what is wrong, and
// since no write of ours would help, its write says what a person has to do.
func (s *shipment) pulls(reference func(record.Location) string) []flow.Look {
	var looks []flow.Look
	for _, at := range append(s.Locations(), s.aliases()...) {
		looks = append(looks, func(ctx context.Context) (flow.Plan, error) {
			visibility, digest, err := s.Registry.Visibility(ctx, reference(at))
			if err != nil {
				return flow.Plan{}, err
			}
			finding := flow.Compare("pull", reference(at), digest, at.Digest, flow.Stale)
			fix := retry.Transient(fmt.Errorf("pulling %s does not give %s\nCheck that this name, if it is a pullAs, leads to the registry that was pushed to.", reference(at), at.Digest))
			if visibility == oci.Private {
				if expected, err := s.meantToBePrivate(ctx, at.Repository); err != nil {
					return flow.Plan{}, err
				} else if !expected {
					finding.State, finding.Detail = flow.Missing, "needs credentials"
					fix = fmt.Errorf("%s cannot be pulled without credentials\nMake the package public (a new one on GHCR is private), or list it under privateRegistries.", at.Repository)
				}
			}
			if finding.State == flow.OK {
				return flow.Plan{}, nil
			}
			return flow.Planned(finding, func(context.Context) error { return fix }), nil
		})
	}
	return looks
}

func (r *run) meantToBePrivate(ctx context.Context, repository string) (bool, error) {
	covers := func(prefix string) bool {
		return strings.HasPrefix(repository+"/", strings.TrimSuffix(prefix, "/")+"/")
	}
	if slices.ContainsFunc(r.cfg.PrivateRegistries, covers) {
		return true, nil
	}
	project, err := r.GitHub.API.Repository(ctx, r.Repository)
	return project.Private, err
}
