// Package schema holds the JSON Schema of slipway.yaml, for editors.
//
// The schema knows keys and types. Rules between keys are left to `slipway check`.
// It is generated from the configuration's Go types and their comments: `make generate`.
package schema

import (
	_ "embed"

	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"
)

//go:embed slipway.json
var text string

// JSON returns the schema.
func JSON() string { return text }

// URL returns where the schema of a version of Slipway is published. For
// anything but a release's tag, that is the schema of the main branch.
func URL(version string) string {
	if semver.Canonical(version) != version || version == "" || module.IsPseudoVersion(version) {
		version = "main"
	}
	return "https://raw.githubusercontent.com/slipway/slipway/" + version + "/releaser/schema/slipway.json"
}
