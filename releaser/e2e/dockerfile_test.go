//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/sample"
	"github.com/slipway/slipway/tools/testbed"
)

const dockerfileImages = `project: tern
hooks: {before: [[sh, -c, 'umask 077; echo made >web/made.txt']]}
binaries: [{name: tern, main: ./cmd/tern, stamp: {main.version: "{{ .Tag }}"}}]
images:
  - {name: cli, repositories: [REGISTRY/acme/cli], dockerfile: Dockerfile, binaries: [tern]}
  - name: web
    repositories: [REGISTRY/acme/web]
    platforms: [linux/amd64]
    dockerfile: web/Dockerfile
    context: web
    target: site
    buildArgs: {VERSION: "{{ .Version }}, and more"}
`

// engines lists those that the testbed has.
func engines() []string {
	if os.Getenv("KIND_EXPERIMENTAL_PROVIDER") == config.EnginePodman {
		return []string{config.EnginePodman, config.EngineBuildah}
	}
	return []string{config.EngineDocker}
}

func TestDockerfileImagesShip(t *testing.T) {
	for _, engine := range engines() {
		t.Run(engine, func(t *testing.T) {
			p := newProject(t, testbed.StartRegistry(t))
			p.env = append(p.env, "SLIPWAY_IMAGE_ENGINE="+engine)
			p.repo.Write(map[string]string{
				config.FileName:  strings.ReplaceAll(dockerfileImages, "REGISTRY", p.registry.Host),
				"Dockerfile":     "FROM scratch\nARG TARGETPLATFORM\nCOPY tern /tern\nCOPY $TARGETPLATFORM/tern /bin/tern\nENTRYPOINT [\"/tern\"]\n",
				"web/Dockerfile": "FROM scratch AS site\nARG VERSION\nENV VERSION=$VERSION\nCOPY made.txt /\nFROM scratch\nCOPY missing /\n",
			})
			p.tag(sample.Tag)
			rec := decode[release.Result](t, p.slipway("release", "--output", "json")).Record
			p.acceptRegistry(rec)
			cli, web := rec.Images[0].Locations()[0].ByTag(), rec.Images[1].Locations()[0].ByTag()
			contains(t, p.run("crane", "config", web), "VERSION=1.0.0, and more", `"org.opencontainers.image.revision":"`+rec.Commit)
			contains(t, p.run("crane", "config", "--platform=linux/arm64", cli), `"architecture":"arm64"`)
			dir := t.TempDir()
			contains(t, p.run("sh", "-c", `crane export "$0" | tar -tv`, web), "-rw-r--r--", "made.txt")
			p.run("sh", "-c", `crane export --platform "$1" "$0" | tar -xC "$2"`, cli, "linux/"+runtime.GOARCH, dir)
			contains(t, p.run(filepath.Join(dir, "bin/tern")), "tern "+sample.Tag)
			contains(t, read(t, filepath.Join(p.repo.Dir, "dist/assets/cli-v1.0.0.image.spdx.json")), `"/bin/tern"`, `"/tern"`, "pkg:golang/stdlib@")
			if left := p.run(engine, "images"); strings.Contains(left, "slipway-build") {
				t.Errorf("images were left:\n%s", left)
			}
			if engine == config.EngineDocker {
				return // its default builder may not date files by the commit
			}
			out := t.TempDir()
			for _, shard := range []string{"--shard=linux-amd64", "--shard=linux-arm64", "--results=" + out} {
				p.slipway("build", "--rebuild", shard, "--out", out)
			}
			contains(t, read(t, filepath.Join(out, "build/images/cli/index.json")), rec.Images[0].Digest)
			contains(t, read(t, filepath.Join(out, "build/images/web/index.json")), rec.Images[1].Digest)

			p.edit(config.FileName, "    target: site\n", "")
			contains(t, p.fails(fault.ExitFailed, "slipway", "release", "--dry-run", "--offline"), "web/Dockerfile for linux/amd64", "missing")
		})
	}
}

// A suite's job sets up for itself the upgraded cluster that the suite would have had.
func TestSuiteJobOnKind(t *testing.T) {
	const tag = "v1.1.0"
	p := newProject(t, testbed.StartRegistry(t))
	p.edit(config.FileName, "    binaries: [controller]\n", "    binaries: [controller]\n    dockerfile: Dockerfile\n")
	p.edit(config.FileName, "[go, run, ./test/smoke], ownCluster: true", `[sh, -c, 'kubectl get pods -A -o yaml | grep "imageID.*$0"', '{{ imageDigest "controller" }}']`)
	p.repo.Write(map[string]string{"Dockerfile": "FROM scratch\nCOPY controller /usr/local/bin/\nUSER 65532\nENTRYPOINT [\"/usr/local/bin/controller\"]\n"})
	p.tag(sample.Tag)
	p.slipway(append(untested(sample.Tag), "--skip-gate", "smoke")...)
	p.tag(tag)

	secrets, out := p.env, t.TempDir()
	p.env = append(slices.Clone(secrets), "COSIGN_PRIVATE_KEY=", "COSIGN_PASSWORD=")
	p.slipway("build", "--out", out)
	output := p.fails(fault.ExitOK, "slipway", "gate", "--suite", "smoke", "--results", out, "--out", out)
	contains(t, output, "begun earlier", "upgrading from "+sample.Tag)
	for _, cluster := range testbed.Clusters(t) { // other tests have theirs
		if strings.Contains(output, cluster) {
			t.Errorf("the cluster %s was left", cluster)
		}
	}

	p.env = secrets
	contains(t, p.fails(fault.ExitRefused, "slipway", "release", "--results", out), "no result of suite install")
	tested := decode[release.Result](t, p.slipway(append(untested(tag), "--results", out, "--output", "json")...)).Record.Gate
	if tested.Cluster != "kind" || !slices.Contains(tested.Checks, record.Check{Name: "smoke", Result: "passed", Tries: 1}) {
		t.Errorf("the record has %+v", tested)
	}
}
