//go:build bench

package bench

import (
	"flag"
	"os"
	"strings"
	"testing"
)

var (
	only     = flag.String("cases", "", "the cases to run, with commas between them (default all)")
	repeats  = flag.Int("repeats", 0, "measurements of each side (default: each case has its own number)")
	requests = flag.String("requests", "", "a folder that gets each side's requests, with their times")
)

// TestBench is the program that run.sh starts. It is a test for the sake of the
// testbed's helpers, and fails on a wrong result, never on a slow one.
func TestBench(t *testing.T) {
	names := strings.FieldsFunc(*only, func(r rune) bool { return r == ',' })
	Run(t, Options{Cases: names, Repeats: *repeats, Requests: *requests, Out: os.Stdout})
}
