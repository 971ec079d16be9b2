package packagemanager

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
)

type plugin struct{ config.KrewPlugin }

type krewManifest struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Metadata   struct {
		Name string `yaml:"name"`
	} `yaml:"metadata"`
	Spec krewSpec `yaml:"spec"`
}

type krewSpec struct {
	Version          string         `yaml:"version"`
	Homepage         string         `yaml:"homepage"`
	ShortDescription string         `yaml:"shortDescription"`
	Description      string         `yaml:"description,omitempty"`
	Caveats          string         `yaml:"caveats,omitempty"`
	Platforms        []krewPlatform `yaml:"platforms"`
}

type krewPlatform struct {
	Selector struct {
		MatchLabels krewLabels `yaml:"matchLabels"`
	} `yaml:"selector"`
	URI    string `yaml:"uri"`
	SHA256 string `yaml:"sha256"`
	Bin    string `yaml:"bin"`
}

type krewLabels struct {
	OS   string `yaml:"os"`
	Arch string `yaml:"arch"`
}

func (p plugin) locate(context.Context, *git.Snapshot) (string, error) {
	return "plugins/" + p.Name + ".yaml", nil
}

func (p plugin) render(r release) ([]byte, error) {
	m := krewManifest{APIVersion: "krew.googlecontainertools.github.com/v1alpha2", Kind: "Plugin", Spec: krewSpec{
		Version: "v" + r.Version.String(), Homepage: cmp.Or(p.Homepage, r.sourceURL), // krew takes no other grammar
		ShortDescription: p.ShortDescription, Description: p.Description, Caveats: p.Caveats, Platforms: p.platforms(r),
	}}
	if m.Metadata.Name = p.Name; len(m.Spec.Platforms) == 0 {
		return nil, nil
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(m), encoder.Close())
	return out.Bytes(), err
}

// platforms takes the lowest variant of each architecture, since a selector cannot tell them apart.
func (p plugin) platforms(r release) (all []krewPlatform) {
	downloads := slices.Clone(r.Downloads)
	slices.SortStableFunc(downloads, func(a, b feed.Download) int { return strings.Compare(a.Platform, b.Platform) })
	for _, d := range downloads {
		os, arch, _ := config.Platform(d.Platform).Split()
		labels := krewLabels{os, arch}
		listed := slices.ContainsFunc(all, func(other krewPlatform) bool { return other.Selector.MatchLabels == labels })
		if listed || d.Format == config.FormatFile || !slices.Contains(d.Binaries, p.Binary) || !p.indexTakes(labels) {
			continue
		}
		platform := krewPlatform{URI: r.url(d), SHA256: r.sha256(d), Bin: d.Path(p.Binary)}
		platform.Selector.MatchLabels = labels
		all = append(all, platform)
	}
	return all
}

// indexTakes is false for a platform that the default index's validation would refuse.
func (p plugin) indexTakes(labels krewLabels) bool {
	known := map[string][]string{
		"darwin":  {"amd64", "arm64"},
		"linux":   {"386", "amd64", "arm", "arm64", "ppc64le"},
		"windows": {"386", "amd64", "arm64"},
	}
	return !strings.EqualFold(p.GitHub, config.KrewIndex) || slices.Contains(known[labels.OS], labels.Arch)
}
