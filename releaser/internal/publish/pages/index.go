package pages

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/record"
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
	branch *git.Snapshot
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
	r.index, err = chart.ParseIndex(s.Config.Charts.Index.Branch+":"+name, data)
	return r, err
}

// A listing is a chart that a Helm repository should offer.
type listing struct {
	in      *repository
	tag     string
	pkg     feed.Package
	created time.Time
	relist  bool // its entry is missing or wrong, and not just its archive
}

// A chartPlan is what the Helm repositories lack.
type chartPlan struct {
	findings     []flow.Finding
	repositories map[string]*repository // by folder
	lacking      []listing
}

// planCharts compares the index with the view's feed. Once the feed names the
// release, the feed is the truth and a differing entry is damage; before that,
// it is somebody's published chart.
func (s *Site) planCharts(ctx context.Context, v *view, u Update, inFeed bool) (*chartPlan, error) {
	plan := &chartPlan{repositories: map[string]*repository{}}
	if s.Config.Charts.Index == nil {
		return plan, nil
	}
	var withdrawn []listing
	offered := map[string]bool{} // by archive path
	for _, channel := range slices.Sorted(maps.Keys(v.feed.Channels)) {
		for _, release := range v.feed.Channels[channel].Releases {
			own, onMismatch := release.Tag == u.Tag, flow.Stale
			if own && !inFeed {
				onMismatch = flow.Different
			}
			for _, pkg := range release.Charts() {
				in, err := s.repositoryOf(ctx, v, plan, channel)
				l := listing{in: in, tag: release.Tag, pkg: pkg, created: release.Time}
				if err != nil {
					return nil, err
				}
				offered[l.file()] = offered[l.file()] || release.Withdrawn == nil
				switch {
				case !own && !u.Repair:
				case release.Withdrawn != nil:
					withdrawn = append(withdrawn, l)
				default:
					if err := s.planListing(ctx, plan, l, own, onMismatch); err != nil {
						return nil, err
					}
				}
			}
		}
	}
	// A chart that keeps its version may belong to a good release as well. The archives stay.
	for _, l := range withdrawn {
		if !offered[l.file()] && l.in.index.Remove(l.pkg.Chart, l.pkg.Version) {
			l.in.edited = true
			plan.findings = append(plan.findings, flow.Finding{Surface: "index", Subject: l.subject(), State: flow.Stale, Detail: "is withdrawn"})
		}
	}
	return plan, nil
}

func (l listing) file() string { return path.Join(l.in.folder, ArchiveName(l.pkg)) }

func (l listing) subject() string {
	return fmt.Sprintf("%s %s in %s", l.pkg.Chart, l.pkg.Version, path.Join(l.in.folder, indexFile))
}

func (s *Site) repositoryOf(ctx context.Context, v *view, plan *chartPlan, channel string) (*repository, error) {
	folder, err := IndexFolder(s.Config, channel)
	if err == nil && plan.repositories[folder] == nil {
		plan.repositories[folder], err = s.repository(ctx, v, folder)
	}
	return plan.repositories[folder], err
}

// planListing reads the archive only for the release at hand: those of the
// others would make each run as long as the project's history.
func (s *Site) planListing(ctx context.Context, plan *chartPlan, l listing, own bool, onMismatch flow.State) error {
	subject := l.subject()
	entry, listed := l.in.index.Lookup(l.pkg.Chart, l.pkg.Version)
	findings := []flow.Finding{flow.Presence("index", subject, listed)}
	if listed {
		findings[0] = flow.Compare("index", subject, "sha256:"+entry.Digest, l.pkg.Digest, onMismatch)
	}
	elsewhere := findings[0].State == flow.OK && !l.in.offers(entry, l.pkg)
	// A chart that keeps its version may have been published, and hosted anywhere, before Slipway.
	if adopted := elsewhere && s.keepsVersion(l.pkg.Name); !adopted {
		if elsewhere {
			findings[0].State, findings[0].Detail = flow.Stale, fmt.Sprintf("points at %q", entry.URLs)
		}
		archive, err := compareArchive(ctx, l, own, onMismatch)
		if err != nil {
			return err
		}
		findings = append(findings, archive)
	}
	lacking := slices.ContainsFunc(findings, flow.Finding.NeedsWrite)
	if lacking {
		l.relist = findings[0].NeedsWrite()
		plan.lacking = append(plan.lacking, l)
	}
	if lacking || own {
		plan.findings = append(plan.findings, findings...)
	}
	return nil
}

func compareArchive(ctx context.Context, l listing, read bool, onMismatch flow.State) (flow.Finding, error) {
	file := l.file()
	id, err := l.in.branch.BlobID(ctx, file)
	if err != nil || id == "" || !read {
		return flow.Presence("pages", file, id != ""), err
	}
	data, err := l.in.branch.ReadFile(ctx, file, MaxArchiveSize)
	return flow.Compare("pages", file, record.Digest(data), l.pkg.Digest, onMismatch), err
}

func (r *repository) link(pkg feed.Package) string { return r.url + url.PathEscape(ArchiveName(pkg)) }

// offers reports whether an entry leads to the archive beside the index.
func (r *repository) offers(entry chart.Entry, pkg feed.Package) bool {
	return len(entry.URLs) > 0 && (entry.URLs[0] == r.link(pkg) || entry.URLs[0] == url.PathEscape(ArchiveName(pkg)))
}

func (s *Site) keepsVersion(name string) bool {
	return slices.ContainsFunc(s.Config.Charts.Packages, func(p config.Package) bool { return p.Name == name && p.Version == config.Keep })
}

// files returns the archives and indexes that mend the repositories.
func (p *chartPlan) files(ctx context.Context, u Update) (map[string]git.File, error) {
	files := map[string]git.File{}
	for _, l := range p.lacking {
		archive, err := u.Archive(ctx, l.tag, l.pkg)
		if err != nil {
			return nil, err
		}
		if archive == "" {
			continue
		}
		files[l.file()] = git.File{From: archive}
		if l.relist {
			if err := l.list(archive); err != nil {
				return nil, err
			}
		}
	}
	for _, r := range p.repositories {
		if r.edited {
			data, err := r.index.Encode()
			if err != nil {
				return nil, err
			}
			files[path.Join(r.folder, indexFile)] = git.File{Data: data}
		}
	}
	return files, nil
}

func (l listing) list(archive string) error {
	packaged, err := chart.Read(archive)
	if err != nil {
		return err
	}
	l.in.edited = true
	l.in.index.Remove(l.pkg.Chart, l.pkg.Version)
	_, err = l.in.index.Add(packaged.Metadata, l.in.link(l.pkg), strings.TrimPrefix(l.pkg.Digest, "sha256:"), l.created)
	return err
}

// Prefetch downloads a channel's index, so that a later look need not wait for it.
func (s *Site) Prefetch(ctx context.Context, channel string) error {
	if s.Config.Charts.Index == nil {
		return nil
	}
	folder, err := IndexFolder(s.Config, channel)
	if err != nil {
		return err
	}
	at := s.indexPlace()
	refs, err := s.Scratch.ListRefs(ctx, s.Remote(at.repository), at.ref)
	if err != nil {
		return err
	}
	branch, err := s.Scratch.SnapshotIn(ctx, s.Remote(at.repository), refs, at.ref)
	if err != nil {
		return err
	}
	return branch.Prefetch(ctx, path.Join(folder, indexFile))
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
	r, err := s.repositoryOf(ctx, v, &chartPlan{repositories: map[string]*repository{}}, channel)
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
