// Package release takes a signed tag to a published release. It holds the order
// of the steps and the list of targets:
//
//	prepare   check -> build -> compare -> gate -> stage -> seal
//	ship      restore -> each target -> read back -> repair -> announce -> publishers
//
// Shipping works from the sealed record, on any machine, and may be repeated:
// every write is planned from a read, so a finished release gets none.
// A dry run is the same steps with other [project.Clients].
package release

import (
	"context"
	"slices"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/prepare"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/version"
)

// A Request names a release.
type Request struct {
	prepare.Request
	// UntilSeal stops before anything is public.
	UntilSeal bool
	// Reannounce repeats announcements that were made before.
	Reannounce bool
	// SkipPublishers starts none of the commands of the project's own publishers.
	SkipPublishers bool
}

// A State is how far a release has come.
type State string

// The states that a run can end in.
const (
	Sealed    State = "sealed"
	Released  State = "released"
	Withdrawn State = "withdrawn"
	Abandoned State = "abandoned"
)

// A Result is what is where.
type Result struct {
	Tag   string `json:"tag"`
	State State  `json:"state"`
	// Changed says whether this run wrote anything.
	Changed  bool                `json:"changed"`
	URL      string              `json:"url,omitempty"`
	Record   *record.Record      `json:"record"`
	Findings []reconcile.Finding `json:"findings"`
	// Changes is this run's comparison with an earlier release, if it made one. The record keeps the findings.
	Changes *prepare.Changes `json:"-"`
}

// A sealedRelease is where preparing ends and shipping starts.
type sealedRelease struct {
	in    target.Input
	state State
	// justStaged says that this run staged it, so nothing has had time to vanish.
	justStaged bool
}

// Run releases a tag, or finishes its release.
func Run(ctx context.Context, clients project.Clients, req Request) (*Result, error) {
	var (
		w         *prepare.Workspace
		list      target.List
		candidate *prepare.Candidate
		sealed    *sealedRelease
	)
	defer func() { w.Close() }()
	steps := reconcile.NewRunner(req.Observe, clients.Retry)
	err := steps.Do(ctx, "check", func(ctx context.Context, step *reconcile.Step) (err error) {
		if w, err = prepare.Open(ctx, step, clients, req.Request); err != nil {
			return err
		}
		w.Project.OpenKeysEarly()
		list = targets(w.Project, req)
		if w.Project.IsSealed(req.Tag) {
			sealed, err = checkSealed(ctx, step, w, list)
		} else {
			candidate, err = w.Check(ctx, step, list)
		}
		return err
	})
	if err == nil && candidate != nil {
		sealed, err = seal(ctx, steps, candidate, list, announcementTarget(w.Project, req).Audiences(candidate.Tag()))
	}
	if err != nil {
		// The winner removes this run's draft and publishes the release, which makes any step before the seal fail.
		if sealed = overtaken(ctx, steps, w); sealed == nil {
			return nil, err
		}
	}

	result := &Result{Tag: req.Tag, State: sealed.state, Record: sealed.in.Seal.Record}
	if candidate != nil {
		result.Changes = candidate.Changes()
	}
	switch {
	case sealed.state == Withdrawn:
		return result, nil
	case req.UntilSeal:
		result.Findings, err = restore(ctx, steps, list, sealed.in)
	default:
		result.State, result.URL = Released, record.ReleaseURL(w.Project.SourceURL(), req.Tag)
		result.Findings, err = ship(ctx, steps, w.Project, list, sealed)
	}
	result.Changed = steps.Changed()
	return result, err
}

// seal runs the steps from the build to the seal.
func seal(ctx context.Context, steps *reconcile.Runner, c *prepare.Candidate, list target.List, audiences []string) (*sealedRelease, error) {
	defer c.StartCluster(ctx)()
	built, err := reconcile.Value(ctx, steps, "build", c.Build)
	if err != nil {
		return nil, err
	}
	err = steps.Do(ctx, "compare", func(ctx context.Context, step *reconcile.Step) error {
		return c.Compare(ctx, step, list, built)
	})
	if err != nil {
		return nil, err
	}
	tested, err := reconcile.Value(ctx, steps, "gate", func(ctx context.Context, step *reconcile.Step) (record.Gate, error) {
		return c.Gate(ctx, step, built)
	})
	if err != nil {
		return nil, err
	}
	own, err := reconcile.Value(ctx, steps, "stage", func(ctx context.Context, step *reconcile.Step) (*record.Seal, error) {
		return c.Stage(ctx, step, list, built, tested, audiences)
	})
	if err != nil {
		return nil, err
	}
	in, err := reconcile.Value(ctx, steps, "seal", func(ctx context.Context, step *reconcile.Step) (target.Input, error) {
		return c.Seal(ctx, step, list, built, own)
	})
	return &sealedRelease{in: in, state: Sealed, justStaged: in.Seal == own}, err
}

// overtaken returns the release if it has been sealed since this run began. W may be nil.
func overtaken(ctx context.Context, steps *reconcile.Runner, w *prepare.Workspace) *sealedRelease {
	if w == nil || ctx.Err() != nil || w.Project.IsSealed(w.Request.Tag) {
		return nil
	}
	p, tag := w.Project, w.Request.Tag
	refs, err := p.Scratch.ListRefs(ctx, p.Origin(), record.RefPrefix+tag, record.AbandonedPrefix+tag)
	if err != nil || record.CheckNotAbandoned(refs, tag) != nil {
		return nil
	}
	seal, err := p.Seal(ctx, refs, tag)
	if err != nil || seal == nil || seal.TagObject != string(p.Refs.Tag(tag).ID) {
		return nil
	}
	steps.Report(reconcile.Event{Step: "seal", Kind: reconcile.Progress, Text: tag + " is sealed after all; finishing that record"})
	return &sealedRelease{in: w.Input(seal), state: Sealed}
}

// openSealed returns the release of a tag that has a seal, and its state by the feed.
func openSealed(ctx context.Context, step *reconcile.Step, w *prepare.Workspace) (*sealedRelease, error) {
	p, tag := w.Project, w.Request.Tag
	return retry.Value(ctx, step.Retry(), func() (*sealedRelease, error) {
		seal, err := p.Seal(ctx, p.Refs, tag)
		if err != nil {
			return nil, err
		}
		if seal == nil {
			return nil, fault.Refused("%s has no record of %s\nSlipway has not sealed this tag; `slipway release %[2]s` does that.", p.Repository, tag)
		}
		sealed := &sealedRelease{in: w.Input(seal), state: Sealed}
		sealed.state, err = stateInFeed(ctx, p, sealed.in.Tag)
		return sealed, err
	})
}

func stateInFeed(ctx context.Context, p *project.Project, tagged version.Tag) (State, error) {
	f, err := p.Site.Feed(ctx)
	if err != nil {
		return "", err
	}
	channel := f.Channels[tagged.Channel]
	switch listed := channel.Find(tagged.Name); {
	case listed != nil && listed.Withdrawn != nil:
		return Withdrawn, nil
	case f.Sequence > 0 && channel.Has(tagged.Name):
		return Released, nil
	}
	return Sealed, nil
}

// checkSealed leaves the tag's signer, number and branch alone, since the record vouches
// for them. Any other setting may have changed since the seal, so the targets are checked again.
func checkSealed(ctx context.Context, step *reconcile.Step, w *prepare.Workspace, list target.List) (*sealedRelease, error) {
	p, req := w.Project, w.Request
	if err := record.CheckNotAbandoned(p.Refs, req.Tag); err != nil {
		return nil, err
	}
	sealed, err := openSealed(ctx, step, w)
	if err != nil {
		return nil, err
	}
	step.Did("%s is sealed already", req.Tag)
	if sealed.state == Withdrawn {
		return sealed, nil
	}
	seal := sealed.in.Seal
	if !seal.Marks.Include(req.Marks) {
		step.Warnf("the marks that %s was sealed with stay as they are", req.Tag)
	}
	if err := reconcile.Conflicts([]reconcile.Finding{target.CompareTag(p.Refs, seal.Record)}); err != nil {
		return nil, err
	}
	if sealed.state == Released { // being in the feed says nothing of the work that comes after the read-back
		list = slices.DeleteFunc(slices.Clone(list), func(t target.Target) bool { return t.Plan(sealed.in).Finish == nil })
	}
	subject := target.Candidate{Tag: sealed.in.Tag, Seal: seal, Settings: seal.Settings, Repositories: func() (names []string) {
		for _, at := range seal.Locations() {
			names = append(names, at.Repository)
		}
		return names
	}}
	if err := step.Retry().Do(ctx, func() error { return list.Check(ctx, step, subject) }); err != nil {
		return nil, err
	}
	return sealed, list.Preflight(ctx, step, sealed.in)
}
