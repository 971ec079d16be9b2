package engine

import (
	"cmp"
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// An instance is a product that has been looked for on its cluster.
type instance struct {
	*cluster
	product Product
	store   *store
	charts  *chartCache
	// adopting are the Helm releases that were found to be the product's, and that the state does not have yet.
	adopting []state.Place
	// origins caches [instance.origin], by place.
	origins sync.Map
}

// withDefaults checks p, and fills in what it leaves open.
func (p Product) withDefaults() (Product, error) {
	if p.Now == nil {
		return p, errors.New("engine: Product.Now is not set")
	}
	if p.Namespace != "" && len(validation.IsDNS1123Label(p.Namespace)) > 0 {
		return p, fault.Invalid("%.100q cannot be a namespace\nUse at most 63 lower-case letters, digits and hyphens.", p.Namespace)
	}
	p.Timeout = cmp.Or(p.Timeout, DefaultTimeout)
	p.Holder = cmp.Or(p.Holder, "slipway")
	if p.Plugin == nil {
		p.Plugin = noPlugin{}
	}
	return p, nil
}

func (p Product) reporter() *reporter { return &reporter{notify: p.Notify, warn: p.Warn} }

// open finds the product, and takes no Lease. The clients send nothing once fence has ended.
func (p Product) open(ctx, fence context.Context, f Feed) (*instance, error) {
	p, err := p.withDefaults()
	if err != nil {
		return nil, err
	}
	c, err := connect(fence, p.Config, p.reporter())
	if err != nil {
		return nil, err
	}
	s, err := openStore(ctx, c, p, f)
	if err != nil {
		return nil, err
	}
	mirrors := p.Mirrors
	if mirrors == nil {
		mirrors = s.state.Feed.Mirrors
	}
	in := &instance{cluster: c, product: p, store: s, charts: newChartCache(p.Charts, f.URL, mirrors)}
	in.charts.installed = in.installedArchive
	return in, nil
}

// openInstalled is open for a product that must have a state.
func (p Product) openInstalled(ctx context.Context) (*instance, error) {
	in, err := p.open(ctx, ctx, Feed{})
	if err == nil && !in.store.exists {
		return nil, in.store.notInstalled()
	}
	return in, err
}

// locked runs work under the Lease, and completes its result.
func (p Product) locked(ctx context.Context, f Feed, work func(context.Context, *instance) (Result, error)) (result Result, err error) {
	fence, closeFence := context.WithCancelCause(context.WithoutCancel(ctx))
	defer closeFence(nil)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	in, err := p.open(ctx, fence, f)
	if err != nil {
		return Result{}, err
	}
	in.store.abort = func(err error) { closeFence(err); cancel() }
	if in.store.exists && !p.DryRun {
		err = in.store.acquire(ctx)
	}
	if err == nil {
		err = in.store.rememberFeed(ctx)
	}
	if err == nil {
		result, err = work(ctx, in)
	}
	in.store.release(ctx)
	switch op := in.store.operation(); {
	case err != nil && fence.Err() != nil:
		err = fmt.Errorf("%w\nThe operation has stopped. Run the command again to finish it.", context.Cause(fence))
	case err != nil && ctx.Err() != nil && op != nil && !p.DryRun:
		err = fmt.Errorf("%w while going to %s\nRun the command again to go on, or slipway rollback to go back.", ctx.Err(), op.Tag)
	}
	result.Product, result.Namespace = in.store.name, in.store.namespace
	return result, err
}

func (c *cluster) serverVersion() (string, error) {
	server, err := c.client.Discovery().ServerVersion()
	if err != nil {
		return "", fmt.Errorf("reading the cluster's version: %w", err)
	}
	return server.GitVersion, nil
}

// States returns the state of each product that Name and Namespace match.
func (p Product) States(ctx context.Context) ([]state.Found, error) {
	p, err := p.withDefaults()
	if err != nil {
		return nil, err
	}
	c, err := connect(ctx, p.Config, p.reporter())
	if err != nil {
		return nil, err
	}
	return findStates(ctx, c, p.Namespace, p.Name)
}

// Trust returns what the next feed must be verified against. Given keys replace the remembered ones.
func (p Product) Trust(ctx context.Context, keys []crypto.PublicKey) (feed.Trust, error) {
	in, err := p.open(ctx, ctx, Feed{})
	if err != nil {
		return feed.Trust{}, err
	}
	return in.store.state.Feed.Trust(in.store.name, keys, p.Now())
}

// FeedWithLogin returns a feed's address with the login that the product remembers for its host, if any.
func (p Product) FeedWithLogin(ctx context.Context, address string) (string, error) {
	in, err := p.openInstalled(ctx)
	if err != nil {
		return "", err
	}
	return in.store.secret().WithLogin(ctx, address)
}

// Remember notes a feed's sequence and keys, if the product has a state and DryRun is not set. It takes no Lease.
func (p Product) Remember(ctx context.Context, f Feed) error {
	in, err := p.open(ctx, ctx, f)
	if err != nil {
		return err
	}
	return in.store.rememberFeed(ctx)
}

// SetProgress replaces the caller's part of the open or the last operation's record. It takes no Lease.
//
// With no id it records the last upgrade as a committed operation, for a caller
// whose own work on that upgrade began before the state had such a record.
func (p Product) SetProgress(ctx context.Context, id string, progress json.RawMessage) error {
	in, err := p.openInstalled(ctx)
	if err != nil {
		return err
	}
	return in.store.write(ctx, func(current *state.State) error {
		op := current.Find(id)
		if id == "" && current.Operation == nil {
			op = in.product.newOperation(state.KindUpgrade, cmp.Or(current.Previous, &state.Release{}).Tag, current.Current.Tag)
			op.Stage, current.Last = state.StageCommitted, op
		}
		if op == nil {
			return superseded(id)
		}
		op.Progress = progress
		return nil
	})
}

func superseded(id string) error { return fmt.Errorf("operation %s: %w", id, ErrSuperseded) }

// stamp returns the time as the state holds it.
func (p Product) stamp() time.Time { return p.Now().UTC().Truncate(time.Second) }
