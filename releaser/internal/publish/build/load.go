package build

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/dist"
	"github.com/slipway/slipway/releaser/internal/publish/image"
)

// A Summary is what [Load] cannot learn from the configuration and the files. It is stored.
type Summary struct {
	Go string `json:"go,omitempty"`
	// Bases holds each [Image.Base] that is set, by the image's name.
	Bases map[string]string `json:"bases,omitempty"`
	// Charts names the archives, in the order of [Result.Charts].
	Charts []string `json:"charts,omitempty"`
	// Added names the assets that after hooks made.
	Added []string `json:"added,omitempty"`
	// ImageList says that Slipway wrote images.txt.
	ImageList bool `json:"imageList,omitempty"`
}

// Summary returns what [Load] needs beside Dist.
func (r *Result) Summary() Summary {
	s := Summary{Go: r.GoVersion, Bases: map[string]string{}}
	for _, img := range r.Images {
		if img.Base != "" {
			s.Bases[img.Name] = img.Base
		}
	}
	for _, c := range r.Charts {
		s.Charts = append(s.Charts, c.File)
	}
	for _, asset := range r.Assets {
		if asset.Kind == KindAdded {
			s.Added = append(s.Added, asset.Name)
		}
		s.ImageList = s.ImageList || asset.Kind == KindImageList
	}
	return s
}

// Load describes what a [Run] elsewhere has left in dir, and runs no program.
// What there must be, and where it is published, comes from the configuration.
func Load(cfg *config.Config, vars config.Vars, dir string, written *dist.Written, summary Summary) (*Result, error) {
	r := newRun(Request{Config: cfg, Vars: vars, Dist: dir, Written: written})
	if err := r.plan.err(); err != nil {
		return nil, err
	}
	r.result.GoVersion = summary.Go
	kinds := r.plan.kinds()
	for _, img := range r.plan.images {
		built, err := image.Open(imageLayout(dir, img.Name))
		if err != nil {
			return nil, fmt.Errorf("image %s: %w", img.Name, err)
		}
		r.result.Images = append(r.result.Images, r.describeImage(img, built, summary.Bases[img.Name]))
	}
	r.nameImages()
	if err := r.loadCharts(summary.Charts); err != nil {
		return nil, err
	}
	for _, c := range r.result.Charts {
		kinds[c.File] = KindChart
	}
	for _, name := range summary.Added {
		if len(cfg.Hooks.After) == 0 {
			return nil, fmt.Errorf("it has %s, but there is no after hook", name)
		}
		if err := r.plan.names.claim(name, "a file of an after hook"); err != nil {
			return nil, err
		}
		kinds[name] = KindAdded
	}
	if summary.ImageList {
		if err := r.plan.names.claim(ImageListName, "the list of images"); err != nil {
			return nil, err
		}
		kinds[ImageListName] = KindImageList
	}
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		if err := r.loadAsset(name, kinds[name]); err != nil {
			return nil, err
		}
	}
	// The checksums get signed, so they are those of the files whatever came with them.
	for _, name := range r.plan.checksums {
		if err := os.Remove(r.assetPath(name)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
	}
	return &r.result, r.writeChecksums()
}

func (r *run) loadCharts(files []string) error {
	packages := slices.Clone(r.Config.Charts.Packages)
	if r.Config.Charts.Umbrella != "" {
		packages = append(packages, config.Package{})
	}
	if len(files) != len(packages) {
		return fmt.Errorf("it has %d charts in place of %d", len(files), len(packages))
	}
	for i, file := range files {
		if err := r.plan.names.claim(file, "a chart"); err != nil {
			return err
		}
		read, err := chart.Read(r.assetPath(file))
		if err != nil {
			return err
		}
		if read.File != file {
			return fmt.Errorf("%s holds the chart %s", file, strings.TrimSuffix(read.File, ".tgz"))
		}
		c := Chart{Chart: read, Package: packages[i], SBOM: r.chartSBOM(file), Umbrella: packages[i].Name == ""}
		if _, err := os.Stat(c.SBOM); err != nil {
			return err
		}
		r.result.Charts = append(r.result.Charts, c)
	}
	return nil
}

func (r *run) loadAsset(name string, kind Kind) error {
	asset := Asset{Name: name, Path: r.assetPath(name), Kind: kind}
	info, err := os.Stat(asset.Path)
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("it lacks %s", name)
	} else if err != nil {
		return err
	}
	if asset.SHA256, err = fingerprint(asset.Path); err != nil {
		return err
	}
	asset.Size = info.Size()
	return r.keep(asset)
}
