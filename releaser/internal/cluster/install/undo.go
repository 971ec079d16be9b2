package install

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"helm.sh/helm/v3/pkg/release"

	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

// giveUp undoes the journal's step, which failed for cause.
func (s *session) giveUp(ctx context.Context, planned step, cause error) error {
	failure := &StepError{Tag: planned.id.Tag, Cause: cause, back: s.result.To}
	s.voice.say("%s failed; going back", planned.id.Tag)
	if s.BeforeUndo != nil {
		s.BeforeUndo(ctx, cause)
	}
	failure.Undo = s.save(ctx, func(current *state.State) {
		current.Journal.Undoing = true
		if planned.id.Tag != s.result.To && !planned.backward {
			current.Fail(planned.id.Tag, cause.Error(), s.Now())
		}
	})
	if failure.Undo == nil {
		unhealthy, err := s.undo(ctx)
		failure.Undo = errors.Join(err, unhealthy)
	}
	return failure
}

// recover undoes an interrupted step, and looks at the cluster again.
func (s *session) recover(ctx context.Context) error {
	j := s.state.Journal
	s.result.Undone = j.Tag
	if s.DryRun {
		s.voice.warnf("the unfinished %s by %s would be undone first", j.Step(), j.Holder)
		return nil
	}
	s.voice.say("undoing the interrupted %s by %s", j.Step(), j.Holder)
	if err := s.save(ctx, func(current *state.State) {
		if s.reason != "" && !j.Undoing && j.Operation == "upgrade" && j.Tag != current.Current.Tag {
			current.Fail(j.Tag, s.reason, s.Now())
		}
		current.Journal.Undoing = true
	}); err != nil {
		return err
	}
	unhealthy, err := s.undo(ctx)
	if err != nil {
		return fmt.Errorf("undoing the %s: %w\nMend the cause and run the command again, or take that package back with helm rollback.", j.Step(), err)
	}
	if unhealthy != nil {
		s.voice.warnf("the packages are back, but %v", unhealthy)
	}
	return s.observe()
}

// undo takes back what the journal's step did, last package first. The journal
// goes once all objects are back, healthy or not: it must not bar the release
// that mends them.
func (s *session) undo(ctx context.Context) (unhealthy, err error) {
	revisions, verdicts := map[string]int{}, map[string]error{}
	for _, e := range slices.Backward(s.state.Journal.Entries) {
		revision, verdict, failed := s.undoEntry(ctx, e)
		if revision > 0 {
			revisions[e.Package] = revision
		}
		verdicts[e.Package] = verdict
		if failed != nil {
			err = errors.Join(err, fmt.Errorf("package %s: %w", e.Package, failed))
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	for _, e := range s.state.Journal.Entries {
		verdict := verdicts[e.Package]
		// It may only have lacked a package that went back after it.
		if verdict != nil && slices.ContainsFunc(s.state.Current.Packages[e.Package].Needs, func(need string) bool { return revisions[need] > 0 }) {
			if h, err := s.history(e.Place); err == nil && h.running() != nil {
				verdict = s.awaitRecovery(ctx, h.running())
			}
		}
		if verdict != nil {
			unhealthy = errors.Join(unhealthy, fmt.Errorf("package %s is not healthy: %w", e.Package, verdict))
		}
	}
	if err != nil {
		return unhealthy, err
	}
	return unhealthy, s.save(ctx, func(current *state.State) {
		current.Journal = nil
		for name, p := range current.Current.Packages {
			p.Revision = max(p.Revision, revisions[name])
			current.Current.Packages[name] = p
		}
	})
}

// undoEntry returns the revision that it wrote, if any.
func (s *session) undoEntry(ctx context.Context, e state.Entry) (revision int, unhealthy, err error) {
	j := s.state.Journal
	h, err := s.history(e.Place)
	if err != nil {
		return 0, nil, err
	}
	switch latest := h.latest(); {
	case h.progress(j, e) == untouched:
		return 0, nil, nil
	case h.progress(j, e) == overtaken:
		s.voice.warnf("someone else has since changed Helm release %s, so it is left as it is", e.Place)
		return 0, nil, nil
	case e.Revision == 0:
		s.voice.say("%s: uninstall", e.Package)
		return 0, nil, s.remove(ctx, e.Place, removal{keepHistory: e.Latest > 0})
	case isRollback(j, latest) && latest.Info.Status == release.StatusDeployed && h.repeats(e.Revision):
		return latest.Version, nil, nil
	}
	if h, err = s.settle(e.Place, e.Revision); err != nil {
		return 0, nil, err
	}
	s.voice.say("%s: rollback to revision %d", e.Package, e.Revision)
	// Twice the time, so that hooks can still run after a wait that timed out.
	limited, cancel := context.WithTimeout(ctx, 2*s.Timeout)
	defer cancel()
	helm, client := s.helmFor(limited, step{backward: true}, e.Place)
	client.undoing = true
	if err := s.revert(helm, client, e.Place, e.Revision); err != nil {
		// Helm leaves a rollback pending when its hook fails, which would bar helm too.
		_, settleErr := s.settle(e.Place, 0)
		return 0, nil, errors.Join(err, settleErr)
	}
	return h.latest().Version + 1, client.unhealthy, nil
}
