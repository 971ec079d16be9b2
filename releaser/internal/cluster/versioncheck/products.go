package versioncheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/textfile"
	"github.com/slipway/slipway/releaser/version"
)

// An Offer is what a feed holds for a cluster that runs one of its releases.
type Offer struct {
	// Available is the channel's newest final release, which may be a chart release, if that is higher than what is installed.
	Available string `json:"available,omitempty"`
	// Security, Breaking and Irreversible say that a release up to Available has that mark.
	Security     bool             `json:"security,omitempty"`
	Breaking     bool             `json:"breaking,omitempty"`
	Irreversible bool             `json:"irreversible,omitempty"`
	Withdrawn    *feed.Withdrawal `json:"withdrawn,omitempty"`
}

// OfferOf compares an installed version with its channel.
func OfferOf(f *feed.Feed, channel string, installed version.Version) (Offer, error) {
	c := f.Channels[channel]
	if c == nil {
		return Offer{}, fmt.Errorf("the feed has no channel %q", channel)
	}
	head, found := c.Newest(func(v version.Version) bool { return final(v) && v.Compare(installed) > 0 })
	o := Offer{Available: head.Tag}
	for _, r := range c.Releases {
		if r.Version == installed {
			o.Withdrawn = r.Withdrawn
		}
		if found && r.Version.Compare(installed) > 0 && r.Version.Compare(head.Version) <= 0 {
			o.Security, o.Breaking = o.Security || r.Security, o.Breaking || r.Breaking
			o.Irreversible = o.Irreversible || r.Irreversible
		}
	}
	return o, nil
}

// A product is an installed release, and what is needed to read its feed.
type product struct {
	name, namespace, channel string
	feed.ID
	feed state.Feed
	// reported is the operator's own view, if an Installation manages the product.
	reported *v1alpha1.InstallationStatus
	spec     *v1alpha1.Feed
}

func (c *Cluster) checkProducts(ctx context.Context, r *Report, o Options, now time.Time) {
	var products []product
	if o.ReadState {
		products = c.recordedProducts(ctx, r, o.Namespace)
	}
	products = c.addManagedProducts(ctx, r, o.Namespace, products)
	slices.SortFunc(products, func(a, b product) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.namespace, b.namespace))
	})
	r.Products = make([]v1alpha1.ProductVersion, len(products))
	read := make([]*feed.Feed, len(products))
	var reading errgroup.Group
	reading.SetLimit(8)
	for i, p := range products {
		reading.Go(func() (err error) {
			var offer Offer
			if read[i], err = c.readFeed(ctx, p, o, now); err == nil {
				offer, err = OfferOf(read[i], p.channel, p.Version)
			}
			r.Products[i] = p.describe(offer, err)
			return nil
		})
	}
	_ = reading.Wait() // a feed's error is part of its product's result
	for i, f := range read {
		if f != nil && !now.Before(f.Expires) {
			r.warnf("the feed of %s expired on %s, which is accepted; it may not know of a release or a withdrawal", products[i].name, f.Expires.Format(time.DateOnly))
		}
	}
}

// StillTrue leaves out of an earlier result what has been upgraded or removed since. It asks only the API server.
func (c *Cluster) StillTrue(ctx context.Context, old v1alpha1.VersionResult) (v1alpha1.VersionResult, error) {
	running, err := c.Version(ctx)
	if running != old.ControlPlane.Version {
		old = v1alpha1.VersionResult{Latest: old.Latest, Products: old.Products}
	}
	if len(old.Products) == 0 {
		return old, err
	}
	var look Report
	installed := c.addManagedProducts(ctx, &look, "", c.recordedProducts(ctx, &look, ""))
	old.Products = slices.DeleteFunc(slices.Clone(old.Products), func(was v1alpha1.ProductVersion) bool {
		i := slices.IndexFunc(installed, func(p product) bool { return p.name == was.Name && p.namespace == was.Namespace })
		return i >= 0 && installed[i].Tag != was.Tag || i < 0 && len(look.Warnings) == 0
	})
	return old, err
}

func (c *Cluster) recordedProducts(ctx context.Context, r *Report, namespace string) (products []product) {
	found, err := state.Find(ctx, c.client, namespace, "")
	switch {
	case apierrors.IsForbidden(err):
		r.warnf("products that no Installation manages are left out: this account may not list Secrets in %s", cmp.Or(namespace, "all namespaces"))
	case err != nil:
		r.incomplete = true
		r.warnf("products that no Installation manages are left out: %s", textfile.FirstLine(err.Error()))
	}
	for _, f := range found {
		if f.Current.Tag != "" {
			products = append(products, product{name: f.Product, namespace: f.Namespace, channel: f.Current.Channel, ID: f.Current.ID, feed: f.Feed})
		}
	}
	return products
}

func (c *Cluster) addManagedProducts(ctx context.Context, r *Report, namespace string, products []product) []product {
	var list v1alpha1.InstallationList
	switch err := c.list(ctx, "installations", &list); {
	case apierrors.IsForbidden(err):
		r.warnf("Installations are left out: this account may not list them")
	case err != nil && !errors.Is(err, ErrNotInstalled):
		r.incomplete = true
		r.warnf("Installations are left out: %s", textfile.FirstLine(err.Error()))
	}
	for _, item := range list.Items {
		s := &item.Status
		v, err := version.Parse(s.Version)
		if err != nil || item.Spec.Kubeconfig != nil || namespace != "" && s.Namespace != namespace {
			continue // it has installed nothing yet, or not here
		}
		if i := slices.IndexFunc(products, func(p product) bool { return p.name == s.Product && p.namespace == s.Namespace }); i >= 0 {
			products[i].reported, products[i].spec = s, &item.Spec.Feed
			continue
		}
		products = append(products, product{
			name: s.Product, namespace: s.Namespace, channel: s.Channel, ID: feed.ID{Tag: s.Tag, Version: v}, reported: s, spec: &item.Spec.Feed,
			feed: state.Feed{URL: item.Spec.Feed.URL, Keys: []string{strings.Join(item.Spec.Feed.PublicKeys, "\n")}, Sequence: s.FeedSequence},
		})
	}
	return products
}

func (c *Cluster) readFeed(ctx context.Context, p product, o Options, now time.Time) (*feed.Feed, error) {
	address := p.feed.URL
	if _, err := ParseURL(address); err != nil && !o.ReadFiles {
		return nil, errors.New("the feed is a file on the machine that installed the product")
	}
	keys, err := p.feed.Trusted(nil)
	if err != nil {
		return nil, fmt.Errorf("the feed's keys: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	feeds, accept := o.Endpoint.feeds(), p.feed.AcceptExpired || p.spec != nil && p.spec.AcceptExpired
	if p.spec != nil && o.OpenFeed != nil {
		address = p.spec.URL // the spec's login is for no other
		feeds, err = o.OpenFeed(ctx, *p.spec)
	} else if p.feed.HasLogin {
		address, err = state.Store{Client: c.client, Namespace: p.namespace, Product: p.name}.WithLogin(ctx, address)
	}
	if err != nil {
		return nil, err
	}
	return feeds.Feed(ctx, address, feed.Trust{Keys: keys, Project: p.name, Sequence: p.feed.Sequence, Now: now, AllowExpired: accept})
}

func (p product) describe(o Offer, feedErr error) v1alpha1.ProductVersion {
	v := v1alpha1.ProductVersion{
		Name: httpx.Excerpt(p.name), Namespace: p.namespace, Channel: httpx.Excerpt(p.channel), Tag: httpx.Excerpt(p.Tag),
		Feed: httpx.Excerpt(source.Display(p.feed.URL)), Status: v1alpha1.FreshnessUpToDate,
	}
	if feedErr != nil {
		v.Status, v.FeedError = v1alpha1.FreshnessUnknown, textfile.FirstLine(feedErr.Error())
		o = p.reportedOffer()
	}
	v.Available, v.Security, v.Breaking = httpx.Excerpt(o.Available), o.Security, o.Breaking
	v.Irreversible = o.Irreversible
	if o.Withdrawn != nil {
		v.Withdrawn = cmp.Or(httpx.Excerpt(o.Withdrawn.Reason), "no reason is given")
	}
	if v.Available != "" || v.Withdrawn != "" {
		v.Status = v1alpha1.FreshnessNeedsUpdate
	}
	return v
}

// reportedOffer is what the operator last saw, which may reach a feed that we cannot.
// It can show that an update is needed, but not that none is: its spec may hide releases.
func (p product) reportedOffer() Offer {
	if p.reported == nil || p.reported.Tag != p.Tag {
		return Offer{}
	}
	o := Offer{Available: p.reported.Available}
	if c := meta.FindStatusCondition(p.reported.Conditions, v1alpha1.ConditionWithdrawn); c != nil && c.Status == metav1.ConditionTrue {
		o.Withdrawn = &feed.Withdrawal{Reason: c.Message}
	}
	return o
}
