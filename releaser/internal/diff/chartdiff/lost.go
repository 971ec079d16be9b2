package chartdiff

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/slipway/slipway/releaser/internal/diff/valueuse"
)

// A Release is a chart as one user runs it.
type Release struct {
	Chart *Chart
	// Values are the user's. They lie over Preset, such as values-ha.yaml, which is not.
	Values, Preset map[string]any
	On             Target
}

// LostValues returns the values that the user sets in both releases, and that have an effect on the installed
// one and none on the next. Their paths are spelled as for `helm --set`, in order. A list is one value.
//
// A value has an effect on the installed chart if that renders something else without it. It has
// none on the next chart if that renders the same without it, and with another value in its place.
// It is not lost if the next chart still reads it, and something other than that chart's defaults switches it off.
func LostValues(ctx context.Context, installed, next Release) (lost []string, err error) {
	paths := slices.DeleteFunc(leaves(next.Values), func(p valueuse.Path) bool { return !installed.changes(p) })
	if len(paths) == 0 {
		return nil, nil
	}
	if next.On.KubeVersion == "" { // there is no cluster
		next.On.KubeVersion = commonKubeVersion(installed.Chart, next.Chart)
		installed.On.KubeVersion = next.On.KubeVersion
	}
	before, err := newProbe(ctx, installed)
	if err != nil {
		return nil, err
	}
	after, err := newProbe(ctx, next)
	if err != nil {
		return nil, err
	}
	for _, p := range paths {
		// All that the installed chart did with the value was to copy it, and the next does so too.
		if after.usage.CopiesAll() && !before.usage.Reads(p) {
			continue
		}
		if after.needs(ctx, p) || !before.needs(ctx, p) {
			continue
		}
		if !after.heeds(ctx, p, installed.Chart) && !after.isSwitchedOff(ctx, p, installed) {
			lost = append(lost, p.String())
		}
	}
	return lost, ctx.Err()
}

// leaves returns the paths of the values that hold no others.
func leaves(values map[string]any) []valueuse.Path {
	return slices.DeleteFunc(declaredPaths(values, nil), func(p valueuse.Path) bool {
		value, _ := lookUp(values, p)
		inner, _ := value.(map[string]any)
		return len(inner) > 0
	})
}

// changes reports whether the user sets the value at p to something other than it would be.
func (r Release) changes(p valueuse.Path) bool {
	value, set := lookUp(r.Values, p)
	otherwise, preset := lookUp(r.Preset, p)
	if !preset {
		otherwise, _ = lookUp(r.Chart.defaults, p)
	}
	return set && !reflect.DeepEqual(value, otherwise)
}

func (r Release) render(ctx context.Context) (output, error) {
	return r.Chart.render(ctx, loader.MergeMaps(r.Preset, r.Values), r.On, 0)
}

func (r Release) withValues(values map[string]any) Release {
	r.Values = values
	return r
}

// A probe holds what a release renders.
type probe struct {
	Release
	usage *valueuse.Usage
	base  output
}

func newProbe(ctx context.Context, r Release) (p probe, err error) {
	p = probe{Release: r}
	if p.usage, err = r.Chart.usage(); err == nil {
		p.base, err = r.render(ctx)
	}
	if err != nil {
		return p, fmt.Errorf("rendering chart %s %s: %w", r.Chart.Name(), r.Chart.Version(), err)
	}
	return p, nil
}

// needs reports whether the chart renders something else without the value at path.
func (p probe) needs(ctx context.Context, path valueuse.Path) bool {
	return p.differs(ctx, path, nil)
}

// heeds reports whether the chart renders something else with another value at path. It may have made the user's its default.
func (p probe) heeds(ctx context.Context, path valueuse.Path, installed *Chart) bool {
	value, _ := lookUp(p.Values, path)
	return slices.ContainsFunc(others(value, installed, path), func(other any) bool { return p.differs(ctx, path, &other) })
}

// differs reports whether the chart renders something else with another value at path, or with none if that is nil.
// A chart that copies all values does so for any path, so there the value must also be one that the chart knows.
func (p probe) differs(ctx context.Context, path valueuse.Path, value *any) bool {
	if p.usage.CopiesAll() && !p.usage.Reads(path) && !p.Chart.knows(path) {
		return false
	}
	out, err := p.withValues(replaced(p.Values, path, value)).render(ctx)
	if err != nil {
		// A chart may fail on a value that it never uses, if the map that held it is gone too.
		return p.usage.Reads(path)
	}
	return !maps.Equal(out.files, p.base.files) || len(out.refusals) > len(p.base.refusals)
}

// isSwitchedOff reports whether the value at path would have an effect but for the user's other values, or what the cluster holds.
func (p probe) isSwitchedOff(ctx context.Context, path valueuse.Path, installed Release) bool {
	if !p.usage.Reads(path) {
		return false
	}
	value, _ := lookUp(p.Values, path)
	asBefore, withoutCluster := p.withValues(installed.Values), p.Release
	asBefore.Preset, withoutCluster.On.Lookup = installed.Preset, nil
	variants := []Release{asBefore, withoutCluster, p.withValues(nested(path, value))}
	for _, other := range leaves(p.Values) {
		if slices.Equal(other, path) || !p.usage.Reads(other) {
			continue
		}
		// To set a switch to its default is a choice too.
		choice, _ := lookUp(p.Values, other)
		if on, isSwitch := choice.(bool); isSwitch {
			variants = append(variants, p.withValues(replaced(p.Values, other, new(any(!on)))))
		} else if p.changes(other) {
			variants = append(variants, p.withValues(replaced(p.Values, other, nil)))
		}
	}
	return slices.ContainsFunc(variants, func(r Release) bool {
		base, err := r.render(ctx)
		variant := probe{r, p.usage, base}
		return err == nil && (variant.needs(ctx, path) || !r.changes(path) && variant.heeds(ctx, path, installed.Chart))
	})
}

// nested returns values that hold nothing but value at p.
func nested(p valueuse.Path, value any) map[string]any {
	if len(p) > 1 {
		value = nested(p[1:], value)
	}
	return map[string]any{p[0]: value}
}

// knows reports whether the chart declares the value at p, or an empty map for users to put it in.
func (c *Chart) knows(p valueuse.Path) bool {
	for n := len(p); n > 0; n-- {
		if value, found := lookUp(c.defaults, p[:n]); found {
			return n == len(p) || withoutEmpty(value) == nil
		}
	}
	return false
}

// others returns values to try in the place of the user's: the installed chart's default, and one of the same type.
func others(value any, installed *Chart, p valueuse.Path) []any {
	byDefault, _ := lookUp(installed.defaults, p)
	switch value := value.(type) {
	case bool:
		return []any{!value}
	case string:
		return []any{byDefault, value + "x"}
	case float64:
		return []any{byDefault, value + 1}
	case int64:
		return []any{byDefault, value + 1}
	}
	return []any{byDefault}
}

// replaced returns values with another value at p, or with none if that is nil. A map that this empties goes too.
func replaced(values map[string]any, p valueuse.Path, value *any) map[string]any {
	changed := maps.Clone(values)
	delete(changed, p[0])
	if inner, ok := values[p[0]].(map[string]any); ok && len(p) > 1 {
		if inner = replaced(inner, p[1:], value); len(inner) > 0 {
			changed[p[0]] = inner
		}
	} else if value != nil {
		changed[p[0]] = *value
	}
	return changed
}
