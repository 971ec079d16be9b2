package release_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/oauth2"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/bucket"
	"github.com/slipway/slipway/releaser/internal/publish/bucket/cloud"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/dryrun"
	"github.com/slipway/slipway/releaser/internal/publish/feedadmin"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

const (
	siteBucket = "acme-site"
	bucketSite = sandbox.BucketCDN + "/" + siteBucket + "/gull"
	gullChart  = "gate: {cluster: none}\ncharts:\n  packages: [{name: core, path: chart}]\n"
	// pagesInS3 has the feed and the index in a bucket, and indexInGCS the index alone.
	pagesInS3  = gullChart + "pages: {bucket: 's3://acme-site/gull?region=eu-west-1', url: '" + bucketSite + "'}\n"
	indexInGCS = gullChart + "  index: {bucket: 'gs://acme-site/gull/charts', url: '" + bucketSite + "/charts'}\n"
)

// A cloudLogin is the credentials of both clouds. An empty one is a machine that has none.
type cloudLogin string

func (c cloudLogin) Token() (*oauth2.Token, error) {
	if c == "" {
		return nil, errors.New("nobody is logged in")
	}
	return &oauth2.Token{AccessToken: string(c)}, nil
}

func (c cloudLogin) Retrieve(context.Context) (aws.Credentials, error) {
	_, err := c.Token()
	return aws.Credentials{AccessKeyID: string(c), SecretAccessKey: "secret"}, err
}

func (l *lab) drivers(login cloudLogin) bucket.Opener {
	return (&cloud.Drivers{HTTP: httpx.Options{Base: l.buckets.Transport()}, AWS: login, Google: login}).Open
}

// withBuckets gives every run the production drivers, on the sandbox's buckets.
func (l *lab) withBuckets() *lab {
	l.buckets = must(l.box.StartBuckets(siteBucket))
	l.adjust = func(w *project.Clients) {
		w.Buckets, w.Served = l.drivers(cloudLogin(l.box.Token)), l.buckets.Transport()
	}
	return l
}

func (l *lab) bucketWrites() (keys []string) {
	for _, r := range l.box.Journal() {
		if r.Write && r.Service == sandbox.ServiceBucket {
			keys = append(keys, strings.TrimPrefix(r.Key, "bucket acme-site: "))
		}
	}
	return keys
}

// soundBucket wants each served file to name only what is there, and nothing that the true feed lacks.
func (l *lab) soundBucket(tag string) {
	l.t.Helper()
	served, v := l.pages(), strings.TrimPrefix(tag, "v")
	stored, err := feed.ParseUnverified([]byte(files(l.origin.Dir, pages.FeedRef)[pages.FeedFile]))
	chain := []bool{served["charts/gull-"+v+".tgz"] != "", err == nil && stored.Channels["stable"].Has(tag), slices.Contains(l.indexedVersions(), v),
		served[pages.FeedFile] != "" && l.feed().Channels["stable"].Has(tag), served["stable.txt"] == tag}
	if missing := slices.Index(chain, false); missing >= 0 && slices.Contains(chain[missing:], true) {
		l.t.Fatalf("archive, true feed, index, served feed and pointer file are %v", chain)
	}
}

func TestFaultMatrixOfBuckets(t *testing.T) {
	t.Parallel()
	p := newSmallProject(t, pagesInS3)
	p.commitAndTag("v1.0.0")
	scenario{
		before: func(l *lab) { l.withBuckets() },
		do:     releasing("v1.0.0"),
		sound:  func(l *lab) { l.soundBucket("v1.0.0") },
		covers: func(write string) bool { // stable.txt stands for version.json
			return strings.HasPrefix(write, "bucket") && !strings.HasSuffix(write, pages.VersionFile) || strings.Contains(write, pages.FeedRef)
		},
	}.matrix(t, p)
}

func TestFaultMatrixOfWithdrawingFromABucket(t *testing.T) {
	t.Parallel()
	p := newSmallProject(t, indexInGCS)
	p.commitAndTag("v1.0.0")
	scenario{
		before: func(l *lab) { l.withBuckets().release("v1.0.0") },
		do: func(ctx context.Context, l *lab) error {
			_, err := l.withdraw(ctx, "v1.0.0", feed.Withdrawal{Reason: "bad"})
			return err
		},
		sound: func(l *lab) {
			equal(l.t, "whether clusters know", l.feed().Channels["stable"].Find("v1.0.0").Withdrawn != nil, true)
		},
		covers: func(write string) bool { return strings.HasPrefix(write, "bucket") },
		after:  func(l *lab, _ string, _ sandbox.FaultKind) { equal(l.t, "the index", l.indexedVersions(), nil) },
	}.matrix(t, p)
}

func TestLifeOfPagesInABucket(t *testing.T) {
	l := newSmallLab(t, pagesInS3).withBuckets()
	l.ship("v1.0.0")
	equal(t, "the writes", l.bucketWrites(),
		[]string{"put gull/charts/gull-1.0.0.tgz", "put gull/charts/index.yaml", "put gull/feed.json", "put gull/stable.txt", "put gull/version.json"})
	equal(t, "the branches", l.origin.Git("for-each-ref", "--format=%(refname)", "refs/heads"), "refs/heads/main")
	headers := map[string]string{}
	for key, object := range l.buckets.Objects(siteBucket) {
		headers[key] = object.ContentType + " | " + object.CacheControl
	}
	equal(t, "the headers", headers, map[string]string{
		"gull/charts/gull-1.0.0.tgz": "application/gzip | max-age=31536000, immutable",
		"gull/charts/index.yaml":     "text/yaml; charset=utf-8 | max-age=60, must-revalidate",
		"gull/feed.json":             "application/json | max-age=60, must-revalidate",
		"gull/stable.txt":            "text/plain; charset=utf-8 | max-age=60, must-revalidate",
		"gull/version.json":          "application/json | max-age=60, must-revalidate",
	})
	first := l.buckets.Objects(siteBucket)["gull/feed.json"]
	l.ship("v1.1.0")
	l.finished("v1.1.0")

	w, req := l.machine("v1.1.0")
	must(feedadmin.Rollout(t.Context(), w, feedRequest(req), 20))
	must(feedadmin.Require(t.Context(), w, feedRequest(req), true))
	entry := l.feed().Channels["stable"].Find("v1.1.0")
	equal(t, "the served entry", []any{*entry.Rollout, entry.Required}, []any{20, true})
	w.Buckets = l.drivers("")
	must(release.Verify(t.Context(), w, req))

	// Somebody puts back an old copy of the bucket, and loses the charts.
	whole := l.pages()
	l.buckets.Put(siteBucket, "gull/feed.json", first)
	l.buckets.Delete(siteBucket, "gull/charts/index.yaml")
	l.buckets.Delete(siteBucket, "gull/charts/gull-1.0.0.tgz")
	_, err := l.verify("v1.0.0")
	failsWith(t, err, fault.ExitFailed, "gull-1.0.0.tgz is missing", "feed.json is stale")
	equal(t, "what the renewal left", len(must(l.renew(false)).Findings), 0)
	equal(t, "the bucket", l.pages(), whole)

	l.withdrawn("v1.1.0")
	equal(t, "the index and the pointer", append(l.indexedVersions(), l.pages()["stable.txt"]), []string{"1.0.0", "v1.0.0"})
	l.withdrawn("v1.0.0")
	equal(t, "what is left", slices.Sorted(maps.Keys(l.pages())),
		[]string{"charts/gull-1.0.0.tgz", "charts/gull-1.1.0.tgz", "charts/index.yaml", "feed.json", "version.json"})
}

const earlierIndex = `apiVersion: v1
entries:
  gull:
  - {name: gull, version: 0.9.0, appVersion: v0.9.0, digest: abc, urls: [gull-0.9.0.tgz], x-own: kept}
  other:
  - {name: other, version: 3.0.0, digest: def, urls: ["https://elsewhere.example/other-3.0.0.tgz"]}
`

func TestIndexThatABucketHasAlready(t *testing.T) {
	l := newSmallLab(t, indexInGCS).withBuckets()
	for name, data := range map[string]string{"index.yaml": earlierIndex, "gull-0.9.0.tgz": "earlier", "gull-1.1.0.tgz": "another tool's"} {
		l.buckets.Put(siteBucket, "gull/charts/"+name, sandbox.Object{Data: data, Public: true})
	}
	l.tag("v0.9.0", "v1.0.0")

	// A dry run with no credentials builds on the real index, and leaves it alone.
	w, req := l.machine("v1.0.0")
	w.Buckets = l.drivers("")
	cfg := must(config.Parse(config.FileName, must(os.ReadFile(filepath.Join(l.repo.Dir, config.FileName))), ""))
	l.writesNothing(func() {
		report := must(dryrun.Run(t.Context(), w, req, dryrun.Options{Config: cfg}))
		equal(t, "whether it missed the bucket", strings.Contains(strings.Join(report.NotRehearsed, ""), "what gs://"), false)
	})
	rehearsed := parseIndex(string(must(os.ReadFile(filepath.Join(req.Dist, "pages", "index.yaml")))))
	equal(t, "the rehearsed entries", len(rehearsed.Entries["gull"]), 2)

	rec := l.release("v1.0.0").Record
	served := l.pages()
	equal(t, "the index", l.indexedVersions(), []string{"0.9.0", "1.0.0"})
	equal(t, "the archive", record.Digest([]byte(served["charts/gull-1.0.0.tgz"])), rec.Charts[0].Digest)
	equal(t, "its link", parseIndex(served["charts/index.yaml"]).Entries["gull"][0].URLs, []string{bucketSite + "/charts/gull-1.0.0.tgz"})
	for _, kept := range []string{"x-own: kept", "elsewhere.example/other-3.0.0.tgz"} {
		equal(t, kept, strings.Contains(served["charts/index.yaml"], kept), true)
	}
	for key, object := range l.buckets.Objects(siteBucket) {
		equal(t, "whether all may read "+key, object.Public, true)
	}
	equal(t, "whether the feed knows the release before", l.feed().Channels["stable"].Has("v0.9.0"), true)
	equal(t, "the branch", slices.Sorted(maps.Keys(files(l.origin.Dir, "refs/heads/gh-pages"))), []string{"feed.json", "stable.txt", "version.json"})

	l.tag("v1.1.0")
	l.refuses("v1.1.0", fault.ExitRefused, "gull-1.1.0.tgz", "is published already")
}

func TestCheckFindsWhatABucketLacks(t *testing.T) {
	t.Parallel()
	for name, sections := range map[string]string{"s3": pagesInS3, "gs": indexInGCS} {
		t.Run(name, func(t *testing.T) {
			l := newSmallLab(t, sections).withBuckets()
			l.tag("v1.0.0")
			for _, verb := range []string{"list", "get", "put", "delete"} {
				l.buckets.SetPolicy(siteBucket, sandbox.BucketPolicy{Deny: []string{verb}})
				l.refuses("v1.0.0", fault.ExitInvalid, name+"://acme-site/gull", "access is denied", "Use credentials that have")
			}
			l.buckets.SetPolicy(siteBucket, sandbox.BucketPolicy{IgnoreConditions: true})
			_, err := l.try("v1.0.0")
			failsWith(t, err, fault.ExitInvalid, "check: ", "ignores conditional writes")
			equal(t, "what the check left", len(l.buckets.Objects(siteBucket)), 0)

			_, err = l.try("v1.0.0", func(w *project.Clients, _ *release.Request) { w.Buckets = l.drivers("") })
			failsWith(t, err, fault.ExitInvalid, "no credentials were found: nobody is logged in")
			l.configure("://acme-site/", "://acme-typo/")
			l.refuses("v1.0.0", fault.ExitInvalid, "acme-typo/gull", "does not exist")
		})
	}
}

func TestConcurrentRunsLoseNoEntryInABucket(t *testing.T) {
	l := newSmallLab(t, indexInGCS).withBuckets()
	l.tag("v1.0.0", "v1.1.0")
	l.race(pages.FeedRef, "v1.0.0", "v1.1.0")
	equal(t, "the index", l.indexedVersions(), []string{"1.0.0", "1.1.0"})
}

// While one write of a run is on its way, something else happens from start to end.
func TestLateWriteTakesNoBucketBack(t *testing.T) {
	t.Parallel()
	overtake := func(l *lab) { l.release("v1.2.0") }
	withdraw := func(l *lab) { must(l.withdraw(l.t.Context(), "v1.1.0", feed.Withdrawal{Reason: "bad"})) }
	otherTool := func(l *lab) {
		index := l.pages()["charts/index.yaml"]
		l.buckets.Put(siteBucket, "gull/charts/index.yaml", sandbox.Object{Data: strings.Replace(index, "  gull:\n", "  gull:\n  - {name: gull, version: 0.5.0}\n", 1)})
	}
	for name, c := range map[string]struct {
		late      string
		meanwhile func(*lab)
		want      string
	}{
		"a later release": {"feed.json", overtake, "1.0.0 1.1.0 1.2.0, v1.2.0 v1.2.0"},
		"its withdrawal":  {"charts/index.yaml", withdraw, "1.0.0, v1.0.0 v1.0.0"},
		"another tool":    {"charts/index.yaml", otherTool, "0.5.0 1.0.0 1.1.0, v1.1.0 v1.1.0"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newSmallLab(t, pagesInS3).withBuckets()
			l.patient(8)
			l.ship("v1.0.0")
			l.tag("v1.1.0", "v1.2.0")
			var met atomic.Bool
			l.box.Intercept(func(r sandbox.Request) sandbox.Fault {
				if strings.Contains(r.Key, "put gull/"+c.late) && !met.Swap(true) {
					c.meanwhile(l)
				}
				return sandbox.Fault{}
			})
			l.release("v1.1.0")
			got := strings.Join(l.indexedVersions(), " ") + ", " + l.feed().Channels["stable"].Head + " " + l.pages()["stable.txt"]
			equal(t, "the index, the head and the pointer", got, c.want)
		})
	}
}

func TestMovingFromABranchToABucket(t *testing.T) {
	l := newSmallLab(t, gullChart).withBuckets()
	l.ship("v1.0.0")
	l.buckets.Put(siteBucket, "gull/charts/index.yaml", sandbox.Object{Data: earlierIndex, Public: true})
	l.configure(gullChart, pagesInS3)
	must(l.renew(false))
	public := map[string]bool{}
	for key, object := range l.buckets.Objects(siteBucket) {
		public[key] = object.Public
	}
	equal(t, "the objects, and whether their ACLs are public", public, map[string]bool{"gull/charts/gull-1.0.0.tgz": true, "gull/charts/index.yaml": true,
		"gull/feed.json": false, "gull/stable.txt": false, "gull/version.json": false})
	equal(t, "the index", l.indexedVersions(), []string{"0.9.0", "1.0.0"})
	must(l.verify("v1.0.0"))
}

func TestRoleThatCannotSeeACLsLocksNobodyOut(t *testing.T) {
	const index = "gull/charts/index.yaml"
	l := newSmallLab(t, pagesInS3).withBuckets()
	l.buckets.Put(siteBucket, index, sandbox.Object{Data: earlierIndex, Public: true})
	l.tag("v1.0.0")
	l.buckets.SetPolicy(siteBucket, sandbox.BucketPolicy{Deny: []string{"acl", "set acl"}})
	w, req := l.machine("v1.0.0")
	if _, err := release.Run(t.Context(), w, req); err == nil || !strings.Contains(err.Error(), "allowed to set ACLs") {
		t.Fatalf("got %v, want a refusal that names the right", err)
	}
	kept := l.buckets.Objects(siteBucket)[index]
	equal(t, "the index, and whether it is public", []any{kept.Data, kept.Public}, []any{earlierIndex, true})

	l.buckets.SetPolicy(siteBucket, sandbox.BucketPolicy{Deny: []string{"acl"}})
	l.release("v1.0.0")
	objects := l.buckets.Objects(siteBucket)
	equal(t, "whether the index and the chart are public", objects[index].Public && objects["gull/charts/gull-1.0.0.tgz"].Public, true)

	// A bucket that is public by its policy needs no right to ACLs.
	l.buckets.SetPolicy(siteBucket, sandbox.BucketPolicy{Deny: []string{"acl", "set acl"}, Public: true})
	l.ship("v1.1.0")
	equal(t, "the index", l.indexedVersions(), []string{"0.9.0", "1.0.0", "1.1.0"})
}

// The gate and the build run in jobs that hold no secret.
func TestJobWithNoCredentialsReadsABucket(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ sections, archive, warning string }{
		"at its url":    {pagesInS3, "earlier", ""},
		"or else warns": {gullChart + "  index: {bucket: 'gs://acme-site/gull/charts'}\n", "", "going on without what a bucket may hold"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newSmallLab(t, c.sections).withBuckets()
			l.buckets.Put(siteBucket, "gull/charts/index.yaml", sandbox.Object{Data: earlierIndex})
			l.buckets.Put(siteBucket, "gull/charts/gull-0.9.0.tgz", sandbox.Object{Data: "earlier"})
			w, req := l.machine("")
			w.Buckets = l.drivers("")
			var warning string
			observe := func(e reconcile.Event) {
				if e.Kind == reconcile.Warning {
					warning, _, _ = strings.Cut(e.Text, ":")
				}
			}
			ok(t, reconcile.NewRunner(observe, w.Retry).Do(t.Context(), "gate", func(ctx context.Context, step *reconcile.Step) error {
				p := must(project.Open(ctx, step, w, req.Source, ""))
				defer p.Close()
				archive, _, err := p.ReaderSite().Listed(ctx, "stable", feed.Package{Chart: "gull", Version: "0.9.0"})
				equal(t, "the archive and the warning", []string{string(archive), warning}, []string{c.archive, c.warning})
				return err
			}))
		})
	}
}

func TestInstallScriptReachesTheBucket(t *testing.T) {
	l := newSmallLab(t, oneDownload+"installScript: {}\npages: {bucket: 'gs://acme-site/gull'}\n").withBuckets()
	l.ship("v1.0.0")
	script := l.buckets.Objects(siteBucket)["gull/install.sh"]
	equal(t, "its headers", script.ContentType+" | "+script.CacheControl, "text/plain; charset=utf-8 | max-age=60, must-revalidate")
	equal(t, "whether it names the release", strings.Contains(script.Data, "v1.0.0"), true)

	l.tag("v1.1.0")
	l.buckets.SetPolicy(siteBucket, sandbox.BucketPolicy{Deny: []string{"get"}})
	_, err := l.try("v1.1.0")
	failsWith(t, err, fault.ExitInvalid, "access is denied")
	equal(t, "whether the refusal is taken for somebody's file", strings.Contains(err.Error(), "not written by Slipway"), false)
}
