package pages

import (
	"context"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
)

// ownedFile lies beside the feed at [FeedRef].
const ownedFile = "owned.json"

// ownedFiles lists the files that Slipway has written to branches and buckets. A nil one lists none.
type ownedFiles struct {
	// Files holds sorted paths by "owner/name:ref".
	Files map[string][]string `json:"files"`
}

func (p place) key() string { return strings.ToLower(p.repository) + ":" + p.ref }

func (o *ownedFiles) has(at place, name string) bool {
	return o != nil && slices.Contains(o.Files[at.key()], name)
}

// named returns the paths that end in the file name base.
func (o *ownedFiles) named(at place, base string) []string {
	if o == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(o.Files[at.key()]), func(name string) bool { return path.Base(name) != base })
}

// with returns the encoded list once the files have been written. An index is shared, and so never owned.
func (o *ownedFiles) with(written map[place]map[string]git.File) ([]byte, error) {
	next := ownedFiles{Files: map[string][]string{}}
	if o != nil {
		maps.Copy(next.Files, o.Files)
	}
	for at, files := range written {
		names := slices.AppendSeq(slices.Clone(next.Files[at.key()]), maps.Keys(files))
		names = slices.DeleteFunc(names, func(name string) bool { return files[name].Remove || path.Base(name) == indexFile })
		next.Files[at.key()] = slices.Compact(slices.Sorted(slices.Values(names)))
	}
	return json.MarshalIndent(next, "", " ")
}

// OwnPointers returns the files for [FeedRef] that record the pointer files on branch as Slipway's, or nil if it has none.
// It is for a rehearsal that lacks the tags which would show whose they are.
func OwnPointers(ctx context.Context, cfg *config.Config, branch Tree) (map[string]git.File, error) {
	names, found := []string{VersionFile}, map[string]git.File{}
	for _, channel := range cfg.Channels {
		names = append(names, channel.Name+".txt")
	}
	for _, name := range names {
		id, err := branch.BlobID(ctx, name)
		if err != nil {
			return nil, err
		}
		if id != "" {
			found[name] = git.File{}
		}
	}
	if len(found) == 0 {
		return nil, nil
	}
	data, err := new(ownedFiles).with(map[place]map[string]git.File{(&Site{Config: cfg}).pagesPlace(): found})
	return map[string]git.File{ownedFile: {Data: data}}, err
}

// readOwned takes a list that does not parse for an empty one, which errs towards leaving files alone.
func (s *Site) readOwned(ctx context.Context, v *view) error {
	data, err := readIfThere(ctx, v.at[s.feedPlace()], ownedFile, feed.MaxSize)
	if data != nil {
		v.owned = &ownedFiles{}
		if json.Unmarshal(data, v.owned) != nil {
			v.owned.Files = nil
		}
	}
	return err
}
