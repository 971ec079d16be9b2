// Package flow runs steps as a graph: each starts as soon as those that it
// comes after have succeeded, and hands on a typed result.
//
// A graph stores nothing between runs. To resume, a step looks at the outside
// world again.
package flow

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// A Graph is a set of steps. A step can name only steps added before it, so there is no cycle.
type Graph struct {
	observe Observer
	nodes   []*node
}

// New returns an empty graph whose steps report to observe.
func New(observe Observer) *Graph { return &Graph{observe: observe} }

type node struct {
	name      string
	after     []Dependency
	run       func(context.Context, *Task) error
	done      chan struct{}
	succeeded bool // read only once done is closed
}

// A Dependency is a [Step] of any result type.
type Dependency interface{ dependency() *node }

// A Step is work that gives a T.
type Step[T any] struct {
	node  *node
	value T
}

func (s *Step[T]) dependency() *node { return s.node }

// Value returns the step's result. It is for steps that come after this one,
// and for the caller of a [Graph.Run] that succeeded; an earlier call panics.
func (s *Step[T]) Value() T {
	select {
	case <-s.node.done:
		if s.node.succeeded {
			return s.value
		}
	default:
	}
	panic(fmt.Sprintf("flow: the result of %s is read before it is there", s.node.name))
}

// Add adds a step with a result.
func Add[T any](g *Graph, name string, run func(context.Context, *Task) (T, error), after ...Dependency) *Step[T] {
	step := &Step[T]{node: &node{name: name, after: after, done: make(chan struct{})}}
	step.node.run = func(ctx context.Context, task *Task) (err error) {
		step.value, err = run(ctx, task)
		return err
	}
	g.nodes = append(g.nodes, step.node)
	return step
}

// Do adds a step with no result.
func (g *Graph) Do(name string, run func(context.Context, *Task) error, after ...Dependency) Dependency {
	return Add(g, name, func(ctx context.Context, task *Task) (struct{}, error) { return struct{}{}, run(ctx, task) }, after...)
}

// Run runs the graph and returns once no step is running. The first failure
// cancels the other steps; what fails only for that reason is not reported.
func (g *Graph) Run(ctx context.Context) error {
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	failures := make([]error, len(g.nodes))
	var steps sync.WaitGroup
	for i, n := range g.nodes {
		steps.Go(func() {
			defer close(n.done)
			if n.await() && running.Err() == nil {
				failures[i] = g.start(running, n)
			}
			if !n.succeeded {
				cancel()
			}
		})
	}
	steps.Wait()
	if err := errors.Join(failures...); err != nil {
		return err
	}
	for _, n := range g.nodes {
		if !n.succeeded {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (n *node) await() bool {
	for _, step := range n.after {
		earlier := step.dependency()
		if <-earlier.done; !earlier.succeeded {
			return false
		}
	}
	return true
}

func (g *Graph) start(ctx context.Context, n *node) error {
	task := &Task{name: n.name, observe: g.observe, tracer: tracer{tracerOf(ctx).trace, n.name}}
	task.report(Started, "")
	defer task.tracer.begin(stepSpan)(n.name)
	switch err := n.run(context.WithValue(ctx, tracerKey{}, task.tracer), task); {
	case err == nil:
		n.succeeded = true
		task.finish()
		return nil
	case ctx.Err() != nil:
		task.report(Stopped, "")
		return nil // Run reports the cause of the cancellation instead
	default:
		task.report(Failed, "")
		return &Error{Step: n.name, Err: err}
	}
}

// An Error is the failure of one step.
type Error struct {
	Step string
	Err  error
}

func (e *Error) Error() string { return e.Step + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }
