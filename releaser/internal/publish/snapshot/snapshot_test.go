package snapshot_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/dryrun"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/prepare"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/publish/snapshot"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

const (
	imageRepo = "ghcr.io/acme/gull"
	settings  = `project: gull
github: acme/gull
images: [{name: gull, base: scratch, platforms: [linux/amd64], files: [{src: data}], repositories: [ghcr.io/acme/gull]}]
snapshot: {branches: [main, "release/*", "sha-*"]}
`
	workflows = "https://github.com/acme/gull/.github/workflows/"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() crypto.Signer { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// A lab is a project on a sandbox of its own.
type lab struct {
	t       *testing.T
	box     *sandbox.Sandbox
	repo    *gittest.Repo
	origin  string
	key     crypto.Signer
	clients project.Clients
	// observe, if set, hears of each run's steps.
	observe func(reconcile.Event)
}

func newLab(t *testing.T, more string) *lab {
	t.Parallel()
	now := func() time.Time { return gittest.Time().Add(time.Hour) }
	l := &lab{t: t, repo: gittest.New(t), key: newKey(), observe: func(reconcile.Event) {}}
	l.box = must(sandbox.Start(sandbox.Options{Dir: t.TempDir(), Env: gittest.Env(t), Now: now}))
	t.Cleanup(func() { _ = l.box.Close() })
	l.origin = must(l.box.GitHub.CreateRepo("acme/gull"))
	l.repo.Write(map[string]string{config.FileName: settings + more})
	base := project.Clients{ServerURL: "https://github.com", Env: gittest.Env(t), Now: now, Version: "test"}
	cfg := must(config.Parse(config.FileName, []byte(settings+more), ""))
	l.clients = must(dryrun.Clients(l.box, base, cfg.ForSnapshots(base.ServerURL), l.key))
	return l
}

// commit makes HEAD a new commit, and the tip of a branch.
func (l *lab) commit(branch, data string) git.ID {
	id := l.repo.Commit(data, map[string]string{"data": data})
	l.repo.Git("push", "--quiet", "--force", l.origin, "HEAD:refs/heads/"+branch)
	return id
}

func (l *lab) try(branch string, commit git.ID, takeOver bool) (*snapshot.Result, error) {
	source := project.Source{Repository: "acme/gull", ConfigFile: config.FileName}
	req := prepare.Request{Source: source, Dist: filepath.Join(l.t.TempDir(), "dist"), Observe: l.observe}
	l.box.ClearJournal()
	return snapshot.Run(l.t.Context(), l.clients, snapshot.Request{Request: req, Branch: branch, Commit: commit, TakeOver: takeOver})
}

func (l *lab) push(branch string, commit git.ID) snapshot.Image {
	l.t.Helper()
	result, err := l.try(branch, commit, false)
	if err != nil {
		l.t.Fatal(err)
	}
	l.wantTag("sha-"+string(commit[:7]), result.Images[0].Digest)
	return result.Images[0]
}

func (l *lab) refuses(branch string, commit git.ID, text string) {
	l.t.Helper()
	if _, err := l.try(branch, commit, false); err == nil || !strings.Contains(err.Error(), text) {
		l.t.Errorf("got %v, want %q", err, text)
	}
	if writes := l.box.Writes(); len(writes) > 0 {
		l.t.Errorf("it wrote %q", writes)
	}
}

func (l *lab) wantTag(tag, want string) {
	l.t.Helper()
	if got, _, err := l.clients.Registry.Digest(l.t.Context(), imageRepo+":"+tag); err != nil || got != want {
		l.t.Errorf("%s is %q, %v; want %q", tag, got, err, want)
	}
}

func (l *lab) signedBy(trust sign.Trust, digest string) bool {
	want := sign.Want{Bundles: true, Attestations: []string{sign.PredicateSBOM, sign.PredicateProvenance}}
	return must(sign.Inspect(l.t.Context(), l.clients.Registry, imageRepo, digest, trust, want)).Whole()
}

func TestTheBranchTagFollowsTheBranch(t *testing.T) {
	l := newLab(t, "")
	first := l.commit("main", "1")
	second := l.commit("main", "2")
	refs := gittest.At(t, l.origin).Git("for-each-ref")
	newer := l.push("main", second)
	l.wantTag("main", newer.Digest)
	if !l.signedBy(sign.Trust{Keys: []crypto.PublicKey{l.key.Public()}}, newer.Digest) {
		t.Error("the image is not signed and attested")
	}

	if late := l.push("main", first); !slices.Equal(late.Ahead, []string{imageRepo + ":main"}) {
		t.Errorf("a late run gives %+v", late)
	}
	l.wantTag("main", newer.Digest)
	if now := gittest.At(t, l.origin).Git("for-each-ref"); now != refs {
		t.Errorf("the refs have become\n%s", now)
	}

	// Neither a rerun nor a new branch at that commit builds.
	l.observe = func(e reconcile.Event) {
		if e.Step == "build" {
			t.Error("it builds")
		}
	}
	if again := must(l.try("main", second, false)); again.Changed || len(l.box.Writes()) > 0 {
		t.Errorf("a rerun gives %+v, and writes %q", again, l.box.Writes())
	}
	l.repo.Git("push", "--quiet", l.origin, "HEAD:refs/heads/release/1.2")
	l.push("release/1.2", second)
	l.wantTag("release-1.2", newer.Digest)
	l.observe = func(reconcile.Event) {}

	// A forced push drops the commit that the tag is on.
	l.repo.Git("push", "--quiet", "--force", l.origin, string(first)+":refs/heads/main")
	l.wantTag("main", l.push("main", first).Digest)
	l.refuses("main", second, "is not on the branch main")

	named := "sha-" + string(first[:7])
	l.refuses(named, l.commit(named, "3"), "never moves")
}

func TestANewerCommitIsPushedDuringTheBuild(t *testing.T) {
	l := newLab(t, "")
	first := l.commit("main", "1")
	var newer snapshot.Image
	l.observe = func(e reconcile.Event) {
		if e.Step == "build" && e.Kind == reconcile.Done {
			l.observe = func(reconcile.Event) {}
			newer = l.push("main", l.commit("main", "2"))
		}
	}
	l.push("main", first)
	l.wantTag("main", newer.Digest)
}

func TestAnInterruptedPushIsFinished(t *testing.T) {
	l := newLab(t, "")
	commit := l.commit("main", "1")
	l.box.Intercept(func(r sandbox.Request) (f sandbox.Fault) {
		if r.Write && strings.Contains(r.Key, ".sig") {
			f = sandbox.Fault{Kind: sandbox.Fail, Status: http.StatusBadRequest}
		}
		return f
	})
	if _, err := l.try("main", commit, false); err == nil {
		t.Fatalf("no write failed among %q", l.box.Writes())
	}
	l.wantTag("sha-"+string(commit[:7]), "")
	l.wantTag("main", "")
	l.box.Intercept(func(sandbox.Request) sandbox.Fault { return sandbox.Fault{} })
	l.wantTag("main", l.push("main", commit).Digest)
}

func TestOtherImagesAreNotReplaced(t *testing.T) {
	l := newLab(t, "")
	earlier := l.push("main", l.commit("main", "1"))
	index := must(must(l.clients.Registry.Get(t.Context(), imageRepo+"@"+earlier.Digest)).ImageIndex())
	foreign := must(index.IndexManifest()).Manifests[0].Digest.String() // no index, so no snapshot
	setTag := func(tag, digest string) {
		if err := l.clients.Registry.Tag(t.Context(), imageRepo, digest, tag); err != nil {
			t.Fatal(err)
		}
	}
	setTag("main", foreign)
	second := l.commit("main", "2")
	l.refuses("main", second, "--take-over")
	l.wantTag("main", must(l.try("main", second, true)).Images[0].Digest)

	third := l.commit("main", "3")
	setTag("sha-"+string(third[:7]), foreign)
	l.refuses("main", third, "A commit's tag is never replaced")
}

func TestABranchCannotListItself(t *testing.T) {
	l := newLab(t, "")
	l.commit("main", "1")
	l.repo.Write(map[string]string{config.FileName: strings.Replace(settings, "[main,", "[main, feature,", 1)})
	l.refuses("feature", l.commit("feature", "2"), "and not of feature")
}

func TestAKeyThatReleasesTrustIsRefused(t *testing.T) {
	l := newLab(t, "sign: {trusted: [{key: old.pub}]}\n")
	l.repo.Write(map[string]string{"old.pub": string(must(envelope.MarshalKey(l.key.Public())))})
	l.refuses("main", l.commit("main", "1"), "holds a key that signs releases")
}

func TestKeylessSnapshotsHaveAnIdentityOfTheirOwn(t *testing.T) {
	ofReleases := workflows + "slipway-release.yml@*"
	l := newLab(t, "sign: {keyless: true, trusted: [{identity: '"+ofReleases+"'}]}\n")
	l.clients.Key = nil // so opening one would panic
	commit := l.commit("main", "1")
	digest := l.push("main", commit).Digest
	for identity, want := range map[string]bool{ofReleases: false, workflows + "slipway-snapshot.yml@refs/heads/*": true} {
		trusted := &sign.Workflows{Root: must(sign.ParseRoot(l.box.Sigstore.TrustedRoot())), Repository: "acme/gull",
			Identities: []config.Trusted{{Identity: identity, Issuer: config.DefaultIssuer}}}
		if got := l.signedBy(sign.Trust{Workflows: trusted}, digest); got != want {
			t.Errorf("signed by %s: %t", identity, got)
		}
	}
	for file, want := range map[string]string{"slipway-release.yml": "would pass for releases", "ci.yml": "name this one in snapshot.identity"} {
		address, bearer := l.box.Sigstore.Job(sandbox.Workflow{Issuer: config.DefaultIssuer, Repository: "https://github.com/acme/gull", Identity: workflows + file + "@refs/heads/main"})
		l.clients.Sigstore.Token = func(ctx context.Context) (string, error) {
			return sign.ActionsToken(ctx, l.clients.Sigstore.Transport, address, bearer)
		}
		l.refuses("main", commit, want)
	}
}

func TestSnapshotsAreSignedInTheSignatureRepository(t *testing.T) {
	const signatures = "ghcr.io/acme/signatures"
	l := newLab(t, "sign: {repository: "+signatures+"}\n")
	commit := l.commit("main", "1")
	digest, trust := l.push("main", commit).Digest, sign.Trust{Keys: []crypto.PublicKey{l.key.Public()}}
	want := sign.Want{Bundles: true, Attestations: []string{sign.PredicateSBOM, sign.PredicateProvenance}, Repository: signatures}
	if l.signedBy(trust, digest) || !must(sign.Inspect(t.Context(), l.clients.Registry, imageRepo, digest, trust, want)).Whole() {
		t.Errorf("the image is signed beside itself, or not in %s", signatures)
	}
	if l.push("main", commit); len(l.box.Writes()) > 0 {
		t.Errorf("a rerun wrote %q", l.box.Writes())
	}
}
