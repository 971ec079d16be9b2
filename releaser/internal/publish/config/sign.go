package config

import (
	"cmp"
	"slices"
	"strings"
)

// DefaultIssuer issues the OIDC tokens of GitHub Actions.
const DefaultIssuer = "https://token.actions.githubusercontent.com"

// Sign says how releases are signed, and whose records are accepted.
type Sign struct {
	// Key is env://NAME, a file, or a key in a service: awskms://, gcpkms://, hashivault://
	// or the scheme of a sigstore-kms plugin. With Keyless it signs the feed alone.
	Key string `yaml:"key"`
	// DigestAlgorithm is sha256, the default, or sha512, as in cosign's --signature-digest-algorithm.
	// sha512 is for an RSA key in a service. A release then has no Sigstore bundles.
	DigestAlgorithm string `yaml:"digestAlgorithm"`
	// Keyless signs with the workflow's OIDC identity. It may be written as true or false.
	Keyless *Keyless  `yaml:"keyless"`
	Trusted []Trusted `yaml:"trusted"`
	// TransparencyLog enters the key's signatures in Rekor, where they are public and
	// permanent. The default is false. Keyless signatures are always entered.
	TransparencyLog *bool `yaml:"transparencyLog"`
	// TrustedRoot is the path of the trusted_root.json that identities and log
	// entries are verified with. The default is that of the public Sigstore.
	TrustedRoot string `yaml:"trustedRoot"`
	// SigningConfig is the path of the signing_config.json that names Fulcio, Rekor
	// and the timestamp authority. The default is that of the public Sigstore.
	SigningConfig string `yaml:"signingConfig"`
	// Repository holds the signatures and attestations of all images and charts, as
	// COSIGN_REPOSITORY does. By default they are beside what they sign.
	Repository string `yaml:"repository"`
	// GitHubAttestations stores provenance on GitHub, for `gh attestation verify`.
	GitHubAttestations bool `yaml:"githubAttestations"`
}

// Keyless names services in place of those of the public signing configuration.
type Keyless struct {
	Fulcio string `yaml:"fulcio"` // default: the public one
	Rekor  string `yaml:"rekor"`  // of API v1; default: the public one
}

// UsesSHA512 reports whether releases are signed over SHA-512. The feed never is, since earlier clients could not read it.
func (s Sign) UsesSHA512() bool { return s.DigestAlgorithm == "sha512" }

// LogsKey reports whether a key's signatures are entered in a transparency log.
func (s Sign) LogsKey() bool { return s.TransparencyLog != nil && *s.TransparencyLog }

// Logs reports whether signing needs a Sigstore.
func (s Sign) Logs() bool { return s.Keyless != nil || s.LogsKey() }

// Trusted is a signer of releases: a key, or an OIDC identity.
type Trusted struct {
	Key string `yaml:"key"` // a PEM public key, or its path in the repository
	// Identity is a workflow's URL with its ref. A * stands for any run of characters.
	Identity string `yaml:"identity"`
	Issuer   string `yaml:"issuer"` // of the identity; default: GitHub Actions
}

// Inline reports whether Key is the key itself rather than its path.
func (t Trusted) Inline() bool { return strings.Contains(t.Key, "-----BEGIN") }

// Identities returns the entries of Trusted that are not keys.
func (s Sign) Identities() []Trusted {
	return slices.DeleteFunc(slices.Clone(s.Trusted), func(t Trusted) bool { return t.Identity == "" })
}

// UsesKey reports whether a private key signs anything: the releases, or the feed.
func (c *Config) UsesKey() bool { return c.Sign.Keyless == nil || !c.Pages.None }

// KeyReferences names every private key that a release opens.
func (c *Config) KeyReferences() []string {
	if !c.UsesKey() {
		return nil
	}
	return append([]string{c.Sign.Key}, c.Feed.Keys...)
}

// UsesWorkflowIdentity reports whether a release signs anything with its workflow's OIDC identity.
func (s Sign) UsesWorkflowIdentity() bool { return s.Keyless != nil || s.GitHubAttestations }

// ForAttestations returns the configuration under which any workflow of the repository signs
// keyless. It is for GitHub's attestations, where a key signs the release and its record.
func (c *Config) ForAttestations() *Config {
	cfg := *c
	cfg.Sign.Keyless = &Keyless{}
	cfg.Sign.Trusted = append(c.Sign.Identities(), Trusted{Identity: "*", Issuer: DefaultIssuer})
	return &cfg
}

func (s *Sign) fillDefaults(usesKey bool) {
	if usesKey {
		s.Key = cmp.Or(s.Key, "env://COSIGN_PRIVATE_KEY")
	}
	if k := s.Keyless; k != nil {
		k.Fulcio, k.Rekor = strings.TrimRight(k.Fulcio, "/"), strings.TrimRight(k.Rekor, "/")
	}
	for i, trusted := range s.Trusted {
		if trusted.Identity != "" {
			s.Trusted[i].Issuer = cmp.Or(trusted.Issuer, DefaultIssuer)
		}
	}
}

func (c *checker) signing() {
	if c.UsesKey() {
		c.keyReference("sign.key", c.Sign.Key)
	} else if c.Sign.Key != "" {
		c.reject("sign.key", "with keyless signing and no feed, a key signs nothing\nRemove this. If it signed earlier releases, list its public key under sign.trusted.")
	}
	for i, trusted := range c.Sign.Trusted {
		c.trusted(item("sign.trusted", i), trusted)
	}
	for i, key := range c.Feed.Keys {
		if key != c.Sign.Key {
			c.keyReference(item("feed.keys", i), key)
		}
	}
	c.inside("sign.trustedRoot", c.Sign.TrustedRoot)
	c.inside("sign.signingConfig", c.Sign.SigningConfig)
	if c.Sign.Repository != "" {
		c.registryPath("sign.repository", c.Sign.Repository)
	}
	if c.Sign.SigningConfig != "" && !c.Sign.Logs() && !c.Sign.GitHubAttestations {
		c.reject("sign.signingConfig", "a key signs, and nothing is logged\nSet sign.transparencyLog or sign.keyless, or remove this.")
	}
	if c.Sign.Keyless != nil {
		c.keyless(*c.Sign.Keyless)
	}
	if c.Sign.DigestAlgorithm != "" {
		c.digestAlgorithm()
	}
}

func (c *checker) digestAlgorithm() {
	const at = "sign.digestAlgorithm"
	c.oneOf(at, "algorithm", c.Sign.DigestAlgorithm, []string{"sha256", "sha512"})
	switch service := KeyService(c.Sign.Key); {
	case !c.Sign.UsesSHA512():
	case c.Sign.Logs():
		c.reject(at, "Sigstore has no algorithm for RSA with SHA-512, so no such signature can be logged\nRemove this, or sign.transparencyLog and sign.keyless.")
	case service == "" || service == AWSKMS:
		c.reject(at, "only a key in Google Cloud KMS, in Vault or behind a plugin signs with SHA-512\nRemove this.")
	case service == GoogleKMS && !c.Pages.None && slices.Contains(c.Feed.Keys, c.Sign.Key):
		c.reject(at, "clusters verify the feed with SHA-256, and a key at Google signs with one hash\nGive the feed a key of its own in feed.keys, such as an EC_SIGN_P256_SHA256.")
	}
}

func (c *checker) keyless(keyless Keyless) {
	if c.Sign.TransparencyLog != nil && !c.Sign.LogsKey() {
		c.reject("sign.transparencyLog", "keyless signatures are always logged\nRemove this, or sign with a key.")
	}
	if c.Sign.SigningConfig != "" && keyless != (Keyless{}) {
		c.reject("sign.keyless", "sign.signingConfig names the services already\nWrite `keyless: true`.")
	}
	c.webAddress("sign.keyless.fulcio", keyless.Fulcio)
	c.webAddress("sign.keyless.rekor", keyless.Rekor)
	if len(c.Sign.Identities()) == 0 {
		c.reject("sign.keyless", "no identity is trusted, so no run could accept the record\nAdd the release workflow to sign.trusted, as {identity: %q}.", c.exampleIdentity())
	}
}

func (c *checker) exampleIdentity() string {
	return "https://github.com/" + cmp.Or(c.GitHub, "OWNER/NAME") + "/.github/workflows/slipway-release.yml@refs/tags/*"
}

func (c *checker) trusted(at string, t Trusted) {
	fixed, _, wild := strings.Cut(t.Identity, "*")
	switch {
	case t.Identity == "":
		if c.required(at+".key", t.Key != "", "key: .github/cosign-2025.pub, or name an identity") && !t.Inline() {
			c.inside(at+".key", t.Key)
		}
		if t.Issuer != "" {
			c.reject(at+".issuer", "only an identity has an issuer\nRemove this, or name an identity in place of the key.")
		}
		return
	case t.Key != "":
		c.reject(at, "both key and identity are set\nGive each an entry of its own.")
	case strings.HasPrefix(t.Identity, "^") || strings.Contains(t.Identity, `\`) || strings.Contains(t.Identity, "/.*"):
		c.reject(at+".identity", "this is a regular expression\nWrite the identity as it is, with * for any run of characters: %s.", c.exampleIdentity())
	case !strings.HasPrefix(t.Identity, "https://") && !strings.HasPrefix(t.Identity, "http://"), !wild && !strings.Contains(t.Identity, "@"):
		c.reject(at+".identity", "%q is not a workflow's URL with its ref\nWrite one such as %s.", t.Identity, c.exampleIdentity())
	case wild && strings.Count(fixed, "/") < strings.Count("https://host/owner/name/", "/"):
		c.reject(at+".identity", "%q would trust the workflows of other repositories\nSpell out the server, the owner and the name: %s.", t.Identity, c.exampleIdentity())
	}
	c.webAddress(at+".issuer", t.Issuer)
}
