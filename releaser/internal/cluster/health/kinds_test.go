package health

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	var object T
	if err := yaml.UnmarshalStrict([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return &object
}

// decides checks decide on objects in YAML. A wanted text that starts with "!" is a failure.
func decides[T any](t *testing.T, decide func(*T) state, cases map[string]string) {
	t.Helper()
	for object, want := range cases {
		s := decide(decode[T](t, "{"+object+"}"))
		if want, failed := strings.CutPrefix(want, "!"); s.unmet != want || s.failed != failed {
			t.Errorf("%s:\ngot %q, failed %t; want %q, failed %t", object, s.unmet, s.failed, want, failed)
		}
	}
}

func TestDeployment(t *testing.T) {
	const stalled = "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]"
	decides(t, deploymentState, map[string]string{
		"status: {replicas: 1, updatedReplicas: 1, availableReplicas: 1}": "",
		"spec: {replicas: 0}": "",
		"metadata: {generation: 2}, status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1}": unobserved,
		"metadata: {generation: 2}, status: {observedGeneration: 1, " + stalled + "}":                                       unobserved,
		"status: {replicas: 1, availableReplicas: 1}":                                                                       "0 of 1 replicas are updated",
		"status: {replicas: 2, updatedReplicas: 1, availableReplicas: 1}":                                                   "2 replicas exist where 1 should",
		"spec: {replicas: 3}, status: {replicas: 3, updatedReplicas: 3, availableReplicas: 2}":                              "2 of 3 replicas are available",
		"status: {conditions: [{type: ReplicaFailure, status: 'True', message: over quota}]}":                               "0 of 1 replicas are updated: over quota",
		"status: {" + stalled + "}": "!0 of 1 replicas are updated, and its progress deadline has passed",
	})
}

func TestOtherWorkloads(t *testing.T) {
	const oneUpdated = "status: {replicas: 3, updatedReplicas: 1, availableReplicas: 3}"
	decides(t, statefulSetState, map[string]string{
		"spec: {replicas: 3}, " + oneUpdated:                                                  "1 of 3 replicas are updated",
		"spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, " + oneUpdated: "",
		"spec: {replicas: 3, updateStrategy: {type: OnDelete}}, " + oneUpdated:                "",
	})
	decides(t, daemonSetState, map[string]string{
		"metadata: {generation: 1}":                                                          unobserved,
		"status: {desiredNumberScheduled: 2, numberAvailable: 2}":                            "0 of 2 replicas are updated",
		"status: {desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 1}": "1 of 2 replicas are available",
		"status: {desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2}": "",
	})
	decides(t, replicaSetState, map[string]string{
		"status: {replicas: 1}":                       "0 of 1 replicas are available",
		"status: {replicas: 1, availableReplicas: 1}": "",
	})
}

func TestJobsAndPods(t *testing.T) {
	decides(t, jobState, map[string]string{
		"status: {failed: 2}": "it has not completed",
		"status: {conditions: [{type: Complete, status: 'True'}]}":                   "",
		"status: {conditions: [{type: Suspended, status: 'True'}]}":                  "",
		"status: {conditions: [{type: Suspended, status: 'False'}]}":                 "it has not completed",
		"status: {conditions: [{type: Failed, status: 'True', message: too often}]}": "!it failed: too often",
	})
	const ready = "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}"
	decides(t, podReady, map[string]string{
		ready: "", "status: {phase: Succeeded}": "", "status: {phase: Running}": "it is not ready", "status: {phase: Failed}": "!it failed",
	})
	decides(t, podEnded, map[string]string{ready: "it has not finished", "status: {phase: Succeeded}": ""})
}

func TestKeyLines(t *testing.T) {
	stack := strings.Repeat("frame\n", 40)
	for log, want := range map[string][]string{
		"":                                  nil,
		"a\r\n\n\x1b[31mb\n":                {"a", "[31mb"},
		strings.Repeat("x", 400):            {strings.Repeat("x", 300) + "..."},
		stack + "last":                      append(strings.Fields(stack)[:MaxLogLines-1], "last"),
		stack + "panic: no cause\n" + stack: append([]string{"panic: no cause"}, strings.Fields(stack)[:MaxLogLines-1]...),
	} {
		if diff := cmp.Diff(want, keyLines(log)); diff != "" {
			t.Errorf("-want +got:\n%s", diff)
		}
	}
}
