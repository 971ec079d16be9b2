package sandbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A PullRequest asks to merge one branch of a repository into another.
type PullRequest struct {
	Number      int
	Title, Body string
	Head, Base  string
	// State is "open", "closed" or "merged".
	State string
}

type pullInput struct {
	Title string `json:"title"`
	Body  string `json:"body"`
	Head  string `json:"head"`
	Base  string `json:"base"`
}

type pullJSON struct {
	Number   int        `json:"number"`
	State    string     `json:"state"`
	Title    string     `json:"title"`
	Body     string     `json:"body"`
	HTMLURL  string     `json:"html_url"`
	MergedAt *time.Time `json:"merged_at"`
	Head     branchJSON `json:"head"`
	Base     branchJSON `json:"base"`
}

type branchJSON struct {
	Label string   `json:"label"`
	Ref   string   `json:"ref"`
	Repo  repoJSON `json:"repo"`
}

func (r *repo) owner() string {
	owner, _, _ := strings.Cut(r.name, "/")
	return owner
}

// apiState is the state as the API has it, where a merged pull request is closed.
func (p *PullRequest) apiState() string {
	if p.State == "merged" {
		return "closed"
	}
	return p.State
}

func (g *GitHub) renderPull(repo *repo, p *PullRequest) pullJSON {
	branch := func(name string) branchJSON { return branchJSON{repo.owner() + ":" + name, name, g.renderRepo(repo)} }
	rendered := pullJSON{
		Number: p.Number, State: p.apiState(), Title: p.Title, Body: p.Body, Head: branch(p.Head), Base: branch(p.Base),
		HTMLURL: fmt.Sprintf("%s/%s/pull/%d", g.URL, repo.name, p.Number),
	}
	if p.State == "merged" {
		rendered.MergedAt = new(g.stamp())
	}
	return rendered
}

func (g *GitHub) getPull(r *rest) reply {
	if r.id() < 1 || r.id() > int64(len(r.repo.pulls)) {
		return notFound()
	}
	return reply{status: http.StatusOK, body: g.renderPull(r.repo, r.repo.pulls[r.id()-1])}
}

func (g *GitHub) listPulls(r *rest) reply {
	query := r.URL.Query()
	state := cmp.Or(query.Get("state"), "open")
	// A head without its owner filters nothing.
	owner, head, byHead := strings.Cut(query.Get("head"), ":")
	var listed []*PullRequest
	for _, p := range slices.Backward(r.repo.pulls) {
		switch {
		case state != "all" && state != p.apiState():
		case byHead && (head != p.Head || !strings.EqualFold(owner, r.repo.owner())):
		case cmp.Or(query.Get("base"), p.Base) == p.Base:
			listed = append(listed, p)
		}
	}
	return page(g, r, listed, func(p *PullRequest) pullJSON { return g.renderPull(r.repo, p) })
}

func (g *GitHub) createPull(r *rest) reply {
	var in pullInput
	if json.Unmarshal(r.body, &in) != nil {
		return badJSON()
	}
	if owner, branch, ok := strings.Cut(in.Head, ":"); ok && strings.EqualFold(owner, r.repo.owner()) {
		in.Head = branch
	}
	head, base := r.repo.commit("refs/heads/"+in.Head), r.repo.commit("refs/heads/"+in.Base)
	same := func(p *PullRequest) bool { return p.State == "open" && p.Head == in.Head && p.Base == in.Base }
	switch {
	case g.sandbox.settings.Load().NoPullRequests:
		return problem(http.StatusForbidden, "GitHub Actions is not permitted to create or approve pull requests.")
	case in.Title == "":
		return invalid("PullRequest", "title", "missing_field", "")
	case base == "":
		return invalid("PullRequest", "base", "invalid", "")
	case head == "":
		return invalid("PullRequest", "head", "invalid", "")
	case slices.ContainsFunc(r.repo.pulls, same):
		return invalid("PullRequest", "", "custom", fmt.Sprintf("A pull request already exists for %s:%s.", r.repo.owner(), in.Head))
	case r.repo.contains(base, head):
		return invalid("PullRequest", "", "custom", fmt.Sprintf("No commits between %s and %s", in.Base, in.Head))
	}
	p := &PullRequest{Number: len(r.repo.pulls) + 1, Title: in.Title, Body: in.Body, Head: in.Head, Base: in.Base, State: "open"}
	r.repo.pulls = append(r.repo.pulls, p)
	return reply{status: http.StatusCreated, body: g.renderPull(r.repo, p)}
}

func createPullAction(r *rest) string {
	var in pullInput
	_ = json.Unmarshal(r.body, &in)
	return "create pull request " + in.Head
}

// closePull serves the one edit of a pull request that is modelled.
func (g *GitHub) closePull(r *rest) reply {
	var in struct{ State string }
	switch {
	case r.id() < 1 || r.id() > int64(len(r.repo.pulls)):
		return notFound()
	case json.Unmarshal(r.body, &in) != nil || in.State != "closed":
		return invalid("PullRequest", "state", "invalid", "")
	}
	p := r.repo.pulls[r.id()-1]
	if p.State == "open" {
		p.State = "closed"
	}
	return reply{status: http.StatusOK, body: g.renderPull(r.repo, p)}
}

func closePullAction(r *rest) string { return fmt.Sprint("close pull request ", r.id()) }
