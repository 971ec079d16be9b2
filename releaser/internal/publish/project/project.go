// Package project opens a repository for releasing: its refs, the configuration of
// its default branch, and the keys that this trusts.
//
// A [Project] does not change once it is open. Keys are opened when first asked for.
package project

import (
	"context"
	"crypto"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/publish/tag"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/textfile"
	"github.com/slipway/slipway/releaser/version"
)

// A Source says where a project is.
type Source struct {
	Repository string // owner/name
	// Checkout lends its git objects. It may be nil, and nothing in it is believed.
	Checkout *git.Checkout
	// ConfigFile is the configuration's path in the repository.
	ConfigFile string
	// Config, if set, is used and trusted in place of the files in the repository.
	Config *config.Config
}

// A Project is a repository as it was when it was opened. It is safe for concurrent use.
type Project struct {
	Clients
	Source

	Scratch *git.Scratch
	// Temp is a folder that is removed by Close.
	Temp string
	Refs git.Refs
	// Trusted is the default branch's configuration.
	Trusted *config.Config
	Scheme  *version.Scheme
	Site    *pages.Site

	warn      func(format string, args ...any)
	keys      func() ([]crypto.PublicKey, error)
	root      func() (*sign.Root, error)
	sigstore  func() (sigstore, error)
	attesting func() (sigstore, error)
	opening   sync.WaitGroup
	denied    sync.Once
}

// Open lists the remote's refs, reads the settings of its default branch, and fetches
// the tag, which may be empty or absent. Ctx must last until the caller calls [Project.Close].
func Open(ctx context.Context, step *reconcile.Step, clients Clients, source Source, tag string) (_ *Project, err error) {
	clients.Env = git.WithoutRepository(clients.Env) // hooks, suites and Go must not reach the user's clone
	p := &Project{Clients: clients, Source: source, warn: step.Warnf}
	if p.Scratch, err = git.NewScratch(clients.Env, source.Checkout); err != nil {
		return nil, err
	}
	if p.Temp, err = os.MkdirTemp("", "slipway-"); err == nil {
		err = step.Retry().Do(ctx, func() error { return p.readDefaultBranch(ctx, tag) })
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	p.Env = p.withoutCredentials()
	p.keys = once(ctx, step.Retry(), p.openKeys)
	p.root = once(ctx, step.Retry(), p.openRoot)
	p.sigstore = once(ctx, step.Retry(), p.openSigstore)
	p.attesting = once(ctx, step.Retry(), p.openAttesting)
	adopt := &adopter{project: p}
	p.Site = &pages.Site{
		Config: p.Trusted, Scheme: p.Scheme, Tags: p.Tags(), Temp: p.Temp, Scratch: p.Scratch, Remote: p.GitHub.Remote,
		Keys: p.keys, Adopt: adopt.newFeed, Published: adopt.published, Recorded: p.recorded, Provenance: p.recordedProvenance,
		Buckets: p.Buckets, Denied: p.warnOfBucket,
		KeysGiven: len(p.PublicKeys) > 0, Installer: p.installer,
	}
	return p, nil
}

func (p *Project) warnOfBucket(err error) {
	p.denied.Do(func() {
		p.warn("going on without what a bucket may hold: %s\n"+
			"To compare with the charts that other tools put there, give this job credentials that read it, or set its url.", textfile.FirstLine(err.Error()))
	})
}

func once[T any](ctx context.Context, policy retry.Policy, open func(context.Context) (T, error)) func() (T, error) {
	return sync.OnceValues(func() (T, error) {
		return retry.Value(ctx, policy, func() (T, error) { return open(ctx) })
	})
}

// Close removes scratch files. Failing to is no reason to fail a release. P may be nil.
func (p *Project) Close() {
	if p == nil {
		return
	}
	p.opening.Wait()
	_ = p.Scratch.Close()
	_ = os.RemoveAll(p.Temp)
}

func (p *Project) readDefaultBranch(ctx context.Context, tag string) (err error) {
	p.Refs, err = p.Scratch.ListRefs(ctx, p.Origin(), git.TagPrefix+"*", git.BranchPrefix+"*", record.RefPrefix+"*", record.AbandonedPrefix+"*", record.ClaimsRef)
	if err != nil {
		return err
	}
	if p.Refs.DefaultBranch == "" {
		return fault.Refused("%s has no default branch\nPush the project there first.", p.Origin())
	}
	if err := p.Scratch.Fetch(ctx, p.Origin(), p.defaultBranch(), p.Refs.Tag(tag).ID); err != nil {
		return err
	}
	if p.Trusted, err = p.readConfig(ctx, p.defaultBranch(), p.Refs.DefaultBranch); err != nil {
		return err
	}
	if !strings.EqualFold(p.Trusted.GitHub, p.Repository) {
		return p.Trusted.Errorf("github", "%s is for %s, but this run is for %s\nRun it in a checkout of %[1]s.", p.Refs.DefaultBranch, p.Trusted.GitHub, p.Repository)
	}
	p.Scheme, err = p.Trusted.Scheme()
	return err
}

func (p *Project) defaultBranch() git.ID { return p.Refs.Branch(p.Refs.DefaultBranch) }

// ExportDefaultBranch writes the default branch, as it was when the project was opened, into an empty folder.
func (p *Project) ExportDefaultBranch(ctx context.Context, dir string) error {
	_, err := p.Scratch.Export(ctx, git.Revision{Commit: p.defaultBranch()}, dir)
	return err
}

// readConfig loads the configuration of a commit. Where names the commit in messages.
func (p *Project) readConfig(ctx context.Context, commit git.ID, where string) (*config.Config, error) {
	if p.Config != nil {
		return p.Config, nil
	}
	data, err := p.Scratch.ReadFile(ctx, commit, p.ConfigFile, config.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Invalid("%s has no %s in %s\nA release reads it from the tag, and its trust settings from the default branch: commit and push it to both.",
			p.Repository, p.ConfigFile, where)
	} else if err != nil {
		return nil, err
	}
	return config.Parse(where+":"+p.ConfigFile, data, p.Repository)
}

// ConfigAt returns the configuration that a fetched commit is built with: its own, under the trusted settings.
func (p *Project) ConfigAt(ctx context.Context, commit git.ID, tag string) (*config.Config, error) {
	tagged, err := p.readConfig(ctx, commit, tag)
	if err != nil {
		return nil, err
	}
	if !p.Trusted.IsRepository(tagged.GitHub) {
		return nil, tagged.Errorf("github", "%s is for %s, but this run is for %s\n"+
			"If the repository was renamed, add \"formerly: [%[2]s]\" to the configuration on the default branch.", tag, tagged.GitHub, p.Repository)
	}
	return tagged.Under(p.Trusted), nil
}

// Origin returns the project's git remote.
func (p *Project) Origin() git.Remote { return p.GitHub.Remote(p.Repository) }

// SourceURL returns the repository's page.
func (p *Project) SourceURL() string { return p.ServerURL + "/" + p.Repository }

// Tags returns the remote's tags that belong to a channel.
func (p *Project) Tags() []version.Tag { return p.Scheme.Tags(p.Refs.Names(git.TagPrefix)) }

// ChartTags returns the remote's tags that release the charts alone, lowest first.
func (p *Project) ChartTags() []version.Tag { return p.Scheme.ChartTags(p.Refs.Names(git.TagPrefix)) }

// IsSealed reports whether the tag had a seal when the project was opened.
func (p *Project) IsSealed(tag string) bool { return p.Refs.ByName[record.RefPrefix+tag].ID != "" }

// Seals returns the store of the project's records.
func (p *Project) Seals() (record.Store, error) {
	trust, err := p.Trust()
	return record.Store{Scratch: p.Scratch, Remote: p.Origin(), Repository: p.Repository, Formerly: p.Trusted.Formerly, Trust: trust}, err
}

// Claims returns the version names that were claimed when the project was opened. It needs no key.
func (p *Project) Claims(ctx context.Context) (*record.Claims, error) {
	return record.Store{Scratch: p.Scratch, Remote: p.Origin()}.ClaimsIn(ctx, p.Refs)
}

// Seal returns the verified seal of a tag as refs lists it, or nil. Its record has its Settings.
func (p *Project) Seal(ctx context.Context, refs git.Refs, tag string) (*record.Seal, error) {
	seals, err := p.Seals()
	if err != nil {
		return nil, err
	}
	seal, err := seals.LoadIn(ctx, refs, tag)
	if err != nil || seal == nil || seal.Settings != nil {
		return seal, err
	}
	if err := p.Scratch.Fetch(ctx, p.Origin(), git.ID(seal.Commit)); err != nil {
		return nil, err
	}
	cfg, err := p.ConfigAt(ctx, git.ID(seal.Commit), tag)
	if err != nil {
		return nil, err
	}
	seal.Settings = record.SettingsOf(cfg)
	return seal, nil
}

// currentSeal returns nil unless the tag has a seal that verifies and is not abandoned.
// It lists the seal afresh, since another run may have made it after the project was opened.
func (p *Project) currentSeal(ctx context.Context, tag string) (*record.Seal, error) {
	refs, err := p.Scratch.ListRefs(ctx, p.Origin(), record.RefPrefix+tag, record.AbandonedPrefix+tag)
	if err != nil || refs.ByName[record.AbandonedPrefix+tag].ID != "" {
		return nil, err
	}
	seal, err := p.Seal(ctx, refs, tag)
	if errors.Is(err, fault.ErrRefused) {
		return nil, nil
	}
	return seal, err
}

func (p *Project) recorded(ctx context.Context, tag string) (channel string, release *feed.Release, err error) {
	seal, err := p.currentSeal(ctx, tag)
	if err != nil || seal == nil {
		return "", nil, err
	}
	return seal.Channel, new(p.FeedEntry(seal.Record, seal.Time)), nil
}

// FeedEntry returns a record's release as the feed describes it, with today's links.
func (p *Project) FeedEntry(rec *record.Record, now time.Time) feed.Release {
	return rec.FeedEntry(record.Links{SourceURL: p.SourceURL(), Archive: p.Site.WithIndex(rec.Settings.Index).ArchiveLink}, now)
}

// Archives returns a fetcher of published charts that makes at most maxRequests API requests, or with 0 any number.
func (p *Project) Archives(maxRequests int) *pages.Archives {
	return &pages.Archives{Registry: p.Registry, GitHub: p.GitHub.API, Repository: p.Repository, Temp: p.Temp, MaxRequests: maxRequests}
}

// TagPolicy reads the signers from the default branch. Only a configuration
// that was handed in may name a file on this machine.
func (p *Project) TagPolicy(ctx context.Context) (*tag.Policy, error) {
	var signers []byte
	var err error
	switch file := p.Trusted.Tags.Signers; {
	case !path.IsAbs(file):
		signers, err = p.Scratch.ReadFile(ctx, p.defaultBranch(), file, tag.MaxSignersSize)
	case p.Config == nil:
		err = p.Trusted.Errorf("tags.signers", "%q is outside the repository\nWrite a path relative to its root.", file)
	default:
		signers, err = textfile.ReadFile(file, tag.MaxSignersSize)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return tag.NewPolicy(p.Trusted, signers)
}

// TagOrigin returns what a tag is checked against.
func (p *Project) TagOrigin() tag.Origin {
	return tag.Origin{Remote: p.Origin(), Refs: p.Refs, Scratch: p.Scratch}
}

// Vars returns what the templates of a release see before anything is built.
func Vars(cfg *config.Config, tagged version.Tag, commit string, when time.Time) config.Vars {
	if tagged.Version.IsChart() { // all but the charts' version is the application's
		vars := Vars(cfg, version.Tag{Name: tagged.Application, Channel: tagged.Channel, Version: tagged.Version.Application()}, commit, when)
		vars.ChartVersion = tagged.Version.Chart().String()
		return vars
	}
	// Outside the default channel a chart is a pre-release, so a plain `helm install` passes it over.
	chartVersion := tagged.Version.String()
	switch {
	case tagged.Channel == cfg.Channels[0].Name:
	case tagged.Version.Prerelease() == "":
		chartVersion += "-" + tagged.Channel
	default:
		chartVersion += "." + tagged.Channel
	}
	return config.Vars{Project: cfg.Project, Tag: tagged.Name, Version: tagged.Version.String(), Channel: tagged.Channel,
		Commit: commit, Time: when, ChartVersion: chartVersion}
}

// VarsOf returns what the templates of another release saw, as far as its tag tells.
func (p *Project) VarsOf(tagged version.Tag) config.Vars {
	return Vars(p.Trusted, tagged, string(p.Refs.Tag(tagged.Name).Peeled), time.Time{})
}

// ImageTag returns the version tag that an image of another release would have.
func (p *Project) ImageTag(image config.Image, of version.Tag) (string, error) {
	name, err := p.VarsOf(of).Expand(image.Tag)
	return strings.ReplaceAll(name, "+", "_"), err
}
