//go:build e2e

package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/sample"
	"github.com/slipway/slipway/tools/testbed"
)

func TestReleaseThroughKind(t *testing.T) {
	p := newProject(t, testbed.StartRegistry(t))
	p.tag(sample.Tag)
	rec := decode[release.Result](t, p.slipway("release", "--output", "json")).Record
	if len(rec.Images) != 2 || len(rec.Charts) != 3 || rec.Gate.Cluster != "kind" {
		t.Fatalf("the record is %+v", rec)
	}
	for _, name := range []string{"install", "helm-tests", "smoke"} {
		if !slices.ContainsFunc(rec.Gate.Checks, func(c record.Check) bool { return c.Name == name && c.Result == "passed" }) {
			t.Errorf("%s did not pass: %+v", name, rec.Gate.Checks)
		}
	}
	p.acceptRegistry(rec)
	downloads := p.acceptAssets(rec.Tag)
	p.acceptCharts(rec, downloads)

	cluster := testbed.StartCluster(t, p.registry)
	p.env = append(p.env, "KUBECONFIG="+cluster.Kubeconfig)
	for _, chart := range rec.Charts {
		p.run("helm", "install", chart.Name, "oci://"+chart.OCI[0].Repository, "--plain-http", "--wait", "--timeout", "3m")
	}
	pods := p.run("kubectl", "get", "pods", "--output", `jsonpath={range .items[*].status.containerStatuses[*]}{.imageID} {.ready}{"\n"}{end}`)
	for _, image := range rec.Images {
		contains(t, pods, image.Digest+" true")
	}
	contains(t, p.run("kubectl", "get", "--raw", "/api/v1/namespaces/default/services/tern-controller:80/proxy/"), "controller v1.0.0")
}

// acceptRegistry has cosign and crane judge every image and chart.
func (p *project) acceptRegistry(rec *record.Record) {
	other := filepath.Join(p.t.TempDir(), "other")
	p.slipway("keygen", "--prefix", other)
	for _, at := range rec.Locations() {
		trust := []string{"--key", p.publicKey, "--insecure-ignore-tlog", at.ByTag()}
		contains(p.t, p.run("cosign", append([]string{"verify"}, trust...)...), at.Digest)
		for kind, want := range map[string]string{"spdxjson": "SPDX-2.3", "slsaprovenance1": rec.Commit} {
			said := decode[struct{ Payload []byte }](p.t, p.run("cosign", append([]string{"verify-attestation", "--type", kind}, trust...)...))
			contains(p.t, string(said.Payload), want)
		}
	}
	for _, image := range rec.Images {
		at := image.Locations()[0]
		contains(p.t, p.run("crane", "validate", "--remote", at.ByTag()), "PASS")
		for _, floating := range []string{"latest", "stable", "1", "1.0"} {
			contains(p.t, p.run("crane", "digest", at.Repository+":"+floating), at.Digest)
		}
		cmd := p.command("cosign", "verify", "--key", other+".pub", "--insecure-ignore-tlog", at.ByTag())
		if cmd.Run() == nil {
			p.t.Errorf("cosign accepts %s under another key", at.ByTag())
		}
	}
}

// acceptAssets downloads the release's files, checks them as a user would, and returns their folder.
func (p *project) acceptAssets(tag string) string {
	dir := p.t.TempDir()
	published, _ := p.box.GitHub.Release(repository, tag)
	for _, asset := range published.Assets {
		must(p.t, os.WriteFile(filepath.Join(dir, asset.Name), []byte(read(p.t, p.box.GitHub.AssetPath(asset))), 0o644))
	}
	in := func(program string, args ...string) string {
		cmd := p.command(program, args...)
		cmd.Dir = dir
		return testbed.Output(p.t, cmd)
	}
	contains(p.t, in("sha256sum", "-c", "checksums.txt"), "tern-"+tag+"-windows-amd64.zip: OK", "tern-core-1.0.0.tgz: OK")
	for _, file := range []string{"checksums.txt", "release.json"} {
		in("cosign", "verify-blob", "--key", p.publicKey, "--insecure-ignore-tlog", "--bundle", file+".sigstore.json", file)
	}
	in("tar", "-xzf", "tern-"+tag+"-linux-"+runtime.GOARCH+".tar.gz")
	contains(p.t, in(filepath.Join(dir, "tern")), "tern "+tag)
	return dir
}

// acceptCharts has helm pull each chart both ways, and wants the bytes of the release's asset.
func (p *project) acceptCharts(rec *record.Record, downloads string) {
	for _, chart := range rec.Charts {
		for _, from := range [][]string{{"oci://" + chart.OCI[0].Repository, "--plain-http"}, {chart.Name, "--repo", p.site + "/charts"}} {
			dir := p.t.TempDir()
			p.run("helm", append([]string{"pull", "--destination", dir}, from...)...)
			if read(p.t, filepath.Join(dir, chart.Asset)) != read(p.t, filepath.Join(downloads, chart.Asset)) {
				p.t.Errorf("helm pull %s gives other bytes than the release", from[0])
			}
		}
	}
	contains(p.t, p.run("helm", "show", "values", filepath.Join(downloads, "tern-core-1.0.0.tgz")), "# set by each release", rec.Images[0].Digest)
}

func TestCrashingPodLeavesNothing(t *testing.T) {
	p := newProject(t, testbed.StartPrivateRegistry(t))
	p.edit("cmd/controller/main.go", "func main() {\n", "func main() {\n\tlog.Fatal(\"the configuration is broken\")\n")
	p.tag(sample.Tag)

	output := p.fails(fault.ExitRefused, "slipway", "release")
	contains(t, output, "created cluster", "the configuration is broken", filepath.Join("dist", "gate"))

	if writes := p.box.Writes(); len(writes) > 0 {
		t.Errorf("GitHub got the writes %q", writes)
	}
	// The check's proof of access makes a repository's folder, but puts nothing in it.
	for name := range strings.FieldsSeq(p.run("crane", "catalog", p.registry.Host)) {
		if tags, err := p.command("crane", "ls", p.registry.Host+"/"+name).Output(); err == nil && len(bytes.TrimSpace(tags)) > 0 {
			t.Errorf("%s has the tags %s", name, tags)
		}
	}
	kept := p.run("find", "dist", "-type", "f")
	if contains(t, kept, "events", ".log"); strings.Contains(kept, ".sig") || strings.Contains(kept, "release.json") {
		t.Errorf("something was signed:\n%s", kept)
	}
	for _, cluster := range testbed.Clusters(t) { // other tests have theirs
		if strings.Contains(output, cluster) {
			t.Errorf("the cluster %s was left", cluster)
		}
	}
}

func TestDemoNeedsNothing(t *testing.T) {
	cmd := testbed.Command(t, filepath.Join(binDir, "slipway"), "demo", "tour")
	cmd.Dir = t.TempDir()
	contains(t, testbed.Output(t, cmd), "Rehearsed v1.0.0", "ghcr.io/acme/tern-dashboard:v1.0.0@sha256:")
	contains(t, read(t, filepath.Join(cmd.Dir, "tour/tern/dist/website.diff")), "+TERN_VERSION=v1.0.0")
}
