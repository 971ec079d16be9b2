package feedserver

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/sandbox"
	"github.com/slipway/slipway/releaser/version"
)

func TestMirrorServesNoPrivateChart(t *testing.T) {
	box, err := sandbox.Start(sandbox.Options{Dir: t.TempDir(), Settings: sandbox.Settings{Private: []string{"registry.test/acme/paid"}}})
	ok(t, err)
	defer box.Close()
	registry := &oci.Client{Transport: box.Registry.Transport(), Keychain: box.Registry.Keychain()}
	release := feed.Release{ID: feed.ID{Tag: "v1.0.0", Version: version.MustParse("1.0.0")}}
	for _, name := range []string{"free", "paid"} {
		layer := static.NewLayer([]byte(name), "application/vnd.cncf.helm.chart.content.v1.tar+gzip")
		chart, err := mutate.AppendLayers(empty.Image, layer)
		ok(t, err)
		ok(t, registry.Push(t.Context(), "registry.test/acme/"+name, chart))
		digest, err := layer.Digest()
		ok(t, err)
		release.Packages = append(release.Packages,
			feed.Package{Name: name, Chart: name, Version: "1.0.0", Digest: digest.String(), Locations: []string{"oci://registry.test/acme/" + name}})
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	ok(t, err)
	f, upstream := feed.New("tern", "stable"), start(t, &Server{})
	f.Add("stable", release)
	data, err := f.Sign(time.Now(), time.Hour, key)
	ok(t, err)
	upstream.put("feed.json", string(data))

	var private []string
	written, err := Mirror{
		Dir: t.TempDir(), Charts: &source.Client{Registry: registry}, Private: func(p feed.Package) { private = append(private, p.Chart) },
		Upstream: versioncheck.Endpoint{
			URL: "http://" + upstream.address + "/feed.json", Transport: httpx.New(httpx.Options{}), Trust: feed.Trust{Keys: []crypto.PublicKey{key.Public()}},
		},
	}.Sync(t.Context(), time.Now())
	ok(t, err)
	if got, want := fmt.Sprint(written, private), "[free-1.0.0.tgz feed.json stable.txt version.json] [paid]"; got != want {
		t.Errorf("it wrote and left out %s, want %s", got, want)
	}
}
