package v1alpha1

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// A Duration is a length of time such as 30s, 10m, 1h30m or 7d. A day is 24 hours.
//
// +kubebuilder:validation:Pattern=`^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$`
// +kubebuilder:validation:MinLength=2
// +kubebuilder:validation:MaxLength=40
type Duration string

// Or returns the duration, or fallback if it is not set. The schema admits none that cannot be read.
func (d Duration) Or(fallback time.Duration) time.Duration {
	days, rest, hasDays := strings.Cut(string(d), "d")
	if !hasDays {
		days, rest = "0", days
	}
	n, badDays := strconv.Atoi(days)
	part, badRest := time.ParseDuration(cmp.Or(rest, "0"))
	if d == "" || badDays != nil || badRest != nil {
		return fallback
	}
	return time.Duration(n)*24*time.Hour + part
}
