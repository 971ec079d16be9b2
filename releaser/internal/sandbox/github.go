package sandbox

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// GitHub fakes one GitHub Enterprise Server. Repositories are named
// "owner/name", and as on GitHub case does not matter.
type GitHub struct {
	// URL is the server, as in GITHUB_SERVER_URL.
	URL string
	// APIURL is the REST API, as in GITHUB_API_URL.
	APIURL string

	sandbox    *Sandbox
	blobs      store
	dir        string
	env        []string
	contentURL string // another origin, which serves Pages and assets' bytes

	mu        sync.Mutex
	repos     map[string]*repo
	grants    map[string]map[string]Access // by token and repository
	links     map[string]string            // a download's signature, to the digest that it opens
	apps      map[string]*installation     // by App
	appTokens map[string]appToken
	lastID    int64
}

type repo struct {
	bare
	id         int64
	name       string
	releases   []*release // oldest first
	latest     int64      // the release that was made latest, if any
	frozen     []string   // the tags of immutable releases, deleted ones included
	pulls      []*PullRequest
	sites      map[string]*site
	parent     *repo // if it is a fork
	dispatches []Dispatch
	pages      *pagesSite
	workflows  map[string]*workflow // by file
	protected  bool                 // its branches have protection rules

	attestations []attestation
}

// Access is what a token may do in a repository.
type Access int

// The levels of access.
const (
	NoAccess Access = iota
	ReadAccess
	WriteAccess
)

func newGitHub(s *Sandbox, blobs store, dir string, env []string) *GitHub {
	return &GitHub{
		sandbox: s, blobs: blobs, dir: dir, env: gitEnv(env), lastID: 1000,
		repos: map[string]*repo{}, grants: map[string]map[string]Access{}, links: map[string]string{},
		apps: map[string]*installation{}, appTokens: map[string]appToken{},
	}
}

var repoName = regexp.MustCompile(`^[\w-][\w.-]*/[\w.-]*[\w-][\w.-]*$`)

// CreateRepo makes an empty repository, unless it exists, and returns its bare
// directory, which the caller may fill with git. The default branch is the one
// that HEAD names there: at first, main.
func (g *GitHub) CreateRepo(name string) (string, error) {
	if !repoName.MatchString(name) {
		return "", fmt.Errorf("sandbox: repository %q is not of the form owner/name", name)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if r := g.find(name); r != nil {
		return r.dir, nil
	}
	r := &repo{id: g.nextID(), name: name, sites: map[string]*site{}, workflows: map[string]*workflow{}}
	r.bare = bare{dir: filepath.Join(g.dir, filepath.FromSlash(name)+".git"), env: g.env}
	if err := r.create(); err != nil {
		return "", fmt.Errorf("sandbox: creating %s: %w", name, err)
	}
	g.repos[strings.ToLower(name)] = r
	return r.dir, nil
}

// RepoURL returns the git remote of a repository.
func (g *GitHub) RepoURL(name string) string { return g.URL + "/" + name + ".git" }

// Grant makes token valid, and sets its access to the repositories named.
// Elsewhere it can read what is public.
func (g *GitHub) Grant(token string, access Access, repos ...string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.grants[token] == nil {
		g.grants[token] = map[string]Access{}
	}
	for _, name := range repos {
		g.grants[token][strings.ToLower(name)] = access
	}
}

func (g *GitHub) find(name string) *repo { return g.repos[strings.ToLower(name)] }

func (g *GitHub) nextID() int64 {
	g.lastID++
	return g.lastID
}

func (g *GitHub) private(r *repo) bool { return matchesAny(g.sandbox.settings.Load().Private, r.name) }

// A visitor is a request's standing in a repository.
type visitor struct {
	repo        *repo // nil if it is missing or hidden
	access      Access
	anonymous   bool
	badToken    bool
	permissions map[string]string // of an App's token; nil means all
}

func (v visitor) mayRead(permission string) bool {
	return v.permissions == nil || v.permissions[permission] != ""
}

func (v visitor) mayWrite(permission string) bool {
	return v.access == WriteAccess && (v.permissions == nil || v.permissions[permission] == "write")
}

func (g *GitHub) admit(r *http.Request, name string) visitor {
	_, token, basic := r.BasicAuth()
	if !basic {
		_, token, _ = strings.Cut(r.Header.Get("Authorization"), " ")
	}
	v := visitor{anonymous: r.Header.Get("Authorization") == ""}
	v.badToken = !v.anonymous && token != g.sandbox.Token && g.grants[token] == nil
	if limits, ok := g.appTokens[token]; ok {
		v.badToken, v.permissions = g.sandbox.now().After(limits.expires), limits.permissions
	}
	found := g.find(name)
	if found == nil || v.badToken {
		return v
	}
	v.access = g.grants[token][strings.ToLower(name)]
	if token == g.sandbox.Token {
		v.access = WriteAccess
	}
	if !g.private(found) {
		v.access = max(v.access, ReadAccess)
	}
	if v.access > NoAccess {
		v.repo = found
	}
	return v
}
