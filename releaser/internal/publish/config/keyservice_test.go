package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestServiceKeysAreCheckedByTheirForm(t *testing.T) {
	for reference, problem := range map[string]string{
		"awskms:///alias/release":                        "",
		"awskms:///1234abcd-12ab-34cd-56ef-1234567890ab": "",
		"awskms://kms.example:4566/arn:aws-cn:kms:cn-north-1:111122223333:key/mrk-1234abcd12ab34cd56ef1234567890ab": "",
		"gcpkms://projects/p/locations/global/keyRings/r/cryptoKeys/k":                                              "",
		"gcpkms://projects/p/locations/global/keyRings/r/cryptoKeys/k/cryptoKeyVersions/2":                          "",
		"hashivault://release":            "",
		"openbao://release/versions/12":   "",
		"azurekms://acme.example/release": "",
		"awskms://alias/release":          "with three slashes",
		"gcpkms://release":                "not a key of Google Cloud KMS",
		"hashivault://transit/release":    "TRANSIT_SECRET_ENGINE_PATH",
		"hashivault://release/versions/0": "not a transit key",
		"bin/hsm://release":               "not a place",
		"k8s://namespace/secret":          "not a place",
		"hsm://":                          "not a place",
	} {
		_, err := Parse(FileName, fmt.Appendf(nil, "project: gull\nfeed: {keys: [%q]}", reference), "acme/gull")
		if (err == nil) != (problem == "") || err != nil && !strings.Contains(err.Error(), problem) {
			t.Errorf("%s: got %v, want %q", reference, err, problem)
		}
	}
}

func TestSHA512IsRefusedWhereNobodyCouldVerifyIt(t *testing.T) {
	const google = `key: "gcpkms://projects/p/locations/global/keyRings/r/cryptoKeys/k"`
	for settings, problem := range map[string]string{
		google + `}, feed: {keys: ["env://FEED_KEY"]}`:        "",
		google + `}, pages: none`:                             "",
		`key: "hashivault://release"}`:                        "",
		google + `}`:                                          "Give the feed a key of its own",
		`key: "hashivault://release", transparencyLog: true}`: "no such signature can be logged",
		`key: cosign.key}`:                                    "only a key in Google Cloud KMS",
	} {
		_, err := Parse(FileName, fmt.Appendf(nil, "{project: gull, sign: {digestAlgorithm: sha512, %s}", settings), "acme/gull")
		if (err == nil) != (problem == "") || err != nil && !strings.Contains(err.Error(), problem) {
			t.Errorf("%s: got %v, want %q", settings, err, problem)
		}
	}
}
