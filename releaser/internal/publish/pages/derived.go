package pages

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/textfile"
	"github.com/slipway/slipway/releaser/version"
)

// maxPointerSize is the size of the largest version.json or channel file that is read.
const maxPointerSize = 1 << 20

// heads returns the head of each channel that has had one. It is "" where every release is withdrawn.
func heads(f *feed.Feed) map[string]string {
	all := map[string]string{}
	for name, channel := range f.Channels {
		if channel.Head != "" || slices.ContainsFunc(channel.Releases, func(r feed.Release) bool { return r.Withdrawn != nil }) {
			all[name] = channel.Head
		}
	}
	return all
}

// versionFile returns version.json with the feed's heads, and with every other key of old.
func versionFile(f *feed.Feed, old map[string]json.RawMessage) []byte {
	merged := map[string]any{}
	for key, value := range old {
		merged[key] = value
	}
	for channel, head := range heads(f) {
		if merged[channel] = head; head == "" {
			delete(merged, channel)
		}
	}
	data, _ := json.MarshalIndent(merged, "", "  ") // strings and parsed JSON always encode
	return append(data, '\n')
}

// parseVersionFile returns nil unless data is a JSON object.
func parseVersionFile(data []byte) (keys map[string]json.RawMessage) {
	if text, err := textfile.Decode(VersionFile, data); err != nil || json.Unmarshal(text, &keys) != nil {
		return nil
	}
	return keys
}

// derivedFiles returns what the pages branch should hold for the view's feed.
func (s *Site) derivedFiles(ctx context.Context, v *view) (map[string]git.File, error) {
	branch := v.at[s.pagesPlace()]
	versions := versionFile(v.feed, nil)
	id, err := branch.BlobID(ctx, VersionFile)
	if err == nil && id != "" && id != git.BlobID(versions) {
		var data []byte
		data, err = readSmall(ctx, branch, VersionFile, maxPointerSize)
		versions = versionFile(v.feed, parseVersionFile(data))
	}
	files := map[string]git.File{FeedFile: {Data: v.signed}, VersionFile: {Data: versions}}
	for channel, head := range heads(v.feed) {
		files[channel+".txt"] = git.File{Data: []byte(head), Remove: head == ""}
	}
	if err == nil {
		err = s.addInstallScripts(ctx, v, files)
	}
	return files, err
}

// compareFiles compares the feed's ref and the pages branch with the files that they should hold.
func (s *Site) compareFiles(ctx context.Context, v *view, files map[string]git.File, now time.Time) ([]reconcile.Finding, error) {
	stored, err := compareFile(ctx, v.at[s.feedPlace()], FeedFile, files[FeedFile])
	if err != nil {
		return nil, err
	}
	stored.Surface, stored.Subject = "feed", FeedRef
	if stored.State == reconcile.OK && !now.Before(v.feed.Expires) {
		stored = stored.With(reconcile.Waiting, "has expired, so clusters refuse it; run `slipway feed renew`")
	}
	findings := []reconcile.Finding{stored}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		served, err := compareFile(ctx, v.at[s.pagesPlace()], name, files[name])
		replaceable := true
		if err == nil && served.State == reconcile.Stale {
			replaceable, err = s.mayReplace(ctx, v, name)
		}
		if err != nil {
			return nil, err
		}
		if !replaceable {
			served = served.With(reconcile.Different, "on "+s.pagesPlace().name()+" was not written by Slipway, and would be replaced")
			served.Fix = "Move that file away, or name another branch or bucket under pages. If it names a tag that this clone lacks, run `git fetch --tags`."
		}
		findings = append(findings, served)
	}
	foreign, err := s.foreignScripts(ctx, v)
	return append(findings, foreign...), err
}

func compareFile(ctx context.Context, in Tree, name string, want git.File) (reconcile.Finding, error) {
	id, err := in.BlobID(ctx, name)
	finding := reconcile.Presence("pages", name, id != "" || want.Remove)
	if id != "" && (want.Remove || id != git.BlobID(want.Data)) {
		finding = finding.With(reconcile.Stale, "does not follow the feed")
	}
	return finding, err
}

// mayReplace reports whether a file on the pages branch is Slipway's by the list, or this project's by its content.
func (s *Site) mayReplace(ctx context.Context, v *view, name string) (bool, error) {
	if v.owned.has(s.pagesPlace(), name) || s.isInstallScript(name) { // a foreign script is not among the derived files
		return true, nil
	}
	branch := v.at[s.pagesPlace()]
	if name == FeedFile {
		data, err := readSmall(ctx, branch, FeedFile, feed.MaxSize)
		served, parseErr := feed.ParseUnverified(data)
		return parseErr == nil && served.Project == v.feed.Project, err
	}
	data, err := readSmall(ctx, branch, name, maxPointerSize)
	if name == VersionFile {
		return s.isVersionFile(v, parseVersionFile(data)), err
	}
	text, decodeErr := textfile.Decode(name, data)
	return decodeErr == nil && s.namesRelease(v, string(text)), err
}

// isVersionFile reports whether keys maps this project's channels to its releases.
// A first feed also takes over a file that has only other channels, and keeps their keys.
func (s *Site) isVersionFile(v *view, keys map[string]json.RawMessage) bool {
	ours := 0
	for channel := range heads(v.feed) {
		if value, found := keys[channel]; found {
			var text string
			if json.Unmarshal(value, &text) != nil || !s.namesRelease(v, text) {
				return false
			}
			ours++
		}
	}
	return keys != nil && (ours > 0 || len(keys) == 0 || v.feed.Sequence == 0)
}

// namesRelease reports whether text is the name or the version of one of the project's tags.
func (s *Site) namesRelease(v *view, text string) bool {
	text = strings.TrimSpace(text)
	isNamed := func(t version.Tag) bool { return t.Name == text || t.Version.String() == text }
	return ChannelOf(v.feed, text) != "" || slices.ContainsFunc(s.Tags, isNamed)
}

// ChannelOf returns the name of the feed's channel that knows the tag, or "".
func ChannelOf(f *feed.Feed, tag string) string {
	for _, name := range slices.Sorted(maps.Keys(f.Channels)) {
		if f.Channels[name].Has(tag) {
			return name
		}
	}
	return ""
}

// readSmall takes a file that is too large to be one of Slipway's for an empty one.
func readSmall(ctx context.Context, from Tree, name string, limit int64) ([]byte, error) {
	data, err := readIfThere(ctx, from, name, limit)
	if errors.Is(err, fault.ErrInvalid) {
		return nil, nil
	}
	return data, err
}
