//go:build e2e

package cluster

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/version"
)

// A project publishes a signed feed, and the charts of its one package "core", into a folder.
type project struct {
	t         *testing.T
	name, dir string
	key       crypto.Signer
	feed      *feed.Feed
}

func newProject(t *testing.T, name string) *project {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	p := &project{t: t, name: name, dir: t.TempDir(), key: key, feed: feed.New(name, "stable")}
	public, err := envelope.MarshalKey(key.Public())
	check(t, err)
	check(t, os.WriteFile(p.keyFile(), public, 0o600))
	return p
}

func (p *project) feedFile() string          { return filepath.Join(p.dir, "feed.json") }
func (p *project) keyFile() string           { return filepath.Join(p.dir, "cosign.pub") }
func (p *project) chartFile(v string) string { return filepath.Join(p.dir, "core-"+v+".tgz") }

func (p *project) expand(text, v string) string {
	return strings.NewReplacer("PRODUCT", p.name, "VERSION", v).Replace(text)
}

// release publishes version v, with the files of [application] and then those of each addition.
func (p *project) release(v string, additions ...files) {
	chart := application()
	for _, more := range additions {
		maps.Copy(chart, more)
	}
	p.publish(v, p.addChart("core", v, chart))
}

// addChart writes a package's archive.
func (p *project) addChart(name, v string, chart files, needs ...string) feed.Package {
	archive, file := p.pack(name, v, chart), name+"-"+v+".tgz"
	check(p.t, os.WriteFile(filepath.Join(p.dir, file), archive, 0o600))
	return feed.Package{
		Name: name, Chart: name, ReleaseName: name, Version: v, Needs: needs,
		Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(archive)), Locations: []string{file},
	}
}

func (p *project) publish(v string, packages ...feed.Package) {
	p.feed.Add("stable", feed.Release{ID: feed.ID{Tag: "v" + v, Version: version.MustParse(v)}, Packages: packages})
	signed, err := p.feed.Sign(time.Now(), 24*time.Hour, p.key)
	check(p.t, err)
	check(p.t, os.WriteFile(p.feedFile(), signed, 0o600))
}

func (p *project) pack(folder, v string, chart files) []byte {
	var buffer bytes.Buffer
	zipped := gzip.NewWriter(&buffer)
	archive := tar.NewWriter(zipped)
	for name, text := range chart {
		// Without the comment, a file that starts with a brace would be read as JSON.
		text = "# YAML\n" + p.expand(text, v) + "\n"
		check(p.t, archive.WriteHeader(&tar.Header{Name: folder + "/" + name, Mode: 0o644, Size: int64(len(text))}))
		_, err := archive.Write([]byte(text))
		check(p.t, err)
	}
	check(p.t, errors.Join(archive.Close(), zipped.Close()))
	return buffer.Bytes()
}
