package pages

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/installscript"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A withdrawal is a withdrawn release, as the files in former places may name it.
type withdrawal struct {
	channel, tag string
	// charts leaves out those that a good release has too.
	charts []feed.Package
}

// reportFormerPlaces names the files that still offer a withdrawn release where the configuration no longer
// points. They are not written, since the place may have been given up. One that cannot be read is named too.
func (s *Site) reportFormerPlaces(ctx context.Context, v *view, channel, tag string) ([]reconcile.Finding, error) {
	release := v.feed.Channels[channel].Find(tag)
	if release == nil || v.owned == nil {
		return nil, nil
	}
	w := withdrawal{channel, tag, slices.DeleteFunc(slices.Clone(release.Charts()), func(pkg feed.Package) bool { return hasGoodRelease(v.feed, pkg) })}
	var findings []reconcile.Finding
	for _, key := range slices.Sorted(maps.Keys(v.owned.Files)) {
		repository, ref, _ := strings.Cut(key, ":")
		at := place{repository, ref}
		for _, name := range s.formerFiles(v, at, w) {
			finding := reconcile.Finding{Surface: "pages", State: reconcile.Waiting,
				Subject: fmt.Sprintf("%s on %s", name, at),
				Detail:  "still offers the withdrawn " + tag + ", in a place that is no longer configured; change or delete it by hand"}
			offers, err := s.fileOffers(ctx, at, name, w)
			if err != nil {
				finding.Detail = "may still offer the withdrawn " + tag + ": " + textfile.FirstLine(err.Error())
			}
			if offers || err != nil {
				findings = append(findings, finding)
			}
		}
	}
	return findings, ctx.Err()
}

func hasGoodRelease(f *feed.Feed, pkg feed.Package) bool {
	same := func(other feed.Package) bool { return ArchiveName(other) == ArchiveName(pkg) }
	for _, channel := range f.Channels {
		if slices.ContainsFunc(channel.Releases, func(r feed.Release) bool { return r.Withdrawn == nil && slices.ContainsFunc(r.Charts(), same) }) {
			return true
		}
	}
	return false
}

// formerFiles lists the files of a place that may name the release, and that today's configuration does not keep.
func (s *Site) formerFiles(v *view, at place, w withdrawal) (names []string) {
	names = s.formerScripts(v, at)
	for _, name := range []string{FeedFile, VersionFile, w.channel + ".txt"} {
		if at.key() != s.pagesPlace().key() && v.owned.has(at, name) {
			names = append(names, name)
		}
	}
	current := ""
	if s.Config.Charts.Index != nil && at.key() == s.indexPlace().key() {
		current, _ = IndexFolder(s.Config, w.channel) // planning the charts has reported a bad path
	}
	for _, pkg := range w.charts {
		for _, archive := range v.owned.named(at, ArchiveName(pkg)) {
			if folder := path.Dir(archive); folder != current {
				names = append(names, path.Join(folder, indexFile))
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// fileOffers reports whether a feed, a pointer file, an install script or a Helm index offers the release.
func (s *Site) fileOffers(ctx context.Context, at place, name string, w withdrawal) (bool, error) {
	branch, err := s.tree(ctx, at)
	if err != nil {
		return false, err
	}
	data, err := readIfThere(ctx, branch, name, max(feed.MaxSize, chart.MaxIndexSize))
	if err != nil || data == nil {
		return false, err
	}
	if config.MayBeInstallScript(name) {
		return installscript.Offers(data, w.tag), nil
	}
	switch path.Base(name) {
	case FeedFile:
		served, err := feed.ParseUnverified(data)
		if err != nil {
			return false, err
		}
		entry := served.Channels[w.channel].Find(w.tag)
		return served.Channels[w.channel].Has(w.tag) && (entry == nil || entry.Withdrawn == nil), nil
	case indexFile:
		index, err := chart.ParseIndex(name, data)
		if err != nil {
			return false, err
		}
		return slices.ContainsFunc(w.charts, func(pkg feed.Package) bool {
			_, listed := index.Lookup(pkg.Chart, pkg.Version)
			return listed
		}), nil
	}
	return pointerIn(name, data, w.channel) == w.tag, nil
}

// pointerIn returns what version.json or a channel's file names as the channel's head, or "".
func pointerIn(name string, data []byte, channel string) string {
	if name == VersionFile {
		var head string
		if json.Unmarshal(parseVersionFile(data)[channel], &head) != nil {
			return ""
		}
		return strings.TrimSpace(head)
	}
	text, err := textfile.Decode(name, data)
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(text))
}
