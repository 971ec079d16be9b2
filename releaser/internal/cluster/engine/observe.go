package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/manifest"
)

// observed is what Helm's records say is installed. During an open step it shows the packages as they were before it.
type observed struct {
	// channel has no releases if there is no feed.
	channel catalog
	want    desired

	packages  packageSet
	running   map[string]*release.Release
	histories map[state.Place]history
	// missing names the packages that the state knows and Helm does not.
	missing []string
	// outdated says that the state is older than Helm's records.
	outdated bool
}

// An observer reads Helm's records. With a feed it also looks for packages to adopt, and finds each chart's release.
type observer struct {
	*instance
	request Request
	observed
}

// observe reads what is installed, and first brings a state up to date that is older than that.
func (in *instance) observe(ctx context.Context, r Request) (observed, error) {
	seen, err := in.readRecords(r)
	switch {
	case err != nil || !seen.outdated:
		return seen, err
	case seen.channel.Channel == nil:
		return seen, fmt.Errorf("the state of %s is older than Helm's records, and %w to be brought up to date", in.store.name, ErrNeedsFeed)
	}
	in.warnf("the state of %s is older than Helm's records, and is rewritten from them", in.store.name)
	outcome, err := seen.fromRecords()
	if err == nil {
		err = in.store.save(ctx, func(current *state.State) {
			current.Current, current.Previous = outcome.Current, outcome.Previous
			current.Operation, current.Last = nil, nil
			current.ClearFailure(outcome.Current.Tag)
		})
	}
	if err != nil {
		return seen, err
	}
	return in.readRecords(r)
}

func (in *instance) readRecords(r Request) (observed, error) {
	current := in.store.current()
	o := observer{instance: in, request: r, observed: observed{
		channel:  catalog{project: in.store.name, name: cmp.Or(r.Channel, current.Current.Channel)},
		want:     desired{namespace: in.store.namespace, common: r.Common, byName: r.Settings},
		packages: packageSet{}, running: map[string]*release.Release{}, histories: map[state.Place]history{},
	}}
	if f := r.Feed.Feed; f != nil {
		o.channel.name = cmp.Or(o.channel.name, f.DefaultChannel)
		if o.channel.Channel = f.Channels[o.channel.name]; o.channel.Channel == nil {
			_, err := source.Path(f, o.channel.name, feed.Move{}) // says which there are
			return o.observed, err
		}
	}
	places, err := o.places()
	if err != nil {
		return o.observed, err
	}
	for _, was := range cmp.Or(current.Previous, &state.Release{}).Packages {
		if _, err := o.historyOf(was.Place); err != nil {
			return o.observed, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(places)) {
		if err := o.readPackage(name, places[name]); err != nil {
			return o.observed, err
		}
	}
	return o.observed, o.checkIdentified()
}

func (o *observer) historyOf(place state.Place) (h history, err error) {
	h, read := o.histories[place]
	if !read {
		if h, err = o.history(place); err == nil {
			o.histories[place] = h
		}
	}
	return h, err
}

// places returns the Helm releases of the packages, and settles the namespace of a product that has no state.
func (o *observer) places() (map[string]state.Place, error) {
	places := map[string]state.Place{}
	for name, p := range o.store.current().Current.Packages {
		places[name] = p.Place
	}
	if o.channel.Channel == nil {
		return places, nil
	}
	latest, _ := o.channel.packages()
	if o.store.exists && !slices.ContainsFunc(latest, func(p feed.Package) bool { return places[p.Name] == state.Place{} }) {
		return places, nil
	}
	seen, err := o.helmReleases("")
	if apierrors.IsForbidden(err) {
		seen, err = o.helmReleases(cmp.Or(o.store.namespace, o.store.name))
	}
	if err != nil {
		return nil, err
	}
	if o.store.namespace == "" {
		if err := o.channel.refuseUmbrella(seen, ""); err != nil {
			return nil, err
		}
		if o.store.namespace, err = o.channel.productNamespace(seen); err != nil {
			return nil, err
		}
		o.want.namespace = o.store.namespace
	}
	found, err := o.channel.adoptable(seen, places, o.want)
	maps.Copy(places, found)
	o.adopting = slices.Collect(maps.Values(found))
	return places, err
}

func (o *observer) readPackage(name string, place state.Place) error {
	h, err := o.historyOf(place)
	if err != nil {
		return err
	}
	current := o.store.current()
	recorded, known := current.Current.Packages[name]
	running, dirty, err := h.before(current.Operation, place)
	if err != nil {
		return err
	}
	if running == nil {
		if known {
			o.missing = append(o.missing, name)
		}
		return nil
	}
	o.outdated = o.outdated || known && h.isAheadOf(recorded, current.Operation)
	p := installedPackage{Package: recorded, at: current.Current.ID, adopted: !known, dirty: dirty || o.request.TakeOwnership}
	about := describeRelease(running)
	if p.Chart != about.chart || p.Version != about.version {
		p.Digest, p.at = "", feed.ID{}
	}
	p.Redirect = redirectOf(p.Package, running)
	p.Place, p.Chart, p.Version, p.Revision = place, about.chart, about.version, running.Version
	if o.channel.Channel != nil {
		o.identify(&p, name, about)
	}
	if p.adopted && !o.request.TakeOwnership {
		if err := refuseGitOps(running, place); err != nil {
			return err
		}
	}
	if p.Package, err = withRecord(p.Package, running, p.adopted && *cmp.Or(o.want.of(name).HA, new(false))); err != nil {
		return err
	}
	o.packages[name], o.running[name] = p, running
	return nil
}

// before returns the revision that runs, leaving out what an open step has done, or nil if there
// is none. dirty says that the live objects may be those of a later revision.
func (h history) before(op *state.Operation, place state.Place) (running *release.Release, dirty bool, err error) {
	if e := op.Entry(place); e != nil && h.progress(op, *e) == touched {
		return h.at(e.Revision), true, nil
	}
	if h.latest().Info.Status == common.StatusUninstalling {
		return nil, false, fmt.Errorf("%w: Helm release %s is being uninstalled\nWait for that, or finish it with slipway uninstall.", ErrBusy, place)
	}
	if running = h.running(); running == nil || running.Info.Status == common.StatusSuperseded {
		return nil, false, nil // what superseded it has been deleted
	}
	return running, running != h.latest() || running.Info.Status == common.StatusFailed, h.refusePending(op, place)
}

// isAheadOf reports whether Slipway has deployed a revision that the state does not know.
func (h history) isAheadOf(recorded state.Package, op *state.Operation) bool {
	return slices.ContainsFunc(h, func(r *release.Release) bool {
		wasDeployed := r.Info.Status == common.StatusDeployed || r.Info.Status == common.StatusSuperseded
		return r.Version > recorded.Revision && wasDeployed && writtenBy(r) != "" && !wrote(op, r)
	})
}

// identify finds the release of a package's chart, unless it is the one that the state expects.
func (o *observer) identify(p *installedPackage, name string, about helmRelease) {
	current := o.store.current().Current
	expected := findPackage(o.channel.Find(current.Tag), name)
	if expected != nil && expected.Version == p.Version {
		p.at = current.ID
	} else if id, ok := o.channel.described(about); ok {
		p.at = id
	} else if p.at.Tag == "" {
		id, _ = o.channel.identify(about)
		p.at = cmp.Or(o.request.Installed, id)
	}
	if p.adopted {
		latest, _ := o.channel.packages()
		p.Needs = cmp.Or(findPackage(o.channel.Find(p.at.Tag), name), findPackage(&feed.Release{Packages: latest}, name)).Needs
	}
}

// checkIdentified lets a chart of unknown origin pass only beside one that shows the product to be older than the feed.
func (o observed) checkIdentified() error {
	lowest := o.packages.lowest()
	for _, name := range o.packages.names() {
		if p := o.packages[name]; p.at.Tag == "" && o.channel.Channel != nil && (lowest.Tag == "" || o.channel.Find(lowest.Tag) != nil) {
			return fault.Refused("chart %s %s of Helm release %s does not tell which release of %s it belongs to\nCheck --channel, or upgrade it with helm to a version that the feed describes.",
				p.Chart, p.Version, p.Place, o.channel.project)
		}
	}
	return nil
}

// refuseMissing stalls a product of which Helm has forgotten a package. op is the open step, or nil.
func (o observed) refuseMissing(op *state.Operation) error {
	if len(o.missing) == 0 {
		return nil
	}
	if op != nil && op.Irreversible {
		return fault.Refused("%w of package %s, and the irreversible %s is not finished\nRestore Helm's Secrets from a backup. Or delete the Secret slipway.%s, "+
			"and run slipway install with --take-ownership, --version %s and your values.", ErrRecordsMissing, o.missing[0], op.Step(), o.channel.project, op.Tag)
	}
	return fault.Refused("%w of package %s, which Slipway has installed\n"+
		"Run slipway repair to restore its release and values, or slipway uninstall %[2]s if it should be gone.", ErrRecordsMissing, o.missing[0])
}

func refuseGitOps(r *release.Release, place state.Place) error {
	recorded, err := readRevision(r)
	for _, o := range recorded.objects {
		if owner := manifest.Owner(o); owner != "" {
			return ownedByGitOps("Helm release "+place.String(), owner)
		}
	}
	return err
}

// withRecord returns p with the overrides and CRDs of Helm's record, where a user's helm may have changed them.
func withRecord(p state.Package, r *release.Release, wantHA bool) (state.Package, error) {
	recorded, err := readRevision(r)
	if err != nil {
		return p, err
	}
	p.CRDs = union(p.CRDs, crdNames(recorded.all()))
	ha, _, err := haValues(r.Chart)
	if err != nil {
		return p, err
	}
	overrides := values.Integers(values.Exact(r.Config, p.Overrides), r.Manifest)
	if p.HA || wantHA {
		overrides, p.HA = values.Separate(overrides, ha, p.Overrides)
	}
	p.Overrides, err = values.Normalize(overrides)
	return p, err
}

// recordedPackages returns the packages that the state knows, with those that an open step is adding.
func recordedPackages(current *state.State) packageSet {
	set := packageSet{}
	for name, p := range current.Current.Packages {
		set[name] = installedPackage{Package: p}
	}
	for _, e := range cmp.Or(current.Operation, &state.Operation{}).Entries {
		if _, known := set[e.Package]; !known {
			set[e.Package] = installedPackage{Package: state.Package{Place: e.Place}, adopted: true}
		}
	}
	return set
}
