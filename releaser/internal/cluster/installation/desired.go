package installation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/access"
	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/redact"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// desired holds the spec's packages, with their Secrets read.
type desired struct {
	names    []string
	settings map[string]engine.Settings
	// defaults says that the packages that are not optional are wanted besides names.
	defaults bool
	// dropsUnlisted names the packages with dropUnlistedValues.
	dropsUnlisted []string
	// secretValues holds what each entry of valuesFrom has given.
	secretValues []map[string]any
	// digest changes with the packages and their settings.
	digest string
	// attempt changes with whatever may let something that has failed succeed.
	attempt string
	// held says that the Secrets hold something else than the spec pins.
	held bool
}

// heldNotice says why held settings are not applied.
const heldNotice = "a Secret in valuesFrom has changed, and waits until the Fleet renews spec.valuesFromDigest"

func readDesired(ctx context.Context, secrets access.Secrets, inst *v1alpha1.Installation) (*desired, error) {
	// Each is read once, so that the digests are of the very values that are applied.
	read := map[string]*corev1.Secret{}
	for _, pkg := range inst.Spec.Packages {
		for _, ref := range pkg.ValuesFrom {
			if read[ref.SecretName] != nil {
				continue
			}
			secret, err := secrets.Get(ctx, ref.SecretName)
			if err != nil {
				return nil, err
			}
			read[ref.SecretName] = secret
		}
	}
	return newDesired(inst, read)
}

func newDesired(inst *v1alpha1.Installation, secrets map[string]*corev1.Secret) (d *desired, err error) {
	d = &desired{settings: map[string]engine.Settings{}, defaults: len(inst.Spec.Packages) == 0 || inst.Spec.IncludeDefaultPackages}
	for _, pkg := range inst.Spec.Packages {
		if err := d.add(pkg, secrets); err != nil {
			return nil, err
		}
	}
	pin := inst.Spec.ValuesFromDigest
	d.held = pin != "" && pin != access.ValuesFromDigest(inst.Spec.Packages, secrets)
	if d.digest, err = settingsDigest(inst.Spec.Packages, d.settings, secrets); err != nil {
		return nil, err
	}
	// Pausing an Installation, reading its feed more often, repairing its drift or telling others is no request to try again.
	spec := inst.Spec
	spec.Notifications = nil
	spec.Suspend, spec.DeletionPolicy, spec.Feed.Interval, spec.Drift = false, "", "", ""
	if d.attempt, err = report.Digest(spec, d.digest, inst.Annotations[v1alpha1.AnnotationRetry]); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *desired) add(pkg v1alpha1.Package, secrets map[string]*corev1.Secret) error {
	var files [][]byte
	for _, ref := range pkg.ValuesFrom {
		data, err := access.Entry(secrets[ref.SecretName], cmp.Or(ref.Key, access.ValuesKey))
		if err != nil {
			return err
		}
		parsed, err := engine.ParseValues([][]byte{data}, nil)
		if err != nil { // it may quote the content
			return fault.Invalid("secret %s does not hold the values of package %s\nWrite them as a YAML map.", ref.SecretName, pkg.Name)
		}
		files = append(files, data)
		d.secretValues = append(d.secretValues, parsed)
	}
	if pkg.Values != nil {
		files = append(files, pkg.Values.Raw)
	}
	merged, err := engine.ParseValues(files, nil)
	if err != nil {
		return fmt.Errorf("package %s: %w", pkg.Name, err)
	}
	d.names = append(d.names, pkg.Name)
	d.settings[pkg.Name] = engine.Settings{
		Values: merged, ResetValues: files != nil, HA: pkg.HA, ReleaseName: pkg.ReleaseName, Namespace: pkg.Namespace,
	}
	if pkg.DropUnlistedValues {
		d.dropsUnlisted = append(d.dropsUnlisted, pkg.Name)
	}
	return nil
}

// settingsDigest is compared with digests that earlier operators have stored, so its input is a stored format.
func settingsDigest(packages []v1alpha1.Package, settings map[string]engine.Settings, secrets map[string]*corev1.Secret) (string, error) {
	type stored struct {
		Values                 map[string]any
		ResetValues            bool
		HA                     *bool
		ReleaseName, Namespace string
	}
	all := map[string]stored{}
	// The digest is in the status. Without a Secret's UID, its content cannot be guessed from it.
	var salt []string
	for _, pkg := range packages {
		s := settings[pkg.Name]
		all[pkg.Name] = stored{s.Values, s.ResetValues, s.HA, s.ReleaseName, s.Namespace}
		for _, ref := range pkg.ValuesFrom {
			salt = append(salt, string(secrets[ref.SecretName].UID))
		}
	}
	return report.Digest(all, salt)
}

// hide takes the values of valuesFrom out of a text that is about to reach the status, an event or the log.
// Helm and the API server quote what they refuse. d may be nil.
func (d *desired) hide(text string) string {
	if d == nil || len(d.secretValues) == 0 {
		return text
	}
	return redact.New(d.secretValues).Message(text)
}

// wanted returns the packages that the spec asks for in a release, with all that they need.
func (d *desired) wanted(r *feed.Release) []string { return d.withNeeds(r, d.defaults) }

// managed returns those that go when they leave the spec: the named ones and what they need. A
// package that came by default stays, or giving one package a value would uninstall the others.
func (d *desired) managed(r *feed.Release) []string { return d.withNeeds(r, false) }

func (d *desired) withNeeds(r *feed.Release, defaults bool) []string {
	names := slices.Clone(d.names)
	// A package follows those that it needs.
	for _, pkg := range slices.Backward(r.Packages) {
		if defaults && !pkg.Optional || slices.Contains(names, pkg.Name) {
			names = append(append(names, pkg.Name), pkg.Needs...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// upgraded returns the packages that have settings in an upgrade to r:
// the installed ones that it still has, and those of the spec that it brings along.
func (d *desired) upgraded(r *feed.Release, installed []string) []string {
	names := slices.DeleteFunc(slices.Clone(installed), func(name string) bool {
		return !slices.ContainsFunc(r.Packages, func(pkg feed.Package) bool { return pkg.Name == name })
	})
	for _, name := range d.names {
		if slices.ContainsFunc(r.Packages, func(pkg feed.Package) bool {
			return slices.Contains(names, pkg.Name) && slices.Contains(pkg.Needs, name)
		}) {
			names = append(names, name)
		}
	}
	return names
}

// settingsFor returns the settings of the named packages. What the spec gave before and gives no more is reset.
func (d *desired) settingsFor(names []string, installed []v1alpha1.PackageStatus) map[string]engine.Settings {
	all := map[string]engine.Settings{}
	for _, name := range names {
		settings, pkg := d.settings[name], packageNamed(installed, name)
		settings.ResetValues = settings.ResetValues || pkg.ManagedValues
		if pkg.ManagedHA {
			settings.HA = cmp.Or(settings.HA, new(false))
		}
		all[name] = settings
	}
	return all
}

// unwanted returns the packages that the spec has asked for, and no longer does.
func (d *desired) unwanted(r *feed.Release, installed []v1alpha1.PackageStatus) (names []string) {
	wanted := d.wanted(r)
	for _, pkg := range installed {
		if pkg.Managed && !slices.Contains(wanted, pkg.Name) {
			names = append(names, pkg.Name)
		}
	}
	return names
}

// releaseDefaults clears the mark that earlier operators also gave to the packages that came by default.
func (d *desired) releaseDefaults(r *feed.Release, installed []v1alpha1.PackageStatus) {
	for i, pkg := range installed {
		if slices.Contains(d.wanted(r), pkg.Name) && !slices.Contains(d.managed(r), pkg.Name) {
			installed[i].Managed = false
		}
	}
}

// isApplied reports whether the packages of r need no change.
func (d *desired) isApplied(r *feed.Release, status *v1alpha1.InstallationStatus, found *observed) bool {
	installed := found.packageNames()
	missing := slices.ContainsFunc(d.wanted(r), func(name string) bool { return !slices.Contains(installed, name) })
	return status.AppliedSettings == d.digest && !missing && len(d.unwanted(r, status.Packages)) == 0
}

// refuseUnlisted returns an error if the spec's values would drop values that the spec never gave.
func (d *desired) refuseUnlisted(found *observed, installed []v1alpha1.PackageStatus) error {
	for _, pkg := range found.Packages {
		settings := d.settings[pkg.Name]
		if !settings.ResetValues || packageNamed(installed, pkg.Name).ManagedValues || slices.Contains(d.dropsUnlisted, pkg.Name) {
			continue
		}
		if keys := values.Missing(pkg.Overrides, settings.Values); len(keys) > 0 {
			const advice = "Add them to its values or valuesFrom, or set its dropUnlistedValues to true."
			err := fmt.Errorf("package %s has values that the spec would drop: %s\n%s", pkg.Name, listSome(keys, 20), advice)
			return &problem{v1alpha1.ReasonUnlistedValues, err}
		}
	}
	return nil
}

// listSome joins at most n items, and counts the rest.
func listSome(items []string, n int) string {
	if len(items) <= n {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:n], ", "), len(items)-n)
}

// appliedSettings says what a step takes from the spec. The status notes it once the step has succeeded.
type appliedSettings struct {
	Digest string `json:"digest"`
	// Packages are those that the spec manages. Values and HA are those for which it gives that setting.
	Packages []string `json:"packages,omitempty"`
	Values   []string `json:"values,omitempty"`
	HA       []string `json:"ha,omitempty"`
}

func (d *desired) appliedAt(r *feed.Release) *appliedSettings {
	applied := &appliedSettings{Digest: d.digest, Packages: d.managed(r)}
	for _, name := range d.names {
		if d.settings[name].ResetValues {
			applied.Values = append(applied.Values, name)
		}
		if d.settings[name].HA != nil {
			applied.HA = append(applied.HA, name)
		}
	}
	return applied
}

// noteIn records which settings the spec now manages. An upgrade takes values along,
// but adds and removes no package for the spec, so the digest is not noted after it.
func (a *appliedSettings) noteIn(status *v1alpha1.InstallationStatus, action v1alpha1.Action) {
	if a == nil {
		return
	}
	complete := action != v1alpha1.ActionUpgrade
	if complete {
		status.AppliedSettings = a.Digest
	}
	for i := range status.Packages {
		pkg := &status.Packages[i]
		pkg.ManagedValues = slices.Contains(a.Values, pkg.Name)
		pkg.ManagedHA = slices.Contains(a.HA, pkg.Name)
		if complete {
			pkg.Managed = slices.Contains(a.Packages, pkg.Name)
		}
	}
}
