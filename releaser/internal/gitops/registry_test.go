package gitops

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/airgap/airgaptest"
)

// bring fills a closed network's registry with the feed and these versions.
func (u *upstream) bring(versions ...string) airgap.Location {
	inner := airgaptest.Start(u.t, "tern", false)
	for _, v := range versions {
		u.pushChart(v, inner.Chart("tern")+":"+v)
		inner.List["v"+v] = nil
	}
	inner.PushFeed(u.sign())
	return inner.Location
}

func TestAFeedInARegistryHasItsChartsAndImagesBesideIt(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0")
	at := u.bring("1.0.0", "1.1.0")
	files := map[string]string{"kustomization.yaml": "helmCharts:\n- {name: tern, repo: oci://" + at.Prefix + "/tern/charts, version: VERSION}\n" +
		"- {name: tern, repo: oci://" + at.Prefix + "/gull/charts, version: 1.0.0}\n" +
		"images: [{name: server, newName: '" + at.Image(u.expand("REGISTRY/server")) + "', digest: 'DIGEST(server-VERSION)'}]\n"}
	dir, r := u.folder(u.at(files, "1.0.0")), u.request(".")
	r.FeedURL, r.SkipCopyCheck = at.String(), true // the registry holds no images
	u.follow(dir, r)
	if d := cmp.Diff(u.at(files, "1.1.0"), contents(t, dir)); d != "" {
		t.Error(d)
	}
}

func TestFilesInAClosedNetworkGoNoFurtherThanTheBundles(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0", "1.2.0")
	inner := u.bring("1.0.0", "1.1.0")
	dir := u.folder(map[string]string{"a.yaml": strings.Replace(application("1.0.0"), "SITE", inner.Prefix+"/tern/charts", 1)})
	r := u.request("a.yaml")
	r.FeedURL, r.Now = inner.String(), r.Now.Add(48*time.Hour)
	if _, err := (WorkTree{Root: dir}).Follow(t.Context(), r); !errors.Is(err, feed.ErrExpired) {
		t.Fatalf("an expired feed: %v", err)
	}
	r.AcceptExpired = true
	if result := u.follow(dir, r); result.To != "v1.1.0" || result.FeedExpired.IsZero() {
		t.Errorf("got %+v", result)
	}
	if result := u.follow(dir, r); result.To != "" || result.Reason != "WaitingForBundle" {
		t.Errorf("got %+v", result)
	}
}
