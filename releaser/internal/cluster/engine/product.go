package engine

import (
	"cmp"
	"context"
	"crypto"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/client-go/rest"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
)

// DefaultTimeout is used when [Product.Timeout] is zero.
const DefaultTimeout = 10 * time.Minute

// A ChartSource fetches the charts that a feed names.
type ChartSource interface {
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

	Charts ChartSource
	// Mirrors are remembered. Unless nil, they replace the remembered ones.
	Mirrors []source.Mirror
	// Plugin, if set, takes part in the writing of each package.
	Plugin Plugin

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

// A Feed is a verified feed, with what the product remembers of it.
type Feed struct {
	*feed.Feed
	// URL may hold a login, which is kept apart from the state.
	URL string
	// Trusted are the keys that it was verified with.
	Trusted []crypto.PublicKey
	// Registry is set for a feed in a registry, from which the packages then take their images.
	Registry *airgap.Registry
	// AcceptExpired is remembered with the URL.
	AcceptExpired bool
}

// findRelease returns a release of any channel, or nil. The feed may be zero.
func (f Feed) findRelease(tag string) *feed.Release {
	for _, channel := range cmp.Or(f.Feed, &feed.Feed{}).Channels {
		if r := channel.Find(tag); r != nil {
			return r
		}
	}
	return nil
}

// findChart returns a chart that one of the feed's releases has, or nil. The feed may be zero.
func (f Feed) findChart(name, version string) *feed.Package {
	for _, channel := range cmp.Or(f.Feed, &feed.Feed{}).Channels {
		for _, r := range channel.Releases {
			if i := slices.IndexFunc(r.Packages, func(p feed.Package) bool { return p.Chart == name && p.Version == version }); i >= 0 {
				return &r.Packages[i]
			}
		}
	}
	return nil
}

// Settings are what a user chooses for a package. They last until changed.
type Settings struct {
	// Values are merged over the overrides that the package has.
	Values map[string]any
	// ResetValues drops those overrides first.
	ResetValues bool
	// Unset drops some of them first. A key that is not set is a warning, so that an operation can be repeated.
	Unset []values.Key
	// HA, if not nil, says whether the chart's values-ha.yaml goes under the overrides.
	HA *bool
	// ReleaseName and Namespace replace the feed's. An installed package cannot move.
	ReleaseName, Namespace string
}

// A Request is what all operations that use a feed have in common.
type Request struct {
	Feed Feed
	// Channel defaults to the installed one, else to the feed's default.
	Channel string
	// Common applies to every package of the operation, and Settings, by package name, over it.
	Common   Settings
	Settings map[string]Settings
	// Installed is the release that Helm installed, for charts that do not tell. It is normally zero.
	Installed feed.ID
	// TakeOwnership takes over what Flux or Argo CD has left behind, objects that belong to
	// no Helm release, and those whose Helm records are gone. It never takes a CRD in crds/.
	TakeOwnership bool

	// Converge also restores the objects of packages that need no new revision, and
	// checks their health if there is nothing to write. A step to another release always does.
	Converge bool
	// Manual says that a person has asked for it. Otherwise an open step that helm has rolled back is given up.
	Manual bool
	// NoRollback leaves a failed step in place, in [state.StageHalted].
	NoRollback bool
	// HoldCommit ends a successful step in [state.StageApplied]. The caller then
	// calls [Product.Commit], [Product.Undo] or [Product.Halt].
	HoldCommit bool
	// Progress is stored in the step's record with its first write. See [Product.SetProgress].
	Progress json.RawMessage
}

// An InstallRequest installs packages, or changes the settings of installed ones.
type InstallRequest struct {
	Request
	// Release must be the installed one, if there is one. With a zero Feed it is that of [InstalledRelease].
	Release *feed.Release
	// Packages defaults to those that are not optional, and what they need.
	Packages []string
	// All selects every package.
	All bool
	// WithNeeds brings along what Packages need, which otherwise must be installed and healthy.
	WithNeeds bool
	// Remove names installed packages that go at the commit. Their CRDs and volumes stay.
	Remove []string
}

// An UpgradeRequest moves all installed packages to other releases, a step for each.
type UpgradeRequest struct {
	Request
	// From is the installed release that Path was chosen for. If another is installed by now, the error is [ErrBusy].
	From feed.ID
	// Path may start with From, to change settings, or lead to a lower release, to leave a withdrawn one.
	Path []feed.Release
	// OneStep stops after the path's first release. So does HoldCommit.
	OneStep bool
	// AcceptLostValues names the values that may lose their effect. See [LostValue.IsAmong].
	AcceptLostValues []string
}

// A RollbackRequest returns all packages to an earlier release.
type RollbackRequest struct {
	// Feed may be zero. The error is then [ErrNeedsFeed] if Helm's history is not enough.
	Feed Feed
	// To is a tag or a version. It defaults to the release before the last upgrade.
	To string
	// Reason is remembered with the tag that is left, which then counts as failed.
	Reason string
	// Manual says that a person has asked for it.
	Manual bool
	// Force goes back across an irreversible release. Without it the error is [ErrIrreversible].
	Force bool
	// Progress is as in [Request].
	Progress json.RawMessage
}

// A RepairRequest restores what Slipway last applied.
type RepairRequest struct {
	// Feed may be zero. The error is then [ErrNeedsFeed] if a chart is needed.
	Feed Feed
	// Packages defaults to all.
	Packages []string
	// Progress is as in [Request].
	Progress json.RawMessage
}

// An UninstallRequest says what [Product.Uninstall] removes.
type UninstallRequest struct {
	// Packages defaults to all.
	Packages []string
	// DeleteCRDs also deletes the packages' CRDs, and so every object of their kinds.
	DeleteCRDs bool
	// DeleteVolumes also deletes their volumes and claims, those of StatefulSets
	// included, and the Secrets that would be kept for them.
	DeleteVolumes bool
}
