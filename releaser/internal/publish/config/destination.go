package config

import "strings"

// A Destination is a repository in which a release changes files, and the way into it.
type Destination struct {
	GitHub string `yaml:"github"` // owner/name
	Branch string `yaml:"branch"` // empty: the default branch
	// PullRequest proposes the change, which is otherwise committed. It is implied by fork and autoMerge.
	PullRequest bool `yaml:"pullRequest"`
	// Fork is the repository, as owner/name, that the pull request comes from.
	Fork string `yaml:"fork"`
	// AutoMerge is how the pull request is merged once its checks pass: merge, squash or rebase.
	AutoMerge string `yaml:"autoMerge"`
	// App is the id or client id of the GitHub App that acts on the repository.
	App string `yaml:"app"`
}

// Credentials names the variables that give access to a [Destination].
type Credentials struct{ Token, AppKey string }

// WebsiteCredentials are those of the website.
func WebsiteCredentials() Credentials {
	return Credentials{WebsiteTokenVariable, WebsiteAppKeyVariable}
}

// Variable names the secret that writing there needs besides the GITHUB_TOKEN of repository, or is "".
func (d Destination) Variable(repository string, of Credentials) string {
	switch {
	case d.App != "":
		return of.AppKey
	case d.Fork != "" || !strings.EqualFold(d.GitHub, repository):
		return of.Token
	}
	return ""
}

func (c *checker) destination(at string, d Destination, credentials Credentials, example string) {
	c.required(at+".github", d.GitHub != "", "github: "+example)
	c.gitHub(at+".github", d.GitHub)
	c.branch(at+".branch", d.Branch)
	if d.App != "" && !nameSyntax.MatchString(d.App) {
		c.reject(at+".app", "this is not the id of a GitHub App\nWrite its App ID or client ID alone. Its private key goes in %s.", credentials.AppKey)
	}
	if d.AutoMerge != "" {
		c.oneOf(at+".autoMerge", "way to merge", d.AutoMerge, []string{"merge", "squash", "rebase"})
	}
	c.gitHub(at+".fork", d.Fork)
	owner, _, _ := strings.Cut(d.GitHub, "/")
	switch {
	case d.Fork == "":
	case strings.HasPrefix(strings.ToLower(d.Fork), strings.ToLower(owner)+"/"):
		c.reject(at+".fork", "the fork has the same owner as %s\nName a fork in the account whose token opens the pull request.", d.GitHub)
	case d.App != "":
		c.reject(at+".fork", "an App's token cannot reach both a fork and its parent\nKeep either fork or app.")
	case d.AutoMerge != "":
		c.reject(at+".fork", "autoMerge needs the write access that a fork does without\nRemove it, or use app in place of fork.")
	}
}
