// Package cloud reaches S3 and Google Cloud Storage through gocloud.dev, and adds what
// that has no portable form of: writes that are conditional on a version, and errors
// that tell an absent object from an absent bucket or a refusal.
//
// It links both clouds' SDKs, so only cmd/slipway and tests import it.
package cloud

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"gocloud.dev/blob"
	"golang.org/x/oauth2"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/bucket"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// Drivers opens buckets. It looks for credentials once for each.
type Drivers struct {
	HTTP httpx.Options
	// AWS and Google, if set, replace the credentials that each SDK finds by itself.
	AWS    aws.CredentialsProvider
	Google oauth2.TokenSource
	// LoginTimeout, if set, replaces the time that each cloud's search for credentials may take.
	LoginTimeout time.Duration

	mu     sync.Mutex
	opened map[string]*connection // by URL
}

// Opener returns the opener of drivers that use the process's credentials.
func Opener(web httpx.Options) bucket.Opener { return (&Drivers{HTTP: web}).Open }

// Open is a [bucket.Opener].
func (d *Drivers) Open(address, served string) bucket.Store {
	return &store{drivers: d, address: address, served: served}
}

// A connection is an open bucket. Its keys start at the bucket's root.
type connection struct {
	provider
	url  config.BucketURL
	blob *blob.Bucket
	// anonymous, if set, says why requests carry no credentials.
	anonymous error
}

// A provider is what differs between the clouds.
type provider interface {
	version(*blob.Reader) string
	// writeOptions makes a write conditional on a version, unless that is empty.
	writeOptions(version string, public bool) (*blob.WriterOptions, error)
	remove(ctx context.Context, key, version string) error
	// hasPublicACL reports whether an object's own ACL lets everybody read it.
	hasPublicACL(ctx context.Context, key string) (bool, error)
	// answer reads the server's reply out of an error.
	answer(error) answer
	// impossibleVersion is well formed, and no object has it.
	impossibleVersion() string
	// rights names what a release needs.
	rights() string
}

// An answer is why a request has failed. Its status is 0 if there was no reply.
type answer struct {
	status   int
	noBucket bool
	// message is the server's, without the request's ids.
	message string
}

// logIn bounds a search for credentials. The SDKs wait for ever on a token service
// that does not answer, and Google's cannot be cancelled, so the search is left behind.
func logIn[T any](ctx context.Context, d *Drivers, limit time.Duration, search func() (T, error)) (found T, err error) {
	type result struct {
		found T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		found, err := search()
		done <- result{found, err}
	}()
	limit = cmp.Or(d.LoginTimeout, limit)
	select {
	case r := <-done:
		return r.found, r.err
	case <-time.After(limit):
		return found, fmt.Errorf("the search for them had no answer after %s", limit)
	case <-ctx.Done():
		return found, ctx.Err()
	}
}

func (d *Drivers) connect(ctx context.Context, address string) (*connection, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if c := d.opened[address]; c != nil {
		return c, nil
	}
	at, err := config.ParseBucketURL(address)
	if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	open := d.openS3
	if at.Scheme == "gs" {
		open = d.openGCS
	}
	c, err := open(ctx, at)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, fault.Invalid("%s cannot be opened: %s\nCorrect the options in the bucket's URL.", at, textfile.FirstLine(err.Error()))
	}
	if d.opened == nil {
		d.opened = map[string]*connection{}
	}
	d.opened[address] = c
	return c, nil
}
