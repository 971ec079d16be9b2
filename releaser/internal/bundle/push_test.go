package bundle

import (
	"bytes"
	"compress/gzip"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

// refuses fails the test unless a push is refused before its first write.
func (p *project) refuses(name string, o PushOptions, status int, text string) {
	p.t.Helper()
	p.innerBox.ClearJournal()
	_, err := p.pushWith(name, o)
	wantError(p.t, err, status, text)
	equal(p.t, "writes", p.innerBox.Writes(), nil)
}

func (p *project) wantNoWrites(name string) {
	p.t.Helper()
	p.innerBox.ClearJournal()
	equal(p.t, "counted writes", must(p.push(name)).Writes, 0)
	equal(p.t, "writes", p.innerBox.Writes(), nil)
}

func TestTwoBundlesFillARegistry(t *testing.T) {
	for name, settings := range map[string][2]sandbox.Settings{
		"from fallback tags to the referrers API": {{}, {Referrers: true, HideMissing: true}},
		"from the referrers API to fallback tags": {{Referrers: true}, {NoMounts: true}},
	} {
		t.Run(name, func(t *testing.T) {
			p := onSandboxes(t, settings[0], settings[1])
			first := p.release("v1.0.0", nil)
			before := must(p.create("1.tar", CreateOptions{})).Images[2]
			moved := p.pushOther("hook")
			required := p.release("v1.1.0", func(r *feed.Release) { r.Required = true })
			last := p.release("v1.2.0", func(r *feed.Release) { r.Images = append(r.Images, p.pushImage("sidecar", r.Tag)) })
			second := must(p.create("2.tar", CreateOptions{From: "v1.0.0", Images: []string{before.Reference}}))
			omitted := must(p.base["amd64"].Size()) + must(p.base["arm64"].Size())
			for _, name := range []string{"ha", "proxy", "test"} {
				omitted += must(p.layerOf(name).Size())
			}
			equal(t, "what is left out", second.Omitted, omitted)
			if bytes.Contains(must(os.ReadFile(p.path("2.tar"))), must(io.ReadAll(must(p.base["amd64"].Compressed())))) {
				t.Error("the second bundle has the base")
			}
			p.refuses("2.tar", PushOptions{}, fault.ExitRefused, "Push the bundle that has v1.0.0 first")
			p.refuses("2.tar", PushOptions{}, fault.ExitRefused, "add:\n  --full")

			must(p.pushWith("1.tar", PushOptions{DryRun: true}))
			equal(t, "a dry run's writes", p.innerBox.Writes(), nil)
			must(p.push("1.tar"))
			writes := slices.DeleteFunc(p.innerBox.Journal(), func(r sandbox.Request) bool { return !r.Write })
			equal(t, "the last write", writes[len(writes)-1].Key, "registry inner.example/mirror/tern: put tag feed")
			p.wantNoWrites("1.tar")
			must(p.pushWith("2.tar", PushOptions{Digest: second.Digest}))
			p.wantNoWrites("2.tar")
			p.refuses("1.tar", PushOptions{}, fault.ExitRefused, "older than one seen before")

			for _, r := range []feed.Release{first, required, last} {
				p.wantRelease(r)
			}
			sidecar := last.Images[1]
			equal(t, "the tag of an image that no chart names", p.innerBox.Registry.Tags(p.at.Image(sidecar.Locations[0]))["v1.2.0"], sidecar.Digest)
			held := must(airgap.Read(t.Context(), p.inner, p.at))
			equal(t, "the feed", held.Feed, must(os.ReadFile(p.path("feed.json"))))
			for tag, digest := range map[string]string{"v1.0.0": before.Digest, "v1.2.0": moved} {
				equal(t, "the hook of "+tag, slices.Contains(held.List[tag], airgap.Image{Reference: "outer.example/other/hook:1", Digest: digest}), true)
			}
			equal(t, "the hook's tags", p.innerBox.Registry.Tags(p.at.Image("outer.example/other/hook")),
				map[string]string{"1": before.Digest, "digest-" + strings.TrimPrefix(moved, "sha256:"): moved})

			p.at.Prefix += "2"
			equal(t, "what --full leaves out", must(p.create("full.tar", CreateOptions{From: "v1.0.0", Full: true})).Omitted, 0)
			must(p.push("full.tar"))
			p.wantRelease(last)
		})
	}
}

func TestAnInterruptedPushShowsNoFeedAndResumes(t *testing.T) {
	p := onSandboxes(t, sandbox.Settings{}, sandbox.Settings{})
	r := p.release("v1.0.0", nil)
	must(p.create("a.tar", CreateOptions{}))
	for runs := 0; ; runs++ {
		var writes atomic.Int64
		p.innerBox.Intercept(func(r sandbox.Request) sandbox.Fault {
			if r.Write && writes.Add(1) > 9 {
				return sandbox.Fault{Kind: sandbox.Fail}
			}
			return sandbox.Fault{}
		})
		_, err := p.push("a.tar")
		if p.innerBox.Wait(); err == nil && runs > 2 {
			break
		} else if err == nil || runs > 40 {
			t.Fatalf("after %d runs: %v", runs, err)
		}
		equal(t, "the feed's tags", p.innerBox.Registry.Tags("inner.example/mirror/tern"), nil)
	}
	p.wantRelease(r)
}

func TestSignaturesComeFromWhereTheFeedSays(t *testing.T) {
	p := onSandboxes(t, sandbox.Settings{}, sandbox.Settings{})
	p.signatures, p.provenance = p.host+"/acme/signatures", []byte("signed for Helm")
	r := p.release("v1.0.0", func(r *feed.Release) {
		r.Images[0].SignatureRepository, r.Packages[0].SignatureRepository = p.signatures, p.signatures
	})
	p.signatures = ""
	image, scanner := r.Images[0], must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	p.sign(p.outer, scanner, image.Locations[0], must(p.outer.Get(t.Context(), image.Locations[0]+"@"+image.Digest)).Descriptor)
	must(p.create("a.tar", CreateOptions{}))
	must(p.push("a.tar"))
	p.wantRelease(r)
	p.wantNoWrites("a.tar")
	beside := must(sign.Inspect(t.Context(), p.inner, p.at.Image(image.Locations[0]), image.Digest, sign.Signer{Key: scanner}.Accepts(), wantSigned))
	equal(t, "what was attached beside the image is whole", beside.Whole(), true)
	for _, name := range []string{"core", "extra"} {
		equal(t, "the provenance of "+name, must(chart.Provenance(must(p.inner.Image(t.Context(), p.at.Chart(name)+":1.0.0")))), p.provenance)
	}
}

func TestSignaturesOfTheClosedNetworkStay(t *testing.T) {
	p := onSandboxes(t, sandbox.Settings{}, sandbox.Settings{})
	r := p.release("v1.0.0", nil)
	must(p.create("a.tar", CreateOptions{}))
	repository, digest := p.at.Image(r.Images[0].Locations[0]), r.Images[0].Digest
	image := must(p.outer.Get(t.Context(), r.Images[0].Locations[0]+"@"+digest))
	check(p.inner.Push(t.Context(), repository, must(image.ImageIndex())))
	theirs := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	p.sign(p.inner, theirs, repository, image.Descriptor)

	must(p.push("a.tar"))
	p.wantRelease(r)
	p.wantNoWrites("a.tar")
	equal(t, "their signatures are whole", must(sign.Inspect(t.Context(), p.inner, repository, digest, sign.Signer{Key: theirs}.Accepts(), wantSigned)).Whole(), true)
}

// rewrite saves a well-formed copy of a.tar, with other contents, as b.tar.
func (p *project) rewrite(edit func(*contents, map[v1.Hash]blob)) {
	a := must(openArchive(p.t.Context(), p.path("a.tar")))
	defer a.file.Close()
	g := gatherer{blobs: map[v1.Hash]blob{}}
	for digest := range a.blobs {
		g.addBytes(must(a.read(digest)))
	}
	edit(&a.contents, g.blobs)
	index, described, err := a.contents.encode("tern", must(a.read(a.contents.Feed)))
	check(err)
	g.addBytes(described...)
	check(os.RemoveAll(p.path("b.tar")))
	must(writeArchive(p.t.Context(), p.path("b.tar"), CreateOptions{}, g.blobs, index))
}

func TestACutOrAlteredBundleIsRefused(t *testing.T) {
	p := onSandboxes(t, sandbox.Settings{}, sandbox.Settings{})
	p.release("v1.0.0", nil)
	created := must(p.create("a.tar", CreateOptions{}))
	whole := must(os.ReadFile(p.path("a.tar")))
	refuses := func(data []byte) {
		t.Helper()
		check(os.WriteFile(p.path("b.tar"), data, 0o644))
		p.refuses("b.tar", PushOptions{}, fault.ExitRefused, "is cut or altered")
	}
	for _, size := range []int{2 * tarBlock, 3*tarBlock + 1, len(whole) / 2, len(whole) - tarEnd, len(whole) - 1} {
		refuses(whole[:size])
	}
	for at := tarBlock; at < len(whole)-tarEnd; at += 3 * tarBlock {
		altered := slices.Clone(whole)
		altered[at] ^= 1
		refuses(altered)
	}
	index := bytes.LastIndex(whole, []byte("tern:feed"))
	refuses(slices.Concat(whole[:index], []byte("T"), whole[index+1:]))

	for text, edit := range map[string]func(*contents, map[v1.Hash]blob){
		"is not the image that the feed names": func(c *contents, _ map[v1.Hash]blob) {
			c.Releases[0].Images[0].Manifest = c.Releases[0].Images[1].Manifest
		},
		"is not the one that the feed names": func(c *contents, _ map[v1.Hash]blob) { c.Releases[0].Charts["core"] = c.Releases[0].Charts["extra"] },
		"has the digest":                     func(c *contents, _ map[v1.Hash]blob) { c.Releases[0].Images[1].Reference += "@" + created.Digest },
		"is not an image":                    func(c *contents, _ map[v1.Hash]blob) { c.Releases[0].Images[1].Reference = "a.example/../../b:1" },
		"lacks image app":                    func(c *contents, _ map[v1.Hash]blob) { c.Releases[0].Images = c.Releases[0].Images[1:] },
		"lacks chart extra":                  func(c *contents, _ map[v1.Hash]blob) { delete(c.Releases[0].Charts, "extra") },
		"lacks sha256:":                      func(_ *contents, blobs map[v1.Hash]blob) { delete(blobs, must(p.base["arm64"].Digest())) },
		"does not offer":                     func(c *contents, _ map[v1.Hash]blob) { c.Releases[0].Tag = "v2.0.0" },
		"does not belong to":                 func(c *contents, _ map[v1.Hash]blob) { c.Attachments[0].Suffix = "other" },
		"no signature for image app of v1.0.0, chart core": func(c *contents, _ map[v1.Hash]blob) { c.Attachments = nil },
		"needs a newer Slipway":                            func(c *contents, _ map[v1.Hash]blob) { c.Schema++ },
	} {
		p.rewrite(edit)
		p.refuses("b.tar", PushOptions{}, fault.ExitRefused, text)
	}

	// No signature says what another project's tag stood for.
	p.rewrite(func(c *contents, _ map[v1.Hash]blob) {
		c.Releases[0].Images[1].Manifest = c.Releases[0].Images[2].Manifest
	})
	p.refuses("b.tar", PushOptions{Digest: created.Digest}, fault.ExitRefused, "It is another bundle, or was altered")
	p.warnings = nil
	must(p.pushWith("b.tar", PushOptions{DryRun: true, Now: p.feed.Expires}))
	if len(p.warnings) != 2 || !strings.Contains(p.warnings[0], "expired") || !strings.Contains(p.warnings[1], "other/ha:1") {
		t.Errorf("warnings: %q", p.warnings)
	}

	stranger := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	p.refuses("a.tar", PushOptions{Keys: []crypto.PublicKey{stranger.Public()}}, fault.ExitRefused, "not signed by a trusted key")
	p.refuses("feed.json", PushOptions{}, fault.ExitInvalid, "is not a bundle")
}

func TestTheFeedFollowsItsKeys(t *testing.T) {
	p := onSandboxes(t, sandbox.Settings{}, sandbox.Settings{})
	p.release("v1.0.0", nil)
	onlyFeed := CreateOptions{From: "v1.0.0"}
	must(p.create("old.tar", onlyFeed))
	must(p.push("old.tar"))
	forked := must(feed.ParseUnverified(must(os.ReadFile(p.path("feed.json")))))

	next := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	p.signFeed(next, p.key)
	must(p.create("next.tar", onlyFeed))
	must(p.pushWith("next.tar", PushOptions{Keys: []crypto.PublicKey{next.Public()}}))

	p.feed, forked.Sequence = forked, p.feed.Sequence+1
	p.signFeed(p.key)
	must(p.create("retired.tar", onlyFeed))
	p.refuses("retired.tar", PushOptions{}, fault.ExitRefused, "nor by a successor")

	check(p.inner.PushAs(t.Context(), p.at.Feed(), must(p.outer.Image(t.Context(), "outer.example/other/hook:1"))))
	p.refuses("next.tar", PushOptions{}, fault.ExitRefused, "not a Slipway feed")
}

func TestARegistryThatWantsEveryPlatform(t *testing.T) {
	p := onSandboxes(t, sandbox.Settings{}, sandbox.Settings{})
	p.release("v1.0.0", nil)
	must(p.create("a.tar", CreateOptions{Platforms: []string{"linux/arm64"}}))
	_, err := p.push("a.tar")
	wantError(t, err, fault.ExitRefused, "takes no index without all of its platforms")
	equal(t, "the feed's tags", p.innerBox.Registry.Tags("inner.example/mirror/tern"), nil)
}

func TestTheStoredSampleOpens(t *testing.T) {
	const sample = "../../../testdata/formats/bundle-1/"
	p := onSandboxes(t, sandbox.Settings{}, sandbox.Settings{})
	check(os.WriteFile(p.path("a.tar"), must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(sample+"tern.tar.gz"))))))), 0o644))
	pushed := must(p.pushWith("a.tar", PushOptions{Keys: must(feed.ParseKeys(must(os.ReadFile(sample + "cosign.pub"))))}))
	equal(t, "releases", pushed.Releases, []string{"v1.0.0"})
	equal(t, "the image is complete", must(p.inner.Complete(t.Context(), p.at.Image("outer.example/acme/app")+":v1.0.0")), true)
}
