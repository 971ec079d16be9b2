// Package config loads slipway.yaml.
//
// A loaded Config has its defaults filled in, has passed every check that needs
// no other file, and is not changed afterwards. Paths are slash-separated and
// relative to the repository's root. Fields of type [Template] are expanded
// with [Vars].
package config

// Config is slipway.yaml.
type Config struct {
	Version   int        `yaml:"version"`
	Project   string     `yaml:"project"`
	GitHub    string     `yaml:"github"` // owner/name
	Channels  []Channel  `yaml:"channels"`
	Tags      Tags       `yaml:"tags"`
	Notes     Notes      `yaml:"notes"`
	Sign      Sign       `yaml:"sign"`
	Hooks     Hooks      `yaml:"hooks"`
	Binaries  []Binary   `yaml:"binaries"`
	Downloads []Download `yaml:"downloads"`
	Images    []Image    `yaml:"images"`
	Charts    Charts     `yaml:"charts"`
	Pages     Pages      `yaml:"pages"`
	Feed      Feed       `yaml:"feed"`
	Gate      Gate       `yaml:"gate"`
	Website   *Website   `yaml:"website"`
	Announce  Announce   `yaml:"announce"`
	// PlainHTTP lists the hosts besides loopback that may be reached without TLS.
	PlainHTTP []string `yaml:"plainHTTP"`
	// PrivateRegistries lists the hosts and repositories that users pull from with credentials.
	PrivateRegistries []string `yaml:"privateRegistries"`

	source source
}

// A Channel is a line of releases with a tag grammar of its own. The first is the default.
type Channel struct {
	Name     string   `yaml:"name"`
	Tag      string   `yaml:"tag"`
	Also     []string `yaml:"also"`     // earlier grammars of the same line
	Branches []string `yaml:"branches"` // globs; none means any branch
}

// Tags says which tags may be released.
type Tags struct {
	Signers       string `yaml:"signers"`
	AllowUnsigned bool   `yaml:"allowUnsigned"`
	AllowGaps     bool   `yaml:"allowGaps"`
}

// Notes says where release notes come from: File, or else the commits.
type Notes struct {
	File string `yaml:"file"`
	From string `yaml:"from"`
}

// Hooks run in the exported commit, in order.
type Hooks struct {
	Before []Command `yaml:"before"`
	After  []Command `yaml:"after"`
}

// A Command is a program and its arguments. No shell reads it.
type Command struct {
	Run []Template          `yaml:"run"`
	Dir string              `yaml:"dir"`
	Env map[string]Template `yaml:"env"`
}

// Charts lists the product's packages and where they are published.
type Charts struct {
	OCI      []string  `yaml:"oci"` // the chart's name is appended
	Index    *Index    `yaml:"index"`
	Packages []Package `yaml:"packages"` // after loading, each follows those that it needs
	// Umbrella names a generated chart that holds every package, for plain Helm.
	Umbrella string `yaml:"umbrella"`
}

// Index locates a classic Helm repository.
type Index struct {
	Path   Template `yaml:"path"`
	GitHub string   `yaml:"github"`
	Branch string   `yaml:"branch"`
	URL    string   `yaml:"url"` // where the branch's root is served
}

// Keep leaves a package's version or appVersion as Chart.yaml has it.
const Keep Template = "keep"

// A Package is a chart of the product.
type Package struct {
	Name        string   `yaml:"name"`
	Path        string   `yaml:"path"`
	Needs       []string `yaml:"needs"`
	Optional    bool     `yaml:"optional"`
	ReleaseName string   `yaml:"releaseName"` // empty: the chart's name
	Namespace   string   `yaml:"namespace"`
	Version     Template `yaml:"version"`    // empty: [Vars.ChartVersion]
	AppVersion  Template `yaml:"appVersion"` // default: the tag
	// Values are written into the published values.yaml, by dotted path.
	Values map[string]Scalar `yaml:"values"`
	// Replace swaps placeholder words in the published values.yaml.
	Replace    map[string]Template `yaml:"replace"`
	LintValues Values              `yaml:"lintValues"` // for linting alone
}

// Pages locates the branch that holds the feed.
type Pages struct {
	GitHub string `yaml:"github"`
	Branch string `yaml:"branch"`
	URL    string `yaml:"url"`
}

// Feed holds the settings of the signed version feed.
type Feed struct {
	ValidFor    Duration `yaml:"validFor"`
	Keys        []string `yaml:"keys"`
	Rollout     *int     `yaml:"rollout"`
	UpgradeFrom string   `yaml:"upgradeFrom"`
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
	Cluster   string            `yaml:"cluster"`
	Context   string            `yaml:"context"` // of the kubeconfig, for an existing cluster
	Kind      Kind              `yaml:"kind"`
	Values    map[string]Values `yaml:"values"`    // by package
	Setup     []Command         `yaml:"setup"`     // on the new cluster, before the packages
	HelmTests *bool             `yaml:"helmTests"` // never nil after loading
	Timeout   Duration          `yaml:"timeout"`   // for each package
	Suites    []Suite           `yaml:"suites"`
	// UpgradeFrom lists the releases from which the upgrade is rehearsed: [Previous], or tags.
	UpgradeFrom []string `yaml:"upgradeFrom"`
}

// Kind holds the settings of the gate's kind cluster.
type Kind struct {
	Config string `yaml:"config"`
	Image  string `yaml:"image"`
	// Images, in place of Image, repeats the gate on each.
	Images []string `yaml:"images"`
}

// A Suite is one of the project's own tests.
type Suite struct {
	Name    string `yaml:"name"`
	Command `yaml:",inline"`
	Retries int      `yaml:"retries"`
	Timeout Duration `yaml:"timeout"` // for each try
	// OwnCluster says that the suite makes its own cluster, or needs none.
	OwnCluster bool `yaml:"ownCluster"`
}
