package dataplane

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

// A record describes a workload's last restart. It is stored as JSON in an annotation of the workload.
type record struct {
	Tag   string    `json:"tag"`
	Round string    `json:"round"`
	Try   int       `json:"try"`
	Time  time.Time `json:"time"`
	// Template is a digest of the pods' spec. If it changes, the workload's owner has been at work.
	Template string `json:"template"`
	// Injected says that new pods should run an image of the product.
	Injected bool `json:"injected,omitempty"`
	// Unhealthy says that it was so before, with Ready pods that were ready.
	Unhealthy bool `json:"unhealthy,omitempty"`
	Ready     int  `json:"ready,omitempty"`
	// Outcome is empty while the restart is under way.
	Outcome outcome `json:"outcome,omitempty"`
	Reason  string  `json:"reason,omitempty"`
}

type outcome string

const (
	done   outcome = "done"
	failed outcome = "failed"
	// abandoned is a failure that the release is not blamed for.
	abandoned outcome = "abandoned"
)

// parseRecord takes what it cannot read for no record, which costs at most one more round of restarts.
func parseRecord(text string) record {
	var r record
	if json.Unmarshal([]byte(text), &r) != nil {
		return record{}
	}
	return r
}

// mark is the value of the pod template's annotation. Changing it is what restarts the workload.
func (r record) mark() string { return fmt.Sprintf("%s, round %s, try %d", r.Tag, r.Round, r.Try) }

// Each product has its own annotations, since one pod may hold the sidecars of several.
func (p Plane) recordKey() string { return p.key("restart.slipway.dev/") }
func (p Plane) markKey() string   { return p.key("restarted-for.slipway.dev/") }

func (p Plane) key(prefix string) string {
	if len(validation.IsQualifiedName(prefix+p.Product)) > 0 {
		return fmt.Sprintf("%s%.8x", prefix, sha256.Sum256([]byte(p.Product)))
	}
	return prefix + p.Product
}

// A patch is a JSON merge patch of a workload's annotations and its template's.
type patch struct {
	Metadata patchMetadata `json:"metadata"`
	Spec     struct {
		Template struct {
			Metadata patchMetadata `json:"metadata"`
		} `json:"template"`
	} `json:"spec,omitzero"`
}

type patchMetadata struct {
	ResourceVersion string            `json:"resourceVersion,omitempty"`
	Annotations     map[string]string `json:"annotations"`
}

// restart begins the planned restart, unless the workload has changed since the survey.
func (p Plane) restart(ctx context.Context, w *workload) error {
	var change patch
	change.Metadata.ResourceVersion = w.version
	change.Spec.Template.Metadata.Annotations = map[string]string{p.markKey(): w.next.mark()}
	return p.write(ctx, w, *w.next, change)
}

// conclude records how the restart has ended. It leaves the template alone.
func (p Plane) conclude(ctx context.Context, w *workload) error {
	r := w.record
	if r.Outcome = w.outcome; r.Outcome != done {
		r.Reason = w.message
	}
	return p.write(ctx, w, r, patch{})
}

func (p Plane) write(ctx context.Context, w *workload, r record, change patch) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	change.Metadata.Annotations = map[string]string{p.recordKey(): string(text)}
	body, err := json.Marshal(change)
	if err != nil {
		return err
	}
	apps, options := p.Client.AppsV1(), metav1.PatchOptions{FieldManager: "slipway-restart"}
	switch w.Kind {
	case kindDeployment:
		_, err = apps.Deployments(w.Namespace).Patch(ctx, w.Name, types.MergePatchType, body, options)
	case kindStatefulSet:
		_, err = apps.StatefulSets(w.Namespace).Patch(ctx, w.Name, types.MergePatchType, body, options)
	case kindDaemonSet:
		_, err = apps.DaemonSets(w.Namespace).Patch(ctx, w.Name, types.MergePatchType, body, options)
	}
	return err
}

// deletePod spares a successor, which in a StatefulSet has the same name.
func (p Plane) deletePod(ctx context.Context, namespace string, stuck *pod) error {
	return p.Client.CoreV1().Pods(namespace).Delete(ctx, stuck.name, *metav1.NewPreconditionDeleteOptions(string(stuck.uid)))
}
