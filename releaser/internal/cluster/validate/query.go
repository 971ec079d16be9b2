package validate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/fault"
)

type query struct {
	validator Validator
	spec      v1alpha1.Query
}

func (q query) prepare(ctx context.Context, status *v1alpha1.CheckStatus) error {
	result, err := q.ask(ctx, time.Time{})
	if err != nil || q.spec.Baseline == nil {
		return err
	}
	if status.Baseline, err = newBaseline(q.spec.Query, result); err != nil {
		return fmt.Errorf("no value to compare the upgrade with: %w\nMake the query give a number now, or use min or max in place of baseline.", err)
	}
	return nil
}

func (q query) sample(ctx context.Context, status *v1alpha1.CheckStatus, before time.Time) (string, error) {
	if q.spec.Baseline != nil && (status.Baseline == nil || status.Baseline.Query != digest(q.spec.Query)) {
		var err error
		if status.Baseline, err = q.recall(ctx, before); err != nil {
			return "", fmt.Errorf("no value from before the upgrade: %w", err)
		}
	}
	result, err := q.ask(ctx, time.Time{})
	if err != nil {
		return "", err
	}
	return compare(q.spec, status.Baseline, result)
}

// recall takes the baseline of a query that was added or changed during the upgrade from the server's history.
func (q query) recall(ctx context.Context, before time.Time) (*v1alpha1.Baseline, error) {
	if before.IsZero() {
		return nil, errors.New("the upgrade began without a validation")
	}
	result, err := q.ask(ctx, before)
	if err != nil {
		return nil, err
	}
	return newBaseline(q.spec.Query, result)
}

// ask evaluates the query at a moment; the zero time is now by the server's clock.
func (q query) ask(ctx context.Context, at time.Time) ([]series, error) {
	if q.validator.Spec.Prometheus == nil {
		return nil, fault.Invalid("there is no server to ask\nSet validation.prometheus.")
	}
	s, err := q.validator.connect(ctx, *q.validator.Spec.Prometheus)
	if err != nil {
		return nil, err
	}
	defer s.close()
	client, err := api.NewClient(api.Config{Address: s.url.String(), Client: s.client()})
	if err != nil {
		return nil, s.explain(err)
	}
	value, warnings, err := prometheus.NewAPI(client).Query(ctx, q.spec.Query, at)
	if err != nil {
		return nil, s.explainQuery(err)
	}
	// Those about PromQL are advice. Others say that a store did not answer.
	if i := slices.IndexFunc(warnings, func(w string) bool { return !strings.HasPrefix(w, "PromQL ") }); i >= 0 {
		return nil, fmt.Errorf("the answer of %s may be partial: %s", s.name, s.quote(warnings[i]))
	}
	return s.seriesOf(value)
}

func (s *server) explainQuery(err error) error {
	refusal, ok := errors.AsType[*prometheus.Error](err)
	switch {
	case !ok:
		return s.explain(err)
	case refusal.Type == prometheus.ErrBadData:
		return fault.Invalid("%s rejects it: %s\nCorrect the query.", s.name, s.quote(refusal.Msg))
	case refusal.Type == prometheus.ErrBadResponse:
		return fmt.Errorf("%s does not answer as Prometheus does\nGive the address that /api/v1/query is under.", s.name)
	case refusal.Type == prometheus.ErrClient:
		return fmt.Errorf("%s: %s\nCheck the address, which /api/v1/query is added to, and the credentials.", s.name, s.quote(refusal.Msg))
	}
	return fmt.Errorf("%s: %s", s.name, s.quote(refusal.Msg))
}

func (s *server) seriesOf(value model.Value) ([]series, error) {
	switch value := value.(type) {
	case *model.Scalar:
		return []series{{value: float64(value.Value)}}, nil
	case model.Vector:
		var result []series
		for _, sample := range value {
			if sample == nil || sample.Histogram != nil {
				return nil, fault.Invalid("it gives a histogram, not a number\nWrap it in a function such as histogram_quantile.")
			}
			one := series{id: digest(sample.Metric), value: float64(sample.Value)}
			if len(sample.Metric) > 0 {
				one.labels = s.quote(sample.Metric.String())
			}
			result = append(result, one)
		}
		slices.SortFunc(result, func(a, b series) int { return strings.Compare(a.labels, b.labels) })
		return result, nil
	}
	return nil, fault.Invalid("it gives a range of values, not one for each series\nWrap it in a function such as rate or max_over_time.")
}
