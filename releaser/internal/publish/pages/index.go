package pages

import (
	"context"
	"net/url"
	"path"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

const indexFile = "index.yaml"

// MaxArchiveSize is the largest published chart archive that is read.
const MaxArchiveSize = 100 << 20

// ArchiveName returns the file name of a package's chart.
func ArchiveName(pkg feed.Package) string { return pkg.Chart + "-" + pkg.Version + ".tgz" }

// IndexFolder returns the folder of a channel's Helm repository on the index's branch.
func IndexFolder(cfg *config.Config, channel string) (string, error) {
	folder, err := config.Vars{Project: cfg.Project, Channel: channel}.Expand(cfg.Charts.Index.Path)
	return path.Clean(folder), err
}

// A repository is one Helm repository on the index's branch.
type repository struct {
	folder string
	url    string // of the folder, with a final slash; empty if it is not known
	branch Tree
	index  *chart.Index
	edited bool
}

func (s *Site) repository(ctx context.Context, v *view, folder string) (*repository, error) {
	r := &repository{folder: folder, branch: v.at[s.indexPlace()]}
	name := path.Join(folder, indexFile)
	data, err := readIfThere(ctx, r.branch, name, chart.MaxIndexSize)
	if err != nil {
		return nil, err
	}
	if root := s.Config.Charts.Index.URL; root != "" {
		if r.url, err = url.JoinPath(root, folder, "/"); err != nil {
			return nil, err
		}
	}
	r.index, err = chart.ParseIndex(s.indexPlace().name()+":"+name, data)
	return r, err
}

func (r *repository) link(pkg feed.Package) string { return r.url + url.PathEscape(ArchiveName(pkg)) }

// offers reports whether an entry leads to the archive beside the index.
func (r *repository) offers(entry chart.Entry, pkg feed.Package) bool {
	return len(entry.URLs) > 0 && (entry.URLs[0] == r.link(pkg) || entry.URLs[0] == url.PathEscape(ArchiveName(pkg)))
}

// Prefetch downloads the files that a plan for a channel reads, so that it need not wait for them.
func (s *Site) Prefetch(ctx context.Context, channel string) error {
	files := map[place][]string{}
	if !s.Config.Pages.None {
		files[s.pagesPlace()] = []string{VersionFile}
	}
	if s.Config.Charts.Index != nil {
		folder, err := IndexFolder(s.Config, channel)
		if err != nil {
			return err
		}
		files[s.indexPlace()] = append(files[s.indexPlace()], path.Join(folder, indexFile))
	}
	for at, names := range files {
		branch, err := s.tree(ctx, at)
		if err == nil {
			err = branch.Prefetch(ctx, names...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// IndexLists reports whether a channel's index has a chart's version. It reads the index's branch and nothing else.
func (s *Site) IndexLists(ctx context.Context, channel string, c chart.Identity) (bool, error) {
	if s.Config.Charts.Index == nil {
		return false, nil
	}
	at := s.indexPlace()
	branch, err := s.tree(ctx, at)
	if err != nil {
		return false, err
	}
	r, err := s.repositoryOf(ctx, &view{at: map[place]Tree{at: branch}}, newChartPlan(), channel)
	if err != nil {
		return false, err
	}
	_, listed := r.index.Lookup(c.Name, c.Version)
	return listed, nil
}

// Listed finds a chart in a channel's index. It returns the archive if that is
// beside the index, and otherwise its URL. Both are empty if it is not listed.
func (s *Site) Listed(ctx context.Context, channel string, pkg feed.Package) (archive []byte, link string, err error) {
	if s.Config.Charts.Index == nil {
		return nil, "", nil
	}
	v, err := s.view(ctx)
	if err != nil {
		return nil, "", err
	}
	r, err := s.repositoryOf(ctx, v, newChartPlan(), channel)
	if err != nil {
		return nil, "", err
	}
	entry, listed := r.index.Lookup(pkg.Chart, pkg.Version)
	if !listed || len(entry.URLs) == 0 {
		return nil, "", nil
	}
	archive, err = readIfThere(ctx, r.branch, path.Join(r.folder, ArchiveName(pkg)), MaxArchiveSize)
	return archive, entry.URLs[0], err
}

// ArchiveLink returns where a channel's index serves a chart's archive: a URL,
// a path relative to the feed, or "" if neither is known.
func (s *Site) ArchiveLink(channel, name string) string {
	index := s.Config.Charts.Index
	if index == nil || index.URL == "" && s.indexPlace() != s.pagesPlace() {
		return ""
	}
	folder, err := IndexFolder(s.Config, channel)
	if err != nil {
		return ""
	}
	link := (&url.URL{Path: path.Join(folder, name)}).EscapedPath()
	return strings.TrimPrefix(index.URL+"/"+link, "/")
}

// ListedVersions returns the appVersion of each version that a channel's index has of a chart.
func (s *Site) ListedVersions(ctx context.Context, channel, name string) (map[string]string, error) {
	if s.Config.Charts.Index == nil {
		return nil, nil
	}
	v, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	r, err := s.repositoryOf(ctx, v, newChartPlan(), channel)
	if err != nil {
		return nil, err
	}
	return r.index.AppVersionsOf(name), nil
}
