// Package pagesbranch holds the targets for the feed and the Helm index.
//
// [Target] writes one release, at a cost that does not grow with the project's
// history. [Repair] then restores the charts of the others, as far as it can.
package pagesbranch

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A Target puts a release in the feed and in the Helm index.
type Target struct {
	Site *pages.Site
	// Sign signs the feed with today's key.
	Sign func(*feed.Feed) ([]byte, error)
	// Archives has a release's charts when this run has not built them.
	Archives  *pages.Archives
	GitHub    *github.Client
	SourceURL string
	// Served reads the pages site as a cluster would.
	Served http.RoundTripper
	Now    func() time.Time
}

// Name implements [target.Target].
func (t *Target) Name() string {
	if t.Site.Config.Pages.None {
		return "feed"
	}
	return "pages"
}

// Check proves that the feed can be signed again and that its branches or buckets can be
// written, and refuses a configuration that moves a release to another channel.
func (t *Target) Check(ctx context.Context, _ *reconcile.Step, c target.Candidate) error {
	site := t.Site.WithIndex(c.Settings.Index)
	cfg := site.Config
	repositories := []string{cfg.Pages.GitHub}
	if index := cfg.Charts.Index; index != nil {
		repositories = append(repositories, index.GitHub)
	}
	checks := []func() error{func() error { return t.checkFeed(ctx, c) }, func() error { return site.CheckBuckets(ctx, c.Tag.Channel) }}
	if len(cfg.InstallScript) > 0 {
		checks = append(checks, func() error { return target.CheckPublicAssets(ctx, t.GitHub, cfg, "installScript") },
			func() error { return t.Site.CheckInstallScripts(ctx) })
	}
	for _, repository := range slices.Compact(repositories) {
		if repository != cfg.GitHub && repository != "" {
			checks = append(checks, func() error { return target.CheckWriteAccess(ctx, t.GitHub, repository) })
		}
	}
	return target.CheckAll(checks...)
}

func (t *Target) checkFeed(ctx context.Context, c target.Candidate) error {
	f, err := t.Site.Feed(ctx)
	if err != nil {
		return err
	}
	problems := []error{t.checkChannel(c.Tag.Name, c.Tag.Channel)}
	for _, name := range slices.Sorted(maps.Keys(f.Channels)) {
		ids := slices.Clone(f.Channels[name].Older)
		for _, release := range f.Channels[name].Releases {
			ids = append(ids, release.ID)
		}
		if i := slices.IndexFunc(ids, func(id feed.ID) bool { return t.checkChannel(id.Tag, name) != nil }); i >= 0 {
			problems = []error{t.checkChannel(ids[i].Tag, name)}
		}
	}
	if !t.Site.Config.Pages.None {
		_, err = t.Sign(f)
	} else if c.Settings.Index != nil && t.Site.Config.Charts.Index == nil && !f.Channels[c.Tag.Channel].Has(c.Tag.Name) {
		err = fault.Refused("%s was sealed for a Helm index, but pages is none now\nRestore pages to ship it, or run `slipway abandon %[1]s` and release the next number.", c.Tag.Name)
	}
	return errors.Join(append(problems, err)...)
}

// checkChannel accepts a tag that fits no channel any more: its channel has ended, and the feed keeps it.
func (t *Target) checkChannel(name, channel string) error {
	if today, err := t.Site.Scheme.Parse(name); err == nil && today.Channel != channel && !t.Site.Scheme.IsChart(name) {
		return t.Site.Config.Errorf("channels", "%s is a release of channel %s, but its tag now belongs to %s\n"+
			"Clusters follow a channel by its name, so keep the name %[2]s for these tags. A new channel needs a tag grammar of its own.",
			name, channel, today.Channel)
	}
	return nil
}

// Plan has no part in a withdrawal, which begins by changing the feed and the index.
func (t *Target) Plan(in target.Input) target.Plan {
	site := t.Site.WithIndex(in.Settings().Index)
	planner := func(ctx context.Context, step *reconcile.Step) (reconcile.Plan, error) {
		return site.Plan(ctx, t.update(site, step, in))
	}
	if in.Withdrawing {
		return target.Plan{Observe: []reconcile.Planner{planner, t.servedFeed(in)}}
	}
	if site.Config.Pages.None {
		return target.Plan{Preflight: []reconcile.Planner{planner}, Publish: target.One(planner), Summary: target.IfWritten(site.Place())}
	}
	return target.Plan{
		Preflight: []reconcile.Planner{planner},
		Publish:   target.One(planner),
		Summary:   target.IfWritten(site.Place()),
		Wait:      func(ctx context.Context, step *reconcile.Step) error { return t.requestBuild(ctx, step, site, in) },
		Observe:   []reconcile.Planner{t.servedFeed(in)},
	}
}

func (t *Target) update(site *pages.Site, step *reconcile.Step, in target.Input) pages.Update {
	now := t.Now().UTC().Truncate(time.Second)
	u := pages.Update{Tag: in.Tag.Name, Channel: in.Tag.Channel, Uncompared: in.Uncompared, Now: now}
	if in.Withdrawing {
		u.FormerPlaces = true
		u.Edit = func(f *feed.Feed) (reconcile.Finding, error) {
			return reconcile.Presence("feed", u.Tag, f.Channels[u.Channel].Has(u.Tag)), nil
		}
		return u
	}
	entry := in.Seal.FeedEntry(record.Links{SourceURL: t.SourceURL, Archive: site.ArchiveLink}, now)
	u.Entry, u.Edit = &entry, pages.Add(u.Channel, entry, in.Uncompared)
	u.Message, u.Sign = "Release "+u.Tag, t.Sign
	u.Archive = func(ctx context.Context, tag string, pkg feed.Package) (string, error) {
		name := pages.ArchiveName(pkg)
		if file := in.Artifacts.BuiltAsset(name, pkg.Digest); file != "" {
			return file, nil
		}
		if file, err := t.Archives.Get(ctx, tag, pkg); err != nil || file != "" {
			return file, err
		}
		return in.Artifacts.Asset(ctx, step, name, pkg.Digest)
	}
	return u
}

// requestBuild leaves a site alone if this run wrote nothing and the release is served.
// A later commit that is not built, or whose build fails, is no part of that release.
func (t *Target) requestBuild(ctx context.Context, step *reconcile.Step, site *pages.Site, in target.Input) error {
	if !step.RunChanged() {
		settings := site.Config.Pages
		address := settings.URL
		if address == "" && settings.Bucket == "" {
			onPages, _, _ := t.GitHub.PagesSite(ctx, settings.GitHub, settings.Branch) // the request below reports an error
			address = onPages.URL
		}
		if finding, err := t.served(ctx, address, in); err != nil || finding.State == reconcile.OK {
			return err
		}
	}
	return Builder{Site: site, GitHub: t.GitHub}.Request(ctx, step)
}

// servedFeed reads the site at pages.url, if that is set.
func (t *Target) servedFeed(in target.Input) reconcile.Planner {
	return func(ctx context.Context, _ *reconcile.Step) (reconcile.Plan, error) {
		if t.Site.Config.Pages.URL == "" {
			return reconcile.Plan{}, nil
		}
		finding, err := t.served(ctx, t.Site.Config.Pages.URL, in)
		return reconcile.Planned(finding, nil), err
	}
}

// served reads a site as a cluster would. The site is deployed
// by somebody else, so whatever is wrong there counts as waiting.
func (t *Target) served(ctx context.Context, address string, in target.Input) (reconcile.Finding, error) {
	finding := reconcile.Finding{Surface: "site", Subject: address + "/" + pages.FeedFile, State: reconcile.Waiting}
	keys, err := t.Site.Keys()
	if err != nil || address == "" {
		return finding, err
	}
	served, err := fetchFeed(ctx, t.Served, finding.Subject, feed.Trust{Keys: keys, Project: t.Site.Config.Project, Now: t.Now()})
	if err != nil {
		return finding.With(reconcile.Waiting, textfile.FirstLine(err.Error())), nil
	}
	channel := served.Channels[in.Tag.Channel]
	switch entry := channel.Find(in.Tag.Name); {
	case !channel.Has(in.Tag.Name):
		return finding.With(reconcile.Waiting, "does not list "+in.Tag.Name+" yet"), nil
	case in.Withdrawing && (entry == nil || entry.Withdrawn == nil):
		return finding.With(reconcile.Waiting, "still offers "+in.Tag.Name), nil
	}
	return finding.With(reconcile.OK, ""), nil
}
