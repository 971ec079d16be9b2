package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

const (
	// chartSecretType marks the Secrets that hold the archive of a chart with subcharts, which Helm's records lack.
	chartSecretType = "slipway.dev/chart"
	chartKey        = "chart.tgz"
)

// InstalledRelease describes the installed packages as a feed would. With
// it and no feed, [Product.Install] changes their settings, from their installed charts.
func InstalledRelease(current state.Release) *feed.Release {
	r := &feed.Release{ID: current.ID}
	for _, name := range recordedPackages(&state.State{Current: current}).inOrder() {
		p := current.Packages[name]
		r.Packages = append(r.Packages, feed.Package{
			Name: name, Chart: p.Chart, Version: p.Version, Digest: p.Digest, Needs: p.Needs,
			ReleaseName: p.ReleaseName, Namespace: p.Namespace, Optional: p.Optional != nil && *p.Optional,
		})
	}
	return r
}

func chartSecretName(place state.Place, digest string) string {
	return fmt.Sprintf("slipway.chart.%s.%.16s", place.ReleaseName, strings.TrimPrefix(digest, "sha256:"))
}

// installedArchive returns a chart that a package runs, from the cluster, or nothing if it is not there.
func (in *instance) installedArchive(ctx context.Context, want *feed.Package) (archive, error) {
	p, known := in.store.current().Current.Packages[want.Name]
	if !known || !(installedPackage{Package: p}).runs(want) {
		return archive{}, nil
	}
	kept, err := in.client.CoreV1().Secrets(p.Namespace).Get(ctx, chartSecretName(p.Place, p.Digest), metav1.GetOptions{})
	if err == nil && fmt.Sprintf("sha256:%x", sha256.Sum256(kept.Data[chartKey])) == p.Digest {
		return archive{data: kept.Data[chartKey]}, nil
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return archive{}, fmt.Errorf("reading the installed chart: %w", err)
	}
	h, err := in.history(p.Place)
	// A later revision may have a chart of the same version that someone has edited.
	recorded := h.at(p.Revision)
	if err != nil || recorded == nil || hasSubcharts(recorded) {
		return archive{}, err
	}
	data, err := json.Marshal(recorded.Chart)
	return archive{data: data, recorded: true}, err
}

// keepArchive stores a chart that has subcharts, so that its values can be changed while the feed is down.
// The latest revision that used it owns the Secret, so it goes with Helm's history.
func (d *deployer) keepArchive(ctx context.Context, c change, revision int) error {
	a := d.charts.archive(c.chart)
	if !a.hasSubcharts || len(a.data) > corev1.MaxSecretSize {
		return nil
	}
	secrets := d.client.CoreV1().Secrets(d.place.Namespace)
	record, err := secrets.Get(ctx, fmt.Sprintf("sh.helm.release.v1.%s.v%d", d.place.ReleaseName, revision), metav1.GetOptions{})
	if err != nil {
		return err
	}
	secret := &corev1.Secret{Type: chartSecretType, Data: map[string][]byte{chartKey: a.data}, ObjectMeta: metav1.ObjectMeta{
		Name: chartSecretName(d.place, c.chart.Digest), Labels: map[string]string{"app.kubernetes.io/managed-by": "slipway"},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: record.Name, UID: record.UID}},
	}}
	have, err := secrets.Get(ctx, secret.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	case err == nil && have.Type == chartSecretType && !slices.Equal(have.OwnerReferences, secret.OwnerReferences):
		secret.ResourceVersion = have.ResourceVersion
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return err
}
