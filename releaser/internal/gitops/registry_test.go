package gitops

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

func TestAFeedInARegistryHasItsChartsAndImagesBesideIt(t *testing.T) {
	box, err := sandbox.Start(sandbox.Options{Dir: t.TempDir(), Env: gittest.Env(t)})
	must(t, err)
	t.Cleanup(func() { _ = box.Close() })
	u, registry := newUpstream(t, "1.0.0", "1.1.0"), &oci.Client{}
	at := airgap.Location{Prefix: box.Registry.Host + "/inner", Project: "tern"}
	for _, v := range []string{"1.0.0", "1.1.0"} {
		archive, err := os.ReadFile(filepath.Join(u.dir, "tern-"+v+".tgz"))
		must(t, err)
		chart, err := mutate.AppendLayers(empty.Image, static.NewLayer(archive, "application/vnd.cncf.helm.chart.content.v1.tar+gzip"))
		must(t, err)
		must(t, registry.PushAs(t.Context(), at.Chart("tern")+":"+v, chart))
	}
	artifact, err := airgap.Contents{Feed: u.sign()}.Artifact()
	must(t, err)
	must(t, registry.PushAs(t.Context(), at.Feed(), artifact))

	files := map[string]string{"kustomization.yaml": "helmCharts:\n- {name: tern, repo: oci://" + at.Prefix + "/tern/charts, version: VERSION}\n" +
		"- {name: tern, repo: oci://" + at.Prefix + "/gull/charts, version: 1.0.0}\n" +
		"images: [{name: server, newName: '" + at.Image(u.expand("REGISTRY/server")) + "', digest: 'DIGEST(server-VERSION)'}]\n"}
	dir, r := u.folder(u.at(files, "1.0.0")), u.request(".")
	r.FeedURL = at.String()
	u.follow(dir, r)
	if d := cmp.Diff(u.at(files, "1.1.0"), contents(t, dir)); d != "" {
		t.Error(d)
	}
}
