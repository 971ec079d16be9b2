package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/textfile"
	"github.com/slipway/slipway/releaser/version"
)

// CreateOptions say what goes into a bundle.
type CreateOptions struct {
	// Source reads the feed, the charts and the images. It needs its Registry.
	Source *source.Client
	Feed   string // its address
	Trust  feed.Trust
	// Channel defaults to the one that has Version or From, and else to the feed's default.
	Channel string
	// From is the installed release, if any. Version defaults to the newest.
	From, Version string
	// Full keeps the layers that From has.
	Full bool
	// Kubernetes is the clusters' version, for the upgrade path and for rendering.
	Kubernetes string
	Platforms  []string
	// Values holds the charts' values, by package. Those under "" are for every package.
	Values map[string]map[string]any
	// Images come along with every release, and with all of their layers. SkipImages are references or repositories that do not.
	Images, SkipImages []string
	// Log hears of progress, perhaps concurrently, and Warn of what a person should know. Both are required.
	Log, Warn func(string)
}

// A Summary says what a bundle holds.
type Summary struct {
	Project string `json:"project"`
	// Digest is that of index.json, and so of everything in the bundle.
	Digest   string   `json:"digest"`
	Sequence int64    `json:"sequence"`
	From     string   `json:"from,omitempty"`
	Releases []string `json:"releases"`
	Images   []Image  `json:"images"`
	// Attachments counts the signatures, attestations and other referrers.
	Attachments int `json:"attachments"`
}

// An Image is one that a bundle holds.
type Image struct {
	Reference string `json:"reference"`
	Digest    string `json:"digest"`
	// PinnedBy says what ties the reference to the digest: "feed", "reference", or only the "bundle".
	PinnedBy string `json:"pinnedBy"`
}

// Created is the result of [Create].
type Created struct {
	Summary
	Size int64 `json:"size"`
	// Omitted is the size of the layers that were left out, and Resumed of those that an earlier run had fetched.
	Omitted int64 `json:"omitted"`
	Resumed int64 `json:"resumed"`
	// Optional lists the images that the charts render only with other values.
	Optional []string `json:"optional,omitempty"`
	// Existed says that the file was this bundle already.
	Existed bool `json:"existed,omitempty"`
}

// Create writes a bundle to a file that does not exist, or finds that the file is that bundle.
// The file gets its name only when it is whole. A call after an interruption keeps the blobs that were fetched.
func Create(ctx context.Context, path string, o CreateOptions) (Created, error) {
	p, err := newPlanner(o)
	if err != nil {
		return Created{}, err
	}
	existing, err := existingDigest(ctx, path)
	if err != nil {
		return Created{}, err
	}
	signed, f, err := p.readFeed(ctx)
	if err != nil {
		return Created{}, err
	}
	listed, err := p.plan(ctx, f)
	if err != nil {
		return Created{}, err
	}
	listed.Feed = digestOf(signed)
	index, described, err := listed.encode(f.Project, signed)
	if err != nil {
		return Created{}, err
	}
	p.addBytes(described...)
	created := Created{Summary: summarize(f, listed, digestOf(index)), Optional: p.optionalImages(listed), Existed: existing != ""}
	for _, layer := range p.omitted {
		created.Omitted += layer.size
	}
	if created.Existed && existing != created.Digest {
		return Created{}, inTheWay(path)
	} else if !created.Existed {
		if created.Resumed, err = writeArchive(ctx, path, o, p.blobs, index); err != nil {
			return Created{}, err
		}
	}
	info, err := os.Stat(path)
	if err != nil {
		return Created{}, err
	}
	created.Size = info.Size()
	return created, nil
}

func writeArchive(ctx context.Context, path string, o CreateOptions, blobs map[v1.Hash]blob, index []byte) (resumed int64, err error) {
	d, err := openDraft(path)
	if err != nil {
		return 0, err
	}
	defer d.close()
	return d.write(ctx, o, blobs, index)
}

// existingDigest returns that of the bundle at path, or "" if there is no file.
func existingDigest(ctx context.Context, path string) (string, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	a, err := openArchive(ctx, path)
	if err != nil {
		return "", inTheWay(path)
	}
	return a.digest.String(), a.file.Close()
}

// plan gathers the releases on the upgrade path.
func (p *planner) plan(ctx context.Context, f *feed.Feed) (contents, error) {
	listed := contents{Schema: contentsSchema, Channel: p.channel(f), Releases: []release{}}
	listed.Platforms = slices.Compact(slices.Sorted(slices.Values(p.Platforms)))
	channel, move := f.Channels[listed.Channel], feed.Move{To: p.Version, Kubernetes: p.Kubernetes}
	if p.From != "" {
		from, err := startingPoint(channel, p.From)
		if err != nil {
			return contents{}, err
		}
		listed.From, move.From = from.Tag, &from.Version
	}
	path, err := p.releases(f, listed, move)
	if err != nil {
		return contents{}, err
	}
	if err := p.checkValues(path); err != nil {
		return contents{}, err
	}
	if from := channel.Find(listed.From); from != nil && !p.Full && len(path) > 0 {
		p.notePresent(ctx, *from)
	}
	for _, r := range path {
		p.Log("reading " + r.Tag)
		gathered, err := p.addRelease(ctx, r)
		if err != nil {
			return contents{}, err
		}
		listed.Releases = append(listed.Releases, gathered)
	}
	slices.SortFunc(p.attachments, compareAttachments)
	listed.Attachments = slices.CompactFunc(p.attachments, func(a, b attachment) bool { return compareAttachments(a, b) == 0 })
	listed.Omitted = map[string][]string{}
	for digest, layer := range p.omitted {
		if _, comes := p.blobs[digest]; comes {
			delete(p.omitted, digest)
		} else {
			listed.Omitted[digest.String()] = slices.Compact(slices.Sorted(slices.Values(layer.repositories)))
		}
	}
	if lacking := unsigned(f, listed); len(lacking) > 0 {
		p.warnf("no signature was found for %s\n`slipway bundle push` takes this bundle only with --digest.", strings.Join(lacking, ", "))
	}
	return listed, p.checkPlatforms()
}

// releases returns the upgrade path. A withdrawal must reach the clusters also if it leaves them
// nowhere to go, and a cluster that may not go on needs the release that it is told to return to.
func (p *planner) releases(f *feed.Feed, listed contents, move feed.Move) ([]feed.Release, error) {
	channel := f.Channels[listed.Channel]
	if to, err := startingPoint(channel, p.Version); err == nil && to.Tag == listed.From {
		return nil, nil
	}
	path, err := source.Path(f, listed.Channel, move)
	from := channel.Find(listed.From)
	switch {
	case p.From == "" || p.Version != "":
		return path, err
	case (from == nil || from.Withdrawn == nil) && err != nil:
		return nil, fmt.Errorf("%w\nFor a bundle with only the feed, add --version %s.", err, listed.From)
	case from == nil || from.Withdrawn == nil:
		return path, nil
	case err != nil:
		p.warnf("%s is withdrawn, and the bundle brings no upgrade: %s", from.Tag, textfile.FirstLine(err.Error()))
	}
	back := channel.Find(from.Withdrawn.RollbackTo)
	if back != nil && back.Withdrawn == nil && (len(path) == 0 || path[0].Tag != back.Tag) {
		path = slices.Insert(path, 0, *back)
	}
	return path, nil
}

func (p *planner) channel(f *feed.Feed) string {
	if p.Channel != "" {
		return p.Channel
	}
	for _, name := range append([]string{f.DefaultChannel}, sortedKeys(f.Channels)...) {
		if f.Channels[name].Has(cmp.Or(p.Version, p.From)) {
			return name
		}
	}
	return f.DefaultChannel
}

// startingPoint finds a release by its tag or version.
func startingPoint(c *feed.Channel, name string) (feed.ID, error) {
	var known []feed.ID
	if c != nil {
		known = slices.Clone(c.Older)
		for _, r := range c.Releases {
			known = append(known, r.ID)
		}
	}
	parsed, err := version.Parse(strings.TrimPrefix(name, "v"))
	for _, id := range known {
		if id.Tag == name || err == nil && id.Version == parsed {
			return id, nil
		}
	}
	return feed.ID{}, fault.Invalid("--from: the channel has no release %.140q\nGive the tag that `slipway status` shows, and its channel with --channel.", name)
}

func (p *planner) checkValues(path []feed.Release) error {
	packages := map[string]bool{}
	for _, r := range path {
		for _, pkg := range r.Packages {
			packages[pkg.Name] = true
		}
	}
	for _, name := range sortedKeys(p.Values) {
		if name != "" && len(path) > 0 && !packages[name] {
			return fault.Invalid("there are values for %q, which is no package\nUse one of: %s.", name, strings.Join(sortedKeys(packages), ", "))
		}
	}
	for _, key := range sortedKeys(p.Values[""]) {
		if packages[key] {
			return fault.Invalid("the values have a key %q, which is also a package's name\nTo reach that package, write --set %[1]s:KEY=VALUE or --values %[1]s:FILE.", key)
		}
	}
	return nil
}

func (p *planner) checkPlatforms() error {
	offered := map[string]bool{}
	for _, d := range p.offered {
		if d.Platform != nil && d.Platform.OS != "unknown" {
			offered[d.Platform.String()] = true
		}
	}
	for _, platform := range p.platforms {
		if len(offered) > 0 && len(matching(p.offered, platform)) == 0 {
			return fault.Invalid("no image is for the platform %s\nChoose among: %s.", platform, strings.Join(sortedKeys(offered), ", "))
		}
	}
	return nil
}

// optionalImages returns those that no release of the bundle has brought along.
func (p *planner) optionalImages(listed contents) []string {
	for _, r := range listed.Releases {
		for _, m := range r.Images {
			delete(p.optional, m.Reference)
		}
	}
	return sortedKeys(p.optional)
}

// summarize needs a feed that describes every release that is listed.
func summarize(f *feed.Feed, listed contents, digest v1.Hash) Summary {
	s := Summary{Project: f.Project, Digest: digest.String(), Sequence: f.Sequence, From: listed.From, Attachments: len(listed.Attachments)}
	s.Releases, s.Images = []string{}, []Image{}
	for _, r := range listed.Releases {
		s.Releases = append(s.Releases, r.Tag)
		for _, m := range r.Images {
			if m.Manifest == nil {
				continue
			}
			held := Image{Reference: m.Reference, Digest: m.Manifest.Digest.String(), PinnedBy: PinnedByBundle}
			if _, own := withDigest(f.Channels[listed.Channel].Find(r.Tag).Images, held.Digest); own {
				held.PinnedBy = PinnedByFeed
			} else if strings.Contains(m.Reference, "@") {
				held.PinnedBy = PinnedByReference
			}
			if !slices.Contains(s.Images, held) {
				s.Images = append(s.Images, held)
			}
		}
	}
	return s
}

// The values of [Image.PinnedBy].
const (
	PinnedByFeed      = "feed"
	PinnedByReference = "reference"
	PinnedByBundle    = "bundle"
)

func (p *planner) warnf(format string, args ...any) { p.Warn(fmt.Sprintf(format, args...)) }
