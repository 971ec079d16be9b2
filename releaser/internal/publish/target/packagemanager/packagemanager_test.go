package packagemanager

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/version"
)

func parse(t *testing.T, sections string) *config.Config {
	t.Helper()
	cfg, err := config.Parse(config.FileName, []byte("project: gull\ngithub: acme/gull\nformerly: [old/gull]\nbinaries: [{name: gull}, {name: kubectl-gull_watch}]\n"+sections), "")
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// rendered returns the first package's file for v1.2.0, whose assets have their names as digests.
func rendered(t *testing.T, sections string) string {
	t.Helper()
	cfg := parse(t, sections)
	rec := &record.Record{Tag: "v1.2.0", Version: version.MustParse("1.2.0")}
	rec.Downloads = build.ProgramDownloads(cfg, config.Vars{Tag: rec.Tag, Version: "1.2.0"})
	for _, d := range rec.Downloads {
		rec.Assets = append(rec.Assets, record.Asset{Name: d.Asset, Digest: "sha256:sum-of-" + d.Asset})
	}
	data, err := Packages(cfg)[0].render(release{rec, "https://git.example/acme/gull"})
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestFormula(t *testing.T) {
	got := rendered(t, `
downloads: [{name: "{{ .OS }}-{{ .Arch }}", binaries: [gull], folder: "gull-{{ .Version }}/bin", platforms: [darwin/amd64, linux/arm64, windows/amd64]}]
homebrew:
  github: acme/homebrew-tap
  name: gull-cli@1.2
  description: 'Says "#{hello}" \ #$x'
  caveats: "one\nend\e"
  license: Apache-2.0
  dependencies: [kubernetes-cli]
  extraInstall: generate_completions_from_executable(bin/"gull", "completion")
`)
	want := `class GullCliAT12 < Formula
  desc "Says \"\#{hello}\" \\ \#$x"
  homepage "https://git.example/acme/gull"
  version "1.2.0"
  license "Apache-2.0"

  depends_on "kubernetes-cli"

  on_macos do
    if Hardware::CPU.arm?
      url "https://git.example/acme/gull/releases/download/v1.2.0/darwin-amd64.tar.gz"
      sha256 "sum-of-darwin-amd64.tar.gz"
    end
    if Hardware::CPU.intel?
      url "https://git.example/acme/gull/releases/download/v1.2.0/darwin-amd64.tar.gz"
      sha256 "sum-of-darwin-amd64.tar.gz"
    end
  end

  on_linux do
    if Hardware::CPU.arm? && Hardware::CPU.is_64_bit?
      url "https://git.example/acme/gull/releases/download/v1.2.0/linux-arm64.tar.gz"
      sha256 "sum-of-linux-arm64.tar.gz"
    end
  end

  def install
    bin.install "bin/gull"
    generate_completions_from_executable(bin/"gull", "completion")
  end

  def caveats
    "one\nend\u{1b}"
  end

  test do
    assert_predicate bin/"gull", :executable?
  end
end
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFormulaOfBareBinaries(t *testing.T) {
	got := rendered(t, "downloads: [{binaries: [gull], format: file, platforms: [darwin/arm64, darwin/amd64]}]\nhomebrew: {github: acme/tap}")
	for _, want := range []string{"  depends_on :macos\n",
		"    if OS.mac? && Hardware::CPU.arm?\n      bin.install \"gull-v1.2.0-darwin-arm64\" => \"gull\"\n",
		"    if OS.mac? && Hardware::CPU.intel?\n      bin.install \"gull-v1.2.0-darwin-amd64\" => \"gull\"\n"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}

func TestKrewManifest(t *testing.T) {
	const downloads = `downloads:
  - {binaries: [gull]}
  - {binaries: [kubectl-gull_watch], name: "{{ .Arch }}{{ .Variant }}", folder: top, files: [{src: LICENSE}], platforms: [linux/arm/v7, linux/arm/v6, linux/s390x, windows/386]}
`
	arm, s390x, windows := "{linux arm} armv6.tar.gz top/kubectl-gull_watch", "{linux s390x} s390x.tar.gz top/kubectl-gull_watch", "{windows 386} 386.zip top/kubectl-gull_watch.exe"
	for index, want := range map[string][]string{config.KrewIndex: {arm, windows}, "acme/index": {arm, s390x, windows}} {
		var m krewManifest
		text := rendered(t, downloads+"krew: {github: "+index+`, shortDescription: "yes: # no", description: "  a\n---\nkind: b"}`)
		if err := yaml.Unmarshal([]byte(text), &m); err != nil {
			t.Fatal(err)
		}
		got := []string{m.Metadata.Name, m.Spec.Version, m.Spec.ShortDescription, m.Spec.Description}
		for _, p := range m.Spec.Platforms {
			got = append(got, fmt.Sprint(p.Selector.MatchLabels, " ", strings.TrimPrefix(p.SHA256, "sum-of-"), " ", p.Bin))
		}
		if diff := cmp.Diff(append([]string{"gull-watch", "v1.2.0", "yes: # no", "  a\n---\nkind: b"}, want...), got); diff != "" {
			t.Errorf("in %s: %s", index, diff)
		}
	}
}

func TestWhichFilesAreReplaced(t *testing.T) {
	cfg := parse(t, "downloads: [{binaries: [gull]}]\nhomebrew: [{github: a/commit}, {github: a/review, pullRequest: true}, {github: a/merge, autoMerge: squash}]")
	scheme, err := cfg.Scheme()
	if err != nil {
		t.Fatal(err)
	}
	f := feed.New("gull", "stable")
	f.Add("stable", feed.Release{ID: feed.ID{Tag: "v1.2.0", Version: version.MustParse("1.2.0")}})
	f.Add("stable", feed.Release{ID: feed.ID{Tag: "v1.3.0", Version: version.MustParse("1.3.0")}, Withdrawn: &feed.Withdrawal{}})
	commit, review, merge := Packages(cfg)[0], Packages(cfg)[1], Packages(cfg)[2]
	ours := func(v string) string { return cfg.GeneratedLine() + "\n  version \"" + v + "\"\n" }
	byHand := func(repository, tag string) string {
		return `  url "https://github.com/` + repository + "/releases/download/" + tag + `/gull.tar.gz"`
	}
	const byGoReleaser = "# This file was generated by GoReleaser. DO NOT EDIT.\n"
	for _, c := range []struct {
		name, file string
		in         Package
		write      bool
		waiting    string
	}{
		{"ours, lower", ours("1.1.0"), commit, true, ""},
		{"ours, the head", ours("1.2.0"), commit, true, ""},
		{"ours, withdrawn", ours("1.3.0"), commit, true, ""},
		{"ours, higher", ours("1.10.0"), commit, false, "above v1.2.0"},
		{"handed over, with CRLF", cfg.GeneratedLine() + "\r\n" + byHand("acme/gull", "v1.0.0"), commit, true, ""},
		{"of the former name", "# Generated by Slipway from old/gull. Edits are overwritten.\n", commit, true, ""},
		{"another project's Slipway", "# Generated by Slipway from acme/tern. Edits are overwritten.\n", review, false, "another project's"},
		{"GoReleaser's", byGoReleaser + byHand("acme/gull", "v1.0.0"), commit, false, "by GoReleaser"},
		{"GoReleaser's, reviewed", byGoReleaser + byHand("acme/gull", "v1.0.0"), review, true, ""},
		{"GoReleaser's, merged unseen", byGoReleaser + byHand("acme/gull", "v1.0.0"), merge, false, "by GoReleaser"},
		{"by hand, the head", byHand("Acme/Gull", "v1.2.0"), review, false, ""},
		{"by hand, withdrawn", byHand("acme/gull", "v1.3.0"), commit, false, "still names the withdrawn v1.3.0"},
		{"by hand, higher", byHand("acme/gull", "v2.0.0-rc.1"), review, false, "names 2.0.0-rc.1"},
		{"from source, higher", `url "https://github.com/acme/gull/archive/refs/tags/v2.0.0.tar.gz"`, review, false, "names 2.0.0"},
		{"from git, higher", "url \"https://github.com/acme/gull.git\",\n  tag: \"v2.0.0\"", review, false, "names 2.0.0"},
		{"a manifest, higher", "spec:\n  version: v2.0.0\n  homepage: https://github.com/acme/gull\n", review, false, "names 2.0.0"},
		{"a namesake", byHand("acme/gull-fork", "v1.0.0"), review, false, "another project's"},
	} {
		write, waiting := inspect(cfg, scheme, "gull.rb", []byte(c.file)).decide(cfg, c.in, f.Channels["stable"])
		if write != c.write || !strings.Contains(waiting, c.waiting) || c.waiting == "" && waiting != "" {
			t.Errorf("%s: got %t, %q; want %t, %q", c.name, write, waiting, c.write, c.waiting)
		}
	}
}
