package config

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// validate checks c, and on success puts its packages in the order of their needs.
func (c *Config) validate() error {
	check := &checker{Config: c}
	check.label("project", c.Project)
	check.gitHub("github", c.GitHub)
	for i, name := range c.Formerly {
		check.required(item("formerly", i), name != "", "owner/name")
		check.gitHub(item("formerly", i), name)
	}
	check.dist()
	check.tags()
	check.notes()
	check.bump()
	check.signing()
	check.assets()
	check.provenance()
	binaries := check.binaries()
	check.downloads(binaries)
	check.images(binaries)
	packages := check.charts()
	check.manifests(packages)
	check.pages()
	check.gate(packages)
	check.diff()
	check.website()
	check.installers()
	check.announce()
	check.publishers()
	check.templates()
	check.snapshot()
	if len(check.problems) == 0 {
		check.orderPackages()
	}
	return errors.Join(check.problems...)
}

func (c *checker) dist() {
	c.inside("dist", c.Dist)
	if first, _, _ := strings.Cut(path.Clean(c.Dist), "/"); first == "." || strings.EqualFold(first, ".git") {
		c.reject("dist", "%q is the repository itself\nName one of its own, such as out.", c.Dist)
	}
}

func (c *checker) tags() {
	before := len(c.problems)
	for i, channel := range c.Channels {
		at := item("channels", i)
		c.label(at+".name", channel.Name)
		c.required(at+".tag", channel.Tag != "", `tag: "v{semver}"`)
		for j, glob := range channel.Branches {
			if _, err := path.Match(glob, ""); err != nil {
				c.reject(item(at+".branches", j), "%q is not a branch pattern\nWrite a name, or a pattern such as \"release/*\".", glob)
			}
		}
	}
	if len(c.problems) == before {
		if _, err := c.Scheme(); err != nil {
			c.problems = append(c.problems, err)
		}
	}
	if !path.IsAbs(c.Tags.Signers) {
		c.inside("tags.signers", c.Tags.Signers)
	}
}

// noPages refuses what only a pages branch could serve.
func (c *checker) noPages() {
	c.without("feed", map[string]bool{"validFor": c.Feed.ValidFor != 0, "keys": len(c.Feed.Keys) > 0, "rollout": c.Feed.Rollout != nil},
		"this is for a served feed, and pages is none\nRemove it, or name a branch under pages.")
	switch {
	case c.Charts.Index != nil && c.Charts.Index.Bucket != "":
	case c.Charts.Index != nil:
		c.reject("charts.index", "a Helm index needs a branch, and pages is none\nPublish the charts to a registry with charts.oci or to a bucket with charts.index.bucket, or name a branch under pages.")
	case len(c.Charts.Packages) > 0 && len(c.Charts.OCI) == 0:
		c.reject("charts.oci", "the charts have no place to go, since pages is none\nAdd a registry, as in oci: [ghcr.io/acme/charts].")
	}
}

func (c *checker) pages() {
	if c.Pages.None {
		c.noPages()
	}
	if c.Pages.Bucket != "" {
		c.bucket("pages", c.Pages.Bucket, c.Pages.GitHub, c.Pages.Branch)
	} else if c.Pages.GitHub != c.GitHub {
		c.gitHub("pages.github", c.Pages.GitHub)
	}
	c.branch("pages.branch", c.Pages.Branch)
	c.webAddress("pages.url", c.Pages.URL)
	if rollout := c.Feed.Rollout; rollout != nil && (*rollout < 0 || *rollout > 100) {
		c.reject("feed.rollout", "%d is not a percentage\nWrite a number from 0 to 100.", *rollout)
	}
	if _, err := semver.NewConstraint(c.Feed.UpgradeFrom); err != nil && c.Feed.UpgradeFrom != "" {
		c.reject("feed.upgradeFrom", "%q is not a range of versions\nWrite one such as \">=2.3.0\".", c.Feed.UpgradeFrom)
	}
	for i, host := range c.PlainHTTP {
		if host == "" || strings.ContainsAny(host, "/ @") {
			c.reject(item("plainHTTP", i), "this is not a host\nWrite host or host:port alone.")
		}
	}
}

func (c *checker) gate(packages []string) {
	c.oneOf("gate.cluster", "kind of cluster", c.Gate.Cluster, []string{ClusterKind, ClusterExisting, ClusterNone})
	c.inside("gate.kind.config", c.Gate.Kind.Config)
	distinct(c, "gate.kind.images", c.Gate.Kind.Images)
	if c.Gate.Kind.Image != "" && len(c.Gate.Kind.Images) > 0 {
		c.reject("gate.kind.images", "there is an image too\nList every node image under images.")
	}
	if c.Gate.Context != "" && c.Gate.Cluster != ClusterExisting {
		c.reject("gate.context", "only an existing cluster has a context\nSet gate.cluster to existing, or remove this.")
	}
	distinct(c, "gate.upgradeFrom", c.Gate.UpgradeFrom)
	if scheme, err := c.Scheme(); err == nil {
		for i, tag := range c.Gate.UpgradeFrom {
			if _, err := scheme.Parse(tag); err != nil && tag != Previous {
				c.reject(item("gate.upgradeFrom", i), "%q is no tag of any channel\nWrite %s, or the tag of a release.", tag, Previous)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Gate.Values)) {
		c.oneOf("gate.values."+name, "package", name, packages)
	}
	c.commands("gate.setup", c.Gate.Setup)
	names(c, "gate.suites", c.Gate.Suites, func(s Suite) string { return s.Name })
	for i, suite := range c.Gate.Suites {
		at := item("gate.suites", i)
		c.command(at, suite.Command)
		if suite.Retries < 0 {
			c.reject(at+".retries", "%d is negative\nWrite 0 or more.", suite.Retries)
		}
	}
}

func (c *checker) commands(path string, list []Command) {
	for i, command := range list {
		c.command(item(path, i), command)
	}
}

func (c *checker) command(path string, command Command) {
	c.required(path+".run", len(command.Run) > 0 && command.Run[0] != "", "run: [go, test, ./...]")
	c.inside(path+".dir", command.Dir)
}
