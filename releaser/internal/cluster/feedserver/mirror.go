package feedserver

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// A Mirror copies an endpoint into a folder. It asks on its own schedule, so
// the upstream does not learn when clients ask, or for what.
type Mirror struct {
	Dir      string
	Upstream versioncheck.Endpoint
	// Charts fetches the charts of a feed.
	Charts *source.Client
	// Private, if set, hears of each chart that is left out because it needs a login of its own.
	Private func(feed.Package)
}

// Name returns the name that the upstream's file has in the folder.
func (m Mirror) Name() (string, error) {
	u, err := versioncheck.ParseURL(m.Upstream.URL)
	if err != nil {
		return "", err
	}
	if airgap.IsAddress(m.Upstream.URL) {
		return "feed.json", nil
	}
	name := path.Base(u.Path)
	if ext := path.Ext(name); ext != ".json" && ext != ".txt" || name[0] == '.' {
		return "", fault.Invalid("%s names no .json or .txt file\nGive the whole URL of a feed.json, a version.json or a stable.txt.", source.Display(m.Upstream.URL))
	}
	return name, nil
}

// Sync brings the folder up to date, and returns the names that it wrote. An
// answer that is refused changes nothing, and each file changes in one step. A
// chart that cannot be had is an error, but does not hold back the feed's news.
func (m Mirror) Sync(ctx context.Context, now time.Time) (written []string, err error) {
	name, err := m.Name()
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(m.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if m.Upstream.Trust, err = m.trust(root, name); err != nil {
		return nil, err
	}
	m.Upstream.Trust.Now = now
	answer, err := m.Upstream.Ask(ctx)
	if err != nil {
		return nil, err
	}
	out := &folder{root: root}
	files := answer.Beside
	if answer.Feed != nil {
		m.copyCharts(ctx, out, answer.Feed)
		files = pointers(answer.Feed)
	}
	if ctx.Err() != nil {
		return out.written, ctx.Err()
	}
	files[name] = answer.Body
	for _, name := range slices.Sorted(maps.Keys(files)) {
		out.put(name, files[name])
	}
	for _, warning := range answer.Warnings {
		out.problems = append(out.problems, errors.New(warning))
	}
	return out.written, errors.Join(out.problems...)
}

// trust adds what the folder's copy of a feed teaches: its project, its sequence and its current keys.
func (m Mirror) trust(root *os.Root, name string) (feed.Trust, error) {
	given := m.Upstream.Trust
	have, err := root.ReadFile(name)
	if len(given.Keys) == 0 || errors.Is(err, fs.ErrNotExist) {
		return given, nil
	}
	if err != nil {
		return given, err
	}
	f, err := feed.Verify(have, feed.Trust{Keys: given.Keys, AllowExpired: true})
	if err != nil {
		return given, fault.Refused("the copy of %s in %s: %w\nGive the key that it was mirrored with, or use another folder.", name, m.Dir, err)
	}
	return feed.Trust{Keys: f.Keys(), Project: f.Project, Sequence: f.Sequence}, nil
}

// pointers derives version.json and <channel>.txt. The upstream's own are unsigned.
func pointers(f *feed.Feed) map[string][]byte {
	files, heads := map[string][]byte{}, map[string]string{}
	for name, channel := range f.Channels {
		if files[name+".txt"] = nil; channel.Head != "" {
			files[name+".txt"], heads[name] = []byte(channel.Head), channel.Head
		}
	}
	data, _ := json.Marshal(heads) // a map of strings has no error
	files["version.json"] = append(data, '\n')
	return files
}

func (m Mirror) copyCharts(ctx context.Context, out *folder, f *feed.Feed) {
	// The copies are served to all who get the feed, so only the feed's own login may fetch them.
	if c := m.Charts; c.Registry != nil && !airgap.IsAddress(m.Upstream.URL) {
		m.Charts = &source.Client{Transport: c.Transport, PlainHTTP: c.PlainHTTP, Retry: c.Retry, Registry: c.Registry.Anonymous()}
	}
	for _, channel := range f.Channels {
		for _, release := range channel.Releases {
			for _, chart := range release.Charts() {
				if release.Withdrawn == nil && ctx.Err() == nil {
					m.copyChart(ctx, out, chart)
				}
			}
		}
	}
}

// copyChart puts a chart where a client looks for it, and where the upstream has it.
func (m Mirror) copyChart(ctx context.Context, out *folder, chart feed.Package) {
	var archive []byte
	names, beside := m.chartFiles(chart)
	for _, name := range names {
		have, err := out.root.ReadFile(name)
		if err == nil && fmt.Sprintf("sha256:%x", sha256.Sum256(have)) == chart.Digest {
			archive = have
			continue
		}
		if archive == nil {
			if len(beside) > 0 { // whoever can read the feed can read those
				chart.Locations = beside
			}
			archive, err = m.Charts.Chart(ctx, m.Upstream.URL, chart)
			if errors.Is(err, source.ErrLogin) && !airgap.IsAddress(m.Upstream.URL) {
				if m.Private != nil {
					m.Private(chart)
				}
				return
			}
			if err != nil {
				out.problems = append(out.problems, err)
				return
			}
		}
		out.put(name, archive)
	}
}

// chartFiles returns a chart's files in the folder, and those of its locations that are below the upstream's feed.
func (m Mirror) chartFiles(chart feed.Package) (names, beside []string) {
	upstream := source.Display(m.Upstream.URL)
	folder := upstream[:strings.LastIndex(upstream, "/")+1]
	for _, location := range chart.Locations {
		u, err := url.Parse(strings.TrimPrefix(location, folder))
		if err == nil && !u.IsAbs() && fs.ValidPath(u.Path) && strings.HasSuffix(u.Path, ".tgz") {
			names, beside = append(names, u.Path), append(beside, location)
		}
	}
	if name := source.CopyName(chart); name != "" && !slices.Contains(names, name) {
		names = append(names, name)
	}
	return names, beside
}

type folder struct {
	root     *os.Root
	written  []string
	problems []error
}

// put writes a file, or removes it if data is nil.
func (f *folder) put(name string, data []byte) {
	if data == nil {
		if err := f.root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			f.problems = append(f.problems, err)
		}
		return
	}
	if have, err := f.root.ReadFile(name); err == nil && bytes.Equal(have, data) {
		return
	}
	draft := ".draft-" + rand.Text() // the server shows no name with a leading dot
	err := errors.Join(f.root.MkdirAll(path.Dir(name), 0o755), f.root.WriteFile(draft, data, 0o644))
	if err == nil {
		err = f.root.Rename(draft, name)
	}
	if err != nil {
		_ = f.root.Remove(draft) // it may not have been made
		f.problems = append(f.problems, fmt.Errorf("writing %s: %w", name, err))
		return
	}
	f.written = append(f.written, name)
}
