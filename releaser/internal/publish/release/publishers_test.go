package release_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

// promote's world is a branch of another repository, which it reaches over HTTP as any client does.
const promote = `set -eu
ref=refs/heads/promote-$SLIPWAY_TAG
git init -q
case $1 in
check)
  listed=$(git ls-remote "$REMOTE" "$ref")
  test -n "$listed" || exit 10 ;;
run)
  git fetch -q "$REMOTE" main
  git push -q "$REMOTE" "FETCH_HEAD:$ref" ;;
withdraw) git push -q "$REMOTE" ":$ref" ;;
esac
`

func TestFaultMatrixOfPublishers(t *testing.T) {
	t.Parallel()
	p := newSmallProject(t, "pages: none\npublishers: [{name: promote, secrets: [REMOTE], "+
		"check: [sh, promote.sh, check], run: [sh, promote.sh, run], withdraw: [sh, promote.sh, withdraw]}]\n")
	p.repo.Write(map[string]string{"promote.sh": promote})
	p.commitAndTag("v1.0.0")
	connect := func(l *lab) {
		l.clients.Secret = func(string) string {
			return strings.Replace(l.box.GitHub.RepoURL(websiteRepo), "://", "://x-access-token:"+l.box.Token+"@", 1)
		}
	}
	promoted := func(want bool) func(*lab, string, sandbox.FaultKind) {
		return func(l *lab, _ string, _ sandbox.FaultKind) {
			website := gittest.At(l.t, filepath.Join(filepath.Dir(l.origin.Dir), "website.git"))
			equal(l.t, "whether it is promoted", website.Git("for-each-ref", "refs/heads/promote-v1.0.0") != "", want)
		}
	}
	s := scenario{
		before: connect, do: releasing("v1.0.0"), after: promoted(true),
		covers: func(write string) bool { return strings.Contains(write, "promote-") },
		sound:  func(l *lab) { equal(l.t, "GitHub's latest", l.box.GitHub.Latest(repository), "v1.0.0") },
	}
	t.Run("release", func(t *testing.T) { s.matrix(t, p) })
	withdrawal := scenario{
		before: func(l *lab) { connect(l); l.release("v1.0.0") }, covers: s.covers, after: promoted(false),
		do: func(ctx context.Context, l *lab) error {
			_, err := l.withdraw(ctx, "v1.0.0", feed.Withdrawal{Reason: "bad"})
			return err
		},
		sound: func(l *lab) {
			published, _ := l.box.GitHub.Release(repository, "v1.0.0")
			equal(l.t, "whether the release says why", strings.Contains(published.Body, "bad"), true)
		},
	}
	t.Run("withdrawal", func(t *testing.T) { withdrawal.matrix(t, p) })
}

// Each publisher here keeps its world, and a line for each start of run, in one folder.
func TestPublishersThatMisbehave(t *testing.T) {
	world, sections := t.TempDir(), "pages: none\npublishers:\n"
	const there = "test -e $NAME || exit 10"
	for _, p := range []struct{ name, check, run, more string }{
		{"broken", "exit 1", "touch $NAME", ""},
		{"idle", there, "true", ""},
		{"slow", there, "sleep 600", ", timeout: 2s"},
		{"flaky", there, "test -e tried || { touch tried; exit 75; }; touch $NAME", ""},
		{"lagging", "test -e $NAME && exit; test -e queued && touch $NAME; exit 10", "touch queued", ""},
		{"vandal", there, `echo x >$SLIPWAY_ASSETS/release.json; touch $NAME`, ""},
		{"sound", there, `cp $SLIPWAY_ASSETS/release.json $NAME`, ""},
	} {
		sections += fmt.Sprintf("- {name: %s, env: {NAME: %[1]s, WORLD: %q}, check: [sh, -c, %q], run: [sh, -c, %q]%s}\n",
			p.name, world, `cd "$WORLD"; `+p.check, `cd "$WORLD"; echo $NAME >>runs; `+p.run, p.more)
	}
	l := newSmallLab(t, sections)
	l.patient(3)
	l.tag("v1.0.0")
	l.release("v1.0.0", untilSeal)
	w, req := l.machine("v1.0.0")
	_, err := release.RunPublishers(t.Context(), w, req)
	failsWith(t, err, fault.ExitRefused, "v1.0.0 is not public yet")

	_, err = l.try("v1.0.0")
	failsWith(t, err, fault.ExitFailed, "publisher broken: check: sh: exit status 1\nSo it is not known",
		"publisher idle: run succeeded, but check says that the release is not there", "publisher slow: ", "was stopped after 2s")
	runs := func() string {
		started := strings.Join(strings.Fields(string(must(os.ReadFile(filepath.Join(world, "runs"))))), " ")
		return strings.Replace(started, "slow ", "", 1) // on a busy machine its check is what times out
	}
	equal(t, "the runs", runs(), "idle flaky flaky lagging vandal sound")
	equal(t, "what the last one got", string(must(os.ReadFile(filepath.Join(world, "sound")))), files(l.origin.Dir, "refs/slipway/releases/v1.0.0")["release.json"])

	w, req = l.machine("v1.0.0")
	equal(t, "whether a rerun changes anything", must(release.RunPublishers(t.Context(), w, req, "flaky", "lagging", "sound")).Changed, false)
	equal(t, "the runs after it", runs(), "idle flaky flaky lagging vandal sound")
}

func TestPublishersGetNoAssetThatWasChanged(t *testing.T) {
	started := filepath.Join(t.TempDir(), "started")
	l := newSmallLab(t, fmt.Sprintf("pages: none\ndownloads: [{name: data, files: [{src: VERSION}]}]\n"+
		"publishers: [{name: mirror, check: [touch, %q], run: ['false']}]\n", started))
	l.tag("v1.0.0")
	w, req := l.machine("v1.0.0")
	req.SkipPublishers = true
	must(release.Run(t.Context(), w, req))
	published, _ := l.box.GitHub.Release(repository, "v1.0.0")
	for _, asset := range published.Assets {
		if file := l.box.GitHub.AssetPath(asset); asset.Name == "checksums.txt" {
			ok(t, os.WriteFile(file, []byte(strings.ToUpper(string(must(os.ReadFile(file))))), 0o644))
		}
	}
	w, req = l.machine("v1.0.0")
	_, err := release.RunPublishers(t.Context(), w, req)
	failsWith(t, err, fault.ExitRefused, "the asset checksums.txt is sha256:")
	if _, err := os.Stat(started); err == nil {
		t.Error("the publisher was started")
	}
}
