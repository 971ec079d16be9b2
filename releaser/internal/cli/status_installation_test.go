package cli

import (
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

func TestStatusShowsTheWaitForANotice(t *testing.T) {
	data, err := os.ReadFile("../../../testdata/formats/installation-notifications-1/installation.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var inst v1alpha1.Installation
	if err := yaml.Unmarshal(data, &inst); err != nil {
		t.Fatal(err)
	}
	text := productStatus{Installation: installationOf([]v1alpha1.Installation{inst}, "told", "told")}.text()
	for _, want := range []string{"v1.2.0 waits, since its notice cannot be delivered to receiver log", "Receiver log fails (1 queued)"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
	inst.Spec.Kubeconfig = &v1alpha1.SecretKey{SecretName: "eu"}
	if found := installationOf([]v1alpha1.Installation{inst}, "told", "told"); found != nil {
		t.Errorf("that of another cluster is shown: %+v", found)
	}
}
