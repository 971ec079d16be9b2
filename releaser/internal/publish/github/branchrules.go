package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	gh "github.com/google/go-github/v60/github"
)

// A Protection is what the server says of the token's pushes to a branch.
type Protection struct {
	// Forbidden names the rule that is known to refuse them, or is empty.
	Forbidden string
	// Unknown says that the branch has a protection rule, whose terms only an administrator can read.
	Unknown bool
}

// Protection reads whether the token may push a new, unsigned commit to a branch.
func (c *Client) Protection(ctx context.Context, repo, branch string) (Protection, error) {
	if rule, err := c.forbiddingRule(ctx, repo, branch); err != nil || rule != "" {
		return Protection{Forbidden: rule}, err
	}
	var described struct {
		Protection struct {
			Enabled bool `json:"enabled"`
			Checks  struct {
				Level    string   `json:"enforcement_level"`
				Contexts []string `json:"contexts"`
			} `json:"required_status_checks"`
		} `json:"protection"`
	}
	err := c.readRules(ctx, repo, "branches/"+url.PathEscape(branch), &described)
	if p := described.Protection; p.Enabled && p.Checks.Level == "everyone" && len(p.Checks.Contexts) > 0 {
		return Protection{Forbidden: "its protection rule requires status checks"}, err
	}
	return Protection{Unknown: described.Protection.Enabled}, err
}

// forbiddingRule looks for a ruleset's rule that no new commit meets, and that the token cannot bypass.
func (c *Client) forbiddingRule(ctx context.Context, repo, branch string) (string, error) {
	var rules []struct {
		Type    string `json:"type"`
		Ruleset int64  `json:"ruleset_id"`
	}
	if err := c.readRules(ctx, repo, "rules/branches/"+url.PathEscape(branch)+"?per_page=100", &rules); err != nil {
		return "", err
	}
	forbidding := []string{"merge_queue", "pull_request", "required_deployments", "required_signatures", "required_status_checks", "update", "workflows"}
	for _, rule := range rules {
		if !slices.Contains(forbidding, rule.Type) {
			continue
		}
		var ruleset struct {
			Name   string `json:"name"`
			Bypass string `json:"current_user_can_bypass"`
		}
		if err := c.readRules(ctx, repo, fmt.Sprint("rulesets/", rule.Ruleset), &ruleset); err != nil {
			return "", err
		}
		if ruleset.Bypass == "never" || ruleset.Bypass == "pull_requests_only" {
			return fmt.Sprintf("the ruleset %q has the rule %s", ruleset.Name, rule.Type), nil
		}
	}
	return "", nil
}

// readRules leaves into as it is if the server, or the owner's plan, has no such rules.
func (c *Client) readRules(ctx context.Context, repo, path string, into any) error {
	err := c.call(ctx, repo, "reading a branch's rules", func(api *gh.Client, _, _ string) error {
		request, err := api.NewRequest(http.MethodGet, "repos/"+repo+"/"+path, nil)
		if err == nil {
			_, err = api.Do(ctx, request, into)
		}
		return err
	})
	if errors.Is(err, ErrNotFound) || errors.Is(err, ErrNotPermitted) {
		return nil
	}
	return err
}
