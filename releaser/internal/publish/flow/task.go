package flow

import (
	"fmt"
	"strings"
	"sync"
)

// A Kind says what an [Event] is about.
type Kind int

// The kinds of event. Each step that starts ends in Done, Failed or Stopped.
const (
	Started Kind = iota
	Progress
	Warning
	Done
	Failed
	Stopped // by another step's failure, or by the caller
)

// An Event is news of one step.
type Event struct {
	Step string
	Kind Kind
	Text string
}

// An Observer hears of events. It is called from many goroutines.
type Observer func(Event)

// UpToDate is the outcome of a step that says nothing else: it found no work.
const UpToDate = "up to date"

// A Task is a running step's voice. It is safe for concurrent use.
type Task struct {
	name    string
	observe Observer
	tracer  tracer

	mu       sync.Mutex
	outcomes []string
}

// Log says what the step is doing now.
func (t *Task) Log(text string) {
	t.tracer.begin(logSpan)(text)
	t.report(Progress, text)
}

// Warnf says something that a person should read even if the run succeeds.
func (t *Task) Warnf(format string, args ...any) { t.report(Warning, fmt.Sprintf(format, args...)) }

// Did adds to the outcome that is shown when the step is done.
func (t *Task) Did(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.outcomes = append(t.outcomes, fmt.Sprintf(format, args...))
}

func (t *Task) finish() {
	if len(t.outcomes) == 0 {
		t.Did(UpToDate)
	}
	t.report(Done, strings.Join(t.outcomes, ", "))
}

func (t *Task) report(kind Kind, text string) { t.observe(Event{t.name, kind, text}) }
