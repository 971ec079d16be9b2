//go:build bench

package bench

import (
	"flag"
	"os"
	"strings"
	"testing"
)

var (
	only    = flag.String("cases", "", "the cases to run, with commas between them (default all)")
	repeats = flag.Int("repeats", 0, "measurements of each side (default: each case has its own number)")
	logs    = flag.String("logs", "", "a folder that gets each side's output, and its requests with their times")
)

// TestBench is the program that run.sh starts. It is a test for the sake of the
// testbed's helpers, and fails on a wrong result, never on a slow one.
func TestBench(t *testing.T) {
	names := strings.FieldsFunc(*only, func(r rune) bool { return r == ',' })
	Run(t, Options{Cases: names, Repeats: *repeats, Logs: *logs, Out: os.Stdout})
}
