package installation

import (
	"slices"
	"sync"
)

// turns admit a limited number of operations, first come first served. Those
// who must wait do not block a worker: they are woken when their turn has come.
type turns struct {
	wake func(name string)

	mu      sync.Mutex
	free    int
	waiting []string
}

// take reports whether name may begin, and otherwise keeps its place in the line. A turn ends with [turns.give].
func (t *turns) take(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	place := slices.Index(t.waiting, name)
	if place < 0 {
		place, t.waiting = len(t.waiting), append(t.waiting, name)
	}
	if place >= t.free {
		return false
	}
	t.free, t.waiting = t.free-1, slices.Delete(t.waiting, place, place+1)
	return true
}

func (t *turns) give() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.free++
	t.admit()
}

// leave takes name out of the line, if it is there.
func (t *turns) leave(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if place := slices.Index(t.waiting, name); place >= 0 {
		t.waiting = slices.Delete(t.waiting, place, place+1)
		if place < t.free {
			t.admit()
		}
	}
}

// admit wakes the one who has just come within the free turns.
func (t *turns) admit() {
	if 0 < t.free && t.free <= len(t.waiting) {
		t.wake(t.waiting[t.free-1])
	}
}
