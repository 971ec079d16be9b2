package validate

import (
	"fmt"
	"math"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse[T any](text string) (value T) {
	must(0, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

func TestCompare(t *testing.T) {
	one := func(value float64) []series { return []series{{value: value}} }
	of := func(name string, value float64) series { return series{id: name, labels: name, value: value} }
	pair := []series{of("a", 10), of("b", 100)}
	const up, down = "baseline: {maxIncreasePercent: 20}", "baseline: {maxDecreasePercent: 20}"
	for _, c := range []struct {
		limits      string
		before, now []series
		want        string
	}{
		{"max: 0.01", nil, one(0.01), "good: the value is 0.01"},
		{"max: 0.01", nil, one(0.011), "the value is 0.011, above the maximum of 0.01"},
		{"max: 0", nil, one(1), "the value is 1, above the maximum of 0"},
		{"max: 67108864", nil, one(67108865), "the value is 67108865, above the maximum of 67108864"},
		{"min: 0.99", nil, one(0.5), "the value is 0.5, below the minimum of 0.99"},
		{"max: 1", nil, nil, "the result is empty"},
		{"max: 1", nil, one(math.NaN()), "the value is NaN"},
		{"min: 1", nil, one(math.Inf(1)), "the value is +Inf"},
		{"max: 100", nil, pair, "good: 2 series, from 10 to 100"},
		{"max: 50", nil, pair, "b is 100, above the maximum of 50"},
		{"max: 5", nil, pair, "a is 10, above the maximum of 5; 2 of 2 series are out of bounds"},
		{"max: 50", nil, []series{of("a", 1), of("b", math.NaN())}, "b is NaN"},
		{up, one(10), one(12), "good: the value is 12"},
		{up, one(10), one(0), "good: the value is 0"},
		{up, one(10), one(12.1), "the value is 12.1, above the limit of 12 (10 before the upgrade)"},
		{up, one(-10), one(-9), "good: the value is -9"},
		{up, one(0), one(0.001), "the value is 0.001, above the limit of 0 (0 before the upgrade)"},
		{"baseline: {maxIncreasePercent: 20, tolerance: 0.01}", one(0), one(0.001), "good: the value is 0.001"},
		{down, one(10), one(7), "the value is 7, below the limit of 8 (10 before the upgrade)"},
		{"max: 11\n" + up, one(10), one(11.5), "the value is 11.5, above the maximum of 11"},
		{up, pair, []series{of("a", 50)}, "a is 50, above the limit of 12 (10 before the upgrade)"},
		{up, pair, []series{of("new", 110)}, "good: new is 110"},
		{up, pair, []series{of("new", 121)}, "new is 121, above the limit of 120 (100 before the upgrade)"},
		{down, pair, []series{of("new", 9)}, "good: new is 9"},
	} {
		var before *v1alpha1.Baseline
		if c.before != nil {
			before = must(newBaseline("", c.before))
		}
		found, err := compare(parse[v1alpha1.Query](c.limits), before, c.now)
		got := "good: " + found
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s:\ngot  %s\nwant %s", c.limits, got, c.want)
		}
	}
}

func TestALargeBaselineKeepsItsEnds(t *testing.T) {
	var result []series
	for i := range 5000 {
		result = append(result, series{id: fmt.Sprint(i), value: float64(i + 1)})
	}
	if b := must(newBaseline("", result)); b.Series != nil || b.Lowest != 1 || b.Highest != 5000 {
		t.Errorf("got %d series, from %g to %g", len(b.Series), b.Lowest, b.Highest)
	}
}
