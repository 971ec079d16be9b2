package report_test

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/slipway/slipway/releaser/internal/cluster/report"
)

func TestExplain(t *testing.T) {
	for text, want := range map[string]string{
		"there is no Secret a\nCreate it.":                          "there is no Secret a. Create it.",
		"it crashes\n    panic: no config":                          "it crashes panic: no config",
		"it is busy\nRun the command again when it has finished.":   "it is busy",
		"there are two\nChoose one with --namespace.":               "there are two",
		"it is wrong\nStore what `kubectl config view --raw` says.": "it is wrong. Store what `kubectl config view --raw` says.",
	} {
		if got := report.Explain(errors.New(text)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestALongMessageFitsAnEvent(t *testing.T) {
	if got := report.Shorten(strings.Repeat("é", 1000)); len(got) > 1024 || !utf8.ValidString(got) || !strings.HasSuffix(got, "é…") {
		t.Errorf("got %d bytes: %q", len(got), got)
	}
}
