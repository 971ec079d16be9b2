package pin

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// versionPaths are where the objects of Flux and Argo CD have a version, as JSON pointers.
var versionPaths = []string{"/spec/chart/spec/version", "/spec/version", "/spec/ref/tag", "/spec/ref/semver", "/spec/ref/digest", "/spec/source/targetRevision"}

// markOverridden notes each pin whose version is set by a patch that cannot be edited, in a kustomization or a Flux Kustomization.
func markOverridden(pins []Pin, doc node, files []*File) {
	for _, entry := range slices.Concat(doc.get("patches").items(), doc.get("patchesJson6902").items(), doc.get("spec", "patches").items()) {
		for _, patch := range opaquePatches(entry, pins, files) {
			if !setsVersion(patch) {
				continue
			}
			target := entry.get("target")
			kind, name := target.get("kind").text(), target.get("name").text()
			if target.Node == nil {
				kind, name = patch.get("kind").text(), patch.get("metadata", "name").text()
			}
			selects, err := regexp.Compile("^(" + cmp.Or(kind, `[A-Z]\w+`) + ") (" + cmp.Or(name, ".*") + ")$")
			for i := range pins {
				if err == nil && selects.MatchString(pins[i].Object) {
					pins[i].OverriddenAt = fmt.Sprintf("%s:%d", doc.file.Name, entry.Line)
				}
			}
		}
	}
}

// opaquePatches returns an entry's inline patches, and those in its file that are no pins:
// lists of JSON operations, and patches that only the entry's target ties to an object.
func opaquePatches(entry node, pins []Pin, files []*File) (patches []node) {
	inline, _ := parseDocuments(entry.get("patch").text()) // kustomize reports one that is no YAML
	for _, root := range inline {
		patches = append(patches, node{root, entry.file})
	}
	for _, file := range files {
		if file.Name != entry.beside(entry.get("path").text()) || entry.get("target").Node == nil {
			continue
		}
		patches = append(patches, slices.DeleteFunc(file.roots(), func(root node) bool {
			return slices.ContainsFunc(pins, func(p Pin) bool { return p.File == file.Name && p.Object == newObject(root).String() })
		})...)
	}
	return patches
}

func setsVersion(patch node) bool {
	return slices.ContainsFunc(versionPaths, func(pointer string) bool {
		return patch.get(strings.Split(pointer[1:], "/")...).Node != nil
	}) || slices.ContainsFunc(patch.items(), func(operation node) bool {
		pointer := operation.get("path").text()
		return slices.Contains(versionPaths, pointer) || strings.HasSuffix(pointer, "/targetRevision")
	})
}
