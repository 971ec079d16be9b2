package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	update := s.pagesUpdate(t)
	update.Repair = true
	outcome, err := s.settle(ctx, t, s.site.Look(update))
	if outcome.Written() > 0 {
		t.Did("%s of %s", s.cfg.Pages.Branch, s.cfg.Pages.GitHub)
	}
	return err
}

func (s *shipment) pagesUpdate(t *flow.Task) pages.Update {
	now := s.Now().UTC().Truncate(time.Second)
	entry := feed.Release{
		ID: feed.ID{Tag: s.Record.Tag, Version: s.Record.Version}, Time: now, Notes: s.releaseURL(s.Record.Tag),
		UpgradeFrom: s.cfg.Feed.UpgradeFrom, Rollout: s.cfg.Feed.Rollout,
	}
	for _, image := range s.Images {
		others := slices.DeleteFunc(slices.Clone(image.Repositories), func(r string) bool { return r == image.PullAs })
		entry.Images = append(entry.Images, feed.Image{Name: image.Name, Digest: image.Digest, Locations: append([]string{image.PullAs}, others...)})
	}
	for _, c := range s.Charts {
		entry.Packages = append(entry.Packages, feed.Package{
			Name: c.Package, Chart: c.Name, Version: c.Version, Digest: c.Digest, Locations: s.chartLocations(c),
			Needs: c.Needs, Optional: c.Optional, ReleaseName: c.ReleaseName, Namespace: c.Namespace, Kubernetes: c.Kubernetes,
		})
		if !c.Optional {
			entry.Kubernetes = bothRanges(entry.Kubernetes, c.Kubernetes)
		}
	}
	return pages.Update{Channel: s.Channel, Release: entry, Now: now, Sign: s.signFeed,
		Archive: func(ctx context.Context, tag string, pkg feed.Package) (string, error) {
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

// chartArchive takes a chart from this run's build, or else from its release's
// assets. That an earlier release has lost its archive holds up no later one.
func (s *shipment) chartArchive(ctx context.Context, t *flow.Task, tag string, pkg feed.Package) (string, error) {
	name := pages.ArchiveName(pkg)
	if path := s.built.find(name, pkg.Digest); path != "" {
		return path, nil
	}
	path := filepath.Join(s.temp, "chart-"+strings.TrimPrefix(pkg.Digest, "sha256:")+".tgz")
	err := s.download(ctx, tag, name, path)
	if err != nil && !errors.Is(err, github.ErrNotFound) {
		return "", err
	}
	if digest, _ := fileDigest(path); digest == pkg.Digest {
		return path, nil
	}
	if tag == s.Record.Tag {
		return "", fmt.Errorf("the release's asset %s is missing or altered", name)
	}
	t.Warnf("%s cannot be put back in the index: the asset of %s is missing or altered; `slipway verify %[2]s` says more", name, tag)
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
