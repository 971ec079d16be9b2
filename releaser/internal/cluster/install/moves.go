package install

import (
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/restmapper"

	"github.com/slipway/slipway/releaser/internal/cluster/manifest"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// refuseMoves refuses the objects that a package gains while another has them at the step's start.
//
// Helm deletes what leaves a chart, whoever owns it by then. So the package that had the object
// would delete the other's, on the way up or on the way back. This goes by the charts alone:
// to delete the object first, or to change its owner, does not help. What is precious is never
// deleted, and so can move.
func (p *preflight) refuseMoves(name string, objects []manifest.Object) error {
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(p.discovery)
	var problems []error
	for _, o := range objects {
		same := func(other manifest.Object) bool { return sameObject(mapper, o, other) }
		if precious(o) || slices.ContainsFunc(p.atStart[name], same) {
			continue
		}
		for _, other := range slices.Sorted(maps.Keys(p.atStart)) {
			if slices.ContainsFunc(p.atStart[other], same) {
				problems = append(problems, fault.Refused("%s is part of package %s, and one step cannot move it to another\n"+
					"If you can spare one of the two packages, uninstall it for this step. Else the project's maintainers must give the object another name in %s.",
					manifest.Name(o), other, name))
			}
		}
	}
	return errors.Join(problems...)
}

// sameObject knows that a manifest may give a namespace to an object whose kind has none.
func sameObject(mapper meta.RESTMapper, a, b manifest.Object) bool {
	if a.GetName() != b.GetName() || manifest.Kind(a) != manifest.Kind(b) {
		return false
	}
	if a.GetNamespace() == b.GetNamespace() {
		return true
	}
	mapping, err := mapper.RESTMapping(a.GroupVersionKind().GroupKind())
	return err == nil && mapping.Scope.Name() == meta.RESTScopeNameRoot
}
