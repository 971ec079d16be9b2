package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/prepare"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/publish/target/publisher"
)

// Verify compares every target with a release's record, and writes
// nothing. If they disagree it returns the result as well as an error.
func Verify(ctx context.Context, clients project.Clients, req Request) (*Result, error) {
	steps := reconcile.NewRunner(req.Observe, clients.Retry)
	result, err := reconcile.Value(ctx, steps, "verify", func(ctx context.Context, step *reconcile.Step) (*Result, error) {
		w, err := prepare.Open(ctx, step, clients, req.Request)
		if err != nil {
			return nil, err
		}
		defer w.Close()
		if err := record.CheckNotAbandoned(w.Project.Refs, req.Tag); err != nil {
			return nil, err
		}
		sealed, err := openSealed(ctx, step, w)
		if err != nil {
			return nil, err
		}
		result := &Result{Tag: req.Tag, State: sealed.state, Record: sealed.in.Seal.Record}
		if sealed.state != Sealed {
			result.URL = record.ReleaseURL(w.Project.SourceURL(), req.Tag)
		}
		result.Findings, err = verify(ctx, step, targets(w.Project, req), sealed)
		return result, err
	})
	if err != nil {
		return nil, err
	}
	return result, judge(req.Tag, result.State, result.Findings)
}

func verify(ctx context.Context, step *reconcile.Step, list target.List, sealed *sealedRelease) ([]reconcile.Finding, error) {
	found, err := diff(ctx, step, list, sealed.in)
	if err != nil {
		return nil, err
	}
	findings := slices.Concat(found...)
	step.Did("%s compared with the record", reconcile.Count(len(findings), "thing"))
	var finished []reconcile.Planner
	for _, t := range list {
		// A publisher's check also says whether a withdrawn release is gone.
		if _, isPublishers := t.(*publisher.Target); sealed.state != Withdrawn || isPublishers {
			finished = append(finished, t.Plan(sealed.in).Finished...)
		}
	}
	more, err := step.Diff(ctx, finished...)
	return slices.Concat([]reconcile.Finding{sealFinding(sealed.in.Tag.Name)}, findings, more), err
}

func sealFinding(tag string) reconcile.Finding {
	return reconcile.Presence("record", record.RefPrefix+tag, true)
}

// judge turns findings that conflict or need a write into an error.
func judge(tag string, state State, findings []reconcile.Finding) error {
	problems := []error{reconcile.Conflicts(findings)}
	var lacking []string
	var ifRefused string
	for _, f := range reconcile.Pending(findings) {
		lacking = append(lacking, fmt.Sprintf("%s %s is %s", f.Surface, f.Subject, f.State))
		if f.Refusable {
			ifRefused = " " + f.Fix
		}
	}
	if more := len(lacking) - 3; more > 0 {
		lacking = append(lacking[:3], fmt.Sprintf("%d more", more))
	}
	if len(lacking) > 0 {
		command := "release " + tag
		if state == Withdrawn {
			command = "feed withdraw " + tag + " --reason ..."
		}
		problems = append(problems, fmt.Errorf("%s is not complete: %s\n`slipway %s` finishes it.%s", tag, strings.Join(lacking, "; "), command, ifRefused))
	}
	return errors.Join(problems...)
}
