package install

import (
	"errors"
	"fmt"

	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// Errors that callers branch on, with [errors.Is].
var (
	// ErrBusy says that another holds the Lease, or that helm is at work on a package.
	ErrBusy = state.ErrBusy
	// ErrNotInstalled says that the product or a package is missing.
	ErrNotInstalled = errors.New("not installed")
	// ErrPreflight says that a step was refused before its first write.
	ErrPreflight = errors.New("does not pass the checks")
	// ErrFailedBefore says that the path holds a release that was rolled back.
	ErrFailedBefore = errors.New("was rolled back before")
)

// A StepError says that a step failed after it had begun to write. Once the
// packages are back it is a refusal, as package fault classes errors.
type StepError struct {
	Tag string
	// Cause wraps a *health.Failure if a workload or a test was at fault.
	Cause error
	// Undo is nil if every package is back where it was, and healthy.
	Undo error

	back string // the tag returned to
}

func (e *StepError) Error() string {
	outcome := "Every package is back as it was, at " + e.back + "."
	switch {
	case e.Undo != nil:
		outcome = fmt.Sprintf("Going back did not succeed either: %v\nSee slipway status, mend the cause, and run slipway rollback.", e.Undo)
	case e.back == "":
		outcome = "The packages were removed again. CRDs and volumes were kept."
	}
	return fmt.Sprintf("%s failed: %v\n%s", e.Tag, e.Cause, outcome)
}

func (e *StepError) Unwrap() error { return e.Cause }

// Is classes the error.
func (e *StepError) Is(target error) bool { return target == fault.ErrRefused && e.Undo == nil }
