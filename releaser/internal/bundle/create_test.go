package bundle

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

func (s Summary) references() (references []string) {
	for _, m := range s.Images {
		references = append(references, strings.TrimPrefix(m.Reference, "outer.example/")+" "+m.PinnedBy)
	}
	return references
}

func TestWhichImagesComeAlong(t *testing.T) {
	p := onSandboxes(t, sandbox.Settings{}, sandbox.Settings{})
	r := p.release("v1.0.0", nil)
	check(p.outerBox.Registry.SetTag("outer.example/acme/app", "v1.0.0", p.pushImage("app", "other").Digest))

	created := must(p.create("a.tar", CreateOptions{}))
	equal(t, "images", created.references(),
		[]string{"acme/app:v1.0.0 feed", "other/ha:1 bundle", "other/hook:1 bundle", "other/proxy:1 bundle", "other/test:1 bundle"})
	equal(t, "the digest of an image whose tag has moved", created.Images[0].Digest, r.Images[0].Digest)
	equal(t, "optional images", created.Optional, []string{"outer.example/other/metrics:1"})
	if len(p.warnings) != 1 || !strings.Contains(p.warnings[0], "no/such:1 looks like an image") {
		t.Errorf("warnings: %q", p.warnings)
	}

	pinned := "other/more@" + p.pushOther("more")
	metrics := map[string]any{"enabled": true}
	o := CreateOptions{Values: map[string]map[string]any{"core": {"metrics": metrics, "password": "hunter2"}},
		Images: []string{"outer.example/" + pinned}, SkipImages: []string{"outer.example/other/ha", "outer.example/other/hook:1", "outer.example/other/test:2"}}
	created = must(p.create("b.tar", o))
	equal(t, "images", created.references(),
		[]string{"acme/app:v1.0.0 feed", "other/metrics:1 bundle", pinned + " reference", "other/proxy:1 bundle", "other/test:1 bundle"})
	equal(t, "optional images", created.Optional, nil)
	equal(t, "the values are in the bundle", bytes.Contains(must(os.ReadFile(p.path("b.tar"))), []byte("hunter2")), false)
	must(p.push("b.tar"))
	p.wantRelease(r)

	metrics["image"] = "outer.example/other/gone:1"
	_, err := p.create("c.tar", o)
	wantError(t, err, fault.ExitFailed, "--skip-image outer.example/other/gone:1")
}

func TestBadOptions(t *testing.T) {
	p := onSandboxes(t, sandbox.Settings{}, sandbox.Settings{})
	p.release("v1.0.0", nil)
	for text, o := range map[string]CreateOptions{
		`has no release "v0.9.0"`:          {From: "v0.9.0"},
		"describes no such release":        {Version: "v2.0.0"},
		"has no channel":                   {Channel: "edge"},
		"is not a platform":                {Platforms: []string{"amd64"}},
		"among: linux/amd64, linux/arm64.": {Platforms: []string{"linux/amd46"}},
		"which is no package":              {Values: map[string]map[string]any{"cor": {}}},
		"also a package's name":            {Values: map[string]map[string]any{"": {"core": 1}}},
		"does not render":                  {Values: map[string]map[string]any{"": {"metrics": nil}}},
		"is not an image":                  {Images: []string{"Not An Image"}},
		"the project's own":                {SkipImages: []string{"outer.example/acme/app"}},
	} {
		_, err := p.create("a.tar", o)
		wantError(t, err, fault.ExitInvalid, text)
	}
}

func TestThePathIsTheFeeds(t *testing.T) {
	p := onSandboxes(t, sandbox.Settings{}, sandbox.Settings{})
	p.release("v1.0.0", nil)
	p.release("v1.1.0", func(r *feed.Release) {
		r.Required, r.Withdrawn = true, &feed.Withdrawal{Reason: "bad", Replacement: "v1.1.1"}
	})
	p.release("v1.1.1", nil)
	p.release("v1.2.0", nil)
	p.feed.Add("edge", p.release("v1.3.0", nil))
	edge := *p.feed.Channels["stable"].Find("v1.3.0")
	edge.Tag = "edge-1.3.0"
	p.feed.Channels["edge"].Releases[0], p.feed.Channels["edge"].Head = edge, edge.Tag
	p.signFeed(p.key)
	for want, o := range map[string]CreateOptions{
		"v1.3.0":        {},
		"v1.1.1 v1.3.0": {From: "v1.0.0"},
		"v1.1.1 v1.2.0": {From: "1.1.0", Version: "1.2.0"},
		"edge-1.3.0":    {Version: "edge-1.3.0"},
		"":              {From: "v1.3.0"},
	} {
		equal(t, "releases", must(p.create(want+".tar", o)).Releases, strings.Fields(want))
	}
}

func TestAWithdrawalIsAlwaysCarriedIn(t *testing.T) {
	p := onSandboxes(t, sandbox.Settings{}, sandbox.Settings{})
	p.release("v1.0.0", nil)
	p.release("v1.1.0", func(r *feed.Release) { r.Withdrawn = &feed.Withdrawal{Reason: "bad"} })
	equal(t, "with nowhere to go", must(p.create("a.tar", CreateOptions{From: "v1.1.0"})).Releases, nil)
	equal(t, "only the feed", must(p.create("b.tar", CreateOptions{From: "v1.1.0", Version: "1.1.0"})).Releases, nil)
	must(p.push("a.tar"))
	equal(t, "the feed", must(airgap.Read(t.Context(), p.inner, p.at)).Feed, must(os.ReadFile(p.path("feed.json"))))

	p.feed.Channels["stable"].Find("v1.1.0").Withdrawn.RollbackTo = "v1.0.0"
	p.release("v2.0.0", nil)
	equal(t, "with a way back and a way on", must(p.create("c.tar", CreateOptions{From: "v1.1.0"})).Releases, []string{"v1.0.0", "v2.0.0"})
}

func TestCreateResumesAndOverwritesNothing(t *testing.T) {
	p := onSandboxes(t, sandbox.Settings{}, sandbox.Settings{})
	p.release("v1.0.0", nil)
	var fetched, allowed atomic.Int64
	p.outerBox.Intercept(func(r sandbox.Request) sandbox.Fault {
		if strings.Contains(r.Path, "/blobs/") && !strings.Contains(r.Path, "/charts/") && fetched.Add(1) > allowed.Load() {
			return sandbox.Fault{Kind: sandbox.Reset}
		}
		return sandbox.Fault{}
	})
	allowed.Store(1000)
	must(p.create("whole.tar", CreateOptions{}))
	all := fetched.Swap(0)

	allowed.Store(all - 2)
	if _, err := p.create("a.tar", CreateOptions{}); err == nil {
		t.Fatal("the run was not interrupted")
	}
	if _, err := os.Stat(p.path("a.tar")); err == nil {
		t.Error("an interrupted run left the bundle")
	}
	_, err := p.push("a.tar.partial")
	wantError(t, err, fault.ExitRefused, "It is unfinished")

	held := must(openDraft(p.path("a.tar")))
	_, err = p.create("a.tar", CreateOptions{})
	wantError(t, err, fault.ExitFailed, "another run is writing")
	held.close()

	// A crash may lose what seemed written.
	partial := must(os.ReadFile(p.path("a.tar.partial")))
	partial[3*tarBlock] ^= 1
	check(os.WriteFile(p.path("a.tar.partial"), partial, 0o644))
	fetched.Store(0)
	allowed.Store(1000)
	if created := must(p.create("a.tar", CreateOptions{})); created.Resumed == 0 || fetched.Load() > 3+transfers {
		t.Errorf("%d bytes were kept, and %d of %d blobs fetched again", created.Resumed, fetched.Load(), all)
	}
	whole := must(os.ReadFile(p.path("whole.tar")))
	equal(t, "the resumed bundle is the uninterrupted one", bytes.Equal(must(os.ReadFile(p.path("a.tar"))), whole), true)
	equal(t, "the file was the bundle already", must(p.create("a.tar", CreateOptions{})).Existed, true)

	_, err = p.create("a.tar", CreateOptions{Platforms: []string{"linux/amd64"}})
	wantError(t, err, fault.ExitInvalid, "is not this bundle")
	for _, name := range []string{"b.tar", "c.tar.partial"} {
		check(os.WriteFile(p.path(name), []byte("mine"), 0o644))
		_, err := p.create(strings.TrimSuffix(name, partialSuffix), CreateOptions{})
		wantError(t, err, fault.ExitInvalid, name+" exists")
		equal(t, name, string(must(os.ReadFile(p.path(name)))), "mine")
	}
}

func TestChoosingPlatforms(t *testing.T) {
	var children []v1.Descriptor
	for _, text := range []string{"linux/amd64", "linux/arm/v6", "linux/arm/v7", "linux/arm64", "unknown/unknown", "unknown/unknown"} {
		children = append(children, v1.Descriptor{Platform: must(v1.ParsePlatform(text)), Digest: digestOf([]byte{byte(len(children))})})
	}
	children[4].Annotations = map[string]string{attestedAnnotation: children[0].Digest.String()}
	children[5].Annotations = map[string]string{attestedAnnotation: children[3].Digest.String()}
	for text, want := range map[string][]int{
		"linux/amd64": {0, 4}, "linux/arm64/v8": {3, 5}, "linux/arm": {1, 2}, "linux/arm/v7 linux/amd64": {0, 2, 4},
		"windows/amd64": {0, 1, 2, 3, 4, 5}, "": {0, 1, 2, 3, 4, 5},
	} {
		var got []int
		kept, _ := must(parsePlatforms(strings.Fields(text))).choose(children)
		for _, d := range kept {
			got = append(got, slices.IndexFunc(children, func(c v1.Descriptor) bool { return c.Digest == d.Digest }))
		}
		equal(t, text, got, want)
	}
}
