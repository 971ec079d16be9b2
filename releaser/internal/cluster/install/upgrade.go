package install

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// Upgrade moves all installed packages along the upgrade path. It adopts what
// Helm, or an [Engine], has installed. When a step fails, the earlier ones stay.
func (p Product) Upgrade(ctx context.Context, o UpgradeOptions) (Result, error) {
	return p.operate(ctx, func(ctx context.Context, s *session) error {
		s.from = o.From
		// Only the installed release may come from an expired feed.
		pinned := o.Version != "" && isNamed(s.state.Current.ID, o.Version)
		if err := s.prepare(ctx, o.Channel, pinned, wishes{common: o.Common, byName: o.Settings}); err != nil {
			return err
		}
		return s.carryOut(ctx, "upgrade", func() ([]step, error) { return s.planPath(ctx, o) })
	})
}

func isNamed(id feed.ID, name string) bool {
	return id.Tag != "" && (id.Tag == name || id.Version.String() == strings.TrimPrefix(name, "v"))
}

func (s *session) planPath(ctx context.Context, o UpgradeOptions) ([]step, error) {
	if len(s.world) == 0 {
		return nil, s.notInstalled()
	}
	from := s.world.lowest()
	path, err := source.Path(s.feed, s.channel.name, feed.Move{From: &from.Version, To: o.Version, Kubernetes: s.kubernetes, Packages: s.world.names()})
	if err != nil {
		return nil, err
	}
	if here := s.channel.Find(from.Tag); len(path) == 0 && here != nil {
		path = []feed.Release{*here} // settings may change, or helm may have moved a package
	}
	if err := checkPath(s.world, path, s.state.Failed, o.RetryFailed); err != nil {
		return nil, err
	}
	if o.OneStep {
		path = path[:min(1, len(path))]
	}
	var steps []step
	for w := s.world; len(steps) < len(path); w = w.after(steps[len(steps)-1]) {
		planned, err := s.planLeg(w, &path[len(steps)])
		if err == nil {
			planned, err = s.fetch(ctx, planned)
		}
		if err != nil {
			return nil, err
		}
		steps = append(steps, planned)
	}
	return steps, s.checkWishes(steps)
}

// planLeg goes backward where the feed sends a withdrawn release back.
func (s *session) planLeg(w world, r *feed.Release) (step, error) {
	from := w.lowest()
	if r.Version.Compare(from.Version) < 0 {
		return planRollback(w, s.retreatTo(r.ID, r), s.wish)
	}
	return planUpgrade(w, s.channel.Find(from.Tag), r, s.wish)
}

// checkPath refuses a path through a failed release, or one that ends below a package that helm has upgraded.
func checkPath(w world, path []feed.Release, failed []state.Failure, retry bool) error {
	from := w.lowest()
	for _, r := range path {
		i := slices.IndexFunc(failed, func(f state.Failure) bool { return f.Tag == r.Tag })
		if i >= 0 && !retry && r.Version.Compare(from.Version) > 0 {
			reason, _, _ := strings.Cut(failed[i].Reason, "\n")
			return fault.Refused("%s %w: %s\nAsk for it again, or wait for a newer release.", r.Tag, ErrFailedBefore, reason)
		}
	}
	if len(path) == 0 || path[0].Version.Compare(from.Version) < 0 {
		return nil
	}
	target := &path[len(path)-1]
	for _, name := range w.names() {
		if w[name].isAhead(target, name) {
			return fault.Refused("%w: package %s is at %s, and %s is lower\nUpgrade to %[3]s or later, or take the package back with helm rollback.",
				feed.ErrDowngrade, name, w[name].at.Tag, target.Tag)
		}
	}
	return nil
}

// Rollback returns all packages to an earlier release, with the values that
// they had before the upgrade. For the previous release it needs no feed. If
// it finds an interrupted install or upgrade, it undoes that, and without a
// Version does no more.
func (p Product) Rollback(ctx context.Context, o RollbackOptions) (Result, error) {
	return p.operate(ctx, func(ctx context.Context, s *session) error {
		if !s.known {
			return s.notInstalled()
		}
		s.wish.namespace, s.channel.name, s.reason = s.Namespace, s.state.Current.Channel, cmp.Or(o.Reason, "rolled back by "+s.Holder)
		journal := s.state.Journal
		undoOnly := journal != nil && journal.Operation != "rollback" && o.Version == ""
		return s.carryOut(ctx, "rollback", func() ([]step, error) {
			if undoOnly || o.Version != "" && isNamed(s.state.Current.ID, o.Version) {
				return nil, nil
			}
			planned, err := s.planReturn(ctx, o.Version)
			s.warnOfOldValues(planned)
			return []step{planned}, err
		})
	})
}

func (s *session) planReturn(ctx context.Context, name string) (step, error) {
	previous := s.state.Previous
	switch {
	case len(s.world) == 0:
		return step{}, s.notInstalled()
	case previous == nil && name == "":
		return step{}, fault.Refused("%s has no upgrade to undo\nName an earlier release with --version.", s.Name)
	case previous != nil && (name == "" || isNamed(previous.ID, name)):
		name, s.channel.name = previous.Tag, previous.Channel
		if planned, err := planRollback(s.world, s.retreatTo(previous.ID, nil), s.wish); !errors.Is(err, errNeedsFeed) {
			return planned, err
		}
	}
	if err := s.readFeed(ctx, true); err != nil {
		return step{}, err
	}
	if c := s.feed.Channels[s.channel.name]; previous != nil && name == previous.Tag && c.Find(name) == nil {
		_, err := planRollback(s.world, s.retreatTo(previous.ID, nil), s.wish)
		return step{}, fault.Refused("%w, which does not describe %s\nUninstall that package first.", err, name)
	}
	path, err := source.Path(s.feed, s.channel.name, feed.Move{To: name, Kubernetes: s.kubernetes, Packages: s.world.names()})
	if err != nil {
		return step{}, err
	}
	r := &path[0]
	if r.Version.Compare(s.state.Current.Version) > 0 {
		return step{}, fault.Invalid("%s is higher than the installed %s\nUse slipway upgrade.", r.Tag, s.state.Current.Tag)
	}
	for _, passed := range s.feed.Channels[s.channel.name].Releases {
		if passed.Required && passed.Version.Compare(r.Version) > 0 && passed.Version.Compare(s.state.Current.Version) < 0 {
			s.voice.warnf("this goes back past %s, which upgrades may not skip; what that release migrated stays migrated", passed.Tag)
		}
	}
	planned, err := planRollback(s.world, s.retreatTo(r.ID, r), s.wish)
	if err != nil {
		return step{}, err
	}
	return s.fetch(ctx, planned)
}

// retreatTo adds what Helm remembers, if id is the previous release.
func (s *session) retreatTo(id feed.ID, r *feed.Release) retreat {
	to := retreat{id: id, release: r, revisions: map[string]state.Package{}}
	if previous := s.state.Previous; previous != nil && previous.Tag == id.Tag {
		to.added = s.state.Current.Added
		for name, was := range previous.Packages {
			if old := s.histories[was.Place].at(was.Revision); old != nil && old.Chart.Metadata.Version == was.Version {
				to.revisions[name] = was
			}
		}
	}
	return to
}

func (s *session) warnOfOldValues(planned step) {
	for _, c := range planned.changes {
		have, installed := s.world[c.name]
		if installed && c.action == ActionRollback && (have.HA != c.want.HA || !values.Equal(have.Overrides, c.want.Overrides)) {
			s.voice.warnf("package %s also returns to the values that it had in %s", c.name, planned.id.Tag)
		}
	}
}
