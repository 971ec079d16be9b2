package sandbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// MaxRequest is the most bytes of JSON that the REST API reads.
const MaxRequest = 4 << 20

// A rest is a request to the REST API. Its visitor is set once it is admitted.
type rest struct {
	*http.Request
	visitor
	name string // the repository, as the request spells it
	body []byte // unless it is an upload
}

// An endpoint's functions run with the lock held.
type endpoint struct {
	pattern string
	serve   func(*rest) reply
	// action and permission are for writes: the end of the key, and the right needed.
	action     func(*rest) string
	permission string
}

func (g *GitHub) routes() http.Handler {
	mux := http.NewServeMux()
	for _, e := range []endpoint{
		{pattern: "GET ", serve: g.getRepo},
		{pattern: "GET /releases", serve: g.listReleases},
		{pattern: "GET /releases/latest", serve: g.getLatest},
		{pattern: "GET /releases/{id}", serve: g.getRelease},
		{pattern: "GET /releases/{id}/{rest...}", serve: g.getBelowReleases},
		{pattern: "GET /branches/{branch...}", serve: g.getBranch},
		{pattern: "GET /rules/branches/{branch...}", serve: g.getBranchRules},
		{pattern: "GET /rulesets/{id}", serve: g.getRuleset},
		{pattern: "GET /pulls", serve: g.listPulls},
		{pattern: "GET /pulls/{id}", serve: g.getPull},
		{pattern: "GET /issues/{id}/events", serve: g.listEvents},
		{pattern: "GET /pages", serve: g.getPages},
		{pattern: "GET /pages/builds/latest", serve: g.getLatestPagesBuild},
		{pattern: "GET /actions/workflows/{file}", serve: g.getWorkflow},
		{pattern: "GET /attestations/{digest}", serve: g.listAttestations},
		{"POST /attestations", g.createAttestation, attestAction, "attestations"},
		{pattern: "POST /releases/generate-notes", serve: g.generateNotes, permission: "contents"},
		{"POST /pages/builds", g.requestPagesBuild, named("request Pages build"), "pages"},
		{"PUT /actions/workflows/{file}/enable", g.enableWorkflow, named("enable workflow"), "actions"},
		{"POST /actions/workflows/{file}/dispatches", g.runWorkflow, named("run workflow"), "actions"},
		{"POST /releases", g.createRelease, createReleaseAction, "contents"},
		{"PATCH /releases/{id}", g.updateRelease, g.updateReleaseAction, "contents"},
		{"DELETE /releases/{id}", g.deleteRelease, g.deleteReleaseAction, "contents"},
		{"DELETE /releases/assets/{id}", g.deleteAsset, g.deleteAssetAction, "contents"},
		{"POST /dispatches", g.dispatch, named("dispatch"), "contents"},
		{"POST /merge-upstream", g.mergeUpstream, named("merge upstream"), "contents"},
		{"PUT /pulls/{id}/merge", g.putMerge, pullAction("merge"), "contents"},
		// The right that these need depends on where the branch is.
		{"POST /pulls", g.createPull, createPullAction, ""},
		{"PATCH /pulls/{id}", g.editPull, editPullAction, ""},
	} {
		method, path, _ := strings.Cut(e.pattern, " ")
		mux.Handle(method+" /api/v3/repos/{owner}/{repo}"+path, g.sandbox.front(g.restRoute(e)))
	}
	mux.Handle("GET /api/v3/repositories/{repoID}/{rest...}", g.byRepoID(mux))
	mux.Handle("POST /api/uploads/repos/{owner}/{repo}/releases/{id}/assets", g.sandbox.front(g.uploadRoute))
	mux.Handle("POST /api/graphql", g.sandbox.front(g.graphQLRoute))
	mux.Handle("GET /api/v3/repos/{owner}/{repo}/installation", g.appRoute("find installation", findInstallation))
	mux.Handle("POST /api/v3/app/installations/{id}/access_tokens", g.appRoute("create token", g.createAppToken))
	mux.Handle("/api/", g.sandbox.front(unknownRoute))

	site := http.NewServeMux()
	site.Handle("GET /{owner}/{repo}/releases/download/{rest...}", g.sandbox.front(g.downloadRoute))
	site.Handle("GET /{owner}/{repo}/attestations/{id}/bundle", g.sandbox.front(g.bundleRoute))
	site.Handle("/{owner}/{repo}/{rest...}", g.sandbox.front(g.buildingGitRoute))
	mux.Handle("/", site)
	return mux
}

func named(action string) func(*rest) string { return func(*rest) string { return action } }

// byRepoID serves the form of path that Link headers use.
func (g *GitHub) byRepoID(mux http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name := "missing/missing"
		g.mu.Lock()
		for _, repo := range g.repos {
			if strconv.FormatInt(repo.id, 10) == r.PathValue("repoID") {
				name = repo.name
			}
		}
		g.mu.Unlock()
		named := r.Clone(r.Context())
		named.URL.Path, named.URL.RawPath = "/api/v3/repos/"+name+"/"+r.PathValue("rest"), ""
		mux.ServeHTTP(w, named)
	}
}

func unknownRoute(r *http.Request) call {
	write := r.Method != http.MethodGet && r.Method != http.MethodHead
	return call{service: ServiceGitHub, action: r.Method + " " + r.URL.Path, write: write, serve: notFound().send}
}

func newRest(r *http.Request) *rest {
	return &rest{Request: r, name: r.PathValue("owner") + "/" + r.PathValue("repo")}
}

// below returns the part of the path after the repository.
func (r *rest) below() string {
	_, after, _ := strings.Cut(r.URL.Path, "/repos/"+r.name)
	return after
}

func (r *rest) id() int64 {
	id, _ := strconv.ParseInt(r.PathValue("id"), 10, 64)
	return id
}

func (g *GitHub) restRoute(e endpoint) func(*http.Request) call {
	return func(request *http.Request) call {
		r := newRest(request)
		// A body cut short is no JSON, and is refused as such.
		r.body, _ = io.ReadAll(io.LimitReader(r.Body, MaxRequest))
		c := call{service: ServiceGitHub, subject: r.name, action: r.Method + " " + cmp.Or(r.below(), "/")}
		if e.action != nil {
			g.mu.Lock()
			if action := e.action(r); action != "" {
				c.write, c.action = true, action
			}
			g.mu.Unlock()
		}
		c.serve = func(w http.ResponseWriter) { g.answer(r, e).send(w) }
		return c
	}
}

// answer makes the checks that all endpoints share, then serves.
func (g *GitHub) answer(r *rest, e endpoint) reply {
	g.mu.Lock()
	defer g.mu.Unlock()
	r.visitor = g.admit(r.Request, r.name)
	switch {
	case r.UserAgent() == "":
		return problem(http.StatusForbidden, "Request forbidden by administrative rules. Send a User-Agent header.")
	case !slices.Contains([]string{"", "2022-11-28", "2026-03-10"}, r.Header.Get("X-GitHub-Api-Version")):
		return problem(http.StatusBadRequest, "Unsupported API version")
	case r.badToken:
		return problem(http.StatusUnauthorized, "Bad credentials")
	case r.repo == nil:
		return notFound()
	case e.permission != "" && !r.mayWrite(e.permission):
		return r.denied(e.permission)
	}
	return e.serve(r)
}

func (v visitor) denied(permission string) reply { return v.lacks(permission + "=write") }

func (v visitor) deniedRead(permission string) reply { return v.lacks(permission + "=read") }

func (v visitor) lacks(right string) reply {
	if v.anonymous {
		return problem(http.StatusUnauthorized, "Requires authentication")
	}
	denied := problem(http.StatusForbidden, "Resource not accessible by integration")
	denied.header = http.Header{"X-Accepted-Github-Permissions": {right}}
	return denied
}

type repoJSON struct {
	ID             int64           `json:"id"`
	FullName       string          `json:"full_name"`
	Private        bool            `json:"private"`
	HasPages       bool            `json:"has_pages"`
	DefaultBranch  string          `json:"default_branch"`
	HTMLURL        string          `json:"html_url"`
	Permissions    map[string]bool `json:"permissions,omitempty"`
	Parent         *repoJSON       `json:"parent,omitempty"`
	AllowAutoMerge *bool           `json:"allow_auto_merge,omitempty"`
}

func (g *GitHub) renderRepo(r *repo) repoJSON {
	return repoJSON{ID: r.id, FullName: r.name, Private: g.private(r), HasPages: r.pages != nil,
		DefaultBranch: r.defaultBranch(), HTMLURL: g.URL + "/" + r.name}
}

func (g *GitHub) getRepo(r *rest) reply {
	body := g.renderRepo(r.repo)
	if !r.anonymous {
		body.Permissions = map[string]bool{"admin": false, "pull": true, "push": r.access == WriteAccess}
		body.AllowAutoMerge = new(!g.sandbox.settings.Load().NoAutoMerge)
	}
	if r.repo.parent != nil {
		body.Parent = new(g.renderRepo(r.repo.parent))
	}
	return reply{status: http.StatusOK, body: body}
}

// A reply is an answer of the REST API.
type reply struct {
	status int
	header http.Header
	body   any
}

func (r reply) send(w http.ResponseWriter) {
	maps.Copy(w.Header(), r.header)
	if r.body == nil {
		w.WriteHeader(r.status)
		return
	}
	body, _ := json.Marshal(r.body)
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(r.status)
	_, _ = w.Write(body)
}

type problemJSON struct {
	Message string       `json:"message"`
	Errors  []detailJSON `json:"errors,omitempty"`
}

type detailJSON struct {
	Resource string `json:"resource"`
	Field    string `json:"field,omitempty"`
	Code     string `json:"code"`
	Message  string `json:"message,omitempty"`
}

func problem(status int, message string) reply {
	return reply{status: status, body: problemJSON{Message: message}}
}

func notFound() reply { return problem(http.StatusNotFound, "Not Found") }

func badJSON() reply { return problem(http.StatusBadRequest, "Problems parsing JSON") }

func invalid(resource, field, code, message string) reply {
	return reply{status: http.StatusUnprocessableEntity, body: problemJSON{"Validation Failed", []detailJSON{{resource, field, code, message}}}}
}

// page renders the page of items that r asks for. Its Link has no "last", which a client must not need.
func page[T, J any](g *GitHub, r *rest, items []T, render func(T) J) reply {
	query := r.URL.Query()
	size, _ := strconv.Atoi(query.Get("per_page"))
	if size = min(size, 100); size < 1 {
		size = 30
	}
	number, _ := strconv.Atoi(query.Get("page"))
	number = min(max(number, 1), len(items)+1)
	start, end := min((number-1)*size, len(items)), min(number*size, len(items))
	rendered := []J{}
	for _, item := range items[start:end] {
		rendered = append(rendered, render(item))
	}
	answer := reply{status: http.StatusOK, body: rendered}
	if end < len(items) {
		query.Set("page", strconv.Itoa(number+1))
		answer.header = http.Header{"Link": {fmt.Sprintf(`<%s/repositories/%d%s?%s>; rel="next"`, g.APIURL, r.repo.id, r.below(), query.Encode())}}
	}
	return answer
}
