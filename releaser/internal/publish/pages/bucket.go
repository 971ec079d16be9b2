package pages

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/bucket"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A Tree is the files of a branch or of a bucket. Its methods are those of [git.Snapshot].
type Tree interface {
	ReadFile(ctx context.Context, name string, limit int64) ([]byte, error)
	BlobID(ctx context.Context, name string) (git.ID, error)
	Prefetch(ctx context.Context, names ...string) error
}

// BucketTree returns a tree that reads each object once. It is not safe for concurrent use.
func BucketTree(store bucket.Store) Tree { return newBucketTree(store) }

// A bucketTree remembers the version of each object that it has read, and writes only over that.
type bucketTree struct {
	store   bucket.Store
	objects map[string]bucket.Object
	folders map[string][]string
	// denied, if set, hears of a refused read, which then counts as absent.
	denied func(error)
}

func newBucketTree(store bucket.Store) *bucketTree {
	return &bucketTree{store: store, objects: map[string]bucket.Object{}, folders: map[string][]string{}}
}

func (b *bucketTree) object(ctx context.Context, name string) (bucket.Object, error) {
	if object, known := b.objects[name]; known {
		return object, nil
	}
	object, err := b.store.Read(ctx, name, MaxArchiveSize)
	if errors.Is(err, bucket.ErrDenied) && b.denied != nil {
		b.denied(err)
	} else if err != nil {
		return bucket.Object{}, err
	}
	b.objects[name] = object
	return object, nil
}

func (b *bucketTree) ReadFile(ctx context.Context, name string, limit int64) ([]byte, error) {
	switch object, err := b.object(ctx, name); {
	case err != nil:
		return nil, err
	case object.Version == "":
		return nil, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	case int64(len(object.Data)) > limit:
		return nil, textfile.TooLarge(name, limit)
	default:
		return append([]byte{}, object.Data...), nil
	}
}

func (b *bucketTree) BlobID(ctx context.Context, name string) (git.ID, error) {
	object, err := b.object(ctx, name)
	if err != nil || object.Version == "" {
		return "", err
	}
	return git.BlobID(object.Data), nil
}

// Prefetch does nothing, since a bucket gives one object for each request.
func (*bucketTree) Prefetch(context.Context, ...string) error { return nil }

// exists reports whether a tree has a file, without downloading it. In a bucket it costs one listing for each folder.
func exists(ctx context.Context, in Tree, name string) (bool, error) {
	b, isBucket := in.(*bucketTree)
	if !isBucket {
		id, err := in.BlobID(ctx, name)
		return id != "", err
	}
	folder := path.Dir(name)
	if _, known := b.folders[folder]; !known {
		names, err := b.store.List(ctx, folder)
		if errors.Is(err, bucket.ErrDenied) { // as it is to a dry run with no credentials
			object, err := b.object(ctx, name)
			return object.Version != "", err
		} else if err != nil {
			return false, err
		}
		b.folders[folder] = names
	}
	return slices.Contains(b.folders[folder], name), nil
}

// writeRank orders the writes to a bucket, so that no file names one that is not there yet.
func writeRank(name string) int {
	switch {
	case path.Ext(name) == ".prov":
		return 1
	case bucket.IsImmutable(name):
		return 0
	case path.Base(name) == indexFile:
		return 2
	case name == FeedFile:
		return 3
	}
	return 4
}

// prepare writes the archives, to which nothing leads yet, and reads the version of each other file.
func (b *bucketTree) prepare(ctx context.Context, files map[string]git.File) error {
	for name := range files {
		if _, err := b.object(ctx, name); err != nil {
			return err
		}
	}
	return b.write(ctx, files, true)
}

// write writes either the immutable files or the others, as far as they differ.
func (b *bucketTree) write(ctx context.Context, files map[string]git.File, immutable bool) error {
	names := slices.Sorted(maps.Keys(files))
	slices.SortStableFunc(names, func(a, b string) int { return writeRank(a) - writeRank(b) })
	for _, name := range names {
		if bucket.IsImmutable(name) == immutable {
			if err := b.put(ctx, name, files[name]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bucketTree) put(ctx context.Context, name string, file git.File) (err error) {
	if file.From != "" {
		if file.Data, err = os.ReadFile(file.From); err != nil {
			return err
		}
	}
	switch old := b.objects[name]; {
	case old.Version == "" && file.Remove:
		return nil
	case file.Remove:
		return b.store.Remove(ctx, name, old.Version)
	case old.Version != "" && bytes.Equal(old.Data, file.Data):
		return nil
	default:
		return b.store.Write(ctx, name, file.Data, old.Version)
	}
}

// bucketPlace spells a bucket so that its key is its URL. Of the options only the endpoint tells two buckets apart.
func bucketPlace(address string) place {
	at, _ := config.ParseBucketURL(address) // the configuration has been validated
	ref := strings.TrimPrefix(at.String(), at.Scheme+":")
	if endpoint := at.Options.Get("endpoint"); endpoint != "" {
		ref += "?endpoint=" + url.QueryEscape(strings.TrimRight(endpoint, "/"))
	}
	return place{at.Scheme, ref}
}

// BucketName returns a bucket's URL without its options.
func BucketName(address string) string { return bucketPlace(address).name() }

func (p place) isBucket() bool { return strings.HasPrefix(p.ref, "//") }

// name returns the branch's name, or the bucket's URL.
func (p place) name() string {
	if p.isBucket() {
		address, _, _ := strings.Cut(p.key(), "?")
		return address
	}
	return strings.TrimPrefix(p.ref, git.BranchPrefix)
}

func (p place) String() string {
	if p.isBucket() {
		return p.name()
	}
	return p.name() + " of " + p.repository
}

func (s *Site) usesBuckets() bool { return len(s.Config.Buckets()) > 0 }

// store returns the bucket at a place, or nil unless the configuration names it.
func (s *Site) store(at place) bucket.Store {
	switch index := s.Config.Charts.Index; {
	case at == s.pagesPlace():
		return s.Buckets(s.Config.Pages.Bucket, s.Config.Pages.URL)
	case at == s.indexPlace():
		return s.Buckets(index.Bucket, index.URL)
	}
	return nil
}

// WithoutCaches returns the site with buckets that are never read at their web address, where an earlier index may be cached.
func (s *Site) WithoutCaches() *Site {
	site := *s
	site.Buckets = func(address, _ string) bucket.Store { return s.Buckets(address, "") }
	return &site
}

// bucketTree lets a job that holds no secret go on without a bucket that refuses it. The job that writes reads it.
func (s *Site) bucketTree(at place) *bucketTree {
	tree := newBucketTree(s.store(at))
	if s.Unverified {
		tree.denied = s.Denied
	}
	return tree
}

// tree reads one place as it is now.
func (s *Site) tree(ctx context.Context, at place) (Tree, error) {
	if at.isBucket() && s.store(at) == nil {
		return nil, errors.New("only the buckets that are configured are read")
	} else if at.isBucket() {
		return s.bucketTree(at), nil
	}
	refs, err := s.Scratch.ListRefs(ctx, s.Remote(at.repository), at.ref)
	if err != nil {
		return nil, err
	}
	return s.Scratch.SnapshotIn(ctx, s.Remote(at.repository), refs, at.ref)
}

// CheckBuckets proves that a release of a channel can write to the site's buckets.
func (s *Site) CheckBuckets(ctx context.Context, channel string) error {
	var pagesErr error
	if at := s.pagesPlace(); at.isBucket() {
		pagesErr = s.store(at).Check(ctx, ".", true)
	}
	at := s.indexPlace()
	if s.Config.Charts.Index == nil || !at.isBucket() || pagesErr != nil && at == s.pagesPlace() {
		return pagesErr
	}
	folder, err := IndexFolder(s.Config, channel)
	if err == nil {
		err = s.store(at).Check(ctx, folder, false)
	}
	return errors.Join(pagesErr, err)
}
