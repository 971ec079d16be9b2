package bench

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

// heavyBytes is the size of a usual Kubernetes controller.
const heavyBytes = 40_000_000

func cases() []benchCase {
	return []benchCase{
		{"warm", "Warm Go cache", 3, warm},
		{"rerun", "Rerun of a finished release", 2, rerun},
		{"latency", "50 ms added to each request", 5, latency},
		{"bare", "Bare binaries instead of archives", 3, bare},
		{"heavy", "Heavy binaries", 2, heavy},
		{"bytes", "Ten times the bytes", 1, tenTimesTheBytes},
		{"size", "Ten times the images, charts and assets", 1, tenTimesTheSize},
		{"history", "A long history", 3, history},
		{"upgrade", "Upgrade of three packages", 3, upgrade},
		{"pods", "Upgrade of three packages with real pods", 3, upgradeWithPods},
		{"action", "The action's set-up at a released commit", 3, action},
		{"gate", "The whole release with its gate", 1, gate},
		{"cold-gate", "The same with a cold Go cache", 1, coldGate},
		{"cold", "Cold Go cache", 1, cold},
		{"controller", "Cold Go cache, on controller-runtime", 1, controller},
	}
}

func warm(t *testing.T, repeats int) report {
	c := newContest(t, usual())
	c.run(repeats)
	return c.report(ratioTarget("CPU", cpuTime, c.ours.row, c.chain.row, 0.35))
}

func bare(t *testing.T, repeats int) report {
	p := usual()
	p.Bare = true
	c := newContest(t, p)
	c.run(repeats)
	return c.report()
}

func latency(t *testing.T, repeats int) report {
	c := newContest(t, usual())
	c.ours.delay, c.chain.delay = 50*time.Millisecond, 50*time.Millisecond
	c.run(repeats)
	return c.report(ratioTarget("Wall time", wallTime, c.ours.row, c.chain.row, 0.35))
}

func cold(t *testing.T, repeats int) report {
	c := newContest(t, usual())
	c.ours.cold, c.chain.cold, c.floor.cold = true, true, true
	c.run(repeats)
	return c.report(ratioTarget("CPU", cpuTime, c.ours.row, c.floor.row, 0.92))
}

// controller leaves out the chain, whose compiling is the floor's, and the release that would fill the cache.
func controller(t *testing.T, repeats int) report {
	p := project{Scale: 1, Controller: true}
	c := &contest{t: t, floor: newFloor(t, p), ours: newSlipway(t, p, "Slipway")}
	c.ours.cold, c.floor.cold = true, true
	c.run(repeats)
	return c.report(ratioTarget("CPU", cpuTime, c.ours.row, c.floor.row, 0.88))
}

func gate(t *testing.T, repeats int) report     { return withGate(t, repeats, false) }
func coldGate(t *testing.T, repeats int) report { return withGate(t, repeats, true) }

func withGate(t *testing.T, repeats int, cold bool) report {
	c := newContest(t, project{Scale: 1, Gate: true})
	c.ours.cold, c.chain.cold = cold, cold
	c.run(repeats)
	return c.report(ratioTarget("Wall time", wallTime, c.ours.row, c.chain.row, 0.75))
}

func heavy(t *testing.T, repeats int) report {
	c := newContest(t, usual())
	c.addBallast(heavyBytes)
	c.run(repeats)
	return c.report(
		ratioTarget("CPU", cpuTime, c.ours.row, c.chain.row, 0.22),
		target{"Size of the archives, against the chain", float64(c.ours.downloadBytes) / float64(c.chain.downloadBytes), 1.04, "%.3f"},
		memoryTarget(c.ours.row),
	)
}

// tenTimesTheBytes leaves the chain out, which would compress for ten minutes.
func tenTimesTheBytes(t *testing.T, repeats int) report {
	c := newSolo(t, usual(), "Slipway")
	c.addBallast(10 * heavyBytes)
	c.run(repeats)
	return c.report(memoryTarget(c.ours.row))
}

func tenTimesTheSize(t *testing.T, repeats int) report {
	small, large := newSolo(t, usual(), "The usual project"), newSolo(t, project{Scale: 10}, "Ten times")
	alternate(repeats, small, large)
	return report{rows: []*row{large.ours.row, small.ours.row}, targets: []target{
		ratioTarget("CPU", cpuTime, large.ours.row, small.ours.row, 10),
		ratioTarget("Requests", requestCount, large.ours.row, small.ours.row, 10),
	}}
}

func history(t *testing.T, repeats int) report {
	young, old := newSolo(t, usual(), "No history"), &contest{t: t, floor: newFloor(t, usual()), ours: newSlipway(t, usual(), "Long history")}
	addPast(old.ours.site)
	old.begin()
	first := &row{name: "Long history, first release with Slipway", samples: []sample{old.first}}
	claimPast(old.ours.site)
	alternate(repeats, young, old)
	return report{rows: []*row{old.ours.row, young.ours.row, first}, targets: []target{
		// Two equal releases differ by a few requests, with the number of git connections that they open.
		ratioTarget("Requests", requestCount, old.ours.row, young.ours.row, 1.02),
	}}
}

func rerun(t *testing.T, repeats int) report {
	c := newContest(t, usual())
	c.run(1)
	ours, chain := &row{name: "Slipway"}, &row{name: "Chain, until it fails"}
	for range repeats {
		// Go would write to its cache even if it only linked.
		cache := t.TempDir()
		s := c.ours.measure(c.ours.commands(c.tag), "GOCACHE="+cache)
		must(t, s.err)
		if used, _ := os.ReadDir(cache); len(used) > 0 {
			t.Error("the rerun started Go")
		}
		if i := slices.IndexFunc(s.requests, func(r request) bool { return r.Write }); i >= 0 {
			t.Errorf("the rerun wrote: %s", s.requests[i].Key)
		}
		ours.add(s)
		if s = c.chain.measure(c.chain.commands(c.tag)); !s.failedWith("already_exists") {
			t.Fatalf("the chain was expected to stop at an asset that exists, but: %v", s.err)
		}
		chain.add(s)
	}
	c.chain.row.name = "Chain, first run"
	return report{rows: []*row{ours, chain, c.chain.row}, targets: []target{ratioTarget("CPU", cpuTime, ours, c.chain.row, 0.10)}}
}

func ratioTarget(name string, of func(sample) float64, ours, other *row, limit float64) target {
	return target{fmt.Sprintf("%s, against %q", name, other.name), ours.median(of) / other.median(of), limit, "%.3f"}
}

func memoryTarget(ours *row) target {
	return target{"Peak memory", ours.median(peakMemory), 150, "%.0f MB"}
}
