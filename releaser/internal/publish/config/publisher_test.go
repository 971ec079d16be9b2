package config

import (
	"strings"
	"testing"
)

func TestPublishersAreChecked(t *testing.T) {
	for settings, problem := range map[string]string{
		"secrets: [API_KEY, AWS_SECRET_ACCESS_KEY, GITHUB_TOKEN], permissions: {packages: write}": "",
		"secrets: [VAULT_TOKEN]":                                   "could sign releases",
		"secrets: [old_key]":                                       "could sign releases",
		"secrets: [COSIGN_PASSWORD]":                               "could sign releases",
		"secrets: [ACTIONS_ID_TOKEN_REQUEST_TOKEN]":                "could sign releases",
		"secrets: [GITHUB_TOKEN], permissions: {id-token: write}":  "could sign releases",
		"secrets: [SLIPWAY_TAG_KEY]":                               "Slipway's or GitHub's own",
		"secrets: [PATH]":                                          "is no secret",
		"secrets: ['A=${{ b }}']":                                  "not a variable's name",
		"permissions: {packages: write}":                           "Add GITHUB_TOKEN",
		"secrets: [GITHUB_TOKEN], permissions: {package: write}":   `Did you mean "packages"`,
		"secrets: [GITHUB_TOKEN], permissions: {packages: 'a: b'}": "there is no access",
		"env: {SLIPWAY_TAG: v1}":                                   "cannot be set here",
		"env: {A: '{{ image \"none\" }}'}":                         `there is no image "none"`,
		"dir: ../elsewhere":                                        "outside the repository",
		"channels: [edge]":                                         "there is no channel",
		"assets: ['dist/*']":                                       "not a pattern",
		"}, {name: mirror, check: [a], run: [b]":                   "taken by an earlier entry",
		"}, {name: other, run: [b]":                                "publishers[1].check",
	} {
		_, err := Parse(FileName, []byte("project: gull\nfeed: {keys: ['hashivault://release', 'env://OLD_KEY']}\n"+
			"publishers: [{name: mirror, check: [a], run: [b], "+settings+"}]"), "acme/gull")
		if (err == nil) != (problem == "") || err != nil && !strings.Contains(err.Error(), problem) {
			t.Errorf("%s: got %v, want %q", settings, err, problem)
		}
	}
}
