//go:build e2e

package bundle

import (
	"crypto/x509"
	"encoding/pem"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/tools/testbed"
)

func onRegistries(t testing.TB) *project {
	p := newProject(t, new(oci.Client), new(oci.Client), testbed.StartRegistry(t).Host, testbed.StartRegistry(t).Host+"/mirror")
	public := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(p.key.Public()))})
	check(os.WriteFile(p.path("cosign.pub"), public, 0o644))
	return p
}

func (p *project) command(program string, args ...string) *exec.Cmd {
	cmd := testbed.Command(p.t, program, args...)
	cmd.Dir, cmd.Env = p.dir, []string{"HOME=" + p.dir}
	return cmd
}

func (p *project) run(program string, args ...string) string {
	p.t.Helper()
	return testbed.Output(p.t, p.command(program, args...))
}

func TestRealToolsReadABundleAndItsRegistry(t *testing.T) {
	p := onRegistries(t)
	r := p.release("v1.0.0", nil)
	own := p.at.Image(r.Images[0].Locations[0])

	must(p.create("arm64.tar", CreateOptions{Platforms: []string{"linux/arm64"}}))
	must(p.push("arm64.tar"))
	equal(t, "the writes of a second push", must(p.push("arm64.tar")).Writes, 0)
	equal(t, "the index", strings.TrimSpace(p.run("crane", "digest", own+":v1.0.0")), r.Images[0].Digest)
	p.run("crane", "pull", "--platform", "linux/arm64", own+":v1.0.0", "pulled.tar")
	equal(t, "the other platform's layer is there", must(p.inner.HasBlob(t.Context(), own, must(p.base["amd64"].Digest()))), false)

	must(p.create("all.tar", CreateOptions{}))
	must(p.push("all.tar"))
	p.wantRelease(r)
	p.run("helm", "pull", "--plain-http", "oci://"+p.at.Chart("extra"), "--version", "1.0.0")
	for _, format := range []string{"--new-bundle-format=true", "--new-bundle-format=false"} {
		trust := []string{format, "--key", "cosign.pub", "--insecure-ignore-tlog", own + ":v1.0.0", p.at.Chart("core") + ":1.0.0"}
		p.run("cosign", append([]string{"verify"}, trust...)...)
		p.run("cosign", append([]string{"verify-attestation", "--type", "spdxjson"}, trust...)...)
	}

	check(os.Mkdir(p.path("layout"), 0o755))
	p.run("tar", "-xf", "all.tar", "-C", "layout")
	p.run("crane", "push", "--index", "layout", p.at.Prefix+"/by-crane:1")
	equal(t, "crane's copy is complete", must(p.inner.Complete(t.Context(), p.at.Prefix+"/by-crane@"+r.Images[0].Digest)), true)
	named := map[string]string{}
	for _, d := range must(must(layout.ImageIndexFromPath(p.path("layout"))).IndexManifest()).Manifests {
		named[d.Annotations[nameAnnotation]] = d.Digest.String()
	}
	equal(t, "the image under its name", named[r.Images[0].Locations[0]+":v1.0.0"], r.Images[0].Digest)
}

// noise is a layer that is never held in memory.
type noise struct {
	seed   byte
	size   int64
	digest v1.Hash
}

func (n noise) Digest() (v1.Hash, error)             { return n.digest, nil }
func (n noise) DiffID() (v1.Hash, error)             { return n.digest, nil }
func (n noise) Size() (int64, error)                 { return n.size, nil }
func (noise) MediaType() (types.MediaType, error)    { return types.OCIUncompressedLayer, nil }
func (n noise) Uncompressed() (io.ReadCloser, error) { return n.Compressed() }
func (n noise) Compressed() (io.ReadCloser, error) {
	return io.NopCloser(io.LimitReader(rand.NewChaCha8([32]byte{n.seed}), n.size)), nil
}

// BenchmarkTwoGigabytes reports the peak memory of the program in SLIPWAY, or else of one that it builds.
func BenchmarkTwoGigabytes(b *testing.B) {
	p := onRegistries(b)
	program := os.Getenv("SLIPWAY")
	if program == "" {
		program = p.path("slipway")
		testbed.Run(b, "go", "build", "-o", program, "../../cmd/slipway")
	}
	var layers []v1.Layer
	for i, megabytes := range []int64{1100, 500, 200, 100, 100, 50, 50, 50} {
		layer := noise{seed: byte(i), size: megabytes * 1e6}
		layer.digest, _, _ = v1.SHA256(must(layer.Compressed()))
		layers = append(layers, layer)
	}
	r := p.release("v1.0.0", func(r *feed.Release) { r.Images = append(r.Images, p.pushImage("model", r.Tag, layers...)) })
	check(os.WriteFile(p.path("feed.json"), must(p.feed.Sign(time.Now(), time.Hour, p.key)), 0o644))
	for b.Loop() {
		check(os.RemoveAll(p.path("big.tar")))
		p.at.Prefix += "x"
		for _, args := range [][]string{{"create", "big.tar", "--feed", "feed.json"}, {"push", "big.tar", p.at.Prefix}} {
			peak := peakMemory(b, p.command(program, append([]string{"bundle", "--key", "cosign.pub"}, args...)...))
			if b.ReportMetric(peak/1e6, args[0]+"-peak-MB"); peak >= 200e6 {
				b.Errorf("%s took %.0f MB of memory", args[0], peak/1e6)
			}
		}
	}
	b.ReportMetric(float64(must(os.Stat(p.path("big.tar"))).Size())/1e9, "bundle-GB")
	p.wantRelease(r)
}

// peakMemory runs a command, and returns its largest resident set in bytes.
// The kernel's account at the exit would include the parent's from before the exec.
func peakMemory(t testing.TB, cmd *exec.Cmd) (peak float64) {
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	check(cmd.Start())
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for tick := time.Tick(10 * time.Millisecond); ; {
		select {
		case <-tick:
			status, _ := os.ReadFile("/proc/" + strconv.Itoa(cmd.Process.Pid) + "/status") // it is gone at the end
			if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
				peak = max(peak, 1024*must(strconv.ParseFloat(strings.Fields(rest)[0], 64)))
			}
		case err := <-done:
			if err != nil || peak == 0 {
				t.Fatalf("%s: %v\n%s", cmd, err, &output)
			}
			return peak
		}
	}
}
