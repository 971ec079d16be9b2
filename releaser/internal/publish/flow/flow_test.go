package flow

import (
	"context"
	"errors"
	"maps"
	"sync"
	"testing"
)

type lastEvents struct {
	mu    sync.Mutex
	kinds map[string]Kind
}

func (l *lastEvents) observe(e Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.kinds[e.Step] = e.Kind
}

func TestIndependentStepsOverlapAndHandOnResults(t *testing.T) {
	g := New(func(Event) {})
	meet := make(chan int) // neither side can finish unless both run at once
	sent := Add(g, "send", func(context.Context, *Task) (string, error) { meet <- 2; return "ab", nil })
	received := Add(g, "receive", func(context.Context, *Task) (int, error) { return <-meet, nil })
	sum := Add(g, "sum", func(context.Context, *Task) (int, error) { return len(sent.Value()) + received.Value(), nil }, sent, received)
	if err := g.Run(t.Context()); err != nil || sum.Value() != 4 {
		t.Fatalf("got %v", err)
	}
}

func TestFailureStopsTheRest(t *testing.T) {
	events := lastEvents{kinds: map[string]Kind{}}
	g := New(events.observe)
	broken, started := errors.New("broken"), make(chan struct{})
	g.Do("beside", func(ctx context.Context, _ *Task) error { close(started); <-ctx.Done(); return ctx.Err() })
	failing := g.Do("failing", func(context.Context, *Task) error { <-started; return broken })
	g.Do("later", func(context.Context, *Task) error { return nil }, failing)

	err := g.Run(t.Context())
	if !errors.Is(err, broken) || err.Error() != "failing: broken" {
		t.Errorf("got %v", err)
	}
	if want := (map[string]Kind{"beside": Stopped, "failing": Failed}); !maps.Equal(events.kinds, want) {
		t.Errorf("steps ended as %v, want %v", events.kinds, want)
	}
}

func TestCancellationIsNoSuccess(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	g := New(func(Event) {})
	first := g.Do("first", func(context.Context, *Task) error { cancel(); return nil })
	g.Do("second", func(context.Context, *Task) error { t.Error("a step started after the cancellation"); return nil }, first)
	if err := g.Run(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
