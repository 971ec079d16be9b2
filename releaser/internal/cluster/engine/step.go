package engine

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// An installedPackage has the version, revision and overrides that Helm has.
type installedPackage struct {
	state.Package
	// at is the release that its chart belongs to.
	at feed.ID
	// dirty says that its latest revision failed or is part of an open step, so its objects may be anything.
	dirty bool
	// adopted says that the state does not know it yet.
	adopted bool
}

// A packageSet is the installed packages, by name.
type packageSet map[string]installedPackage

func (w packageSet) names() []string { return slices.Sorted(maps.Keys(w)) }

// lowest returns the release that an upgrade has to start from.
func (w packageSet) lowest() (id feed.ID) {
	for _, name := range w.names() {
		if at := w[name].at; at.Tag != "" && (id.Tag == "" || at.Version.Compare(id.Version) < 0) {
			id = at
		}
	}
	return id
}

func (w packageSet) packages() map[string]state.Package {
	packages := map[string]state.Package{}
	for name, p := range w {
		packages[name] = p.Package
	}
	return packages
}

// inOrder returns the names, each after those that it needs.
func (w packageSet) inOrder() []string {
	order, _ := withNeeds(w.names(), func(name string) []string { return w[name].Needs })
	return slices.DeleteFunc(order, func(name string) bool { _, ok := w[name]; return !ok })
}

// after returns the packageSet once s has been taken.
func (w packageSet) after(s step) packageSet {
	next := packageSet{}
	maps.Copy(next, w)
	for _, c := range s.changes {
		switch {
		case c.action == ActionUninstall:
			delete(next, c.name)
		case !c.ahead:
			next[c.name] = installedPackage{Package: c.want, at: s.id}
		}
	}
	return next
}

// A step is a planned [Step]. Its changes are in the order in which they start.
type step struct {
	id feed.ID
	// channel is set if the step leads to another than the one that was observed.
	channel string
	// backward steps take one package at a time, and leave CRDs and volumes as they are.
	backward bool
	// irreversible steps bring a release that migrates data.
	irreversible bool
	changes      []change
}

// A change is a planned [Change].
type change struct {
	name   string
	action Action
	// want is the package afterwards; for an uninstall, the package that goes.
	// For a rollback its revision is the one to return to.
	want state.Package
	// chart is set if the feed's archive is used.
	chart *feed.Package
	// ahead marks a package that helm has already moved past the step's release.
	ahead bool
	// rebuild marks an install over live objects whose Helm records are gone.
	rebuild bool
}

// writesRevision reports whether Helm gets a new revision.
func (c change) writesRevision() bool {
	return c.action == ActionInstall || c.action == ActionUpgrade || c.action == ActionRollback
}

// keepsRevision reports whether the running revision stays.
func (c change) keepsRevision() bool { return c.action == ActionKeep || c.action == ActionRepair }

func (s step) idle() bool {
	return !slices.ContainsFunc(s.changes, func(c change) bool { return c.action != ActionKeep })
}

func (s step) onlyRepairs() bool {
	return !slices.ContainsFunc(s.changes, func(c change) bool { return !c.keepsRevision() })
}

// needsLater reports whether c goes back before a package that it needs. That
// one may be the broken one, so c's health is judged only at the end of the step.
func (s step) needsLater(c change) bool {
	return s.backward && c.action != ActionUninstall && slices.ContainsFunc(c.want.Needs, func(need string) bool {
		i := slices.IndexFunc(s.changes, func(other change) bool { return other.name == need })
		return i >= 0 && (s.changes[i].action != ActionKeep || s.needsLater(s.changes[i]))
	})
}

// digest is the same for two runs that would do the same.
func (s step) digest() string {
	sum := sha256.New()
	for _, c := range s.changes {
		c.want.CRDs, c.want.Revision = nil, 0 // a later step is planned before these are known
		c.want.Optional = nil                 // an earlier Slipway may have begun the step
		if c.action == ActionRepair {
			c.action = ActionKeep // the drift may be gone by the second run
		}
		// Overrides have been normalized, so they can be encoded.
		_ = json.NewEncoder(sum).Encode([]any{s.id, c.name, c.action, c.want})
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil))
}

// changesNeedOf reports whether the step writes a package that c needs, directly or not.
func (s step) changesNeedOf(c change) bool {
	return slices.ContainsFunc(s.changes, func(other change) bool {
		return slices.Contains(c.want.Needs, other.name) && (other.writesRevision() || s.changesNeedOf(other))
	})
}

// report describes a step that starts from w.
func (w packageSet) report(planned step) Step {
	report := Step{Tag: planned.id.Tag}
	for _, c := range planned.changes {
		change := Change{Package: c.name, Action: c.action, Place: c.want.Place, From: w[c.name].Version, To: c.want.Version}
		if c.action == ActionUninstall {
			change.To = ""
		}
		report.Changes = append(report.Changes, change)
	}
	return report
}

// IsNamed reports whether name is a release's tag or version.
func IsNamed(id feed.ID, name string) bool {
	return id.Tag != "" && (id.Tag == name || id.Version.String() == strings.TrimPrefix(name, "v"))
}

// without returns s as if the named packages did not exist.
func (s step) without(names []string) step {
	gone := func(name string) bool { return slices.Contains(names, name) }
	s.changes = slices.DeleteFunc(slices.Clone(s.changes), func(c change) bool { return gone(c.name) })
	for i := range s.changes {
		s.changes[i].want.Needs = slices.DeleteFunc(slices.Clone(s.changes[i].want.Needs), gone)
	}
	return s
}

// withNeeds returns roots and all that they need, each after its needs.
func withNeeds(roots []string, needs func(string) []string) (order []string, err error) {
	done := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		if finished, seen := done[name]; seen {
			if !finished {
				err = fault.Refused("package %s needs itself\nTell the project's maintainers.", name)
			}
			return
		}
		done[name] = false
		for _, need := range needs(name) {
			visit(need)
		}
		done[name], order = true, append(order, name)
	}
	for _, name := range roots {
		visit(name)
	}
	return order, err
}

func findPackage(r *feed.Release, name string) *feed.Package {
	if r == nil {
		return nil
	}
	if i := slices.IndexFunc(r.Packages, func(p feed.Package) bool { return p.Name == name }); i >= 0 {
		return &r.Packages[i]
	}
	return nil
}

func packageNames(r *feed.Release, accept func(feed.Package) bool) []string {
	var names []string
	for _, p := range r.Packages {
		if accept(p) {
			names = append(names, p.Name)
		}
	}
	return names
}
