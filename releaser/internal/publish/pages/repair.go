package pages

import (
	"context"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
)

// A Repair is what [Site.Repair] did.
type Repair struct {
	// Restored counts the charts that were put back or listed again, and Unlisted the withdrawn ones that were dropped.
	Restored, Unlisted int
	// Left holds a finding for each chart that is still not offered.
	Left []reconcile.Finding
}

// Repair brings the Helm index up to every release that the feed describes, in one
// commit. It takes archives from the branch where it can, and else from source.
// What source cannot give is left for the next call.
func (s *Site) Repair(ctx context.Context, now time.Time, source ArchiveSource) (Repair, error) {
	if s.Config.Charts.Index == nil {
		return Repair{}, nil
	}
	v, err := s.view(ctx)
	if err != nil || v.snapshot(s.feedPlace()).Commit == "" {
		return Repair{}, err
	}
	plan, foreign, err := s.planRepair(ctx, v)
	if err != nil {
		return Repair{}, err
	}
	unrecorded, err := s.dropUnrecorded(ctx, plan)
	if err != nil {
		return Repair{}, err
	}
	copies, inTheWay, err := s.copiesOnBranch(ctx, v, plan)
	if err != nil {
		return Repair{}, err
	}
	files, left, err := plan.files(ctx, func(ctx context.Context, tag string, pkg feed.Package) (string, error) {
		if file := copies[pkg.Digest]; file != "" {
			return file, nil
		}
		return source(ctx, tag, pkg)
	})
	if err != nil {
		return Repair{}, err
	}
	// A provenance file goes only beside the archive that it is about.
	absent := slices.Concat(inTheWay, left)
	plan.unsigned = slices.DeleteFunc(plan.unsigned, func(l listing) bool { return l.isAmong(absent) })
	unsigned, err := s.provenanceFiles(ctx, plan, files)
	if err != nil {
		return Repair{}, err
	}
	repair := Repair{Restored: len(plan.lacking) - len(left), Unlisted: len(plan.findings)}
	for _, l := range plan.unsigned {
		if l.isAmong(unsigned) {
			repair.Left = append(repair.Left, l.waiting("lacks its provenance file, and the record of "+l.tag+" is missing or altered"))
		} else if !l.isAmong(plan.lacking) {
			repair.Restored++
		}
	}
	for _, l := range slices.Concat(foreign, inTheWay) {
		repair.Left = append(repair.Left, l.waiting("is taken by a chart that Slipway did not put there; remove that, and run `slipway feed renew`"))
	}
	for _, l := range unrecorded {
		repair.Left = append(repair.Left, l.waiting("is not restored, since no verified record of "+l.tag+" has it"))
	}
	for _, l := range left {
		repair.Left = append(repair.Left, l.waiting("is not restored yet; `slipway feed renew` goes on, and `slipway verify "+l.tag+"` shows whether its asset is lost"))
	}
	if len(files) == 0 {
		return repair, nil
	}
	return repair, s.push(ctx, v, commit{charts: files, message: "Repair the Helm index", time: now})
}

func (l listing) isAmong(others []listing) bool {
	return slices.ContainsFunc(others, func(other listing) bool { return other.file() == l.file() })
}

func (l listing) waiting(detail string) reconcile.Finding {
	return reconcile.Finding{Surface: "index", Subject: l.subject(), State: reconcile.Waiting, Detail: detail}
}

// planRepair reads no archive, since that would make each run as long as the project's
// history. Foreign lists the charts whose entry holds somebody else's chart.
func (s *Site) planRepair(ctx context.Context, v *view) (plan *chartPlan, foreign []listing, err error) {
	plan = newChartPlan()
	planned := map[string]bool{}
	for _, channel := range slices.Sorted(maps.Keys(v.feed.Channels)) {
		for _, release := range v.feed.Channels[channel].Releases {
			if release.Withdrawn != nil {
				if err := s.planUnlisting(ctx, v, plan, channel, release); err != nil {
					return nil, nil, err
				}
				continue
			}
			listings, err := s.listings(ctx, v, plan, channel, release)
			if err != nil {
				return nil, nil, err
			}
			for _, l := range listings {
				if planned[l.file()] {
					continue
				}
				planned[l.file()] = true
				onMismatch := reconcile.Different
				if l.owned {
					onMismatch = reconcile.Stale
				}
				findings, err := plan.compare(ctx, l, false, onMismatch)
				if err != nil {
					return nil, nil, err
				}
				if reconcile.Conflicts(findings) != nil {
					foreign = append(foreign, l)
				}
			}
		}
	}
	return plan, foreign, nil
}

// copiesOnBranch finds, in one request, the lacking archives that the branch has in
// their place or in an earlier one. It returns a local copy of each, by digest, and
// takes out of the plan the listings whose place holds somebody else's file.
func (s *Site) copiesOnBranch(ctx context.Context, v *view, plan *chartPlan) (copies map[string]string, inTheWay []listing, err error) {
	branch := v.at[s.indexPlace()]
	var all []string
	for _, l := range plan.lacking {
		all = append(all, s.placesOf(v, l)...)
	}
	if err := branch.Prefetch(ctx, all...); err != nil {
		return nil, nil, err
	}
	copies = map[string]string{}
	var writable []listing
	for _, l := range plan.lacking {
		blocked := false
		for _, name := range s.placesOf(v, l) {
			data, err := readIfThere(ctx, branch, name, MaxArchiveSize)
			if err == nil && record.Digest(data) == l.pkg.Digest {
				copies[l.pkg.Digest], err = saveArchive(s.Temp, data)
			} else if data != nil && name == l.file() && !l.owned {
				blocked = true
			}
			if err != nil {
				return nil, nil, err
			}
		}
		if blocked {
			inTheWay = append(inTheWay, l)
		} else {
			writable = append(writable, l)
		}
	}
	plan.lacking = writable
	return copies, inTheWay, nil
}

// placesOf lists the paths at which the index's branch may have a listing's archive.
func (s *Site) placesOf(v *view, l listing) []string {
	name := ArchiveName(l.pkg)
	places := append(v.owned.named(s.indexPlace(), name), l.file())
	for _, location := range l.pkg.Locations {
		// The feed has the link under which it was first served. Some tail of that is its path.
		if link, err := url.Parse(location); err == nil && path.Base(link.Path) == name {
			for rest, more := strings.Trim(path.Clean("/"+link.Path), "/"), true; more; _, rest, more = strings.Cut(rest, "/") {
				places = append(places, rest)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(places)))
}
