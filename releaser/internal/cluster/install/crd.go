package install

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"github.com/slipway/slipway/releaser/internal/cluster/manifest"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// The annotations by which Helm knows whose an object is.
const (
	helmName      = "meta.helm.sh/release-name"
	helmNamespace = "meta.helm.sh/release-namespace"
)

// helmOwner returns the zero Place for an object that is no release's.
func helmOwner(o manifest.Object) state.Place {
	return state.Place{ReleaseName: o.GetAnnotations()[helmName], Namespace: o.GetAnnotations()[helmNamespace]}
}

func setHelmOwner(o manifest.Object, place state.Place) {
	manifest.AddMetadata(o, map[string]string{"app.kubernetes.io/managed-by": "Helm"},
		map[string]string{helmName: place.ReleaseName, helmNamespace: place.Namespace})
}

func (c *cluster) crds() dynamic.ResourceInterface {
	return c.dynamic.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
}

// A crdWriter moves one package's CRDs forward. It writes them itself, since
// Helm passes over those in crds/ and takes those in templates/ backward.
type crdWriter struct {
	*session
	manifest.Writer
	place  state.Place
	dryRun []string
}

func (s *session) crdWriter(planned step, place state.Place) crdWriter {
	return crdWriter{session: s, Writer: manifest.Writer{Product: s.Name, Version: planned.id.Version, Backward: planned.backward}, place: place}
}

// write returns the CRDs whose specs it created or changed.
func (w crdWriter) write(ctx context.Context, r rendering) (changed []manifest.Object, err error) {
	for i, want := range r.all() {
		if !manifest.IsCRD(want) {
			continue
		}
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			written, err := w.writeOne(ctx, want, i >= len(r.plainCRDs))
			if written != nil {
				changed = append(changed, written)
			}
			return err
		})
		if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) {
			err = fault.Refused("%w", err)
		}
		if err != nil {
			return changed, err
		}
	}
	return changed, nil
}

func (w crdWriter) writeOne(ctx context.Context, want manifest.Object, templated bool) (changed manifest.Object, err error) {
	live, err := w.crds().Get(ctx, want.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		live, err = nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading CRD %s: %w", want.GetName(), err)
	}
	if owner := w.stranger(live, templated); owner != "" {
		if templated {
			return nil, fault.Refused("CRD %s exists, and belongs to %s\nRemove it there, or turn it off in the chart's values.", want.GetName(), owner)
		}
		line := fmt.Sprintf("CRD %s belongs to %s, and is left as it is", want.GetName(), owner)
		if owner == noRelease {
			line += fmt.Sprintf("; to hand it over, annotate it with %s=%s@0.0.0", manifest.ReleaseAnnotation, w.Name)
		}
		w.voice.warnf("%s", line)
		return nil, nil
	}
	next, err := manifest.Advance(live, want, w.Writer)
	if err != nil {
		return nil, fault.Refused("%w", err)
	}
	if templated {
		setHelmOwner(next, w.place)
	}
	switch {
	case live == nil:
		return w.crds().Create(ctx, next, metav1.CreateOptions{DryRun: w.dryRun})
	case reflect.DeepEqual(live, next):
		return nil, nil
	}
	next, err = w.crds().Update(ctx, next, metav1.UpdateOptions{DryRun: w.dryRun})
	if err != nil || next.GetGeneration() == live.GetGeneration() {
		return nil, err
	}
	return next, nil
}

const noRelease = "no Helm release"

// stranger names a CRD's owner, unless that is the product. A CRD may pass
// from one of its packages to another, and from crds/ to templates/.
func (w crdWriter) stranger(live manifest.Object, templated bool) string {
	if live == nil {
		return ""
	}
	owner := helmOwner(live)
	ours := owner == w.place || owner == state.Place{} && manifest.WrittenBy(live, w.Name)
	for name, p := range w.world {
		// Helm does not mark what it makes from crds/, and its record leaves out those of subcharts.
		brought := slices.Contains(p.CRDs, live.GetName()) || p.Place == w.place && !templated
		ours = ours || owner == p.Place || owner == state.Place{} && brought && w.cameFromHelm(name)
	}
	// One that an uninstall or a failed step left behind names a release that is gone.
	if !ours && manifest.WrittenBy(live, w.Name) {
		h, err := w.history(owner)
		ours = err == nil && h.running() == nil
	}
	switch {
	case manifest.Owner(live) != "":
		return manifest.Owner(live)
	case ours:
		return ""
	case owner == state.Place{}:
		return noRelease
	}
	return "Helm release " + owner.String()
}

// cameFromHelm reports whether no step has had its turn with an installed package,
// so that its CRDs bear no mark yet. Later, one without the mark is another's.
func (s *session) cameFromHelm(name string) bool {
	return s.state.Current.Packages[name].Digest == ""
}

// apply writes the CRDs, and waits until their kinds can be used.
func (w crdWriter) apply(ctx context.Context, r rendering) error {
	changed, err := w.write(ctx, r)
	if err != nil || len(changed) == 0 {
		return err
	}
	checker := w.checker()
	checker.Interval, checker.Notify = pollInterval, nil
	if err := checker.Ready(ctx, healthObjects(changed)); err != nil {
		return err
	}
	var wanted []string
	for _, crd := range changed {
		wanted = append(wanted, manifest.APIVersions(crd)...)
	}
	err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) {
		w.discovery.Invalidate()
		on, err := w.stage()
		return err == nil && !slices.ContainsFunc(wanted, func(api string) bool { return !on.capabilities.APIVersions.Has(api) }), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the API server to list the new kinds: %w", err)
	}
	return nil
}
