package gitops

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap/airgaptest"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
)

// pushChart copies a version of the chart tern to a reference, with a manifest of its own as `helm push` makes one.
func (u *upstream) pushChart(version, reference string) {
	archive, err := os.ReadFile(filepath.Join(u.dir, "tern-"+version+".tgz"))
	must(u.t, err)
	artifact, err := mutate.AppendLayers(empty.Image, static.NewLayer(archive, "application/vnd.cncf.helm.chart.content.v1.tar+gzip"))
	must(u.t, err)
	must(u.t, (&oci.Client{}).PushAs(u.t.Context(), reference, artifact))
}

func TestAMoveWaitsForTheRegistryThatMirrorsIt(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0", "1.2.0", "1.3.0")
	mirror := airgaptest.Start(t, "tern", false).Prefix
	dir := u.folder(u.at(map[string]string{"kustomization.yaml": "helmCharts: [{name: tern, repo: 'oci://" + mirror + "', version: VERSION}]\n" +
		"images: [{name: server, newName: '" + mirror + "/server', newTag: vVERSION}]\n"}, "1.0.0"))
	r := u.request(".")
	r.Copies = []string{"oci://" + mirror}
	want := func(to, says string) {
		t.Helper()
		if got := u.follow(dir, r); got.To != to || !strings.Contains(got.Message, says) {
			t.Fatalf("got %q, %s; want %q, %s", got.To, got.Message, to, says)
		}
	}
	want("", "v1.3.0 waits for oci://"+mirror+"/tern to get tern 1.3.0")
	u.pushChart("1.1.0", mirror+"/tern:1.1.0")
	u.pushChart("1.2.0", mirror+"/tern:1.2.0")
	must(t, (&oci.Client{}).PushAs(t.Context(), mirror+"/server:v1.1.0", empty.Image))
	want("v1.1.0", "")

	u.withdraw("v1.1.0", "v1.0.0")
	want("", "waits for")
	u.pushChart("1.2.0", mirror+"/tern:1.3.0")
	_, err := WorkTree{Root: dir}.Follow(t.Context(), r)
	wantError(t, err, fault.ExitRefused, "not the archive that the feed names")
	r.SkipCopyCheck = true
	want("v1.3.0", "")
}

func TestAMoveWaitsForTheHelmRepositoryThatMirrorsIt(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0", "1.2.0")
	list := func(c feed.Package) {
		u.serve("index.yaml", fmt.Appendf(nil, "apiVersion: v1\nentries:\n  tern:\n  - {name: tern, version: 1.1.0, digest: %q, urls: [a.tgz]}\n", c.Digest[len("sha256:"):]))
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.FileServer(http.Dir(u.dir)).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	dir, r := u.folder(map[string]string{"a.yaml": strings.Replace(application("1.0.0"), "SITE", server.URL, 1)}), u.request(".")
	r.Copies = []string{source.WithLogin(server.URL, url.UserPassword("ci", "hunter3"))}
	_, err := WorkTree{Root: dir}.Follow(t.Context(), r)
	if wantError(t, err, fault.ExitInvalid, "--skip-repository-check"); strings.Contains(err.Error(), "hunter") {
		t.Errorf("%v has the password", err)
	}

	r.Copies = []string{source.WithLogin(server.URL, url.UserPassword("ci", "hunter2"))}
	packages := u.feed.Channels["stable"].Find("v1.1.0").Packages
	list(packages[0])
	_, err = WorkTree{Root: dir}.Follow(t.Context(), r)
	wantError(t, err, fault.ExitRefused, "not the archive that the feed names")
	list(packages[1])
	if got := u.follow(dir, r); got.To != "v1.1.0" {
		t.Errorf("got %+v", got)
	}
}
