package versioncheck_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
)

func TestDefaultScheduleRunsOnceAWeekAroundSundayMidnight(t *testing.T) {
	sunday := time.Date(2027, 1, 3, 0, 0, 0, 0, time.UTC)
	schedule, err := versioncheck.ParseSchedule(v1alpha1.VersionCheckSpec{}, sunday)
	must(t, err)
	var earliest, latest time.Duration
	for _, seed := range []string{"one", "two"} {
		last, offsets := sunday.AddDate(0, 0, -3), map[time.Duration]bool{}
		for week := range 100 {
			next := schedule.Next(seed, last)
			offset := next.Sub(sunday.AddDate(0, 0, 7*week))
			// A process that starts just before the run must find the same time.
			if again := schedule.Next(seed, next.Add(-time.Second)); offset.Abs() > time.Hour || !again.Equal(next) {
				t.Fatalf("week %d: the run is at %s, and after a restart at %s", week, next, again)
			}
			last, offsets[offset], earliest, latest = next, true, min(earliest, offset), max(latest, offset)
		}
		if len(offsets) < 90 {
			t.Errorf("only %d offsets in 100 weeks: they would identify the cluster", len(offsets))
		}
	}
	if earliest > -50*time.Minute || latest < 50*time.Minute || schedule.Next("one", sunday).Equal(schedule.Next("two", sunday)) {
		t.Errorf("the offsets go from %s to %s, or two clusters share one", earliest, latest)
	}
}

func TestScheduleSettings(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for want, spec := range map[string]v1alpha1.VersionCheckSpec{
		"2027-01-04 05:00:00":    {Schedule: "0 6 * * MON", TimeZone: "Europe/Berlin", Jitter: "0s"},
		"expected exactly 5":     {Schedule: "weekly"},
		"names a time zone":      {Schedule: "TZ=UTC"},
		"never comes":            {Schedule: "0 0 30 2 *"},
		"is not a time zone":     {TimeZone: "Berlin"},
		`the jitter is "2d"`:     {Jitter: "2d"},
		`the jitter is "a week"`: {Jitter: "a week"},
	} {
		schedule, err := versioncheck.ParseSchedule(spec, now)
		got := fmt.Sprint(err)
		if err == nil {
			got = schedule.Next("", now).UTC().String()
		}
		says(t, got, want)
	}
}
