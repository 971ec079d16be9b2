package oci_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

const repo = "ghcr.example/acme/tern"

// A rig is a sandbox, a client with its credentials, and an index of two images with a layer each.
type rig struct {
	*sandbox.Sandbox
	client *oci.Client
	index  v1.ImageIndex
	digest string
}

func start(t *testing.T, settings sandbox.Settings) *rig {
	t.Helper()
	settings.RegistryAuth = true
	s := ok(sandbox.Start(sandbox.Options{Dir: t.TempDir(), Settings: settings}))(t)
	t.Cleanup(func() { must(t, s.Close()) })
	r := &rig{Sandbox: s, index: ok(random.Index(1<<10, 1, 2))(t)}
	r.client, r.digest = r.clientWith(s.Registry.Keychain()), ok(r.index.Digest())(t).String()
	return r
}

func (r *rig) clientWith(keychain authn.Keychain) *oci.Client {
	return &oci.Client{Transport: httpx.New(httpx.Options{Base: r.Registry.Transport()}), Keychain: keychain}
}

func (r *rig) requests(part string) (n int) {
	for _, request := range r.Journal() {
		if strings.Contains(request.Key, part) {
			n++
		}
	}
	return n
}

// uploads counts the blobs that were sent, and not mounted.
func (r *rig) uploads() (n int) {
	for _, request := range r.Journal() {
		if request.Method == http.MethodPut && strings.Contains(request.Path, "/blobs/uploads/") {
			n++
		}
	}
	return n
}

func (r *rig) always(part string, f sandbox.Fault) {
	r.Intercept(func(request sandbox.Request) sandbox.Fault {
		if strings.Contains(request.Key, part) {
			return f
		}
		return sandbox.Fault{}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ok[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must(t, err)
		return value
	}
}

func wantDigest(t *testing.T, c *oci.Client, reference, want string) {
	t.Helper()
	if got, found, err := c.Digest(t.Context(), reference); got != want || found != (want != "") || err != nil {
		t.Errorf("Digest(%s) = %q, %t, %v, want %q", reference, got, found, err, want)
	}
}

type password string

func (p password) Resolve(authn.Resource) (authn.Authenticator, error) {
	return &authn.Basic{Username: "user", Password: string(p)}, nil
}

func TestPushThenTag(t *testing.T) {
	for title, settings := range map[string]sandbox.Settings{
		"usual": {}, "hides what is missing": {HideMissing: true}, "no digest header": {NoDigestHeader: true},
		"private": {Private: []string{repo}}, "immutable": {ImmutableTags: true},
	} {
		t.Run(title, func(t *testing.T) {
			r, ctx := start(t, settings), t.Context()
			wantDigest(t, r.client, repo+":v1", "")
			must(t, r.client.CheckPush(ctx, repo))
			if len(r.Writes())+len(r.Registry.Repositories()) > 0 {
				t.Errorf("looking wrote %v", r.Writes())
			}
			must(t, r.client.Push(ctx, repo, r.index))
			wantDigest(t, r.client, repo+"@"+r.digest, r.digest)
			if tags := r.Registry.Tags(repo); len(tags) > 0 {
				t.Errorf("Push made the tags %v", tags)
			}
			must(t, r.client.Tag(ctx, repo, r.digest, "v1"))
			wantDigest(t, r.client, repo+":v1", r.digest)
			must(t, validate.Index(ok(ok(r.client.Get(ctx, repo+":v1"))(t).ImageIndex())(t)))
			if pings := r.requests("GET /v2/"); pings != 1 {
				t.Errorf("%d pings, want 1", pings)
			}

			r.ClearJournal()
			must(t, r.clientWith(r.Registry.Keychain()).Push(ctx, repo, r.index))
			if len(r.Writes()) > 0 {
				t.Errorf("a second push wrote %v", r.Writes())
			}
		})
	}
}

func TestPushAsMovesTheTagAndKeepsWhatIsThere(t *testing.T) {
	r, ctx := start(t, sandbox.Settings{}), t.Context()
	for _, image := range []v1.Image{ok(random.Image(1<<10, 2))(t), ok(random.Image(1<<20, 1))(t)} {
		must(t, r.client.PushAs(ctx, repo+":beside", image))
		wantDigest(t, r.client, repo+":beside", ok(image.Digest())(t).String())
		pulled := ok(r.client.Image(ctx, repo+":beside"))(t)
		must(t, validate.Image(pulled))

		r.ClearJournal()
		must(t, r.client.PushAs(ctx, repo+":beside", pulled))
		if got := r.Writes(); !slices.Equal(got, []string{"registry " + repo + ": put tag beside"}) {
			t.Errorf("writing it again wrote %v", got)
		}
	}
}

func TestLoopbackRegistryNeedsNoSettings(t *testing.T) {
	r := start(t, sandbox.Settings{})
	local := r.Registry.Host + "/acme/tern"
	must(t, (&oci.Client{Keychain: r.Registry.Keychain()}).Push(t.Context(), local, r.index))
	wantDigest(t, &oci.Client{}, local+"@"+r.digest, r.digest)
}

func TestBlobsGoToARegistryOnce(t *testing.T) {
	for noMounts, want := range map[bool]int{false: 8, true: 16} {
		r := start(t, sandbox.Settings{NoMounts: noMounts, Private: []string{"*/*/*"}})
		repos := []string{repo, repo + "-a", repo + "-b", "quay.example/acme/tern"}
		var group errgroup.Group
		for _, to := range repos {
			group.Go(func() error { return r.client.Push(t.Context(), to, r.index) })
		}
		must(t, group.Wait())
		if got := r.uploads(); got != want {
			t.Errorf("NoMounts %t: %d uploads, want %d", noMounts, got, want)
		}
		for _, to := range repos {
			must(t, validate.Index(ok(ok(r.client.Get(t.Context(), to+"@"+r.digest))(t).ImageIndex())(t)))
		}
	}
}

func TestPulledLayersAreMountedOrCopied(t *testing.T) {
	r := start(t, sandbox.Settings{})
	must(t, r.client.Push(t.Context(), repo, r.index))
	for to, want := range map[string]int{repo + "-copy": 0, "quay.example/acme/tern": 4} {
		r.ClearJournal()
		client := r.clientWith(r.Registry.Keychain())
		must(t, client.Push(t.Context(), to, ok(ok(client.Get(t.Context(), repo+"@"+r.digest))(t).ImageIndex())(t)))
		if got := r.uploads(); got != want || !ok(client.Complete(t.Context(), to+"@"+r.digest))(t) {
			t.Errorf("%s: %d uploads, want a complete copy after %d", to, got, want)
		}
	}
}

func TestPushRestoresWhatWasCollected(t *testing.T) {
	r, ctx := start(t, sandbox.Settings{}), t.Context()
	must(t, r.client.Push(ctx, repo, r.index))
	for _, digest := range slices.Concat(r.Registry.Manifests(repo), r.Registry.Blobs(repo)) {
		must(t, r.Registry.Drop(repo, digest))
		if ok(r.client.Complete(ctx, repo+"@"+r.digest))(t) {
			t.Errorf("complete without %s", digest)
		}
		r.ClearJournal()
		must(t, r.client.Push(ctx, repo, r.index))
		if len(r.Writes()) != 1 || !ok(r.client.Complete(ctx, repo+"@"+r.digest))(t) {
			t.Errorf("restoring %s wrote %v", digest, r.Writes())
		}
	}
}

func TestEveryFaultOfAPushIsTransientAndNotRepeated(t *testing.T) {
	clean := start(t, sandbox.Settings{})
	must(t, clean.client.Push(t.Context(), repo, clean.index))
	if len(clean.Writes()) != 7 {
		t.Fatalf("writes: %v", clean.Writes())
	}
	for _, key := range clean.Writes() {
		for _, kind := range []sandbox.FaultKind{sandbox.Fail, sandbox.Reset, sandbox.LoseReply, sandbox.PrimaryLimit} {
			r := start(t, sandbox.Settings{})
			r.Intercept(sandbox.Once(key, sandbox.Fault{Kind: kind}))
			if err := r.client.Push(t.Context(), repo, r.index); !retry.IsTransient(err) || r.requests(key) != 1 {
				t.Errorf("%s at %s: %v after %d tries", kind, key, err, r.requests(key))
			}
			if kind == sandbox.PrimaryLimit {
				r.client = r.newClient() // the first would keep its pause
			}
			must(t, r.client.Push(t.Context(), repo, r.index))
			must(t, validate.Index(ok(ok(r.client.Get(t.Context(), repo+"@"+r.digest))(t).ImageIndex())(t)))
		}
	}
}

func TestTokenMayExpireDuringAnUpload(t *testing.T) {
	for size, at := range map[int64]string{1 << 10: "put blob", 1 << 20: "fill upload"} {
		r, image := start(t, sandbox.Settings{}), ok(random.Image(size, 1))(t)
		var expired atomic.Bool
		r.Intercept(func(request sandbox.Request) sandbox.Fault {
			if strings.Contains(request.Key, at) && !expired.Swap(true) {
				r.Registry.ExpireTokens()
			}
			return sandbox.Fault{}
		})
		must(t, r.client.PushAs(t.Context(), repo+":v1", image))
		must(t, validate.Image(ok(r.client.Image(t.Context(), repo+":v1"))(t)))
		if !expired.Load() {
			t.Errorf("a layer of %d bytes took no %q", size, at)
		}
	}
}

func TestOnlyALargeBlobTakesARequestOfItsOwn(t *testing.T) {
	for profile, repo := range repoOn {
		r, _ := startService(t, sandbox.Settings{Profile: profile})
		must(t, r.client.PushAs(t.Context(), repo+":large", ok(random.Image(1<<20, 1))(t)))
		must(t, validate.Image(ok(r.client.Image(t.Context(), repo+":large"))(t)))
		if uploads, filled := r.uploads(), r.requests("fill upload"); uploads != 6 || filled != 1 {
			t.Errorf("%s: %d of %d uploads were filled before they were completed, want 1 of 6", profile, filled, uploads)
		}
	}
}

// elsewhere moves each upload to another host. The sandbox's transport would carry it there.
type elsewhere struct {
	http.RoundTripper
	host string
}

func (e elsewhere) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := e.RoundTripper.RoundTrip(r)
	if err == nil && r.Method == http.MethodPost {
		response.Header.Set("Location", "https://"+e.host+response.Header.Get("Location"))
	}
	return response, err
}

func TestNoBlobGoesToAPrivateAddressThatARegistryNames(t *testing.T) {
	r := start(t, sandbox.Settings{})
	client := &oci.Client{Transport: elsewhere{r.Registry.Transport(), "127.0.0.2"}, Keychain: r.Registry.Keychain()}
	if err := client.Push(t.Context(), repo, r.index); err == nil || !strings.Contains(err.Error(), "127.0.0.2") || r.uploads() > 0 {
		t.Errorf("got %v after %d uploads", err, r.uploads())
	}
}

func TestFailedReadIsNeverAbsent(t *testing.T) {
	for _, at := range []string{"GET /v2/", "GET /token", "manifests/", "blobs/"} {
		for _, f := range []sandbox.Fault{{Kind: sandbox.Fail}, {Kind: sandbox.Reset}, {Kind: sandbox.Fail, Status: 400}} {
			r := start(t, sandbox.Settings{})
			must(t, r.client.Push(t.Context(), repo, r.index))
			r.always(at, f)
			_, err := r.clientWith(r.Registry.Keychain()).Complete(t.Context(), repo+"@"+r.digest)
			if err == nil || retry.IsTransient(err) != (f.Status == 0) {
				t.Errorf("%v at %s: %v", f, at, err)
			}
		}
	}
	r := start(t, sandbox.Settings{})
	r.always("GET /token", sandbox.Fault{Kind: sandbox.Fail, Status: 404})
	if _, err := r.client.Get(t.Context(), repo+":v1"); err == nil || errors.Is(err, oci.ErrNotFound) {
		t.Errorf("a missing token service gives %v", err)
	}
}

func TestDenialIsAbsenceOnlyToAPusher(t *testing.T) {
	r := start(t, sandbox.Settings{HideMissing: true})
	for title, client := range map[string]*oci.Client{
		"anonymous": r.client.Anonymous(), "not logged in": r.clientWith(authn.NewMultiKeychain()), "wrong password": r.clientWith(password("hunter2")),
	} {
		_, _, err := client.Digest(t.Context(), repo+":v1")
		for _, err := range []error{err, client.CheckPush(t.Context(), repo), client.Push(t.Context(), repo, r.index)} {
			if !errors.Is(err, oci.ErrDenied) || strings.Count(err.Error(), "docker login") != 1 || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s: %v", title, err)
			}
		}
	}
	wantDigest(t, r.client, repo+":v1", "")
	r.always("open upload", sandbox.Fault{Kind: sandbox.Fail})
	if _, _, err := r.clientWith(r.Registry.Keychain()).Digest(t.Context(), repo+":v1"); !retry.IsTransient(err) {
		t.Errorf("with the right to push unproved: %v", err)
	}
}

func TestVisibility(t *testing.T) {
	r := start(t, sandbox.Settings{HideMissing: true, Private: []string{repo + "-private"}})
	must(t, r.client.Push(t.Context(), repo, r.index))
	must(t, r.client.Push(t.Context(), repo+"-private", r.index))
	for reference, want := range map[string]oci.Visibility{
		repo + "@" + r.digest: oci.Public, repo + "-private@" + r.digest: oci.Private,
		repo + ":v9": oci.Missing, repo + "-private:v9": oci.Missing, repo + "-new:v9": oci.Missing,
	} {
		if got, digest, err := r.client.Visibility(t.Context(), reference); got != want || err != nil || (digest == r.digest) != (want != oci.Missing) {
			t.Errorf("%s: %s, %q, %v, want %s", reference, got, digest, err, want)
		}
	}
}

func TestTagRefusals(t *testing.T) {
	r, ctx := start(t, sandbox.Settings{ImmutableTags: true}), t.Context()
	if err := r.client.Tag(ctx, repo, r.digest, "v1"); !errors.Is(err, oci.ErrNotFound) {
		t.Errorf("a missing manifest: %v", err)
	}
	must(t, r.client.Push(ctx, repo, r.index))
	must(t, r.client.Tag(ctx, repo, r.digest, "v1"))
	if err := r.client.Tag(ctx, repo, r.digest, "v1"); !errors.Is(err, fault.ErrRefused) {
		t.Errorf("an immutable tag: %v", err)
	}
}

func TestImageAndBlob(t *testing.T) {
	r, ctx := start(t, sandbox.Settings{}), t.Context()
	must(t, r.client.Push(ctx, repo, r.index))
	if _, err := r.client.Image(ctx, repo+"@"+r.digest); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("an index as an image: %v", err)
	}
	image := ok(r.client.Image(ctx, repo+"@"+ok(r.index.IndexManifest())(t).Manifests[0].Digest.String()))(t)
	config := ok(image.ConfigName())(t).String()
	blob := ok(r.client.Blob(ctx, repo, config))(t)
	defer blob.Close()
	if got := ok(io.ReadAll(blob))(t); !slices.Equal(got, ok(r.Registry.Read(repo, config))(t)) {
		t.Errorf("blob: %q", got)
	}
	if _, err := r.client.Blob(ctx, repo, r.digest); !errors.Is(err, oci.ErrNotFound) {
		t.Errorf("a missing blob: %v", err)
	}
}

func TestOptionsRetryNothingAndKeepTheServersWait(t *testing.T) {
	r := start(t, sandbox.Settings{})
	ref := ok(r.client.Reference(repo + ":v1"))(t)
	r.Intercept(sandbox.Once("registry "+repo+": put tag v1", sandbox.Fault{Kind: sandbox.PrimaryLimit, Wait: 42 * time.Second}))
	var waits []time.Duration
	policy := retry.Policy{Tries: 2, Patience: time.Hour, Sleep: func(_ context.Context, wait time.Duration) error {
		waits = append(waits, wait)
		return nil
	}}
	must(t, policy.Do(t.Context(), func() error {
		return oci.Classify(remote.WriteIndex(ref, r.index, r.client.Options(t.Context())...))
	}))
	if !slices.Equal(waits, []time.Duration{42 * time.Second}) || r.requests("GET /token") != 1 {
		t.Errorf("waits %v, tokens %d", waits, r.requests("GET /token"))
	}
	wantDigest(t, r.client, repo+":v1", r.digest)
}

// noTLS is a network on which only plain HTTP works, and every host is the sandbox.
type noTLS struct {
	sandbox http.RoundTripper
	plain   atomic.Int32
}

func (n *noTLS) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != "http" {
		return nil, http.ErrSchemeMismatch
	}
	n.plain.Add(1)
	return n.sandbox.RoundTrip(r)
}

func TestPlainHTTPOnlyWhereAllowed(t *testing.T) {
	r := start(t, sandbox.Settings{})
	// go-containerregistry would use plain HTTP for the first of its own accord.
	for _, host := range []string{"registry.localhost:5000", "registry.example"} {
		network := &noTLS{sandbox: r.Registry.Transport()}
		err := (&oci.Client{Transport: network, Keychain: r.Registry.Keychain()}).CheckPush(t.Context(), host+"/tern")
		if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), "plainHTTP") || network.plain.Load() > 0 {
			t.Errorf("%s: %v after %d plain requests", host, err, network.plain.Load())
		}
		must(t, (&oci.Client{Transport: network, Keychain: r.Registry.Keychain(), PlainHTTP: []string{host}}).Push(t.Context(), host+"/tern", r.index))
	}
}

func TestManifestLimit(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "{}"+strings.Repeat(" ", oci.MaxManifest))
	}))
	defer server.Close()
	if _, err := new(oci.Client).Get(t.Context(), server.Listener.Addr().String()+"/tern:v1"); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestNames(t *testing.T) {
	var c oci.Client
	for _, bad := range []string{"", "ghcr.example/Acme/x", "oci://ghcr.example/x", "ghcr.example/x/", "ghcr.example/x:v1", "ghcr.example/-x", "ghcr.example/" + strings.Repeat("x", 250)} {
		if _, err := c.Repository(bad); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("Repository(%q): %v", bad, err)
		}
	}
	for _, bad := range []string{repo + ":v1+build", repo + ":.v1", repo + "@sha256:12", repo + ":" + strings.Repeat("x", 129)} {
		if _, err := c.Reference(bad); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("Reference(%q): %v", bad, err)
		}
	}
	if ref := ok(c.Reference("alpine"))(t); ref.Name() != name.DefaultRegistry+"/library/alpine:latest" {
		t.Errorf("alpine is %s", ref.Name())
	}
}
