// Package install carries out the cluster commands, for the command line and the release
// gate. It finds the product, fetches and verifies its feed, and chooses the releases.
// Package engine, which it hands those to, does all that changes a cluster.
package install

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/inject/injectplugin"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// A Source fetches and verifies what a feed's publisher offers.
type Source interface {
	// Fetch returns the feed at url if trust accepts it. Its errors wrap those of [feed.Verify].
	Fetch(ctx context.Context, url string, trust feed.Trust) (source.Fetched, error)
	engine.ChartSource
}

// A Product is one project's packages on one cluster, and the feed that they follow.
type Product struct {
	// Engine gets its charts from Source, and the injector's plugin.
	Engine engine.Product

	Source Source
	// FeedURL and Keys are remembered, so they are needed only the first time.
	FeedURL string
	Keys    []crypto.PublicKey
	// AcceptExpired, unless nil, says whether a feed in a registry counts when it has expired. It is remembered with FeedURL.
	AcceptExpired *bool
}

// A located is a product whose state has been looked for.
type located struct {
	Product
	// state is empty if exists is false.
	state  *state.State
	exists bool
}

// unlocated returns the product as if it had no state.
func (p Product) unlocated() located {
	p.Engine.Charts, p.Engine.Plugin = p.Source, injectplugin.Plugin{}
	return located{Product: p, state: &state.State{}}
}

// locate finds the one product that the name, the namespace and FeedURL match, if it has a state.
func (p Product) locate(ctx context.Context) (located, error) {
	l := p.unlocated()
	found, err := p.Engine.States(ctx)
	if err == nil && p.Engine.Name == "" && p.FeedURL != "" {
		found, l.Engine.Name, err = p.following(ctx, found)
	}
	if err != nil || len(found) == 0 {
		return l, err
	}
	if len(found) > 1 {
		return l, engine.Ambiguous(found)
	}
	l.state, l.exists = found[0].State, true
	l.Engine.Name, l.Engine.Namespace = found[0].Product, found[0].Namespace
	return l, nil
}

// locateInstalled is locate for a product that must have a state.
func (p Product) locateInstalled(ctx context.Context) (located, error) {
	l, err := p.locate(ctx)
	if err == nil && !l.exists {
		err = engine.NotInstalled(l.Engine.Name, l.Engine.Namespace)
	}
	return l, err
}

// following returns the products whose feed is at FeedURL, which may be a new address for it, and their name if it had to be read.
func (p Product) following(ctx context.Context, found []state.Found) ([]state.Found, string, error) {
	same := slices.DeleteFunc(slices.Clone(found), func(f state.Found) bool { return !f.Feed.IsAt(p.FeedURL) })
	if len(same) > 0 || len(found) == 0 || p.Source == nil {
		return same, "", nil
	}
	// This read only names the product. Its own keys judge the feed afterwards.
	keys := slices.Clone(p.Keys)
	for _, f := range found {
		remembered, _ := f.Feed.Trusted(nil)
		keys = append(keys, remembered...)
	}
	read, err := p.Source.Fetch(ctx, p.FeedURL, feed.Trust{Keys: keys, AllowExpired: true})
	if err != nil {
		return nil, "", err
	}
	return slices.DeleteFunc(found, func(f state.Found) bool { return f.Product != read.Project }), read.Project, nil
}

func (l located) warn(line string) {
	if l.Engine.Warn != nil {
		l.Engine.Warn(line)
	}
}

// readFeed verifies the feed against what the product remembers, and has it remember this one.
func (l located) readFeed(ctx context.Context, allowExpired bool) (engine.Feed, error) {
	url := cmp.Or(l.FeedURL, l.state.Feed.URL)
	if l.Source == nil || url == "" || len(l.Keys)+len(l.state.Feed.Keys) == 0 {
		return engine.Feed{}, fault.Invalid("the product is %w by Slipway, so its feed and key are not known\nGive --feed and --key.", engine.ErrNotInstalled)
	}
	trust, err := l.state.Feed.Trust(l.Engine.Name, l.Keys, l.Engine.Now())
	if err != nil {
		return engine.Feed{}, err
	}
	accept := *cmp.Or(l.AcceptExpired, new(l.state.Feed.AcceptExpired && l.state.Feed.IsAt(url)))
	if accept && !airgap.IsAddress(url) {
		return engine.Feed{}, source.ErrNotInRegistry
	}
	if l.state.Feed.HasLogin {
		if url, err = l.Engine.FeedWithLogin(ctx, url); err != nil {
			return engine.Feed{}, err
		}
	}
	trust.AllowExpired = allowExpired || accept
	read, err := l.Source.Fetch(ctx, url, trust)
	if err != nil {
		return engine.Feed{}, err
	}
	if !trust.Now.Before(read.Expires) {
		l.warn("the feed expired on " + read.Expires.Format(time.DateOnly) + ", so it may not know of a withdrawal")
	}
	f := engine.Feed{Feed: read.Feed, URL: url, Trusted: trust.Keys, Registry: read.Registry, AcceptExpired: accept}
	if l.exists {
		err = l.Engine.Remember(ctx, f)
	}
	return f, err
}

// withFeedIfNeeded runs work with known, which is normally zero, and again with the feed if the engine asks for it.
func (l located) withFeedIfNeeded(ctx context.Context, known engine.Feed, work func(engine.Feed) (engine.Result, error)) (engine.Result, error) {
	result, err := work(known)
	if !errors.Is(err, engine.ErrNeedsFeed) {
		return result, err
	}
	f, err := l.readFeed(ctx, true)
	if err != nil {
		return result, err
	}
	return work(f)
}

// ReadFeed returns the verified feed. Unless DryRun is set, an installed
// product remembers its sequence and keys. It takes no Lease.
func (p Product) ReadFeed(ctx context.Context) (*feed.Feed, error) {
	l, err := p.locate(ctx)
	if err != nil {
		return nil, err
	}
	f, err := l.readFeed(ctx, false)
	return f.Feed, err
}

// Status describes the one product that the name, the namespace and FeedURL match. It needs no feed.
func (p Product) Status(ctx context.Context) (engine.Status, error) {
	l, err := p.locateInstalled(ctx)
	if err != nil {
		return engine.Status{}, err
	}
	return l.Engine.Status(ctx)
}

// List describes every product that the name and the namespace match.
func (p Product) List(ctx context.Context) ([]engine.Status, error) {
	found, err := p.Engine.States(ctx)
	if err != nil {
		return nil, err
	}
	list := make([]engine.Status, len(found))
	for i, f := range found {
		p.Engine.Name, p.Engine.Namespace = f.Product, f.Namespace
		if list[i], err = p.Engine.Status(ctx); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// Uninstall removes packages. It needs no feed.
func (p Product) Uninstall(ctx context.Context, r engine.UninstallRequest) (engine.Result, error) {
	l, err := p.locateInstalled(ctx)
	if err != nil {
		return engine.Result{}, err
	}
	return l.Engine.Uninstall(ctx, r)
}

// Repair restores the named packages, or all. It reads the feed only if it needs a chart.
func (p Product) Repair(ctx context.Context, packages []string) (engine.Result, error) {
	l, err := p.locateInstalled(ctx)
	if err != nil {
		return engine.Result{}, err
	}
	return l.withFeedIfNeeded(ctx, engine.Feed{}, func(f engine.Feed) (engine.Result, error) {
		return l.Engine.Repair(ctx, engine.RepairRequest{Feed: f, Packages: packages})
	})
}
