package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func init() { register(&Fleet{}, &FleetList{}) }

// The labels of the Installations that a Fleet makes.
const (
	LabelFleet = "slipway.dev/fleet"
	LabelWave  = "slipway.dev/wave"
)

// AnnotationFleetTarget tells a Fleet's Installation which release is to come, so that it can check its values before its turn.
const AnnotationFleetTarget = "slipway.dev/fleet-target"

// A Fleet rolls one product across clusters in waves, through an Installation for each.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=slipway
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="a Fleet's name has at most 63 characters, since it becomes a label"
// +kubebuilder:printcolumn:name="Tag",type=string,JSONPath=`.status.tag`
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.status.rollout.to.tag`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Available",type=string,JSONPath=`.status.available`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Clusters",type=string,JSONPath=`.status.overview`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.summary`,priority=1
type Fleet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FleetSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status FleetStatus `json:"status,omitzero"`
}

// A FleetList is a list of Fleets.
//
// +kubebuilder:object:root=true
type FleetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Fleet `json:"items"`
}

// A FleetSpec says what runs on which clusters, and in which order it changes.
type FleetSpec struct {
	// Each cluster's Installation. Its mode, range, soak and approval choose the release of the whole fleet.
	// +kubebuilder:validation:XValidation:rule="!has(self.kubeconfig)",message="the waves choose the clusters; leave out kubeconfig"
	// +kubebuilder:validation:XValidation:rule="!has(self.valuesFromDigest)",message="the Fleet sets valuesFromDigest itself; leave it out"
	// +kubebuilder:validation:XValidation:rule="!has(self.suspend)",message="write suspend beside template, not in it"
	// +kubebuilder:validation:XValidation:rule="!has(self.notifications)",message="write notifications beside template, not in it"
	// +kubebuilder:validation:XValidation:rule="has(self.__namespace__) ? has(oldSelf.__namespace__) && self.__namespace__ == oldSelf.__namespace__ : !has(oldSelf.__namespace__)",message="an installed product cannot move to another namespace; make a new Fleet"
	Template InstallationSpec `json:"template"`
	// Where some clusters differ from the template. Later entries win.
	// +kubebuilder:validation:MaxItems=250
	// +optional
	Overrides []Override `json:"overrides,omitempty"`
	// The clusters, in the order in which they change. The first wave is the global control plane.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=50
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.name == b.name))",message="each wave needs a name of its own"
	// +kubebuilder:validation:XValidation:rule="self.size() < 2 || self[0].?toleratedUnreachable.orValue(0) == 0",message="the first wave tolerates no unreachable cluster, or a zone could get ahead of it"
	// +listType=atomic
	Waves []Wave `json:"waves"`
	// What becomes of the upgraded clusters when one fails: they stay (Halt), or return in reverse order (RollBack).
	// They always stay on a release that is marked irreversible.
	// +kubebuilder:default=Halt
	// +optional
	OnFailure FailurePolicy `json:"onFailure,omitempty"`
	// The webhooks that are told of rollouts and failures, once for each wave.
	// +optional
	Notifications *Notifications `json:"notifications,omitempty"`
	// Starts no further change on any cluster.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// A FailurePolicy says what a Fleet does after a cluster has failed.
//
// +kubebuilder:validation:Enum=Halt;RollBack
type FailurePolicy string

// The failure policies.
const (
	FailureHalt     FailurePolicy = "Halt"
	FailureRollBack FailurePolicy = "RollBack"
)

// A Wave is a group of clusters that change together.
type Wave struct {
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// Selects Secrets in the operator's namespace that hold a kubeconfig under the key value.
	// A Secret belongs to the first wave that selects it. A wave with no cluster stalls the Fleet.
	Selector metav1.LabelSelector `json:"selector"`
	// How many of its clusters change at a time. The default is all.
	// +kubebuilder:validation:Minimum=1
	// +optional
	MaxConcurrent int32 `json:"maxConcurrent,omitempty"`
	// How long it must be healthy on a new release before the rollout goes on.
	// +optional
	Soak Duration `json:"soak,omitempty"`
	// Makes the wave wait until approved names the rollout's tag.
	// +optional
	RequireApproval bool `json:"requireApproval,omitempty"`
	// The tag that a person has approved for this wave.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	Approved string `json:"approved,omitempty"`
	// How many unreachable clusters the rollout may leave behind. They catch up when they return.
	// +kubebuilder:validation:Minimum=0
	// +optional
	ToleratedUnreachable int32 `json:"toleratedUnreachable,omitempty"`
}

// An Override changes the template for some clusters. One that matches no cluster stalls the Fleet.
//
// +kubebuilder:validation:XValidation:rule="has(self.cluster) != has(self.selector)",message="set cluster or selector"
type Override struct {
	// The name of a cluster's Secret.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Cluster string `json:"cluster,omitempty"`
	// Selects clusters by their Secrets' labels.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// Added to the template's, or merged over the one of the same name.
	// If the template lists none, they are added to the release's default packages.
	// +kubebuilder:validation:MaxItems=100
	// +listType=map
	// +listMapKey=name
	// +optional
	Packages []Package `json:"packages,omitempty"`
	// In place of the template's upgrade.windows.
	// +kubebuilder:validation:MaxItems=20
	// +optional
	Windows []Window `json:"windows,omitempty"`
	// In place of the template's.
	// +optional
	DataPlane *DataPlane `json:"dataPlane,omitempty"`
	// In place of the template's.
	// +optional
	Validation *Validation `json:"validation,omitempty"`
	// In place of the template's.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
}

// A FleetStatus says where each cluster stands.
type FleetStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The value of the annotation slipway.dev/refresh that was last acted on.
	// +optional
	ObservedRefresh string `json:"observedRefresh,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// The most important of the conditions, in one line.
	// +optional
	Summary string `json:"summary,omitempty"`
	// The waves and their clusters, in one line.
	// +optional
	Overview string `json:"overview,omitempty"`

	// The feed's project.
	// +optional
	Product string `json:"product,omitempty"`
	// The fleet's release: that of the last rollout that reached its end. New clusters join at it.
	Release `json:",inline"`
	// The highest release that the template allows, if it is above the fleet's.
	// +optional
	Available string `json:"available,omitempty"`
	// +optional
	Feed FeedTrust `json:"feed,omitzero"`
	// +optional
	Rollout *Rollout `json:"rollout,omitempty"`
	// The last 20 releases above the fleet's whose rollout a failure has halted.
	// +optional
	Failures []Failure `json:"failures,omitempty"`
	// The releases that a person has rolled back on a cluster.
	// +optional
	Rollbacks []ClusterRollback `json:"rollbacks,omitempty"`
	// In the order of the waves.
	// +optional
	Clusters []ClusterStatus `json:"clusters,omitempty"`
	// What is owed to the receivers of spec.notifications.
	// +optional
	Notifications *NotificationStatus `json:"notifications,omitempty"`
}

// A ClusterRollback is a release that a person has rolled back on one cluster.
type ClusterRollback struct {
	Cluster string      `json:"cluster"`
	Tag     string      `json:"tag"`
	Time    metav1.Time `json:"time"`
	// The value that the annotation slipway.dev/retry had then. The cluster is upgraded again only with another.
	// +optional
	Retry string `json:"retry,omitempty"`
}

// A Release names a release, and places it in its channel's order.
type Release struct {
	// +optional
	Tag string `json:"tag,omitempty"`
	// +optional
	Version string `json:"version,omitempty"`
}

// FeedTrust is what a reader remembers of a feed.
type FeedTrust struct {
	// The highest sequence number seen.
	// +optional
	Sequence int64 `json:"sequence,omitempty"`
	// The keys that signed the last good feed.
	// +optional
	Keys []string `json:"keys,omitempty"`
	// The keys that have handed over to others.
	// +optional
	RetiredKeys []string `json:"retiredKeys,omitempty"`
}

// A Rollout takes the fleet to one release. To a lower one, the waves go in reverse order.
type Rollout struct {
	From    Release     `json:"from"`
	To      Release     `json:"to"`
	Started metav1.Time `json:"started"`
	// The value that the annotation slipway.dev/retry had at the start. Another ends the rollout, and has the Fleet choose again.
	// +optional
	Retry string `json:"retry,omitempty"`
	// The waves that have soaked.
	// +optional
	Passed []string `json:"passed,omitempty"`
	// Since when the first wave that has not is healthy at the target.
	// +optional
	SoakStarted metav1.Time `json:"soakStarted,omitzero"`
}

// A ClusterState says in a word how a cluster of a Fleet is.
type ClusterState string

// The states of a cluster.
const (
	// ClusterReady is healthy at the target.
	ClusterReady ClusterState = "Ready"
	// ClusterAhead is healthy above the target.
	ClusterAhead ClusterState = "Ahead"
	// ClusterBehind is healthy below the fleet's release, and a mode, range, approval or rollback keeps it there.
	ClusterBehind ClusterState = "Behind"
	// ClusterWaiting has not had its turn.
	ClusterWaiting ClusterState = "Waiting"
	// ClusterProgressing has its turn. It may be waiting for its window.
	ClusterProgressing ClusterState = "Progressing"
	ClusterUnhealthy   ClusterState = "Unhealthy"
	ClusterUnreachable ClusterState = "Unreachable"
	// ClusterFailed has rolled a change back, or was left on a release that failed.
	ClusterFailed ClusterState = "Failed"
	// ClusterStalled cannot begin its change.
	ClusterStalled ClusterState = "Stalled"
)

// A ClusterStatus is one cluster of a Fleet.
type ClusterStatus struct {
	// The name of its Secret.
	Name  string       `json:"name"`
	Wave  string       `json:"wave"`
	State ClusterState `json:"state"`
	// The release that it runs, or last did.
	// +optional
	Tag string `json:"tag,omitempty"`
	// +optional
	Message string `json:"message,omitempty"`
}
