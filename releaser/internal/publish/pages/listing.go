package pages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
)

// A listing is a chart that a Helm repository should offer.
type listing struct {
	in      *repository
	tag     string
	pkg     feed.Package
	created time.Time
	owned   bool // Slipway is known to have put its archive there
	relist  bool // its entry is missing or wrong, and not just its archive
	// ownsProvenance says that Slipway has put its .prov file there.
	ownsProvenance bool
}

func (l listing) file() string { return path.Join(l.in.folder, ArchiveName(l.pkg)) }

func (l listing) subject() string {
	return fmt.Sprintf("%s %s in %s", l.pkg.Chart, l.pkg.Version, path.Join(l.in.folder, indexFile))
}

// A chartPlan is what the Helm repositories lack.
type chartPlan struct {
	findings     []reconcile.Finding
	repositories map[string]*repository // by folder
	lacking      []listing
	unsigned     []listing // those whose .prov file needs a write
}

func newChartPlan() *chartPlan { return &chartPlan{repositories: map[string]*repository{}} }

func (s *Site) repositoryOf(ctx context.Context, v *view, plan *chartPlan, channel string) (*repository, error) {
	folder, err := IndexFolder(s.Config, channel)
	if err == nil && plan.repositories[folder] == nil {
		plan.repositories[folder], err = s.repository(ctx, v, folder)
	}
	return plan.repositories[folder], err
}

// listings returns where each chart of a release belongs.
func (s *Site) listings(ctx context.Context, v *view, plan *chartPlan, channel string, release feed.Release) ([]listing, error) {
	var all []listing
	for _, pkg := range release.Charts() {
		if pkg.Unlisted {
			continue
		}
		in, err := s.repositoryOf(ctx, v, plan, channel)
		if err != nil {
			return nil, err
		}
		l := listing{in: in, tag: release.Tag, pkg: pkg, created: release.Time}
		// Before there was a list of files, the signed feed alone said where an archive was put.
		l.owned = v.owned.has(s.indexPlace(), l.file()) ||
			v.owned == nil && slices.Contains(pkg.Locations, s.ArchiveLink(channel, ArchiveName(pkg)))
		l.ownsProvenance = v.owned.has(s.indexPlace(), l.provenanceFile())
		all = append(all, l)
	}
	return all, nil
}

// planCharts compares the index with the update's release, byte for byte. Once the
// feed names the release, a differing file of Slipway's own is damage. Any other is somebody's published chart.
func (s *Site) planCharts(ctx context.Context, v *view, u Update, inFeed bool) (*chartPlan, error) {
	plan := newChartPlan()
	// A release that the feed prunes as it enters is described by the update alone.
	release := cmp.Or(v.feed.Channels[u.Channel].Find(u.Tag), u.Entry)
	if s.Config.Charts.Index == nil || release == nil {
		return plan, nil
	}
	if release.Withdrawn != nil {
		return s.planWithdrawal(ctx, v, u.Channel, *release)
	}
	if s.Config.Pages.None { // only the record says what may be published
		release = cmp.Or(u.Entry, &feed.Release{})
	}
	listings, err := s.listings(ctx, v, plan, u.Channel, *release)
	if err != nil {
		return nil, err
	}
	for _, l := range listings {
		if slices.Contains(u.Uncompared, ArchiveName(l.pkg)) {
			continue
		}
		onMismatch := reconcile.Different
		if inFeed && l.owned {
			onMismatch = reconcile.Stale
		}
		findings, err := plan.compare(ctx, l, true, onMismatch)
		if err != nil {
			return nil, err
		}
		plan.findings = append(plan.findings, findings...)
	}
	return plan, nil
}

// compare notes the listing as lacking if its entry or its archive needs a write.
// Without read, it takes any archive of the right name for the right one.
func (p *chartPlan) compare(ctx context.Context, l listing, read bool, onMismatch reconcile.State) ([]reconcile.Finding, error) {
	entry, listed := l.in.index.Lookup(l.pkg.Chart, l.pkg.Version)
	inIndex := reconcile.Presence("index", l.subject(), listed)
	if listed {
		inIndex = reconcile.Compare("index", l.subject(), "sha256:"+entry.Digest, l.pkg.Digest, onMismatch)
	}
	archive, err := compareDigest(ctx, l.in.branch, l.file(), l.pkg.Digest, read, onMismatch)
	if err != nil {
		return nil, err
	}
	if inIndex.State == reconcile.OK && !l.in.offers(entry, l.pkg) {
		// A chart that keeps its version may have been published, and hosted anywhere, before Slipway.
		if archive.State == reconcile.Missing && l.isHostedElsewhere(entry) {
			return []reconcile.Finding{inIndex}, nil
		}
		inIndex = inIndex.With(reconcile.Stale, fmt.Sprintf("points at %q", entry.URLs))
	}
	findings := []reconcile.Finding{inIndex, archive}
	conflicts := reconcile.Conflicts(findings) != nil
	if len(reconcile.Pending(findings)) > 0 && !conflicts {
		l.relist = inIndex.NeedsWrite()
		p.lacking = append(p.lacking, l)
	}
	if l.pkg.Provenance == "" || conflicts {
		return findings, nil //nolint:nilerr // The findings hold the conflict.
	}
	provenance, err := p.compareProvenance(ctx, l, read)
	return append(findings, provenance), err
}

// isHostedElsewhere reports whether somebody else wrote the entry, for an archive in a place of their own.
func (l listing) isHostedElsewhere(entry chart.Entry) bool {
	return len(entry.URLs) > 0 && (!l.owned || !strings.HasSuffix(entry.URLs[0], "/"+l.file()))
}

func compareDigest(ctx context.Context, branch Tree, file, digest string, read bool, onMismatch reconcile.State) (reconcile.Finding, error) {
	if !read {
		there, err := exists(ctx, branch, file)
		return reconcile.Presence("pages", file, there), err
	}
	if id, err := branch.BlobID(ctx, file); err != nil || id == "" {
		return reconcile.Presence("pages", file, false), err
	}
	data, err := branch.ReadFile(ctx, file, MaxArchiveSize)
	return reconcile.Compare("pages", file, record.Digest(data), digest, onMismatch), err
}

// ErrIndex says that a Helm index could not be read or written. The rest of a withdrawal does not depend on it.
var ErrIndex = errors.New("the Helm index may still offer it")

// planWithdrawal fails only with [ErrIndex].
func (s *Site) planWithdrawal(ctx context.Context, v *view, channel string, withdrawn feed.Release) (plan *chartPlan, err error) {
	plan = newChartPlan()
	if len(withdrawn.Charts()) > 0 {
		err = s.planUnlisting(ctx, v, plan, channel, withdrawn)
	} else {
		err = s.reportForeignEntries(ctx, v, plan, channel, withdrawn.ID)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrIndex, err)
	}
	return plan, nil
}

// planUnlisting drops the entries of a withdrawn release's charts. The archives stay.
func (s *Site) planUnlisting(ctx context.Context, v *view, plan *chartPlan, channel string, withdrawn feed.Release) error {
	listings, err := s.listings(ctx, v, plan, channel, withdrawn)
	for _, l := range listings {
		entry, listed := l.in.index.Lookup(l.pkg.Chart, l.pkg.Version)
		if !listed || "sha256:"+entry.Digest != l.pkg.Digest && !l.owned || s.isStillOffered(v.feed, l) {
			continue
		}
		l.in.index.Remove(l.pkg.Chart, l.pkg.Version)
		l.in.edited = true
		plan.findings = append(plan.findings, reconcile.Finding{Surface: "index", Subject: l.subject(), State: reconcile.Stale, Detail: "is withdrawn"})
	}
	return err
}

// isStillOffered reports whether a good release has the same chart, as it may if the chart keeps its version.
func (s *Site) isStillOffered(f *feed.Feed, l listing) bool {
	same := func(pkg feed.Package) bool { return ArchiveName(pkg) == ArchiveName(l.pkg) }
	offers := func(r feed.Release) bool { return r.Withdrawn == nil && slices.ContainsFunc(r.Charts(), same) }
	for name, channel := range f.Channels {
		if folder, _ := IndexFolder(s.Config, name); folder == l.in.folder && slices.ContainsFunc(channel.Releases, offers) {
			return true
		}
	}
	return false
}

// reportForeignEntries names the entries of a withdrawn release from before Slipway, which are not Slipway's to remove.
func (s *Site) reportForeignEntries(ctx context.Context, v *view, plan *chartPlan, channel string, id feed.ID) error {
	in, err := s.repositoryOf(ctx, v, plan, channel)
	if err != nil {
		return err
	}
	for _, c := range in.index.ChartsOf(id.Tag, id.Version.String()) {
		l := listing{in: in, pkg: feed.Package{Chart: c.Name, Version: c.Version}}
		plan.findings = append(plan.findings, reconcile.Finding{Surface: "index", Subject: l.subject(), State: reconcile.Waiting,
			Detail: "still offers the withdrawn " + id.Tag + "; Slipway has no record of this entry, so remove it by hand"})
	}
	return nil
}

// An ArchiveSource returns the path of a package's verified archive, or "" if it cannot be had.
type ArchiveSource func(ctx context.Context, tag string, pkg feed.Package) (string, error)

// files returns the archives and indexes that the plan needs, and the listings whose archive could not be had.
func (p *chartPlan) files(ctx context.Context, source ArchiveSource) (files map[string]git.File, left []listing, err error) {
	files = map[string]git.File{}
	for _, l := range p.lacking {
		archive, err := source(ctx, l.tag, l.pkg)
		if err != nil {
			return nil, nil, err
		}
		if archive == "" {
			left = append(left, l)
			continue
		}
		files[l.file()] = git.File{From: archive}
		if l.relist {
			if err := l.list(archive); err != nil {
				return nil, nil, err
			}
		}
	}
	for _, r := range p.repositories {
		if r.edited {
			data, err := r.index.Encode()
			if err != nil {
				return nil, nil, err
			}
			files[path.Join(r.folder, indexFile)] = git.File{Data: data}
		}
	}
	return files, left, nil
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
