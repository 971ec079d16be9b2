// Package report puts errors and findings into the words of a status, for every controller.
package report

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
)

const (
	// MaxMessage keeps a message within what an event can hold.
	MaxMessage = 1000
	// maxSummary keeps one within a column.
	maxSummary = 160
)

// forCommandLine matches the advice that is meant for someone who has typed a slipway command.
var forCommandLine = regexp.MustCompile(`^([A-Z].*(\s--[a-z]|slipway (install|upgrade|rollback|uninstall|status)|run the command)|Run the command)`)

// Explain returns an error as one line.
func Explain(err error) string {
	lines := strings.Split(err.Error(), "\n")
	text := lines[0]
	for _, line := range slices.DeleteFunc(lines[1:], func(line string) bool { return forCommandLine.MatchString(line) && !strings.Contains(line, "kubectl") }) {
		first, _ := utf8.DecodeRuneInString(line)
		if unicode.IsUpper(first) && !strings.HasSuffix(text, ".") {
			text += "."
		}
		text += " " + strings.TrimSpace(line)
	}
	return strings.TrimSpace(text)
}

// Shorten cuts a message to what a status and an event can hold.
func Shorten(text string) string { return Cut(text, MaxMessage) }

// Brief cuts a message to what a column can hold.
func Brief(text string) string { return Cut(text, maxSummary) }

// Cut cuts text to size bytes.
func Cut(text string, size int) string {
	if len(text) > size {
		text = text[:size-len("…")] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// Sentence begins text with a capital, unless it begins with a tag, a URL or a field's name.
func Sentence(text string) string {
	word, _, _ := strings.Cut(text, " ")
	if word == "" || strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsLower(r) }) {
		return text
	}
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}

// Digest tells whether parts have changed, in a form that a status can hold.
func Digest(parts ...any) (string, error) {
	data, err := json.Marshal(parts)
	return fmt.Sprintf("%.8x", sha256.Sum256(data)), err
}

// True returns a condition that holds.
func True(reason, format string, args ...any) *metav1.Condition {
	return condition(metav1.ConditionTrue, reason, fmt.Sprintf(format, args...))
}

// False returns a condition that does not hold.
func False(reason, format string, args ...any) *metav1.Condition {
	return condition(metav1.ConditionFalse, reason, fmt.Sprintf(format, args...))
}

// Unknown returns a condition that cannot be told yet.
func Unknown(reason, format string, args ...any) *metav1.Condition {
	return condition(metav1.ConditionUnknown, reason, fmt.Sprintf(format, args...))
}

func condition(status metav1.ConditionStatus, reason, message string) *metav1.Condition {
	return &metav1.Condition{Status: status, Reason: reason, Message: Shorten(Sentence(message))}
}

// Conditions are those of one object.
type Conditions struct {
	List       *[]metav1.Condition
	Generation int64
	Now        time.Time
}

// Set removes the condition if c is nil.
func (all Conditions) Set(kind string, c *metav1.Condition) {
	if c == nil {
		meta.RemoveStatusCondition(all.List, kind)
		return
	}
	c.Type, c.ObservedGeneration, c.LastTransitionTime = kind, all.Generation, metav1.NewTime(all.Now.Truncate(time.Second))
	meta.SetStatusCondition(all.List, *c)
}

// Summary returns the message that matters most.
func (all Conditions) Summary() string {
	for _, notable := range []metav1.Condition{
		{Type: v1alpha1.ConditionStalled}, {Type: v1alpha1.ConditionReconciling}, {Type: v1alpha1.ConditionWithdrawn},
		{Type: v1alpha1.ConditionFeedReady, Status: metav1.ConditionFalse}, {Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse},
		{Type: v1alpha1.ConditionReady, Reason: v1alpha1.ReasonSettingsPending}, {Type: v1alpha1.ConditionLostValues},
		{Type: v1alpha1.ConditionUpToDate, Status: metav1.ConditionFalse}, {Type: v1alpha1.ConditionDataPlaneCurrent, Status: metav1.ConditionFalse},
		{Type: v1alpha1.ConditionNotified, Status: metav1.ConditionFalse}, {Type: v1alpha1.ConditionUpToDate}, {Type: v1alpha1.ConditionReady},
	} {
		if c := meta.FindStatusCondition(*all.List, notable.Type); c != nil && c.Status == cmp.Or(notable.Status, c.Status) && c.Reason == cmp.Or(notable.Reason, c.Reason) {
			return Brief(c.Message)
		}
	}
	return ""
}

// FeedReady returns that condition for the outcome of reading a feed.
func FeedReady(f *feed.Feed, err error, now time.Time) *metav1.Condition {
	is := func(target error) bool { return errors.Is(err, target) }
	reason := v1alpha1.ReasonFeedUnavailable
	switch {
	case err == nil && !now.Before(f.Expires):
		return True(v1alpha1.ReasonExpiryAccepted, "The feed expired on %s, which feed.acceptExpired accepts; it may not know of a withdrawal", f.Expires.UTC().Format(time.DateOnly))
	case err == nil:
		return True(v1alpha1.ReasonVerified, "The feed is valid until %s", f.Expires.UTC().Format(time.DateOnly))
	case is(feed.ErrUntrusted):
		reason = v1alpha1.ReasonFeedUntrusted
	case is(feed.ErrExpired):
		reason = v1alpha1.ReasonFeedExpired
	case is(feed.ErrStale):
		reason = v1alpha1.ReasonFeedStale
	case slices.ContainsFunc([]error{feed.ErrMalformed, feed.ErrTooLarge, feed.ErrProject, feed.ErrUnsupported}, is):
		reason = v1alpha1.ReasonFeedInvalid
	}
	return False(reason, "%s", Explain(err))
}

// UpToDate returns that condition for a decision of package policy.
func UpToDate(reason, message string) *metav1.Condition {
	if reason == v1alpha1.ReasonNewest || reason == v1alpha1.ReasonAhead {
		return True(reason, "%s", message)
	}
	return False(reason, "%s", message)
}

// Withdrawn returns that condition for the installed tag, or nil if its release is not withdrawn.
func Withdrawn(tag string, w *feed.Withdrawal) *metav1.Condition {
	if w == nil {
		return nil
	}
	return True(v1alpha1.ReasonWithdrawn, "%s is withdrawn: %s", tag, w.Reason)
}
