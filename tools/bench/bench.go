// Package bench measures Slipway beside the chain of programs that it replaces.
//
// Each side of a case has its own servers and its own clone of one generated
// project. The sides take turns, so that a change in the machine's load reaches
// them all. Their results are checked with the same code. Start it with run.sh;
// docs/performance.md gives the method.
package bench

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// Options configures [Run].
type Options struct {
	Cases   []string // empty for all
	Repeats int      // zero for each case's own number
	Logs    string   // a folder for the requests and the output of each side's last run; may be empty
	Out     io.Writer
}

// A benchCase is one table of the report.
type benchCase struct {
	name, title string
	repeats     int
	measure     func(t *testing.T, repeats int) report
}

// Run measures the cases, and prints each as it ends. One that fails stops no other.
func Run(t *testing.T, o Options) {
	var names []string
	for _, c := range cases() {
		names = append(names, c.name)
	}
	for _, name := range o.Cases {
		if !slices.Contains(names, name) {
			t.Fatalf("there is no case %q\nChoose among %s.", name, strings.Join(names, ", "))
		}
	}
	if o.Repeats < 0 {
		t.Fatalf("-repeats is %d\nGive a positive number, or leave it out.", o.Repeats)
	}
	fmt.Fprintf(o.Out, "%s, %d cores, %s.\n", procField("/proc/cpuinfo", "model name"), runtime.NumCPU(), runtime.Version())
	for _, c := range cases() {
		if len(o.Cases) > 0 && !slices.Contains(o.Cases, c.name) {
			continue
		}
		fmt.Fprintf(o.Out, "\n### %s\n\n", c.title)
		passed := t.Run(c.name, func(t *testing.T) {
			start, load := time.Now(), loadAverage()
			r := c.measure(t, cmp.Or(o.Repeats, c.repeats))
			r.write(o.Out)
			fmt.Fprintf(o.Out, "\n`-cases %s` took %s; the load average was %s before it.\n", c.name, time.Since(start).Round(time.Second), load)
			if o.Logs != "" {
				saveLogs(t, filepath.Join(o.Logs, c.name), r.rows)
			}
		})
		if !passed {
			fmt.Fprintf(o.Out, "**Failed.** The reason follows the last case.\n")
		}
	}
}

func saveLogs(t *testing.T, dir string, rows []*row) {
	must(t, os.MkdirAll(dir, 0o755))
	for _, r := range rows {
		last := r.samples[len(r.samples)-1]
		var text []byte
		for _, request := range last.requests {
			text = fmt.Appendf(text, "%7.3f %s\n", request.At.Sub(last.start).Seconds(), request.Key)
		}
		must(t, os.WriteFile(filepath.Join(dir, r.name+".requests"), text, 0o644))
		must(t, os.WriteFile(filepath.Join(dir, r.name+".log"), last.output, 0o644))
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
