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
	// downloadBytes is the size of the downloads that were last checked.
	downloadBytes int64
}

func newSlipway(t *testing.T, p project, name string) *side {
	return &side{site: newSite(t, p), row: &row{name: name}, commands: func(tag string) [][]string {
		return [][]string{{"slipway", "release", tag}}
	}}
}

func newChain(t *testing.T, p project) *side {
	s := &side{site: newSite(t, p), row: &row{name: "Chain"}, commands: func(tag string) [][]string {
		return [][]string{
			{"bash", "chain/notes.sh", tag},
			{"goreleaser", "release", "--clean", "--release-notes", "out/notes.md"},
			{"bash", "chain/charts.sh", tag},
		}
	}}
	s.pushBaseImage()
	return s
}

// newFloor only links, with the flags that the other two are given.
func newFloor(t *testing.T, p project) *side {
	return &side{site: newSite(t, p), row: &row{name: "Floor"}, commands: func(tag string) (commands [][]string) {
		for _, b := range p.binaries() {
			goos, goarch, _ := strings.Cut(b.platform, "/")
			commands = append(commands, []string{"env", "GOOS=" + goos, "GOARCH=" + goarch, "go", "build", "-trimpath", "-buildvcs=false",
				"-ldflags=-s -w -X main.version=" + tag, "-o", filepath.Join("out", b.id()), "./cmd/" + b.name})
		}
		return commands
	}}
}

// release tags a new commit and measures its release.
func (s *side) release(tag string) sample {
	s.t.Helper()
	s.tag(tag)
	// Removing the last run's files is no part of this one: a runner starts without them.
	must(s.t, os.RemoveAll(filepath.Join(s.dir, "dist")))
	must(s.t, os.RemoveAll(filepath.Join(s.dir, "out")))
	var env []string
	if s.cold {
		env = append(env, "GOCACHE="+s.t.TempDir())
	}
	measured := s.measure(s.commands(tag), env...)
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
		c.floor.run("env", "GOOS="+goos, "GOARCH="+goarch, "go", "build", "-trimpath", "-buildvcs=false", "./cmd/...")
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
		linked := c.floor.linked()
		for _, s := range c.publishers() {
			s.downloadBytes = s.check(c.tag, linked)
		}
	}
}

func (c *contest) report(targets ...target) report {
	r := report{targets: targets}
	for _, s := range append(c.publishers(), c.floor) {
		r.rows = append(r.rows, s.row)
	}
	return r
}
