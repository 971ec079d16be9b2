package install

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/manifest"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// DefaultKubernetes is the version that [Product.Render] renders for, unless told.
const DefaultKubernetes = "v1.34.0"

// Render writes the manifests of an install, with no cluster: namespaces, CRDs,
// then each package with its install hooks. Named packages come without their
// needs unless WithNeeds is set. Nothing is written if there is an error.
func (p Product) Render(ctx context.Context, w io.Writer, o InstallOptions, kubernetes string) error {
	s, err := p.newSession()
	if err != nil {
		return err
	}
	on := stage{capabilities: chartutil.DefaultCapabilities.Copy()}
	v, err := feed.KubernetesVersion(cmp.Or(kubernetes, DefaultKubernetes))
	if err != nil {
		return fault.Invalid("%w\nName the version of the cluster that the manifests are for.", err)
	}
	on.capabilities.KubeVersion = chartutil.KubeVersion{Version: "v" + v.String(), Major: fmt.Sprint(v.Major()), Minor: fmt.Sprint(v.Minor())}
	s.kubernetes = kubernetes
	planned, shown, err := s.planRender(ctx, o)
	if err != nil {
		return err
	}
	var namespaces, injected []string
	var crds, others []manifest.Object
	for _, c := range planned.changes {
		// Needs are rendered even if not shown, for the APIs that their CRDs add.
		r, err := s.render(c, on)
		on.crds = append(on.crds, onlyCRDs(r.all())...)
		if !shown(c.name) {
			continue
		}
		if err != nil {
			return refusal(fmt.Errorf("package %s: %w", c.name, err))
		}
		namespaces, crds = union(namespaces, []string{c.want.Namespace}), append(crds, onlyCRDs(r.all())...)
		others = append(others, slices.DeleteFunc(r.inOrder(), manifest.IsCRD)...)
		if slices.ContainsFunc(r.inOrder(), isInjectorConfig) {
			injected = append(injected, c.want.Namespace, s.wish.namespace)
		}
	}
	first := namespaceObjects(namespaces, others)
	for _, namespace := range first {
		if slices.Contains(injected, namespace.GetName()) && undecided(namespace) {
			manifest.AddMetadata(namespace, map[string]string{v1alpha1.LabelInject: v1alpha1.InjectEnabled}, nil)
		}
	}
	text, err := manifest.Format(slices.Concat(first, crds, slices.DeleteFunc(others, isNamespace))...)
	if err == nil {
		_, err = io.WriteString(w, text)
	}
	return err
}

func (s *session) planRender(ctx context.Context, o InstallOptions) (planned step, shown func(string) bool, err error) {
	if err := s.prepare(ctx, o.Channel, o.Version != "", wishes{common: o.Common, byName: o.Settings}); err != nil {
		return step{}, nil, err
	}
	s.wish.namespace = cmp.Or(s.Namespace, s.Name)
	r, err := s.releaseToInstall(o)
	if err != nil {
		return step{}, nil, err
	}
	names, err := selection(r, o)
	if err == nil {
		planned, err = planRelease(nil, r, names, s.wish)
	}
	if err == nil {
		planned, err = s.fetch(ctx, planned)
	}
	if err == nil {
		err = s.checkWishes([]step{planned})
	}
	return planned, func(name string) bool { return len(o.Packages) == 0 || o.WithNeeds || slices.Contains(names, name) }, err
}

// inOrder puts hooks before or after the objects, as Helm would run them, and InjectorConfigs before any pod.
func (r rendering) inOrder() []manifest.Object {
	var before, after []manifest.Object
	for _, hook := range r.hooks {
		if strings.Contains(hook.GetAnnotations()["helm.sh/hook"], "pre-install") {
			before = append(before, hook)
		} else {
			after = append(after, hook)
		}
	}
	configs := configsAmong(r.objects)
	rest := slices.DeleteFunc(slices.Clone(r.objects), func(o manifest.Object) bool { return slices.Contains(configs, o) })
	return slices.Concat(r.plainCRDs, configs, before, rest, after)
}

func isNamespace(o manifest.Object) bool { return manifest.Kind(o) == "Namespace" }

// namespaceObjects returns the Namespaces among objects, and bare ones for the other names.
func namespaceObjects(names []string, objects []manifest.Object) []manifest.Object {
	list := slices.DeleteFunc(slices.Clone(objects), func(o manifest.Object) bool { return !isNamespace(o) })
	for _, name := range names {
		// A GitOps tool that prunes must not come to own Kubernetes' own.
		builtIn := name == "default" || strings.HasPrefix(name, "kube-")
		if !builtIn && !slices.ContainsFunc(list, func(o manifest.Object) bool { return o.GetName() == name }) {
			list = append(list, &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": name}}})
		}
	}
	return list
}

// refusal classes a chart's fault as a refusal, unless it is the user's values.
func refusal(err error) error {
	if err == nil || fault.ExitStatus(err) != fault.ExitFailed {
		return err
	}
	return fault.Refused("%w", err)
}
