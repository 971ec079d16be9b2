package httpx_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/retry"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func get(t *testing.T, address string) (string, error) {
	body, err := httpx.Get(t.Context(), httpx.New(httpx.Options{UserAgent: "slipway/1.2"}), address, 1<<10)
	return string(body), err
}

// asks returns the wait that err asks for.
func asks(t *testing.T, err error) (wait time.Duration) {
	policy := retry.Policy{Tries: 2, Patience: time.Hour, Sleep: func(_ context.Context, d time.Duration) error {
		wait = d
		return nil
	}}
	_ = policy.Do(t.Context(), func() error { return err })
	return wait
}

func TestGet(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/agent", http.StatusFound)
		case "/agent":
			fmt.Fprint(w, r.UserAgent())
		case "/large":
			fmt.Fprint(w, strings.Repeat("x", 1<<10+1))
		case "/streamed":
			fmt.Fprint(w, strings.Repeat("x", 1<<16))
		default:
			http.NotFound(w, r)
		}
	})
	if body, err := get(t, address+"/moved"); body != "slipway/1.2" || err != nil {
		t.Errorf("got %q, %v", body, err)
	}
	for url, want := range map[string]error{
		address + "/missing": httpx.ErrNotFound, address + "/large": fault.ErrInvalid, address + "/streamed": fault.ErrInvalid,
		"feed.json": fault.ErrInvalid, "file:///feed.json": fault.ErrInvalid, "https://a b": fault.ErrInvalid,
	} {
		if _, err := get(t, url); !errors.Is(err, want) || retry.IsTransient(err) {
			t.Errorf("%s: %v, want a lasting %v", url, err, want)
		}
	}
}

func TestStatuses(t *testing.T) {
	const noon = "Mon, 01 Jan 2001 12:00:00 GMT"
	for _, c := range []struct {
		status     int
		retryAfter string
		transient  bool
		wait       time.Duration
	}{
		{400, "", false, 0}, {403, "5", false, 0}, {501, "", false, 0},
		{408, "", true, 0}, {500, "", true, 0}, {522, "soon", true, 0}, {503, "-1", true, 0},
		{429, "7", true, 7 * time.Second},
		{503, "Mon, 01 Jan 2001 12:02:00 GMT", true, 2 * time.Minute},
	} {
		_, err := get(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", noon)
			w.Header().Set("Retry-After", c.retryAfter)
			w.WriteHeader(c.status)
		}))
		if err == nil || retry.IsTransient(err) != c.transient || asks(t, err) != c.wait {
			t.Errorf("%+v: got %v, transient %t, wait %s", c, err, retry.IsTransient(err), asks(t, err))
		}
	}
}

func TestBrokenConnectionsAreTransient(t *testing.T) {
	hangUp := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	cutOff := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, "half")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
	for _, handler := range []http.HandlerFunc{hangUp, cutOff} {
		for _, http2 := range []bool{false, true} {
			server := httptest.NewUnstartedServer(handler)
			server.EnableHTTP2 = http2
			server.StartTLS()
			_, err := httpx.Get(t.Context(), httpx.New(httpx.Options{Base: server.Client().Transport}), server.URL, 1<<10)
			if !retry.IsTransient(err) {
				t.Errorf("HTTP/2 %t: %v is not transient", http2, err)
			}
			server.Close()
		}
	}
}

func TestUnknownCertificateIsNotTransient(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	if _, err := get(t, server.URL); err == nil || retry.IsTransient(err) || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("got %v, transient %t", err, retry.IsTransient(err))
	}
}

func TestClassify(t *testing.T) {
	for err, want := range map[error]bool{
		&net.OpError{Op: "dial", Err: errors.New("connection refused")}:                       true,
		&net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}:                        false,
		&net.OpError{Op: "dial", Err: &net.DNSError{IsTemporary: true}}:                       true,
		&net.OpError{Op: "dial", Err: context.Canceled}:                                       false,
		&net.OpError{Op: "readfrom", Err: &net.OpError{Op: "write", Err: errors.New("pipe")}}: true,
		&net.OpError{Op: "readfrom", Err: &fs.PathError{Op: "read", Err: fs.ErrPermission}}:   false,
		&net.OpError{Op: "remote error", Err: errors.New("tls: certificate required")}:        false,
		fmt.Errorf("wrapped: %w", &url.Error{Op: "Get", URL: "https://h/?q", Err: io.EOF}):    true,
		errors.New(`http2: server sent GOAWAY and closed the connection; ErrCode=NO_ERROR`):   true,
	} {
		if got := httpx.Classify(err); retry.IsTransient(got) != want || !errors.Is(got, err) {
			t.Errorf("Classify(%v): transient is %t", err, !want)
		}
	}
}

func TestErrorsShowNoSecret(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/redirect":
			http.Redirect(w, r, "/signed?signature=hunter2", http.StatusFound)
		case "/signed":
			panic(http.ErrAbortHandler)
		default:
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	withUser := strings.Replace(address, "://", "://hunter2:hunter2@", 1)
	for _, url := range []string{address + "/redirect", withUser + "/signed", withUser + "/status?key=hunter2", withUser + "/%zz?key=hunter2"} {
		if _, err := get(t, url); err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "127.0.0.1") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestPlainAllowed(t *testing.T) {
	listed := []string{"registry.lan", "other.lan:5000", "[fd00::1]"}
	for host, want := range map[string]bool{
		"localhost": true, "LOCALHOST:80": true, "127.0.0.2:5000": true, "[::1]:5000": true,
		"registry.lan": true, "Registry.lan:5000": true, "other.lan:5000": true, "[fd00::1]:80": true,
		"other.lan": false, "other.lan:5001": false, "sub.registry.lan": false, "": false,
		"10.0.0.1": false, "printer.local": false, "localhost.example.org": false, "127.0.0.1.example.org": false,
	} {
		if httpx.PlainAllowed(host, listed) != want {
			t.Errorf("PlainAllowed(%q) = %t", host, !want)
		}
	}
}

// The server is the proxy for every host, so no name is ever resolved.
func TestPlainHTTPIsCheckedOnEveryHop(t *testing.T) {
	proxy, err := url.Parse(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Host == "first.example" {
			http.Redirect(w, r, "http://second.example/", http.StatusFound)
		} else {
			fmt.Fprint(w, r.Host)
		}
	}))
	if err != nil {
		t.Fatal(err)
	}
	follow := func(allowed ...string) ([]byte, error) {
		return httpx.Get(t.Context(), httpx.New(httpx.Options{Proxy: http.ProxyURL(proxy), PlainHTTP: allowed}), "http://first.example/", 1<<10)
	}
	if _, err := follow("first.example"); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), "list second.example under plainHTTP") {
		t.Errorf("got %v", err)
	}
	if body, err := follow("first.example", "second.example"); string(body) != "second.example" {
		t.Errorf("got %q, %v", body, err)
	}
}

func FuzzExcerpt(f *testing.F) {
	f.Add("see https://user:pw@host/path?sig=1\r\n::error::\x1b[2J")
	f.Add(strings.Repeat("é", 400))
	f.Fuzz(func(t *testing.T, text string) {
		if got := httpx.Excerpt(text); strings.ContainsAny(got, "\r\n\x1b\x00") || len([]rune(got)) > 303 {
			t.Errorf("Excerpt(%q) = %q", text, got)
		}
	})
}
