package workflow

import (
	"slices"

	"github.com/slipway/slipway/releaser/internal/publish/target/packagemanager"
)

// packageSecrets lists what gives access to the Homebrew taps and krew indexes in other repositories.
func (v view) packageSecrets() (secrets []Secret) {
	for _, p := range packagemanager.Packages(v.Config) {
		secret := Secret{Name: p.Variable(v.Config.GitHub, p.Credentials), Description: "a token that may write to " + p.GitHub}
		if p.App != "" {
			secret.Description = "the private key of the GitHub App that " + p.At + ".app names"
		} else if p.PullRequest {
			secret.Description = "a token that may propose changes to " + p.GitHub
		}
		if secret.Name != "" && !slices.ContainsFunc(secrets, func(other Secret) bool { return other.Name == secret.Name }) {
			secrets = append(secrets, secret)
		}
	}
	return secrets
}

// ProposesPackages reports whether the job's own token opens the pull request for a formula or a krew manifest.
func (v view) ProposesPackages() bool {
	return slices.ContainsFunc(packagemanager.Packages(v.Config), func(p packagemanager.Package) bool {
		return p.PullRequest && p.Variable(v.Config.GitHub, p.Credentials) == ""
	})
}
