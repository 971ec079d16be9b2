package install

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/release"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// A session is one operation on a product, whose name and namespace it settles.
type session struct {
	Product
	*cluster
	// abort ends the operation, and with it every request.
	abort func(error)
	lock  *state.Lock

	// known says that the product had a state when the operation began.
	known bool
	state *state.State

	feed    *feed.Feed
	trusted []crypto.PublicKey
	channel catalog
	// archives are the fetched charts, by digest.
	archives map[string]archive

	wish       wishes
	from       feed.ID // see [UpgradeOptions.From]
	reason     string  // see [RollbackOptions.Reason]
	kubernetes string

	// The last look at the cluster. During an interrupted step, world and
	// running show the packages as they were before it.
	world     world
	running   map[string]*release.Release
	histories map[state.Place]history

	result Result
}

func (p Product) newSession() (*session, error) {
	if p.Now == nil {
		return nil, errors.New("install: Product.Now is not set")
	}
	if problems := validation.IsDNS1123Label(p.Namespace); p.Namespace != "" && len(problems) > 0 {
		return nil, fault.Invalid("%.100q cannot be a namespace\nUse at most 63 lower-case letters, digits and hyphens.", p.Namespace)
	}
	p.Timeout, p.Holder = cmp.Or(p.Timeout, DefaultTimeout), cmp.Or(p.Holder, "slipway")
	v := &voice{notify: p.Notify, warn: p.Warn, waitPrefix: "waiting for "}
	return &session{Product: p, cluster: &cluster{voice: v}, state: &state.State{}, archives: map[string]archive{}}, nil
}

// read opens a session that takes no Lease.
func (p Product) read(ctx context.Context) (s *session, err error) {
	if s, err = p.newSession(); err == nil {
		s.cluster, err = connect(ctx, p.Config, s.voice)
	}
	return s, err
}

// operate runs work under the Lease. A product that has no state yet is locked
// only at its first write, so that a refused install leaves nothing behind.
func (p Product) operate(ctx context.Context, work func(context.Context, *session) error) (Result, error) {
	fence, closeFence := context.WithCancelCause(context.WithoutCancel(ctx))
	defer closeFence(nil)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, err := p.read(fence)
	if err != nil {
		return Result{}, err
	}
	s.abort = func(err error) { closeFence(err); cancel() }
	if err = s.open(ctx); err == nil {
		err = work(ctx, s)
	}
	if s.lock != nil {
		s.lock.Release(ctx)
	}
	switch {
	case err != nil && fence.Err() != nil:
		err = fmt.Errorf("%w\nThe operation has stopped. Run the command again to finish it.", context.Cause(fence))
	case err != nil && ctx.Err() != nil && s.state.Journal != nil && !s.DryRun:
		err = fmt.Errorf("%w while going to %s\nRun the command again to go on, or slipway rollback to go back.", ctx.Err(), s.state.Journal.Tag)
	}
	s.result.Product, s.result.Namespace = s.Name, s.Namespace
	return s.result, err
}

func (s *session) open(ctx context.Context) error {
	if err := s.locate(ctx); err != nil {
		return err
	}
	server, err := s.client.Discovery().ServerVersion()
	if err != nil {
		return fmt.Errorf("reading the cluster's version: %w", err)
	}
	s.kubernetes = server.GitVersion
	if !s.known || s.DryRun {
		return nil
	}
	return s.acquire(ctx)
}

func (s *session) store() state.Store {
	return state.Store{Client: s.client, Namespace: s.Namespace, Product: s.Name}
}

// acquire takes the Lease, and reads the state that it guards.
func (s *session) acquire(ctx context.Context) (err error) {
	s.lock, err = s.store().Lock(ctx, state.Claim{
		Holder: s.Holder, Duration: s.LeaseDuration, Now: s.Now, Lost: s.abort,
		Waiting: func(holder string, atMost time.Duration) {
			s.voice.say("%s holds the Lease; waiting up to %s to see whether it is still at work", holder, atMost)
		},
	})
	if err != nil {
		return err
	}
	current, err := s.store().Load(ctx)
	if err == nil {
		s.state = current
	}
	return err
}

// save changes the state, and notes the feed in it. A dry run keeps it in memory.
func (s *session) save(ctx context.Context, change func(*state.State)) error {
	if s.DryRun {
		change(s.state)
		return nil
	}
	if s.lock == nil {
		if err := s.begin(ctx); err != nil {
			return err
		}
	}
	return s.update(ctx, change)
}

func (s *session) update(ctx context.Context, change func(*state.State)) error {
	updated, err := s.store().Update(ctx, func(current *state.State) error {
		change(current)
		if s.Mirrors != nil {
			current.Feed.Mirrors = s.Mirrors
		}
		if s.feed == nil {
			return nil
		}
		return current.Feed.Remember(s.FeedURL, s.feed, s.trusted)
	})
	if err == nil {
		s.state = updated
	}
	return err
}

// begin locks a product that had no state.
func (s *session) begin(ctx context.Context) error {
	if err := ensureNamespace(ctx, s.client, s.Namespace); err != nil {
		return err
	}
	if err := s.acquire(ctx); err != nil {
		return err
	}
	if s.state.Feed.URL != "" {
		return fmt.Errorf("%w: %s was installed meanwhile\nRun the command again.", ErrBusy, s.Name)
	}
	return nil
}

func (s *session) find(ctx context.Context) ([]state.Found, error) {
	found, err := state.Find(ctx, s.client, s.Namespace, s.Name)
	if apierrors.IsForbidden(err) && s.Namespace == "" {
		return nil, fault.Invalid("%w\nName the product's namespace with --namespace.", err)
	}
	return found, err
}

// locate finds the product's state, if it has one.
func (s *session) locate(ctx context.Context) error {
	found, err := s.find(ctx)
	if err == nil && s.Name == "" && s.FeedURL != "" {
		found, err = s.following(ctx, found)
	}
	if err != nil || len(found) == 0 {
		return err
	}
	if len(found) > 1 {
		var names []string
		for _, f := range found {
			names = append(names, f.Product+" in "+f.Namespace)
		}
		return fault.Invalid("there is more than one product: %s\nChoose one with --namespace or --feed.", strings.Join(names, ", "))
	}
	s.known, s.state, s.Name, s.Namespace = true, found[0].State, found[0].Product, found[0].Namespace
	return nil
}

// following returns the products whose feed is at FeedURL, which may be a new address for it.
func (s *session) following(ctx context.Context, found []state.Found) ([]state.Found, error) {
	same := slices.DeleteFunc(slices.Clone(found), func(f state.Found) bool { return f.Feed.URL != s.FeedURL })
	if len(same) > 0 || len(found) == 0 || s.Source == nil {
		return same, nil
	}
	// This read only names the product. Its own keys judge the feed afterwards.
	keys := slices.Clone(s.Keys)
	for _, f := range found {
		remembered, _ := f.Feed.Trusted(nil)
		keys = append(keys, remembered...)
	}
	read, err := s.Source.Feed(ctx, s.FeedURL, feed.Trust{Keys: keys, AllowExpired: true})
	if err != nil {
		return nil, err
	}
	s.Name = read.Project
	return slices.DeleteFunc(found, func(f state.Found) bool { return f.Product != read.Project }), nil
}

func (s *session) notInstalled() error {
	where := "in this cluster"
	if s.Namespace != "" {
		where = "in namespace " + s.Namespace
	}
	return fault.Refused("%s is %w %s\nInstall it, or have slipway upgrade adopt it from Helm, with --feed and --key.", cmp.Or(s.Name, "the product"), ErrNotInstalled, where)
}

// readFeed verifies the feed against what the product remembers, and has it remember this one.
func (s *session) readFeed(ctx context.Context, allowExpired bool) (err error) {
	s.FeedURL = cmp.Or(s.FeedURL, s.state.Feed.URL)
	if s.Source == nil || s.FeedURL == "" || len(s.Keys)+len(s.state.Feed.Keys) == 0 {
		return fault.Invalid("the product is %w by Slipway, so its feed and key are not known\nGive --feed and --key.", ErrNotInstalled)
	}
	if s.trusted, err = s.state.Feed.Trusted(s.Keys); err != nil {
		return fault.Invalid("the feed's keys: %w\nGive the project's cosign.pub with --key.", err)
	}
	trust := feed.Trust{Keys: s.trusted, Project: s.Name, Sequence: s.state.Feed.Sequence, Now: s.Now(), AllowExpired: allowExpired}
	read, err := s.Source.Feed(ctx, s.FeedURL, trust)
	if err != nil {
		return err
	}
	if !trust.Now.Before(read.Expires) {
		s.voice.warnf("the feed expired on %s, so it may not know of a withdrawal", read.Expires.Format(time.DateOnly))
	}
	s.feed, s.Name = read, read.Project
	if !s.known || s.DryRun {
		return nil
	}
	return s.update(ctx, func(*state.State) {})
}

// prepare reads the feed, and chooses the channel.
func (s *session) prepare(ctx context.Context, channel string, allowExpired bool, wish wishes) error {
	if err := s.readFeed(ctx, allowExpired); err != nil {
		return err
	}
	channel = cmp.Or(channel, s.state.Current.Channel, s.feed.DefaultChannel)
	s.channel, s.wish = catalog{s.Name, channel, s.feed.Channels[channel]}, wish
	s.wish.namespace = s.Namespace
	if s.channel.Channel == nil {
		_, err := source.Path(s.feed, channel, feed.Move{}) // says which there are
		return err
	}
	return nil
}

// ReadFeed returns the verified feed. Unless DryRun is set, an installed
// product remembers its sequence and keys. It takes no Lease.
func (p Product) ReadFeed(ctx context.Context) (*feed.Feed, error) {
	s, err := p.read(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.locate(ctx); err != nil {
		return nil, err
	}
	if err := s.readFeed(ctx, false); err != nil {
		return nil, err
	}
	return s.feed, nil
}
