package build

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const listedProject = `project: tern
images: [{name: ui, repositories: [r.example/ui], base: scratch, files: [{src: docs}]}]
charts:
  packages:
    - {name: core, path: chart, values: {image: '{{ image "ui" }}'}, lintValues: {needed: some}}
`

func listedRequest(t *testing.T, more string) Request {
	req := request(t, listedProject+more, 0o644)
	for name, text := range map[string]string{
		"Chart.yaml": `apiVersion: v2
name: tern
version: 0.0.0
annotations:
  artifacthub.io/images: |
    - {name: compiled-in, image: quay.io/other/agent:2}
    - {name: stale, image: busybox:0.9}
`,
		"values.yaml": "image: none\nmetrics: {enabled: false}\nbroken: {enabled: false}\n",
		"templates/pods.yaml": `apiVersion: v1
kind: Pod
metadata: {name: ui}
spec:
  containers:
    - {name: ui, image: "{{ .Values.image }}", args: [--sidecar-image=envoy:1]}
    - {name: theirs, image: "{{ required "give one" .Values.needed }}:1"}
    {{- if .Values.metrics.enabled }}
    - {name: metrics, image: quay.io/other/metrics:3}
    {{- end }}
    {{- if .Values.broken.enabled }}{{ .Values.no.such }}{{ end }}
---
apiVersion: v1
kind: Pod
metadata: {name: test, annotations: {helm.sh/hook: test}}
spec: {containers: [{name: test, image: "busybox:1.37"}]}
`,
	} {
		must(0, os.WriteFile(filepath.Join(req.Source, "chart", name), []byte(text), 0o644))
	}
	return req
}

func TestImageList(t *testing.T) {
	req := listedRequest(t, "")
	result := must(Run(t.Context(), req))
	equal(t, "docker.io/library/busybox:1.37\ndocker.io/library/envoy:1\nquay.io/other/agent:2\nquay.io/other/metrics:3\n"+
		"r.example/ui:v1.2.3_b@"+result.Images[0].Digest+"\n", text(req.Dist, "assets", ImageListName))
	equal(t, result.Assets, must(Load(req.Config, req.Vars, req.Dist, nil, result.Summary())).Assets)

	sealedBefore := listedRequest(t, "")
	sealedBefore.NoImageList = true
	result = must(Run(t.Context(), sealedBefore))
	equal(t, false, strings.Contains(text(sealedBefore.Dist, "assets", ChecksumsName), ImageListName))
	equal(t, result.Assets, must(Load(req.Config, req.Vars, sealedBefore.Dist, nil, result.Summary())).Assets)
}

func TestAProjectsOwnImageListStays(t *testing.T) {
	for name, more := range map[string]string{
		"Images.txt": "downloads: [{name: Images.txt, format: file, files: [{src: docs/guide.md}]}]\n",
		"images.txt": `hooks: {after: [{run: [sh, -c, 'cp docs/guide.md "$SLIPWAY_ASSETS/images.txt"']}]}` + "\n",
	} {
		req := listedRequest(t, more)
		result := must(Run(t.Context(), req))
		equal(t, "Read me.\n", text(req.Dist, "assets", name))
		equal(t, false, result.Summary().ImageList)
	}
}
