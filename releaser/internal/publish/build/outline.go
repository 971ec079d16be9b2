package build

import (
	"path"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/gobuild"
	"github.com/slipway/slipway/releaser/internal/publish/image"
)

// An Outline is what the configuration says of a release's downloads and images, with its templates expanded.
type Outline struct {
	Planned
	// Checksums names checksums.txt and its copy. SealAssets names what is added when the release is sealed.
	Checksums, SealAssets []string
	Downloads             []DownloadOutline
	// Members holds each image's platforms, by its name. A prebuilt image has none.
	Members map[string][]MemberOutline
}

// A DownloadOutline is a download on one platform.
type DownloadOutline struct {
	Name     string
	At       string // its key path
	Programs []ProgramOutline
}

// A MemberOutline is an image on one platform.
type MemberOutline struct {
	Settings image.Member // without binaries and files
	Programs []ProgramOutline
}

// A ProgramOutline is a binary in a download or an image.
type ProgramOutline struct {
	// Path is where it lies. It is empty in a download that is the program itself.
	Path string
	At   string // its key path
	gobuild.Target
}

// NewOutline is [Plan] with what each download and image will hold.
func NewOutline(cfg *config.Config, vars config.Vars) (*Outline, error) {
	planned, err := Plan(cfg, vars)
	if err != nil {
		return nil, err
	}
	p := newPlan(cfg, vars)
	outline := &Outline{Planned: *planned, Checksums: p.checksums, SealAssets: p.sealAssets, Members: map[string][]MemberOutline{}}
	for _, d := range p.downloads {
		for _, f := range d.files {
			file := DownloadOutline{Name: f.name, At: f.at}
			for _, t := range f.binaries {
				program := ProgramOutline{At: t.at, Target: t.Target}
				if f.format != config.FormatFile {
					program.Path = path.Join(f.folder, t.name+t.extension())
				}
				file.Programs = append(file.Programs, program)
			}
			outline.Downloads = append(outline.Downloads, file)
		}
	}
	for _, img := range p.images {
		for _, m := range img.members {
			member := MemberOutline{Settings: m.settings}
			for i, t := range m.binaries {
				member.Programs = append(member.Programs, ProgramOutline{Path: img.Binaries[i].Path, At: t.at, Target: t.Target})
			}
			outline.Members[img.Name] = append(outline.Members[img.Name], member)
		}
	}
	return outline, nil
}
