package config

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/version"
)

// A Publisher takes a public release to a place that Slipway does not know, with commands of the default branch.
type Publisher struct {
	Name string `yaml:"name"` // a lower-case name, for the log and for its job
	// Check is the command that says whether it is done: exit status 0 if it is, and 10 if it is not. Any other is a failure.
	Check []Template `yaml:"check"`
	Run   []Template `yaml:"run"` // the command that publishes
	// Withdraw is the command that takes a withdrawn release out again. Without it a person is told to.
	Withdraw []Template          `yaml:"withdraw"`
	Dir      string              `yaml:"dir"`     // where the commands run; default: the repository's root
	Env      map[string]Template `yaml:"env"`     // variables to add
	Secrets  []string            `yaml:"secrets"` // the variables with credentials that its commands get
	// Permissions are those of its job's own token, such as packages: write. Its commands get that as the secret GITHUB_TOKEN.
	Permissions map[string]string `yaml:"permissions"`
	Assets      []string          `yaml:"assets"`   // patterns for the assets that it gets; default: all
	Channels    []string          `yaml:"channels"` // none means all
	// Prereleases has it publish pre-releases too.
	Prereleases bool `yaml:"prereleases"`
	// ChartReleases has it publish the releases of the charts alone too.
	ChartReleases bool     `yaml:"chartReleases"`
	Timeout       Duration `yaml:"timeout"` // for each command; default: 15m
}

// PublishersOf returns the publishers that take such a release.
func (c *Config) PublishersOf(tagged version.Tag) []Publisher {
	return slices.DeleteFunc(slices.Clone(c.Publishers), func(p Publisher) bool {
		covered := Interest{Channels: p.Channels, Prereleases: p.Prereleases}.Covers(tagged.Channel, IsPrerelease(tagged.Version))
		return !covered || tagged.Version.IsChart() && !p.ChartReleases
	})
}

// IsPrerelease reports whether a version of the application, or of the charts in a chart release, is a pre-release.
func IsPrerelease(v version.Version) bool {
	return v.Prerelease() != "" || v.IsChart() && v.Chart().Prerelease() != ""
}

// IsPublisherSecret reports whether a publisher lists the variable.
func (c *Config) IsPublisherSecret(name string) bool {
	return slices.ContainsFunc(c.Publishers, func(p Publisher) bool { return slices.Contains(p.Secrets, name) })
}

// WantsAsset reports whether the publisher gets the asset.
func (p Publisher) WantsAsset(name string) bool {
	return p.Assets == nil || slices.ContainsFunc(p.Assets, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // the patterns were checked
		return matched
	})
}

func (p *Publisher) fillDefaults() { p.Timeout = cmp.Or(p.Timeout, Duration(15*time.Minute)) }

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (c *checker) publishers() {
	var taken []string
	for i, p := range c.Publishers {
		at := item("publishers", i)
		if c.label(at+".name", p.Name); p.Name != "" && slices.Contains(taken, p.Name) {
			c.reject(at+".name", "%q is taken by an earlier entry\nGive each its own name.", p.Name)
		}
		taken = append(taken, p.Name)
		c.required(at+".check", len(p.Check) > 0 && p.Check[0] != "", "check: [./hack/publish.sh, check]")
		c.required(at+".run", len(p.Run) > 0 && p.Run[0] != "", "run: [./hack/publish.sh, run]")
		c.required(at+".withdraw", len(p.Withdraw) == 0 || p.Withdraw[0] != "", "withdraw: [./hack/publish.sh, withdraw]")
		c.inside(at+".dir", p.Dir)
		c.channels(at+".channels", p.Channels)
		for j, pattern := range p.Assets {
			if _, err := path.Match(pattern, ""); err != nil || strings.Contains(pattern, "/") {
				c.reject(item(at+".assets", j), "%q is not a pattern of assets' names\nWrite one such as \"*.deb\".", pattern)
			}
		}
		distinct(c, at+".secrets", p.Secrets)
		for j, name := range p.Secrets {
			c.publisherSecret(item(at+".secrets", j), name)
		}
		for _, name := range slices.Sorted(maps.Keys(p.Env)) {
			if !variableName.MatchString(name) || strings.HasPrefix(name, "SLIPWAY_") || slices.Contains(p.Secrets, name) {
				c.reject(at+".env", "%q cannot be set here\nUse a variable's name that is not under secrets and does not start with SLIPWAY_.", name)
			}
		}
		c.publisherPermissions(at+".permissions", p)
	}
}

func (c *checker) publisherSecret(at, name string) {
	references := c.KeyReferences()
	if c.Snapshot != nil {
		references = append(references, c.Snapshot.Key)
	}
	// GitHub's secrets and Windows's variables have no case.
	upper := strings.ToUpper(name)
	opens := func(reference string) bool {
		scheme := KeyService(reference)
		return strings.EqualFold(reference, "env://"+name) || scheme != "" && logsInTo(scheme, upper)
	}
	switch {
	case !variableName.MatchString(name): // it is not repeated, since it may be the secret itself
		c.reject(at, "this is not a variable's name\nWrite the name alone, such as CLOUDSMITH_API_KEY, and keep its value out of this file.")
	case slices.ContainsFunc(references, opens) || upper == "COSIGN_PRIVATE_KEY" || upper == "COSIGN_PASSWORD" || strings.HasPrefix(upper, "ACTIONS_"):
		c.reject(at, "with %s a publisher could sign releases\nGive it a credential of its own, under another name.", name)
	case strings.HasPrefix(upper, "SLIPWAY_") || strings.HasPrefix(upper, "GITHUB_") && name != "GITHUB_TOKEN":
		c.reject(at, "%s is a name of Slipway's or GitHub's own\nGive the publisher a credential of its own, under another name.", name)
	case slices.Contains([]string{"PATH", "HOME", "TMPDIR"}, upper):
		c.reject(at, "%s is no secret, and builds need it\nRemove it. A publisher's own value goes under env.", name)
	}
}

func (c *checker) publisherPermissions(at string, p Publisher) {
	for _, scope := range slices.Sorted(maps.Keys(p.Permissions)) {
		if scope == "id-token" {
			c.reject(at, "with the workflow's OIDC token a publisher could sign releases\nGive it a secret of its own.")
			continue
		}
		c.oneOf(at, "permission", scope, []string{"actions", "contents", "deployments", "discussions", "issues", "packages", "pull-requests"})
		c.oneOf(at, "access", p.Permissions[scope], []string{"read", "write"})
	}
	if len(p.Permissions) > 0 && !slices.Contains(p.Secrets, "GITHUB_TOKEN") {
		c.reject(at, "its commands do not get the token that has these\nAdd GITHUB_TOKEN to its secrets, or remove this.")
	}
}
