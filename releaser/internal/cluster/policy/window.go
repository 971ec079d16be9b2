package policy

import (
	"time"
	_ "time/tzdata" // the operator's image has no zone files

	"github.com/robfig/cron/v3"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/fault"
)

type window struct {
	schedule cron.Schedule
	zone     *time.Location
	length   time.Duration
}

// windows with no entry are always open.
type windows []window

func parseWindows(specs []v1alpha1.Window) (windows, error) {
	parser := cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)
	var all windows
	for i, spec := range specs {
		zone, err := time.LoadLocation(spec.TimeZone)
		if err != nil || spec.TimeZone == "Local" {
			return nil, fault.Invalid("upgrade.windows[%d]: %q is not a time zone\nWrite an IANA name, such as Europe/Berlin or UTC.", i, spec.TimeZone)
		}
		schedule, err := parser.Parse(spec.Schedule)
		if err != nil {
			return nil, fault.Invalid("upgrade.windows[%d]: schedule %q: %w\nWrite minute, hour, day of the month, month and weekday (SUN to SAT, or 0 to 6).", i, spec.Schedule, err)
		}
		// The search gives up after five years, which from here hold a leap day.
		if schedule.Next(time.Unix(0, 0).UTC()).IsZero() {
			return nil, fault.Invalid("upgrade.windows[%d]: schedule %q never comes\nCheck the day and the month.", i, spec.Schedule)
		}
		if spec.Duration.Or(0) < time.Minute {
			return nil, fault.Invalid("upgrade.windows[%d] is open for %q\nGive it a minute or more, such as 4h.", i, spec.Duration)
		}
		all = append(all, window{schedule, zone, spec.Duration.Or(0)})
	}
	return all, nil
}

// opens returns now if a window is open, and otherwise when the next one opens, in its own zone.
func (all windows) opens(now time.Time) time.Time {
	first := now
	for i, w := range all {
		start := w.schedule.Next(now.Add(-w.length).In(w.zone))
		if start.IsZero() { // as when the clocks skip its only hour year after year
			start = now.AddDate(5, 0, 0)
		}
		if !start.After(now) {
			return now
		}
		if i == 0 || start.Before(first) {
			first = start
		}
	}
	return first
}

// Opens returns now if the windows allow a change, and otherwise the next time that they do.
func Opens(specs []v1alpha1.Window, now time.Time) (time.Time, error) {
	all, err := parseWindows(specs)
	return all.opens(now), err
}
