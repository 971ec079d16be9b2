package installation

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

// The product's state lists the releases that were rolled back, by the operator
// or by a person. The status repeats each with the attempt in which it failed,
// and a failure bars its release for as long as the attempt stays the same.

// maxFailures leaves room for all that the state has.
const maxFailures = state.MaxFailures + 10

func isSettings(f v1alpha1.Failure) bool { return f.Action == v1alpha1.ActionConfigure }

// newFailure returns the state's record of tag, if the status does not have it yet.
func newFailure(status *v1alpha1.InstallationStatus, recorded []state.Failure, tag string) *state.Failure {
	i := slices.IndexFunc(recorded, func(f state.Failure) bool { return f.Tag == tag })
	if i < 0 || slices.ContainsFunc(status.Failures, func(f v1alpha1.Failure) bool {
		return !isSettings(f) && f.Tag == tag && !f.Time.Time.Before(recorded[i].Time)
	}) {
		return nil
	}
	return &recorded[i]
}

func importFailures(status *v1alpha1.InstallationStatus, recorded []state.Failure, attempt string) {
	for _, f := range recorded {
		if newFailure(status, recorded, f.Tag) != nil {
			noteFailure(status, recorded, v1alpha1.Failure{
				Action: v1alpha1.ActionUpgrade, Tag: f.Tag, Time: metav1.NewTime(f.Time), Reason: report.Shorten(report.Explain(errors.New(f.Reason))), Attempt: attempt,
			})
		}
	}
}

// noteFailure puts a failure in the place of an earlier one of its kind. It stands for the state's record too.
func noteFailure(status *v1alpha1.InstallationStatus, recorded []state.Failure, failure v1alpha1.Failure) {
	if known := newFailure(status, recorded, failure.Tag); known != nil && known.Time.After(failure.Time.Time) {
		failure.Time = metav1.NewTime(known.Time)
	}
	forgive(status, &v1alpha1.Operation{Action: failure.Action, To: failure.Tag})
	status.Failures = append(status.Failures[max(0, len(status.Failures)-maxFailures+1):], failure)
}

// forgive forgets the failures of what an operation was about.
func forgive(status *v1alpha1.InstallationStatus, op *v1alpha1.Operation) {
	status.Failures = slices.DeleteFunc(status.Failures, func(f v1alpha1.Failure) bool {
		if op.Action == v1alpha1.ActionConfigure {
			return isSettings(f)
		}
		return !isSettings(f) && f.Tag == op.To
	})
}

// standing returns the newest failure that matches and that nothing has forgiven, or nil.
func (p *pass) standing(matches func(v1alpha1.Failure) bool) *v1alpha1.Failure {
	for _, f := range slices.Backward(p.status.Failures) {
		if p.wishes != nil && f.Attempt == p.wishes.attempt && matches(f) {
			return &f
		}
	}
	return nil
}

// failedSettings returns the failure of the spec's settings on the installed release, or nil.
func (p *pass) failedSettings() *v1alpha1.Failure {
	return p.standing(func(f v1alpha1.Failure) bool { return isSettings(f) && f.Tag == p.status.Tag })
}
