//go:build e2e

package versioncheck_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
)

func (w *world) testNodes(t *testing.T) {
	w.site.put("/release/stable.txt", w.running)
	out, _ := w.check(t, 0)
	says(t, out, "Endpoint: "+w.url, "Latest version: "+w.running, "Control plane: "+w.Config.Host+" Version: "+w.running+" Status: Up To Date",
		"NAME IP VERSION STATUS ahead 10.0.0.1 "+w.version(1, "2+k3s1")+" Up To Date",
		"behind 10.0.0.3 "+w.version(-1, "5-gke.2392000")+" Needs Update",
		"current 10.0.0.4 "+w.running+" Up To Date", "virtual 10.0.0.5 <none> Unknown",
		"on ancient: 4 minor versions behind", "on ahead: newer than the control plane")
	t.Log("\n" + out)

	out, warnings := w.check(t, 0, "--as=nobody", "--exit-code")
	says(t, warnings, "nodes are left out", "may not list Secrets")
	if says(t, out, "Status: Up To Date"); strings.Contains(out, "NAME") {
		t.Errorf("an account with no rights sees nodes:\n%s", out)
	}

	w.site.put("/release/stable.txt", w.version(1, "2"))
	w.site.put(fmt.Sprintf("/release/stable-1.%d.txt", w.minor), w.version(0, "99"))
	out, _ = w.check(t, 4, "-o", "wide", "--exit-code", "--context", "testbed")
	says(t, out, "Status: Needs Update", "Newest patch: "+w.version(0, "99")+" (not installed)", "Up To Date Debian containerd://2.1.4 newer than")

	var fromJSON, fromYAML versioncheck.Report
	out, _ = w.check(t, 0, "-o", "json")
	must(t, json.Unmarshal([]byte(out), &fromJSON))
	out, _ = w.check(t, 0, "-o", "yaml")
	must(t, yaml.UnmarshalStrict([]byte(out), &fromYAML))
	if len(fromJSON.Nodes) != 5 || fromJSON.Status != "Needs Update" || !reflect.DeepEqual(fromJSON, fromYAML) {
		t.Errorf("JSON gives %+v, and YAML %+v", fromJSON, fromYAML)
	}

	_, log := w.check(t, 0, "-v=6")
	says(t, log, "/api/v1/nodes?limit=500")

	var pages atomic.Int32
	paged, _ := w.check(t, 0, "-o", "yaml", "--chunk-size=2", "--server", w.countPages(t, "2", &pages))
	if _, nodes, _ := strings.Cut(out, "\nnodes:"); pages.Load() != 3 || !strings.HasSuffix(paged, nodes) {
		t.Errorf("five nodes came in %d pages of two:\n%s", pages.Load(), paged)
	}
}

func (w *world) testFiveThousandNodes(t *testing.T) {
	w.kubectl(t, "delete", "nodes", "--all")
	w.addNodes(t, w.manyNodes(5000)...)
	w.site.put("/release/stable.txt", w.running)
	var pages atomic.Int32
	out, _ := w.check(t, 0, "--server", w.countPages(t, "500", &pages))
	_, table, _ := strings.Cut(out, "\nNAME")
	table, _, _ = strings.Cut(table, "\n\n")
	if rows, behind := strings.Count(table, "\nnode-"), strings.Count(table, "Needs Update"); rows != 5000 || behind != 3333 || pages.Load() != 10 {
		t.Errorf("%d nodes, %d of them behind, came in %d pages; want 5000, 3333 and 10", rows, behind, pages.Load())
	}
}

// countPages returns the address of a proxy to the API server that counts the lists of nodes with that limit.
func (w *world) countPages(t *testing.T, limit string, pages *atomic.Int32) string {
	target, err := url.Parse(w.Config.Host)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(w.Config)
	must(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/v1/nodes" && r.FormValue("limit") == limit {
			pages.Add(1)
		}
		proxy.ServeHTTP(reply, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func (w *world) testPrivacy(t *testing.T) {
	w.site.put("/release/stable.txt", "v1.35.1")
	w.site.take()
	w.check(t, 0)
	if got, want := w.site.take(), documentedRequests(t, w.site); !slices.Equal(got, want) {
		t.Errorf("the plugin sends\n%q\nbut the manual shows\n%q", got, want)
	}
}

func (w *world) testErrors(t *testing.T) {
	for body, want := range map[string]string{"503": "the latest version is not known", "<html>Sign in</html>": "answers with a web page"} {
		w.site.put("/release/stable.txt", body)
		out, problem := w.check(t, 1, "--exit-code")
		if says(t, problem, want); out != "" {
			t.Errorf("an endpoint that answers %s gives a result:\n%s", body, out)
		}
	}
	for want, args := range map[string][]string{
		"Choose text, wide, json or yaml": {"-o", "xml"},
		`context "nope" does not exist`:   {"--context", "nope"},
		"Name the feed's public key":      {"--key", w.Kubeconfig},
		"`kubectl check-version --help`":  {"--bogus"},
		"lacks Slipway's CRDs":            {"enable"},
		"expected exactly 5 fields":       {"enable", "--schedule", "weekly"},
	} {
		_, problem := w.check(t, 2, args...)
		says(t, problem, want)
	}
	says(t, w.kubectl(t, "check-version", "disable"), "is off")
	says(t, w.kubectl(t, "check-version", "--help"), `(default "https://dl.k8s.io/release/stable.txt")`)
}

func (w *world) testProducts(t *testing.T) {
	key, now := newKey(t), time.Now()
	pulled, fix := release("v2.0.0"), release("v2.0.1")
	pulled.Withdrawn, fix.Security = &feed.Withdrawal{Reason: "it loses routes"}, true
	w.site.put("/release/stable.txt", w.running)
	w.site.put("/tern.json", signedFeed(t, key, now, "tern", pulled, fix, release("v2.1.0")))
	w.site.put("/auk.json", signedFeed(t, key, now, "auk", release("v1.0.0")))
	w.site.put("/forged.json", signedFeed(t, newKey(t), now, "forged", release("v1.0.0")))
	w.site.put("/replayed.json", signedFeed(t, key, now.Add(-time.Hour), "replayed", release("v1.0.0")))
	for name, tag := range map[string]string{"tern": "v2.0.0", "auk": "v1.0.0", "forged": "v1.0.0", "replayed": "v1.0.0"} {
		_, err := state.Store{Client: w.Client, Namespace: "default", Product: name}.Update(t.Context(), func(s *state.State) error {
			s.Feed = state.Feed{URL: w.site.URL + "/" + name + ".json", Keys: []string{pem(t, key)}, Sequence: now.Unix()}
			s.Current = state.Release{ID: release(tag).ID, Channel: "stable"}
			return nil
		})
		must(t, err)
	}
	w.apply(t, fmt.Sprintf(`{apiVersion: slipway.dev/v1alpha1, kind: Installation, metadata: {name: tern}, spec: {feed: {url: %q, publicKeys: [%q]}}}`, w.site.URL+"/tern.json", pem(t, key)))
	w.kubectl(t, "patch", "installation", "tern", "--subresource=status", "--type=merge",
		`--patch={"status": {"product": "tern", "namespace": "default", "channel": "stable", "tag": "v2.0.0", "version": "2.0.0", "available": "v2.0.1"}}`)

	const tern = "tern default v2.0.0 v2.1.0 Needs Update security fix; v2.0.0 is withdrawn: it loses routes"
	out, _ := w.check(t, 0)
	says(t, out, tern, "auk default v1.0.0 <none> Up To Date", "forged default v1.0.0 <none> Unknown", "not signed by a trusted key",
		"replayed default v1.0.0 <none> Unknown", "older than one seen before")
	if strings.Count(out, "\ntern ") != 1 {
		t.Errorf("a product with a state and an Installation is not listed once:\n%s", out)
	}

	w.kubectl(t, "create", "clusterrole", "viewer", "--verb=list", "--resource=installations")
	w.kubectl(t, "create", "clusterrolebinding", "viewer", "--clusterrole=viewer", "--user=viewer")
	eventually(t, func() (bool, string) {
		out, _ = w.check(t, 0, "--as=viewer")
		return strings.Contains(out, "PRODUCT"), out
	})
	says(t, out, tern)
	good := signedFeed(t, key, now, "tern", pulled, fix, release("v2.1.0"))
	w.site.put("/tern.json", "503")
	out, _ = w.check(t, 4, "--as=viewer", "--exit-code")
	says(t, out, "tern default v2.0.0 v2.0.1 Needs Update", "503")
	w.kubectl(t, "patch", "installation", "tern", "--subresource=status", "--type=merge", `--patch={"status": {"available": null}}`)
	_, problem := w.check(t, 1, "--as=viewer", "--exit-code")
	says(t, problem, "not everything could be judged")
	w.site.put("/tern.json", good)
}
