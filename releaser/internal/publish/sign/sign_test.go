package sign_test

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

const (
	repo     = "ghcr.io/acme/gull"
	identity = "https://github.com/acme/gull/.github/workflows/release.yml@refs/tags/v1"
)

var (
	all        = sign.Want{Bundles: true, Attestations: []string{sign.PredicateProvenance, sign.PredicateSBOM}}
	predicates = map[string]json.RawMessage{sign.PredicateProvenance: []byte(`{"a":"<b>"}`), sign.PredicateSBOM: []byte(`{}`), "other": []byte(`{}`)}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKey() crypto.Signer { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// A world is a sandbox whose registry holds one image.
type world struct {
	*sandbox.Sandbox
	t     *testing.T
	image v1.Descriptor
	later atomic.Int64 // how far the services' clock is ahead
}

func newWorld(t *testing.T, settings sandbox.Settings) *world {
	w := &world{t: t}
	now := func() time.Time { return time.Now().Add(time.Duration(w.later.Load())) }
	w.Sandbox = must(sandbox.Start(sandbox.Options{Dir: t.TempDir(), Settings: settings, Now: now}))
	t.Cleanup(func() { ok(t, w.Close()) })
	w.pushImage()
	return w
}

func (w *world) pushImage() {
	image := must(random.Image(8, 1))
	ok(w.t, w.client().Push(w.t.Context(), repo, image))
	w.image = *must(partial.Descriptor(image))
	w.ClearJournal()
}

func (w *world) client() *oci.Client {
	return &oci.Client{Transport: w.Registry.Transport(), Keychain: w.Registry.Keychain()}
}

func (w *world) tag(suffix string) string { return "sha256-" + w.image.Digest.Hex + suffix }

func (w *world) sigstore(rekorVersions ...int) *sign.Sigstore {
	return &sign.Sigstore{
		Services:  must(sign.ParseServices(w.Sigstore.SigningConfig(rekorVersions...), time.Now())),
		Root:      must(sign.ParseRoot(w.Sigstore.TrustedRoot())),
		Transport: httpx.New(httpx.Options{Base: w.Sigstore.Transport()}),
	}
}

func (w *world) keyless(services *sign.Sigstore, as string) (sign.Signer, error) {
	address, bearer := w.Sigstore.Job(sandbox.Workflow{Identity: as, Issuer: config.DefaultIssuer, Repository: "https://github.com/acme/gull"})
	trusted := []config.Trusted{{Identity: as, Issuer: config.DefaultIssuer}}
	return (&sign.Keyless{
		Sigstore: services,
		Trusted:  &sign.Workflows{Root: services.Root, Identities: trusted, Repository: "acme/gull"},
		Now:      time.Now,
		Token: func(ctx context.Context) (string, error) {
			return sign.ActionsToken(ctx, w.Sigstore.Transport(), address, bearer)
		},
	}).Signer(w.t.Context())
}

// run does what a release does: it reads, and writes what is missing.
func (w *world) run(ctx context.Context, signer sign.Signer, want sign.Want) error {
	attached, err := sign.Inspect(ctx, w.client(), repo, w.image.Digest.String(), signer.Accepts(), want)
	if err != nil {
		return err
	}
	return attached.Add(ctx, signer, oci.Subject{Descriptor: w.image}, predicates)
}

// lacks wants so many signatures and attestations to be missing from each format.
func (w *world) lacks(trust sign.Trust, want sign.Want, tags, bundles int) {
	w.t.Helper()
	a := must(sign.Inspect(w.t.Context(), w.client(), repo, w.image.Digest.String(), trust, want))
	if len(a.MissingTags) != tags || len(a.MissingBundles) != bundles {
		w.t.Errorf("the tags lack %q and the bundles %q, want %d and %d", a.MissingTags, a.MissingBundles, tags, bundles)
	}
}

func (w *world) count(text string) (n int) {
	for _, r := range w.Journal() {
		if strings.Contains(r.Key, text) {
			n++
		}
	}
	return n
}

func TestEachFormatIsWholeAfterAStopAtAnyWrite(t *testing.T) {
	signer := sign.Signer{Key: newKey()}
	for _, referrers := range []bool{false, true} {
		t.Run(fmt.Sprint("referrers API ", referrers), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, sandbox.Settings{ImmutableTags: true, Referrers: referrers})
			ok(t, w.run(t.Context(), signer, all)) // every later image shares its empty configuration
			w.pushImage()
			ok(t, w.run(t.Context(), signer, all))
			if _, listed := w.Registry.Tags(repo)[w.tag("")]; listed == referrers {
				t.Errorf("the fallback tag is written: %t", listed)
			}
			for _, write := range w.Writes() {
				for _, kind := range []sandbox.FaultKind{sandbox.Stall, sandbox.LoseReply} {
					w.pushImage()
					w.stopAt(write, kind, signer)
					// Another write of the stopped run may arrive after this run's read. A release then reads again.
					if err := w.run(t.Context(), signer, all); !errors.Is(err, oci.ErrImmutable) {
						ok(t, err)
					}
					w.lacks(signer.Accepts(), all, 0, 0)
				}
			}
		})
	}
}

func (w *world) stopAt(write string, kind sandbox.FaultKind, signer sign.Signer) {
	ctx, stop := context.WithCancel(w.t.Context())
	defer stop()
	w.Intercept(func(r sandbox.Request) sandbox.Fault {
		if r.Key != write {
			return sandbox.Fault{}
		}
		if kind == sandbox.Stall {
			stop()
		}
		return sandbox.Fault{Kind: kind}
	})
	if err := w.run(ctx, signer, all); err == nil {
		w.t.Errorf("the run did not meet %q at %s", kind, write)
	}
	w.Wait()
	w.Intercept(nil)
}

func TestOthersSignaturesStayAndDoNotCount(t *testing.T) {
	for _, referrers := range []bool{false, true} {
		w := newWorld(t, sandbox.Settings{Referrers: referrers, RegistryAuth: true})
		ours, theirs := sign.Signer{Key: newKey()}, sign.Signer{Key: newKey()}
		more := sign.Want{Bundles: true, Attestations: []string{sign.PredicateSBOM, "other"}}
		ok(t, w.run(t.Context(), theirs, more))
		w.lacks(ours.Accepts(), all, 3, 3)
		ok(t, w.run(t.Context(), ours, all))
		w.lacks(ours.Accepts(), all, 0, 0)
		w.lacks(theirs.Accepts(), more, 0, 0)
	}
}

// A scanner attests an image each night, for longer than there are attachments that are read.
func TestManyAttestationsOfOthersDoNotHideOurs(t *testing.T) {
	w, ours := newWorld(t, sandbox.Settings{}), sign.Signer{Key: newKey()}
	ok(t, w.run(t.Context(), ours, all))
	scans := slices.Repeat([]mutate.Addendum{{
		Layer:       static.NewLayer([]byte("a scan"), "application/vnd.dsse.envelope.v1+json"),
		Annotations: map[string]string{"predicateType": "other"},
	}}, sign.MaxAttachments)
	tag, client := repo+":"+w.tag(".att"), w.client()
	ok(t, client.PushAs(t.Context(), tag, must(mutate.Append(must(client.Image(t.Context(), tag)), scans...))))
	w.lacks(ours.Accepts(), all, 0, 0)
}

func TestSignaturesOfAnotherManifestDoNotCount(t *testing.T) {
	w, signer := newWorld(t, sandbox.Settings{}), sign.Signer{Key: newKey()}
	ok(t, w.run(t.Context(), signer, all))
	signed := w.tag("")
	w.pushImage()
	for _, suffix := range []string{"", ".sig", ".att"} {
		ok(t, w.Registry.SetTag(repo, w.tag(suffix), w.Registry.Tags(repo)[signed+suffix]))
	}
	w.lacks(signer.Accepts(), all, 3, 3)
}

// A job that deletes untagged manifests takes bundles away, and leaves their entries in the fallback index.
func TestCollectedBundleIsPutBack(t *testing.T) {
	w, signer := newWorld(t, sandbox.Settings{}), sign.Signer{Key: newKey()}
	ok(t, w.run(t.Context(), signer, all))
	listed := must(w.client().Referrers(t.Context(), repo, w.image.Digest.String()))
	ok(t, w.Registry.Drop(repo, listed[0].Digest.String()))
	w.lacks(signer.Accepts(), all, 0, 1)
	ok(t, w.run(t.Context(), signer, all))
	w.lacks(signer.Accepts(), all, 0, 0)
}

func TestFallbackTagThatNamesAnImageIsLeftAlone(t *testing.T) {
	w := newWorld(t, sandbox.Settings{})
	ok(t, w.Registry.SetTag(repo, w.tag(""), w.image.Digest.String()))
	err := w.run(t.Context(), sign.Signer{Key: newKey()}, all)
	if !errors.Is(err, fault.ErrRefused) || w.Registry.Tags(repo)[w.tag("")] != w.image.Digest.String() {
		t.Errorf("got %v, and the tags %v", err, w.Registry.Tags(repo))
	}
}

func TestFailedListOfReferrersIsNoAbsence(t *testing.T) {
	w := newWorld(t, sandbox.Settings{Referrers: true})
	w.Intercept(sandbox.Once("registry "+repo+": GET referrers/"+w.image.Digest.String(), sandbox.Fault{Kind: sandbox.Fail}))
	if err := w.run(t.Context(), sign.Signer{Key: newKey()}, all); !retry.IsTransient(err) || len(w.Writes()) > 0 {
		t.Errorf("got %v, and the writes %q", err, w.Writes())
	}
}

func TestOnlyBlobsGoBeforeTheSubject(t *testing.T) {
	w, signer := newWorld(t, sandbox.Settings{}), sign.Signer{Key: newKey()}
	attached := must(sign.Inspect(t.Context(), w.client(), repo, w.image.Digest.String(), signer.Accepts(), all))
	failed := errors.New("the subject's push failed")
	err := attached.Add(t.Context(), signer, oci.Subject{Descriptor: w.image, Await: func() error { return failed }}, predicates)
	if blobs := w.count("put blob"); !errors.Is(err, failed) || blobs == 0 || blobs != len(w.Writes()) {
		t.Errorf("got %v, and the writes %q", err, w.Writes())
	}
}

func TestReferrersAPIThatAppearsIsUsed(t *testing.T) {
	w, signer := newWorld(t, sandbox.Settings{}), sign.Signer{Key: newKey()}
	client := w.client()
	attached := must(sign.Inspect(t.Context(), client, repo, w.image.Digest.String(), signer.Accepts(), all))
	w.Set(sandbox.Settings{Referrers: true})
	// The client expects to need the fallback tag. A failure to read it must not count.
	w.Intercept(sandbox.Once("registry "+repo+": HEAD manifests/"+w.tag(""), sandbox.Fault{Kind: sandbox.Fail}))
	w.ClearJournal()
	ok(t, attached.Add(t.Context(), signer, oci.Subject{Descriptor: w.image}, predicates))
	if _, written := w.Registry.Tags(repo)[w.tag("")]; written || w.count("HEAD manifests/"+w.tag("")) == 0 {
		t.Errorf("the fallback tag is written (%t), or was not read ahead", written)
	}
	w.lacks(signer.Accepts(), all, 0, 0)
}

func TestLoggedSignatures(t *testing.T) {
	for name, c := range map[string]struct {
		rekors             []int
		keyless            bool
		v1, v2, timestamps int
	}{
		// Three statements serve both formats. The tag's own signature makes the fourth entry.
		"key, v1 and v2": {rekors: []int{1, 2}, v1: 4},
		"keyless, v1":    {rekors: []int{1}, keyless: true, v1: 4},
		"key, v2":        {rekors: []int{2}, v2: 3, timestamps: 6},
		"keyless, v2":    {rekors: []int{2}, keyless: true, v2: 3, timestamps: 6},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, key := newWorld(t, sandbox.Settings{}), newKey()
			signer, other := must(w.sigstore(c.rekors...).Signer(key)), must(w.sigstore(c.rekors...).Signer(newKey()))
			if c.keyless {
				signer, other = must(w.keyless(w.sigstore(c.rekors...), identity)), must(w.keyless(w.sigstore(c.rekors...), identity+"0"))
			}
			ok(t, w.run(t.Context(), sign.Signer{Key: key}, all))
			w.lacks(signer.Accepts(), all, 3, 3) // since none of that is logged

			w.ClearJournal()
			ok(t, w.run(t.Context(), signer, all))
			v2 := w.count("log entry v2")
			got := []int{w.count("log entry") - v2, v2, w.count("issue timestamp"), w.count("issue certificate")}
			if want := []int{c.v1, c.v2, c.timestamps, 0}; !slices.Equal(got, want) {
				t.Errorf("entries in v1 and v2, timestamps and new certificates: got %v, want %v", got, want)
			}
			file := must(signer.Blob(t.Context(), []byte("file")))
			must(signer.Accepts().VerifyBlob([]byte("file"), file))
			w.lacks(signer.Accepts(), all, 0, 0)

			elsewhere := signer.Accepts()
			if root := newWorld(t, sandbox.Settings{}).sigstore(1).Root; c.keyless {
				elsewhere.Workflows = &sign.Workflows{Root: root, Identities: elsewhere.Workflows.Identities, Repository: "acme/gull"}
			} else {
				elsewhere.KeyLog = root
			}
			for _, trust := range []sign.Trust{other.Accepts(), elsewhere} {
				w.lacks(trust, all, 3, 3)
				if _, err := trust.VerifyBlob([]byte("file"), file); err == nil {
					t.Error("the file verifies for another signer, or under another root")
				}
			}
		})
	}
}

func TestEachFormOfAFilesSignatureMustVerify(t *testing.T) {
	signer, data := sign.Signer{Key: newKey()}, []byte("file")
	good, bad := must(signer.Blob(t.Context(), data)), must(signer.Blob(t.Context(), []byte("other")))
	for name, c := range map[string]struct {
		sign.Detached
		counts bool
	}{
		"both":            {good, true},
		"no bundle":       {sign.Detached{Signature: good.Signature}, true},
		"no signature":    {sign.Detached{Bundle: good.Bundle}, false},
		"wrong bundle":    {sign.Detached{Signature: good.Signature, Bundle: bad.Bundle}, false},
		"wrong signature": {sign.Detached{Signature: bad.Signature, Bundle: good.Bundle}, false},
		"half a bundle":   {sign.Detached{Signature: good.Signature, Bundle: good.Bundle[:40]}, false},
	} {
		if _, err := signer.Accepts().VerifyBlob(data, c.Detached); (err == nil) != c.counts {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// An RSA key makes the same signature, and so the same entry, when a release is run again.
func TestRSAKeyIsLoggedTwice(t *testing.T) {
	w, key := newWorld(t, sandbox.Settings{}), must(rsa.GenerateKey(rand.Reader, 2048))
	signer := must(w.sigstore(1).Signer(key))
	first, second := must(signer.Blob(t.Context(), []byte("file"))), must(signer.Blob(t.Context(), []byte("file")))
	if !bytes.Equal(first.Bundle, second.Bundle) {
		t.Errorf("the second bundle does not hold the first entry:\n%s\n%s", first.Bundle, second.Bundle)
	}
	if _, err := w.sigstore(2).Signer(key); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("with Rekor v2: %v", err)
	}
}

func TestFailuresOfTheServicesAreLeftToTheCallersRetry(t *testing.T) {
	for action, rekor := range map[string]int{"issue certificate": 1, "log entry": 1, "log entry v2": 2, "issue timestamp": 2} {
		for _, status := range []int{http.StatusServiceUnavailable, http.StatusTooManyRequests, http.StatusBadRequest} {
			w := newWorld(t, sandbox.Settings{})
			w.Intercept(sandbox.Once("sigstore: "+action, sandbox.Fault{Kind: sandbox.Fail, Status: status}))
			signer, err := w.keyless(w.sigstore(rekor), identity)
			if err == nil {
				_, err = signer.Blob(t.Context(), nil)
			}
			if err == nil || retry.IsTransient(err) == (status == http.StatusBadRequest) || w.count(action) != 1 {
				t.Errorf("%s answers %d: %d requests, %v", action, status, w.count(action), err)
			}
		}
	}
}

func TestTimestampAfterTheCertificatesLifeIsMadeAgain(t *testing.T) {
	w := newWorld(t, sandbox.Settings{})
	signer := must(w.keyless(w.sigstore(2), identity))
	w.later.Store(int64(2 * sandbox.CertificateLife))
	if _, err := signer.Blob(t.Context(), nil); !retry.IsTransient(err) {
		t.Fatalf("got %v", err)
	}
	must(signer.Blob(t.Context(), nil))
}

func TestPrivateRootKeepsSignaturesOutOfThePublicLog(t *testing.T) {
	own := newWorld(t, sandbox.Settings{}).sigstore(2)
	public := sign.Services{Fulcio: "https://fulcio.example", Logs: []string{"https://rekor.example"}, LogVersion: 2, Timestamps: []string{"https://tsa.example"}}
	if _, err := public.Override(config.Keyless{Fulcio: own.Services.Fulcio}, own.Root); err == nil {
		t.Error("a log that the root does not list is taken")
	}
	must(own.Services.Override(config.Keyless{}, own.Root))
	got := must(public.Override(config.Keyless{Rekor: "https://own.example"}, own.Root))
	if want := (sign.Services{Fulcio: public.Fulcio, Logs: []string{"https://own.example"}, LogVersion: 1}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestOddAnswersOfALogAreErrors(t *testing.T) {
	w := newWorld(t, sandbox.Settings{})
	for _, version := range []int{1, 2} {
		for _, body := range []string{"", "{}", `{"id":{}}`, "<html>"} {
			log := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(http.StatusCreated)
				fmt.Fprint(w, body)
			}))
			services := w.sigstore(version)
			services.Services.Logs, services.Transport = []string{log.URL}, httpx.New(httpx.Options{})
			if _, err := must(services.Signer(newKey())).Blob(t.Context(), nil); err == nil {
				t.Errorf("Rekor v%d's answer %q is accepted", version, body)
			}
			log.Close()
		}
	}
}
