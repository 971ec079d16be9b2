package install

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"helm.sh/helm/v3/pkg/release"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/health"
	"github.com/slipway/slipway/releaser/internal/cluster/manifest"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// observe reads from Helm what is installed. With a channel at hand it also
// looks for packages to adopt, and finds each chart's release.
func (s *session) observe() error {
	places, err := s.places()
	if err != nil {
		return err
	}
	s.world, s.running, s.histories = world{}, map[string]*release.Release{}, map[state.Place]history{}
	if previous := s.state.Previous; previous != nil {
		for _, was := range previous.Packages {
			if _, err := s.historyOf(was.Place); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(places)) {
		if err := s.observePackage(name, places[name]); err != nil {
			return err
		}
	}
	return s.checkIdentified()
}

func (s *session) historyOf(place state.Place) (h history, err error) {
	h, read := s.histories[place]
	if !read {
		if h, err = s.history(place); err == nil {
			s.histories[place] = h
		}
	}
	return h, err
}

func (s *session) places() (map[string]state.Place, error) {
	places := map[string]state.Place{}
	for name, p := range s.state.Current.Packages {
		places[name] = p.Place
	}
	if s.channel.Channel == nil {
		return places, nil
	}
	latest, _ := s.channel.packages()
	if s.known && !slices.ContainsFunc(latest, func(p feed.Package) bool { return places[p.Name] == state.Place{} }) {
		return places, nil
	}
	seen, err := s.sightings("")
	if apierrors.IsForbidden(err) {
		seen, err = s.sightings(cmp.Or(s.Namespace, s.Name))
	}
	if err != nil {
		return nil, err
	}
	if s.Namespace == "" {
		if err := s.channel.refuseUmbrella(seen, ""); err != nil {
			return nil, err
		}
		if s.Namespace, err = s.channel.home(seen); err != nil {
			return nil, err
		}
		s.wish.namespace = s.Namespace
	}
	found, err := s.channel.adoptable(seen, places, s.wish)
	maps.Copy(places, found)
	return places, err
}

func (s *session) observePackage(name string, place state.Place) error {
	h, err := s.historyOf(place)
	if err != nil {
		return err
	}
	running, latest, err := s.before(h, place)
	if err != nil {
		return err
	}
	recorded, known := s.state.Current.Packages[name]
	if running == nil {
		if known {
			s.voice.warnf("package %s is gone: Helm has no release %s", name, place)
		}
		return nil
	}
	p := present{Package: recorded, at: s.state.Current.ID, adopted: !known, unsettled: running.Version != latest || running.Info.Status == release.StatusFailed}
	about := sight(running)
	if p.Chart != about.chart || p.Version != about.version {
		p.Digest, p.at = "", feed.ID{}
	}
	p.Place, p.Chart, p.Version, p.Revision = place, about.chart, about.version, running.Version
	if s.channel.Channel != nil {
		s.identify(&p, name, about)
	}
	if err := p.readRelease(running, p.adopted && *cmp.Or(s.wish.of(name).HA, new(false))); err != nil {
		return err
	}
	s.world[name], s.running[name] = p, running
	return nil
}

// before returns the running revision and the latest one's number, leaving out what an interrupted step did.
func (s *session) before(h history, place state.Place) (running *release.Release, latest int, err error) {
	if j := s.state.Journal; j != nil {
		for _, e := range j.Entries {
			if e.Place == place && h.progress(j, e) == touched {
				return h.at(e.Revision), e.Latest, nil
			}
		}
	}
	if h.latest().Info.Status == release.StatusUninstalling {
		return nil, 0, fmt.Errorf("%w: Helm release %s is being uninstalled\nWait for that, or finish it with slipway uninstall.", ErrBusy, place)
	}
	return h.running(), h.latest().Version, s.refusePending(h, place)
}

func (s *session) refusePending(h history, place state.Place) error {
	if latest := h.latest(); latest.Info.Status.IsPending() && !wrote(s.state.Journal, latest) {
		return fmt.Errorf("%w: Helm release %s is %s, and not by Slipway\nWait for it. If that helm has died, run: helm rollback --namespace %s %s",
			ErrBusy, place, latest.Info.Status, place.Namespace, place.ReleaseName)
	}
	return nil
}

// identify finds the release of a package's chart, unless it is the one that the state expects.
func (s *session) identify(p *present, name string, about sighting) {
	expected := findPackage(s.channel.Find(s.state.Current.Tag), name)
	if expected != nil && expected.Version == p.Version {
		p.at = s.state.Current.ID
	} else if id, ok := s.channel.described(about); ok {
		p.at = id
	} else if p.at.Tag == "" {
		id, _ = s.channel.identify(about)
		p.at = cmp.Or(s.from, id)
	}
	if p.adopted {
		latest, _ := s.channel.packages()
		entry := cmp.Or(findPackage(s.channel.Find(p.at.Tag), name), findPackage(&feed.Release{Packages: latest}, name))
		p.Needs = entry.Needs
	}
}

// checkIdentified lets a chart of unknown origin pass only beside one that shows the product to be older than the feed.
func (s *session) checkIdentified() error {
	lowest := s.world.lowest()
	for _, name := range s.world.names() {
		if p := s.world[name]; p.at.Tag == "" && s.channel.Channel != nil && (lowest.Tag == "" || s.channel.Find(lowest.Tag) != nil) {
			return fault.Refused("chart %s %s of Helm release %s does not tell which release of %s it belongs to\nCheck --channel, or upgrade it with helm to a version that the feed describes.",
				p.Chart, p.Version, p.Place, s.Name)
		}
	}
	return nil
}

// readRelease takes the overrides and CRDs from Helm's record, where a user's helm may have changed them.
func (p *present) readRelease(r *release.Release, wantHA bool) error {
	objects, err := recordedObjects(r)
	if err != nil {
		return err
	}
	for _, o := range objects {
		if owner := manifest.Owner(o); owner != "" && p.adopted {
			return fault.Refused("Helm release %s belongs to %s, so it is not adopted\nUpgrade it there.", p.Place, owner)
		}
	}
	p.CRDs = union(p.CRDs, crdNames(objects))
	ha, _, err := haValues(r.Chart)
	if err != nil {
		return err
	}
	overrides := values.Exact(r.Config, p.Overrides)
	if p.HA || wantHA {
		overrides, p.HA = values.Separate(overrides, ha, p.Overrides)
	}
	p.Overrides, err = values.Normalize(overrides)
	return err
}

// recordedObjects returns a revision's objects, with the CRDs in its chart's crds/.
func recordedObjects(r *release.Release) ([]manifest.Object, error) {
	crds, err := chartCRDs(r.Chart)
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Parse(r.Manifest)
	if err != nil {
		return nil, fmt.Errorf("revision %d of Helm release %s: %w", r.Version, r.Name, err)
	}
	manifest.SetNamespace(objects, r.Namespace, nil)
	return append(crds, objects...), nil
}

// lasting returns what must be healthy for as long as a release is installed.
// That leaves out Jobs, which may have been cleaned up.
func lasting(r *release.Release) ([]health.Object, error) {
	objects, err := recordedObjects(r)
	return healthObjects(slices.DeleteFunc(objects, func(o manifest.Object) bool { return manifest.Kind(o) == "Job.batch" })), err
}

func healthObjects(objects []manifest.Object) []health.Object {
	var list []health.Object
	for _, o := range objects {
		list = append(list, health.Object{GroupKind: o.GroupVersionKind().GroupKind(), Namespace: o.GetNamespace(), Name: o.GetName()})
	}
	return list
}

// look returns a *health.Failure if a release is not healthy now.
func (c *cluster) look(ctx context.Context, r *release.Release) error {
	objects, err := lasting(r)
	if err != nil {
		return err
	}
	return c.checker().Check(ctx, objects)
}
