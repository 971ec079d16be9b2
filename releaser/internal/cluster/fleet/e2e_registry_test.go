//go:build e2e

package fleet_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/airgap/airgaptest"
	"github.com/slipway/slipway/releaser/internal/cluster/operator/operatortest"
	"github.com/slipway/slipway/tools/testbed"
)

// TestAHubInAClosedNetwork has a Fleet, an Installation and a VersionCheck read feeds in registries.
func TestAHubInAClosedNetwork(t *testing.T) {
	w := &world{project: operatortest.NewProject(t, "tern"), global: operatortest.StartCluster(t)}
	w.global.StartOperator(t, "--controllers=installation,fleet,versioncheck")
	expired := func(p *operatortest.Project) (*airgaptest.Registry, v1alpha1.InstallationSpec) {
		inner := airgaptest.Start(t, p.Name, true)
		p.Release("1.0.0")
		p.Release("1.1.0")
		p.Bring(inner, -time.Hour, "1.0.0")
		w.global.Apply(t, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %s}, stringData: {username: ann, password: %q}}",
			p.Name, operatortest.Namespace, inner.Password))
		spec := v1alpha1.InstallationSpec{Feed: p.Feed(), Upgrade: v1alpha1.UpgradePolicy{Mode: v1alpha1.ModeAuto, WatchPeriod: "0s"}}
		spec.Feed.URL, spec.Feed.LoginSecretName, spec.Feed.AcceptExpired = inner.String(), p.Name, true
		return inner, spec
	}
	inner, template := expired(w.project)
	_, own := expired(operatortest.NewProject(t, "gull"))
	gull := &v1alpha1.Installation{ObjectMeta: metav1.ObjectMeta{Name: "gull"}, Spec: own}
	must(t, w.global.Objects.Create(t.Context(), gull))
	must(t, w.global.Objects.Create(t.Context(), secret("hq", "global", w.global.StandaloneKubeconfig(t))))
	must(t, w.global.Objects.Create(t.Context(), &v1alpha1.Fleet{ObjectMeta: metav1.ObjectMeta{Name: "tern"}, Spec: v1alpha1.FleetSpec{
		Template: template, Waves: []v1alpha1.Wave{{Name: "all", Selector: metav1.LabelSelector{MatchLabels: map[string]string{"tier": "global"}}}},
	}}))

	status := w.await(t, "all: hq v1.0.0 Ready", v1alpha1.ConditionUpToDate, v1alpha1.ReasonWaitingForBundle)
	contains(t, meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionFeedReady).Reason, v1alpha1.ReasonExpiryAccepted)
	w.project.Bring(inner, time.Hour, "1.1.0")
	w.await(t, "all: hq v1.1.0 Ready", v1alpha1.ConditionFeedReady, v1alpha1.ReasonVerified)
	contains(t, image(t, w.global), inner.Image("app")+":1.1.0@sha256:")

	testbed.Until(t, "gull is installed", func() bool {
		must(t, w.global.Objects.Get(t.Context(), client.ObjectKeyFromObject(gull), gull))
		return gull.Status.Tag == "v1.0.0"
	})
	kubernetes, public := operatortest.NewProject(t, "kubernetes"), airgaptest.Start(t, "kubernetes", false)
	kubernetes.Release("1.99.0")
	kubernetes.Bring(public, time.Hour)
	check := &v1alpha1.VersionCheck{
		ObjectMeta: metav1.ObjectMeta{Name: "default"}, Spec: v1alpha1.VersionCheckSpec{URL: public.String(), PublicKeys: kubernetes.Feed().PublicKeys},
	}
	must(t, w.global.Objects.Create(t.Context(), check))
	testbed.Until(t, "the versions are checked", func() bool {
		must(t, w.global.Objects.Get(t.Context(), client.ObjectKeyFromObject(check), check))
		return check.Status.Latest == "v1.99.0"
	})
	if found := check.Status.Products[0]; found.Name != "gull" || found.Available != "v1.1.0" || found.FeedError != "" {
		t.Errorf("got %+v", found)
	}
	contains(t, strings.Join(check.Status.Warnings, "\n"), "the feed of gull expired")
}
