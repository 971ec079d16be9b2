package install

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	"helm.sh/helm/v3/pkg/strvals"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/manifest"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

const (
	// MaxValuesSize is the size of the largest values file. Helm's record of a release holds 1 MiB.
	MaxValuesSize = 1 << 20

	haFile = "values-ha.yaml"
)

// An archive is a fetched chart. It stays packed, because Helm changes a chart as it uses it.
type archive struct {
	data           []byte
	library, hasHA bool
	// looksUp says that a template may read the cluster.
	looksUp bool
}

// fetch gets a step's charts, and takes out the libraries, which cannot be installed.
func (s *session) fetch(ctx context.Context, planned step) (step, error) {
	fetched := make([]archive, len(planned.changes))
	var group errgroup.Group
	group.SetLimit(4)
	for i, c := range planned.changes {
		if c.chart != nil {
			group.Go(func() (err error) {
				fetched[i], err = s.fetchChart(ctx, *c.chart)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return step{}, err
	}
	var libraries []string
	for i, c := range planned.changes {
		if c.chart != nil {
			s.archives[c.chart.Digest] = fetched[i]
		}
		if fetched[i].library {
			libraries = append(libraries, c.name)
		}
	}
	return planned.without(libraries), nil
}

func (s *session) fetchChart(ctx context.Context, p feed.Package) (archive, error) {
	if a, ok := s.archives[p.Digest]; ok {
		return a, nil
	}
	mirrors := s.Mirrors
	if mirrors == nil {
		mirrors = s.state.Feed.Mirrors
	}
	data, err := s.Source.Chart(ctx, s.FeedURL, p, mirrors...)
	if err != nil {
		return archive{}, err
	}
	c, err := loader.LoadArchive(bytes.NewReader(data))
	if err != nil {
		return archive{}, fault.Refused("chart %s %s cannot be read: %w\nTell the project's maintainers.", p.Chart, p.Version, err)
	}
	if c.Name() != p.Chart || c.Metadata.Version != p.Version {
		return archive{}, fault.Refused("the feed's chart %s %s calls itself %s %s\nTell the project's maintainers.", p.Chart, p.Version, c.Name(), c.Metadata.Version)
	}
	_, hasHA, _ := haValues(c)
	return archive{data: data, library: c.Metadata.Type == "library", hasHA: hasHA, looksUp: looksUp(c)}, nil
}

func looksUp(c *chart.Chart) bool {
	return slices.ContainsFunc(c.Templates, func(f *chart.File) bool { return bytes.Contains(f.Data, []byte("lookup ")) }) ||
		slices.ContainsFunc(c.Dependencies(), looksUp)
}

// checkWishes refuses settings that cannot be met, or would do nothing.
func (s *session) checkWishes(steps []step) error {
	var asked []string
	available := false
	for _, planned := range steps {
		for _, c := range planned.changes {
			if err := checkPlace(c.want.Place); err != nil {
				return err
			}
			if c.chart == nil || !c.want.HA {
				continue
			}
			hasHA := s.archives[c.chart.Digest].hasHA
			if s.wish.of(c.name).HA != nil {
				asked, available = union(asked, []string{c.name}), available || hasHA
			}
			if running := s.running[c.name]; running != nil && !hasHA {
				if _, had, _ := haValues(running.Chart); had {
					s.voice.warnf("chart %s %s no longer has %s, so ha does nothing for package %s", c.chart.Chart, c.chart.Version, haFile, c.name)
				}
			}
		}
	}
	if len(asked) > 0 && !available {
		return fault.Invalid("there is no %s in the chart of %s\nLeave out --ha.", haFile, strings.Join(asked, " or "))
	}
	return s.wish.unused(steps)
}

func checkPlace(p state.Place) error {
	if chartutil.ValidateReleaseName(p.ReleaseName) != nil || len(validation.IsDNS1123Label(p.Namespace)) > 0 {
		return fault.Invalid("%.200q cannot be a Helm release's namespace and name\nUse lower-case letters, digits and hyphens: at most 63 and 53 of them.", p.String())
	}
	return nil
}

func haValues(c *chart.Chart) (ha map[string]any, found bool, err error) {
	i := slices.IndexFunc(c.Files, func(f *chart.File) bool { return f.Name == haFile })
	if i < 0 {
		return nil, false, nil
	}
	if ha, err = readValues(c.Files[i].Data); err != nil {
		return nil, true, fmt.Errorf("%s of chart %s: %w", haFile, c.Name(), err)
	}
	return ha, true, nil
}

// unpack returns a change's chart, and the values to give Helm with it.
func (s *session) unpack(c change) (*chart.Chart, map[string]any, error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(s.archives[c.chart.Digest].data))
	var ha map[string]any
	if err == nil && c.want.HA {
		ha, _, err = haValues(loaded)
	}
	return loaded, values.Merge(ha, c.want.Overrides), err
}

// A rendering is a package's objects.
type rendering struct {
	// plainCRDs are those in crds/, which Helm does not count among a release's objects.
	plainCRDs, objects []manifest.Object
	// hooks are those of the install or upgrade.
	hooks []manifest.Object
}

func (r rendering) all() []manifest.Object { return slices.Concat(r.plainCRDs, r.objects) }

func onlyCRDs(objects []manifest.Object) []manifest.Object {
	return slices.DeleteFunc(slices.Clone(objects), func(o manifest.Object) bool { return !manifest.IsCRD(o) })
}

func crdNames(objects []manifest.Object) []string {
	var names []string
	for _, o := range onlyCRDs(objects) {
		names = append(names, o.GetName())
	}
	return names
}

func chartCRDs(c *chart.Chart) ([]manifest.Object, error) {
	var crds []manifest.Object
	for _, file := range c.CRDObjects() {
		objects, err := manifest.Parse(string(file.File.Data))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Filename, err)
		}
		crds = append(crds, objects...)
	}
	return crds, nil
}

// A stage is the cluster that a chart is rendered for.
type stage struct {
	capabilities *chartutil.Capabilities
	// crds will be there by then.
	crds []manifest.Object
	// config, if set, lets templates look objects up.
	config *rest.Config
}

// render does what Helm will do with a change's chart.
func (s *session) render(c change, on stage) (r rendering, err error) {
	loaded, given, err := s.unpack(c)
	if err == nil {
		err = chartutil.ProcessDependenciesWithMerge(loaded, given)
	}
	if err == nil {
		r.plainCRDs, err = chartCRDs(loaded)
	}
	if err != nil || c.action == ActionKeep {
		return r, err
	}
	capabilities := on.capabilities.Copy()
	for _, crd := range slices.Concat(on.crds, r.plainCRDs) {
		capabilities.APIVersions = slices.Concat(capabilities.APIVersions, manifest.APIVersions(crd))
	}
	if want, have := loaded.Metadata.KubeVersion, capabilities.KubeVersion.Version; want != "" && !chartutil.IsCompatibleRange(want, have) {
		return r, fmt.Errorf("%w: it is %s, but the chart needs %q", feed.ErrKubernetes, have, want)
	}
	options := chartutil.ReleaseOptions{
		Name: c.want.ReleaseName, Namespace: c.want.Namespace, Revision: c.want.Revision + 1,
		IsInstall: c.action == ActionInstall, IsUpgrade: c.action != ActionInstall,
	}
	input, err := chartutil.ToRenderValues(loaded, given, options, capabilities)
	if err != nil {
		return r, fault.Invalid("%s\nChange the values with --set or --values.", strings.Join(strings.Fields(err.Error()), " "))
	}
	var renderer engine.Engine
	if on.config != nil {
		renderer = engine.New(on.config)
	}
	files, err := renderer.Render(loaded, input)
	if err == nil {
		err = r.read(files, options.IsInstall)
	}
	manifest.SetNamespace(slices.Concat(r.objects, r.hooks), c.want.Namespace, slices.Concat(on.crds, onlyCRDs(r.all())))
	return r, err
}

func (r *rendering) read(files map[string]string, install bool) error {
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	hooks, documents, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return err
	}
	for _, d := range documents {
		objects, err := manifest.Parse(d.Content)
		if err != nil {
			return fmt.Errorf("%s: %w", d.Name, err)
		}
		r.objects = append(r.objects, objects...)
	}
	events := []release.HookEvent{release.HookPreUpgrade, release.HookPostUpgrade}
	if install {
		events = []release.HookEvent{release.HookPreInstall, release.HookPostInstall}
	}
	slices.SortStableFunc(hooks, func(a, b *release.Hook) int { return cmp.Compare(a.Weight, b.Weight) })
	for _, h := range hooks {
		if slices.Contains(h.Events, events[0]) || slices.Contains(h.Events, events[1]) {
			objects, err := manifest.Parse(h.Manifest)
			if err != nil {
				return fmt.Errorf("%s: %w", h.Path, err)
			}
			r.hooks = append(r.hooks, objects...)
		}
	}
	return nil
}

// ParseValues merges values files, then --set expressions, as Helm does.
func ParseValues(files [][]byte, sets []string) (map[string]any, error) {
	merged := map[string]any{}
	for _, data := range files {
		if len(data) > MaxValuesSize {
			return nil, fault.Invalid("the values are larger than %d MiB\nKeep large values in a ConfigMap or Secret of their own.", MaxValuesSize>>20)
		}
		layer, err := readValues(data)
		if err != nil {
			return nil, fault.Invalid("the values cannot be read: %w\n%s", err, textfile.YAMLFix(data, err, "Write them as a YAML map."))
		}
		merged = values.Merge(merged, layer)
	}
	for _, set := range sets {
		if err := strvals.ParseInto(set, merged); err != nil {
			return nil, fault.Invalid("--set cannot be read: %w\nWrite it as key=value, such as image.tag=1.2.", err)
		}
	}
	return merged, nil
}
