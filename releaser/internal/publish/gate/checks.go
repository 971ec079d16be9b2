package gate

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/install"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/record"
)

// A pass is what is left to do on one kind of cluster. It outlives a kind
// cluster that cannot be emptied between two checks.
type pass struct {
	install bool
	// rehearsals run from the last to the first, since the suites, which may
	// leave anything behind, belong to the first.
	rehearsals []*rehearsal
	suites     bool
	manifests  []manifestTest
}

func (r *run) newPass() *pass {
	return &pass{
		install: len(r.packages) > 0 && !r.alone(), rehearsals: slices.Clone(r.rehearsals), manifests: slices.Clone(r.manifests),
		suites: slices.ContainsFunc(r.suites, func(s suite) bool { return s.onCluster }),
	}
}

// exercise does what is left of todo. Suites run on the packages, or without any on the last manifest.
func (r *run) exercise(ctx context.Context, c *testCluster, todo *pass) error {
	// On an existing cluster, what a chart leaves behind could not be told from what is somebody else's.
	if len(r.packages) == 0 || c.kind == nil {
		if err := r.checkManifests(ctx, c, todo); err != nil {
			return err
		}
	}
	if len(r.packages) > 0 {
		if err := r.removeManifests(ctx, c); err != nil {
			return err
		}
	}
	if err := r.exercisePackages(ctx, c, todo); err != nil {
		return err
	}
	return r.checkManifests(ctx, c, todo)
}

// exercisePackages starts with the fresh install, while no earlier release has touched the cluster.
func (r *run) exercisePackages(ctx context.Context, c *testCluster, todo *pass) error {
	if todo.install {
		if err := r.checkImageList(ctx, c, false, func() error { return r.checkInstall(ctx, c) }); err != nil {
			return err
		}
		todo.install = false
	}
	for last := len(todo.rehearsals) - 1; last >= 0; last-- {
		if err := r.rehearse(ctx, c, todo.rehearsals[last], todo); err != nil {
			return err
		}
		todo.rehearsals = todo.rehearsals[:last]
	}
	if todo.suites && len(r.packages) > 0 && c.holds != r.candidate.tag() {
		if err := r.empty(ctx, c); err != nil {
			return err
		}
		if err := r.checkInstall(ctx, c); err != nil {
			return err
		}
	}
	return r.runClusterSuites(ctx, c, todo)
}

func (r *run) runClusterSuites(ctx context.Context, c *testCluster, todo *pass) error {
	for _, s := range r.suites {
		if s.onCluster && todo.suites {
			if err := r.checkImageList(ctx, c, true, func() error { return r.runSuite(ctx, s, c.env) }); err != nil {
				return err
			}
		}
	}
	todo.suites = false
	return nil
}

// checkInstall installs and tests the candidate while its pods are audited.
func (r *run) checkInstall(ctx context.Context, c *testCluster) error {
	var result engine.Result
	used, err := auditPods(ctx, c.client, c.watched, r.images, func(ctx context.Context) (err error) {
		r.logf("installing %s", r.candidate.tag())
		c.used, c.holds = true, r.candidate.tag()
		if result, err = r.product(c).Install(ctx, install.InstallOptions{All: true, Channel: freshChannel, Version: c.holds, Settings: r.settings}); err != nil {
			return fault.Refused("the packages did not install: %w", err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, image := range r.images {
		if !slices.Contains(used, image.Name) {
			r.logf("no pod of the packages ran image %s", image.Name)
		}
	}
	r.tries[CheckInstall] = 1
	if r.skipped[CheckHelmTests] != "" {
		return nil
	}
	for _, step := range result.Steps {
		for _, change := range step.Changes {
			if change.Tests > 0 {
				r.logf("Helm tests of %s: %d passed", change.Package, change.Tests)
				r.tries[CheckHelmTests] = 1
			}
		}
	}
	return nil
}

// rehearse installs an earlier release, upgrades it to the candidate, and rolls that back.
func (r *run) rehearse(ctx context.Context, c *testCluster, h *rehearsal, todo *pass) error {
	from, to := h.path[0].Tag, r.candidate.tag()
	if reason, err := r.installEarlier(ctx, c, h); err != nil || reason != "" {
		if err == nil {
			r.skipUpgrade(from, fmt.Sprintf("on Kubernetes %s, %s", c.kubernetes, reason))
		}
		return err
	}
	r.logf("upgrading from %s", from)
	product := r.product(c)
	upgrade := func() error {
		_, err := product.Upgrade(ctx, install.UpgradeOptions{Version: to, Settings: h.upgradeSettings(r.settings), AcceptLostValues: r.cfg.Gate.AcceptLostValues})
		if err == nil && h.addsPackages() {
			_, err = product.Install(ctx, install.InstallOptions{All: true, Settings: r.settings})
		}
		return err
	}
	var err error
	if len(h.path) == 2 {
		err = r.checkImageList(ctx, c, false, upgrade)
	} else { // the releases on the way have lists of their own
		err = upgrade()
	}
	if err != nil {
		return fault.Refused("%s cannot be upgraded to %s: %s", from, to, explainUpgrade(err))
	}
	if len(todo.rehearsals) == 1 {
		if err := r.runClusterSuites(ctx, c, todo); err != nil {
			return err
		}
	}
	back := h.path[len(h.path)-2].Tag
	r.logf("rolling back to %s", back)
	product.Engine.SkipTests = true
	_, err = product.Rollback(ctx, install.RollbackOptions{Reason: "the gate's rehearsal"})
	if errors.Is(err, engine.ErrIrreversible) {
		r.logf("%s is irreversible, so the way back is not tested", to)
	} else if err != nil {
		return fault.Refused("%s cannot be rolled back to %s: %s", to, back, err.Error())
	}
	r.noteUpgrade(record.Check{Name: CheckUpgrade, Result: record.Passed, Tries: 1, From: from})
	return nil
}

// explainUpgrade gives a maintainer's advice for lost values, in place of that for a user of slipway upgrade.
func explainUpgrade(err error) string {
	lost, ok := errors.AsType[*engine.LostValuesError](err)
	if !ok {
		return err.Error()
	}
	var names []string
	for _, v := range lost.Values {
		names = append(names, v.String())
	}
	return strings.Replace(err.Error(), lost.Error(), fmt.Sprintf("these of gate.values lose their effect, and a cluster that sets them would refuse too: %s\n"+
		"If that is meant, list them in gate.acceptLostValues on the default branch, and run the same tag again. %s",
		strings.Join(names, ", "), skipHint), 1)
}

// installEarlier sets the stage for a rehearsal, or returns why that cannot be
// done on this cluster.
func (r *run) installEarlier(ctx context.Context, c *testCluster, h *rehearsal) (reason string, err error) {
	first := h.path[0]
	if reason := h.misfit(c.kubernetes); reason != "" {
		h.misfits = append(h.misfits, reason)
		return reason, r.checkFit(h)
	}
	wasUsed := c.used
	var copying errgroup.Group
	if c.kind != nil && len(h.images) > 0 {
		r.logf("copying the images of %s to the nodes", first.Tag)
		copying.Go(func() error { return mirrorImages(ctx, c.kind, h.images) })
	}
	err = r.empty(ctx, c)
	if copyErr := copying.Wait(); err != nil {
		return "", err
	} else if copyErr != nil {
		return r.outage(ctx, first.Tag, copyErr)
	}
	r.logf("installing %s", first.Tag)
	aside := *r
	aside.evidence = filepath.Join(r.evidence, "from-"+first.Version.String())
	product := aside.product(c)
	product.Engine.SkipTests, c.used, c.holds = true, true, first.Tag
	_, err = product.Install(ctx, install.InstallOptions{All: true, Channel: h.channel, Version: first.Tag, Settings: h.settings})
	c.kept = false
	switch {
	case err == nil || ctx.Err() != nil || !c.answers(ctx):
		return "", err
	case wasUsed && c.kind != nil:
		return "", fmt.Errorf("%w: %s did not install on it", errUnclean, first.Tag)
	}
	// The cause may be the candidate's gate.values or setup, or an image pull that failed. Nothing tells those from a bad release.
	return "", fault.Refused("%s, which the upgrade starts from, did not install: %s\n"+
		"It gets gate.values and gate.setup too, so make them suit it. If it is broken, withdraw it. %s", first.Tag, err.Error(), skipHint)
}

// checkFit refuses a rehearsal that fits none of the clusters that the configuration asks for.
func (r *run) checkFit(h *rehearsal) error {
	if len(h.misfits) < max(1, len(r.kinds)) {
		return nil
	}
	return fault.Refused("the upgrade from %s cannot be rehearsed on any cluster of the gate: %s\n"+
		"Add to gate.kind.images a Kubernetes version that both releases support. %s", h.path[0].Tag, strings.Join(h.misfits, "; "), skipHint)
}

// misfit says which release of the rehearsal does not support a version of Kubernetes, if one does not.
func (h *rehearsal) misfit(kubernetes string) string {
	for _, release := range h.path {
		one := feed.Channel{Releases: []feed.Release{release}}
		if _, err := one.Path(feed.Move{To: release.Tag, Kubernetes: kubernetes, Packages: packageNames(release)}); err != nil {
			return err.Error()
		}
	}
	return ""
}

// upgradeSettings leaves out the optional packages that the first release lacks.
func (h *rehearsal) upgradeSettings(all map[string]engine.Settings) map[string]engine.Settings {
	settings := map[string]engine.Settings{}
	for _, p := range h.path[len(h.path)-1].Packages {
		if own, found := all[p.Name]; found && (!p.Optional || slices.Contains(packageNames(h.path[0]), p.Name)) {
			settings[p.Name] = own
		}
	}
	return settings
}

func (h *rehearsal) addsPackages() bool {
	return slices.ContainsFunc(h.path[len(h.path)-1].Packages, func(p feed.Package) bool {
		return !slices.Contains(packageNames(h.path[0]), p.Name)
	})
}

func packageNames(release feed.Release) (names []string) {
	for _, p := range release.Packages {
		names = append(names, p.Name)
	}
	return names
}

func (r *run) skipUpgrade(from, reason string) {
	r.warnf("the upgrade from %s was not rehearsed: %s", from, reason)
	r.noteUpgrade(record.Check{Name: CheckUpgrade, Result: record.Skipped, Reason: reason, From: from})
}

func (r *run) noteUpgrade(check record.Check) {
	if !slices.Contains(r.upgrades, check) {
		r.upgrades = append(r.upgrades, check)
	}
}
