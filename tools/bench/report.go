package bench

import (
	"fmt"
	"io"
	"slices"
)

// A row is the runs of one side.
type row struct {
	name    string
	samples []sample
}

func (r *row) add(s sample) { r.samples = append(r.samples, s) }

func (r *row) sorted(of func(sample) float64) (values []float64) {
	for _, s := range r.samples {
		values = append(values, of(s))
	}
	slices.Sort(values)
	return values
}

func (r *row) median(of func(sample) float64) float64 {
	values := r.sorted(of)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func wallTime(s sample) float64     { return s.wall.Seconds() }
func cpuTime(s sample) float64      { return s.cpu.Seconds() }
func peakMemory(s sample) float64   { return float64(s.memory) / 1e6 }
func requestCount(s sample) float64 { return float64(len(s.requests)) }
func traffic(s sample) float64      { return float64(s.bytes) / 1e6 }

// A target is a figure that should not pass a limit.
type target struct {
	name         string
	value, limit float64
	format       string
}

// A report is a table that compares its first row with its second.
type report struct {
	rows    []*row
	targets []target
}

func (r report) write(w io.Writer) {
	columns := []struct {
		of     func(sample) float64
		format string
		spread bool
	}{{wallTime, "%.2f", true}, {cpuTime, "%.2f", true}, {peakMemory, "%.0f", false}, {requestCount, "%.0f", false}, {traffic, "%.1f", false}}

	fmt.Fprint(w, "| | Runs | Wall, s | CPU, s | Memory, MB | Requests | Traffic, MB |\n|---|--:|--:|--:|--:|--:|--:|\n")
	for _, side := range r.rows {
		fmt.Fprintf(w, "| %s | %d |", side.name, len(side.samples))
		for _, c := range columns {
			fmt.Fprintf(w, " "+c.format, side.median(c.of))
			if values := side.sorted(c.of); c.spread && len(values) > 1 {
				fmt.Fprintf(w, " (%.1f-%.1f)", values[0], values[len(values)-1])
			}
			fmt.Fprint(w, " |")
		}
		fmt.Fprintln(w)
	}
	if len(r.rows) > 1 {
		fmt.Fprint(w, "| First row ÷ second | |")
		for _, c := range columns {
			if other := r.rows[1].median(c.of); other > 0 {
				fmt.Fprintf(w, " %.2f", r.rows[0].median(c.of)/other)
			}
			fmt.Fprint(w, " |")
		}
		fmt.Fprintln(w)
	}

	if len(r.targets) > 0 {
		fmt.Fprintln(w)
	}
	for _, t := range r.targets {
		verdict := "**missed**"
		if t.value <= t.limit {
			verdict = "met"
		}
		fmt.Fprintf(w, "- %s: "+t.format+". The target of at most "+t.format+" is %s.\n", t.name, t.value, t.limit, verdict)
	}
}
