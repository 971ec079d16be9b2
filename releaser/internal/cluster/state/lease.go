package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

// DefaultLeaseDuration is how long a Lease must go unrenewed before another
// may take it. Its holder renews it ten times in that span, and gives up once
// two thirds have passed without success.
const DefaultLeaseDuration = 30 * time.Second

// tokenAnnotation tells apart two runs with one holder's name.
const tokenAnnotation = "slipway.dev/token"

var (
	// ErrBusy says that someone else is at work on the product.
	ErrBusy = errors.New("another operation is under way")
	// ErrLeaseLost says that an operation stopped because it could not keep its Lease.
	ErrLeaseLost = errors.New("the product's Lease was lost")
)

// A Claim asks for a product's Lease.
type Claim struct {
	Holder   string
	Duration time.Duration
	// Now only stamps the Lease. Expiry is judged by watching it, as clocks may differ.
	Now func() time.Time
	// Waiting, if set, hears that the Lease is held and is being watched.
	Waiting func(holder string, atMost time.Duration)
	// Lost is called, once at most, if the Lease cannot be kept. The caller must then stop writing.
	Lost func(error)
}

// A Lock is a Lease that is held, and renewed until [Lock.Release].
type Lock struct {
	claim  Claim
	leases coordination.LeaseInterface
	lease  *coordinationv1.Lease
	token  string
	stop   context.CancelFunc
	done   chan struct{}
}

// Lock takes the Lease. It watches one that is held: a renewal means
// [ErrBusy], and none for the Lease's whole duration that its holder is gone.
func (s Store) Lock(ctx context.Context, claim Claim) (*Lock, error) {
	claim.Duration = cmp.Or(claim.Duration, DefaultLeaseDuration)
	l := &Lock{claim: claim, leases: s.Client.CoordinationV1().Leases(s.Namespace), token: rand.Text(), done: make(chan struct{})}
	free, err := l.awaitFree(ctx, s.name())
	if err == nil {
		err = l.take(ctx, cmp.Or(free, &coordinationv1.Lease{ObjectMeta: s.meta()}), free == nil)
	}
	if err != nil {
		return nil, fmt.Errorf("locking %s: %w", s.Product, err)
	}
	// A cancelled operation still has records to write.
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	go l.keep(ctx)
	return l, nil
}

// awaitFree returns the Lease once it may be taken, or nil if there is none.
func (l *Lock) awaitFree(ctx context.Context, name string) (*coordinationv1.Lease, error) {
	var first *coordinationv1.Lease
	var expiry <-chan time.Time
	for {
		lease, err := l.leases.Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return nil, nil
		case err != nil:
			return nil, err
		case holder(lease) == "":
			return lease, nil
		case first == nil:
			first, expiry = lease, time.After(duration(lease))
			if l.claim.Waiting != nil {
				l.claim.Waiting(holder(lease), duration(lease))
			}
		case lease.ResourceVersion != first.ResourceVersion:
			return nil, busy(holder(lease))
		}
		select {
		case <-expiry:
			return lease, nil // a later renewal makes the write conflict
		case <-time.After(l.claim.Duration / 30):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func busy(holder string) error {
	return fmt.Errorf("%w: %s holds the Lease\nRun the command again when that one has finished.", ErrBusy, holder)
}

func (l *Lock) take(ctx context.Context, lease *coordinationv1.Lease, create bool) (err error) {
	now := metav1.NewMicroTime(l.claim.Now())
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, tokenAnnotation, l.token)
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &l.claim.Holder, AcquireTime: &now, RenewTime: &now,
		LeaseDurationSeconds: new(int32(math.Ceil(l.claim.Duration.Seconds()))),
	}
	if create {
		l.lease, err = l.leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		l.lease, err = l.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return busy("someone else")
	}
	return err
}

func (l *Lock) keep(ctx context.Context) {
	defer close(l.done)
	patience := l.claim.Duration * 2 / 3
	for deadline := time.Now().Add(patience); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(l.claim.Duration / 10):
		}
		began := time.Now()
		err := l.renew(ctx, deadline)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			deadline = began.Add(patience)
		case errors.Is(err, errTaken) || apierrors.IsNotFound(err) || time.Now().After(deadline):
			l.claim.Lost(fmt.Errorf("%w: %w", ErrLeaseLost, err))
			return
		}
	}
}

var errTaken = errors.New("it is held by another")

// renew reads first, because the last renewal may have landed with its reply lost.
func (l *Lock) renew(ctx context.Context, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	lease, err := l.own(ctx)
	if err != nil {
		return err
	}
	// Watchers must see a change even if the caller's clock stands still.
	now := l.claim.Now()
	if last := lease.Spec.RenewTime; last != nil && now.Sub(last.Time) < time.Microsecond {
		now = last.Add(time.Microsecond)
	}
	lease.Spec.RenewTime = new(metav1.NewMicroTime(now))
	_, err = l.leases.Update(ctx, lease, metav1.UpdateOptions{})
	return err
}

func (l *Lock) own(ctx context.Context) (*coordinationv1.Lease, error) {
	lease, err := l.leases.Get(ctx, l.lease.Name, metav1.GetOptions{})
	if err == nil && (lease.Annotations[tokenAnnotation] != l.token || holder(lease) != l.claim.Holder) {
		return nil, fmt.Errorf("%w, %q", errTaken, holder(lease))
	}
	return lease, err
}

// Release deletes the Lease if it is still ours. If that fails, it expires.
func (l *Lock) Release(ctx context.Context) {
	l.stop()
	<-l.done
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.claim.Duration/3)
	defer cancel()
	// A renewal that was cut short can still land, and make the first try conflict.
	for range 2 {
		lease, err := l.own(ctx)
		if err != nil {
			return
		}
		err = l.leases.Delete(ctx, lease.Name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
		if !apierrors.IsConflict(err) {
			return
		}
	}
}

// Holder returns who holds the Lease, going by its own times, or nothing.
func (s Store) Holder(ctx context.Context, now time.Time) (string, error) {
	lease, err := s.Client.CoordinationV1().Leases(s.Namespace).Get(ctx, s.name(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("reading the Lease of %s: %w", s.Product, err)
	case lease.Spec.RenewTime == nil || now.Sub(lease.Spec.RenewTime.Time) > duration(lease):
		return "", nil
	}
	return holder(lease), nil
}

func holder(lease *coordinationv1.Lease) string {
	return *cmp.Or(lease.Spec.HolderIdentity, new(""))
}

func duration(lease *coordinationv1.Lease) time.Duration {
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil {
		return time.Duration(*seconds) * time.Second
	}
	return DefaultLeaseDuration
}
