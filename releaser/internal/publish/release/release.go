// Package release takes a signed tag to a published release. It is the only
// package that knows the order of the steps:
//
//	prepare   check -> build -> compare -> gate -> stage -> seal
//	ship      restore -> promote -> publish -> pages -> pointers -> website -> read back -> announce
//
// Preparing makes nothing public, and any number of runs may do it at once.
// The seal is one atomic write that picks a winner. Shipping works from the
// winner's record, on any machine, and may be repeated: every write is the
// second half of a [flow.Look], so a finished release gets none.
//
// No step knows whether the run is dry. That depends on the [World] alone.
package release

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/announce"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/version"
)

// A World is everything outside that a release reads or writes.
type World struct {
	// ServerURL is GitHub as people see it, for links.
	ServerURL string
	// GitHub reaches the project's repository and its pages; Website the website's.
	// A zero Website leaves the website out.
	GitHub, Website Forge
	// WebsiteApp, if set, stands in for Website where the configuration names a GitHub App.
	WebsiteApp func(context.Context, github.Grant) (Forge, error)
	// Registry is where images and charts are published.
	Registry *oci.Client
	// Served reads what users are served, such as the pages site.
	Served http.RoundTripper
	// Live reads the website's served pages. Nil leaves them out.
	Live     http.RoundTripper
	Sigstore Sigstore
	Outlets  announce.Outlets
	// InputRegistry and InputWeb read base images and chart dependencies.
	InputRegistry *oci.Client
	InputWeb      http.RoundTripper

	// Key opens the private key that the configuration names, such as env://COSIGN_PRIVATE_KEY.
	Key func(reference string) (crypto.Signer, error)
	// PublicKeys, if set, stand in for those of Key, so that verifying needs no secret.
	PublicKeys []crypto.PublicKey

	Env   []string // for child programs; free of credentials
	Now   func() time.Time
	Retry retry.Policy
	// Version is Slipway's own. Builder and Invocation go into provenance.
	Version, Builder, Invocation string
}

// A Forge is GitHub as one token sees it.
type Forge struct {
	API    *github.Client
	Remote func(repository string) git.Remote
}

// A Request names a release.
type Request struct {
	Tag        string
	Repository string // owner/name
	// Checkout lends its git objects. It may be nil, and nothing in it is believed.
	Checkout *git.Checkout
	// ConfigFile is the configuration's path in the repository.
	ConfigFile string
	// Config, if set, is used and trusted in place of the files in the repository.
	Config *config.Config
	// Dist receives what is built.
	Dist string

	// Results are folders that `slipway build` and `slipway gate` have filled elsewhere.
	Results []string

	UntilSeal bool
	// Reannounce repeats announcements that were made before.
	Reannounce bool
	// Marks are added to those in the tag's message.
	Marks record.Marks
	// SkipGate holds the reason for each check of the gate that is not to run.
	SkipGate map[string]string
	// EngineOptional keeps the gate to this machine, and has it skip what it cannot get there.
	EngineOptional bool
	// Offline keeps the gate from fetching a node image or an earlier release.
	Offline bool

	Observe flow.Observer
	Output  io.Writer // gets what hooks and suites print
}

// A State is how far a release has come.
type State string

// The states that a run can end in.
const (
	Sealed    State = "sealed"
	Released  State = "released"
	Withdrawn State = "withdrawn"
)

// A Result is what is where.
type Result struct {
	Tag   string `json:"tag"`
	State State  `json:"state"`
	// Changed says whether this run wrote anything.
	Changed  bool           `json:"changed"`
	URL      string         `json:"url,omitempty"`
	Record   *record.Record `json:"record"`
	Findings []flow.Finding `json:"findings"`
}

// A run is one attempt at one release. [run.open] fills in the fields; steps only read them.
type run struct {
	World
	Request

	temp      string
	scratch   *git.Scratch
	refs      git.Refs
	trusted   *config.Config // the default branch's
	cfg       *config.Config // the tagged commit's, under the trusted settings
	scheme    *version.Scheme
	keys      []crypto.PublicKey // those whose records, signatures and feeds are accepted
	site      *pages.Site
	workflows *sign.Workflows // nil if no identity is trusted
	keyless   *sign.Keyless   // nil if a key signs

	openingKeys  sync.WaitGroup // until keys, workflows and keyless may be read
	adoption     adoption
	assetDigests sync.Map // by asset id, where the server gives none
	changed      atomic.Bool
}

func newRun(w World, req Request) (*run, error) {
	temp, err := os.MkdirTemp("", "slipway-")
	if err != nil {
		return nil, err
	}
	scratch, err := git.NewScratch(w.Env, req.Checkout)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(temp))
	}
	return &run{World: w, Request: req, temp: temp, scratch: scratch}, nil
}

// close removes scratch files. Failing to is no reason to fail a release.
func (r *run) close() {
	_ = r.scratch.Close()
	_ = os.RemoveAll(r.temp)
}

// Run releases a tag, or finishes its release.
func Run(ctx context.Context, w World, req Request) (*Result, error) {
	r, err := newRun(w, req)
	if err != nil {
		return nil, err
	}
	defer r.close()
	s, err := r.prepare(ctx)
	if err != nil {
		return nil, err
	}
	result := &Result{Tag: req.Tag, State: Released, Record: s.Record}
	switch {
	case s.withdrawn:
		result.State = Withdrawn
	case req.UntilSeal:
		if !s.shipped {
			result.State = Sealed
		}
		result.Findings, err = s.hold(ctx)
	default:
		result.URL = r.releaseURL(req.Tag)
		result.Findings, err = s.ship(ctx)
	}
	result.Changed = r.changed.Load()
	return result, err
}

// prepare returns the sealed release: the one that was there, this run's, or that of a run that was faster.
func (r *run) prepare(ctx context.Context) (*shipment, error) {
	first := flow.New(r.Observe)
	check := flow.Add(first, "check", r.check)
	err := first.Run(ctx)
	if err == nil && check.Value().sealed != nil {
		return check.Value().sealed, nil
	}
	if err == nil {
		var s *shipment
		if s, err = r.makeSeal(ctx, check.Value()); err == nil {
			return s, nil
		}
	}
	// The winner removes this run's draft and publishes the release, which makes any step here fail.
	if r.site != nil && ctx.Err() == nil {
		if s := r.overtaken(ctx); s != nil {
			return s, nil
		}
	}
	return nil, err
}

func (r *run) makeSeal(ctx context.Context, c *candidate) (*shipment, error) {
	if len(r.Results) == 0 {
		defer r.startCluster(ctx, c, "")()
	}
	g := flow.New(r.Observe)
	built := flow.Add(g, "build", func(ctx context.Context, t *flow.Task) (*artifacts, error) {
		// The network is idle meanwhile. If this fails, compare tries again and reports it.
		var early sync.WaitGroup
		defer early.Wait()
		early.Go(func() { _ = r.site.Prefetch(ctx, c.tag.Tag.Channel) })
		return r.build(ctx, t, c.source)
	})
	draft := flow.Add(g, "compare", func(ctx context.Context, t *flow.Task) (*record.Record, error) {
		return r.compare(ctx, t, c, built.Value())
	}, built)
	tested := flow.Add(g, "gate", func(ctx context.Context, t *flow.Task) (record.Gate, error) {
		return r.gate(ctx, t, c, built.Value())
	}, draft)
	staged := flow.Add(g, "stage", func(ctx context.Context, t *flow.Task) (*shipment, error) {
		return r.stage(ctx, t, *draft.Value(), tested.Value(), built.Value())
	}, tested)
	sealed := flow.Add(g, "seal", func(ctx context.Context, t *flow.Task) (*shipment, error) {
		return staged.Value().seal(ctx, t)
	}, staged)
	if err := g.Run(ctx); err != nil {
		return nil, err
	}
	return sealed.Value(), nil
}

// hold makes sure that a sealed release is ready to ship, and makes nothing public.
func (s *shipment) hold(ctx context.Context) ([]flow.Finding, error) {
	g := flow.New(s.Observe)
	restored := flow.Add(g, "restore", s.restore)
	if err := g.Run(ctx); err != nil {
		return nil, err
	}
	return restored.Value(), nil
}

func (s *shipment) ship(ctx context.Context) ([]flow.Finding, error) {
	g := flow.New(s.Observe)
	var staged []flow.Dependency
	if !s.justStaged {
		staged = append(staged, flow.Add(g, "restore", s.restore))
	}
	promoted := g.Do("promote", s.promote, staged...)
	published := g.Do("publish", s.publish, promoted)
	served := g.Do("pages", s.updatePages, published)
	read := flow.Add(g, "read back", s.readBack, s.line.follow(g, served))
	last := read
	if len(s.owed()) > 0 {
		last = flow.Add(g, "announce", func(ctx context.Context, t *flow.Task) ([]flow.Finding, error) {
			return s.announce(ctx, t, read.Value())
		}, read)
	}
	if err := g.Run(ctx); err != nil {
		return nil, err
	}
	return last.Value(), nil
}

// settle carries out looks and notes whether that took a write.
func (r *run) settle(ctx context.Context, t *flow.Task, looks ...flow.Look) (flow.Outcome, error) {
	outcome, err := flow.Settle(ctx, r.policy(t), looks...)
	if outcome.Written() > 0 {
		r.changed.Store(true)
	}
	return outcome, err
}

// policy is the retry policy, telling the step's audience of each wait.
func (r *run) policy(t *flow.Task) retry.Policy {
	p := r.Retry
	p.Notify = func(err error, wait time.Duration) {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		t.Log(fmt.Sprintf("%s; trying again in %s", cause, wait.Round(100*time.Millisecond)))
	}
	return p
}

func (r *run) origin() git.Remote { return r.GitHub.Remote(r.Repository) }
func (r *run) sourceURL() string  { return r.ServerURL + "/" + r.Repository }

func (r *run) releaseURL(tag string) string {
	return r.sourceURL() + "/releases/tag/" + url.PathEscape(tag)
}

// count spells a number of things.
func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
