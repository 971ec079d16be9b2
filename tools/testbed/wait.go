package testbed

import (
	"errors"
	"testing"
	"time"
)

// Patience is how long [Eventually] waits. Only a test that fails waits that long.
const Patience = 4 * time.Minute

// Eventually returns once unmet returns nil, and otherwise fails the test with its last error.
// What it waits for must last: a state that passes may fall between two looks.
func Eventually(t testing.TB, unmet func() error) {
	t.Helper()
	for deadline := time.Now().Add(Patience); ; {
		asked := time.Now()
		err := unmet()
		if err == nil {
			return
		}
		if asked.After(deadline) {
			t.Fatalf("after %s: %v", Patience, err)
		}
		// A slow answer means a busy machine, which the programs under test need more than the test does.
		time.Sleep(min(100*time.Millisecond+5*time.Since(asked), 2*time.Second))
	}
}

// Until is [Eventually] for a condition, which what describes.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	unmet := errors.New("it never came to be that " + what)
	Eventually(t, func() error {
		t.Helper()
		if holds() {
			return nil
		}
		return unmet
	})
}
