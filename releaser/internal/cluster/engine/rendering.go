package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	helmengine "helm.sh/helm/v4/pkg/engine"
	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/client-go/rest"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/manifest"
)

// A rendering is a package's objects.
type rendering struct {
	// plainCRDs are those in crds/, which Helm does not count among a release's objects.
	plainCRDs, objects []manifest.Object
	// hooks are those of the change, in the order in which they run.
	hooks []manifest.Object
	// hasDeleteHooks says that an uninstall would run some. It is set only for a chart that was rendered.
	hasDeleteHooks bool
}

func (r rendering) all() []manifest.Object { return slices.Concat(r.plainCRDs, r.objects) }

// readRevision returns what Helm has recorded, with the hooks of the given events.
// The record lacks the crds/ of subcharts. A nil revision has no objects.
func readRevision(revision *release.Release, events ...release.HookEvent) (r rendering, err error) {
	if revision == nil {
		return r, nil
	}
	if r.plainCRDs, err = chartCRDs(revision.Chart); err != nil {
		return r, err
	}
	if r.objects, err = manifest.Parse(revision.Manifest); err == nil {
		r.hooks, err = hooksOf(revision.Hooks, events...)
	}
	if err != nil {
		return r, fmt.Errorf("revision %d of Helm release %s: %w", revision.Version, revision.Name, err)
	}
	manifest.SetNamespace(slices.Concat(r.objects, r.hooks), revision.Namespace, filter(r.all(), manifest.IsCRD))
	return r, nil
}

// eventsOf returns the hook events of an action.
func eventsOf(a Action) []release.HookEvent {
	switch a {
	case ActionInstall:
		return []release.HookEvent{release.HookPreInstall, release.HookPostInstall}
	case ActionUpgrade:
		return []release.HookEvent{release.HookPreUpgrade, release.HookPostUpgrade}
	case ActionRollback:
		return []release.HookEvent{release.HookPreRollback, release.HookPostRollback}
	case ActionUninstall:
		return []release.HookEvent{release.HookPreDelete, release.HookPostDelete}
	}
	return nil
}

func hooksOf(hooks []*release.Hook, events ...release.HookEvent) (objects []manifest.Object, err error) {
	hooks = slices.Clone(hooks)
	slices.SortStableFunc(hooks, func(a, b *release.Hook) int { return cmp.Compare(a.Weight, b.Weight) })
	for _, h := range hooks {
		if slices.ContainsFunc(events, func(event release.HookEvent) bool { return slices.Contains(h.Events, event) }) {
			parsed, err := manifest.Parse(h.Manifest)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", h.Path, err)
			}
			objects = append(objects, parsed...)
		}
	}
	return objects, nil
}

// hasHooks reports whether an action runs any of the hooks.
func hasHooks(hooks []*release.Hook, a Action) bool {
	return slices.ContainsFunc(hooks, func(h *release.Hook) bool {
		return slices.ContainsFunc(eventsOf(a), func(event release.HookEvent) bool { return slices.Contains(h.Events, event) })
	})
}

// describeHooks names each hook with its event, in the order in which they run.
func describeHooks(hooks []manifest.Object, a Action) (lines []string) {
	for _, event := range eventsOf(a) {
		for _, hook := range hooks {
			if strings.Contains(hookEvents(hook), event.String()) {
				lines = append(lines, event.String()+": "+manifest.Name(hook)+hook.GetGenerateName())
			}
		}
	}
	return lines
}

// A renderTarget is the cluster that a chart is rendered for.
type renderTarget struct {
	capabilities *common.Capabilities
	// crds will be there by then.
	crds []manifest.Object
	// config, if set, lets templates look objects up.
	config *rest.Config
}

// offlineTarget has the kinds that Kubernetes brings.
func offlineTarget(kubernetes string) (renderTarget, error) {
	v, err := feed.KubernetesVersion(kubernetes)
	if err != nil {
		return renderTarget{}, err
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = common.KubeVersion{Version: "v" + v.String(), Major: fmt.Sprint(v.Major()), Minor: fmt.Sprint(v.Minor())}
	return renderTarget{capabilities: capabilities}, nil
}

func (c *cluster) renderTarget() (renderTarget, error) {
	kubernetes, err := c.serverVersion()
	if err != nil {
		return renderTarget{}, err
	}
	on, err := offlineTarget(kubernetes)
	if err != nil {
		return on, err
	}
	on.config, on.capabilities.KubeVersion.Version = c.config, kubernetes
	on.capabilities.APIVersions, err = action.GetVersionSet(c.discovery)
	return on, err
}

// render does what Helm will do with a change's chart. Of a package that keeps its revision it returns crds/ alone.
func (c *chartCache) render(ctx context.Context, change change, on renderTarget) (r rendering, err error) {
	loaded, given, err := c.unpack(change)
	if err == nil {
		err = chartutil.ProcessDependencies(loaded, given)
	}
	if err == nil {
		r.plainCRDs, err = chartCRDs(loaded)
	}
	if err != nil || change.keepsRevision() {
		return r, err
	}
	capabilities := on.capabilities.Copy()
	for _, crd := range slices.Concat(on.crds, r.plainCRDs) {
		capabilities.APIVersions = slices.Concat(capabilities.APIVersions, manifest.APIVersions(crd))
	}
	if want, have := loaded.Metadata.KubeVersion, capabilities.KubeVersion.Version; want != "" && !chartutil.IsCompatibleRange(want, have) {
		return r, fmt.Errorf("%w: it is %s, but the chart needs %q", feed.ErrKubernetes, have, want)
	}
	options := common.ReleaseOptions{
		Name: change.want.ReleaseName, Namespace: change.want.Namespace, Revision: change.want.Revision + 1,
		IsInstall: change.action == ActionInstall, IsUpgrade: change.action != ActionInstall,
	}
	input, err := commonutil.ToRenderValues(loaded, given, options, capabilities)
	if err != nil {
		return r, fault.Invalid("%s\nChange the values with --set, --values or --unset.", strings.Join(strings.Fields(err.Error()), " "))
	}
	var renderer helmengine.Engine
	if on.config != nil {
		renderer = helmengine.New(on.config)
	}
	files, err := renderer.RenderWithContext(ctx, loaded, input)
	var everyHook []manifest.Object
	if err == nil {
		everyHook, err = r.read(files, change)
	}
	if err == nil {
		err = redirectRendering(change, loaded, slices.Concat(r.objects, r.hooks, everyHook))
	}
	manifest.SetNamespace(slices.Concat(r.objects, r.hooks), change.want.Namespace, slices.Concat(on.crds, filter(r.all(), manifest.IsCRD)))
	return r, err
}

// read also returns the hooks of all events, tests included, if the change redirects images.
func (r *rendering) read(files map[string]string, c change) (everyHook []manifest.Object, err error) {
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	hooks, documents, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, err
	}
	for _, d := range documents {
		objects, err := manifest.Parse(d.Content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", d.Name, err)
		}
		r.objects = append(r.objects, objects...)
	}
	r.hasDeleteHooks = hasHooks(hooks, ActionUninstall)
	if r.hooks, err = hooksOf(hooks, eventsOf(c.action)...); err != nil || c.want.Redirect == nil {
		return nil, err
	}
	return hooksOf(hooks, allEvents()...)
}
