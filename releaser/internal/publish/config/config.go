// Package config loads slipway.yaml.
//
// A loaded Config has its defaults filled in, has passed every check that needs
// no other file, and is not changed afterwards. Paths are slash-separated and
// relative to the repository's root. Fields of type [Template] are expanded
// with [Vars].
//
// A field's "from" tag says which commit's file a release takes it from; see [Config.Under].
package config

import (
	"slices"
	"strings"
)

// Config is slipway.yaml.
type Config struct {
	Version int    `yaml:"version" from:"tag"` // the file's format: 1
	Project string `yaml:"project"`            // a lower-case name, which is also the default namespace
	GitHub  string `yaml:"github"`             // owner/name; default: GITHUB_REPOSITORY, else the origin remote
	// Formerly lists the repository's earlier names, as owner/name. Their tags and records are accepted.
	Formerly   []string    `yaml:"formerly"`
	Dist       string      `yaml:"dist" from:"tag"` // the folder that is built into; default: dist
	Channels   []Channel   `yaml:"channels"`
	Tags       Tags        `yaml:"tags"`
	Notes      Notes       `yaml:"notes" from:"tag"`
	Bump       []Bump      `yaml:"bump" from:"tag"` // the files in which `slipway prepare` sets the version
	Sign       Sign        `yaml:"sign"`
	Hooks      Hooks       `yaml:"hooks" from:"tag"`
	Binaries   []Binary    `yaml:"binaries" from:"tag"`
	Downloads  []Download  `yaml:"downloads" from:"tag"`
	Assets     Assets      `yaml:"assets" from:"tag"`
	Images     []Image     `yaml:"images" from:"tag"`
	Snapshot   *Snapshot   `yaml:"snapshot"`
	Charts     Charts      `yaml:"charts" from:"fields"`
	Manifests  []Manifest  `yaml:"manifests" from:"tag"`
	Pages      Pages       `yaml:"pages"`
	Feed       Feed        `yaml:"feed" from:"fields"`
	Gate       Gate        `yaml:"gate" from:"tag"`
	Diff       Diff        `yaml:"diff"`
	Website    *Website    `yaml:"website"`
	Announce   Announce    `yaml:"announce"`
	Publishers []Publisher `yaml:"publishers"`

	InstallScript OneOrMore[InstallScript] `yaml:"installScript"`
	Homebrew      OneOrMore[Formula]       `yaml:"homebrew"`
	Krew          OneOrMore[KrewPlugin]    `yaml:"krew"`

	// PlainHTTP lists the hosts besides loopback that may be reached without TLS.
	PlainHTTP []string `yaml:"plainHTTP" from:"tag"`
	// PrivateRegistries lists the hosts and repositories that users pull from with credentials.
	PrivateRegistries []string `yaml:"privateRegistries" from:"both"`

	source source
}

// IsRepository reports whether name is the project's repository, now or formerly.
func (c *Config) IsRepository(name string) bool {
	same := func(other string) bool { return strings.EqualFold(name, other) }
	return same(c.GitHub) || slices.ContainsFunc(c.Formerly, same)
}

// A Channel is a line of releases with a tag grammar of its own. The first is the default.
type Channel struct {
	Name     string   `yaml:"name"`     // such as stable or edge
	Tag      string   `yaml:"tag"`      // the grammar, such as "v{semver}" or "edge-{yy}.{m}.{n}"
	Also     []string `yaml:"also"`     // earlier grammars of the same line
	Branches []string `yaml:"branches"` // globs; none means any branch
}

// Tags says which tags may be released.
type Tags struct {
	Signers       string `yaml:"signers"`       // the file of keys that may sign tags; default: .github/release-signers
	AllowUnsigned bool   `yaml:"allowUnsigned"` // accepts lightweight and unsigned tags
	AllowGaps     bool   `yaml:"allowGaps"`     // lets tags skip numbers
}

// Hooks run in the exported commit, in order.
type Hooks struct {
	Before []Command `yaml:"before"` // commands before the build
	After  []Command `yaml:"after"`  // commands after the build, with its digests and charts at hand
}

// A Command is a program and its arguments. No shell reads it.
type Command struct {
	Run []Template          `yaml:"run"` // the program and its arguments
	Dir string              `yaml:"dir"` // default: the repository's root
	Env map[string]Template `yaml:"env"` // variables to add
}

// Charts lists the product's packages and where they are published.
type Charts struct {
	// Tag is the grammar of tags that release the charts alone, such as "chart-v{semver}".
	Tag      string    `yaml:"tag"`
	OCI      []string  `yaml:"oci" from:"tag"` // registries and paths; the chart's name is appended
	Index    *Index    `yaml:"index"`
	Packages []Package `yaml:"packages" from:"tag"` // the charts; each is installed after those that it needs
	// Umbrella names a generated chart that holds every package, for plain Helm.
	Umbrella string `yaml:"umbrella" from:"tag"`
	// Provenance signs each chart with an OpenPGP key, for `helm verify`.
	Provenance *Provenance `yaml:"provenance"`
}

// Index locates a classic Helm repository.
type Index struct {
	Path   Template `yaml:"path" json:"path"`         // the folder of index.yaml; default: charts, or the root of a bucket that is named here
	GitHub string   `yaml:"github" json:"github"`     // owner/name; default: that of pages
	Branch string   `yaml:"branch" json:"branch"`     // default: that of pages
	URL    string   `yaml:"url" json:"url,omitempty"` // where the root of the branch, or the bucket's URL, is served
	// Bucket is an s3:// or gs:// URL that takes the place of the branch. The default is that of pages.
	Bucket string `yaml:"bucket" json:"bucket,omitempty"`
}

// Keep leaves a package's version or appVersion as Chart.yaml has it.
const Keep Template = "keep"

// Next gives a package a version of its own, which each release that changes the chart raises.
const Next Template = "next"

// A Package is a chart of the product.
type Package struct {
	Name        string   `yaml:"name"`        // what users and other packages call it
	Path        string   `yaml:"path"`        // the chart's folder
	Needs       []string `yaml:"needs"`       // the packages that are installed before it
	Optional    bool     `yaml:"optional"`    // installed only when asked for
	ReleaseName string   `yaml:"releaseName"` // empty: the chart's name
	Namespace   string   `yaml:"namespace"`   // default: the product's
	Version     Template `yaml:"version"`     // default: the tag's version; or keep, for the one in Chart.yaml; or next, to raise the chart's own
	AppVersion  Template `yaml:"appVersion"`  // default: the tag; or keep
	// Values are written into the published values.yaml, by dotted path.
	Values map[string]Scalar `yaml:"values"`
	// Replace swaps placeholder words in the published values.yaml.
	Replace    map[string]Template `yaml:"replace"`
	LintValues Values              `yaml:"lintValues"` // for linting alone
	// AllowImages lists image references that the chart means as it renders them, and that the check leaves alone.
	AllowImages []Template `yaml:"allowImages"`

	// Unlisted says that this release gives the chart to the gate and the feed, and to no index or registry.
	Unlisted bool `yaml:"-"`
}

// Pages locates the branch or the bucket that holds the feed. It may be written as none, for a project that serves no feed.
type Pages struct {
	// None says that no branch is written. The other fields then have their defaults, to find what was served before.
	None bool `yaml:"-"`

	GitHub string `yaml:"github"` // owner/name; default: the project's
	Branch string `yaml:"branch"` // default: gh-pages
	URL    string `yaml:"url"`    // where the branch or the bucket is served
	// Bucket is an s3:// or gs:// URL that takes the place of the branch.
	Bucket string `yaml:"bucket"`
}

// Feed holds the settings of the signed version feed.
type Feed struct {
	ValidFor    Duration `yaml:"validFor"`               // how long readers accept it; default: 30d
	Keys        []string `yaml:"keys"`                   // the first signs, and the others hand over to it; default: sign.key
	Rollout     *int     `yaml:"rollout" from:"tag"`     // the percentage of clusters that a new release is offered to
	UpgradeFrom string   `yaml:"upgradeFrom" from:"tag"` // the range of versions that may upgrade straight to a release
}

// The clusters that a [Gate] can run on.
const (
	ClusterKind     = "kind"
	ClusterExisting = "existing"
	ClusterNone     = "none"
)

// Previous stands, in a gate's upgradeFrom, for the release before the candidate.
const Previous = "previous"

// Gate says how a release is tested before anything is published.
type Gate struct {
	Cluster   string            `yaml:"cluster"` // default: kind if there are charts or manifests, else none
	Context   string            `yaml:"context"` // of the kubeconfig, for an existing cluster
	Kind      Kind              `yaml:"kind"`
	Values    map[string]Values `yaml:"values"`    // Helm values by package, for the gate alone
	Setup     []Command         `yaml:"setup"`     // on the new cluster, before the packages
	HelmTests *bool             `yaml:"helmTests"` // whether Helm tests run; default: true
	Timeout   Duration          `yaml:"timeout"`   // for each package; default: 5m
	Suites    []Suite           `yaml:"suites"`
	// UpgradeFrom lists the releases from which the upgrade is rehearsed: [Previous], or tags.
	UpgradeFrom []string `yaml:"upgradeFrom"`
	// AcceptLostValues lists those of the gate's values that may lose their effect in the upgrade, as PACKAGE:KEY or KEY.
	AcceptLostValues []string `yaml:"acceptLostValues"`
}

// Kind holds the settings of the gate's kind cluster.
type Kind struct {
	Config string `yaml:"config"` // a kind configuration file of the repository
	Image  string `yaml:"image"`  // the node image
	// Images, in place of Image, repeats the gate on each.
	Images []string `yaml:"images"`
}

// A Suite is one of the project's own tests.
type Suite struct {
	Name    string `yaml:"name"` // how the record and --skip-gate refer to it
	Command `yaml:",inline"`
	Retries int      `yaml:"retries"` // further tries after a failure
	Timeout Duration `yaml:"timeout"` // for each try; default: 30m
	// OwnCluster says that the suite makes its own cluster, or needs none.
	OwnCluster bool `yaml:"ownCluster"`
}
