package install

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// A present is an installed package. Its version, revision and overrides are those that Helm has.
type present struct {
	state.Package
	// at is the release that its chart belongs to.
	at feed.ID
	// unsettled says that its latest revision failed, so its objects may be anything.
	unsettled bool
	// adopted says that the state does not know it yet.
	adopted bool
}

// A world is the installed packages, by name.
type world map[string]present

func (w world) names() []string { return slices.Sorted(maps.Keys(w)) }

// lowest returns the release that an upgrade has to start from.
func (w world) lowest() (id feed.ID) {
	for _, name := range w.names() {
		if at := w[name].at; at.Tag != "" && (id.Tag == "" || at.Version.Compare(id.Version) < 0) {
			id = at
		}
	}
	return id
}

func (w world) packages() map[string]state.Package {
	packages := map[string]state.Package{}
	for name, p := range w {
		packages[name] = p.Package
	}
	return packages
}

// inOrder returns the names, each after those that it needs.
func (w world) inOrder() []string {
	order, _ := withNeeds(w.names(), func(name string) []string { return w[name].Needs })
	return slices.DeleteFunc(order, func(name string) bool { _, ok := w[name]; return !ok })
}

// after returns the world once s has been taken.
func (w world) after(s step) world {
	next := world{}
	maps.Copy(next, w)
	for _, c := range s.changes {
		switch {
		case c.action == ActionUninstall:
			delete(next, c.name)
		case !c.ahead:
			next[c.name] = present{Package: c.want, at: s.id}
		}
	}
	return next
}

// A step is a planned [Step]. Its changes are in the order in which they start.
type step struct {
	id feed.ID
	// backward steps take one package at a time, and leave CRDs and volumes as they are.
	backward bool
	changes  []change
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
}

func (s step) idle() bool {
	return !slices.ContainsFunc(s.changes, func(c change) bool { return c.action != ActionKeep })
}

// restsOnLater reports whether c goes back before a package that it needs. That
// one may be the broken one, so c's health is judged only at the end of the step.
func (s step) restsOnLater(c change) bool {
	return s.backward && c.action != ActionUninstall && slices.ContainsFunc(c.want.Needs, func(need string) bool {
		i := slices.IndexFunc(s.changes, func(other change) bool { return other.name == need })
		return i >= 0 && (s.changes[i].action != ActionKeep || s.restsOnLater(s.changes[i]))
	})
}

// digest is the same for two runs that would do the same.
func (s step) digest() string {
	sum := sha256.New()
	for _, c := range s.changes {
		c.want.CRDs, c.want.Revision = nil, 0 // a later step is planned before these are known
		// Overrides have been normalized, so they can be encoded.
		_ = json.NewEncoder(sum).Encode([]any{s.id, c.name, c.action, c.want})
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil))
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
