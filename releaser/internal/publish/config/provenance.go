package config

import "strings"

// The variables that hold the OpenPGP key of charts. Their names are fixed, so that
// every command can hide them before it has read any configuration.
const (
	ChartKeyVariable         = "SLIPWAY_CHART_KEY"
	ChartKeyPasswordVariable = "SLIPWAY_CHART_KEY_PASSWORD"
)

// Provenance gives each chart the .prov file that `helm verify` reads.
type Provenance struct {
	// Key picks one of several in the keyring: by part of its user ID, its key ID or its fingerprint.
	Key string `yaml:"key"`
	// Keyring is a file that holds the secret key. The default is the content of SLIPWAY_CHART_KEY.
	Keyring string `yaml:"keyring"`
}

// maxKeyName is longer than a user ID or a path, and shorter than a secret key in base64.
const maxKeyName = 256

func (c *checker) provenance() {
	settings := c.Charts.Provenance
	if settings == nil {
		return
	}
	isKey := func(value string) bool { return strings.Contains(value, "-----BEGIN") || len(value) > maxKeyName }
	const misplaced = "a key does not belong in this file\nPut it in the secret " + ChartKeyVariable + ", and remove this."
	if isKey(settings.Key) {
		c.reject("charts.provenance.key", misplaced)
	}
	if isKey(settings.Keyring) {
		c.reject("charts.provenance.keyring", misplaced)
	}
	for _, setting := range [][2]string{{"key", settings.Key}, {"keyring", settings.Keyring}} {
		if strings.Contains(setting[1], "://") {
			c.reject("charts.provenance."+setting[0], "the OpenPGP key is read from %s or from a file\nPut it in that secret, and remove this.", ChartKeyVariable)
		}
	}
}
