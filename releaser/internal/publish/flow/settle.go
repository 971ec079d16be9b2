package flow

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A State is how one thing in the outside world compares with what it should be.
type State string

// The states, which also appear in JSON output.
const (
	OK        State = "ok"
	Waiting   State = "waiting"   // on a person or another system; no write would help
	Missing   State = "missing"   // a write creates it
	Stale     State = "stale"     // a write may replace it: a pointer, or something not yet public
	Different State = "different" // public, so never replaced
)

// A Finding is the state of one thing.
type Finding struct {
	Surface string `json:"surface"`
	Subject string `json:"subject"`
	State   State  `json:"state"`
	Detail  string `json:"detail,omitempty"`
}

// Compare decides the state of a name that should resolve to want and resolves
// to have, which is empty if the name is absent. A mismatch has the state onMismatch.
func Compare(surface, subject, have, want string, onMismatch State) Finding {
	switch have {
	case want:
		return Finding{surface, subject, OK, want}
	case "":
		return Finding{surface, subject, Missing, "should be " + want}
	}
	return Finding{surface, subject, onMismatch, "is " + have + ", should be " + want}
}

// Presence is the finding for something that only has to exist.
func Presence(surface, subject string, present bool) Finding {
	if present {
		return Finding{surface, subject, OK, ""}
	}
	return Finding{surface, subject, Missing, ""}
}

// NeedsWrite reports whether a write would mend the finding.
func (f Finding) NeedsWrite() bool { return f.State == Missing || f.State == Stale }

// A Plan is what a [Look] saw, and the write that mends what is missing or stale.
type Plan struct {
	Findings []Finding
	Write    func(context.Context) error
}

// Planned is a plan with one finding.
func Planned(finding Finding, write func(context.Context) error) Plan {
	return Plan{[]Finding{finding}, write}
}

// Together joins plans into one, which makes their writes side by side.
func Together(plans ...Plan) Plan {
	joined := Plan{Write: func(ctx context.Context) error {
		var writes errgroup.Group
		writes.SetLimit(atOnce)
		for _, plan := range plans {
			if needsWrite(plan) {
				writes.Go(func() error { return plan.Write(ctx) })
			}
		}
		return writes.Wait()
	}}
	for _, plan := range plans {
		joined.Findings = append(joined.Findings, plan.Findings...)
	}
	return joined
}

// A Look reads part of the outside world and decides what it lacks. It writes
// nothing, so verifying a release is making every look and no write.
type Look func(context.Context) (Plan, error)

// AsOne makes the looks side by side and joins their plans, so that a conflict
// in any of them holds back every write.
func AsOne(looks ...Look) Look {
	return func(ctx context.Context) (Plan, error) {
		plans := make([]Plan, len(looks))
		var reads errgroup.Group
		for i, look := range looks {
			reads.Go(func() (err error) { plans[i], err = look(ctx); return err })
		}
		err := reads.Wait()
		return Together(plans...), err
	}
}

// Conflicts returns a refusal for each finding that is [Different], or nil.
func Conflicts(findings []Finding) error {
	var all []error
	for _, f := range findings {
		if f.State == Different {
			all = append(all, fault.Refused("%s %s %s\nWhat is published is never replaced. Undo the change if it was a mistake, or else release under a new version.",
				f.Surface, f.Subject, f.Detail))
		}
	}
	return errors.Join(all...)
}

// An Outcome is what the looks of [Settle] saw before any write.
type Outcome []Finding

// Written counts the things that had to be written.
func (o Outcome) Written() int {
	return len(slices.DeleteFunc(slices.Clone(o), func(f Finding) bool { return !f.NeedsWrite() }))
}

// atOnce bounds the looks and writes that one call has under way.
const atOnce = 16

// Settle makes each look and the write that it asks for. A retry starts from
// the look, because a write whose reply was lost may have landed.
func Settle(ctx context.Context, policy retry.Policy, looks ...Look) (Outcome, error) {
	return each(ctx, looks, func(ctx context.Context, look Look) ([]Finding, error) { return settle(ctx, policy, look) })
}

// settle grants new tries for as long as the old ones got something done, so
// that a plan of a hundred uploads does not fail by one fault in every ten.
func settle(ctx context.Context, policy retry.Policy, look Look) ([]Finding, error) {
	var first Outcome
	for least := math.MaxInt; ; {
		progressed, passing := false, false
		err := policy.Do(ctx, func() error {
			plan, err := look(ctx)
			if err == nil {
				lacking := Outcome(plan.Findings).Written()
				if least == math.MaxInt {
					first, least = plan.Findings, lacking
				}
				progressed, least = progressed || lacking < least, min(least, lacking)
				err = carryOut(ctx, plan, look)
			}
			passing = retry.IsTransient(err)
			return err
		})
		if !passing || !progressed || ctx.Err() != nil {
			return first, err
		}
	}
}

func needsWrite(plan Plan) bool { return slices.ContainsFunc(plan.Findings, Finding.NeedsWrite) }

func carryOut(ctx context.Context, plan Plan, look Look) error {
	if err := Conflicts(plan.Findings); err != nil || !needsWrite(plan) {
		return err
	}
	err := plan.Write(ctx)
	if err == nil || retry.IsTransient(err) || ctx.Err() != nil {
		return err
	}
	// Servers refuse a write that another run has just made, each in its own words.
	if again, lookErr := look(ctx); lookErr == nil && !needsWrite(again) {
		return Conflicts(again.Findings)
	}
	return err
}

// Survey makes each look and no write.
func Survey(ctx context.Context, policy retry.Policy, looks ...Look) ([]Finding, error) {
	return each(ctx, looks, func(ctx context.Context, look Look) ([]Finding, error) {
		plan, err := retry.Value(ctx, policy, func() (Plan, error) { return look(ctx) })
		return plan.Findings, err
	})
}

func each(ctx context.Context, looks []Look, do func(context.Context, Look) ([]Finding, error)) ([]Finding, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	found := make([][]Finding, len(looks))
	for i, look := range looks {
		group.Go(func() (err error) {
			found[i], err = do(ctx, traced(look))
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(found...), err
}

// traced records each use of a look, and of the write that it plans.
func traced(look Look) Look {
	return func(ctx context.Context) (Plan, error) {
		end := tracerOf(ctx).begin(workSpan)
		plan, err := look(ctx)
		end("look" + subjects(plan.Findings))
		return Plan{plan.Findings, func(ctx context.Context) error {
			lacking := slices.DeleteFunc(slices.Clone(plan.Findings), func(f Finding) bool { return !f.NeedsWrite() })
			defer Span(ctx, "write"+subjects(lacking))()
			return plan.Write(ctx)
		}}, err
	}
}

func subjects(findings []Finding) string {
	if len(findings) == 0 {
		return ""
	}
	first := ": " + findings[0].Surface + " " + findings[0].Subject
	if len(findings) == 1 {
		return first
	}
	return fmt.Sprintf("%s and %d more", first, len(findings)-1)
}
