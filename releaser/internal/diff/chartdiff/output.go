package chartdiff

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/slipway/slipway/releaser/internal/diff/valueuse"
	"github.com/slipway/slipway/releaser/internal/manifest"
)

// Placeholder stands in the output for a required value that was not given.
const Placeholder = "required"

// An Output is all that a chart may bring to a cluster, hooks and tests included.
// An object is there once for each form that it takes.
type Output struct {
	// Objects are those of an install and an upgrade, with and without values-ha.yaml.
	Objects []manifest.Object
	// Optional are the further ones that come when optional parts are switched on.
	Optional []manifest.Object
}

// Output renders the chart with values. What on leaves out has a default. It fails only if no install or upgrade renders.
func (c *Chart) Output(ctx context.Context, values map[string]any, on Target) (Output, error) {
	on.ReleaseName, on.Namespace = cmp.Or(on.ReleaseName, c.Name()), cmp.Or(on.Namespace, c.Name())
	on.KubeVersion = cmp.Or(on.KubeVersion, commonKubeVersion(c, c))
	all := collector{chart: c, on: on, seen: map[string]bool{}}
	err := all.add(ctx, values)
	if ha, haErr := loader.LoadValues(bytes.NewReader(c.files["values-ha.yaml"])); haErr == nil && len(ha) > 0 {
		_ = all.add(ctx, loader.MergeMaps(ha, values)) // it may need more values, which nobody gives who does not use it
	}
	if err != nil {
		return Output{}, err
	}
	out := Output{Objects: all.objects}
	all.objects = nil
	all.addSwitched(ctx, values, leaves(switches(c.defaults)))
	out.Optional = all.objects
	return out, ctx.Err()
}

// Annotation returns an annotation of Chart.yaml.
func (c *Chart) Annotation(key string) string { return c.loaded.Metadata.Annotations[key] }

// A collector parses each rendered text once.
type collector struct {
	chart   *Chart
	on      Target
	seen    map[string]bool
	objects []manifest.Object
}

// add fails only if neither an install nor an upgrade renders, since either may rely on what it looks up.
func (c *collector) add(ctx context.Context, values map[string]any) error {
	installErr := c.addOne(ctx, values, true)
	if upgradeErr := c.addOne(ctx, values, false); upgradeErr == nil {
		return nil
	}
	return installErr
}

func (c *collector) addOne(ctx context.Context, values map[string]any, isInstall bool) error {
	c.on.isInstall = isInstall
	out, err := c.chart.render(ctx, values, c.on, 0)
	if err != nil {
		return err
	}
	for _, file := range slices.Sorted(maps.Keys(out.files)) {
		if text := out.files[file]; !c.seen[text] {
			objects, err := manifest.Parse(text)
			if err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
			c.seen[text], c.objects = true, append(c.objects, objects...)
		}
	}
	return nil
}

// addSwitched turns switches on together. If the chart does not render so, it tries each half of them.
func (c *collector) addSwitched(ctx context.Context, values map[string]any, paths []valueuse.Path) {
	if len(paths) == 0 || ctx.Err() != nil {
		return
	}
	slices.SortFunc(paths, slices.Compare)
	on := values
	for _, path := range paths {
		var value any = true
		for _, key := range slices.Backward(path) {
			value = map[string]any{key: value}
		}
		on = loader.MergeMaps(on, value.(map[string]any))
	}
	if c.add(ctx, on) != nil && len(paths) > 1 {
		c.addSwitched(ctx, values, paths[:len(paths)/2])
		c.addSwitched(ctx, values, paths[len(paths)/2:])
	}
}
