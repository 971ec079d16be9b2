package health

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// A world is what an API server holds at one look: YAML by the last element of its path.
type world map[string]string

// serve answers from the world of the current look. Each read of the object named "app" starts a look.
func serve(t *testing.T, at func(look int) world) (Checker, *atomic.Int32) {
	var looks atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Base(r.URL.Path)
		if name == "app" {
			looks.Add(1)
		}
		text, ok := at(int(looks.Load()))[name]
		switch {
		case !ok:
			http.NotFound(w, r)
		case text == "unavailable":
			http.Error(w, text, http.StatusServiceUnavailable)
		case name == "log":
			fmt.Fprintf(w, "%s (previous=%s)", text, r.URL.Query().Get("previous"))
		default:
			body, err := yaml.YAMLToJSON([]byte(text))
			if err != nil {
				t.Error(err)
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(body)
		}
	}))
	t.Cleanup(server.Close)
	config := &rest.Config{Host: server.URL, QPS: -1}
	version := schema.GroupVersion{Group: "other.test", Version: "v1"}
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{version})
	mapper.Add(version.WithKind("Widget"), meta.RESTScopeNamespace)
	return Checker{
		Client:   kubernetes.NewForConfigOrDie(config),
		Dynamic:  dynamic.NewForConfigOrDie(config),
		Mapper:   mapper,
		Interval: time.Microsecond,
	}, &looks
}

func app(kind string) []Object {
	return []Object{{GroupKind: schema.ParseGroupKind(kind), Namespace: "tern", Name: "app"}}
}

// deployment is at its second revision, whose ReplicaSet has the UID "new".
func deployment(available int, pods ...string) world {
	const set = `{metadata: {uid: %s, annotations: {deployment.kubernetes.io/revision: "%d"}, ownerReferences: [{uid: app, controller: true}]}}`
	return world{
		"app": fmt.Sprintf(`{metadata: {uid: app, annotations: {deployment.kubernetes.io/revision: "2"}},
  status: {replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: %d, conditions: [{type: Available, status: "True"}]}}`, available),
		"replicasets": "items: [" + fmt.Sprintf(set, "old", 1) + "," + fmt.Sprintf(set, "new", 2) + "]",
		"pods":        "items: [" + strings.Join(pods, ",") + "]",
		"log":         "no database",
	}
}

func pod(owner, phase string, restarts int, state string) string {
	return fmt.Sprintf(`{metadata: {name: p, namespace: tern, ownerReferences: [{uid: %s, controller: true}]}, spec: {restartPolicy: Always},
  status: {phase: %s, containerStatuses: [{name: c, image: i, restartCount: %d, %s}]}}`, owner, phase, restarts, state)
}

const (
	running  = "state: {running: {}}"
	creating = "state: {waiting: {reason: ContainerCreating}}"
	pulling  = "state: {waiting: {reason: ImagePullBackOff, message: not found}}"
	looping  = "state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}"
)

func TestReady(t *testing.T) {
	always := func(w world) func(int) world { return func(int) world { return w } }
	const failedJob = "{metadata: {uid: job}, status: {conditions: [{type: Failed, status: 'True', message: too often}]}}"
	event := func(uid, reason string, minute int) string {
		return fmt.Sprintf("{involvedObject: {uid: %s}, reason: %s, message: m, lastTimestamp: '2025-01-01T00:0%d:00Z'}", uid, reason, minute)
	}
	for name, test := range map[string]struct {
		kind    string
		at      func(look int) world
		looks   int
		failure string
	}{
		"steady": {at: always(deployment(1, pod("new", "Running", 0, running))), looks: SteadyLooks},
		"pods of other owners and revisions do not count": {
			at:    always(deployment(1, pod("new", "Running", 0, running), pod("old", "Running", 9, looping), pod("test", "Running", 9, looping))),
			looks: SteadyLooks,
		},
		"a restart between two looks starts the count again": {
			at:    func(look int) world { return deployment(1, pod("new", "Running", min(look/4, 1), running)) },
			looks: 3 + SteadyLooks,
		},
		"a failed read is tried again": {
			at: func(look int) world {
				if look < 3 {
					return world{"app": "unavailable"}
				}
				return deployment(1, pod("new", "Running", 0, running))
			},
			looks: 2 + SteadyLooks,
		},
		"ready for a moment, then a crash loop": {
			at: func(look int) world {
				if look < 3 {
					return deployment(1, pod("new", "Running", 0, running))
				}
				return deployment(0, pod("new", "Running", look-2, looping))
			},
			looks:   2 + CrashRestarts,
			failure: "deployment tern/app: container c of pod p is in a crash loop: it exited with status 137 (OOMKilled) after restart 3\n    no database (previous=true)",
		},
		"crashes are borne for longer while another pod starts": {
			at: func(look int) world {
				return deployment(0, pod("new", "Running", look, looping), pod("new", "Pending", 0, creating))
			},
			looks: PatientRestarts, failure: "after restart 5",
		},
		"a registry outage outlasts the progress deadline": {
			at: func(look int) world {
				if look > 100 {
					return deployment(1, pod("new", "Running", 0, running))
				}
				w := deployment(0, pod("new", "Pending", 0, pulling))
				w["app"] = strings.Replace(w["app"], "type: Available", "type: Progressing, reason: ProgressDeadlineExceeded", 1)
				return w
			},
			looks: 100 + SteadyLooks,
		},
		"bad image name": {
			at:    always(deployment(0, pod("new", "Pending", 0, "state: {waiting: {reason: InvalidImageName, message: must be lowercase}}"))),
			looks: 1, failure: "must be lowercase",
		},
		"failed job": {
			kind:  "Job.batch",
			at:    always(world{"app": failedJob, "pods": "items: [" + pod("job", "Failed", 0, "state: {terminated: {exitCode: 3}}") + "]", "log": "bad schema"}),
			looks: 1, failure: "job tern/app: it failed: too often; container c of pod p exited with status 3\n    bad schema (previous=)",
		},
		"job that completed and was removed": {
			kind: "Job.batch", looks: 1,
			at: always(world{"events": "items: [" + event("a", "BackoffLimitExceeded", 1) + "," + event("b", "Completed", 2) + "]"}),
		},
		"job that failed and was removed": {
			kind: "Job.batch", looks: 1, failure: "it failed and was removed",
			at: always(world{"events": "items: [" + event("a", "Completed", 1) + "," + event("b", "BackoffLimitExceeded", 2) + "]"}),
		},
		"CRD": {
			kind: "CustomResourceDefinition.apiextensions.k8s.io", looks: 3,
			at: func(look int) world {
				const crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, status: {conditions: [%s]}}"
				return []world{{}, {"app": fmt.Sprintf(crd, "")}, {"app": fmt.Sprintf(crd, "{type: Established, status: 'True'}")}}[look-1]
			},
		},
		"stalled custom resource": {
			kind: "Widget.other.test", looks: StalledLooks, failure: "widget tern/app: it is stalled: no licence",
			at: always(world{"app": "{apiVersion: other.test/v1, kind: Widget, status: {conditions: [{type: Stalled, status: 'True', message: no licence}]}}"}),
		},
		"missing custom resource": {kind: "Widget.other.test", at: always(world{}), looks: 1},
		"kind that is not served": {kind: "Deployment.other.test", at: always(world{})},
		"Secret":                  {kind: "Secret", at: always(world{})},
		"claim":                   {kind: "PersistentVolumeClaim", at: always(world{})},
		"Role":                    {kind: "Role.rbac.authorization.k8s.io", at: always(world{})},
	} {
		t.Run(name, func(t *testing.T) {
			checker, looks := serve(t, test.at)
			if test.kind == "" {
				test.kind = "Deployment.apps"
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			err := checker.Ready(ctx, app(test.kind))
			if test.failure == "" && err != nil || test.failure != "" && (!errors.As(err, new(*Failure)) || !strings.Contains(err.Error(), test.failure)) {
				t.Errorf("got %v, want %q", err, test.failure)
			}
			if got := int(looks.Load()); got != test.looks {
				t.Errorf("took %d looks, want %d", got, test.looks)
			}
		})
	}
}

func TestRolledOutNeedsOneLook(t *testing.T) {
	checker, looks := serve(t, func(look int) world { return deployment(min(look/3, 1), pod("new", "Running", 0, running)) })
	if err := checker.RolledOut(t.Context(), app("Deployment.apps")); err != nil || looks.Load() != 3 {
		t.Errorf("got %v after %d looks", err, looks.Load())
	}
}

func TestChangeBringsTheNextLookForward(t *testing.T) {
	checker, looks := serve(t, func(look int) world {
		w := deployment(min(look-1, 1), pod("new", "Running", 0, running))
		w["deployments"] = "{type: MODIFIED, object: {apiVersion: apps/v1, kind: Deployment}}"
		return w
	})
	checker.Interval = 24 * time.Hour
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := checker.RolledOut(ctx, app("Deployment.apps")); err != nil || looks.Load() != 2 {
		t.Errorf("got %v after %d looks", err, looks.Load())
	}
}

func TestOnlyLooksThatAreNotCountedComeEarly(t *testing.T) {
	for _, test := range []struct {
		past  history
		looks int
		want  time.Duration
	}{
		{history{}, 0, time.Second / 32},
		{history{}, 4, time.Second / 2},
		{history{}, 100, time.Second},
		{history{steady: 1}, 0, time.Second},
		{history{stalled: 1}, 0, time.Second},
	} {
		if got := test.past.pause(test.looks, time.Second); got != test.want {
			t.Errorf("%+v after %d looks: got %s, want %s", test.past, test.looks, got, test.want)
		}
	}
}

// An expiring context reaches its deadline when it is cancelled.
type expiring struct{ context.Context }

func (e expiring) Err() error {
	if e.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestTheEndOfAWait(t *testing.T) {
	unconfigured := deployment(0, pod("new", "Pending", 0, "state: {waiting: {reason: CreateContainerConfigError, message: no secret}}"))
	for name, test := range map[string]struct {
		world    world
		deadline bool
		want     string
		failure  bool
	}{
		"deadline":     {unconfigured, true, "timed out: container c of pod p cannot start (CreateContainerConfigError): no secret", true},
		"failing pull": {deployment(0, pod("new", "Pending", 0, pulling)), true, "timed out: container c of pod p cannot pull i: not found", true},
		"unready pod":  {deployment(0, pod("new", "Running", 0, running)), true, "Available: 0/1; pod p is not ready", true},
		"cancellation": {unconfigured, false, "context canceled", false},
		"unreadable":   {world{"app": "unavailable"}, true, "reading deployment tern/app", false},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			checker, _ := serve(t, func(look int) world {
				if look == 3 {
					cancel()
				}
				return test.world
			})
			if test.deadline {
				ctx = expiring{ctx}
			}
			err := checker.Ready(ctx, app("Deployment.apps"))
			if err == nil || !strings.Contains(err.Error(), test.want) || errors.As(err, new(*Failure)) != test.failure {
				t.Errorf("got %#v, want %q", err, test.want)
			}
		})
	}
}

func TestRestartsAreThoseOfCurrentPods(t *testing.T) {
	checker, looks := serve(t, func(int) world {
		return deployment(1, pod("new", "Running", 2, running), pod("old", "Running", 9, looping))
	})
	got, err := checker.Restarts(t.Context(), append(app("Deployment.apps"), app("Job.batch")...))
	if diff := cmp.Diff(map[string]int32{"tern/p/c": 2}, got); err != nil || diff != "" || looks.Load() != 1 {
		t.Errorf("%v after %d reads, -want +got:\n%s", err, looks.Load(), diff)
	}
}

func TestFinishedWaitsForTheEndOfARunningPod(t *testing.T) {
	checker, looks := serve(t, func(look int) world {
		if look < 10 {
			return world{"app": "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}"}
		}
		return world{"app": "status: {phase: Succeeded}"}
	})
	if err := checker.Finished(t.Context(), app("Pod")); err != nil || looks.Load() != 10 {
		t.Errorf("got %v after %d looks", err, looks.Load())
	}
}

// The statuses are those that Kubernetes 1.34 writes when a Deployment that has missed its deadline is rolled back.
func TestOnlyTheCurrentReplicaSetMissesADeadline(t *testing.T) {
	const set = `{metadata: {name: %s, annotations: {deployment.kubernetes.io/revision: "%d"}, ownerReferences: [{uid: app, controller: true}]}}`
	for late, fails := range map[string]bool{"app-good": true, "app-bad": false} {
		checker, _ := serve(t, func(look int) world {
			status := fmt.Sprintf(`replicas: 2, conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded,
  message: 'ReplicaSet "%s" has timed out progressing.'}]`, late)
			if look > 1 {
				status = "replicas: 1, readyReplicas: 1, conditions: [{type: Available, status: 'True'}]"
			}
			return world{
				"app":         `{metadata: {uid: app, annotations: {deployment.kubernetes.io/revision: "3"}}, status: {updatedReplicas: 1, availableReplicas: 1, ` + status + "}}",
				"replicasets": "items: [" + fmt.Sprintf(set, "app-good", 3) + "," + fmt.Sprintf(set, "app-bad", 2) + "]",
				"pods":        "items: []",
			}
		})
		if err := checker.Ready(t.Context(), app("Deployment.apps")); (err != nil) != fails {
			t.Errorf("with the deadline of %s: %v", late, err)
		}
	}
}
