// Package install is the one engine that installs, upgrades and rolls back a
// product's packages. The command line, the release gate and the operator all
// use [Product]. Each package is an ordinary Helm release.
//
// An operation looks at the feed, the state and Helm's records, plans steps
// with pure functions, and checks them against the API server. Only then does
// it write: first a journal, then the packages. A step ends with every package
// at its release, or with every package back where it was. After an
// interruption, a run that plans the same step goes on, and any other undoes it.
//
// Helm renders, applies and records. Its client is replaced so that every wait
// goes to package health, CRDs only move forward, and volumes stay. Nothing here
// reads the environment or a kubeconfig. docs/engine.md has the details.
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/health"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// Install installs packages, adds them at the installed release, or changes
// the settings of installed ones. It adopts what Helm has installed.
func (p Product) Install(ctx context.Context, o InstallOptions) (Result, error) {
	return p.operate(ctx, func(ctx context.Context, s *session) error {
		if err := s.prepare(ctx, o.Channel, o.Version != "", wishes{common: o.Common, byName: o.Settings}); err != nil {
			return err
		}
		return s.carryOut(ctx, "install", func() ([]step, error) {
			planned, err := s.planInstall(ctx, o)
			return []step{planned}, err
		})
	})
}

func (s *session) planInstall(ctx context.Context, o InstallOptions) (step, error) {
	r, err := s.releaseToInstall(o)
	if err != nil {
		return step{}, err
	}
	names, err := selection(r, o)
	if err != nil {
		return step{}, err
	}
	planned, err := planRelease(s.world, r, names, s.wish)
	if err == nil {
		planned, err = s.fetch(ctx, planned)
	}
	if err != nil {
		return step{}, err
	}
	if err := s.fitsCluster(planned); err != nil {
		return step{}, err
	}
	if len(o.Packages) > 0 && !o.All && !o.WithNeeds {
		if planned, err = s.leaveNeeds(ctx, planned, names); err != nil {
			return step{}, err
		}
	}
	return planned, s.checkWishes([]step{planned})
}

// releaseToInstall returns the installed release, or else the one asked for.
func (s *session) releaseToInstall(o InstallOptions) (*feed.Release, error) {
	if len(s.world) == 0 {
		path, err := source.Path(s.feed, s.channel.name, feed.Move{To: o.Version, Kubernetes: s.kubernetes})
		if err != nil {
			return nil, err
		}
		return &path[0], nil
	}
	at := s.world.lowest()
	r := s.channel.Find(at.Tag)
	switch {
	case o.Version != "" && !isNamed(at, o.Version):
		return nil, fault.Refused("%s is installed at %s, not %s\nChange its release with slipway upgrade or slipway rollback.", s.Name, at.Tag, o.Version)
	case r == nil:
		return nil, fault.Refused("%s is installed at %s, which channel %s of the feed does not describe\nRun slipway upgrade first.", s.Name, at.Tag, s.channel.name)
	case r.Withdrawn != nil:
		s.voice.warnf("the installed release, %s, is withdrawn: %s", r.Tag, r.Withdrawn.Reason)
	}
	for _, name := range s.world.names() {
		if have := s.world[name]; have.Version != cmp.Or(findPackage(r, name), &feed.Package{}).Version {
			return nil, fault.Refused("package %s has chart version %s, which is not that of %s\nRun slipway upgrade first, to bring the packages to one release.", name, have.Version, r.Tag)
		}
	}
	return r, nil
}

// fitsCluster applies the Kubernetes ranges of the packages that are new. A
// withdrawn release fails it too: what runs may be set, but nothing is added.
func (s *session) fitsCluster(planned step) error {
	move := feed.Move{To: planned.id.Tag, Kubernetes: s.kubernetes}
	for _, c := range planned.changes {
		if c.action == ActionInstall {
			move.Packages = append(move.Packages, c.name)
		}
	}
	if move.Packages == nil {
		return nil
	}
	_, err := source.Path(s.feed, s.channel.name, move)
	return err
}

// leaveNeeds takes the packages that were not named out of a step, if they are installed and healthy.
func (s *session) leaveNeeds(ctx context.Context, planned step, names []string) (step, error) {
	var named []change
	for _, c := range planned.changes {
		if slices.Contains(names, c.name) {
			named = append(named, c)
			continue
		}
		if c.action == ActionInstall {
			return step{}, fault.Refused("package %s is needed, but %w\nInstall it first, or name it too.", c.name, ErrNotInstalled)
		}
		err := s.look(ctx, s.running[c.name])
		if _, unhealthy := errors.AsType[*health.Failure](err); unhealthy {
			return step{}, fault.Refused("package %s is needed, but not healthy: %w\nMend it first.", c.name, err)
		}
		if err != nil {
			return step{}, fmt.Errorf("checking package %s: %w", c.name, err)
		}
	}
	planned.changes = named
	return planned, nil
}
