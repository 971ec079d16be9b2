//go:build corpus

package version

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// corpusTags returns a project's tags, oldest first.
func corpusTags(t *testing.T, project string) []string {
	t.Helper()
	dir := os.Getenv("SLIPWAY_CORPUS")
	if dir == "" {
		t.Fatal("SLIPWAY_CORPUS is not set")
	}
	table, err := os.ReadFile(filepath.Join(dir, project, "tags.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for row := range strings.Lines(string(table)) {
		names = append(names, strings.Fields(row)[0])
	}
	return names[1:]
}

func TestCorpusEdgeTags(t *testing.T) {
	s, names := twoChannels(t), corpusTags(t, "linkerd2")
	reproduced := 0
	for i := slices.Index(names, "edge-20.1.1"); i < len(names); i++ {
		want, err := s.Parse(names[i])
		if err != nil || want.Channel != "edge" {
			continue
		}
		date := time.Date(2000+int(want.Version.major), time.Month(want.Version.minor), 15, 0, 0, 0, 0, time.UTC)
		if got, err := s.Next(names[:i], NextOptions{Channel: "edge", Date: date}); got != want {
			t.Errorf("got %s, %v; want %s", got.Name, err, want.Name)
		}
		reproduced++
	}
	if reproduced != 304 {
		t.Errorf("tried %d tags, want 304", reproduced)
	}
}

// TestCorpusSequences replays each history. Only real gaps are refused.
func TestCorpusSequences(t *testing.T) {
	prefixed := scheme(t, Channel{Name: "stable", Grammar: "v{semver}", Also: []string{"{semver}"}})
	bare := scheme(t, Channel{Name: "stable", Grammar: "{semver}", Also: []string{"v{semver}"}})
	for project, c := range map[string]struct {
		scheme     *Scheme
		gaps, next string
	}{
		"linkerd2":     {twoChannels(t), "v18.7.1 v18.7.2 v18.8.1 v18.9.1 stable-2.0.0 edge-19.6.13", "stable-2.14.11"},
		"cert-manager": {prefixed, "", "v1.21.2"},
		"keda":         {prefixed, "", "v2.20.3"},
		"flagger":      {prefixed, "", "v1.44.1"},
		"podinfo":      {bare, "v0.4.0 v1.6.0", "6.14.2"},
	} {
		names := corpusTags(t, project)
		var gaps []string
		for i, name := range names {
			if _, err := c.scheme.Parse(name); err == nil && c.scheme.CheckSequence(name, names[:i]) != nil {
				gaps = append(gaps, name)
			}
		}
		if got := strings.Join(gaps, " "); got != c.gaps {
			t.Errorf("%s: refused %q, want %q", project, got, c.gaps)
		}
		if got, err := c.scheme.Next(names, NextOptions{}); got.Name != c.next {
			t.Errorf("%s: next is %s, %v; want %s", project, got.Name, err, c.next)
		}
	}
}
