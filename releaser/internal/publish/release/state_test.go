package release_test

import (
	"archive/tar"
	"bytes"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"go.yaml.in/yaml/v3"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
)

// files returns what a ref of a bare repository holds, or nothing if it is absent.
func files(dir, ref string) map[string]string {
	held := map[string]string{}
	out, err := exec.Command("git", "--git-dir", dir, "archive", ref).Output()
	for reader := tar.NewReader(bytes.NewReader(out)); err == nil; {
		var header *tar.Header
		if header, err = reader.Next(); err == nil && header.Typeflag == tar.TypeReg {
			held[header.Name] = string(must(io.ReadAll(reader)))
		}
	}
	return held
}

// pages returns what the pages branch and the site's bucket hold.
func (l *lab) pages() map[string]string {
	held := files(l.origin.Dir, "refs/heads/gh-pages")
	if l.buckets != nil {
		for key, object := range l.buckets.Objects(siteBucket) {
			held[strings.TrimPrefix(key, "gull/")] = object.Data
		}
	}
	return held
}

func (l *lab) trust() []crypto.PublicKey { return []crypto.PublicKey{l.key.Public()} }

// feed returns the served feed, verified as a cluster would.
func (l *lab) feed() *feed.Feed {
	return must(feed.Verify([]byte(l.pages()[pages.FeedFile]), feed.Trust{Keys: l.trust(), Now: l.clients.Now()}))
}

type helmIndex struct{ Entries map[string][]indexEntry }

type indexEntry struct {
	Version, Digest, Created string
	URLs                     []string
}

func parseIndex(text string) (index helmIndex) {
	if err := yaml.Unmarshal([]byte(text), &index); err != nil {
		panic(err)
	}
	return index
}

func (l *lab) indexedVersions() (versions []string) {
	for _, entry := range parseIndex(l.pages()["charts/index.yaml"]).Entries["gull"] {
		versions = append(versions, entry.Version)
	}
	return slices.Sorted(slices.Values(versions))
}

// pointers says which release each pointer names.
func (l *lab) pointers() map[string]string {
	named := map[string]string{"github": l.box.GitHub.Latest(repository), "stable.txt": l.pages()["stable.txt"]}
	tags := l.box.Registry.Tags(imageRepo)
	isVersion := regexp.MustCompile(`^(v|edge-)`).MatchString
	for floating, digest := range tags {
		for name, other := range tags {
			if other == digest && isVersion(name) && !isVersion(floating) {
				named[floating] = name
			}
		}
	}
	return named
}

func (l *lab) pullRequests() (list []string) {
	for _, pull := range l.box.GitHub.PullRequests(websiteRepo) {
		site := files(must(l.box.GitHub.CreateRepo(websiteRepo)), pull.Head)
		list = append(list, pull.State+" "+strings.TrimSpace(site["install.sh"]))
	}
	return list
}

// state describes everything that a release leaves, apart from signature bytes and ids.
func (l *lab) state() map[string]string {
	state := map[string]string{
		"refs":          l.origin.Git("for-each-ref", "--format=%(refname)"),
		"claims":        fmt.Sprint(files(l.origin.Dir, record.ClaimsRef)),
		"owned files":   files(l.origin.Dir, pages.FeedRef)["owned.json"],
		"latest":        l.box.GitHub.Latest(repository),
		"pull requests": fmt.Sprint(l.pullRequests()),
	}
	for name, content := range l.pages() {
		if state["pages "+name] = record.Digest([]byte(content)); name == pages.FeedFile {
			state["pages "+name] = string(must(json.Marshal(l.feed())))
		}
	}
	for _, r := range l.box.GitHub.Releases(repository) {
		state["release "+r.Tag] += fmt.Sprintf("draft=%t prerelease=%t %q;", r.Draft, r.Prerelease, r.Body)
		for _, asset := range r.Assets {
			key := "asset " + r.Tag + " " + asset.Name
			if state[key] = asset.State + asset.Digest; strings.HasSuffix(asset.Name, ".sig") || strings.HasSuffix(asset.Name, ".sigstore.json") {
				state[key] = asset.State
			} else if asset.Name == record.FileName {
				rec := must(record.Open(must(os.ReadFile(l.box.GitHub.AssetPath(asset))), l.trust()))
				for i := range rec.Assets {
					rec.Assets[i].Signature, rec.Assets[i].Bundle = "", ""
				}
				rec.Attestation = ""
				state[key] = string(must(json.Marshal(rec)))
			}
		}
	}
	for _, repo := range l.box.Registry.Repositories() {
		for name, digest := range l.box.Registry.Tags(repo) {
			if state[repo+":"+name] = digest; strings.HasPrefix(name, "sha256-") {
				state[repo+":"+name] = fmt.Sprint(len(l.manifest(repo, digest).Layers), " layers")
			}
		}
	}
	if l.moreState != nil {
		l.moreState(state)
	}
	return state
}

type manifest struct {
	Config            *v1.Descriptor
	Layers, Manifests []v1.Descriptor
}

// manifest fails the test unless the registry holds everything below a digest.
func (l *lab) manifest(repo, digest string) (m manifest) {
	l.t.Helper()
	data, err := l.box.Registry.Read(repo, digest)
	ok(l.t, errors.Join(err, json.Unmarshal(data, &m)))
	for _, child := range m.Manifests {
		l.manifest(repo, child.Digest.String())
	}
	blobs := slices.Clone(m.Layers)
	if m.Config != nil {
		blobs = append(blobs, *m.Config)
	}
	for _, blob := range blobs {
		_, err := l.box.Registry.Read(repo, blob.Digest.String())
		ok(l.t, err)
	}
	return m
}

// sound checks that nothing public about tag points at something missing or
// unsigned. Each surface may appear only once all that it leads to is whole.
func (l *lab) sound(tag string) {
	l.t.Helper()
	l.box.Wait()
	published, isPublished := l.box.GitHub.Release(repository, tag)
	sealed := files(l.origin.Dir, record.RefPrefix+tag)[record.FileName]
	served, v := l.pages(), strings.TrimPrefix(tag, "v")
	inFeed := served[pages.FeedFile] != "" && l.feed().Channels["stable"].Has(tag)
	imageTags, chartTags := l.box.Registry.Tags(imageRepo), l.box.Registry.Tags(chartRepo)
	pointed := imageTags[tag] != "" && imageTags["latest"] == imageTags[tag] || strings.Contains(fmt.Sprint(l.pullRequests()), tag) ||
		l.box.GitHub.Latest(repository) == tag
	indexed := slices.Contains(l.indexedVersions(), v) || strings.Contains(served[pages.VersionFile], tag)

	chain := []bool{sealed != "", imageTags[tag] != "", chartTags[v] != "", isPublished, inFeed, indexed, pointed}
	if missing := slices.Index(chain, false); missing >= 0 && slices.Contains(chain[missing:], true) {
		l.t.Fatalf("seal, image, chart, release, feed, index and pointers are %v", chain)
	}
	for repo, tags := range map[string]map[string]string{imageRepo: imageTags, chartRepo: chartTags} {
		for name, digest := range tags {
			if !strings.HasPrefix(name, "sha256-") {
				l.whole(repo, digest)
			}
		}
	}
	if isPublished {
		held := map[string]string{}
		for _, asset := range published.Assets {
			held[asset.Name] = asset.Digest
		}
		rec := must(record.Open([]byte(sealed), l.trust()))
		equal(l.t, "the number of assets", len(held), len(rec.Assets)+5)
		for _, asset := range append(rec.Assets, record.Asset{Name: record.FileName, Digest: record.Digest([]byte(sealed))}) {
			equal(l.t, asset.Name, held[asset.Name], asset.Digest)
		}
	}
	for _, entry := range parseIndex(served["charts/index.yaml"]).Entries["gull"] {
		if entry.Version == v {
			equal(l.t, "the indexed archive", record.Digest([]byte(served["charts/"+path.Base(entry.URLs[0])])), "sha256:"+entry.Digest)
		}
	}
}

func (l *lab) whole(repo, digest string) {
	l.t.Helper()
	client := &oci.Client{Transport: l.box.Registry.Transport(), Keychain: l.box.Registry.Keychain()}
	wants := map[string]sign.Want{digest: {Bundles: true, Attestations: []string{sign.PredicateSBOM, sign.PredicateProvenance}}}
	for _, platform := range l.manifest(repo, digest).Manifests {
		wants[platform.Digest.String()] = sign.Want{Bundles: true}
	}
	for subject, want := range wants {
		if a := must(sign.Inspect(l.t.Context(), client, repo, subject, sign.Trust{Keys: l.trust()}, want)); !a.Whole() {
			l.t.Errorf("%s@%s has a name, but %s lacks the tags %q and the bundles %q", repo, digest, subject, a.MissingTags, a.MissingBundles)
		}
	}
}
