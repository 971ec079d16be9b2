package config

import (
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/slipway/slipway/releaser/internal/fault"
)

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse(FileName, []byte(text), "acme/origin")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func fullExample(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Config{})); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestFullExample(t *testing.T) {
	c := mustParse(t, fullExample(t))
	equal(t, c.GitHub, "acme/tern")
	equal(t, c.Channels[0], Channel{"stable", "stable-{semver}", []string{"v{semver}"}, []string{"main", "release/*"}})
	equal(t, c.Images[0].Binaries, []ImageBinary{{"controller", "/usr/local/bin/controller"}})
	equal(t, c.Charts.Index, &Index{Path: "charts", GitHub: "acme/tern", Branch: "gh-pages", URL: "https://acme.github.io/tern"})
	equal(t, c.Feed.ValidFor, Duration(720*time.Hour))
	equal(t, c.Gate.Values, map[string]Values{"core": {"logLevel": "debug"}})
	equal(t, c.Gate.Suites[0].Run, []Template{"go", "test", "./test/smoke"})
}

func TestProjectAloneIsEnough(t *testing.T) {
	c := mustParse(t, "project: tern")
	equal(t, c.GitHub, "acme/origin")
	equal(t, c.Channels, []Channel{{Name: "stable", Tag: "v{semver}"}})
	equal(t, c.Gate.Cluster, ClusterNone)
	equal(t, c.Notes.From, "commits")
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	clean := fullExample(t)
	wide := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide += string([]byte{byte(unit), byte(unit >> 8)})
	}
	for name, text := range map[string]string{
		"crlf":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"bom":              "\ufeff" + clean,
		"utf-16":           wide,
		"no final newline": strings.TrimSpace(clean),
		"document markers": "---\n" + clean + "---\n",
		"other scripts":    "# 发布 выпуск\n" + clean,
	} {
		t.Run(name, func(t *testing.T) { equal(t, mustParse(t, text), mustParse(t, clean)) })
	}
}

func TestAnchorsAndSpelling(t *testing.T) {
	c := mustParse(t, `
project: tern
x-common: &common {main: ./cmd/a, tags: [netgo]}
hooks: {before: [[go, generate]]}
binaries:
  - {<<: *common, name: a}
  - {name: b, main: ./cmd/b, <<: *common, stamp: {main.api: 1.10}}
images: [{name: a, repositories: [ghcr.io/acme/a], binaries: [a], floating: [], files: [{src: x, mode: 755}]}]
charts:
  packages: [{name: core, path: c, appVersion: 1.10, values: {a: 1.10, b: "2", c: null, d: 0.5}}]
gate: {values: {core: {tag: 1.10, ratio: 0.5, nested: {on: [1, true]}}}}
`)
	equal(t, c.Binaries[1], Binary{Name: "b", Main: "./cmd/b", Tags: []string{"netgo"}, Stamp: map[string]Template{"main.api": "1.10"}})
	equal(t, c.Hooks.Before, []Command{{Run: []Template{"go", "generate"}}})
	equal(t, c.Images[0].Floating, []string{})
	equal(t, c.Images[0].Files[0].Mode, 0o755)
	equal(t, c.Charts.Packages[0].AppVersion, "1.10")
	equal(t, c.Charts.Packages[0].Values, map[string]Scalar{"a": {"1.10", false}, "b": {"2", false}, "c": {"null", true}, "d": {"0.5", true}})
	equal(t, c.Gate.Values["core"], Values{"tag": "1.10", "ratio": 0.5, "nested": map[string]any{"on": []any{1, true}}})
}

func TestPackagesFollowTheirNeedsAndKeepTheirLines(t *testing.T) {
	c := mustParse(t, "project: p\ncharts:\n  packages:\n  - {name: viz, path: v, needs: [core]}\n  - {name: core, path: c}\n")
	equal(t, c.Charts.Packages[0].Name, "core")
	equal(t, c.Errorf("charts.packages[0].path", "x").Error(), "slipway.yaml:5: charts.packages[0].path: x")
}

func TestProblems(t *testing.T) {
	const image = "binaries: [{name: a}]\nimages:\n- name: a\n  binaries: [a]\n"
	bomb := "x-0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for _, n := range "123456789" {
		bomb += "x-" + string(n) + ": &a" + string(n) + " [" + strings.Repeat("*a"+string(n-1)+", ", 9) + "]\n"
	}
	for text, want := range map[string]string{
		"binarys: []":                                           "slipway.yaml:2: binarys: unknown key\nDid you mean \"binaries\"?",
		"gate:\n  suites:\n  - retrys: 1":                       "slipway.yaml:4: gate.suites[0].retrys: unknown key\nDid you mean \"retries\"?",
		"project: again":                                        "slipway.yaml:2: project: the key is also set on line 1",
		"version: 2\nfuture: x":                                 "reads version 1, not 2",
		"tags:\n\tallowGaps: true":                              "Line 3 is indented with a tab",
		"tags:\n  allowGaps: true\n\tsigners: x":                "Line 4 is indented with a tab",
		"tags:\n  allowGaps: true\n\u00a0 signers":              "Line 4 has a no-break space",
		"tags:\n\u00a0\u00a0allowGaps: true":                    "slipway.yaml:3: a key starts with a no-break space",
		"tags: {allowGaps: maybe}":                              `"maybe" is neither true nor false`,
		"---\nproject: b":                                       "a second YAML document",
		"x-a: &a [*a]":                                          "passes the limit",
		bomb:                                                    "passes the limit",
		strings.Repeat("#", MaxSize):                            "larger than the limit of 1 MiB",
		"# caf\xe9":                                             "slipway.yaml:2: this is not UTF-8",
		image + "  cmd: []":                                     "images[0].cmd: the command is empty",
		image + "  cmd: [a]\n  args: [b]":                       "slipway.yaml:7: images[0].args: cmd and args would both be",
		image + "  cmd: [a]\n  dockerfile: D":                   "images[0].cmd: the Dockerfile decides this",
		"pages: gh-pages":                                       "want none, or keys with values",
		"pages: none\nfeed: {rollout: 10}":                      "slipway.yaml:3: feed.rollout: this is for a served feed",
		"pages: none\ncharts: {index: {}}":                      "a Helm index needs a branch",
		"pages: none\ncharts: {packages: [{name: a, path: a}]}": "the charts have no place to go",
		"pages: none\nsign: {keyless: true, key: k}":            "a key signs nothing",
		"feed: {validFor: 30}":                                  "is not a length of time",
		"feed: {rollout: 101}":                                  "is not a percentage",
		"github: https://github.com/a/b":                        "Write owner/name alone",
		"pages: {branch: --force}":                              "is not a branch name",
		"notes: {file: ../CHANGES.md}":                          "outside the repository",
		"dist: ./":                                              "is the repository itself",
		"dist: ../out":                                          "outside the repository",
		"hooks: {before: [make all]}":                           "hooks.before[0]: want a list",
		"sign: {key: \"https://x\"}":                            "not a place that keys are read from",
		"gate: {values: {core: {a: b}}}":                        `there is no package "core"`,
		"channels: [{name: s, tag: vX}]":                        "slipway.yaml:2: channels",
		image + "  tag: {{ .Tag }}":                             "slipway.yaml:6: images[0].tag: want text, but YAML reads braces",
		image + "  tag: '{{ .Tga }}'":                           "slipway.yaml:6: images[0].tag: template \"{{ .Tga }}\": there is no variable .Tga\nDid you mean \".Tag\"?",
		image + "  repositories: [acme/a]":                      "names no registry",
		image + "  platforms: [amd64]":                          "is not a platform",
		image + "  repositories: [ghcr.io/Acme/a]":              "in lower case",
		image + "  env: {A: '{{ image \"a\" }}'}":               "not built yet",
		image + "charts: {packages: [{name: c, path: c, values: {t: '{{image `b`}}'}}]}": "there is no image \"b\"\nDid you mean \"a\"?",
		"charts: {packages: [{name: a, path: a, needs: [a]}]}":                           "leads in a circle",
		"website: {github: a/b, edits: [{file: f, pattern: 'V=.*'}]}":                    "has no group",
		"sign: {keyless: true}":                                                        "no identity is trusted",
		"sign: {keyless: true, transparencyLog: false}":                                "always logged",
		"sign: {signingConfig: s.json}":                                                "nothing is logged",
		"sign: {signingConfig: s.json, keyless: {rekor: 'https://r.example'}}":         "names the services already",
		"sign: {keyless: perhaps}":                                                     "neither true nor false",
		"sign: {trusted: [{identity: 'https://github.com/acme/tern*'}]}":               "the workflows of other repositories",
		"sign: {trusted: [{identity: '^https://github.com/acme/tern/.*'}]}":            "is a regular expression",
		"sign: {trusted: [{identity: release.yml}]}":                                   "is not a workflow's URL",
		"website: {github: a/b, dispatch: {channels: [egde]}}":                         `there is no channel "egde"`,
		"website: {github: a/b, dispatch: {}, fork: c/b}":                              "needs the write access",
		"website: {github: a/b, dispatch: {}, wait: 5m}":                               "no page to wait for",
		"announce: {webhooks: [{name: chat, url: 'https://chat.example/x'}]}":          "a credential does not belong in this file",
		"announce: {email: {smtp: 'a:25', tls: none, from: a@b.c, to: [a@b.c]}}":       "in the clear",
		"announce: {email: {smtp: 'a:25', from: \"a@b.c\\nBcc: d@e.f\", to: [a@b.c]}}": "is not a mail address",
	} {
		_, err := Parse(FileName, []byte("project: tern\n"+text), "")
		if err == nil || !strings.Contains(err.Error(), want) || fault.ExitStatus(err) != fault.ExitInvalid {
			t.Errorf("%.60q gives: %v\nwant bad configuration with: %s", text, err, want)
		}
	}
}

func TestEveryProblemIsReportedAtOnce(t *testing.T) {
	_, err := Parse(FileName, []byte("project: Tern\ndownloads: [{binaries: [x]}]\nfeed: {rollout: -1}"), "")
	if err == nil || strings.Count(err.Error(), FileName+":") != 3 {
		t.Errorf("want three problems, got: %v", err)
	}
}

func TestPastedKeyIsNotRepeated(t *testing.T) {
	_, err := Parse(FileName, []byte("project: p\nsign: {key: '-----BEGIN X----- c2VjcmV0'}"), "")
	if err == nil || strings.Contains(err.Error(), "c2VjcmV0") {
		t.Errorf("got: %v", err)
	}
}

func TestValuesStayText(t *testing.T) {
	got, err := Vars{Tag: "{{ .Commit }}", Commit: "abc"}.Expand("x-{{ .Tag }}")
	if err != nil || got != "x-{{ .Commit }}" {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(fullExample(f)))
	f.Add([]byte("x-a: &a {<<: [*a]}\n? [a]\n: b"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := Parse(FileName, data, ""); err != nil && fault.ExitStatus(err) != fault.ExitInvalid {
			t.Errorf("not reported as bad configuration: %v", err)
		}
	})
}
