package secret

import (
	"slices"
	"testing"
)

func TestSecretsAreMaskedAndScrubbed(t *testing.T) {
	var s Set
	s.Add("ghs_123456789")
	s.Add("-----BEGIN KEY-----\r\nfirstline\r\nsecondline\r\n-----END KEY-----")
	s.Add("go")

	var got []string
	lines := Lines{Emit: func(line string) { got = append(got, s.Redact(line)) }}
	for _, part := range []string{"go ghs_12", "3456789\r\nkey: secondline\nbasic eC1hY2Nlc3MtdG9rZW46Z2hzXzEyMzQ1Njc4OQ=="} {
		if _, err := lines.Write([]byte(part)); err != nil {
			t.Fatal(err)
		}
	}
	lines.Flush()
	if want := []string{"go ***", "key: ***", "basic ***"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	env := s.Scrub([]string{"PATH=/go/bin", "INPUT_TOKEN=ghs_123456789", "URL=https://x:ghs_123456789@host"})
	if !slices.Equal(env, []string{"PATH=/go/bin"}) {
		t.Errorf("got %q", env)
	}
}
