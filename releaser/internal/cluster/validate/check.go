package validate

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// A check is a probe or a query.
type check struct {
	name, settings string
	sampler
}

type sampler interface {
	// prepare runs before the upgrade, and fails if no later sample could be judged.
	prepare(context.Context, *v1alpha1.CheckStatus) error
	// sample says what it found, or with an error why that does not pass. before is the baseline's time.
	sample(ctx context.Context, status *v1alpha1.CheckStatus, before time.Time) (string, error)
}

func (v Validator) checks() []check {
	var checks []check
	for _, spec := range v.Spec.Probes {
		checks = append(checks, check{"probe " + spec.Name, digest(spec), probe{v, spec}})
	}
	for _, spec := range v.Spec.Queries {
		checks = append(checks, check{"query " + spec.Name, digest(spec, v.Spec.Prometheus), query{v, spec}})
	}
	return checks
}

func digest(parts ...any) string {
	text, _ := json.Marshal(parts) // all were decoded from JSON
	return fmt.Sprintf("%.6x", sha256.Sum256(text))
}

type probe struct {
	validator Validator
	spec      v1alpha1.Probe
}

func (p probe) prepare(ctx context.Context, _ *v1alpha1.CheckStatus) error {
	s, err := p.validator.connect(ctx, p.spec.Endpoint)
	if err != nil {
		return err
	}
	defer s.close()
	if _, err := p.ask(ctx, s); errors.Is(err, fault.ErrInvalid) {
		return err
	}
	return nil
}

func (p probe) sample(ctx context.Context, _ *v1alpha1.CheckStatus, _ time.Time) (string, error) {
	s, err := p.validator.connect(ctx, p.spec.Endpoint)
	if err != nil {
		return "", err
	}
	defer s.close()
	return p.ask(ctx, s)
}

func (p probe) ask(ctx context.Context, s *server) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url.String(), nil)
	if err != nil {
		return "", s.explain(err)
	}
	response, err := s.client().Do(request)
	if err != nil {
		return "", s.explain(err)
	}
	defer response.Body.Close()
	switch got, want := response.StatusCode, int(p.spec.Status); {
	case want == 0 && got/100 != 2:
		return "", fmt.Errorf("%s answers with status %d", s.name, got)
	case want != 0 && got != want:
		return "", fmt.Errorf("%s answers with status %d, not %d", s.name, got, want)
	}
	if p.spec.Contains != "" {
		body, err := io.ReadAll(response.Body)
		switch {
		case bytes.Contains(body, []byte(p.spec.Contains)):
		case err != nil:
			return "", s.explain(err)
		default:
			return "", fmt.Errorf("the answer of %s does not contain %q", s.name, p.spec.Contains)
		}
	}
	return fmt.Sprint("status ", response.StatusCode), nil
}
