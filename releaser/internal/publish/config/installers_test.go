package config

import (
	"strings"
	"testing"
)

func TestBadInstallers(t *testing.T) {
	const programs = "binaries: [{name: a}, {name: b}, {name: c}]\ndownloads: [{binaries: [a]}, {binaries: [b], format: file}]\n"
	for text, want := range map[string]string{
		"installScript: {}":                                                              "need a download with a binary",
		programs + "installScript: true":                                                 "want keys with values",
		programs + "installScript: {}\npages: none":                                      "pages is none",
		programs + "installScript: {path: ../x}":                                         ":4: installScript.path:",
		programs + "installScript: {path: stable.txt}":                                   "cannot be a script",
		programs + "installScript: [{}, {path: ./install.sh}]":                           "installScript[1].path: \"install.sh\" is taken",
		programs + "installScript: {channel: edge}":                                      `no channel "edge"`,
		programs + "installScript: {binaries: [c]}":                                      `no download with the binary "c"`,
		programs + "installScript: {dir: $HOME/bin}":                                     "Start it with / or ~/",
		programs + "installScript: {prefixVariable: 'A}; b'}":                            "not a variable's name",
		programs + "installScript: {versionVariable: 'A}; b'}":                           "not a variable's name",
		programs + "homebrew: {}":                                                        "homebrew.github: this key is required",
		programs + "homebrew: {github: x/tap, name: 1st}":                                "cannot name a formula",
		programs + "homebrew: {github: x/tap, binaries: [a, b]}":                         "no download has a and b",
		programs + "homebrew: {github: x/tap, fork: y/tap, autoMerge: merge}":            "needs the write access",
		programs + "krew: {github: x/index}":                                             "krew.shortDescription: this key is required",
		programs + "krew: {github: x/index, shortDescription: s, binary: b}":             "krew installs only archives",
		programs + "krew: {github: x/index, shortDescription: s, name: aux}":             "cannot name a krew plugin",
		programs + "krew: {github: kubernetes-sigs/krew-index, shortDescription: s}":     "without a licence",
		programs + "krew: {github: x/index, shortDescription: s, app: '-----BEGIN RSA'}": "SLIPWAY_KREW_APP_KEY",
	} {
		if _, err := Parse(FileName, []byte("project: gull\n"+text), "acme/gull"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
