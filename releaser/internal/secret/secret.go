// Package secret keeps credentials out of output and out of child processes.
package secret

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"io"
	"slices"
	"strings"
	"sync"
)

// Mask stands where a secret was.
const Mask = "***"

// shortest is the length below which a value is not looked for: it would match ordinary words.
const shortest = 8

// A Set is the secrets that a run knows. It is safe for concurrent use, and its zero value is empty.
type Set struct {
	mu    sync.Mutex
	texts []string // longest first
}

// Add notes a secret: each of its lines, and the form that it takes in git's authorization header.
func (s *Set) Add(value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= shortest && !strings.HasPrefix(line, "-----") {
			s.texts = append(s.texts, line, base64.StdEncoding.EncodeToString([]byte("x-access-token:"+line)))
		}
	}
	slices.SortFunc(s.texts, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	s.texts = slices.Compact(s.texts)
}

// Redact returns text with every secret masked.
func (s *Set) Redact(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, secret := range s.texts {
		text = strings.ReplaceAll(text, secret, Mask)
	}
	return text
}

// Scrub returns env without the variables whose value holds a secret, whatever their name.
func (s *Set) Scrub(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(pair string) bool {
		_, value, _ := strings.Cut(pair, "=")
		return s.Redact(value) != value
	})
}

// Lines is a writer that hands on whole lines, so that a secret split across
// two writes is still seen in one piece. It is safe for concurrent use.
type Lines struct {
	Emit func(line string)

	mu      sync.Mutex
	pending []byte
}

var _ io.Writer = (*Lines)(nil)

func (l *Lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = append(l.pending, p...)
	if end := bytes.LastIndexByte(p, '\n'); end >= 0 {
		whole := len(l.pending) - len(p) + end
		for line := range strings.SplitSeq(string(l.pending[:whole]), "\n") {
			l.Emit(strings.TrimSuffix(line, "\r"))
		}
		l.pending = slices.Clone(l.pending[whole+1:])
	}
	return len(p), nil
}

// Flush hands on a last line that has no line end.
func (l *Lines) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) > 0 {
		l.Emit(string(l.pending))
		l.pending = nil
	}
}
