package build

import (
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/gobuild"
)

// ProgramDownloads describes the downloads that hold programs, without I/O. It leaves out those that [Plan] cannot name.
func ProgramDownloads(cfg *config.Config, vars config.Vars) (all []feed.Download) {
	p := &plan{problems: problems{cfg: cfg}, vars: vars, names: newAssetNames()}
	for i, entry := range cfg.Downloads {
		for _, platform := range entry.Platforms {
			if f := p.planDownloadFile(item("downloads", i), entry, platform); f.name != "" && len(entry.Binaries) > 0 {
				all = append(all, feed.Download{
					Asset: f.name, Platform: string(gobuild.Canonical(platform)), Format: f.format, Folder: f.folder, Binaries: entry.Binaries,
				})
			}
		}
	}
	return all
}
