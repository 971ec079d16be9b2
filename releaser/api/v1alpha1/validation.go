package v1alpha1

// Validation lists what must hold after an upgrade, over an observation period.
type Validation struct {
	// How long the upgraded product is observed.
	// +kubebuilder:default="5m"
	// +optional
	Period Duration `json:"period,omitempty"`
	// The time between two samples.
	// +kubebuilder:default="30s"
	// +optional
	Interval Duration `json:"interval,omitempty"`
}

// A ValidationStatus is what has been measured so far.
type ValidationStatus struct{}
