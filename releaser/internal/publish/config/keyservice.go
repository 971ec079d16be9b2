package config

import (
	"regexp"
	"slices"
	"strings"
)

// The key services whose drivers are built in, by their URL schemes. Any other scheme names a plugin.
const (
	AWSKMS    = "awskms"
	GoogleKMS = "gcpkms"
	Vault     = "hashivault"
	OpenBao   = "openbao"
)

// KeyService returns the scheme of a reference to a key in a service, or "" for a file or a variable.
func KeyService(reference string) string {
	if scheme, _, found := strings.Cut(reference, "://"); found && scheme != "env" {
		return scheme
	}
	return ""
}

// IsPlugin reports whether a key service's scheme names a program sigstore-kms-NAME.
func IsPlugin(scheme string) bool {
	return !slices.Contains([]string{AWSKMS, GoogleKMS, Vault, OpenBao}, scheme)
}

// KeyServices returns the schemes of the services that hold the keys of releases and of the feed.
func (c *Config) KeyServices() (schemes []string) {
	for _, reference := range c.KeyReferences() {
		if scheme := KeyService(reference); scheme != "" && !slices.Contains(schemes, scheme) {
			schemes = append(schemes, scheme)
		}
	}
	return schemes
}

// ServicePrefixes returns how the names of the variables start that a key service's driver logs in with.
func ServicePrefixes(scheme string) []string {
	switch scheme {
	case AWSKMS:
		return []string{"AWS_"}
	case GoogleKMS:
		return []string{"GOOGLE_", "CLOUDSDK_"}
	case Vault, OpenBao:
		return []string{"VAULT_", "BAO_"}
	case "azurekms":
		return []string{"AZURE_"}
	}
	return []string{strings.ToUpper(strings.ReplaceAll(scheme, "-", "_")) + "_", "SIGSTORE_KMS_"}
}

// ServiceVariable reports whether a variable belongs to one of the built-in services, or to one of the schemes.
func ServiceVariable(name string, schemes ...string) bool {
	return slices.ContainsFunc(append([]string{AWSKMS, GoogleKMS, Vault}, schemes...), func(scheme string) bool { return logsInTo(scheme, name) })
}

func logsInTo(scheme, variable string) bool {
	return slices.ContainsFunc(ServicePrefixes(scheme), func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
}

var secretSuffix = regexp.MustCompile(`_(TOKEN|SECRET|SECRET_ID|PASSWORD|PIN|KEY|ACCESS_KEY_ID)$|^GOOGLE_CREDENTIALS$`)

// ServiceSecret reports whether a [ServiceVariable] holds a credential, and not an address, a region or a path.
func ServiceSecret(name string, schemes ...string) bool {
	return ServiceVariable(name, schemes...) && secretSuffix.MatchString(name)
}

var (
	pluginName  = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
	awsKeyName  = regexp.MustCompile(`^[^/@]*/(arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:(key|alias)/\S+|alias/\S+|(mrk-)?[0-9A-Fa-f-]{32,36})$`)
	gcpKeyName  = regexp.MustCompile(`^projects/[^/]+/locations/[^/]+/keyRings/[^/]+/cryptoKeys/[^/]+(/(cryptoKeyVersions|versions)/[^/]+)?$`)
	transitName = regexp.MustCompile(`^\w([\w.-]*\w)?(/versions/[1-9]\d{0,8})?$`)
)

// serviceKey checks the form alone, so that it needs no network and no plugin.
func (c *checker) serviceKey(path, scheme, name string) {
	switch {
	case scheme == AWSKMS && !awsKeyName.MatchString(name):
		c.reject(path, "this is not a key of AWS KMS\nWrite awskms:///alias/NAME, awskms:///KEY-ID or awskms:///ARN, with three slashes.")
	case scheme == GoogleKMS && !gcpKeyName.MatchString(name):
		c.reject(path, "this is not a key of Google Cloud KMS\nWrite gcpkms://projects/P/locations/L/keyRings/R/cryptoKeys/K/cryptoKeyVersions/N.")
	case (scheme == Vault || scheme == OpenBao) && !transitName.MatchString(name):
		c.reject(path, "this is not a transit key\nWrite %s://NAME or %[1]s://NAME/versions/N. TRANSIT_SECRET_ENGINE_PATH names the engine's path.", scheme)
	case !pluginName.MatchString(scheme) || slices.Contains([]string{"file", "http", "https", "k8s", "gitlab", "github"}, scheme):
		c.reject(path, notAKeyPlace)
	}
}

const notAKeyPlace = "this is not a place that keys are read from\n" +
	"Write env://NAME, the path of a cosign key file, or a key in a service: awskms://, gcpkms://, hashivault:// or a plugin's scheme."
