package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// desired holds the settings that the user asks for.
type desired struct {
	namespace string
	common    Settings
	byName    map[string]Settings
}

func (d desired) of(name string) Settings {
	own := d.byName[name]
	return Settings{
		Values:      values.Merge(d.common.Values, own.Values),
		ResetValues: d.common.ResetValues || own.ResetValues,
		Unset:       slices.Concat(d.common.Unset, own.Unset),
		HA:          cmp.Or(own.HA, d.common.HA),
		ReleaseName: cmp.Or(own.ReleaseName, d.common.ReleaseName),
		Namespace:   cmp.Or(own.Namespace, d.common.Namespace),
	}
}

// place returns where a package that is not installed would go.
func (d desired) place(p feed.Package) state.Place {
	s := d.of(p.Name)
	return state.Place{ReleaseName: cmp.Or(s.ReleaseName, p.ReleaseName, p.Chart), Namespace: cmp.Or(s.Namespace, p.Namespace, d.namespace)}
}

// unused refuses settings that would have no effect.
func (d desired) unused(steps []step) error {
	for _, name := range slices.Sorted(maps.Keys(d.byName)) {
		if !slices.ContainsFunc(steps, func(s step) bool {
			return slices.ContainsFunc(s.changes, func(c change) bool { return c.name == name })
		}) {
			return fault.Invalid("there are settings for package %s, which this operation does not include\nCheck the name, or install that package.", name)
		}
	}
	return nil
}

// selection returns the packages that an install names, or stands for.
func selection(r *feed.Release, o InstallRequest) ([]string, error) {
	all := packageNames(r, func(feed.Package) bool { return true })
	names := o.Packages
	switch {
	case len(all) == 0:
		return nil, fault.Refused("release %s has no packages\nChoose a release with charts.", r.Tag)
	case o.All:
		return all, nil
	case len(names) == 0:
		if names = packageNames(r, func(p feed.Package) bool { return !p.Optional }); len(names) == 0 {
			return nil, fault.Invalid("every package of %s is optional\nName some of these, or use --all: %s.", r.Tag, strings.Join(all, ", "))
		}
	}
	for _, name := range names {
		if !slices.Contains(all, name) {
			return nil, fault.Invalid("release %s has no package %.100q\nChoose among these: %s.", r.Tag, name, strings.Join(all, ", "))
		}
	}
	return names, nil
}

// planRelease brings the named packages, and what they need, to r.
func planRelease(w packageSet, r *feed.Release, names []string, want desired) (step, error) {
	order, err := withNeeds(names, func(name string) []string { return cmp.Or(findPackage(r, name), &feed.Package{}).Needs })
	if err != nil {
		return step{}, err
	}
	s := step{id: r.ID}
	taken := map[state.Place]string{}
	for name, p := range w {
		taken[p.Place] = name
	}
	for _, name := range order {
		chart := findPackage(r, name)
		if chart == nil {
			return step{}, fault.Refused("release %s needs package %s, but does not have it\nTell the project's maintainers.", r.Tag, name)
		}
		c, err := planPackage(w, chart, want)
		if err != nil {
			return step{}, err
		}
		if other := cmp.Or(taken[c.want.Place], name); other != name {
			return step{}, fault.Invalid("packages %s and %s would both be Helm release %s\nGive one another release name, or uninstall %[1]s.", other, name, c.want.Place)
		}
		taken[c.want.Place] = name
		s.changes = append(s.changes, c)
	}
	return s, nil
}

func planPackage(w packageSet, chart *feed.Package, want desired) (change, error) {
	have, installed := w[chart.Name]
	settings := want.of(chart.Name)
	c := change{name: chart.Name, action: ActionUpgrade, want: have.Package, chart: chart}
	if !installed {
		c.action, c.want.Place = ActionInstall, want.place(*chart)
	}
	if asked := (state.Place{ReleaseName: cmp.Or(settings.ReleaseName, c.want.ReleaseName), Namespace: cmp.Or(settings.Namespace, c.want.Namespace)}); asked != c.want.Place {
		return c, fault.Invalid("package %s is Helm release %s, and cannot move to %s\nUninstall it first.", c.name, c.want.Place, asked)
	}
	if settings.ResetValues {
		c.want.Overrides = nil
	}
	for _, key := range settings.Unset {
		c.want.Overrides, _ = values.Unset(c.want.Overrides, key)
	}
	overrides, err := values.Normalize(values.Merge(c.want.Overrides, settings.Values))
	if err != nil {
		return c, fault.Invalid("the values of package %s: %w\nUse only what JSON can hold.", c.name, err)
	}
	c.want.Overrides, c.want.HA = overrides, *cmp.Or(settings.HA, &have.HA)
	c.want.Chart, c.want.Version, c.want.Digest, c.want.Needs = chart.Chart, chart.Version, chart.Digest, chart.Needs
	if len(chart.Locations) > 0 { // it is the feed's entry, and not made from the state
		c.want.Optional = new(chart.Optional)
	}
	if installed && have.runs(chart) && !have.dirty && have.HA == c.want.HA && values.Equal(have.Overrides, overrides) {
		c.action = ActionKeep
	}
	return c, nil
}

func (p installedPackage) runs(chart *feed.Package) bool {
	return p.Chart == chart.Chart && p.Version == chart.Version && cmp.Or(p.Digest, chart.Digest) == chart.Digest
}

// planUpgrade takes every installed package from the release from, which is nil
// if the feed does not describe it, to r. It adds what they now need and what is
// new and not optional, and ends by removing what r no longer has.
func planUpgrade(w packageSet, from, r *feed.Release, want desired) (step, error) {
	s, err := planRelease(w, r, packageNames(r, func(p feed.Package) bool {
		_, installed := w[p.Name]
		return installed || !p.Optional && from != nil && findPackage(from, p.Name) == nil
	}), want)
	if err != nil {
		return s, err
	}
	if len(s.changes) == 0 {
		return s, fault.Refused("release %s has none of the installed packages\nUninstall them, and install that release afresh.", r.Tag)
	}
	for i, c := range s.changes {
		if have, installed := w[c.name]; installed && have.isAhead(r, c.name) {
			s.changes[i] = change{name: c.name, action: ActionKeep, want: have.Package, ahead: true}
			s.changes[i].want.Needs = c.want.Needs
		}
	}
	for _, name := range slices.Backward(w.inOrder()) {
		if findPackage(r, name) == nil && !w[name].isAhead(r, name) {
			s.changes = append(s.changes, change{name: name, action: ActionUninstall, want: w[name].Package})
		}
	}
	return s, nil
}

func (p installedPackage) isAhead(r *feed.Release, name string) bool {
	chart := findPackage(r, name)
	return p.at.Version.Compare(r.Version) > 0 && (chart == nil || chart.Version != p.Version)
}

// A rollbackTarget is what is known about a release to return to.
type rollbackTarget struct {
	id feed.ID
	// revisions are the packages as they were in that release, where Helm still has them.
	revisions map[string]state.Package
	// added names the packages that came with the upgrade from it.
	added []string
	// release is its entry in the feed, if that has been read.
	release *feed.Release
}

// planRollback returns each package to its Helm revision if there is one, and
// otherwise to the feed's chart. Missing packages come first, the others follow
// in the reverse of an upgrade's order, and those that were not there go last.
func planRollback(w packageSet, to rollbackTarget, want desired) (step, error) {
	changes := map[string]change{}
	var rest []string
	for name := range w {
		if _, known := to.revisions[name]; !known && !slices.Contains(to.added, name) {
			if to.release == nil {
				return step{}, fmt.Errorf("the rollback %w for package %s", ErrNeedsFeed, name)
			}
			if findPackage(to.release, name) != nil {
				rest = append(rest, name)
			}
		}
	}
	if len(rest) > 0 {
		fromFeed, err := planRelease(w, to.release, slices.Sorted(slices.Values(rest)), want)
		if err != nil {
			return step{}, err
		}
		for _, c := range fromFeed.changes {
			changes[c.name] = c
		}
	}
	for name, was := range to.revisions {
		c := change{name: name, action: ActionRollback, want: was}
		have, installed := w[name]
		if installed && have.Revision == was.Revision && !have.dirty {
			c.action = ActionKeep
		}
		c.want.CRDs = union(was.CRDs, have.CRDs)
		changes[name] = c
	}
	return step{id: to.id, backward: true, changes: backwardOrder(w, changes)}, nil
}

func backwardOrder(w packageSet, changes map[string]change) []change {
	var missing, others, removed []change
	order, _ := withNeeds(slices.Sorted(maps.Keys(changes)), func(name string) []string { return changes[name].want.Needs })
	for _, name := range order {
		c, planned := changes[name]
		if _, installed := w[name]; planned && !installed {
			missing = append(missing, c)
		}
	}
	for _, name := range slices.Backward(w.inOrder()) {
		if c, stays := changes[name]; stays {
			others = append(others, c)
		} else {
			removed = append(removed, change{name: name, action: ActionUninstall, want: w[name].Package})
		}
	}
	return slices.Concat(missing, others, removed)
}

// planUninstall removes the named packages, or all, each before what it needs.
func planUninstall(w packageSet, names []string) (step, error) {
	for _, name := range names {
		if _, installed := w[name]; !installed {
			return step{}, fault.Invalid("package %.100q is %w\nThese are installed: %s.", name, ErrNotInstalled, cmp.Or(strings.Join(w.names(), ", "), "none"))
		}
	}
	goes := func(name string) bool { return len(names) == 0 || slices.Contains(names, name) }
	var s step
	for _, name := range slices.Backward(w.inOrder()) {
		if goes(name) {
			s.changes = append(s.changes, change{name: name, action: ActionUninstall, want: w[name].Package})
		} else if i := slices.IndexFunc(w[name].Needs, goes); i >= 0 {
			return step{}, fault.Refused("package %s needs %s\nUninstall %[1]s too.", name, w[name].Needs[i])
		}
	}
	return s, nil
}

func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
