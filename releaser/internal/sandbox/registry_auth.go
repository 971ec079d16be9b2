package sandbox

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
)

// Keychain returns credentials that may push to every repository.
func (g *Registry) Keychain() authn.Keychain { return keychain(g.sandbox.Token) }

type keychain string

func (k keychain) Resolve(authn.Resource) (authn.Authenticator, error) {
	return &authn.Basic{Username: "sandbox", Password: string(k)}, nil
}

// ExpireTokens ends the tokens given out so far, so that clients must ask again.
func (g *Registry) ExpireTokens() {
	g.mu.Lock()
	defer g.mu.Unlock()
	clear(g.tokens)
}

func (g *Registry) usesTokens() bool {
	s := g.sandbox.settings.Load()
	return s.RegistryAuth || s.HideMissing || len(s.Private) > 0
}

// serveRoot serves what belongs to no repository: the version check and the token service.
func (g *Registry) serveRoot(w http.ResponseWriter, v visit) {
	w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
	switch {
	case v.URL.Path == "/token" && v.Method == http.MethodGet:
		g.issueToken(w, v)
	case v.URL.Path != "/v2/":
		http.NotFound(w, v.Request)
	case g.usesTokens() && !g.hasToken(v):
		challenge(w, v, "")
	default:
		reply{status: http.StatusOK, body: struct{}{}}.send(w)
	}
}

// issueToken grants as much of each scope as the credentials allow, which may be nothing.
func (g *Registry) issueToken(w http.ResponseWriter, v visit) {
	_, password, signedIn := v.BasicAuth()
	if signedIn && password != g.sandbox.Token {
		registryError(w, http.StatusUnauthorized, "UNAUTHORIZED", "incorrect username or password")
		return
	}
	granted := map[string]Access{}
	for scope := range strings.FieldsSeq(strings.Join(v.URL.Query()["scope"], " ")) {
		path, actions, _ := strings.Cut(strings.TrimPrefix(scope, "repository:"), ":")
		switch repo := v.named(path); {
		case signedIn && strings.Contains(actions, "push"):
			granted[repo] = WriteAccess
		case signedIn || !matchesAny(g.sandbox.settings.Load().Private, repo):
			granted[repo] = max(granted[repo], ReadAccess)
		}
	}
	token := rand.Text()
	g.mu.Lock()
	g.tokens["Bearer "+token] = granted
	g.mu.Unlock()
	reply{status: http.StatusOK, body: map[string]string{"token": token}}.send(w)
}

func (g *Registry) hasToken(v visit) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.tokens[v.Header.Get("Authorization")] != nil
}

func (g *Registry) access(v visit, repo string) Access {
	if !g.usesTokens() {
		return WriteAccess
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	access := g.tokens[v.Header.Get("Authorization")][repo]
	if access == ReadAccess && g.repos[repo] == nil && g.sandbox.settings.Load().HideMissing {
		return NoAccess
	}
	return access
}

// authorize reports whether the visit may go on, and challenges it if not.
func (g *Registry) authorize(w http.ResponseWriter, v visit, need Access) bool {
	if g.access(v, v.repo()) >= need {
		return true
	}
	actions := "pull"
	if need == WriteAccess {
		actions = "pull,push"
	}
	_, _ = io.Copy(io.Discard, v.Body)
	challenge(w, v, fmt.Sprintf(`,scope="repository:%s:%s"`, v.path, actions))
	return false
}

func challenge(w http.ResponseWriter, v visit, scope string) {
	w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token",service="%s"%s`, v.origin, v.host, scope))
	registryError(w, http.StatusUnauthorized, "UNAUTHORIZED", "authentication required")
}
