package record

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/version"
)

// ParsedTag returns the record's tag with its channel and version.
func (r *Record) ParsedTag() version.Tag {
	return version.Tag{Name: r.Tag, Channel: r.Channel, Version: r.Version, Application: r.Application}
}

// ReleaseURL returns the page of a tag's release in the repository at sourceURL.
func ReleaseURL(sourceURL, tag string) string {
	return sourceURL + "/releases/tag/" + url.PathEscape(tag)
}

// Links says where a feed entry points. These places are shared, so they are today's and not the record's.
type Links struct {
	// SourceURL is the repository's page.
	SourceURL string
	// Archive returns where the Helm index serves a chart's archive, or "".
	Archive func(channel, name string) string
}

// FeedEntry returns the release as the feed describes it, when it enters the feed at now.
func (r *Record) FeedEntry(links Links, now time.Time) feed.Release {
	entry := feed.Release{
		ID:           feed.ID{Tag: r.Tag, Version: r.Version},
		Application:  r.Application,
		Time:         now.UTC().Truncate(time.Second),
		Notes:        ReleaseURL(links.SourceURL, r.Tag),
		UpgradeFrom:  r.Settings.UpgradeFrom,
		Rollout:      r.Settings.Rollout,
		Security:     r.Marks.Security,
		Breaking:     r.Marks.Breaking || r.Marks.Irreversible,
		Irreversible: r.Marks.Irreversible,
		Required:     r.Marks.Required,
	}
	if len(r.Downloads) > 0 {
		entry.Downloads, entry.Checksums = r.Downloads, r.AssetDigest("checksums.txt")
	}
	for _, image := range r.Images {
		others := slices.DeleteFunc(slices.Clone(image.Repositories), func(name string) bool { return name == image.PullAs })
		entry.Images = append(entry.Images, feed.Image{
			Name: image.Name, Digest: image.Digest, Locations: append([]string{image.PullAs}, others...), SignatureRepository: image.SignatureRepository,
		})
	}
	for _, c := range r.Charts {
		pkg := feed.Package{
			Name: c.Package, Chart: c.Name, Version: c.Version, Digest: c.Digest, Locations: r.chartLocations(links, c),
			Needs: c.Needs, Optional: c.Optional, ReleaseName: c.ReleaseName, Namespace: c.Namespace, Kubernetes: c.Kubernetes, Unlisted: c.Unlisted,
		}
		if c.Provenance != "" {
			pkg.Provenance = Digest([]byte(c.Provenance))
		}
		if len(c.OCI) > 0 {
			pkg.SignatureRepository = r.Signatures.Repository
		}
		if c.Umbrella {
			entry.Umbrella = &pkg
			continue
		}
		entry.Packages = append(entry.Packages, pkg)
		if !c.Optional {
			entry.Kubernetes = intersectRanges(entry.Kubernetes, c.Kubernetes)
		}
	}
	return entry
}

func (r *Record) chartLocations(links Links, c Chart) []string {
	var locations []string
	for _, at := range c.OCI {
		locations = append(locations, "oci://"+at.ByDigest())
	}
	if link := links.Archive(r.Channel, c.Asset); link != "" && !c.Unlisted {
		locations = append(locations, link)
	}
	return append(locations, links.SourceURL+"/releases/download/"+url.PathEscape(r.Tag)+"/"+url.PathEscape(c.Asset))
}

// intersectRanges returns the range of versions that lie in a and in b. An empty range holds every version.
func intersectRanges(a, b string) string {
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

// ChartVersions returns the version of each package's chart.
func (r *Record) ChartVersions() map[string]string {
	versions := map[string]string{}
	for _, c := range r.Charts {
		versions[c.Package] = c.Version
	}
	return versions
}
