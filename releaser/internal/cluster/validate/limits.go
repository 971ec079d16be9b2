package validate

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

// maxSeries bounds what a baseline adds to the status.
const maxSeries = 100

// A series is one number of a query's result.
type series struct {
	// id is a digest of its labels, and labels their text for a message.
	id, labels string
	value      float64
}

func (s series) String() string {
	if s.labels == "" {
		return "the value is " + number(s.value)
	}
	return s.labels + " is " + number(s.value)
}

// number writes byte counts in full, and hides the noise of floating point.
func number(value float64) string {
	if size := math.Abs(value); size >= 1e6 && size < 1e15 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 6, 64)
}

// span returns the lowest and the highest value of a result that has only finite ones, and at least one.
func span(result []series) (lowest, highest float64, err error) {
	if len(result) == 0 {
		return 0, 0, errors.New("the result is empty")
	}
	lowest, highest = math.Inf(1), math.Inf(-1)
	for _, s := range result {
		if math.IsNaN(s.value) || math.IsInf(s.value, 0) {
			return 0, 0, errors.New(s.String())
		}
		lowest, highest = min(lowest, s.value), max(highest, s.value)
	}
	return lowest, highest, nil
}

func newBaseline(query string, result []series) (*v1alpha1.Baseline, error) {
	lowest, highest, err := span(result)
	if err != nil {
		return nil, err
	}
	b := &v1alpha1.Baseline{Query: digest(query), Lowest: lowest, Highest: highest}
	if len(result) > 1 && len(result) <= maxSeries {
		b.Series = map[string]float64{}
		for _, s := range result {
			b.Series[s.id] = s.value
		}
	}
	return b, nil
}

// compare describes a result, or with an error the first series that breaks a limit.
func compare(q v1alpha1.Query, before *v1alpha1.Baseline, result []series) (string, error) {
	lowest, highest, err := span(result)
	if err != nil {
		return "", err
	}
	var broken []string
	for _, s := range result {
		if limit := breach(q, before, s); limit != "" {
			broken = append(broken, s.String()+", "+limit)
		}
	}
	switch {
	case len(broken) > 1:
		return "", fmt.Errorf("%s; %d of %d series are out of bounds", broken[0], len(broken), len(result))
	case len(broken) == 1:
		return "", errors.New(broken[0])
	case len(result) == 1:
		return result[0].String(), nil
	}
	return fmt.Sprintf("%d series, from %s to %s", len(result), number(lowest), number(highest)), nil
}

// breach names the limit that s breaks, if any.
func breach(q v1alpha1.Query, before *v1alpha1.Baseline, s series) string {
	switch {
	case q.Max != nil && s.value > *q.Max:
		return "above the maximum of " + number(*q.Max)
	case q.Min != nil && s.value < *q.Min:
		return "below the minimum of " + number(*q.Min)
	case q.Baseline == nil:
		return ""
	}
	low, high := before.Lowest, before.Highest
	if own, ok := before.Series[s.id]; ok {
		low, high = own, own
	}
	room := func(base, percent float64) float64 { return math.Abs(base)*percent/100 + q.Baseline.Tolerance }
	if percent := q.Baseline.MaxIncreasePercent; percent != nil && s.value > high+room(high, *percent) {
		return fmt.Sprintf("above the limit of %s (%s before the upgrade)", number(high+room(high, *percent)), number(high))
	}
	if percent := q.Baseline.MaxDecreasePercent; percent != nil && s.value < low-room(low, *percent) {
		return fmt.Sprintf("below the limit of %s (%s before the upgrade)", number(low-room(low, *percent)), number(low))
	}
	return ""
}
