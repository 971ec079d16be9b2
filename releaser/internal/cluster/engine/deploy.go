package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/manifest"
)

// A deployer runs Helm's actions on one package. Each can be repeated after an interruption.
type deployer struct {
	*packageWriter
	place state.Place
	// history is as it was read, once the operation's own unfinished revision had been cleared away.
	history history
	entry   state.Entry
}

// deployer prepares the work on a package. returnTo is the revision that a rollback leads to, or 0.
func (in *instance) deployer(place state.Place, d direction, returnTo int) (*deployer, error) {
	h, err := in.clearUnfinished(place, returnTo)
	if err != nil {
		return nil, err
	}
	w, err := in.newWriter(h, place, d)
	return &deployer{packageWriter: w, place: place, history: h, entry: in.entryOf(h, place)}, err
}

// clearUnfinished clears away the open operation's own unfinished revision, and returns the history.
//
// An unfinished rollback to the given revision is deleted, so that tries do not
// push that revision out of the history. Anything else that is pending is marked as failed.
func (in *instance) clearUnfinished(place state.Place, returnTo int) (history, error) {
	h, err := in.history(place)
	if err != nil {
		return nil, err
	}
	op, latest, records := in.store.operation(), h.latest(), in.records(place.Namespace)
	switch {
	case isRollback(op, latest) && latest.Info.Status != common.StatusDeployed && h.repeats(returnTo):
		_, err = records.Delete(latest.Name, latest.Version)
		h = h[:len(h)-1]
	case wrote(op, latest) && latest.Info.Status.IsPending():
		latest.SetStatus(common.StatusFailed, "Slipway: interrupted")
		err = records.Update(latest)
	}
	if err != nil {
		return nil, fmt.Errorf("clearing revision %d of Helm release %s: %w", latest.Version, place, err)
	}
	return h, h.refusePending(op, place)
}

// finished returns the revision that an interrupted run of the same step has deployed, or nil.
func (d *deployer) finished() *release.Release {
	if latest := d.history.latest(); wrote(d.store.operation(), latest) && latest.Info.Status == common.StatusDeployed && latest.Version > d.entry.Halted {
		return latest
	}
	return nil
}

// maxHistory lifts the limit where it would drop the revision that an undo returns to.
func (d *deployer) maxHistory() int {
	if d.entry.Revision > 0 && d.history.latest().Version-d.entry.Revision >= MaxHistory-2 {
		return 0
	}
	return MaxHistory
}

// limit bounds one action. A tolerant one has twice the time, so that hooks can still run after a wait that timed out.
func (d *deployer) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if d.tolerant {
		return context.WithTimeout(ctx, 2*d.product.Timeout)
	}
	return context.WithTimeout(ctx, d.product.Timeout)
}

// deploy installs or upgrades. It uses Run, since RunWithContext would return on cancellation and leave Helm writing.
// Helm's own check of ownership is turned off, because the applier makes a finer one.
func (d *deployer) deploy(ctx context.Context, c change, checked preflightResult, tag string) error {
	chart, given, err := d.charts.unpack(c)
	if err != nil {
		return err
	}
	if err := d.ensureNamespace(ctx, d.place.Namespace, d.store.namespace); err != nil {
		return err
	}
	if err := d.createMissing(ctx, reject(checked.plainCRDs, manifest.IsCRD), d.place.Namespace); err != nil {
		return err
	}
	d.setNext(checked.objects)
	edits := postRenderer{redirect: c.want.Redirect}
	if whole := c.rebuild || c.action == ActionInstall && d.applier.take; whole || slices.ContainsFunc(checked.leftovers, isSecret) {
		edits.keeper = &generatedKeeper{cluster: d.cluster, namespace: d.place.Namespace, checked: checked.objects, leftovers: checked.leftovers, whole: whole}
	}
	helm, client := d.helm(ctx)
	description := "Slipway: " + d.store.name + " " + tag
	if status := d.history.latest().Info.Status; c.action == ActionInstall && (d.history.running() == nil || status == common.StatusFailed) {
		install := action.NewInstall(helm)
		install.ReleaseName, install.Namespace, install.Description = d.place.ReleaseName, d.place.Namespace, description
		install.ServerSideApply, install.TakeOwnership, install.SkipCRDs, install.Replace = true, true, true, true
		install.DisableHooks, install.PostRenderer = c.rebuild, edits.orNil()
		_, err = install.Run(chart, given)
		return client.explain(err)
	}
	upgrade := action.NewUpgrade(helm)
	upgrade.Namespace, upgrade.Description, upgrade.MaxHistory = d.place.Namespace, description, d.maxHistory()
	upgrade.ServerSideApply, upgrade.TakeOwnership, upgrade.ResetValues = "true", true, true
	upgrade.DisableHooks, upgrade.PostRenderer = c.rebuild, edits.orNil()
	_, err = upgrade.Run(d.place.ReleaseName, chart, given)
	return client.explain(err)
}

// rollback returns to a revision.
func (d *deployer) rollback(ctx context.Context, revision int) error {
	// If the revision cannot be read, Helm says so.
	recorded, _ := readRevision(d.history.at(revision))
	d.setNext(recorded.objects)
	helm, client := d.helm(ctx)
	rollback := action.NewRollback(helm)
	rollback.Version, rollback.ServerSideApply, rollback.MaxHistory = revision, "true", d.maxHistory()
	err := client.explain(rollback.Run(d.place.ReleaseName))
	if err != nil {
		// Helm leaves a rollback pending when its hook fails, which would bar helm too.
		_, unclear := d.clearUnfinished(d.place, 0)
		return errors.Join(err, unclear)
	}
	return nil
}

// repair writes the running revision's objects again, with no hooks and no new revision.
func (d *deployer) repair(ctx context.Context, objects []manifest.Object) error {
	objects, err := d.inServedVersions(reject(objects, runsOnce))
	if err != nil {
		return err
	}
	d.earlier = nil
	if err := d.write(ctx, objects); err != nil {
		return err
	}
	return d.wait(ctx, objects)
}

// test runs the Helm tests of a revision, and returns how many it has.
func (d *deployer) test(ctx context.Context, r *release.Release) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, d.product.Timeout)
	defer cancel()
	d.earlier = nil // the package is written, so its first objects are in effect
	helm, client := d.helm(ctx)
	test := action.NewReleaseTesting(helm)
	test.Namespace = d.place.Namespace
	_, deleteHooks, err := test.Run(d.place.ReleaseName)
	if err := errors.Join(err, deleteHooks()); err != nil {
		return 0, fmt.Errorf("a Helm test failed: %w", client.explain(err))
	}
	return countTests(r), nil
}

// countTests leaves out what only supports a test, such as its ConfigMap.
func countTests(r *release.Release) (n int) {
	for _, hook := range r.Hooks {
		if slices.Contains(hook.Events, release.HookTest) && (hook.Kind == "Pod" || hook.Kind == "Job") {
			n++
		}
	}
	return n
}

// pruneDropped deletes what the revisions since the step began had, and staying lacks.
// With sparePasswords, Secrets stay too if the package has claims, itself or through a custom resource.
func (d *deployer) pruneDropped(ctx context.Context, staying rendering, sparePasswords bool) error {
	latest, err := readRevision(d.history.latest(), eventsOf(ActionInstall)...)
	if err != nil {
		return err
	}
	d.pruner.keepSecrets = sparePasswords && slices.ContainsFunc(slices.Concat(d.earlier, latest.hooks), manifest.HasClaims)
	if sparePasswords && !d.pruner.keepSecrets && slices.ContainsFunc(d.earlier, isSecret) {
		if d.pruner.keepSecrets, err = d.ownsStorage(ctx, filter(d.subtract(d.earlier, nil), manifest.IsCustom)); err != nil {
			return err
		}
	}
	_, err = d.pruner.prune(ctx, d.subtract(d.earlier, staying.all()))
	return err
}

// deleteHistory deletes the records of a release that has been uninstalled, the latest last.
func (d *deployer) deleteHistory() error {
	for _, r := range d.history {
		if _, err := d.records(d.place.Namespace).Delete(r.Name, r.Version); err != nil {
			return fmt.Errorf("deleting revision %d of Helm release %s: %w", r.Version, d.place, err)
		}
	}
	return nil
}

// uninstall removes the release, if it is there, under the pruner's policy. keepHistory lets a rollback bring it back.
func (d *deployer) uninstall(ctx context.Context, keepHistory bool) error {
	if len(d.history) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, d.product.Timeout)
	defer cancel()
	latest, err := readRevision(d.history.latest())
	if err != nil {
		return err
	}
	running := d.history.running() != nil
	if !running {
		latest = rendering{}
	}
	// Helm deletes only the latest revision's objects. The others go first, since the records may go too.
	if err := d.pruneDropped(ctx, latest, true); err != nil || keepHistory && !running {
		return err
	}
	d.earlier = nil
	helm, client := d.helm(ctx)
	uninstall := action.NewUninstall(helm)
	uninstall.KeepHistory, uninstall.DeletionPropagation = keepHistory, "background"
	// Delete hooks may count on what a failed install never made, or clean up what was there before it.
	wasDeployed := slices.ContainsFunc(d.history, func(r *release.Release) bool {
		return r.Info.Status == common.StatusDeployed || r.Info.Status != common.StatusFailed && !wrote(d.store.operation(), r)
	})
	uninstall.DisableHooks = !wasDeployed || len(d.pruner.existing) > 0
	_, err = uninstall.Run(d.place.ReleaseName)
	return client.explain(err)
}
