package httpx_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/retry"
)

const chunk = 64 << 10

// pipes connects a client to a server in memory, so that both can run on synctest's clock.
type pipes struct {
	conns chan net.Conn
	close func()
}

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }

func (p pipes) Close() error {
	p.close()
	return nil
}

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// exchange posts body under the default time-outs, and pauses before each chunk of the reply.
func exchange(ctx context.Context, handler http.HandlerFunc, body io.Reader, pause time.Duration) error {
	conns := make(chan net.Conn)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(pipes{conns, sync.OnceFunc(func() { close(conns) })}) }()
	defer func() {
		time.Sleep(24 * time.Hour) // a sleeping handler must end inside the bubble
		server.Close()
	}()
	base := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		conns <- far
		return near, nil
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/", body)
	if err != nil {
		return err
	}
	response, err := httpx.New(httpx.Options{Base: base}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return drain(response.Body, pause)
}

func drain(r io.Reader, pause time.Duration) error {
	for {
		time.Sleep(pause)
		if _, err := io.CopyN(io.Discard, r, chunk); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

type slowReader struct{ io.Reader }

func (s slowReader) Read(p []byte) (int, error) {
	time.Sleep(5 * time.Minute)
	return s.Reader.Read(p)
}

func TestOnlyAStallTimesOut(t *testing.T) {
	payload := func() io.Reader { return strings.NewReader(strings.Repeat("x", 10*chunk)) }
	taking := func(pause time.Duration) http.HandlerFunc {
		return func(_ http.ResponseWriter, r *http.Request) { _ = drain(r.Body, pause) }
	}
	giving := func(pause time.Duration) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			for range 10 {
				_, _ = w.Write(make([]byte, chunk))
				time.Sleep(pause)
			}
		}
	}
	thinking := func(d time.Duration) http.HandlerFunc {
		return func(_ http.ResponseWriter, r *http.Request) {
			_ = drain(r.Body, 0)
			time.Sleep(d)
		}
	}
	const slow, stuck = httpx.IdleTimeout - time.Second, httpx.IdleTimeout + time.Second
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		body    io.Reader
		pause   time.Duration
		stall   string
	}{
		"slow upload":      {taking(slow), payload(), 0, ""},
		"slow download":    {giving(slow), nil, 0, ""},
		"slow reply":       {thinking(httpx.HeaderTimeout - time.Second), payload(), 0, ""},
		"slow producer":    {taking(0), slowReader{payload()}, 0, ""},
		"slow consumer":    {giving(0), nil, time.Hour, ""},
		"stalled upload":   {taking(stuck), payload(), 0, "took no data for 1m"},
		"stalled download": {giving(stuck), nil, 0, "sent no data for 1m"},
		"no reply":         {thinking(time.Hour), nil, 0, "no reply for 2m"},
		"no reply to body": {thinking(time.Hour), payload(), 0, "no reply for 2m"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				err := exchange(t.Context(), c.handler, c.body, c.pause)
				if c.stall == "" && err != nil {
					t.Errorf("got %v", err)
				}
				if c.stall != "" && (!errors.Is(err, httpx.ErrStalled) || !retry.IsTransient(err) || !strings.Contains(err.Error(), c.stall)) {
					t.Errorf("got %v, want a transient stall: %s", err, c.stall)
				}
			})
		})
	}
}

func TestCancellingIsNotTransient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		err := exchange(ctx, func(http.ResponseWriter, *http.Request) {
			cancel()
			time.Sleep(time.Second)
		}, nil, 0)
		if !errors.Is(err, context.Canceled) || retry.IsTransient(err) {
			t.Errorf("got %v", err)
		}
	})
}
