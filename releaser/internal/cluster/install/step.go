package install

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"helm.sh/helm/v3/pkg/release"

	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// carryOut looks, plans, and takes the steps. It goes on with an interrupted
// step if that is the first of the plan, and otherwise undoes it and plans again.
func (s *session) carryOut(ctx context.Context, operation string, plan func() ([]step, error)) error {
	if err := s.observe(); err != nil {
		return err
	}
	s.result.From = cmp.Or(s.world.lowest().Tag, s.state.Current.Tag)
	if len(s.world) == 0 {
		s.result.From = ""
	}
	s.result.To = s.result.From
	steps, err := plan()
	if j := s.state.Journal; j != nil && !errors.Is(err, fault.ErrInvalid) && (err != nil || !s.resumes(steps)) {
		if err := s.recover(ctx); err != nil {
			return err
		}
		steps, err = plan()
	}
	if err != nil {
		return err
	}
	for _, planned := range steps {
		s.result.Path = append(s.result.Path, planned.id.Tag)
	}
	s.result.Adopted = slices.DeleteFunc(s.world.names(), func(name string) bool { return !s.world[name].adopted })
	if len(steps) == 0 && len(s.result.Adopted) > 0 {
		return s.save(ctx, s.recordWorld)
	}
	return s.takeAll(ctx, operation, steps)
}

func (s *session) resumes(steps []step) bool {
	j := s.state.Journal
	if len(steps) == 0 || j.Undoing || j.Plan != steps[0].digest() {
		return false
	}
	return !slices.ContainsFunc(j.Entries, func(e state.Entry) bool {
		h, err := s.historyOf(e.Place)
		return err != nil || h.progress(j, e) == overtaken
	})
}

func (s *session) takeAll(ctx context.Context, operation string, steps []step) error {
	for i, planned := range steps {
		if i > 0 {
			if err := s.observe(); err != nil {
				return err
			}
		}
		forecasts, err := s.check(ctx, steps[i:]...)
		if errors.Is(err, ErrPreflight) && s.state.Journal != nil {
			return errors.Join(err, s.recover(ctx)) // it cannot go on, so it goes back
		}
		if err != nil {
			return err
		}
		if s.DryRun {
			s.reportDryRun(steps, forecasts)
			return nil
		}
		if err := s.take(ctx, operation, planned, forecasts[0]); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) reportDryRun(steps []step, forecasts [][]forecast) {
	w := s.world
	for n, planned := range steps {
		report := w.report(planned)
		for i := range report.Changes {
			report.Changes[i].Diff = forecasts[n][i].diff
		}
		s.complete(planned, report)
		w = w.after(planned)
	}
}

func (w world) report(planned step) Step {
	report := Step{Tag: planned.id.Tag}
	for _, c := range planned.changes {
		change := Change{Package: c.name, Action: c.action, Place: c.want.Place, From: w[c.name].Version, To: c.want.Version}
		if c.action == ActionUninstall {
			change.To = ""
		}
		report.Changes = append(report.Changes, change)
	}
	return report
}

// complete adds a step to the result, unless it was no step at all.
func (s *session) complete(planned step, report Step) {
	if planned.idle() && planned.id.Tag == s.result.To {
		s.result.Path = nil
		return
	}
	s.result.Steps, s.result.To = append(s.result.Steps, report), planned.id.Tag
}

// recordWorld writes down what was found, adopted packages included.
func (s *session) recordWorld(current *state.State) {
	if len(s.world) == 0 {
		current.Current, current.Previous = state.Release{}, nil
	}
	if current.Current.Tag == "" {
		current.Current.ID, current.Current.Channel = s.world.lowest(), s.channel.name
	}
	// A chart that helm has changed keeps its recorded version, and so still shows as drifted.
	packages := s.world.packages()
	for name, was := range current.Current.Packages {
		if p, ok := packages[name]; ok {
			p.Version, p.Digest = was.Version, was.Digest
			packages[name] = p
		}
	}
	current.Current.Packages = packages
}

// take carries out one step, or leaves every package as it found it. If ctx
// ends first, the journal stays for the next run.
func (s *session) take(ctx context.Context, operation string, planned step, forecasts []forecast) error {
	report := s.world.report(planned)
	if planned.idle() && planned.id.Tag == s.result.To {
		if err := s.catchUpCRDs(ctx, planned, forecasts); err != nil {
			return err
		}
		return s.commit(ctx, planned, report)
	}
	if err := s.openJournal(ctx, operation, planned); err != nil {
		return err
	}
	planned.changes = slices.Clone(planned.changes)
	cause := s.run(ctx, planned, forecasts, report.Changes)
	switch {
	case cause == nil:
		return s.commit(ctx, planned, report)
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return s.giveUp(ctx, planned, cause)
}

// catchUpCRDs is all that an idle step may have to do, after helm did the upgrade. It needs no journal.
func (s *session) catchUpCRDs(ctx context.Context, planned step, forecasts []forecast) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	for i, c := range planned.changes {
		if err := s.crdWriter(planned, c.want.Place).apply(ctx, forecasts[i].rendering); err != nil {
			return fmt.Errorf("package %s: %w", c.name, err)
		}
	}
	return nil
}

func (s *session) openJournal(ctx context.Context, operation string, planned step) error {
	if s.state.Journal != nil {
		s.voice.say("going on with the interrupted %s", s.state.Journal.Step())
		return nil
	}
	j := &state.Journal{
		ID: rand.Text()[:12], Operation: operation, Holder: s.Holder, Started: s.Now().UTC().Truncate(time.Second),
		Tag: planned.id.Tag, Plan: planned.digest(),
	}
	for _, c := range planned.changes {
		h, err := s.historyOf(c.want.Place)
		if err != nil {
			return err
		}
		if c.action != ActionKeep {
			j.Entries = append(j.Entries, state.Entry{Package: c.name, Place: c.want.Place, Revision: s.world[c.name].Revision, Latest: h.latest().Version})
		}
	}
	// The outcome must fit too, or the step could be neither finished nor forgotten.
	outcome := *s.state
	s.advance(&outcome, planned)
	if _, err := outcome.Encode(); err != nil {
		return err
	}
	s.voice.say("%s", j.Step())
	return s.save(ctx, func(current *state.State) {
		s.recordWorld(current)
		current.Journal = j
	})
}

// run applies the packages, tests them, and then removes those that go. It
// notes each new revision in the step's changes.
func (s *session) run(ctx context.Context, planned step, forecasts []forecast, report []Change) error {
	revisions := make([]*release.Release, len(planned.changes))
	err := inOrder(planned, func(i int) (err error) {
		if c := planned.changes[i]; c.action != ActionUninstall {
			revisions[i], err = s.apply(ctx, planned, c, &forecasts[i])
		}
		return err
	})
	for i, c := range slices.Backward(planned.changes) {
		if err == nil && planned.restsOnLater(c) {
			if err = s.awaitRecovery(ctx, revisions[i]); err != nil {
				err = fmt.Errorf("package %s: %w", c.name, err)
			}
		}
	}
	for i := 0; i < len(revisions) && err == nil; i++ {
		c := &planned.changes[i]
		if c.action == ActionUninstall {
			s.voice.warnf("%s does not have package %s, so it is uninstalled; its CRDs and volumes stay", planned.id.Tag, c.name)
			err = s.remove(ctx, c.want.Place, removal{keepHistory: true})
		} else {
			c.want.Revision, c.want.CRDs = revisions[i].Version, union(s.world[c.name].CRDs, c.want.CRDs, crdNames(forecasts[i].all()))
			if c.action != ActionKeep {
				report[i].Notes = revisions[i].Info.Notes
			}
			report[i].Tests, err = s.test(ctx, planned, *c, revisions[i])
		}
		if err != nil {
			err = fmt.Errorf("package %s: %w", c.name, err)
		}
	}
	return err
}

// inOrder starts each change once those that it waits for have succeeded: its
// needs, or in a backward step the one before. After a failure it starts no
// more, but lets the others end, so that no hook is cut off halfway.
func inOrder(planned step, work func(i int) error) error {
	done := make([]chan struct{}, len(planned.changes))
	errs := make([]error, len(planned.changes))
	var failed atomic.Bool
	var group sync.WaitGroup
	for i, c := range planned.changes {
		done[i] = make(chan struct{})
		group.Go(func() {
			defer close(done[i])
			for k, earlier := range planned.changes[:i] {
				if planned.backward || slices.Contains(c.want.Needs, earlier.name) {
					<-done[k]
				}
			}
			if failed.Load() {
				return
			}
			if err := work(i); err != nil {
				errs[i] = fmt.Errorf("package %s: %w", c.name, err)
				failed.Store(true)
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

// commit records a step as taken. It is worth finishing even if ctx has just ended.
func (s *session) commit(ctx context.Context, planned step, report Step) error {
	err := s.save(context.WithoutCancel(ctx), func(current *state.State) {
		left := current.Current.Tag
		s.advance(current, planned)
		current.Forgive(planned.id.Tag)
		if s.reason != "" {
			current.Fail(left, s.reason, s.Now())
		}
	})
	if err == nil {
		s.complete(planned, report)
	}
	return err
}

// advance moves a state past a step.
func (s *session) advance(current *state.State, planned step) {
	after, from := s.world.after(planned), s.world.lowest()
	next := state.Release{ID: planned.id, Channel: s.channel.name, Packages: after.packages()}
	switch {
	case planned.backward || len(s.world) == 0:
		current.Previous = nil
	case planned.id.Tag == cmp.Or(current.Current.Tag, from.Tag):
		next.Added = current.Current.Added
	case planned.id.Tag == from.Tag: // helm has moved every package here
		current.Previous = nil
	default:
		current.Previous = &state.Release{ID: from, Channel: cmp.Or(current.Current.Channel, s.channel.name), Packages: s.world.packages()}
		next.Added = slices.DeleteFunc(after.names(), func(name string) bool { _, was := s.world[name]; return was })
	}
	current.Current, current.Journal = next, nil
}
