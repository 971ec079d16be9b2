package sandbox

import (
	"net/http"
	"slices"
	"strings"
)

// A Ruleset has one rule, for the default branch of a repository.
type Ruleset struct {
	Repository string
	// Rule is its type. Only "pull_request" refuses a push here.
	Rule string
	// Bypass lists the tokens that it does not bind.
	Bypass []string
}

func (g *GitHub) getBranchRules(r *rest) reply {
	rules := []object{}
	for i, ruleset := range g.sandbox.settings.Load().Rulesets {
		if ruleset.Repository == r.repo.name && r.PathValue("branch") == r.repo.defaultBranch() {
			rules = append(rules, object{"type": ruleset.Rule, "ruleset_id": i + 1})
		}
	}
	return reply{status: http.StatusOK, body: rules}
}

func (g *GitHub) getRuleset(r *rest) reply {
	rulesets := g.sandbox.settings.Load().Rulesets
	if r.id() < 1 || r.id() > int64(len(rulesets)) {
		return notFound()
	}
	bypass := "never"
	if _, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); slices.Contains(rulesets[r.id()-1].Bypass, token) {
		bypass = "always"
	}
	return reply{status: http.StatusOK, body: object{"name": "Protect the default branch", "current_user_can_bypass": bypass}}
}

// getBranch has only what is said of the branch's protection rule.
func (g *GitHub) getBranch(r *rest) reply {
	checks := object{"enforcement_level": "off", "contexts": []string{}}
	if r.repo.protected && g.sandbox.settings.Load().RequiredChecks {
		checks = object{"enforcement_level": "everyone", "contexts": []string{"test"}}
	}
	return reply{status: http.StatusOK, body: object{"protection": object{"enabled": r.repo.protected, "required_status_checks": checks}}}
}

func (g *GitHub) refuseDirectPush(r *http.Request, to bare, commands []pushCommand) *pushRefusal {
	name, ref := r.PathValue("owner")+"/"+strings.TrimSuffix(r.PathValue("repo"), ".git"), "refs/heads/"+to.defaultBranch()
	binds := func(s Ruleset) bool {
		return s.Repository == name && s.Rule == "pull_request" && !slices.Contains(s.Bypass, g.actor(r))
	}
	if !slices.ContainsFunc(g.sandbox.settings.Load().Rulesets, binds) || !slices.ContainsFunc(commands, func(c pushCommand) bool { return c.ref == ref }) {
		return nil
	}
	return ruleViolation(ref, "Changes must be made through a pull request.")
}
