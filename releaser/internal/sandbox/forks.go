package sandbox

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
)

// Fork makes a repository that has the branches of parent as they are now.
func (g *GitHub) Fork(parent, name string) error {
	if _, err := g.CreateRepo(name); err != nil {
		return err
	}
	return g.inRepo(name, func(fork *repo) error {
		if fork.parent = g.find(parent); fork.parent == nil {
			return errors.New("its parent does not exist")
		}
		_, err := fork.git("symbolic-ref", "HEAD", "refs/heads/"+fork.parent.defaultBranch())
		return errors.Join(err, fork.fetch(fork.parent.bare, "refs/heads/*:refs/heads/*"))
	})
}

// forkOf returns an owner's fork of a repository, or nil.
func (g *GitHub) forkOf(parent *repo, owner string) *repo {
	for _, r := range g.repos {
		if r.parent == parent && strings.EqualFold(r.owner(), owner) {
			return r
		}
	}
	return nil
}

func (b bare) fetch(from bare, refspec string) error {
	_, err := b.git("fetch", "--quiet", "--no-tags", "--update-shallow", "--end-of-options", from.dir, refspec)
	return err
}

func (g *GitHub) mergeUpstream(r *rest) reply {
	var in struct{ Branch string }
	if json.Unmarshal(r.body, &in) != nil {
		return badJSON()
	}
	const upstream = "refs/upstream"
	fork, ref := r.repo, "refs/heads/"+in.Branch
	if fork.parent == nil || fork.commit(ref) == "" || fork.fetch(fork.parent.bare, "+"+ref+":"+upstream) != nil {
		return problem(http.StatusNotFound, "Branch not found")
	}
	var err error
	if fork.contains(upstream, ref) {
		_, err = fork.git("update-ref", ref, upstream)
	} else if !fork.contains(ref, upstream) {
		err = fork.merge(in.Branch, upstream, "Merge upstream")
	}
	if err != nil {
		return problem(http.StatusConflict, "There are merge conflicts")
	}
	return reply{status: http.StatusOK, body: object{"base_branch": fork.parent.owner() + ":" + in.Branch}}
}

// A Dispatch is a repository_dispatch. Only the sandbox remembers it: the API has no way to list them.
type Dispatch struct {
	Event   string          `json:"event_type"`
	Payload json.RawMessage `json:"client_payload"`
}

func (g *GitHub) dispatch(r *rest) reply {
	var in Dispatch
	if json.Unmarshal(r.body, &in) != nil || in.Event == "" {
		return invalid("Dispatch", "event_type", "missing_field", "")
	}
	r.repo.dispatches = append(r.repo.dispatches, in)
	return reply{status: http.StatusNoContent}
}

// Dispatches returns the events that a repository has been sent, oldest first.
func (g *GitHub) Dispatches(name string) []Dispatch {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r := g.find(name); r != nil {
		return slices.Clone(r.dispatches)
	}
	return nil
}
