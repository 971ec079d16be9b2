// Package packagemanager holds the targets for a formula in a Homebrew tap and a manifest in a krew index.
//
// Each is one file that follows from the record of its channel's head. It is overwritten only if it has
// Slipway's mark. One that a person or GoReleaser made is replaced by a pull request that a person merges.
package packagemanager

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/bump"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/publish/target/downstream"
	"github.com/slipway/slipway/releaser/version"
)

// MaxFileSize is the largest formula or manifest that is read.
const MaxFileSize = 1 << 20

// The package managers, as steps and findings name them.
const (
	Homebrew = "homebrew"
	Krew     = "krew"
)

// A Package is one formula or manifest of the configuration.
type Package struct {
	Manager string
	// At is its key path.
	At string
	config.Destination
	config.Listing
	Credentials config.Credentials
	// Locate returns the file's path on a branch.
	Locate func(context.Context, *git.Snapshot) (string, error)
	// render returns the file without its mark, or nil if the release has no download for it.
	render func(release) ([]byte, error)
}

// Packages lists the formulae and manifests of a configuration.
func Packages(cfg *config.Config) (all []Package) {
	for i, settings := range cfg.Homebrew {
		f := formula{settings}
		all = append(all, Package{Manager: Homebrew, At: cfg.Homebrew.At(Homebrew, i), Destination: f.Destination, Listing: f.Listing,
			Credentials: config.HomebrewCredentials(), Locate: f.locate, render: f.render})
	}
	for i, settings := range cfg.Krew {
		p := plugin{settings}
		all = append(all, Package{Manager: Krew, At: cfg.Krew.At(Krew, i), Destination: p.Destination, Listing: p.Listing,
			Credentials: config.KrewCredentials(), Locate: p.locate, render: p.render})
	}
	return all
}

// BranchPrefix and a tag name the branch of the package's pull request.
func (p Package) BranchPrefix() string { return "slipway/" + p.Manager + "/" + p.Name + "-" }

// IsIn reports whether a record has a download for the package.
func (p Package) IsIn(rec *record.Record) bool {
	data, _ := p.render(release{Record: rec}) // the target reports an error
	return data != nil
}

// A release is a record, with the place of its assets.
type release struct {
	*record.Record
	sourceURL string
}

func (r release) url(d feed.Download) string {
	return r.sourceURL + "/releases/download/" + url.PathEscape(r.Tag) + "/" + url.PathEscape(d.Asset)
}

func (r release) sha256(d feed.Download) string {
	return strings.TrimPrefix(r.AssetDigest(d.Asset), "sha256:")
}

// A Target is one formula or manifest.
type Target struct {
	Package   Package
	Config    *config.Config
	Scheme    *version.Scheme
	SourceURL string
	// GitHub reaches the project's own repository.
	GitHub *github.Client
	// Feed reads the feed as it is now.
	Feed func(context.Context) (*feed.Feed, error)
	// Record returns a tag's verified record with its downloads, or nil if it has none.
	Record  func(ctx context.Context, tag string) (*record.Record, error)
	Connect downstream.Connector
	Scratch *git.Scratch
	Env     []string // for git
	Now     func() time.Time
}

// Name implements [target.Target].
func (t *Target) Name() string { return t.Package.Manager }

func (t *Target) covers(tagged version.Tag) bool {
	channel, _ := downstream.ChannelOf(tagged, t.Scheme, t.Feed)
	return channel == t.Package.Channel
}

func (t *Target) connect(ctx context.Context, step *reconcile.Step, tagged version.Tag) (r *downstream.Repository, err error) {
	p := t.Package
	r = &downstream.Repository{
		Config: t.Config, At: p.At, Destination: p.Destination, Credentials: p.Credentials, Surface: p.Manager, Title: downstream.Updating(p.Name),
		BranchPrefix: p.BranchPrefix(), Edit: t.edit, Scratch: t.Scratch, Now: t.Now, Did: func(text string) { step.Did("%s", text) },
	}
	if t.Config.IsRepository(p.GitHub) {
		r.Title = func(tag string) string { return bump.PackageSubject(p.Manager, p.Name, tag) }
	}
	r.Channel, r.Releases = downstream.ChannelOf(tagged, t.Scheme, t.Feed)
	r.GitHub, r.Remote, err = t.Connect(ctx)
	return r, err
}

// Check also refuses a release that would have to overwrite somebody else's file.
func (t *Target) Check(ctx context.Context, step *reconcile.Step, c target.Candidate) error {
	if !t.covers(c.Tag) {
		return nil
	}
	if err := target.CheckPublicAssets(ctx, t.GitHub, t.Config, t.Package.At); err != nil {
		return err
	}
	repository, err := t.connect(ctx, step, c.Tag)
	if err != nil {
		return err
	}
	branch, err := repository.Check(ctx)
	if err != nil {
		return err
	}
	have, err := t.read(ctx, branch)
	if err != nil {
		return err
	}
	if c.Tag.Version.Prerelease() != "" || have.author != stranger && have.isAtLeast(c.Tag.Version) {
		return nil // this release leaves the file as it is
	}
	if cause, fix := have.obstacle(t.Config, t.Package); cause != "" {
		return fault.Refused("%s: %s\n%s", t.Package.GitHub, cause, fix)
	}
	return repository.CheckProtection(ctx, step, branch)
}

// Plan implements [target.Target].
func (t *Target) Plan(in target.Input) target.Plan {
	if !t.covers(in.Tag) {
		return target.Plan{}
	}
	return downstream.TargetPlan(t.Package.Manager, t.Package.GitHub, func(ctx context.Context, step *reconcile.Step) (reconcile.Plan, error) {
		repository, err := t.connect(ctx, step, in.Tag)
		if err != nil {
			return reconcile.Plan{}, err
		}
		return repository.Plan(ctx)
	})
}

func (t *Target) read(ctx context.Context, branch downstream.Branch) (existing, error) {
	name, err := t.Package.Locate(ctx, branch.Snapshot)
	if err != nil {
		return existing{}, err
	}
	data, err := branch.ReadFile(ctx, name, MaxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return existing{path: name}, nil
	}
	return inspect(t.Config, t.Scheme, name, data), err
}

func (t *Target) edit(ctx context.Context, branch downstream.Branch, channel *feed.Channel) (downstream.Change, error) {
	have, err := t.read(ctx, branch)
	if err != nil {
		return downstream.Change{}, err
	}
	if write, waiting := have.decide(t.Config, t.Package, channel); !write {
		return downstream.Change{Waiting: waiting}, nil
	}
	head, withdrawn := downstream.Head(channel), have.withdrawn(channel)
	want, err := t.render(ctx, head)
	if err == nil && want == nil && withdrawn != "" {
		want, err = t.restore(ctx, branch, have.path, head)
	}
	switch {
	case err != nil:
		return downstream.Change{}, err
	case want == nil && withdrawn != "":
		return downstream.Change{Waiting: have.path + " still names the withdrawn " + withdrawn + ", and no record has a download of " + head.Tag + " for it; change it by hand"}, nil
	case want == nil && !have.isAtLeast(head.Version):
		return downstream.Change{Waiting: have.path + " is left as it is, since no record has a download of " + head.Tag + " for it"}, nil
	case want == nil || bytes.Equal(want, have.data):
		return downstream.Change{}, nil
	}
	return downstream.Change{Files: map[string]git.File{have.path: {Data: want}}}, nil
}

// render returns nil if the head has no record, or no download for the package.
func (t *Target) render(ctx context.Context, head feed.ID) ([]byte, error) {
	rec, err := t.Record(ctx, head.Tag)
	if err != nil || rec == nil {
		return nil, err
	}
	data, err := t.Package.render(release{rec, t.SourceURL})
	return t.marked(data), err
}

// restore returns the file as it last was for a head that Slipway did not release, or nil.
func (t *Target) restore(ctx context.Context, branch downstream.Branch, name string, head feed.ID) ([]byte, error) {
	data, err := git.FindRevision(ctx, t.Env, branch.Remote, branch.Commit, name, MaxFileSize, func(data []byte) bool {
		earlier := inspect(t.Config, t.Scheme, name, data)
		return earlier.author != stranger && earlier.hasVersion && earlier.version.Compare(head.Version) == 0
	})
	return t.marked(data), err
}

func (t *Target) marked(data []byte) []byte {
	if data == nil || bytes.HasPrefix(data, []byte(t.Config.GeneratedLine())) {
		return data
	}
	return slices.Concat([]byte(t.Config.GeneratedLine()+"\n"), data)
}
