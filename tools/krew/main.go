// Command krew writes the krew manifest of the kubectl plugin. It is an after
// hook of Slipway's own release, since the manifest holds the archives' checksums.
//
//	go run ./tools/krew OWNER/REPOSITORY
package main

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"text/template"
)

//go:embed check-version.yaml.tmpl
var manifestTemplate string

const binary = "kubectl-check_version"

type platform struct{ OS, Arch, Archive, SHA256, Bin string }

func main() {
	tag, dist, out := os.Getenv("SLIPWAY_TAG"), os.Getenv("SLIPWAY_DIST"), os.Getenv("SLIPWAY_ASSETS")
	if len(os.Args) != 2 || tag == "" || dist == "" || out == "" {
		fmt.Fprintln(os.Stderr, "krew needs OWNER/REPOSITORY, SLIPWAY_TAG, SLIPWAY_DIST and SLIPWAY_ASSETS\nRun it as an after hook of a release.")
		os.Exit(2)
	}
	text, err := manifest(os.Args[1], tag, filepath.Join(dist, "assets"))
	if err == nil {
		err = os.WriteFile(filepath.Join(out, "check-version.yaml"), text, 0o644) // krew wants the plugin's name
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "krew:", err)
		os.Exit(1)
	}
}

func manifest(repository, tag, assets string) ([]byte, error) {
	// krew takes only v and a semantic version, whatever the channel's grammar.
	version := regexp.MustCompile(`\d+\.\d+\.\d+.*`).FindString(tag)
	if version == "" {
		return nil, fmt.Errorf("the tag %s holds no version such as 1.2.3", tag)
	}
	platforms, err := findArchives(tag, assets)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = template.Must(template.New("manifest").Parse(manifestTemplate)).Execute(&text, struct {
		Repository, Tag, Version string
		Platforms                []platform
	}{repository, tag, "v" + version, platforms})
	return text.Bytes(), err
}

func findArchives(tag, assets string) (found []platform, err error) {
	entries, err := os.ReadDir(assets)
	if err != nil {
		return nil, err
	}
	archiveName := regexp.MustCompile(`^` + regexp.QuoteMeta(binary+"-"+tag) + `-(\w+)-(\w+)\.(?:tar\.gz|zip)$`)
	for _, entry := range entries {
		match := archiveName.FindStringSubmatch(entry.Name())
		if match == nil {
			continue
		}
		data, err := os.ReadFile(filepath.Join(assets, entry.Name()))
		if err != nil {
			return nil, err
		}
		p := platform{OS: match[1], Arch: match[2], Archive: entry.Name(), SHA256: fmt.Sprintf("%x", sha256.Sum256(data)), Bin: binary}
		if p.OS == "windows" {
			p.Bin += ".exe"
		}
		found = append(found, p)
	}
	if found == nil {
		return nil, fmt.Errorf("%s has no archive named %s-%s-OS-ARCH\nGive the plugin's download that name in slipway.yaml.", assets, binary, tag)
	}
	return found, nil
}
