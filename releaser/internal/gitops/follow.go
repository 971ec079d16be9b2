// Package gitops is `slipway follow`: it moves the versions in a GitOps repository to the
// release that the operator's policy would take next, in the work tree or in one pull request.
//
// The files say which release is installed. A lock file beside them holds the feed's sequence
// and keys, and the moves that were made. Its earlier versions count too, so that a revert
// forgets nothing, and shows that a person has declined a release.
package gitops

import (
	"cmp"
	"context"
	"crypto"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/cluster/policy"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/gitops/pin"
	"github.com/slipway/slipway/releaser/internal/publish/git"
)

// A Request says which files follow which feed, and by what policy.
type Request struct {
	// Paths are files and folders, from the repository's root.
	Paths []string
	// Name tells this set of files from others that follow the same feed. The default is the project's.
	Name string
	// Repository is owner/name, if it is known. With Name it gives the place in a rollout.
	Repository string

	Source  *source.Client
	FeedURL string
	Keys    []crypto.PublicKey
	// AcceptExpired accepts a feed in a registry that has expired.
	AcceptExpired bool
	Channel       string
	// Copies are repositories, besides those that the feed names, which hold the project's charts and images.
	Copies []string
	// SkipCopyCheck takes it on trust that they have each release.
	SkipCopyCheck bool

	Range, Approved, Kubernetes string
	Soak                        v1alpha1.Duration
	SecuritySkipsSoak           bool
	// StepWait is how long the cluster gets for a release that it must run before the next.
	StepWait time.Duration
	// From is the release that the files are at, for versions that the feed does not describe.
	From string
	// Retry is a release that a person has declined, and now wants after all.
	Retry string

	DryRun bool
	Now    time.Time
}

// The reasons that are not those of an Installation's condition UpToDate.
const (
	ReasonDeclined          = "Declined"          // a person has reverted the move, or closed its pull request
	ReasonUncommitted       = "Uncommitted"       // the files are at a release that the cluster must run first, and no commit has it
	ReasonWaitingForCluster = "WaitingForCluster" // such a release was committed within [Request.StepWait]
)

// A Result is what a run has found and done.
type Result struct {
	Project string `json:"project"`
	Channel string `json:"channel"`
	// From is the release that the files were at. To is empty if they stay there, and is on the way to Target.
	From    string `json:"from"`
	To      string `json:"to,omitempty"`
	Target  string `json:"target,omitempty"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// FeedExpired is when the feed expired, if it has and that is accepted.
	FeedExpired time.Time `json:"feedExpired,omitzero"`
	// Withdrawn is set if From is.
	Withdrawn *feed.Withdrawal `json:"withdrawn,omitempty"`
	// After is From, if To is not for every cluster that lags behind the files.
	After string `json:"after,omitempty"`
	Edits []Edit `json:"edits,omitempty"`
	// Ignored describes what has the name of one of the project's charts or images, and comes from elsewhere or has no effect.
	Ignored []string `json:"ignored,omitempty"`
	Reviews []Review `json:"reviews,omitempty"`
	// Changed says that something was written, or in a dry run would be. Files are those of the move, and the lock.
	Changed     bool         `json:"changed"`
	Files       []string     `json:"files,omitempty"`
	PullRequest *PullOutcome `json:"pullRequest,omitempty"`
	DryRun      bool         `json:"dryRun,omitempty"`
}

// An Edit is one value that changes.
type Edit struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Object string `json:"object"`
	From   string `json:"from"`
	To     string `json:"to"`
}

func (r Request) spec() *v1alpha1.InstallationSpec {
	return &v1alpha1.InstallationSpec{VersionRange: r.Range, Upgrade: v1alpha1.UpgradePolicy{
		Mode: v1alpha1.ModeAuto, Approved: r.Approved, Soak: r.Soak, Security: v1alpha1.SecurityPolicy{SkipSoak: r.SecuritySkipsSoak},
	}}
}

// inFlags turns the policy's words for an Installation's fields into those for the flags.
var inFlags = strings.NewReplacer("set spec.upgrade.approved to ", "run with --approve ", "versionRange", "--range",
	"The spec allows", "The policy allows", ", or name that release in version", "")

// named checks the request and gives it its default name. This read of the feed only names the project.
func (r Request) named(ctx context.Context) (Request, error) {
	if err := policy.Check(r.spec()); err != nil {
		return r, fault.Invalid("%s", inFlags.Replace(err.Error()))
	}
	if r.AcceptExpired && !airgap.IsAddress(r.FeedURL) {
		return r, source.ErrNotInRegistry
	}
	if r.Name == "" {
		read, err := r.Source.Feed(ctx, r.FeedURL, feed.Trust{Keys: r.Keys, AllowExpired: true})
		if err != nil {
			return r, err
		}
		r.Name = read.Project
	}
	if !validName.MatchString(r.Name) {
		return r, fault.Invalid("%.80q cannot name a file and a branch\nGive --name with letters, digits and dashes.", r.Name)
	}
	return r, nil
}

// A plan is the decision for one state of the files.
type plan struct {
	Request
	product   product
	pins      []pin.Pin // the project's
	installed feed.ID
	next      *feed.Release // nil if the files stay
	// changes are without the lock.
	changes map[string]git.File
	// lock has seen the feed, and not yet the move.
	lock   lock
	result Result
}

// decide reads the feed and the files, and asks the policy.
func (r Request) decide(ctx context.Context, files tree, known lock) (*plan, error) {
	p := &plan{Request: r, lock: known}
	read, err := p.lock.readFeed(ctx, r)
	if err != nil {
		return nil, err
	}
	name := cmp.Or(r.Channel, read.DefaultChannel)
	if read.Channels[name] == nil {
		return nil, fault.Invalid("%s has no channel %q\nChoose one of these with --channel: %s.",
			read.Project, name, strings.Join(slices.Sorted(maps.Keys(read.Channels)), ", "))
	}
	p.product = product{name: read.Project, channel: read.Channels[name], feedURL: r.FeedURL, copies: r.Copies}
	p.result = Result{Project: read.Project, Channel: name, DryRun: r.DryRun}
	if !r.Now.Before(read.Expires) {
		p.result.FeedExpired = read.Expires
	}
	if p.pins, p.result.Ignored, err = p.product.findPins(ctx, files, r.Paths); err != nil {
		return nil, err
	}
	if err := p.lock.claim(ctx, files, r.Name, p.pins); err != nil {
		return nil, err
	}
	if p.installed, err = p.product.installed(p.pins, r.From); err != nil {
		return nil, err
	}
	declined := slices.DeleteFunc(p.lock.declined(p.product.channel, p.installed), func(tag string) bool { return p.product.tagOf(r.Retry) == tag })
	listed, waiting := p.product.listed(p.pins)
	decision, err := p.choose(ctx, policy.Input{
		Spec: r.spec(), Channel: listed, Registry: read.Registry, Installed: p.installed, Packages: p.product.packages(p.pins),
		Kubernetes: r.Kubernetes, Failed: declined, Identity: r.Repository + "/" + r.Name, Now: r.Now,
	})
	if waiting != "" && decision.Reason == v1alpha1.ReasonNewest {
		decision.Message = "The charts of " + waiting + " are in no Helm repository until the project's next chart release"
	}
	p.note(decision)
	return p, err
}

func (p *plan) note(d policy.Decision) {
	r := &p.result
	r.From, r.Target, r.Reason, r.Message, r.Withdrawn = p.installed.Tag, d.Target, d.Reason, inFlags.Replace(d.Message), d.Withdrawn
	if p.next = d.Next; p.next != nil {
		r.To = p.next.Tag
		from := cmp.Or(p.product.channel.Find(r.From), &feed.Release{})
		if r.Withdrawn == nil && (from.Required || p.next.UpgradeFrom != "") {
			r.After = r.From
		}
	}
	if d.Failed != "" {
		r.Reason = ReasonDeclined
		r.Message = d.Failed + " was reverted, or its pull request was closed: to take it after all, run with --retry " + d.Failed
	}
}

// prepare works out the files of the move, and what it means for their values.
func (p *plan) prepare(ctx context.Context, files tree) (err error) {
	if p.next == nil {
		return nil
	}
	charts := &archives{source: p.Source, feedURL: p.FeedURL}
	m := move{product: p.product, from: p.installed, to: p.next, files: files, charts: charts}
	if p.changes, p.result.Edits, err = m.changes(ctx, p.pins); err != nil {
		return err
	}
	p.result.Reviews, err = m.review(ctx, p.pins, p.Repository)
	return err
}

// withLock returns the changes, and the lock with the move in it.
func (p *plan) withLock(changes map[string]git.File) map[string]git.File {
	l := p.lock
	l.Closed = nil
	if p.next != nil {
		l.addMove(lockedMove{From: p.installed.Tag, To: p.next.Tag})
	}
	all := map[string]git.File{lockPath(p.Name): {Data: l.encode()}}
	maps.Copy(all, changes)
	return all
}
