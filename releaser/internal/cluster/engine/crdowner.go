package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"helm.sh/helm/v4/pkg/storage"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/manifest"
)

// crdOwners decides whether a live CRD is the product's. One may pass from
// one of its packages to another, and from crds/ to templates/.
type crdOwners struct {
	*instance
	ownership
}

// check returns the foreign owner of a live CRD, or nothing if the package may write it.
// If the CRD is required, a foreign owner is a refusal.
func (o crdOwners) check(ctx context.Context, want, live manifest.Object, required bool) (string, error) {
	if live == nil {
		return "", nil
	}
	owner, err := o.foreignOwner(ctx, want, live, o.take && required)
	switch {
	case owner == "" || !required:
		return owner, err
	case manifest.Owner(live) != "":
		return owner, ownedByGitOps("CRD "+live.GetName(), owner)
	case owner == noRelease:
		return owner, fault.Refused("CRD %s exists, and belongs to %s\nTurn it off in the chart's values, or hand it over: %s", live.GetName(), owner, o.handOver(live.GetName()))
	}
	return owner, fault.Refused("CRD %s exists, and belongs to %s\nRemove it there, or turn it off in the chart's values.", live.GetName(), owner)
}

func (o crdOwners) handOver(names ...string) string {
	return fmt.Sprintf("kubectl annotate crd %s %s=%s@0.0.0", strings.Join(names, " "), manifest.ReleaseAnnotation, o.store.name)
}

// warnOfForeign gives one warning for the CRDs of each owner.
func (o crdOwners) warnOfForeign(byOwner map[string][]string) {
	for _, owner := range slices.Sorted(maps.Keys(byOwner)) {
		names := byOwner[owner]
		subject := "CRD " + names[0]
		if len(names) > 1 {
			subject = fmt.Sprintf("each of %d CRDs, such as %s,", len(names), names[0])
		}
		if owner == noRelease {
			o.warnf("%s cannot be shown to be part of %s, and is left as it is; to hand it over: %s", subject, o.store.name, o.handOver(names...))
		} else {
			o.warnf("%s belongs to %s, and is left as it is", subject, owner)
		}
	}
}

const noRelease = "no Helm release"

// foreignOwner names a CRD's owner, unless that is the product. want may be nil.
func (o crdOwners) foreignOwner(ctx context.Context, want, live manifest.Object, take bool) (string, error) {
	owner, marked := helmOwner(live), manifest.WrittenBy(live, o.store.name)
	if other, err := o.otherCopy(ctx, live); other != "" || err != nil {
		return other, err
	}
	inProduct := owner == o.place || slices.Contains(o.siblings, owner)
	switch {
	case manifest.Owner(live) != "" && !take && (!o.take || !inProduct && !o.wasBroughtByFlux(ctx, live)):
		return manifest.Owner(live), nil
	case inProduct, owner == state.Place{} && (marked || take || manifest.Owner(live) != ""):
		return "", nil
	case owner == state.Place{}:
		if ours, err := o.wasInstalledByHelm(ctx, want, live); ours || err != nil {
			return "", err
		}
		return noRelease, nil
	}
	// One that an uninstall or a failed step left behind names a release that is gone.
	if marked || take {
		if h, err := o.history(owner); err != nil || h.running() == nil {
			return "", err
		}
	}
	return "Helm release " + owner.String(), nil
}

// namespaceAnnotation tells apart the copies of a product, on a CRD or a Namespace that one of them has made.
const namespaceAnnotation = "slipway.dev/product-namespace"

// otherCopy names the copy of the product in another namespace that has made a CRD, if that copy is still there.
func (o crdOwners) otherCopy(ctx context.Context, live manifest.Object) (string, error) {
	namespace := live.GetAnnotations()[namespaceAnnotation]
	if namespace == "" || namespace == o.store.namespace {
		return "", nil
	}
	found, err := state.Find(ctx, o.client, namespace, o.store.name)
	if len(found) > 0 || apierrors.IsForbidden(err) {
		return o.store.name + " in namespace " + namespace, nil
	}
	return "", err
}

// A releaseOrigin is what Helm's records say about the CRDs that helm may have made for a release.
type releaseOrigin struct {
	firstDeployed time.Time
	// managers are the field managers of the oldest record, and so the names of the program that linked Helm.
	managers []string
	// crds are those in the crds/ of its revisions, and objects all that those had.
	crds, objects []manifest.Object
}

// origin reads a release's records once for all its CRDs. It is zero for a release that has none.
func (in *instance) origin(ctx context.Context, place state.Place) (releaseOrigin, error) {
	read, _ := in.origins.LoadOrStore(place, sync.OnceValues(func() (origin releaseOrigin, err error) {
		h, err := in.history(place)
		if len(h) == 0 {
			return origin, err
		}
		origin.firstDeployed = h[0].Info.FirstDeployed
		name := fmt.Sprintf("%s.%s.v%d", storage.HelmStorageType, place.ReleaseName, h[0].Version)
		record, err := in.metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(place.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return origin, fmt.Errorf("reading Helm release %s: %w", place, err)
		}
		for _, entry := range record.ManagedFields {
			origin.managers = append(origin.managers, entry.Manager)
		}
		if origin.objects, err = h.objects(); err == nil {
			origin.crds, err = in.chartCopies(ctx, h)
		}
		return origin, err
	}))
	return read.(func() (releaseOrigin, error))()
}

// wasBroughtByFlux reports whether Flux has labelled a CRD from crds/ as it labelled this release's other objects.
func (o crdOwners) wasBroughtByFlux(ctx context.Context, live manifest.Object) bool {
	helmRelease := func(of manifest.Object) string {
		return of.GetLabels()["helm.toolkit.fluxcd.io/namespace"] + "/" + of.GetLabels()["helm.toolkit.fluxcd.io/name"]
	}
	origin, _ := o.origin(ctx, o.place) // with no record there is no evidence
	return helmRelease(live) != "/" && slices.ContainsFunc(origin.objects, func(other manifest.Object) bool { return helmRelease(other) == helmRelease(live) })
}

// wasInstalledByHelm looks for evidence that helm made an unmarked CRD from the crds/ of one
// of the product's packages, since helm does not record that. The CRD must have been written
// by helm alone, just before that release's first revision, and be exactly that chart's.
func (o crdOwners) wasInstalledByHelm(ctx context.Context, want, live manifest.Object) (bool, error) {
	for _, place := range o.siblings {
		origin, err := o.origin(ctx, place)
		if err != nil {
			return false, err
		}
		byOther := slices.ContainsFunc(manifest.OtherManagers(live, "spec", "versions"), func(entry metav1.ManagedFieldsEntry) bool {
			return manifest.IsKubectl(entry) || !slices.Contains(origin.managers, entry.Manager)
		})
		if byOther || !justBefore(live.GetCreationTimestamp(), origin.firstDeployed) {
			continue
		}
		copies := filter(origin.crds, func(crd manifest.Object) bool { return manifest.IsCRD(crd) && crd.GetName() == live.GetName() })
		if want != nil && place == o.place {
			copies = append(copies, want)
		}
		for _, crd := range copies {
			if same, err := o.hasSpec(ctx, live, crd); same || err != nil {
				return same, err
			}
		}
	}
	return false, nil
}

// justBefore allows for helm's wait of up to a minute for its CRDs, and for a workstation's clock.
func justBefore(created metav1.Time, deployed time.Time) bool {
	age := deployed.Sub(created.Time)
	return age > -time.Minute && age < 2*time.Minute
}

// chartCopies returns the crds/ of a release's revisions. Helm's records lack those of subcharts, which the feed's charts have.
func (in *instance) chartCopies(ctx context.Context, h history) (copies []manifest.Object, err error) {
	for _, r := range h {
		crds, err := chartCRDs(r.Chart)
		if p := in.store.feed.findChart(r.Chart.Name(), r.Chart.Metadata.Version); err == nil && p != nil && len(r.Chart.Metadata.Dependencies) > 0 {
			// The registry of a closed network has only the releases that bundles have brought.
			if whole, fetchErr := in.charts.crds(ctx, p); in.store.feed.Registry == nil || !errors.Is(fetchErr, source.ErrMissing) {
				crds, err = whole, fetchErr
			}
		}
		if err != nil {
			return nil, err
		}
		copies = append(copies, crds...)
	}
	return copies, nil
}

// hasSpec asks the API server, which fills in defaults, whether crd would change the spec of live.
func (o crdOwners) hasSpec(ctx context.Context, live, crd manifest.Object) (bool, error) {
	next, err := manifest.Advance(live, crd, manifest.Writer{Product: o.store.name})
	if err != nil {
		return false, nil //nolint:nilerr // it lacks a version that live has
	}
	tried, err := o.serverSideApply(ctx, next, live, true)
	if isRejection(err) {
		return false, nil
	}
	return err == nil && tried.GetGeneration() == live.GetGeneration(), err
}
