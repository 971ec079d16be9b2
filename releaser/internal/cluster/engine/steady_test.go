package engine

import (
	"testing"

	"github.com/slipway/slipway/releaser/internal/manifest"
)

func TestWhatRunsTasks(t *testing.T) {
	const (
		job        = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: migrate}"
		settings   = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}"
		deleteHook = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: clean, annotations: {helm.sh/hook: pre-delete}}"
	)
	for _, test := range []struct {
		action   Action
		template string
		want     bool
	}{
		{ActionInstall, settings, false},
		{ActionUpgrade, job, true},
		{ActionKeep, job, false},
		{ActionInstall, deleteHook, true},
		{ActionUpgrade, deleteHook, false},
	} {
		c := change{action: test.action}
		r := stepRunner{step: step{changes: []change{c}}, checked: make([]preflightResult, 1)}
		if _, err := r.checked[0].read(map[string]string{"templates/a.yaml": test.template}, c); err != nil {
			t.Fatal(err)
		}
		if got := r.runsTasks(0); got != test.want {
			t.Errorf("%s of %s: got %t", test.action, test.template, got)
		}
	}
}

func TestAConversionWebhookServesTheAPIServer(t *testing.T) {
	crds, err := manifest.Parse("apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: widgets.example}\n" +
		"spec: {conversion: {strategy: Webhook, webhook: {clientConfig: {service: {name: converter}}}}}")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"converter": true, "dashboard": false} {
		if got := servesAPIServer([]manifest.Object{reference("v1", "Service", "tern", name)}, crds); got != want {
			t.Errorf("the Service %s: got %t", name, got)
		}
	}
}
