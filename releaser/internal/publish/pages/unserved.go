package pages

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
)

// UnservedFile takes the place of [FeedFile] at [FeedRef] where pages is none. It is the
// feed's payload with no signature, and orders the releases as the feed does. Anybody who may
// push can write it, so no pointer and no signed feed gets a digest on its word alone.
const UnservedFile = "unserved.json"

// EncodeUnserved advances the feed's sequence, and returns the content of [UnservedFile].
func EncodeUnserved(f *feed.Feed) ([]byte, error) {
	f.Sequence++
	data, err := json.Marshal(f)
	return append(data, '\n'), err
}

// ParseUnserved reads [UnservedFile]. It refuses a field that writing it again would drop.
func ParseUnserved(data []byte) (*feed.Feed, error) {
	f := &feed.Feed{}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(f); err != nil {
		return nil, err
	}
	if f.Schema != feed.Schema || len(f.Features) > 0 || f.Channels == nil {
		return nil, fmt.Errorf("it is not a feed of schema %d", feed.Schema)
	}
	for name, channel := range f.Channels {
		if channel == nil || channel.Head != "" && !channel.Has(channel.Head) {
			return nil, fmt.Errorf("channel %q lacks its head", name)
		}
	}
	return f, nil
}

// plainTag is what a tag of a grammar that is no longer configured must look like. The website gets tags as they are.
var plainTag = regexp.MustCompile(`^\w[\w.+/@-]*$`)

// readUnserved returns nil if the feed's ref has no [UnservedFile].
func (s *Site) readUnserved(ctx context.Context, v *view) (*feed.Feed, []byte, error) {
	data, err := readIfThere(ctx, v.at[s.feedPlace()], UnservedFile, feed.MaxSize)
	if err != nil || data == nil {
		return nil, nil, err
	}
	f, err := ParseUnserved(data)
	if err == nil {
		err = s.checkTags(f)
	}
	if err != nil {
		return nil, nil, fault.Refused("%s at %s is not accepted: %w\nIf a newer Slipway wrote it, use that. "+
			"Otherwise put back an earlier commit of that ref, or delete the ref: the next release rebuilds it.", UnservedFile, FeedRef, err)
	}
	return f, data, nil
}

func (s *Site) checkTags(f *feed.Feed) error {
	for _, channel := range f.Channels {
		ids := slices.Clone(channel.Older)
		for _, release := range channel.Releases {
			ids = append(ids, release.ID)
		}
		for _, id := range ids {
			if _, err := s.Scheme.Parse(id.Tag); err != nil && !plainTag.MatchString(id.Tag) {
				return fmt.Errorf("%.80q is not a release's tag", id.Tag)
			}
		}
	}
	return nil
}

// viewUnserved is [Site.view] where pages is none. It refuses to leave a signed feed behind, since clusters may follow that.
func (s *Site) viewUnserved(ctx context.Context) (*view, error) {
	remote := s.Remote(s.Config.GitHub)
	refs, err := s.Scratch.ListRefs(ctx, remote, FeedRef, s.pagesPlace().ref)
	if err != nil {
		return nil, err
	}
	stored, err := s.Scratch.SnapshotIn(ctx, remote, refs, FeedRef)
	if err != nil {
		return nil, err
	}
	v := &view{at: map[place]Tree{s.feedPlace(): stored}}
	if id, err := stored.BlobID(ctx, FeedFile); err != nil || id != "" {
		return nil, cmp.Or(err, s.stillServed(FeedRef+" holds"))
	}
	if s.Config.Charts.Index != nil {
		v.at[s.indexPlace()] = s.bucketTree(s.indexPlace())
		if err := s.readOwned(ctx, v); err != nil {
			return nil, err
		}
	}
	if v.feed, v.signed, err = s.readUnserved(ctx, v); err != nil || v.feed != nil {
		return v, err
	}
	branch, err := s.Scratch.SnapshotIn(ctx, remote, refs, s.pagesPlace().ref)
	if err != nil {
		return nil, err
	}
	data, err := readSmall(ctx, branch, FeedFile, feed.MaxSize)
	if err != nil {
		return nil, err
	}
	if served, err := feed.ParseUnverified(data); err == nil && served.Project == s.Config.Project {
		return nil, s.stillServed("the branch " + s.Config.Pages.Branch + " serves")
	}
	listed, err := s.listedAppVersions(ctx, v)
	if err != nil {
		return nil, err
	}
	return v, s.adopt(ctx, v, listed)
}

func (s *Site) stillServed(where string) error {
	return fault.Refused("pages is none, but %s a signed feed. Clusters that follow it would get no release or withdrawal, and would refuse it once it expires\n"+
		"To go on serving it, restore pages. To end it, tell your users, delete %s from the pages branch, and run `git push origin :%s`.", where, FeedFile, FeedRef)
}

// planUnserved writes the feed's ref, and the index if a bucket has one. Entry is what the update's edit found.
func (s *Site) planUnserved(v *view, u Update, entry reconcile.Finding, charts *chartPlan) reconcile.Plan {
	write := func(ctx context.Context) (err error) {
		c := commit{message: u.Message, time: u.Now}
		if c.charts, err = s.chartFiles(ctx, u, charts); err != nil {
			return err
		}
		if entry.NeedsWrite() || v.signed == nil {
			s.followDefaultChannel(v.feed)
			v.feed.Project = s.Config.Project
			if c.unserved, err = EncodeUnserved(v.feed); err != nil {
				return err
			}
		}
		return s.push(ctx, v, c)
	}
	return reconcile.Plan{Findings: []reconcile.Finding{entry, reconcile.Presence("feed", FeedRef, v.signed != nil)}, Write: write}
}

// dropUnrecorded takes out of a repair the charts that only [UnservedFile] names, and no verified record. It returns them.
func (s *Site) dropUnrecorded(ctx context.Context, plan *chartPlan) (dropped []listing, err error) {
	if !s.Config.Pages.None {
		return nil, nil
	}
	for _, l := range plan.lacking {
		channel, release, err := s.Recorded(ctx, l.tag)
		if err != nil {
			return nil, err
		}
		same := func(pkg feed.Package) bool {
			return !pkg.Unlisted && pkg.Chart == l.pkg.Chart && pkg.Version == l.pkg.Version && pkg.Digest == l.pkg.Digest
		}
		if folder, _ := IndexFolder(s.Config, channel); release == nil || folder != l.in.folder || !slices.ContainsFunc(release.Charts(), same) {
			dropped = append(dropped, l)
		}
	}
	isDropped := func(l listing) bool { return l.isAmong(dropped) }
	plan.lacking, plan.unsigned = slices.DeleteFunc(plan.lacking, isDropped), slices.DeleteFunc(plan.unsigned, isDropped)
	return dropped, nil
}

// takeOver completes a feed that is to be served with what was released while pages was none.
// A release comes from its verified record. Of the unsigned file only a withdrawal and its reason count.
func (s *Site) takeOver(ctx context.Context, v *view, unserved *feed.Feed) error {
	v.signed = nil
	for name, channel := range unserved.Channels {
		for _, listed := range channel.Releases {
			if !v.feed.Channels[name].Has(listed.Tag) {
				if err := s.addRecorded(ctx, v.feed, listed.Tag); err != nil {
					return err
				}
			}
			if listed.Withdrawn != nil {
				withdraw(v.feed, name, listed)
			}
		}
	}
	return nil
}

func (s *Site) addRecorded(ctx context.Context, f *feed.Feed, tag string) error {
	channel, release, err := s.Recorded(ctx, tag)
	if release != nil {
		f.Add(channel, *release)
	}
	return err
}

// withdraw marks a release that the feed knows as withdrawn, unless it is already.
func withdraw(f *feed.Feed, name string, listed feed.Release) {
	channel, why := f.Channels[name], &feed.Withdrawal{Reason: listed.Withdrawn.Reason}
	if channel == nil {
		return
	}
	if i := slices.IndexFunc(channel.Older, func(id feed.ID) bool { return id.Tag == listed.Tag }); i >= 0 {
		f.Add(name, feed.Release{ID: channel.Older[i], Time: listed.Time, Withdrawn: why})
	}
	if entry := channel.Find(listed.Tag); entry != nil && entry.Withdrawn == nil {
		entry.Withdrawn = why
		f.AddOlder(name) // which finds the head again
	}
}
