package pin

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

const (
	fluxHelm   = "helm.toolkit.fluxcd.io"
	fluxSource = "source.toolkit.fluxcd.io"
)

// objects are all those of the files.
type objects []object

func fluxPins(all objects) (pins []Pin) {
	for _, o := range all {
		var p Pin
		var found bool
		switch {
		case o.group == fluxHelm && o.kind == "HelmRelease":
			p, found = all.chartPin(o, "spec", "chart", "spec")
		case o.group == fluxSource && o.kind == "HelmChart":
			p, found = all.chartPin(o, "spec")
		case o.group == fluxSource && o.kind == "OCIRepository":
			p, found = all.ociPin(o)
		}
		if found {
			p.Releases = all.releasesOf(o)
			pins = append(pins, p)
		}
	}
	return pins
}

// named returns the objects that a reference in from can mean. Kustomize often
// adds the namespace later, so an empty one fits any, and the nearest files count.
func (all objects) named(from object, kind, name, namespace string) objects {
	namespace = cmp.Or(namespace, from.namespace)
	found := all.where(func(o object) bool {
		return o.kind == kind && o.name == name && (o.namespace == namespace || o.namespace == "" || namespace == "")
	})
	for _, near := range []func(object) bool{
		func(o object) bool { return o.namespace == namespace },
		func(o object) bool { return o.file == from.file },
		func(o object) bool { return path.Dir(o.file.Name) == path.Dir(from.file.Name) },
	} {
		if nearer := found.where(near); len(nearer) > 0 {
			found = nearer
		}
	}
	return found
}

func (all objects) where(keep func(object) bool) (kept objects) {
	for _, o := range all {
		if keep(o) {
			kept = append(kept, o)
		}
	}
	return kept
}

func (all objects) referenced(from object, ref node) objects {
	return all.named(from, ref.get("kind").text(), ref.get("name").text(), ref.get("namespace").text())
}

func has(keys ...string) func(object) bool {
	return func(o object) bool { return o.get(keys...).Node != nil }
}

// baseOf returns o if it has the keys. Otherwise o is an overlay's patch, and the result is the object that it patches.
func (all objects) baseOf(o object, keys ...string) object {
	if !has(keys...)(o) {
		if bases := all.where(has(keys...)).named(o, o.kind, o.name, ""); len(bases) > 0 {
			return bases[0]
		}
	}
	return o
}

// patchesOf returns the patches for o, which is whole if it has the keys.
func (all objects) patchesOf(o object, keys ...string) objects {
	return all.where(func(p object) bool {
		return p.kind == o.kind && p.name == o.name && p.Node != o.Node && all.baseOf(p, keys...).Node == o.Node
	})
}

// place returns where the first of the objects has the keys, or "" if there is no object.
func (all objects) place(keys ...string) string {
	if len(all) == 0 {
		return ""
	}
	return fmt.Sprintf("%s:%d", all[0].file.Name, all[0].get(keys...).Line)
}

// chartPin reads the chart template of a HelmRelease, or a HelmChart.
func (all objects) chartPin(o object, at ...string) (Pin, bool) {
	chartKey, versionKey := append(slices.Clip(at), "chart"), append(slices.Clip(at), "version")
	base := all.baseOf(o, chartKey...)
	name, version := base.get(chartKey...).text(), o.get(versionKey...)
	patches := all.patchesOf(o, chartKey...).where(has(versionKey...))
	if name == "" || version.Node == nil && (base.Node != o.Node || len(patches) > 0) {
		return Pin{}, false
	}
	p := o.pin(o.get(at...))
	p.setVersion(version)
	p.PatchedAt = patches.place(versionKey...)
	ref := all.baseOf(o, append(slices.Clip(at), "sourceRef")...).get(at...).get("sourceRef")
	var addresses []string
	for _, source := range all.where(has("spec", "url")).referenced(base, ref) {
		addresses = append(addresses, strings.TrimRight(source.get("spec", "url").text(), "/"))
	}
	source := ref.get("kind").text() + " " + ref.get("name").text()
	switch p.Name = path.Base(name); {
	case ref.get("kind").text() != "HelmRepository":
		p.Repository = source
	case len(addresses) == 0:
		p.Unresolved = fmt.Sprintf("its %s is not in the files\nName the file that holds it too. It is only read.", source)
	case len(slices.Compact(addresses)) > 1:
		p.Unresolved = fmt.Sprintf("the files hold %s several times, with different URLs\nName only the one that this cluster has.", source)
	default:
		p.setChart(addresses[0], name)
	}
	return p, true
}

// ociPin follows Flux, which goes by the digest, else by semver, else by the tag.
func (all objects) ociPin(o object) (Pin, bool) {
	base, ref := all.baseOf(o, "spec", "url"), o.get("spec", "ref")
	address := strings.TrimRight(base.get("spec", "url").text(), "/")
	patches := all.patchesOf(o, "spec", "url").where(has("spec", "ref"))
	if address == "" || ref.Node == nil && (base.Node != o.Node || len(patches) > 0) {
		return Pin{}, false
	}
	p := o.pin(o.node)
	p.Name, p.Repository = path.Base(address), address
	for _, key := range []string{"tag", "semver", "digest"} { // what a patch leaves out still counts
		if ref.get(key).Node != nil {
			patches = patches.where(has("spec", "ref", key))
		}
	}
	p.PatchedAt = patches.place("spec", "ref")
	p.IsTag = ref.get("semver").text() == ""
	p.setVersion(ref.get("tag"))
	if semver := ref.get("semver").text(); semver != "" {
		tag := slices.DeleteFunc(p.Versions, func(f Field) bool { return f.Text != semver })
		p.setVersion(ref.get("semver"))
		p.Versions = append(p.Versions, tag...)
	}
	p.setVersion(ref.get("digest"))
	return p, true
}

// releasesOf returns the HelmReleases that install the chart which o selects.
func (all objects) releasesOf(o object) (releases []Release) {
	if o.kind == "HelmRelease" {
		return all.fluxReleases(o, "spec", "chart", "spec", "chart")
	}
	for _, user := range all.where(has("spec", "chartRef")) {
		if slices.ContainsFunc(all.referenced(user, user.get("spec", "chartRef")), func(source object) bool {
			return source.Node == o.Node || source.Node == all.baseOf(o, "spec", "url").Node
		}) {
			releases = append(releases, all.fluxReleases(user, "spec", "chartRef")...)
		}
	}
	return releases
}

// fluxReleases returns one release for each overlay of a HelmRelease, which is whole if it has the keys.
func (all objects) fluxReleases(o object, keys ...string) (releases []Release) {
	base, overlays := all.baseOf(o, keys...), all.patchesOf(o, keys...)
	if len(overlays) == 0 {
		overlays = objects{o}
	}
	for _, overlay := range overlays {
		spec := func(key string) node {
			if own := overlay.get("spec", key); own.Node != nil {
				return own
			}
			return base.get("spec", key)
		}
		target := spec("targetNamespace").text()
		r := Release{Object: o.String(), Namespace: cmp.Or(target, base.namespace),
			Name: cmp.Or(spec("releaseName").text(), strings.TrimPrefix(target+"-"+o.name, "-"))}
		for _, file := range base.get("spec", "chart", "spec", "valuesFiles").items() {
			r.Values = append(r.Values, Values{Unread: file.text() + " of the chart"})
		}
		for _, ref := range spec("valuesFrom").items() {
			r.Values = append(r.Values, all.valuesFrom(base, ref)...)
		}
		r.Values = append(r.Values, base.get("spec", "values").values("spec.values")...)
		if overlay.Node != base.Node {
			r.Values = append(r.Values, overlay.get("spec", "values").values("spec.values")...)
		}
		releases = append(releases, r)
	}
	return releases
}

// valuesFrom never reads a Secret.
func (all objects) valuesFrom(release object, ref node) []Values {
	kind, key := ref.get("kind").text(), cmp.Or(ref.get("valuesKey").text(), "values.yaml")
	source := kind + " " + ref.get("name").text()
	found := all.where(has("data", key)).referenced(release, ref)
	if kind != "ConfigMap" || len(found) != 1 || ref.get("targetPath").Node != nil {
		return []Values{{Unread: source}}
	}
	return found[0].get("data", key).values(source)
}
