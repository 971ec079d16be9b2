//go:build e2e

package operator_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/tools/testbed"
)

const operatorChart = "../../../../charts/slipway-operator"

// render returns the chart's objects by kind.
func render(t *testing.T, set string) map[string][]byte {
	objects := map[string][]byte{}
	for document := range strings.SplitSeq(testbed.Run(t, "helm", "template", "x", operatorChart, "--set="+set), "\n---\n") {
		objects[parse[metav1.TypeMeta](t, []byte(document)).Kind] = []byte(document)
	}
	return objects
}

func parse[T any](t *testing.T, document []byte) (value T) {
	t.Helper()
	if err := yaml.Unmarshal(document, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestMonitoring(t *testing.T) {
	if off := render(t, "replicas=1"); off["ServiceMonitor"] != nil || off["PrometheusRule"] != nil {
		t.Error("monitoring is on by default")
	}
	on := render(t, "metrics.serviceMonitor.enabled=true,metrics.prometheusRule.enabled=true")
	service, monitor := parse[corev1.Service](t, on["Service"]), parse[struct {
		Spec struct {
			Selector  metav1.LabelSelector
			Endpoints []struct{ Port string }
		}
	}](t, on["ServiceMonitor"]).Spec
	if !labels.SelectorFromSet(monitor.Selector.MatchLabels).Matches(labels.Set(service.Labels)) || monitor.Endpoints[0].Port != service.Spec.Ports[0].Name {
		t.Errorf("%+v does not scrape %+v", monitor, service)
	}

	dir, rules := t.TempDir(), parse[struct{ Spec runtime.RawExtension }](t, on["PrometheusRule"]).Spec.Raw
	cases, err := os.ReadFile("testdata/alerts_test.yaml")
	rulesFile, casesFile := filepath.Join(dir, "rules.yaml"), filepath.Join(dir, "cases.yaml")
	if err := errors.Join(err, os.WriteFile(rulesFile, rules, 0o600), os.WriteFile(casesFile, cases, 0o600)); err != nil {
		t.Fatal(err)
	}
	testbed.Run(t, "promtool", "check", "rules", rulesFile)
	testbed.Run(t, "promtool", "test", "rules", casesFile)
	for _, name := range regexp.MustCompile(`Slipway[A-Z]\w+`).FindAllString(string(rules), -1) {
		if !strings.Contains(string(cases), name) {
			t.Errorf("no case fires %s", name)
		}
	}

	const rule = "metrics.prometheusRule."
	tuned := string(render(t, rule+"enabled=true,"+rule+"labels.release=main,"+rule+"alertLabels.team=mesh,"+rule+"disabled={SlipwayFleetStalled}")["PrometheusRule"])
	for text, want := range map[string]bool{`"release":"main"`: true, "team: mesh": true, "SlipwayFleetStalled": false, "SlipwayOperatorDown": false} {
		if strings.Contains(tuned, text) != want {
			t.Errorf("%s is there: %t, want %t", text, !want, want)
		}
	}
}

// wantMetricsOfAlerts checks that the operator exports each metric that an alert names, with each label that it uses.
func wantMetricsOfAlerts(t *testing.T, exported string) {
	rules, err := os.ReadFile(operatorChart + "/alerts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	expressions := regexp.MustCompile(`expr: (.*)`).FindAllStringSubmatch(string(rules), -1)
	parts := regexp.MustCompile(`^max by \(([^)]+)\) .*?(slipway_\w+)(\{.*\})?`)
	for _, expression := range expressions[1:] { // the first is about up, which Prometheus makes
		found := parts.FindStringSubmatch(expression[1])
		if found == nil {
			t.Fatalf("this test cannot read %s", expression[1])
		}
		used := strings.Split(found[1], ", ")
		for _, matcher := range regexp.MustCompile(`(\w+)[=!]`).FindAllStringSubmatch(found[3], -1) {
			used = append(used, matcher[1])
		}
		for _, label := range used {
			if !regexp.MustCompile(`(?m)^` + found[2] + `\{(.*,)?` + label + `=`).MatchString(exported) {
				t.Errorf("the operator exports no %s with the label %s", found[2], label)
			}
		}
	}
}
