package install

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/version"
)

// A sighting is a Helm release somewhere in the cluster.
type sighting struct {
	state.Place
	chart, version, appVersion string
	dependencies               []string
}

// A catalog is a channel, as far as it tells whose a Helm release is.
type catalog struct {
	project, name string
	*feed.Channel
}

// packages returns each package's latest entry, and every chart name that it has had.
func (c catalog) packages() (latest []feed.Package, charts map[string][]string) {
	charts = map[string][]string{}
	for _, r := range c.Releases {
		for _, p := range r.Packages {
			if charts[p.Name] == nil {
				latest = append(latest, p)
			}
			charts[p.Name] = union(charts[p.Name], []string{p.Chart})
		}
	}
	return latest, charts
}

// described returns the highest release that has exactly this chart.
func (c catalog) described(s sighting) (feed.ID, bool) {
	for _, r := range c.Releases {
		if slices.ContainsFunc(r.Packages, func(p feed.Package) bool { return p.Chart == s.chart && p.Version == s.version }) {
			return r.ID, true
		}
	}
	return feed.ID{}, false
}

// identify finds the release that a chart came with, which may be older than the feed.
func (c catalog) identify(s sighting) (feed.ID, bool) {
	if id, ok := c.described(s); ok {
		return id, true
	}
	known := slices.Clone(c.Older)
	for _, r := range c.Releases {
		known = append(known, r.ID)
	}
	if i := slices.IndexFunc(known, func(id feed.ID) bool { return id.Tag == s.appVersion }); i >= 0 {
		return known[i], true
	}
	if len(known) == 0 {
		return feed.ID{}, false
	}
	prefix := tagPrefix(known[len(known)-1].Tag)
	text := strings.TrimPrefix(s.appVersion, prefix)
	if c.versionFollows(s.chart) {
		text = strings.TrimSuffix(strings.TrimPrefix(s.version, "v"), "-"+c.name)
	}
	v, err := version.Parse(text)
	if err != nil {
		return feed.ID{}, false
	}
	if i := slices.IndexFunc(known, func(id feed.ID) bool { return id.Version == v }); i >= 0 {
		return known[i], true
	}
	return feed.ID{Tag: prefix + text, Version: v}, true
}

func tagPrefix(tag string) string { return tag[:max(0, strings.IndexFunc(tag, unicode.IsDigit))] }

// versionFollows reports whether a chart always has its release's version, and not one of its own.
func (c catalog) versionFollows(chart string) (follows bool) {
	for _, r := range c.Releases {
		for _, p := range r.Packages {
			if p.Chart == chart {
				if follows = strings.TrimSuffix(p.Version, "-"+c.name) == r.Version.String(); !follows {
					return false
				}
			}
		}
	}
	return follows
}

// vouches reports whether more than a chart's name, which may be as common as
// "dashboard", says that a release in an unexpected namespace is the product's.
func (c catalog) vouches(s sighting) bool {
	_, described := c.described(s)
	return described && c.Has(s.appVersion) || strings.HasPrefix(s.chart, c.project)
}

// home returns the namespace for a product whose user named none: where helm put it, else its name.
func (c catalog) home(seen []sighting) (string, error) {
	latest, charts := c.packages()
	var core, addOns []string
	for _, p := range latest {
		for _, s := range seen {
			switch {
			case !slices.Contains(charts[p.Name], s.chart):
			case s.Namespace == c.project:
				return c.project, nil
			case !c.vouches(s) || s.Namespace == p.Namespace:
			case p.Optional:
				addOns = union(addOns, []string{s.Namespace})
			default:
				core = union(core, []string{s.Namespace})
			}
		}
	}
	if core == nil {
		core = addOns
	}
	if len(core) > 1 {
		return "", fault.Invalid("Helm has charts of %s in the namespaces %s\nChoose one with --namespace.", c.project, strings.Join(core, ", "))
	}
	return cmp.Or(append(core, c.project)...), nil
}

// adoptable finds the Helm releases of the packages that are not among known.
// It takes one from another namespace only if the product is in the cluster once.
func (c catalog) adoptable(seen []sighting, known map[string]state.Place, wish wishes) (map[string]state.Place, error) {
	latest, charts := c.packages()
	found, strays := map[string]state.Place{}, map[string]state.Place{}
	spoken := map[state.Place]string{}
	for _, p := range latest {
		spoken[cmp.Or(known[p.Name], wish.place(p))] = p.Name
	}
	once := true
	for _, p := range latest {
		candidates := slices.DeleteFunc(slices.Clone(seen), func(s sighting) bool {
			return !slices.Contains(charts[p.Name], s.chart) || cmp.Or(spoken[s.Place], p.Name) != p.Name
		})
		once = once && len(candidates) <= 1
		if _, ok := known[p.Name]; ok {
			continue
		}
		settings, want := wish.of(p.Name), wish.place(p)
		near := slices.DeleteFunc(slices.Clone(candidates), func(s sighting) bool { return s.Namespace != want.Namespace })
		switch {
		case slices.ContainsFunc(near, func(s sighting) bool { return s.Place == want }):
			found[p.Name] = want
		case settings.ReleaseName != "":
		case len(near) == 1:
			found[p.Name], spoken[near[0].Place] = near[0].Place, p.Name
		case len(near) > 1:
			return nil, fault.Refused("the Helm releases %s and %s both have chart %s\nName the one that is package %s, or uninstall the other.", near[0].Place, near[1].Place, p.Chart, p.Name)
		case len(candidates) == 1 && settings.Namespace == "" && c.vouches(candidates[0]):
			strays[p.Name], spoken[candidates[0].Place] = candidates[0].Place, p.Name
		}
	}
	if len(found)+len(known) == 0 {
		return found, c.refuseUmbrella(seen, wish.namespace)
	}
	for name, place := range strays {
		if once {
			found[name] = place
		}
	}
	return found, nil
}

// refuseUmbrella looks in a namespace for a release that holds the product's charts as subcharts.
func (c catalog) refuseUmbrella(seen []sighting, namespace string) error {
	latest, _ := c.packages()
	for _, s := range seen {
		for _, p := range latest {
			if (namespace == "" || s.Namespace == namespace) && slices.Contains(s.dependencies, p.Chart) &&
				!slices.ContainsFunc(latest, func(p feed.Package) bool { return p.Chart == s.chart }) {
				return fault.Refused("Helm release %s has chart %s as a subchart of %s, and an umbrella install is not adopted\n"+
					"Upgrade it with helm, or uninstall it and install the packages with Slipway.", s.Place, p.Chart, s.chart)
			}
		}
	}
	return nil
}
