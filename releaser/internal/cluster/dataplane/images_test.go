package dataplane

import (
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

const proxy = "registry.test/tern/proxy"

func sum(digit string) string { return "sha256:" + strings.Repeat(digit, 64) }

// sidecar is the proxy of release v<digit>.
func sidecar(digit string) string { return proxy + "@" + sum(digit) }

// releases differ in their proxies. v1 and v2 share an init image, and only v1 has a debug image.
func releases() map[string][]v1alpha1.Image {
	image := func(name, digit string) v1alpha1.Image {
		return v1alpha1.Image{Name: name, Digest: sum(digit), Repositories: []string{"registry.test/tern/" + name, "docker.io/tern/" + name}}
	}
	return map[string][]v1alpha1.Image{
		"v1": {image("proxy", "1"), image("init", "a"), image("debug", "d")},
		"v2": {image("proxy", "2"), image("init", "a")},
		"v3": {image("proxy", "3"), image("init", "b")},
	}
}

func TestWhichReleaseAPodRuns(t *testing.T) {
	for _, c := range []struct {
		name, target string
		images       []string
		imageID      string
		feedDown     bool
		release      string
		stale        bool
	}{
		{name: "current", target: "v2", images: []string{sidecar("2")}, release: "v2"},
		{name: "older", target: "v2", images: []string{sidecar("1")}, release: "v1", stale: true},
		{name: "newer", target: "v2", images: []string{sidecar("3")}, release: "v3", stale: true},
		{name: "the digest outweighs the tag", target: "v2", images: []string{proxy + ":v2@" + sum("1")}, release: "v1", stale: true},
		{name: "a mirror", target: "v2", images: []string{"mirror.test:5000/p@" + sum("1")}, release: "v1", stale: true},
		{name: "a mirror by tag", target: "v2", images: []string{"mirror.test:5000/p:x"}, imageID: "docker-pullable://mirror.test/p@" + sum("1"), release: "v1", stale: true},
		{name: "the same digest in both", target: "v2", images: []string{"registry.test/tern/init@" + sum("a")}, release: "v2"},
		{name: "the same digest in both, going back", target: "v1", images: []string{"registry.test/tern/init@" + sum("a")}, release: "v1"},
		{name: "a shared image beside an old one", target: "v3", images: []string{"registry.test/tern/init@" + sum("a"), sidecar("2")}, release: "v2", stale: true},
		{name: "a release that the feed lacks", target: "v2", images: []string{sidecar("9")}, release: "unknown", stale: true},
		{name: "the feed is down", target: "v2", images: []string{sidecar("1")}, feedDown: true, release: "unknown", stale: true},
		{name: "Docker Hub's short name", target: "v2", images: []string{"tern/proxy@" + sum("9")}, release: "unknown", stale: true},
		{name: "a tag with a platform's digest", target: "v2", images: []string{proxy + ":v2"}, imageID: proxy + "@" + sum("f"), release: "v2"},
		{name: "an old tag", target: "v2", images: []string{proxy + ":v1"}, release: "v1", stale: true},
		{name: "a floating tag, pulled", target: "v2", images: []string{proxy + ":latest"}, imageID: sidecar("2"), release: "v2"},
		{name: "a floating tag, not yet pulled", target: "v2", images: []string{proxy + ":latest"}, release: "unknown"},
		{name: "another product", target: "v2", images: []string{proxy + "-fork:v1", "nginx"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			known := releases()
			if c.feedDown {
				known = nil
			}
			images := newCatalog(c.target, releases()[c.target], known)
			var p pod
			for _, reference := range c.images {
				if u, ours := images.identify(reference, c.imageID); ours {
					p.uses = append(p.uses, u)
					p.release = images.release(p.uses)
				}
			}
			if p.release != c.release || p.stale() != c.stale {
				t.Errorf("got release %q, stale %t; want %q, %t", p.release, p.stale(), c.release, c.stale)
			}
		})
	}
}
