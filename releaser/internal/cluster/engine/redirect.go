package engine

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/postrenderer"
	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/manifest"
)

// prepare settles where the images of a step come from, and fetches its charts.
func (in *instance) prepare(ctx context.Context, installed packageSet, planned step) (step, error) {
	planned, err := planRedirect(installed, planned, in.store.feed)
	if err != nil {
		return step{}, err
	}
	wanted := airgap.PrefixOf(in.store.current().Feed.URL)
	for _, c := range planned.changes {
		if c.action == ActionRollback && c.want.Redirect.Registry() != wanted && wanted != "" {
			in.warnf("package %s returns to images that are not in %s, as it ran them before", c.name, wanted)
		}
	}
	return in.charts.fetchStep(ctx, planned)
}

// planRedirect has a step's packages take their images from the feed's registry, or as their charts
// name them if it is in none. A package whose images move gets a new revision, also with the same chart.
// With no feed, or at a release that the registry lacks, a package keeps what it has.
func planRedirect(installed packageSet, planned step, f Feed) (step, error) {
	r := f.findRelease(planned.id.Tag)
	if r == nil {
		return planned, nil
	}
	lacking := f.Registry.Lacks(r.Tag)
	var redirect *airgap.Redirect
	if f.Registry != nil && !lacking {
		var err error
		if redirect, err = f.Registry.Redirect(r); err != nil {
			return step{}, err
		}
	}
	planned.changes = slices.Clone(planned.changes)
	for i := range planned.changes {
		c := &planned.changes[i]
		have, isInstalled := installed[c.name]
		moves := c.want.Redirect.Registry() != redirect.Registry()
		if c.action == ActionRollback && moves && redirect != nil {
			c.renderAgain(r, have, isInstalled)
		}
		switch {
		case c.chart == nil:
		case lacking && !have.runs(c.chart):
			return step{}, notBrought(f.Registry, r.Tag)
		case !lacking:
			if c.want.Redirect = redirect; moves && c.action == ActionKeep {
				c.action = ActionUpgrade
			}
		}
	}
	return planned, nil
}

// renderAgain turns the return to a revision into a new revision of the same chart and values, if r has that chart.
func (c *change) renderAgain(r *feed.Release, have installedPackage, isInstalled bool) {
	p := findPackage(r, c.name)
	if p == nil || !(installedPackage{Package: c.want}).runs(p) {
		return
	}
	c.action, c.chart, c.want.Digest, c.want.Revision = ActionUpgrade, p, p.Digest, have.Revision
	if !isInstalled {
		c.action = ActionInstall
	}
}

// redirectOf returns the redirect that a running revision has. One that helm has rendered since has none.
func redirectOf(recorded state.Package, running *release.Release) *airgap.Redirect {
	if running.Version != recorded.Revision && writtenBy(running) == "" && !strings.Contains(running.Manifest, recorded.Redirect.Registry()+"/") {
		return nil
	}
	return recorded.Redirect
}

func notBrought(registry *airgap.Registry, tag string) error {
	held := slices.Sorted(maps.Keys(registry.List))
	return fault.Refused("no bundle has brought %s to %s, which has %.300s\nPush one that has it, or name another release with --version.",
		tag, registry.Location, strings.Join(held, ", "))
}

// redirectRendering redirects the images of objects and of all hooks. It refuses those that the registry lacks.
func redirectRendering(c change, loaded *chart.Chart, objects []manifest.Object) error {
	if c.want.Redirect == nil {
		return nil
	}
	missing := c.want.Redirect.Apply(objects, airgap.Chosen(c.want.Overrides, defaultValues(loaded)...))
	if len(missing) == 0 {
		return nil
	}
	return fault.Refused("no bundle has brought these images to %s: %s\n"+
		"Push one that slipway bundle create has made with these values, or with --image for each. Or name a copy in the values.",
		c.want.Redirect.Prefix, strings.Join(missing, ", "))
}

func defaultValues(c *chart.Chart) []map[string]any {
	all := []map[string]any{c.Values}
	for _, sub := range c.Dependencies() {
		all = append(all, defaultValues(sub)...)
	}
	return all
}

// A postRenderer edits the objects and hooks that Helm has rendered, so that its record has them as they are applied.
type postRenderer struct {
	redirect *airgap.Redirect
	keeper   *generatedKeeper
}

// orNil keeps Helm from rewriting the manifests when there is nothing to edit.
func (p postRenderer) orNil() postrenderer.PostRenderer {
	if p.redirect == nil && p.keeper == nil {
		return nil
	}
	return p
}

func (p postRenderer) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	objects, err := manifest.Parse(rendered.String())
	if err != nil {
		return nil, err
	}
	p.redirect.Apply(objects, nil) // the preflight has refused what is missing
	if p.keeper != nil {
		for _, o := range objects {
			p.keeper.pin(o)
		}
	}
	text, err := manifest.Format(objects...)
	return bytes.NewBufferString(text), err
}
