package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A side is one way to release the project.
type side struct {
	*site
	row *row
	// commands returns the programs that release a tag, in order.
	commands func(tag string) [][]string
	// cold gives each run an empty Go cache.
	cold bool
	// cacheEnv names that of the last run.
	cacheEnv []string
	// downloadBytes is the size of the downloads that were last checked.
	downloadBytes int64
}

func newSlipway(t *testing.T, p project, name string) *side {
	return &side{site: newSite(t, p), row: &row{name: name}, commands: func(tag string) [][]string {
		if p.Gate && tag == firstTag {
			return [][]string{{"slipway", "release", tag, "--skip-gate=install", "--reason=it is not measured"}}
		}
		return [][]string{{"slipway", "release", tag}}
	}}
}

func newChain(t *testing.T, p project) *side {
	s := &side{site: newSite(t, p), row: &row{name: "Chain"}, commands: func(tag string) [][]string {
		commands := [][]string{
			{"bash", "chain/notes.sh", tag},
			{"goreleaser", "release", "--clean", "--release-notes", "out/notes.md"},
			{"bash", "chain/charts.sh", tag},
		}
		if p.Gate && tag != firstTag {
			commands = append(commands, []string{"bash", "chain/gate.sh", tag})
		}
		return commands
	}}
	s.pushBaseImage()
	return s
}

// newFloor only links, with the flags that the other two are given.
func newFloor(t *testing.T, p project) *side {
	return &side{site: newSite(t, p), row: &row{name: "Floor"}, commands: func(tag string) [][]string { return p.goBuilds(tag) }}
}

// noDebugData is the flag that Slipway adds by itself.
const noDebugData = "-gcflags=all=-dwarf=false"

func (p project) goBuilds(tag string, flags ...string) (commands [][]string) {
	for _, b := range p.binaries() {
		goos, goarch, _ := strings.Cut(b.platform, "/")
		commands = append(commands, slices.Concat([]string{"env", "GOOS=" + goos, "GOARCH=" + goarch, "go", "build", "-trimpath", "-buildvcs=false"}, flags,
			[]string{"-ldflags=-s -w -X main.version=" + tag, "-o", filepath.Join("out", b.id()), "./cmd/" + b.name}))
	}
	return commands
}

// release tags a new commit and measures its release.
func (s *side) release(tag string) sample {
	s.t.Helper()
	s.tag(tag)
	// Removing the last run's files is no part of this one: a runner starts without them.
	must(s.t, os.RemoveAll(filepath.Join(s.dir, "dist")))
	must(s.t, os.RemoveAll(filepath.Join(s.dir, "out")))
	if s.cold {
		s.cacheEnv = []string{"GOCACHE=" + s.t.TempDir()}
	}
	measured := s.measure(s.commands(tag), s.cacheEnv...)
	if measured.err != nil {
		s.t.Fatalf("%s, %s: %v", s.row.name, tag, measured.err)
	}
	return measured
}

// A contest is the sides that release the same tags.
type contest struct {
	t                  *testing.T
	floor, ours, chain *side // chain may be nil
	tag                string
	releases           int
	first              sample // Slipway's first release
}

func newContest(t *testing.T, p project) *contest {
	c := &contest{t: t, floor: newFloor(t, p), ours: newSlipway(t, p, "Slipway"), chain: newChain(t, p)}
	c.begin()
	return c
}

// newSolo is a contest without the chain.
func newSolo(t *testing.T, p project, name string) *contest {
	c := &contest{t: t, floor: newFloor(t, p), ours: newSlipway(t, p, name)}
	c.begin()
	return c
}

func (c *contest) publishers() []*side {
	return slices.DeleteFunc([]*side{c.ours, c.chain}, func(s *side) bool { return s == nil })
}

const firstTag = "v1.0.0"

func (c *contest) nextTag() {
	c.tag = fmt.Sprintf("v1.0.%d", c.releases)
	c.releases++
}

// begin makes a release that does not count. It fills Go's cache, and gives the
// next one what a project usually has: a pages branch, an index, base layers.
func (c *contest) begin() {
	c.nextTag()
	c.first = c.ours.release(c.tag)
	if c.chain != nil {
		c.chain.release(c.tag)
	}
}

// addBallast makes every binary larger by size, and fills Go's cache again.
func (c *contest) addBallast(size int64) {
	for _, s := range append(c.publishers(), c.floor) {
		s.writeBallast(size)
	}
	for _, platform := range cliPlatforms() {
		goos, goarch, _ := strings.Cut(platform, "/")
		for _, flag := range []string{"-gcflags=", noDebugData} {
			c.floor.run("env", "GOOS="+goos, "GOARCH="+goarch, "go", "build", "-trimpath", "-buildvcs=false", flag, "./cmd/...")
		}
	}
}

func (c *contest) run(repeats int) { alternate(repeats, c) }

// alternate lets every side release in turn, and checks the last release of each.
func alternate(repeats int, contests ...*contest) {
	for range repeats {
		for _, c := range contests {
			c.nextTag()
			for _, s := range append(c.publishers(), c.floor) {
				s.row.add(s.release(c.tag))
			}
		}
	}
	for _, c := range contests {
		if c.chain != nil {
			c.chain.downloadBytes = c.chain.check(c.tag, c.floor.linked())
		}
		// The flag is part of a binary's build information, so the floor links once more.
		must(c.t, c.floor.measure(c.floor.project.goBuilds(c.tag, noDebugData), c.ours.cacheEnv...).err)
		c.ours.downloadBytes = c.ours.check(c.tag, c.floor.linked())
	}
}

func (c *contest) report(targets ...target) report {
	r := report{targets: targets}
	for _, s := range append(c.publishers(), c.floor) {
		r.rows = append(r.rows, s.row)
	}
	return r
}
