package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	// +optional
	Versions []PodCount `json:"versions,omitempty"`
	// The first 20 workloads that are not current.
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
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	State     string `json:"state"`
	// +optional
	Message string `json:"message,omitempty"`
}
