package workflow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// A Secret is one that the workflows read from the [Environment].
type Secret struct {
	Name string `json:"name"`
	// Description says what to put in it.
	Description string `json:"description"`
	Optional    bool   `json:"optional,omitempty"`
}

// Secrets lists every secret that the workflows of [Files] read from the environment.
func Secrets(cfg *config.Config, o Options) []Secret {
	v := view{Options: o, Config: cfg}
	secrets := append(v.PublishSecrets(), v.loginSecrets()...)
	if v.OpensPulls() {
		secrets = append(secrets, Secret{config.WebsiteTokenVariable, "a token that opens the website's pull request in place of the job's own", true})
	}
	token := Secret{"SLIPWAY_GITHUB_TOKEN", "a token to use in place of the job's own, where a ruleset keeps that from pushing branches", true}
	if others := otherRepositories(cfg); len(others) > 0 {
		token.Description, token.Optional = "a token that may write the contents and Pages of "+cfg.GitHub+" and "+strings.Join(others, " and "), false
	}
	return append(secrets, token,
		Secret{"SLIPWAY_TAG_KEY", `a private SSH or OpenPGP key, listed in ` + cfg.Tags.Signers + `, with which "Run workflow" signs the next tag`, true},
		Secret{"SLIPWAY_TAG_KEY_PASSWORD", "the password of that key", true},
		Secret{"SLIPWAY_TAG_APP_ID", `the client ID of a GitHub App that may write contents and bypass the tag ruleset, as which "Run workflow" pushes that tag`, true},
		Secret{"SLIPWAY_TAG_APP_KEY", "the private key of that App", true},
		Secret{"SLIPWAY_TAG_TOKEN", "in place of the App, a token that may write contents, of a person who may bypass the ruleset", true})
}

func (v view) loginSecrets() (secrets []Secret) {
	for _, login := range v.Logins() {
		secrets = append(secrets, Secret{Name: login.Username, Description: "the user who pushes to " + login.Host},
			Secret{Name: login.Password, Description: "that user's password or token, on one line"})
	}
	for _, login := range v.ECRLogins() {
		secrets = append(secrets, Secret{Name: login.Role, Description: "the ARN of the IAM role that pushes to " + login.Host})
	}
	return append(secrets, v.cloudLoginSecrets()...)
}

// KeySecrets lists what opens the signing keys and the buckets.
func (v view) KeySecrets() []Secret {
	if !slices.ContainsFunc(v.Config.KeyReferences(), func(reference string) bool { return config.KeyService(reference) == "" }) {
		return v.serviceSecrets()
	}
	secrets := v.serviceSecrets()
	for _, reference := range v.Config.KeyReferences() {
		name, inVariable := strings.CutPrefix(reference, "env://")
		if secret := (Secret{Name: name, Description: "the content of a cosign.key, which `slipway keygen` makes"}); inVariable && !slices.Contains(secrets, secret) {
			secrets = append(secrets, secret)
		}
	}
	return append(secrets, Secret{Name: "COSIGN_PASSWORD", Description: "the password of the signing key"})
}

func (v view) chartKeySecrets() []Secret {
	settings := v.Config.Charts.Provenance
	if settings == nil {
		return nil
	}
	password := Secret{config.ChartKeyPasswordVariable, "the passphrase of the charts' OpenPGP key", true}
	if settings.Keyring != "" {
		return []Secret{password}
	}
	return []Secret{{Name: config.ChartKeyVariable, Description: "the secret OpenPGP key that signs the charts, armored or in base64"}, password}
}

// PublishSecrets lists what `slipway release` reads from variables of the same names.
func (v view) PublishSecrets() []Secret {
	secrets := append(v.KeySecrets(), v.chartKeySecrets()...)
	for _, name := range slices.Concat(v.Config.Website.Variables(v.Config.GitHub), v.Config.Announce.Variables()) {
		secret := Secret{Name: name, Description: "the webhook's URL"}
		switch name {
		case config.WebsiteTokenVariable:
			secret.Description = "a token that may propose changes to " + v.Config.Website.GitHub
		case config.WebsiteAppKeyVariable:
			secret.Description = "the private key of the GitHub App that website.app names"
		case config.SMTPUsernameVariable:
			secret.Description = "the user at " + v.Config.Announce.Email.SMTP
		case config.SMTPPasswordVariable:
			secret.Description = "that user's password"
			if v.Config.Announce.Email.OAuth != nil {
				secret.Description = "the client secret of the application that announce.email.oauth names"
			}
		}
		secrets = append(secrets, secret)
	}
	return append(secrets, v.packageSecrets()...)
}

// pagesRepositories lists those that hold the feed and the Helm index.
func pagesRepositories(cfg *config.Config) []string {
	if cfg.Pages.None {
		return nil
	}
	repositories := []string{cfg.Pages.GitHub}
	if cfg.Charts.Index != nil {
		repositories = append(repositories, cfg.Charts.Index.GitHub)
	}
	return slices.Compact(slices.DeleteFunc(repositories, func(name string) bool { return name == "" })) // a bucket has none
}

// otherRepositories lists those that a release pushes to and the job's own token cannot reach.
func otherRepositories(cfg *config.Config) []string {
	return slices.DeleteFunc(pagesRepositories(cfg), func(name string) bool { return strings.EqualFold(name, cfg.GitHub) })
}

// branches lists the patterns of the branches on which "Run workflow" must reach the secrets.
func (v view) branches() []string {
	branches := []string{v.DefaultBranch}
	for _, channel := range v.Config.Channels {
		for _, pattern := range channel.Branches {
			if !slices.Contains(branches, pattern) {
				branches = append(branches, pattern)
			}
		}
	}
	return branches
}

// Settings lists, a sentence or two each, what a maintainer has to set on GitHub.
func Settings(cfg *config.Config, o Options) []string {
	v := view{Options: o.withDefaults(), Config: cfg}
	settings := []string{
		fmt.Sprintf("Create the environment %q for the secrets, and limit it to the release tags and these branches: %s.", Environment, strings.Join(v.branches(), ", ")),
		"Add a tag ruleset that says who may create, move and delete release tags: a tag brings its own workflow file.",
		`The ruleset refuses a job's own token. For "Run workflow" to make tags, set SLIPWAY_TAG_KEY, ` +
			"and put the App of SLIPWAY_TAG_APP_ID, or the owner of SLIPWAY_TAG_TOKEN, on its bypass list.",
	}
	if !cfg.Pages.None && cfg.Pages.Bucket == "" {
		settings = append(settings, fmt.Sprintf("After the first release, have GitHub Pages serve the branch %s of %s.", cfg.Pages.Branch, cfg.Pages.GitHub))
	}
	if v.UsesGHCR() && len(cfg.PrivateRegistries) == 0 {
		settings = append(settings, "A new package on ghcr.io is private, so the first release stops. Make each one public, and run the failed job again.")
	}
	if v.UsesGHCR() {
		settings = append(settings, `A package that is on ghcr.io already must list this repository, with the role Write, under "Manage Actions access".`)
	}
	for _, login := range v.ECRLogins() {
		settings = append(settings, fmt.Sprintf("Let the role in %s trust GitHub's OIDC provider for this repository's environment %q, and create the repositories on %s.",
			login.Role, Environment, login.Host))
	}
	settings = slices.Concat(settings, v.cloudSettings(Environment), v.publisherSettings())
	if v.Submodules {
		settings = append(settings, "If a submodule is private, set the repository secret "+submodulesToken+" to a token that may only read it and this repository.")
	}
	if v.Enterprise {
		settings = append(settings, "These workflows are for GitHub Enterprise Server. Give them self-hosted Linux runners that last one job, "+
			"with Go, jq and Docker, and with QEMU if a Dockerfile is built for another processor.")
	}
	if v.OpensPulls() {
		settings = append(settings, "Allow GitHub Actions to create pull requests, for the website's.")
	}
	if v.ProposesPackages() {
		settings = append(settings, "Allow GitHub Actions to create pull requests, for Homebrew's or krew's.")
	}
	if cfg.WantsReleasePullRequest() {
		settings = append(settings, "Allow GitHub Actions to create pull requests, for the release pull request, or delete "+PrepareFile+
			". With SLIPWAY_TAG_KEY set, whoever may merge it may release.")
	}
	if !pinned.MatchString(v.Action) {
		settings = append(settings, fmt.Sprintf("In the workflows, pin %s to a commit: this build of Slipway does not know its own.", v.Action))
	}
	return append(settings, snapshotSettings(cfg, o)...)
}
