// Package target defines a place that releases go. Each subpackage is one.
//
// Shipping applies the targets' plans in order, verifying prints what they find,
// and withdrawing applies them again once the feed has changed. A target has its
// own clients and the default branch's settings. All that it knows of a release is an [Input].
package target

import (
	"context"
	"errors"
	"sync"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/version"
)

// A Target is one place that releases go.
type Target interface {
	// Name names the target's step.
	Name() string
	// Check reports missing rights and wrong settings. It runs before the build,
	// and again before a sealed release ships. It writes nothing.
	Check(context.Context, *reconcile.Step, Candidate) error
	// Plan says how to bring the target up to the release. It makes no request itself.
	Plan(Input) Plan
}

// A Candidate is a release that is to be checked.
type Candidate struct {
	Tag version.Tag
	// Seal is nil if the release has not been built yet.
	Seal *record.Seal
	// Settings are those that the release has, or will have, in its record.
	Settings *record.Settings
	// Repositories returns the registry repositories that it is pushed to. It may wait for the charts to be read.
	Repositories func() []string
}

// An Input is the release that a target plans for.
type Input struct {
	// Tag has the channel under which the feed knows the release.
	Tag version.Tag
	// Seal is nil in a withdrawal of a release that has no record.
	// A target that makes or publishes the GitHub draft updates its Draft.
	Seal *record.Seal
	// Withdrawing says that nothing of the release is to be published, only what follows the feed.
	Withdrawing bool
	// Staging says that the seal is this run's own, and does not count yet.
	Staging bool
	// Superseded, if set, is a seal that will never ship. What was staged for it alone can go.
	Superseded *record.Seal
	// Artifacts gives the release's bytes. It is needed only to write.
	Artifacts Artifacts
	// Uncompared names the chart archives whose published bytes a dry run could not read.
	Uncompared []string
}

// Settings returns the record's settings, which are empty if there is no record.
func (in Input) Settings() *record.Settings {
	if in.Seal == nil {
		return &record.Settings{}
	}
	return in.Seal.Settings
}

// Artifacts gives what a record names by digest. It builds the release again if it has to.
type Artifacts interface {
	// Asset returns the path of a file of the release.
	Asset(ctx context.Context, step *reconcile.Step, name, digest string) (string, error)
	// BuiltAsset is Asset, but gives "" instead of building.
	BuiltAsset(name, digest string) string
	// Manifest returns an image or a chart.
	Manifest(ctx context.Context, step *reconcile.Step, at record.Location) (Manifest, error)
}

// A Manifest is what is pushed to a registry, and what is attested of it.
type Manifest struct {
	Artifact oci.Artifact
	SBOM     string // a path
	Base     string
}

// A Plan is a target's part in each phase of a release, in their order. Every
// field is optional. In a list of groups, the planners of one group run
// concurrently, and the groups one after the other.
type Plan struct {
	// Preflight is only read: before the seal, and before the first public write. A conflict refuses the release.
	Preflight []reconcile.Planner
	// Stage uploads where no version name leads. It is applied before the seal, and again by a rerun.
	Stage [][]reconcile.Planner
	// Publish makes the release public. Verifying reads it.
	Publish [][]reconcile.Planner
	// FollowsFeed says that Publish writes a pointer with no compare-and-swap, which
	// another run may overwrite. It is applied until nothing is left, and again by the read-back.
	FollowsFeed bool
	// Summary describes for the step's line what Publish found before it wrote.
	Summary func([]reconcile.Finding) string
	// Cleanup removes what other runs have staged. It is applied after the seal, and after Publish.
	Cleanup []reconcile.Planner
	// Wait gives another system time to catch up with Publish.
	Wait func(context.Context, *reconcile.Step) error
	// Observe is only read, by the read-back and by verifying.
	Observe []reconcile.Planner
	// Finish runs once the read-back has passed, unless the release is withdrawn.
	Finish func(context.Context, *reconcile.Step) ([]reconcile.Finding, error)
	// Finished reads what Finish has left, for verifying.
	Finished []reconcile.Planner
}

// One returns the groups for a single planner.
func One(planner reconcile.Planner) [][]reconcile.Planner { return [][]reconcile.Planner{{planner}} }

// IfWritten returns a [Plan.Summary] that is text if anything was written.
func IfWritten(text string) func([]reconcile.Finding) string {
	return func(findings []reconcile.Finding) string {
		if len(reconcile.Pending(findings)) == 0 {
			return ""
		}
		return text
	}
}

// CheckAll runs checks concurrently, and returns their problems in order.
func CheckAll(checks ...func() error) error {
	problems := make([]error, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { problems[i] = check() })
	}
	running.Wait()
	return errors.Join(problems...)
}

// CheckWriteAccess refuses a GitHub repository that the token is known not to push to.
func CheckWriteAccess(ctx context.Context, api *github.Client, repository string) error {
	described, err := api.Repository(ctx, repository)
	if err == nil && described.ReadOnly {
		return fault.Invalid("GITHUB_TOKEN may not write to %s\nGive it write access to that repository's contents.", repository)
	}
	return err
}

// CompareTag finds a git tag that was moved or deleted since the record was made.
func CompareTag(refs git.Refs, rec *record.Record) reconcile.Finding {
	finding := reconcile.Compare("tag", rec.Tag, string(refs.Tag(rec.Tag).ID), rec.TagObject, reconcile.Different)
	if finding.State == reconcile.Missing {
		return finding.With(reconcile.Different, "was deleted, and should be "+rec.TagObject)
	}
	return finding
}

// CheckPublicAssets refuses the installer at a key path if nobody could download what it installs.
func CheckPublicAssets(ctx context.Context, api *github.Client, cfg *config.Config, at string) error {
	described, err := api.Repository(ctx, cfg.GitHub)
	if err == nil && described.Private {
		return cfg.Errorf(at, "%s is private, and this downloads its release assets without a login\nMake the repository public, or remove this.", cfg.GitHub)
	}
	return err
}
