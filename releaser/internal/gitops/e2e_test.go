//go:build e2e

package gitops

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/tools/testbed"
)

func TestHelmAcceptsTheChartLock(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0")
	home := t.TempDir()
	helm := func(args ...string) {
		command := testbed.Command(t, "helm", args...)
		command.Env = append(os.Environ(), "HELM_CONFIG_HOME="+home, "HELM_CACHE_HOME="+home, "HELM_DATA_HOME="+home)
		testbed.Output(t, command)
	}
	helm("repo", "index", u.dir)
	helm("repo", "add", "acme", u.url)
	const chart = "apiVersion: v2\nname: mine\nversion: 0.1.0\ndependencies:\n- {name: local, version: '>=0.1.0', repository: file://../local}\n" +
		"- {name: tern, alias: bird, version: 1.0.0, repository: SITE, condition: bird.on, tags: [a], import-values: [{parent: b, child: c}]}\n"
	dir := u.folder(map[string]string{"mine/Chart.yaml": chart, "local/Chart.yaml": "apiVersion: v2\nname: local\nversion: 0.2.0\n"})
	mine := filepath.Join(dir, "mine")
	helm("dependency", "update", mine)

	u.follow(dir, u.request("mine"))
	files := contents(t, mine)
	if names := slices.Sorted(maps.Keys(files)); !slices.Equal(names, []string{"Chart.lock", "Chart.yaml", "charts/local-0.2.0.tgz", "charts/tern-1.1.0.tgz"}) ||
		!strings.Contains(files["Chart.lock"], "version: 1.1.0") {
		t.Errorf("got %q and\n%s", names, files["Chart.lock"])
	}
	helm("dependency", "build", mine)

	u.release("1.2.0")
	must(t, os.WriteFile(filepath.Join(mine, "Chart.yaml"), []byte(strings.Replace(files["Chart.yaml"], "bird.on", "bird.enabled", 1)), 0o644))
	_, err := WorkTree{Root: dir}.Follow(t.Context(), u.request("mine"))
	wantError(t, err, fault.ExitInvalid, "helm dependency update")
}

func TestTheDocumentedWorkflowPassesActionlint(t *testing.T) {
	page, err := os.ReadFile("../../../docs/gitops.md")
	must(t, err)
	pins, err := os.ReadFile("../publish/workflow/pins.go")
	must(t, err)
	workflow := regexp.MustCompile("(?s)```yaml\n(name: .*?)```").FindStringSubmatch(string(page))[1]
	if checkout := regexp.MustCompile(`actions/checkout@[0-9a-f]{40} # \S+`).FindString(workflow); checkout == "" || !strings.Contains(string(pins), checkout) {
		t.Errorf("the workflow has %q, which is not the checkout of the generated ones", checkout)
	}
	repo := gittest.New(t)
	repo.Write(map[string]string{".github/workflows/follow.yml": workflow})
	lint := testbed.Command(t, "actionlint")
	lint.Dir = repo.Dir
	testbed.Output(t, lint)
}
