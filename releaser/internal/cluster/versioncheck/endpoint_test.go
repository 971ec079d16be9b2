package versioncheck_test

import (
	"crypto"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
)

func endpoint(url string, keys ...crypto.PublicKey) versioncheck.Endpoint {
	return versioncheck.Endpoint{URL: url, Transport: httpx.New(httpx.Options{}), Trust: feed.Trust{Keys: keys, Now: time.Now()}}
}

func TestEndpointFormats(t *testing.T) {
	key := newKey(t)
	trusted, other := []crypto.PublicKey{key.Public()}, []crypto.PublicKey{newKey(t).Public()}
	pulled := release("v1.35.1")
	pulled.Withdrawn = &feed.Withdrawal{Reason: "broken"}
	signed := signedFeed(t, key, time.Now(), "kubernetes", release("v1.35.0"), pulled, release("v1.36.0-rc.1"))
	for name, c := range map[string]struct {
		body, channel string
		keys          []crypto.PublicKey
		want          string
		exit          int
	}{
		"plain":            {body: "v1.34.1", want: "v1.34.1"},
		"from Windows":     {body: "\ufeff1.34.1 \r\n", want: "1.34.1"},
		"a distribution's": {body: "v1.34.1+k3s1\n", want: "v1.34.1+k3s1"},
		"map":              {body: `{"edge": "edge-26.1.2", "stable": "stable-1.34.1", "updated": 7}`, want: "stable-1.34.1"},
		"map of one":       {body: `{"approved": "v1.33.2"}`, want: "v1.33.2"},
		"chosen channel":   {body: `{"rapid": "v1.35.0", "stable": "v1.34.1"}`, channel: "rapid", want: "v1.35.0"},
		"feed":             {body: signed, keys: trusted, want: "v1.35.0"},

		"no such channel":  {body: `{"a": "v1.35.0", "b": "v1.34.1"}`, want: "has one: a, b.", exit: 2},
		"channel of plain": {body: "v1.34.1", channel: "edge", want: "has no channels", exit: 2},
		"feed without key": {body: signed, want: "no key to verify it with", exit: 2},
		"wrong key":        {body: signed, keys: other, want: "not signed by a trusted key", exit: 3},
		"expired":          {body: signedFeed(t, key, time.Now().AddDate(-2, 0, 0), "kubernetes", release("v1.35.0")), keys: trusted, want: "has expired", exit: 3},
		"key, but no feed": {body: "v1.34.1", keys: trusted, want: "is not a signed feed", exit: 3},
		"web page":         {body: "\n<!DOCTYPE html><p>v1.34.1", want: "answers with a web page", exit: 1},
		"down":             {body: "503", want: "503 Service Unavailable", exit: 1},
		"empty":            {want: "names no version", exit: 1},
		"two versions":     {body: "v1.34.1\nv1.33.0", want: "names no version", exit: 1},
		"a number":         {body: "1.0", want: "names no version", exit: 1},
		"an error in JSON": {body: `{"message": "log in to proxy 1.2.3"}`, want: "names no version", exit: 1},
		"binary":           {body: "\x1f\x8b\x00", want: "not text", exit: 1},
	} {
		var latest feed.ID
		answer, err := endpoint(startSite(t, map[string]string{"/v": c.body}).URL+"/v", c.keys...).Ask(t.Context())
		if err == nil {
			latest, err = answer.Latest(c.channel)
		}
		if fault.ExitStatus(err) != c.exit || err == nil && latest.Tag != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %q and %v, want %q and exit status %d", name, latest.Tag, err, c.want, c.exit)
		}
	}
}

// checkVersion checks a cluster that has a version and no nodes.
func checkVersion(t *testing.T, running, url string) *versioncheck.Report {
	t.Helper()
	api := startSite(t, map[string]string{"/version": fmt.Sprintf(`{"gitVersion": %q}`, running), "/api/v1/nodes": `{"kind": "NodeList", "apiVersion": "v1"}`})
	cluster, err := versioncheck.Connect(&rest.Config{Host: api.URL, BearerToken: "token of " + running})
	must(t, err)
	report, err := cluster.Check(t.Context(), versioncheck.Options{Endpoint: endpoint(url)}, time.Now())
	must(t, err)
	return report
}

func TestRequestsAreTheSameFromEveryCluster(t *testing.T) {
	s := startSite(t, map[string]string{"/release/stable.txt": "v1.35.1", "/release/stable-1.33.txt": "v1.33.7"})
	want := documentedRequests(t, s)
	for running, patch := range map[string]string{"v1.33.5-gke.2392000": "v1.33.7", "v1.35.0": "v1.35.1", "v1.19.7+rke2r1": "", "v1.36.2+k3s1": ""} {
		if r := checkVersion(t, running, s.URL+"/release/stable.txt"); r.LatestPatch != patch || r.Warnings != nil {
			t.Errorf("%s: the newest patch is %q, want %q; warnings: %q", running, r.LatestPatch, patch, r.Warnings)
		}
		if got := s.take(); !slices.Equal(got, want) {
			t.Errorf("%s asks\n%q\nwant\n%q", running, got, want)
		}
	}
}

// documentedRequests returns what the manual promises, for an endpoint whose latest minor version is 1.35.
func documentedRequests(t *testing.T, s *site) (requests []string) {
	page, err := os.ReadFile("../../../../docs/version-check.md")
	must(t, err)
	_, block, _ := strings.Cut(string(page), "```http\n")
	block, _, _ = strings.Cut(block, "```")
	block = strings.NewReplacer("dl.k8s.io", s.Listener.Addr().String(), "\n", "\r\n").Replace(block + "\n")
	for minor := 28; minor < 35; minor++ {
		requests = append(requests, strings.Replace(block, "stable.txt", fmt.Sprintf("stable-1.%d.txt", minor), 1))
	}
	return append(requests, block)
}

func TestDoubtfulAnswersGiveWarnings(t *testing.T) {
	s := startSite(t, map[string]string{
		"/stable.txt": "v1.35.1", "/stable-1.34.txt": "503", "/tern.txt": "v2.3.1", "/version.json": `{"stable": "v1.35.1", "old": "v1.34.6"}`,
	})
	says(t, fmt.Sprint(checkVersion(t, "v1.34.0", s.URL+"/stable.txt").Warnings), "newest patch is known", "503")
	says(t, fmt.Sprint(checkVersion(t, "v1.34.0", s.URL+"/tern.txt").Warnings), "v2.3.1 does not look like a version of Kubernetes")
	says(t, checkVersion(t, "v1.34.0", s.URL+"/version.json").Summary(), "Kubernetes v1.35.1 is available", "the patch v1.34.6")
	says(t, string(checkVersion(t, "custom", s.URL+"/version.json").Status), "Unknown")
}

func TestPluginLinksNoHeavyPackage(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "../../../cmd/kubectl-check_version").Output()
	must(t, err)
	says(t, string(out), "/cluster/versioncheck/plugin")
	for _, name := range strings.Fields(string(out)) {
		for _, heavy := range []string{"/releaser/internal/cli", "/releaser/internal/publish", "helm.sh/", "sigs.k8s.io/controller-runtime"} {
			if strings.Contains(name, heavy) {
				t.Errorf("the plugin links %s", name)
			}
		}
	}
}
