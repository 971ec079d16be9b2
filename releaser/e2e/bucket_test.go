//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/bucket"
	"github.com/slipway/slipway/releaser/internal/publish/bucket/cloud"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/sandbox"
	"github.com/slipway/slipway/tools/testbed"
)

func TestSeaweedFS(t *testing.T) {
	s3 := testbed.StartS3(t, "helm")
	for _, pair := range s3.Env {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	open := cloud.Opener(httpx.Options{})
	t.Run("conditional writes", func(t *testing.T) { oneWriterWins(t, open(s3.URL("race"), "")) })
	t.Run("releases", func(t *testing.T) { releaseToBucket(t, s3, open(s3.URL("edge"), "")) })
}

// oneWriterWins has several writers create an object at once, and then replace the version that all have read.
func oneWriterWins(t *testing.T, store bucket.Store) {
	for round := range 2 {
		old, err := store.Read(t.Context(), "contested", 100)
		must(t, err)
		var won atomic.Int32
		var writers sync.WaitGroup
		for writer := range 3 {
			writers.Go(func() {
				// SeaweedFS answers some writes that meet with 500.
				err := retry.Default().Do(t.Context(), func() error {
					err := store.Write(t.Context(), "contested", fmt.Append(nil, round, writer), old.Version)
					if err == nil {
						won.Add(1)
					} else if errors.Is(err, bucket.ErrChanged) {
						return nil
					}
					return err
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		if writers.Wait(); won.Load() != 1 {
			t.Errorf("%d writers have replaced the version %q", won.Load(), old.Version)
		}
	}
}

func releaseToBucket(t *testing.T, s3 *testbed.S3, edge bucket.Store) {
	p := newProjectOf(t, &testbed.Registry{DockerConfig: t.TempDir()}, map[string]string{
		config.FileName:           "project: tern\n",
		"CHANGES.md":              "# Changes\n",
		"chart/Chart.yaml":        "apiVersion: v2\nname: tern\nversion: 0.9.0\nappVersion: v0.9.0\n",
		"chart/values.yaml":       "retired: true\n",
		"chart/templates/cm.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: tern}\ndata: {a: {{ .Values.retired | quote }}}\n",
	})
	p.repo.Write(map[string]string{config.FileName: fmt.Sprintf(`project: tern
github: acme/tern
gate: {cluster: none}
pages: {bucket: %q, url: %q}
charts:
  index: {bucket: %q, url: %q}
  packages: [{name: core, path: chart}]
`, s3.URL("site"), s3.Served("site"), s3.URL("edge"), s3.Served("edge"))})

	// The release before Slipway, as a script would have made it.
	p.tag("v0.9.0")
	earlier := t.TempDir()
	p.run("helm", "package", "chart", "--destination", earlier)
	p.run("helm", "repo", "index", earlier, "--url", s3.Served("edge"))
	for _, name := range []string{"tern-0.9.0.tgz", "index.yaml"} {
		must(t, edge.Write(t.Context(), name, []byte(read(t, filepath.Join(earlier, name))), ""))
	}
	p.tag("v1.0.0")
	p.tag("v1.1.0")

	writer := p.env
	p.env = slices.Concat(writer, s3.Login("reader"))
	contains(t, p.fails(fault.ExitInvalid, "slipway", "release", "v1.0.0"), "s3://helm/edge", "access is denied", "s3:PutObject")
	if writes := p.box.Writes(); len(writes) > 0 {
		t.Errorf("a run that may not write to the bucket has written %q", writes)
	}
	// The earlier chart is only in the bucket, and comparing with it needs no credentials.
	p.env = append(slices.Clone(writer), "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=")
	p.repo.Write(map[string]string{"chart/values.yaml": "{}\n", "chart/templates/cm.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: tern}\n"})
	contains(t, p.slipway("diff", "v0.9.0"), "retired")
	p.repo.Git("checkout", "--", ".")
	p.env = writer

	p.releaseAtOnce("v1.0.0", "v1.1.0")
	p.run("helm", "repo", "add", "edge", s3.Served("edge"))
	for _, version := range []string{"0.9.0", "1.0.0", "1.1.0"} {
		dir, name := t.TempDir(), "tern-"+version+".tgz"
		p.run("helm", "pull", "edge/tern", "--version", version, "--destination", dir)
		want := filepath.Join(earlier, name)
		if published, found := p.box.GitHub.Release(repository, "v"+version); found {
			want = p.box.GitHub.AssetPath(published.Assets[slices.IndexFunc(published.Assets, func(a sandbox.Asset) bool { return a.Name == name })])
		}
		if read(t, filepath.Join(dir, name)) != read(t, want) {
			t.Errorf("helm pulls other bytes than those of %s", version)
		}
	}
	for name, want := range map[string]string{
		"edge/tern-1.1.0.tgz": "application/gzip | max-age=31536000, immutable",
		"edge/index.yaml":     "text/yaml; charset=utf-8 | max-age=60, must-revalidate",
		"site/feed.json":      "application/json | max-age=60, must-revalidate",
	} {
		response, err := http.Get(s3.Served(name))
		must(t, err)
		must(t, response.Body.Close())
		contains(t, response.Header.Get("Content-Type")+" | "+response.Header.Get("Cache-Control"), want)
	}
	p.slipway("verify", "v1.0.0")
	if _, err := os.Stat(filepath.Join(p.origin, "refs/heads/gh-pages")); err == nil {
		t.Error("a pages branch was made")
	}

	p.slipway("feed", "withdraw", "v1.1.0", "--reason", "bad")
	p.run("helm", "repo", "update")
	contains(t, p.run("helm", "show", "chart", "edge/tern"), "version: 1.0.0")
	head, err := httpx.Get(t.Context(), http.DefaultTransport, s3.Served("site/stable.txt"), 100)
	must(t, err)
	contains(t, string(head), "v1.0.0")
}

// releaseAtOnce lets no run write the feed before all have read the index and come to that write.
func (p *project) releaseAtOnce(tags ...string) {
	var arrived atomic.Int32
	all := make(chan struct{})
	p.box.Intercept(func(r sandbox.Request) sandbox.Fault {
		if r.Write && strings.Contains(r.Key, pages.FeedRef) {
			if int(arrived.Add(1)) == len(tags) {
				close(all)
			}
			select {
			case <-all:
			case <-time.After(time.Minute):
				p.t.Error("not every run came to the feed")
			}
		}
		return sandbox.Fault{}
	})
	var runs errgroup.Group
	for _, tag := range tags {
		cmd := p.command("slipway", "release", tag)
		cmd.Dir = gittest.Clone(p.t, p.origin).Dir
		runs.Go(func() error {
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("releasing %s: %w\n%s", tag, err, out)
			}
			return nil
		})
	}
	must(p.t, runs.Wait())
}
