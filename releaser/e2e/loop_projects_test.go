//go:build e2e

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/tools/testbed"
)

// newMeshProject is the small sample with a sidecar and a tracing add-on. Its gate runs on the test's cluster.
func newMeshProject(t *testing.T, registry *testbed.Registry) *project {
	p := newSmallProject(t, registry)
	mesh, err := txtar.ParseFile("testdata/mesh.txtar")
	must(t, err)
	for _, file := range mesh.Files {
		p.repo.Write(map[string]string{file.Name: string(file.Data)})
	}
	p.edit(config.FileName, "\ndownloads:\n", "  - {name: proxy, main: ./cmd/proxy, stamp: *stamp}\n\ndownloads:\n")
	p.edit(config.FileName, "\nimages:\n", fmt.Sprintf("\nimages:\n  - {name: proxy, repositories: [%s/acme/tern-proxy], binaries: [proxy], platforms: [linux/%s]}\n", registry.Host, runtime.GOARCH))
	p.edit(config.FileName, "    - name: viz\n", "    - {name: tracing, path: charts/tern-tracing, needs: [core], optional: true}\n    - name: viz\n")
	p.edit(config.FileName, "gate:\n", "gate:\n  cluster: existing\n  upgradeFrom: []\n")
	return p
}

// newSlipwayProject releases Slipway's own charts, as its slipway.yaml does. The images take the programs that are built already.
func newSlipwayProject(t *testing.T, registry *testbed.Registry) *project {
	own := read(t, "../../"+config.FileName)
	settings := fmt.Sprintf("project: slipway\nnotes: {file: CHANGES.md}\ngate: {cluster: none}\nhooks: {before: [{run: [cp, %[1]s/slipway-operator, %[1]s/slipway-injector, .]}]}\nimages:\n", binDir)
	for _, name := range []string{"operator", "injector"} {
		settings += fmt.Sprintf("  - {name: %[1]s, repositories: [ghcr.io/acme/slipway-%[1]s], platforms: [linux/%[2]s], files: [{src: slipway-%[1]s, dst: /%[1]s}], entrypoint: [/%[1]s]}\n", name, runtime.GOARCH)
	}
	files := map[string]string{
		config.FileName: settings + own[strings.Index(own, "\ncharts:\n"):strings.Index(own, "\npages:")],
		"CHANGES.md":    "# Changes\n\n## v1.0.0\n\nThe first.\n",
		".gitignore":    "/dist/\n",
	}
	must(t, fs.WalkDir(os.DirFS("../.."), "charts", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = read(t, "../../"+path)
		}
		return err
	}))
	return newProjectOf(t, registry, files)
}

// shop is a user's application, which knows of Tern only by a label.
const shop = `
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {slipway.dev/inject: enabled}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 2}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web, tern.io/proxy: enabled}}
    spec:
      containers: [{name: web, image: %q, args: [application]}]
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  type: NodePort
  selector: {app: web}
  ports: [{port: 80, targetPort: 4143, nodePort: 30080}]
`

// ternSpec follows the spec's feed. The sidecar needs a few megabytes, and its bad release over 64.
const ternSpec = `
  packages: [{name: core, values: {logLevel: warn}}]
  upgrade: {mode: Auto}
  notifications: {receivers: [{name: log, type: JSON, urlFrom: {secretName: webhook}}]}
  dataPlane: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}}
  validation:
    delay: 3s
    period: 10s
    interval: 1s
    probes: [{name: shop, service: {namespace: shop, name: web, port: 80, path: /ready}, contains: shop, timeout: 1m}]
    prometheus: {url: "http://%s", timeout: 1m}
    queries:
      - name: sidecar-memory
        query: last_over_time(tern_proxy_heap_bytes[5m])
        baseline: {maxIncreasePercent: 50, tolerance: 20000000}
`
