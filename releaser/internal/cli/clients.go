package cli

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/announce"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/publish/target/packagemanager"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

const gitHubCom = "https://github.com"

// clients connects to the real services that the environment names.
func (a *app) clients(p *workTree) (project.Clients, error) {
	server := strings.TrimRight(cmp.Or(a.env.get("GITHUB_SERVER_URL"), gitHubCom), "/")
	if u, err := url.Parse(server); err != nil || u.Host == "" || u.User != nil {
		return project.Clients{}, fault.Invalid("GITHUB_SERVER_URL is not a server's address\nSet it to one such as https://github.example.com, with no password.")
	} else if err := httpx.CheckURL(u, p.cfg.PlainHTTP); err != nil {
		return project.Clients{}, err
	}
	transport := a.transport(p)
	token := a.env.token("GITHUB_TOKEN")
	keychain := authn.Keychain(authn.DefaultKeychain)
	if server == gitHubCom && token != "" {
		keychain = authn.NewMultiKeychain(keychain, ghcrLogin(token))
	}
	registry := &oci.Client{Transport: transport, Keychain: keychain, PlainHTTP: p.cfg.PlainHTTP}
	w := project.Clients{
		ServerURL: server, Registry: registry, Served: transport, Live: transport, InputRegistry: registry, InputWeb: transport,
		Sigstore: project.Sigstore{Transport: transport, Token: func(ctx context.Context) (string, error) {
			token, err := sign.ActionsToken(ctx, transport, a.env.get(oidcURLVariable), a.env.token(oidcTokenVariable))
			a.env.secrets.Add(token)
			return token, err
		}},
		Outlets:  announce.Outlets{Secret: a.env.token, Web: transport, PlainHTTP: p.cfg.PlainHTTP},
		Buckets:  a.buckets(a.httpOptions(p)),
		Key:      func(reference string) (crypto.Signer, error) { return a.key(p.checkout.Root, reference) },
		Secret:   a.env.secret,
		ChartKey: a.env.chartKeys(p.checkout.Root),
		Env:      a.env.children(), Now: time.Now, Retry: retry.Default(),
		Version: a.version, Builder: "https://slipway.dev/builders/local",
	}
	if workflow := a.env.get("GITHUB_WORKFLOW_REF"); workflow != "" {
		w.Builder = server + "/" + workflow
		w.Invocation = fmt.Sprintf("%s/%s/actions/runs/%s/attempts/%s", server, a.env.get("GITHUB_REPOSITORY"), a.env.get("GITHUB_RUN_ID"), a.env.get("GITHUB_RUN_ATTEMPT"))
	}
	website, websiteErr := a.access(p, server, transport, config.WebsiteCredentials(), "website.app")
	homebrew, homebrewErr := a.access(p, server, transport, config.HomebrewCredentials(), "homebrew.app")
	krew, krewErr := a.access(p, server, transport, config.KrewCredentials(), "krew.app")
	w.Website, w.WebsiteApp = website.Forge, website.App
	w.Packages = map[string]project.Access{packagemanager.Homebrew: homebrew, packagemanager.Krew: krew}
	var projectErr error
	w.GitHub, projectErr = a.forge(p, server, token, transport)
	if err := cmp.Or(projectErr, websiteErr, homebrewErr, krewErr); err != nil {
		return w, err
	}
	return w, w.GitHub.API.SetJobToken(a.env.get("GITHUB_REPOSITORY"), a.env.token(jobTokenVariable))
}

func (a *app) transport(p *workTree) http.RoundTripper { return httpx.New(a.httpOptions(p)) }

func (a *app) httpOptions(p *workTree) httpx.Options {
	return httpx.Options{UserAgent: "slipway/" + a.version, Proxy: http.ProxyFromEnvironment, PlainHTTP: p.cfg.PlainHTTP}
}

// access has no App if a token is set in place of the App's key, as a maintainer who finishes a release by hand would.
func (a *app) access(p *workTree, server string, transport http.RoundTripper, of config.Credentials, idName string) (access project.Access, err error) {
	token := a.env.token(of.Token)
	if token == "" || a.env.token(of.AppKey) != "" {
		access.App = a.asApp(p, server, transport, of.AppKey, idName)
	}
	access.Forge, err = a.forge(p, server, cmp.Or(token, a.env.token("GITHUB_TOKEN")), transport)
	return access, err
}

// asApp returns a function that reaches GitHub as the App whose key is in a variable. IDName says where its id is set.
func (a *app) asApp(p *workTree, server string, transport http.RoundTripper, keyVariable, idName string) func(context.Context, github.Grant) (project.Forge, error) {
	key := []byte(textfile.TrimBOM(a.env.token(keyVariable)))
	app := &github.App{APIURL: a.apiURL(server), Transport: transport, Key: key, KeyName: keyVariable, IDName: idName, Now: time.Now}
	return func(ctx context.Context, grant github.Grant) (project.Forge, error) {
		token, err := app.Token(ctx, grant)
		if err != nil {
			return project.Forge{}, err
		}
		a.env.secrets.Add(token)
		return a.forge(p, server, token, transport)
	}
}

func (a *app) apiURL(server string) string {
	if server == gitHubCom {
		return a.env.get("GITHUB_API_URL")
	}
	return cmp.Or(a.env.get("GITHUB_API_URL"), server+"/api/v3")
}

func (a *app) forge(p *workTree, server, token string, transport http.RoundTripper) (project.Forge, error) {
	api, err := github.New(a.apiURL(server), token, transport)
	return project.Forge{API: api, Remote: func(repository string) git.Remote {
		// With no token and no server named, origin is how this person reaches the project: by SSH, say.
		if origin, ok := p.checkout.Origin(); ok && token == "" && a.env.get("GITHUB_SERVER_URL") == "" && strings.EqualFold(repository, p.checkout.Repository()) {
			return origin
		}
		return git.Remote{URL: server + "/" + repository + ".git", Token: token}
	}}, err
}

// ghcrLogin lets GITHUB_TOKEN serve for GitHub's own registry, so a workflow needs no login step.
type ghcrLogin string

func (token ghcrLogin) Resolve(resource authn.Resource) (authn.Authenticator, error) {
	if resource.RegistryStr() != "ghcr.io" {
		return authn.Anonymous, nil
	}
	return &authn.Basic{Username: "x-access-token", Password: string(token)}, nil
}

// connect opens the project, and returns the real clients and a request for the tag.
func (a *app) connect(ctx context.Context, tag string) (*workTree, project.Clients, release.Request, error) {
	p, err := a.openProject(ctx)
	if err != nil {
		return nil, project.Clients{}, release.Request{}, err
	}
	req, requestErr := p.request(tag)
	w, clientsErr := a.clients(p)
	return p, w, req, errors.Join(requestErr, clientsErr)
}
