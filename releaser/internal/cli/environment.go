package cli

import (
	"crypto"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/secret"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// The runner sets these in a job that may ask for an OIDC token.
const (
	oidcURLVariable   = "ACTIONS_ID_TOKEN_REQUEST_URL"
	oidcTokenVariable = "ACTIONS_ID_TOKEN_REQUEST_TOKEN"
)

// The generated workflows and the action set these.
const (
	// jobTokenVariable is the job's own token, also where GITHUB_TOKEN is another.
	jobTokenVariable = "SLIPWAY_JOB_TOKEN"
	// A ruleset lets the App or the token's owner create release tags.
	tagTokenVariable  = "SLIPWAY_TAG_TOKEN"
	tagAppVariable    = "SLIPWAY_TAG_APP_ID"
	tagAppKeyVariable = "SLIPWAY_TAG_APP_KEY"
)

// An environment is the process's variables, with the credentials set aside.
// They are also removed from the process itself, since some libraries start
// programs with whatever it has.
type environment struct {
	secrets secret.Set

	mu     sync.Mutex
	values map[string]string
	keys   map[string]crypto.Signer // by reference
}

func takeEnvironment() *environment {
	e := &environment{values: map[string]string{}, keys: map[string]crypto.Signer{}}
	credentials := []string{"GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "COSIGN_PRIVATE_KEY", "COSIGN_PASSWORD",
		"SLIPWAY_TAG_KEY", "SLIPWAY_TAG_KEY_PASSWORD", oidcTokenVariable, oidcURLVariable, "ACTIONS_RUNTIME_TOKEN",
		config.HomebrewTokenVariable, config.HomebrewAppKeyVariable, config.KrewTokenVariable, config.KrewAppKeyVariable,
		jobTokenVariable, tagTokenVariable, tagAppKeyVariable, config.ChartKeyVariable, config.ChartKeyPasswordVariable,
		config.WebsiteTokenVariable, config.WebsiteAppKeyVariable, config.SMTPPasswordVariable}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		e.values[name] = value
		if strings.HasPrefix(name, config.WebhookVariablePrefix) || strings.Contains(value, "SIGSTORE PRIVATE KEY-----") || strings.Contains(value, "COSIGN PRIVATE KEY-----") {
			credentials = append(credentials, name)
		}
	}
	for _, name := range credentials {
		e.secrets.Add(e.values[name])
		_ = os.Unsetenv(name) // fails only for a name that cannot be set
	}
	// These are no secrets. The login is often the sender's address, and the files would let a child set the step's outputs.
	for _, name := range []string{config.SMTPUsernameVariable, "GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE"} {
		_ = os.Unsetenv(name)
	}
	// A runner's /tmp may be a RAM disk. The runner's own folder is on disk, and is emptied after the job.
	if temp := e.values["RUNNER_TEMP"]; temp != "" && e.values["GITHUB_ACTIONS"] == "true" && e.values["TMPDIR"] == "" {
		_ = os.Setenv("TMPDIR", temp)
	}
	kept := e.secrets.Scrub(os.Environ())
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); !slices.Contains(kept, pair) {
			_ = os.Unsetenv(name)
		}
	}
	// The clouds' SDKs and credential helpers read these from the process. A project keeps them from its own commands.
	for name, value := range e.values {
		if config.ServiceSecret(name) {
			e.secrets.Add(value)
		}
	}
	return e
}

// secret returns a credential whose name comes from the configuration, and masks it from now on.
func (e *environment) secret(name string) string {
	e.secrets.Add(e.values[name])
	return e.values[name]
}

func (e *environment) get(name string) string { return e.values[name] }

// token returns a credential without the line end that a pasted secret often has.
func (e *environment) token(name string) string { return strings.TrimSpace(e.values[name]) }

// children returns the environment of child programs.
func (e *environment) children() []string { return os.Environ() }

// key opens a private key once. A relative path starts at root.
func (e *environment) key(root, reference string) (crypto.Signer, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if key := e.keys[reference]; key != nil {
		return key, nil
	}
	name, inVariable := strings.CutPrefix(reference, "env://")
	data := []byte(e.values[name])
	if !inVariable {
		if !filepath.IsAbs(name) {
			name = filepath.Join(root, name)
		}
		var err error
		if data, err = textfile.ReadFile(name, sign.MaxKeySize); err != nil {
			return nil, fault.Invalid("the signing key: %w\nCorrect sign.key, or make a key with `slipway keygen`.", err)
		}
	} else if len(data) == 0 {
		return nil, fault.Invalid("%s is not set\nPut the content of cosign.key in it (`slipway keygen` makes one). `release --dry-run` needs no private key, nor do `verify` and `feed show` with --key cosign.pub.", name)
	}
	e.secrets.Add(string(data))
	key, err := sign.LoadKey(name, data, e.values["COSIGN_PASSWORD"])
	e.keys[reference] = key
	return key, err
}
