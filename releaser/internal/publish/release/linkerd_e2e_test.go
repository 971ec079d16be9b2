//go:build e2e

package release_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/dockerfile"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

const (
	linkerdExample = "../../../../testdata/linkerd/"
	helmBucket     = "helm.linkerd.io"
	runBucket      = "run.linkerd.io"
)

// A linkerdLab is the example project on a sandbox, with its three sites served below web.
type linkerdLab struct {
	*lab
	web string
}

func newLinkerdLab(t *testing.T) *linkerdLab {
	p := &fixture{repo: gittest.New(t), website: gittest.New(t), signer: gittest.SSHSigner(t), key: newKey()}
	p.website.Commit("Add the site", map[string]string{"index.html": "Linkerd"})
	for _, file := range must(txtar.ParseFile(linkerdExample + "project.txtar")).Files {
		p.repo.Write(map[string]string{file.Name: string(file.Data)})
		if strings.HasPrefix(file.Name, "bin/") {
			ok(t, os.Chmod(filepath.Join(p.repo.Dir, file.Name), 0o755))
		}
	}
	p.repo.Commit("Add the project", map[string]string{config.DefaultSigners: p.signer.Entry})
	l := &linkerdLab{lab: p.lab(t)}
	l.buckets = must(l.box.StartBuckets(helmBucket, runBucket))
	server := httptest.NewServer(l)
	t.Cleanup(server.Close)
	l.web, l.clients.ServerURL = server.URL, l.box.GitHub.URL
	l.clients.Secret = func(string) string { return l.box.Token }
	if os.Getenv("KIND_EXPERIMENTAL_PROVIDER") == config.EnginePodman {
		l.clients.Env = append(l.clients.Env, dockerfile.EngineVariable+"="+config.EngineBuildah)
	}
	l.adjust = func(w *project.Clients) {
		w.Buckets = l.drivers(cloudLogin(l.box.Token))
		w.Served, w.Live = httpx.New(httpx.Options{}), httpx.New(httpx.Options{})
	}
	// Only addresses change.
	local := strings.NewReplacer(
		"github: linkerd/linkerd2", "github: "+repository, "github: linkerd/website", "github: "+websiteRepo,
		"https://github.com/linkerd/linkerd2", "https://github.com/"+repository,
		`url: "https://`, `url: "`+l.web+"/", `DESTINATION: "gs://`, `DESTINATION: "`+l.web+"/")
	l.repo.Commit("Release with Slipway", map[string]string{config.FileName: local.Replace(string(must(os.ReadFile(linkerdExample + config.FileName))))})
	return l
}

// ServeHTTP serves the buckets' objects, and the file that the website deploys when it is told of a release.
func (l *linkerdLab) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	site, key, _ := strings.Cut(r.URL.Path[1:], "/")
	switch {
	case site == "versioncheck.linkerd.io":
		_ = json.NewEncoder(w).Encode(l.heads())
	case r.Method == http.MethodPut && r.Header.Get("Authorization") == l.box.Token:
		l.buckets.Put(site, key, sandbox.Object{Data: string(must(io.ReadAll(r.Body)))})
	case r.Method == http.MethodGet && l.buckets.Objects(site)[key].Data != "":
		_, _ = io.WriteString(w, l.buckets.Objects(site)[key].Data)
	default:
		http.NotFound(w, r)
	}
}

// heads returns the tag that the website was last told of, by channel.
func (l *linkerdLab) heads() map[string]string {
	heads := map[string]string{}
	for _, event := range l.box.GitHub.Dispatches(websiteRepo) {
		var payload struct{ Channel, Tag string }
		if json.Unmarshal(event.Payload, &payload) == nil && event.Event == "release" {
			heads[payload.Channel] = payload.Tag
		}
	}
	return heads
}

func (l *linkerdLab) run(program string, args ...string) string {
	l.t.Helper()
	cmd := exec.CommandContext(l.t.Context(), program, args...)
	cmd.Env = append(gittest.Env(l.t), "HELM_CACHE_HOME="+l.t.TempDir())
	out, err := cmd.CombinedOutput()
	if err != nil {
		l.t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

// addHistory leaves what the earlier process did: an index by helm with six years of entries, releases, and the website's scripts.
func (l *linkerdLab) addHistory() {
	for channel, last := range map[string][2]string{"edge": {"edge-25.5.1", "2025.5.1"}, "stable": {"stable-2.14.0", "2.14.0"}} {
		dir, tag := l.t.TempDir(), last[0]
		old := "apiVersion: v1\nentries:\n  linkerd2:\n"
		for i := range 6 * 48 {
			old += fmt.Sprintf("  - {apiVersion: v1, name: linkerd2, version: %d.%d.%d, digest: '%064d', urls: [old-%[4]d.tgz]}\n", 19+i/48, i/4%12+1, i%4+1, i)
		}
		ok(l.t, os.WriteFile(filepath.Join(dir, "index-pre.yaml"), []byte(old), 0o644))
		l.run("helm", "package", "--version", last[1], "--app-version", tag, "--destination", dir, filepath.Join(l.repo.Dir, "charts/linkerd-crds"))
		l.run("helm", "repo", "index", "--url", l.web+"/"+helmBucket+"/"+channel, "--merge", filepath.Join(dir, "index-pre.yaml"), dir)
		for _, file := range must(os.ReadDir(dir)) {
			l.buckets.Put(helmBucket, channel+"/"+file.Name(), sandbox.Object{Data: string(must(os.ReadFile(filepath.Join(dir, file.Name()))))})
		}
		l.repo.Git("tag", tag)
		l.tag()
		must(l.box.GitHub.AddRelease(repository, sandbox.Release{Tag: tag}))
		cli := []byte("#!/bin/sh\necho " + tag + "\n")
		l.replaceAsset(tag, "linkerd2-cli-"+tag+"-linux-"+runtime.GOARCH, cli)
		l.replaceAsset(tag, "linkerd2-cli-"+tag+"-linux-"+runtime.GOARCH+".sha256", fmt.Appendf(nil, "%x\n", sha256.Sum256(cli)))
	}
	l.putScripts("")
}

func (l *linkerdLab) putScripts(line string) {
	for _, name := range []string{"install", "install-edge"} {
		l.buckets.Put(runBucket, name, sandbox.Object{Data: "#!/bin/sh\n" + line + "\necho the earlier script\n"})
	}
}

// releaseAndCheck wants nothing to be left waiting: not the sites, and not the publisher.
func (l *linkerdLab) releaseAndCheck(tag, chartVersion string) {
	t := l.t
	result := l.release(tag)
	for _, finding := range result.Findings {
		equal(t, finding.Subject+" "+finding.Detail, finding.State, reconcile.OK)
	}
	rec := result.Record
	ran := 0
	for _, check := range rec.Gate.Checks {
		if check.Reason == "" {
			ran++
		}
	}
	equal(t, "the suites that ran", ran, 12)
	equal(t, "what the website was told", l.heads()[rec.Channel], tag)
	equal(t, "Artifact Hub's file", l.buckets.Objects(helmBucket)[rec.Channel+"/artifacthub-repo.yml"].Data, "repositoryID: the-"+rec.Channel+"-repository\n")

	published, _ := l.box.GitHub.Release(repository, tag)
	for _, suffix := range []string{"linux-amd64", "linux-arm64", "darwin", "darwin-arm64", "windows.exe"} {
		name := "linkerd2-cli-" + tag + "-" + suffix
		cli, sum := must(l.box.GitHub.ReadAsset(repository, published.ID, name)), must(l.box.GitHub.ReadAsset(repository, published.ID, name+".sha256"))
		equal(t, name, record.Digest(cli)+"\n", "sha256:"+string(sum))
	}

	helmRepository := []string{"--repo", l.web + "/" + helmBucket + "/" + rec.Channel, "--version", chartVersion}
	helm := func(args ...string) string { return l.run("helm", append(args, helmRepository...)...) }
	rendered := helm("template", "linkerd-control-plane", "--set", "identityTrustAnchorsPEM=a") + helm("template", "linkerd-viz")
	equal(t, "whether the README has the version", strings.Contains(helm("show", "readme", "linkerd2-cni"), "Version "+chartVersion), true)
	registry := &oci.Client{Transport: l.box.Registry.Transport(), Keychain: l.box.Registry.Keychain()}
	for _, name := range []string{"controller", "debug", "metrics-api", "proxy", "tap", "web"} {
		equal(t, "whether a chart runs "+name, strings.Contains(rendered, "cr.l5d.io/linkerd/"+name+":"+tag), true)
		image := "ghcr.io/linkerd/" + name
		var platforms []string
		for _, manifest := range must(must(must(registry.Get(t.Context(), image+":"+tag)).ImageIndex()).IndexManifest()).Manifests {
			platforms = append(platforms, manifest.Platform.Architecture)
		}
		equal(t, "the platforms of "+name, platforms, []string{"amd64", "arm64"})
		isSigned := func(f reconcile.Finding) bool { return f.Surface == "signed" && f.Subject == image }
		equal(t, "whether the signatures of "+name+" verify", slices.ContainsFunc(result.Findings, isSigned), true)
	}
}

// listed returns the version of every entry in a channel's index, after its chart's name.
func (l *linkerdLab) listed(channel string) (charts []string) {
	for name, entries := range parseIndex(l.buckets.Objects(helmBucket)[channel+"/index.yaml"].Data).Entries {
		for _, entry := range entries {
			charts = append(charts, name+" "+entry.Version)
		}
	}
	return slices.Sorted(slices.Values(charts))
}

func withLinkerdCharts(earlier []string, version string) []string {
	all := slices.Clone(earlier)
	for _, name := range []string{"linkerd-control-plane", "linkerd-crds", "linkerd-multicluster", "linkerd-viz", "linkerd2-cni"} {
		all = append(all, name+" "+version)
	}
	return slices.Sorted(slices.Values(all))
}

// install pipes a served script to a shell, and returns the version that the installed CLI prints.
func (l *linkerdLab) install(script, installed string, env ...string) string {
	l.t.Helper()
	c := newComputer(l.t, "curl", "sha256sum", "openssl")
	c.env = append([]string{"SYSTEM=Linux", "MACHINE=" + runtime.GOARCH}, env...)
	if out, err := c.pipe(l.run("curl", "--fail", "--silent", l.web+"/"+runBucket+"/"+script)); err != nil {
		l.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return c.run(installed)
}

func TestLinkerdsWholeProcess(t *testing.T) {
	t.Parallel()
	l := newLinkerdLab(t)
	l.addHistory()
	edge, stable, before := l.listed("edge"), l.listed("stable"), l.buckets.Objects(helmBucket)
	equal(t, "the earlier entries", len(edge), 6*48+1)

	l.tag("edge-25.5.2")
	l.refuses("edge-25.5.2", fault.ExitRefused, "install-edge on gs://run.linkerd.io was not written by Slipway")
	l.putScripts("# Generated by Slipway from " + repository + ". Edits are overwritten.")
	l.releaseAndCheck("edge-25.5.2", "2025.5.2")
	l.finished("edge-25.5.2")
	equal(t, "the stable index", l.listed("stable"), stable)

	l.repo.Git("checkout", "--quiet", "-b", "release/stable-2.14", "stable-2.14.0")
	l.tag("stable-2.14.1")
	l.releaseAndCheck("stable-2.14.1", "2.14.1")
	must(l.verify("edge-25.5.2"))
	equal(t, "the edge index", l.listed("edge"), withLinkerdCharts(edge, "2025.5.2"))
	equal(t, "the stable index", l.listed("stable"), withLinkerdCharts(stable, "2.14.1"))
	after := l.buckets.Objects(helmBucket)
	for key := range before {
		equal(t, "whether "+key+" is untouched", after[key] == before[key], filepath.Base(key) != "index.yaml")
	}

	const cli = ".linkerd2/bin/linkerd"
	equal(t, "install", l.install("install", cli), "stable-2.14.1")
	equal(t, "install-edge", l.install("install-edge", cli), "edge-25.5.2")
	equal(t, "an earlier release, elsewhere", l.install("install-edge", "opt/bin/linkerd", "LINKERD2_VERSION=edge-25.5.1", "INSTALLROOT=opt"), "edge-25.5.1")
	shellcheck(t, l.buckets.Objects(runBucket)["install"].Data)

	l.withdrawn("edge-25.5.2")
	equal(t, "the edge index after a withdrawal", l.listed("edge"), edge)
	equal(t, "install-edge and the website", []string{l.install("install-edge", cli), l.heads()["edge"]}, []string{"edge-25.5.1", "edge-25.5.1"})
}
