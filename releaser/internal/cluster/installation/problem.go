package installation

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// maxMessage keeps a message within what an event can hold.
const maxMessage = 1000

// A problem is an error, and the reason under which the conditions show it.
type problem struct {
	reason string
	error
}

func (p *problem) Unwrap() error { return p.error }

// passes reports whether trying again soon may help.
func (p *problem) passes() bool {
	return p.reason == v1alpha1.ReasonRetrying || p.reason == v1alpha1.ReasonUnreachable || p.reason == v1alpha1.ReasonRollbackFailed
}

func (p *problem) stalls() bool {
	return p.reason != v1alpha1.ReasonRetrying && p.reason != v1alpha1.ReasonUnreachable
}

// unmet marks an error that keeps the packages from being as the spec asks.
type unmet struct{ error }

func (u unmet) Unwrap() error { return u.error }

func problemOf(err error) *problem {
	if known, ok := errors.AsType[*problem](err); ok {
		return known
	}
	switch fault.ExitStatus(err) {
	case fault.ExitInvalid:
		return &problem{v1alpha1.ReasonInvalidSpec, err}
	case fault.ExitRefused:
		return &problem{v1alpha1.ReasonRefused, err}
	}
	return &problem{v1alpha1.ReasonRetrying, err}
}

// forCommandLine matches the advice that is meant for someone who has typed a slipway command.
var forCommandLine = regexp.MustCompile(`^[A-Z].*((^|\s)--[a-z]|slipway (install|upgrade|rollback|uninstall|status)|[Rr]un the command)`)

// explain returns an error as one line for a status.
func explain(err error) string {
	lines := strings.Split(err.Error(), "\n")
	text := lines[0]
	for _, line := range slices.DeleteFunc(lines[1:], forCommandLine.MatchString) {
		first, _ := utf8.DecodeRuneInString(line)
		if unicode.IsUpper(first) && !strings.HasSuffix(text, ".") {
			text += "."
		}
		text += " " + strings.TrimSpace(line)
	}
	return strings.TrimSpace(text)
}

func shorten(text string) string {
	if len(text) > maxMessage {
		text = text[:maxMessage-len("…")] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	// A tag or a URL keeps its case.
	if word, _, _ := strings.Cut(text, " "); text == "" || strings.ContainsAny(word, "0123456789/-") {
		return text
	}
	return string(unicode.ToUpper(first)) + text[size:]
}
