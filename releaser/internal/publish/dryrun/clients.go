package dryrun

import (
	"context"
	"crypto"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/announce"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/helmprov"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/publish/target/packagemanager"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

// Clients returns base with everything that a release writes to, or signs with,
// replaced by the sandbox and key. Names stay the real ones, so digests do too.
func Clients(box *sandbox.Sandbox, base project.Clients, cfg *config.Config, key crypto.Signer) (project.Clients, error) {
	loopback := httpx.New(httpx.Options{})
	api, err := github.New(box.GitHub.APIURL, box.Token, loopback)
	if err != nil {
		return project.Clients{}, err
	}
	w := base
	w.GitHub = project.Forge{API: api, Remote: func(repository string) git.Remote {
		return git.Remote{URL: box.GitHub.RepoURL(repository), Token: box.Token}
	}}
	w.Website, w.WebsiteApp, w.Live = w.GitHub, nil, nil
	w.Packages = map[string]project.Access{packagemanager.Homebrew: {Forge: w.GitHub}, packagemanager.Krew: {Forge: w.GitHub}}
	w.Sigstore, w.Outlets = sigstore(box, base, cfg), outlets(box, loopback)
	w.Registry = &oci.Client{Keychain: box.Registry.Keychain(), PlainHTTP: cfg.PlainHTTP}
	aliases, err := pullAliases(w.Registry, cfg)
	w.Registry.Transport = httpx.New(httpx.Options{PlainHTTP: cfg.PlainHTTP, Base: detour{aliases, box.Registry.Transport()}})
	w.Served = siteAt{cfg.Pages.URL, box.GitHub.PagesURL(cfg.Pages.GitHub, cfg.Pages.Branch), loopback}
	if w.Buckets = overlays(base.Buckets); cfg.Pages.Bucket != "" {
		w.Served = bucketSite{cfg.Pages.URL, w.Buckets(cfg.Pages.Bucket, cfg.Pages.URL)}
	}
	w.Key, w.PublicKeys = func(string) (crypto.Signer, error) { return key, nil }, nil
	chartKey := sync.OnceValues(func() (*helmprov.Key, error) { return helmprov.GenerateKey("Slipway dry run", base.Now()) })
	w.ChartKey = func(config.Provenance) (*helmprov.Key, error) { return chartKey() }
	return w, err
}

// sigstore gives the run the first identity that the configuration trusts, or else that of the generated workflow.
func sigstore(box *sandbox.Sandbox, base project.Clients, cfg *config.Config) project.Sigstore {
	job := sandbox.Workflow{Repository: base.ServerURL + "/" + cfg.GitHub, Issuer: config.DefaultIssuer}
	job.Identity = job.Repository + "/.github/workflows/slipway-release.yml@refs/tags/dry-run"
	if trusted := cfg.Sign.Identities(); len(trusted) > 0 {
		job.Identity, job.Issuer = strings.ReplaceAll(trusted[0].Identity, "*", "dry-run"), trusted[0].Issuer
	}
	address, bearer := box.Sigstore.Job(job)
	transport := httpx.New(httpx.Options{PlainHTTP: cfg.PlainHTTP, Base: box.Sigstore.Transport()})
	return project.Sigstore{
		Transport:     transport,
		Root:          box.Sigstore.TrustedRoot(),
		SigningConfig: box.Sigstore.SigningConfig(1, 2),
		Token:         func(ctx context.Context) (string, error) { return sign.ActionsToken(ctx, transport, address, bearer) },
	}
}

func outlets(box *sandbox.Sandbox, loopback http.RoundTripper) announce.Outlets {
	return announce.Outlets{Web: loopback, MailRoots: box.Inbox.Roots(), TokenURL: box.Inbox.TokenURL(),
		MailServer: func(email *config.Email) string {
			if email.TLS == config.ImplicitTLS {
				return box.Inbox.SMTPS
			}
			return box.Inbox.SMTP
		},
		Secret: func(name string) string {
			if hook, ok := strings.CutPrefix(name, config.WebhookVariablePrefix); ok {
				return box.Inbox.WebhookURL(strings.ToLower(strings.ReplaceAll(hook, "_", "-")))
			}
			return map[string]string{config.SMTPUsernameVariable: sandbox.MailUser, config.SMTPPasswordVariable: box.Token}[name]
		}}
}

// pullAliases leads each pullAs name to a repository that is pushed to, as the project's proxy or mirror would.
func pullAliases(client *oci.Client, cfg *config.Config) (map[string]string, error) {
	aliases := map[string]string{}
	for _, image := range cfg.Images {
		if slices.Contains(image.Repositories, image.PullAs) {
			continue
		}
		from, fromErr := client.Repository(image.PullAs)
		to, toErr := client.Repository(image.Repositories[0])
		if err := errors.Join(fromErr, toErr); err != nil {
			return nil, err
		}
		aliases[from.RegistryStr()+"/v2/"+from.RepositoryStr()+"/manifests/"] = to.RegistryStr() + "/v2/" + to.RepositoryStr() + "/manifests/"
	}
	return aliases, nil
}

// detour replaces the start of a request's host and path.
type detour struct {
	prefixes map[string]string
	next     http.RoundTripper
}

func (d detour) RoundTrip(req *http.Request) (*http.Response, error) {
	for from, to := range d.prefixes {
		if rest, ok := strings.CutPrefix(req.URL.Host+req.URL.Path, from); ok {
			host, path, _ := strings.Cut(to+rest, "/")
			req = req.Clone(req.Context())
			req.Host, req.URL.Host, req.URL.Path = host, host, "/"+path
			break
		}
	}
	return d.next.RoundTrip(req)
}

var errOtherSite = errors.New("the sandbox does not serve this site")

// siteAt answers requests for the real pages site from the sandbox's, and no others.
type siteAt struct {
	real, sandbox string
	next          http.RoundTripper
}

func (s siteAt) RoundTrip(req *http.Request) (*http.Response, error) {
	rest, ok := strings.CutPrefix(req.URL.String(), s.real+"/")
	if !ok {
		return nil, errOtherSite
	}
	moved, err := http.NewRequestWithContext(req.Context(), req.Method, s.sandbox+"/"+rest, nil)
	if err != nil {
		return nil, err
	}
	return s.next.RoundTrip(moved)
}
