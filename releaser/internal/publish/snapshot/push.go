package snapshot

import (
	"context"
	"errors"
	"fmt"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/dist"
	"github.com/slipway/slipway/releaser/internal/publish/prepare"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/publish/target/registry"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A pusher is a candidate with the right to push and to sign.
type pusher struct {
	*candidate
	registry *registry.Target
	signer   sign.Signer
	// pushed holds, by name, the images that an earlier run has signed and tagged for this commit.
	pushed map[string]record.Image
}

// connect finds before the build what would stop the push, and what is pushed already. It writes nothing.
func (c *candidate) connect(ctx context.Context, step *reconcile.Step) (*pusher, error) {
	project := c.project
	signer, err := retry.Value(ctx, step.Retry(), func() (sign.Signer, error) { return project.SnapshotSigner(ctx) })
	if err != nil {
		return nil, err
	}
	p := &pusher{candidate: c, signer: signer, pushed: map[string]record.Image{}, registry: &registry.Target{
		Client: project.Registry, Signer: func(context.Context) (sign.Signer, error) { return signer, nil }, Private: c.cfg.PrivateRegistries,
		ServerURL: project.ServerURL, ConfigFile: project.ConfigFile, Builder: project.Builder, Invocation: project.Invocation, Branch: c.Branch,
		SignatureRepository: c.cfg.Sign.Repository,
		ProjectIsPrivate: func(ctx context.Context) (bool, error) {
			described, err := project.GitHub.API.Repository(ctx, project.Repository)
			return described.Private, err
		},
	}}
	var repositories []string
	var floating []reconcile.Planner
	for _, image := range c.cfg.Images {
		if err := p.findPushed(ctx, step, image); err != nil {
			return nil, err
		}
		if _, pushed := p.pushed[image.Name]; !pushed {
			repositories = append(repositories, image.Repositories...)
		}
		floating = append(floating, c.floatingTags(record.Image{Name: image.Name, Repositories: image.Repositories})...)
	}
	subject := target.Candidate{Repositories: func() []string { return repositories }}
	if err := step.Retry().Do(ctx, func() error { return p.registry.Check(ctx, step, subject) }); err != nil {
		return nil, err
	}
	findings, err := step.Diff(ctx, floating...)
	return p, errors.Join(err, reconcile.Conflicts(findings), dist.Check(c.Dist))
}

// findPushed takes the image under the commit's tag for this run's own if every repository has it, signed
// by this run's signer. Building it again may give other bytes, and a new branch starts at a commit that has one.
func (p *pusher) findPushed(ctx context.Context, step *reconcile.Step, image config.Image) error {
	tag := p.tags[image.Name].Commit
	for _, repository := range image.Repositories {
		there, err := retry.Value(ctx, step.Retry(), func() (holder, error) { return p.readTag(ctx, repository, tag) })
		if err != nil {
			return err
		}
		if there.commit != p.Commit {
			continue
		}
		found := record.Image{Name: image.Name, Digest: there.digest, Tag: tag, Repositories: image.Repositories, PullAs: image.PullAs, SignedManifests: there.manifests}
		findings, err := step.Diff(ctx, p.registry.Plan(p.input([]record.Image{found}, nil)).Observe...)
		if err == nil && len(reconcile.Pending(findings)) == 0 {
			p.pushed[image.Name] = found
		}
		return err
	}
	return nil
}

// input describes images as the registry target takes them. Its record is never signed or stored.
func (p *pusher) input(images []record.Image, built *prepare.Built) target.Input {
	rec := &record.Record{
		Repository: p.project.Repository, Commit: string(p.Commit), Images: images, Settings: &record.Settings{},
		Tools:      record.Tools{Slipway: p.project.Version},
		Signatures: record.Signatures{Bundles: true, Logged: p.signer.Logs(), Repository: p.registry.SignatureRepository},
	}
	if built != nil {
		rec.Tools.Go = built.GoVersion
	}
	return target.Input{Seal: &record.Seal{Record: rec}, Staging: true, Artifacts: artifacts{built: built}}
}

// artifacts gives the registry target the built images. It asks for nothing else.
type artifacts struct {
	target.Artifacts
	built *prepare.Built
}

func (a artifacts) Manifest(_ context.Context, _ *reconcile.Step, at record.Location) (target.Manifest, error) {
	if a.built != nil {
		if manifest, found := a.built.Manifest(at.Digest); found {
			return manifest, nil
		}
	}
	return target.Manifest{}, fmt.Errorf("part of %s has vanished during this run\nRun it again, which builds the image.", at.ByDigest())
}

// publish signs and tags the images. Built is nil if all are pushed already.
func (p *pusher) publish(ctx context.Context, steps *reconcile.Runner, built *prepare.Built) (described []Image, err error) {
	images, err := p.images(built)
	if err != nil {
		return nil, err
	}
	plan := p.registry.Plan(p.input(images, built))
	err = steps.Do(ctx, "push", func(ctx context.Context, step *reconcile.Step) error {
		if err := checkCommitTags(ctx, step, plan); err != nil {
			return err
		}
		findings, err := target.ApplyGroups(ctx, step, plan.Stage)
		if n := len(reconcile.Pending(findings)); n > 0 {
			step.Did("%s signed", reconcile.Count(n, "manifest"))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return reconcile.Value(ctx, steps, "tag", func(ctx context.Context, step *reconcile.Step) ([]Image, error) {
		written, err := target.ApplyGroups(ctx, step, plan.Publish)
		if err != nil {
			return nil, err
		}
		for i, image := range images {
			findings, err := step.Apply(ctx, p.floatingTags(image)...)
			if err != nil {
				return nil, err
			}
			written = append(written, findings...)
			described = append(described, describe(image, findings, built != nil && built.Images[i].StandIn))
		}
		if n := len(reconcile.Pending(written)); n > 0 {
			step.Did("%s", reconcile.Count(n, "tag"))
		}
		return described, nil
	})
}

// images returns what is to be published, in the configuration's order.
func (p *pusher) images(built *prepare.Built) (images []record.Image, err error) {
	if built == nil {
		images = make([]record.Image, len(p.cfg.Images))
	} else if images, err = built.RecordImages(); err != nil {
		return nil, err
	}
	for i, image := range p.cfg.Images {
		if earlier, pushed := p.pushed[image.Name]; pushed {
			images[i] = earlier
		}
	}
	return images, nil
}

func checkCommitTags(ctx context.Context, step *reconcile.Step, plan target.Plan) error {
	findings, err := step.Diff(ctx, plan.Preflight...)
	for i := range findings {
		findings[i].Fix = "A commit's tag is never replaced, and that image is no signed snapshot of this commit. Delete the tag, or push another commit."
	}
	return errors.Join(err, reconcile.Conflicts(findings))
}

func describe(image record.Image, floating []reconcile.Finding, standIn bool) Image {
	described := Image{Name: image.Name, Digest: image.Digest, Tag: image.Tag, Repositories: image.Repositories, PullAs: image.PullAs, Floating: []string{}, StandIn: standIn}
	for _, finding := range floating {
		if finding.State == reconcile.Waiting {
			described.Ahead = append(described.Ahead, finding.Subject)
		} else {
			described.Floating = append(described.Floating, finding.Subject)
		}
	}
	return described
}
