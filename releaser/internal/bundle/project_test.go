package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/imageref"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/sandbox"
	"github.com/slipway/slipway/releaser/version"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

var (
	now           = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	architectures = []string{"amd64", "arm64"}
	wantSigned    = sign.Want{Attestations: []string{sign.PredicateSBOM}, Bundles: true}
)

// A project publishes to one registry, and its bundles go to another.
type project struct {
	// signatures, if set, is the repository that it signs in.
	signatures string
	// provenance, if set, is each chart's .prov file.
	provenance []byte

	t            testing.TB
	dir          string
	key          *ecdsa.PrivateKey
	feed         *feed.Feed
	outer, inner *oci.Client
	host         string // the outer registry
	at           airgap.Location
	base         map[string]v1.Layer // by architecture

	outerBox, innerBox *sandbox.Sandbox
	mu                 sync.Mutex
	warnings           []string
}

func newProject(t testing.TB, outer, inner *oci.Client, host, prefix string) *project {
	p := &project{t: t, dir: t.TempDir(), key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), feed: feed.New("tern", "stable"),
		outer: outer, inner: inner, host: host, at: must(airgap.NewLocation(prefix, "tern")), base: map[string]v1.Layer{}}
	for _, architecture := range architectures {
		p.base[architecture] = must(random.Layer(4096, types.OCILayer))
	}
	for _, name := range []string{"hook", "test", "proxy", "metrics", "ha"} {
		p.pushOther(name)
	}
	return p
}

func onSandboxes(t *testing.T, outer, inner sandbox.Settings) *project {
	start := func(settings sandbox.Settings) (*sandbox.Sandbox, *oci.Client) {
		box := must(sandbox.Start(sandbox.Options{Dir: t.TempDir(), Settings: settings}))
		t.Cleanup(func() { box.Close() })
		return box, &oci.Client{Transport: box.Registry.Transport(), Keychain: box.Registry.Keychain()}
	}
	outerBox, outerClient := start(outer)
	innerBox, innerClient := start(inner)
	p := newProject(t, outerClient, innerClient, "outer.example", "inner.example/mirror")
	p.outerBox, p.innerBox = outerBox, innerBox
	return p
}

// pushOther points the tag 1 of another project's repository at a new image.
func (p *project) pushOther(name string) string {
	image := must(random.Image(256, 1))
	check(p.outer.PushAs(p.t.Context(), p.host+"/other/"+name+":1", image))
	return must(image.Digest()).String()
}

// pushImage publishes and signs an image on the project's base.
func (p *project) pushImage(name, tag string, more ...v1.Layer) feed.Image {
	var index v1.ImageIndex = empty.Index
	for _, architecture := range architectures {
		base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
		image := must(mutate.AppendLayers(base, append(more, p.base[architecture], must(random.Layer(512, types.OCILayer)))...))
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}}})
	}
	repository := p.host + "/acme/" + name
	check(p.outer.PushAs(p.t.Context(), repository+":"+tag, index))
	p.sign(p.outer, p.key, repository, *must(partial.Descriptor(index)))
	return feed.Image{Name: name, Digest: must(index.Digest()).String(), Locations: []string{repository}}
}

func (p *project) sign(registry *oci.Client, key crypto.Signer, repository string, manifest v1.Descriptor) {
	signer := sign.Signer{Key: key}
	want := wantSigned
	want.Repository = p.signatures
	attached := must(sign.Inspect(p.t.Context(), registry, repository, manifest.Digest.String(), signer.Accepts(), want))
	check(attached.Add(p.t.Context(), signer, oci.Subject{Descriptor: manifest}, map[string]json.RawMessage{sign.PredicateSBOM: json.RawMessage(`{"spdxVersion":"SPDX-2.3"}`)}))
}

const pods = `apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
    - name: app
      image: HOST/acme/app:TAG
      args: [--proxy-image=HOST/other/proxy:1, --docs=HOST/no/such:1]
    {{- if .Values.metrics.enabled }}
    - {name: metrics, image: "{{ .Values.metrics.image }}"}
    {{- end }}
    {{- if .Values.ha }}
    - {name: ha, image: "HOST/other/ha:1"}
    {{- end }}
{{- if .Release.IsUpgrade }}
---
apiVersion: v1
kind: Pod
metadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade}}
spec: {containers: [{name: hook, image: "HOST/other/hook:1"}]}
{{- end }}
---
apiVersion: v1
kind: Pod
metadata: {name: test, annotations: {helm.sh/hook: test}}
spec: {containers: [{name: test, image: "HOST/other/test:1"}]}
`

func (p *project) packageChart(name, tag string) []byte {
	var archive bytes.Buffer
	packed := gzip.NewWriter(&archive)
	files := tar.NewWriter(packed)
	for _, file := range [][2]string{
		{"Chart.yaml", fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", name, tag[1:])},
		{"values.yaml", "metrics: {enabled: false, image: 'HOST/other/metrics:1'}"},
		{"values-ha.yaml", "ha: true"},
		{"templates/pods.yaml", pods},
	} {
		text := strings.NewReplacer("HOST", p.host, "TAG", tag).Replace(file[1])
		check(files.WriteHeader(&tar.Header{Name: name + "/" + file[0], Size: int64(len(text)), Mode: 0o644}))
		must(files.Write([]byte(text)))
	}
	check(files.Close())
	check(packed.Close())
	return archive.Bytes()
}

// release publishes the image app and two charts, one in the registry and one beside the feed.
func (p *project) release(tag string, edit func(*feed.Release)) feed.Release {
	r := feed.Release{ID: feed.ID{Tag: tag, Version: must(version.Parse(tag[1:]))}, Images: []feed.Image{p.pushImage("app", tag)}}
	for _, name := range []string{"core", "extra"} {
		archive, location := p.packageChart(name, tag), name+"-"+tag+".tgz"
		if repository := p.host + "/acme/charts/" + name; name == "core" {
			artifact := must(chart.ArtifactOf(archive, p.provenance))
			check(p.outer.Push(p.t.Context(), repository, artifact))
			p.sign(p.outer, p.key, repository, *must(partial.Descriptor(artifact)))
			location = "oci://" + repository + "@" + must(artifact.Digest()).String()
		} else {
			check(os.WriteFile(p.path(location), archive, 0o644))
			check(os.WriteFile(p.path(location+chart.ProvenanceSuffix), p.provenance, 0o644))
		}
		r.Packages = append(r.Packages, feed.Package{Name: name, Chart: name, Version: tag[1:], ReleaseName: name,
			Digest: digestOf(archive).String(), Locations: []string{location}})
		if p.provenance != nil {
			r.Packages[len(r.Packages)-1].Provenance = digestOf(p.provenance).String()
		}
	}
	if edit != nil {
		edit(&r)
	}
	p.feed.Add("stable", r)
	p.signFeed(p.key)
	return r
}

func (p *project) signFeed(key crypto.Signer, earlier ...crypto.Signer) {
	signed := must(p.feed.Sign(now, time.Hour, key, earlier...))
	check(os.WriteFile(p.path("feed.json"), signed, 0o644))
	p.feed = must(feed.Verify(signed, feed.Trust{Keys: []crypto.PublicKey{key.Public()}, Now: now}))
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) warn(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.warnings = append(p.warnings, line)
}

func (p *project) create(name string, o CreateOptions) (Created, error) {
	o.Source, o.Feed = &source.Client{Transport: p.outer.Transport, Registry: p.outer}, p.path("feed.json")
	o.Trust, o.Log, o.Warn = feed.Trust{Keys: []crypto.PublicKey{p.key.Public()}, Now: now}, func(string) {}, p.warn
	return Create(p.t.Context(), p.path(name), o)
}

func (p *project) push(name string) (Pushed, error) { return p.pushWith(name, PushOptions{}) }

func (p *project) pushWith(name string, o PushOptions) (Pushed, error) {
	o.Registry, o.Prefix, o.Log, o.Warn = p.inner, p.at.Prefix, func(string) {}, p.warn
	if o.Keys == nil {
		o.Keys = []crypto.PublicKey{p.key.Public()}
	}
	return Push(p.t.Context(), p.path(name), o)
}

// wantRelease reads a release back from the inner registry, with every layer and signature.
func (p *project) wantRelease(r feed.Release) {
	p.t.Helper()
	ctx := p.t.Context()
	for _, m := range must(airgap.Read(ctx, p.inner, p.at)).List[r.Tag] {
		reference := p.at.Image(imageref.Split(m.Reference).Repository) + "@" + m.Digest
		if m.Digest != "" && !must(p.inner.Complete(ctx, reference)) {
			p.t.Errorf("%s is not complete", reference)
		}
	}
	_, signedChart, _ := strings.Cut(r.Packages[0].Locations[0], "@")
	signed := map[string]string{p.at.Chart("core"): signedChart}
	for _, m := range r.Images {
		signed[p.at.Image(m.Locations[0])] = m.Digest
	}
	for repository, digest := range signed {
		if lacks := must(sign.Inspect(ctx, p.inner, repository, digest, sign.Signer{Key: p.key}.Accepts(), wantSigned)); !lacks.Whole() {
			p.t.Errorf("%s lacks the tags %v and the bundles %v", repository, lacks.MissingTags, lacks.MissingBundles)
		}
	}
	for _, pkg := range r.Packages {
		if archive := must(chart.Archive(must(p.inner.Image(ctx, p.at.Chart(pkg.Chart)+":"+pkg.Version)))); digestOf(archive).String() != pkg.Digest {
			p.t.Errorf("chart %s is another", pkg.Chart)
		}
	}
}

func wantError(t testing.TB, err error, status int, text string) {
	t.Helper()
	if fault.ExitStatus(err) != status || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got status %d and %v, want %d and %q", fault.ExitStatus(err), err, status, text)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
