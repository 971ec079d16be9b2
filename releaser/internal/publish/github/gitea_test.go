//go:build e2e && unix

package github_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/tools/testbed"
)

func TestGitea(t *testing.T) {
	gitea := testbed.StartGitea(t)
	remote := strings.Replace(gitea.CreateRepo(t, repo, true), "://", "://x-access-token:"+gitea.Token+"@", 1)
	tip := seed(t, remote, "bump/one", "bump/two")
	gitea.Settle(t)
	pull := func(number int) string { return fmt.Sprintf("/repos/%s/pulls/%d", repo, number) }
	server{
		client: ok(github.New(gitea.APIURL, gitea.Token, nil))(t),
		merge: func(t *testing.T, number int) {
			// A merge that is only recorded needs no wait for Gitea's check of the branches.
			gitea.Call(t, http.MethodPatch, "/repos/"+repo, map[string]bool{"has_pull_requests": true, "allow_manual_merge": true})
			gitea.Call(t, http.MethodPost, pull(number)+"/merge", map[string]string{"Do": "manually-merged", "MergeCommitID": tip})
			gitea.Call(t, http.MethodDelete, "/repos/"+repo+"/branches/bump/two", nil)
		},
		close: func(t *testing.T, number int) {
			gitea.Call(t, http.MethodPatch, pull(number), map[string]string{"state": "closed"})
		},
	}.check(t)

	expired := ok(github.New(gitea.APIURL, "expired", nil))(t)
	wantError(t, errOf(expired.Repository(t.Context(), repo)), fault.ErrInvalid, "GITHUB_TOKEN")
}
