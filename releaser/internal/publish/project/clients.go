package project

import (
	"context"
	"crypto"
	"net/http"
	"time"

	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/announce"
	"github.com/slipway/slipway/releaser/internal/publish/bucket"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/helmprov"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// Clients is everything outside that a release reads or writes. A dry run replaces them, and no step.
type Clients struct {
	// ServerURL is GitHub as people see it, for links.
	ServerURL string
	// GitHub reaches the project's repository and its pages; Website the website's.
	// A zero Website leaves the website out.
	GitHub, Website Forge
	// WebsiteApp, if set, replaces Website where the configuration names a GitHub App.
	WebsiteApp func(context.Context, github.Grant) (Forge, error)
	// Packages reaches the Homebrew taps and the krew indexes, by the package manager's name.
	Packages map[string]Access
	// Registry is where images and charts are published.
	Registry *oci.Client
	// Buckets reaches the pages and the Helm index, where those are in a bucket.
	Buckets bucket.Opener
	// Served reads what users are served, such as the pages site.
	Served http.RoundTripper
	// Live reads the website's served pages. Nil leaves them out.
	Live     http.RoundTripper
	Sigstore Sigstore
	Outlets  announce.Outlets
	// InputRegistry and InputWeb read base images, chart dependencies and earlier releases.
	InputRegistry *oci.Client
	InputWeb      http.RoundTripper
	// InputNotes, if set, generates release notes in place of GitHub.API.
	InputNotes func(ctx context.Context, repository string, of github.NotesRange) (string, error)
	// InputGitHub, if set, reads earlier releases in place of GitHub.
	InputGitHub Forge

	// Key opens the private key that the configuration names, such as env://COSIGN_PRIVATE_KEY.
	Key func(reference string) (crypto.Signer, error)
	// ChartKey opens the OpenPGP key that signs charts.
	ChartKey func(config.Provenance) (*helmprov.Key, error)
	// PublicKeys, if set, replace those of Key, so that verifying needs no secret.
	PublicKeys []crypto.PublicKey

	// Secret, if set, returns a variable that the configuration calls a secret, and has it masked from then on.
	Secret func(name string) string

	Env   []string // for child programs; free of credentials once the project is open
	Now   func() time.Time
	Retry retry.Policy
	// Version is Slipway's own. Builder and Invocation go into provenance.
	Version, Builder, Invocation string
}

// A Forge is GitHub as one token sees it.
type Forge struct {
	API    *github.Client
	Remote func(repository string) git.Remote
}

// Access is the way into a repository that has credentials of its own.
type Access struct {
	Forge
	// App, if set, replaces Forge where the configuration names a GitHub App.
	App func(context.Context, github.Grant) (Forge, error)
}

// Sigstore is what keyless signing, logging and their verification reach.
type Sigstore struct {
	// Token returns the workflow's OIDC token.
	Token     func(context.Context) (string, error)
	Transport http.RoundTripper
	// Root and SigningConfig, if set, replace the project's trusted_root.json and signing_config.json.
	Root, SigningConfig []byte
}
