package pages

import (
	"context"
	"path"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
)

func (l listing) provenanceFile() string { return l.file() + chart.ProvenanceSuffix }

// compareProvenance notes the listing as unsigned if its .prov file needs a write.
// Without read, it takes any file of the right name for the right one.
func (p *chartPlan) compareProvenance(ctx context.Context, l listing, read bool) (reconcile.Finding, error) {
	onMismatch := reconcile.Different
	if l.ownsProvenance {
		onMismatch = reconcile.Stale
	}
	finding, err := compareDigest(ctx, l.in.branch, l.provenanceFile(), l.pkg.Provenance, read, onMismatch)
	// An interrupted run may have left it in a bucket, and not yet have recorded it as Slipway's.
	if finding.NeedsWrite() || read && finding.State == reconcile.OK && l.isAmong(p.lacking) {
		p.unsigned = append(p.unsigned, l)
	}
	return finding, err
}

// provenanceFiles adds the .prov files that the plan needs to files, and returns the listings whose file could not be had.
// They come from the records, so they need neither the key nor a request to GitHub's API.
func (s *Site) provenanceFiles(ctx context.Context, plan *chartPlan, files map[string]git.File) (left []listing, err error) {
	for _, l := range plan.unsigned {
		data, err := s.Provenance(ctx, l.tag, ArchiveName(l.pkg))
		switch {
		case err != nil:
			return nil, err
		case record.Digest(data) == l.pkg.Provenance:
			files[l.provenanceFile()] = git.File{Data: data}
		default:
			left = append(left, l)
		}
	}
	return left, nil
}

// ListedProvenance returns the .prov file that lies beside a channel's index for a chart, or nil.
func (s *Site) ListedProvenance(ctx context.Context, channel string, pkg feed.Package) ([]byte, error) {
	if s.Config.Charts.Index == nil {
		return nil, nil
	}
	folder, err := IndexFolder(s.Config, channel)
	if err != nil {
		return nil, err
	}
	branch, err := s.tree(ctx, s.indexPlace())
	if err != nil {
		return nil, err
	}
	return readIfThere(ctx, branch, path.Join(folder, ArchiveName(pkg)+chart.ProvenanceSuffix), chart.MaxProvenanceSize)
}
