package releasediff

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A chartSearch looks for the charts of another tool's release.
type chartSearch struct {
	*reader
	rel   *release
	files []github.Asset
	// versions lists those that a chart may have in the release, by its name, the likeliest first.
	versions map[string][]string
	indexes  []foundIndex
}

type foundIndex struct {
	indexPlace
	*chart.Index
	branch pages.Tree
}

// findCharts looks in the registries that the configuration names, in the GitHub release, and
// in the Helm index: the configuration's, or one in a usual place on the pages branch.
func (r *reader) findCharts(ctx context.Context, rel *release, files []github.Asset, h hints) {
	s := chartSearch{reader: r, rel: rel, files: files, versions: map[string][]string{}}
	number := rel.tag.Version.String()
	s.readIndexes(ctx)
	for _, name := range h.charts {
		if name != "" {
			s.versions[name] = nil
		}
	}
	committed := s.committedCharts(ctx)
	for _, c := range committed {
		s.versions[c.Name] = nil
	}
	for _, index := range s.indexes {
		for _, c := range index.ChartsOf(rel.tag.Name, number, "v"+number) {
			// An index in another repository or a bucket may list other projects too.
			if _, known := s.versions[c.Name]; known || strings.EqualFold(index.repository, r.project.Repository) {
				s.versions[c.Name] = append(s.versions[c.Name], c.Version)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.versions)) {
		versions := append(s.versions[name], number, rel.tag.Name, r.project.VarsOf(rel.tag).ChartVersion)
		if i := slices.IndexFunc(committed, func(c committedChart) bool { return c.Name == name }); i >= 0 && committed[i].keepsVersion {
			versions = slices.Insert(versions, 0, committed[i].Version)
		}
		s.find(ctx, name, versions)
	}
}

type committedChart struct {
	Name, Version string
	keepsVersion  bool
}

// committedCharts reads each package's Chart.yaml in the release's commit. The package may be newer than that.
func (s *chartSearch) committedCharts(ctx context.Context) (charts []committedChart) {
	files := s.filesAt(ctx, git.ID(s.rel.commit))
	for _, pkg := range s.project.Trusted.Charts.Packages {
		c := committedChart{keepsVersion: pkg.Version == config.Keep}
		s.read(ctx, "the chart of package "+pkg.Name+" in "+s.rel.tag.Name, func() error {
			data, err := files(path.Join(pkg.Path, "Chart.yaml"))
			if err == nil && yaml.Unmarshal(data, &c) == nil && c.Name != "" {
				charts = append(charts, c)
			}
			if retry.IsTransient(err) {
				return err
			}
			return nil
		})
	}
	return charts
}

func (s *chartSearch) readIndexes(ctx context.Context) {
	cfg := s.project.Trusted
	var places []indexPlace
	if cfg.Pages.Bucket == "" { // a bucket may refuse to say that it has no such file
		for _, folder := range []string{".", "charts"} {
			places = append(places, indexPlace{repository: cfg.Pages.GitHub, branch: cfg.Pages.Branch, folder: folder})
		}
	}
	if cfg.Charts.Index != nil {
		if place, err := placeOf(cfg, cfg.Charts.Index, s.rel.tag.Channel); err == nil {
			if !slices.ContainsFunc(places, func(usual indexPlace) bool { return usual.String() == place.String() }) {
				places = append(places, place)
			}
		}
	}
	branches := map[indexPlace]pages.Tree{}
	for _, place := range places {
		s.read(ctx, "the charts in "+place.String(), func() (err error) {
			key := indexPlace{repository: place.repository, branch: place.branch, bucket: place.bucket}
			if branches[key] == nil {
				if branches[key], err = s.tree(ctx, place); err != nil {
					return err
				}
			}
			data, err := branches[key].ReadFile(ctx, path.Join(place.folder, "index.yaml"), chart.MaxIndexSize)
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			} else if err != nil {
				return err
			}
			index, err := chart.ParseIndex(place.String(), data)
			if err == nil {
				s.indexes = append(s.indexes, foundIndex{place, index, branches[key]})
			}
			return err
		})
	}
}

func (s *chartSearch) tree(ctx context.Context, at indexPlace) (pages.Tree, error) {
	p := s.project
	if at.bucket != "" {
		return pages.BucketTree(p.Buckets(at.bucket, at.url)), nil
	}
	branch, err := p.Scratch.Snapshot(ctx, p.GitHub.Remote(at.repository), git.BranchPrefix+at.branch)
	if err != nil {
		return nil, err
	}
	return branch, nil
}

// find adds the chart in the first of versions that is published anywhere.
func (s *chartSearch) find(ctx context.Context, name string, versions []string) {
	for i, version := range versions {
		if slices.Contains(versions[:i], version) {
			continue
		}
		info := chartInfo{name: name, version: version}
		s.read(ctx, "chart "+name+" in "+s.rel.tag.Name, func() error { return s.locate(ctx, &info) })
		if len(info.locations) > 0 {
			s.rel.charts = append(s.rel.charts, info)
			return
		}
	}
}

// locate lists the places that have the chart, and loads it from the first that gives it.
func (s *chartSearch) locate(ctx context.Context, info *chartInfo) (err error) {
	p := s.project
	var sources []func() ([]byte, error)
	info.locations = nil
	for _, prefix := range p.Trusted.Charts.OCI {
		artifact, fetchErr := p.InputRegistry.Image(ctx, prefix+"/"+info.name+":"+chart.Tag(info.version))
		if fetchErr == nil {
			info.locations = append(info.locations, "oci://"+prefix+"/"+info.name)
			sources = append(sources, func() ([]byte, error) { return chart.Archive(artifact) })
		} else if !errors.Is(fetchErr, oci.ErrNotFound) {
			err = fetchErr
		}
	}
	if i := slices.IndexFunc(s.files, func(file github.Asset) bool { return file.Name == info.file() }); i >= 0 {
		info.locations = append(info.locations, onGitHub)
		sources = append(sources, func() ([]byte, error) { return s.download(ctx, s.files[i], pages.MaxArchiveSize) })
	}
	for _, index := range s.indexes {
		if entry, listed := index.Lookup(info.name, info.version); listed && len(entry.URLs) > 0 {
			info.locations = append(info.locations, index.String())
			sources = append(sources, func() ([]byte, error) { return s.fromIndex(ctx, index, entry.URLs[0]) })
		}
	}
	for _, source := range sources {
		archive, sourceErr := source()
		if sourceErr == nil {
			return cmp.Or(info.load(archive), err)
		}
		err = oci.Classify(sourceErr)
	}
	return err
}

// fromIndex takes an archive from the index's own folder if it is there, and else from where the entry points.
func (s *chartSearch) fromIndex(ctx context.Context, index foundIndex, link string) ([]byte, error) {
	if !strings.Contains(link, "://") {
		return index.branch.ReadFile(ctx, path.Join(index.folder, link), pages.MaxArchiveSize)
	}
	archive, err := index.branch.ReadFile(ctx, path.Join(index.folder, path.Base(link)), pages.MaxArchiveSize)
	if errors.Is(err, fs.ErrNotExist) {
		return httpx.Get(ctx, s.project.InputWeb, link, pages.MaxArchiveSize)
	}
	return archive, err
}
