package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	helmengine "helm.sh/helm/v4/pkg/engine"
	release "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
	"github.com/slipway/slipway/releaser/internal/diff/chartdiff"
	"github.com/slipway/slipway/releaser/internal/manifest"
)

// A valuesCheck finds the values that the steps of an upgrade lose.
type valuesCheck struct {
	*instance
	seen    observed
	feed    Feed
	on      renderTarget
	lookups *lookupCache
	// latest is each package's last change on the way, if it has had one.
	latest map[string]change
}

// findLostValues compares each step with the one before it, since a cluster may stay on any of them. A step back loses nothing.
func (in *instance) findLostValues(ctx context.Context, seen observed, f Feed, steps []step) (lost []LostValue, err error) {
	v := valuesCheck{instance: in, seen: seen, feed: f, latest: map[string]change{}}
	v.lookups = &lookupCache{ask: helmengine.NewLookupFunction(in.config), answers: map[[4]string]lookupAnswer{}}
	v.noteStepInPlace(ctx)
	packages := seen.packages
	for n, planned := range steps {
		for _, c := range planned.changes {
			have := packages[c.name]
			if !planned.backward && c.action == ActionUpgrade && !have.runs(c.chart) && len(have.Overrides) > 0 && len(c.want.Overrides) > 0 {
				keys, err := v.checkChange(ctx, c, steps[:n+1])
				if err != nil {
					return nil, inPackage(c.name, err)
				}
				for _, key := range keys {
					lost = append(lost, LostValue{Package: c.name, Key: key, Tag: planned.id.Tag})
				}
			}
			if c.writesRevision() && c.chart != nil {
				v.latest[c.name] = c
			}
		}
		packages = packages.after(planned)
	}
	return lost, nil
}

// noteStepInPlace starts from the charts of a failed step that was left in place. What that has lost does not bar the way on.
func (v *valuesCheck) noteStepInPlace(ctx context.Context) {
	op := v.store.operation()
	if op == nil || op.Backward || !staysInPlace(op) {
		return
	}
	for name, have := range v.seen.packages {
		chart := findPackage(v.seen.channel.Find(op.Tag), name)
		if chart != nil && len(have.Overrides) > 0 && v.charts.fetch(ctx, chart) == nil {
			v.latest[name] = change{name: name, want: have.Package, chart: chart}
		}
	}
}

// checkChange returns the keys that a change of the last of steps loses.
func (v *valuesCheck) checkChange(ctx context.Context, c change, steps []step) (keys []string, err error) {
	if v.on.capabilities == nil {
		if v.on, err = v.renderTarget(); err != nil {
			return nil, err
		}
	}
	next, err := v.planned(c)
	if err != nil {
		return nil, err
	}
	before, err := v.before(ctx, c.name, next.Chart)
	if err == nil {
		keys, err = chartdiff.LostValues(ctx, before, next)
	}
	// Few charts ask for a kind that comes with the upgrade, and finding those kinds takes a rendering of each package.
	if len(keys) > 0 {
		if added := v.addedAPIVersions(ctx, steps); len(added) > 0 {
			next.On.APIVersions = slices.Concat(next.On.APIVersions, added)
			keys, err = chartdiff.LostValues(ctx, before, next)
		}
	}
	if v.lookups.outage != nil {
		return nil, v.lookups.outage
	}
	if err != nil && ctx.Err() == nil {
		// An installed chart that no longer renders must not bar every upgrade. Helm's error is left out, as it may quote a value.
		v.warnf("package %s was not checked for lost values: chart %s or the one before it does not render with them", c.name, c.want.Version)
		return nil, nil
	}
	return keys, err
}

func (v *valuesCheck) target(name, namespace string) chartdiff.Target {
	return chartdiff.Target{
		ReleaseName: name, Namespace: namespace, Lookup: v.lookups.lookup,
		KubeVersion: v.on.capabilities.KubeVersion.Version, APIVersions: v.on.capabilities.APIVersions,
	}
}

// planned returns a package as a change leaves it.
func (v *valuesCheck) planned(c change) (r chartdiff.Release, err error) {
	r = chartdiff.Release{Values: c.want.Overrides, On: v.target(c.want.ReleaseName, c.want.Namespace)}
	if c.want.HA {
		c.want.Overrides = nil
		if _, r.Preset, err = v.charts.unpack(c); err != nil {
			return r, err
		}
	}
	a := v.charts.archive(c.chart)
	if a.recorded {
		return r, errors.New("only Helm's record has the chart")
	}
	r.Chart, err = chartdiff.Load(a.data)
	return r, err
}

// before returns a package as its next change finds it. Helm's record has the installed chart, but not its subcharts.
func (v *valuesCheck) before(ctx context.Context, name string, next *chartdiff.Chart) (r chartdiff.Release, err error) {
	if c, changed := v.latest[name]; changed {
		return v.planned(c)
	}
	have, running := v.seen.packages[name], v.seen.running[name]
	// The record does not name a subchart that is switched off.
	if hasSubcharts(running) || next.HasSubcharts() {
		chart, err := v.fetchInstalled(ctx, have)
		if err == nil && !v.charts.archive(chart).recorded {
			return v.planned(change{want: have.Package, chart: chart})
		}
		if hasSubcharts(running) {
			v.warnf("the subcharts of package %s were not checked for lost values: %v", name, err)
		}
	}
	r = chartdiff.Release{Values: have.Overrides, On: v.target(have.ReleaseName, have.Namespace)}
	if have.HA {
		r.Preset, _, _ = haValues(running.Chart) // observing has read it
	}
	record, err := json.Marshal(running.Chart)
	if err == nil {
		r.Chart, err = chartdiff.LoadRecorded(record, next)
	}
	return r, err
}

func hasSubcharts(r *release.Release) bool {
	return len(describeRelease(r).dependencies) > 0 || strings.Contains(r.Manifest, "# Source: "+r.Chart.Name()+"/charts/")
}

func (v *valuesCheck) fetchInstalled(ctx context.Context, have installedPackage) (*feed.Package, error) {
	for _, channel := range cmp.Or(v.feed.Feed, &feed.Feed{}).Channels {
		for _, r := range channel.Releases {
			if i := slices.IndexFunc(r.Packages, func(p feed.Package) bool { return have.runs(&p) }); i >= 0 {
				return &r.Packages[i], v.charts.fetch(ctx, &r.Packages[i])
			}
		}
	}
	return nil, errors.New("the feed does not have the installed chart")
}

// addedAPIVersions returns those that the CRDs of steps bring to the cluster.
func (v *valuesCheck) addedAPIVersions(ctx context.Context, steps []step) (added []string) {
	for _, planned := range steps {
		for _, c := range planned.changes {
			if c.chart == nil || !c.writesRevision() {
				continue
			}
			rendered, _ := v.charts.render(ctx, c, v.on) // the preflight reports a chart that does not render
			for _, crd := range filter(rendered.all(), manifest.IsCRD) {
				added = append(added, manifest.APIVersions(crd)...)
			}
		}
	}
	return slices.DeleteFunc(added, v.on.capabilities.APIVersions.Has)
}

// A lookupCache answers the template function lookup. It asks for each object once, so that two renderings differ only by their values.
type lookupCache struct {
	ask     func(apiVersion, kind, namespace, name string) (map[string]any, error)
	answers map[[4]string]lookupAnswer
	// outage is the error of a request that may succeed another time. What was rendered with it shows nothing.
	outage error
}

type lookupAnswer struct {
	object map[string]any
	err    error
}

func (c *lookupCache) lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	key := [4]string{apiVersion, kind, namespace, name}
	a, known := c.answers[key]
	if !known {
		a.object, a.err = c.ask(apiVersion, kind, namespace, name)
		c.answers[key] = a
	}
	if errors.As(a.err, new(*url.Error)) || apierrors.IsTooManyRequests(a.err) || apierrors.IsInternalError(a.err) ||
		apierrors.IsServiceUnavailable(a.err) || apierrors.IsTimeout(a.err) {
		c.outage = fmt.Errorf("looking up a %s for the chart: %w", kind, a.err)
	}
	return values.Merge(a.object), a.err // a template may change what it gets
}
