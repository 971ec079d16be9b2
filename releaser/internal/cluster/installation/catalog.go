package installation

import (
	"cmp"
	"context"
	"time"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/imageref"
)

// A catalog is the outcome of reading an Installation's feed. Health, the data plane and a rollback need none.
type catalog struct {
	// Feed is zero unless the feed was verified.
	engine.Feed
	// err says why it was not.
	err error
	// specErr is set too if the fault is in spec.feed.
	specErr error
	charts  engine.ChartSource
	// due is when the feed is to be read again.
	due time.Time
}

// readFeed returns an error only if the cluster, which remembers the feed's keys and sequence, cannot be read or written.
func (o Options) readFeed(ctx context.Context, inst *v1alpha1.Installation, c *cluster) (catalog, error) {
	source, err := o.Feeds.Open(ctx, inst.Spec.Feed)
	if err != nil {
		return catalog{err: err, specErr: err}, nil //nolint:nilerr // the conditions show it
	}
	// The product's state has the sequence too, but only once something is installed.
	source.Sequence = inst.Status.FeedSequence
	if request := inst.Annotations[v1alpha1.AnnotationRefresh]; request != inst.Status.ObservedRefresh {
		source.Refresh = request
	}
	failed := func(err error) (catalog, error) {
		return catalog{err: err, charts: source.Reader, due: source.Due(source.URL)}, nil
	}
	product := c.product
	if product.Name == "" {
		if product.Name, err = c.productFollowing(ctx, source.URL); err != nil {
			return catalog{}, err
		}
	}
	if product.Name == "" {
		// This read only names the product. What the product remembers judges the feed below.
		named, err := source.Fetch(ctx, feed.Trust{Keys: source.Keys, Now: o.Now()})
		if err != nil {
			return failed(err)
		}
		product.Name = named.Project
	}
	trust, err := product.Trust(ctx, source.Keys)
	if err != nil {
		return catalog{}, err
	}
	read, err := source.Fetch(ctx, trust)
	if err != nil {
		return failed(err)
	}
	verified := engine.Feed{Feed: read.Feed, URL: source.URL, Trusted: trust.Keys, Registry: read.Registry, AcceptExpired: source.AcceptExpired}
	return catalog{Feed: verified, charts: source.Reader, due: source.Due(source.URL)}, product.Remember(ctx, verified)
}

// productFollowing returns the name of the installed product whose feed is at url, if there is one.
func (c *cluster) productFollowing(ctx context.Context, url string) (string, error) {
	found, err := state.Find(ctx, c.client, c.product.Namespace, "")
	for _, f := range found {
		if f.Feed.IsAt(url) {
			return f.Product, nil
		}
	}
	return "", err
}

func (c catalog) verified() bool { return c.Feed.Feed != nil }

// release returns the feed's entry for a tag, or nil.
func (c catalog) release(tag string) *feed.Release {
	if !c.verified() {
		return nil
	}
	for _, channel := range c.Channels {
		if r := channel.Find(tag); r != nil {
			return r
		}
	}
	return nil
}

// withdrawal returns nil unless the feed says that tag is withdrawn.
func (c catalog) withdrawal(tag string) *feed.Withdrawal {
	return cmp.Or(c.release(tag), &feed.Release{}).Withdrawn
}

// images returns the images of each release, by tag.
func (c catalog) images() map[string][]v1alpha1.Image {
	all := map[string][]v1alpha1.Image{}
	if !c.verified() {
		return all
	}
	for _, channel := range c.Channels {
		for i, r := range channel.Releases {
			all[r.Tag] = c.imagesOf(&channel.Releases[i])
		}
	}
	return all
}

// imagesOf names each image first in the feed's registry, if that has it. r may be nil.
func (c catalog) imagesOf(r *feed.Release) (images []v1alpha1.Image) {
	if r == nil {
		return nil
	}
	var redirect *airgap.Redirect
	if c.Registry != nil {
		redirect, _ = c.Registry.Redirect(r) // the engine refuses a list that was altered
	}
	for _, image := range r.Images {
		repositories := image.Locations
		if len(repositories) > 0 {
			if mirrored, found := redirect.Reference(imageref.Split(repositories[0] + "@" + image.Digest)); found {
				repositories = append([]string{mirrored.Repository}, repositories...)
			}
		}
		images = append(images, v1alpha1.Image{Name: image.Name, Repositories: repositories, Digest: image.Digest})
	}
	return images
}
