package install

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/slipway/slipway/releaser/internal/cluster/manifest"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

// Uninstall removes packages, each before what it needs, and with the last one
// the state. It needs no feed, and no journal: to finish it, run it again.
func (p Product) Uninstall(ctx context.Context, o UninstallOptions) (Result, error) {
	return p.operate(ctx, func(ctx context.Context, s *session) error {
		if !s.known {
			return s.notInstalled()
		}
		s.result.From, s.result.To = s.state.Current.Tag, s.state.Current.Tag
		w := s.recorded()
		planned, err := planUninstall(w, o.Packages)
		if err != nil {
			return err
		}
		all := len(planned.changes) == len(w)
		if err := s.clearWay(ctx, planned, all); err != nil {
			return err
		}
		report := w.report(planned)
		report.Tag = s.state.Current.Tag
		for i, c := range planned.changes {
			delete(w, c.name)
			if report.Changes[i].Diff, err = s.uninstall(ctx, c, w, o); err != nil {
				return fmt.Errorf("package %s: %w", c.name, err)
			}
		}
		s.result.Steps = []Step{report}
		if !all {
			return nil
		}
		s.result.To = ""
		return s.forget(ctx)
	})
}

// recorded returns the packages that the state knows, with those that an interrupted step was adding.
func (s *session) recorded() world {
	w := world{}
	for name, p := range s.state.Current.Packages {
		w[name] = present{Package: p}
	}
	if j := s.state.Journal; j != nil {
		for _, e := range j.Entries {
			if _, known := w[e.Package]; !known {
				w[e.Package] = present{Package: state.Package{Place: e.Place}}
			}
		}
	}
	return w
}

// clearWay makes sure that no one is at work on the packages. An interrupted step is undone, unless all packages go.
func (s *session) clearWay(ctx context.Context, planned step, all bool) error {
	for _, c := range planned.changes {
		h, err := s.history(c.want.Place)
		if err == nil {
			err = s.refusePending(h, c.want.Place)
		}
		if err != nil {
			return err
		}
	}
	if s.state.Journal == nil || all {
		return nil
	}
	return s.recover(ctx)
}

// uninstall removes one package beside those that remain. In a dry run it returns the diff instead.
func (s *session) uninstall(ctx context.Context, c change, remaining world, o UninstallOptions) (string, error) {
	h, err := s.history(c.want.Place)
	if err != nil {
		return "", err
	}
	var objects, last []manifest.Object
	for _, r := range h {
		if last, err = recordedObjects(r); err != nil {
			return "", err
		}
		objects = append(objects, last...)
	}
	var doomed []manifest.Object
	if o.DeleteCRDs {
		if doomed, err = s.ownCRDs(ctx, c, union(c.want.CRDs, crdNames(objects)), remaining); err != nil {
			return "", err
		}
	}
	if o.DeleteVolumes {
		claims, err := s.ownClaims(ctx, c.want.Place, objects)
		if err != nil {
			return "", err
		}
		doomed = append(doomed, claims...)
	}
	if s.DryRun {
		return manifest.Diff(append(slices.DeleteFunc(last, precious), doomed...), nil)
	}
	s.voice.say("%s: uninstall", c.name)
	if err := s.remove(ctx, c.want.Place, removal{deleteVolumes: o.DeleteVolumes}); err != nil {
		return "", err
	}
	if err := s.deleteAll(ctx, doomed); err != nil {
		return "", err
	}
	return "", s.save(ctx, func(current *state.State) {
		delete(current.Current.Packages, c.name)
		if current.Previous != nil {
			delete(current.Previous.Packages, c.name)
		}
	})
}

// ownCRDs returns those of the named CRDs that exist and that no one else has a share in.
func (s *session) ownCRDs(ctx context.Context, c change, names []string, remaining world) ([]manifest.Object, error) {
	var own []manifest.Object
	for _, name := range names {
		live, err := s.crds().Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("reading CRD %s: %w", name, err)
		}
		shared := slices.ContainsFunc(remaining.names(), func(other string) bool { return slices.Contains(remaining[other].CRDs, name) })
		owner := helmOwner(live)
		_, recorded := s.state.Current.Packages[c.name]
		made := manifest.WrittenBy(live, s.Name) || recorded && s.cameFromHelm(c.name)
		ours := owner == state.Place{} && made || owner == c.want.Place || slices.ContainsFunc(slices.Collect(maps.Values(s.state.Current.Packages)),
			func(p state.Package) bool { return p.Place == owner })
		if shared || !ours || manifest.Owner(live) != "" {
			s.voice.warnf("CRD %s is also another's, so it stays", name)
		} else {
			own = append(own, live)
		}
	}
	return own, nil
}

func claimsResource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: "persistentvolumeclaims"}
}

// ownClaims returns the claims that a release, or one of its StatefulSets, has made.
func (s *session) ownClaims(ctx context.Context, place state.Place, objects []manifest.Object) ([]manifest.Object, error) {
	namespaces := []string{place.Namespace}
	for _, o := range objects {
		if isVolume(o) || manifest.Kind(o) == "StatefulSet.apps" {
			namespaces = union(namespaces, []string{o.GetNamespace()})
		}
	}
	var own []manifest.Object
	for _, namespace := range slices.DeleteFunc(namespaces, func(name string) bool { return name == "" }) {
		list, err := s.dynamic.Resource(claimsResource()).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("listing the claims in %s: %w", namespace, err)
		}
		for _, claim := range list.Items {
			if helmOwner(&claim) == place || manifest.ClaimedBy(objects, &claim) {
				own = append(own, &claim)
			}
		}
	}
	return own, nil
}

// deleteAll deletes CRDs and claims.
func (s *session) deleteAll(ctx context.Context, objects []manifest.Object) error {
	for _, o := range objects {
		s.voice.say("deleting %s", manifest.Name(o))
		kind := s.crds()
		if !manifest.IsCRD(o) {
			kind = s.dynamic.Resource(claimsResource()).Namespace(o.GetNamespace())
		}
		if err := kind.Delete(ctx, o.GetName(), metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting %s: %w", manifest.Name(o), err)
		}
	}
	s.awaitCRDsGone(ctx, objects)
	return nil
}

// awaitCRDsGone warns of a CRD that its objects hold up. The controller that would let them go is gone by now.
func (s *session) awaitCRDsGone(ctx context.Context, objects []manifest.Object) {
	const patience = 10 * time.Second
	deadline := time.Now().Add(patience)
	for _, o := range objects {
		gone := func(ctx context.Context) (bool, error) {
			_, err := s.crds().Get(ctx, o.GetName(), metav1.GetOptions{})
			return apierrors.IsNotFound(err), nil
		}
		if manifest.IsCRD(o) && wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, max(time.Until(deadline), time.Second), true, gone) != nil {
			s.voice.warnf("%s is still being deleted; if its objects have finalizers, remove those by hand", manifest.Name(o))
		}
	}
}

// forget deletes the state, and the histories that were kept for a rollback.
func (s *session) forget(ctx context.Context) error {
	if s.DryRun {
		return nil
	}
	if previous := s.state.Previous; previous != nil {
		for _, dropped := range previous.Packages {
			h, err := s.history(dropped.Place)
			if err == nil && h.running() == nil {
				err = s.remove(ctx, dropped.Place, removal{})
			}
			if err != nil {
				return err
			}
		}
	}
	return s.store().Delete(ctx)
}
