package httpx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// ErrStalled matches the error of a request that stopped moving.
var ErrStalled = errors.New("stalled")

// A watchdog cancels a request that waits too long for the other side. The
// time that our own side takes to produce or consume a body does not count.
type watchdog struct {
	caller       context.Context
	ctx          context.Context
	cancel       context.CancelCauseFunc
	header, idle time.Duration

	mu      sync.Mutex
	timer   *time.Timer
	replied bool
}

// watch returns a copy of r that the watchdog can cancel.
func watch(r *http.Request, header, idle time.Duration) (*http.Request, *watchdog) {
	d := &watchdog{caller: r.Context(), header: header, idle: idle}
	d.ctx, d.cancel = context.WithCancelCause(d.caller)
	watched := r.Clone(d.ctx)
	if r.Body != nil && r.Body != http.NoBody {
		watched.Body = &upload{r.Body, d}
		if r.GetBody != nil {
			watched.GetBody = func() (io.ReadCloser, error) {
				body, err := r.GetBody()
				return &upload{body, d}, err
			}
		}
	}
	d.allow(false, header, "no reply")
	return watched, d
}

// allow restarts the clock, or stops it if limit is 0. Once the reply has
// begun, what is left of an upload no longer has a say.
func (d *watchdog) allow(forReply bool, limit time.Duration, what string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.replied && !forReply {
		return
	}
	d.replied = forReply
	if d.timer != nil {
		d.timer.Stop()
	}
	if limit > 0 {
		d.timer = time.AfterFunc(limit, func() { d.cancel(fmt.Errorf("%w: %s for %s", ErrStalled, what, limit)) })
	}
}

func (d *watchdog) answered() { d.allow(true, 0, "") }

// explain returns the error to report for err.
func (d *watchdog) explain(err error) error {
	if d.caller.Err() != nil {
		return d.caller.Err()
	}
	if cause := context.Cause(d.ctx); errors.Is(cause, ErrStalled) {
		err = cause
	}
	return Classify(err)
}

type upload struct {
	io.ReadCloser
	dog *watchdog
}

func (u *upload) Read(p []byte) (int, error) {
	u.dog.allow(false, 0, "")
	n, err := u.ReadCloser.Read(p)
	if err == nil {
		u.dog.allow(false, u.dog.idle, "the server took no data")
	} else {
		u.dog.allow(false, u.dog.header, "no reply")
	}
	return n, err
}

type download struct {
	io.ReadCloser
	dog *watchdog
}

func (d *download) Read(p []byte) (int, error) {
	d.dog.allow(true, d.dog.idle, "the server sent no data")
	n, err := d.ReadCloser.Read(p)
	d.dog.answered()
	if err != nil && !errors.Is(err, io.EOF) {
		err = d.dog.explain(err)
	}
	return n, err
}

func (d *download) Close() error {
	defer d.dog.cancel(nil)
	return d.ReadCloser.Close()
}
