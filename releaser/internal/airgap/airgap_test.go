package airgap_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/manifest"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func digest(c string) string { return "sha256:" + strings.Repeat(c, 64) }

func TestNamesInTheRegistry(t *testing.T) {
	at := must(airgap.NewLocation("oci://inner.test:5000/a/b/", "tern"))
	for got, want := range map[string]string{
		at.String():                        "oci://inner.test:5000/a/b/tern",
		at.Feed():                          "inner.test:5000/a/b/tern:feed",
		at.Chart("Core"):                   "inner.test:5000/a/b/tern/charts/core",
		at.Image("redis"):                  "inner.test:5000/a/b/docker.io/library/redis",
		at.Image("index.docker.io/a/b"):    "inner.test:5000/a/b/docker.io/a/b",
		at.Image("Example.com:5000/x/y_z"): "inner.test:5000/a/b/example.com_5000/x/y_z",
		at.Image("[::1]:5000/xy"):          "inner.test:5000/a/b/1_5000/xy",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for _, bad := range []string{"oci://", "oci://inner.test", "oci://inner.test:5000", "oci://mirror/tern", "oci://inner.test/Tern",
		"oci://inner.test/tern:feed", "oci://me:hunter2@inner.test/tern", "https://inner.test/tern"} {
		if _, err := airgap.ParseLocation(bad); !errors.Is(err, fault.ErrInvalid) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", bad, err)
		}
	}
}

func TestContentsComeBackFromARegistry(t *testing.T) {
	box := must(sandbox.Start(sandbox.Options{Dir: t.TempDir()}))
	defer box.Close()
	registry := &oci.Client{Transport: box.Registry.Transport(), Keychain: box.Registry.Keychain()}
	at := must(airgap.ParseLocation("oci://inner.test/mirror/tern"))
	if _, err := airgap.Read(t.Context(), registry, at); !errors.Is(err, oci.ErrNotFound) {
		t.Fatalf("an empty registry: %v", err)
	}
	first := airgap.List{"v1": {{Reference: "r.io/b:1", Digest: digest("1")}, {Reference: "r.io/c:1"}}}
	later := airgap.List{"v1": {{Reference: "r.io/b:1", Digest: digest("2")}, {Reference: "r.io/c:1", Digest: digest("3")}}, "v2": nil}
	contents := airgap.Contents{Feed: []byte("{ \"signed\": 1 }\n"), List: first.Merge(later)}
	if err := registry.PushAs(t.Context(), at.Feed(), must(contents.Artifact())); err != nil {
		t.Fatal(err)
	}
	contents.List = airgap.List{"v1": {{Reference: "r.io/b:1", Digest: digest("1")}, {Reference: "r.io/c:1", Digest: digest("3")}}, "v2": {}}
	if diff := cmp.Diff(contents, must(airgap.Read(t.Context(), registry, at))); diff != "" {
		t.Error(diff)
	}
}

func TestFindImages(t *testing.T) {
	objects := must(manifest.Parse(`
apiVersion: v1
kind: Pod
metadata: {name: a, labels: {image: "label:1"}}
spec:
  containers:
    - name: a
      image: busybox
      args: [--sidecar-image=envoy:1, --init-image, "a/init:2", "--cache=redis:6379", "--helper=quay.io/a/helper:3", "https://quay.io/a/b:4"]
      env: [{name: JOB_IMAGE, value: quay.io/a/job}, {name: JOB_IMAGE_TAG, value: "5"}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: a}
data:
  config.yaml: |
    # image: old:1
    proxy:
      image: {registry: quay.io, repository: a/proxy, tag: 6}
    tools: {"image": "tools:7"}
    meshVersion: "6"
    init: {version: "5"}
    debug:
      image: {name: quay.io/a/debug, version: ""}
    web: {image: "quay.io/a/web:6"}
    far: {image: {name: quay.io/b/far}}
    source: quay.io/a/source
`))
	want := []airgap.Found{
		{Reference: "docker.io/a/init:2", Certain: true},
		{Reference: "docker.io/library/busybox:latest", Certain: true},
		{Reference: "docker.io/library/envoy:1", Certain: true},
		{Reference: "docker.io/library/tools:7", Certain: true},
		{Reference: "quay.io/a/debug:6", Certain: false},
		{Reference: "quay.io/a/helper:3", Certain: false},
		{Reference: "quay.io/a/job:5", Certain: true},
		{Reference: "quay.io/a/proxy:6", Certain: true},
		{Reference: "quay.io/a/web:6", Certain: true},
	}
	if diff := cmp.Diff(want, airgap.FindImages(objects...)); diff != "" {
		t.Error(diff)
	}
}
