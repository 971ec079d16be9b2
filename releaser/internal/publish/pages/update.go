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

// An Update is a release that the site should hold.
type Update struct {
	Channel string
	Release feed.Release
	// Repair also looks after the charts of the feed's other releases.
	Repair bool

	// The rest is needed only to write.

	Now  time.Time
	Sign func(*feed.Feed) ([]byte, error)
	// Archive returns the path of a package's verified archive, or "" if it cannot be had any more.
	Archive func(ctx context.Context, tag string, pkg feed.Package) (string, error)
}

// Look compares the site with what it should be once it holds the release.
func (s *Site) Look(u Update) flow.Look {
	return func(ctx context.Context) (flow.Plan, error) {
		v, err := s.view(ctx)
		if err != nil {
			return flow.Plan{}, err
		}
		entry := addRelease(v, u)
		charts, err := s.planCharts(ctx, v, u, entry.State == flow.OK)
		if err != nil {
			return flow.Plan{}, err
		}
		files, err := s.compareFiles(ctx, v)
		return flow.Plan{
			Findings: slices.Concat(charts.findings, []flow.Finding{entry}, files),
			Write:    func(ctx context.Context) error { return s.write(ctx, v, u, charts) },
		}, err
	}
}

// addRelease puts the release in the view's feed, which is then in need of a signature.
func addRelease(v *view, u Update) flow.Finding {
	if have := v.feed.Channels[u.Channel].Find(u.Release.Tag); have != nil && !sameArtifacts(*have, u.Release) {
		return flow.Finding{Surface: "feed", Subject: u.Release.Tag, State: flow.Different, Detail: "is listed with other digests"}
	}
	added := v.feed.Add(u.Channel, u.Release)
	if added {
		v.signed = nil
	}
	return flow.Presence("feed", u.Release.Tag, !added)
}

func sameArtifacts(a, b feed.Release) bool {
	return slices.EqualFunc(a.Images, b.Images, func(x, y feed.Image) bool { return x.Digest == y.Digest }) &&
		slices.EqualFunc(a.Packages, b.Packages, func(x, y feed.Package) bool { return x.Digest == y.Digest })
}

// derivedFiles returns what the pages branch holds for a feed.
func derivedFiles(f *feed.Feed, signed []byte) map[string]git.File {
	files, heads := map[string]git.File{FeedFile: {Data: signed}}, map[string]string{}
	for name, channel := range f.Channels {
		if channel.Head != "" {
			heads[name] = channel.Head
			files[name+".txt"] = git.File{Data: []byte(channel.Head)}
		}
	}
	versions, _ := json.MarshalIndent(heads, "", "  ") // a map of strings always encodes
	files[VersionFile] = git.File{Data: append(versions, '\n')}
	return files
}

func (s *Site) compareFiles(ctx context.Context, v *view) ([]flow.Finding, error) {
	stored, err := compareFile(ctx, v.at[s.feedPlace()], FeedFile, v.signed)
	if err != nil {
		return nil, err
	}
	stored.Surface, stored.Subject = "feed", FeedRef
	findings := []flow.Finding{stored}
	files := derivedFiles(v.feed, v.signed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		served, err := compareFile(ctx, v.at[s.pagesPlace()], name, files[name].Data)
		if err != nil {
			return nil, err
		}
		findings = append(findings, served)
	}
	return findings, nil
}

func compareFile(ctx context.Context, in *git.Snapshot, name string, want []byte) (flow.Finding, error) {
	id, err := in.BlobID(ctx, name)
	finding := flow.Presence("pages", name, id != "")
	if id != "" && id != git.BlobID(want) {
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
			commit, err := s.Scratch.Commit(ctx, git.Change{Parent: v.at[p], Files: files[p], Message: "Release " + u.Release.Tag, Time: u.Now})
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
