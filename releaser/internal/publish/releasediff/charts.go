package releasediff

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/diff"
	"github.com/slipway/slipway/releaser/internal/diff/chartdiff"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/version"
)

// A chartInfo is a chart of a release.
type chartInfo struct {
	name, version string
	// pkg and dir are its package's name and folder, if those are known.
	pkg, dir string
	// locations are where users get it: oci://repository, an [indexPlace], or [onGitHub].
	locations []string
	// chart is nil if it could not be read, or is unchanged. That of an umbrella is not read: it holds only the others.
	chart      *chartdiff.Chart
	isUmbrella bool
	// isUnlisted says that it is for the feed alone, so it has no locations to lose.
	isUnlisted bool
	options    chartdiff.Options
}

const onGitHub = "github-release"

func (c *chartInfo) load(archive []byte) error {
	loaded, err := chartdiff.Load(archive)
	if err == nil {
		c.chart, c.name, c.version = loaded, loaded.Name(), loaded.Version()
	}
	return err
}

func (c chartInfo) file() string {
	return pages.ArchiveName(feed.Package{Chart: c.name, Version: c.version})
}

func (c chartInfo) images(ctx context.Context) []string {
	if c.chart == nil {
		return nil
	}
	return c.chart.Images(ctx)
}

// An indexPlace is the folder of an index.yaml.
type indexPlace struct {
	repository, branch, folder string
	// bucket, if set, takes the place of the branch. It is served at url.
	bucket, url string
}

func (p indexPlace) String() string {
	if p.bucket != "" {
		return pages.BucketName(p.bucket) + "/" + path.Join(p.folder, "index.yaml")
	}
	return p.repository + "@" + path.Join(p.branch, p.folder, "index.yaml")
}

func placeOf(cfg *config.Config, index *config.Index, channel string) (indexPlace, error) {
	with := *cfg
	with.Charts.Index = index
	folder, err := pages.IndexFolder(&with, channel)
	place := indexPlace{index.GitHub, index.Branch, folder, index.Bucket, index.URL}
	if place.bucket == "" && cfg.IsRepository(place.repository) { // a record may have its former name
		place.repository = cfg.GitHub
	}
	return place, err
}

// chartLocations returns where a configuration publishes a chart, besides the GitHub release.
func chartLocations(cfg *config.Config, channel, name string) (locations []string, err error) {
	for _, prefix := range cfg.Charts.OCI {
		locations = append(locations, "oci://"+prefix+"/"+name)
	}
	if cfg.Charts.Index == nil {
		return locations, nil
	}
	place, err := placeOf(cfg, cfg.Charts.Index, channel)
	return append(locations, place.String()), err
}

func (r *reader) readRecordedCharts(ctx context.Context, rel *release, rec *record.Record) {
	p := r.project
	newArchives := func() *pages.Archives {
		archives := p.Archives(0)
		archives.Registry = p.InputRegistry
		return archives
	}
	archives := newArchives()
	for _, c := range rec.Charts {
		info := chartInfo{name: c.Name, version: c.Version, pkg: c.Package, isUmbrella: c.Umbrella, isUnlisted: c.Unlisted, locations: []string{onGitHub}}
		info.options = chartdiff.Options{ReleaseName: c.ReleaseName, Namespace: c.Namespace}
		pkg := feed.Package{Chart: c.Name, Version: c.Version, Digest: c.Digest}
		for _, location := range c.OCI {
			info.locations = append(info.locations, "oci://"+location.Repository)
			pkg.Locations = append(pkg.Locations, "oci://"+location.ByDigest())
		}
		if rec.Settings != nil && rec.Settings.Index != nil {
			place, _ := placeOf(p.Trusted, rec.Settings.Index, rec.Channel) // the release has expanded the same template
			info.locations = append(info.locations, place.String())
		}
		if _, isUnchanged := r.unchanged[c.Package]; !c.Umbrella && !isUnchanged {
			r.read(ctx, "chart "+c.Name+" in "+rec.Tag, func() error {
				file, err := archives.Get(ctx, rec.Tag, pkg)
				if file == "" && err == nil && archives.RegistryWasDown() {
					archives = newArchives() // which asks the registry again
					return retry.Transient(errors.New("its registry does not answer, and the GitHub release lacks its archive"))
				}
				if file == "" {
					return cmp.Or(err, errors.New("neither a registry nor the GitHub release has its archive"))
				}
				archive, err := os.ReadFile(file)
				if err != nil {
					return err
				}
				return info.load(archive)
			})
		}
		rel.charts = append(rel.charts, info)
	}
}

func (r *release) chart(name string) (chartInfo, bool) {
	i := slices.IndexFunc(r.charts, func(c chartInfo) bool { return c.name == name })
	if i < 0 {
		return chartInfo{}, false
	}
	return r.charts[i], true
}

// startChartsAt takes the earlier charts from a chart release, if one is named.
func (c *comparison) startChartsAt(ctx context.Context, tag version.Tag) error {
	if tag.Name == "" {
		return nil
	}
	rec, err := c.loadRecord(ctx, tag)
	if err != nil {
		return err
	}
	rel, err := c.describePublished(ctx, tag, rec, c.to.hints(c.project.Trusted))
	if err == nil {
		c.from.charts, c.from.commit = rel.charts, rel.commit
	}
	return err
}

func (c *comparison) compareCharts(ctx context.Context) {
	_, hasUnread := c.to.chart("")
	scheme := c.project.Scheme
	for _, was := range c.from.charts {
		switch is, found := c.to.chart(was.name); {
		case found:
			c.compareChart(ctx, was, is)
		case was.isUmbrella && scheme.ChartTag(c.to.tag.Version) != "" && !scheme.IsChart(c.to.tag.Name): // it waits for a chart tag
		case c.to.isRecorded && !hasUnread:
			c.report.Add(diff.Breaking, diff.ID("chart-removed", was.name), c.to.at("charts.packages"),
				"The chart %s is gone: its installations get no upgrade.", was.name)
		default:
			c.report.Skip("chart "+was.name, "it was not found in %s", c.to.tag.Name)
		}
	}
	for _, is := range c.to.charts {
		switch _, found := c.from.chart(is.name); {
		case found || is.name == "":
		case c.from.isRecorded:
			c.report.Add(diff.Notice, diff.ID("chart-added", is.name), c.to.at("charts.packages"), "The chart %s is new.", is.name)
		default:
			c.report.Skip("chart "+is.name, "it is new, or %s published it where the configuration does not lead", c.from.tag.Name)
		}
	}
}

func (c *comparison) compareChart(ctx context.Context, was, is chartInfo) {
	for _, location := range missing(was.locations, is.locations) {
		if was.isUnlisted || is.isUnlisted {
			break
		}
		if c.from.byTag && !strings.HasPrefix(location, "oci://") {
			continue // each channel may have an index of its own
		}
		c.report.Add(diff.Breaking, diff.ID("chart-location-removed", was.name, location), c.to.at("charts"),
			"The chart %s is no longer published to %s: whoever installs from there sees no new version.", was.name, location)
	}
	if was.chart == nil || is.chart == nil {
		if was.isUmbrella != is.isUmbrella {
			c.report.Skip("chart "+was.name, "it is the umbrella in one of the releases only")
		}
		return
	}
	options := is.options
	options.Namespace = cmp.Or(options.Namespace, c.project.Trusted.Project)
	later, err := c.withGeneratedFiles(ctx, was, is)
	if err != nil {
		c.report.Skip("chart "+was.name, "the before hooks have not run: %v", err)
		return
	}
	report, _ := chartdiff.Compare(ctx, was.chart, later, options) // its error is that of ctx, which the caller returns
	c.report.NotCompared = append(c.report.NotCompared, report.NotCompared...)
	for _, f := range report.Findings {
		if strings.HasPrefix(f.ID, "chart-version-lower:") && (was.isUnlisted || is.isUnlisted || c.awaitsVersion(is)) {
			continue
		}
		if f.File != "" {
			f.File = path.Join(cmp.Or(is.dir, was.name), f.File)
		}
		c.report.Findings = append(c.report.Findings, f)
	}
}

// awaitsVersion reports whether a chart of the source tree still has the version of its Chart.yaml, which a release would raise.
func (c *comparison) awaitsVersion(chart chartInfo) bool {
	source := c.to.source
	return source != nil && source.Vars.OwnVersions[chart.pkg] == "" &&
		slices.ContainsFunc(source.Config.Charts.Packages, func(pkg config.Package) bool { return pkg.Name == chart.pkg && pkg.Version == config.Next })
}
