package installation

import (
	"strings"
	"testing"
)

func TestTurns(t *testing.T) {
	// A name asks for a turn, and must get it unless it ends in ?. + gives one back, and -name leaves the line.
	for script, woken := range map[string]string{
		"a b c? d? + d? c + d":    "c d",
		"a b c? d? e? + + e? d c": "c d",
		"a b c? + d? c":           "c",
		"a b c? d? + -c d":        "c d",
		"a b c? d? -c + d":        "d",
		"a b c? d? + -d -x c":     "c",
		"a + b + c d":             "",
	} {
		var got []string
		line := &turns{free: 2, wake: func(name string) { got = append(got, name) }}
		for word := range strings.FieldsSeq(script) {
			switch name, waits := strings.CutSuffix(word, "?"); {
			case word == "+":
				line.give()
			case word[0] == '-':
				line.leave(word[1:])
			case line.take(name) == waits:
				t.Errorf("%s: wrong at %s", script, word)
			}
		}
		if strings.Join(got, " ") != woken {
			t.Errorf("%s: woke %q, want %q", script, got, woken)
		}
	}
}
