package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/access"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/version"
)

// specAnnotation holds the digest of the spec that a Fleet has last given an Installation, its pin aside.
const specAnnotation = "slipway.dev/fleet-spec"

// A member is one cluster of a fleet.
type member struct {
	name, wave string
	// spec is the template with the cluster's overrides, and digest its digest.
	spec   v1alpha1.InstallationSpec
	digest string
	// inst is nil until its first turn. It is the cache's, and must not be changed.
	inst *v1alpha1.Installation

	state   v1alpha1.ClusterState
	message string
	// write is what the plan makes of inst.
	write *v1alpha1.Installation
}

// enrol sorts the Secrets into waves, each by name, and returns the Installations that have lost their cluster.
func enrol(w world) (waves [][]*member, strays []*v1alpha1.Installation, err error) {
	spec := &w.fleet.Spec
	selectors, err := parseSelectors(spec)
	if err != nil {
		return nil, nil, err
	}
	byCluster := map[string]*v1alpha1.Installation{}
	for i, inst := range w.installations {
		// One that an earlier Fleet of this name has left is taken over, unless that Fleet is taking it along.
		if owner := metav1.GetControllerOf(&inst); inst.Spec.Kubeconfig != nil && inst.DeletionTimestamp == nil && (owner == nil || owner.UID == w.fleet.UID) {
			byCluster[inst.Spec.Kubeconfig.SecretName] = &w.installations[i]
		}
	}
	waves = make([][]*member, len(spec.Waves))
	for _, secret := range w.secrets {
		matches := func(s labels.Selector) bool { return s.Matches(labels.Set(secret.Labels)) }
		i := slices.IndexFunc(selectors[:len(waves)], matches)
		if i < 0 || !holdsKubeconfig(secret) {
			continue
		}
		m := &member{name: secret.Name, wave: spec.Waves[i].Name, spec: baseSpec(spec, secret.Name), inst: byCluster[secret.Name]}
		delete(byCluster, secret.Name)
		for k, o := range spec.Overrides {
			if o.Cluster == secret.Name || matches(selectors[len(waves)+k]) {
				if err := override(&m.spec, o); err != nil {
					return nil, nil, fault.Invalid("overrides[%d]: %w\nWrite values as a map.", k, err)
				}
			}
		}
		if m.digest, err = report.Digest(m.spec); err != nil {
			return nil, nil, err
		}
		waves[i] = append(waves[i], m)
	}
	for _, wave := range waves {
		slices.SortFunc(wave, func(a, b *member) int { return cmp.Compare(a.name, b.name) })
	}
	for _, inst := range byCluster {
		strays = append(strays, inst)
	}
	return waves, strays, nil
}

// holdsKubeconfig tells it from the other Secrets that Cluster API gives a cluster's labels.
func holdsKubeconfig(secret corev1.Secret) bool { return secret.Data[access.KubeconfigKey] != nil }

// parseSelectors returns those of the waves, and then those of the overrides.
func parseSelectors(spec *v1alpha1.FleetSpec) ([]labels.Selector, error) {
	var all []labels.Selector
	add := func(field string, from *metav1.LabelSelector) error {
		selector, err := metav1.LabelSelectorAsSelector(from)
		if err != nil {
			return fault.Invalid("%s.selector: %w\nWrite it as a label selector, such as {matchLabels: {tier: canary}}.", field, err)
		}
		all = append(all, selector)
		return nil
	}
	for i, wave := range spec.Waves {
		if err := add(fmt.Sprintf("waves[%d]", i), &wave.Selector); err != nil {
			return nil, err
		}
	}
	for i, o := range spec.Overrides {
		if err := add(fmt.Sprintf("overrides[%d]", i), o.Selector); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// baseSpec is the template without what chooses a release, which is the Fleet's business.
func baseSpec(fleet *v1alpha1.FleetSpec, cluster string) v1alpha1.InstallationSpec {
	spec := *fleet.Template.DeepCopy()
	spec.Kubeconfig, spec.Version, spec.VersionRange = &v1alpha1.SecretKey{SecretName: cluster}, "", ""
	spec.Upgrade.Mode, spec.Upgrade.Approved, spec.Upgrade.Soak, spec.Upgrade.AllowDowngrade = v1alpha1.ModeNotify, "", "", false
	return spec
}

func override(spec *v1alpha1.InstallationSpec, o v1alpha1.Override) (err error) {
	spec.DataPlane, spec.Validation = cmp.Or(o.DataPlane, spec.DataPlane), cmp.Or(o.Validation, spec.Validation)
	spec.ServiceAccountName = cmp.Or(o.ServiceAccountName, spec.ServiceAccountName)
	if o.Windows != nil {
		spec.Upgrade.Windows = o.Windows
	}
	for _, over := range o.Packages {
		i := slices.IndexFunc(spec.Packages, func(p v1alpha1.Package) bool { return p.Name == over.Name })
		if i < 0 {
			spec.Packages = append(spec.Packages, *over.DeepCopy())
			continue
		}
		p := &spec.Packages[i]
		p.ReleaseName, p.Namespace, p.HA = cmp.Or(over.ReleaseName, p.ReleaseName), cmp.Or(over.Namespace, p.Namespace), cmp.Or(over.HA, p.HA)
		p.ValuesFrom = append(p.ValuesFrom, over.ValuesFrom...)
		if p.Values, err = mergeValues(p.Values, over.Values); err != nil {
			return err
		}
	}
	return nil
}

func mergeValues(below, above *runtime.RawExtension) (*runtime.RawExtension, error) {
	if below == nil || above == nil {
		return cmp.Or(below, above), nil
	}
	var layers [2]map[string]any
	for i, layer := range []*runtime.RawExtension{below, above} {
		if err := kjson.Unmarshal(layer.Raw, &layers[i]); err != nil {
			return nil, err
		}
	}
	merged, err := json.Marshal(values.Merge(layers[:]...))
	return &runtime.RawExtension{Raw: merged}, err
}

// installationName is the two names with a dot between, or as much of them as fits before a digest.
func installationName(fleet, cluster string) string {
	name := fleet + "." + cluster
	if len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	digest, _ := report.Digest(name) // a string can always be encoded
	return name[:200] + digest
}

// release is what the cluster runs, or last did.
func (m *member) release() v1alpha1.Release {
	if m.inst == nil {
		return v1alpha1.Release{}
	}
	return v1alpha1.Release{Tag: m.inst.Status.Tag, Version: m.inst.Status.Version}
}

// compare orders releases. No release is below all.
func compare(a, b v1alpha1.Release) int {
	x, errX := version.Parse(a.Version)
	y, errY := version.Parse(b.Version)
	if errX != nil || errY != nil {
		return cmp.Compare(len(a.Version), len(b.Version))
	}
	return x.Compare(y)
}

// condition returns one of the Installation's, or an empty one.
func (m *member) condition(kind string) metav1.Condition {
	if m.inst == nil {
		return metav1.Condition{}
	}
	return *cmp.Or(meta.FindStatusCondition(m.inst.Status.Conditions, kind), &metav1.Condition{})
}

// isGiven reports whether the Installation has the member's spec, and is pinned to tag.
func (m *member) isGiven(tag string) bool {
	return m.inst != nil && m.inst.Annotations[specAnnotation] == m.digest && m.inst.Spec.Version == tag
}

// assess finds the state of a member that should run goal.
func (m *member) assess(goal, target v1alpha1.Release) {
	m.state, m.message = m.stateFor(goal), ""
	switch m.state {
	case v1alpha1.ClusterReady:
		if compare(goal, target) > 0 {
			m.state = v1alpha1.ClusterAhead
		}
	case v1alpha1.ClusterUnreachable, v1alpha1.ClusterUnhealthy:
		m.message = m.condition(v1alpha1.ConditionReady).Message
	case v1alpha1.ClusterFailed, v1alpha1.ClusterStalled:
		m.message = cmp.Or(m.condition(v1alpha1.ConditionStalled).Message, m.inst.Status.Summary)
	case v1alpha1.ClusterProgressing:
		m.message = m.inst.Status.Summary
	}
}

func (m *member) stateFor(goal v1alpha1.Release) v1alpha1.ClusterState {
	ready, stalled := m.condition(v1alpha1.ConditionReady), m.condition(v1alpha1.ConditionStalled)
	switch {
	case ready.Reason == v1alpha1.ReasonUnreachable:
		return v1alpha1.ClusterUnreachable
	case !m.isGiven(goal.Tag):
		return v1alpha1.ClusterWaiting
	case m.inst.Status.ObservedGeneration != m.inst.Generation:
		return v1alpha1.ClusterProgressing
	case m.rollingBack() != nil || stalled.Reason == v1alpha1.ReasonFailed || stalled.Reason == v1alpha1.ReasonRollbackFailed:
		return v1alpha1.ClusterFailed
	case stalled.Status == metav1.ConditionTrue:
		return v1alpha1.ClusterStalled
	case m.inst.Status.Operation != nil || m.inst.Status.Tag == "" || goal.Tag != "" && m.inst.Status.Tag != goal.Tag || ready.Status == metav1.ConditionUnknown:
		return v1alpha1.ClusterProgressing
	case ready.Status != metav1.ConditionTrue:
		return v1alpha1.ClusterUnhealthy
	}
	return v1alpha1.ClusterReady
}

// rollingBack returns the operation that the cluster is undoing, or nil.
func (m *member) rollingBack() *v1alpha1.Operation {
	if op := m.inst.Status.Operation; op != nil && op.Failure != "" {
		return op
	}
	return nil
}

// failure says why a member has failed, without the advice that is meant for a lone Installation.
func (m *member) failure() string {
	if op := m.rollingBack(); op != nil {
		return op.Failure
	}
	if all := m.inst.Status.Failures; len(all) > 0 {
		return all[len(all)-1].Reason
	}
	return m.message
}

func (m *member) isSettled() bool {
	return m.state == v1alpha1.ClusterReady || m.state == v1alpha1.ClusterAhead
}

// edit returns the Installation that the plan will write.
func (m *member) edit(fleet *v1alpha1.Fleet) *v1alpha1.Installation {
	if m.write == nil {
		m.write = cmp.Or(m.inst.DeepCopy(), &v1alpha1.Installation{ObjectMeta: metav1.ObjectMeta{Name: installationName(fleet.Name, m.name)}})
		metav1.SetMetaDataLabel(&m.write.ObjectMeta, v1alpha1.LabelFleet, fleet.Name)
		metav1.SetMetaDataLabel(&m.write.ObjectMeta, v1alpha1.LabelWave, m.wave)
		if !metav1.IsControlledBy(m.write, fleet) {
			m.write.OwnerReferences = append(m.write.OwnerReferences, *metav1.NewControllerRef(fleet, v1alpha1.GroupVersion.WithKind("Fleet")))
		}
	}
	return m.write
}
