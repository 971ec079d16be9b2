package httpx

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/slipway/slipway/releaser/internal/retry"
)

// Classify prepares the error of a request, or of reading its reply, for the
// caller. It hides the credentials and queries of URLs, and marks resets,
// refused connections, time-outs and cut-off bodies as transient. A bad
// certificate, an unknown host and a cancellation are not. Nil stays nil.
func Classify(err error) error {
	if err == nil {
		return nil
	}
	if text := scrub(err.Error()); text != err.Error() {
		err = reworded{err, text}
	}
	if !retry.IsTransient(err) && passing(err) {
		return retry.Transient(err)
	}
	return err
}

func passing(err error) bool {
	if errors.Is(err, context.Canceled) || errors.As(err, new(*tls.CertificateVerificationError)) {
		return false
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return !dns.IsNotFound
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return true
	}
	// An operation can wrap another, or the error of a local file that was being sent.
	for op, ok := errors.AsType[*net.OpError](err); ok; op, ok = errors.AsType[*net.OpError](op.Err) {
		if slices.Contains([]string{"dial", "read", "write"}, op.Op) {
			return true
		}
	}
	is := func(target error) bool { return errors.Is(err, target) }
	return slices.ContainsFunc([]error{ErrStalled, io.EOF, io.ErrUnexpectedEOF, net.ErrClosed}, is) || brokenConnection.MatchString(err.Error())
}

// brokenConnection matches the errors for which net/http exports no type.
var brokenConnection = regexp.MustCompile(`server closed idle connection|stream error: stream ID|http2: .*(GOAWAY|connection lost|connection force closed)`)

// Mark marks err, which reports the status of response, as transient if the
// status is one that passes, with the wait that the server asks for.
func Mark(response *http.Response, err error) error {
	if !TransientStatus(response.StatusCode) {
		return err
	}
	wait, _ := RetryAfter(response.Header)
	return retry.After(wait, err)
}

// TransientStatus reports whether status is 408, 429, or a 5xx other than the
// two that mean "never".
func TransientStatus(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	case http.StatusNotImplemented, http.StatusHTTPVersionNotSupported:
		return false
	}
	return status >= 500
}

// RetryAfter returns the wait in a Retry-After header, if there is one.
func RetryAfter(h http.Header) (time.Duration, bool) {
	value := h.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if moment, err := http.ParseTime(value); err == nil {
		return Until(h, moment)
	}
	return 0, false
}

// Until returns the time from a reply's Date to moment. Both are on the
// server's clock, so ours may be wrong. It reports false if there is no Date.
func Until(h http.Header, moment time.Time) (time.Duration, bool) {
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		return 0, false
	}
	return max(moment.Sub(now), 0), true
}

// Redact returns u without credentials, query and fragment.
func Redact(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

var (
	urlCredentials = regexp.MustCompile(`(://)[^/\s"]*@`)
	urlQuery       = regexp.MustCompile(`((?:://|"/)[^\s"?]*)\?[^\s"]*[^\s":]`)
)

func scrub(text string) string {
	return urlQuery.ReplaceAllString(urlCredentials.ReplaceAllString(text, "$1"), "$1")
}

// Excerpt makes a server's words fit for an error: one short line, with no
// control characters and no secrets in URLs.
func Excerpt(text string) string {
	const longest = 300
	words := strings.FieldsFunc(scrub(text), func(c rune) bool { return unicode.IsSpace(c) || unicode.IsControl(c) })
	line := []rune(strings.Join(words, " "))
	if len(line) > longest {
		return string(line[:longest]) + "..."
	}
	return string(line)
}

type reworded struct {
	cause error
	text  string
}

func (r reworded) Error() string { return r.text }
func (r reworded) Unwrap() error { return r.cause }
