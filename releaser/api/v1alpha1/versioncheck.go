package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func init() { register(&VersionCheck{}, &VersionCheckList{}) }

// A VersionCheck compares the cluster with the latest release of Kubernetes, on a schedule. It upgrades nothing.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=slipway
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.controlPlane.version`
// +kubebuilder:printcolumn:name="Latest",type=string,JSONPath=`.status.latest`
// +kubebuilder:printcolumn:name="Checked",type=date,JSONPath=`.status.lastSuccessTime`
// +kubebuilder:printcolumn:name="Next",type=string,JSONPath=`.status.nextCheckTime`,priority=1
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.spec.url`,priority=1
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.summary`
type VersionCheck struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec VersionCheckSpec `json:"spec,omitzero"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status VersionCheckStatus `json:"status,omitzero"`
}

// A VersionCheckList is a list of VersionChecks.
//
// +kubebuilder:object:root=true
type VersionCheckList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []VersionCheck `json:"items"`
}

// A VersionCheckSpec says whom to ask, and when.
type VersionCheckSpec struct {
	// The endpoint that names the latest version: a plain version, a version.json or a signed feed.
	// +kubebuilder:default="https://dl.k8s.io/release/stable.txt"
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.startsWith('https://') || self.startsWith('http://') || self.startsWith('oci://')",message="must be an https URL, such as https://dl.k8s.io/release/stable.txt"
	// +optional
	URL string `json:"url,omitempty"`
	// The channel of a version.json or a feed. The default is the feed's own, the only one, or stable.
	// +kubebuilder:validation:MaxLength=100
	// +optional
	Channel string `json:"channel,omitempty"`
	// The PEM keys that may sign the feed. With them, nothing but a signed feed is accepted.
	// +kubebuilder:validation:MaxItems=10
	// +kubebuilder:validation:items:MaxLength=8192
	// +optional
	PublicKeys []string `json:"publicKeys,omitempty"`
	// When to check: the five fields of cron. A new or changed VersionCheck also runs at once.
	// +kubebuilder:default="0 0 * * SUN"
	// +kubebuilder:validation:MaxLength=200
	// +optional
	Schedule string `json:"schedule,omitempty"`
	// An IANA name such as Europe/Berlin. The default is UTC.
	// +kubebuilder:validation:MaxLength=100
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
	// How far a check may lie before or after its scheduled time. At most a day.
	// +kubebuilder:default="60m"
	// +optional
	Jitter Duration `json:"jitter,omitempty"`
	// Stops all requests, and clears the result.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// The reasons of a VersionCheck's conditions and events, besides [ReasonNewest], [ReasonSuspended] and [ReasonInvalidSpec].
const (
	ReasonChecked     = "Checked"
	ReasonCheckFailed = "CheckFailed"
	ReasonNeedsUpdate = "NeedsUpdate"
	// ReasonIncomplete says that nothing is known to be outdated, but something could not be judged.
	ReasonIncomplete = "Incomplete"
)

// A VersionCheckStatus holds the last check's result, and the time of the next.
type VersionCheckStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The value of the annotation slipway.dev/refresh that was last acted on.
	// +optional
	ObservedRefresh string `json:"observedRefresh,omitempty"`
	// Ready says whether the last check worked, and UpToDate what it found.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// The result, or the failure, in one line.
	// +optional
	Summary string `json:"summary,omitempty"`
	// +optional
	LastSuccessTime *metav1.Time `json:"lastSuccessTime,omitempty"`
	// +optional
	NextCheckTime *metav1.Time `json:"nextCheckTime,omitempty"`
	// The highest sequence number seen since the spec last changed, if the endpoint is a signed feed.
	// +optional
	FeedSequence int64 `json:"feedSequence,omitempty"`

	VersionResult `json:",inline"`
}

// A VersionResult is what one check found. It is empty after a check that failed.
type VersionResult struct {
	// The version that the endpoint names.
	// +optional
	Latest string `json:"latest,omitempty"`
	// The newest patch of the control plane's minor version, if the endpoint tells.
	// +optional
	LatestPatch string `json:"latestPatch,omitempty"`
	// +optional
	ControlPlane ControlPlaneVersion `json:"controlPlane,omitzero"`
	// The nodes, counted by version, lowest first.
	// +optional
	Kubelets []KubeletVersion `json:"kubelets,omitempty"`
	// +optional
	Products []ProductVersion `json:"products,omitempty"`
	// What could not be looked at.
	// +optional
	Warnings []string `json:"warnings,omitempty"`
}

// A Freshness says how a version compares with the latest.
type Freshness string

// The verdicts. A version above the latest is up to date.
const (
	FreshnessUpToDate    Freshness = "Up To Date"
	FreshnessNeedsUpdate Freshness = "Needs Update"
	FreshnessUnknown     Freshness = "Unknown"
)

// A ControlPlaneVersion is the API server's version.
type ControlPlaneVersion struct {
	// +optional
	Address string    `json:"address,omitempty"`
	Version string    `json:"version"`
	Status  Freshness `json:"status"`
}

// A KubeletVersion counts the nodes that run one version.
type KubeletVersion struct {
	Version string    `json:"version"`
	Nodes   int32     `json:"nodes"`
	Status  Freshness `json:"status"`
	// How the version breaks Kubernetes' skew policy, if it does.
	// +optional
	Skew string `json:"skew,omitempty"`
}

// A ProductVersion compares a product that Slipway installed with its feed.
type ProductVersion struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// +optional
	Channel string `json:"channel,omitempty"`
	// +optional
	Feed string `json:"feed,omitempty"`
	// The installed release.
	Tag    string    `json:"tag"`
	Status Freshness `json:"status"`
	// The channel's head, if it is above the installed release.
	// +optional
	Available string `json:"available,omitempty"`
	// A release up to the available one is marked security.
	// +optional
	Security bool `json:"security,omitempty"`
	// A release up to the available one is marked breaking.
	// +optional
	Breaking bool `json:"breaking,omitempty"`
	// A release up to the available one is marked irreversible.
	// +optional
	Irreversible bool `json:"irreversible,omitempty"`
	// Why the installed release was withdrawn, if it was.
	// +optional
	Withdrawn string `json:"withdrawn,omitempty"`
	// Why the feed could not be read.
	// +optional
	FeedError string `json:"feedError,omitempty"`
}
