// Package pages keeps the feed, the files derived from it and the Helm index.
//
// The feed's true copy is at [FeedRef] in the project's repository. Everything
// on the pages branch follows from it, so whatever was edited, reverted or
// wiped there is put back, and nothing found there is signed unverified. Each
// write is a compare-and-swap: a run that loses a race plans again.
//
// A branch may hold other people's files. A file is replaced only if [FeedRef]
// records it as Slipway's, or if its content shows that it is this project's.
//
// A bucket may take the place of either branch, under the same rules.
//
// Where pages is none, [FeedRef] holds [UnservedFile], and nothing else is written but an index in a bucket.
package pages

import (
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/bucket"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/installscript"
	"github.com/slipway/slipway/releaser/internal/textfile"
	"github.com/slipway/slipway/releaser/version"
)

const (
	// FeedRef holds the feed's true copy, and its history.
	FeedRef = "refs/slipway/feed"
	// FeedFile is the feed's name there and on the pages branch.
	FeedFile = "feed.json"
	// VersionFile maps each channel to its head.
	VersionFile = "version.json"
)

// A Site is one project's feed, pages branch and Helm index.
type Site struct {
	Config *config.Config // the default branch's
	Scheme *version.Scheme
	// Tags are the repository's git tags.
	Tags []version.Tag
	// Temp is a folder for copies of chart archives.
	Temp    string
	Scratch *git.Scratch
	Remote  func(repository string) git.Remote
	Buckets bucket.Opener
	// Keys returns the public keys that may have signed the feed. It is called
	// once the feed has been fetched, so it may wait for them.
	Keys func() ([]crypto.PublicKey, error)
	// Unverified reads the feed without checking its signature, for jobs that hold no key and write nothing.
	Unverified bool
	// Denied hears of each read that a bucket refuses to such a job.
	Denied func(error)
	// KeysGiven says that Keys are those of somebody who verifies, and not the project's own.
	KeysGiven bool
	// Installer returns what an install script says besides the feed.
	Installer func(context.Context) (installscript.Project, error)
	// Adopt returns a new feed that knows the releases from before it. Served holds
	// the tags and versions that the project's pointer files and Helm index name.
	Adopt func(ctx context.Context, served []string) (*feed.Feed, error)
	// Published returns those of the tags that were released without Slipway, by the same evidence.
	Published func(ctx context.Context, tags []version.Tag, served []string) ([]feed.ID, error)
	// Recorded returns a tag's release as its verified record describes it, or nil if it has no such record.
	Recorded func(ctx context.Context, tag string) (channel string, release *feed.Release, err error)
	// Provenance returns the .prov file that a tag's record holds for an archive, or nil.
	Provenance func(ctx context.Context, tag, archive string) ([]byte, error)
}

// WithIndex returns the site with index as its Helm index, if the default branch says nothing about charts.
func (s *Site) WithIndex(index *config.Index) *Site {
	if len(s.Config.Charts.Packages) > 0 || index == nil || s.Config.Pages.None {
		return s
	}
	site, cfg := *s, *s.Config
	cfg.Charts.Index = index
	site.Config = &cfg
	return &site
}

// WithoutIndex returns the site as if it had no Helm index.
func (s *Site) WithoutIndex() *Site {
	site, cfg := *s, *s.Config
	cfg.Charts.Index = nil
	site.Config = &cfg
	return &site
}

// Place says, for messages, where a change of the feed is written.
func (s *Site) Place() string {
	if s.Config.Pages.None {
		return FeedRef
	}
	return s.pagesPlace().String()
}

// A place is a ref of a repository, or a [bucketPlace].
type place struct{ repository, ref string }

func (s *Site) feedPlace() place { return place{s.Config.GitHub, FeedRef} }

func (s *Site) pagesPlace() place {
	if s.Config.Pages.Bucket != "" {
		return bucketPlace(s.Config.Pages.Bucket)
	}
	return place{s.Config.Pages.GitHub, git.BranchPrefix + s.Config.Pages.Branch}
}

// indexPlace is the pages branch if there is no index.
func (s *Site) indexPlace() place {
	if index := s.Config.Charts.Index; index != nil && index.Bucket != "" {
		return bucketPlace(index.Bucket)
	} else if index != nil {
		return place{index.GitHub, git.BranchPrefix + index.Branch}
	}
	return s.pagesPlace()
}

// A view is the site at one moment.
type view struct {
	at   map[place]Tree
	feed *feed.Feed
	// signed is the feed's envelope, or its [UnservedFile]. It is nil for a feed that does not exist yet.
	signed []byte
	// owned is nil if the feed's ref has no list of files.
	owned *ownedFiles
}

// snapshot returns the commit of a place that is no bucket.
func (v *view) snapshot(p place) *git.Snapshot { return v.at[p].(*git.Snapshot) }

// view reads the branches no later than the feed. A write that is based on it
// therefore cannot put an older feed over a newer one: the branch would have moved.
func (s *Site) view(ctx context.Context) (*view, error) {
	if s.Config.Pages.None {
		return s.viewUnserved(ctx)
	}
	places := slices.Compact([]place{s.indexPlace(), s.pagesPlace(), s.feedPlace()})
	v := &view{at: map[place]Tree{}}
	var refs []string
	for _, p := range places {
		if p.isBucket() {
			v.at[p] = s.bucketTree(p)
		} else {
			refs = append(refs, p.ref)
		}
	}
	places = slices.DeleteFunc(places, place.isBucket)
	listed := make([]git.Refs, len(places))
	for i, p := range places {
		var err error
		if i > 0 && p.repository == places[i-1].repository {
			listed[i] = listed[i-1]
		} else if listed[i], err = s.Scratch.ListRefs(ctx, s.Remote(p.repository), refs...); err != nil {
			return nil, err
		}
	}
	// The commits are fetched by id, so in any order.
	snapshots := make([]*git.Snapshot, len(places))
	var fetches errgroup.Group
	for i, p := range places {
		fetches.Go(func() (err error) {
			snapshots[i], err = s.Scratch.SnapshotIn(ctx, s.Remote(p.repository), listed[i], p.ref)
			return err
		})
	}
	if err := fetches.Wait(); err != nil {
		return nil, err
	}
	for i, p := range places {
		v.at[p] = snapshots[i]
	}
	unserved, _, err := s.readUnserved(ctx, v)
	if err == nil {
		err = s.readFeed(ctx, v, unserved != nil)
	}
	if err == nil && unserved != nil {
		err = s.takeOver(ctx, v, unserved)
	}
	if err != nil {
		return nil, err
	}
	return v, s.readOwned(ctx, v)
}

// Feed returns the current feed. Before the first release that is an unsigned
// one, which knows only the releases from before Slipway.
func (s *Site) Feed(ctx context.Context) (*feed.Feed, error) {
	v, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	return v.feed, nil
}

func (s *Site) readFeed(ctx context.Context, v *view, wasUnserved bool) error {
	keys, err := s.Keys()
	if err != nil {
		return err
	}
	trust := feed.Trust{Keys: keys, Project: s.Config.Project, AllowExpired: true}
	stored, served := v.snapshot(s.feedPlace()), v.at[s.pagesPlace()]
	if stored.Commit != "" && !wasUnserved {
		if v.signed, err = readIfThere(ctx, stored, FeedFile, feed.MaxSize); err != nil {
			return err
		}
		if v.feed, err = s.open(v.signed, trust); errors.Is(err, feed.ErrProject) {
			return s.Config.Errorf("project", "%w\nClusters know the product by that name, so it cannot change.", err)
		} else if err != nil {
			return fault.Refused("%s is not accepted: %w\n"+
				"If the key has changed, or a service has rotated it, list the old one or its version too under feed.keys. If that is lost, list its public key under sign.trusted, "+
				"and run `slipway feed renew --lost-key`. Otherwise put back an earlier commit of that ref.", FeedRef, err)
		}
		trust.Keys, trust.Sequence = v.feed.Keys(), v.feed.Sequence+1
	}
	if v.feed != nil && s.Unverified {
		return nil
	}
	// The served copy counts only where the true one was deleted or turned back.
	switch id, err := served.BlobID(ctx, FeedFile); {
	case v.feed != nil && errors.Is(err, bucket.ErrDenied): // a plan that writes reads it again
		return nil
	case err != nil:
		return err
	case id == "" && v.feed == nil:
		return s.newFeed(ctx, v)
	case id == "" || v.feed != nil && id == git.BlobID(v.signed):
		return nil
	}
	data, err := served.ReadFile(ctx, FeedFile, feed.MaxSize)
	if err != nil && !errors.Is(err, fault.ErrInvalid) {
		return err
	}
	switch later, err := s.open(data, trust); {
	case err == nil:
		v.feed, v.signed = later, data
	case v.feed == nil:
		return fault.Refused("%s on %s is not this project's feed: %w\nMove that file away, or name another branch or bucket under pages.", FeedFile, s.pagesPlace().name(), err)
	}
	return nil
}

func (s *Site) open(data []byte, trust feed.Trust) (*feed.Feed, error) {
	if s.Unverified {
		return feed.ParseUnverified(data)
	}
	return feed.Verify(data, trust)
}

func (s *Site) newFeed(ctx context.Context, v *view) error {
	data, err := readIfThere(ctx, v.at[s.pagesPlace()], VersionFile, 1<<20)
	if err != nil {
		return err
	}
	var byChannel map[string]string
	if text, err := textfile.Decode(VersionFile, data); err != nil || data != nil && json.Unmarshal(text, &byChannel) != nil {
		return fault.Refused("%s on %s is not a map of channels to tags, and a release would replace it\n"+
			"Move that file away, or name another branch or bucket under pages.", VersionFile, s.pagesPlace().name())
	}
	served := slices.Collect(maps.Values(byChannel))
	for _, channel := range s.Config.Channels {
		named, err := s.servedHeads(ctx, v, channel.Name)
		if err != nil {
			return err
		}
		served = append(served, named...)
	}
	listed, err := s.listedAppVersions(ctx, v)
	if err != nil {
		return err
	}
	return s.adopt(ctx, v, append(served, listed...))
}

// listedAppVersions returns the appVersions in the Helm indexes of all channels.
func (s *Site) listedAppVersions(ctx context.Context, v *view) (listed []string, err error) {
	if s.Config.Charts.Index == nil {
		return nil, nil
	}
	indexes := newChartPlan()
	for _, channel := range s.Config.Channels {
		r, err := s.repositoryOf(ctx, v, indexes, channel.Name)
		if err != nil {
			return nil, err
		}
		listed = append(listed, r.index.AppVersions()...)
	}
	return listed, nil
}

func (s *Site) adopt(ctx context.Context, v *view, served []string) (err error) {
	if v.feed, err = s.Adopt(ctx, served); err != nil {
		return fmt.Errorf("finding the releases from before the feed: %w", err)
	}
	return nil
}

// servedHeads returns what the pointer files on the pages branch name as a channel's head.
func (s *Site) servedHeads(ctx context.Context, v *view, channel string) (named []string, err error) {
	if s.Config.Pages.None {
		return nil, nil
	}
	for _, name := range []string{VersionFile, channel + ".txt"} {
		data, err := readSmall(ctx, v.at[s.pagesPlace()], name, maxPointerSize)
		if err != nil {
			return nil, err
		}
		named = append(named, pointerIn(name, data, channel))
	}
	return named, nil
}

// adoptChannel gives a channel its past, if tag is its first release in a feed that exists already.
func (s *Site) adoptChannel(ctx context.Context, v *view, channel, tag string) error {
	if v.signed == nil || v.feed.Channels[channel] != nil {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(s.Tags), func(t version.Tag) bool {
		return t.Channel != channel || t.Name == tag || ChannelOf(v.feed, t.Name) != ""
	})
	if len(others) == 0 {
		return nil
	}
	served, err := s.servedHeads(ctx, v, channel)
	if err != nil {
		return err
	}
	older, err := s.Published(ctx, others, served)
	if err != nil {
		return fmt.Errorf("finding the earlier releases of channel %s: %w", channel, err)
	}
	v.feed.AddOlder(channel, older...)
	return nil
}

func readIfThere(ctx context.Context, from Tree, name string, limit int64) ([]byte, error) {
	data, err := from.ReadFile(ctx, name, limit)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}
