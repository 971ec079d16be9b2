package v1alpha1_test

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

func TestDurationOr(t *testing.T) {
	const fallback = 42 * time.Second
	for text, want := range map[v1alpha1.Duration]time.Duration{
		"": fallback, "soon": fallback, "d": fallback, "1d1": fallback,
		"0s": 0, "250ms": 250 * time.Millisecond, "1h30m": 90 * time.Minute, "7d": 168 * time.Hour, "1d12h": 36 * time.Hour,
	} {
		if got := text.Or(fallback); got != want {
			t.Errorf("%q is %s, want %s", text, got, want)
		}
	}
}

// An operator that has upgraded itself goes on from the status that an older one wrote.
func TestAStoredOperationOpens(t *testing.T) {
	data, err := os.ReadFile("../../../testdata/formats/installation-1/installation.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var inst v1alpha1.Installation
	if err := yaml.UnmarshalStrict(data, &inst); err != nil {
		t.Fatal(err)
	}
	if op := inst.Status.Operation; op.Phase != v1alpha1.PhaseValidation || op.From != inst.Status.Tag || op.Validation.Checks[0].Failures == 0 {
		t.Errorf("the operation is %+v", op)
	}
	written, err := yaml.Marshal(inst)
	if err != nil {
		t.Fatal(err)
	}
	var before, after any
	if err := errors.Join(yaml.Unmarshal(data, &before), yaml.Unmarshal(written, &after)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(before, after); diff != "" {
		t.Errorf("-stored +written:\n%s", diff)
	}
}
