package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// ErrFailedBefore says that the path holds a release that has failed here, or that a person has left.
var ErrFailedBefore = errors.New("was rolled back before")

// UpgradeOptions say where [Product.Upgrade] leads. Fields that [engine.UpgradeRequest] has too mean the same.
type UpgradeOptions struct {
	Channel string
	// Version is a tag or a version. It defaults to the channel's head.
	Version string
	// From is the release that Helm installed, for charts that do not tell. It is normally zero.
	From    feed.ID
	OneStep bool
	// RetryFailed allows releases that have failed before.
	RetryFailed bool
	Common      engine.Settings
	Settings    map[string]engine.Settings

	AcceptLostValues []string

	NoRollback, TakeOwnership bool
}

// Upgrade moves all installed packages along the upgrade path. It adopts what
// Helm has installed. When a step fails, the earlier ones stay.
func (p Product) Upgrade(ctx context.Context, o UpgradeOptions) (engine.Result, error) {
	l, err := p.locate(ctx)
	if err != nil {
		return engine.Result{}, err
	}
	// Only the installed release may come from an expired feed.
	stays := o.Version != "" && engine.IsNamed(l.state.Current.ID, o.Version)
	f, err := l.readFeed(ctx, stays)
	if err != nil && stays {
		return l.configureWithoutFeed(ctx, InstallOptions{
			Packages: slices.Sorted(maps.Keys(l.state.Current.Packages)), Channel: o.Channel,
			Common: o.Common, Settings: o.Settings, NoRollback: o.NoRollback, TakeOwnership: o.TakeOwnership,
		}, err)
	}
	if source.IsUnavailable(err) && l.exists && (engine.Request{Common: o.Common, Settings: o.Settings}).HasSettings() {
		return engine.Result{}, fmt.Errorf("%w\nTo change the values without the feed, add --version %s.", err, l.state.Current.Tag)
	}
	if err != nil {
		return engine.Result{}, err
	}
	r := engine.UpgradeRequest{OneStep: o.OneStep, AcceptLostValues: o.AcceptLostValues, Request: engine.Request{
		Feed: f, Channel: o.Channel, Common: o.Common, Settings: o.Settings, Installed: asInFeed(f.Feed, o.From),
		Converge: true, Manual: true, NoRollback: o.NoRollback, TakeOwnership: o.TakeOwnership,
	}}
	seen, err := l.Engine.Observe(ctx, r.Request)
	if err == nil && o.Version == "" {
		o.Version = l.newestBrought(f, seen)
	}
	if err == nil {
		r.From = seen.Release
		r.Path, err = choosePath(f.Feed, seen, o)
	}
	if err != nil {
		return engine.Result{}, err
	}
	return l.Engine.Upgrade(ctx, r)
}

// asInFeed gives a chart release its version in the feed, which its tag does not spell.
func asInFeed(f *feed.Feed, id feed.ID) feed.ID {
	for _, channel := range f.Channels {
		if r := channel.Find(id.Tag); r != nil && r.Version.IsChart() {
			return r.ID
		}
	}
	return id
}

func choosePath(f *feed.Feed, seen engine.Observation, o UpgradeOptions) ([]feed.Release, error) {
	if len(seen.Packages) == 0 {
		return nil, engine.NotInstalled(seen.Product, seen.Namespace)
	}
	from := seen.Release
	path, err := source.Path(f, seen.Channel, feed.Move{From: &from.Version, To: o.Version, Kubernetes: seen.Kubernetes, Packages: seen.Packages})
	if err != nil {
		return nil, err
	}
	if here := f.Channels[seen.Channel].Find(from.Tag); len(path) == 0 && here != nil {
		path = []feed.Release{*here} // settings may change, or helm may have moved a package
	}
	if o.RetryFailed {
		return path, nil
	}
	return path, refuseFailed(path, seen)
}

// refuseFailed refuses a path to a release that has failed, or that an unfinished rollback is leaving.
func refuseFailed(path []feed.Release, seen engine.Observation) error {
	leaving := seen.Operation != nil && seen.Operation.Backward
	for _, r := range path {
		order := r.Version.Compare(seen.Release.Version)
		i := slices.IndexFunc(seen.Failed, func(f state.Failure) bool { return f.Tag == r.Tag })
		if i < 0 || order < 0 || order == 0 && !leaving {
			continue
		}
		cause := ErrFailedBefore
		if op := seen.Operation; op != nil && op.Tag == r.Tag && op.Stage == state.StageHalted {
			cause = halted{}
		}
		return fault.Refused("%s %w: %s\nTo try it again, add --retry.", r.Tag, cause, textfile.FirstLine(seen.Failed[i].Reason))
	}
	return nil
}

// halted is [ErrFailedBefore] for a release that was not rolled back.
type halted struct{}

func (halted) Error() string { return "has failed, and was left in place" }

func (halted) Unwrap() error { return ErrFailedBefore }

// RollbackOptions say where [Product.Rollback] leads.
type RollbackOptions struct {
	// Version is a tag or a version. It defaults to the release before the last upgrade.
	Version string
	// Reason is remembered with the tag that is left, which then counts as failed.
	Reason string
	// Force goes back across an irreversible release.
	Force bool
}

// Rollback is a person's [engine.Product.Rollback]. It reads the feed only if Helm's history is not enough.
func (p Product) Rollback(ctx context.Context, o RollbackOptions) (engine.Result, error) {
	l, err := p.locateInstalled(ctx)
	if err != nil {
		return engine.Result{}, err
	}
	return l.withFeedIfNeeded(ctx, l.feedForReturn(ctx), func(f engine.Feed) (engine.Result, error) {
		return l.Engine.Rollback(ctx, engine.RollbackRequest{Feed: f, To: o.Version, Reason: o.Reason, Manual: true, Force: o.Force})
	})
}

// WarnIfWithdrawn says if the feed has withdrawn the release that a rollback has led to, or cannot be
// read in time. The rollback stands either way, so this fails nothing and writes nothing.
func (p Product) WarnIfWithdrawn(ctx context.Context, tag string) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	l, err := p.locate(ctx)
	var f engine.Feed
	if err == nil {
		l.exists = false // so that the feed is not remembered
		f, err = l.readFeed(ctx, true)
	}
	if warning := withdrawalWarning(f.Feed, err, tag); warning != "" {
		l.warn(warning)
	}
}

// withdrawalWarning returns "" if the feed was read and has not withdrawn tag.
func withdrawalWarning(f *feed.Feed, readErr error, tag string) string {
	if readErr != nil {
		return "whether " + tag + " is withdrawn is not known: " + textfile.FirstLine(readErr.Error())
	}
	for _, channel := range f.Channels {
		if r := channel.Find(tag); r != nil && r.Withdrawn != nil {
			return tag + ", which this rollback returns to, is withdrawn: " + r.Withdrawn.Reason +
				"\nTo leave it, name another release with slipway rollback --version or slipway upgrade --version."
		}
	}
	return ""
}
