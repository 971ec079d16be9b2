package engine

import (
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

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
	// Differences lists what an undo or a rollback did not bring back, a sentence each.
	Differences []string `json:"differences,omitempty"`
	// LostValues are those that lose their effect on the path. Any that is not accepted has refused the upgrade.
	LostValues []LostValue `json:"lostValues,omitempty"`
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
	// ActionRepair writes a package's objects as Helm has recorded them, with no new revision.
	ActionRepair Action = "repair"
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
	// Diff is set in a dry run: a unified diff from the live objects, with the values of Secrets hidden.
	Diff string `json:"diff,omitempty"`
	// Hooks is set in a dry run: the hooks that would run, such as "pre-upgrade: job tern/migrate".
	Hooks []string `json:"hooks,omitempty"`
}

// A Status is what a cluster says about a product. Its JSON holds no values.
type Status struct {
	Product   string `json:"product"`
	Namespace string `json:"namespace"`
	FeedURL   string `json:"feed"`
	Sequence  int64  `json:"sequence"`
	Channel   string `json:"channel,omitempty"`
	// AcceptExpired says that the feed counts also when it has expired.
	AcceptExpired bool `json:"acceptExpired,omitempty"`
	// Mirrors are those that the commands remember. Like FeedURL, they are shown without credentials.
	Mirrors []source.Mirror `json:"mirrors,omitempty"`
	// ID is the installed release. It has no tag if nothing is installed.
	feed.ID
	// Release is what [InstalledRelease] returns.
	Release *feed.Release `json:"-"`
	// Previous is the tag that a rollback returns to.
	Previous string          `json:"previous,omitempty"`
	Packages []PackageStatus `json:"packages"`
	Failed   []state.Failure `json:"failed,omitempty"`
	// Operation is the open step. In [state.StageApplying] and with no Holder, it was interrupted.
	// ID changes only at its commit, while Packages describe what runs now.
	Operation *state.Operation `json:"journal,omitempty"`
	// Last is the step that ended last.
	Last *state.Operation `json:"-"`
	// Outdated says that the state is older than Helm's records, as after a restore
	// from a backup, so ID is not what runs. [Product.Adopt] and [Product.Repair] rewrite it.
	Outdated bool `json:"outdated,omitempty"`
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
	// Registry is the prefix that its images are redirected to, if they are.
	Registry string `json:"registry,omitempty"`
	// Helm is the status of the latest revision, or [HelmMissing].
	Helm    string `json:"helm"`
	Healthy bool   `json:"healthy"`
	// Problem says why it is not healthy.
	Problem string `json:"problem,omitempty"`
	// Drifted says that Helm has put another chart version in place of the product's.
	Drifted bool `json:"drifted,omitempty"`
	// Overrides are the values that the running revision was given, without those of values-ha.yaml.
	Overrides map[string]any `json:"-"`
}

// HelmMissing is the Helm status of a known package that Helm has no record of.
// Every operation but a repair and an uninstall then fails with [ErrRecordsMissing].
const HelmMissing = "missing"

// A Drift is one way in which a package differs from what Slipway last applied.
type Drift struct {
	Package string `json:"package"`
	// Object names a live object, such as "deployment tern/core". It is empty if the values differ.
	Object string `json:"object,omitempty"`
	// Missing says that the object has been deleted.
	Missing bool `json:"missing,omitempty"`
	// Fields are the paths in the object, or in the values, that differ. They hold no values.
	Fields []string `json:"fields,omitempty"`
}

func (d Drift) String() string {
	switch {
	case d.Missing:
		return d.Object + " is missing"
	case d.Object == "":
		return "the values of package " + d.Package + " differ in " + strings.Join(d.Fields, ", ")
	}
	return d.Object + " differs in " + strings.Join(d.Fields, ", ")
}
