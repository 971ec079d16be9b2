package release_test

import (
	"crypto"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/dryrun"
	"github.com/slipway/slipway/releaser/internal/publish/feedadmin"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/sandbox"
	"github.com/slipway/slipway/releaser/version"
)

// newLightProject is Gull without binaries, so a release of it compiles nothing.
func newLightProject(t *testing.T, replacements ...string) *fixture {
	t.Helper()
	return newProject(t, append([]string{
		"downloads: [{binaries: [gull], platforms: [linux/amd64]}]\n", "",
		"binaries: [gull], platforms", "files: [{src: VERSION}], platforms",
		`binaries: [{name: gull, stamp: {main.version: "{{ .Tag }}"}}]`, "",
	}, replacements...)...)
}

func newLightLab(t *testing.T, replacements ...string) *lab {
	t.Helper()
	t.Parallel()
	return newLightProject(t, replacements...).lab(t)
}

func (l *lab) renew(lostKey bool) (*feedadmin.Result, error) {
	w, req := l.machine("")
	return feedadmin.Renew(l.t.Context(), w, feedRequest(req), lostKey)
}

func (l *lab) abandon(tag string) (*release.Result, error) {
	w, req := l.machine(tag)
	return release.Abandon(l.t.Context(), w, req)
}

func (l *lab) withdrawn(tag string) []reconcile.Finding {
	l.t.Helper()
	result, err := l.withdraw(l.t.Context(), tag, feed.Withdrawal{Reason: "loses <data> & *more*, says @someone"})
	ok(l.t, err)
	return result.Findings
}

// rewriteFeed changes the feed's true copy, and signs it with the project's key.
func (l *lab) rewriteFeed(change func(*feed.Feed)) {
	f := feed.New("gull", "stable")
	if stored := files(l.origin.Dir, pages.FeedRef)[pages.FeedFile]; stored != "" {
		f = must(feed.ParseUnverified([]byte(stored)))
	}
	change(f)
	signed := must(f.Sign(l.clients.Now(), 30*24*time.Hour, l.key))
	l.edit(pages.FeedRef, func(clone *gittest.Repo) { clone.Write(map[string]string{pages.FeedFile: string(signed)}) })
}

func (l *lab) wipePages() { l.origin.Git("update-ref", "-d", "refs/heads/gh-pages") }

// waitingOn returns the subjects that are reported as waiting, with a detail that holds text.
func waitingOn(findings []reconcile.Finding, text string) (subjects []string) {
	for _, f := range findings {
		if f.State == reconcile.Waiting && strings.Contains(f.Detail, text) {
			subjects = append(subjects, f.Subject)
		}
	}
	return subjects
}

func TestPersonsFilesInDistAreKept(t *testing.T) {
	l := newLightLab(t)
	dir := filepath.Join(t.TempDir(), "dist")
	sameDist := func(_ *project.Clients, req *release.Request) { req.Dist = dir }
	l.tag("v1.0.0", "v1.0.1")
	l.release("v1.0.0", sameDist)
	mine := []string{"notes.txt", "assets/unpacked"}
	for _, name := range mine {
		ok(t, os.WriteFile(filepath.Join(dir, name), []byte("mine"), 0o644))
	}
	l.release("v1.0.1", sameDist)
	for _, name := range mine {
		equal(t, name, string(must(os.ReadFile(filepath.Join(dir, name)))), "mine")
	}
	equal(t, "the charts", must(filepath.Glob(filepath.Join(dir, "*", "*.tgz"))), []string{filepath.Join(dir, "assets", "gull-1.0.1.tgz")})
}

func TestFilesSavedToDistDuringARunAreKept(t *testing.T) {
	l := newLightLab(t, "{cluster: none}", "{cluster: none, suites: [{name: s, run: [echo, passed]}]}")
	dir := filepath.Join(t.TempDir(), "dist")
	l.tag("v1.0.0", "v1.0.1")
	var save sync.Once
	l.release("v1.0.0", func(_ *project.Clients, req *release.Request) {
		req.Dist = dir
		req.Observe = func(event reconcile.Event) {
			if event.Step == "compare" {
				save.Do(func() {
					ok(t, os.Mkdir(filepath.Join(dir, "gate"), 0o755))
					ok(t, os.WriteFile(filepath.Join(dir, "gate", "mine.log"), []byte("mine"), 0o644))
					ok(t, os.WriteFile(filepath.Join(dir, "assets", "mine.txt"), []byte("mine"), 0o644))
				})
			}
		}
	})
	l.release("v1.0.1", func(_ *project.Clients, req *release.Request) { req.Dist = dir })
	equal(t, "the file among the assets", string(must(os.ReadFile(filepath.Join(dir, "assets", "mine.txt")))), "mine")
	var aside []string
	for _, file := range must(filepath.Glob(filepath.Join(dir, "unrecorded-*", "*", "*"))) {
		aside = append(aside, filepath.Base(file))
	}
	equal(t, "what was moved aside", aside, []string{"mine.log"})
	equal(t, "the earlier release's files", must(filepath.Glob(filepath.Join(dir, "*", "*1.0.0*"))), nil)
}

func TestOtherPeoplesFilesOnThePagesBranch(t *testing.T) {
	l := newLightLab(t)
	l.editPages(map[string]string{pages.VersionFile: `{"enterprise": "ent-4.2"}`})
	l.ship("v1.0.0")
	equal(t, "version.json", l.pages()[pages.VersionFile], "{\n  \"enterprise\": \"ent-4.2\",\n  \"stable\": \"v1.0.0\"\n}\n")

	l.configure("pages: {", "diff: {accept: [{since: v1.0.0, ids: ['chart-location-removed:*']}]}\npages: {branch: site, ")
	l.tag("v1.0.1")
	for _, theirs := range [][2]string{
		{pages.VersionFile, `{"version": "3.2"}`}, {"stable.txt", "a barn for horses"}, {pages.FeedFile, `{"items": []}`},
		{pages.VersionFile, `{"stable": "v3.2.0"}`}, {"stable.txt", "3.2.0\n"}, // another product's release
	} {
		name, content := theirs[0], theirs[1]
		l.origin.Git("update-ref", "-d", "refs/heads/site")
		l.edit("refs/heads/site", func(clone *gittest.Repo) { clone.Write(map[string]string{name: content}) })
		l.refuses("v1.0.1", fault.ExitRefused, name+" on site was not written by Slipway", "name another branch")
	}

	l.origin.Git("update-ref", "-d", "refs/heads/site")
	l.edit("refs/heads/site", func(clone *gittest.Repo) { clone.Write(map[string]string{"charts/gull-1.0.0.tgz": "theirs"}) })
	equal(t, "what is reported", waitingOn(l.release("v1.0.1").Findings, "did not put there"), []string{"gull 1.0.0 in charts/index.yaml"})
	equal(t, "their archive", files(l.origin.Dir, "site")["charts/gull-1.0.0.tgz"], "theirs")
}

func TestChannelThatIsAddedLaterTakesOverItsOwnFile(t *testing.T) {
	l := newSmallLab(t, "channels: [{name: stable, tag: 'v{semver}'}]\n")
	l.ship("v1.0.0")
	l.tag("lts-0.9.0")
	l.editPages(map[string]string{"lts.txt": "lts-0.9.0\n"})
	l.configure("}]", "}, {name: lts, tag: 'lts-{semver}'}]")
	l.ship("lts-0.9.1")
	equal(t, "lts.txt", l.pages()["lts.txt"], "lts-0.9.1")
}

func TestLostKeyKeepsWithdrawalsAndMarks(t *testing.T) {
	for _, way := range []string{"delete the feed", "delete the feed and trust the old key", "renew --lost-key"} {
		t.Run(way, func(t *testing.T) {
			l := newLightLab(t)
			l.tag("v1.0.0")
			l.release("v1.0.0", func(_ *project.Clients, req *release.Request) { req.Marks.Required = true })
			l.ship("v1.1.0")
			l.withdrawn("v1.1.0")
			reason := l.feed().Channels["stable"].Find("v1.1.0").Withdrawn.Reason

			if way != "delete the feed" {
				l.repo.Write(map[string]string{"old.pub": string(must(envelope.MarshalKey(l.key.Public())))})
				l.configure("gate:", "sign: {trusted: [{key: old.pub}]}\ngate:")
			}
			l.key = newKey()
			if way == "renew --lost-key" {
				_, err := l.renew(false)
				failsWith(t, err, fault.ExitInvalid, "--lost-key")
				must(l.renew(true))
			} else {
				l.origin.Git("update-ref", "-d", pages.FeedRef)
				l.edit("refs/heads/gh-pages", func(clone *gittest.Repo) { clone.Git("rm", "--quiet", pages.FeedFile) })
			}
			l.repo.Git("checkout", "-qb", "release/1.0", "v1.0.0")
			l.tag("v1.0.1")
			l.release("v1.0.1", markedBreaking) // another key signs it

			stable := l.feed().Channels["stable"]
			equal(t, "the withdrawal", stable.Find("v1.1.0").Withdrawn, &feed.Withdrawal{Reason: reason})
			for _, pointer := range []string{"github", "stable.txt", "latest", "1"} {
				equal(t, pointer, l.pointers()[pointer], "v1.0.1")
			}
			if way != "delete the feed" {
				equal(t, "required", stable.Find("v1.0.0").Required, true)
			}
		})
	}
}

func TestWithdrawingAReleaseThatTheFeedDoesNotDescribe(t *testing.T) {
	t.Run("pruned", func(t *testing.T) {
		l := newLightLab(t)
		l.ship("v1.0.0", "v1.0.1")
		l.rewriteFeed(func(f *feed.Feed) {
			stable := f.Channels["stable"]
			stable.Older, stable.Releases = []feed.ID{stable.Releases[0].ID}, stable.Releases[1:]
		})
		l.withdrawn("v1.0.1")
		equal(t, "the index", l.indexedVersions(), []string{"1.0.0"})
		for pointer, tag := range l.pointers() {
			equal(t, pointer, tag, "v1.0.0")
		}
	})
	t.Run("older than the feed", func(t *testing.T) {
		l := newLightLab(t)
		l.tag("v1.4.0", "v2.0.0")
		l.pushImage("v1.4.0")
		bad := l.pushImage("v2.0.0")
		ok(t, errors.Join(l.box.Registry.SetTag(imageRepo, "latest", bad), l.box.Registry.SetTag(imageRepo, "2", bad)))
		l.editPages(map[string]string{"charts/index.yaml": oldIndex})
		l.ship("edge-25.5.1")

		findings := l.withdrawn("v2.0.0")
		equal(t, "latest", l.pointers()["latest"], "v1.4.0")
		equal(t, "what still names it", waitingOn(findings, "withdrawn v2.0.0"), []string{"gull 2.0.0 in charts/index.yaml", imageRepo + ":2"})
	})
}

func TestWithdrawingTheOnlyReleaseNamesWhatPointsAtIt(t *testing.T) {
	l := newLightLab(t, "base: scratch", "base: scratch, floating: [latest]")
	l.ship("v1.0.0")
	ok(t, l.box.GitHub.MergePullRequest(websiteRepo, 1))
	equal(t, "what still names it", waitingOn(l.withdrawn("v1.0.0"), "withdrawn v1.0.0"), []string{"GitHub's latest", imageRepo + ":latest", websiteRepo})
}

func TestBrokenIndexStopsNeitherWithdrawingNorRenewing(t *testing.T) {
	l := newLightLab(t)
	l.ship("v1.0.0")
	l.editPages(map[string]string{"charts/index.yaml": "<<<<<<< HEAD"})
	_, err := l.withdraw(t.Context(), "v1.0.0", feed.Withdrawal{Reason: "bad"})
	failsWith(t, err, fault.ExitInvalid, "v1.0.0 is withdrawn from the feed, but the Helm index may still offer it", "index.yaml")
	equal(t, "the head", l.feed().Channels["stable"].Head, "")

	l.later.Store(int64(10 * 24 * time.Hour))
	renewed := must(l.renew(false))
	equal(t, "the renewal reports", waitingOn(renewed.Findings, "may lack"), []string{"index.yaml"})
	equal(t, "the expiry", l.feed().Expires, l.clients.Now().Add(30*24*time.Hour).UTC())
	equal(t, "the index", l.pages()["charts/index.yaml"], "<<<<<<< HEAD")
}

func TestWithdrawalGoesByTheRecordsImages(t *testing.T) {
	l := newLightLab(t)
	l.ship("v1.0.0")
	l.configure("{name: gull, repo", "{name: server, repo")
	l.configure(`image "gull"`, `image "server"`)
	l.ship("v1.1.0")
	l.configure("[ghcr.io/acme/gull]", "[ghcr.io/acme/moved]")
	l.withdrawn("v1.1.0")
	equal(t, "latest", l.pointers()["latest"], "v1.0.0")
}

func TestBackportLeavesThePointerOfARenamedImageThatSharesItsRepository(t *testing.T) {
	l := newLightLab(t)
	l.ship("v1.0.0")
	l.configure("{name: gull, repo", `{name: debug, repositories: [ghcr.io/acme/gull], tag: "debug-{{ .Tag }}", floating: [], `+
		"files: [{src: go.mod}], platforms: [linux/amd64], base: scratch}\n  - {name: server, repo")
	l.configure(`image "gull"`, `image "server"`)
	l.ship("v1.1.0")
	l.repo.Git("checkout", "-qb", "release/1.0", "v1.0.0")
	l.ship("v1.0.1")
	equal(t, "latest and 1.0", []string{l.pointers()["latest"], l.pointers()["1.0"]}, []string{"v1.1.0", "v1.0.1"})
}

func TestWithdrawalNamesAFloatingTagThatIsNoLongerConfigured(t *testing.T) {
	l := newLightLab(t, "base: scratch", "base: scratch, floating: [latest, current]")
	l.ship("v1.0.0", "v1.1.0")
	l.configure("[latest, current]", "[latest]")
	equal(t, "what is named", waitingOn(l.withdrawn("v1.1.0"), "withdrawn v1.1.0"), []string{imageRepo + ":current"})
	equal(t, "latest and current", []string{l.pointers()["latest"], l.pointers()["current"]}, []string{"v1.0.0", "v1.1.0"})
}

func TestPreReleaseBelowTheHighestHundredIsIndexed(t *testing.T) {
	l := newLightLab(t)
	l.rewriteFeed(func(f *feed.Feed) {
		for i := range 100 {
			v := fmt.Sprint("2.0.", i)
			f.Add("stable", feed.Release{ID: feed.ID{Tag: "v" + v, Version: version.MustParse(v)}})
		}
	})
	l.ship("v1.0.0-rc1")
	equal(t, "the index", l.indexedVersions(), []string{"1.0.0-rc1"})
	l.finished("v1.0.0-rc1")
}

// keepingVersionInIndex has a chart that keeps its version, and that no registry remembers.
func keepingVersionInIndex(t *testing.T) *lab {
	return newLightLab(t, `values: {image: '{{ image "gull" }}'}`, "version: keep, appVersion: keep", "  oci: [ghcr.io/acme/charts]\n", "")
}

func TestKeptVersionHasOneContent(t *testing.T) {
	for name, first := range map[string]func(*lab){
		"after the pages were wiped": func(l *lab) {
			l.release("v1.0.0")
			l.wipePages()
			l.origin.Git("update-ref", "-d", record.ClaimsRef) // as for a release from before there were claims
		},
		"after another tag stopped halfway": func(l *lab) { l.release("v1.0.0", untilSeal) },
	} {
		t.Run(name, func(t *testing.T) {
			l := keepingVersionInIndex(t)
			l.tag("v1.0.0", "v1.0.1")
			first(l)
			l.repo.Write(map[string]string{"chart/values.yaml": "image: other"})
			l.tag("v1.0.2")
			l.refuses("v1.0.2", fault.ExitRefused, "Raise the version")
			unchanged := l.release("v1.0.1").Record
			equal(t, "an unchanged chart", unchanged.Charts[0].Digest, l.release("v1.0.0").Record.Charts[0].Digest)
		})
	}
	t.Run("while another tag ships", func(t *testing.T) {
		l := keepingVersionInIndex(t)
		l.tag("v1.0.0")
		l.repo.Write(map[string]string{"chart/values.yaml": "image: other"})
		l.tag("v1.0.1")
		var overtaken atomic.Bool
		w, req := l.machine("v1.0.0")
		req.UntilSeal = true
		l.box.Intercept(func(r sandbox.Request) sandbox.Fault {
			if strings.HasSuffix(r.Key, "create release v1.0.1") && !overtaken.Swap(true) {
				must(release.Run(t.Context(), w, req))
			}
			return sandbox.Fault{}
		})
		_, err := l.try("v1.0.1")
		failsWith(t, err, fault.ExitRefused, "gull-0.1.0.tgz is sealed as", "slipway abandon v1.0.0")
		equal(t, "the second seal", l.origin.Git("for-each-ref", record.RefPrefix+"v1.0.1"), "")

		must(l.abandon("v1.0.0"))
		l.release("v1.0.1")
	})
}

func TestRenamedChannelIsRefused(t *testing.T) {
	l := newLightLab(t)
	l.ship("v1.0.0", "v1.1.0", "v1.2.0")
	l.tag("v1.3.0")
	l.release("v1.3.0", untilSeal)
	l.configure("name: stable", "name: ga")
	l.repo.Git("checkout", "-qb", "release/1.0", "v1.0.0")
	l.tag("v1.0.1")
	for _, tag := range []string{"v1.0.1", "v1.3.0"} {
		l.refuses(tag, fault.ExitInvalid, "now belongs to ga", "keep the name stable")
	}

	l.withdrawn("v1.2.0")
	equal(t, "the default channel", l.feed().DefaultChannel, "stable")
	equal(t, "latest", l.pointers()["latest"], "v1.1.0")
}

func TestRenamedRepository(t *testing.T) {
	l := newLightLab(t)
	l.ship("v1.0.0")
	l.tag("v1.0.1", "v1.0.2")
	sealed := l.release("v1.0.1", untilSeal).Record
	ok(t, l.box.GitHub.RenameRepo(repository, "birds/gull"))
	l.configure("github: acme/gull", "github: birds/gull")
	l.refuses("v1.0.1", fault.ExitRefused, "formerly: [acme/gull]")
	l.refuses("v1.0.2", fault.ExitInvalid, "formerly: [acme/gull]")

	l.configure("github: birds/gull", "github: birds/gull\nformerly: [acme/gull]")
	ok(t, l.box.Registry.Drop(imageRepo, sealed.Images[0].Digest)) // the rebuild needs the name that it was built with
	l.release("v1.0.1")
	l.release("v1.0.2")
	l.finished("v1.0.0")
	equal(t, "the link", l.feed().Channels["stable"].Find("v1.0.1").Notes, "https://github.com/birds/gull/releases/tag/v1.0.1")
}

func TestOneRegistryNameForTwoThingsIsRefusedByTheCheck(t *testing.T) {
	for want, replacement := range map[string]string{
		"the chart gull and the image gull": `[ghcr.io/acme/charts/gull], tag: "{{ .Version }}"`,
		"the image gull and a floating tag": `[ghcr.io/acme/gull], tag: latest`,
	} {
		t.Run(want, func(t *testing.T) {
			l := newLightLab(t, "[ghcr.io/acme/gull]", replacement)
			l.tag("v1.0.0")
			l.refuses("v1.0.0", fault.ExitInvalid, "check: ", want)
		})
	}
}

func TestFeedKeyThatChangesAfterTheSealIsRefusedFirst(t *testing.T) {
	l := newLightLab(t)
	l.ship("v1.0.0")
	l.tag("v1.0.1")
	l.release("v1.0.1", untilSeal)
	next := newKey()
	l.clients.Key = func(reference string) (crypto.Signer, error) {
		return map[string]crypto.Signer{"env://NEW": next, "env://COSIGN_PRIVATE_KEY": l.key}[reference], nil
	}
	l.configure("gate:", "feed: {keys: [env://NEW]}\ngate:")
	l.refuses("v1.0.1", fault.ExitInvalid, "the old one after it")
}

func TestPersonsChangesToTheSealedDraft(t *testing.T) {
	l := newLightLab(t)
	l.tag("v1.0.0")
	l.release("v1.0.0", untilSeal)
	draft := l.box.GitHub.Releases(repository)[0].ID
	ok(t, l.box.GitHub.PutAsset(repository, draft, "installer.exe", []byte("unsigned")))
	l.refuses("v1.0.0", fault.ExitRefused, "installer.exe is in the draft, and not in the signed record")

	ok(t, l.box.GitHub.DeleteAsset(repository, draft, "installer.exe"))
	ok(t, l.forge(l.box.Token).API.EditBody(t.Context(), repository, draft, "v1.0.0", "Better words"))
	l.release("v1.0.0")
	all := l.box.GitHub.Releases(repository)
	equal(t, "the releases", fmt.Sprint(len(all), all[0].Draft, " ", all[0].Body), "1 false Better words")
}

func TestAbandon(t *testing.T) {
	l := newLightLab(t)
	l.tag("v1.0.0", "v1.0.1", "v1.0.2")
	_, err := l.abandon("v1.0.0")
	failsWith(t, err, fault.ExitRefused, "nothing to abandon")

	l.box.Intercept(sandbox.Once("github acme/gull: publish release v1.0.0", sandbox.Fault{Kind: sandbox.Fail}))
	_, err = l.try("v1.0.0")
	failsWith(t, err, fault.ExitFailed, "publish")
	equal(t, "what is public", waitingOn(must(l.abandon("v1.0.0")).Findings, "public already"), []string{imageRepo + ":v1.0.0", chartRepo + ":1.0.0"})
	equal(t, "drafts", len(l.box.GitHub.Releases(repository)), 0)
	l.refuses("v1.0.0", fault.ExitRefused, "was abandoned")
	l.writesNothing(func() { equal(t, "a repeat changed", must(l.abandon("v1.0.0")).Changed, false) })

	l.release("v1.0.1", untilSeal)
	ok(t, l.box.GitHub.PutAsset(repository, l.box.GitHub.Releases(repository)[0].ID, "mine.txt", []byte("mine")))
	equal(t, "drafts with a person's file", len(waitingOn(must(l.abandon("v1.0.1")).Findings, "mine.txt")), len(l.box.GitHub.Releases(repository)))

	equal(t, "the previous release", l.release("v1.0.2").Record.Previous, "")
	l.writesNothing(func() {
		_, err = l.abandon("v1.0.2")
		failsWith(t, err, fault.ExitRefused, "slipway feed withdraw v1.0.2")
	})
}

func TestAbandonStopsARunThatIsPastItsCheck(t *testing.T) {
	for _, step := range []string{"restore", "promote"} {
		t.Run(step, func(t *testing.T) {
			l := newLightLab(t)
			l.tag("v1.0.0")
			l.release("v1.0.0", untilSeal)
			var abandon sync.Once
			_, err := l.try("v1.0.0", func(_ *project.Clients, req *release.Request) {
				req.Observe = func(event reconcile.Event) {
					if event.Step == step {
						abandon.Do(func() {
							must(l.abandon("v1.0.0"))
							l.box.ClearJournal()
						})
					}
				}
			})
			failsWith(t, err, fault.ExitRefused, "was abandoned")
			if writes := l.box.Writes(); len(writes) > 0 {
				t.Errorf("the run went on to write %q", writes)
			}
		})
	}
}

func TestRebuildKeepsTheChartVersionThoughTheChannelsWereReordered(t *testing.T) {
	for name, c := range map[string]struct {
		tag, version string
		earlier      bool
	}{
		"no longer first":   {tag: "v1.0.0", version: "{{ .ChartVersion }}"},
		"first now":         {tag: "edge-1.0.0", version: "{{ .ChartVersion }}"},
		"an earlier record": {tag: "v1.0.0", earlier: true},
	} {
		t.Run(name, func(t *testing.T) {
			const stable, edge = "{name: stable, tag: 'v{semver}'}", "{name: edge, tag: 'edge-{semver}'}"
			pkg := "name: core, path: chart"
			if c.version != "" {
				pkg += ", version: '" + c.version + "'"
			}
			l := newSmallLab(t, "channels: ["+stable+", "+edge+"]\ngate: {cluster: none}\ncharts: {oci: [ghcr.io/acme/charts], packages: [{"+pkg+"}]}\n")
			l.tag(c.tag)
			rec := *l.release(c.tag, untilSeal).Record
			if c.earlier {
				rec.ChartVersion = ""
				l.reseal(&rec)
			}
			l.configure(stable+", "+edge, edge+", "+stable)
			ok(t, l.box.GitHub.DeleteRelease(repository, l.box.GitHub.Releases(repository)[0].ID))
			l.release(c.tag)
			must(l.verify(c.tag))
		})
	}
}

func TestRecordWithoutSettingsShipsAndVerifies(t *testing.T) {
	l := newLightLab(t, "gate:", "feed: {rollout: 10, upgradeFrom: '>=0.9.0'}\ngate:")
	l.tag("v1.0.0")
	rec := *l.release("v1.0.0", untilSeal).Record
	rec.Settings = nil
	l.reseal(&rec)
	l.origin.Git("update-ref", "-d", record.ClaimsRef)
	l.configure("rollout: 10, upgradeFrom: '>=0.9.0'", "rollout: 50")

	l.release("v1.0.0")
	must(l.verify("v1.0.0"))
	entry := l.feed().Channels["stable"].Find("v1.0.0")
	equal(t, "the entry", fmt.Sprint(*entry.Rollout, entry.UpgradeFrom), "10>=0.9.0")
}

func TestSealedReleaseShipsThoughTheDefaultBranchHasDroppedEverything(t *testing.T) {
	l := newLightLab(t)
	l.tag("v1.0.0")
	l.release("v1.0.0", untilSeal)
	l.repo.Commit("Start over", map[string]string{config.FileName: "project: gull\ngithub: acme/gull\n"})
	l.tag()
	l.release("v1.0.0")
	equal(t, "the index and latest", append(l.indexedVersions(), l.pointers()["latest"]), []string{"1.0.0", "v1.0.0"})
	l.withdrawn("v1.0.0")
	equal(t, "the index", l.indexedVersions(), nil)
}

// noRequests fails the test at any request.
type noRequests struct{ t *testing.T }

func (n noRequests) RoundTrip(req *http.Request) (*http.Response, error) {
	n.t.Errorf("an offline run asked for %s", req.URL)
	return nil, errors.New("offline")
}

func TestOfflineDryRunWithAKeptChartThatIsHostedElsewhere(t *testing.T) {
	l := keepingVersionInIndex(t)
	archive := must(os.ReadFile(must(chartutil.Save(must(loader.Load(filepath.Join(l.repo.Dir, "chart"))), t.TempDir()))))
	l.editPages(map[string]string{"charts/index.yaml": fmt.Sprintf("apiVersion: v1\nentries:\n  gull:\n"+
		"  - {apiVersion: v2, name: gull, version: 0.1.0, digest: %x, urls: [https://old.example/gull-0.1.0.tgz]}\n", sha256.Sum256(archive))})
	l.tag("v1.0.0")
	w, req := l.machine("v1.0.0")
	w.InputWeb, w.InputRegistry = noRequests{t}, &oci.Client{Transport: noRequests{t}}
	cfg := must(config.Parse(config.FileName, must(os.ReadFile(filepath.Join(l.repo.Dir, config.FileName))), ""))
	l.box.ClearJournal()

	report, err := dryrun.Run(t.Context(), w, req, dryrun.Options{Config: cfg, Offline: true})
	ok(t, err)
	equal(t, "requests to the real services", len(l.box.Journal()), 0)
	if gaps := strings.Join(report.NotRehearsed, "\n"); !strings.Contains(gaps, "chart gull-0.1.0.tgz") {
		t.Errorf("the chart is not among what was not rehearsed:\n%s", gaps)
	}
}
