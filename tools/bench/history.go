package bench

import (
	"crypto"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sigstore/cosign/v2/pkg/cosign"

	"github.com/slipway/slipway/releaser/feed"
)

// The size of a long history.
const (
	pastTags       = 5_000
	pastReleases   = 1_000
	changelogBytes = 5_000_000
)

// pastVersions returns the versions of the past releases, highest first.
func pastVersions() (versions []string) {
	for i := pastReleases - 1; i >= 0; i-- {
		versions = append(versions, fmt.Sprintf("0.%d.%d", i/20+1, i%20))
	}
	return versions
}

// pastArchive stands in for an old chart. A release reads no archive but its own.
func pastArchive(chart, version string) (file, content, digest string) {
	file = chart + "-" + version + ".tgz"
	return file, file, fmt.Sprintf("%x", sha256.Sum256([]byte(file)))
}

func pastNotes(version string) string {
	var notes strings.Builder
	for i := 0; notes.Len() < changelogBytes/pastReleases; i++ {
		fmt.Fprintf(&notes, "- Fixed `thing %d` of %s, which went wrong now and then ([#%[1]d](https://example.org/issues/%[1]d))\n", i, version)
	}
	return notes.String()
}

// addPast gives a site the tags, releases, changelog and index of years without Slipway.
func addPast(s *site) {
	var changes strings.Builder
	for _, version := range pastVersions() {
		fmt.Fprintf(&changes, "\n## v%s\n\n%s", version, pastNotes(version))
	}
	s.write("CHANGES.md", "# Changes\n"+changes.String())
	s.importInto(".git", pastCommits())
	s.run("git", "pack-refs", "--all")
	s.onServer("", "fetch", "--quiet", s.dir, "refs/tags/*:refs/tags/*")
	s.importInto(s.GitDir, s.pastSite())
	s.onServer("", "pack-refs", "--all")
	for _, version := range slices.Backward(pastVersions()) {
		s.addRelease("v"+version, pastNotes(version))
	}
}

// A stream is input for git fast-import.
type stream struct{ strings.Builder }

const importer = "Bench <bench@example.org> 1600000000 +0000"

func (s *stream) data(head, content string) {
	fmt.Fprintf(s, "%s\ndata %d\n%s\n", head, len(content), content)
}

func (s *stream) commit(ref, message string) {
	s.data("commit "+ref+"\ncommitter "+importer, message)
}

func (s *stream) file(name, content string) { s.data("M 644 inline "+name, content) }

func (s *site) importInto(gitDir string, input *stream) {
	cmd := s.command([]string{"git", "fast-import", "--quiet", "--force"}, "GIT_DIR="+gitDir)
	cmd.Stdin = strings.NewReader(input.String())
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("git fast-import: %v\n%s", err, out)
	}
}

// pastCommits gives each tag a commit of its own. Those that were not released are nightlies.
func pastCommits() *stream {
	const every = pastTags / pastReleases
	commits, versions := &stream{}, pastVersions()
	for i := range pastTags {
		tag := fmt.Sprint("nightly-", i)
		if i%every == 0 {
			tag = "v" + versions[pastReleases-1-i/every]
		}
		commits.commit("refs/heads/main", "Prepare "+tag)
		commits.data("tag "+tag+"\nfrom refs/heads/main\ntagger "+importer, tag)
	}
	return commits
}

func (s *site) pastSite() *stream {
	site := &stream{}
	site.commit("refs/heads/gh-pages", "Years of charts")
	var index strings.Builder
	index.WriteString("apiVersion: v1\nentries:\n")
	for _, c := range s.project.Charts() {
		fmt.Fprintf(&index, "  %s:\n", c.Name)
		for _, version := range pastVersions() {
			file, content, digest := pastArchive(c.Name, version)
			site.file("charts/"+file, content)
			fmt.Fprintf(&index, "  - apiVersion: v2\n    appVersion: v%s\n    created: \"2020-09-13T12:26:40Z\"\n    description: A part of Tern\n"+
				"    digest: %s\n    name: %s\n    urls:\n    - %s/charts/%s\n    version: %[1]s\n", version, digest, c.Name, s.Pages, file)
		}
	}
	site.file("charts/index.yaml", index.String())
	return site
}

func (s *site) addRelease(tag, notes string) {
	body := fmt.Sprintf(`{"tag_name": %q, "body": %q}`, tag, notes)
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.API+"/repos/"+repository+"/releases", strings.NewReader(body))
	must(s.t, err)
	request.Header.Set("Authorization", "Bearer "+s.Token)
	reply, err := http.DefaultClient.Do(request)
	must(s.t, err)
	if reply.Body.Close(); reply.StatusCode != http.StatusCreated {
		s.t.Fatalf("adding the release %s: %s", tag, reply.Status)
	}
}

// claimPast follows Slipway's first release, and leaves the feed and the seals as
// they would be if it had made the past ones too. That is more for it to read.
func claimPast(s *site) {
	key, err := cosign.LoadPrivateKey([]byte(s.read(s.inHome("cosign.key"))), []byte(keyPassword), nil)
	must(s.t, err)
	signer := key.(crypto.Signer)
	f, err := feed.Verify([]byte(s.onServer("", "show", "refs/slipway/feed:feed.json")), feed.Trust{Keys: []crypto.PublicKey{signer.Public()}, Now: time.Now()})
	must(s.t, err)

	changes, channel := &stream{}, f.Channels[f.DefaultChannel]
	model := channel.Releases[0]
	for _, id := range slices.Clone(channel.Older) {
		release := model
		release.ID, release.Packages = id, slices.Clone(model.Packages)
		for i, pkg := range release.Packages {
			_, _, digest := pastArchive(pkg.Chart, id.Version.String())
			release.Packages[i].Version, release.Packages[i].Digest = id.Version.String(), "sha256:"+digest
		}
		f.Add(f.DefaultChannel, release)
		changes.commit("refs/slipway/releases/"+id.Tag, "Seal "+id.Tag)
	}
	if known := len(channel.Releases) + len(channel.Older); known != pastReleases+1 {
		s.t.Fatalf("the feed knows %d releases, want %d", known, pastReleases+1)
	}
	signed, err := f.Sign(time.Now(), 24*time.Hour, signer)
	must(s.t, err)
	for _, ref := range []string{"refs/slipway/feed", "refs/heads/gh-pages"} {
		changes.commit(ref, "Describe the past")
		fmt.Fprintf(changes, "from %s^0\n", ref)
		changes.file("feed.json", string(signed))
	}
	s.importInto(s.GitDir, changes)
	s.onServer("", "pack-refs", "--all")
}
