package config

import "slices"

// ForChartRelease returns the configuration of a release of the charts alone. It compiles
// nothing once the caller has replaced each image by [Image.Reusing].
func (c *Config) ForChartRelease() *Config {
	cfg := *c
	cfg.Binaries, cfg.Downloads, cfg.Manifests, cfg.Hooks.After = nil, nil, nil, nil
	cfg.Assets.ChecksumsCopy = ""
	// The changelog, the header and the footer describe the application.
	cfg.Notes = Notes{From: NotesFromCommits, Filters: c.Notes.Filters}
	if c.Notes.From == NotesFromGitHub {
		cfg.Notes.From = NotesFromGitHub
	}
	cfg.Charts.Packages = slices.Clone(c.Charts.Packages)
	for i, pkg := range cfg.Charts.Packages {
		if pkg.Version == Next {
			cfg.Charts.Packages[i].Version = ""
		}
	}
	return &cfg
}

// ForApplicationRelease returns the configuration of any other release. Where the charts have
// tags, a package that sets no version waits for one: it is [Package.Unlisted], and there is no umbrella.
func (c *Config) ForApplicationRelease() *Config {
	if c.Charts.Tag == "" {
		return c
	}
	cfg := *c
	cfg.Charts.Umbrella, cfg.Charts.Packages = "", slices.Clone(c.Charts.Packages)
	for i, pkg := range cfg.Charts.Packages {
		if pkg.Version == "" {
			cfg.Charts.Packages[i].Version, cfg.Charts.Packages[i].Unlisted = Next, true
		}
	}
	return &cfg
}

// Reusing returns the image as the repositories have it already, under a tag and a digest.
func (m Image) Reusing(repositories []string, tag, digest string) Image {
	return Image{
		Name: m.Name, Repositories: repositories, PullAs: m.PullAs, Tag: Template(tag), Version: m.Version, Floating: m.Floating,
		Prebuilt: &Prebuilt{Reference: Template(repositories[0] + "@" + digest)}, Reused: true,
	}
}

// MayBePublished reports whether the package's version is its own, so that an earlier release may have shipped it.
func (p Package) MayBePublished() bool { return p.Version == Keep || p.Version == Next && !p.Unlisted }
