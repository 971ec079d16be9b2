package install

import (
	"context"
	"crypto"
	"time"

	"k8s.io/client-go/rest"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

// DefaultTimeout is used when [Product.Timeout] is zero.
const DefaultTimeout = 10 * time.Minute

// A Source fetches and verifies what a feed's publisher offers.
type Source interface {
	// Feed returns the feed at url if trust accepts it. Its errors wrap those of [feed.Verify].
	Feed(ctx context.Context, url string, trust feed.Trust) (*feed.Feed, error)
	// Chart returns p's archive if it has p's digest. Locations may be relative to feedURL.
	Chart(ctx context.Context, feedURL string, p feed.Package, mirrors ...source.Mirror) ([]byte, error)
}

// A Product is one project's packages on one cluster. Its operations can be
// repeated: one that has nothing left to do changes nothing.
type Product struct {
	// Config is not needed by [Product.Render].
	Config *rest.Config
	// Name is the feed's project. Namespace holds the product's state, and the
	// packages that name no other. Either may be empty if the cluster or the
	// feed settles it; a new product's namespace is its name.
	Name, Namespace string

	Source Source
	// FeedURL and Keys are remembered, so they are needed only the first time.
	FeedURL string
	Keys    []crypto.PublicKey
	// Mirrors are remembered too. Unless nil, they replace the remembered ones.
	Mirrors []source.Mirror

	// Holder tells others who holds the Lease, such as "ada@laptop".
	Holder string
	// LeaseDuration defaults to [state.DefaultLeaseDuration].
	LeaseDuration time.Duration
	// Now is required.
	Now func() time.Time
	// Timeout bounds the work on one package, with its hooks and waits, and again its tests.
	Timeout time.Duration
	// SkipTests leaves out the charts' Helm tests.
	SkipTests bool
	// DryRun makes an operation plan, check and compare, and write nothing.
	DryRun bool

	// Notify and Warn, if set, hear a line at a time, never at once.
	Notify, Warn func(string)
	// BeforeUndo, if set, is called when a step has failed, while its pods can still be inspected.
	BeforeUndo func(ctx context.Context, cause error)
}

// Settings are what a user chooses for a package. They last until changed.
type Settings struct {
	// Values are merged over the overrides that the package has.
	Values map[string]any
	// ResetValues drops those overrides first.
	ResetValues bool
	// HA, if not nil, says whether the chart's values-ha.yaml goes under the overrides.
	HA *bool
	// ReleaseName and Namespace replace the feed's. An installed package cannot move.
	ReleaseName, Namespace string
}

// InstallOptions say what [Product.Install] and [Product.Render] work on.
type InstallOptions struct {
	// Packages defaults to those that are not optional, and what they need.
	Packages []string
	// All selects every package.
	All bool
	// WithNeeds brings along what Packages need, which otherwise must be installed and healthy.
	WithNeeds bool
	// Channel defaults to the installed one, else to the feed's default.
	Channel string
	// Version is a tag or a version. It defaults to the installed release, else
	// to the channel's head. With it, an expired feed is only a warning.
	Version string
	// Common applies to every selected package, and Settings, by package name, over it.
	Common   Settings
	Settings map[string]Settings
}

// UpgradeOptions say where [Product.Upgrade] leads.
type UpgradeOptions struct {
	// Channel defaults to the installed one.
	Channel string
	// Version is a tag or a version. It defaults to the channel's head.
	Version string
	// From is the release that Helm installed, for charts that do not tell. It is normally zero.
	From feed.ID
	// OneStep stops after the path's first release.
	OneStep bool
	// RetryFailed allows releases that have been rolled back before.
	RetryFailed bool
	// Common applies to every installed package, and Settings, by package name, over it.
	Common   Settings
	Settings map[string]Settings
}

// RollbackOptions say where [Product.Rollback] leads.
type RollbackOptions struct {
	// Version is a tag or a version. It defaults to the release before the last upgrade.
	Version string
	// Reason is remembered with the tag that is left, which then counts as failed.
	Reason string
}

// UninstallOptions say what [Product.Uninstall] removes.
type UninstallOptions struct {
	// Packages defaults to all.
	Packages []string
	// DeleteCRDs also deletes the packages' CRDs, and so every object of their kinds.
	DeleteCRDs bool
	// DeleteVolumes also deletes their volumes and claims, those of StatefulSets included.
	DeleteVolumes bool
}

// A Result says what an operation did, or in a dry run would do. It comes with an error too.
type Result struct {
	Product   string `json:"product"`
	Namespace string `json:"namespace"`
	// From and To are the tags before and after. Empty means not installed.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Path lists the tags of all planned steps, and Steps those that were completed.
	Path  []string `json:"path,omitempty"`
	Steps []Step   `json:"steps,omitempty"`
	// Adopted names the packages that were taken over from Helm.
	Adopted []string `json:"adopted,omitempty"`
	// Undone is the tag of an interrupted step that was undone first.
	Undone string `json:"undone,omitempty"`
}

// A Step takes the packages to one release, all or none.
type Step struct {
	Tag     string   `json:"tag"`
	Changes []Change `json:"changes"`
}

// An Action is what a step does to a package.
type Action string

// The actions. An upgrade may change values alone.
const (
	ActionKeep      Action = "keep"
	ActionInstall   Action = "install"
	ActionUpgrade   Action = "upgrade"
	ActionRollback  Action = "rollback"
	ActionUninstall Action = "uninstall"
)

// A Change is one package's part in a step.
type Change struct {
	Package string `json:"package"`
	Action  Action `json:"action"`
	state.Place
	// From and To are chart versions.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Tests counts the Helm tests that passed.
	Tests int `json:"tests,omitempty"`
	// Notes is the chart's NOTES.txt.
	Notes string `json:"notes,omitempty"`
	// Diff is set in a dry run: a unified diff of the objects, with the values of Secrets hidden.
	Diff string `json:"diff,omitempty"`
}

// A Status is what a cluster says about a product. It holds no values.
type Status struct {
	Product   string `json:"product"`
	Namespace string `json:"namespace"`
	FeedURL   string `json:"feed"`
	Sequence  int64  `json:"sequence"`
	Channel   string `json:"channel,omitempty"`
	// Mirrors are those that the commands remember. Like FeedURL, they are shown without credentials.
	Mirrors []source.Mirror `json:"mirrors,omitempty"`
	// ID is the installed release. It has no tag if nothing is installed.
	feed.ID
	// Previous is the tag that a rollback returns to.
	Previous string          `json:"previous,omitempty"`
	Packages []PackageStatus `json:"packages"`
	Failed   []state.Failure `json:"failed,omitempty"`
	// Journal describes an unfinished step. With no Holder, it was interrupted.
	Journal *state.Journal `json:"journal,omitempty"`
	// Holder is whoever holds the Lease now.
	Holder string `json:"holder,omitempty"`
}

// A PackageStatus describes one package, as Helm and its workloads report it.
type PackageStatus struct {
	Name string `json:"name"`
	state.Place
	Chart    string   `json:"chart"`
	Version  string   `json:"version"`
	Needs    []string `json:"needs,omitempty"`
	HA       bool     `json:"ha,omitempty"`
	Revision int      `json:"revision"`
	// Helm is the status of the latest revision, or "missing".
	Helm    string `json:"helm"`
	Healthy bool   `json:"healthy"`
	// Problem says why it is not healthy.
	Problem string `json:"problem,omitempty"`
	// Drifted says that Helm has put another chart version in place of the product's.
	Drifted bool `json:"drifted,omitempty"`
}
