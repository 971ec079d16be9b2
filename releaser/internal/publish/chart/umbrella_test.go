package chart

import (
	"fmt"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

func crdOf(kind string) string {
	return fmt.Sprintf("apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: %ss.tern.test}\nspec: {group: tern.test, names: {kind: %s}}\n", strings.ToLower(kind), kind)
}

func umbrellaOf(t *testing.T, name string, changes project, log *strings.Builder) (Chart, error) {
	source := chartAt("core", "tern-core", "0.0.0", "").with(
		chartAt("viz", "viz", "0.0.0", "kubeVersion: '>=1.30.0'\n"),
		chartAt("tap", "tern-tap", "0.0.0", ""),
		project{
			"lib/Chart.yaml":            "apiVersion: v2\nname: lib\nversion: 0.0.0\ntype: library\n",
			"core/templates/route.yaml": crdOf("Route"), "core/templates/policy.yaml": crdOf("Policy"),
			"tap/templates/use.yaml": "apiVersion: tern.test/v1\nkind: Route\nmetadata: {name: tap}\n",
			"viz/values.schema.json": `{"additionalProperties": false, "properties": {"image": {}, "global": {}}}`,
		}, changes)
	var members []Member
	for _, pkg := range []config.Package{
		{Name: "lib", Path: "lib"}, {Name: "core", Path: "core"},
		{Name: "viz", Path: "viz", Optional: true, Needs: []string{"core"}}, {Name: "tap", Path: "tap", Optional: true, Needs: []string{"viz"}},
	} {
		members = append(members, Member{pkg, source.pack(t, Packager{}, pkg).Path})
	}
	return Packager{Log: logTo(log)}.Umbrella(name, t.TempDir(), members, testVars())
}

func TestUmbrella(t *testing.T) {
	var log strings.Builder
	c, err := umbrellaOf(t, "tern", nil, &log)
	check(t, err)
	again, err := umbrellaOf(t, "tern", nil, &log)
	check(t, err)
	if c.File != "tern-2.0.0.tgz" || c.AppVersion != "v2.0.0" || c.SHA256 != again.SHA256 || len(c.Dependencies) != 3 {
		t.Errorf("got %+v, and then %s", c, again.SHA256)
	}
	if crds := load(t, c).CRDObjects(); len(crds) != 1 || string(crds[0].File.Data) != crdOf("Route") {
		t.Errorf("crds/ should hold the one kind in use, not %v", crds)
	}
	wantText(t, log.String(), "core/templates/route.yaml in crds/")

	for _, test := range []struct{ values, kube, want, not string }{
		{"tern-core: {image: {tag: mine}}", "v1.30.0-gke.1", "tern-core 2.0.0 mine|viz 2.0.0 dev|tern-tap 2.0.0|kind: Policy", "routes.tern.test"},
		{"tags: {viz: false, tap: false}", "v1.29.0", "tern-core 2.0.0 dev", "viz 2.0.0"},
		{"tap: {enabled: false}", "v1.30.0", "viz 2.0.0", "tern-tap"},
		{"tags: {viz: false}", "v1.30.0", "package tap needs viz, which is switched off", "ConfigMap"},
		{"", "v1.29.0", "package viz needs Kubernetes >=1.30.0", "ConfigMap"},
	} {
		loaded := load(t, c)
		values, err := chartutil.ReadValues([]byte(test.values))
		check(t, err)
		check(t, chartutil.ProcessDependenciesWithMerge(loaded, values))
		scope, err := chartutil.ToRenderValues(loaded, values, chartutil.ReleaseOptions{}, &chartutil.Capabilities{KubeVersion: chartutil.KubeVersion{Version: test.kube}})
		check(t, err)
		got := fmt.Sprint(engine.Render(loaded, scope))
		if wantText(t, got, strings.Split(test.want, "|")...); strings.Contains(got, test.not) {
			t.Errorf("with %q there is %q in:\n%s", test.values, test.not, got)
		}
	}
}

func TestAnUmbrellaThatHelmCouldNotInstallIsRefused(t *testing.T) {
	const shared = "apiVersion: v1\nkind: Service\nmetadata: {name: {{ .Release.Name }}}\n"
	for want, changes := range map[string]project{
		"both make Service tern":       {"core/templates/s.yaml": shared, "viz/templates/s.yaml": shared},
		"no other kind in the file":    {"core/templates/route.yaml": crdOf("Route") + "---\n" + shared},
		"taken from the namespace":     {"core/templates/route.yaml": crdOf("Route") + "# {{ .Release.Namespace }}\n"},
		"the umbrella and package tap": chartAt("tap", "tern", "0.0.0", ""),
	} {
		_, err := umbrellaOf(t, "tern", changes, new(strings.Builder))
		wantError(t, err, fault.ErrInvalid, want)
	}
}
