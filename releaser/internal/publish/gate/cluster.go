package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway/slipway/releaser/internal/cluster/install"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// onCluster runs the checks that need a cluster, and deletes it afterwards.
func (r *run) onCluster(ctx context.Context) (err error) {
	e, err := findEngine(ctx, r.Env)
	if err != nil {
		return err
	}
	k, err := newKindCluster(e)
	if err != nil {
		return err
	}
	defer func() {
		r.logf("deleting cluster %s", k.name)
		err = errors.Join(err, k.delete())
	}()
	r.report.Cluster, r.report.NodeImage = config.ClusterKind, nodeImages(r.kind)
	r.logf("creating cluster %s with %s from %s", k.name, e, r.report.NodeImage)
	if err := k.start(ctx, r.kind); err != nil {
		return r.explainStart(ctx, k, err)
	}
	if err := r.exercise(ctx, k, k.env(e)); err != nil {
		return r.explain(ctx, k, err)
	}
	return nil
}

func (r *run) exercise(ctx context.Context, k *kindCluster, env []string) error {
	if err := r.equip(ctx, k, env); err != nil {
		return err
	}
	if err := r.checkPackages(ctx, k); err != nil {
		return err
	}
	for _, s := range r.suites {
		if s.onCluster {
			if err := r.runSuite(ctx, s, env); err != nil {
				return err
			}
		}
	}
	return nil
}

// equip readies a new cluster for the packages.
func (r *run) equip(ctx context.Context, k *kindCluster, env []string) error {
	version, err := k.client.Discovery().ServerVersion()
	if err != nil {
		return fmt.Errorf("reading the cluster's version: %w", err)
	}
	r.report.Kubernetes = version.GitVersion
	if len(r.images) > 0 {
		r.logf("copying the images to the nodes")
		if err := mirrorImages(ctx, k, r.images); err != nil {
			return err
		}
	}
	// Without kind's pod network no DNS can start: the project brings one, perhaps as a package.
	if !r.kind.Networking.DisableDefaultCNI {
		r.logf("waiting for the cluster's DNS")
		if err := k.awaitDNS(ctx); err != nil {
			return fmt.Errorf("the cluster did not become ready: %w", err)
		}
	}
	return r.runSetup(ctx, env)
}

// checkPackages installs and tests the packages while their pods are audited.
func (r *run) checkPackages(ctx context.Context, k *kindCluster) error {
	if len(r.packages) == 0 {
		return nil
	}
	used, err := auditPods(ctx, k.client, r.images, func(ctx context.Context) error {
		engine := install.Engine{Config: k.config, Timeout: r.timeout, Notify: func(line string) { r.logf("waiting for %s", line) }}
		installed, err := r.installPackages(ctx, engine)
		if err != nil {
			return err
		}
		return r.testPackages(ctx, engine, installed)
	})
	for _, image := range r.images {
		if err == nil && !slices.Contains(used, image.Name) {
			r.logf("no pod of the packages ran image %s", image.Name)
		}
	}
	return err
}

// installPackages returns the packages that it installed, with their releases' names.
func (r *run) installPackages(ctx context.Context, engine install.Engine) ([]plannedPackage, error) {
	var installed []plannedPackage
	for _, p := range r.packages {
		r.logf("installing %s", p.name)
		release, err := engine.Install(ctx, p.release)
		switch {
		case errors.Is(err, install.ErrLibrary):
			r.logf("%s is a library chart, so there is nothing to install", p.name)
		case err != nil:
			return nil, fault.Refused("package %s did not install: %w", p.name, err)
		default:
			installed = append(installed, plannedPackage{p.name, release})
		}
	}
	r.conclude(CheckInstall, len(installed), "the packages are all library charts")
	return installed, nil
}

func (r *run) testPackages(ctx context.Context, engine install.Engine, installed []plannedPackage) error {
	if r.skipped[CheckHelmTests] != "" {
		return nil
	}
	total := 0
	for _, p := range installed {
		tests, err := engine.Test(ctx, p.release)
		if err != nil {
			return fault.Refused("a Helm test of package %s failed: %w", p.name, err)
		}
		if total += tests; tests > 0 {
			r.logf("Helm tests of %s: %d passed", p.name, tests)
		}
	}
	r.conclude(CheckHelmTests, total, "the charts have no tests")
	return nil
}

// conclude records a built-in check as passed only if it had something to check.
func (r *run) conclude(check string, checked int, reasonIfNone string) {
	if checked == 0 {
		r.skipped[check] = reasonIfNone
		return
	}
	r.tries[check] = 1
}

// explain keeps the evidence of a failure on a running cluster, and makes sure
// that the candidate is not blamed for a cancellation or a dead cluster.
func (r *run) explain(ctx context.Context, k *kindCluster, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case !k.answers(ctx):
		return fmt.Errorf("the cluster stopped answering: %s\n%s", err.Error(), r.keepNodeLogs(k))
	}
	r.logf("keeping events and logs in %s", r.evidence)
	if keepErr := r.keepEvidence(ctx, k.client); keepErr != nil {
		return fmt.Errorf("%w\nOnly some events and logs could be kept in %s: %s", err, r.evidence, keepErr.Error())
	}
	return fmt.Errorf("%w\nEvents, pod descriptions and logs are in %s.", err, r.evidence)
}

func (r *run) explainStart(ctx context.Context, k *kindCluster, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("creating the kind cluster: %w\n%s", err, r.keepNodeLogs(k))
}
