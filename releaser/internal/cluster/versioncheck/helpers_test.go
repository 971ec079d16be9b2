package versioncheck_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/version"
)

// A site is a web server that records every request whole, and tries to set a cookie.
type site struct {
	*httptest.Server

	mu       sync.Mutex
	files    map[string]string
	requests []string
}

// startSite serves files by path. The content "503" stands for that status.
func startSite(t testing.TB, files map[string]string) *site {
	s := &site{files: files}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		dump, _ := httputil.DumpRequest(r, true)
		s.mu.Lock()
		s.requests = append(s.requests, string(dump))
		body, found := s.files[r.URL.Path]
		s.mu.Unlock()
		http.SetCookie(w, &http.Cookie{Name: "visitor", Value: "1"})
		w.Header().Set("Content-Type", "application/json") // client-go needs it, and no other reader looks
		switch {
		case !found:
			http.NotFound(w, r)
		case body == "503":
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			fmt.Fprint(w, body)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *site) put(path, body string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[path] = body
}

// take returns the requests since it was last called, sorted.
func (s *site) take() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	slices.Sort(requests)
	return requests
}

func newKey(t testing.TB) crypto.Signer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return key
}

func release(tag string) feed.Release {
	return feed.Release{ID: feed.ID{Tag: tag, Version: version.MustParse(tag[1:])}}
}

// signedFeed is valid for a year from the time given, which is also its sequence.
func signedFeed(t testing.TB, key crypto.Signer, at time.Time, project string, releases ...feed.Release) string {
	f := feed.New(project, "stable")
	for _, r := range releases {
		f.Add("stable", r)
	}
	data, err := f.Sign(at, 365*24*time.Hour, key)
	must(t, err)
	return string(data)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// says fails the test unless text holds each phrase. Runs of spaces count as one.
func says(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}
