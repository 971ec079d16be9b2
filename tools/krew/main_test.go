package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestManifestNamesEachArchiveWithItsChecksum(t *testing.T) {
	assets := t.TempDir()
	if _, err := manifest("acme/slipway", "v1.2.0-rc.1", assets); err == nil || !strings.Contains(err.Error(), "has no archive") {
		t.Errorf("with no archive: %v", err)
	}
	const linux, windows = binary + "-v1.2.0-rc.1-linux-arm64.tar.gz", binary + "-v1.2.0-rc.1-windows-amd64.zip"
	for _, name := range []string{linux, windows, binary + "-v1.2.0-rc.1.spdx.json", "slipway-v1.2.0-rc.1-linux-amd64.tar.gz"} {
		if err := os.WriteFile(filepath.Join(assets, name), []byte("content of "+name), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := manifest("acme/slipway", "v1.2.0-rc.1", assets)
	if err != nil {
		t.Fatal(err)
	}
	var plugin struct {
		Metadata struct{ Name string }
		Spec     struct {
			Version   string
			Platforms []struct {
				Selector         struct{ MatchLabels struct{ OS, Arch string } }
				URI, SHA256, Bin string
			}
		}
	}
	if err := yaml.Unmarshal(text, &plugin); err != nil {
		t.Fatal(err)
	}
	got := []string{plugin.Metadata.Name, plugin.Spec.Version}
	for _, p := range plugin.Spec.Platforms {
		got = append(got, fmt.Sprint(p.Selector.MatchLabels, " ", p.Bin, " ", p.URI, " ", p.SHA256))
	}
	download := func(name string) string {
		return fmt.Sprintf("https://github.com/acme/slipway/releases/download/v1.2.0-rc.1/%s %x", name, sha256.Sum256([]byte("content of "+name)))
	}
	want := []string{"check-version", "v1.2.0-rc.1", "{linux arm64} " + binary + " " + download(linux), "{windows amd64} " + binary + ".exe " + download(windows)}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
