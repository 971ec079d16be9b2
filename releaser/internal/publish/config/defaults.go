package config

import (
	"cmp"
	"strings"
	"time"
)

// DefaultSigners is the signers file of a configuration that names none.
const DefaultSigners = ".github/release-signers"

// DefaultDist is the folder that is built into unless the configuration names another.
const DefaultDist = "dist"

const defaultPagesBranch = "gh-pages"

func (c *Config) fillDefaults(repository string) {
	c.Version = cmp.Or(c.Version, 1)
	c.GitHub = cmp.Or(c.GitHub, repository)
	c.Dist = cmp.Or(c.Dist, DefaultDist)
	if len(c.Channels) == 0 {
		c.Channels = []Channel{{Name: "stable", Tag: "v{semver}"}}
	}
	c.Tags.Signers = cmp.Or(c.Tags.Signers, DefaultSigners)
	if c.Notes.File == "" {
		c.Notes.From = cmp.Or(c.Notes.From, NotesFromCommits)
	}
	for i := range c.Bump {
		c.Bump[i].Channel = cmp.Or(c.Bump[i].Channel, c.Channels[0].Name)
	}
	c.Sign.fillDefaults(c.UsesKey())
	for i := range c.Binaries {
		c.Binaries[i].Main = cmp.Or(c.Binaries[i].Main, ".")
	}
	for i := range c.Downloads {
		c.Downloads[i].fillDefaults()
	}
	for i := range c.Images {
		c.Images[i].fillDefaults()
	}
	if c.Snapshot != nil {
		c.Snapshot.fillDefaults(c.Sign.Keyless != nil)
	}
	c.fillInstallerDefaults()
	c.fillPagesDefaults()
	c.Gate.fillDefaults(c.Installs())
	if c.Website != nil {
		c.Website.fillDefaults(c.Channels[0].Name)
	}
	c.Announce.fillDefaults()
	for i := range c.Publishers {
		c.Publishers[i].fillDefaults()
	}
}

func (c *Config) fillPagesDefaults() {
	pages := &c.Pages
	if pages.Bucket == "" {
		pages.GitHub, pages.Branch = cmp.Or(pages.GitHub, c.GitHub), cmp.Or(pages.Branch, defaultPagesBranch)
	}
	pages.URL = strings.TrimRight(pages.URL, "/")
	if !pages.None {
		c.Feed.ValidFor = cmp.Or(c.Feed.ValidFor, Duration(30*24*time.Hour))
		if len(c.Feed.Keys) == 0 {
			c.Feed.Keys = []string{c.Sign.Key}
		}
		if c.Charts.Index == nil && len(c.Charts.OCI) == 0 && len(c.Charts.Packages) > 0 {
			c.Charts.Index = &Index{}
		}
	}
	index := c.Charts.Index
	if index == nil {
		return
	}
	switch {
	case index.Bucket != "":
		index.Path = cmp.Or(index.Path, ".")
	case pages.Bucket != "" && index.GitHub == "" && index.Branch == "":
		index.Bucket = pages.Bucket
	default:
		index.GitHub, index.Branch = cmp.Or(index.GitHub, pages.GitHub, c.GitHub), cmp.Or(index.Branch, pages.Branch, defaultPagesBranch)
	}
	index.Path = cmp.Or(index.Path, "charts")
	if index.GitHub == pages.GitHub && index.Branch == pages.Branch && index.Bucket == pages.Bucket {
		index.URL = cmp.Or(index.URL, pages.URL)
	}
	index.URL = strings.TrimRight(index.URL, "/")
}

func (g *Gate) fillDefaults(installs bool) {
	if installs {
		g.Cluster = cmp.Or(g.Cluster, ClusterKind)
	}
	g.Cluster = cmp.Or(g.Cluster, ClusterNone)
	if g.UpgradeFrom == nil {
		g.UpgradeFrom = []string{Previous}
	}
	g.HelmTests = cmp.Or(g.HelmTests, new(true))
	g.Timeout = cmp.Or(g.Timeout, Duration(5*time.Minute))
	for i := range g.Suites {
		g.Suites[i].Timeout = cmp.Or(g.Suites[i].Timeout, Duration(30*time.Minute))
	}
}
