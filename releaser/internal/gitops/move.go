package gitops

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/gitops/pin"
	"github.com/slipway/slipway/releaser/internal/publish/git"
)

// A move takes files from one release to another.
type move struct {
	product
	from   feed.ID
	to     *feed.Release
	files  tree
	charts *archives
}

// archives fetches each chart once, and checks it against the feed.
type archives struct {
	source   *source.Client
	feedURL  string
	byDigest map[string][]byte
}

func (a *archives) get(ctx context.Context, c *feed.Package) ([]byte, error) {
	if data := a.byDigest[c.Digest]; data != nil {
		return data, nil
	}
	data, err := a.source.Chart(ctx, a.feedURL, *c)
	if a.byDigest == nil {
		a.byDigest = map[string][]byte{}
	}
	a.byDigest[c.Digest] = data
	return data, err
}

// changes returns the files that the move writes or removes, and the values that change in them.
func (m move) changes(ctx context.Context, pins []pin.Pin) (map[string]git.File, []Edit, error) {
	var all []pin.Edit
	var shown []Edit
	for _, p := range pins {
		edits, err := m.edits(p)
		if err != nil {
			return nil, nil, err
		}
		all = append(all, edits...)
		for _, e := range edits {
			if e.New != e.Text {
				shown = append(shown, Edit{File: p.File, Line: p.Line, Object: p.Object, From: e.Text, To: e.New})
			}
		}
	}
	edited, err := pin.Apply(all)
	if err != nil {
		return nil, nil, err
	}
	changes := map[string]git.File{}
	for _, p := range pins {
		if !p.Dependency || edited[p.File] == nil {
			continue
		}
		lock, lockErr := m.relock(ctx, p.File, edited[p.File])
		maps.Copy(edited, lock)
		if err := cmp.Or(lockErr, m.replaceArchive(ctx, p, changes)); err != nil {
			return nil, nil, err
		}
	}
	for name, data := range edited {
		changes[name] = git.File{Data: data}
	}
	return changes, slices.Compact(shown), nil
}

// edits returns what one pin must say at the new release, spelled as it was.
func (m move) edits(p pin.Pin) (edits []pin.Edit, err error) {
	was, is := m.application(m.from), m.application(m.to.ID)
	var text string
	switch old := p.Version(); p.Kind {
	case pin.Chart:
		c := m.chart(p, m.to)
		if c == nil {
			return nil, m.lacks(p, "chart")
		}
		text = chartVersion(p, c.Version)
	case pin.Image:
		if m.imageOf(p, m.to) == nil {
			return nil, m.lacks(p, "image")
		}
		if i := slices.Index(imageTags(was), old); i >= 0 {
			text = imageTags(is)[i]
		} else if isExact(p) {
			return nil, fault.Invalid("%s has the tag %s, which does not spell %s\nThe feed names images by digest. Write digest in place of newTag.", p, old, was.Tag)
		}
	case pin.Source:
		if text = is.Tag; strings.Contains(old, "%") {
			text = url.PathEscape(text)
		}
		if name := p.Asset.Text; name != "" {
			edits = append(edits, pin.Edit{Field: p.Asset, New: strings.NewReplacer(was.Tag, is.Tag, was.Version.String(), is.Version.String()).Replace(name)})
		}
	}
	for _, field := range p.Versions {
		if text != "" { // otherwise the digest selects, beside a range or a tag such as latest
			edits = append(edits, pin.Edit{Field: field, New: text})
		}
	}
	if p.Digest.Text == "" {
		return edits, nil
	}
	digests := m.digests(p, m.to.ID)
	if len(digests) == 0 {
		return nil, m.lacks(p, "digest")
	}
	return append(edits, pin.Edit{Field: p.Digest, New: digests[0]}), nil
}

// chartVersion returns "" if the pin has a range.
func chartVersion(p pin.Pin, version string) string {
	parts := exactVersion.FindStringSubmatch(p.Version())
	if parts == nil {
		return ""
	}
	if p.IsTag {
		return strings.ReplaceAll(version, "+", "_")
	}
	return parts[1] + strings.TrimPrefix(version, "v")
}

func (m move) lacks(p pin.Pin, what string) error {
	return fault.Refused("%s cannot move to %s, which has no such %s in %s\nRead that release's notes, and make this step by hand.",
		p, m.to.Tag, what, source.Display(p.Repository))
}

// relock returns the Chart.lock beside a Chart.yaml, if there is one, as it must be with the edited content.
func (m move) relock(ctx context.Context, name string, edited []byte) (map[string][]byte, error) {
	parse := func(name string) (*pin.File, error) {
		data, err := m.files.read(ctx, name)
		if err != nil {
			return nil, err
		}
		return pin.Parse(name, data)
	}
	lock, err := parse(path.Join(path.Dir(name), "Chart.lock"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	before, beforeErr := parse(name)
	after, afterErr := pin.Parse(name, edited)
	if err := cmp.Or(err, beforeErr, afterErr); err != nil {
		return nil, err
	}
	edits, err := pin.Relock(lock, before, after)
	if err != nil {
		return nil, err
	}
	return pin.Apply(edits)
}

// replaceArchive swaps a dependency's archive in charts/, which Helm would otherwise go on using.
func (m move) replaceArchive(ctx context.Context, p pin.Pin, changes map[string]git.File) error {
	archive := func(version string) string { return path.Join(path.Dir(p.File), "charts", p.Name+"-"+version+".tgz") }
	next, old := m.chart(p, m.to), m.installedChart(p)
	name := archive(bare(p.Version()))
	if old != nil {
		name = archive(old.Version)
	}
	data, err := m.files.read(ctx, name)
	switch {
	case errors.Is(err, fs.ErrNotExist) || name == archive(next.Version):
		return nil
	case err != nil:
		return err
	case old == nil || fmt.Sprintf("sha256:%x", sha256.Sum256(data)) != old.Digest:
		return fault.Refused("%s is not an archive that the feed names, so it is not replaced\nRemove it, and run `helm dependency build` after the move.", name)
	}
	data, err = m.charts.get(ctx, next)
	changes[name], changes[archive(next.Version)] = git.File{Remove: true}, git.File{Data: data}
	return err
}

// installedChart returns nil if the feed does not describe it.
func (m move) installedChart(p pin.Pin) *feed.Package {
	return m.chart(p, cmp.Or(m.channel.Find(m.from.Tag), &feed.Release{}))
}
