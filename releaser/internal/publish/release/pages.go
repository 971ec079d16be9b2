package release

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/record"
)

func (s *shipment) updatePages(ctx context.Context, t *flow.Task) error {
	return s.writePages(ctx, t, s.pagesUpdate(t))
}

func (r *run) writePages(ctx context.Context, t *flow.Task, update pages.Update) error {
	update.Repair = true
	outcome, err := r.settle(ctx, t, r.site.Look(update))
	if outcome.Written() > 0 {
		t.Did("%s of %s", r.cfg.Pages.Branch, r.cfg.Pages.GitHub)
	}
	return err
}

func (s *shipment) pagesUpdate(t *flow.Task) pages.Update {
	now := s.Now().UTC().Truncate(time.Second)
	entry := feed.Release{
		ID: feed.ID{Tag: s.Record.Tag, Version: s.Record.Version}, Time: now, Notes: s.releaseURL(s.Record.Tag),
		UpgradeFrom: s.cfg.Feed.UpgradeFrom, Rollout: s.cfg.Feed.Rollout,
		Security: s.Record.Marks.Security, Breaking: s.Record.Marks.Breaking, Required: s.Record.Marks.Required,
	}
	for _, image := range s.Images {
		others := slices.DeleteFunc(slices.Clone(image.Repositories), func(r string) bool { return r == image.PullAs })
		entry.Images = append(entry.Images, feed.Image{Name: image.Name, Digest: image.Digest, Locations: append([]string{image.PullAs}, others...)})
	}
	for _, c := range s.Charts {
		pkg := feed.Package{
			Name: c.Package, Chart: c.Name, Version: c.Version, Digest: c.Digest, Locations: s.chartLocations(c),
			Needs: c.Needs, Optional: c.Optional, ReleaseName: c.ReleaseName, Namespace: c.Namespace, Kubernetes: c.Kubernetes,
		}
		if c.Umbrella {
			entry.Umbrella = &pkg
			continue
		}
		entry.Packages = append(entry.Packages, pkg)
		if !c.Optional {
			entry.Kubernetes = bothRanges(entry.Kubernetes, c.Kubernetes)
		}
	}
	return pages.Update{Edit: pages.Add(s.Channel, entry), Tag: entry.Tag, Message: "Release " + entry.Tag, Now: now, Sign: s.signFeed,
		Archive: func(ctx context.Context, tag string, pkg feed.Package) (string, error) {
			if path := s.built.find(pages.ArchiveName(pkg), pkg.Digest); path != "" {
				return path, nil
			}
			return s.chartArchive(ctx, t, tag, pkg)
		}}
}

// bothRanges returns the range of versions that lie in a and in b. An empty range holds every version.
func bothRanges(a, b string) string {
	if a == "" || b == "" || a == b {
		return cmp.Or(a, b)
	}
	var alternatives []string
	for x := range strings.SplitSeq(a, "||") {
		for y := range strings.SplitSeq(b, "||") {
			alternatives = append(alternatives, strings.TrimSpace(x)+", "+strings.TrimSpace(y))
		}
	}
	return strings.Join(alternatives, " || ")
}

func (s *shipment) chartLocations(c record.Chart) []string {
	var locations []string
	for _, at := range c.OCI {
		locations = append(locations, "oci://"+at.ByDigest())
	}
	if link := s.site.ArchiveLink(s.Channel, c.Asset); link != "" {
		locations = append(locations, link)
	}
	return append(locations, s.sourceURL()+"/releases/download/"+url.PathEscape(s.Record.Tag)+"/"+url.PathEscape(c.Asset))
}

// chartArchive takes a chart from its release's assets. That one release has
// lost its archive holds up no other; its own read-back says what is missing.
func (r *run) chartArchive(ctx context.Context, t *flow.Task, tag string, pkg feed.Package) (string, error) {
	name, path := pages.ArchiveName(pkg), filepath.Join(r.temp, "chart-"+record.Digest([]byte(pkg.Digest))[len("sha256:"):]+".tgz")
	if err := r.download(ctx, tag, name, path); err != nil && !errors.Is(err, github.ErrNotFound) {
		return "", err
	}
	if digest, _ := fileDigest(path); digest == pkg.Digest {
		return path, nil
	}
	t.Warnf("%s cannot be put in the index: the asset of %s is missing or altered; `slipway verify %[2]s` says more", name, tag)
	return "", nil
}

func (r *run) download(ctx context.Context, tag, name, path string) error {
	release, found, err := r.GitHub.API.ReleaseByTag(ctx, r.Repository, tag)
	if err != nil || !found {
		return cmp.Or(err, github.ErrNotFound)
	}
	assets, err := r.GitHub.API.Assets(ctx, r.Repository, release.ID)
	i := slices.IndexFunc(assets, func(a github.Asset) bool { return a.Name == name && a.Size <= pages.MaxArchiveSize })
	if err != nil || i < 0 {
		return cmp.Or(err, github.ErrNotFound)
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(r.GitHub.API.Download(ctx, r.Repository, assets[i], f), f.Close())
}

// servedFeed looks at the pages site as a cluster would. The site is deployed
// by somebody else, so whatever is wrong there counts as waiting.
func (s *shipment) servedFeed(ctx context.Context) (flow.Plan, error) {
	if s.cfg.Pages.URL == "" {
		return flow.Plan{}, nil
	}
	finding := flow.Finding{Surface: "site", Subject: s.cfg.Pages.URL + "/" + pages.FeedFile, State: flow.Waiting}
	var served *feed.Feed
	data, err := httpx.Get(ctx, s.Served, finding.Subject, feed.MaxSize)
	if err == nil {
		served, err = feed.Verify(data, feed.Trust{Keys: s.keys, Project: s.cfg.Project, Now: s.Now()})
	}
	switch {
	case err != nil:
		finding.Detail, _, _ = strings.Cut(err.Error(), "\n")
	case !served.Channels[s.Channel].Has(s.Record.Tag):
		finding.Detail = "does not list " + s.Record.Tag + " yet"
	default:
		finding.State = flow.OK
	}
	return flow.Planned(finding, nil), nil
}
