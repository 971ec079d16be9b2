package build

import (
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/gobuild"
)

// Only narrows a rehearsal to one platform. The zero value builds everything.
type Only struct {
	// Platform picks the downloads. Images are built for Linux on its architecture.
	Platform config.Platform
	// Node, if set, is the platform of the gate's cluster, for which images are built too.
	Node config.Platform
}

func (o Only) hasDownload(p config.Platform) bool { return p == "" || samePlatform(p, o.Platform) }

func (o Only) hasImage(p config.Platform) bool {
	_, arch, _ := strings.Cut(string(o.Platform), "/")
	return samePlatform(p, config.Platform("linux/"+arch)) || samePlatform(p, o.Node)
}

func samePlatform(a, b config.Platform) bool { return gobuild.Canonical(a) == gobuild.Canonical(b) }

// Check refuses a platform that no download or image lists, if they list any.
func (o Only) Check(cfg *config.Config) error {
	var platforms []config.Platform
	for _, d := range cfg.Downloads {
		platforms = append(platforms, d.Platforms...)
	}
	for _, m := range cfg.Images {
		platforms = append(platforms, m.Platforms...)
	}
	if o.Platform == "" || len(platforms) == 0 || slices.ContainsFunc(platforms, o.hasDownload) {
		return nil
	}
	var listed []string
	for _, p := range slices.Compact(slices.Sorted(slices.Values(platforms))) {
		listed = append(listed, string(p))
	}
	return fault.Invalid("no download or image is built for %s\nGive --platform host, or one of %s.", o.Platform, strings.Join(listed, ", "))
}

// narrow drops what is not to be built. An image keeps at least its first platform, since charts name its digest.
func (p *plan) narrow(only Only) {
	if only.Platform == "" {
		return
	}
	var needed []*target
	for i := range p.downloads {
		d := &p.downloads[i]
		d.files = slices.DeleteFunc(d.files, func(f *downloadFile) bool { return !only.hasDownload(f.platform) })
		for _, f := range d.files {
			needed = append(needed, f.binaries...)
		}
	}
	p.downloads = slices.DeleteFunc(p.downloads, func(d download) bool { return len(d.files) == 0 })
	for i := range p.images {
		img := &p.images[i]
		if len(img.members) == 0 {
			continue // it is prebuilt
		}
		first := img.members[0]
		img.members = slices.DeleteFunc(img.members, func(m *plannedMember) bool { return !only.hasImage(m.settings.Platform) })
		if len(img.members) == 0 {
			img.members = []*plannedMember{first}
		}
		img.Platforms = nil
		for _, m := range img.members {
			img.Platforms, needed = append(img.Platforms, m.settings.Platform), append(needed, m.binaries...)
		}
	}
	p.targets = slices.DeleteFunc(p.targets, func(t *target) bool { return !slices.Contains(needed, t) })
}
