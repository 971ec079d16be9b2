// Package dryrun gives the steps of a real release
// clients whose writes all go to a sandbox on this machine, and a throw-away key.
//
// Only what a build reads (modules, base images, chart dependencies), earlier releases, generated notes and the
// starting state of the pages, the Helm index and the website come from outside.
package dryrun

import (
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/dist"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/publish/target/publisher"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

// What a dry run leaves in dist/, besides the built files and pages/.
const (
	// WebsitePatch holds what the website's pull request would change.
	WebsitePatch = "website.diff"
	// WebsiteDispatch holds the request of the repository_dispatch.
	WebsiteDispatch = "website-dispatch.json"
	// ChartKeyring holds the throw-away key that verifies the charts' provenance files.
	ChartKeyring = "pubring.gpg"
	// Announcements is a folder with email.eml, and a text file for each webhook.
	Announcements = "announce"
)

// Options says what is rehearsed.
type Options struct {
	// Config is the work tree's. It is the one that is built if the tag does not exist.
	Config *config.Config
	// Offline keeps the real pages, buckets and website from being read.
	Offline bool
}

// A Report is a release that took place in the sandbox.
type Report struct {
	*release.Result
	DryRun bool `json:"dryRun"`
	// NotRehearsed lists what a real run would meet and this one did not.
	NotRehearsed []string `json:"notRehearsed"`
	// Config is the work tree's, with the shared settings of the default branch if those counted.
	Config *config.Config `json:"-"`
}

// A dryRun is the sandbox, and the release as it is set up in there.
type dryRun struct {
	Options
	real    project.Clients
	clients project.Clients
	request release.Request

	box     *sandbox.Sandbox
	scratch *git.Scratch
	mirrors map[string]*git.Mirror // by repository
	key     crypto.Signer
	gaps    []string
}

// Run rehearses a release from the request's checkout. A tag that the checkout
// lacks is rehearsed on the work tree. Of the real clients only git remotes, buckets, generated notes, the inputs
// of the build and those that read earlier releases are used, and only to read.
func Run(ctx context.Context, real project.Clients, req release.Request, o Options) (report *Report, err error) {
	err = prepared(ctx, real, req, o, func(r *dryRun) (err error) {
		report, err = r.release(ctx)
		return err
	})
	return report, err
}

// Within sets up the sandbox as [Run] does, and calls do with the clients and the request as they are in there.
func Within(ctx context.Context, real project.Clients, req release.Request, o Options, do func(project.Clients, release.Request) error) error {
	return prepared(ctx, real, req, o, func(r *dryRun) error { return do(r.clients, r.request) })
}

func prepared(ctx context.Context, real project.Clients, req release.Request, o Options, do func(*dryRun) error) error {
	return inSandbox(ctx, real, req, o, func(ctx context.Context, step *reconcile.Step, r *dryRun) error { return r.setUp(ctx, step) }, do)
}

// inSandbox starts an empty sandbox with a throw-away key, has setUp fill it, and calls do.
func inSandbox(ctx context.Context, real project.Clients, req release.Request, o Options,
	setUp func(context.Context, *reconcile.Step, *dryRun) error, do func(*dryRun) error) error {
	dir, err := os.MkdirTemp("", "slipway-sandbox-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	r := &dryRun{Options: o, real: real, request: req, mirrors: map[string]*git.Mirror{}}
	r.request.DryRun, r.request.Offline = true, o.Offline
	if o.Offline {
		r.real.Buckets = nil
	}
	r.request.SkipPublishers = true                    // their commands would write outside the sandbox
	settings := sandbox.Settings{RequiredChecks: true} // the pull request stays open, so its patch can be read
	if r.box, err = sandbox.Start(sandbox.Options{Dir: dir, Env: real.Env, Now: real.Now, Settings: settings}); err != nil {
		return err
	}
	defer r.box.Close()
	if r.scratch, err = git.NewScratch(real.Env, nil); err != nil {
		return err
	}
	defer r.scratch.Close()

	if r.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return err
	}
	fill := func(ctx context.Context, step *reconcile.Step) error { return setUp(ctx, step, r) }
	if err := reconcile.NewRunner(req.Observe, real.Retry).Do(ctx, "sandbox", fill); err != nil {
		return err
	}
	return do(r)
}

func (r *dryRun) release(ctx context.Context) (*Report, error) {
	result, err := release.Run(ctx, r.clients, r.request)
	if err != nil {
		return nil, err
	}
	if only := r.request.Platform; only != "" {
		r.gapf("the build for platforms other than %s, so the images, charts and checksums do not have their final digests", only)
		r.reportNarrowedInstallers(result.Record)
	}
	for _, check := range result.Record.Gate.Checks {
		if check.Reason != "" {
			r.gapf("the gate did not run %s: %s", check.Name, check.Reason)
		}
	}
	if changes := result.Changes; changes != nil {
		for _, gap := range changes.NotCompared {
			r.gapf("the comparison of %s: %s", gap.Subject, gap.Reason)
		}
	}
	if r.Config.Sign.Keyless != nil {
		r.gapf("the workflow's OIDC identity, and the real Fulcio and Rekor")
	} else if r.Config.Sign.LogsKey() {
		r.gapf("the real Rekor")
	}
	if r.Config.Sign.GitHubAttestations {
		r.gapf("whether GitHub accepts the attestation of the real workflow")
	}
	if r.Config.Charts.Provenance != nil {
		r.gapf("the charts' real OpenPGP key, and so the final digests of their OCI manifests")
	}
	if len(r.Config.Website.LiveOn(result.Record.Channel)) > 0 {
		r.gapf("the website's live pages")
	}
	r.reportBuckets()
	for _, finding := range result.Findings {
		if finding.Surface == publisher.Surface {
			r.gapf("the publisher %s, which a real run would start", finding.Subject)
		}
	}
	r.gapf("credentials, the real signing key, and what GitHub and the registries already hold")
	return &Report{Result: result, DryRun: true, NotRehearsed: r.gaps, Config: r.Config}, r.leaveResults(ctx, result.Record)
}

func (r *dryRun) gapf(format string, args ...any) {
	r.gaps = append(r.gaps, fmt.Sprintf(format, args...))
}

func (r *dryRun) setUp(ctx context.Context, step *reconcile.Step) (err error) {
	if err := r.seedProject(ctx); err != nil {
		return err
	}
	if err := r.followDefaultBranch(ctx); err != nil {
		return err
	}
	if r.clients, err = Clients(r.box, r.real, r.Config, r.key); err != nil {
		return err
	}
	r.clients.InputNotes = r.generateNotes
	r.clients.InputGitHub = project.Forge{API: r.real.GitHub.API, Remote: func(repository string) git.Remote {
		remote := r.real.GitHub.Remote(repository)
		remote.Stall = patience
		return remote
	}}
	for _, seed := range []func(context.Context) error{r.seedPages, r.seedFeed, r.seedWebsite, r.seedPackages} {
		if err := seed(ctx); err != nil {
			return err
		}
	}
	step.Did("rehearsing %s; every write stays on this machine", r.request.Tag)
	return nil
}

// leaveResults puts what is not a built file into dist/: the pages, what the website and the audiences would get, and what verifies the signatures.
func (r *dryRun) leaveResults(ctx context.Context, rec *record.Record) error {
	public, err := envelope.MarshalKey(r.key.Public())
	if err != nil {
		return err
	}
	files := map[string][]byte{}
	if r.Config.UsesKey() {
		files["cosign.pub"] = public
	}
	if err := r.readPages(ctx, files, r.pagesLocation(), pages.FeedFile, pages.VersionFile, rec.Channel+".txt"); err != nil {
		return err
	}
	for _, script := range r.Config.InstallScript {
		if err := r.readPages(ctx, files, r.pagesLocation(), script.Path); err != nil {
			return err
		}
	}
	if err := r.readPackages(ctx, files, rec); err != nil {
		return err
	}
	if index := r.Config.Charts.Index; index != nil {
		folder, err := pages.IndexFolder(r.Config, rec.Channel)
		names := []string{path.Join(folder, "index.yaml")}
		for _, c := range rec.Charts {
			names = append(names, path.Join(folder, c.Asset), path.Join(folder, c.Asset+chart.ProvenanceSuffix))
		}
		if err := errors.Join(err, r.readPages(ctx, files, location{index.Bucket, index.URL, index.GitHub, index.Branch}, names...)); err != nil {
			return err
		}
	}
	if settings := r.Config.Charts.Provenance; settings != nil {
		key, err := r.clients.ChartKey(*settings)
		if err != nil {
			return err
		}
		if files[ChartKeyring], err = key.PublicKeyring(); err != nil {
			return err
		}
	}
	if r.Config.Sign.Logs() || r.Config.Sign.GitHubAttestations {
		files["trusted_root.json"] = r.box.Sigstore.TrustedRoot()
	}
	for _, mail := range r.box.Inbox.Mails() {
		files[Announcements+"/email.eml"] = mail.Data
	}
	for _, post := range r.box.Inbox.Posts() {
		files[Announcements+"/webhook-"+post.Hook+".txt"] = []byte(post.Text + "\n")
	}
	if err := r.readWebsite(ctx, files); err != nil {
		return err
	}
	return dist.Add(r.request.Dist, files)
}

func (r *dryRun) readWebsite(ctx context.Context, into map[string][]byte) (err error) {
	site := r.Config.Website
	if site == nil {
		return nil
	}
	for _, event := range r.box.GitHub.Dispatches(site.GitHub) {
		if into[WebsiteDispatch], err = json.MarshalIndent(event, "", "  "); err != nil {
			return err
		}
	}
	for _, pull := range r.box.GitHub.PullRequests(site.GitHub) {
		if !strings.HasPrefix(pull.Head, "slipway/"+r.Config.Project+"-") { // a formula's, in the same repository
			continue
		}
		patch, err := r.mirrors[cmp.Or(site.Fork, site.GitHub)].Diff(ctx, pull.Base, pull.Head)
		if err != nil {
			return err
		}
		into[WebsitePatch] = []byte(patch)
	}
	return nil
}

func (r *dryRun) readPages(ctx context.Context, into map[string][]byte, at location, names ...string) error {
	if r.Config.Pages.None && at.bucket == "" {
		return nil
	}
	snapshot, err := r.tree(ctx, at)
	if err != nil {
		return err
	}
	for _, name := range names {
		switch data, err := snapshot.ReadFile(ctx, name, max(chart.MaxIndexSize, chart.MaxChartSize)); {
		case err == nil:
			into[path.Join("pages", name)] = data
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
	}
	return nil
}
