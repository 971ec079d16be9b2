package engine

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/manifest"
)

// DefaultKubernetes is the version that [Product.Render] renders for, unless told.
const DefaultKubernetes = "v1.34.0"

// Render writes the manifests of an install, with no cluster: namespaces, CRDs,
// then each package with its install hooks. Named packages come without their
// needs unless WithNeeds is set. Nothing is written if there is an error.
func (p Product) Render(ctx context.Context, w io.Writer, r InstallRequest, kubernetes string) error {
	p, err := p.withDefaults()
	if err != nil {
		return err
	}
	on, err := offlineTarget(cmp.Or(kubernetes, DefaultKubernetes))
	if err != nil {
		return fault.Invalid("%w\nName the version of the cluster that the manifests are for.", err)
	}
	charts := newChartCache(p.Charts, r.Feed.URL, p.Mirrors)
	want := desired{namespace: cmp.Or(p.Namespace, r.Feed.Project), common: r.Common, byName: r.Settings}
	planned, err := planRender(ctx, charts, r, want)
	if err != nil {
		return err
	}
	var objects []manifest.Object
	var namespaces []string
	// byNamespace has the objects of the packages that run in a namespace, or whose product does.
	byNamespace := map[string][]manifest.Object{}
	for _, c := range planned.changes {
		// Needs are rendered even if not shown, for the APIs that their CRDs add.
		rendered, err := charts.render(ctx, c, on)
		on.crds = append(on.crds, filter(rendered.all(), manifest.IsCRD)...)
		if len(r.Packages) > 0 && !r.All && !r.WithNeeds && !slices.Contains(r.Packages, c.name) {
			continue
		}
		if err != nil {
			return refusal(inPackage(c.name, err))
		}
		ordered := rendered.inOrder(p.Plugin)
		objects = append(objects, ordered...)
		namespaces = union(namespaces, []string{c.want.Namespace})
		for _, name := range union([]string{c.want.Namespace, want.namespace}) {
			byNamespace[name] = append(byNamespace[name], ordered...)
		}
	}
	first := namespaceObjects(namespaces, objects)
	for _, namespace := range first {
		p.Plugin.LabelNamespace(namespace, byNamespace[namespace.GetName()])
	}
	text, err := manifest.Format(slices.Concat(first, filter(objects, manifest.IsCRD), reject(reject(objects, manifest.IsCRD), isNamespace))...)
	if err == nil {
		_, err = io.WriteString(w, text)
	}
	return err
}

func planRender(ctx context.Context, charts *chartCache, r InstallRequest, want desired) (planned step, err error) {
	names, err := selection(r.Release, r)
	if err == nil {
		planned, err = planRelease(nil, r.Release, names, want)
	}
	if err == nil {
		planned, err = planRedirect(nil, planned, r.Feed)
	}
	if err == nil {
		planned, err = charts.fetchStep(ctx, planned)
	}
	if err == nil {
		err = charts.checkSettings([]step{planned}, want)
	}
	return planned, err
}

// inOrder puts hooks before or after the objects, as Helm would run them, and the plugin's objects before any pod.
func (r rendering) inOrder(plugin Plugin) []manifest.Object {
	isEarly := func(hook manifest.Object) bool { return strings.Contains(hookEvents(hook), "pre-install") }
	first := plugin.First(r.objects)
	rest := reject(r.objects, func(o manifest.Object) bool { return slices.Contains(first, o) })
	return slices.Concat(r.plainCRDs, first, filter(r.hooks, isEarly), rest, reject(r.hooks, isEarly))
}

// namespaceObjects returns the Namespaces among objects, and bare ones for the other names.
func namespaceObjects(names []string, objects []manifest.Object) []manifest.Object {
	list := filter(objects, isNamespace)
	for _, name := range names {
		// A GitOps tool that prunes must not come to own Kubernetes' own.
		builtIn := name == "default" || strings.HasPrefix(name, "kube-")
		if !builtIn && !slices.ContainsFunc(list, func(o manifest.Object) bool { return o.GetName() == name }) {
			list = append(list, reference("v1", "Namespace", "", name))
		}
	}
	return list
}

// reference returns an object that has nothing but its kind and name.
func reference(apiVersion, kind, namespace, name string) manifest.Object {
	o := &unstructured.Unstructured{}
	o.SetAPIVersion(apiVersion)
	o.SetKind(kind)
	o.SetNamespace(namespace)
	o.SetName(name)
	return o
}
