// Package validate observes an upgraded product with HTTP probes and Prometheus queries.
//
// A call takes at most one sample of each check and returns. All memory is in
// the status, which the caller stores. Only an answer can pass: an error, an
// empty result and NaN are bad samples. Time counts as observed only between
// samples that followed each other. No message holds a credential, a URL's
// query or a probe's body.
package validate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

const (
	defaultPeriod   = 5 * time.Minute
	defaultInterval = 30 * time.Second
	// lateness is how long after it was due a sample still continues the observation.
	lateness = 90 * time.Second
)

// A Validator runs the checks of one spec.
type Validator struct {
	Spec v1alpha1.Validation
	// Transport carries the requests to URLs, plain HTTP included. For a CA bundle it must be an [*http.Transport].
	Transport http.RoundTripper
	// Cluster is the managed cluster, whose API server is the way to its Services.
	Cluster *rest.Config
	// Secret reads a Secret of the operator's namespace. It is called concurrently.
	Secret func(ctx context.Context, name string) (map[string][]byte, error)
	Now    time.Time
}

// A Verdict is where an observation stands.
type Verdict struct {
	// Done says that it has ended: well, unless Failure is set.
	Done    bool
	Failure error
	// Next is the time until a sample is due.
	Next    time.Duration
	Summary string
}

// Baseline tries every check before an upgrade, and keeps the values that
// relative limits need. It fails if a check could not judge the upgrade. A check
// that merely does not pass yet is no error, since the upgrade may be its cure.
func (v Validator) Baseline(ctx context.Context) (*v1alpha1.ValidationStatus, error) {
	checks := v.checks()
	status := &v1alpha1.ValidationStatus{BaselineTime: metav1.NewMicroTime(v.Now)}
	align(status, checks)
	problems := make([]error, len(checks))
	var group sync.WaitGroup
	for i, c := range checks {
		group.Go(func() {
			if err := c.prepare(ctx, &status.Checks[i]); err != nil {
				problems[i] = fmt.Errorf("%s: %w", c.name, err)
			}
		})
	}
	group.Wait()
	// A server that is down would say the same for every query.
	if i := slices.IndexFunc(problems, func(err error) bool { return err != nil }); i >= 0 {
		return nil, problems[i]
	}
	return status, ctx.Err()
}

// Observe takes a sample if one is due, and notes it in status. That is the
// result of [Validator.Baseline], or a zero value if there was none; never nil.
func (v Validator) Observe(ctx context.Context, status *v1alpha1.ValidationStatus) Verdict {
	checks := v.checks()
	align(status, checks)
	if status.Started.IsZero() || status.Started.After(v.Now) {
		status.Started = metav1.NewMicroTime(v.Now)
	}
	if verdict := v.judge(status); verdict.Done || verdict.Next > 0 {
		return verdict
	}
	results := slices.Clone(status.Checks)
	var group sync.WaitGroup
	for i, c := range checks {
		group.Go(func() {
			found, err := c.sample(ctx, &results[i], status.BaselineTime.Time)
			note(&results[i], found, err)
		})
	}
	group.Wait()
	// A caller that is shutting down has learnt nothing about the product.
	if ctx.Err() != nil {
		return Verdict{Next: v.interval(), Summary: "the sample was interrupted"}
	}
	if gap := v.Now.Sub(status.LastSample.Time); gap > 0 && gap <= v.interval()+lateness {
		status.Observed.Duration += min(gap, v.interval())
	}
	status.Checks, status.LastSample = results, metav1.NewMicroTime(v.Now)
	return v.judge(status)
}

func note(status *v1alpha1.CheckStatus, found string, err error) {
	status.Samples++
	status.Passing, status.Message = err == nil, found
	if err != nil {
		status.Failures++
		status.Message = err.Error()
	}
}

// align makes status list the spec's checks. One that is new or changed has
// not been observed, so the period begins again.
func align(status *v1alpha1.ValidationStatus, checks []check) {
	var aligned []v1alpha1.CheckStatus
	for _, c := range checks {
		var s v1alpha1.CheckStatus
		if i := slices.IndexFunc(status.Checks, func(s v1alpha1.CheckStatus) bool { return s.Name == c.name }); i >= 0 {
			s = status.Checks[i]
		}
		if s.Settings != c.settings {
			s = v1alpha1.CheckStatus{Name: c.name, Settings: c.settings, Baseline: s.Baseline}
			status.Observed, status.LastSample = metav1.Duration{}, metav1.MicroTime{}
		}
		aligned = append(aligned, s)
	}
	status.Checks = aligned
}

// judge reads the verdict from the status alone.
func (v Validator) judge(status *v1alpha1.ValidationStatus) Verdict {
	var failing string
	for _, c := range status.Checks {
		if c.Failures > v.Spec.ToleratedFailures {
			summary := fmt.Sprintf("%s failed %d of %d samples", c.Name, c.Failures, c.Samples)
			if c.Passing { // the tolerance was lowered
				return Verdict{Done: true, Failure: errors.New(summary), Summary: summary}
			}
			return Verdict{Done: true, Failure: errors.New(summary + ": " + c.Message), Summary: summary}
		}
		if !c.Passing && failing == "" {
			failing = fmt.Sprintf("; %s is failing (%d of %d bad samples allowed)", c.Name, c.Failures, v.Spec.ToleratedFailures)
		}
	}
	if status.LastSample.IsZero() {
		delay := v.Spec.Delay.Or(0)
		return Verdict{Next: max(0, delay-v.Now.Sub(status.Started.Time)), Summary: fmt.Sprintf("waiting %s before the first sample", delay)}
	}
	if status.Observed.Duration >= v.period() && failing == "" {
		return Verdict{Done: true, Summary: fmt.Sprintf("all checks held for %s", v.period())}
	}
	verdict := Verdict{Summary: fmt.Sprintf("observed %s of %s%s", min(status.Observed.Duration, v.period()).Truncate(time.Second), v.period(), failing)}
	// After the clock has been set back, a sample is due at once.
	if gap := v.Now.Sub(status.LastSample.Time); gap >= 0 {
		verdict.Next = max(0, v.interval()-gap)
	}
	return verdict
}

func (v Validator) period() time.Duration { return v.Spec.Period.Or(defaultPeriod) }

// interval is above zero, and does not make a short period longer.
func (v Validator) interval() time.Duration {
	interval := v.Spec.Interval.Or(defaultInterval)
	if period := v.period(); period > 0 {
		interval = min(interval, period)
	}
	return max(interval, time.Millisecond)
}
