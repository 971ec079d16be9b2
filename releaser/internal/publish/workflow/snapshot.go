package workflow

import (
	"fmt"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// SnapshotFile is rendered for a project that configures snapshots.
const SnapshotFile = config.SnapshotWorkflow

// SnapshotEnvironment holds the secrets of snapshots, so that their branches need not reach those of releases.
const SnapshotEnvironment = "snapshot"

// snapshotView sees only the registries and the key of snapshots.
func snapshotView(cfg *config.Config, o Options) view {
	return view{Options: o.withDefaults(), Config: cfg.ForSnapshots(""), Real: true, Snapshot: true}
}

// Releases reports whether the workflow that is being written releases tags.
func (v view) Releases() bool { return v.Real && !v.Snapshot && !v.Withdrawal }

// BranchFilters returns the patterns of the branches that snapshots are made of.
func (v view) BranchFilters() []string {
	var filters []string
	for _, pattern := range v.Config.Snapshot.BranchPatterns(v.DefaultBranch) {
		filters = append(filters, strings.ReplaceAll(literal(pattern), `\*`, "*"))
	}
	return filters
}

// SnapshotSecrets lists what the snapshot workflow reads from the [SnapshotEnvironment].
func SnapshotSecrets(cfg *config.Config, o Options) []Secret {
	if cfg.Snapshot == nil {
		return nil
	}
	v := snapshotView(cfg, o)
	return append(v.KeySecrets(), v.loginSecrets()...)
}

func snapshotSettings(cfg *config.Config, o Options) []string {
	if cfg.Snapshot == nil {
		return nil
	}
	branches := cfg.Snapshot.BranchPatterns(o.withDefaults().DefaultBranch)
	setting := fmt.Sprintf("Create the environment %q, limit it to these branches, and protect them: %s.", SnapshotEnvironment, strings.Join(branches, ", "))
	var names []string
	for _, secret := range SnapshotSecrets(cfg, o) {
		names = append(names, secret.Name)
	}
	if len(names) > 0 {
		setting += " Give it its own " + strings.Join(names, ", ") + "."
	}
	if cfg.Snapshot.Key != "" {
		setting += " The key must not be that of releases."
	}
	return append([]string{setting}, snapshotView(cfg, o).cloudSettings(SnapshotEnvironment)...)
}
