package bundle

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

// layerOf returns the layer that another project's image has now.
func (p *project) layerOf(name string) v1.Layer {
	return must(must(p.outer.Image(p.t.Context(), p.host+"/other/"+name+":1")).Layers())[0]
}

// listedAs returns what the inner registry has for another project's image in a release.
func (p *project) listedAs(tag, name string) string {
	images := must(airgap.Read(p.t.Context(), p.inner, p.at)).List[tag]
	return images[slices.IndexFunc(images, func(m airgap.Image) bool { return m.Reference == p.host+"/other/"+name+":1" })].Digest
}

func TestAnImageThatIsNamedByTagTravelsOnce(t *testing.T) {
	p := onSandboxes(t, sandbox.Settings{}, sandbox.Settings{})
	p.release("v1.0.0", nil)
	must(p.create("1.tar", CreateOptions{}))
	must(p.push("1.tar"))
	first := p.listedAs("v1.0.0", "hook")

	moved := p.pushOther("hook")
	r := p.release("v1.1.0", nil)
	o := CreateOptions{From: "v1.0.0", Values: map[string]map[string]any{"": {"metrics": map[string]any{"enabled": true}}}}
	must(p.create("lacking.tar", o))
	p.refuses("lacking.tar", PushOptions{}, fault.ExitRefused, "add:\n  --image outer.example/other/metrics:1")

	o.Images = []string{"outer.example/other/metrics:1"}
	created := must(p.create("2.tar", o))
	for name, want := range map[string]bool{"hook": false, "proxy": false, "metrics": true} {
		layer := must(io.ReadAll(must(p.layerOf(name).Compressed())))
		equal(t, "the bundle has the layer of "+name, bytes.Contains(must(os.ReadFile(p.path("2.tar"))), layer), want)
	}
	p.warnings = nil
	must(p.pushWith("2.tar", PushOptions{Digest: created.Digest}))
	if len(p.warnings) != 1 || !strings.Contains(p.warnings[0], "v1.1.0 keeps the registry's, "+first) {
		t.Errorf("warnings: %q", p.warnings)
	}
	p.wantRelease(r)
	p.wantNoWrites("2.tar")
	equal(t, "a moved tag, without its layers", p.listedAs("v1.1.0", "hook"), first)

	p.release("v1.2.0", nil)
	must(p.create("3.tar", CreateOptions{}))
	must(p.push("3.tar"))
	equal(t, "a moved tag, without --digest", p.listedAs("v1.2.0", "hook"), first)
	equal(t, "the unchecked image was written", must(p.inner.HasBlob(t.Context(), p.at.Image(p.host+"/other/hook"), must(p.layerOf("hook").Digest()))), false)

	p.release("v1.3.0", nil)
	must(p.pushWith("4.tar", PushOptions{Digest: must(p.create("4.tar", CreateOptions{})).Digest}))
	equal(t, "a moved tag, whole and with --digest", p.listedAs("v1.3.0", "hook"), moved)
}

func TestABundleThatWasOvertaken(t *testing.T) {
	p := onSandboxes(t, sandbox.Settings{}, sandbox.Settings{})
	p.release("v1.0.0", nil)
	good := p.release("v1.1.0", func(r *feed.Release) { r.Required = true })
	p.release("v1.2.0", nil)
	must(p.create("slow.tar", CreateOptions{From: "v1.0.0", Full: true}))
	p.feed.Channels["stable"].Find("v1.2.0").Withdrawn = &feed.Withdrawal{Reason: "bad"}
	p.release("v1.2.1", nil)
	must(p.create("feed.tar", CreateOptions{From: "v1.0.0", Version: "v1.0.0"}))
	must(p.push("feed.tar"))

	equal(t, "what is pushed", must(p.push("slow.tar")).Releases, []string{"v1.1.0"})
	held := must(airgap.Read(t.Context(), p.inner, p.at))
	equal(t, "the feed", held.Feed, must(os.ReadFile(p.path("feed.json"))))
	equal(t, "the releases", sortedKeys(held.List), []string{"v1.1.0"})
	p.wantRelease(good)
	p.refuses("slow.tar", PushOptions{}, fault.ExitRefused, "older than one seen before")
}

func TestAVersionTagOnAnotherImageIsRefused(t *testing.T) {
	p := onSandboxes(t, sandbox.Settings{}, sandbox.Settings{})
	r := p.release("v1.0.0", nil)
	must(p.create("a.tar", CreateOptions{}))
	check(p.inner.PushAs(t.Context(), p.at.Image(r.Images[0].Locations[0])+":v1.0.0", must(p.outer.Image(t.Context(), p.host+"/other/hook:1"))))
	p.refuses("a.tar", PushOptions{}, fault.ExitRefused, "but the feed names "+r.Images[0].Digest)
}
