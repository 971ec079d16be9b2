package source_test

import (
	"crypto"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/airgap/airgaptest"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
)

func chartAt(locations ...string) feed.Package {
	return feed.Package{Chart: "core", Version: "1.0.0", Digest: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte("chart"))), Locations: locations}
}

func TestALoginGoesToTheFeedsHostAndNoOther(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if text := fmt.Sprint(r.Header); strings.Contains(text, "Authorization") || strings.Contains(text, "ann") {
			t.Errorf("another host got %s", text)
		}
		fmt.Fprint(w, "chart")
	}))
	defer other.Close()
	key := newKey()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch user, password, _ := r.BasicAuth(); {
		case user != "ann" || password != "hunter2/@":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/feed.json":
			_, _ = w.Write(must(feed.New("tern", "stable").Sign(now(), time.Hour, key)))
		case r.URL.Path == "/moved.tgz":
			http.Redirect(w, r, "http://"+r.Host+"/core.tgz", http.StatusFound)
		case r.URL.Path == "/away.tgz":
			http.Redirect(w, r, other.URL+"/core.tgz", http.StatusFound)
		case r.URL.Path == "/core.tgz":
			fmt.Fprint(w, "chart")
		}
	}))
	defer site.Close()
	login, trust := url.UserPassword("ann", "hunter2/@"), feed.Trust{Keys: []crypto.PublicKey{key.Public()}, Now: now()}
	for address, client := range map[string]*source.Client{site.URL: {Login: login}, source.WithLogin(site.URL, login): {}} {
		must(client.Feed(t.Context(), address, trust))
		for _, location := range []string{"core.tgz", site.URL + "/core.tgz", "moved.tgz", "away.tgz", other.URL + "/core.tgz"} {
			_, err := client.Chart(t.Context(), address, chartAt(location))
			fails(t, err, fault.ExitOK)
		}
	}
	for _, address := range []string{source.WithLogin(site.URL, url.UserPassword("ann", "hunter3")), "https://ann:hun/ter3@acme.test/", "oci://ann:hunter3@acme.test/Tern"} {
		_, err := new(source.Client).Feed(t.Context(), address, trust)
		if fails(t, err, fault.ExitInvalid); strings.Contains(err.Error(), "ter3") {
			t.Errorf("the password is in: %v", err)
		}
	}
}

func TestAFeedInARegistryHasItsChartsBesideIt(t *testing.T) {
	outer := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was asked", r.URL) }))
	defer outer.Close()
	inner, key := airgaptest.Start(t, "tern", true), newKey()
	client := &source.Client{Login: url.UserPassword("ann", inner.Password)}
	trust := feed.Trust{Keys: []crypto.PublicKey{key.Public()}, Now: now()}
	_, err := client.Fetch(t.Context(), inner.String(), trust)
	fails(t, err, fault.ExitInvalid, "bundle push")

	inner.List["v1"] = []airgap.Image{}
	inner.PushFeed(must(feed.New("tern", "stable").Sign(now(), time.Hour, key)))
	for _, fetched := range []source.Fetched{
		must(client.Fetch(t.Context(), inner.String()+"/", trust)),
		must(new(source.Client).Fetch(t.Context(), source.WithLogin(inner.String(), client.Login), trust)),
		must(source.Reader{Cache: &source.Cache{Now: now}, Client: client}.Fetch(t.Context(), inner.String(), trust)),
	} {
		if r := fetched.Registry; r.Location != inner.Location || r.Lacks("v1") || !r.Lacks("v2") {
			t.Errorf("got %+v", r)
		}
	}
	_, err = new(source.Client).Fetch(t.Context(), inner.String(), trust)
	fails(t, err, fault.ExitInvalid, "log in")

	if _, err = client.Chart(t.Context(), inner.String(), chartAt(outer.URL+"/core.tgz")); !errors.Is(err, source.ErrMissing) {
		t.Errorf("a chart that no bundle has brought: %v", err)
	}
	inner.PushChart("core", []byte("chart"))
	must(client.Chart(t.Context(), inner.String(), chartAt(outer.URL+"/core.tgz")))

	trust.Now = now().Add(2 * time.Hour)
	_, err = client.Fetch(t.Context(), inner.String(), trust)
	if fails(t, err, fault.ExitRefused, "--accept-expired"); source.IsUnavailable(err) {
		t.Error("a refused feed counts as unavailable")
	}
}
