package health

import (
	"context"
	"slices"
)

// Check looks once, and returns a [*Failure] for the most telling thing that is wrong now.
func (c Checker) Check(ctx context.Context, objects []Object) error {
	states, err := lookAtAll(ctx, objects, c.look)
	if err != nil {
		return err
	}
	states = slices.DeleteFunc(states, func(s state) bool { return s.unmet == "" })
	if v := new(history).judge(states); !v.done {
		return &Failure{Object: v.object, Reason: v.reason}
	}
	return nil
}
