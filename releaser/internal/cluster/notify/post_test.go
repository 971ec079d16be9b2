package notify

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/webhook"
)

func TestAFailureQuotesNeitherURLNorReply(t *testing.T) {
	const token = "T0KEN"
	answer := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/moved" {
				t.Error("a redirect was followed")
			}
			w.Header().Set("Location", "/moved")
			w.Header().Set("Retry-After", "30")
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
	garble := func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprintln(conn, r.URL, "\r\n\r")
		conn.Close()
	}
	for name, test := range map[string]struct {
		handler           http.HandlerFunc
		tls, closed, late bool
		want              string
		wait              time.Duration
	}{
		"accepted":  {handler: answer(200, "ok")},
		"not found": {handler: answer(404, token), want: "it answers 404 Not Found"},
		"not ok":    {handler: answer(200, `{"ok":false,"error":"`+token+`"}`), want: "refuses the message"},
		"redirect":  {handler: answer(307, ""), want: "no redirect is followed"},
		"throttled": {handler: answer(429, token), want: "is repeated", wait: 30 * time.Second},
		"no HTTP":   {handler: garble, want: "the connection fails"},
		"untrusted": {handler: answer(200, ""), tls: true, want: "certificate is not trusted"},
		"down":      {closed: true, want: "refuses the connection"},
		"too slow":  {handler: answer(200, ""), late: true, want: "does not answer within"},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(test.handler)
			server.Config.ErrorLog = log.New(io.Discard, "", 0)
			if test.tls {
				server.StartTLS()
			} else {
				server.Start()
			}
			defer server.Close()
			u, err := webhook.ParseURL(server.URL+"/"+token+"?key="+token+"\r\n", nil)
			if err != nil {
				t.Fatal(err)
			}
			ctx, patience := t.Context(), time.Hour
			if test.late {
				patience = 0
			}
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			if test.closed {
				server.Close()
			}
			got := Options{Transport: httpx.New(httpx.Options{})}.post(ctx, u, "hello")
			if got == nil {
				got = &failure{}
			}
			leaks := strings.Contains(got.text, token) || strings.Contains(got.text, u.Hostname())
			if leaks || !strings.Contains(got.text, test.want) || (got.text == "") != (test.want == "") || got.retryAfter != test.wait {
				t.Errorf("got %+v, want %q", got, test.want)
			}
		})
	}
}
