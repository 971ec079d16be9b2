package installation

import (
	"slices"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
)

// releaseWithoutFeed returns the installed release if the feed does not answer, and the spec
// asks for no more than other settings of the installed packages. Those then come from the installed charts.
func (s *scope) releaseWithoutFeed() *feed.Release {
	found := s.observed()
	if s.catalog.specErr != nil || !source.IsUnavailable(s.catalog.err) || s.desired == nil || found.Tag == "" {
		return nil
	}
	if pin := s.inst.Spec.Version; pin != "" && !engine.IsNamed(found.ID, pin) {
		return nil // the values may be meant for that release
	}
	// Only the feed knows whether a package that has left the spec is one of the defaults, which stay.
	managed := s.desired.managed(found.Release)
	for _, pkg := range s.inst.Status.Packages {
		if pkg.Managed && !slices.Contains(managed, pkg.Name) {
			return nil
		}
	}
	if slices.ContainsFunc(managed, func(name string) bool { return !slices.Contains(found.packageNames(), name) }) {
		return nil
	}
	return found.Release
}

// imagesMove reports whether the packages are to take their images from another place than they do.
func (s *scope) imagesMove() bool {
	found, wanted := s.observed(), ""
	if registry := s.catalog.Registry; registry != nil {
		wanted = registry.Prefix
	}
	if !s.catalog.verified() || s.catalog.Registry.Lacks(found.Tag) {
		return false
	}
	for _, pkg := range found.Packages {
		if pkg.Registry != wanted {
			return true
		}
	}
	return false
}
