package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// A store is a product's state and Lease, for one operation. Packages that are written at once share it.
type store struct {
	cluster *cluster
	product Product
	feed    Feed
	// abort ends the operation, and with it every request.
	abort func(error)

	name, namespace string
	// exists says that the product had a state when the operation began.
	exists bool
	lock   *state.Lock
	// loginSaved says that the login in the feed's URL, if any, is in its Secret.
	loginSaved bool

	mu sync.Mutex
	// state is replaced by each save, and never changed in place.
	state *state.State
}

// openStore finds the product's state, if it has one.
func openStore(ctx context.Context, c *cluster, p Product, f Feed) (*store, error) {
	s := &store{cluster: c, product: p, feed: f, name: p.Name, namespace: p.Namespace, state: &state.State{}}
	if f.Feed != nil {
		s.name = cmp.Or(p.Name, f.Project)
	}
	found, err := findStates(ctx, c, s.namespace, s.name)
	if err != nil || len(found) == 0 {
		return s, err
	}
	if len(found) > 1 {
		return nil, Ambiguous(found)
	}
	s.exists, s.state = true, found[0].State
	s.name, s.namespace = found[0].Product, found[0].Namespace
	return s, nil
}

func findStates(ctx context.Context, c *cluster, namespace, name string) ([]state.Found, error) {
	found, err := state.Find(ctx, c.client, namespace, name)
	if apierrors.IsForbidden(err) && namespace == "" {
		return nil, fault.Invalid("%w\nName the product's namespace with --namespace.", err)
	}
	return found, err
}

// Ambiguous returns the error for a request that matches several products.
func Ambiguous(found []state.Found) error {
	var names []string
	for _, f := range found {
		names = append(names, f.Product+" in "+f.Namespace)
	}
	return fault.Invalid("there is more than one product: %s\nChoose one with --namespace or --feed.", strings.Join(names, ", "))
}

// NotInstalled returns the error for a product that has no packages. Name and namespace may be empty.
func NotInstalled(name, namespace string) error {
	where := "in this cluster"
	if namespace != "" {
		where = "in namespace " + namespace
	}
	return fault.Refused("%s is %w %s\nInstall it, or have slipway upgrade adopt it from Helm, with --feed and --key.", cmp.Or(name, "the product"), ErrNotInstalled, where)
}

func (s *store) notInstalled() error { return NotInstalled(s.name, s.namespace) }

func (s *store) secret() state.Store {
	return state.Store{Client: s.cluster.client, Namespace: s.namespace, Product: s.name}
}

func (s *store) current() *state.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// operation returns the open step, or nil.
func (s *store) operation() *state.Operation { return s.current().Operation }

// acquire takes the Lease, and reads the state that it guards.
func (s *store) acquire(ctx context.Context) (err error) {
	s.lock, err = s.secret().Lock(ctx, state.Claim{
		Holder: s.product.Holder, Duration: s.product.LeaseDuration, Now: s.product.Now, Lost: s.abort,
		Waiting: func(holder string, atMost time.Duration) {
			s.cluster.notifyf("%s holds the Lease; waiting up to %s to see whether it is still at work", holder, atMost)
		},
	})
	if err != nil {
		return err
	}
	loaded, err := s.secret().Load(ctx)
	if err == nil {
		s.state = loaded
	}
	return err
}

func (s *store) release(ctx context.Context) {
	if s.lock != nil {
		s.lock.Release(ctx)
	}
}

// save changes the state, and notes the feed in it. A dry run keeps it in memory. A product
// that had no state is locked only here, so that a refused install leaves nothing behind.
func (s *store) save(ctx context.Context, change func(*state.State)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.product.DryRun {
		change(s.state)
		return nil
	}
	if s.lock == nil {
		if err := s.create(ctx); err != nil {
			return err
		}
	}
	return s.write(ctx, func(current *state.State) error {
		change(current)
		return nil
	})
}

// saveOperation changes the open step's record.
func (s *store) saveOperation(ctx context.Context, change func(*state.Operation)) error {
	return s.save(ctx, func(current *state.State) {
		if current.Operation != nil {
			change(current.Operation)
		}
	})
}

// noteDifference records something that an undo of the open step will not bring back.
func (s *store) noteDifference(ctx context.Context, line string) error {
	return s.saveOperation(ctx, func(op *state.Operation) { op.Differences = addDifferences(op.Differences, line) })
}

// addDifferences bounds the list, which has to fit into the state and into an Installation's status.
func addDifferences(list []string, lines ...string) []string {
	const most, more = 50, "more, which are not listed"
	for _, line := range lines {
		if len(list) >= most {
			line = more
		}
		if line = state.Shorten(line); !slices.Contains(list, line) {
			list = append(list, line)
		}
	}
	return list
}

func (s *store) write(ctx context.Context, change func(*state.State) error) error {
	if !s.loginSaved {
		if err := s.secret().SaveLogin(ctx, s.feed.URL); err != nil {
			return err
		}
		s.loginSaved = true
	}
	hadLogin := s.state.Feed.HasLogin
	updated, err := s.secret().Update(ctx, func(current *state.State) error {
		if err := change(current); err != nil {
			return err
		}
		if s.product.Mirrors != nil {
			current.Feed.Mirrors = s.product.Mirrors
		}
		if s.feed.Feed == nil {
			return nil
		}
		current.Feed.AcceptExpired = s.feed.AcceptExpired
		return current.Feed.Remember(s.feed.URL, s.feed.Feed, s.feed.Trusted)
	})
	if err != nil {
		return err
	}
	if s.state = updated; hadLogin && !updated.Feed.HasLogin {
		return s.secret().DeleteLogin(ctx)
	}
	return nil
}

// rememberFeed notes the feed's sequence and keys, if the product has a state.
func (s *store) rememberFeed(ctx context.Context) error {
	if !s.exists || s.product.DryRun || s.feed.Feed == nil {
		return nil
	}
	return s.write(ctx, func(*state.State) error { return nil })
}

func (s *store) create(ctx context.Context) error {
	if err := s.cluster.ensureNamespace(ctx, s.namespace, s.namespace); err != nil {
		return err
	}
	if err := s.acquire(ctx); err != nil {
		return err
	}
	if s.state.Feed.URL != "" {
		return fmt.Errorf("%w: %s was installed meanwhile\nRun the command again.", ErrBusy, s.name)
	}
	return nil
}
