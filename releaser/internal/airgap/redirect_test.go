package airgap_test

import (
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/manifest"
	"github.com/slipway/slipway/releaser/version"
)

func redirect(images ...airgap.Image) (*airgap.Redirect, error) {
	registry := airgap.Registry{Location: airgap.Location{Prefix: "in.test/m", Project: "tern"}, List: airgap.List{"v1.0.0": images}}
	return registry.Redirect(&feed.Release{
		ID:     feed.ID{Tag: "v1.0.0", Version: version.MustParse("1.0.0")},
		Images: []feed.Image{{Name: "tern", Digest: digest("1"), Locations: []string{"cr.acme.io/tern", "ghcr.io/acme/tern"}}},
	})
}

func brought() *airgap.Redirect {
	return must(redirect(
		airgap.Image{Reference: "ghcr.io/acme/tern@" + digest("1"), Digest: digest("1")},
		airgap.Image{Reference: "docker.io/library/redis:7", Digest: digest("2")},
		airgap.Image{Reference: "docker.io/library/busybox:latest", Digest: digest("3")},
		airgap.Image{Reference: "quay.io/a/b:v2", Digest: digest("4")},
		airgap.Image{Reference: "docker.io/library/auto:latest"},
		airgap.Image{Reference: "quay.io/a/skipped@" + digest("5")},
	))
}

// object reads the fields of an object. TERN, REDIS and <B> in them are repositories in the registry, and D1 to D5 digests.
func object(kind, fields string) []manifest.Object {
	fields = strings.NewReplacer("TERN", "in.test/m/ghcr.io/acme/tern", "REDIS", "in.test/m/docker.io/library/redis", "<B>", "in.test/m/quay.io/a/b",
		"D1", digest("1"), "D2", digest("2"), "D3", digest("3"), "D4", digest("4"), "D5", digest("5")).Replace(fields)
	return must(manifest.Parse("apiVersion: v1\nkind: " + kind + "\n" + fields))
}

func TestImagesAreRedirectedWhereverTheyAreNamed(t *testing.T) {
	for _, c := range [][2]string{
		{`containers: [{image: "ghcr.io/acme/tern:v1.0.0@D1"}]`, `containers: [{image: "TERN:v1.0.0@D1"}]`},
		{`containers: [{image: "cr.acme.io/tern@D1"}]`, `containers: [{image: "TERN@D1"}]`},
		{`containers: [{image: "cr.acme.io/tern:1.0.0"}]`, `containers: [{image: "TERN:1.0.0@D1"}]`},
		{`initContainers: [{image: busybox}]`, `initContainers: [{image: "in.test/m/docker.io/library/busybox:latest@D3"}]`},
		{`containers: [{image: "index.docker.io/library/redis:7"}]`, `containers: [{image: "REDIS:7@D2"}]`},
		{`args: ["--cache-image=redis:7", --job-image, "redis:7", "-h=quay.io/a/b:v2,cr.acme.io/tern@D1"]`,
			`args: ["--cache-image=REDIS:7@D2", --job-image, "REDIS:7@D2", "-h=<B>:v2@D4,TERN@D1"]`},
		{`args: [--image=quay.io/a/b, --image-tag=v2]`, `args: [--image=<B>, "--image-tag=v2@D4"]`},
		{`env: [{name: RELATED_IMAGE_DB, value: "redis:7"}]`, `env: [{name: RELATED_IMAGE_DB, value: "REDIS:7@D2"}]`},
		{`env: [{name: DB_IMAGE, value: redis}, {name: DB_VERSION, value: "7"}]`, `env: [{name: DB_IMAGE, value: REDIS}, {name: DB_VERSION, value: "7"}]`},
		{`image: {repository: redis, tag: "7"}`, `image: {repository: REDIS, tag: "7@D2"}`},
		{`image: {repository: cr.acme.io/tern, tag: v1.0.0, digest: "D1"}`, `image: {repository: TERN, tag: v1.0.0, digest: "D1"}`},
		{`image: {registry: docker.io, repository: redis, tag: "7"}`, `image: {registry: in.test/m/docker.io/library, repository: redis, tag: "7@D2"}`},
		{`image: {registry: cr.acme.io, name: tern, tag: "v1.0.0@D1"}`, `image: {registry: in.test/m/ghcr.io/acme, name: tern, tag: "v1.0.0@D1"}`},
		{`image: {registry: quay.io, repository: a/b, tag: ""}`, `image: {registry: in.test/m/quay.io, repository: a/b, tag: ""}`},
		{`proxy: quay.io/a/b`, `proxy: <B>`},
		{`a: "é: 1 # kept\r\nimage:\r\n  name: 'redis'\r\n  tag: 7\r\n"`, `a: "é: 1 # kept\r\nimage:\r\n  name: 'REDIS'\r\n  tag: \"7@D2\"\r\n"`},
		{`a: '{"é":1,"image":{"tag":"7","repository":"redis"},"b":"quay.io/a/b:v2"}'`, `a: '{"é":1,"image":{"tag":"7@D2","repository":"REDIS"},"b":"<B>:v2@D4"}'`},
		{`a: '{"b":"{\"image\":\"redis:7\"}"}'`, `a: '{"b":"{\"image\":\"REDIS:7@D2\"}"}'`},
		{`a: "crane pull ${IMAGE:-quay.io/a/b:v2} docker://quay.io/a/b:v2"`, `a: "crane pull ${IMAGE:-<B>:v2@D4} docker://<B>:v2@D4"`},
		{`jsonPatch: "- value: {image: quay.io/a/b:{{ .Values.tag }}}"`, `jsonPatch: "- value: {image: <B>:{{ .Values.tag }}}"`},
		// These only resemble one.
		{`args: ["--cache=redis:7", redis, "https://quay.io/a/b:v2", "https://quay.io/a/b", "quay.io/a/b-docs:v2", "x.io/quay.io/a/b:v2", "quay.io/a/b:v20"]`},
		{`a: "See quay.io/a/b for more.\n# image: redis:7\n"`},
		{`metadata: {name: redis, labels: {image: "redis:7"}}`},
		{`chart: {name: redis, version: "7"}`},
		{`containers: [{image: auto}, {image: "quay.io/a/skipped@D5"}, {image: "REDIS:7@D2"}]`},
	} {
		got, want := object("Thing", c[0]), object("Thing", c[0])
		if c[1] != "" {
			want = object("Thing", c[1])
		}
		for range 2 { // the second time changes nothing
			missing := brought().Apply(got, nil)
			if diff := cmp.Diff(want, got); diff != "" || missing != nil {
				t.Errorf("%s: missing %v, -want +got:\n%s", c[0], missing, diff)
			}
		}
	}
	secret := func(image string) []manifest.Object {
		return object("Secret", "data: {key: /w==, config: "+base64.StdEncoding.EncodeToString([]byte("image: "+image))+"}")
	}
	got := secret("redis:7")
	brought().Apply(got, nil)
	if diff := cmp.Diff(secret("in.test/m/docker.io/library/redis:7@"+digest("2")), got); diff != "" {
		t.Error(diff)
	}
}

func TestAMissingImageIsNamedUnlessTheUserChoseIt(t *testing.T) {
	defaults := map[string]any{"image": map[string]any{"repository": "redis", "tag": "7"}, "extra": "quay.io/a/c:1"}
	for _, c := range []struct{ image, key, value, missing string }{
		{"quay.io/a/c:1", "enabled", "yes", "quay.io/a/c:1"},
		{"quay.io/a/c:1", "extra", "quay.io/a/c:1", "quay.io/a/c:1"},
		{"redis:8", "imageTag", "8", "docker.io/library/redis:8"},
		{"redis:8", "address", "redis:6379", "docker.io/library/redis:8"},
		{"redis:7@" + digest("5"), "", "", "docker.io/library/redis:7@" + digest("5")},
		{"own.test/redis:8", "image", "own.test/redis:8", ""},
		{"own.test/x/redis:7", "imageRegistry", "own.test/x", ""},
		{"quay.io/team/db:7", "repository", "team/db", ""},
		{"own.test/tern@" + digest("1"), "repository", "own.test/tern", ""},
	} {
		pod := `containers: [{image: "` + c.image + `"}]`
		got := object("Pod", pod)
		missing := brought().Apply(got, airgap.Chosen(map[string]any{c.key: c.value}, defaults))
		if diff := cmp.Diff(object("Pod", pod), got); diff != "" || strings.Join(missing, " ") != c.missing {
			t.Errorf("%+v: missing %v\n%s", c, missing, diff)
		}
	}
}

func TestTheListCannotSwapAPinnedImage(t *testing.T) {
	for _, image := range []airgap.Image{
		{Reference: "ghcr.io/acme/tern@" + digest("1"), Digest: digest("5")},
		{Reference: "ghcr.io/acme/tern:v1.0.0", Digest: digest("5")},
		{Reference: "cr.acme.io/tern:1.0.0", Digest: digest("5")},
		{Reference: "redis:7@" + digest("2"), Digest: digest("5")},
		{Reference: "redis:7", Digest: "sha256:1\nprivileged: true"},
	} {
		if _, err := redirect(image); !errors.Is(err, fault.ErrRefused) {
			t.Errorf("%+v: %v", image, err)
		}
	}
	r := must(redirect(airgap.Image{Reference: "ghcr.io/acme/tern:abc123", Digest: digest("5")}, airgap.Image{Reference: "redis:7", Digest: digest("5")}))
	missing := r.Apply(object("Pod", `containers: [{image: "ghcr.io/acme/tern:abc123"}, {image: "redis:7@D2"}]`), nil)
	if len(missing) != 2 {
		t.Errorf("only %v are missing", missing)
	}
}
