// Package sandbox fakes the services that a release writes to: GitHub
// (REST, git over HTTP, Pages), OCI registries, Sigstore, mail and webhooks. Dry
// runs, the demo and the tests all use it, through the same clients as a real release.
//
// The fakes hold state and copy the awkward habits of the real services.
// They listen on loopback only, make no request of their own, and keep every
// body on disk. Starting one runs no program, so a test can afford its own.
//
// Each request is entered in a journal and offered to an [Interceptor], which
// may answer with a [Fault]. The methods of [GitHub] and [Registry] read and
// change their state directly, past journal and interceptor.
package sandbox

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

// Options configures [Start].
type Options struct {
	// Dir receives the repositories, assets and blobs. It outlives the sandbox,
	// but releases and registry tags do not.
	Dir string
	// Env is the environment for git. Its GIT_ variables are ignored.
	Env []string
	// Token may write everywhere. The default is a random one.
	Token string
	// Now dates releases and rate limits. The default is the system's clock.
	Now func() time.Time
	// Settings apply until [Sandbox.Set] replaces them.
	Settings Settings
}

// Settings turns on the behaviour that only some servers or repositories have.
type Settings struct {
	// Private lists the GitHub repositories ("acme/tern") and the registry
	// repositories ("ghcr.io/acme/tern") that need a credential to be read.
	// Entries are patterns for [path.Match].
	Private []string

	// ListLag is how many requests for the list of releases miss a new release.
	ListLag int
	// PagesLag is how many requests still get what a site served last, once its
	// branch has moved. Until its first reply a site has served nothing.
	PagesLag int
	// NoAssetDigests makes the digest of every asset null.
	NoAssetDigests bool
	// NoAttestations takes the attestations API away, as on Enterprise Server.
	NoAttestations bool
	// ImmutableReleases freezes the assets and the tag of what is published from now on.
	ImmutableReleases bool
	// KeepDraftTags lets a draft that is edited without its tag keep it, as GitHub mostly does.
	KeepDraftTags bool
	// NoPullRequests refuses new pull requests, as a new repository does to a workflow.
	NoPullRequests bool
	// RequiredChecks keeps the API from merging a pull request, so that it can be set to auto-merge.
	RequiredChecks bool
	// NoAutoMerge is a repository's default: auto-merge is not allowed.
	NoAutoMerge bool
	// TagCreators, unless it is nil, is a ruleset that lets only these tokens, and the Apps with these ids, push a new tag.
	TagCreators []string
	// Rulesets are those for branches.
	Rulesets []Ruleset
	// NoWorkflowsPermission refuses a push with a workflow file that no branch has, as GitHub does to a job's token.
	NoWorkflowsPermission bool

	// Profile makes registries behave as one service, and demand the Token for a push.
	Profile Profile
	// Public lists, as patterns, the repositories that have been made public where the profile's start private.
	Public []string
	// Unlinked lists, as patterns, the repositories that refuse a push as a GHCR
	// package does to a workflow that has not been given access.
	Unlinked []string
	// WriteOnly refuses to show manifests and tags, as ECR does to a role that may only push.
	WriteOnly bool
	// NoPullsLeft refuses every GET of a manifest, as Docker Hub does past its limit. HEAD still works.
	NoPullsLeft bool
	// RegistryAuth makes registries use the token flow and demand the Token as
	// the password for a push. Private and HideMissing turn it on too.
	RegistryAuth bool
	// HideMissing answers 401 for a repository that does not exist, unless the
	// request's token may push to it, as Docker Hub does.
	HideMissing bool
	// ImmutableTags refuses to write a tag that exists, even with the same
	// digest, as ECR can. Tags that match a pattern in MutableTags are exempt.
	ImmutableTags bool
	MutableTags   []string
	// Referrers serves the referrers API, and answers the push of a manifest that
	// has a subject with the OCI-Subject header. Without it the API is 404, as on GHCR.
	Referrers bool
	// NoMounts answers every request for a mount with an ordinary upload.
	NoMounts bool
	// NoDigestHeader leaves Docker-Content-Digest out, as old registries do.
	NoDigestHeader bool
}

// A Sandbox is one set of fakes. Its methods are safe for concurrent use.
type Sandbox struct {
	// Token is the bearer token for GitHub, and the password for git and registries.
	Token    string
	GitHub   *GitHub
	Registry *Registry
	Sigstore *Sigstore
	Inbox    *Inbox

	hookSecret string
	carrier    *http.Transport
	now        func() time.Time
	settings   atomic.Pointer[Settings]
	journal    journal
	flights    flights
	servers    []*http.Server
	closing    chan struct{}
	closeOnce  sync.Once
}

// Start starts the fakes on free loopback ports.
func Start(o Options) (*Sandbox, error) {
	if o.Dir == "" {
		return nil, errors.New("starting the sandbox: it needs a directory")
	}
	dir, err := filepath.Abs(o.Dir)
	if err == nil {
		err = os.MkdirAll(filepath.Join(dir, "blobs"), 0o755)
	}
	if err != nil {
		return nil, fmt.Errorf("starting the sandbox: %w", err)
	}
	s := &Sandbox{Token: cmp.Or(o.Token, "sandbox-"+rand.Text()), now: o.Now, closing: make(chan struct{}),
		hookSecret: rand.Text(), carrier: &http.Transport{MaxIdleConnsPerHost: 16}}
	if s.now == nil {
		s.now = time.Now
	}
	s.flights.landed.L = &s.flights.mu
	s.Set(o.Settings)
	blobs := store(filepath.Join(dir, "blobs"))
	s.GitHub = newGitHub(s, blobs, filepath.Join(dir, "git"), o.Env)
	s.Registry = newRegistry(s, blobs)
	if s.Sigstore, err = newSigstore(s); err == nil {
		s.Inbox, err = newInbox(s)
	}
	if err == nil {
		err = s.listen()
	}
	if err != nil {
		return nil, fmt.Errorf("starting the sandbox: %w", err)
	}
	return s, nil
}

func (s *Sandbox) listen() error {
	others := http.NewServeMux()
	s.Sigstore.routes(others)
	others.Handle("POST /hooks/{name}/{secret}", s.front(s.Inbox.hookRoute))
	others.Handle("POST "+tokenPath, s.front(s.Inbox.tokenRoute))
	handlers := []http.Handler{s.GitHub.routes(), s.GitHub.contentRoutes(), s.front(s.Registry.route), others}
	const mailPorts = 2
	var listeners []net.Listener
	for range len(handlers) + mailPorts {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			for _, open := range listeners {
				open.Close()
			}
			return err
		}
		listeners = append(listeners, l)
	}
	s.GitHub.URL = "http://" + listeners[0].Addr().String()
	s.GitHub.APIURL = s.GitHub.URL + "/api/v3"
	s.GitHub.contentURL = "http://" + listeners[1].Addr().String()
	s.Registry.Host = listeners[2].Addr().String()
	s.Sigstore.URL = "http://" + listeners[3].Addr().String()
	s.Inbox.url = s.Sigstore.URL
	s.Inbox.serveMail(listeners[4], listeners[5])
	for i, handler := range handlers {
		server := &http.Server{Handler: handler}
		s.servers = append(s.servers, server)
		go server.Serve(listeners[i]) //nolint:errcheck // it returns only once Close has asked it to
	}
	return nil
}

// Set replaces the settings.
func (s *Sandbox) Set(settings Settings) { s.settings.Store(&settings) }

// Wait returns once no request is in flight. A stalled request is in flight
// until its client hangs up. Like the end of a process, it drops the kept connections:
// net/http may hand a cancelled request's error to the next one on its connection.
func (s *Sandbox) Wait() {
	s.flights.wait()
	s.carrier.CloseIdleConnections()
}

// Close ends stalled requests, waits for the others and stops the servers.
// Afterwards nothing writes to the directory. Closing twice is harmless.
func (s *Sandbox) Close() error {
	var errs []error
	s.closeOnce.Do(func() {
		s.flights.ground()
		close(s.closing)
		s.Inbox.close()
		// A client that neither sends nor reads must not hold Close up for ever.
		cut := time.AfterFunc(10*time.Second, func() {
			for _, server := range s.servers {
				server.Close()
			}
		})
		defer cut.Stop()
		s.flights.wait()
		for _, server := range s.servers {
			errs = append(errs, server.Close())
		}
		s.carrier.CloseIdleConnections()
	})
	return errors.Join(errs...)
}

// originHeader tells a server which scheme and host a carried request was meant for.
const originHeader = "X-Sandbox-Origin"

// A carrier takes every request to one of the sandbox's servers.
type carrier struct {
	host string
	next http.RoundTripper
}

func (c carrier) RoundTrip(r *http.Request) (*http.Response, error) {
	carried := r.Clone(r.Context())
	carried.Header.Set(originHeader, r.URL.Scheme+"://"+r.URL.Host)
	carried.URL.Scheme, carried.URL.Host, carried.Host = "http", c.host, ""
	response, err := c.next.RoundTrip(carried)
	if err == nil {
		response.Request = r
	}
	return response, err
}

// flights counts the requests being served.
type flights struct {
	mu       sync.Mutex
	landed   sync.Cond
	count    int
	grounded bool
}

// start reports false once the sandbox is closing.
func (f *flights) start() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.grounded {
		f.count++
	}
	return !f.grounded
}

func (f *flights) end() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.count--
	f.landed.Broadcast()
}

func (f *flights) ground() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.grounded = true
}

func (f *flights) wait() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.count > 0 {
		f.landed.Wait()
	}
}
