package versioncheck

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // neither the operator's image nor Windows has a zone database

	"github.com/robfig/cron/v3"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// A Schedule gives the times of a VersionCheck's runs.
type Schedule struct {
	slots  cron.Schedule
	zone   *time.Location
	jitter time.Duration
}

// ParseSchedule reads a spec's schedule, time zone and jitter.
func ParseSchedule(spec v1alpha1.VersionCheckSpec, now time.Time) (Schedule, error) {
	const fix = "Write the five fields of cron, such as \"0 0 * * SUN\"."
	text := cmp.Or(spec.Schedule, "0 0 * * SUN")
	if strings.Contains(text, "=") { // cron's own TZ= prefix, on which its parser can panic
		return Schedule{}, fault.Invalid("the schedule %q names a time zone\nGive the zone as a setting of its own.", text)
	}
	slots, err := cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(text)
	if err != nil {
		return Schedule{}, fault.Invalid("the schedule %q: %w\n%s", text, err, fix)
	}
	zone, err := time.LoadLocation(spec.TimeZone)
	if err != nil || zone == time.Local {
		return Schedule{}, fault.Invalid("%q is not a time zone\nGive an IANA name, such as Europe/Berlin.", spec.TimeZone)
	}
	s := Schedule{slots, zone, cmp.Or(spec.Jitter, "60m").Or(-1)}
	switch {
	case s.jitter < 0 || s.jitter > 24*time.Hour:
		return Schedule{}, fault.Invalid("the jitter is %q\nGive a time from 0s to 1d, such as 60m.", spec.Jitter)
	case slots.Next(now.In(zone)).IsZero():
		return Schedule{}, fault.Invalid("the schedule %q never comes\n%s", text, fix)
	}
	return s, nil
}

// Next returns the first run after a time. Each run is its slot plus an offset
// that depends on seed and the slot alone. So a restart changes no time, yet no
// cluster calls at a second of the week by which an endpoint could know it.
func (s Schedule) Next(seed string, after time.Time) time.Time {
	var next time.Time
	// Offsets can reorder slots that lie close together.
	for slot := s.slots.Next(after.Add(-s.jitter).In(s.zone)); !slot.IsZero(); slot = s.slots.Next(slot) {
		if !next.IsZero() && slot.Add(-s.jitter).After(next) {
			break
		}
		if run := slot.Add(s.offset(seed, slot)); run.After(after) && (next.IsZero() || run.Before(next)) {
			next = run
		}
	}
	return next
}

func (s Schedule) offset(seed string, slot time.Time) time.Duration {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", seed, slot.Unix()))
	seconds := uint64(s.jitter / time.Second)
	return (time.Duration(binary.BigEndian.Uint64(sum[:])%(2*seconds+1)) - time.Duration(seconds)) * time.Second
}
