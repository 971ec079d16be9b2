package release_test

import (
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/dryrun"
	"github.com/slipway/slipway/releaser/internal/publish/feedadmin"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

const indexWithNoPages = indexInGCS + "pages: none\n"

func TestWithdrawalThatCannotReachTheIndexFailsLast(t *testing.T) {
	t.Parallel()
	deny := func(verb string) func(*lab) {
		return func(l *lab) { l.buckets.SetPolicy(siteBucket, sandbox.BucketPolicy{Deny: []string{verb}}) }
	}
	for name, c := range map[string]struct {
		spoil  func(*lab)
		status int
	}{
		"read-only": {deny("put"), fault.ExitInvalid},
		"down": {func(l *lab) {
			l.box.Intercept(func(r sandbox.Request) (f sandbox.Fault) {
				if r.Service == sandbox.ServiceBucket {
					f = sandbox.Fault{Kind: sandbox.Fail, Status: http.StatusServiceUnavailable}
				}
				return f
			})
		}, fault.ExitFailed},
		"unreadable, and not served at its url": {func(l *lab) {
			deny("get")(l)
			l.configure(bucketSite+"/charts", bucketSite+"/elsewhere")
		}, fault.ExitInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			l := newSmallLab(t, indexInGCS).withBuckets()
			l.ship("v1.0.0")
			c.spoil(l)
			_, err := l.withdraw(t.Context(), "v1.0.0", feed.Withdrawal{Reason: "loses data"})
			failsWith(t, err, c.status, "v1.0.0 is withdrawn from the feed, but the Helm index may still offer it", "gs://acme-site")
			published, _ := l.box.GitHub.Release(repository, "v1.0.0")
			equal(t, "the head, and whether the release says why", []any{l.feed().Channels["stable"].Head, strings.Contains(published.Body, "loses data")}, []any{"", true})

			l.buckets.SetPolicy(siteBucket, sandbox.BucketPolicy{})
			l.box.Intercept(func(sandbox.Request) sandbox.Fault { return sandbox.Fault{} })
			l.withdrawn("v1.0.0")
			equal(t, "the index", l.indexedVersions(), nil)
		})
	}
}

func TestRenewalThatTheIndexRefusesFails(t *testing.T) {
	l := newSmallLab(t, gullChart+"  index: {bucket: 'gs://acme-site/gull/charts'}\n").withBuckets()
	l.ship("v1.0.0")
	w, req := l.machine("")
	w.Buckets = l.drivers("")
	_, err := feedadmin.Renew(t.Context(), w, feedRequest(req), false)
	failsWith(t, err, fault.ExitInvalid, "the feed is renewed, but the Helm index is not checked", "no credentials were found")
}

func TestFaultMatrixOfAnIndexWithNoPages(t *testing.T) {
	t.Parallel()
	p := newSmallProject(t, indexWithNoPages)
	p.commitAndTag("v1.0.0")
	scenario{
		before: func(l *lab) { l.withBuckets() },
		do:     releasing("v1.0.0"),
		sound: func(l *lab) {
			if len(l.indexedVersions()) > 0 && l.pages()["charts/gull-1.0.0.tgz"] == "" {
				l.t.Fatal("the index names an archive that is not there")
			}
		},
		covers: func(write string) bool { return strings.HasSuffix(write, "index.yaml") },
		after: func(l *lab, _ string, _ sandbox.FaultKind) {
			equal(l.t, "the index", l.indexedVersions(), []string{"1.0.0"})
		},
	}.matrix(t, p)
}

func TestLifeOfAnIndexWithNoPages(t *testing.T) {
	l := newSmallLab(t, indexWithNoPages).withBuckets()
	l.buckets.Put(siteBucket, "gull/charts/index.yaml", sandbox.Object{Data: earlierIndex})
	l.tag("v0.9.0", "v1.0.0")
	w, req := l.machine("v1.0.0")
	cfg := must(config.Parse(config.FileName, must(os.ReadFile(filepath.Join(l.repo.Dir, config.FileName))), ""))
	l.writesNothing(func() { must(dryrun.Run(t.Context(), w, req, dryrun.Options{Config: cfg})) })
	equal(t, "the rehearsed entries", len(parseIndex(string(must(os.ReadFile(filepath.Join(req.Dist, "pages", "index.yaml"))))).Entries["gull"]), 2)

	l.release("v1.0.0")
	l.finished("v1.0.0")
	equal(t, "the branches", l.origin.Git("for-each-ref", "--format=%(refname)", "refs/heads"), "refs/heads/main")
	equal(t, "the bucket", slices.Sorted(maps.Keys(l.pages())), []string{"charts/gull-1.0.0.tgz", "charts/index.yaml"})
	listed := files(l.origin.Dir, pages.FeedRef)[pages.UnservedFile]
	equal(t, "whether the release before is known", must(pages.ParseUnserved([]byte(listed))).Channels["stable"].Has("v0.9.0"), true)

	// The next release restores what is lost.
	l.buckets.Put(siteBucket, "gull/charts/index.yaml", sandbox.Object{Data: earlierIndex})
	_, err := l.verify("v1.0.0")
	failsWith(t, err, fault.ExitFailed, "index.yaml is missing")
	second := l.ship("v1.1.0")
	equal(t, "the index", l.indexedVersions(), []string{"0.9.0", "1.0.0", "1.1.0"})
	l.withdrawn("v1.1.0")
	equal(t, "the index after a withdrawal", l.indexedVersions(), []string{"0.9.0", "1.0.0"})

	// Somebody who may push, and has no right to the bucket, passes other bytes off as the chart of v1.0.0.
	genuine, other := l.pages()["charts/gull-1.0.0.tgz"], l.pages()["charts/gull-1.1.0.tgz"]
	published, _ := l.box.GitHub.Release(repository, "v1.0.0")
	ok(t, l.box.GitHub.DeleteAsset(repository, published.ID, "gull-1.0.0.tgz"))
	ok(t, l.box.GitHub.PutAsset(repository, published.ID, "gull-1.0.0.tgz", []byte(other)))
	forged := strings.ReplaceAll(files(l.origin.Dir, pages.FeedRef)[pages.UnservedFile], record.Digest([]byte(genuine)), second.Charts[0].Digest)
	l.edit(pages.FeedRef, func(clone *gittest.Repo) { clone.Write(map[string]string{pages.UnservedFile: forged}) })
	l.tag("v1.2.0")
	equal(t, "what the repair leaves", waitingOn(l.release("v1.2.0").Findings, "no verified record"), []string{"gull 1.0.0 in index.yaml"})
	equal(t, "whether the archive is unchanged", l.pages()["charts/gull-1.0.0.tgz"] == genuine, true)
}
