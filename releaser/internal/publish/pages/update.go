package pages

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/version"
)

// An Edit makes a change in the current feed, and says whether that was needed.
// It may be called many times, each with a fresh feed.
type Edit func(*feed.Feed) (reconcile.Finding, error)

// An Update is a change that the site should have undergone.
type Update struct {
	Edit Edit
	// Tag, in Channel, is the release whose charts are compared with the index. It may be empty.
	Tag, Channel string
	// Entry, if set, describes that release where the feed does not.
	Entry *feed.Release
	// Uncompared names archives of that release that are left out.
	Uncompared []string
	// FormerPlaces also reports what offers that release where the configuration no longer points.
	FormerPlaces bool
	Now          time.Time

	// The rest is needed only to write.

	Message string
	Sign    func(*feed.Feed) ([]byte, error)
	Archive ArchiveSource
}

// Plan compares the site with what it should be after the update. It leaves the
// charts of other releases to [Site.Repair], so its cost does not grow with the project's history.
func (s *Site) Plan(ctx context.Context, u Update) (reconcile.Plan, error) {
	plan, err := s.plan(ctx, u)
	if write := plan.Write; err == nil && s.usesBuckets() {
		plan.Write = func(ctx context.Context) error {
			if err := write(ctx); err != nil {
				return err
			}
			// An object that needed no write may have got one from a run that followed the feed before this.
			again, err := s.plan(ctx, u)
			if pending := reconcile.Pending(again.Findings); err == nil && len(pending) > 0 {
				return retry.Transient(fmt.Errorf("%s has changed while the feed was written", pending[0].Subject))
			}
			return err
		}
	}
	return plan, err
}

func (s *Site) plan(ctx context.Context, u Update) (reconcile.Plan, error) {
	v, err := s.view(ctx)
	if err != nil {
		return reconcile.Plan{}, err
	}
	if u.Entry != nil {
		if err := s.adoptChannel(ctx, v, u.Channel, u.Tag); err != nil {
			return reconcile.Plan{}, err
		}
	}
	entry, err := u.Edit(v.feed)
	if err != nil {
		return reconcile.Plan{}, err
	}
	charts, err := s.planCharts(ctx, v, u, entry.State != reconcile.Missing)
	if err != nil {
		return reconcile.Plan{}, err
	}
	var former []reconcile.Finding
	if u.FormerPlaces {
		if former, err = s.reportFormerPlaces(ctx, v, u.Channel, u.Tag); err != nil {
			return reconcile.Plan{}, err
		}
	}
	if s.Config.Pages.None {
		plan := s.planUnserved(v, u, entry, charts)
		plan.Findings = slices.Concat(charts.findings, plan.Findings, former)
		return plan, nil
	}
	if entry.NeedsWrite() {
		v.signed = nil
	}
	derived, err := s.derivedFiles(ctx, v)
	if err != nil {
		return reconcile.Plan{}, err
	}
	files, err := s.compareFiles(ctx, v, derived, u.Now)
	return reconcile.Plan{
		Findings: slices.Concat(charts.findings, []reconcile.Finding{entry}, files, former),
		Write:    func(ctx context.Context) error { return s.write(ctx, v, u, charts, derived) },
	}, err
}

// Add is the edit that puts a release in the feed. It refuses a chart version that
// another release has with other bytes, except for the archives named in uncompared.
func Add(channel string, release feed.Release, uncompared []string) Edit {
	return func(f *feed.Feed) (reconcile.Finding, error) {
		have := f.Channels[channel].Find(release.Tag)
		if have != nil && have.Withdrawn == nil && !sameArtifacts(*have, release) {
			return reconcile.Finding{Surface: "feed", Subject: release.Tag, State: reconcile.Different, Detail: "is listed with other digests"}, nil
		}
		if application := f.Channels[channel].Find(release.Application); have == nil && application != nil && application.Withdrawn != nil {
			return reconcile.Finding{Surface: "feed", Subject: release.Tag, State: reconcile.Different,
				Detail: "names the images of " + application.Tag + ", which is withdrawn",
				Fix:    "Abandon this release, and release the charts under their next version."}, nil
		}
		for _, pkg := range release.Charts() {
			name := ArchiveName(pkg)
			if _, other, found := FindChart(f, name); have == nil && found && other.Digest != pkg.Digest && !slices.Contains(uncompared, name) {
				return reconcile.Compare("chart", name, other.Digest, pkg.Digest, reconcile.Different), nil
			}
		}
		return reconcile.Presence("feed", release.Tag, !f.Add(channel, release)), nil
	}
}

// FindChart returns a release that has published the archive of this name, withdrawn or not.
func FindChart(f *feed.Feed, archive string) (tag string, pkg feed.Package, found bool) {
	for _, name := range slices.Sorted(maps.Keys(f.Channels)) {
		for _, release := range f.Channels[name].Releases {
			for _, pkg := range release.Charts() {
				if ArchiveName(pkg) == archive {
					return release.Tag, pkg, true
				}
			}
		}
	}
	return "", feed.Package{}, false
}

func sameArtifacts(a, b feed.Release) bool {
	return slices.EqualFunc(a.Images, b.Images, func(x, y feed.Image) bool { return x.Digest == y.Digest }) &&
		slices.EqualFunc(a.Charts(), b.Charts(), func(x, y feed.Package) bool { return x.Digest == y.Digest })
}

// chartFiles returns the archives, provenance files and indexes that an update needs.
func (s *Site) chartFiles(ctx context.Context, u Update, charts *chartPlan) (map[string]git.File, error) {
	files, left, err := charts.files(ctx, u.Archive)
	if err != nil {
		return nil, err
	}
	if len(left) > 0 {
		return nil, fmt.Errorf("%s cannot be put in the index: the asset of %s is missing or altered\n`slipway verify %[2]s` says more.", ArchiveName(left[0].pkg), left[0].tag)
	}
	if left, err = s.provenanceFiles(ctx, charts, files); err != nil {
		return nil, err
	}
	if len(left) > 0 {
		return nil, fmt.Errorf("%s cannot be put in the index: the record of %s is missing or altered", left[0].provenanceFile(), left[0].tag)
	}
	return files, nil
}

func (s *Site) write(ctx context.Context, v *view, u Update, charts *chartPlan, derived map[string]git.File) error {
	chartFiles, err := s.chartFiles(ctx, u, charts)
	if err != nil {
		return err
	}
	if v.signed == nil {
		s.followDefaultChannel(v.feed)
		signed, err := u.Sign(v.feed)
		if err != nil {
			return err
		}
		derived[FeedFile] = git.File{Data: signed}
	}
	return s.push(ctx, v, commit{charts: chartFiles, pages: derived, message: u.Message, time: u.Now})
}

func (s *Site) followDefaultChannel(f *feed.Feed) {
	if first := s.Config.Channels[0].Name; mayTakeOver(f.Channels[first], f.Channels[f.DefaultChannel]) {
		f.DefaultChannel = first
	}
}

// mayTakeOver reports whether next may replace current as the default channel, which latest and clusters
// that name no channel follow. A lower head is a backport if current has had its major version.
// Otherwise the two count differently, as calendar and semantic versions do.
func mayTakeOver(next, current *feed.Channel) bool {
	isFinal := func(v version.Version) bool { return v.Prerelease() == "" }
	currentHead, found := current.Highest(isFinal)
	if !found {
		return next != nil || current == nil
	}
	nextHead, found := next.Highest(isFinal)
	_, shared := current.Highest(func(v version.Version) bool { return v.Major() == nextHead.Version.Major() })
	return found && (!shared || nextHead.Version.Compare(currentHead.Version) >= 0)
}
