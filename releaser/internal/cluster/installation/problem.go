package installation

import (
	"errors"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// A problem is an error, and the reason under which the conditions show it.
type problem struct {
	reason string
	error
}

func (p *problem) Unwrap() error { return p.error }

// passes reports whether trying again soon may help.
func (p *problem) passes() bool {
	return p.reason == v1alpha1.ReasonRetrying || p.reason == v1alpha1.ReasonUnreachable || p.reason == v1alpha1.ReasonRollbackFailed
}

func (p *problem) stalls() bool {
	return p.reason != v1alpha1.ReasonRetrying && p.reason != v1alpha1.ReasonUnreachable
}

// unmet marks an error that keeps the packages from being as the spec asks.
type unmet struct{ error }

func (u unmet) Unwrap() error { return u.error }

func problemOf(err error) *problem {
	if known, ok := errors.AsType[*problem](err); ok {
		return known
	}
	switch fault.ExitStatus(err) {
	case fault.ExitInvalid:
		return &problem{v1alpha1.ReasonInvalidSpec, err}
	case fault.ExitRefused:
		return &problem{v1alpha1.ReasonRefused, err}
	}
	return &problem{v1alpha1.ReasonRetrying, err}
}
