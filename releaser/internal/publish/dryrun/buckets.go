package dryrun

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/bucket"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// overlays returns an opener whose buckets are read from real, unless that is nil, and written in memory.
func overlays(real bucket.Opener) bucket.Opener {
	var opened sync.Map
	return func(address, served string) bucket.Store {
		fresh := &overlay{objects: map[string]bucket.Object{}, unread: errOffline}
		if real != nil {
			fresh.real, fresh.unread = real(address, served), nil
		}
		store, _ := opened.LoadOrStore(address, fresh)
		return store.(*overlay)
	}
}

// An overlay is a bucket with a dry run's writes on top. What cannot be read counts as absent, and is reported.
type overlay struct {
	mu      sync.Mutex
	real    bucket.Store             // nil once it has failed
	objects map[string]bucket.Object // as first read, or as written
	writes  int
	unread  error
}

// Read goes on asking a bucket that refuses: S3 refuses an anonymous reader whatever is absent.
func (o *overlay) Read(ctx context.Context, name string, limit int64) (bucket.Object, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if object, known := o.objects[name]; known || o.real == nil {
		return object, nil
	}
	object, err := o.real.Read(ctx, name, limit)
	if err != nil {
		object, o.unread = bucket.Object{}, cmp.Or(o.unread, err)
		if !errors.Is(err, bucket.ErrDenied) {
			o.real = nil
		}
	}
	o.objects[name] = object
	return object, ctx.Err()
}

func (o *overlay) List(ctx context.Context, folder string) (names []string, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.real != nil {
		if names, err = o.real.List(ctx, folder); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(slices.AppendSeq(names, maps.Keys(o.objects)), func(name string) bool {
		object, known := o.objects[name]
		return path.Dir(name) != folder || known && object.Version == ""
	}), nil
}

func (o *overlay) Write(_ context.Context, name string, data []byte, _ string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writes++
	o.objects[name] = bucket.Object{Data: data, Version: fmt.Sprint(o.writes)}
	return nil
}

func (o *overlay) Remove(_ context.Context, name, _ string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.objects[name] = bucket.Object{}
	return nil
}

// Check passes, since a dry run needs no credentials.
func (*overlay) Check(context.Context, string, bool) error { return nil }

// reportBuckets names the buckets that the run took for emptier than they may be.
func (r *dryRun) reportBuckets() {
	for _, address := range r.Config.Buckets() {
		if unread := r.clients.Buckets(address, "").(*overlay).unread; unread != nil {
			r.gapf("what %s holds: %s", pages.BucketName(address), textfile.FirstLine(unread.Error()))
		}
	}
}

// A location is where the pages or the index are: a bucket, or else a branch.
type location struct{ bucket, url, repository, branch string }

func (r *dryRun) pagesLocation() location {
	p := r.Config.Pages
	return location{p.Bucket, p.URL, p.GitHub, p.Branch}
}

// tree returns the files of a location as they are in the sandbox.
func (r *dryRun) tree(ctx context.Context, at location) (pages.Tree, error) {
	if at.bucket != "" {
		return pages.BucketTree(r.clients.Buckets(at.bucket, at.url)), nil
	}
	return r.scratch.Snapshot(ctx, r.clients.GitHub.Remote(at.repository), git.BranchPrefix+at.branch)
}

// bucketSite answers requests for the real pages site from a bucket, and no others.
type bucketSite struct {
	url   string
	store bucket.Store
}

func (s bucketSite) RoundTrip(req *http.Request) (*http.Response, error) {
	name, ok := strings.CutPrefix(req.URL.String(), s.url+"/")
	if !ok {
		return nil, errOtherSite
	}
	object, err := s.store.Read(req.Context(), name, feed.MaxSize)
	if err != nil {
		return nil, err
	}
	response := &http.Response{StatusCode: http.StatusOK, Request: req, Body: io.NopCloser(bytes.NewReader(object.Data))}
	if object.Version == "" {
		response.StatusCode = http.StatusNotFound
	}
	return response, nil
}
