// Package health judges whether Kubernetes objects have become what their
// specs ask for.
//
// It looks at the cluster, decides with pure functions, and looks again when a
// watched workload changes, or else after a second. The
// rules are those of kstatus, which Helm 4 and Flux use, except where kstatus
// accepts too much: a Job must complete, a Pod must not have failed, and an
// APIService must be available. Only the pods of a workload's current revision
// are held against it. Waiting ends early when more waiting would not help: a
// failed Job, a crash loop, a malformed image name. A failing image pull is
// waited for, since the registry may come back.
//
// Kubernetes' other kinds count as healthy, and are not read. That includes a
// claim, which may stay unbound until its pod is scheduled. A custom resource
// is healthy unless its status says otherwise. The package writes nothing.
package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
)

// An Object names something in the cluster.
type Object struct {
	schema.GroupKind
	Namespace, Name string
}

func (o Object) String() string {
	return strings.ToLower(o.Kind) + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
}

// A Failure says that an object is not healthy, as opposed to unreadable.
type Failure struct {
	Object Object
	Reason string
	// Log holds the telling lines of the container at fault, if there is one.
	Log []string
}

func (f *Failure) Error() string {
	return strings.Join(append([]string{f.Object.String() + ": " + f.Reason}, f.Log...), "\n    ")
}

// A Checker waits for objects.
type Checker struct {
	Client kubernetes.Interface
	// Dynamic and Mapper read CRDs, APIServices and custom resources. Workloads need neither.
	Dynamic dynamic.Interface
	Mapper  meta.RESTMapper
	// Interval is the longest pause between two looks. The default is a second.
	Interval time.Duration
	// Notify, if set, hears what is being waited for, each time that changes.
	Notify func(string)
}

// Ready waits until the workloads among objects are rolled out and stay so for
// [SteadyLooks], Jobs are complete and the other objects ready. It returns a [*Failure]
// if one cannot get there, or has not when ctx reaches its deadline.
func (c Checker) Ready(ctx context.Context, objects []Object) error {
	return c.wait(ctx, objects, c.look, history{})
}

// RolledOut is [Checker.Ready] without the wait for pods to stay ready.
func (c Checker) RolledOut(ctx context.Context, objects []Object) error {
	return c.wait(ctx, objects, c.look, history{firstSight: true})
}

// Finished is [Checker.Ready] for what runs once, as Helm's hooks and tests
// do: Pods and Jobs must end in success, and other kinds are not waited for.
func (c Checker) Finished(ctx context.Context, objects []Object) error {
	return c.wait(ctx, objects, c.lookForEnd, history{})
}

type lookFunc func(context.Context, Object) (state, error)

func (c Checker) wait(ctx context.Context, objects []Object, look lookFunc, past history) error {
	watching, stop := context.WithCancel(ctx)
	defer stop()
	changes := sync.OnceValue(func() <-chan struct{} { return c.watch(watching, objects) })
	var last verdict
	for looks := 0; ; looks++ {
		began := time.Now()
		// A failed read says nothing about health; the next look may succeed.
		states, readErr := lookAtAll(ctx, objects, look)
		if readErr == nil {
			now := past.judge(states)
			switch {
			case now.done:
				return nil
			case now.fatal:
				return c.failure(ctx, now)
			case now.reason != last.reason && c.Notify != nil:
				c.Notify(now.object.String() + ": " + now.reason)
			}
			last = now
		} else if ctx.Err() != nil && last.reason != "" {
			readErr = nil // cut short by the deadline
		}
		var changed <-chan struct{}
		if !past.counting() {
			changed = changes()
		}
		// A large DaemonSet changes all the time, and each look lists its pods.
		if !pause(ctx, past.pause(looks, cmp.Or(c.Interval, time.Second)), changed, 3*time.Since(began)) {
			return c.giveUp(ctx, last, readErr)
		}
	}
}

// pause lasts for longest, or until a change that is heard of after shortest. It reports whether ctx goes on.
func pause(ctx context.Context, longest time.Duration, changed <-chan struct{}, shortest time.Duration) bool {
	over, listen := time.After(longest), time.After(shortest)
	var heard <-chan struct{}
	for {
		select {
		case <-listen:
			heard = changed
		case <-heard:
			return true
		case <-over:
			return true
		case <-ctx.Done():
			return false
		}
	}
}

func lookAtAll(ctx context.Context, objects []Object, look lookFunc) ([]state, error) {
	var states []state
	for _, object := range objects {
		s, err := look(ctx, object)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", object, err)
		}
		s.object = object
		states = append(states, s)
	}
	return states, nil
}

func (c Checker) giveUp(ctx context.Context, last verdict, readErr error) error {
	switch {
	case !errors.Is(ctx.Err(), context.DeadlineExceeded):
		return ctx.Err()
	case readErr != nil:
		return readErr
	}
	last.reason = "timed out: " + last.reason
	return c.failure(ctx, last)
}

// failure reads the log now, because a failed hook may be deleted straight afterwards.
func (c Checker) failure(ctx context.Context, v verdict) error {
	f := &Failure{Object: v.object, Reason: v.reason}
	if v.culprit.container != "" {
		f.Log = keyLines(c.readLog(ctx, v.object.Namespace, v.culprit))
	}
	return f
}
