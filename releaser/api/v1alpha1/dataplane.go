package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AnnotationRestart on a workload or its pod template is "false" to keep it from being
// restarted, or "true" to have it restarted although another controller owns it.
const AnnotationRestart = "slipway.dev/restart"

// A DataPlane selects the Deployments, StatefulSets and DaemonSets that are
// restarted when their pods run another release's images.
type DataPlane struct {
	// The namespaces that opt in. An empty selector, {}, selects all.
	NamespaceSelector metav1.LabelSelector `json:"namespaceSelector"`
	// Narrows the workloads, by their own labels.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// How many workloads restart at a time.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	// +optional
	MaxConcurrent int32 `json:"maxConcurrent,omitempty"`
}

// A DataPlaneStatus says which release the opted-in pods run.
type DataPlaneStatus struct {
	// The pods that run an image of the product, by release. Those that are ending or have ended do not count.
	// +optional
	Versions []PodCount `json:"versions,omitempty"`
	// Up to 20 workloads that are not current: first what has failed, is restarting or is held.
	// +optional
	Behind []Workload `json:"behind,omitempty"`
}

// A PodCount is the number of pods on one release.
type PodCount struct {
	// The release's tag, or "unknown".
	Tag  string `json:"tag"`
	Pods int32  `json:"pods"`
}

// A Workload is one that is not current, and why.
type Workload struct {
	Kind      string        `json:"kind"`
	Namespace string        `json:"namespace"`
	Name      string        `json:"name"`
	State     WorkloadState `json:"state"`
	// +optional
	Message string `json:"message,omitempty"`
}

// A WorkloadState is Failed, Restarting, Held, Waiting or Skipped.
type WorkloadState string

// The states of a workload that is not current.
const (
	// WorkloadFailed was healthy, and did not recover from its restart.
	WorkloadFailed     WorkloadState = "Failed"
	WorkloadRestarting WorkloadState = "Restarting"
	// WorkloadHeld is under a PodDisruptionBudget that allows no disruption.
	WorkloadHeld WorkloadState = "Held"
	// WorkloadWaiting waits for its turn.
	WorkloadWaiting WorkloadState = "Waiting"
	// WorkloadSkipped may not be restarted, or a restart would not help.
	WorkloadSkipped WorkloadState = "Skipped"
)
