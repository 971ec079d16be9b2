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

// markOverridden notes each pin whose version an inline patch sets, in a kustomization or a Flux Kustomization.
func markOverridden(pins []Pin, doc node) {
	for _, entry := range slices.Concat(doc.get("patches").items(), doc.get("spec", "patches").items()) {
		parsed, _ := parseDocuments(entry.get("patch").text()) // kustomize reports one that is no YAML
		for _, root := range parsed {
			patch := node{root, doc.file}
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

func setsVersion(patch node) bool {
	return slices.ContainsFunc(versionPaths, func(pointer string) bool {
		return patch.get(strings.Split(pointer[1:], "/")...).Node != nil
	}) || slices.ContainsFunc(patch.items(), func(operation node) bool {
		pointer := operation.get("path").text()
		return slices.Contains(versionPaths, pointer) || strings.HasSuffix(pointer, "/targetRevision")
	})
}
