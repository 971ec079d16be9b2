package version

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/Masterminds/semver/v3"
	"pgregory.net/rapid"
)

// TestMain fixes the seed, so that a failure repeats. -rapid.seed overrides it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func versions(identifier string) *rapid.Generator[Version] {
	return rapid.Map(rapid.StringMatching(fmt.Sprintf(`1\.[01]\.0(-(%s)(\.(%[1]s)){0,2})?`, identifier)), MustParse)
}

func TestOrderIsTotal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := rapid.SliceOfN(versions(`[1-9][01]?|[012]{0,2}[a-][a012-]{0,3}`), 2, 12).Draw(t, "versions")
		slices.SortFunc(list, Version.Compare)
		for i, a := range list {
			for _, b := range list[i:] {
				if c := a.Compare(b); c > 0 || c != -b.Compare(a) || (c == 0) != (a == b) {
					t.Fatalf("%s against %s: %d", a, b, c)
				}
			}
		}
	})
}

func TestOrderIsSemversWithoutDigitsInWords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plain := versions(`0|[1-9][0-9]?|[abB-]{1,3}`)
		a, b := plain.Draw(t, "a"), plain.Draw(t, "b")
		if got, want := a.Compare(b), semver.MustParse(a.String()).Compare(semver.MustParse(b.String())); got != want {
			t.Fatalf("%s against %s: %d, want %d", a, b, got, want)
		}
	})
}

func drawOptions(t *rapid.T, names []string) NextOptions {
	if rapid.IntRange(0, 3).Draw(t, "channel") == 0 {
		return NextOptions{Channel: "edge", Date: time.Date(2024, time.Month(rapid.IntRange(11, 14).Draw(t, "month")), 1, 0, 0, 0, 0, time.UTC)}
	}
	return NextOptions{
		Bump:      rapid.SampledFrom([]Bump{"", Patch, Minor, Major}).Draw(t, "bump"),
		Pre:       rapid.SampledFrom([]string{"", "", "rc"}).Draw(t, "pre"),
		Reachable: names[:rapid.IntRange(0, len(names)).Draw(t, "reachable")],
	}
}

func TestHistoriesOfNextTags(t *testing.T) {
	s := twoChannels(t)
	strays := []string{"version-2.15", "git-1a18ca8f", "cmd/ctl/v1.12.17", "edge-1.2.3", "edge-24.11.99", "stable-0.0.99", "v118.9.0", "v118.9.1", "stable-77.0.0"}
	rapid.Check(t, func(t *rapid.T) {
		names := []string{"stable-0.0.1", "edge-24.10.1"}
		for range rapid.IntRange(1, 20).Draw(t, "releases") {
			opts := drawOptions(t, names)
			tag, err := s.Next(names, opts)
			if err != nil || slices.Contains(names, tag.Name) {
				t.Fatalf("after %v: %v, %v", names, tag, err)
			}
			if disturbed, err := s.Next(slices.Concat(strays, names), opts); disturbed != tag {
				t.Fatalf("after %v: %v, but with strays %v, %v", names, tag, disturbed, err)
			}
			if err := s.CheckSequence(tag.Name, names); err != nil {
				t.Fatalf("after %v: %v", names, err)
			}
			names = append(names, tag.Name)
		}
		for _, name := range names {
			if err := s.CheckSequence(name, slices.Concat(strays, names)); err != nil {
				t.Fatalf("rerun among %v: %v", names, err)
			}
		}
	})
}

func TestNextIsInSequenceAfterAnyTags(t *testing.T) {
	s := twoChannels(t)
	name := rapid.StringMatching(`(v|stable-)[0129]\.[0129]\.[0129](-rc[12])?|edge-24\.1[12]\.[1289]`)
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(name, 0, 8).Draw(t, "names")
		tag, err := s.Next(names, drawOptions(t, names))
		if err != nil {
			t.Fatal(err)
		}
		if err := s.CheckSequence(tag.Name, names); err != nil || slices.Contains(names, tag.Name) {
			t.Fatalf("%s after %v: %v", tag.Name, names, err)
		}
	})
}

func FuzzScheme(f *testing.F) {
	f.Add("v{semver}", "edge-{yy}.{m}.{n}", "v1.2.3-rc.1")
	f.Add("{yyyy}{mm}-{n}", "{semver}", "202503-1")
	f.Fuzz(func(t *testing.T, first, second, name string) {
		s, err := NewScheme(Channel{Name: "a", Grammar: first}, Channel{Name: "b", Grammar: second})
		if err != nil {
			return
		}
		tag, err := s.Parse(name)
		if err != nil {
			return
		}
		for _, c := range s.channels {
			if _, fits := c.parse(name); fits != (c.name == tag.Channel) || fits && c.grammars[0].format(tag.Version) != name {
				t.Errorf("%q is %v, and channel %s disagrees", name, tag, c.name)
			}
		}
		if again, err := Parse(tag.Version.String()); err != nil || again != tag.Version {
			t.Errorf("%s is read back as %s, %v", tag.Version, again, err)
		}
	})
}
