// Package airgaptest fills a registry on loopback as bundles would, for the tests of what reads one. It holds no images.
package airgaptest

import (
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

// A Registry holds one project below the path mirror.
type Registry struct {
	airgap.Location
	// Password is what a private registry asks for, with any user name.
	Password string
	// List is what [Registry.PushFeed] pushes.
	List airgap.List

	t      testing.TB
	client *oci.Client
}

// Start starts a registry, which stops with the test.
func Start(t testing.TB, project string, private bool) *Registry {
	box, err := sandbox.Start(sandbox.Options{Dir: t.TempDir()})
	r := &Registry{List: airgap.List{}, t: t}
	r.check(err)
	t.Cleanup(func() { r.check(box.Close()) })
	r.Location, r.Password = airgap.Location{Prefix: box.Registry.Host + "/mirror", Project: project}, box.Token
	r.client = &oci.Client{Keychain: box.Registry.Keychain()}
	if private {
		box.Set(sandbox.Settings{Private: []string{r.Prefix + "/" + project, r.Chart("*")}})
	}
	return r
}

func (r *Registry) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// PushChart stores a chart's archive.
func (r *Registry) PushChart(name string, archive []byte) {
	r.t.Helper()
	artifact, err := mutate.AppendLayers(empty.Image, static.NewLayer(archive, "application/vnd.cncf.helm.chart.content.v1.tar+gzip"))
	r.check(err)
	r.check(r.client.Push(r.t.Context(), r.Chart(name), artifact))
}

// PushFeed stores a signed feed, with the list.
func (r *Registry) PushFeed(signed []byte) {
	r.t.Helper()
	artifact, err := airgap.Contents{Feed: signed, List: r.List}.Artifact()
	r.check(err)
	r.check(r.client.PushAs(r.t.Context(), r.Feed(), artifact))
}
