package pages

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/git"
)

// An Update is a change that the site should have undergone.
type Update struct {
	// Edit makes the change in the current feed, and says whether that was
	// needed. It may be called many times, each with a fresh feed.
	Edit func(*feed.Feed) (flow.Finding, error)
	// Tag is the release whose charts are compared byte for byte. It may be empty.
	Tag string
	// Repair also looks after the charts of the feed's other releases.
	Repair bool
	Now    time.Time

	// The rest is needed only to write.

	Message string
	Sign    func(*feed.Feed) ([]byte, error)
	// Archive returns the path of a package's verified archive, or "" if it cannot be had any more.
	Archive func(ctx context.Context, tag string, pkg feed.Package) (string, error)
}

// Look compares the site with what it should be after the update.
func (s *Site) Look(u Update) flow.Look {
	return func(ctx context.Context) (flow.Plan, error) {
		v, err := s.view(ctx)
		if err != nil {
			return flow.Plan{}, err
		}
		entry, err := u.Edit(v.feed)
		if err != nil {
			return flow.Plan{}, err
		}
		if entry.NeedsWrite() {
			v.signed = nil
		}
		charts, err := s.planCharts(ctx, v, u, entry.State != flow.Missing)
		if err != nil {
			return flow.Plan{}, err
		}
		files, err := s.compareFiles(ctx, v, u.Now)
		return flow.Plan{
			Findings: slices.Concat(charts.findings, []flow.Finding{entry}, files),
			Write:    func(ctx context.Context) error { return s.write(ctx, v, u, charts) },
		}, err
	}
}

// Add is the edit that puts a release in the feed.
func Add(channel string, release feed.Release) func(*feed.Feed) (flow.Finding, error) {
	return func(f *feed.Feed) (flow.Finding, error) {
		if have := f.Channels[channel].Find(release.Tag); have != nil && !sameArtifacts(*have, release) {
			return flow.Finding{Surface: "feed", Subject: release.Tag, State: flow.Different, Detail: "is listed with other digests"}, nil
		}
		return flow.Presence("feed", release.Tag, !f.Add(channel, release)), nil
	}
}

func sameArtifacts(a, b feed.Release) bool {
	return slices.EqualFunc(a.Images, b.Images, func(x, y feed.Image) bool { return x.Digest == y.Digest }) &&
		slices.EqualFunc(a.Charts(), b.Charts(), func(x, y feed.Package) bool { return x.Digest == y.Digest })
}

// derivedFiles returns what the pages branch holds for a feed.
func derivedFiles(f *feed.Feed, signed []byte) map[string]git.File {
	files, heads := map[string]git.File{FeedFile: {Data: signed}}, map[string]string{}
	for name, channel := range f.Channels {
		if channel.Head != "" {
			heads[name] = channel.Head
			files[name+".txt"] = git.File{Data: []byte(channel.Head)}
		} else if slices.ContainsFunc(channel.Releases, func(r feed.Release) bool { return r.Withdrawn != nil }) {
			files[name+".txt"] = git.File{Remove: true}
		}
	}
	versions, _ := json.MarshalIndent(heads, "", "  ") // a map of strings always encodes
	files[VersionFile] = git.File{Data: append(versions, '\n')}
	return files
}

func (s *Site) compareFiles(ctx context.Context, v *view, now time.Time) ([]flow.Finding, error) {
	stored, err := compareFile(ctx, v.at[s.feedPlace()], FeedFile, git.File{Data: v.signed})
	if err != nil {
		return nil, err
	}
	stored.Surface, stored.Subject = "feed", FeedRef
	if stored.State == flow.OK && !now.Before(v.feed.Expires) {
		stored.State, stored.Detail = flow.Waiting, "has expired, so clusters refuse it; run `slipway feed renew`"
	}
	findings := []flow.Finding{stored}
	files := derivedFiles(v.feed, v.signed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		served, err := compareFile(ctx, v.at[s.pagesPlace()], name, files[name])
		if err != nil {
			return nil, err
		}
		findings = append(findings, served)
	}
	return findings, nil
}

func compareFile(ctx context.Context, in *git.Snapshot, name string, want git.File) (flow.Finding, error) {
	id, err := in.BlobID(ctx, name)
	finding := flow.Presence("pages", name, id != "" || want.Remove)
	if id != "" && (want.Remove || id != git.BlobID(want.Data)) {
		finding.State, finding.Detail = flow.Stale, "does not follow the feed"
	}
	return finding, err
}

// write commits charts first and the served feed last, so that a reader never
// learns of something that is not there. Within one repository it is one atomic push.
func (s *Site) write(ctx context.Context, v *view, u Update, charts *chartPlan) error {
	chartFiles, err := charts.files(ctx, u)
	if err != nil {
		return err
	}
	signed := v.signed
	if signed == nil {
		v.feed.DefaultChannel = s.Config.Channels[0].Name
		if signed, err = u.Sign(v.feed); err != nil {
			return err
		}
	}
	files := map[place]map[string]git.File{s.feedPlace(): {FeedFile: {Data: signed}}, s.pagesPlace(): derivedFiles(v.feed, signed)}
	order := []place{s.feedPlace(), s.pagesPlace()}
	if index := s.indexPlace(); index == s.pagesPlace() {
		maps.Copy(files[index], chartFiles)
	} else {
		files[index], order = chartFiles, append([]place{index}, order...)
	}

	var batch []git.Update
	for i, p := range order {
		if len(files[p]) > 0 {
			commit, err := s.Scratch.Commit(ctx, git.Change{Parent: v.at[p], Files: files[p], Message: u.Message, Time: u.Now})
			if err != nil {
				return err
			}
			if commit != v.at[p].Commit {
				batch = append(batch, git.Update{Ref: p.ref, Old: v.at[p].Commit, New: commit})
			}
		}
		if lastHere := i == len(order)-1 || order[i+1].repository != p.repository; lastHere && len(batch) > 0 {
			if err := s.Scratch.Push(ctx, s.Remote(p.repository), batch...); err != nil {
				return err
			}
			batch = nil
		}
	}
	return nil
}
