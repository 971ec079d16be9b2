package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/release"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"

	"github.com/slipway/slipway/releaser/internal/cluster/health"
	"github.com/slipway/slipway/releaser/internal/cluster/manifest"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

// recoveryPause is the time between two waits for a package that has failed one.
const recoveryPause = 5 * time.Second

// helmFor sets Helm up for one action on a package. Its revisions are signed with the journal's ID.
func (s *session) helmFor(ctx context.Context, planned step, place state.Place) (*action.Configuration, *applier) {
	helm, waits := s.helm(ctx, place.Namespace)
	client := &applier{waiter: waits, crds: s.crdWriter(planned, place), configs: activator{session: s, place: place, backward: planned.backward}}
	helm.KubeClient = client
	if j := s.state.Journal; j != nil {
		helm.Releases.Driver = signer{helm.Releases.Driver, j.ID}
	}
	return helm, client
}

// apply carries out a change other than an uninstall, and returns the revision
// that then runs. It passes over what an interrupted run of the step finished.
func (s *session) apply(ctx context.Context, planned step, c change, f *forecast) (*release.Release, error) {
	limit, await := s.Timeout, s.await
	if planned.restsOnLater(c) {
		// Twice the time, so that hooks can still run after a wait that timed out.
		limit, await = 2*s.Timeout, func(context.Context, *release.Release) error { return nil }
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	h, err := s.settle(c.want.Place, c.want.Revision)
	if err != nil {
		return nil, err
	}
	if latest := h.latest(); wrote(s.state.Journal, latest) && latest.Info.Status == release.StatusDeployed {
		return latest, await(ctx, latest)
	}
	if f.postponed {
		forecasts, err := s.check(ctx, step{id: planned.id, backward: planned.backward, changes: []change{c}})
		if err != nil {
			return nil, err
		}
		*f = forecasts[0][0]
	}
	if err := s.crdWriter(planned, c.want.Place).apply(ctx, f.rendering); err != nil {
		return nil, err
	}
	if c.action == ActionKeep {
		return s.running[c.name], await(ctx, s.running[c.name])
	}
	s.voice.say("%s: %s %s %s", c.name, c.action, c.want.Chart, c.want.Version)
	if c.action == ActionRollback {
		helm, client := s.helmFor(ctx, planned, c.want.Place)
		client.undoing = planned.restsOnLater(c)
		if err := s.revert(helm, client, c.want.Place, c.want.Revision); err != nil {
			return nil, err
		}
		return helm.Releases.Last(c.want.ReleaseName)
	}
	return s.deploy(ctx, planned, c, f.rendering)
}

func (s *session) await(ctx context.Context, r *release.Release) error {
	objects, err := lasting(r)
	if err != nil || s.checker().Check(ctx, objects) == nil {
		return err
	}
	return s.checker().Ready(ctx, objects)
}

// awaitRecovery waits for a package whose needs have just come back. A crash
// loop does not end the wait, since the pod's next start may be the one that works.
func (s *session) awaitRecovery(ctx context.Context, r *release.Release) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	for {
		err := s.await(ctx, r)
		if _, failed := errors.AsType[*health.Failure](err); !failed {
			return err
		}
		select {
		case <-time.After(recoveryPause):
		case <-ctx.Done():
			return err
		}
	}
}

// deploy uses Run, since RunWithContext would return on cancellation and leave Helm writing in the background.
func (s *session) deploy(ctx context.Context, planned step, c change, foreseen rendering) (*release.Release, error) {
	chart, given, err := s.unpack(c)
	if err != nil {
		return nil, err
	}
	if err := ensureNamespace(ctx, s.client, c.want.Namespace); err != nil {
		return nil, err
	}
	if err := s.handOverNamespace(ctx, c.want.Place, foreseen.objects); err != nil {
		return nil, err
	}
	helm, client := s.helmFor(ctx, planned, c.want.Place)
	client.undoing = planned.restsOnLater(c)
	client.configs.expect(foreseen.objects, s.running[c.name])
	if err := client.createMissing(slices.DeleteFunc(slices.Clone(foreseen.plainCRDs), manifest.IsCRD)); err != nil {
		return nil, err
	}
	description := "Slipway: " + s.Name + " " + planned.id.Tag
	if c.action == ActionInstall {
		install := action.NewInstall(helm)
		install.ReleaseName, install.Namespace, install.Description = c.want.ReleaseName, c.want.Namespace, description
		install.Wait, install.Timeout, install.SkipCRDs, install.Replace = true, s.Timeout, true, true
		r, err := install.Run(chart, given)
		return r, client.explain(err)
	}
	upgrade := action.NewUpgrade(helm)
	upgrade.Namespace, upgrade.Description, upgrade.MaxHistory = c.want.Namespace, description, MaxHistory
	upgrade.Wait, upgrade.Timeout, upgrade.ResetValues = true, s.Timeout, true
	r, err := upgrade.Run(c.want.ReleaseName, chart, given)
	return r, client.explain(err)
}

// handOverNamespace marks a release's namespace as its own, if the chart has it among its objects.
// The checks refuse one that was there before, so it has been made for this step.
func (s *session) handOverNamespace(ctx context.Context, place state.Place, objects []manifest.Object) error {
	if !slices.ContainsFunc(objects, func(o manifest.Object) bool { return isNamespace(o) && o.GetName() == place.Namespace }) {
		return nil
	}
	namespaces := s.dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"})
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := namespaces.Get(ctx, place.Namespace, metav1.GetOptions{})
		if err == nil && helmOwner(live) == (state.Place{}) {
			setHelmOwner(live, place)
			_, err = namespaces.Update(ctx, live, metav1.UpdateOptions{})
		}
		return err
	})
}

// createMissing does what Helm does with the objects in crds/ that are no CRDs.
func (a *applier) createMissing(objects []manifest.Object) error {
	for _, o := range objects {
		text, err := manifest.Format(o)
		if err != nil {
			return err
		}
		resources, err := a.Build(strings.NewReader(text), true)
		if err == nil {
			_, err = a.Client.Create(resources)
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("%s: %w", manifest.Name(o), err)
		}
	}
	return nil
}

func (s *session) revert(helm *action.Configuration, client *applier, place state.Place, revision int) error {
	// If the revision cannot be read, Helm says so.
	if h, err := s.history(place); err == nil && h.at(revision) != nil {
		objects, _ := recordedObjects(h.at(revision))
		client.configs.expect(objects, h.latest())
	}
	rollback := action.NewRollback(helm)
	rollback.Version, rollback.Wait, rollback.Timeout, rollback.MaxHistory = revision, true, s.Timeout, MaxHistory
	return client.explain(rollback.Run(place.ReleaseName))
}

// settle clears away the step's own unfinished revision, and returns the history.
//
// An unfinished rollback to the given revision is deleted, so that the next one
// again starts from the manifest that it has to take back. Anything else that
// is pending is marked as failed.
func (s *session) settle(place state.Place, revision int) (history, error) {
	h, err := s.history(place)
	if err != nil {
		return nil, err
	}
	j, latest, records := s.state.Journal, h.latest(), s.releases(place.Namespace)
	switch {
	case isRollback(j, latest) && latest.Info.Status != release.StatusDeployed && h.repeats(revision):
		_, err = records.Delete(latest.Name, latest.Version)
		h = h[:len(h)-1]
	case wrote(j, latest) && latest.Info.Status.IsPending():
		latest.SetStatus(release.StatusFailed, "Slipway: interrupted")
		err = records.Update(latest)
	}
	if err != nil {
		return nil, fmt.Errorf("clearing revision %d of Helm release %s: %w", latest.Version, place, err)
	}
	return h, s.refusePending(h, place)
}

// test runs a revision's Helm tests, and returns how many it has.
func (s *session) test(ctx context.Context, planned step, c change, r *release.Release) (int, error) {
	tests := countTests(r)
	if s.SkipTests || tests == 0 || c.action == ActionKeep {
		return 0, nil
	}
	s.voice.say("%s: running Helm tests", c.name)
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	helm, client := s.helmFor(ctx, planned, c.want.Place)
	test := action.NewReleaseTesting(helm)
	test.Namespace, test.Timeout = c.want.Namespace, s.Timeout
	if _, err := test.Run(c.want.ReleaseName); err != nil {
		return 0, fmt.Errorf("a Helm test failed: %w", client.explain(err))
	}
	return tests, nil
}

// A removal says how much of a release goes.
type removal struct {
	// keepHistory lets a rollback bring the release back.
	keepHistory, deleteVolumes bool
}

// remove uninstalls a release, if it is there.
func (s *session) remove(ctx context.Context, place state.Place, how removal) error {
	h, err := s.settle(place, 0)
	if err != nil || len(h) == 0 || how.keepHistory && h.running() == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	helm, client := s.helmFor(ctx, step{}, place)
	client.deleteVolumes = how.deleteVolumes
	uninstall := action.NewUninstall(helm)
	uninstall.Wait, uninstall.Timeout, uninstall.KeepHistory = true, s.Timeout, how.keepHistory
	// Delete hooks may count on what a failed install never made.
	uninstall.DisableHooks = !slices.ContainsFunc(h, func(r *release.Release) bool {
		return r.Info.Status != release.StatusFailed && !wrote(s.state.Journal, r) || r.Info.Status == release.StatusDeployed
	})
	_, err = uninstall.Run(place.ReleaseName)
	return client.explain(err)
}
